"""Functions of y that may be a plain sum of terms when y is not."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.expression import Expr, substitute
from .._core.parser import parse

_STEP = 1e-6


class Transform(NamedTuple):
    """y is `inverse` of a sum s. Near y, an error in `forward(y)` is `slope(y)` times the error in y."""

    inverse: str
    forward: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]
    applies: Callable[[np.ndarray], bool]

    def target(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The sum's values and their weights, which are zero on rows where it has none; None if it does not apply."""
        with np.errstate(all="ignore"):
            target, weights = self.forward(y), weights / np.abs(self.slope(y))
        usable = np.isfinite(target) & np.isfinite(weights)
        if not self.applies(y) or usable.mean() < 0.8:
            return None
        return np.where(usable, target, 0), np.where(usable, weights, 0)

    def about(self, fitted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The same to first order about a good fit, where noise cannot bias the values and their weights."""

        def linearised(_: np.ndarray) -> np.ndarray:
            return (level := self.forward(fitted)) + (self.forward(fitted + _STEP * (y - fitted)) - level) / _STEP

        return self._replace(forward=linearised).target(fitted, weights)

    def undone(self, total: Expr) -> Expr:
        return substitute(parse(self.inverse, ["s"]), [total])


def _one_sign(y: np.ndarray) -> bool:
    return bool(np.mean(y > 0) > 0.9)


IDENTITY = Transform("s", lambda y: y, np.ones_like, lambda y: True)
SQUARE = Transform("sqrt(s)", np.square, lambda y: 2 * (np.abs(y) + 0.05 * y.std()), _one_sign)
ROOT = Transform("s**2", np.sqrt, lambda y: y**-0.5 / 2, _one_sign)
RECIPROCAL = Transform("1/s", np.reciprocal, lambda y: y**-2, lambda y: True)
INVERSE_SQUARE = Transform("1/sqrt(s)", lambda y: y**-2, lambda y: 2 * y**-3, _one_sign)
LOGARITHM = Transform("exp(s)", np.log, np.reciprocal, _one_sign)
EXPONENTIAL = Transform("log(s)", np.exp, np.exp, lambda y: bool(np.abs(y).max() < 80))
SINE = Transform("arcsin(s)", np.sin, lambda y: np.abs(np.cos(y)) + 0.05, lambda y: bool(np.abs(y).max() < 1.6))
COSINE = Transform(
    "arccos(s)", np.cos, lambda y: np.abs(np.sin(y)) + 0.05, lambda y: bool(np.all(np.abs(y - 1.57) < 1.6))
)
