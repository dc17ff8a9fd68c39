"""Checks of single arguments, whose errors name the argument."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def numbers(values: Any, label: str, copy: bool = True) -> np.ndarray:
    """In float64; missing values become NaN. A copy has each column contiguous."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{label} is a sparse matrix; pass {label}.toarray()")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cMm":
            raise TypeError(f"it holds {array.dtype} values")
        if array.dtype == object and hasattr(values, "to_numpy"):
            array = values.to_numpy(np.float64, na_value=np.nan)
        array = np.array(array, np.float64, copy=copy or None, order="F" if copy else "K")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{label} must hold real numbers: {error}") from None
    return np.where(np.ma.getmaskarray(values), np.nan, array) if np.ma.is_masked(values) else array


def require_finite(values: np.ndarray, label: str, advice: str = "") -> None:
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        raise ValueError(f"{label} is {values[row]} at row {row}{advice}")


def require_count(value: Any, label: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{label} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{label} must be at least {least}, not {value}")
    return int(value)


def require_between(value: Any, label: str, low: float, high: float) -> float:
    if not isinstance(value, Real) or not low < float(value) < high:
        raise ValueError(f"{label} must be a number above {low} and below {high}, not {value!r}")
    return float(value)
