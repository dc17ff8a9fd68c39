"""Where a batch runs: which devices, in which form of the kernel, on how many threads and hosts."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

T = TypeVar("T")

# Fewer fits than this cannot repay an accelerator's compilation for their shape.
_ACCELERATOR_JOBS = 20_000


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

    def own_share(self, n_jobs: int) -> slice:
        return slice(None)

    def gather(self, solution: T, n_jobs: int) -> T:
        return solution


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def current_placement(n_jobs: int, dtype: type) -> Placement:
    """Large float32 batches go to the accelerators, if there are any; the rest run on the CPU."""
    devices = tuple(jax.local_devices())
    if devices[0].platform != "cpu":
        cpu_allowed = "cpu" in (jax.config.jax_platforms or "cpu")  # type: ignore[attr-defined]
        if (dtype is np.float32 and n_jobs >= _ACCELERATOR_JOBS) or not cpu_allowed:
            # The second thread packs the next call while the device runs.
            return Placement(devices, unrolled=True, threads=2, lanes=2**22)
        devices = (jax.local_devices(backend="cpu")[0],)
    return Placement(devices, unrolled=False, threads=usable_cores())


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"
