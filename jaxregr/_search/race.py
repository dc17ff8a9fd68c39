"""Fits a proposal in rounds, on more rows and for longer each time, dropping the candidates that fall behind."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.expression import Expr, with_values
from .._core.programs import Programs, encode
from .._core.trees import Tree
from .._fitting.draws import Counts
from .._fitting.engine import Effort, Fitter, Meter, fits_usual_kernel
from .._fitting.first_order import GAUSS_NEWTON, Optimizer
from .._fitting.solution import Solution, Status
from .._io.documents import Record
from .candidates import Candidate, appraise
from .problem import Problem
from .rivals import Rivals
from .settings import RaceSettings
from .skyline import Entries, skyline


class Screening(NamedTuple):
    """A first round on few rows."""

    fitter: Fitter
    rows: int
    dtype: type = np.float64
    survivors: float = 0.1  # the share that goes on
    max_iter: int = 8


class Proposal(NamedTuple):
    programs: Programs
    write: Callable[[int, np.ndarray], Expr]  # a program's formula, given its parameters
    tree: Callable[[int], Tree | None]
    fitter: Fitter
    n_starts: Counts  # for the programs with values to draw
    screening: Screening | None = None
    inherited: np.ndarray | None = None  # the programs' values with more of them known, for further starts
    depth: int = 2  # how far behind the archive's front a fit may be and still join it
    ceiling: np.ndarray | float = np.inf  # for each program, the loss above which it is not wanted
    report: Callable[[Standing], Record] | None = None  # what its proposer needs to hear
    inner: Programs | None = None  # the same without their template, whose nodes do not count


def propose(problem: Problem, expressions: Sequence[Expr], tree: Tree | None = None, **options: Any) -> Proposal | None:
    """A proposal of formulas, whose parameters hold their starts."""
    if not expressions:
        return None
    programs = encode(expressions)
    problem.meter.work += problem.settings.costs.encoding * programs.nodes.sum()
    inner = None if problem.template.is_plain else encode(map(problem.template.inner, expressions))

    def write(i: int, values: np.ndarray) -> Expr:
        return with_values(expressions[i], values)

    return Proposal(programs, write, lambda i: tree, problem.fitter, inner=inner, **options)


def optimise(
    fitter: Fitter,
    programs: Programs,
    effort: Effort,
    optimizers: Sequence[Optimizer],
    n_starts: Counts = 1,
    seeds: Counts = 0,
) -> Solution:
    """Each program's best fit, by the optimisers in turn."""
    for optimizer in optimizers:
        scale = 1 if optimizer == GAUSS_NEWTON else RaceSettings.first_order_factor
        solution = fitter.fit_best(
            programs, effort._replace(optimizer=optimizer, max_iter=scale * effort.max_iter), n_starts, seeds
        )
        programs = programs._replace(values=solution.params)
    return solution


class Standing(NamedTuple):
    """Where each of a proposal's programs stands."""

    values: np.ndarray
    loss: np.ndarray  # on the rows that it was last fitted to
    status: np.ndarray
    fitted: np.ndarray  # some start was finite
    alive: np.ndarray  # positions
    work: np.ndarray  # spent on screening


class Outcome(NamedTuple):
    candidates: list[Candidate]  # for the archive
    report: Record | None = None
    tried: int = 0  # programs
    work: float = 0.0  # that the problem's meter has yet to count


