"""Regressions that are linear in their parameters: on the columns of X, on powers of x, or on any basis."""

import math
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.checks import require_count, require_finite
from .._core.data import Dataset
from .._core.expression import Expr, call, constant, parameter, parameters, sum_of, variable, with_values
from .._core.inputs import Inputs, named_column, prepare, split_targets
from .._core.operators import MUL, POW, SUB
from .._core.parser import parse, unused_by
from .._fitting.solution import Solution, Status
from .._models.model import Model
from .._models.records import Parts, Reported, Scores
from .._models.uncertainty import uncertainty_given
from .._noise.choice import noise_named
from .._noise.true_x import calibrated
from .callables import expression_of
from .extended import Extended, evaluate_terms
from .least_squares import LinearFit, solve
from .marginal import marginalised
from .with_noise import fit_with_noise, polished

MAX_DEGREE = 64
_ONE = constant(1)


def fit_linear(
    X: Inputs,
    y: ArrayLike,
    intercept: bool = True,
    *,
    sigma: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    sigma_x: Any = None,
    scatter: bool = False,
    dropna: bool = False,
) -> Any:
    """Fit y = intercept + Σ bⱼ·xⱼ, and return a `Model`.

    Args:
        X: An array of shape (rows,) or (rows, variables), a dict of columns, or a DataFrame.
        y: The target. With several columns, the result is a list of models.
        intercept: Whether to fit one. It comes first in `params`.
        sigma: Each y's standard deviation, taken as absolute; or their covariance matrix.
        weights: Relative weights, like 1/sigma². A zero leaves its row out.
        sigma_x: The errors of X: a number, an array like X or like one row, or a dict by column.
        scatter: Whether to fit an intrinsic scatter beside `sigma`.
        dropna: Whether to leave out rows with a NaN or an infinity, which are otherwise an error.

    >>> fit_linear([0, 1, 2], [1, 3, 5]).params.tolist()
    [1.0, 2.0]
    """
    responses = _responses(X, y, sigma, weights, sigma_x, scatter, dropna)
    data = responses[0]
    basis = [_ONE] * bool(intercept) + [variable(i, name) for i, name in enumerate(data.names)]
    design = [Extended(column) for column in [np.ones(len(data))] * bool(intercept) + list(data.columns)]
    names = ["intercept"] * bool(intercept) + [f"b_{name}" for name in data.names]
    return _models(
        basis, names, _with_more_noise(basis, solve(lambda _: design, len(design), responses), responses), responses
    )


def fit_basis(
    basis: Sequence[str | Callable],
    X: Inputs,
    y: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    sigma_x: Any = None,
    scatter: bool = False,
    dropna: bool = False,
) -> Any:
    """Fit y = Σ bⱼ·gⱼ(X), and return a `Model`.

    Args:
        basis: Each g, as a formula with no parameters or a JAX function of X.
        X: An array of shape (rows,) or (rows, variables), a dict of columns, or a DataFrame.
        y: The target. With several columns, the result is a list of models.
        sigma: Each y's standard deviation, taken as absolute; or their covariance matrix.
        weights: Relative weights, like 1/sigma². A zero leaves its row out.
        sigma_x: The errors of X: a number, an array like X or like one row, or a dict by column.
        scatter: Whether to fit an intrinsic scatter beside `sigma`.
        dropna: Whether to leave out rows with a NaN or an infinity, which are otherwise an error.

    >>> fit_basis(["1", "x**2"], [0, 1, 2], [1, 3, 9]).formula
    '1.0 + 2.0*x**2'
    """
    if isinstance(basis, str) or callable(basis) or not len(basis := list(basis)):
        raise TypeError("basis must be a list of one or more formulas or JAX functions")
    responses = _responses(X, y, sigma, weights, sigma_x, scatter, dropna, unused_by(basis))
    data, terms, labels = responses[0], [], []
    for i, entry in enumerate(basis):
        name = getattr(entry, "__name__", "<lambda>").replace("<lambda>", f"basis{i}")
        labels.append(f"basis function {name if callable(entry) else entry!r}")
        terms.append(_of_function(entry, name, data) if callable(entry) else parse(entry, data.names))
        if unknown := parameters(terms[-1]):
            raise ValueError(f"{labels[-1]} uses {unknown[0].name!r}, but the variables are {', '.join(data.names)}")
    return _models(terms, _numbered(len(terms)), _fits(terms, labels, responses), responses)


