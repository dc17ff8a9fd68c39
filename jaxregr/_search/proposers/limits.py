"""Simpler functions that a piece of a model has become, over the values that its argument takes.

A fit whose form is wrong often drives it to a limit, such as 7000·cos(0.03·u) − 7000 for a square, or (u + 40)**-20
for an exponential.
"""

from collections.abc import Iterator

import numpy as np

from ..._core.expression import Expr, call, columns_used, constant, evaluate, is_number, parameter, sites
from ..._core.operators import ADD, DIV, EXP, LOG, MUL, NEG, PARAMETER, POW, SUB

_MOST_LEFT = 0.03  # of a piece's own variation


def _core(expr: Expr) -> Expr:
    """Without the numbers that shift and scale it."""
    varying = [arg for arg in expr.args if columns_used(arg)]
    is_linear = expr.op in (ADD, SUB, MUL, NEG) or (expr.op is DIV and is_number(expr.args[1]))
    return _core(varying[0]) if is_linear and len(varying) == 1 else expr


def _line(inputs: list[np.ndarray], target: np.ndarray) -> list[float] | None:
    """The slopes and then the level, if they fit."""
    design = np.array([*inputs, np.ones(len(target))])
    sizes = np.abs(design).max(axis=1)
    if not (np.isfinite(sizes).all() and sizes.all() and np.isfinite(target).all()):
        return None
    found = np.linalg.lstsq(design.T / sizes, target)[0] / sizes
    return found.tolist() if np.std(found @ design - target) < _MOST_LEFT * np.std(target) else None


def _scaled(expr: Expr, slope: float, level: float) -> Expr:
    return call(ADD, call(MUL, parameter(slope), expr), parameter(level))


def _stand_ins(node: Expr, core: Expr, columns: np.ndarray) -> Iterator[Expr]:
    u, values = evaluate(core, columns), evaluate(node, columns)
    if found := _line([u], values):
        yield _scaled(core, *found)
        return
    if found := _line([u**2], values):
        yield _scaled(call(POW, core, constant(2)), *found)
    if node.op is not LOG and (found := _line([np.log(u)], values)):
        yield _scaled(call(LOG, core), *found)
    if node.op is not EXP and (found := _line([u], np.log(values))):
        yield call(EXP, _scaled(core, *found))


@np.errstate(all="ignore")
def at_their_limits(expr: Expr, columns: np.ndarray) -> list[Expr]:
    """With one function, or one power with a fitted exponent, replaced."""
    found = []
    for node, _, rebuild in sites(expr):
        is_function = len(node.args) == 1 and node.op is not NEG
        is_power = node.op is POW and node.args[1].op is PARAMETER
        if (is_function or is_power) and columns_used(node.args[0]):
            found += map(rebuild, _stand_ins(node, _core(node.args[0]), columns))
    return found
