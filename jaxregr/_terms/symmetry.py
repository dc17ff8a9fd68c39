"""Which columns act only together, as a product of powers or a weighted sum, and which are only a factor.

If y = xᵃ·F(z·xᵇ), its slope to ln x is a·y plus b times its slope to ln z; and y = exp(a·x)·F(z + b·x) is the same in x
and z themselves. A formula that fits closely has nearly the law's slopes, however little its form means.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._core.derivatives import linearised
from .._core.expression import (
    Expr,
    call,
    constant,
    map_parameters,
    parameter,
    parameters,
    variables_as_parameters,
)
from .._core.operators import ADD, EXP, MUL, POW

_TOLERANCE = 0.02  # of a column's slopes: what the others may leave of them on most rows
_FOR_SLOPES, _LEAST_TOLERANCE = 100, 1e-4  # a fit's slopes are so many times further off than its values
_ROUNDING, _LARGEST_SIMPLE = 0.01, 6  # within which a number is taken as a simple fraction


class Merger(NamedTuple):
    column: int
    scales: bool  # by powers; otherwise by sums
    factor: float  # a
    into: int  # the column of z, or −1 if there is none
    weight: float  # b


@np.errstate(all="ignore")
def mergers(expr: Expr, columns: np.ndarray, error: float) -> list[Merger]:
    """Those that `expr` shows, whose `error` is a share of y's spread. A column takes in others in one way only."""
    tolerance = np.clip(_FOR_SLOPES * error, _LEAST_TOLERANCE, _TOLERANCE)
    lifted = variables_as_parameters(map_parameters(expr, lambda _, leaf: constant(leaf.value)))
    order = [int(leaf.name) for leaf in parameters(lifted)]
    *rows, values = linearised(lifted, columns, columns[order])
    plain = dict(zip(order, rows, strict=True))
    slopes = {False: plain, True: {i: columns[i] * own for i, own in plain.items()}}
    found, hosts = list[Merger](), dict[int, bool | None]()
    for column in sorted(order):
        options = [(-1, True), (-1, False)]
        options += [(host, way) for host, taken in hosts.items() for way in (True, False) if taken in (None, way)]
        trials = filter(
            None, (_merger(column, host, way, slopes[way], values, columns, tolerance) for host, way in options)
        )
        # One more number always fits a little better.
        merger = min(trials, key=lambda pair: (pair[0] + 1e-9) * (10 if pair[1].into >= 0 else 1), default=(0, None))[1]
        found += [merger] if merger else []
        hosts |= {column: None} if not merger else {merger.into: merger.scales} if merger.into >= 0 else {}
    return found if hosts else []


def _merger(
    column: int,
    host: int,
    scales: bool,
    slopes: dict[int, np.ndarray],
    values: np.ndarray,
    columns: np.ndarray,
    tolerance: float,
) -> tuple[float, Merger] | None:
    """With the share of the column's slopes that it leaves."""
    terms = np.array([values, *([slopes[host]] if host >= 0 else []), slopes[column]])
    # Every row counts alike, so that a few where the formula goes astray do not decide.
    sizes = np.median(np.abs(terms), axis=1, keepdims=True)
    terms = terms / np.linalg.norm(terms / sizes, axis=0)
    if not np.isfinite(terms).all():
        return None
    found = np.linalg.lstsq((terms[:-1] / sizes[:-1]).T, terms[-1])[0] / sizes[:-1, 0]
    for numbers in (list(map(_simple, found, sizes[:-1, 0] / sizes[-1, 0], strict=True)), found.tolist()):
        left = np.quantile(np.abs(numbers @ terms[:-1] - terms[-1]), 0.75) / np.median(np.abs(terms[-1]))
        if left < tolerance:
            is_defined = not scales or columns[column].min() > 0 or all(number.is_integer() for number in numbers)
            return (left, Merger(column, scales, numbers[0], host, numbers[-1] * (host >= 0))) if is_defined else None
    return None


def _simple(number: float, size: float) -> float:
    """`size` is that of the term which it multiplies, beside the whole."""
    if abs(number) * size < _TOLERANCE:
        return 0.0
    near = float(Fraction(number).limit_denominator(4))
    return near if abs(near - number) < _ROUNDING * min(abs(number), 2) and is_simple(near) else float(number)


def is_simple(number: float) -> bool:
    return abs(number) <= _LARGEST_SIMPLE and math.isclose(12 * number, round(12 * number))


def reduced(leaves: Sequence[Expr], found: Sequence[Merger]) -> tuple[list[Expr], list[Expr]]:
    """The factors, and the variables that are left. A number that is not simple is one parameter throughout."""
    arguments, factors = dict(enumerate(leaves)), []
    for column, scales, factor, into, weight in found:
        leaf = arguments.pop(column)
        factors += [
            call(POW, leaf, own) if scales else call(EXP, call(MUL, own, leaf))
            for own in _number(factor, f"factor {column}")
        ]
        for own in _number(weight, f"weight {column}"):
            arguments[into] = (
                call(MUL, arguments[into], call(POW, leaf, own))
                if scales
                else call(ADD, arguments[into], call(MUL, own, leaf))
            )
    return factors, list(arguments.values())


def _number(value: float, name: str) -> Iterator[Expr]:
    """Nothing for zero."""
    if value:
        yield constant(value) if is_simple(value) else parameter(value, name)