def fit_polynomial(
    x: Inputs,
    y: ArrayLike,
    degree: int,
    *,
    sigma: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    sigma_x: Any = None,
    scatter: bool = False,
    dropna: bool = False,
) -> Any:
    """Fit y = b0 + b1·x + …, and return a `Model`.

    Where those powers would cancel, as for timestamps, `formula` and `predict` use powers of x − centre.

    Args:
        x: One column.
        y: The target. With several columns, the result is a list of models.
        degree: The highest power. `params` go by ascending powers.
        sigma: Each y's standard deviation, taken as absolute; or their covariance matrix.
        weights: Relative weights, like 1/sigma². A zero leaves its row out.
        sigma_x: The errors of X: a number, an array like X or like one row, or a dict by column.
        scatter: Whether to fit an intrinsic scatter beside `sigma`.
        dropna: Whether to leave out rows with a NaN or an infinity, which are otherwise an error.

    >>> fit_polynomial([0, 1, 2, 3], [2, 4, 8, 14], 2).params.tolist()
    [2.0, 1.0, 1.0]
    """
    if require_count(degree, "degree", 0) > MAX_DEGREE:
        raise ValueError(f"degree is {degree}; the limit is {MAX_DEGREE}")
    responses = _responses(x, y, sigma, weights, sigma_x, scatter, dropna)
    data, names = responses[0], _numbered(degree + 1)
    if len(data.columns) != 1:
        raise ValueError(f"x must be one column, not {len(data.columns)}; use fit_basis for several variables")
    leaf, column = variable(0, data.names[0]), data.columns[0]
    labels, plain = [f"x**{power}" for power in range(degree + 1)], _powers(leaf, degree)
    if degree and np.ptp(column):
        unit = 10.0 ** math.floor(math.log10(np.ptp(column) / 4))
        centre = float(f"{round((column.min() + column.max()) / 2 / unit) * unit:.15g}")
        centred = _powers(call(SUB, leaf, constant(centre)), degree)
        fits = _fits(centred, labels, responses)
        if fits[0].uncertainty.rank > degree:
            models = [
                _polynomial(plain, centred, centre, fit, response)
                for fit, response in zip(fits, responses, strict=True)
            ]
            return models if len(models) > 1 else models[0]
    return _models(plain, names, _fits(plain, labels, responses), responses)


def _of_function(function: Callable, name: str, data: Dataset) -> Expr:
    return expression_of(lambda _, X: function(X), name, [], data)


def _powers(base: Expr, degree: int) -> list[Expr]:
    return [_ONE, base, *(call(POW, base, constant(power)) for power in range(2, degree + 1))][: degree + 1]


def _polynomial(plain: list[Expr], centred: list[Expr], centre: float, fit: LinearFit, data: Dataset) -> Model:
    """Multiplies out the powers of x − centre in exact arithmetic."""
    count, names = len(plain), _numbered(len(plain))
    exact = [Fraction(high) + Fraction(low) for high, low in zip(*fit.params, strict=True)]
    root, shift = fit.uncertainty.root.copy(), Fraction(centre)
    for first in range(count - 1):  # Horner's rule, again and again
        for i in reversed(range(first, count - 1)):
            exact[i] -= shift * exact[i + 1]
            root[i] -= centre * root[i + 1]
    expanded = Reported(_weighted_sum(plain, names, exact, data), root)
    stable = _weighted_sum(centred, names, fit.params.high, data)
    cancellation = np.polyval(np.abs(np.array(exact[::-1], float)), np.abs(data.columns).max())
    if cancellation < 1e4 * np.abs(data.y).max():
        uncertainty = fit.uncertainty._replace(root=expanded.root)
        return Model(Parts(expanded.expression, data, Status.CONVERGED.label, uncertainty=uncertainty, noise=fit.noise))
    return Model(Parts(stable, data, Status.CONVERGED.label, Scores(), fit.uncertainty, expanded, fit.noise))


