"""Proposes short functions of the pure numbers that have no parameter, or only a factor.

Once units are accounted for, the numbers in a law are mostly one. With noise, such a law is hard to reach by rounding:
its fitted form lies far behind mimics that have fewer parameters.
"""

import numpy as np

from ..._core.expression import call, constant, parameter
from ..._core.operators import DIV, MUL
from ..._io.documents import Record
from ..._terms.dictionary import compositions
from ..._terms.subsets import MAX_ROWS
from ..archive import Archive
from ..race import Proposal, propose
from ..views import View
from .base import Proposer


class PureNumbers(Proposer):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._done = 0  # dictionaries

    @np.errstate(all="ignore")
    def propose(self, archive: Archive) -> Proposal | None:
        problem, view, settings = self.problem, self.view, self.problem.settings.pure_numbers
        if self._done == len(settings.dictionary_sizes):
            return None
        size, self._done = settings.dictionary_sizes[self._done], self._done + 1
        target, weights = view.target(archive, MAX_ROWS)
        terms = compositions(view.variables, view.data.columns[:, :MAX_ROWS], size).within(
            problem.constraints.vocabulary
        )
        problem.meter.work += terms.values.size / 2
        forms, around, y = [], view.surroundings(archive), target * weights
        for inverted in (False, True):
            values = (1 / terms.values if inverted else terms.values) * weights
            overlaps, norms = values @ y, np.sum(values**2, axis=1)
            for fitted, factors in ((False, np.ones(terms.size)), (True, overlaps / norms)):
                losses = np.abs(y @ y - 2 * factors * overlaps + factors**2 * norms) + 1e-12 * y @ y
                for i in np.argsort(len(y) / 2 * np.log(losses) + terms.nats)[: settings.kept].tolist():
                    factor = parameter(float(factors[i])) if fitted else constant(1)
                    forms.append(view.filled(around, call(DIV if inverted else MUL, factor, terms.write(i))))
        return propose(problem, list(filter(problem.may_allow, forms)), n_starts=1, depth=settings.depth)

    def state(self) -> Record:
        return {"done": self._done}

    def restore(self, state: Record) -> None:
        self._done = state["done"]
