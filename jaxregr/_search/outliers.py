"""What a formula is forgiven for a few wild rows.

Under Gaussian noise one outlier costs so much that a spike which passes through it pays for itself. It is cheaper
still to list the wild rows and give them a variance of their own, and then the spike earns nothing.
"""

import numpy as np

from .._core.derivatives import jacobian
from .._core.expression import Expr, evaluate
from .._noise.objective import Objective

_MOST_WILD = 1 / 4  # of the rows
_LIST_NATS = 5.0  # for a list's length and variance; with less, chance tails begin to decide


def outlier_discount(expr: Expr, objective: Objective) -> float:
    """The nats that a least-squares fit saves by listing its wild rows. Gaussian noise nearly always gives zero."""
    data = objective.data
    residuals = data.whiten(data.y - evaluate(expr, data.columns))
    if not objective.floor < residuals @ residuals < np.inf:
        return 0.0
    nats = nats_by_count(residuals, objective)
    if not (count := int(nats.argmin())):
        return 0.0
    # Wild rows pull the fit, and a formula must not win just by being too stiff to follow them.
    tame = np.abs(residuals) < np.partition(np.abs(residuals), -count)[-count]
    with np.errstate(all="ignore"):
        slopes = data.whiten(jacobian(expr, data.columns).T)
        slopes = np.nan_to_num(slopes / np.abs(slopes).max(axis=0))
    refitted = residuals - slopes @ np.linalg.lstsq(slopes[tame], residuals[tame], rcond=1e-10)[0]
    return float(nats[0] - min(nats[count], nats_by_count(refitted, objective).min()))


def nats_by_count(residuals: np.ndarray, objective: Objective) -> np.ndarray:
    """The −log likelihood, and the length of the list, when the largest 0, 1, 2, … residuals are listed."""
    rows = len(residuals)
    squares = np.sort(np.maximum(residuals**2, objective.floor / rows))
    wild = np.arange(int(_MOST_WILD * rows) + 1)
    tame_sum = np.cumsum(squares)[rows - 1 - wild]
    wild_sum = np.cumsum(np.append(0, squares[::-1][: wild[-1]]))
    tame_variance = 1.0 if objective.data.noise_is_known else tame_sum / (rows - wild)
    wild_variance = np.maximum(wild_sum / np.maximum(wild, 1), tame_variance)
    which_rows = np.cumsum(np.log(np.append(1, (rows + 1 - wild[1:]) / wild[1:])))  # ln (rows choose wild)
    noise = _gaussian(tame_sum, rows - wild, tame_variance) + _gaussian(wild_sum, wild, wild_variance)
    return noise + which_rows + _LIST_NATS * (wild > 0)


def _gaussian(sum_of_squares: np.ndarray, count: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    return (sum_of_squares / variance + count * np.log(variance)) / 2
