"""Sparse polynomials and their ratios: all terms up to a degree, less the weakest, again and again.

This finds terms that only work together, such as large ones that nearly cancel, which adding one at a time does not.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._core.expression import Expr, call, constant, evaluate, parameter, product_of_powers, sum_of
from .._core.operators import DIV, MUL
from .._fitting.host import host_triangle
from .dictionary import Step
from .transforms import IDENTITY, LOGARITHM, RECIPROCAL, SQUARE, Transform

_MAX_DEGREE, _MAX_KEPT = 10, 12


class Polynomials:
    def __init__(self, leaves: Sequence[Expr], columns: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        self._leaves, self._y, self._weights = leaves, y, weights
        values = np.array([evaluate(leaf, columns) for leaf in leaves])
        self._sizes = np.maximum(np.abs(values).max(axis=1), 1e-300)
        self._values = values / self._sizes[:, None]

    def sums(self) -> Iterator[Step]:
        for transform, room in ((IDENTITY, 130), (RECIPROCAL, 60), (LOGARITHM, 60), (SQUARE, 60)):
            if (target := transform.target(self._y, self._weights)) is not None:
                exponents, features = self._monomials(self._degrees(room)[-1])
                found = eliminations(features, *target)
                formulas = [transform.undone(self._sum(exponents[kept], slopes)) for kept, slopes in found]
                yield Step(formulas, _work(features))

    def ratios(self, transform: Transform = IDENTITY) -> Iterator[Step]:
        """y = P/(1 + Q), as y = P − y·Q. Each degree goes alone, since too high a one lets P and Q share a factor."""
        if (target := transform.target(self._y, self._weights)) is None:
            return
        y, weights = target
        unit = np.abs(y).max()
        for degree in self._degrees(24)[1:7]:
            exponents, monomials = self._monomials(degree)
            features, count, formulas = np.vstack([monomials, -y / unit * monomials[:-1]]), len(monomials), []
            for kept, slopes in eliminations(features, y, weights):
                if (above := kept < count).any() and not above.all():
                    below = self._sum(exponents[kept[~above] - count], slopes[~above] / unit)
                    formulas.append(
                        transform.undone(
                            call(DIV, self._sum(exponents[kept[above]], slopes[above]), sum_of([below, constant(1)]))
                        )
                    )
            yield Step(formulas, _work(features))

    def _degrees(self, room: int) -> list[int]:
        """Those with no more terms than `room`, and than the rows can tell apart."""
        most = min(room, 0.6 * len(self._y))
        return [n for n in range(_MAX_DEGREE + 1) if math.comb(len(self._leaves) + n, n) <= most]

    def _monomials(self, degree: int) -> tuple[np.ndarray, np.ndarray]:
        """Their exponents and their values at unit scale. The constant is last."""
        choices = itertools.combinations_with_replacement(range(len(self._leaves) + 1), degree)
        exponents = np.array([[choice.count(i) for i in range(len(self._leaves))] for choice in choices])
        return exponents, np.prod(self._values ** exponents[..., None], axis=1)

    def _sum(self, exponents: np.ndarray, slopes: np.ndarray) -> Expr:
        with np.errstate(all="ignore"):
            slopes = slopes / np.prod(self._sizes**exponents, axis=1)
        terms = [product_of_powers(self._leaves, list(map(constant, row))) for row in exponents]
        return sum_of([call(MUL, parameter(slope), term) for slope, term in zip(slopes.tolist(), terms, strict=True)])


def _work(features: np.ndarray) -> float:
    return 2000 * len(features) + 30 * len(features) ** 2


def eliminations(features: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each small set that is left as the least significant features are dropped, and its coefficients."""
    kept, unit = np.arange(len(features)), np.abs(y).max() or 1
    both = host_triangle(np.vstack([features, y / unit]) * (weights / weights.max())).T
    while len(kept) > 1:
        upper = host_triangle(both[[*kept, -1]])
        np.fill_diagonal(upper, np.where(np.abs(upper.diagonal()) > 1e-15, upper.diagonal(), 1e-15))
        with np.errstate(all="ignore"):
            inverse = np.linalg.inv(upper[:-1, :-1])
            coefficients = inverse @ upper[:-1, -1]
            significance = np.nan_to_num(np.abs(coefficients) / np.linalg.norm(inverse, axis=1))
        if len(kept) <= _MAX_KEPT:
            yield kept, unit * coefficients
        kept = kept[np.sort(np.argsort(significance)[1 + len(kept) // 25 :])]
