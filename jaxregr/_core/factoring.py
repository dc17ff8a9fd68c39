"""Moves factors into and out of sums while that shortens a formula: a·x + a·y becomes a·(x + y)."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from .expression import (
    Expr,
    call,
    constant,
    is_number,
    map_parameters,
    nodes,
    parameter,
    parameters,
    sites,
    sum_of,
    variable,
)
from .normal_form import Number, Sum, Term, skeleton
from .normal_form import rebuild as written
from .operators import ADD, CONSTANT, DIV, MUL, NEG, POW, SUB
from .printer import node_count
from .simplify import normal_form, simplify

_ALIKE = 0.2
_STAND_IN = variable(-1, "shared")


def _factors(expr: Expr) -> Iterator[Expr]:
    """Those with no parameters, among the factors of a sum's terms."""
    if expr.op in (MUL, DIV, NEG):
        yield from (factor for arg in expr.args for factor in _factors(arg))
    elif not parameters(expr) and not (expr.op is CONSTANT and abs(expr.value) in (0, 1)):
        yield expr
        if expr.op is POW and is_number(expr.args[1]):
            yield expr.args[0]


def _terms(expr: Expr) -> list[Expr]:
    """Of a sum, with their signs."""
    if expr.op not in (ADD, SUB):
        return [expr]
    return _terms(expr.args[0]) + [term if expr.op is ADD else call(NEG, term) for term in _terms(expr.args[1])]


def _rearrangements(expr: Expr) -> Iterator[Expr]:
    for node, above, rebuild in sites(expr):
        if node.op in (ADD, SUB) and above not in (ADD, SUB):
            terms = _terms(node)
            for factor in dict.fromkeys(factor for term in terms for factor in _factors(term)):
                having = [term for term in terms if factor in _factors(term)]
                for chosen in [terms, having][: 1 + (1 < len(having) < len(terms))]:
                    others = [term for term in terms if term not in chosen]
                    for outside, inside in ((MUL, DIV), (DIV, MUL)):
                        group = call(outside, sum_of([call(inside, term, factor) for term in chosen]), factor)
                        yield rebuild(sum_of([group, *others]))


def merged(expr: Expr) -> Iterator[Expr]:
    """With two factors that differ little, and only in their parameters, taken as one: a·exp(k·t) + b·exp(k′·t)
    becomes (a + b)·exp(k·t)."""
    alike = defaultdict(list)
    for node, above, _ in sites(expr):
        if above in (MUL, DIV) and node.args and node.op not in (MUL, DIV) and parameters(node):
            alike[skeleton(node)].append(node)
    for group in alike.values():
        for first, second in itertools.combinations(group, 2):
            pairs = zip(parameters(first), parameters(second), strict=True)
            if all(math.isclose(a.value, b.value, rel_tol=_ALIKE) for a, b in pairs):
                shorter = refactored(_replaced(expr, (first, second), _STAND_IN))
                if nodes(shorter).count(_STAND_IN) == 1:
                    yield _replaced(shorter, (_STAND_IN,), first)


def tied(expr: Expr) -> Iterator[Expr]:
    """With coefficients that differ little taken as one: a − a′·u becomes a·(1 − u), and a/(u + a′) becomes
    1/(b·u + 1)."""
    found: dict[str, Expr] = {}
    for node, above, rebuild in sites(expr):
        if node.op in (ADD, SUB) and above not in (ADD, SUB):
            with suppress(ArithmeticError):
                terms = normal_form(node).terms
                for unit in (term.coefficient.value for term in terms if term.coefficient.free):
                    inside = written(Sum(tuple(_relative(term, unit) for term in terms)))
                    # The bracket is put back last, or the number would be multiplied into it again.
                    outside = simplify(rebuild(call(MUL, parameter(unit), _STAND_IN)))
                    for around in (outside, map_parameters(outside, lambda _, leaf: _as_unit(leaf))):
                        form = simplify(_replaced(around, (_STAND_IN,), inside))
                        found.setdefault(skeleton(form), form)
    return (form for form in found.values() if len(parameters(form)) < len(parameters(expr)))


def with_a_coefficient_outside(expr: Expr) -> Iterator[Expr]:
    """a·u + b·v as a·(u + c·v), so that groups may share c and not a. Simplifying would undo it."""
    terms = normal_form(expr).terms
    if len(terms) > 1 and all(term.coefficient.free and term.coefficient.value for term in terms):
        for lead in terms:
            unit = lead.coefficient.value
            inside = (
                term._replace(coefficient=Number(term.coefficient.value / unit, term is not lead)) for term in terms
            )
            yield call(MUL, parameter(unit), written(Sum(tuple(inside))))


def cleared(expr: Expr) -> Iterator[Expr]:
    """With a bracket's fraction cleared, as people write it: a/(1/x + b) becomes a′·x/(x + b′)."""
    for node, above, rebuild in sites(expr):
        if node.op in (ADD, SUB) and above in (MUL, DIV, POW):
            terms = _terms(node)
            for below in dict.fromkeys(
                term.args[1] for term in terms if term.op is DIV and not parameters(term.args[1])
            ):
                # With every coefficient free, the first becomes one, in the second pass.
                whole = sum_of([call(MUL, parameter(1.0), call(MUL, term, below)) for term in terms])
                with suppress(ArithmeticError):
                    yield simplify(simplify(rebuild(call(DIV, whole, below))))


def _as_unit(leaf: Expr) -> Expr:
    return constant(math.copysign(1, leaf.value)) if math.isclose(abs(leaf.value), 1, rel_tol=_ALIKE) else leaf


def _relative(term: Term, unit: float) -> Term:
    ratio = _as_unit(parameter(term.coefficient.value / unit))
    return term._replace(coefficient=Number(ratio.value, ratio.op is not CONSTANT))


def _replaced(expr: Expr, old: tuple[Expr, ...], new: Expr) -> Expr:
    return new if expr in old else expr._replace(args=tuple([_replaced(arg, old, new) for arg in expr.args]))


def refactored(expr: Expr) -> Expr:
    """`expr` itself if no move helps."""
    while True:
        try:
            shortest = min(map(simplify, _rearrangements(expr)), key=node_count, default=expr)
        except ArithmeticError:
            return expr
        if node_count(shortest) >= node_count(expr):
            return expr
        expr = shortest
