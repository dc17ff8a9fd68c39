"""What to fit: programs, each from one start or as the best of several."""

from typing import NamedTuple

import numpy as np

from .._core.programs import Programs
from .kernel import Jobs
from .solution import Solution

Counts = int | np.ndarray  # one for all programs, or one for each


class Draws(NamedTuple):
    """Each stands for `repeats` jobs that differ only in their seeds, and of which only the best is wanted."""

    owner: np.ndarray
    start: np.ndarray
    seed: np.ndarray
    repeats: np.ndarray

    def take(self, chosen: np.ndarray | slice) -> Draws:
        return Draws(*(field[chosen] for field in self))

    def jobs(self) -> Jobs:
        owner, start, seed = (np.repeat(field, self.repeats, axis=0) for field in self[:3])
        ordinal = np.arange(len(owner)) - np.repeat(np.cumsum(self.repeats) - self.repeats, self.repeats)
        return Jobs(owner, start, seed + ordinal * 104_729)


def draws_for(programs: Programs, n_starts: Counts, seeds: Counts) -> Draws:
    """`n_starts` for each program that has values to draw. A seed belongs to a program, not to its place."""
    repeats = np.where(np.isnan(programs.values).any(axis=1), n_starts, 1)
    mixed = np.broadcast_to(seeds, programs.size).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return Draws(np.arange(programs.size), programs.values, (mixed >> np.uint64(32)).astype(np.int64), repeats)


def best_of_runs(solution: Solution, lengths: np.ndarray) -> Solution:
    """Of each run of consecutive solutions. Ties go to the earlier start."""
    firsts, total = np.cumsum(lengths) - lengths, len(solution.sse)
    lowest = np.repeat(np.minimum.reduceat(solution.sse, firsts), lengths)
    chosen = np.minimum.reduceat(np.where(solution.sse == lowest, np.arange(total), total), firsts)
    return Solution(*(field[chosen] for field in solution))
