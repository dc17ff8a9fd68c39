"""The loop of a search: it shares a budget among the proposers, and sends what they propose through the fitter."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from typing import Protocol

import numpy as np

from .._core.expression import Expr, call, evaluate, parameter, sum_of, with_values
from .._core.operators import MUL
from .._core.primitives import has_free_constant
from .._core.printer import to_text
from .._core.programs import encode
from .._fitting.engine import Effort
from .._fitting.solution import Status
from .._io.scores import AddScores
from .corrections import Corrections
from .growth import Growth
from .pipeline import Hosts, screened_ahead
from .pool import Candidate, Pool
from .problem import Problem
from .race import Proposal, Race, propose
from .sweep import Sweep
from .terms import TermSearch
from .tidying import Tidying

WORK_PER_UNIT = 1e4  # a unit of budget is about a millisecond on one core
DEFAULT_BUDGET = 21_000


class Proposer(Protocol):
    def propose(self, pool: Pool) -> Proposal | None:
        """The next candidates, or None if there are none for now."""


class Driver:
    """The order of its steps depends on the work done and never on the clock, so a budget replays a timed run."""

    def __init__(self, problem: Problem, hosts: Hosts, scores: AddScores | None = None) -> None:
        self.problem, self._hosts, self.steps = problem, hosts, 0
        self.pool = Pool(problem, depth=40 if problem.max_size else 16)
        self.sweep, self.growth, self.terms = Sweep(problem, scores), Growth(problem), TermSearch(problem)
        several = len(problem.variables) > 1
        self._shares: dict[str, tuple[Proposer, float]] = {"tidying": (Tidying(problem), 0.15)}
        if problem.max_size is None:
            self._shares |= {"sweep": (self.sweep, 0.15 if several else 0.25), "growth": (self.growth, 0.6)}
        if problem.is_open:
            self._shares["corrections"] = Corrections(problem), 0.3
        if problem.is_open and not problem.outer:
            self._shares["terms"] = self.terms, {1: 0.25, 2: 0.7}.get(len(problem.variables), 1.2)
        self.spent = dict.fromkeys(self._shares, 0.0)

    @property
    def work(self) -> int:
        return int(self.problem.meter.work / WORK_PER_UNIT)

    def run(self, budget: float, time_left: Callable[[], float], after_step: Sequence[Callable[[], None]]) -> str:
        """Returns why it ended."""
        problem = self.problem
        compilation = problem.fitter.prepare(encode([parameter()]), Effort(1, 1, optimizer=problem.optimizers[0]))
        self.sweep.prepare()
        simplest = self._admit_simplest() if self.steps == 0 else []
        ahead = screened_ahead(self.sweep, self.pool, self._hosts) if problem.max_size else None
        try:
            while not compilation.done() and (left := time_left()) > 0:
                wait([compilation], min(0.1, left))
            while self.work < budget and not self._hosts.any(time_left() <= 0):
                if self.steps == 0:
                    self._race(propose(problem, simplest, n_starts=16, depth=10))
                elif ahead and (race := next(ahead, None)):
                    race.finish(self.pool)
                elif ending := self._step():
                    return ending
                for observer in after_step:
                    observer()
        except KeyboardInterrupt:
            return "interrupted"
        finally:
            if ahead:
                ahead.close()
        return "budget" if self.work >= budget else "time_limit"

    def _admit_simplest(self) -> list[Expr]:
        """The constant and the linear models need no compilation, so even the shortest search has them."""
        problem, data = self.problem, self.problem.working.data
        found = []
        wanted = [[], *([i] for i in range(len(data.columns))), list(range(len(data.columns)))]
        for chosen in (
            wanted[:1] if has_free_constant(problem.primitives) else wanted[: None if problem.is_open else -1]
        ):
            found.append(
                problem.with_outer(
                    sum_of([*(call(MUL, parameter(), problem.variables[i]) for i in chosen), parameter()])
                )
            )
            if problem.outer is None and len(chosen) < len(data):
                means, spans = (
                    data.columns[chosen].mean(axis=1),
                    np.maximum(np.ptp(data.columns[chosen], axis=1), 1e-300),
                )
                design = np.column_stack([(data.columns[chosen].T - means) / spans, np.ones(len(data))])
                *slopes, level = np.linalg.lstsq(data.whiten(design), data.whiten(data.y))[0] / np.append(spans, 1)
                self.pool.admit(with_values(found[-1], [*slopes, level - np.dot(slopes, means)]), Status.CONVERGED)
        if problem.outer:
            size = problem.outer.argument_size(data.y)
            for sign in (1, -1):
                self.pool.admit(with_values(found[0], [sign * size, *np.ones(64)]), Status.MAX_ITER)
        return found

    def _race(self, proposal: Proposal | None) -> None:
        self.steps += 1
        if proposal is not None:
            race = Race(self.problem, proposal, self.steps)
            race.screen()
            race.finish(self.pool)

    def _step(self) -> str | None:
        ending = None if self.problem.max_size else self._reason_to_stop()
        order = (
            ["tidying"] if ending else sorted(self._shares, key=lambda name: self.spent[name] / self._shares[name][1])
        )
        # A new leader is often one rounding away from the law.
        if "tidying" not in self.pool.leaders(1)[0].done and self.spent["tidying"] < 100 + 0.3 * self.work:
            order.insert(0, "tidying")
        for name in order:
            before = self.problem.meter.work
            if proposal := self._shares[name][0].propose(self.pool):
                self._race(proposal)
                self.sweep.coverage.beyond += proposal.programs.size * (name != "sweep")
            self.spent[name] += (self.problem.meter.work - before) / WORK_PER_UNIT
            if proposal:
                return None
        if not ending:
            self.sweep.close_coverage()
        return ending or "complete"

    def _reason_to_stop(self) -> str | None:
        working, swept = self.problem.working, self.sweep.coverage.complete_size
        best = self.pool.leaders(1)[0]
        if not best.eligible or best.length is None:
            return None
        spare_rows = best.n_params < len(working.data) - 1 or best.nodes == 1
        if best.loss <= working.floor and spare_rows and self.work >= self._patience(best):
            return "exact"
        # Even with no error at all, an untried tree costs this much to write down.
        unbeatable = working.neg_log_likelihood(working.floor) + (swept + 1) * np.log(3)
        return "settled" if best.length < unbeatable else None

    def _patience(self, exact: Candidate) -> float:
        """A long formula may be exact only as a series is, with the law still to find. A series only just reaches
        the floor, where a law goes far below it."""
        working = self.problem.working
        barely = working.total(evaluate(exact.expr, working.data.columns)) > 1e-5 * working.floor
        return 30 * (exact.nodes - 5) * max(1, exact.nodes / 20) ** 3 * (12 if barely and exact.nodes > 18 else 1)

    def best_so_far(self) -> str:
        # Only what is already known is used, since showing progress must not count as work.
        eligible = (c for c in self.pool.members if c.eligible)
        best = min(eligible, key=lambda c: c.rough_length + (c.unit_charge or 0), default=None)
        return to_text(self.problem.language.inner(best.expr), 4) if best else ""