class Race:
    def __init__(self, problem: Problem, proposal: Proposal, seed: int) -> None:
        self.problem, self.proposal, programs = problem, proposal, proposal.programs
        self._settings = problem.settings.race
        written = proposal.inner or programs
        self._sizes = written.nodes
        self._plain = written.plain if problem.settings.any_formula else np.zeros(programs.size, bool)
        self._seeds = (problem.seed * 1_000_003 + seed) % 2**30 * 2**20 + np.arange(programs.size)
        # Tidying removes a few parameters, so candidates may have that many more than are allowed.
        affordable = programs.n_params <= problem.param_limit + 2
        if self._settings.usual_kernel_only:
            affordable &= fits_usual_kernel(programs)
        blank = np.full(programs.size, np.inf), np.zeros(programs.size, int), np.zeros(programs.size, bool)
        self.standing = Standing(programs.values.copy(), *blank, np.flatnonzero(affordable), np.zeros(()))

    def screen(self) -> None:
        """The first rounds. They need nothing from the archive, so they can run ahead, or on another host."""
        proposal, meter, (_, loss, _, fitted, alive, work) = self.proposal, Meter(), self.standing
        whole, screening = proposal.fitter.metered(meter), proposal.screening
        if screening is None:
            self._run(alive, whole, Effort(6, 1e-4), fresh=1)
        else:
            sample, effort = (
                screening.fitter.metered(meter),
                Effort(screening.max_iter, 1e-3, screening.dtype, screening.rows),
            )
            drawn = np.isnan(proposal.programs.values).any(axis=1)
            self._run(alive, sample, effort, fresh=1)
            if proposal.inherited is not None:
                self._run_inherited(alive, proposal.inherited, sample, effort)
            if proposal.report:
                # A tree that is defined for few values of its parameters needs more draws before it counts as failed.
                self._run(alive[drawn[alive] & ~np.isfinite(loss[alive])], sample, effort, fresh=2)
            fitted[:] = np.isfinite(loss)
            alive, effort = (
                self._leading(alive, screening.survivors),
                effort._replace(max_iter=max(15, effort.max_iter)),
            )
            self._run(alive, sample, effort)
            self._run(alive[drawn[alive]], sample, effort, fresh=3)
            alive = self._leading(alive, 1 if screening.survivors >= 1 else self._settings.finalist_share)
            self._run(alive, whole, Effort(4, 1e-4))
        self.standing = self.standing._replace(alive=alive, work=work + meter.work)

    def finish(self, rivals: Rivals) -> Outcome:
        """Fit to convergence those that could join the archive."""
        problem, proposal, (values, _, status, _, alive, work) = self.problem, self.proposal, self.standing
        problem.meter.work += float(work)
        alive = self._near_front(rivals, alive, self._settings.slack)
        self._run(alive, proposal.fitter, Effort(self._settings.iterations, 1e-6))
        # The few that lead are worth the iterations that a narrow valley takes.
        slow = alive[status[alive] == Status.MAX_ITER]
        self._run(
            slow[rivals.would_keep(problem.working, self._entries(slow), 1)],
            proposal.fitter,
            Effort(self._settings.valley_iterations, 1e-7),
        )
        alive = self._near_front(rivals, alive, slack=1)
        found = (
            appraise(problem, proposal.write(i, values[i]), int(status[i]), proposal.tree(i))
            for i in alive[np.lexsort((alive, self._sizes[alive]))]
        )
        report = proposal.report(self.standing) if proposal.report else None
        return Outcome(list(filter(None, found)), report, proposal.programs.size)

    def _run(self, chosen: np.ndarray, fitter: Fitter, effort: Effort, fresh: int = 0) -> None:
        """Go on from where each stands or, with `fresh` times its starts, keep the better of old and new."""
        if not len(chosen):
            return
        (values, loss, *_), batch = self.standing, self.proposal.programs.take(chosen)
        if fresh:
            n_starts = fresh * np.broadcast_to(self.proposal.n_starts, len(loss))[chosen]
            found = optimise(
                fitter, batch, effort, self.problem.optimizers, n_starts, self._seeds[chosen] + fresh * 2**50
            )
        else:
            found = optimise(fitter, batch._replace(values=values[chosen]), effort, self.problem.optimizers[-1:])
        self._adopt(chosen, found, found.sse < loss[chosen] if fresh else np.ones(len(chosen), bool))

    def _run_inherited(self, chosen: np.ndarray, values: np.ndarray, fitter: Fitter, effort: Effort) -> None:
        programs = self.proposal.programs
        if len(heirs := chosen[(np.isnan(programs.values) != np.isnan(values)).any(axis=1)[chosen]]):
            batch = programs._replace(values=values).take(heirs)
            found = optimise(
                fitter, batch, effort, self.problem.optimizers, self._settings.inherited_starts, self._seeds[heirs]
            )
            self._adopt(heirs, found, found.sse < self.standing.loss[heirs])

    def _adopt(self, chosen: np.ndarray, found: Solution, better: np.ndarray) -> None:
        for standing, new in zip(self.standing[:3], found, strict=False):
            standing[chosen[better]] = new[better]

    def _entries(self, chosen: np.ndarray) -> Entries:
        return Entries(
            self._sizes[chosen],
            self.proposal.programs.n_params[chosen],
            self.standing.loss[chosen],
            self._plain[chosen],
        )

    def _leading(self, chosen: np.ndarray, share: float) -> np.ndarray:
        """The best for their size: small candidates must not be crowded out by large ones."""
        if self.problem.complexity or share >= 1 or not len(chosen):  # another measure could put any on the front
            return chosen[np.isfinite(self.standing.loss[chosen])]
        depth = int(max(1.5 * self.proposal.depth, share * len(chosen) / len(np.unique(self._sizes[chosen]))))
        return chosen[skyline(self._entries(chosen)._replace(n_params=0 * chosen), depth)]

    def _near_front(self, rivals: Rivals, chosen: np.ndarray, slack: float) -> np.ndarray:
        problem, proposal = self.problem, self.proposal
        chosen = chosen[(self.standing.loss < slack * proposal.ceiling)[chosen]]
        entries = self._entries(chosen)
        # Simplifying may save a couple of nodes.
        entries = entries._replace(size=entries.size - 2, loss=entries.loss / slack)
        near = rivals.would_keep(problem.working, entries, proposal.depth)
        if problem.settings.any_formula:
            near |= rivals.might_lead(problem, entries._replace(size=np.maximum(entries.size, 1)))
        if problem.complexity is not None:
            formulas = (problem.template.inner(proposal.write(i, self.standing.values[i])) for i in chosen)
            measures = np.array(
                [problem.complexity(expr, proposal.tree(i)) for expr, i in zip(formulas, chosen, strict=True)]
            )
            near |= rivals.would_keep(
                problem.working,
                Entries(measures, 0 * chosen, entries.loss, 0 * chosen),
                proposal.depth,
                by_measure=True,
            )
        return chosen[near]
