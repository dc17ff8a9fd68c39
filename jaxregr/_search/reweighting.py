"""Learns the noise from the best formulas so far, and turns it into weights for least squares."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, evaluate, parameters, sites, with_values
from .._core.neighbours import agreement
from .._core.printer import node_count
from .._fitting.solution import Solution, Status
from .._noise import inference
from .._noise.base import Noise
from .._noise.discrete import Discrete
from .._noise.objective import Objective
from .._noise.true_x import seen_by
from .._regression.with_noise import fit_with_noise, polished
from .archive import Archive
from .problem import Problem
from .settings import WORKING_ROWS


class Explained(NamedTuple):
    expr: Expr
    noise: Noise


def refitted(expr: Expr, data: Dataset, noise: Noise, rounds: int, tolerance: float) -> Explained:
    """Under the exact likelihood, by which a search compares only its best."""
    start = Solution(np.array([leaf.value for leaf in parameters(expr)]), np.inf, Status.CONVERGED, 0)
    polish = partial(polished, expr, max_iter=20, tolerance=tolerance / len(data))
    found, noise = fit_with_noise(expr, data, noise, start, polish, rounds, tolerance)
    return Explained(with_values(expr, found.params), noise)


def best_explanation(problem: Problem, formulas: list[Expr], data: Dataset) -> Explained | None:
    """The formula and noise that together have the least score. None if y could arise from none of them."""
    judge, found = problem.score, []
    for expr in formulas:
        seen, prediction = seen_by(expr, data)
        noise = inference.inferred(seen, prediction).noise if problem.infers_noise else problem.noise
        if not inference.simplest_form(noise, seen, prediction).is_least_squares or problem.screening_sigma is not None:
            expr, noise = refitted(expr, data, noise, rounds=2, tolerance=1e-2)
            seen, prediction = seen_by(expr, data)
        price = inference.price(noise, data) if problem.infers_noise else 0
        if math.isfinite(misfit := noise.misfit(seen, prediction)):
            found.append((misfit + price + sum(judge.prices(expr, seen, noise).values()), Explained(expr, noise)))
    if not found:
        return None
    expr, noise = min(found, key=lambda pair: pair[0])[1]
    return Explained(expr, inference.simplest_form(noise, *seen_by(expr, data)))


def explanation(problem: Problem, formulas: list[Expr], data: Dataset) -> Explained:
    """The best one, for any number of rows, and whether or not the noise is in question."""
    sample = data.sample(inference.INFERENCE_ROWS)
    found = (problem.reweights and best_explanation(problem, formulas, sample)) or Explained(formulas[0], problem.noise)
    if problem.infers_noise and sample is not data:
        return found._replace(noise=inference.with_rare_wild_rows(found.noise, *seen_by(found.expr, data)))
    return found


def stand_in(reference: Explained, data: Dataset) -> Objective:
    """Least squares with the weights that the noise gives the rows about this formula."""
    data, prediction = seen_by(reference.expr, data)
    noise = reference.noise.refitted(data, prediction, 1e-2)
    if not math.isfinite(noise.misfit(data, prediction)):
        sigma = noise.screening_sigma(data)
    else:  # screening weights are safer, but biased, and many rows show that
        sigma = (noise.secant_sigma if len(data) > WORKING_ROWS else noise.screening_sigma)(data, prediction)
    return Objective(data.with_noise(sigma, noise.is_known(data)))


def shows_noise(archive: Archive, most_structure: float = 1) -> bool:
    """Whether the leader's residuals are noise more than misfit."""
    data = archive.problem.working.data
    residuals = data.residuals(evaluate(archive.leader.expr, data.columns))
    return agreement(residuals, data.neighbours) < min(most_structure, archive.problem.settings.noise.most_structure)


