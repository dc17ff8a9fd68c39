"""The loop of a search: it shares a budget among the proposers, and sends what they propose through the fitter."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait

import numpy as np

from .._core.expression import Expr, call, evaluate, parameter, sum_of, with_values
from .._core.operators import MUL
from .._core.primitives import has_free_constant
from .._core.printer import to_text
from .._core.programs import encode
from .._fitting.engine import Effort
from .._fitting.solution import Status
from .._io.scores import AddScores
from .archive import Archive, Candidate
from .pipeline import Hosts, screened_ahead
from .problem import Problem
from .proposers.base import Proposer, State
from .proposers.corrections import Corrections
from .proposers.growth import Growth
from .proposers.sweep import Sweep
from .proposers.terms import TermSearch
from .proposers.tidying import Tidying
from .race import Proposal, Race, propose
from .settings import WORK_PER_UNIT


class Driver:
    """The order of its steps depends on the work done and never on the clock, so a budget replays a timed run."""

    def __init__(self, problem: Problem, hosts: Hosts, scores: AddScores | None = None) -> None:
        self.problem, self._hosts, self.steps = problem, hosts, 0
        self.archive, self.sweep, self.tidying = Archive(problem), Sweep(problem, scores), Tidying(problem)
        others = {"growth": Growth, "corrections": Corrections, "terms": TermSearch}
        self.proposers: dict[str, Proposer] = {"sweep": self.sweep, "tidying": self.tidying}
        self.proposers |= {name: kind(problem) for name, kind in others.items() if name in problem.settings.shares}
        self.spent = dict.fromkeys(problem.settings.shares, 0.0)

    @property
    def work(self) -> int:
        return int(self.problem.meter.work / WORK_PER_UNIT)

    def state(self) -> State:
        """All but the archive's members."""
        return {
            "counters": [self.steps, self.archive.admitted, self.archive.trimmed_size],
            "work": float(self.problem.meter.work),
            "spent": self.spent,
            "proposers": {name: proposer.state() for name, proposer in self.proposers.items()},
        }

    def restore(self, state: State) -> None:
        self.steps, self.archive.admitted, self.archive.trimmed_size = state["counters"]
        self.problem.meter.work, self.spent = state["work"], state["spent"]
        for name, proposer in self.proposers.items():
            proposer.restore(state["proposers"][name])

    def run(self, budget: float, time_left: Callable[[], float], after_step: Sequence[Callable[[], None]]) -> str:
        """Returns why it ended."""
        problem = self.problem
        compilation = problem.fitter.prepare(encode([parameter()]), Effort(1, 1, optimizer=problem.optimizers[0]))
        self.sweep.prepare()
        simplest = self._admit_simplest() if self.steps == 0 else []
        ahead = screened_ahead(self.sweep, self.archive, self._hosts) if problem.settings.sweep.runs_ahead else None
        try:
            while not compilation.done() and (left := time_left()) > 0:
                wait([compilation], min(0.1, left))
            while self.work < budget and not self._hosts.any(time_left() <= 0):
                if self.steps == 0:
                    self._race(propose(problem, simplest, n_starts=16, depth=10))
                elif ahead and (race := next(ahead, None)):
                    race.finish(self.archive)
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
            wanted[:1]
            if has_free_constant(problem.primitives)
            else wanted[: None if problem.settings.any_formula else -1]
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
                self.archive.admit(with_values(found[-1], [*slopes, level - np.dot(slopes, means)]), Status.CONVERGED)
        if problem.outer:
            size = problem.outer.argument_size(data.y)
            for sign in (1, -1):
                self.archive.admit(with_values(found[0], [sign * size, *np.ones(64)]), Status.MAX_ITER)
        return found

    def _race(self, proposal: Proposal | None) -> None:
        self.steps += 1
        if proposal is not None:
            race = Race(self.problem, proposal, self.steps)
            race.screen()
            race.finish(self.archive)

    def _step(self) -> str | None:
        settings = self.problem.settings
        ending = self._reason_to_stop() if settings.stops_early else None
        order = ["tidying"] if ending else sorted(self.spent, key=lambda name: self.spent[name] / settings.shares[name])
        # A new leader is often one rounding away from the law.
        if (
            not self.tidying.has_used(self.archive.leaders(1)[0])
            and self.spent["tidying"] < 100 + settings.tidying.head_share * self.work
        ):
            order.insert(0, "tidying")
        for name in order:
            before = self.problem.meter.work
            if proposal := self.proposers[name].propose(self.archive):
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
        best = self.archive.leaders(1)[0]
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
        eligible = (c for c in self.archive.members if c.eligible)
        best = min(eligible, key=lambda c: c.rough_length + (c.unit_charge or 0), default=None)
        return to_text(self.problem.language.inner(best.expr), 4) if best else ""
