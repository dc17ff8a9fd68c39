"""A formula's slopes to its parameters, on the host, where no new formula or number of rows needs a compilation."""

import importlib
from collections.abc import Callable

import numpy as np

from .arrays import Array
from .custom import CustomOperator
from .expression import Expr, parameters
from .operators import ABS, ADD, DIV, EXP, FUNCTIONS, MUL, NEG, PARAMETER, POW, SPECIAL, SUB, VARIABLE, Operator


def _special(name: str, *args: Array) -> Array:
    return getattr(importlib.import_module("scipy.special"), name)(*args)  # slow to import


# Slopes from the value and arguments, where a complex step is wrong (abs, a negative base) or needlessly slow.
_SHORTCUTS: dict[tuple[Operator, int], Callable[..., Array]] = {
    (ABS, 0): lambda value, a: np.sign(a),
    (POW, 0): lambda value, a, b: b * np.power(a, b - 1),
    (EXP, 0): lambda value, a: value,
    (NEG, 0): lambda value, a: -1.0,
    (ADD, 0): lambda value, a, b: 1.0,
    (ADD, 1): lambda value, a, b: 1.0,
    (SUB, 0): lambda value, a, b: 1.0,
    (SUB, 1): lambda value, a, b: -1.0,
    (MUL, 0): lambda value, a, b: b,
    (MUL, 1): lambda value, a, b: a,
    (DIV, 0): lambda value, a, b: np.divide(1, b),
    (DIV, 1): lambda value, a, b: -value / b,
    (FUNCTIONS["sign"], 0): lambda value, a: 0.0,
    (FUNCTIONS["arctan2"], 0): lambda value, a, b: np.divide(b, a * a + b * b),
    (FUNCTIONS["arctan2"], 1): lambda value, a, b: np.divide(-a, a * a + b * b),
    (SPECIAL["gamma"], 0): lambda value, a: value * _special("digamma", a),
    (SPECIAL["gammaln"], 0): lambda value, a: _special("digamma", a),
    (SPECIAL["j0"], 0): lambda value, a: -_special("j1", a),
    (SPECIAL["j1"], 0): lambda value, a: _special("jvp", 1, a),
}

# Adds a node's share to the Jacobian, given the slope of the whole to that node. None if it holds no parameter.
_Pullback = Callable[[Array], None] | None


def jacobian(expr: Expr, columns: np.ndarray) -> np.ndarray:
    """(parameters, rows), and zero where a slope is not finite."""
    values = np.array([node.value for node in parameters(expr)])
    return linearised(expr, columns, values)[:-1] if len(values) else np.zeros((0, columns.shape[1]))


def linearised(expr: Expr, columns: np.ndarray, values: Array) -> np.ndarray:
    """The Jacobian's rows and then the formula's values, by one sweep forward and one back."""
    result, positions = np.zeros((len(values) + 1, columns.shape[1])), dict[str | int, int]()

    def forward(node: Expr) -> tuple[Array, _Pullback]:
        if node.op is PARAMETER:
            position = positions.setdefault(node.name or len(positions), len(positions))
            return values[position], result[position].__iadd__
        if not node.args:
            return columns[int(node.value)] if node.op is VARIABLE else node.value, None
        args, below = zip(*map(forward, node.args), strict=True)
        value = node.op.on_host(*args)

        def pullback(adjoint: Array) -> None:
            given = node.op.slopes(*args) if isinstance(node.op, CustomOperator) else None
            for side, pull in enumerate(below):
                if pull:
                    pull(adjoint * (given[side] if given else _slope(node.op, args, value, side)))

        return value, pullback if any(below) else None

    with np.errstate(all="ignore"):
        result[-1], pullback = forward(expr)
        if pullback:
            pullback(1.0)
    if not np.isfinite(result).all():
        np.nan_to_num(result[:-1], copy=False, posinf=0, neginf=0)
    return result


def _slope(op: Operator, args: tuple[Array, ...], value: Array, side: int) -> Array:
    """Of one operator. An imaginary step gives every digit, since nothing is subtracted."""
    if shortcut := _SHORTCUTS.get((op, side)):
        return shortcut(value, *args)
    step = 1e-20 * np.abs(args[side]) + 1e-200
    return op.on_host(*args[:side], args[side] + 1j * step, *args[side + 1 :]).imag / step
