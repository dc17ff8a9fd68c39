"""Fits the archive's best to all the rows, at a cost that many rows do not multiply."""

import itertools
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._core.expression import Expr, evaluate, with_values
from .._core.programs import encode
from .._fitting.engine import Effort, Fitter
from .._fitting.solution import Status
from .._noise.objective import Objective
from .archive import Archive, Candidate, front_of
from .race import optimise

_SAMPLE_ROWS = 4096
_TOLERANCE = 1e-13

_Fits = dict[Candidate, Candidate]  # from a member of the archive to its fit to other rows


class Finals:
    def __init__(self, archive: Archive, objective: Objective) -> None:
        self.archive, self.objective, self._rows = archive, objective, len(objective.data)
        self.narrows = self._rows > 2 * _SAMPLE_ROWS
        self._most_nodes = 200 + 4e7 / self._rows  # among all the models that are fitted to many rows

    @cached_property
    def _fitter(self) -> Fitter:
        return self.archive.problem.fitter_for(self.objective)

    def seconds(self, favourites: int) -> float:
        """About how long fitting and scoring will take, on the hardware of docs/benchmarks.md."""
        members = sorted(self.archive.members, key=lambda c: c.rough_length)
        nodes = sum(c.nodes for c in {*members[:favourites], *front_of(members)})
        on_all = 2.3e-8 * self._rows * min(nodes, self._most_nodes) * self.narrows
        on_sample = 5.5e-8 * nodes * (_SAMPLE_ROWS if self.narrows else self._rows)
        compiling = 3 * (self.narrows and self._fitter.outgrows_usual_kernel)
        return 0.1 + 8e-4 * len(members) + 1.5e-4 * nodes + on_sample + on_all + compiling

    def fitted(self, chosen: list[Candidate], wanted: list[Candidate]) -> _Fits:
        """Those that are worth it, and any that are `wanted`, with the parameters and loss of all the rows."""
        fits = {c: c for c in chosen}
        if not self.narrows:
            return self._refit(fits, self.objective, self._fitter, int(np.clip(2e5 / self._rows, 25, 200)))
        sample = self.objective.on_rows(np.random.default_rng(0).choice(self._rows, _SAMPLE_ROWS, replace=False))
        fits = self._affordable(self._refit(fits, sample, self.archive.problem.fitter_for(sample), 25), wanted)
        fits = self._refit(fits, self.objective, self._fitter, 3)
        unfinished = {c: fits[c] for c in self._ranked(fits)[:2] if fits[c].status == Status.MAX_ITER}
        return fits | self._refit(unfinished, self.objective, self._fitter, 6)

    def _ranked(self, fits: _Fits) -> list[Candidate]:
        return sorted(fits, key=lambda c: (not c.regular, fits[c].rough_length + self.archive.charge(c)))

    def _affordable(self, fits: _Fits, wanted: list[Candidate]) -> _Fits:
        """The leaders, then the front by what each step gains for its size, then the rest."""
        origins, ranked = {fit: c for c, fit in fits.items()}, self._ranked(fits)
        front = front_of(list(origins))
        gains = {origins[b]: math.log(a.loss / b.loss) / b.nodes for a, b in itertools.pairwise(front)}
        steps = [c for c in sorted(gains, key=gains.__getitem__, reverse=True) if gains[c] * _SAMPLE_ROWS > 0.3]
        first = [*ranked[:3], *(c for c in wanted if c in fits), *map(origins.__getitem__, front[:1])]
        ordered = list(dict.fromkeys([*first, *steps, *ranked]))
        count = np.searchsorted(np.cumsum([c.nodes for c in ordered]), self._most_nodes)
        return {c: fits[c] for c in [*first, *ordered[:count]]}

    def _refit(self, fits: _Fits, objective: Objective, fitter: Fitter, max_iter: int) -> _Fits:
        if not fits:
            return {}
        programs, optimizers = encode(fit.expr for fit in fits.values()), self.archive.problem.optimizers[-1:]
        found, refitted = optimise(fitter, programs, Effort(max_iter, _TOLERANCE), optimizers), {}
        for c, values, loss, status in zip(fits, found.params, found.sse.tolist(), found.status.tolist(), strict=True):
            if math.isfinite(loss):
                expr, loss = _with_neat_values(c.expr, values, loss, objective), max(loss, objective.floor)
                rough = self.archive.rough_length(expr, loss, objective)
                refitted[c] = replace(c, expr=expr, loss=loss, status=status, rough_length=rough)
        return refitted


def _with_neat_values(expr: Expr, values: np.ndarray, loss: float, objective: Objective) -> Expr:
    """In an exact fit, 2.2000000000000006 is 2.2."""
    if loss <= objective.floor:
        neat = with_values(expr, [float(f"{value:.10g}") for value in values])
        if objective.total(evaluate(neat, objective.data.columns)) <= 10 * loss + 1e-9 * objective.floor:
            return neat
    return with_values(expr, values)