def _responses(
    X: Inputs,
    y: ArrayLike,
    sigma: Any,
    weights: Any,
    sigma_x: Any,
    scatter: bool,
    dropna: bool,
    ignorable: Callable[[str], bool] = lambda name: False,
) -> list[Dataset]:
    columns = split_targets(y)
    if len(columns) > 1 and dropna:  # they share one factorisation, and so their rows
        named = list(map(named_column, columns))
        whole = np.isfinite(np.array([values for _, values in named])).all(axis=0)
        columns = [{name: np.where(whole, values, np.nan)} for name, values in named]
    return [
        prepare(X, column, sigma, dropna, True, weights, None, ignorable, None, sigma_x, scatter) for column in columns
    ]


def _numbered(count: int) -> list[str]:
    return [f"b{i}" for i in range(count)]


def _fits(terms: list[Expr], labels: list[str], responses: list[Dataset]) -> list[LinearFit]:
    def design(precise: bool) -> list[Extended]:
        columns = evaluate_terms(terms, responses[0].columns, precise)
        for column, label in zip(columns, labels, strict=True):
            require_finite(column.high, label)
        return columns

    return _with_more_noise(terms, solve(design, len(terms), responses), responses)


def _with_more_noise(terms: list[Expr], fits: list[LinearFit], responses: list[Dataset]) -> list[LinearFit]:
    """Errors in x and scatter make the likelihood nonlinear, so least squares only gives the start."""

    def refitted(fit: LinearFit, given: Dataset) -> LinearFit:
        expr, data = _weighted_sum(terms, _numbered(len(terms)), fit.params.high, given), calibrated(given)
        start = Solution(fit.params.high, np.inf, Status.CONVERGED, 0)
        found, noise = fit_with_noise(expr, data, noise_named("squared", data), start, partial(polished, expr))
        expr, noise = marginalised(with_values(expr, found.params), given, noise)
        values = np.array([leaf.value for leaf in parameters(expr)])
        return LinearFit(Extended(values, 0 * values), uncertainty_given(expr, given, noise), noise)

    return list(map(refitted, fits, responses, strict=True)) if responses[0].has_more_noise else fits


def _weighted_sum(terms: list[Expr], names: list[str], values: Any, data: Dataset) -> Expr:
    while not set(names).isdisjoint(data.names):
        names = [f"w_{name}" for name in names]
    weights = [parameter(float(value), name) for value, name in zip(values, names, strict=True)]
    return sum_of(
        [weight if term == _ONE else call(MUL, weight, term) for weight, term in zip(weights, terms, strict=True)]
    )


def _models(terms: list[Expr], names: list[str], fits: list[LinearFit], responses: list[Dataset]) -> Any:
    rank = fits[0].uncertainty.rank
    if rank < len(terms):
        cause = (
            "there are fewer rows than parameters"
            if len(responses[0]) < len(terms)
            else "some columns are zero or depend on others, to rounding"
        )
        solution = "Many solutions fit alike, and this is the least in norm that rounding allows"
        warnings.warn(f"the rank is {rank}, not {len(terms)}: {cause}. {solution}", RuntimeWarning, 3)
    status = (Status.RANK_DEFICIENT if rank < len(terms) else Status.CONVERGED).label
    models = [
        Model(
            Parts(
                _weighted_sum(terms, names, fit.params.high, data),
                data,
                status,
                Scores(),
                fit.uncertainty,
                noise=fit.noise,
            )
        )
        for fit, data in zip(fits, responses, strict=True)
    ]
    return models if len(models) > 1 else models[0]
