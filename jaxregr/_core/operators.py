"""The elementary operators that every formula is written in."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from .arrays import Array
from .bessel import bessel_j


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """An elementwise function. A built-in one is the NumPy and JAX function called `ufunc`."""

    name: str
    arity: int
    ufunc: str = ""
    custom: Callable[..., Array] | None = None
    rowwise: bool = True  # False for a user's function of whole columns

    def on_device(self, *args: Array) -> Array:
        return getattr(jnp, self.ufunc)(*args)

    def on_host(self, *args: Array) -> Array:
        return getattr(np, self.ufunc)(*args)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _built_in, (self.name,)  # operators are compared by identity, which a copy would lose


class SpecialOperator(Operator):
    """A function of `scipy.special`."""

    def on_device(self, *args: Array) -> Array:
        if self.name in ("j0", "j1"):
            return bessel_j(int(self.name[1]), 1.0 * jnp.asarray(*args))
        return getattr(importlib.import_module("jax.scipy.special"), self.ufunc)(*args)

    def on_host(self, *args: Array) -> Array:
        return getattr(importlib.import_module("scipy.special"), self.ufunc)(*args)  # slow to import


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

# These are functions only where they are called, since columns and parameters often have such names.
SPECIAL: dict[str, Operator] = {"sinc": Operator("sinc", 1, "sinc")}
SPECIAL |= {name: SpecialOperator(name, 1, name) for name in ("erf", "erfc", "gamma", "gammaln", "j0", "j1")}
CALLABLE = FUNCTIONS | SPECIAL

BUILT_IN = CALLABLE | {op.name: op for op in (VARIABLE, PARAMETER, CONSTANT, ADD, SUB, MUL, DIV, POW, NEG, IDENTITY)}


def _built_in(name: str) -> Operator:
    return BUILT_IN[name]
