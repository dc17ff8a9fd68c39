"""What the driver asks of a proposer."""

from abc import ABC, abstractmethod
from dataclasses import replace

from ..._core.expression import without_names
from ..._io.documents import Record
from ..archive import Archive
from ..candidates import Candidate
from ..settings import MAX_NODES
from ..tasks import Plan
from ..views import View


class Proposer(ABC):
    def __init__(self, view: View) -> None:
        self.problem, self.view = view.problem, view

    @abstractmethod
    def plan(self, archive: Archive) -> Plan | None:
        """What to try next, or None if there is nothing for now."""

    def rest(self) -> None:  # noqa: B027
        """It has no plan, and none under way, so it may free what is large."""

    def hear(self, report: Record) -> None:
        """For a proposer whose proposals report."""
        raise NotImplementedError

    @abstractmethod
    def state(self) -> Record:
        """All that a new proposer needs to go on from here."""

    @abstractmethod
    def restore(self, state: Record) -> None: ...


class FromParents(Proposer):
    """One that starts from members of the archive, and from each only once."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._parents: set[int] = set()

    def has_used(self, candidate: Candidate) -> bool:
        return candidate.lineage in self._parents

    def may_use(self, candidate: Candidate) -> bool:
        return not self.has_used(candidate) and self.view.holds(candidate)

    def use(self, candidate: Candidate) -> None:
        self._parents.add(candidate.lineage)

    def next_guess(self, archive: Archive) -> Candidate | None:
        """The user's guesses are parents first, however badly they fit."""
        if all(-1 - i in self._parents for i in range(len(self.problem.guesses))):
            return None
        waiting = [c for c in archive.guesses().values() if c.nodes < MAX_NODES and self.may_use(c)]
        if not waiting:
            self._parents.update(range(-len(self.problem.guesses), 0))
        return replace(waiting[0], expr=without_names(waiting[0].expr)) if waiting else None

    def state(self) -> Record:
        return {"parents": sorted(self._parents)}

    def restore(self, state: Record) -> None:
        self._parents = set(state["parents"])
