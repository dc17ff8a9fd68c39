"""Moves a product of variables into or out of a bracket: x·sqrt(1 + (y/x)**2) and sqrt(x**2 + y**2).

Under a root that holds only where the product is positive, so whoever takes such a form must check it on the data.
"""

from collections.abc import Iterator
from contextlib import suppress

from .expression import Expr
from .factoring import refactored
from .normal_form import ONE, Number, Sum, Term, rebuild
from .operators import VARIABLE
from .printer import node_count
from .simplify import normal_form, simplify


def _variables_of(term: Term) -> Term:
    plain = (pair for pair in term.factors if isinstance(pair[0], Expr) and pair[0].op is VARIABLE and not pair[1].free)
    return Term(ONE, tuple(plain))


def _common_to(terms: list[Term]) -> Term:
    """Each variable to the least power that it has in them."""
    powers = [dict(_variables_of(term).factors) for term in terms]
    bases = dict.fromkeys(base for own in powers for base in own)
    return Term(ONE, tuple((base, min(own.get(base, Number(0, False)) for own in powers)) for base in bases))


def _times_power(term: Term, other: Term, power: float) -> Term:
    size = term.coefficient.value * abs(other.coefficient.value) ** power
    raised = ((base, Number(own.value * power, False)) for base, own in other.factors)
    return Term(term.coefficient._replace(value=size), (*term.factors, *raised))


def _opened(term: Term) -> list[Term]:
    """With a bracket in it multiplied out."""
    for i, (base, power) in enumerate(term.factors):
        if isinstance(base, Sum) and power == ONE and not term.coefficient.free:
            others = term.factors[:i] + term.factors[i + 1 :]
            scaled = (
                own.coefficient._replace(value=own.coefficient.value * term.coefficient.value) for own in base.terms
            )
            return [Term(size, others + own.factors) for size, own in zip(scaled, base.terms, strict=True)]
    return [term]


def _rescaled(term: Term) -> Iterator[Term]:
    for i, (base, power) in enumerate(term.factors):
        if isinstance(base, Sum) and not power.free:
            outside = term._replace(factors=term.factors[:i] + term.factors[i + 1 :])
            inside = [own for whole in base.terms for own in _opened(whole)]
            products = [
                _times_power(Term(ONE, ()), _variables_of(outside), -1 / power.value),
                _common_to(inside),
                *map(_variables_of, inside),
            ]
            numbers = dict.fromkeys([ONE, *(own.coefficient for own in inside if not own.coefficient.free)])
            for unit in (product._replace(coefficient=number) for product in products for number in numbers):
                bracket = Sum(tuple(_times_power(own, unit, -1) for own in inside))
                moved = _times_power(outside, unit, power.value)
                yield moved._replace(factors=(*moved.factors, (bracket, power)))


def with_a_bracket_rescaled(expr: Expr) -> list[Expr]:
    """The shortest of the ways, if it is shorter."""
    found = []
    with suppress(ArithmeticError):
        terms = normal_form(expr).terms
        for i, term in enumerate(terms):
            found += [simplify(rebuild(Sum((*terms[:i], new, *terms[i + 1 :])))) for new in _rescaled(term)]
    shortest = refactored(min(found, key=node_count)) if found else expr
    return [shortest] * (node_count(shortest) < node_count(expr))
