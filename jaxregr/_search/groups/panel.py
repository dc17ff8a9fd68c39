"""Fits batches of forms on the kernel to each of a few groups, with no parameter shared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core.expression import Expr, evaluate, with_values
from ..._core.neighbours import agreement, chance_agreement
from ..._core.programs import encode
from ..._fitting.draws import Counts
from ..._fitting.engine import Effort, fits_usual_kernel
from ..._noise.objective import Objective
from ..problem import Problem

_EFFORT = Effort(15, 1e-4)
_SURVIVORS = {1: 0.3, 2: 0.4, 4: 0.5}  # the share that goes on, after so many groups
_FEWEST_SURVIVORS = 40
_POOLED_ROWS = 8  # as which the other groups count, in one group's noise


class PanelFit(NamedTuple):
    expr: Expr  # with the first group's values
    values: np.ndarray  # (groups, parameters)
    misfit: float  # about −log likelihood


class Panel:
    def __init__(self, problem: Problem, objective: Objective) -> None:
        assert objective.data.groups
        self._problem, self._sizes = problem, objective.data.groups.sizes
        self._rows = [objective.on_rows(objective.data.groups.codes == i) for i in range(len(self._sizes))]
        self._fitters, self._floor = list(map(problem.fitter_for, self._rows)), objective.floor

    def fitted(self, forms: Sequence[Expr], parent: PanelFit | None, n_starts: Counts, seed: int) -> list[PanelFit]:
        """Those that keep up. A parameter that has its value from the `parent` starts from that in each group. What
        has no value is drawn `n_starts` times; with no parent, everything is."""
        if not forms:
            return []
        programs, count = encode(forms), len(self._fitters)
        self._problem.meter.work += self._problem.settings.costs.encoding * programs.nodes.sum()
        values, losses = np.zeros((len(forms), count, programs.values.shape[1])), np.zeros((len(forms), count))
        alive, n_starts = np.flatnonzero(fits_usual_kernel(programs)), np.broadcast_to(n_starts, len(forms))
        for group, fitter in enumerate(self._fitters):
            if not len(alive):
                return []
            batch = programs.take(alive)
            known = batch.values.copy()
            for own in () if parent is None else parent.values.T:
                known[batch.values == own[0]] = own[group]
            drawn = known if parent else np.where(np.arange(known.shape[1]) < batch.n_params[:, None], np.nan, 0)
            found = fitter.fit_best(
                batch._replace(values=drawn), _EFFORT, n_starts[alive], seed * 2**20 + alive + group
            )
            if group or not parent:
                near = np.where(np.isnan(drawn), values[alive, 0], known) if group else known
                other = fitter.fit_best(batch._replace(values=near), _EFFORT)
                # Minima that are equally good should be alike, or the parameters would seem to differ.
                better = other.sse <= found.sse * 1.001
                found.params[better], found.sse[better] = other.params[better], other.sse[better]
            values[alive, group], losses[alive, group] = found.params, found.sse
            alive = alive[np.isfinite(found.sse)]
            if share := _SURVIVORS.get(group + 1):
                price = (group + 2) * programs.n_params[alive] + programs.nodes[alive] / 2
                order = np.argsort(self._misfits(losses[alive, : group + 1]) + price, kind="stable")
                alive = alive[order[: max(int(share * len(alive)), _FEWEST_SURVIVORS)]]
        own = [values[i, :, : programs.n_params[i]] for i in alive]
        found_forms = (with_values(forms[i], table[0]) for i, table in zip(alive.tolist(), own, strict=True))
        return list(map(PanelFit, found_forms, own, self._misfits(losses[alive]).tolist(), strict=True))

    def _misfits(self, losses: np.ndarray) -> np.ndarray:
        """Each group may have its own size of noise."""
        sizes = self._sizes[: losses.shape[1]]
        pooled = np.maximum(losses.sum(axis=1, keepdims=True), self._floor) / sizes.sum()
        return np.log((np.maximum(losses, 0) + _POOLED_ROWS * pooled) / (sizes + _POOLED_ROWS)) @ sizes / 2

    def shows_structure(self, expr: Expr, values: np.ndarray) -> bool:
        """Whether neighbouring rows of a group have like residuals, by more than chance gives once in a thousand."""
        found = []
        for rows, own in zip(self._rows, values, strict=True):
            residuals = rows.data.residuals(evaluate(expr, rows.data.columns, own))
            found.append(agreement(residuals, rows.data.neighbours) if len(rows.data) > 4 else 0)
        return bool(np.average(found, weights=self._sizes) > chance_agreement(self._sizes.sum()))
