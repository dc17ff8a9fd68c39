"""Worker processes that take tasks off the searches of this one. Threads would wait for each other's Python.

They are plain subprocesses, since `multiprocessing` would run the user's script again in each. A search never waits
for one to start, and does itself whatever they have not taken.
"""

import itertools
import multiprocessing
import os
import pickle
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import IO

from .._core.devices import usable_cores
from .._io.cache import MAKER
from .race import Outcome
from .tasks import Task
from .views import View

_MOST_CORES = 16
_IDLE_SECONDS = 60  # after which a worker ends, and frees its memory
_ON_ONE_CORE = {"PYTHON_CPU_COUNT": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


def _started() -> subprocess.Popen[bytes]:
    """Out of the reach of Ctrl-C. It ends when its input does."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "jaxregr._search.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ON_ONE_CORE | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def send(message: object, stream: IO[bytes]) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


@cache
def _quota() -> int:
    """A container may be allowed far fewer cores than it sees."""
    from loky import cpu_count  # slow to import

    return cpu_count()


def _room() -> int:
    # A child of `multiprocessing` is one of a pool that fills the cores. A frozen program has no Python to start.
    if multiprocessing.parent_process() or getattr(sys, "frozen", False) or usable_cores() == 1:
        return 0
    return min(usable_cores(), _quota(), _MOST_CORES) - 1


class Crew:
    def __init__(self) -> None:
        self._waiting = queue.PriorityQueue[tuple[float, int, Future, Task, bytes]]()
        self._numbers, self._threads, self._cannot_start = itertools.count(), list[threading.Thread](), False
        self.tasks_done = 0

    def gather(self, view: View, count: int = 1) -> bool:
        """Begins to start one more worker, if there are fewer than `count`. False if there can be none."""
        if self._cannot_start or not (room := _room()) or view.packed is None:
            return False
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < min(room, count):
            self._threads.append(thread := threading.Thread(target=self._keep_a_worker, daemon=True))
            thread.start()
        return True

    def offer(self, task: Task, view: View, estimate: float, others: int) -> Future[Outcome | None] | None:
        """None if no worker will take it. Its search has so many `others` under way."""
        if not self.gather(view, 1 + others) or (packed := view.packed) is None:
            return None
        # Long tasks go first, which leaves the search's own process free to plan.
        self._waiting.put((-estimate, next(self._numbers), future := Future(), task, packed))
        return future

    def withdraw(self) -> None:
        """When a search ends. Any other search does its own withdrawn tasks itself."""
        with suppress(queue.Empty):
            while True:
                self._waiting.get_nowait()[2].cancel()

    def _keep_a_worker(self) -> None:
        """Whatever goes wrong, searches go on alone to the same results."""
        has_started = False
        with suppress(Exception), _started() as worker:
            try:
                assert worker.stdin and worker.stdout
                # It may have found another copy of jaxregr, or one that has changed since this process began.
                while has_started := has_started or pickle.load(worker.stdout) == MAKER:
                    self._hand_over(*self._waiting.get(timeout=_IDLE_SECONDS)[2:], worker.stdin, worker.stdout)
            finally:
                worker.kill()
        self._cannot_start |= not has_started

    def _hand_over(self, future: Future, task: Task, view: bytes, to: IO[bytes], back: IO[bytes]) -> None:
        if future.set_running_or_notify_cancel():
            outcome = None
            try:
                send((task, view), to)
                outcome = pickle.load(back)
                self.tasks_done += outcome is not None
            finally:
                future.set_result(outcome)


CREW = Crew()
