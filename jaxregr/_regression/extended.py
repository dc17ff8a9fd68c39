"""Double-double arithmetic: each value is the sum of two float64s, which gives about 32 digits on any platform."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.expression import Expr, evaluate
from .._core.operators import ADD, CONSTANT, MUL, POW, SUB, Operator


class Extended(NamedTuple):
    high: Array
    low: Array = 0.0

    def at(self, index: Array) -> Extended:
        return Extended(self.high[index], self.low[index] if np.ndim(self.low) else self.low)

    def negated(self) -> Extended:
        return Extended(-self.high, -self.low)


def _exact_sum(a: Array, b: Array) -> Extended:
    total = a + b
    part = total - a
    return Extended(total, (a - (total - part)) + (b - part))


def add(a: Extended, b: Extended) -> Extended:
    total, error = _exact_sum(a.high, b.high)
    return _exact_sum(total, error + (a.low + b.low))


def multiply(a: Extended, b: Extended) -> Extended:
    def halves(value: Array) -> tuple[Array, Array]:
        shifted = value * (2.0**27 + 1)
        top = shifted - (shifted - value)
        return top, value - top

    product, (a1, a2), (b1, b2) = a.high * b.high, halves(a.high), halves(b.high)
    return Extended(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2 + (a.high * b.low + a.low * b.high))


def total(values: Extended, axis: int) -> Extended:
    """Adding and removing a large power of two leaves parts whose sum has no rounding error."""
    largest = np.abs(values.high).max(axis=axis, keepdims=True)
    offset = np.ldexp(1.0, np.frexp(largest * (values.high.shape[axis] + 2))[1])
    coarse = (values.high + offset) - offset
    return _exact_sum(coarse.sum(axis=axis), (values.high - coarse + values.low).sum(axis=axis))


def evaluate_terms(terms: Sequence[Expr], columns: np.ndarray, precise: bool) -> list[Extended]:
    """If `precise`, sums, products and whole powers keep every digit: rounding x**10 alone costs NIST's Filip six."""

    def combined(op: Operator, a: Extended, b: Extended) -> Extended:
        if not precise:
            return Extended(op.on_host(a.high, b.high))
        return multiply(a, b) if op is MUL else add(a, b if op is ADD else b.negated())

    @cache
    def power(base: Expr, exponent: int) -> Extended:
        return value(base) if exponent == 1 else combined(MUL, power(base, exponent - 1), power(base, 1))

    def value(expr: Expr) -> Extended:
        op, args = expr.op, expr.args
        if op in (ADD, SUB, MUL):
            return combined(op, *map(value, args))
        if op is POW and args[1].op is CONSTANT and args[1].value in range(1, 65):
            return power(args[0], int(args[1].value))
        return Extended(evaluate(expr, columns))

    with np.errstate(all="ignore"):
        values = list(map(value, terms))
    power.cache_clear()  # or its arrays would wait for the garbage collector
    return values
