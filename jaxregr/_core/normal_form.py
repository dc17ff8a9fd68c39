"""Sums of products of powers, and how they are best written as an expression."""

from collections import defaultdict
from functools import reduce
from typing import NamedTuple

from .exact import Exact, exact_form
from .expression import Expr, call, constant, parameter
from .operators import ADD, DIV, MUL, NEG, POW, SQRT, SUB, VARIABLE, Operator


class Number(NamedTuple):
    value: float
    free: bool


class Term(NamedTuple):
    coefficient: Number
    factors: tuple[tuple[Expr | Call | Sum, Number], ...]  # base and exponent


class Sum(NamedTuple):
    terms: tuple[Term, ...]


class Call(NamedTuple):
    op: Operator
    args: tuple[Sum, ...]


ONE, MINUS_ONE = Number(1.0, False), Number(-1.0, False)


def skeleton(expr: Expr) -> str:
    """Text that is equal for formulas that differ only in their parameters' values."""
    if expr.args:
        return f"{expr.op.name}({','.join(map(skeleton, expr.args))})"
    return expr.name or ("?" if expr.op.name == "parameter" else repr(expr.value))


def rebuild(total: Sum) -> Expr:
    """Longer terms come first and the constant last, except that a minus sign does not lead."""
    signed = sorted(
        map(_product, total.terms),
        key=lambda pair: (not pair[1].args and pair[1].op is not VARIABLE, _order(pair[1], -1)),
    )
    if not signed:
        return constant(0)
    first = next((i for i, (negative, _) in enumerate(signed) if not negative), 0)
    negative, result = signed.pop(first)
    result = call(NEG, result) if negative else result
    for negative, term in signed:
        result = call(SUB if negative else ADD, result, term)
    return result


def _order(expr: Expr, direction: int) -> tuple[int, str]:
    text = skeleton(expr)
    return direction * text.count("("), text


def _leaf(number: Number) -> Expr:
    return parameter(number.value) if number.free else constant(number.value)


def _base(base: Expr | Call | Sum) -> Expr:
    if isinstance(base, Call):
        return call(base.op, *map(rebuild, base.args))
    return rebuild(base) if isinstance(base, Sum) else base


def _quotient(above: list[Expr], below: list[Expr]) -> Expr:
    def product(factors: list[Expr]) -> Expr:
        return reduce(lambda left, right: call(MUL, left, right), factors)

    numerator = product(above or [constant(1)])
    return call(DIV, numerator, product(below)) if below else numerator


def _raised(base: Expr, exponent: float) -> Expr:
    return base if exponent == 1 else call(SQRT, base) if exponent == 0.5 else call(POW, base, constant(exponent))


def _with_sign_in_a_bracket(term: Term) -> Term:
    """−2·(u − 1) is written 2·(1 − u)."""
    for i, (base, power) in enumerate(term.factors if term.coefficient.free and term.coefficient.value < 0 else ()):
        if (
            isinstance(base, Sum)
            and power in (ONE, MINUS_ONE)
            and any(part.coefficient.value < 0 for part in base.terms)
        ):
            flipped = Sum(tuple(map(_negated, base.terms)))
            return _negated(term)._replace(factors=(*term.factors[:i], (flipped, power), *term.factors[i + 1 :]))
    return term


def _negated(term: Term) -> Term:
    return term._replace(coefficient=term.coefficient._replace(value=-term.coefficient.value))


def _product(term: Term) -> tuple[bool, Expr]:
    """Whether the term is to be subtracted, and the term."""
    term = _with_sign_in_a_bracket(term)
    above: list[Expr] = []
    below: list[Expr] = []
    by_power: dict[float, tuple[list[Expr], list[Expr]]] = defaultdict(lambda: ([], []))
    for base, power in sorted(((_base(base), power) for base, power in term.factors), key=lambda f: _order(f[0], 1)):
        if power.free:
            above.append(call(POW, base, _leaf(power)))
        else:
            by_power[abs(power.value)][power.value < 0].append(base)
    plain_above, plain_below = by_power.pop(1, ([], []))
    for size, (top, bottom) in sorted(by_power.items()):
        (above if top else below).append(_raised(_quotient(top, bottom) if top else _quotient(bottom, []), size))
    above, below = (sorted(side, key=lambda f: _order(f, 1)) for side in (plain_above + above, plain_below + below))
    value, free = term.coefficient
    if free:
        return False, _quotient([parameter(value), *above], below)
    ratio, pi_power = exact_form(abs(value))
    # x/3 and x/(2*pi) are shorter as quotients; 0.5*x is as short as it is.
    if (
        above
        and ratio.numerator == 1
        and (pi_power < 0 or (pi_power == 0 and (ratio == 1 or 10**7 % ratio.denominator)))
    ):
        below = below if abs(value) == 1 else [constant(Exact(1 / ratio, -pi_power).value), *below]
        return value < 0, _quotient(above, below)
    return False, _quotient([constant(value), *above], below)
