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
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO

from .._core.devices import one_core, usable_cores
from .race import Outcome
from .tasks import Task
from .views import View

_MOST_WORKERS = 15
_IDLE_SECONDS = 60  # after which a worker ends, and frees its memory
_ON_ONE_CORE = {"PYTHON_CPU_COUNT": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


def send(message: object, stream: IO[bytes]) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


class Crew:
    def __init__(self) -> None:
        self._waiting = queue.PriorityQueue[tuple[float, int, Future, Task, bytes]]()
        self._numbers, self._threads, self._has_failed = itertools.count(), list[threading.Thread](), False
        self.tasks_done = 0

    def offer(self, task: Task, view: View, estimate: float, others: int) -> Future[Outcome | None] | None:
        """None if no worker will take it. Its search has so many `others` under way."""
        # A child of `multiprocessing` is one of a pool that already fills the cores.
        room = 0 if self._has_failed or multiprocessing.parent_process() else min(usable_cores() - 1, _MOST_WORKERS)
        if not room or not view.problem.is_portable:
            return None
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < min(room, 1 + others):
            self._threads.append(thread := threading.Thread(target=self._keep_a_worker, daemon=True))
            thread.start()
        # Long tasks go first, which leaves the search's own process free to plan.
        self._waiting.put((-estimate, next(self._numbers), future := Future(), task, view.packed))
        return future

    def beside(self) -> AbstractContextManager[None]:
        """For this process's own tasks."""
        return one_core() if any(thread.is_alive() for thread in self._threads) else nullcontext()

    def _keep_a_worker(self) -> None:
        environment = os.environ | _ON_ONE_CORE | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        command, pipe = [sys.executable, "-P", "-m", "jaxregr._search.worker"], subprocess.PIPE
        try:
            # In a session of its own, Ctrl-C does not reach it. It ends when its input does.
            with subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, start_new_session=True
            ) as worker:
                assert worker.stdin and worker.stdout
                if pickle.load(worker.stdout) != os.path.realpath(__file__):
                    raise ImportError("the worker found another copy of jaxregr")
                with suppress(queue.Empty):
                    while True:
                        self._hand_over(*self._waiting.get(timeout=_IDLE_SECONDS)[2:], worker.stdin, worker.stdout)
        except Exception:  # whatever the cause, searches go on alone to the same results
            self._has_failed = True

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
