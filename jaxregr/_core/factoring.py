"""Moves factors into and out of sums while that shortens a formula: a·x + a·y becomes a·(x + y)."""

from collections.abc import Iterator

from .expression import Expr, call, is_number, parameters, sites
from .operators import ADD, CONSTANT, DIV, MUL, NEG, POW, SUB
from .printer import node_count
from .simplify import simplify


def _factors(expr: Expr) -> Iterator[Expr]:
    """Those with no parameters, among the factors of a sum's terms."""
    if expr.op in (MUL, DIV, NEG):
        yield from (factor for arg in expr.args for factor in _factors(arg))
    elif not parameters(expr) and not (expr.op is CONSTANT and abs(expr.value) in (0, 1)):
        yield expr
        if expr.op is POW and is_number(expr.args[1]):
            yield expr.args[0]


def _terms(expr: Expr) -> list[Expr]:
    return [term for arg in expr.args for term in _terms(arg)] if expr.op in (ADD, SUB) else [expr]


def _each_term(expr: Expr, op: object, factor: Expr) -> Expr:
    if expr.op in (ADD, SUB):
        return call(expr.op, *(_each_term(arg, op, factor) for arg in expr.args))
    return call(MUL if op is MUL else DIV, expr, factor)


def _rearrangements(expr: Expr) -> Iterator[Expr]:
    for node, above, rebuild in sites(expr):
        if node.op in (ADD, SUB) and above not in (ADD, SUB):
            for factor in dict.fromkeys(factor for term in _terms(node) for factor in _factors(term)):
                yield rebuild(call(MUL, _each_term(node, DIV, factor), factor))
                yield rebuild(call(DIV, _each_term(node, MUL, factor), factor))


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
