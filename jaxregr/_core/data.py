"""What users pass as X, y and sigma, checked and held as float64 columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .checks import numbers, require_finite
from .names import Variables, identifiers


@dataclass(frozen=True, eq=False)
class Dataset:
    columns: np.ndarray  # (variables, rows)
    y: np.ndarray
    sigma: np.ndarray | None  # (rows,), or the Cholesky factor of a covariance matrix
    variables: Variables  # identifier -> column name or position
    layout: str  # how X came, and so how a user's function expects it: "vector", "matrix" or "named"
    relative: bool = False  # sigma is known only up to a factor, as when it comes from weights

    def __len__(self) -> int:
        return len(self.y)

    @property
    def names(self) -> list[str]:
        return list(self.variables)

    @property
    def noise_is_known(self) -> bool:
        return self.sigma is not None and not self.relative

    def rows(self, chosen: np.ndarray | slice) -> "Dataset":
        sigma = None if self.sigma is None else self.sigma[chosen]
        return replace(self, columns=self.columns[:, chosen], y=self.y[chosen], sigma=sigma)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Rows of `values` in units of their noise."""
        if self.sigma is None:
            return values
        if self.sigma.ndim == 1:
            return (values.T / self.sigma).T
        from scipy.linalg import solve_triangular  # slow to import

        return solve_triangular(self.sigma, values, lower=True, check_finite=False)

    def sse(self, prediction: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            total = float(np.sum(self.whiten(self.y - prediction) ** 2))
        return total if np.isfinite(total) else np.inf

    def as_given(self, columns: Sequence[Any], stack: Any = np.stack) -> Any:
        """Columns in the form in which X came."""
        if self.layout == "named":
            return dict(zip(self.variables.values(), columns, strict=True))
        return columns[0] if self.layout == "vector" else stack(list(columns), -1)

    @cached_property
    def rounding(self) -> float:
        """The noise that y has from its own rounding, below which fits cannot be told apart."""
        size = float(np.max(np.abs(self.y))) or 1.0
        y = self.y[:10_000] / size
        rms = float(np.sqrt(np.mean(y**2))) or 1.0
        floor = 1e-10 * float(np.std(y)) + 4e-15 * rms
        with np.errstate(over="ignore"):
            single = np.all(self.y.astype(np.float32) == self.y)
        # Short numbers, such as counts, are float32 values too, but they are exact.
        if single and np.any(np.frexp(self.y)[0] * 2**20 % 1):
            floor = max(floor, 6e-8 * rms)
        # So are decimals, unless they are long enough to be a measurement cut short.
        for decimals in range(12):
            steps = self.y[:10_000] * 10.0**decimals
            if 1 <= np.max(np.abs(steps)) < 1e11 and np.all(np.abs(steps - np.round(steps)) < 1e-4):
                return max(floor * size, 10.0**-decimals / 3 if decimals > 0 and np.std(steps) > 1e3 else 0)
        return floor * size


def prepare(X: Any, y: Any, sigma: Any = None, dropna: bool = False, covariance: bool = False) -> Dataset:
    """Check a training set. `covariance` lets sigma be a covariance matrix."""
    keys, columns, layout = _split(X)
    y = _vector(y, "y")
    if len(y) == 0:
        raise ValueError("X and y have no rows")
    if columns.shape[1] != len(y):
        raise ValueError(f"X has {columns.shape[1]} rows but y has {len(y)}")
    labelled = [*zip(_labels(keys, layout), columns, strict=True), ("y", y)]
    if sigma is not None:
        sigma = _sigma(sigma, len(y), covariance)
        labelled.append(("sigma", sigma if sigma.ndim == 1 else np.diag(sigma)))
    keep: Any = slice(None)
    if dropna:
        keep = np.all([np.isfinite(values) for _, values in labelled], axis=0)
        if not keep.any():
            raise ValueError("dropna=True leaves no rows: every row has a NaN or an infinity")
    else:
        for label, values in labelled:
            require_finite(values, label, "; pass dropna=True to leave such rows out")
    if sigma is not None:
        if len(bad := np.flatnonzero(labelled[-1][1] <= 0)):
            raise ValueError(f"sigma must be positive, but is {labelled[-1][1][bad[0]]} at row {bad[0]}")
        sigma = sigma[keep] if sigma.ndim == 1 else _cholesky(sigma[keep][:, keep])
    return Dataset(columns[:, keep], y[keep], sigma, identifiers(keys), layout)


def columns_for(X: Any, variables: Variables, used: set[int]) -> np.ndarray:
    """New rows for a fitted model, as (variables, rows). Named columns are matched by name."""
    if _is_named(X):
        keys = keys_in(X, variables, used)
        found = {i: _vector(X[key], f"column {key!r} of X") for i, key in keys.items()}
        rows = _common_length({keys[i]: values for i, values in found.items()} or {key: X[key] for key in X})
        return np.array([found.get(i, np.zeros(rows)) for i in range(len(variables))])
    array = numbers(X, "X", copy=False)
    if array.ndim < 2:
        array = array.reshape(-1, 1) if len(variables) == 1 else array.reshape(1, -1)
    if array.ndim != 2 or array.shape[1] != len(variables):
        raise ValueError(
            f"X must have {len(variables)} column(s) ({', '.join(variables)}), but has shape {np.shape(X)}"
        )
    return array.T


def keys_in(X: Any, variables: Variables, used: set[int]) -> dict[int, Hashable]:
    """For each variable in use, its key in X: the column's name, or else its identifier."""
    keys = {i: key if key in X else name for i, (name, key) in enumerate(variables.items()) if i in used}
    if missing := [list(variables.items())[i] for i, key in keys.items() if key not in X]:
        name, key = missing[0]
        raise ValueError(f"X has no column {key if isinstance(key, str) else name!r}; it has {list(X)}")
    return keys


def _is_named(X: Any) -> bool:
    return isinstance(X, Mapping) or hasattr(X, "columns")


def _vector(values: Any, label: str) -> np.ndarray:
    if values is None:
        raise TypeError(f"{label} is None")
    array = numbers(values, label)
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1):
        raise ValueError(f"{label} must be one column, but has shape {array.shape}")
    return array.reshape(-1)


