"""Fits the archive's best to all the rows, at a cost that many rows do not multiply."""

import itertools
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._core.expression import Expr, evaluate, with_values
from .._core.programs import encode
from .._fitting.engine import Effort, Fitter, outgrows_usual_kernel
from .._fitting.solution import Status
from .._noise.objective import Objective
from .archive import Archive
from .candidates import Candidate, front_of, with_fit
from .race import optimise

_SAMPLE_ROWS = 4096
_TOLERANCE = 1e-13

_Fits = dict[Candidate, Candidate]  # from a member of the archive to its fit to other rows


def _narrows(rows: int) -> bool:
    return rows > 2 * _SAMPLE_ROWS


def _most_nodes(rows: int) -> float:
    """Among all the models that are fitted to many rows."""
    return 200 + 4e7 / rows


def seconds_for_finals(archive: Archive, rows: int, favourites: int) -> float:
    """About how long fitting and scoring will take, on the hardware of docs/benchmarks.md."""
    problem, narrows = archive.problem, _narrows(rows)
    members = sorted(archive.members, key=lambda c: c.rough)
    nodes = sum(c.nodes for c in {*members[:favourites], *front_of(members)})
    on_all = 2.3e-8 * rows * min(nodes, _most_nodes(rows)) * narrows
    on_sample = 5.5e-8 * nodes * (_SAMPLE_ROWS if narrows else rows)
    compiling = 3 * (narrows and outgrows_usual_kernel(len(problem.variables), rows))
    exact_likelihood = 3 if problem.screening_sigma is not None else 1
    return 0.2 + 8e-4 * len(members) + (1.5e-4 * nodes + on_sample) * exact_likelihood + on_all + compiling


class Finals:
    def __init__(self, archive: Archive, objective: Objective) -> None:
        self.problem, self.objective, self._rows = archive.problem, objective, len(objective.data)

    @cached_property
    def _fitter(self) -> Fitter:
        return self.problem.fitter_for(self.objective)

    def fitted(self, chosen: list[Candidate], wanted: list[Candidate]) -> _Fits:
        """Those that are worth it, and any that are `wanted`, with the parameters and loss of all the rows."""
        fits = {c: c for c in chosen}
        if not _narrows(self._rows):
            return self._refit(fits, self.objective, self._fitter, int(np.clip(2e5 / self._rows, 25, 200)))
        if self.problem.averages is None:  # which show more than any sample
            sample = self.objective.on_rows(np.random.default_rng(0).choice(self._rows, _SAMPLE_ROWS, replace=False))
            fits = self._refit(fits, sample, self.problem.fitter_for(sample), 25)
        fits = self._refit(self._affordable(fits, wanted), self.objective, self._fitter, 3)
        unfinished = {c: fits[c] for c in _ranked(fits)[:2] if fits[c].status == Status.MAX_ITER}
        return fits | self._refit(unfinished, self.objective, self._fitter, 6)

    def _affordable(self, fits: _Fits, wanted: list[Candidate]) -> _Fits:
        """The leaders, then the front by what each step gains for its size, then the rest."""
        origins, ranked = {fit: c for c, fit in fits.items()}, _ranked(fits)
        front = front_of(list(origins))
        gains = {origins[b]: math.log(a.loss / b.loss) / b.nodes for a, b in itertools.pairwise(front)}
        steps = [c for c in sorted(gains, key=gains.__getitem__, reverse=True) if gains[c] * _SAMPLE_ROWS > 0.3]
        first = [*ranked[:3], *(c for c in wanted if c in fits), *map(origins.__getitem__, front[:1])]
        ordered = list(dict.fromkeys([*first, *steps, *ranked]))
        count = np.searchsorted(np.cumsum([c.nodes for c in ordered]), _most_nodes(self._rows))
        return {c: fits[c] for c in [*first, *ordered[:count]]}

    def _refit(self, fits: _Fits, objective: Objective, fitter: Fitter, max_iter: int) -> _Fits:
        if not fits:
            return {}
        problem, programs = self.problem, encode(fit.expr for fit in fits.values())
        found, refitted = optimise(fitter, programs, Effort(max_iter, _TOLERANCE), problem.optimizers[-1:]), {}
        for c, values, loss, status in zip(fits, found.params, found.sse.tolist(), found.status.tolist(), strict=True):
            if math.isfinite(loss):
                fit = with_fit(c, _with_neat_values(c.expr, values, loss, objective), loss, objective, problem.guide)
                refitted[c] = replace(fit, status=status, score=fit.rough + c.estimate - c.rough)
        return refitted


def _ranked(fits: _Fits) -> list[Candidate]:
    return sorted(fits, key=lambda c: (not c.ranks, fits[c].estimate))


def _with_neat_values(expr: Expr, values: np.ndarray, loss: float, objective: Objective) -> Expr:
    """In an exact fit, 2.2000000000000006 is 2.2."""
    if loss <= objective.floor:
        neat = with_values(expr, [float(f"{value:.10g}") for value in values])
        if objective.total(evaluate(neat, objective.data.columns)) <= 10 * loss + 1e-9 * objective.floor:
            return neat
    return with_values(expr, values)
