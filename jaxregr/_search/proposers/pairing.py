"""Proposes products and sums of two terms that have no parameter inside.

Once units are accounted for, the numbers in a law are mostly small whole ones. Such a law is hard to reach by
rounding: its fitted form lies far behind mimics that have fewer parameters.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from ..._core.expression import Expr, evaluate
from ..._core.neighbours import chance_agreement
from ..._io.documents import Record
from ..._terms import transforms
from ..._terms.compositions import AS_IN_LAWS, compositions
from ..._terms.pairs import Shapes, best_pairs, blocks, distinct_shapes
from ..._terms.subsets import MAX_ROWS
from ..archive import Archive
from ..race import Proposal, propose
from ..reweighting import shows_noise
from ..settings import WORK_PER_UNIT
from ..tasks import Plan
from ..views import View
from .base import Proposer

_ANY_DEPTH = 10**6
_TRANSFORMS = (
    transforms.IDENTITY,
    transforms.SQUARE,
    transforms.RECIPROCAL,
    transforms.INVERSE_SQUARE,
    transforms.COSINE,
)


def _dictionary(view: View, size: int) -> Shapes:
    grammar = AS_IN_LAWS.within(view.problem.constraints.vocabulary, view.variables[0])
    return distinct_shapes(compositions(grammar, view.variables, view.data.columns[:, :MAX_ROWS], size))


@dataclass(frozen=True)
class Pairs(Plan):
    size: int  # of the dictionary
    reach: float
    transform: int
    target: tuple[np.ndarray, np.ndarray]  # with its weights
    around: Expr

    def _work(self, view: View, size: int) -> float:
        pairs = sum((rows.stop - rows.start) * (ends.stop - ends.start) for rows, ends in blocks(size, self.reach))
        return view.problem.settings.costs.pair * pairs + size * len(self.target[0]) * (0.1 if self.transform else 0.3)

    def least_work(self, view: View) -> float:
        return self._work(view, self.size)

    def proposal(self, view: View) -> Proposal | None:
        problem, shapes, kept = view.problem, view.tool(_dictionary, self.size), view.problem.settings.pairing.kept
        problem.meter.work += self._work(view, shapes.terms.size)
        found = best_pairs(shapes, *self.target, self.reach, kept)
        forms = (view.filled(self.around, _TRANSFORMS[self.transform].undone(form)) for form in found)
        # The race judges by nodes, of which those that the units dictate cost nothing. So all of these go on.
        depth = kept if view.is_whole else _ANY_DEPTH
        return propose(problem, list(filter(problem.may_allow, forms)), n_starts=1, depth=depth)


class Pairing(Proposer):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._stages = list(itertools.product(self.problem.settings.pairing.levels, range(len(_TRANSFORMS))))
        self._done = 0  # stages

    def plan(self, archive: Archive) -> Pairs | None:
        problem, view = self.problem, self.view
        if view.is_whole and problem.meter.work < problem.settings.splitting.least_work * WORK_PER_UNIT:
            return None
        while self._done < len(self._stages):
            (level, transform), self._done = self._stages[self._done], self._done + 1
            target = self._target(archive, _TRANSFORMS[transform])
            if target is not None and (target[0] * target[1]).any():
                return Pairs(*level, transform, target, view.surroundings(archive))
        return None

    def _target(self, archive: Archive, transform: transforms.Transform) -> tuple[np.ndarray, np.ndarray] | None:
        view, leader = self.view, archive.leader
        y, weights = view.target(archive, MAX_ROWS)
        by_chance = chance_agreement(len(self.problem.working.data))
        if view.is_whole or not view.holds(leader) or not shows_noise(archive, by_chance):
            return transform.target(y, weights)
        return transform.about(evaluate(view.filling(leader.expr), view.data.columns[:, :MAX_ROWS]), y, weights)

    def rest(self) -> None:
        self.view.forget(_dictionary)

    def state(self) -> Record:
        return {"done": self._done}

    def restore(self, state: Record) -> None:
        self._done = state["done"]
