"""The part of a model that a proposer rewrites, and the variables that it writes it in."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import linearised
from .._core.expression import Expr, call, constant, evaluate, map_parameters, parameter, substitute
from .._core.names import Variables
from .._core.operators import DIV, MUL, SUB
from .._core.simplify import simplify
from .._core.template import Slot
from .._terms.dictionary import product_of_powers
from .archive import Archive, Candidate
from .problem import Problem

_NEWTON_STEPS = 12


class View:
    """Of one slot. In a plain search that is the whole model, over all the columns."""

    def __init__(self, problem: Problem, slot: Slot) -> None:
        self.problem, self.slot = problem, slot
        self.variables = slot.variables(problem.data.names)

    @cached_property
    def data(self) -> Dataset:
        """The working rows, with a column for each of its variables."""
        working = self.problem.working.data
        if not self.slot.arguments:
            return working
        names: Variables = {leaf.name: i for i, leaf in enumerate(self.variables)}
        return replace(working, columns=self.slot.values(working.columns), variables=names, sigma_x=None)

    @cached_property
    def centred(self) -> list[Expr]:
        """A variable far from zero, such as a year or a timestamp, is measured from a round number near its data."""

        def centred(leaf: Expr, column: np.ndarray) -> Expr:
            if not 0 < 10 * (span := np.ptp(column)) < np.abs(column).min():
                return leaf
            unit = 10 ** np.floor(np.log10(span))
            return call(SUB, leaf, constant(np.ceil(column.min() / unit - 1) * unit))

        return list(map(centred, self.variables, self.slot.values(self.problem.data.columns)))

    @property
    def is_whole(self) -> bool:
        return self.problem.template.is_plain and not self.slot.arguments

    def holds(self, candidate: Candidate) -> bool:
        """Whether it can show this model."""
        return True

    def filling(self, expr: Expr) -> Expr:
        return self.slot.filling(expr)

    def filled(self, expr: Expr, filling: Expr) -> Expr:
        return self.slot.filled(expr, filling)

    def surroundings(self, archive: Archive) -> Expr:
        """A model to put new fillings in: the leader, if there is more to it than this slot."""
        template = self.problem.template
        borrows = template.has_unknowns and archive.members and not self.problem.settings.sweep.runs_ahead
        return archive.leader.expr if borrows else template.constant()

    @np.errstate(all="ignore")
    def target(self, archive: Archive, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """What the filling would have to be on each row for the leader to give y, and the weights of its errors."""
        working = self.problem.working
        columns, y, weights = working.data.columns[:, :rows], working.data.y[:rows], working.weights[:rows]
        if self.is_whole:
            return y, weights
        leader = archive.leader.expr
        frame = self.filled(map_parameters(leader, lambda _, leaf: constant(leaf.value)), parameter())
        values = (
            evaluate(self.filling(leader), self.data.columns[:, :rows]) if self.holds(archive.leader) else 1 + 0 * y
        )
        values, reach = np.where(np.isfinite(values) & (values != 0), values, 1), np.ones(len(y))
        slopes, found = linearised(frame, columns, values[None])
        for _ in range(_NEWTON_STEPS):
            trial = values + reach * (y - found) / slopes
            new_slopes, new = linearised(frame, columns, trial[None])
            better = (np.abs(y - new) < np.abs(y - found)) & (new_slopes != 0)
            values, slopes, found = np.where(better, (trial, new_slopes, new), (values, slopes, found))
            reach = np.where(better, np.minimum(2 * reach, 1), reach / 4)
        target = values + (y - found) / slopes
        usable = np.isfinite(target)
        return np.where(usable, target, values), np.where(usable, weights * np.abs(slopes), 0)


class Dimensionless(View):
    """A product of columns that has y's units, times a function of the products that have none."""

    def __init__(self, problem: Problem, scale: np.ndarray, numbers: list[np.ndarray]) -> None:
        """`scale` and each of the `numbers` are exponents of the columns."""
        self._scale = _product(problem.variables, scale)
        arguments = tuple(_product(problem.variables, exponents) for exponents in numbers)
        super().__init__(problem, Slot.over(arguments))
        # A consistent model is the same in any units, and so in those that make some columns one.
        exponents, independent = np.array(numbers), list[int]()
        for i in np.argsort(np.count_nonzero(exponents, axis=0), kind="stable").tolist():
            independent += [i] * bool(np.linalg.matrix_rank(exponents[:, [*independent, i]]) > len(independent))
        powers = dict(zip(independent, np.linalg.inv(exponents[:, independent]), strict=True))
        self._columns = [_product(self.variables, powers.get(i, np.zeros(len(numbers)))) for i in range(len(scale))]

    @property
    def centred(self) -> list[Expr]:  # type: ignore[override]
        return self.variables  # a pure number has its natural zero

    def holds(self, candidate: Candidate) -> bool:
        return not candidate.dimensional

    def filling(self, expr: Expr) -> Expr:
        found = substitute(call(DIV, expr, self._scale), self._columns)
        with suppress(ArithmeticError):
            return simplify(found)
        return found

    def filled(self, expr: Expr, filling: Expr) -> Expr:
        return call(MUL, self._scale, self.slot.filled(expr, filling))


def _product(leaves: Sequence[Expr], exponents: np.ndarray) -> Expr:
    powers = [constant(Fraction(power).limit_denominator(1000)) for power in exponents.tolist()]  # type: ignore[arg-type]
    return simplify(product_of_powers(leaves, powers))


def views_of(problem: Problem) -> list[View]:
    """One for each slot, and one more if the units leave fewer variables than there are columns."""
    views, units = [View(problem, slot) for slot in problem.template.slots], problem.units
    if units is None or not problem.template.is_plain or problem.columns or problem.max_size:
        return views
    scales, numbers, data = units.scales_of_y(), units.pure_numbers(), problem.sample
    if not scales or not 0 < len(numbers) < len(data.columns):
        return views

    def spread(exponents: np.ndarray) -> float:
        """Of ln|y| about the product. The least leaves the function of pure numbers least to do."""
        with np.errstate(all="ignore"):
            logs = np.log(np.abs(data.y / evaluate(_product(problem.variables, exponents), data.columns)))
            return float(np.nan_to_num(np.median(np.abs(logs - np.median(logs))), nan=np.inf))

    view = Dimensionless(problem, min(scales, key=spread), numbers)
    return views + [view] * bool(np.isfinite(view.slot.values(problem.data.columns)).all())
