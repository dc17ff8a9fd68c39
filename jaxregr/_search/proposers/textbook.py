"""Proposes the textbook laws of one variable. The score favours them, so it must not be luck whether they are tried."""

import math

from ..._core.expression import Expr, call, evaluate, map_parameters, parameter, substitute, without_names
from ..._core.operators import MUL, POW
from ..._io.documents import Record
from ..._scoring.prior import known_curves
from ..archive import Archive
from ..settings import WORK_PER_UNIT
from ..tasks import Formulas
from ..views import View
from .base import Proposer


def _curves_of(argument: Expr) -> list[Expr]:
    return [substitute(map_parameters(curve, lambda *_: parameter()), [argument]) for curve in known_curves()]


class Textbook(Proposer):
    """Once for each weighting of the rows, since a law that fits badly under one may lead under the next; and in a
    template, again as the rest of the model improves."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._settings = self.problem.settings.textbook
        self._tried_under = 0.0  # the sum of the weights
        self._loss = math.inf  # the leader's, then
        self._powers = 0  # how many have been tried

    def plan(self, archive: Archive) -> Formulas | None:
        problem, view, settings = self.problem, self.view, self._settings
        laws, around = self._plain(archive) or self._of_a_power(), view.surroundings(archive)
        allowed = list(filter(problem.may_allow, (view.filled(around, law) for law in laws)))
        return Formulas(allowed, settings.starts, settings.depth) if allowed else None

    def _plain(self, archive: Archive) -> list[Expr]:
        weights = float(self.problem.working.weights.sum())
        loss = archive.leader.loss if self.problem.template.has_unknowns else math.inf
        if weights == self._tried_under and loss >= self._loss / self._settings.progress:
            return []
        self._tried_under, self._loss = weights, loss
        return _curves_of(self.view.centred[0])

    def _of_a_power(self) -> list[Expr]:
        """xᵃ·f(xᵇ). Where x is itself a product of columns, a and b are a matter of how that was written."""
        problem, leaf, powers = self.problem, self.view.variables[0], self._settings.powers
        is_due = self.view.is_whole and problem.meter.work >= problem.settings.splitting.least_work * WORK_PER_UNIT
        if not is_due or self._powers == len(powers) or evaluate(leaf, problem.working.data.columns).min() <= 0:
            return []
        power, self._powers = call(POW, leaf, parameter(powers[self._powers], "power")), self._powers + 1
        return [without_names(call(MUL, call(POW, leaf, parameter()), curve)) for curve in _curves_of(power)]

    def state(self) -> Record:
        return {"tried under": self._tried_under, "loss": self._loss, "powers": self._powers}

    def restore(self, state: Record) -> None:
        self._tried_under, self._loss = state["tried under"], float(state.get("loss", math.inf))
        self._powers = state.get("powers", 0)
