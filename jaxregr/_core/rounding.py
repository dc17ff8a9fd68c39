"""The noise that y has from the way it was written down, row by row."""

import math

import numpy as np

_SAMPLE = 10_000
_MOST_DIGITS = 11


def root_mean_square(values: np.ndarray) -> float:
    """Without overflow."""
    size = float(np.abs(values).max(initial=0))
    return size * math.sqrt(np.mean((values / size) ** 2)) if 0 < size < math.inf else size


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Of length one, or zero where that cannot be."""
    rows = rows / np.abs(rows).max(axis=-1, keepdims=True)
    return np.nan_to_num(rows / np.linalg.norm(rows, axis=-1, keepdims=True))


def weighted_squares(values: np.ndarray, weights: np.ndarray) -> float:
    """Summed, about the level that fits best. The weights multiply the errors."""
    level = np.average(values, weights=(weights / weights.max()) ** 2)
    return float(np.sum(((values - level) * weights) ** 2))


def _is_whole(values: np.ndarray) -> bool:
    return bool(np.all(np.abs(values - np.round(values)) < 1e-4))


def _decimal_step(y: np.ndarray) -> float:
    """The last decimal place in use, or zero if y was not rounded to one."""
    for decimals in range(_MOST_DIGITS + 1):
        steps = y[:_SAMPLE] * 10.0**decimals
        if np.abs(steps).max() >= 10.0**_MOST_DIGITS:
            break
        if _is_whole(steps) and np.all((np.round(steps) != 0) | (steps == 0)):
            return 10.0**-decimals
    return 0.0


def _significant_steps(y: np.ndarray) -> tuple[int, np.ndarray]:
    """The number of significant digits in use, and each row's last; zeros if y was not rounded so."""
    leading = 10.0 ** np.floor(np.log10(np.maximum(np.abs(y), 1e-290)) + 1e-12)
    for digits in range(1, _MOST_DIGITS):
        if _is_whole(y[:_SAMPLE] / leading[:_SAMPLE] * 10.0 ** (digits - 1)):
            return digits, leading * 10.0 ** (1 - digits)
    return 0, np.zeros(len(y))


def rounding_of(y: np.ndarray) -> np.ndarray:
    """The error within which a formula is exact. Short numbers, such as counts, may well have none."""
    sample = y[:_SAMPLE]
    sizes = np.abs(y) + (np.quantile(np.abs(sample[sample != 0]), 0.05) if sample.any() else 1.0)
    spread = root_mean_square(sample - np.median(sample))
    error = 1e-10 * np.minimum(sizes, spread) + 4e-15 * sizes
    with np.errstate(over="ignore"):
        if np.all(y.astype(np.float32) == y) and np.any(np.frexp(y)[0] * 2**20 % 1):
            error = np.maximum(error, 6e-8 * sizes)
    # Decimals that are long enough are a measurement cut short.
    step, (digits, steps) = _decimal_step(y), _significant_steps(y)
    if step < 1 and spread > 1e3 * step:
        error = np.maximum(error, np.maximum(step, steps * (digits >= 5)) / 3)
    return error


def steps_of(y: np.ndarray) -> np.ndarray:
    """Each row's last digit."""
    digits, steps = _significant_steps(y)
    return np.maximum(_decimal_step(y), steps * (digits >= 2))


def resolution_of(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The least noise that a formula which is not exact may claim, or it could gain without limit on a few values."""
    steps = steps_of(y)
    values, positions, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(values) > 1:
        # The end of a scale, and any value that rows pile up on, stands for all that is nearer to it than to the next.
        gaps = np.minimum(np.diff(values, prepend=-np.inf), np.diff(values, append=np.inf))
        piled = (values == 0) | ((values == 1) & (values[-1] == 1))
        for i in np.flatnonzero(counts >= max(3, len(y) / 20)):
            piled[i] |= np.ptp(columns[:, positions == i], axis=1).any()
        steps = np.maximum(steps, np.where(piled, gaps, 0)[positions])
    return steps / math.sqrt(12)
