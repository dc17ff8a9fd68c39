"""The part of a model that a proposer rewrites, and the variables that it writes it in."""

import copy
import pickle
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, call, constant, evaluate, map_parameters, parameter
from .._core.names import Variables
from .._core.operators import MUL, SUB
from .._core.template import Slot
from .._scoring.reduction import Reduction
from .._terms.holes import asked_of
from .archive import Archive
from .candidates import Candidate
from .problem import Problem


class View:
    """Of one slot. In a plain search that is the whole model, over all the columns."""

    def __init__(self, problem: Problem, slot: Slot) -> None:
        self.problem, self.slot = problem, slot
        self.variables = slot.variables(problem.data.names)
        self._tools: dict[tuple[Any, ...], Any] = {}

    def tool[T](self, kind: Callable[..., T], *settings: Hashable) -> T:
        """`kind(view, *settings)`, made once in each process. That is not counted as work, which it would be twice."""
        if (kind, settings) not in self._tools:
            self._tools[kind, settings] = kind(self, *settings)
        return self._tools[kind, settings]

    def forget(self, kind: Callable[..., Any]) -> None:
        self._tools = {key: tool for key, tool in self._tools.items() if key[0] is not kind}

    @cached_property
    def packed(self) -> bytes | None:
        """For another process, if one can work on it."""
        if not self.problem.is_portable:
            return None
        light = copy.copy(self)
        vars(light).update(problem=self.problem.without_table(), centred=self.centred, _tools={})
        try:
            return pickle.dumps(light)
        except pickle.PicklingError, TypeError:  # a column's label may be any object
            return None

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

        return list(map(centred, self.variables, self.slot.values(self.problem.data.columns), strict=True))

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
        values = (
            evaluate(self.filling(leader), self.data.columns[:, :rows]) if self.holds(archive.leader) else 1 + 0 * y
        )
        frame = self.filled(map_parameters(leader, lambda _, leaf: constant(leaf.value)), parameter())
        return asked_of(frame, values, columns, y, weights)


class Dimensionless(View):
    """Of the function of pure numbers that the units leave."""

    def __init__(self, problem: Problem, reduction: Reduction) -> None:
        super().__init__(problem, Slot.over(reduction.numbers))
        self._reduction = reduction

    @property
    def centred(self) -> list[Expr]:  # type: ignore[override]
        return self.variables  # a pure number has its natural zero

    def holds(self, candidate: Candidate) -> bool:
        return not candidate.dimensional

    def filling(self, expr: Expr) -> Expr:
        return self._reduction.function_in(expr)

    def filled(self, expr: Expr, filling: Expr) -> Expr:
        return call(MUL, self._reduction.scale, self.slot.filled(expr, filling))


def views_of(problem: Problem) -> list[View]:
    """One for each slot, and one more if the units leave fewer variables than there are columns."""
    views = [View(problem, slot) for slot in problem.template.slots]
    return views + ([Dimensionless(problem, problem.reduction)] if problem.reduction else [])
