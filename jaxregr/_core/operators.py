"""The elementary operators that every formula is written in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """An elementwise function. A built-in one is the NumPy and JAX function called `ufunc`."""

    name: str
    arity: int
    ufunc: str = ""
    custom: Callable[..., Any] | None = None
    rowwise: bool = True  # False for a user's function of whole columns

    def on_device(self, *args: Any) -> Any:
        return (self.custom or getattr(jnp, self.ufunc))(*args)

    def on_host(self, *args: Any) -> Any:
        if self.custom is None:
            return getattr(np, self.ufunc)(*args)
        with jax.enable_x64(True):
            return np.asarray(self.custom(*map(jnp.asarray, args)))

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        # Operators are compared by identity, which a copy would lose.
        return (
            (Operator, (self.name, self.arity, "", self.custom, self.rowwise))
            if self.custom
            else (_built_in, (self.name,))
        )


VARIABLE, PARAMETER, CONSTANT = Operator("variable", 0), Operator("parameter", 0), Operator("constant", 0)
ADD, SUB = Operator("+", 2, "add"), Operator("-", 2, "subtract")
MUL, DIV = Operator("*", 2, "multiply"), Operator("/", 2, "divide")
POW, NEG, IDENTITY = Operator("**", 2, "power"), Operator("neg", 1, "negative"), Operator("identity", 1, "positive")

_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_OTHERS = ("exp", "expm1", "log", "log10", "log2", "log1p", "sqrt", "square", "abs", "sign")
FUNCTIONS = {name: Operator(name, 1, name) for name in (*_OTHERS, *_TRIGONOMETRIC)}
FUNCTIONS |= {f"arc{name}": Operator(f"arc{name}", 1, f"arc{name}") for name in _TRIGONOMETRIC}
FUNCTIONS |= {f"a{name}": FUNCTIONS[f"arc{name}"] for name in _TRIGONOMETRIC}
FUNCTIONS |= {name: Operator(name, 2, name) for name in ("arctan2", "maximum", "minimum")}
EXP, LOG, SQRT, SQUARE, ABS = (FUNCTIONS[name] for name in ("exp", "log", "sqrt", "square", "abs"))
SIN, COS, TAN = (FUNCTIONS[name] for name in ("sin", "cos", "tan"))

BUILT_IN = FUNCTIONS | {op.name: op for op in (VARIABLE, PARAMETER, CONSTANT, ADD, SUB, MUL, DIV, POW, NEG, IDENTITY)}


def _built_in(name: str) -> Operator:
    return BUILT_IN[name]
