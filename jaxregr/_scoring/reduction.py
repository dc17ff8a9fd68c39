"""What units leave of a law: a product of columns that has y's units, times a function of products that have none."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, call, constant, evaluate, product_of_powers, substitute, variable
from .._core.operators import DIV
from .._core.printer import to_text
from .._core.simplify import simplify
from .._core.units import Units


class Reduction(NamedTuple):
    scale: Expr
    numbers: tuple[Expr, ...]
    columns: list[Expr]  # each, in terms of those numbers

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, units: Units, data: Dataset) -> Reduction | None:
        """None unless it leaves fewer variables than there are columns."""
        scales, exponents = units.scales_of_y(), np.array(units.pure_numbers())
        if not scales or not 0 < len(exponents) < len(data.columns):
            return None
        leaves = [variable(i, name) for i, name in enumerate(data.names)]

        def spread(scale: Expr) -> float:
            """Of ln|y| about it. The least leaves the function of pure numbers least to do."""
            logs = np.log(np.abs(data.y / evaluate(scale, data.columns)))
            return float(np.nan_to_num(np.median(np.abs(logs - np.median(logs))), nan=np.inf))

        for row in exponents:  # laws are written in the smaller of a ratio and its inverse
            row *= (
                -1
                if np.abs(row).sum() > 1 and np.median(np.abs(evaluate(_product(leaves, row), data.columns))) > 1
                else 1
            )
        numbers, independent = tuple(_product(leaves, row) for row in exponents), list[int]()
        # A consistent model is the same in any units, and so in those that make some columns one.
        for i in np.argsort(np.count_nonzero(exponents, axis=0), kind="stable").tolist():
            independent += [i] * bool(np.linalg.matrix_rank(exponents[:, [*independent, i]]) > len(independent))
        powers = dict(zip(independent, np.linalg.inv(exponents[:, independent]), strict=True))
        stand_ins = [variable(i, to_text(number)) for i, number in enumerate(numbers)]
        columns = [_product(stand_ins, powers.get(i, np.zeros(len(numbers)))) for i in range(len(leaves))]
        return cls(min((_product(leaves, scale) for scale in scales), key=spread), numbers, columns)

    def function_in(self, expr: Expr) -> Expr:
        """Of a model whose parameters have no units."""
        found = substitute(call(DIV, expr, self.scale), self.columns)
        with suppress(ArithmeticError):
            return simplify(found)
        return found


def _product(leaves: Sequence[Expr], exponents: np.ndarray) -> Expr:
    powers = [constant(float(Fraction(power).limit_denominator(1000))) for power in exponents.tolist()]
    return simplify(product_of_powers(leaves, powers))
