"""Which of a form's parameters vary between the groups, and the score that decides it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._core.data import Dataset
from ..._core.expression import Expr, constant, map_parameters, parameter, parameters, with_values
from ..._core.printer import node_count
from ..._fitting.solution import Solution, Status
from ..._noise.base import Gaussian, Noise
from ..._noise.objective import Objective
from ..._noise.true_x import seen_by
from ..._regression.direct import Limits
from ..._regression.grouped import GroupFit, group_errors, typical_values
from ..._regression.with_noise import fit_with_noise
from ..guesses import as_usually_written
from ..problem import Problem
from .population import SPREAD_NATS, aligned, price_of_variation

_PLAINLY_VARIES = 12.0  # the median square of its groups' distances from the middle, in standard errors
_NEAR = 5.0  # nats
_SHAPES_JUDGED = 3  # groups


class Judged(NamedTuple):
    expr: Expr
    fit: Solution  # of (groups, parameters)
    varying: np.ndarray
    noise: Noise
    parts: dict[str, float]

    @property
    def score(self) -> float:
        return sum(self.parts.values())


@dataclass(frozen=True)
class Judge:
    problem: Problem
    data: Dataset
    noise: Noise
    objective: Objective  # which stands in for that noise

    def fitter(self, expr: Expr, varying: np.ndarray) -> GroupFit:
        return GroupFit(expr, self.objective, varying, Limits.unbounded(len(varying)))

    def decided(
        self, expr: Expr, values: np.ndarray, varying: np.ndarray | None = None, rival: float = math.inf
    ) -> Judged:
        """From the scopes given, or else from all varying. It gives up on a form that cannot come near the `rival`."""
        scopes = np.ones(values.shape[1], bool) if varying is None else varying
        best = self._with_scopes(expr, aligned(self.fitter(expr, scopes), values), scopes)
        if varying is not None or not math.isfinite(best.score):  # the groups may be too small for so many
            best = self._freed(
                best if math.isfinite(best.score) else self._with_scopes(expr, values, best.varying & False)
            )
        kept = ~best.varying if varying is None else np.ones(values.shape[1], bool)
        while math.isfinite(best.score) and len(doubts := self._in_doubt(best, ~kept)):
            if best.score - len(doubts) * (len(values) + SPREAD_NATS + _NEAR) > rival:
                break
            kept[doubts[0]] = True
            trial = self._with_scopes(expr, best.fit.params, best.varying & (np.arange(len(kept)) != doubts[0]))
            best = min(best, trial, key=lambda judged: judged.score)
        return best

    def _freed(self, best: Judged) -> Judged:
        """With the shared parameters that gain most by varying, one at a time."""
        while True:
            flips = best.varying | np.eye(len(best.varying), dtype=bool)[~best.varying]
            trials = [self._with_scopes(best.expr, best.fit.params, varying) for varying in flips]
            if (better := min([best, *trials], key=lambda judged: judged.score)) is best:
                return best
            best = better

    @np.errstate(all="ignore")
    def _in_doubt(self, found: Judged, among: np.ndarray) -> np.ndarray:
        """The parameters that might be shared, the likeliest first."""
        values, varying = found.fit.params, found.varying
        errors = group_errors(found.expr, self.data, found.noise, values, varying, varying)
        squares = (values - np.median(values, axis=0)) ** 2 / np.sum(errors.own**2, axis=2)
        spreads = np.nan_to_num(np.median(np.where(errors.undetermined, 0, squares), axis=0))
        order = np.argsort(spreads, kind="stable")
        return order[(among & (spreads < _PLAINLY_VARIES))[order]]

    def _with_scopes(self, expr: Expr, values: np.ndarray, varying: np.ndarray) -> Judged:
        fitter, typical = self.fitter(expr, varying), typical_values(values)
        self.problem.meter.work += self.problem.settings.costs.grouped_fit + 12 * node_count(expr) * len(self.data)
        if not len(varying):
            return self.scored(expr, Solution(values, 0.0, Status.CONVERGED, 0), varying)
        # A group's own values may have made sense only beside its own value of what is now shared.
        own, common = np.where(varying, values, typical), np.tile(typical, (len(values), 1))
        start = np.where((fitter.grams(own)[0] <= fitter.grams(common)[0])[:, None], own, common)
        return self.scored(expr, fitter.polished(start, 12, 1e-4), varying)

    def finished(self, found: Judged) -> Judged:
        """Under its own noise, and within the limits on its shape."""
        fitter, fit, noise = self.fitter(found.expr, found.varying), found.fit, found.noise
        if len(found.varying):
            fit = fitter.polished(fit.params, 60, 1e-12)
        if not noise.is_least_squares:
            fit, noise = fit_with_noise(found.expr, self.data, noise, fit, fitter.polish, 4, 1e-2)
        return replace(self, noise=noise).scored(found.expr, fit, found.varying, thorough=True)

    @np.errstate(all="ignore")
    def scored(self, expr: Expr, fit: Solution, varying: np.ndarray, thorough: bool = False) -> Judged:
        fit, noise = self._within_limits(expr, fit, varying, thorough), self.noise
        data, prediction = seen_by(expr, self.data, values := fit.params)
        rank = int(np.where(varying, len(values), 1).sum())
        if fit.status != Status.INVALID and rank < len(data) - 1 and np.isfinite(prediction).all():
            noise = noise.refitted(data, prediction, 1e-3)
            if math.isfinite(misfit := noise.misfit(data, prediction)):
                information = noise.information(data, prediction, 0)
                sigma = np.fmax(information.scale / information.rows.whiten(np.ones(len(data))), data.rounding)
                rows = data.with_noise(sigma, known=True)
                some = np.argsort(-np.abs(values - typical_values(values)).sum(axis=1), kind="stable")
                forms = [
                    with_values(expr, values[i]) for i in some[np.linspace(-1, -len(some), _SHAPES_JUDGED).astype(int)]
                ]
                prices = self.problem.score.prices(
                    as_usually_written(forms[0], self.problem.template), rows, Gaussian()
                )
                prices["shape"] = float(np.mean(list(map(self.problem.score.shape.nats, forms))))
                variation = price_of_variation(replace(self, objective=Objective(rows)).fitter(expr, varying), values)
                return Judged(forms[0], fit, varying, noise, {"fit": misfit} | prices | {"groups": variation})
        return Judged(expr, fit, varying, noise, {"fit": math.inf})

    def _within_limits(self, expr: Expr, fit: Solution, varying: np.ndarray, thorough: bool) -> Solution:
        """Each group's own parameters are steered; or if it has none, the shared ones."""
        limits, values, groups = self.problem.limits, fit.params.copy(), self.data.groups
        if limits is None or groups is None:
            return fit
        free = varying if varying.any() else ~varying
        for group in range(len(values)) if varying.any() else [0]:
            own = [
                parameter(value, f"own {i}") if free[i] else constant(value) for i, value in enumerate(values[group])
            ]
            form = map_parameters(expr, lambda i, _: own[i])  # noqa: B023
            rows = self.objective.on_rows(groups.codes == group) if varying.any() else self.objective
            if (steered := limits.steered(form, rows, thorough)) is None:
                return fit._replace(status=Status.INVALID)
            values[group if varying.any() else slice(None), free] = [leaf.value for leaf in parameters(steered)]
        return fit._replace(params=values)
