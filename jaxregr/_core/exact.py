"""Constants with a short exact form: integers, simple fractions and their products with a power of π."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple


class Exact(NamedTuple):
    """ratio · π ** pi_power"""

    ratio: Fraction
    pi_power: int = 0

    @property
    def value(self) -> float:
        top, bottom = self.ratio.as_integer_ratio()
        return top * math.pi ** max(self.pi_power, 0) / (bottom * math.pi ** max(-self.pi_power, 0))

    @property
    def nats(self) -> float:
        """The cost of its two integers."""
        return math.log(max(abs(self.ratio.numerator), 1)) + math.log(self.ratio.denominator)


def simple_forms(value: float, max_denominator: int) -> list[Exact]:
    """The nearest simple form with each power of π."""
    return [Exact(Fraction(value / math.pi**n).limit_denominator(max_denominator), n) for n in (0, 1, -1, 2, -2)]


@lru_cache(maxsize=4096)
def exact_form(value: float) -> Exact:
    """The simple form that equals `value` to rounding, or else its decimal digits."""
    if 1e-4 < abs(value) < 1e4 and not value.is_integer():
        for form in simple_forms(value, 128):
            if abs(form.value - value) <= 1e-15 * abs(value):
                return form
    return Exact(Fraction(repr(value)))