def _common_length(columns: Mapping[Any, Any]) -> int:
    lengths = {key: np.size(values) for key, values in columns.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"the columns of X differ in length: {lengths}" if lengths else "X has no columns")
    return next(iter(lengths.values()))


def _split(X: Any) -> tuple[list[Hashable], np.ndarray, str]:
    if _is_named(X):
        keys = list(getattr(X, "columns", X))
        if repeated := [key for i, key in enumerate(keys) if key in keys[:i]]:
            raise ValueError(f"X has two columns named {repeated[0]!r}")
        columns = {key: _vector(X[key], f"column {key!r} of X") for key in keys}
        _common_length(columns)
        return keys, np.array(list(columns.values())), "named"
    array = numbers(X, "X")
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(f"X must have shape (rows,) or (rows, variables), not {array.shape}")
    if array.ndim == 1:
        return [0], array[None], "vector"
    return list(range(array.shape[1])), array.T, "matrix"


def _labels(keys: list[Hashable], layout: str) -> list[str]:
    return ["X"] if layout == "vector" else [f"column {key!r} of X" for key in keys]


def _sigma(sigma: Any, rows: int, covariance: bool) -> np.ndarray:
    array = numbers(sigma, "sigma")
    if array.shape == (rows, rows) and rows > 1:
        if not covariance:
            raise ValueError("sigma must give one standard deviation for each row: only single fits take a covariance")
        return array
    if array.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(f"sigma has shape {array.shape} but y has {rows} rows")
    return np.broadcast_to(array.reshape(-1), rows).copy()


def _cholesky(covariance: np.ndarray) -> np.ndarray:
    scale = np.sqrt(np.diag(covariance))
    if not np.all(np.abs(covariance - covariance.T) <= 1e-6 * np.outer(scale, scale)):
        raise ValueError("sigma, as a covariance matrix, must be finite and symmetric")
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise ValueError("sigma, as a covariance matrix, must be positive definite") from None
