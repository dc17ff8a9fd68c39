"""Proposes products and sums of two terms that have no parameter inside.

Once units are accounted for, the numbers in a law are mostly small whole ones. Such a law is hard to reach by
rounding: its fitted form lies far behind mimics that have fewer parameters.
"""

import itertools

from ..._io.documents import Record
from ..._terms import transforms
from ..._terms.compositions import AS_IN_LAWS, compositions
from ..._terms.dictionary import Terms
from ..._terms.pairs import best_pairs, blocks, distinct_shapes
from ..._terms.subsets import MAX_ROWS
from ..archive import Archive
from ..race import Proposal, propose
from ..settings import WORK_PER_UNIT
from ..views import View
from .base import Proposer

_TRANSFORMS = (
    transforms.IDENTITY,
    transforms.SQUARE,
    transforms.RECIPROCAL,
    transforms.INVERSE_SQUARE,
    transforms.COSINE,
)


class Pairing(Proposer):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._settings, self._done = self.problem.settings.pairing, 0  # stages
        self._stages = list(itertools.product(self._settings.levels, _TRANSFORMS))
        self._dictionaries: dict[int, Terms] = {}

    def propose(self, archive: Archive) -> Proposal | None:
        problem, view, costs = self.problem, self.view, self.problem.settings.costs
        if view.is_whole and problem.meter.work < problem.settings.splitting.least_work * WORK_PER_UNIT:
            return None
        while self._done < len(self._stages):
            ((size, reach), transform), self._done = self._stages[self._done], self._done + 1
            target = transform.target(*view.target(archive, MAX_ROWS))
            if target is None or not (target[0] * target[1]).any():
                continue
            terms = self._dictionary(size)
            pairs = sum((rows.stop - rows.start) * (ends.stop - ends.start) for rows, ends in blocks(terms.size, reach))
            problem.meter.work += costs.pair * pairs + terms.values.size * (0.3 if transform is _TRANSFORMS[0] else 0.1)
            found, around = best_pairs(terms, *target, reach, self._settings.kept), view.surroundings(archive)
            forms = (view.filled(around, transform.undone(form)) for form in found)
            if allowed := list(filter(problem.may_allow, forms)):
                return propose(problem, allowed, n_starts=1, depth=self._settings.kept)
        self._dictionaries = {}
        return None

    def _dictionary(self, size: int) -> Terms:
        if size not in self._dictionaries:
            leaves, columns = self.view.variables, self.view.data.columns[:, :MAX_ROWS]
            grammar = AS_IN_LAWS.within(self.problem.constraints.vocabulary, leaves[0])
            self._dictionaries = {size: distinct_shapes(compositions(grammar, leaves, columns, size))}
        return self._dictionaries[size]

    def state(self) -> Record:
        return {"done": self._done}

    def restore(self, state: Record) -> None:
        self._done = state["done"]
