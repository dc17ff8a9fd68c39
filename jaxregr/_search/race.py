"""Fits a proposal in rounds, on more rows and for longer each time, dropping the candidates that fall behind."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.expression import Expr, with_values
from .._core.printer import node_count
from .._core.programs import Programs, encode
from .._core.trees import Tree
from .._fitting.engine import Effort, Fitter
from .._fitting.first_order import GAUSS_NEWTON
from .._fitting.solution import Solution
from .pool import Pool, skyline
from .problem import Problem

_FIRST_ORDER_FACTOR = 10  # iterations for each that Gauss–Newton would get
_ENCODING_WORK = 30  # for each node, in the fitter's units


class Proposal(NamedTuple):
    programs: Programs
    nodes: np.ndarray  # of each formula, roughly
    write: Callable[[int, np.ndarray], Expr]  # a program's formula, given its parameters
    tree: Callable[[int], Tree | None]
    fitter: Fitter
    n_starts: Any = 4  # for the programs with values to draw
    screen_rows: int | None = 128  # None sends every candidate to the last round
    screen_dtype: type = np.float64
    survivors: float = 0.1  # the share that outlasts the screening
    depth: int = 3  # how far behind the pool's front a fit may be and still join it
    report: Callable[[np.ndarray], None] = lambda fitted: None  # told which programs had a finite fit


def propose(problem: Problem, expressions: Sequence[Expr], tree: Tree | None = None, **options: Any) -> Proposal | None:
    """A proposal of formulas, whose parameters hold their starts."""
    if not expressions:
        return None
    programs = encode(expressions)
    sizes = np.array([node_count(problem.language.inner(expr)) for expr in expressions])
    problem.fitter.work += _ENCODING_WORK * sizes.sum()

    def write(i: int, values: np.ndarray) -> Expr:
        return with_values(expressions[i], values)

    return Proposal(programs, sizes, write, lambda i: tree, problem.fitter, **options)


def optimise(fitter: Fitter, programs: Programs, effort: Effort, optimizers: Sequence[Any], n_starts: Any = 1, seeds: Any = 0) -> Solution:
    """Each program's best fit, by the optimisers in turn."""
    for optimizer in optimizers:
        scale = 1 if optimizer == GAUSS_NEWTON else _FIRST_ORDER_FACTOR
        solution = fitter.fit_best(programs, effort._replace(optimizer=optimizer, max_iter=scale * effort.max_iter), n_starts, seeds)
        programs = programs._replace(values=solution.params)
    return solution


def race(proposal: Proposal, pool: Pool, seed: int) -> None:
    problem, programs, sizes = pool.problem, proposal.programs, proposal.nodes
    alive = np.flatnonzero(programs.n_params <= problem.param_limit + 2)
    values, loss, status = programs.values.copy(), np.full(programs.size, np.inf), np.zeros(programs.size, int)
    n_starts, seeds = np.broadcast_to(proposal.n_starts, programs.size), seed + np.arange(programs.size)

    def run(chosen: np.ndarray, effort: Effort, fresh: int = 0) -> None:
        """Go on from where each stands or, with `fresh` times its starts, keep the better of old and new."""
        if len(chosen):
            batch = programs.take(chosen) if fresh else programs.take(chosen)._replace(values=values[chosen])
            optimizers = problem.optimizers if fresh else problem.optimizers[-1:]
            found = optimise(proposal.fitter, batch, effort, optimizers, fresh * n_starts[chosen], seeds[chosen] + fresh * 2**24)
            better = found.sse < loss[chosen] if fresh else np.ones(len(chosen), bool)
            values[chosen[better]], loss[chosen[better]] = found.params[better], found.sse[better]
            status[chosen[better]] = found.status[better]

    def leading(chosen: np.ndarray, share: float) -> np.ndarray:
        """The best for their size: small candidates must not be crowded out by large ones."""
        depth = int(max(12, share * len(chosen) / len(np.unique(sizes[chosen]))) if len(chosen) else 1)
        return chosen[skyline(sizes[chosen], 0 * chosen, loss[chosen], depth, np.ones(len(chosen), bool))]

    def near_front(chosen: np.ndarray, slack: float) -> np.ndarray:
        # Simplifying may save a couple of nodes.
        near = pool.would_keep(sizes[chosen] - 2, programs.n_params[chosen], loss[chosen] / slack, proposal.depth)
        if problem.complexity is not None:
            measures = [problem.complexity(problem.language.inner(proposal.write(i, values[i])), proposal.tree(i)) for i in chosen]
            near |= pool.would_keep(np.array(measures), 0 * chosen, loss[chosen] / slack, proposal.depth, by_measure=True)
        return chosen[near]

    if proposal.screen_rows is None:
        run(alive, Effort(15, 1e-6), fresh=1)
    else:
        screening = Effort(8, 1e-3, proposal.screen_dtype, proposal.screen_rows)
        run(alive, screening, fresh=1)
        # A tree that is defined for few values of its parameters needs more draws.
        drawn = np.isnan(programs.values).any(axis=1)
        run(alive[drawn[alive] & ~np.isfinite(loss[alive])], screening, fresh=2)
        proposal.report(np.isfinite(loss))
        # Another measure of complexity could put any candidate on the front.
        alive = leading(alive, 1 if problem.complexity else proposal.survivors)
        screening = screening._replace(max_iter=20, tolerance=1e-4)
        run(alive, screening)
        run(alive[drawn[alive]], screening, fresh=3)
        alive = leading(alive, 1 if problem.complexity else 0.4)
        run(alive, Effort(5, 1e-4))
    alive = near_front(alive[np.isfinite(loss[alive])], slack=1.3)
    run(alive, Effort(60, 1e-8))
    alive = near_front(alive[np.isfinite(loss[alive])], slack=1)
    for i in alive[np.lexsort((alive, sizes[alive]))]:
        pool.admit(proposal.write(i, values[i]), int(status[i]), proposal.tree(i))
