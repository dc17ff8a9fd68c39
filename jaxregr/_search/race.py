"""Fits a proposal in rounds, on more rows and for longer each time, dropping the candidates that fall behind."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.expression import Expr, with_values
from .._core.programs import Programs, encode
from .._core.trees import Tree
from .._fitting.engine import SMALLEST_BANKS, Effort, Fitter
from .._fitting.first_order import GAUSS_NEWTON
from .._fitting.solution import Solution, Status
from .pool import Pool
from .problem import Problem
from .skyline import Entries, skyline

_FIRST_ORDER_FACTOR = 10  # iterations for each that Gauss–Newton would get
_ENCODING_WORK = 35  # for each node, in the fitter's units


class Screening(NamedTuple):
    """A first round on few rows."""

    fitter: Fitter
    rows: int
    dtype: type = np.float64
    survivors: float = 0.1  # the share that goes on


class Proposal(NamedTuple):
    programs: Programs
    write: Callable[[int, np.ndarray], Expr]  # a program's formula, given its parameters
    tree: Callable[[int], Tree | None]
    fitter: Fitter
    n_starts: Any  # for the programs with values to draw
    screening: Screening | None = None
    depth: int = 2  # how far behind the pool's front a fit may be and still join it
    report: Callable[[np.ndarray], None] | None = None  # told which programs had a finite fit


def propose(problem: Problem, expressions: Sequence[Expr], tree: Tree | None = None, **options: Any) -> Proposal | None:
    """A proposal of formulas, whose parameters hold their starts."""
    if not expressions:
        return None
    programs = encode(expressions)
    problem.meter.work += _ENCODING_WORK * programs.nodes.sum()
    return Proposal(programs, lambda i, values: with_values(expressions[i], values), lambda i: tree, problem.fitter, **options)


def optimise(fitter: Fitter, programs: Programs, effort: Effort, optimizers: Sequence[Any], n_starts: Any = 1, seeds: Any = 0) -> Solution:
    """Each program's best fit, by the optimisers in turn."""
    for optimizer in optimizers:
        scale = 1 if optimizer == GAUSS_NEWTON else _FIRST_ORDER_FACTOR
        solution = fitter.fit_best(programs, effort._replace(optimizer=optimizer, max_iter=scale * effort.max_iter), n_starts, seeds)
        programs = programs._replace(values=solution.params)
    return solution


def race(proposal: Proposal, pool: Pool, seed: int) -> None:
    problem, programs = pool.problem, proposal.programs
    sizes, plain = programs.nodes - (problem.outer is not None), programs.plain & problem.is_open
    # Tidying removes a few parameters, so candidates may have that many more than are allowed.
    affordable = programs.n_params <= problem.param_limit + 2
    if problem.max_size is None:  # a larger program would cost a compilation
        affordable &= (programs.n_params <= SMALLEST_BANKS.params) & (programs.length <= SMALLEST_BANKS.results)
    alive, drawn = np.flatnonzero(affordable), np.isnan(programs.values).any(axis=1)
    values, loss, status = programs.values.copy(), np.full(programs.size, np.inf), np.zeros(programs.size, int)
    n_starts, seeds = np.broadcast_to(proposal.n_starts, programs.size), seed + np.arange(programs.size)

    def run(chosen: np.ndarray, fitter: Fitter, effort: Effort, fresh: int = 0) -> None:
        """Go on from where each stands or, with `fresh` times its starts, keep the better of old and new."""
        if len(chosen):
            batch = programs.take(chosen) if fresh else programs.take(chosen)._replace(values=values[chosen])
            optimizers = problem.optimizers if fresh else problem.optimizers[-1:]
            found = optimise(fitter, batch, effort, optimizers, fresh * n_starts[chosen], seeds[chosen] + fresh * 2**50)
            better = found.sse < loss[chosen] if fresh else np.ones(len(chosen), bool)
            values[chosen[better]], loss[chosen[better]] = found.params[better], found.sse[better]
            status[chosen[better]] = found.status[better]

    def entries(chosen: np.ndarray) -> Entries:
        return Entries(sizes[chosen], 0 * chosen, loss[chosen], plain[chosen])

    def leading(chosen: np.ndarray, share: float) -> np.ndarray:
        """The best for their size: small candidates must not be crowded out by large ones."""
        if problem.complexity or share >= 1 or not len(chosen):  # another measure could put any of them on the front
            return chosen[np.isfinite(loss[chosen])]
        depth = int(max(1.5 * proposal.depth, share * len(chosen) / len(np.unique(sizes[chosen]))))
        return chosen[skyline(entries(chosen), depth)]

    def near_front(chosen: np.ndarray, slack: float) -> np.ndarray:
        chosen = chosen[np.isfinite(loss[chosen])]
        # Simplifying may save a couple of nodes.
        near = pool.would_keep(Entries(sizes[chosen] - 2, programs.n_params[chosen], loss[chosen] / slack, plain[chosen]), proposal.depth)
        if problem.complexity is not None:
            measures = [problem.complexity(problem.language.inner(proposal.write(i, values[i])), proposal.tree(i)) for i in chosen]
            near |= pool.would_keep(Entries(np.array(measures), 0 * chosen, loss[chosen] / slack, 0 * chosen), proposal.depth, by_measure=True)
        return chosen[near]

    if (screening := proposal.screening) is None:
        run(alive, proposal.fitter, Effort(6, 1e-4), fresh=1)
    else:
        effort = Effort(8, 1e-3, screening.dtype, screening.rows)
        run(alive, screening.fitter, effort, fresh=1)
        if proposal.report:
            # A tree that is defined for few values of its parameters needs more draws before it counts as failed.
            run(alive[drawn[alive] & ~np.isfinite(loss[alive])], screening.fitter, effort, fresh=2)
            proposal.report(np.isfinite(loss))
        alive, effort = leading(alive, screening.survivors), effort._replace(max_iter=15)
        run(alive, screening.fitter, effort)
        run(alive[drawn[alive]], screening.fitter, effort, fresh=3)
        alive = leading(alive, 1 if screening.survivors >= 1 else 0.4)
        run(alive, proposal.fitter, Effort(4, 1e-4))
    alive = near_front(alive, slack=1.2)
    run(alive, proposal.fitter, Effort(60 if problem.max_size else 25, 1e-6))
    # The few that lead are worth the iterations that a narrow valley takes.
    slow = alive[status[alive] == Status.MAX_ITER]
    run(slow[pool.would_keep(entries(slow)._replace(n_params=programs.n_params[slow]), 1)], proposal.fitter, Effort(150, 1e-7))
    alive = near_front(alive, slack=1)
    for i in alive[np.lexsort((alive, sizes[alive]))]:
        pool.admit(proposal.write(i, values[i]), int(status[i]), proposal.tree(i))
