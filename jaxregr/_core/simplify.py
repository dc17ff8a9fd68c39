"""A short, natural form of a formula, with the same values and no parameter that another can absorb.

The formula is brought to sums of products of powers. A number is `free` when a parameter went into it.
"""

import math
from typing import NamedTuple

import numpy as np

from .expression import Expr, is_number
from .normal_form import MINUS_ONE, ONE, Call, Number, Sum, Term, rebuild
from .operators import (
    ABS,
    ADD,
    COS,
    DIV,
    EXP,
    FUNCTIONS,
    LOG,
    MUL,
    NEG,
    PARAMETER,
    POW,
    SIN,
    SQRT,
    SQUARE,
    SUB,
    Operator,
)

_ODD = {FUNCTIONS[name] for name in ("sin", "tan", "sinh", "tanh", "arcsin", "arctan")}
_EVEN = {COS, ABS, FUNCTIONS["cosh"]}


def simplify(expr: Expr) -> Expr:
    """Parameters that are named are kept as they are. Raises ArithmeticError if a constant part is undefined."""
    return rebuild(normal_form(expr))


def _number(value: float, free: bool) -> Number:
    if not math.isfinite(value):
        raise ArithmeticError("a constant part of the formula is not finite")
    return Number(float(value), free)


def _times(a: Number, b: Number) -> Number:
    return _number(a.value * b.value, a.free or b.free)


def _plus(a: Number, b: Number) -> Number:
    return _number(a.value + b.value, a.free or b.free)


def _of_number(number: Number) -> Sum:
    return Sum(() if number == (0, False) else (Term(number, ()),))


def _of_base(base: Expr | Call | Sum, exponent: Number = ONE) -> Sum:
    return Sum((Term(ONE, ((base, exponent),)),))


def _as_number(total: Sum) -> Number | None:
    if not total.terms:
        return Number(0.0, False)
    return total.terms[0].coefficient if len(total.terms) == 1 and not total.terms[0].factors else None


def _lone_call(term: Term, op: Operator) -> Sum | None:
    """The argument, if the term is a number times op(argument)."""
    if len(term.factors) == 1 and isinstance(base := term.factors[0][0], Call) and term.factors[0][1] == ONE:
        return base.args[0] if base.op is op else None
    return None


def normal_form(expr: Expr) -> Sum:
    if not expr.args:
        plain = is_number(expr) and not expr.name
        return _of_number(_number(expr.value, expr.op is PARAMETER)) if plain else _of_base(expr)
    op, args = expr.op, [normal_form(arg) for arg in expr.args]
    if op is ADD or op is SUB:
        return _add(args[0], args[1] if op is ADD else _scaled(args[1], MINUS_ONE))
    if op is NEG:
        return _scaled(args[0], MINUS_ONE)
    if op is MUL or op is DIV:
        return _multiply(args[0], args[1] if op is MUL else _power(args[1], MINUS_ONE))
    if op is SQRT or op is SQUARE:
        return _power(args[0], Number(0.5 if op is SQRT else 2.0, False))
    if op is POW and (exponent := _as_number(args[1])) is not None:
        return _power(args[0], exponent)
    return _function(op, *args)


def _add(*sums: Sum) -> Sum:
    merged: dict[frozenset, Term] = {}
    for term in (term for total in sums for term in total.terms):
        like = merged.get(key := frozenset(term.factors))
        merged[key] = term if like is None else Term(_plus(like.coefficient, term.coefficient), term.factors)
    return Sum(tuple(term for term in merged.values() if term.coefficient != (0, False)))


def _scaled(total: Sum, factor: Number) -> Sum:
    return Sum(tuple(Term(_times(term.coefficient, factor), term.factors) for term in total.terms))


def _fixed_terms(total: Sum) -> int:
    return sum(not term.coefficient.free for term in total.terms)


class _Split(NamedTuple):
    scale: Number
    rest: Sum


def _split_scale(total: Sum) -> _Split:
    """A positive factor and the rest, which then has one number fewer, if the sum has one to spare."""
    lead = next((term for term in total.terms if term.factors), None)
    if lead is None or not lead.coefficient.value or (len(total.terms) > 1 and _fixed_terms(total)):
        return _Split(ONE, total)
    size = abs(lead.coefficient.value)

    def divided(term: Term) -> Term:
        return Term(_number(term.coefficient.value / size, term is not lead), term.factors)

    return _Split(Number(size, lead.coefficient.free), Sum(tuple(map(divided, total.terms))))


def _multiply(*sums: Sum) -> Sum:
    coefficient, exponent = ONE, Sum(())
    powers: dict[Expr | Call | Sum, Number] = {}
    for total in sums:
        if not total.terms:
            return total
        term = total.terms[0] if len(total.terms) == 1 else _of_base(total).terms[0]
        coefficient = _times(coefficient, term.coefficient)
        for base, power in term.factors:
            if isinstance(base, Call) and base.op is EXP and power == ONE:
                exponent = _add(exponent, base.args[0])
            else:
                powers[base] = _plus(powers[base], power) if base in powers else power
    factors = [(base, power) for base, power in powers.items() if power != (0, False)]
    factors += [(Call(EXP, (exponent,)), ONE)] if exponent.terms else []
    for i, (base, power) in enumerate(factors):
        if isinstance(base, Call) and base.op is ABS and not power.free and power.value % 2 == 0:
            return _multiply(Sum((Term(coefficient, (*factors[:i], *factors[i + 1 :])),)), _power(base.args[0], power))
    inner = [(i, base) for i, (base, power) in enumerate(factors) if isinstance(base, Sum) and power == ONE]
    is_sign = coefficient in (ONE, MINUS_ONE)
    if len(factors) == len(inner) == 1 and (is_sign or _fixed_terms(inner[0][1]) <= coefficient.free):
        return _scaled(inner[0][1], coefficient)
    # Of the sums whose every coefficient is free, one takes the product's scale and the others give theirs up.
    scalable = [(i, base) for i, base in inner if not _fixed_terms(base)]
    for i, base in scalable[1:]:
        scale, rest = _split_scale(base)
        coefficient, factors[i] = _times(coefficient, scale), (rest, ONE)
    for i, base in scalable[:1]:
        coefficient, factors[i] = ONE, (_scaled(base, coefficient), ONE)
    return Sum((Term(coefficient, tuple(factors)),))


