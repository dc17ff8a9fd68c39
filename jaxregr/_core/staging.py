"""Users' functions, known by what they compute now rather than by which object they are.

JAX caches by a function's identity. That compiles a fresh lambda again and keeps the result for ever, and it misses a
change to a global that the function reads. So each call traces the function, and its trace is the key.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun

from .arrays import Array, PyTree

# Each holds about 200 memory maps, and Linux ends a process at 65,530.
_MOST_COMPILED = 32
_compiled: OrderedDict[Hashable, Callable[..., Any]] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Staged:
    """A trace, to be called with the values that it captured and then its arguments. Two are equal if they
    take the same steps."""

    jaxpr: Jaxpr
    outputs: Any  # their tree's structure

    def __call__(self, captured: list[Array], *args: PyTree) -> PyTree:
        flat = jaxpr_as_fun(ClosedJaxpr(self.jaxpr, captured))(*jax.tree.leaves(args))
        return jax.tree.unflatten(self.outputs, flat)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Staged) and self._key == other._key)

    def __hash__(self) -> int:
        return self._key[0]

    @cached_property
    def _key(self) -> tuple[int, Hashable]:
        structure = _jaxpr_structure(self.jaxpr), self.outputs
        return hash(structure), structure

    def uses(self, prefix: str) -> bool:
        """Whether it holds a primitive whose name starts so."""
        return any(name.startswith(prefix) for name in _primitives(self.jaxpr))


def stage(function: Callable[..., PyTree], *args: PyTree) -> tuple[Staged, list[Array]]:
    traced, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    # Newer versions of JAX keep the captured values in the jaxpr, and a cache should not hold on to them.
    emptied = ClosedJaxpr(traced.jaxpr, [np.zeros(())] * len(traced.consts)).jaxpr
    return Staged(emptied, jax.tree.structure(shapes)), list(traced.consts)


def identity_of(function: Callable[..., PyTree], *args: PyTree) -> Hashable:
    """Equal for functions that compute the same from such arguments, and have the same derivatives."""
    staged, captured = stage(function, *args)

    def differentiated(*args: PyTree) -> PyTree:
        if not staged.uses("custom_vjp"):
            return jax.jvp(function, args, args)
        value, pullback = jax.vjp(function, *args)
        return value, pullback(value)

    if staged.uses("custom_"):  # only a derivative's trace shows such a rule
        staged, captured = stage(differentiated, *args)
    return staged, _structure(captured)


def remembered(key: Hashable, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` under jit, or an earlier one with the same key. The least recently used are freed."""
    with _lock:
        _compiled[key] = _compiled.pop(key) if key in _compiled else jax.jit(function)
        while len(_compiled) > _MOST_COMPILED:
            _compiled.popitem(last=False)
        return _compiled[key]


def _bare(jaxpr: Jaxpr | ClosedJaxpr) -> Jaxpr:
    return jaxpr.jaxpr if isinstance(jaxpr, ClosedJaxpr) else jaxpr


def _primitives(jaxpr: Jaxpr) -> Iterator[str]:
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in jax.tree.leaves(equation.params):
            if isinstance(inner, Jaxpr | ClosedJaxpr):
                yield from _primitives(_bare(inner))


def _structure(value: Any) -> Hashable:
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return _jaxpr_structure(_bare(value)), _structure(getattr(value, "consts", ()))
    if isinstance(value, list | tuple):
        return tuple(map(_structure, value))
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return _structure(jax.random.key_data(value))
    if hasattr(value, "__array__") and not isinstance(value, type | jax.core.Tracer):
        array = np.asarray(value)
        return array.dtype.str, array.shape, array.tobytes()
    return value if isinstance(value, Hashable) else object()


def _jaxpr_structure(jaxpr: Jaxpr) -> Hashable:
    numbers: dict[Any, int] = {}

    def atoms(some: Any) -> Hashable:
        return tuple(
            (_structure(atom.val) if isinstance(atom, Literal) else numbers.setdefault(atom, len(numbers)), atom.aval)
            for atom in some
        )

    def options(equation: Any) -> Hashable:
        # Custom rules are new objects in each trace. Callers key on the trace of a derivative instead.
        skips_rules = equation.primitive.name.startswith("custom_") and "call_jaxpr" in equation.params
        chosen = {"call_jaxpr": equation.params["call_jaxpr"]} if skips_rules else equation.params
        return tuple((name, _structure(value)) for name, value in chosen.items())

    inputs = atoms([*jaxpr.constvars, *jaxpr.invars])
    steps = tuple((eq.primitive, atoms(eq.invars), options(eq), atoms(eq.outvars)) for eq in jaxpr.eqns)
    return inputs, steps, atoms(jaxpr.outvars)
