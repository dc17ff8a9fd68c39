"""The weights that small trees had when fitted alone, as starts for the trees that contain them."""

import numpy as np

from ..._core.programs import Programs
from ..._generation.forest import Alphabet


def _keys(rows: np.ndarray) -> np.ndarray:
    """Each row as one value that can be sorted."""
    return np.ascontiguousarray(rows, np.int16).view(f"V{2 * rows.shape[1]}")[:, 0]


class SubtreeFits:
    def __init__(self, alphabet: Alphabet) -> None:
        self._alphabet = alphabet
        self.by_size: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # trees in the order of their keys, and weights

    def record(self, rows: np.ndarray, weights: np.ndarray) -> None:
        """`weights` go by vertex, depth first. Any beyond the tree's own are ignored."""
        size = rows.shape[1]
        width = size * int(self._alphabet.n_params.max())
        weights = np.pad(weights[:, :width], [(0, 0), (0, max(width - weights.shape[1], 0))])
        known_rows, known_weights = self.by_size.get(size, (rows[:0], weights[:0]))
        if len(rows):
            rows, weights = np.vstack([known_rows, rows]), np.vstack([known_weights, weights])
            order = np.argsort(_keys(rows))
            self.by_size[size] = rows[order], weights[order]

    def starts(self, rows: np.ndarray, programs: Programs) -> np.ndarray:
        """The programs' values, with those of each child of the root filled in, where that child has been fitted."""
        values, counts = programs.values.copy(), self._alphabet.n_params[rows]
        # The first child ends where the walk has no vertex left to visit but the second.
        first_size = np.argmax(np.cumsum(self._alphabet.arity[rows[:, 1:]] - 1, axis=1) < 0, axis=1) + 1
        for size, (known_rows, known_weights) in self.by_size.items():
            for begin, matches in ((1, first_size), (rows.shape[1] - size, rows.shape[1] - 1 - first_size)):
                if not len(heirs := np.flatnonzero(matches == size)):
                    continue
                children, known = _keys(rows[heirs, begin : begin + size]), _keys(known_rows)
                places = np.searchsorted(known, children) % len(known)
                owned = counts[heirs, begin : begin + size].sum(axis=1) * (known[places] == children)
                heir, weight = np.nonzero(np.arange(known_weights.shape[1]) < owned[:, None])
                offsets = counts[heirs, :begin].sum(axis=1)
                values[heirs[heir], offsets[heir] + weight] = known_weights[places[heir], weight]
        return values
