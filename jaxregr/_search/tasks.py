"""The costly part of a step, as a pure function that any process can work out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._core.expression import Expr
from .race import Outcome, Proposal, Race, propose
from .rivals import Rivals
from .views import View


class Plan(ABC):
    """What a proposer has chosen to try. It is small, and holds all that it needs of the archive."""

    @abstractmethod
    def proposal(self, view: View) -> Proposal | None: ...

    def least_work(self, view: View) -> float:
        """In the fitter's units, for a plan that may take far longer than its proposer's last."""
        return 0.0


@dataclass(frozen=True)
class Formulas(Plan):
    """Whose parameters hold their starts."""

    expressions: Sequence[Expr]
    n_starts: int = 1
    depth: int = 2

    def proposal(self, view: View) -> Proposal | None:
        return propose(view.problem, self.expressions, n_starts=self.n_starts, depth=self.depth)


class Task(NamedTuple):
    plan: Plan
    rivals: Rivals
    seed: int

    def outcome(self, view: View) -> Outcome:
        """The meter is left as it was, since a task may be done before its turn."""
        meter, outcome = view.problem.meter, Outcome([])
        before, meter.work = meter.work, 0.0
        try:
            if proposal := self.plan.proposal(view):
                race = Race(view.problem, proposal, self.seed)
                race.screen()
                outcome = race.finish(self.rivals)
            return outcome._replace(work=float(meter.work))
        finally:
            meter.work = before
