"""Proposes the leader with a long part sought afresh.

A close fit often has most of the law right, beside a heap of corrections that stands for the rest.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..._core.expression import Expr, custom_operators, evaluate, without_names
from ..._core.normal_form import skeleton
from ..._io.documents import Record
from ..._terms.dictionary import Step
from ..._terms.holes import asked_of, holes
from ..archive import Archive
from ..problem import Problem
from ..saved_candidates import Reader, of_expr
from ..settings import WORK_PER_UNIT
from ..views import View
from .smaller import LARGEST, BySmallerSearches, Piece, Search


class Hollowing(BySmallerSearches):
    def __init__(self, view: View, search: Callable[[Problem], Search], merging: BySmallerSearches) -> None:
        super().__init__(view, search)
        self._merging, self._lineage = merging, -1  # of the last leader that had nothing new
        self._parent: Expr | None = None
        self._hole, self._work_left = 0, 0.0  # its number in the parent, and for its search
        self._tried: dict[str, float] = {}  # for each set of arguments, the share of y that was then unexplained

    def _is_due(self, archive: Archive) -> bool:
        if self._merging.is_busy or len(self.problem.variables) > self._settings.most_merged:
            return False
        return self._work_left > 0 or self._begins(archive)

    def _begins(self, archive: Archive) -> bool:
        leader, settings = archive.leader, self._settings
        if leader.lineage == self._lineage or custom_operators(leader.expr):
            return False
        if (left := self._unexplained(archive)) < settings.most_unexplained:
            for number, hole in enumerate(holes(leader.expr)):
                if left * settings.progress < self._tried.get(
                    key := " ".join(map(skeleton, map(without_names, hole.arguments))), np.inf
                ):
                    self._parent, self._hole, self._tried[key] = leader.expr, number, left
                    self._work_left = settings.work_for_a_hole * WORK_PER_UNIT
                    self._begin(archive.problem.sample_weights)
                    return True
        self._lineage = leader.lineage
        return False

    def _all_steps(self, weights: np.ndarray) -> Iterator[Step]:
        assert self._parent
        data, hole = self.problem.sample, holes(self._parent)[self._hole]
        target, weights = asked_of(hole.frame, evaluate(hole.part, data.columns), data.columns, data.y, weights)
        sizes = np.abs([target, weights, *(evaluate(argument, data.columns) for argument in hole.arguments)])
        weights = np.where((sizes < LARGEST).all(axis=0) & (weights > 1 / LARGEST), weights, 0)
        if np.count_nonzero(weights) > len(data) / 4:
            piece = Piece(list(hole.arguments), np.arange(len(data)), target, weights)
            for step in self._solved([piece], lambda parts: hole.filled(parts[0])):
                self._work_left -= step.work
                yield step
        self._work_left = 0

    def state(self) -> Record:
        own = {"parent": self._parent and of_expr(self._parent), "hole": self._hole, "tried": self._tried}
        return super().state() | own | {"lineage": self._lineage, "work left": float(self._work_left)}

    def restore(self, state: Record) -> None:
        self._parent = state["parent"] and Reader(self.problem).expr(*state["parent"])
        self._hole, self._tried, self._lineage = state["hole"], state["tried"], state["lineage"]
        self._work_left = state["work left"]
        super().restore(state)