def _power(total: Sum, exponent: Number) -> Sum:
    if exponent == ONE or exponent == (0, False):
        return total if exponent == ONE else _of_number(ONE)
    if _as_number(total) is not None:
        return _function(POW, total, _of_number(exponent))
    whole = not exponent.free and exponent.value.is_integer()
    scale, rest = _split_scale(total)
    if abs(exponent.value * math.log(scale.value)) > 200 or (exponent.free and not scale.free and scale != ONE):
        return _of_base(total, exponent)
    outside = _of_number(Number(scale.value**exponent.value, scale.free))
    if len(rest.terms) > 1:
        return _multiply(outside, _of_base(rest, exponent))
    sign, factors = rest.terms[0]
    # The root of an even power is an absolute value, and the root of a product may have negative factors.
    if not whole and (sign != ONE or len(factors) > 1 or factors[0][1].value % 2 == 0):
        return _multiply(outside, _of_base(rest, exponent))

    def raised(base: Expr | Call | Sum, power: Number) -> Sum:
        if isinstance(base, Call) and base.op is EXP and power == ONE:
            return _of_base(Call(EXP, (_multiply(_of_number(exponent), base.args[0]),)))
        return _of_base(base, _times(power, exponent))

    return _multiply(outside, _of_number(Number(sign.value**exponent.value, False)), *(raised(*f) for f in factors))


def _function(op: Operator, *args: Sum) -> Sum:
    numbers = [number for number in map(_as_number, args) if number is not None]
    if len(numbers) == len(args):
        with np.errstate(all="ignore"):
            value = op.on_host(*(number.value for number in numbers))
        return _of_number(_number(value, any(number.free for number in numbers)))
    argument = args[0]
    if op is EXP:
        return _exponential(argument)
    if op is LOG or op is ABS:
        scale, argument = _split_scale(argument)
        if op is LOG and not scale.free:
            argument = args[0]
        elif scale != ONE:
            inner = _function(op, argument)
            return _add(inner, _function(LOG, _of_number(scale))) if op is LOG else _multiply(_of_number(scale), inner)
    if op is LOG and len(argument.terms) == 1 and argument.terms[0].coefficient == ONE:
        (base, power), *others = argument.terms[0].factors
        if not others and not power.value.is_integer():
            return _multiply(_of_number(power), _function(LOG, base if isinstance(base, Sum) else _of_base(base)))
        return _lone_call(argument.terms[0], EXP) or _of_base(Call(op, args))
    if (op in _ODD or op in _EVEN) and all(term.coefficient.value < 0 for term in argument.terms if term.factors):
        return _scaled(_function(op, _scaled(argument, MINUS_ONE)), MINUS_ONE if op in _ODD else ONE)
    return _wave(op, argument) if op is SIN or op is COS else _of_base(Call(op, args))


def _exponential(argument: Sum) -> Sum:
    factors, kept = [], []
    for term in argument.terms:
        if not term.factors and term.coefficient.free and abs(term.coefficient.value) < 100:
            factors.append(_of_number(Number(math.exp(term.coefficient.value), True)))
        elif logged := _lone_call(term, LOG):
            factors.append(_power(logged, term.coefficient))
        elif len(argument.terms) == 1 and (power := _as_power(term)):
            factors.append(power)
        else:
            kept.append(term)
    return _multiply(*factors, *([_of_base(Call(EXP, (Sum(tuple(kept)),)))] if kept else []))


def _as_power(term: Term) -> Sum | None:
    """exp(b·log a) is a**b."""
    for i, factor in enumerate(term.factors):
        if base := _lone_call(Term(ONE, (factor,)), LOG):
            exponent = _multiply(Sum((Term(term.coefficient, term.factors[:i] + term.factors[i + 1 :]),)))
            return _of_base(Call(POW, (base, exponent)))
    return None


def _wave(op: Operator, argument: Sum) -> Sum:
    """A free phase is brought within ±π, and an exact quarter turn becomes the other function or a sign."""
    phase = next((term.coefficient for term in argument.terms if not term.factors), Number(0.0, False))
    rest, quarters = Sum(tuple(term for term in argument.terms if term.factors)), phase.value / (math.pi / 2)
    if phase.free:
        return _of_base(Call(op, (_add(rest, _of_number(Number(math.remainder(phase.value, math.tau), True))),)))
    if abs(quarters - round(quarters)) > 1e-14:
        return _of_base(Call(op, (argument,)))
    turn = (round(quarters) + (op is COS)) % 4
    return _scaled(_of_base(Call(COS if turn % 2 else SIN, (rest,))), ONE if turn < 2 else MINUS_ONE)
