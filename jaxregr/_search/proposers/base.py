"""What the driver asks of a proposer."""

from abc import ABC, abstractmethod
from typing import Any

from ..archive import Archive, Candidate
from ..problem import Problem
from ..race import Proposal

State = dict[str, Any]  # of JSON values


class Proposer(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def propose(self, archive: Archive) -> Proposal | None:
        """The next candidates, or None if there are none for now."""

    @abstractmethod
    def state(self) -> State:
        """All that a new proposer needs to go on from here."""

    @abstractmethod
    def restore(self, state: State) -> None: ...


class FromParents(Proposer):
    """One that starts from members of the archive, and from each only once."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._parents: set[int] = set()

    def has_used(self, candidate: Candidate) -> bool:
        return candidate.lineage in self._parents

    def use(self, candidate: Candidate) -> None:
        self._parents.add(candidate.lineage)

    def state(self) -> State:
        return {"parents": sorted(self._parents)}

    def restore(self, state: State) -> None:
        self._parents = set(state["parents"])
