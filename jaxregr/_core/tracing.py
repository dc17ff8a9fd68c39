"""A user's JAX function as an expression, so that it prints, saves and runs like a typed formula."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from .arrays import usual_promotion
from .devices import float64_on_cpu
from .expression import Expr, call, constant
from .operators import ADD, CONSTANT, DIV, EXP, FUNCTIONS, MUL, NEG, POW, SPECIAL, SQRT, SUB, Operator

_ONE = constant(1)
_OPERATORS: dict[str, Operator] = FUNCTIONS | {"add": ADD, "sub": SUB, "mul": MUL, "div": DIV, "pow": POW, "neg": NEG}
_OPERATORS |= {"max": FUNCTIONS["maximum"], "min": FUNCTIONS["minimum"], "atan2": FUNCTIONS["arctan2"]}
_OPERATORS |= {"erf": SPECIAL["erf"], "erfc": SPECIAL["erfc"], "lgamma": SPECIAL["gammaln"]}
_REWRITES: dict[str, Callable[[Expr], Expr]] = {
    "square": lambda a: call(POW, a, constant(2)),
    "rsqrt": lambda a: call(DIV, _ONE, call(SQRT, a)),
    "logistic": lambda a: call(DIV, _ONE, call(ADD, _ONE, call(EXP, call(NEG, a)))),
}
# These only move entries about, so running them on entry numbers shows where each one goes.
_LAYOUT = {"slice", "squeeze", "reshape", "broadcast_in_dim", "transpose", "concatenate", "unstack", "stack", "split"}


class _UntranslatableError(Exception):
    pass


@usual_promotion
def translate(function: Callable[..., Any], leaves: Sequence[Expr]) -> Expr | None:
    """`function` of one scalar for each leaf, written in NumPy's functions; None if they cannot express it."""
    with float64_on_cpu():
        traced = jax.make_jaxpr(lambda *args: function(*args))(*[jax.ShapeDtypeStruct((), np.float64)] * len(leaves))
        table = list(leaves)
        try:
            (result,) = _run(traced, [np.array(i) for i in range(len(leaves))], table)
        except _UntranslatableError:
            return None
    return table[result.item()] if result.size == 1 else None


def _run(closed: Any, inputs: Sequence[np.ndarray], table: list[Expr]) -> list[np.ndarray]:
    """Interpret a jaxpr on arrays of positions in `table`."""

    def elementwise(build: Callable[..., Expr], *arrays: np.ndarray) -> np.ndarray:
        broadcast = np.broadcast(*arrays)
        table.extend([build(*entries) for entries in broadcast])
        return np.arange(len(table) - broadcast.size, len(table)).reshape(broadcast.shape)

    def numbers(value: Any) -> np.ndarray:
        if np.size(value) > 1000 or not np.isfinite(value).all():
            raise _UntranslatableError
        return elementwise(constant, np.asarray(value))

    def fold(op: Operator, *entries: int) -> Expr:
        args = [table[i] for i in entries]
        if all(arg.op is CONSTANT for arg in args):
            with np.errstate(all="ignore"):
                return table[numbers(op.on_host(*(arg.value for arg in args))).item()]
        return call(op, *args)

    def total(row: np.ndarray) -> int:
        return reduce(lambda a, b: elementwise(lambda *pair: fold(ADD, *pair), a, b), row).item()

    def step(equation: Any, args: list[np.ndarray]) -> Any:
        name, options = equation.primitive.name, equation.params
        if name in _REWRITES:
            return elementwise(lambda i: _REWRITES[name](table[i]), *args)
        if name in _OPERATORS:
            return elementwise(lambda *entries: fold(_OPERATORS[name], *entries), *args)
        if name == "integer_pow":
            return elementwise(lambda *pair: fold(POW, *pair), *args, numbers(options["y"]))
        if name == "convert_element_type" and np.issubdtype(options["new_dtype"], np.floating):
            return args[0]
        if name in _LAYOUT:
            return jax.tree.map(np.asarray, equation.primitive.bind(*args, **options))
        if name == "reduce_sum" and len(options["axes"]) == 1:
            return np.apply_along_axis(total, options["axes"][0], args[0])
        if name == "dot_general" and args[1].ndim == 1 and options["dimension_numbers"][0][0] == (args[0].ndim - 1,):
            return np.apply_along_axis(total, -1, elementwise(lambda *pair: fold(MUL, *pair), *args))
        if name in ("jit", "custom_jvp_call"):
            return _run(options.get("jaxpr") or options["call_jaxpr"], args, table)
        raise _UntranslatableError

    def read(atom: Any) -> np.ndarray:
        return numbers(atom.val) if isinstance(atom, Literal) else known[atom]

    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(numbers, closed.consts), *inputs], strict=True))
    for equation in jaxpr.eqns:
        if math.prod(equation.outvars[0].aval.shape if equation.outvars else ()) > 1000:
            raise _UntranslatableError
        outputs = step(equation, [read(atom) for atom in equation.invars])
        known.update(zip(equation.outvars, outputs if equation.primitive.multiple_results else [outputs], strict=True))
    return [read(atom) for atom in jaxpr.outvars]
