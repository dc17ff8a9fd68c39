"""The covariance of fitted parameters, from the Jacobian's triangle."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.derivatives import jacobian
from .._core.expression import Expr, evaluate
from .._fitting.host import host_triangle, power_of_two_sizes
from .._fitting.losses import ROBUST, absolute, reweighted, robust_scale, squared
from .._fitting.pseudo_inverse import pseudo_inverse, rank_cutoff
from .objective import Objective


class Uncertainty(NamedTuple):
    root: np.ndarray  # the covariance is root @ root.T
    undetermined: np.ndarray  # parameters that others can stand in for
    rank: int
    condition: float  # of the Jacobian, with its columns at one size
    noise: float  # the standard deviation of y, as a multiple of sigma if there is one


def invert(upper: np.ndarray, sizes: np.ndarray, rows: int) -> Uncertainty:
    """For unit noise, in the scaled columns' units. `root` is the triangle's minimum-norm pseudo-inverse."""
    found = pseudo_inverse(upper, sizes, rank_cutoff(rows, len(upper), np.float64))
    condition = float(found.singular[0] / found.singular[-1]) if found.rank == len(upper) else np.inf
    return Uncertainty(found.inverse, found.undetermined, int(found.rank), condition, 1.0)


def residual_noise(total: float, objective: Objective, rank: int) -> float:
    spare = len(objective.data) - rank
    return 1.0 if objective.noise_is_known else float(np.sqrt(total / spare)) if spare > 0 else np.nan


def uncertainty_of(expr: Expr, objective: Objective, free: Any = slice(None)) -> Uncertainty:
    """Of the `free` parameters; the others have none."""
    data, loss = objective.data, objective.loss
    prediction, slopes = evaluate(expr, data.columns), jacobian(expr, data.columns)
    weighted = data.whiten(slopes[free].T).T
    if loss is not squared and loss not in ROBUST:
        with jax.enable_x64(True):
            weighted = weighted * np.asarray(
                reweighted(loss, *map(jnp.asarray, (data.whiten(data.y), data.whiten(prediction))))[1]
            )
    root, undetermined = np.zeros((len(slopes), len(weighted))), np.zeros(len(slopes), bool)
    found = Uncertainty(root, undetermined, 0, 1.0, 1.0)
    if len(weighted):
        sizes = power_of_two_sizes(weighted)
        found = invert(host_triangle(weighted / sizes[:, None]), sizes, len(data))
        root[free], undetermined[free] = found.root / sizes[:, None], found.undetermined
    noise, efficiency = residual_noise(float(objective.total(prediction)), objective, found.rank), 1.0
    if loss in ROBUST:
        noise = 1.0 if data.noise_is_known else robust_scale(data.y - prediction)
        efficiency = 2 / np.pi if loss is absolute else 0.95
    return Uncertainty(root * noise / np.sqrt(efficiency), undetermined, found.rank, found.condition, noise)
