"""Whether a formula is beaten by a rival that predicts better.

Description length prices a formula as if every other string of its length were another model. Most are the same model
or nearly so, and where no short law exists it therefore stops short of what the data show. So the default search
passes over a formula if a rival predicts left-out rows better, by enough to pay half the price of its complexity.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.derivatives import jacobian
from .._core.expression import Expr, columns_used, evaluate, nodes, parameters
from .._core.operators import ADD, COS, DIV, MUL, NEG, SIN, SUB
from .._models.description import Language, parameter_nats, structure_nats
from .._noise.objective import Objective

PRICE_SHARE = 0.5  # with less, noisy lines begin to grow false features
_WAVE_NATS = 6.0  # a wave can be tuned to any noise, so it has little discount
_LEAST_GAIN = 0.02  # of the error: a closer call is left to description length, which prefers simple constants
_ROWS_PER_PARAMETER = 4  # with fewer, a search finds formulas that pass through every row, left out or not
_MOST_LEVERAGE = 0.9  # a formula passes through such a row whatever its value, and has not predicted it
_MIXED_POINTS = 512
_LINE_NATS = 3.5  # half of what a·x + b costs to write


class Outlook(NamedTuple):
    error: float  # the sum of squares, with each row predicted from the others
    score: float  # its −log likelihood, and the price of the formula
    may_rival: bool
    undefined: np.ndarray  # at combinations of the variables' values that no row need have


def may_rival(n_params: int, objective: Objective) -> bool:
    return n_params * _ROWS_PER_PARAMETER <= len(objective.data)


def wave_surcharge(expr: Expr) -> float:
    return _WAVE_NATS * sum(node.op in (SIN, COS) for node in nodes(expr))


def outlook(expr: Expr, objective: Objective, language: Language, charge: float) -> Outlook:
    """For a least-squares fit. Rows are left out to first order, and parameters are priced jointly."""
    data, values = objective.data, np.array([leaf.value for leaf in parameters(expr)])
    with np.errstate(all="ignore"):
        residuals = data.whiten(data.y - evaluate(expr, data.columns))
        noise = np.sqrt(objective.variance(residuals @ residuals))
        slopes = data.whiten(jacobian(expr, data.columns).T) * values / noise
    mixed = np.random.default_rng(0).integers(len(data), size=(len(data.columns), _MIXED_POINTS))
    undefined = ~np.isfinite(evaluate(expr, np.take_along_axis(data.columns, mixed, axis=1)))
    if not np.isfinite(slopes).all():
        return Outlook(np.inf, np.inf, False, undefined)
    directions, precisions, _ = np.linalg.svd(slopes, full_matrices=False)
    leverage = np.sum(directions**2, axis=1)
    left_out = residuals / np.maximum(1 - leverage, 1e-3)
    error = max(float(left_out @ left_out), objective.floor)
    price = PRICE_SHARE * (structure_nats(expr, language) + parameter_nats(precisions)) + charge + wave_surcharge(expr)
    score = float(objective.neg_log_likelihood(error)) + price
    return Outlook(error, score, may_rival(len(values), objective) and leverage.max() < _MOST_LEVERAGE, undefined)


def first_unbeaten(outlooks: Sequence[Outlook]) -> int:
    return next(i for i, own in enumerate(outlooks) if not any(_beats(rival, own) for rival in outlooks))


def _beats(rival: Outlook, other: Outlook) -> bool:
    better = rival.error < (1 - _LEAST_GAIN) * other.error and rival.score < other.score
    return better and rival.may_rival and not np.any(rival.undefined & ~other.undefined)


def head_start(expr: Expr, language: Language) -> float:
    """In nats. A straight line is tried before any search, so it owes little to luck, and wins a close call."""
    return min(structure_nats(expr, language) / 2, _LINE_NATS) if _is_straight(expr) else 0.0


def _is_straight(expr: Expr) -> bool:
    varying = [i for i, arg in enumerate(expr.args) if columns_used(arg)]
    linear = expr.op in (ADD, SUB, NEG) or (expr.op is MUL and len(varying) == 1) or (expr.op is DIV and varying == [0])
    return not varying or (linear and all(_is_straight(expr.args[i]) for i in varying))
