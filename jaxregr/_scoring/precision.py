"""The price of a formula's numbers: those that it fits, and those that the data's units spared it.

A parameter is priced by how many distinguishable values its logarithm could have had. That does not depend on units,
and parameters that the data determine only together pay only once.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import jacobian
from .._core.expression import Expr, call, evaluate, map_leaves, parameter, parameters
from .._core.operators import MUL, VARIABLE
from .._noise.base import Noise

PARAMETER_NATS = 1.5  # for a sign, and for the few decades in which a number could lie
# A coincidence that saves more than this is evidence that the units are natural ones, as in most of physics.
MOST_FOR_UNITS = 9.0
_ROWS = 1024


class NumberPrices(NamedTuple):
    parameters: float
    units: float


def number_prices(expr: Expr, data: Dataset, noise: Noise) -> NumberPrices:
    """`(x + 4)**3` and `3*cos(x) + 12` are short only in the units that x and y happen to have. In any others each
    needs two more parameters, and `units` is their price."""
    sample, rescaled = data.sample(_ROWS), _rescaled(expr, not _is_probability(data))
    leaves = parameters(rescaled)
    is_unit = np.array([leaf.name.startswith("unit of") for leaf in leaves], bool)
    with np.errstate(all="ignore"):
        information = noise.information(sample, evaluate(expr, sample.columns), 0)
        sigma = np.fmax(information.scale / information.rows.whiten(np.ones(len(sample))), sample.rounding)
        slopes = jacobian(rescaled, sample.columns).T * [leaf.value for leaf in leaves] / sigma[:, None]
        slopes = np.clip(np.nan_to_num(slopes * math.sqrt(len(data) / len(sample))), -1e100, 1e100)
    own, rescalings = slopes[:, ~is_unit], slopes[:, is_unit]
    basis = own / np.maximum(np.abs(own).max(axis=0), 1e-300)
    missing = np.linalg.svd(rescalings - basis @ np.linalg.lstsq(basis, rescalings, rcond=1e-13)[0], compute_uv=False)
    missing = missing[missing > 1e-8 * np.linalg.norm(rescalings)]
    own_nats = _nats(np.linalg.svd(own, compute_uv=False)) + PARAMETER_NATS * own.shape[1]
    return NumberPrices(own_nats, min(_nats(missing) + PARAMETER_NATS * len(missing), MOST_FOR_UNITS))


def _nats(precisions: np.ndarray) -> float:
    return float(np.log(np.hypot(1, precisions)).sum())


def _is_probability(data: Dataset) -> bool:
    return data.trials is not None or bool(data.y.min() >= 0 and 0.95 <= data.y.max() <= 1)


def _rescaled(expr: Expr, y_has_unit: bool) -> Expr:
    """With a factor of one on y and on each variable."""

    def scaled(leaf: Expr) -> Expr:
        return call(MUL, parameter(1.0, f"unit of {leaf.name}"), leaf) if leaf.op is VARIABLE else leaf

    inner = map_leaves(expr, scaled)
    return call(MUL, parameter(1.0, "unit of the whole"), inner) if y_has_unit else inner
