"""Which fits are on or near the front of size, parameters and loss."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np


class Entries(NamedTuple):
    size: np.ndarray
    n_params: np.ndarray
    loss: np.ndarray
    # Nested functions mimic anything in few nodes. They would crowd out the plain formulas that are most often the
    # road to a law, so a plain one can be beaten only by another.
    plain: np.ndarray


def skyline(entries: Entries, depth: int, rivals: np.ndarray | None = None, start: int = 0) -> np.ndarray:
    """Which entries, from `start` on, have fewer than `depth` of the `rivals` (by default, all) ahead of them in
    every respect."""
    order = np.lexsort((entries.n_params, entries.size, entries.loss))
    order = order[np.isfinite(entries.loss[order])]
    size, n_params, _, plain = (field[order] for field in entries)
    counts, kept = True if rivals is None else rivals[order], np.zeros(len(entries.loss), bool)
    _, firsts, groups = np.unique(size + 1j * (2 * n_params + plain), return_index=True, return_inverse=True)
    for group in np.unique(groups[order >= start]):
        first = firsts[group]
        ahead = np.flatnonzero(counts & (size <= size[first]) & (n_params <= n_params[first]) & (plain >= plain[first]))
        end = ahead[depth - 1] + 1 if len(ahead) >= depth else len(order)
        kept[order[:end][groups[:end] == group]] = True
    return kept[start:]


def frontier[T](items: Iterable[T], place: Callable[[T], tuple[float, float]]) -> list[T]:
    """Those that no other matches in both complexity and loss, simplest first."""
    found: list[T] = []
    for item in sorted(items, key=place):
        if not found or place(item)[1] < place(found[-1])[1]:
            found.append(item)
    return found
