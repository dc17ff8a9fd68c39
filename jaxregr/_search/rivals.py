"""What new fits have to beat: the archive as it stood when they were planned, in arrays."""

from typing import NamedTuple

import numpy as np

from .._noise.objective import Objective
from .candidates import Candidate
from .problem import Problem
from .skyline import Entries, skyline

_SURPRISES = 12  # in one batch: fits that are far behind the front, yet might lead


def entries_of(members: list[Candidate], by_measure: bool) -> Entries:
    """With `by_measure` their size is the user's complexity."""
    rows = [(c.complexity, 0, c.loss, 0) if by_measure else (c.nodes, c.n_params, c.loss, c.plain) for c in members]
    return Entries(*np.array(rows, float).reshape(-1, 4).T)


class Rivals(NamedTuple):
    by_nodes: Entries
    by_measure: Entries
    lead: float  # the best score

    def would_keep(self, working: Objective, new: Entries, depth: int, by_measure: bool = False) -> np.ndarray:
        """Which of these fits are near enough the front."""
        old = self.by_measure if by_measure else self.by_nodes
        new = new._replace(loss=np.maximum(new.loss, working.floor))
        # New fits may yet prove ineligible or alike, so only every third one counts against the others.
        counted = np.concatenate([np.ones(len(old.loss), bool), np.argsort(np.argsort(new.loss)) % 3 == 2])
        return skyline(Entries(*map(np.concatenate, zip(old, new, strict=True))), depth, counted, len(old.loss))

    def might_lead(self, problem: Problem, new: Entries) -> np.ndarray:
        """Which few of these fits could be the best, however far behind a front that coincidences have filled."""
        working = problem.working
        price = problem.guide.least_price(new.size, new.n_params, working, new.loss)
        least = price + working.neg_log_likelihood(new.loss)
        return (least < self.lead) & (np.argsort(np.argsort(least)) < _SURPRISES)
