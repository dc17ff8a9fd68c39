"""The neighbours of a model: a term or factor added, or a subtree wrapped or replaced."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ..._core.expression import (
    Expr,
    call,
    columns_used,
    evaluate,
    is_number,
    map_leaves,
    map_parameters,
    nodes,
    parameter,
    sites,
    substitute,
    without_names,
)
from ..._core.operators import ADD, CONSTANT, DIV, MUL, SUB, VARIABLE
from ..._core.parser import parse
from ..._core.primitives import has_free_constant
from ..._core.printer import node_count
from ..._fitting.starts import strongest_cycles
from ..._terms.shapes import LOCAL
from ..archive import Archive
from ..candidates import front_of
from ..views import View

# In these, s is the subtree and v a variable. `zero` and `one` are parameters that start at that value, so that
# the neighbour starts as good as its parent; the other parameters' starts are drawn.
_GENTLE_WRAPS = ("s + zero", "one*s", "s**one", "s/(1 + zero*s)", "s + zero*s**2", "s*exp(zero*s)")
_FUNCTIONS = ("exp(w*s)", "log(abs(s + w))", "sin(w*s + u)", "1/(s + w)", "(s + w)**2", "abs(s)**w", "tanh(w*s)")
_WRAPS = (*_FUNCTIONS, "sqrt(s)", "log(abs(s))", "1/s", "s**2", "exp(s)", "sin(s)")
_GENTLE_MIXES = ("s + zero*v", "s + zero/v", "s*(1 + zero*v)", "s/(1 + zero*v)", "s*exp(zero*v)", "s*v**zero")
_MIXES = ("s*v", "s/v", "s + v", "s - v", "s*(v + w)", "s/(v + w)")
_SHAPES = ("v**2", "v**w", "exp(w*v)", "log(abs(v + w))", "1/(v + w)", "sin(w*v + u)", "(v + w)**2")
_FEATURES = (*LOCAL, "v*exp(w*v)", "exp(w/v)", "exp(w*v)*sin(u*v + p)", "v/(v + w)")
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
_THROUGHOUT = ("s + zero", "s**one", "one*s")
_JOINS = ("s + zero*v", "s*(1 + zero*v)", "s*v")


@cache
def _template(text: str) -> Expr:
    starts = {"zero": 0.0, "one": 1.0}
    return map_parameters(parse(text, ["s", "v"]), lambda _, leaf: parameter(starts.get(leaf.name, math.nan)))


def _fill(text: str, subtree: Expr, other: Expr | None = None) -> Expr:
    return substitute(_template(text), [subtree, other or subtree])


def _throughout(expr: Expr, leaf: Expr, text: str) -> Expr:
    """With the same change, and one parameter, wherever the variable stands."""
    changed = map_parameters(_fill(text, leaf), lambda _, own: parameter(own.value, "throughout"))
    return without_names(map_leaves(expr, lambda own: changed if own == leaf else own))


def _redrawn(expr: Expr) -> Expr:
    return map_parameters(expr, lambda _, leaf: parameter(math.nan, leaf.name))


def cores(expr: Expr) -> list[Expr]:
    """The innermost short subtree that combines the most variables, if any combines two."""
    plain = [node for node in nodes(expr) if node.op in (ADD, SUB, MUL, DIV) and len(nodes(node)) <= 13]
    counts = [len(columns_used(node)) for node in plain]
    widest = [node for node, count in zip(plain, counts, strict=True) if count == max(2, *counts)]
    return widest[-1:]


def short_fillings(view: View, archive: Archive, parent: Expr) -> list[Expr]:
    """Those of the front, which may be what the parent lacks."""
    front = front_of(archive.members)
    return [view.filling(c.expr) for c in front if 1 < c.nodes <= 12 and c.expr is not parent and view.holds(c)]


class Neighbour(NamedTuple):
    expr: Expr
    n_starts: int = 1


class Moves:
    def __init__(self, view: View) -> None:
        self.problem, self._view = view.problem, view
        self._leaves = list(dict.fromkeys([*view.variables, *view.centred]))

    def neighbours(self, parent: Expr, others: list[Expr]) -> list[Neighbour]:
        """The first is the parent itself, from new starts."""
        problem, view, inner = self.problem, self._view, self._view.filling(parent)
        moves = list(self._open_moves(inner, parent, others))
        if problem.constraints.vocabulary.only is not None:  # the user's own list
            moves += self._primitive_moves(inner)
        wholes = (Neighbour(view.filled(parent, expr), n_starts) for expr, n_starts in moves)
        found = [Neighbour(_redrawn(parent), 24), *(move for move in wholes if problem.may_allow(move.expr))]
        if problem.template.has_unknowns:  # which may have gone astray while this filling was poor
            found.append(Neighbour(view.filled(_redrawn(parent), inner), 24))
        return found

    def _primitive_moves(self, inner: Expr) -> Iterator[Neighbour]:
        problem = self.problem
        leaves = self._view.variables + [parameter()] * has_free_constant(problem.primitives)
        for node, _, rebuild in sites(inner):
            if is_number(node) and not has_free_constant(problem.primitives):
                continue
            for primitive in problem.primitives:
                pairs = [pair for leaf in leaves for pair in ([node, leaf], [leaf, node])]
                for arguments in pairs if primitive.arity == 2 else [[node] * primitive.arity]:
                    yield Neighbour(without_names(rebuild(primitive.apply(arguments, "_new"))), 6)
        if not has_free_constant(problem.primitives) and any(
            node.op is ADD for p in problem.primitives for node in nodes(p.template)
        ):
            for primitive in (primitive for primitive in problem.primitives if primitive.arity == 1):
                for leaf in leaves:
                    yield Neighbour(without_names(_fill(_JOINS[0], inner, primitive.apply([leaf], "_new"))), 12)

    def _open_moves(self, inner: Expr, parent: Expr, others: list[Expr]) -> Iterator[Neighbour]:
        is_short = node_count(inner) < 12
        for node, above, rebuild in sites(inner):
            changes = [_fill(text, node, leaf) for text in _GENTLE_MIXES for leaf in self._leaves]
            if node.op is CONSTANT:
                changes = [parameter(node.value)]
            elif not is_number(node):
                needless = {"s + zero": (ADD, SUB), "one*s": (MUL, DIV)}
                changes += [_fill(text, node) for text in _GENTLE_WRAPS if above not in needless.get(text, ())]
            yield from (Neighbour(rebuild(change)) for change in changes)
            if node.op is not CONSTANT:
                for change in self._upheavals(node):
                    # The parent's values may be far from right around such a change, so some starts drop them.
                    yield Neighbour(rebuild(change), 2)
                    if is_short:
                        yield Neighbour(_redrawn(rebuild(change)), 3)
            # The right combination of variables is often found long before the right function of it.
            for core in cores(node):
                for text in _CURVES:
                    yield Neighbour(rebuild(_fill(f"p*{text} + q", core)), 6)
        for leaf in self._view.variables:
            if nodes(inner).count(leaf) > 1:
                yield from (Neighbour(_throughout(inner, leaf, text)) for text in _THROUGHOUT)
        for addition in [*self._additions(parent), *others]:
            yield from (Neighbour(_fill(text, inner, addition), 6) for text in _JOINS)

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

    def _additions(self, parent: Expr) -> Iterator[Expr]:
        """What may be missing from the whole: a simple shape, or a wave or peak seen in the residuals."""
        data = self.problem.working.data
        residuals = data.residuals(evaluate(parent, data.columns))
        for leaf in self._view.centred:
            yield from (_fill(text, leaf) for text in _SHAPES + _FEATURES)
            x = evaluate(leaf, self._view.data.columns)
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


def _starting_at(expr: Expr, *values: float) -> Expr:
    return map_parameters(expr, lambda i, _: parameter(values[i]))
