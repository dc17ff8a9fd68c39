"""The program of a worker process: it reads tasks from its input, and writes their outcomes."""

import os
import pickle
import sys
from contextlib import suppress
from functools import lru_cache

import numpy as np

from .._core.expression import parameter
from .._core.primitives import PARAMETRIC
from .._core.programs import encode
from .._fitting.engine import Effort, Fitter
from .._generation.enumeration import enumeration_of
from .._io.cache import MAKER
from .._scoring.prior import known_prior
from . import crew, driver  # noqa: F401  (so that no task waits for an import)


def main() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that a library prints can join them
    Fitter(np.eye(1, 8), np.arange(8.0)).prepare(encode([parameter()]), Effort(1, 1)).result()
    known_prior()
    enumeration_of(PARAMETRIC, 1)
    crew.send(MAKER, results)
    view_of = lru_cache(maxsize=4)(pickle.loads)
    while True:
        (task, view), outcome = pickle.load(sys.stdin.buffer), None
        with suppress(Exception):
            outcome = task.outcome(view_of(view))
        crew.send(outcome, results)


if __name__ == "__main__":
    main()
