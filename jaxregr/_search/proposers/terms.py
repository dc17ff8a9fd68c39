"""Proposes the laws that linear regressions on many terms suggest."""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._core.expression import Expr
from ..._io.documents import Record, unpacked
from ..._terms.dictionary import Step
from ..archive import Archive
from ..race import Proposal, propose
from ..settings import WORK_PER_UNIT, WORKING_ROWS
from ..tasks import Formulas, Plan
from ..views import View
from .base import Proposer
from .term_stages import Stages


def _models(view: View, around: Expr, steps: Iterable[Step]) -> Iterator[list[Expr]]:
    for formulas, work in steps:
        view.problem.meter.work += work
        if models := list(filter(view.problem.may_allow, (view.filled(around, formula) for formula in formulas))):
            yield models


@dataclass(frozen=True)
class WholeStage(Plan):
    target: np.ndarray
    number: int
    around: Expr

    def least_work(self, view: View) -> float:
        return view.problem.settings.costs.term * view.tool(Stages).of(self.target)[self.number].size

    def proposal(self, view: View) -> Proposal | None:
        steps = view.tool(Stages).of(self.target)[self.number].steps()
        models = list(itertools.chain.from_iterable(_models(view, self.around, steps)))
        return propose(view.problem, models, n_starts=1)


class TermSearch(Proposer):
    """At first it goes step by step, since any step may find the law. Once tasks lag, each is a whole stage."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._settings = self.problem.settings.terms
        self._stage = self._step = 0  # how many have been planned
        self._steps: Iterator[Step] | None = None  # the rest of this stage
        self._target: np.ndarray | None = None  # of the filling, and its weights
        self._count = math.inf  # of stages

    def plan(self, archive: Archive) -> Plan | None:
        problem, view = self.problem, self.view
        if not view.slot.has_one_value:
            return None
        if self._target is None or problem.template.has_unknowns:
            self._follow(archive)
        assert self._target is not None
        if self._stage >= self._count:
            return None
        stages, around = view.tool(Stages).of(self._target), view.surroundings(archive)
        self._count = len(stages)
        while self._stage < len(stages):
            if not self._step and problem.settings.lag.at(problem.meter.work / WORK_PER_UNIT):
                self._stage += 1
                return WholeStage(self._target, self._stage - 1, around)
            self._steps = self._steps or self._counted(stages[self._stage].steps())
            if models := next(_models(view, around, self._steps), None):
                return Formulas(models)
            self._steps, self._stage, self._step = None, self._stage + 1, 0
        return None

    def _counted(self, steps: Iterator[Step]) -> Iterator[Step]:
        for step in itertools.islice(steps, self._step, None):
            self._step += 1
            yield step

    def rest(self) -> None:
        self.view.forget(Stages)

    def _follow(self, archive: Archive) -> None:
        """Begin again once the rest of the leader shows the target to have been off by more than its own error."""
        target, weights = self.view.target(archive, WORKING_ROWS)
        if self._target is not None:
            lines = np.column_stack([self._target[0], np.ones(len(target))]) * weights[:, None]
            change = lines @ np.linalg.lstsq(lines, target * weights)[0] - target * weights
            if np.mean(change**2) < self._settings.stale * archive.leader.loss / len(self.problem.working.data):
                return
            self._steps, self._stage, self._step = None, 0, 0
            self._count = math.inf
        self._target = np.array([target, weights])

    def state(self) -> Record:
        target = None if self.view.is_whole else self._target
        return {"stage": self._stage, "step": self._step, "target": target, "rows": self._rows}

    def restore(self, state: Record) -> None:
        self._stage, self._step = state["stage"], state["step"]
        self._target = unpacked(state["target"]) if state.get("rows") == self._rows else None

    @property
    def _rows(self) -> int:
        """Tells one choice and weighting of the rows from another, which a target does not outlast."""
        working = self.problem.working
        return zlib.crc32((working.data.y * working.weights).tobytes())
