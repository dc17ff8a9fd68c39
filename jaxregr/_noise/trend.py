"""How the size of noise changes along columns, where it does not follow y."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.data import Dataset

_KNOTS = 9  # quantiles of a column
_LEAST_ROWS = 30  # with fewer, the noise could shrink onto rows that a formula passes through
_LEAST_CORRELATION = 3.5  # of a column with the errors' sizes, in standard errors
_MOST_COLUMNS = 4
_MOST_SLOPE = 12.0
_STEPS = 8


@dataclass(frozen=True)
class Trend:
    """The logarithm of the size is linear in each column's rank, so neither units nor a few far rows matter. Beyond
    the data it stays as at their ends."""

    names: tuple[str, ...]
    knots: tuple[float, ...]  # of each column in turn
    slopes: tuple[float, ...]  # over a column's whole range

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(map(str, self.names)))  # "inf" and "nan" are loaded as numbers

    @classmethod
    def shown_by(cls, data: Dataset, errors: np.ndarray) -> Trend | None:
        if len(data) < _LEAST_ROWS or not np.isfinite(errors).all():
            return None
        knots = np.quantile(data.columns, np.linspace(0, 1, _KNOTS), axis=1).T
        ranks, sizes = (
            np.array(list(map(_rank, data.columns, knots, strict=True))),
            np.argsort(np.argsort(np.abs(errors))),
        )
        ranks -= ranks.mean(axis=1, keepdims=True)
        if not (chosen := _telling(ranks, sizes - sizes.mean())):
            return None
        logs = np.log(np.abs(errors) + 1e-2 * np.quantile(np.abs(errors), 0.25) + 1e-300)
        flat = cls(tuple(data.names[i] for i in chosen), tuple(knots[chosen].ravel().tolist()), (0.0,) * len(chosen))
        return flat._moved(np.linalg.lstsq(ranks[chosen].T, logs)[0])

    def _ranks(self, names: list[str], columns: np.ndarray) -> np.ndarray:
        own = columns[list(map(names.index, self.names))]
        return np.array(list(map(_rank, own, np.reshape(self.knots, (-1, _KNOTS)), strict=True)))

    def _moved(self, step: np.ndarray) -> Trend:
        return replace(self, slopes=tuple(np.clip(self.slopes + step, -_MOST_SLOPE, _MOST_SLOPE).tolist()))

    def factors(self, names: list[str], columns: np.ndarray) -> np.ndarray:
        return np.exp(self.slopes @ self._ranks(names, columns))

    def refitted(self, data: Dataset, squares: np.ndarray, expected: np.ndarray | float) -> Trend:
        """By Fisher scoring, to the `squares` of errors in units of their present sizes."""
        if len(data) < _LEAST_ROWS:
            return self
        design = np.vstack([np.ones(len(data)), self._ranks(data.names, data.columns)])
        solver, total = np.linalg.pinv(design.T), np.zeros(len(design))
        for _ in range(_STEPS):
            excess = np.nan_to_num(squares * np.exp(-2 * total @ design) - expected) / np.mean(expected)
            total += np.clip(solver @ excess / 2, -1, 1)
        return self._moved(total[1:])

    def __str__(self) -> str:
        ways = (
            f"{'growing' if slope > 0 else 'shrinking'} {np.exp(abs(slope)):.3g}-fold along {name}"
            for name, slope in zip(self.names, self.slopes, strict=True)
        )
        return " and ".join(ways)


def _telling(ranks: np.ndarray, sizes: np.ndarray) -> list[int]:
    """One at a time, by what the earlier ones leave, so that a column's proxy does not join it."""
    chosen, least = list[int](), 1e-3 * np.linalg.norm(ranks, axis=1) + 1e-300
    while len(chosen) < _MOST_COLUMNS:
        lengths = np.linalg.norm(ranks, axis=1) + least
        strengths = np.abs(ranks @ sizes) / lengths
        if strengths[best := int(strengths.argmax())] <= _LEAST_CORRELATION * sizes.std():
            break
        chosen, direction = [*chosen, best], ranks[best] / np.linalg.norm(ranks[best])
        ranks = ranks - np.outer(ranks @ direction, direction)
    return sorted(chosen)


def _rank(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """From −½ to ½. A value that several knots share has the mean of their ranks."""
    values, positions, counts = np.unique(knots, return_inverse=True, return_counts=True)
    return np.interp(column, values, np.bincount(positions, np.linspace(-0.5, 0.5, _KNOTS)) / counts)
