"""An accelerator's few kernels: which holds a program, when one is worth compiling, and how fast each has run."""

import warnings
from collections import Counter
from concurrent.futures import Future
from functools import cache

import jax
import numpy as np

from .._core.devices import accelerators
from .._core.programs import Programs
from .compilation import compiled, is_stored
from .interpreter import Banks
from .kernel import Bucket, Form

# Each holds the one before, and its `variables` is the most that it takes. Anything larger stays on the CPU.
RUNGS = (
    (Form.UNROLLED, Banks(params=4, constants=1, variables=4, results=6)),
    (Form.UNROLLED, Banks(params=4, constants=1, variables=4, results=7)),
    (Form.ROLLED, Banks(params=8, constants=4, variables=32, results=16)),
    (Form.ROLLED, Banks(params=12, constants=8, variables=32, results=24)),
)
_LANES, _FEWEST_LANES = 2**20, 2**16  # fits × rows in a call: enough to fill an H100, in under 1 GB
_REPAYS_COMPILING = 5.0  # seconds of a core: a kernel is compiled once its work has cost about what that will


def rungs_of(programs: Programs, n_variables: int) -> np.ndarray:
    """The first that holds each program, or one past the last."""
    needed = np.stack(np.broadcast_arrays(programs.n_params, programs.n_constants, n_variables, programs.length))
    rungs = np.zeros(programs.size, np.int8)
    for _, banks in RUNGS:
        rungs += (needed > np.array(banks)[:, None]).any(axis=0)
    return rungs


class Accelerator:
    """One or more devices, which split each call. What it learns lasts as long as the process."""

    def __init__(self, devices: tuple[jax.Device, ...]) -> None:
        self.devices, self.lanes, self.usable = devices, _LANES, True
        self.pace: dict[Bucket, float] = {}  # seconds for a call's pass over one block of rows
        self._demand = Counter[Bucket]()

    def order(self, bucket: Bucket, seconds: float) -> Future | None:
        """The bucket's compilation, unless it is not yet wanted enough. `seconds` is the CPU's time for this work."""
        self._demand[key := bucket._replace(n_programs=0, n_jobs=0)] += seconds  # type: ignore[assignment]
        return compiled(bucket) if self._demand[key] >= _REPAYS_COMPILING or is_stored(bucket) else None

    def failed(self, bucket: Bucket, error: BaseException) -> None:
        """Out of memory, which comes as several types of error, halves the calls. Any other ends its use."""
        lanes = bucket.n_jobs * bucket.table_shape[1]
        if "RESOURCE_EXHAUSTED" in str(error) and lanes > _FEWEST_LANES:
            self.lanes = min(self.lanes, lanes // 2)
        elif self.usable:
            self.usable = False
            warnings.warn(f"{self.devices[0]} failed, so the CPU goes on alone: {error}", RuntimeWarning, stacklevel=2)


_accelerator_of = cache(Accelerator)


def current_accelerator() -> Accelerator | None:
    return _accelerator_of(devices) if (devices := accelerators()) else None
