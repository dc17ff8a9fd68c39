"""One formula fitted to many groups, with some parameters shared. Values are (groups, parameters)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import linearised
from .._core.expression import Expr, with_values
from .._core.groups import Groups
from .._core.programs import encode
from .._core.rounding import root_mean_square
from .._fitting.blocks import BlockErrors, block_errors, block_step
from .._fitting.first_order import GAUSS_NEWTON
from .._fitting.gauss_newton import Linearisation, Stopping, gauss_newton
from .._fitting.solution import Solution, Status
from .._fitting.starts import analyse
from .._models.grouped import GroupedModel
from .._models.model import Model
from .._models.records import ByGroup, Parts, Scores
from .._noise.base import Noise
from .._noise.objective import Objective
from .._noise.true_x import calibrated, seen_by
from .._noise.user import Unnamed
from .attempts import Attempts
from .direct import Limits, fit_directly
from .multistart import promising_starts

_FEW = 12  # groups, among which the shared parameters' basin is chosen
_SCOUTS = 3  # groups that are fitted alone, for starts
_PATIENCE = 6  # groups in a row that a search for starts does not improve, after which the rest are trusted
_ROWS_FOR_STARTS = 200  # of a large group
_CLEAR_GAIN = 1e-4  # of a group's loss


@dataclass(frozen=True, eq=False)
class GroupFit:
    expr: Expr
    objective: Objective  # whose every group has rows
    varying: np.ndarray  # for each parameter
    limits: Limits

    @cached_property
    def _groups(self) -> Groups:
        assert self.objective.data.groups
        return self.objective.data.groups

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self._groups.codes, kind="stable")

    @cached_property
    def _sorted(self) -> Objective:
        return self.objective.on_rows(self._order)

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum(self._groups.sizes) - self._groups.sizes

    @cached_property
    def _y_norms(self) -> np.ndarray:
        sizes = self._sorted.loss.sizes(self._sorted.data.y, self._sorted.weights)
        return np.sqrt(np.add.reduceat(np.nan_to_num(sizes) ** 2, self._firsts))

    @cached_property
    def _linear(self) -> np.ndarray:
        solvable = self.objective.is_least_squares & np.isinf(np.array(self.limits)).all(axis=0)
        return analyse(encode([self.expr]))[1][0, : len(self.varying)] & solvable

    @np.errstate(all="ignore")
    def grams(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's loss, which is infinite where anything overflows, and its Gram matrix."""
        rows, count = self._sorted, values.shape[1] + 1
        both = linearised(self.expr, rows.data.columns, np.repeat(values.T, self._groups.sizes, axis=1))
        losses, factor, both[-1] = rows.loss.reweighted(rows.data.y, both[-1], rows.weights)
        both[:-1] *= factor
        grams = np.empty((len(values), count, count))
        for i in range(count):
            grams[:, i, i:] = grams[:, i:, i] = np.add.reduceat(both[i] * both[i:], self._firsts, axis=1).T
        losses = np.add.reduceat(losses - rows.least, self._firsts)
        sound = np.isfinite(losses + grams.sum(axis=(1, 2)))
        return np.where(sound, losses, np.inf), np.where(sound[:, None, None], grams, 0)

    @np.errstate(all="ignore")
    def minimised(self, start: np.ndarray, max_iter: int, tolerance: float, alone: bool = False) -> Solution:
        """All together; or each group `alone`, with the shared parameters held and an `sse` and `status` of its own."""
        alone = alone or bool(self.varying.all())
        lower, upper = self.limits

        def total(each: np.ndarray) -> np.ndarray:
            return each if alone else each.sum()

        # The loop has its problems last.
        def solve(grams: np.ndarray, damping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            step, fall = block_step(grams.T, self.varying | alone, np.where(self._linear, 0, damping[..., None]))
            return step.T, total(fall)

        def linearise(params: np.ndarray, nothing: None) -> tuple[Linearisation, None]:
            losses, grams = self.grams(values := params.T)
            slope = np.where(self.varying, grams[:, -1, :-1], grams[:, -1, :-1].sum(axis=0))
            held = ((values <= lower) & (slope > 0)) | ((values >= upper) & (slope <= 0)) | (alone & ~self.varying)
            moves = np.column_stack([~held, np.ones(len(held))])
            grams, loss = (grams * moves[:, :, None] * moves[:, None, :]).T, total(losses)
            gain = np.minimum(solve(grams, np.array(1e18))[1], loss) * (1 - 1e-8) if self._linear.any() else 0
            return Linearisation(loss, loss - gain, grams), None

        stopping = Stopping(max_iter, tolerance, self._y_norms if alone else np.linalg.norm(self._y_norms))
        blank = np.zeros((start.shape[1] + 1, start.shape[1] + 1, len(start)))

        def inside(params: np.ndarray) -> np.ndarray:
            return np.clip(params.T, lower, upper).T

        found, _ = gauss_newton(linearise, solve, inside(start.T), blank, None, stopping, self._linear.any(), inside)
        return found._replace(params=found.params.T)

    def polished(self, start: np.ndarray, max_iter: int = 200, tolerance: float = 1e-14) -> Solution:
        found = self.minimised(start, max_iter, tolerance)
        return Solution(found.params, float(np.sum(found.sse)), int(np.max(found.status)), 0)

    def polish(self, objective: Objective, start: np.ndarray) -> Solution:
        return replace(self, objective=objective).polished(start, 30, 1e-10)

    def from_starts(self, shared: np.ndarray, starts: Sequence[np.ndarray]) -> np.ndarray:
        """Each group's best fit from these, with the shared parameters at those values. Ties go to the earlier."""
        sizes = self._groups.sizes
        if sizes.mean() > 2 * _ROWS_FOR_STARTS:
            places = np.arange(sizes.sum()) - self._firsts.repeat(sizes)
            some = self._sorted.on_rows(places % np.maximum(sizes // _ROWS_FOR_STARTS, 1).repeat(sizes) == 0)
            return replace(self, objective=some).from_starts(shared, starts)
        shape = len(self._groups.labels), len(self.varying)
        best, least = np.broadcast_to(np.where(self.varying, starts[0], shared), shape), np.full(shape[0], np.inf)
        for start in starts:
            found = self.minimised(np.broadcast_to(np.where(self.varying, start, shared), shape), 30, 1e-6, alone=True)
            better = found.sse < least * (1 - _CLEAR_GAIN) - 1e-24 * self._y_norms**2
            best, least = np.where(better[:, None], found.params, best), np.where(better, found.sse, least)
        return best

    def best(self, given: np.ndarray, seed: int) -> Solution:
        """With no starts but the `given` ones, which are NaN where there is none."""
        by_size = np.argsort(-self._groups.sizes, kind="stable")
        pooled = self.objective.on_rows(slice(None, None, 1 + len(self.objective.data) // 2048))
        alone = [self._of_group(group) for group in by_size[:_SCOUTS]]
        fits = [
            Attempts(self.expr, rows, given, self.limits, [GAUSS_NEWTON], None).best(seed).solution
            for rows in [pooled, *alone]
        ]
        starts = [given] * (not np.isnan(given).any()) + [fit.params for fit in fits if fit.status != Status.INVALID]
        if not starts:
            return Solution(given[None], np.inf, Status.INVALID, 0)
        few = self.among(np.sort(by_size[:_FEW]))
        sources = starts[: 1 if self.varying.all() else None]
        trials = (few.polished(few.from_starts(shared, [shared, *starts]), 40, 1e-6) for shared in sources)
        typical = typical_values(min(trials, key=lambda trial: float(f"{trial.sse:.4g}")).params)
        found = self.polished(self.from_starts(typical, [typical, *starts]), 60, 1e-8)
        for _ in range(3):
            if (values := self.repaired(found.params, seed)) is found.params:
                break
            found = self.polished(values, 60, 1e-8)
        return self.polished(found.params)

    def repaired(self, values: np.ndarray, seed: int) -> np.ndarray:
        """With starts searched for the groups that fit worst, until that stops helping. `values` if it never did."""
        losses, failures, found = self.grams(values)[0], 0, values
        with np.errstate(all="ignore"):
            # A group may stand out by the size of its residuals, or by their share of its y.
            ranks = [np.argsort(np.argsort(-losses / size)) for size in (self._groups.sizes, self._y_norms**2)]
        for group in np.argsort(np.minimum(*ranks), kind="stable") if self.varying.any() else ():
            rows, near = self._of_group(group), values[group]
            limits = Limits(*(np.where(self.varying, end, near) for end in self.limits))
            if failures >= _PATIENCE or not (limits.lower < limits.upper).any():
                break
            unknown = np.where(limits.lower < limits.upper, np.nan, near)
            starts = promising_starts(self.expr, rows, unknown, limits, seed, typical_values(values))
            fits = [
                fit_directly(self.expr, rows, start, limits, GAUSS_NEWTON, 30, 1e-8).solution for start in starts[:1]
            ]
            failures += 1
            if fits and fits[0].sse < losses[group] * (1 - _CLEAR_GAIN) - 1e-24 * self._y_norms[group] ** 2:
                found, failures = found.copy() if found is values else found, 0
                found[group] = fits[0].params
        return found

    def _of_group(self, group: int) -> Objective:
        return self.objective.on_rows(self._order[self._firsts[group] :][: self._groups.sizes[group]])

    def among(self, groups: np.ndarray) -> GroupFit:
        return replace(self, objective=replace(self.objective, data=self.objective.data.of_groups(groups)))


def typical_values(values: np.ndarray) -> np.ndarray:
    """Those of the group that is nearest the middle. Medians could mix minima that have nothing in common."""
    ranks = np.argsort(np.argsort(values, axis=0), axis=0)
    return values[np.argmin(np.abs(ranks - (len(values) - 1) / 2).sum(axis=1))]


def group_errors(
    expr: Expr, data: Dataset, noise: Noise, values: np.ndarray, varying: np.ndarray, free: np.ndarray
) -> BlockErrors:
    """On calibrated rows."""
    seen, prediction = seen_by(expr, data, values)
    information = noise.information(seen, prediction, int(np.where(varying, len(values), 1)[free].sum()))
    grams = GroupFit(expr, Objective(information.rows), varying, Limits.unbounded(len(varying))).grams(values)[1]
    found = block_errors(grams, varying, free)
    spread = 1.0 if information.spread is None else root_mean_square(information.spread)
    return found.times(spread * noise.information(seen, prediction, found.rank).scale)


def grouped_model(
    expr: Expr,
    data: Dataset,
    noise: Noise,
    found: Solution,
    varying: np.ndarray,
    free: np.ndarray,
    scores: Scores = Scores(),  # noqa: B008
) -> Model:
    by_group = ByGroup(found.params, varying, group_errors(expr, calibrated(data), noise, found.params, varying, free))
    if noise.is_users:  # which a file cannot hold
        loss = noise.minimised(*seen_by(expr, calibrated(data), found.params))
        noise, scores = Unnamed(), scores._replace(loss=loss)
    typical, status = with_values(expr, typical_values(found.params)), Status(int(found.status)).label
    return GroupedModel(Parts(typical, data, status, scores, noise=noise, by_group=by_group))
