"""The covariance of fitted parameters, from the Jacobian's triangle."""

import itertools
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import jacobian
from .._core.expression import Expr, call, evaluate, map_leaves, nodes, parameter, parameters
from .._core.operators import CONSTANT, MUL
from .._fitting.host import host_triangle, power_of_two_sizes
from .._fitting.pseudo_inverse import pseudo_inverse, rank_cutoff
from .._noise.base import Noise
from .._noise.true_x import adjustment_errors, calibrated, seen_by

_SAMPLE_ROWS = 2048


class Uncertainty(NamedTuple):
    root: np.ndarray  # the covariance is root @ root.T
    undetermined: np.ndarray  # parameters that others can stand in for
    rank: int
    condition: float  # of the Jacobian, with its columns at one size
    noise: float  # what the errors were scaled by: under least squares, the standard deviation of y over sigma


def invert(upper: np.ndarray, sizes: np.ndarray, rows: int) -> Uncertainty:
    """For unit noise, in the scaled columns' units. `root` is the triangle's minimum-norm pseudo-inverse."""
    found = pseudo_inverse(upper, sizes, rank_cutoff(rows, len(upper), np.float64))
    condition = float(found.singular[0] / found.singular[-1]) if found.rank == len(upper) else np.inf
    return Uncertainty(found.inverse, found.undetermined, int(found.rank), condition, 1.0)


def uncertainty_of(expr: Expr, data: Dataset, noise: Noise, free: np.ndarray | slice = slice(None)) -> Uncertainty:
    """Of the `free` parameters; the others have none."""
    prediction, slopes = evaluate(expr, data.columns), jacobian(expr, data.columns)
    count = len(slopes[free])
    information = noise.information(data, prediction, count)
    root, undetermined = np.zeros((len(slopes), count)), np.zeros(len(slopes), bool)
    if not count:
        return Uncertainty(root, undetermined, 0, 1.0, information.scale)
    weighted = information.rows.whiten(slopes[free].T).T
    sizes = power_of_two_sizes(weighted)
    weighted = weighted / sizes[:, None]
    found = invert(host_triangle(weighted), sizes, len(data))
    own = found.root
    if information.spread is not None:
        own = own @ own.T @ host_triangle(weighted * information.spread).T
    scale = (information if found.rank == count else noise.information(data, prediction, found.rank)).scale
    root[free], undetermined[free] = own * (scale / sizes[:, None]), found.undetermined
    return Uncertainty(root, undetermined, found.rank, found.condition, scale)


def uncertainty_given(expr: Expr, data: Dataset, noise: Noise, free: np.ndarray | slice = slice(None)) -> Uncertainty:
    """On rows as they were given. With errors in x, those of its population add to the parameters' own."""
    seen, prediction = seen_by(expr, calibrated(data))
    found = uncertainty_of(expr, seen, noise, free)
    if data.sigma_x is None or not found.rank:
        return found
    errors, rows = adjustment_errors(data), noise.information(seen, prediction, found.rank).rows
    slopes, responses = np.nan_to_num(rows.whiten(jacobian(expr, seen.columns)[free].T)), []

    def residuals(adjustment: np.ndarray) -> np.ndarray:
        other, values = seen_by(expr, calibrated(data, adjustment))
        return rows.whiten(other.y - values)

    for change in np.eye(errors.size).reshape(-1, *errors.shape) * errors:
        misfit, sizes = (residuals(change) - residuals(-change)) / 2, power_of_two_sizes(slopes.T)
        responses.append(np.zeros(len(found.root)))
        responses[-1][free] = np.linalg.lstsq(slopes / sizes, np.nan_to_num(misfit))[0] / sizes
    return found._replace(root=np.column_stack([found.root, *responses]))


def curve_errors(expr: Expr, uncertainty: Uncertainty, columns: np.ndarray, data: Dataset) -> np.ndarray:
    """Of the predictions for new rows. They are infinite where they depend on what the data leave open."""
    slopes, vague = jacobian(expr, columns), uncertainty.undetermined
    errors = np.hypot.reduce(uncertainty.root.T @ slopes, initial=0)
    if vague.any():
        seen = jacobian(expr, data.columns)[vague]
        sizes = power_of_two_sizes(seen)[:, None]
        _, singular, directions = np.linalg.svd(host_triangle(seen / sizes))
        null, new = (
            directions[singular <= rank_cutoff(len(data), len(seen), float) * singular[0]],
            slopes[vague] / sizes,
        )
        errors[np.linalg.norm(null @ new, axis=0) > 1e-7 * np.linalg.norm(new, axis=0)] = np.inf
    return errors


def loosened(expr: Expr, data: Dataset) -> Expr:
    """With a parameter for each number that a search may have rounded: its constants, and a factor on the whole. Only
    those that the data could tell from the other parameters are freed, and only while rows are left over."""
    sample, freed = data.sample(_SAMPLE_ROWS), set[int]()

    def with_freed(chosen: set[int]) -> Expr:
        numbers = itertools.count(1)

        def visit(leaf: Expr) -> Expr:
            is_chosen = leaf.op is CONSTANT and (number := next(numbers)) in chosen
            return parameter(leaf.value, f"rounded {number}") if is_chosen else leaf

        inner = map_leaves(expr, visit)
        return call(MUL, inner, parameter(1.0, "rounded 0")) if 0 in chosen else inner

    def rank(form: Expr) -> int:
        slopes = jacobian(form, sample.columns)
        return int(np.linalg.matrix_rank(slopes / power_of_two_sizes(slopes)[:, None], rtol=1e-9)) if len(slopes) else 0

    def is_defined(form: Expr) -> bool:
        """A whole exponent of a negative base is not a rounded one."""
        nudged = [leaf.value * (1 + 1e-9 * leaf.name.startswith("rounded")) for leaf in parameters(form)]
        return bool(np.isfinite(evaluate(form, sample.columns, nudged)).all())

    known = rank(expr)
    for number in range(1 + sum(node.op is CONSTANT for node in nodes(expr))):
        trial = with_freed(freed | {number})
        if known + 2 < len(data) and is_defined(trial) and rank(trial) > known:
            freed, known = freed | {number}, known + 1
    return with_freed(freed)
