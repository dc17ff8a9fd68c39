"""Checks what users pass as X, y and their errors, and makes a `Dataset` of it."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .checks import numbers, require_finite
from .data import Dataset
from .groups import Groups, is_named, keys_of
from .names import Variables, by_column, identifiers

type Inputs = Any  # X: an array of shape (rows,) or (rows, variables), a dict of columns, or a DataFrame

_MOST_BLURRED = 32


def prepare(
    X: Inputs,
    y: Inputs,
    sigma: ArrayLike | None = None,
    dropna: bool = False,
    covariance: bool = False,
    weights: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    ignorable: Callable[[str], bool] = lambda name: False,
    groups: Groups | None = None,
    sigma_x: Any = None,
    scatter: bool = False,
) -> Dataset:
    """Check a training set. `covariance` lets sigma be a covariance matrix.

    A named column that is not all finite numbers is left out if its identifier is `ignorable`.
    """
    variables, columns, layout = split_columns(X, "X", ignorable)
    target, y = named_column(y)
    if len(y) == 0:
        raise ValueError("X and y have no rows")
    if columns.shape[1] != len(y):
        raise ValueError(f"X has {columns.shape[1]} rows but y has {len(y)}")
    if sigma is not None and weights is not None:
        raise ValueError("give sigma or weights, not both")
    given = {"sigma": sigma, "weights": weights, "trials": trials}
    extras = {name: _per_row(values, name, len(y), covariance) for name, values in given.items() if values is not None}
    per_row = {name: values if values.ndim == 1 else np.diag(values) for name, values in extras.items()}
    wanted = np.all([np.ones(len(y), bool), *(per_row[name] != 0 for name in per_row if name != "sigma")], axis=0)
    labelled = [*zip(_labels(list(variables.values()), layout), columns, strict=True), ("y", y), *per_row.items()]
    if groups and len(groups.codes) != len(y):
        raise ValueError(f"groups has {len(groups.codes)} labels but y has {len(y)} rows")
    if groups:
        origin = f" in {', '.join(map(repr, groups.keys))}" * bool(groups.keys)
        labelled.append((f"the group{origin}", np.where(groups.codes < 0, np.nan, 0)))
    errors = None if sigma_x is None else _errors_of_x(sigma_x, variables, len(y))
    labelled += [] if errors is None else [("sigma_x", errors.sum(axis=0))]
    for label, values in labelled:
        if dropna:
            wanted &= np.isfinite(values)
        elif not np.isfinite(values).all():
            require_finite(np.where(wanted, values, 0), label, "; pass dropna=True to leave such rows out")
    for name, values in per_row.items():
        if len(bad := np.flatnonzero(wanted & (values <= 0))):
            raise ValueError(f"{name} must be positive, but is {values[bad[0]]} at row {bad[0]}")
    if not wanted.any():
        raise ValueError("no rows are left: every one has a NaN, an infinity, or a weight or trials of zero")
    kept = None if wanted.all() else np.flatnonzero(wanted)
    keep = slice(None) if kept is None else kept
    chosen = {
        name: _cholesky(values[keep][:, keep]) if values.ndim == 2 else values[keep] for name, values in extras.items()
    }
    noise = chosen["weights"] ** -0.5 if "weights" in chosen else chosen.get("sigma")
    data = Dataset(
        columns[:, keep],
        y[keep],
        noise,
        variables,
        layout,
        "weights" in chosen,
        chosen.get("trials"),
        kept,
        target=target,
    )
    if not groups and errors is None and not scatter:
        return data
    if data.is_correlated:
        raise ValueError("sigma cannot be a covariance matrix beside groups, sigma_x or scatter")
    data = replace(data, groups=groups and groups.rows(keep).without_empty(), scatter=bool(scatter))
    if errors is None:
        return data
    # The true x are inferred from all the columns, and one that a formula does not use may well be y itself.
    used = [i for i, name in enumerate(variables) if not ignorable(name)] if layout == "named" else []
    errors = errors[:, keep] * (np.ptp(data.columns, axis=1) > 0)[:, None]
    return replace(data, sigma_x=errors if errors[used or slice(None)].any() else None).with_columns(used or None)


def split_targets(y: Any) -> list[Any]:
    """Each column of y, with its name if it has one."""
    if is_named(y):
        keys = keys_of(y)
        if len(set(keys)) < len(keys):
            raise ValueError(f"y has two columns named {Counter(keys).most_common(1)[0][0]!r}")
        return [{key: y[key]} for key in keys] or [y]
    return list(numbers(y, "y").T) if np.ndim(y) == 2 and np.shape(y)[1] > 1 else [y]


def named_column(values: Any, label: str = "y") -> tuple[str, np.ndarray]:
    """The name that it came with, or else the label."""
    name = getattr(values, "name", None)
    if is_named(values):
        if len(keys := keys_of(values)) != 1:
            raise ValueError(f"{label} must be one column, but has {len(keys)}")
        name, values = keys[0], values[keys[0]]
    return name if isinstance(name, str) and name.strip() else label, _vector(values, label)


def _errors_of_x(given: Any, variables: Variables, rows: int) -> np.ndarray:
    errors = np.zeros((len(variables), rows))
    if is_named(given):
        given = {key: given[key] for key in keys_of(given)}
    elif len(variables) == 1 or np.ndim(given) == 0:
        given = [given] * len(variables)
    elif np.shape(given) in ((len(variables),), (rows, len(variables))):
        given = list(numbers(given, "sigma_x").T)
    else:
        raise ValueError(
            f"sigma_x must be a dict by column, or have the shape of X or of one row, not {np.shape(given)}"
        )
    for i, values in by_column(given, variables, "sigma_x").items():
        errors[i] = _per_row(values, "sigma_x", rows, False)
    if (errors < 0).any():
        raise ValueError(f"sigma_x must not be negative, but is at row {np.argmax((errors < 0).any(axis=0))}")
    if errors.any(axis=1).sum() > _MOST_BLURRED:
        raise ValueError(f"sigma_x gives errors for {errors.any(axis=1).sum()} columns; the limit is {_MOST_BLURRED}")
    return errors


def columns_for(X: Inputs, variables: Variables, used: set[int]) -> np.ndarray:
    """New rows for a fitted model, as (variables, rows). Named columns are matched by name."""
    if is_named(X):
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


def keys_in(X: Inputs, variables: Variables, used: set[int]) -> dict[int, Hashable]:
    """For each variable in use, its key in X: the column's name, or else its identifier."""
    keys = {i: key if key in X else name for i, (name, key) in enumerate(variables.items()) if i in used}
    if missing := [list(variables.items())[i] for i, key in keys.items() if key not in X]:
        name, key = missing[0]
        raise ValueError(f"X has no column {key if isinstance(key, str) else name!r}; it has {list(X)}")
    return keys


