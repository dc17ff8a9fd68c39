"""Proposes the neighbours of the best models: a term or factor added, or a subtree wrapped or replaced."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from .._core.expression import (
    Expr,
    call,
    columns_used,
    evaluate,
    is_number,
    map_parameters,
    nodes,
    parameter,
    sites,
    substitute,
    without_names,
)
from .._core.operators import ADD, CONSTANT, DIV, MUL, SUB, VARIABLE
from .._core.parser import parse
from .._core.primitives import has_free_constant
from .._fitting.starts import strongest_cycles
from .condensing import CondensedRows
from .pool import Candidate, Pool, front_of
from .problem import Problem
from .race import Proposal, propose

MAX_NODES = 60
_READABLE = 20  # nodes
_MAX_NODES_PROPOSED = 24_000  # in one step, which keeps it short

# In these, s is the subtree and v a variable. `zero` and `one` are parameters that start at that value, so that
# the neighbour starts as good as its parent; the other parameters' starts are drawn.
_GENTLE_WRAPS = ("s + zero", "one*s", "s**one", "s/(1 + zero*s)", "s + zero*s**2", "s*exp(zero*s)")
_FUNCTIONS = ("exp(w*s)", "log(abs(s + w))", "sin(w*s + u)", "1/(s + w)", "(s + w)**2", "abs(s)**w", "tanh(w*s)")
_WRAPS = (*_FUNCTIONS, "sqrt(s)", "log(abs(s))", "1/s", "s**2", "exp(s)", "sin(s)")
_GENTLE_MIXES = ("s + zero*v", "s + zero/v", "s*(1 + zero*v)", "s/(1 + zero*v)", "s*exp(zero*v)", "s*v**zero")
_MIXES = ("s*v", "s/v", "s + v", "s - v", "s*(v + w)", "s/(v + w)")
_SHAPES = ("v**2", "v**w", "exp(w*v)", "log(abs(v + w))", "1/(v + w)", "sin(w*v + u)", "(v + w)**2")
_FEATURES = (
    "exp(-(u*(v + w))**2)",
    "1/(1 + (u*(v + w))**2)",
    "1/(1 + exp(u*(v + w)))",
    "v*exp(w*v)",
    "exp(w/v)",
    "exp(w*v)*sin(u*v + p)",
    "v/(v + w)",
)
_CURVES = (
    "exp(w*v)",
    "1/(v + w)",
    "log(abs(v + w))",
    "v**w",
    "sin(w*v + u)",
    "1/(exp(w*v) + u)",
    "exp(w*(v + u)**2)",
    "tanh(w*v)",
    "(v + w)**u",
)
_JOINS = ("s + zero*v", "s*(1 + zero*v)", "s*v")


@cache
def _template(text: str) -> Expr:
    starts = {"zero": 0.0, "one": 1.0}
    return map_parameters(parse(text, ["s", "v"]), lambda _, leaf: parameter(starts.get(leaf.name, math.nan)))


def _fill(text: str, subtree: Expr, other: Expr | None = None) -> Expr:
    return substitute(_template(text), [subtree, other or subtree])


def _redrawn(expr: Expr) -> Expr:
    return map_parameters(expr, lambda _, leaf: parameter(math.nan, leaf.name))


def _cores(expr: Expr) -> list[Expr]:
    """The innermost short subtree that combines the most variables, if any combines two."""
    plain = [node for node in nodes(expr) if node.op in (ADD, SUB, MUL, DIV) and len(nodes(node)) <= 13]
    counts = [len(columns_used(node)) for node in plain]
    widest = [node for node, count in zip(plain, counts, strict=True) if count == max(2, *counts)]
    return widest[-1:]


class _Neighbour(NamedTuple):
    expr: Expr
    n_starts: int = 1


class Growth:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.visits = Counter[int]()  # how many parents there have been of each size
        self._leaves = list(dict.fromkeys([*problem.variables, *problem.centred_variables]))
        self._condensed = CondensedRows(problem)

    def propose(self, pool: Pool) -> Proposal | None:
        if (parent := self._next_parent(pool)) is None:
            return None
        parent.done.add("growth")
        self.visits[parent.nodes] += 1
        language = self.problem.language
        inner = language.inner(parent.expr)
        found = [_Neighbour(_redrawn(inner), 24)]
        found += self._open_moves(inner, parent, pool) if self.problem.is_open else self._primitive_moves(inner)
        # If there are too many, those that cost least or promise most go first: the ones with fewest or most starts.
        order = np.lexsort(
            (
                np.random.default_rng([self.problem.seed, self.visits.total()]).permutation(len(found)),
                np.array([1 < neighbour.n_starts < 4 for neighbour in found]),
            )
        )
        found = [found[i] for i in np.sort(order[: _MAX_NODES_PROPOSED // (parent.nodes + 4)])]
        expressions = [language.with_inner(parent.expr, neighbour.expr) for neighbour in found]
        n_starts = np.array([neighbour.n_starts for neighbour in found])
        return propose(
            self.problem, expressions, n_starts=n_starts, screening=self._condensed.around(parent.expr), depth=3
        )

    def _next_parent(self, pool: Pool) -> Candidate | None:
        """In turn: a model that does well for its size, the best by description length, and one at a neglected size."""
        members = pool.members
        waiting = [c for c in members if "growth" not in c.done and 1 < c.nodes < MAX_NODES]
        if not waiting:
            return None
        # Every other parent is a plain one.
        turn, parity = divmod(self.visits.total() % 8, 2)
        if parity == 0 and any(c.plain for c in waiting):
            members, waiting = [c for c in members if c.plain], [c for c in waiting if c.plain]
        if turn == 1:
            short = pool.shortlist(12, [c for c in waiting if c.regular] or waiting)
            return min(short, key=lambda c: c.rough_length + pool.charge(c) + 3 * self.visits[c.nodes])
        size, loss = np.array([(c.nodes, c.loss) for c in members]).T
        if turn == 0 or (turn, parity) == (2, 0):
            # What a node buys on average, among models short enough to read.
            price = (
                (1.5 if turn else 1)
                * math.log(loss.max() / loss[size <= _READABLE].min(initial=loss.max()))
                / _READABLE
            )
            return min(
                waiting, key=lambda c: math.log(c.loss) + price * (c.nodes + self.visits[c.nodes] + 2 * (not c.regular))
            )

        def neglect(c: Candidate) -> tuple[float, float]:
            ahead = np.count_nonzero((size <= c.nodes) & (loss < c.loss))
            return ahead + 2 * (not c.regular) + self.visits[c.nodes] / 2 + max(c.nodes - _READABLE, 0), c.nodes

        return min(waiting, key=neglect)

    def _primitive_moves(self, inner: Expr) -> Iterator[_Neighbour]:
        problem = self.problem
        leaves = problem.variables + [parameter()] * has_free_constant(problem.primitives)
        for node, _, rebuild in sites(inner):
            if is_number(node) and not has_free_constant(problem.primitives):
                continue
            for primitive in problem.primitives:
                pairs = [pair for leaf in leaves for pair in ([node, leaf], [leaf, node])]
                for arguments in pairs if primitive.arity == 2 else [[node] * primitive.arity]:
                    yield _Neighbour(without_names(rebuild(primitive.apply(arguments, "_new"))), 6)
        if not has_free_constant(problem.primitives) and any(
            node.op is ADD for p in problem.primitives for node in nodes(p.template)
        ):
            for primitive in (primitive for primitive in problem.primitives if primitive.arity == 1):
                for leaf in leaves:
                    yield _Neighbour(without_names(_fill(_JOINS[0], inner, primitive.apply([leaf], "_new"))), 12)

    def _open_moves(self, inner: Expr, parent: Candidate, pool: Pool) -> Iterator[_Neighbour]:
        for node, above, rebuild in sites(inner):
            changes = [_fill(text, node, leaf) for text in _GENTLE_MIXES for leaf in self._leaves]
            if node.op is CONSTANT:
                changes = [parameter(node.value)]
            elif not is_number(node):
                needless = {"s + zero": (ADD, SUB), "one*s": (MUL, DIV)}
                changes += [_fill(text, node) for text in _GENTLE_WRAPS if above not in needless.get(text, ())]
            yield from (_Neighbour(rebuild(change)) for change in changes)
            if node.op is not CONSTANT:
                for change in self._upheavals(node):
                    # The parent's values may be far from right around such a change, so some starts drop them.
                    yield _Neighbour(rebuild(change), 2)
                    if parent.nodes < 12:
                        yield _Neighbour(_redrawn(rebuild(change)), 3)
            # The right combination of variables is often found long before the right function of it.
            for core in _cores(node):
                for text in _CURVES:
                    yield _Neighbour(rebuild(_fill(f"p*{text} + q", core)), 6)
        for addition in self._additions(parent, pool):
            yield from (_Neighbour(_fill(text, inner, addition), 6) for text in _JOINS)

    def _upheavals(self, node: Expr) -> Iterator[Expr]:
        yield from (
            _fill(text, node, leaf) for text in _MIXES[: 2 if is_number(node) else None] for leaf in self._leaves
        )
        yield from (leaf for leaf in self._leaves if leaf != node)
        if is_number(node):
            return
        yield from (_fill(text, node) for text in _WRAPS)
        varying = [arg for arg in node.args if not is_number(arg)]
        if len(varying) == 1 and (varying[0].op is not VARIABLE or len(self._leaves) > 1):
            yield from (_fill(text, varying[0]) for text in _FUNCTIONS)
        if len(node.args) == 2:
            yield from (call(op, *node.args) for op in (ADD, MUL, DIV) if op is not node.op)
        if node.op is not VARIABLE and len(self._leaves) <= 2:
            yield from (_fill(text, leaf) for text in _SHAPES for leaf in self._leaves)

    def _additions(self, parent: Candidate, pool: Pool) -> Iterator[Expr]:
        """What may be missing from the whole: a simple shape, a wave or peak seen in the residuals, another model."""
        data = self.problem.working.data
        residuals = data.whiten(data.y - evaluate(parent.expr, data.columns))
        for leaf in self.problem.centred_variables:
            yield from (_fill(text, leaf) for text in _SHAPES + _FEATURES)
            x = evaluate(leaf, data.columns)
            if (span := float(np.ptp(x))) == 0 or len(self._leaves) > 3:
                continue
            for cycles in np.unique(strongest_cycles(x, residuals)).tolist():
                yield _starting_at(_fill("sin(w*v + u)", leaf), math.tau * cycles / span, math.nan)
            for sharpness in (6 / span, 25 / span):
                centres = np.linspace(x.min(), x.max(), 60)
                bumps = np.exp(-((sharpness * (x - centres[:, None])) ** 2))
                strength = bumps @ residuals / np.sqrt((bumps**2).sum(axis=1) + 1e-9)
                for centre in centres[[strength.argmax(), strength.argmin()]].tolist():
                    yield from (_starting_at(_fill(text, leaf), sharpness, -centre) for text in _FEATURES[:2])
        for other in front_of(pool.members):
            if 1 < other.nodes <= 12 and other is not parent:
                yield self.problem.language.inner(other.expr)


def _starting_at(expr: Expr, *values: float) -> Expr:
    return map_parameters(expr, lambda i, _: parameter(values[i]))
