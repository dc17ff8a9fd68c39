"""Divides a batch into calls: among the CPU's cores, or from one queue between them and an accelerator."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from .accelerator import Accelerator
from .kernel import Bucket

# Seconds of a core.
_WORTH_A_THREAD = 0.005  # waking one can take a millisecond
_WORTH_HELPING = 0.025  # packing a shorter call would hold up the accelerator's
_LONGEST_CALL = 0.2  # so that an interrupt is heard soon
_LEAST_FILL = 0.5  # of a device's call, which costs the same when empty, unless the fits would keep a core long
_CALLS_IN_FLIGHT = 2  # one is packed while the other runs


def _allowance(seconds: float, threads: int) -> float:
    return min(max(seconds / (2 * threads), _WORTH_A_THREAD), _LONGEST_CALL) if threads > 1 else _LONGEST_CALL


def _running_total(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(values)])


def _reach(total: np.ndarray, begin: int, room: float) -> int:
    """Where the longest run from `begin` ends whose sum is within `room`."""
    return int(total.searchsorted(total[begin] + room, "right")) - 1


def split(owner: np.ndarray, repeats: np.ndarray, seconds: np.ndarray, bucket: Bucket, threads: int) -> list[slice]:
    """Runs of draws that fit one call, each short, and enough of them for every thread."""
    programs, jobs, work = map(_running_total, (np.diff(owner, prepend=-1) != 0, repeats, seconds))
    limits = (programs, bucket.n_programs - 1), (jobs, bucket.capacity), (work, _allowance(work[-1], threads))
    parts, begin = [], 0
    while begin < len(owner):
        parts.append(slice(begin, max(begin + 1, min(_reach(total, begin, room) for total, room in limits))))
        begin = parts[-1].stop
    return parts


def in_threads[T](function: Callable[[slice], T], parts: Sequence[slice], threads: int) -> list[T]:
    """XLA runs a call on one core but releases the GIL, so threads fill the others."""
    if threads == 1 or len(parts) == 1:
        return [function(part) for part in parts]
    executor = ThreadPoolExecutor(threads)
    try:
        return list(executor.map(function, parts))
    finally:
        executor.shutdown(cancel_futures=True)


class Kernel(NamedTuple):
    bucket: Bucket
    compilation: Future


class Queue[T]:
    """Draws in the order of their rungs. The accelerator takes from the front, once it has a kernel for them. The
    cores take from the back, but only what they can finish before it would. Neither waits for the other."""

    def __init__(
        self,
        accelerator: Accelerator,
        kernels: Mapping[int, Kernel],
        rungs: np.ndarray,
        repeats: np.ndarray,
        seconds: np.ndarray,
        passes: int,
    ) -> None:
        """`kernels` go by rung. `seconds` is each draw's time on a core, and `passes` a call's over blocks of rows."""
        self._accelerator, self._kernels, self._rungs, self._passes = accelerator, dict(kernels), rungs, passes
        self._jobs, self._seconds = _running_total(repeats), _running_total(seconds)
        self._front, self._back = 0, len(rungs)

    def run(
        self, on_device: Callable[[slice, Bucket], T], on_cpu: Callable[[slice], T], cores: int
    ) -> list[tuple[slice, T]]:
        executor, done = ThreadPoolExecutor(cores + _CALLS_IN_FLIGHT), []
        running: dict[Future, tuple[slice, Bucket | None]] = {}

        def timed(part: slice, bucket: Bucket) -> T:
            began, pace = time.perf_counter(), self._accelerator.pace
            outcome = on_device(part, bucket)
            # A call may have waited for others, so a slow one counts only in part.
            pace[bucket] = min((time.perf_counter() - began) / self._passes, 1.5 * pace.get(bucket, np.inf))
            return outcome

        try:
            while running or self._front < self._back:
                calls = sum(bucket is not None for _, bucket in running.values())
                if calls < _CALLS_IN_FLIGHT and (call := self._for_device(cores)):
                    running[executor.submit(timed, *call)] = call
                elif len(running) - calls < cores and (part := self._for_cpu(cores, device_is_busy=calls > 0)):
                    running[executor.submit(on_cpu, part)] = part, None
                else:
                    for future in wait(running, 0.05, FIRST_COMPLETED).done:
                        part, bucket = running.pop(future)
                        if bucket and (error := future.exception()):
                            self._lose(bucket, error)
                            running[executor.submit(on_cpu, part)] = part, None
                        else:
                            done.append((part, future.result()))
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
        return done

    def _lose(self, bucket: Bucket, error: BaseException) -> None:
        self._kernels = {rung: kernel for rung, kernel in self._kernels.items() if kernel.bucket != bucket}
        self._accelerator.failed(bucket, error)

    def _ready(self) -> dict[int, Bucket]:
        """The kernels that could take the front."""
        ready = {}
        for rung, (bucket, compilation) in sorted(self._kernels.items()):
            if compilation.done() and (error := compilation.exception()):
                self._lose(bucket, error)
            elif compilation.done() and self._front < self._back and rung >= self._rungs[self._front]:
                ready[rung] = bucket
        return ready

    def _end_of(self, rung: int) -> int:
        return min(int(self._rungs.searchsorted(rung, "right")), self._back)

    def _call_seconds(self, bucket: Bucket) -> float:
        return self._accelerator.pace.get(bucket, 0.0) * self._passes

    def _for_device(self, cores: int) -> tuple[slice, Bucket] | None:
        if not (ready := self._ready()):
            return None
        end = min(_reach(self._jobs, self._front, ready[max(ready)].capacity), self._end_of(max(ready)))
        bucket = next(bucket for rung, bucket in ready.items() if rung >= self._rungs[max(end - 1, 0)])
        fill = (self._jobs[end] - self._jobs[self._front]) / bucket.n_jobs
        if fill < _LEAST_FILL and self._seconds[end] - self._seconds[self._front] < _LONGEST_CALL / 2:
            return None
        without_it = (self._seconds[self._back] - self._seconds[self._front]) / cores
        if self._call_seconds(bucket) > without_it + _WORTH_HELPING:
            self._accelerator.pace[bucket] *= 0.99  # so that a device that was busy is tried again
            return None
        part, self._front = slice(self._front, end), end
        return part, bucket

    def _for_cpu(self, cores: int, device_is_busy: bool) -> slice | None:
        if (first := self._front) == self._back:
            return None
        allowance = _allowance(self._seconds[-1], cores)
        if device_is_busy and (ready := self._ready()):
            if (beyond := self._end_of(max(ready))) < self._back:
                first = beyond
            else:
                bucket = ready[min(ready)]
                calls = (self._jobs[self._back] - self._jobs[first]) / bucket.capacity
                if (spare := calls * self._call_seconds(bucket) / 2) < _WORTH_HELPING:
                    return None
                allowance = min(allowance, spare)
        begin = int(self._seconds.searchsorted(self._seconds[self._back] - allowance))
        part = slice(min(max(begin, first), self._back - 1), self._back)
        self._back = part.start
        return part
