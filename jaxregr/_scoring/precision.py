"""The price of a formula's numbers: those that it fits, and those that the data's units spared it.

A parameter is priced by how many distinguishable values its logarithm could have had, given the parameters before it.
So parameters that the data determine only together pay only once.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import jacobian
from .._core.expression import Expr, call, evaluate, map_leaves, parameter, parameters, sites
from .._core.operators import ADD, COS, EXP, LOG, MUL, NEG, PARAMETER, POW, SIN, SUB, VARIABLE, Operator
from .._core.rounding import root_mean_square, weighted_squares
from .._fitting.host import host_triangle
from .._noise.base import Noise

PARAMETER_NATS = 1.5  # for a sign, and for the few decades in which a number could lie
_COINCIDENCE_NATS = 1.0  # so that of two forms that fit alike, the one that holds in any units wins
# A coincidence that saves more than this is evidence that the units are natural ones, as in most of physics.
MOST_FOR_UNITS = 9.0
_ROWS = 1024
# A change of units adds multiples of earlier parameters to later ones, and so changes no price.
_LEVEL, _FACTOR, _UNIT, _EXPONENT = range(4)


class NumberPrices(NamedTuple):
    parameters: float
    units: float


@np.errstate(all="ignore")
def number_prices(expr: Expr, data: Dataset, noise: Noise) -> NumberPrices:
    """`(x + 4)**3` and `3*cos(x) + 12` are short only in the units that x and y happen to have. In any others each
    needs two more parameters, and `units` is their price."""
    sample, rescaled = data.sample(_ROWS), _rescaled(expr, not _is_probability(data))
    information = noise.information(sample, prediction := evaluate(expr, sample.columns), 0)
    sigma = np.fmax(information.scale / information.rows.whiten(np.ones(len(sample))), sample.rounding)
    roles, sizes = _roles_and_sizes(rescaled, sample.columns)
    slopes = jacobian(rescaled, sample.columns) * sizes[:, None] / sigma * math.sqrt(len(data) / len(sample))
    if not len(slopes):
        return NumberPrices(0.0, 0.0)
    columns = host_triangle(np.clip(np.nan_to_num(slopes), -1e100, 1e100)).T
    own = np.flatnonzero(roles != _UNIT).tolist()

    def nats(chosen: list[int]) -> float:
        ordered = columns[sorted(chosen, key=lambda i: (roles[i], i))]
        precisions = host_triangle(ordered).diagonal() if chosen else np.zeros(0)
        return float(np.log(np.hypot(1, precisions)).sum()) + PARAMETER_NATS * len(chosen)

    needed = list(own)
    for unit in np.flatnonzero(roles == _UNIT).tolist():
        basis = columns[needed].T / np.maximum(np.abs(columns[needed]).max(axis=1), 1e-300)
        left = columns[unit] - basis @ np.linalg.lstsq(basis, columns[unit], rcond=1e-13)[0]
        needed += [unit] * bool(np.linalg.norm(left) > 1e-8 * np.linalg.norm(columns[roles == _UNIT]))
    fitted = nats(own)
    missing = max(nats(needed) - fitted, 0) + _COINCIDENCE_NATS if needed != own else 0.0
    spread = math.sqrt(weighted_squares(prediction, 1 / sigma) * len(data) / len(sample))
    return NumberPrices(fitted + faintness(columns[own], spread), min(missing, MOST_FOR_UNITS))


def faintness(effects: np.ndarray, spread: float) -> float:
    """The price of the decades by which parameters' effects lie below the formula's spread. Without it, a correction
    of any size would cost the same, and each of a few precise rows could have its own."""
    below = np.nan_to_num(np.log(spread / np.linalg.norm(effects, axis=1)), posinf=0, neginf=0)
    # By a Cauchy distribution, whose tail is longer than that of the laws in benchmarks/.
    return float(np.log1p(np.maximum(below, 0) ** 2).sum())


def _roles_and_sizes(expr: Expr, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    leaves = parameters(expr)
    found = {id(leaf): (_UNIT if leaf.name.startswith("unit of") else _FACTOR, leaf.value) for leaf in leaves}
    for node, above, _ in sites(expr):
        if node.op is POW and node.args[1].op is PARAMETER:
            found[id(node.args[1])] = _EXPONENT, node.args[1].value
        elif node.op is POW and (base := node.args[0]).op is PARAMETER:  # c**u is exp(u·ln c)
            found[id(base)] = _FACTOR, base.value * float(np.log(abs(base.value)))
        elif node.op in (ADD, SUB) and above not in (ADD, SUB):
            # A phase, or a number that is added to a logarithm or an exponent, has no natural zero.
            terms = list(_operands(node, (ADD, SUB)))
            if above in (SIN, COS, EXP):
                found |= {id(term): (_LEVEL, 1.0) for term in terms if term.op is PARAMETER}
            elif any(factor.op is LOG for term in terms for factor in _operands(term, (MUL, NEG))):
                size = root_mean_square(evaluate(node, columns))
                found |= {id(term): (_LEVEL, size) for term in terms if term.op is PARAMETER}
    roles, sizes = np.array([found[id(leaf)] for leaf in leaves]).reshape(-1, 2).T
    return roles, sizes


def _operands(expr: Expr, operators: tuple[Operator, ...]) -> Iterator[Expr]:
    if expr.op not in operators:
        yield expr
    for arg in expr.args if expr.op in operators else ():
        yield from _operands(arg, operators)


def _is_probability(data: Dataset) -> bool:
    return data.trials is not None or bool(data.y.min() >= 0 and 0.95 <= data.y.max() <= 1)


def _rescaled(expr: Expr, y_has_unit: bool) -> Expr:
    """With a factor of one on y and on each variable."""

    def scaled(leaf: Expr) -> Expr:
        return call(MUL, parameter(1.0, f"unit of {leaf.name}"), leaf) if leaf.op is VARIABLE else leaf

    inner = map_leaves(expr, scaled)
    return call(MUL, parameter(1.0, "unit of the whole"), inner) if y_has_unit else inner
