"""Users' JAX functions of the whole of X, as expressions."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from .._core.custom import CustomOperator
from .._core.data import Dataset
from .._core.expression import Expr, call, evaluate, parameters, variable
from .._core.names import usable_name
from .._core.tracing import translate


def expression_of(function: Callable[[Sequence[Any], Any], Any], name: str, weights: list[Expr], data: Dataset) -> Expr:
    """`function(values of the weights, X)` written out if NumPy's functions can do that, and else kept whole."""
    count, n_variables = len(weights), len(data.columns)

    form = data.rows(slice(0))  # so that a pickle of the function does not hold the data again

    def of_columns(*arguments: Any) -> Any:
        X = form.as_given([jnp.atleast_1d(column) for column in arguments[:n_variables]], jnp.stack)
        result = jnp.asarray(function(arguments[n_variables:], X))
        return result[:, 0] if result.shape[1:] == (1,) else result

    leaves = [*(variable(i, label) for i, label in enumerate(data.names)), *weights]
    label, trial = name if usable_name(name) and name not in data.names else "function", np.linspace(0.6, 1.4, count)
    try:
        whole = call(CustomOperator.of(label, of_columns, *data.columns, *trial, rowwise=False), *leaves)
        expected = evaluate(whole, data.columns, trial)
    except (TypeError, ValueError, IndexError, KeyError) as error:
        signature = "(params, X)" if weights else "X"
        raise TypeError(
            f"{name} must be a JAX function (jnp, not np) of {signature}, with one value for each row: {error}"
        ) from error
    if expected.shape != data.y.shape:
        raise ValueError(
            f"{name} must give one value for each of the {len(data)} rows, but gives shape {expected.shape}"
        )
    try:
        written = translate(of_columns, leaves)
    except TypeError, ValueError, IndexError, ZeroDivisionError:
        return whole  # it needs more rows than the one that it was traced on
    if written is None:
        return whole
    # On one row, a function that mixes rows, such as x − mean(x), looks like another.
    values = {weight.name: value for weight, value in zip(weights, trial, strict=True)}
    found = evaluate(written, data.columns, [values[leaf.name] for leaf in parameters(written)])
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return written if np.allclose(found, expected, rtol=1e-9, atol=1e-13 * size, equal_nan=True) else whole
