"""Tests for trees that add no model: by value, by the rank of their Jacobian, and by where their constants sit."""

from collections.abc import Sequence

import numpy as np

from .._core.expression import Expr, call, constant, nodes, parameter, variable
from .._core.normal_form import skeleton
from .._core.operators import ABS, ADD, DIV, MUL, POW, SUB, VARIABLE
from .._core.primitives import Primitive
from .._core.programs import BANK, VARIABLES, Programs, run_on_host

_PROBES = 12
_A, _B = variable(0, "a"), variable(1, "b")
_KINDS = {
    "const": parameter(name="w0"),
    "inv": call(DIV, constant(1), _A),
    "pow": call(POW, call(ABS, _A), _B),
    **{op.name: call(op, _A, _B) for op in (ADD, SUB, MUL, DIV)},
}

# What a tree is as a family of functions, as bits. Scaled and shifted trees have a constant next to their root;
# the others are closed under that change.
NUMBER, SCALED, SHIFTED, NEGATABLE, INVERTIBLE, HAS_VARIABLE = (np.uint8(1 << i) for i in range(6))


def kind_of(template: Expr) -> str:
    """Which arithmetic primitive this definition is, if any, whatever it was named."""
    return next((kind for kind, known in _KINDS.items() if skeleton(known) == skeleton(template)), "")


def commutes(template: Expr) -> bool:
    """Whether swapping the arguments, and the parameters that go with them, gives the same formula."""

    def outline(expr: Expr, swap: bool) -> str:
        if not expr.args:
            return str(int(expr.value) ^ swap) if expr.op is VARIABLE else "?" if expr.name else repr(expr.value)
        parts = [outline(arg, swap) for arg in expr.args]
        return f"{expr.op.name}({','.join(sorted(parts) if expr.op in (ADD, MUL) else parts)})"

    names = [node.name for node in nodes(template) if node.name and node.op is not VARIABLE]
    return len(names) == len(set(names)) and outline(template, False) == outline(template, True)


def has_arithmetic(primitives: Sequence[Primitive]) -> bool:
    return {"const", "+", "-", "*", "/"} <= {kind_of(primitive.template) for primitive in primitives}


def apply_rules(kind: str, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which trees to keep, and their bits. A tree is dropped only for one no larger, with the same functions, whose
    constant is nearer the root or under + and × rather than − and ÷. This needs all of `has_arithmetic`."""

    def has(bits: np.ndarray, flag: np.uint8) -> np.ndarray:
        return (bits & flag) > 0

    either, both = left | right, left & right
    keep, bits = np.ones(len(left), bool), either & HAS_VARIABLE
    if kind in ("+", "-"):
        keep = ~has(either, SHIFTED) & ~(has(right, NEGATABLE) & (kind == "-"))
        bits = bits | SHIFTED * has(either, NUMBER) | (both & NEGATABLE)
    elif kind in ("*", "/"):
        keep = ~has(either, SCALED) & ~(has(right, INVERTIBLE) & (kind == "/"))
        bits = bits | SCALED * has(either, NUMBER) | (either & NEGATABLE) | (both & INVERTIBLE)
    elif kind == "inv":
        keep, bits = ~has(left, SCALED | INVERTIBLE), bits | (left & NEGATABLE)
    elif kind == "pow":
        bits = bits | INVERTIBLE * (has(right, NEGATABLE) | has(left, INVERTIBLE))
    return keep, bits


def _probe_values(seed: int, shape: tuple[int, ...]) -> np.ndarray:
    """Of both signs and of moderate size. The first rows do not depend on how many there are."""
    u = np.random.default_rng(seed).uniform(-1, 1, shape)
    return np.copysign(0.25 * 10 ** np.abs(u), u)


def hash_rows(values: np.ndarray, bits: int = 30) -> np.ndarray:
    """Equal for rows that agree to about `bits` binary digits."""
    cleaned = np.where(np.isfinite(values), values, np.inf) + 0.0
    words = (cleaned.view(np.uint64) + np.uint64(1 << (51 - bits))) >> np.uint64(52 - bits)
    words = words * (
        np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    )
    return ((words ^ (words >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)).sum(axis=1)


def fingerprints(programs: Programs, n_variables: int, drop_constants: bool) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each program as a function of its variables and parameters, and whether it is of no use:
    infinite everywhere or, if asked, free of the variables.

    Each probe has its own parameter values: (x + a)/(x + b) is not 1, though it is when a = b.
    """
    columns, params = _probe_values(1, (n_variables, _PROBES)), _probe_values(2, (programs.values.shape[1], _PROBES))
    columns[:, :3], params[:, :2] = np.abs(columns[:, :3]), np.abs(params[:, :2])
    values = run_on_host(programs, columns, params)
    with np.errstate(all="ignore"):
        flat = (np.abs(values - values[:, :1]) <= 1e-14).all(axis=1)
    has_variable = (programs.code[..., 1:] // BANK == VARIABLES // BANK).any(axis=(1, 2))
    hashes = hash_rows(values)
    # Where the probes say little, as outside a primitive's domain, the program stands for itself.
    unknown = np.flatnonzero(np.isfinite(values).sum(axis=1) < 2)
    hashes[unknown] = hash_rows(programs.code[unknown].reshape(len(unknown), programs.code[0].size).astype(float))
    return hashes, np.isinf(values).all(axis=1) | ((flat | ~has_variable) & drop_constants)


def over_parameterised(programs: Programs, n_variables: int) -> np.ndarray:
    """Whether the Jacobian is rank-deficient at each of three random points. One alone may be merely saturated."""
    deficient = np.zeros(programs.size, bool)
    for k in np.unique(programs.n_params[programs.n_params > 1]):
        suspects = np.flatnonzero(programs.n_params == k)
        for attempt in range(3):
            suspects = suspects[_deficient(programs.take(suspects), n_variables, k, attempt)]
        deficient[suspects] = True
    return deficient


def _deficient(programs: Programs, n_variables: int, k: int, attempt: int) -> np.ndarray:
    rows, step = k + 2 + 4 * attempt, 1e-5
    point = _probe_values(10 + attempt, (k, 1)) / (1 + attempt)
    params = point * (1 + step * np.hstack([np.eye(k), -np.eye(k)]))
    columns = np.tile(_probe_values(20 + attempt, (n_variables, rows)), 2 * k)
    deficient = np.zeros(programs.size, bool)
    batch = max(1, 40_000 // (k * rows))  # to stay in cache
    for begin in range(0, programs.size, batch):
        part = programs.take(slice(begin, begin + batch))
        values = run_on_host(part, columns, np.repeat(params, rows, axis=1)).reshape(-1, 2, k, rows)
        with np.errstate(all="ignore"):
            jacobian = (values[:, 0] - values[:, 1]).transpose(1, 2, 0).copy()
            jacobian /= np.abs(jacobian).max(axis=0) + 1e-300
            # Gram–Schmidt. A NaN compares false, so what cannot be judged is kept.
            smallest = np.full(part.size, np.inf)
            for j, column in enumerate(jacobian):
                norm = np.sqrt((column**2).sum(axis=0))
                smallest = np.minimum(smallest, norm)
                unit = column / (norm + 1e-300)
                jacobian[j + 1 :] -= (jacobian[j + 1 :] * unit).sum(axis=1, keepdims=True) * unit
        deficient[begin : begin + batch] = smallest < 1e-8
    return deficient
