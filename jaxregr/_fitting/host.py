"""QR factorisations by NumPy, for single fits: there a compilation would take far longer than the fit."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._core.arrays import Array

_CACHE_ENTRIES = 40_000


def powers_of_two(sizes: Array) -> Array:
    """The next below each size, or 1 for zero; in NumPy or JAX. Dividing by them is exact."""
    kind = np.finfo(sizes.dtype)
    exponent_only = (sizes.view(f"int{kind.bits}") >> kind.nmant << kind.nmant).view(sizes.dtype)
    return sizes.__array_namespace__().where(exponent_only > 0, exponent_only, 1)


def power_of_two_sizes(columns: np.ndarray) -> np.ndarray:
    """For (columns, rows)."""
    return powers_of_two(np.maximum(columns.max(axis=1), -columns.min(axis=1)))


def row_blocks(n_columns: int, rows: int) -> Iterator[slice]:
    """Runs of rows that fit in cache."""
    step = max(8 * n_columns, _CACHE_ENTRIES // n_columns)
    return (slice(begin, begin + step) for begin in range(0, rows, step))


def triangle_of_blocks(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The square R of (columns, rows) blocks that follow each other."""
    parts = list(map(_triangle, blocks))
    return parts[0] if len(parts) == 1 else host_triangle(np.vstack(parts).T)


def _triangle(block: np.ndarray) -> np.ndarray:
    n, rows = block.shape
    upper, index = np.zeros((n, n)), np.arange(n)
    upper[:rows] = np.linalg.qr(block.T, mode="raw")[0].T[:n]  # mode="r" takes twice as long on a small block
    upper[index[:, None] > index] = 0
    return upper


def host_triangle(columns: np.ndarray) -> np.ndarray:
    return triangle_of_blocks(columns[:, block] for block in row_blocks(*columns.shape))
