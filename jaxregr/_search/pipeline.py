"""Keeps an exhaustive sweep ahead of the driver: in threads on this host, and on other hosts."""

import io
import itertools
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from .archive import Archive
from .proposers.sweep import Sweep
from .race import Race, Standing

# Threads often wait their turn for the GIL, so it takes several to keep the cores or a device fed.
_SCREENERS, _ROUNDS_AHEAD = 3, 5


class Hosts(NamedTuple):
    """The processes of `jax.distributed` that share a search. By default this one is alone."""

    number: int = 1
    rank: int = 0

    @classmethod
    def agreeing_on(cls, identity: str) -> Hosts:
        hosts = cls(jax.process_count(), jax.process_index())
        if len(set(hosts.gather(identity.encode()))) > 1:
            raise ValueError("distributed=True needs the same data and settings on every host")
        return hosts

    def gather(self, message: bytes) -> list[bytes]:
        if self.number == 1:
            return [message]
        from jax.experimental.multihost_utils import process_allgather  # slow to import

        lengths = process_allgather(np.int32(len(message)))
        # A power of two, since each new size is compiled.
        rows = process_allgather(np.frombuffer(message.ljust(1 << int(lengths.max()).bit_length()), np.uint8))
        return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]

    def any(self, flag: bool) -> bool:
        return b"1" in self.gather(b"1" if flag else b"0")


def _packed(standing: Standing) -> bytes:
    np.savez(buffer := io.BytesIO(), *standing)
    return buffer.getvalue()


def screened_ahead(sweep: Sweep, archive: Archive, hosts: Hosts) -> Generator[Race]:
    """The sweep's batches in order, screened. In each round every host screens one, and all hear the outcomes."""
    # A batch's seed is its place in the sweep, so what is found does not depend on who screens it, or when.
    seeds = itertools.count(2**29 + sweep.finished)

    def enumerate_round() -> list[Race]:
        plans = (sweep.plan(archive) for _ in range(hosts.number))
        return [Race(sweep.problem, plan.proposal(sweep.view), next(seeds)) for plan in plans if plan]

    def screen(enumerated: Future) -> list[Race]:
        races = enumerated.result()
        for race in races[hosts.rank : hosts.rank + 1]:
            race.screen()
        return races

    enumerator, screeners, rounds = ThreadPoolExecutor(1), ThreadPoolExecutor(_SCREENERS), deque[Future]()
    try:
        while True:
            while len(rounds) < _ROUNDS_AHEAD:
                rounds.append(screeners.submit(screen, enumerator.submit(enumerate_round)))
            if not (races := rounds.popleft().result()):
                return
            if hosts.number > 1:
                messages = hosts.gather(_packed(races[hosts.rank].standing) if hosts.rank < len(races) else b"")
                for race, message in zip(races, messages, strict=False):
                    race.standing = Standing(*np.load(io.BytesIO(message)).values())
            yield from races
    finally:
        for executor in (screeners, enumerator):
            executor.shutdown(wait=False, cancel_futures=True)
