"""A fitted formula as a pure JAX function of its parameters and X."""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, PyTree, as_floats, usual_promotion
from .._core.expression import Expr, columns_used, listing_order, nodes, parameters, trace
from .._core.groups import Groups
from .._core.inputs import keys_in
from .._core.operators import SUB

Variables = tuple[tuple[str, Hashable], ...]


@usual_promotion
def pure_function(expr: Expr, variables: Variables, params: PyTree, X: PyTree) -> jax.Array:
    columns = _columns(expr, variables, X)
    arrays = as_floats(*columns.values(), *_in_order(expr, params))
    result = trace(expr, dict(zip(columns, arrays, strict=False)), arrays[len(columns) :])
    return jnp.broadcast_to(jnp.asarray(result, arrays[0].dtype), arrays[0].shape)


@usual_promotion
def grouped_function(
    expr: Expr, variables: Variables, known: Groups, places: np.ndarray, params: Array, X: PyTree, groups: Any = None
) -> jax.Array:
    """`places` has the position in `params` of each group's value of each parameter."""
    if len(params) != places.max(initial=-1) + 1:
        raise ValueError(f"params must hold {places.max(initial=-1) + 1} values, not {len(params)}")
    values, names = _array(params)[places[known.codes_for(X, groups)].T], [leaf.name for leaf in parameters(expr)]
    return pure_function(expr, variables, dict(zip(names, values, strict=True)), X)


@usual_promotion
def rates_function(forms: list[Expr], variables: Variables, params: dict[str, Array], state: Array) -> jax.Array:
    """Each form's value, along the last axis as the state's variables are."""
    if (state := _array(state)).shape[-1:] != (len(variables),):
        raise ValueError(
            f"the state's last axis must have {len(variables)} variable(s), but its shape is {state.shape}"
        )
    columns = {name: state[..., i] for i, (name, _) in enumerate(variables)}
    return jnp.stack([pure_function(form, variables, params, columns) for form in forms], axis=-1)


@usual_promotion
def centred_polynomial(centred: Expr, plain: Expr, variables: Variables, params: PyTree, X: PyTree) -> jax.Array:
    """The plain powers' coefficients cancel, so only their change from the fitted ones goes through those powers."""
    (column,) = _columns(plain, variables, X).values()
    centre = next(node.args[1].value for node in nodes(centred) if node.op is SUB)
    # A NumPy column is centred before JAX can round it to float32.
    x, offset, *given = as_floats(column, column - centre, *_in_order(plain, params))
    fitted, stable = (jnp.asarray([leaf.value for leaf in parameters(form)], x.dtype) for form in (plain, centred))
    return jnp.polyval(stable[::-1], offset) + jnp.polyval((jnp.stack(given) - fitted)[::-1], x)


def _in_order(expr: Expr, params: PyTree) -> list[Array]:
    names = [node.name for node in parameters(expr)]
    if not isinstance(params, dict):
        listed = [names[i] for i in listing_order(names)]
        if len(params) != len(names):
            raise ValueError(f"params must hold {len(names)} value(s) ({', '.join(listed)}), not {len(params)}")
        params = dict(zip(listed, params, strict=True))
    return [params[name] for name in names]


def _columns(expr: Expr, variables: Variables, X: PyTree) -> dict[int, Array]:
    if hasattr(X, "keys") and not hasattr(X, "dtype"):
        keys = keys_in(X, dict(variables), columns_used(expr)) or {0: next(iter(X))}
        return {i: _array(X[key]) for i, key in keys.items()}
    X = _array(X)
    single = len(variables) == 1 and X.ndim < 2
    if not single and X.shape[-1:] != (len(variables),):
        raise ValueError(f"X must have {len(variables)} column(s), but has shape {X.shape}")
    return {i: X if single else X[..., i] for i in range(len(variables))}


def _array(values: PyTree) -> Array:
    traced = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values))
    return jnp.asarray(values) if traced else np.asarray(values) * 1.0
