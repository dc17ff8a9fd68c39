"""Which of many columns a search should work with: those that add something to what it has."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.polynomial.legendre import legvander

from .._core.data import Dataset

_DEGREE = 6
_ENTRIES = 2e7  # columns × rows, of which a screening looks at no more
_BLOCK = 256  # columns at a time, which bounds the memory
# Beside ln(columns), in nats: what chance gives a column as a straight line, a curve and a factor, with a margin.
_LINE_NATS, _CURVE_NATS, _FACTOR_NATS = 3.0, 11.0, 5.5


def rows_for_screening(table: Dataset) -> Dataset:
    return table.sample(int(np.clip(_ENTRIES / len(table.columns), 1024, 8192)))


def _ranks(values: np.ndarray) -> np.ndarray:
    """From −1 to 1, and equal for equal values."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / len(values) - 1


def _unit(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=-1, keepdims=True)
    centred = centred / np.maximum(np.abs(centred).max(axis=-1, keepdims=True), 1e-300)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-300)


class ColumnScreen:
    def __init__(self, columns: np.ndarray) -> None:
        self._columns, self._ranks = columns, np.array(list(map(_ranks, columns)), np.float32)

    def first_choice(self, y: np.ndarray, required: Iterable[int], count: int) -> list[int]:
        """With no formula yet. At least one is chosen."""
        # Ranks make a product of powers nearly a sum, and tame wild rows. Plain values keep a sum exact.
        chosen = self.added(_ranks(y), np.zeros((0, len(y))), sorted(required), count, at_least=1)
        return self.added(y, self._curves(chosen).reshape(-1, len(y)), chosen, count - len(chosen))

    def added(
        self, residuals: np.ndarray, slopes: np.ndarray, chosen: list[int], count: int, at_least: int = 0
    ) -> list[int]:
        """`chosen`, and up to `count` more that explain what a formula with these slopes leaves of y."""
        chosen, spanned = list(chosen), [np.ones(len(residuals)), *_unit(slopes)]
        for _ in range(min(count, len(self._columns) - len(chosen))):
            left, singular, _ = np.linalg.svd(np.array(spanned).T, full_matrices=False)
            basis = left[:, singular > 1e-9 * singular[0]]
            if 2 * basis.shape[1] > len(residuals) and len(chosen) >= at_least:
                break
            rest = _unit(residuals - basis @ (basis.T @ residuals))
            factors = self._ranks[chosen[:8]]
            blocks = (slice(i, i + _BLOCK) for i in range(0, len(self._columns), _BLOCK))
            gains = np.hstack([self._gains(block, rest, basis, factors) for block in blocks])
            gains[:, chosen] = -np.inf
            way, best = np.unravel_index(np.argmax(gains), gains.shape)
            if gains[way, best] < math.log(len(self._columns)) and len(chosen) >= at_least:
                break
            chosen.append(int(best))
            spanned += [
                *self._curves([int(best)])[0, : 1 if way == 0 else None],
                *_unit(factors * self._ranks[best])[: 8 * (way == 3)],
            ]
        return chosen

    def _curves(self, some: slice | list[int]) -> np.ndarray:
        """(columns, functions, rows): the column itself, and then polynomials of its ranks."""
        curves = legvander(self._ranks[some], _DEGREE).astype(float).swapaxes(1, 2)
        curves[:, 0] = self._columns[some]
        return _unit(curves)

    def _gains(self, block: slice, rest: np.ndarray, basis: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(ways, columns), in nats: as a line, as a curve, in the size of the rest, and times a chosen column."""
        curves, spare = self._curves(block), len(rest) - basis.shape[1]
        sizes = curves[:, 1:3] @ _unit(_ranks(np.abs(rest)))
        products = self._ranks[block] @ (factors * rest).T / np.sqrt(self._ranks[block] ** 2 @ (factors**2).T + 1e-30)
        curves -= curves @ basis @ basis.T
        gram, overlaps = curves @ curves.swapaxes(1, 2) + 1e-10 * np.eye(_DEGREE + 1), curves @ rest
        curved = np.sum(overlaps * np.linalg.solve(gram, overlaps[..., None])[..., 0], axis=1)
        shares = [
            overlaps[:, 0] ** 2 / gram[:, 0, 0],
            curved,
            np.sum(sizes**2, axis=1),
            np.max(products**2, axis=1, initial=0),
        ]
        lost = np.array([0, _DEGREE, 1, 0])[:, None]
        prices = np.array([_LINE_NATS, _CURVE_NATS, _FACTOR_NATS + 2, _FACTOR_NATS])[:, None]
        return -np.maximum(spare - lost - 1, 0) / 2 * np.log1p(-np.minimum(shares, 1 - 1e-12)) - prices
