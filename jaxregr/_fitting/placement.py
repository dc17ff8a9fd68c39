"""Where a batch runs: which devices, in which form of the kernel, and on how many threads."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

T = TypeVar("T")

# Fewer fits than this cannot repay an accelerator's compilation for their shape.
_ACCELERATOR_JOBS = 20_000
_BYTES_PER_LANE = 2048  # if nothing were fused
_FEWEST_LANES = 2**11
_lanes: dict[tuple[Any, ...], int] = {}


class Placement(NamedTuple):
    devices: tuple[Any, ...]
    unrolled: bool
    threads: int
    lanes: int = 0  # fits × rows in one call of the unrolled form

    def map(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """XLA runs a call on one core but releases the GIL, so threads fill the others."""
        if self.threads == 1 or len(items) == 1:
            return [function(item) for item in items]
        executor = ThreadPoolExecutor(self.threads)
        try:
            return list(executor.map(function, items))
        finally:
            executor.shutdown(cancel_futures=True)

    def after_failure(self, error: Exception) -> "Placement":
        """Half the batch, from now on, if the device ran out of memory. Any other error is raised."""
        if "RESOURCE_EXHAUSTED" not in str(error) or self.lanes <= _FEWEST_LANES:
            raise error
        _lanes[self.devices] = min(_lanes.get(self.devices, self.lanes), self.lanes // 2)
        return self._replace(lanes=_lanes[self.devices])


def lanes_for(devices: tuple[Any, ...]) -> int:
    """Enough to fill the device, and no more than its memory holds."""
    if devices not in _lanes:
        memory = (devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        _lanes[devices] = min(2**23, 2 ** int(math.log2(memory / _BYTES_PER_LANE)))
    return _lanes[devices]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def current_placement(n_jobs: int, dtype: type) -> Placement:
    """Large float32 batches go to the accelerators, if there are any; the rest run on the CPU."""
    devices = tuple(jax.local_devices())
    if devices[0].platform != "cpu":
        cpu_allowed = "cpu" in (jax.config.values["jax_platforms"] or "cpu")
        if (dtype is np.float32 and n_jobs >= _ACCELERATOR_JOBS) or not cpu_allowed:
            # The second thread packs the next call while the device runs.
            return Placement(devices, unrolled=True, threads=2, lanes=lanes_for(devices))
        devices = (jax.local_devices(backend="cpu")[0],)
    return Placement(devices, unrolled=False, threads=usable_cores())


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"