def _vector(values: Any, label: str) -> np.ndarray:
    if values is None:
        raise TypeError(f"{label} is None")
    array = numbers(values, label)
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1):
        raise ValueError(f"{label} must be one column, but has shape {array.shape}")
    return array.reshape(-1)


def _common_length(columns: Mapping[Any, Any], label: str = "X") -> int:
    lengths = {key: np.size(values) for key, values in columns.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(
            f"the columns of {label} differ in length: {lengths}" if lengths else f"{label} has no columns"
        )
    return next(iter(lengths.values()))


def split_columns(
    X: Inputs, label: str, ignorable: Callable[[str], bool] = lambda name: False
) -> tuple[Variables, np.ndarray, str]:
    if is_named(X):
        keys = keys_of(X)
        if len(set(keys)) < len(keys):
            raise ValueError(f"{label} has two columns named {Counter(keys).most_common(1)[0][0]!r}")
        variables = identifiers(keys)
        variables = {
            name: key for name, key in variables.items() if not ignorable(name) or _is_clean(X[key])
        } or variables
        columns = {key: _vector(X[key], f"column {key!r} of {label}") for key in variables.values()}
        _common_length(columns, label)
        return variables, np.array(list(columns.values())), "named"
    array = numbers(X, label)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(f"{label} must have shape (rows,) or (rows, variables), not {array.shape}")
    unnamed = np.atleast_2d(array.T)
    return identifiers(list(range(len(unnamed)))), unnamed, "vector" if array.ndim == 1 else "matrix"


def _is_clean(column: Any) -> bool:
    try:
        return bool(np.isfinite(_vector(column, "it")).all())
    except TypeError, ValueError:
        return False


def _labels(keys: list[Hashable], layout: str) -> list[str]:
    return ["X"] if layout == "vector" else [f"column {key!r} of X" for key in keys]


def _per_row(values: Any, label: str, rows: int, covariance: bool) -> np.ndarray:
    array = numbers(values, label)
    if label == "sigma" and array.shape == (rows, rows) and rows > 1:
        if not covariance:
            raise ValueError("sigma must give one standard deviation for each row: only single fits take a covariance")
        return array
    if array.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(f"{label} has shape {array.shape} but y has {rows} rows")
    return np.broadcast_to(array.reshape(-1), rows).copy()


def _cholesky(covariance: np.ndarray) -> np.ndarray:
    scale = np.sqrt(np.diag(covariance))
    if not np.all(np.abs(covariance - covariance.T) <= 1e-6 * np.outer(scale, scale)):
        raise ValueError("sigma, as a covariance matrix, must be finite and symmetric")
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise ValueError("sigma, as a covariance matrix, must be positive definite") from None
