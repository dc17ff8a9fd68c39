"""What a formula owes to the units of the data.

`(x + 4)**3` and `3*cos(x) + 12` are short only in the units that x and y happen to have: in any others each needs
two more parameters. Among millions of formulas some such coincidence always fits a small sample, so the default
search charges a formula for those parameters when it chooses the law.
"""

import itertools
import math

import numpy as np

from .._core.derivatives import jacobian
from .._core.expression import Expr, call, map_leaves, parameter, parameters
from .._core.operators import CONSTANT, MUL, POW, VARIABLE
from .._models.description import Language, parameter_nats, structure_nats
from .._noise.objective import Objective

# Less than all, so that of one law's forms the shortest still wins.
_SHARE = 0.75
# A coincidence that saves more than this is evidence that the units are natural ones, as in most of physics.
MAX_CHARGE = 8.0
_ROWS = 64
_NEW_FACTOR_NATS = 2 * math.log(5)  # a number and a product


def unit_charge(expr: Expr, objective: Objective, loss: float, language: Language) -> float:
    """In nats; zero if its parameters can absorb any rescaling of y and of each variable."""
    sample, freed = objective.data.rows(slice(_ROWS)), _with_constants_freed(expr)
    rescaled = _rescaled(freed)
    names = [leaf.name for leaf in parameters(rescaled)]
    constants, units = (np.array([name.startswith(kind) for name in names]) for kind in ("constant", "unit"))
    with np.errstate(all="ignore"):
        slopes = sample.whiten(jacobian(rescaled, sample.columns).T)
        rescalings = slopes[:, units] * math.sqrt(len(objective.data) / len(sample) / objective.variance(loss))
    if not (np.isfinite(slopes).all() and np.all(np.abs(rescalings) < 1e100)):
        return MAX_CHARGE
    if not len(missing := _beyond(slopes[:, ~units & ~constants], rescalings)):
        return 0.0
    added = parameter_nats(missing) + _NEW_FACTOR_NATS * len(_beyond(slopes[:, ~units], rescalings))
    saved = structure_nats(expr, language) - structure_nats(freed, language)
    return float(np.clip(_SHARE * (added - saved), 0, MAX_CHARGE))


def _with_constants_freed(expr: Expr) -> Expr:
    numbers = itertools.count()

    def visit(node: Expr) -> Expr:
        if node.op is CONSTANT:
            return parameter(node.value, f"constant {next(numbers)}")
        if node.op is POW and node.args[1].op is CONSTANT:  # an exponent has no unit
            return call(POW, visit(node.args[0]), node.args[1])
        return node._replace(args=tuple(map(visit, node.args)))

    return visit(expr)


def _rescaled(expr: Expr) -> Expr:
    """With a factor of one on y and on each variable."""

    def scaled(leaf: Expr) -> Expr:
        return call(MUL, parameter(1.0, f"unit of {leaf.name}"), leaf) if leaf.op is VARIABLE else leaf

    return call(MUL, parameter(1.0, "unit"), map_leaves(expr, scaled))


def _beyond(spanning: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The singular values of what the `spanning` columns leave of the `others`."""
    spanning = spanning / np.maximum(np.abs(spanning).max(axis=0), 1e-300)
    sizes = np.linalg.svd(others - spanning @ np.linalg.lstsq(spanning, others, rcond=1e-13)[0], compute_uv=False)
    return sizes[sizes > 1e-8 * np.linalg.norm(others)]
