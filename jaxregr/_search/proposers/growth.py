"""Proposes the neighbours of good models, taking parents of every size in turn."""

import math
from collections import Counter

import numpy as np

from ..._io.documents import Record
from ..archive import Archive, Candidate
from ..race import Proposal, propose
from ..settings import MAX_NODES
from ..views import View
from .base import FromParents
from .condensing import CondensedRows
from .moves import Moves


class Growth(FromParents):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._settings = self.problem.settings.growth
        self.visits = Counter[int]()  # how many parents there have been of each size
        self._moves, self._condensed = Moves(view), CondensedRows(self.problem)

    def propose(self, archive: Archive) -> Proposal | None:
        if (parent := self.next_guess(archive) or self._next_parent(archive)) is None:
            return None
        self.use(parent)
        self.visits[parent.nodes] += 1
        found = self._moves.neighbours(parent.expr, archive)
        # If there are too many, those that cost least or promise most go first: the ones with fewest or most starts.
        order = np.lexsort(
            (
                np.random.default_rng([self.problem.seed, self.visits.total()]).permutation(len(found)),
                np.array([1 < neighbour.n_starts < 4 for neighbour in found]),
            )
        )
        found = [found[i] for i in np.sort(order[: self._settings.most_nodes_proposed // (parent.nodes + 4)])]
        n_starts = np.array([neighbour.n_starts for neighbour in found])
        return propose(
            self.problem,
            [neighbour.expr for neighbour in found],
            n_starts=n_starts,
            screening=self._condensed.around(parent.expr),
            depth=self._settings.depth,
        )

    def state(self) -> Record:
        return super().state() | {"visits": list(self.visits.items())}

    def restore(self, state: Record) -> None:
        super().restore(state)
        self.visits = Counter(dict(state["visits"]))

    def _next_parent(self, archive: Archive) -> Candidate | None:
        """In turn: a model that does well for its size, the best by score, and one at a neglected size."""
        members = archive.members
        waiting = [c for c in members if self.may_use(c) and self.view.is_whole < c.nodes < MAX_NODES]
        if not waiting:
            return None
        # Every other parent is a plain one.
        turn, parity = divmod(self.visits.total() % 8, 2)
        if parity == 0 and any(c.plain for c in waiting):
            members, waiting = [c for c in members if c.plain], [c for c in waiting if c.plain]
        if turn == 1:
            short = archive.shortlist(12, [c for c in waiting if c.regular] or waiting)
            return min(short, key=lambda c: c.estimate + 3 * self.visits[c.nodes])
        size, loss = np.array([(c.nodes, c.loss) for c in members]).T
        if turn == 0 or (turn, parity) == (2, 0):
            # What a node buys on average, among models short enough to read.
            price = (
                (1.5 if turn else 1)
                * math.log(loss.max() / loss[size <= self._settings.readable].min(initial=loss.max()))
                / self._settings.readable
            )
            return min(
                waiting, key=lambda c: math.log(c.loss) + price * (c.nodes + self.visits[c.nodes] + 2 * (not c.regular))
            )

        def neglect(c: Candidate) -> tuple[float, float]:
            ahead = np.count_nonzero((size <= c.nodes) & (loss < c.loss))
            return ahead + 2 * (not c.regular) + self.visits[c.nodes] / 2 + max(
                c.nodes - self._settings.readable, 0
            ), c.nodes

        return min(waiting, key=neglect)