def contenders(archive: Archive) -> list[Expr]:
    """Under the wrong noise the leader spends terms on it, so shorter formulas have their say too."""
    found, problem = [archive.leader], archive.problem
    for _ in range(problem.settings.noise.contenders - 1):
        shorter = [c for c in archive.members if c.eligible and c.nodes < 0.75 * found[-1].nodes]
        found += archive.shortlist(1, shorter) if shorter else []
    return list(dict.fromkeys([*(c.expr for c in found), _without_spikes(found[0].expr, problem)]))


def _without_spikes(expr: Expr, problem: Problem) -> Expr:
    """With the pieces cut out that do nothing for the typical row."""
    data = problem.working.data

    def typical(form: Expr) -> float:
        return float(np.nan_to_num(np.quantile(np.abs(data.residuals(evaluate(form, data.columns))), 0.75), nan=np.inf))

    allowed = 1.1 * typical(expr)
    while True:
        spots = ((slot, site) for slot in problem.template.slots for site in sites(slot.filling(expr)))
        cuts = (slot.filled(expr, rebuild(arg)) for slot, (node, _, rebuild) in spots for arg in node.args)
        if not (harmless := [cut for cut in cuts if typical(cut) <= allowed]):
            return expr
        expr = min(harmless, key=node_count)


@dataclass
class Reweighting:
    """When the proposers last began, and under what weights."""

    restarted_at: float = 0.0
    restart_sigma: list[float] | None = None

    @np.errstate(all="ignore")
    def revised(self, archive: Archive, work: float) -> tuple[Problem, bool]:
        """The problem under new weights, if they differ; and whether the proposers should begin again."""
        problem, chosen = archive.problem, contenders(archive)
        data, settings, old = problem.sample, problem.settings.noise, sigma_in_use(problem)
        problem.meter.work += problem.settings.costs.inference * len(chosen)
        if (found := best_explanation(problem, chosen, data)) is None:
            return problem, False
        data, prediction = seen_by(found.expr, data)
        sigma, known = found.noise.screening_sigma(data, prediction), found.noise.is_known(data)
        if (kept := np.isfinite(sigma)).mean() < 0.5 or not np.all(sigma > 0):
            return problem, False
        same_rows = np.array_equal(kept, np.isfinite(old)) and known == problem.working.data.noise_is_known
        if same_rows and np.std(np.log(sigma[kept] / old[kept])) < settings.least_change:
            return problem, False
        self.restart_sigma = self.restart_sigma or old.tolist()
        waste = _waste(np.array(self.restart_sigma, float), sigma, data.y - prediction)
        # The more work a restart would repeat, the more it must gain.
        if restart := waste > settings.least_waste + (work - self.restarted_at) / settings.work_per_waste:
            self.restarted_at, self.restart_sigma = work, sigma.tolist()
        return replace(problem, screening_sigma=sigma, sigma_is_known=known), bool(restart)


def without_isolated_rows(problem: Problem) -> Problem:
    """Gross errors would draw poles through themselves, and the search would never stall."""
    noise = problem.noise
    resists = problem.reweights and (problem.infers_noise or inference.light_tailed(noise) != noise)
    resists &= not isinstance(noise, Discrete)
    if not resists or not (isolated := inference.isolated_rows(problem.sample)).any():
        return problem
    sigma, known = np.where(isolated, np.inf, sigma_in_use(problem)), problem.working.data.noise_is_known
    return replace(problem, screening_sigma=sigma, sigma_is_known=known)


def sigma_in_use(problem: Problem) -> np.ndarray:
    return 1 / problem.working.weights if problem.screening_sigma is None else problem.screening_sigma


def _waste(used: np.ndarray, right: np.ndarray, errors: np.ndarray) -> float:
    """The factor by which a fit's variance grew through being weighted by `used`."""
    kept = np.isfinite(right)
    scale = np.sqrt(np.mean((errors / right)[kept] ** 2)) or 1.0
    unit = np.median(right[kept]) * scale
    variances, weights = (np.where(kept, right * scale, errors) / unit) ** 2, (used.min() / used) ** 2
    return float(np.mean(weights**2 * variances) * np.mean(kept / np.fmax(variances, 1e-300)) / weights.mean() ** 2)
