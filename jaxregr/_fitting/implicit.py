"""Derivatives of a nonlinear least-squares solution, of any order, by the implicit function theorem."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .._core.arrays import Array, product, usual_promotion
from .._core.slopes import mended, raw_slopes
from .linear import column_sizes, solve_scaled

_FEW = 32  # entries of an argument, up to which its whole Jacobian is formed


class Curve(NamedTuple):
    predict: Callable[..., jax.Array]  # of the parameters and then the inputs; one value for each row
    backward: bool  # only reverse mode can differentiate it


class Question(NamedTuple):
    """All that a solution depends on. Parameters and rows are flat."""

    start: jax.Array
    lower: jax.Array
    upper: jax.Array
    y: jax.Array
    weights: jax.Array
    inputs: list[Array]


def unit_of(question: Question) -> jax.Array:
    """Squares are summed at unit scale, where they cannot overflow."""
    sizes = jnp.where(question.weights > 0, question.y * jnp.sqrt(question.weights), 0)
    return column_sizes(sizes[:, None])[0]


def misfits(prediction: jax.Array, question: Question) -> jax.Array:
    """A row of no weight may hold anything, NaN too."""
    misfit = prediction - question.y
    return jnp.where((question.weights == 0) & ~jnp.isfinite(misfit), 0, misfit)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def solution_of(curve: Curve, found: jax.Array, question: Question) -> tuple[jax.Array, jax.Array]:
    """`found`, which must answer the question, and its sum of squares."""
    return found, jnp.sum(question.weights * misfits(curve.predict(found, *question.inputs), question) ** 2)


@usual_promotion
def _tangents(curve: Curve, primals: tuple[jax.Array, Question], tangents: tuple[Array, Question]) -> Array:
    question, changes = primals[1], tangents[1]
    params, sse = solution_of(curve, *primals)
    predict, unit = curve.predict if curve.backward else _guarded(curve.predict), unit_of(question)

    def linearised(params: jax.Array, question: Question) -> tuple[jax.Array, jax.Array]:
        values, slopes = raw_slopes(lambda params: predict(params, *question.inputs), params, curve.backward)
        return misfits(values, question) / unit, slopes / unit

    residuals, slopes = linearised(params, question)
    weights, free = question.weights, (params > question.lower) & (params < question.upper)
    design = slopes.T * free * jnp.where(weights > 0, jnp.sqrt(jnp.where(weights > 0, weights, 1)), 0)[:, None]
    sizes = column_sizes(design)
    solved = solve_scaled(design / sizes, residuals[:, None], jnp.ones_like(sizes))

    def conditions(params: jax.Array, *leaves: Array) -> tuple[jax.Array, jax.Array]:
        question = jax.tree.unflatten(jax.tree.structure(primals[1]), leaves)
        residuals, slopes = linearised(params, question)
        weighted = question.weights * residuals
        return product(slopes / sizes[:, None], weighted), jnp.sum(weighted * residuals) * unit * unit

    # A parameter follows its bound, and in a direction that the data leave open it follows its start.
    moved = changes.start
    if not all(isinstance(change, SymbolicZero) for change in (changes.start, changes.lower, changes.upper)):
        with_bound = jnp.where(params <= question.lower, _dense(changes.lower), _dense(changes.upper))
        moved = jnp.where(free, product(solved.null, _dense(changes.start) * sizes) / sizes, with_bound)
    d_gradient, d_sse = _partial_jvp(conditions, jax.tree.leaves((params, question)), jax.tree.leaves((moved, changes)))
    # The Hessian is JᵀJ + S. Inverting it through J's triangle finds its rank, and squares no condition number.
    curvature = raw_slopes(lambda at: product(linearised(at, question)[1], weights * residuals), params, curve.backward)
    correction = product(solved.gram_inverse, jnp.where(free & free[:, None], curvature[1], 0) / sizes / sizes[:, None])
    step = jnp.linalg.solve(jnp.eye(len(params), dtype=params.dtype) + correction, solved.gram_inverse)
    return (params, sse), (_dense(moved) - product(step, d_gradient) / sizes, d_sse)


solution_of.defjvp(_tangents, symbolic_zeros=True)


def _dense(change: Array) -> jax.Array:
    return jnp.zeros(change.shape, change.dtype) if isinstance(change, SymbolicZero) else change


def _of_some(function: Callable[..., Array], args: Sequence[Array], chosen: Sequence[int]) -> Callable[..., Array]:
    def narrowed(*values: Array) -> Array:
        given = dict(zip(chosen, values, strict=True))
        return function(*(given.get(i, arg) for i, arg in enumerate(args)))

    return narrowed


def _partial_jvp(function: Callable[..., Array], args: Sequence[Array], changes: Sequence[Array]) -> Array:
    """Arguments that do not change are left out, since zero times an infinite slope is NaN."""
    moving = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]
    return jax.jvp(_of_some(function, args, moving), [args[i] for i in moving], [changes[i] for i in moving])[1]


def _guarded(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """The same function, whose undefined slopes are mended, at every order. They are taken forward for its first and
    its small arguments, so reverse mode then needs no pass through the function, and a loop in it does no harm."""
    guarded = jax.custom_jvp(function)

    @usual_promotion
    def tangent(args: Sequence[Array], changes: Sequence[Array]) -> tuple[jax.Array, jax.Array]:
        value, rest = guarded(*args), list(changes)
        total = jnp.zeros_like(value)
        for i, change in enumerate(changes):
            if not isinstance(change, SymbolicZero) and (i == 0 or change.size <= _FEW):
                slopes = _guarded(partial(_finite_slopes, function, i))(*args)
                total += jnp.tensordot(slopes, change.astype(slopes.dtype), change.ndim, precision="highest")
                rest[i] = SymbolicZero(jax.typeof(change))
        return value, total + _partial_jvp(function, args, rest)

    guarded.defjvp(tangent, symbolic_zeros=True)
    return guarded


def _finite_slopes(function: Callable[..., jax.Array], position: int, *args: Array) -> jax.Array:
    def of_flat(flat: jax.Array) -> jax.Array:
        return _of_some(function, args, [position])(flat.reshape(args[position].shape))

    flat = args[position].ravel()
    slopes = jnp.moveaxis(mended(of_flat, flat, raw_slopes(of_flat, flat)[1]), 0, -1)
    return slopes.reshape(slopes.shape[:-1] + args[position].shape)
