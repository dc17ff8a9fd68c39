"""`find_basis`: the term search alone."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.checks import require_count
from .._core.expression import Expr, evaluate, variable
from .._core.inputs import Inputs, prepare
from .._core.printer import to_text
from .._core.simplify import simplify
from .._fitting.engine import spread_order
from .._noise.objective import Objective
from .._terms.forms import Forms
from .._terms.subsets import MAX_ROWS, MAX_TERMS, Regression


def find_basis(
    X: Inputs,
    y: ArrayLike,
    n_terms: int,
    intercept: bool = True,
    *,
    sigma: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    dropna: bool = False,
) -> list[str]:
    """The terms with no parameter whose weighted sum best explains y, as a list for `fit_basis`.

    Args:
        X: An array of shape (rows,) or (rows, variables), a dict of columns, or a DataFrame.
        y: The target.
        n_terms: How many. Fewer are returned if fewer fit exactly.
        intercept: Whether the list begins with "1", which does not count as a term.
        sigma: Each y's standard deviation, taken as absolute.
        weights: Relative weights, like 1/sigma². A zero leaves its row out.
        dropna: Whether to leave out rows with a NaN or an infinity, which are otherwise an error.

    >>> x = np.linspace(1, 6, 50)
    >>> find_basis(x, 2 + 3 * x**2 - np.sin(x), 2)
    ['1', 'x**2', 'sin(x)']
    """
    data = prepare(X, y, sigma, dropna, weights=weights)
    if not require_count(n_terms, "n_terms") <= min(MAX_TERMS, len(data) - 3):
        raise ValueError(f"n_terms must be at most {MAX_TERMS}, and 3 fewer than the {len(data)} rows; got {n_terms}")
    sample = data.rows(spread_order(data.columns, data.y)[:MAX_ROWS])
    leaves, weights = [variable(i, name) for i, name in enumerate(data.names)], sample.whiten(np.ones(len(sample)))
    terms = Forms(leaves, sample.columns, sample.y, weights, min(16_000, 3000 * len(leaves) ** 2)).summands(rich=True)
    regression = Regression(terms, np.ones((int(bool(intercept)), len(sample))), sample.y, weights)
    *_, finalists = [[()], *regression.search(n_terms, n_paired=8192, beam=32)]

    def misfit(basis: list[Expr]) -> float:
        """On all rows, where a term may be undefined."""
        columns = [evaluate(term, data.columns) for term in basis] + [np.ones(len(data))] * bool(intercept)
        design = data.whiten(np.array(columns).reshape(-1, len(data)).T)
        if not np.isfinite(design).all():
            return np.inf
        design = design / np.abs(design).max(axis=0)
        return float(np.sum((design @ np.linalg.lstsq(design, data.whiten(data.y))[0] - data.whiten(data.y)) ** 2))

    bases = [[simplify(regression.term(index)) for index in subset] for subset in finalists]
    errors = np.array(list(map(misfit, bases)))
    # They are ranked by simplicity too, so the first whose error is as good as the best, within noise, is taken.
    good = errors <= errors.min() * (1 + 8 / len(data)) + Objective(data).floor
    return ["1"] * bool(intercept) + [to_text(term) for term in bases[int(np.argmax(good))]]
