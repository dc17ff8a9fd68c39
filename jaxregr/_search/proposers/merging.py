"""Proposes a law of fewer variables, once the leader's slopes show that some columns act only together."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from ..._core.expression import call, constant, custom_operators, evaluate
from ..._core.operators import MUL
from ..._io.documents import Record
from ..._terms.dictionary import Step
from ..._terms.subsets import MAX_ROWS
from ..._terms.symmetry import Merger, is_simple, mergers, reduced
from ..archive import Archive
from ..problem import Problem
from ..views import View
from .smaller import LARGEST, BySmallerSearches, Piece, Search


class Merging(BySmallerSearches):
    def __init__(self, view: View, search: Callable[[Problem], Search]) -> None:
        self._mergers, self._lineage = list[Merger](), -1  # of the last leader that was looked at
        self._left = 0.0  # of y's variance, by the leader that showed them
        super().__init__(view, search)

    def _is_due(self, archive: Archive) -> bool:
        self._follow(archive)
        return bool(self._mergers)

    @np.errstate(all="ignore")
    def _follow(self, archive: Archive) -> None:
        """Begin again if a new leader shows more, or shows otherwise."""
        leader, data = archive.leader, self.problem.sample
        if (
            leader.lineage == self._lineage
            or not 2 <= len(data.columns) <= self._settings.most_merged
            or custom_operators(leader.expr)
        ):
            return
        self._lineage, left = leader.lineage, self._unexplained(archive)
        if not left < self._settings.most_unexplained:
            return
        found = mergers(leader.expr, data.columns[:, :MAX_ROWS], left**0.5)
        archive.problem.meter.work += self.problem.settings.costs.merging * len(data.columns) ** 2
        # A much closer fit may show that a column, which seemed only a factor, has a small part besides.
        is_refuted = len(found) < len(self._mergers) and left * self._settings.progress < self._left
        if is_refuted or _worth(found) > _worth(self._mergers):
            self._mergers, self._left = found, left
            self._begin(archive.problem.sample_weights)

    def state(self) -> Record:
        return super().state() | {"mergers": self._mergers, "lineage": self._lineage, "left": self._left}

    def restore(self, state: Record) -> None:
        self._mergers, self._lineage = [Merger(*merger) for merger in state["mergers"]], state["lineage"]
        self._left = state.get("left", 0.0)
        super().restore(state)

    def _all_steps(self, weights: np.ndarray) -> Iterator[Step]:
        data, (factors, arguments) = self.problem.sample, reduced(self.problem.variables, self._mergers)
        factor = reduce(lambda a, b: call(MUL, a, b), factors, constant(1))
        sizes, *columns = (np.abs(evaluate(expr, data.columns)) for expr in (factor, *arguments))
        if sizes.min() > 1 / LARGEST and np.max([sizes, *columns]) < LARGEST:
            piece = Piece(arguments, np.arange(len(data)), data.y / evaluate(factor, data.columns), weights * sizes)
            yield from self._solved([piece], lambda parts: call(MUL, factor, parts[0]))


def _worth(found: list[Merger]) -> tuple[int, int]:
    """Fewer variables, and then more numbers that are simple."""
    return len(found), -sum(not is_simple(n) for merger in found for n in (merger.factor, merger.weight))
