"""What every optimiser returns. Inside compiled code a failure is a status, so that it cannot abort a batch."""

from enum import IntEnum
from typing import NamedTuple

from .._core.arrays import Array, PyTree


class Status(IntEnum):
    """Why fitting stopped."""

    CONVERGED = 0
    MAX_ITER = 1  # allow more iterations, or give a better start
    STALLED = 2  # every step was rejected: the model is not smooth here, or its derivatives are wrong
    INVALID = 3  # the model is not finite on every row at its start
    RANK_DEFICIENT = 4  # a linear fit's columns are dependent, or a nonlinear one's parameter has no effect here

    @property
    def label(self) -> str:
        return self.name.lower()


RUNNING = -1


class Solution(NamedTuple):
    """`sse` is the minimised sum, and `status` a `Status` code."""

    params: PyTree
    sse: Array
    status: Array
    iterations: Array
