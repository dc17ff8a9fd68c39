"""Terms with constants inside, such as decays, peaks and waves, on grids of those constants that span the data.

A regression finds the grid points that are about right, and the nonlinear fitter does the rest.
"""

import math
from collections.abc import Sequence

import numpy as np

from .._core.expression import Expr, evaluate, substitute, with_values, without_names
from .._core.parser import parse
from .._core.vocabulary import Vocabulary
from .dictionary import Terms, join

DECAY, POWER, HYPERBOLA, WAVE = "exp(w*v)", "v**w", "1/(v + w)", "sin(w*v + u)"
LOCAL = ("exp(-(u*(v + w))**2)", "1/(1 + (u*(v + w))**2)", "1/(1 + exp(u*(v + w)))")
_PARAMETER_NATS = 5


def _grid(shape: str, low: float, span: float) -> np.ndarray:
    """(points, parameters in order of appearance)."""
    if shape == DECAY:
        return np.outer([1, -1], np.geomspace(0.3, 100, 64) / span).reshape(-1, 1)
    if shape == POWER:
        return np.arange(-3.9, 4, 0.2)[:, None]
    if shape == HYPERBOLA:
        gaps = span * np.geomspace(0.003, 10, 20)
        return -np.concatenate([low - gaps, low + span + gaps])[:, None]
    if shape == WAVE:
        cycles, phases = np.meshgrid(np.arange(0.5, 30, 0.125), np.arange(6) * math.pi / 6)
        return np.column_stack([math.tau * cycles.ravel() / span, phases.ravel()])
    return np.array(
        [
            (sharpness / span, -centre)
            for sharpness in np.geomspace(2, 70, 14)
            for centre in np.linspace(low, low + span, int(3.5 * sharpness))
        ]
    )


def allowed(shapes: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    return [shape for shape in shapes if not vocabulary.is_limited or vocabulary.may_allow(parse(shape, ["v"]))]


def on_grids(shapes: Sequence[str], leaves: Sequence[Expr], columns: np.ndarray) -> Terms:
    """Each shape of each variable."""

    def of_one(shape: str, leaf: Expr) -> Terms:
        template, x = parse(shape, ["v"]), evaluate(leaf, columns)
        grid = _grid(shape, x.min(), np.ptp(x) or 1)
        values = evaluate(template, x[None], grid.T[..., None])
        with np.errstate(all="ignore"):
            sizes = np.abs(values).max(axis=1, keepdims=True)
            values = (values / np.where((sizes > 1e-100) & (sizes < 1e100), sizes, np.nan)).astype(np.float32)
        values[np.abs(values) < 1e-12] = 0  # subnormal numbers are slow

        def write(i: int) -> Expr:
            return substitute(without_names(with_values(template, grid[i])), [leaf])

        return Terms(values, np.full(len(grid), 3.0 + _PARAMETER_NATS * grid.shape[1]), write).finite()

    return join(*(of_one(shape, leaf) for shape in shapes for leaf in leaves))
