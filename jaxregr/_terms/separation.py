"""Whether y is a sum, or a number plus a product, of functions of separate sets of columns.

Each function is taken as a polynomial of high degree, so each way to divide the columns is one linear regression: of y,
or of the logarithm of its distance from that number. From single columns, the sets that gain most by it are joined.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from .._core.rounding import weighted_squares

_MOST_DEGREE, _SHARE_OF_ROWS = 22, 0.42  # that all the polynomials' coefficients may come to
_FOR_AN_OFFSET = 4.0  # the factor on the squared error that it must gain
# Of an offset beyond y's range, in that range. Noise may leave it just inside.
_DISTANCES = np.concatenate([np.geomspace(1e-7, 1e2, 28), -np.geomspace(1e-5, 1e-1, 12)])
_LEAST_WEIGHT = 1e-3
_NEWTON_STEPS = 4
_WILD = 400.0  # times the mean squared error
_AS_GOOD = 4.0  # times the least squared error
_NEGLIGIBLE = 2e-4  # of y's spread: an error that the polynomials' own may explain
_MOST_LEFT = 0.15  # of y's spread: a larger error shows nothing

Blocks = tuple[tuple[int, ...], ...]


class Part(NamedTuple):
    columns: tuple[int, ...]
    target: np.ndarray  # what the others leave of y
    weights: np.ndarray


class Separation(NamedTuple):
    parts: list[Part]
    offset: float | None  # beside their product; None for a sum


class _Trial(NamedTuple):
    error: float  # squared, as cross-validation would find it
    blocks: Blocks
    offset: float | None
    factors: list[np.ndarray] | None = None  # if they were fitted as such, and not by their logarithms


class Separator:
    def __init__(self, columns: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        self._y, self._weights, self.work, self.least = y, weights, 0.0, math.inf  # the least error that it has seen
        self._powers = [np.polynomial.chebyshev.chebvander(_on_unit_scale(x), _MOST_DEGREE).T for x in columns]

    @np.errstate(all="ignore")
    def best(self, rival: float = math.inf) -> Separation | None:
        """The finest that explains y about as well as any does, as one polynomial of all the columns, or a `rival`."""
        whole, kinds = (tuple(range(len(self._powers))),), (False, True)
        found = [trial for is_product in kinds for trial in self._joined(is_product)]
        spread = weighted_squares(self._y, self._weights)
        negligible, most = (share**2 * spread / len(self._y) ** 2 for share in (_NEGLIGIBLE, _MOST_LEFT))
        found += self._with_zeros() if min(map(_error, found)) > negligible else []
        self.least = min(trial.error for trial in [*found, *(self._tried(whole, is_product) for is_product in kinds)])
        allowed = np.clip(_AS_GOOD * min(self.least, rival), negligible, most)
        finest = sorted(found, key=lambda trial: (-len(trial.blocks), trial.error))
        return next(filter(None, (self._fitted(trial) for trial in finest if trial.error <= allowed)), None)

    def _joined(self, is_product: bool) -> Iterator[_Trial]:
        yield (trial := self._tried(tuple((i,) for i in range(len(self._powers))), is_product))
        while len(blocks := trial.blocks) > 2:
            pairs = itertools.combinations(blocks, 2)
            merges = (tuple(sorted({*blocks, tuple(sorted(a + b))} - {a, b})) for a, b in pairs)
            yield (trial := min((self._tried(merged, is_product) for merged in merges), key=_error))

    def _with_zeros(self) -> list[_Trial]:
        """A factor that reaches zero has no logarithm. So each column is tried as one, by least squares on y itself."""
        everything = range(len(self._powers))
        pairs = dict.fromkeys(tuple(sorted([(i,), tuple(j for j in everything if j != i)])) for i in everything)
        return list(map(self._as_factors, pairs))

    def _as_factors(self, blocks: Blocks) -> _Trial:
        y, ones = self._y, np.ones(len(self._y))
        designs = [np.vstack([ones, design]) for design in self._designs(blocks)]
        factors = [self._solved(designs[0], y) @ designs[0] - np.median(y), ones]
        for i in (1, 0, 1, 0):  # one factor at a time, for a start
            factors[i] = self._solved(np.vstack([designs[i] * factors[1 - i], ones]), y)[:-1] @ designs[i]
        for _ in range(_NEWTON_STEPS):
            slopes = [design * _others(factors, i) for i, design in enumerate(designs)]
            step = self._solved(np.vstack([*slopes, ones]), y - np.prod(factors, axis=0))
            *steps, (offset,) = np.split(step, np.cumsum(list(map(len, designs))))
            factors = [factor + own @ design for factor, own, design in zip(factors, steps, designs, strict=True)]
        error = float(np.sum(((np.prod(factors, axis=0) + offset - y) * self._weights) ** 2))
        offset = 0.0 if offset**2 * np.sum(self._weights**2) < _AS_GOOD * error else float(offset)
        return _Trial(error / (len(y) - sum(map(len, designs))) ** 2, blocks, offset, factors)

    def _solved(self, design: np.ndarray, target: np.ndarray) -> np.ndarray:
        sizes = np.linalg.norm(design := design * self._weights, axis=1) + 1e-300
        self.work += design.size * len(design) / 120
        return np.linalg.lstsq(design.T / sizes, target * self._weights, rcond=1e-12)[0] / sizes

    def _designs(self, blocks: Blocks) -> list[np.ndarray]:
        """Each block's polynomials, as (terms, rows). Those with fewest terms are given a higher degree first."""
        degrees, room = dict.fromkeys(blocks, 1), _SHARE_OF_ROWS * len(self._y)

        def count(block: tuple[int, ...], more: int = 0) -> int:
            return math.comb(degrees[block] + more + len(block), len(block)) - 1

        while growing := [
            block
            for block in blocks
            if degrees[block] < _MOST_DEGREE and sum(count(own, own == block) for own in blocks) <= min(room, 220)
        ]:
            degrees[min(growing, key=lambda block: count(block, 1) / len(block) ** 2)] += 1
        return [
            np.prod(
                [self._powers[i][own] for i, own in zip(block, _exponents(len(block), degrees[block]), strict=True)],
                axis=0,
            )
            for block in blocks
        ]

    def _basis(self, blocks: Blocks, weights: np.ndarray) -> np.ndarray:
        design = np.vstack([np.ones(len(self._y)), *self._designs(blocks)])
        self.work += design.size * len(design) / 250
        return np.linalg.qr((design * weights).T)[0]

    @np.errstate(all="ignore")
    def _tried(self, blocks: Blocks, is_product: bool) -> _Trial:
        y, span = self._y, np.ptp(self._y)
        # A product crowds towards its offset, and there the logarithm is mostly noise.
        crowded = y.min() if np.median(y) < y.min() + span / 2 else y.max()
        weights = self._weights * (np.abs(y - crowded) / span + _LEAST_WEIGHT if is_product else 1)
        basis = self._basis(blocks, weights)

        def errors(targets: np.ndarray, slopes: np.ndarray | float) -> np.ndarray:
            left = (targets - targets * weights @ basis @ basis.T / weights) * slopes * self._weights
            return np.nan_to_num(np.sum(left**2, axis=-1), nan=np.inf) / (len(y) - basis.shape[1]) ** 2

        def about(offsets: np.ndarray) -> np.ndarray:
            """Rows on the wrong side of an offset count in full."""
            rest = y - offsets[:, None]
            wrong = np.minimum(rest * np.sign(np.median(rest, axis=1, keepdims=True)), 0) * self._weights
            return errors(np.log(np.abs(rest)), rest) + np.sum(wrong**2, axis=1) / len(y) ** 2

        if not is_product:
            return _Trial(float(errors(y, 1.0)), blocks, None)
        if about(y.min() - span * _DISTANCES).min() < about(y.max() + span * _DISTANCES).min():
            end, side = y.min(), -1
        else:
            end, side = y.max(), 1
        near, reach = side * span * _DISTANCES, 0.8
        for _ in range(10):
            distance = near[(found := about(end + near)).argmin()]
            near, reach = distance * np.exp(reach * np.linspace(-1, 1, 9)), reach / 4
        self.work += basis.size / 3
        with_offset = _Trial(_FOR_AN_OFFSET * float(found.min()), blocks, float(end + distance))
        return min(_Trial(float(about(np.zeros(1))[0]), blocks, 0.0), with_offset, key=_error)

    def _shares(self, blocks: Blocks, target: np.ndarray, slopes: np.ndarray | float) -> list[np.ndarray]:
        """Of a target that is their sum. The first has its level."""
        first, *designs = self._designs(blocks)
        designs = [np.vstack([np.ones(len(target)), first]), *designs]
        found = self._solved(np.vstack(designs) * slopes, target * slopes)
        ends = np.cumsum(list(map(len, designs)))[:-1]
        return [own @ design for own, design in zip(np.split(found, ends), designs, strict=True)]

    @np.errstate(all="ignore")
    def _fitted(self, trial: _Trial) -> Separation | None:
        """None if too few rows say anything of some part."""
        y, (error, blocks, offset, factors) = self._y - (trial.offset or 0), trial
        if offset is None:
            shares = self._shares(blocks, y, 1.0)
            pairs = zip(blocks, shares, strict=True)
            return Separation([Part(block, y - sum(shares) + own, self._weights) for block, own in pairs], None)
        if factors is None:
            factors = list(np.exp(self._shares(blocks, np.log(np.abs(y) + 1e-300), np.abs(y))))
            factors[0] *= np.sign(y[np.argmax(np.abs(y * self._weights))])
        sizes = [np.median(np.abs(factor)) or 1.0 for factor in factors[1:]]
        factors = [factors[0] * math.prod(sizes), *map(np.divide, factors[1:], sizes, strict=True)]
        # A polynomial may run wild on rows that had no weight; and where the others are zero, y says nothing of one.
        is_sound, parts = ((np.prod(factors, axis=0) - y) * self._weights) ** 2 <= _WILD * error * len(y), []
        for i, block in enumerate(blocks):
            rest = np.where(is_sound, _others(factors, i), 0)
            kept = np.abs(rest * self._weights) > _LEAST_WEIGHT * np.quantile(np.abs(rest * self._weights), 0.9)
            parts.append(Part(block, np.where(kept, y / rest, 0), np.where(kept, np.abs(rest) * self._weights, 0)))
        return Separation(parts, offset) if all(np.mean(part.weights > 0) > 0.25 for part in parts) else None


def _others(factors: list[np.ndarray], i: int) -> np.ndarray:
    return np.prod([factor for j, factor in enumerate(factors) if j != i], axis=0)


def _error(trial: _Trial) -> float:
    return trial.error


def _on_unit_scale(x: np.ndarray) -> np.ndarray:
    """Powers and poles at zero are smoother in a root of x."""
    x = np.cbrt(x) if x.min() > 0 else x
    return 2 * (x - x.min()) / np.ptp(x) - 1


@cache
def _exponents(width: int, degree: int) -> np.ndarray:
    """(columns, terms), without the constant."""
    choices = itertools.combinations_with_replacement(range(width + 1), degree)
    return np.array([[choice.count(i) for i in range(width)] for choice in choices])[:-1].T
