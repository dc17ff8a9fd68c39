"""Tasks that are planned and not yet heard.

Each is heard once a set amount of other work has been planned after it, however soon it was done. So several can be
under way at once, and the search still takes the same path on any number of cores.
"""

import bisect
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass

from .._core.devices import one_core
from .._io.documents import Record
from .crew import CREW
from .race import Outcome
from .saved_candidates import Reader, of_candidate
from .settings import WORK_PER_UNIT
from .tasks import Task
from .views import View

_FIRST_GUESS, _LEAST_ESTIMATE = 100 * WORK_PER_UNIT, 5 * WORK_PER_UNIT  # of a task's work


@dataclass(eq=False)
class Item:
    proposer: str
    estimate: float  # of its work, in the fitter's units
    due: float
    work: Outcome | tuple[Task, View]  # done, or to do
    offer: Future[Outcome | None] | None = None  # to the crew

    def take_back(self) -> bool:
        """Whether it is still to do, with no worker on it."""
        return not isinstance(self.work, Outcome) and (self.offer is None or self.offer.cancel())

    def outcome(self) -> Outcome:
        if not isinstance(self.work, Outcome):
            task, view = self.work
            # If a worker failed, the task is done again here, where any error can be raised.
            found = self.offer.result() if self.offer and not self.offer.cancel() else None
            self.work = found or task.outcome(view)
        return self.work


class Agenda:
    def __init__(self) -> None:
        self.clock = 0.0  # the work that has been planned
        self._items: list[Item] = []  # by when they are due
        self._usual: dict[str, float] = {}  # the work of each proposer's recent tasks

    def __bool__(self) -> bool:
        return bool(self._items)

    @property
    def has_one_due(self) -> bool:
        return bool(self._items) and self._items[0].due <= self.clock

    @property
    def work(self) -> float:
        return sum(item.estimate for item in self._items)

    def dues_of(self, proposer: str) -> list[float]:
        return [item.due for item in self._items if item.proposer == proposer]

    def add(self, proposer: str, task: Task, view: View, lag: float) -> float:
        """Returns the estimate of its work. Without `lag` it is due at once."""
        estimate = max(self._usual.get(proposer, _FIRST_GUESS), task.plan.least_work(view), _LEAST_ESTIMATE)
        self.clock += estimate
        # While one core does a long task, the others need as much to do.
        due = max([self.clock + lag + estimate, *self.dues_of(proposer)]) if lag else 0.0
        offer = CREW.offer(task, view, estimate, len(self._items)) if lag else None
        bisect.insort(self._items, Item(proposer, estimate, due, (task, view), offer), key=lambda item: item.due)
        return estimate

    def hear(self) -> tuple[str, float, Outcome]:
        """The first task's proposer, estimate and outcome."""
        first, *later = self._items
        with one_core() if any(item.offer for item in self._items) else nullcontext():
            for item in sorted(later, key=lambda item: item.estimate):
                if first.offer and first.offer.running() and item.take_back():
                    item.outcome()
            outcome = first.outcome()
        self._items = later
        self._usual[first.proposer] = (self._usual.get(first.proposer, outcome.work) + outcome.work) / 2
        return first.proposer, first.estimate, outcome

    def state(self) -> Record:
        """The tasks are done first, since an outcome is easier to save than a plan."""

        def saved(item: Item) -> list[object]:
            candidates, *rest = item.outcome()
            return [item.proposer, item.estimate, item.due, list(map(of_candidate, candidates)), *rest]

        return {"clock": self.clock, "usual": self._usual, "items": list(map(saved, self._items))}

    def restore(self, state: Record, reader: Reader) -> None:
        self.clock, self._usual = state["clock"], dict(state["usual"])
        self._items = [
            Item(proposer, estimate, due, Outcome(list(map(reader.candidate, candidates)), *rest))
            for proposer, estimate, due, candidates, *rest in state["items"]
        ]
