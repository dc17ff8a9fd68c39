"""Proposes the textbook laws of one variable. The score favours them, so it must not be luck whether they are tried."""

import math

from ..._core.expression import map_parameters, parameter, substitute
from ..._io.documents import Record
from ..._scoring.prior import known_curves
from ..archive import Archive
from ..race import Proposal, propose
from ..views import View
from .base import Proposer


class Textbook(Proposer):
    """Once for each weighting of the rows, since a law that fits badly under one may lead under the next; and in a
    template, again as the rest of the model improves."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._tried_under = 0.0  # the sum of the weights
        self._loss = math.inf  # the leader's, then

    def propose(self, archive: Archive) -> Proposal | None:
        problem, view, weights = self.problem, self.view, float(self.problem.working.weights.sum())
        loss = archive.leader.loss if problem.template.has_unknowns else math.inf
        if weights == self._tried_under and loss >= self._loss / problem.settings.textbook.progress:
            return None
        self._tried_under, self._loss, around = weights, loss, view.surroundings(archive)
        curves = (map_parameters(curve, lambda *_: parameter(math.nan)) for curve in known_curves())
        laws = (view.filled(around, substitute(curve, view.centred)) for curve in curves)
        settings = problem.settings.textbook
        return propose(problem, list(filter(problem.may_allow, laws)), n_starts=settings.starts, depth=settings.depth)

    def state(self) -> Record:
        return {"tried under": self._tried_under, "loss": self._loss}

    def restore(self, state: Record) -> None:
        self._tried_under, self._loss = state["tried under"], float(state.get("loss", math.inf))
