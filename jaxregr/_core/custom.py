"""A user's JAX function that formulas cannot express, as an operator."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .arrays import Array, PyTree, usual_promotion
from .devices import float64_on_cpu
from .operators import Operator
from .slopes import finite_slopes
from .staging import Staged, identity_of, remembered, stage


@dataclass(frozen=True, eq=False, repr=False)
class CustomOperator(Operator):
    """Two are equal if they compute the same, so that they share what has been compiled."""

    custom: Callable[..., Array] = jnp.positive
    identity: Hashable = field(default_factory=object)
    backward: bool = False  # only reverse mode can differentiate it
    _traces: dict[Hashable, tuple[Staged, list[Array]]] = field(default_factory=dict)

    @classmethod
    @usual_promotion
    def of(cls, name: str, function: Callable[..., Array], *examples: Array, rowwise: bool = True) -> CustomOperator:
        """A `rowwise` function is one of scalars; any other takes whole columns, and then its parameters."""
        with float64_on_cpu():
            backward = stage(function, *examples)[0].uses("custom_vjp")
            return cls(name, len(examples), "", function, rowwise, identity_of(function, *examples), backward)

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and hash(other) == hash(self) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    @property
    def _key(self) -> Hashable:
        return self.name, self.identity

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # since the function is seldom one that can be imported

        return _unpickled, (self.name, self.arity, cloudpickle.dumps(self.custom), self.rowwise, self.backward)

    def on_device(self, *args: Array) -> Array:
        return jnp.vectorize(self.custom)(*args) if self.rowwise else self.custom(*args)

    def on_host(self, *args: Array) -> np.ndarray:
        return self._run(CustomOperator.on_device, args)

    def slopes(self, *args: Array) -> list[np.ndarray | None]:
        """Row by row, to each argument; None for the columns of a function that is not `rowwise`."""
        return self._run(CustomOperator.slopes_on_device, args)

    def slopes_on_device(self, *args: jax.Array) -> list[Array]:
        if self.rowwise:
            differentiate = jax.jacrev if self.backward else jax.jacfwd
            return list(jnp.vectorize(differentiate(self.custom, range(self.arity)))(*args))
        columns = [arg for arg in args if arg.ndim]
        params = jnp.stack(args[len(columns) :])

        def of_params(params: jax.Array) -> jax.Array:
            return jnp.broadcast_to(self.custom(*columns, *params), columns[0].shape).astype(params.dtype)

        return [*[None] * len(columns), *finite_slopes(of_params, params, self.backward)[1]]

    @usual_promotion
    def _run(self, method: Callable[..., PyTree], args: tuple[Array, ...]) -> PyTree:
        """Compiled through jaxregr's own cache: JAX's would keep every loop of every function for ever."""
        arrays = [np.asarray(arg, float) for arg in (np.broadcast_arrays(*args) if self.rowwise else args)]
        key = method, *(array.shape for array in arrays)
        with float64_on_cpu():
            if key not in self._traces:
                self._traces[key] = stage(partial(method, self), *arrays)
            staged, captured = self._traces[key]
            return jax.device_get(remembered(staged, staged.__call__)(captured, *arrays))


def _unpickled(name: str, arity: int, function: bytes, rowwise: bool, backward: bool) -> CustomOperator:
    import cloudpickle

    return CustomOperator(name, arity, "", cloudpickle.loads(function), rowwise, backward=backward)
