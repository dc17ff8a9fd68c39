"""Proposes the neighbours of good models, taking parents of every size in turn."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..._core.expression import Expr
from ..._io.documents import Record
from ..archive import Archive
from ..candidates import Candidate
from ..race import Proposal, propose
from ..settings import MAX_NODES
from ..tasks import Plan
from ..views import View
from .base import FromParents
from .condensing import CondensedRows
from .moves import Moves, short_fillings


@dataclass(frozen=True)
class Neighbourhood(Plan):
    parent: Candidate
    others: list[Expr]  # fillings that may be joined to it
    turn: int

    def proposal(self, view: View) -> Proposal | None:
        problem, parent, settings = view.problem, self.parent, view.problem.settings.growth
        found = view.tool(Moves).neighbours(parent.expr, self.others)
        # If there are too many, those that cost least or promise most go first: the ones with fewest or most starts.
        shuffled = np.random.default_rng([problem.seed, self.turn]).permutation(len(found))
        order = np.lexsort((shuffled, np.array([1 < neighbour.n_starts < 4 for neighbour in found])))
        found = [found[i] for i in np.sort(order[: settings.most_nodes_proposed // (parent.nodes + 4)])]
        return propose(
            problem,
            [neighbour.expr for neighbour in found],
            n_starts=np.array([neighbour.n_starts for neighbour in found]),
            screening=view.tool(CondensedRows).around(parent.expr),
            depth=settings.depth,
        )


class Growth(FromParents):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._settings = self.problem.settings.growth
        self.visits = Counter[int]()  # how many parents there have been of each size

    def plan(self, archive: Archive) -> Neighbourhood | None:
        if (parent := self.next_guess(archive) or self._next_parent(archive)) is None:
            return None
        self.use(parent)
        self.visits[parent.nodes] += 1
        return Neighbourhood(parent, short_fillings(self.view, archive, parent.expr), self.visits.total())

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
