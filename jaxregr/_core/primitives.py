"""Primitives: the functions, each with parameters of its own, that models are composed of."""

import keyword
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, SupportsIndex

import jax.numpy as jnp
import numpy as np

from .arrays import as_floats
from .custom import CustomOperator
from .expression import Expr, call, map_leaves, parameter, variable
from .operators import CALLABLE, FUNCTIONS, PARAMETER, VARIABLE, Operator
from .tracing import translate


@dataclass(frozen=True, eq=False)
class Primitive:
    """A JAX function `function(w, a)` or `function(w, a, b)` of scalars, with `n_params` weights `w` of its own.

    `arity` 0 makes a leaf, `function(w)`. `cost` is its weight in the "weighted" complexity. `unary` is how a
    two-argument primitive acts on one argument; by default g(a) = g(a, a).

    >>> gauss = Primitive("gauss", lambda w, a: jnp.exp(-((a - w[0]) / w[1]) ** 2), arity=1, n_params=2)
    """

    name: str
    function: Callable[..., Any]
    arity: int = 1
    n_params: int = 0
    cost: float = 1
    unary: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isidentifier() or keyword.iskeyword(self.name):
            raise ValueError(f"a primitive's name must be an identifier, not {self.name!r}")
        if not callable(self.function):
            raise TypeError(f"primitive {self.name!r}: function must be callable")
        if self.arity not in (0, 1, 2):
            raise ValueError(f"primitive {self.name!r}: arity must be 0, 1 or 2, not {self.arity!r}")
        if not isinstance(self.n_params, Integral) or self.n_params < 0:
            raise ValueError(f"primitive {self.name!r}: n_params must be a whole number, not {self.n_params!r}")

    def __repr__(self) -> str:
        return f"Primitive({self.name!r}, arity={self.arity}, n_params={self.n_params})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # They are compared by identity, which a copy would lose.
        return (resolve_primitive, (self.name,)) if self.is_built_in else super().__reduce_ex__(protocol)

    @property
    def is_built_in(self) -> bool:
        return NAMED.get(self.name) is self

    @cached_property
    def template(self) -> Expr:
        """The definition written out: its variables are the arguments, and its parameters w0, w1, ..."""
        return self._written_out(self.function, self.arity)

    @cached_property
    def _unary_template(self) -> Expr | None:
        return self._written_out(self.unary, 1) if self.unary else None

    def apply(self, arguments: Sequence[Expr], tag: str) -> Expr:
        """The primitive written out over `arguments`, with `tag` added to its parameters' names."""
        template = self._unary_template if len(arguments) == 1 and self._unary_template else self.template

        def fill(leaf: Expr) -> Expr:
            if leaf.op is VARIABLE:
                return arguments[int(leaf.value) % len(arguments)]
            return parameter(leaf.value, leaf.name + tag) if leaf.op is PARAMETER else leaf

        return map_leaves(template, fill)

    @cached_property
    def opaque(self) -> Operator:
        """The whole as one operator, of its arguments and then its weights."""
        return self._operator(self.function, self.arity)

    def current(self) -> Primitive:
        """Itself, unless its function reads something that has changed since its first use."""
        if self.template and self.opaque == self._operator(self.function, self.arity):
            return self
        return replace(self)

    def _operator(self, function: Callable[..., Any], arity: int) -> Operator:
        return CustomOperator.of(self.name, partial(_of_scalars, function, arity), *np.ones(arity + self.n_params))

    def _written_out(self, function: Callable[..., Any], arity: int) -> Expr:
        leaves = [variable(i, "ab"[i]) for i in range(arity)]
        leaves += [parameter(math.nan, f"w{i}") for i in range(self.n_params)]
        try:
            # JAX clamps an index that is out of range, where a tuple reports it.
            translate(lambda *values: function(values[arity:], *values[:arity]), leaves)
        except IndexError:
            raise ValueError(f"primitive {self.name!r} uses more than its n_params={self.n_params} weights") from None
        except TypeError, AttributeError:
            pass
        try:
            written = translate(partial(_of_scalars, function, arity), leaves)
        except TypeError as error:
            form = ", ".join("wab"[: arity + 1])
            raise TypeError(f"primitive {self.name!r} must be a JAX function of ({form}): {error}") from error
        if written is None and self.name in FUNCTIONS:
            raise ValueError(f"primitive {self.name!r} needs another name: formulas use that one for NumPy's function")
        return written or call(self._operator(function, arity), *leaves)


def _of_scalars(function: Callable[..., Any], arity: int, *values: Any) -> Any:
    weights = jnp.stack(values[arity:]) if values[arity:] else jnp.zeros(0)
    return as_floats(function(weights, *values[:arity]))[0].reshape(())


def _plain(name: str, cost: float) -> Primitive:
    return Primitive(name, lambda w, a: getattr(jnp, name)(a), cost=cost)


