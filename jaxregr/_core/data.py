"""A training set, held as float64 columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .groups import Groups
from .names import Variables
from .neighbours import nearest_rows
from .rounding import resolution_of, rounding_of, steps_of


@dataclass(frozen=True, eq=False)
class Dataset:
    columns: np.ndarray  # (variables, rows)
    y: np.ndarray
    sigma: np.ndarray | None  # (rows,), or the Cholesky factor of a covariance matrix
    variables: Variables  # identifier -> column name or position
    layout: str  # how X came, and so how a user's function expects it: "vector", "matrix" or "named"
    relative: bool = False  # sigma is known only up to a factor, as when it comes from weights
    trials: np.ndarray | None = None  # of which y is the share that succeeded
    positions: np.ndarray | None = None  # of the rows among those that were passed, if some were left out
    groups: Groups | None = None
    sigma_x: np.ndarray | None = None  # like the columns
    scatter: bool = False  # y has noise beyond its sigma
    blur: np.ndarray | None = None  # the noise in y that one formula's slope makes of sigma_x
    target: str = "y"  # its name

    def __len__(self) -> int:
        return len(self.y)

    @property
    def names(self) -> list[str]:
        return list(self.variables)

    @property
    def n_groups(self) -> int:
        return len(self.groups.labels) if self.groups else 1

    @property
    def noise_is_known(self) -> bool:
        return self.sigma is not None and not self.relative

    @property
    def has_more_noise(self) -> bool:
        """Than sigma gives, by the user's own account."""
        return self.scatter or self.sigma_x is not None or self.blur is not None

    @property
    def is_correlated(self) -> bool:
        return self.sigma is not None and self.sigma.ndim == 2

    @property
    def row_numbers(self) -> np.ndarray:
        return np.arange(len(self)) if self.positions is None else self.positions

    def rows(self, chosen: np.ndarray | slice) -> Dataset:
        arrays = {name: getattr(self, name) for name in ("columns", "y", "sigma", "trials", "sigma_x", "blur")}
        taken = {name: values[..., chosen] for name, values in arrays.items() if values is not None}
        if self.sigma is not None and self.is_correlated:
            taken["sigma"] = self.sigma[chosen]
        return replace(self, positions=None, groups=self.groups and self.groups.rows(chosen), **taken)

    def of_groups(self, chosen: np.ndarray) -> Dataset:
        assert self.groups
        rows = self.rows(kept := np.isin(self.groups.codes, chosen))
        return replace(rows, groups=self.groups.rows(kept).without_empty())

    def with_columns(self, chosen: Sequence[int] | None) -> Dataset:
        if chosen is None:
            return self
        variables, sigma_x = list(self.variables.items()), None if self.sigma_x is None else self.sigma_x[list(chosen)]
        columns = self.columns[list(chosen)]
        return replace(self, columns=columns, variables=dict(variables[i] for i in chosen), sigma_x=sigma_x)

    def sample(self, count: int) -> Dataset:
        """At most so many rows, in their order, and the same ones each time."""
        if len(self) <= count:
            return self
        return self.rows(np.sort(np.random.default_rng(0).choice(len(self), count, replace=False)))

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Rows of `values` in units of their noise."""
        if self.sigma is None:
            return values
        if self.sigma.ndim == 1:
            return (values.T / self.sigma).T
        from scipy.linalg import solve_triangular  # slow to import

        return solve_triangular(self.sigma, values, lower=True, check_finite=False)

    def residuals(self, prediction: np.ndarray) -> np.ndarray:
        """In units of their noise."""
        return self.whiten(self.y - prediction)

    def sse(self, prediction: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            total = float(np.sum(self.residuals(prediction) ** 2))
        return total if np.isfinite(total) else np.inf

    def as_given(self, columns: Sequence[Any], stack: Any = np.stack) -> Any:
        """Columns in the form in which X came."""
        if self.layout == "named":
            return dict(zip(self.variables.values(), columns, strict=True))
        return columns[0] if self.layout == "vector" else stack(list(columns), -1)

    def with_noise(self, sigma: np.ndarray, known: bool) -> Dataset:
        return self._sharing_caches(replace(self, sigma=sigma, relative=not known, blur=None))

    def blurred(self, y: np.ndarray, blur: np.ndarray) -> Dataset:
        """With a y that has been corrected, and keeps the rounding that it was written with."""
        self.resolution_at(y)
        return self._sharing_caches(replace(self, y=y, blur=blur, sigma_x=None))

    def _sharing_caches(self, other: Dataset) -> Dataset:
        vars(other).update({name: vars(self)[name] for name in _OF_X_AND_Y if name in vars(self)})
        return other

    @cached_property
    def rounding(self) -> np.ndarray:
        return rounding_of(self.y)

    @cached_property
    def resolution(self) -> np.ndarray:
        return np.maximum(resolution_of(self.columns, self.y), self.rounding)

    def resolution_at(self, prediction: np.ndarray) -> np.ndarray:
        """A value that rows pile up on stands only for what is near it. From further off it may be an error code."""
        near = np.abs(self.y - prediction) <= 3**0.5 * self.resolution
        return np.where(near, self.resolution, self._usual_resolution)

    @cached_property
    def _usual_resolution(self) -> np.ndarray:
        return np.maximum(steps_of(self.y) / 12**0.5, self.rounding)

    @cached_property
    def neighbours(self) -> np.ndarray:
        return nearest_rows(self.columns, 4)

    def is_matched_by(self, prediction: np.ndarray) -> bool:
        """Whether every row is fitted to about its own rounding, and to its sigma."""
        allowed = self.rounding
        if self.sigma is not None and self.noise_is_known and not self.is_correlated:
            allowed = np.fmin(allowed, self.sigma)
        with np.errstate(all="ignore"):
            return bool(np.mean(((self.y - prediction) / allowed) ** 2) <= 1)


_OF_X_AND_Y = ("rounding", "resolution", "_usual_resolution", "neighbours")
