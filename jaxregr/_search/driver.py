"""The loop of a search: it shares a budget among the proposers, and sends what they propose through the fitter."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import asdict
from functools import partial

import numpy as np

from .._core.devices import one_blas_thread
from .._core.expression import evaluate, parameter
from .._core.printer import to_text
from .._core.programs import encode
from .._fitting.engine import Effort
from .._generation.enumeration import extrapolated
from .._io.documents import Record, unstrict
from .._io.scores import AddScores
from .agenda import Agenda
from .archive import Archive
from .candidates import Candidate
from .crew import CREW
from .evidence import Looks, with_all_rows, with_missed_rows, with_more_columns
from .patience import Patience
from .pipeline import Hosts, screened_ahead
from .problem import Problem
from .proposers.base import Proposer
from .proposers.corrections import Corrections
from .proposers.growth import Growth
from .proposers.hollowing import Hollowing
from .proposers.merging import Merging
from .proposers.pairing import Pairing
from .proposers.simplest import admit_simplest
from .proposers.smaller import BySmallerSearches
from .proposers.splitting import Splitting
from .proposers.sweep import Sweep
from .proposers.terms import TermSearch
from .proposers.textbook import Textbook
from .proposers.tidying import Tidying
from .race import Outcome
from .reweighting import Reweighting, shows_noise, without_isolated_rows
from .saved_candidates import Reader, of_candidate
from .settings import WORK_PER_UNIT
from .tasks import Formulas, Plan, Task
from .views import Dimensionless, View, views_of

_PROPOSERS: dict[str, Callable[[View], Proposer]] = {
    "sweep": Sweep,
    "textbook": Textbook,
    "growth": Growth,
    "corrections": Corrections,
    "terms": TermSearch,
    "pairing": Pairing,
    "logistic sweep": partial(Sweep, logistic=True),
}
_BESIDE_MERGING = {"splitting": Splitting, "hollowing": Hollowing}


class Driver:
    """The order of its steps depends on the work done and never on the clock, so a budget replays a timed run."""

    def __init__(self, problem: Problem, hosts: Hosts, scores: AddScores | None = None) -> None:
        self._hosts, self._scores, self.steps = hosts, scores, 0
        self.archive = Archive(without_isolated_rows(problem) if problem.settings.revises_noise else problem)
        self.looks, self.reweighting, self.patience = Looks(), Reweighting(), Patience()
        self._width = len(problem.variables)  # columns that are taken in later leave the shares as they are
        self.spent: dict[str, float] = {}
        self._smaller: dict[object, dict[str, Proposer]] = {}  # for the rows and columns in use
        self._begin_proposers()

    def _begin_proposers(self) -> None:
        settings, views = self.problem.settings, views_of(self.problem)
        self.sweep, self.tidying = Sweep(views[0], self._scores), Tidying(views[0])
        self.proposers: dict[str, Proposer] = {"sweep": self.sweep, "tidying": self.tidying}
        self._shares, self.agenda = {"tidying": settings.tidying.share}, Agenda()
        self._views = defaultdict[str, View](lambda: views[0])
        for i, view in enumerate(views):
            shares = settings.shares(len(view.slot.arguments) or self._width)
            if isinstance(view, Dimensionless):
                shares["pairing"] = settings.pairing.share_with_units
            elif shares and view.is_whole and len(views) == 1 and 1 < self._width <= settings.pairing.most_variables:
                shares["pairing"] = settings.pairing.share
            for kind, share in shares.items():
                name = f"{kind} {i}" if i else kind
                self._shares[name], self.proposers[name] = share, self.proposers.get(name) or _PROPOSERS[kind](view)
                self._views[name] = view
        if settings.any_formula and views[0].is_whole and not self.problem.noise.is_users and self._width > 1:
            key, search = (self.problem.columns, self.problem.missed_rows), partial(Driver, hosts=Hosts())
            if key not in self._smaller:
                merging = Merging(views[0], search)
                others = {name: kind(views[0], search, merging) for name, kind in _BESIDE_MERGING.items()}
                self._smaller = {key: {"merging": merging, **others}}
            self.proposers |= self._smaller[key]
            self._shares |= dict.fromkeys(self._smaller[key], settings.splitting.share)
            self._shares["merging"] = settings.splitting.merging_share
        self.spent = {name: self.spent.get(name, 0.0) for name in self._shares}

    def begin_again(self, problem: Problem) -> None:
        self.archive = Archive(problem)
        self._begin_proposers()

    @property
    def problem(self) -> Problem:
        return self.archive.problem

    @property
    def work(self) -> int:
        return int(self.problem.meter.work / WORK_PER_UNIT)

    @one_blas_thread
    def state(self) -> Record:
        return {
            "counters": [self.steps, self.archive.admitted, self.archive.trimmed_size],
            "work": float(self.problem.meter.work),
            "spent": self.spent,
            "agenda": self.agenda.state(),
            "evidence": self.problem.evidence(),
            "looks": asdict(self.looks),
            "patience": asdict(self.patience),
            "reweighting": asdict(self.reweighting),
            "proposers": {name: proposer.state() for name, proposer in self.proposers.items()},
            "archive": {key: of_candidate(candidate) for key, candidate in self.archive.by_key.items()},
        }

    @one_blas_thread
    def restore(self, state: Record) -> None:
        self.begin_again(self.problem.with_evidence(state["evidence"]))
        self.steps, self.archive.admitted, self.archive.trimmed_size = state["counters"]
        self.problem.meter.work = state["work"]
        self.spent = {name: state["spent"].get(name, 0.0) for name in self._shares}
        self.looks, self.reweighting = Looks(**unstrict(state["looks"])), Reweighting(**unstrict(state["reweighting"]))
        self.patience = Patience(**unstrict(state["patience"]))
        self._restore_proposers(state["proposers"])
        reader = Reader(self.problem)
        self.archive.by_key = {key: reader.candidate(saved) for key, saved in state["archive"].items()}
        if "agenda" in state:
            self.agenda.restore(state["agenda"], reader)

    def _restore_proposers(self, states: Record) -> None:
        for name in self.proposers.keys() & states.keys():
            self.proposers[name].restore(states[name])

    @one_blas_thread
    def run(
        self, budget: float, time_left: Callable[[], float], after_step: Sequence[Callable[[], None]], least: float
    ) -> str:
        """Returns why it ended. After the `least` work, that may be because only noise is left to explain."""
        problem = self.problem
        compilation = problem.fitter.prepare(encode([parameter()]), Effort(1, 1, optimizer=problem.optimizers[0]))
        self.sweep.prepare()
        simplest = admit_simplest(self.archive) if self.steps == 0 else []
        ahead = screened_ahead(self.sweep, self.archive, self._hosts) if problem.settings.sweep.runs_ahead else None
        try:
            while not compilation.done() and (left := time_left()) > 0:
                wait([compilation], min(0.1, left))
            while self.work < budget and not self._hosts.any(time_left() <= 0):
                if self.work >= max(least, self.patience.enough):
                    return "explained"
                if self.steps == 0:
                    starts = 64 if problem.template.has_unknowns else 16
                    self._hear("simplest", self._task(Formulas(simplest, starts, 10)).outcome(self.sweep.view))
                    self.archive.admit_guesses()
                elif ahead and (race := next(ahead, None)):
                    self._hear("sweep", race.finish(self.archive.rivals()))
                elif ending := self._step():
                    return ending
                elif problem.settings.stops_early:
                    self.patience.follow(self.archive, self.work)
                for observer in after_step:
                    observer()
        except KeyboardInterrupt:
            return "interrupted"
        finally:
            if ahead:
                ahead.close()
        return "budget" if self.work >= budget else "time_limit"

    def advance(self, work: int, least: float = 0, time_left: Callable[[], float] = lambda: math.inf) -> bool:
        """As a part of a larger search. False once it has ended."""
        if (ending := self.run(self.work + work, time_left, [], least)) == "interrupted":
            raise KeyboardInterrupt
        return ending in ("budget", "time_limit")

    def _task(self, plan: Plan) -> Task:
        self.steps += 1
        return Task(plan, self.archive.rivals(), self.steps)

    def _hear(self, proposer: str, outcome: Outcome) -> None:
        self.problem.meter.work += outcome.work
        for candidate in outcome.candidates:
            self.archive.offer(candidate)
        if outcome.report:
            self.proposers[proposer].hear(outcome.report)
        self.sweep.coverage.beyond += outcome.tried * (proposer not in ("sweep", "simplest"))

    def _hear_next(self) -> None:
        before, (proposer, estimate, outcome) = self.problem.meter.work, self.agenda.hear()
        self._hear(proposer, outcome)
        self.spent[proposer] += (self.problem.meter.work - before - estimate) / WORK_PER_UNIT

    def _step(self) -> str | None:
        settings = self.problem.settings
        if not self.archive.by_key:
            raise ValueError(
                "no formula is finite on every row: check y against the loss and the template or outer function"
            )
        ending = self._reason_to_stop() if settings.stops_early else None
        if settings.revises_noise and self.looks.is_due(self.archive, self.work, bool(ending)):
            self._adopt(*self._revised(bool(ending)))
            return None
        if ending and self._asks("tidying", lag=0):
            self._hear_next()
            return None
        if ending:
            return ending
        has_more = self.agenda.has_one_due or self._plans()
        if not has_more and not self.agenda:
            self.sweep.close_coverage()
            return "complete"
        if self.agenda.has_one_due or not has_more:
            self._hear_next()
        return None

    def _plans(self) -> bool:
        """Whether any proposer had a task to add."""
        settings = self.problem.settings
        # A new leader is often one rounding away from the law.
        affordable = self.spent["tidying"] < settings.tidying.head_work + settings.tidying.head_share * self.work
        if affordable and not self.tidying.has_used(self.archive.leader) and self._asks("tidying", lag=0):
            return True
        if settings.lag.at(self.work + settings.lag.notice) and not settings.lag.at(self.work):
            CREW.gather(self.sweep.view)
        neediest = sorted(self.spent, key=lambda name: self.spent[name] / self._shares[name])
        return any(self._asks(name, settings.lag.at(self.work) * WORK_PER_UNIT) for name in neediest)

    def _asks(self, proposer: str, lag: float) -> bool:
        """Whether it had a task to add."""
        before, plan = self.problem.meter.work, self.proposers[proposer].plan(self.archive)
        task, work = plan and self._task(plan), self.problem.meter.work - before
        self.agenda.clock += work
        if task:
            work += self.agenda.add(proposer, task, self._views[proposer], lag)
        elif not self.agenda.dues_of(proposer):
            self.proposers[proposer].rest()
        self.spent[proposer] += work / WORK_PER_UNIT
        return task is not None

    def _revised(self, ending: bool) -> tuple[Problem, bool]:
        """The problem with what the leader's residuals show, and whether the proposers should begin again."""
        archive, problem = self.archive, self.problem
        if (wider := with_more_columns(archive)) is not problem:
            return wider, True
        if (longer := with_missed_rows(archive)) is not problem:
            return longer, True
        if not ending and not shows_noise(archive):
            return problem, False
        if problem.reweights and problem.averages is None:
            reweighted, restart = self.reweighting.revised(archive, self.work)
            if reweighted is not problem:
                return reweighted, restart
        return with_all_rows(archive), True

    def _adopt(self, problem: Problem, restart: bool) -> None:
        if problem is self.problem:
            self.patience.judge(self.archive)
            return
        while self.agenda:
            self._hear_next()
        self.looks.forget()
        self.patience = self.patience.after_revision(self.work, restart)
        states = {name: own.state() for name, own in self.proposers.items() if not isinstance(own, BySmallerSearches)}
        beyond = self.sweep.coverage.beyond
        self.archive = self.archive.refitted(problem)
        self._begin_proposers()
        self.sweep.coverage.beyond = beyond
        if restart:
            self.spent = dict.fromkeys(self.spent, 0.0)
        else:
            self._restore_proposers(states)

    def _reason_to_stop(self) -> str | None:
        working, swept, best = self.problem.working, self.sweep.coverage.complete_size, self.archive.leader
        if not best.ranks:
            return None
        spare_rows = best.n_params < len(working.data) - 1 or best.nodes == 1
        if best.loss <= working.floor and spare_rows and self.work >= self._wait_for_a_law(best):
            return "exact"
        # Even with no error at all, an untried tree costs this much to write down.
        unbeatable = working.neg_log_likelihood(working.floor) + (swept + 1) * np.log(3)
        return "settled" if best.estimate < unbeatable else None

    def _wait_for_a_law(self, exact: Candidate) -> float:
        """A long formula may be exact only as a series is, with the law still to find. A series only just reaches
        the floor, where a law goes far below it."""
        working = self.problem.working
        barely = working.total(evaluate(exact.expr, working.data.columns)) > 1e-5 * working.floor
        return 30 * (exact.nodes - 5) * max(1, exact.nodes / 20) ** 3 * (12 if barely and exact.nodes > 18 else 1)

    def status(self, seconds: float) -> tuple[float, str]:
        # Only what is already known is used, since showing progress must not count as work.
        best = min(
            (c for c in self.archive.members if c.ranks), key=lambda c: (c.score is None, c.estimate), default=None
        )
        coverage, largest = self.sweep.coverage, self.problem.max_size
        tried = sum(record.distinct for record in coverage.sizes)
        known = [record.distinct for record in coverage.sizes if record.complete]
        share = tried / sum(extrapolated(known, largest)) if largest and len(known) > 4 else 0
        rate = (tried + coverage.beyond) / seconds
        return share, f"size {len(coverage)}, {rate:,.0f} models/s, best {to_text(best.expr, 4) if best else ''}"
