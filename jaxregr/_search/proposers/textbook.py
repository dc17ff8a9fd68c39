"""Proposes the textbook laws of one variable. The score favours them, so it must not be luck whether they are tried."""

import math

from ..._core.expression import map_parameters, parameter, substitute
from ..._io.documents import Record
from ..._scoring.prior import known_curves
from ..archive import Archive
from ..problem import Problem
from ..race import Proposal, propose
from .base import Proposer


class Textbook(Proposer):
    """Once for each weighting of the rows, since a law that fits badly under one may lead under the next."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._tried_under = 0.0  # the sum of the weights

    def propose(self, archive: Archive) -> Proposal | None:
        problem, weights = self.problem, float(self.problem.working.weights.sum())
        if weights == self._tried_under:
            return None
        self._tried_under = weights
        curves = (map_parameters(curve, lambda *_: parameter(math.nan)) for curve in known_curves())
        laws = [substitute(curve, problem.centred_variables) for curve in curves]
        laws = list(filter(problem.constraints.vocabulary.may_allow, laws))
        return propose(problem, laws, n_starts=problem.settings.textbook.starts, depth=problem.settings.textbook.depth)

    def state(self) -> Record:
        return {"tried under": self._tried_under}

    def restore(self, state: Record) -> None:
        self._tried_under = state["tried under"]