_DEFINITIONS = (
    Primitive("const", lambda w: w[0], 0, 1),
    Primitive("add", lambda w, a, b: a + b, 2),
    Primitive("sub", lambda w, a, b: a - b, 2),
    Primitive("mul", lambda w, a, b: a * b, 2),
    Primitive("div", lambda w, a, b: a / b, 2, cost=2),
    Primitive("pow", lambda w, a, b: jnp.abs(a) ** b, 2, cost=3),
    Primitive("inv", lambda w, a: 1 / a, cost=2),
    Primitive("neg", lambda w, a: -a),
    Primitive("square", lambda w, a: a**2, cost=2),
    Primitive("cube", lambda w, a: a**3, cost=2),
    Primitive("log", lambda w, a: jnp.log(jnp.abs(a)), cost=3),
    Primitive("sqrt", lambda w, a: jnp.sqrt(jnp.abs(a)), cost=2),
    _plain("abs", 2),
    *(_plain(name, 3) for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan")),
    Primitive("linear", lambda w, a: w[0] * a + w[1], 1, 2),
    Primitive("wexp", lambda w, a: jnp.exp(w[0] * a), 1, 1, cost=3),
    Primitive("wlog", lambda w, a: jnp.log(jnp.abs(a + w[0])), 1, 1, cost=3),
    Primitive("wsin", lambda w, a: jnp.sin(w[0] * a + w[1]), 1, 2, cost=3),
    Primitive("winv", lambda w, a: 1 / (a + w[0]), 1, 1, cost=2),
    Primitive("wpow", lambda w, a: jnp.abs(a) ** w[0], 1, 1, cost=3),
    Primitive("wsquare", lambda w, a: (a + w[0]) ** 2, 1, 1, cost=2),
    Primitive("wadd", lambda w, a, b: a + w[0] * b, 2, 1),
    Primitive("wmul", lambda w, a, b: (a + w[0]) * (b + w[1]), 2, 2),
)
NAMED = {primitive.name: primitive for primitive in _DEFINITIONS}
_SYMBOLS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "^": "pow"}
_SETS = {
    "parametric": ("wexp", "wlog", "wsin", "winv", "wpow", "wsquare", "wadd", "wmul", "mul"),
    "arithmetic": ("const", "inv", "add", "sub", "mul", "div", "pow"),
}
PARAMETRIC = tuple(NAMED[name] for name in _SETS["parametric"])

PrimitiveSet = str | Sequence[str | Primitive]


def resolve_primitive(entry: str | Primitive) -> Primitive:
    if isinstance(entry, Primitive):
        return entry if entry.is_built_in else entry.current()
    if not isinstance(entry, str):
        raise TypeError(f"a primitive is a name or a jaxregr.Primitive, not {type(entry).__name__}")
    if _SYMBOLS.get(entry, entry) not in NAMED:
        raise ValueError(f"unknown primitive {entry!r}; the named ones are {', '.join(NAMED)}")
    return NAMED[_SYMBOLS.get(entry, entry)]


def resolve_primitives(primitives: PrimitiveSet) -> tuple[Primitive, ...]:
    """A set's name, or a list of sets' names, primitives' names and primitives."""
    if isinstance(primitives, str) and primitives not in _SETS:
        raise ValueError(f"primitives must be 'parametric', 'arithmetic' or a list, not {primitives!r}")
    listed = [primitives] if isinstance(primitives, str | Primitive) else primitives
    entries = [name for entry in listed for name in (_SETS.get(entry, [entry]) if isinstance(entry, str) else [entry])]
    resolved = tuple(dict.fromkeys(map(resolve_primitive, {id(entry): entry for entry in entries}.values())))
    names = [primitive.name for primitive in resolved]
    if not 0 < len(names) <= 100:
        raise ValueError(f"primitives must hold 1 to 100 entries, not {len(names)}")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"primitives holds two different primitives named {repeated[0]!r}")
    return resolved


def has_free_constant(primitives: Sequence[Primitive]) -> bool:
    return any(primitive.arity == 0 and primitive.template.op is PARAMETER for primitive in primitives)


def function_of_one(entry: str | Primitive) -> Expr:
    """A function or primitive of one argument, written out over one variable and with no protection."""
    if isinstance(entry, str) and entry in CALLABLE and CALLABLE[entry].arity == 1 and entry not in NAMED:
        return call(CALLABLE[entry], variable(0, "a"))
    primitive = resolve_primitive(entry)
    if primitive.arity != 1:
        raise ValueError(f"outer must be a primitive of one argument, but {primitive.name!r} takes {primitive.arity}")
    written = primitive.template
    return written._replace(args=written.args[0].args) if primitive in (NAMED["sqrt"], NAMED["log"]) else written
