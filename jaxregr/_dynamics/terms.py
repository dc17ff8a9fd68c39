"""Proposes sums of terms for one equation, judged to first order by what they do to the whole trajectory."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from .._core.expression import Expr, call, constant, evaluate, parameter, product_of_powers, sum_of
from .._core.operators import COS, DIV, EXP, LOG, MUL, NEG, SIN
from .._core.vocabulary import functions_in
from .._fitting.host import host_triangle
from .._search.problem import Problem
from .._terms.dictionary import Terms
from .._terms.polynomials import eliminations
from .._terms.subsets import MAX_ROWS, SMALLEST_BLOCK, Regression
from .shooting import Fit, Shooting

_MOST_MONOMIALS, _MOST_TERMS = 100, 180
_FUNCTION_NATS = 4.0
_MOST_SUMMED, _MOST_ADDED = 6, 2  # terms
_THINNED = (6, 10, 20)  # products


def dictionary(problem: Problem) -> dict[Expr, float]:
    """Terms with no parameter, and their prices in nats: products of the variables, and of their usual functions."""
    leaves, width, found = problem.variables, len(problem.variables), {}
    for degree in (n for n in range(6) if n < 3 or math.comb(width + n, n) <= _MOST_MONOMIALS):
        for choice in itertools.combinations_with_replacement(range(width), degree):
            term = product_of_powers(leaves, [constant(choice.count(i)) for i in range(width)])
            found[term] = degree + math.log(math.comb(width + degree - 1, degree))
    functions = [call(op, leaf) for op in (SIN, COS, LOG) for leaf in leaves]
    functions += [form for leaf in leaves for form in (call(EXP, call(NEG, leaf)), call(DIV, constant(1), leaf))]
    found |= dict.fromkeys(functions, price := _FUNCTION_NATS + math.log(width))
    found |= {call(MUL, leaf, function): price + 1 + math.log(width) for function in functions for leaf in leaves}
    found |= {call(MUL, *pair): 2 * price - 2 for pair in itertools.combinations(functions[: 2 * width], 2)}
    usable = (
        term
        for term in sorted(found, key=found.__getitem__)
        if problem.constraints.allow(term)
        and problem.may_allow(call(MUL, parameter(), term))
        and np.isfinite(evaluate(term, problem.domain.points)).all()
        and not problem.domain.has_pole(term)
    )
    return {term: found[term] for term in itertools.islice(usable, _MOST_TERMS)}


@np.errstate(all="ignore")
def sums_of_terms(shooting: Shooting, fit: Fit, variable: int, terms: dict[Expr, float]) -> Iterator[Expr]:
    """In place of that variable's equation, and added to it."""
    equation, linear, origins = fit.equations[variable], fit.linear, shooting.series.origins
    assert equation
    points = fit.states[:, origins], fit.states[:, origins + 1]
    field, exprs = shooting.field(fit.equations, fit.values), list(terms)
    rates = [field.rates(x) for x in points]
    middle = (points[0] + points[1]) / 2 + (rates[0] - rates[1]) * shooting.spans / 8
    start, half, end = (
        np.array([field.rates(x)[variable], *(evaluate(term, x) for term in exprs)]).T[:, None]
        for x in (points[0], middle, points[1])
    )
    # By Simpson's rule, with what the rest of each simulation makes of a push.
    direct = np.array([i == variable for i, own in enumerate(fit.equations) if own], float)[:, None]
    carried = linear.to_start[:, :, variable, None]
    pushes = (carried * (start + 2 * half) + direct * (2 * half + end)) * shooting.spans[:, None, None] / 6
    own, *features = linear.whitened(np.nan_to_num(pushes.reshape(len(linear.residuals), -1), posinf=0, neginf=0)).T
    names = np.repeat(list(fit.values), [len(some) for some in fit.values.values()])
    others = linear.design.T[~np.isin(names, list(equation.values))]
    for rest, fixed, target in (([], others, own), ([equation.expr], linear.design.T, 0)):
        columns, y = _condensed(np.array(features), fixed, target - linear.residuals, linear.residuals.var())
        sizes = np.maximum(np.linalg.norm(columns, axis=1), 1e-300)
        for chosen in _subsets(columns / sizes[:, None], y, terms, _MOST_ADDED if rest else _MOST_SUMMED):
            weights = np.linalg.lstsq(columns[chosen].T / sizes[chosen], y)[0] / sizes[chosen]
            yield sum_of(
                [*rest, *(call(MUL, parameter(w), exprs[i]) for w, i in zip(weights.tolist(), chosen, strict=True))]
            )


def _subsets(columns: np.ndarray, y: np.ndarray, terms: dict[Expr, float], most: int) -> Iterator[list[int]]:
    """Those thinned from the first few products, which may work only together; and those built up from all terms."""
    products = np.flatnonzero([not functions_in(term) for term in terms])
    for count in sorted({min(count, len(products), len(y) // 2) for count in _THINNED}) * (most == _MOST_SUMMED):
        thinned = eliminations(columns[products[:count]], y, np.ones(len(y)))
        yield from (products[kept].tolist() for kept, _ in thinned if len(kept) <= most)
    listed = Terms(columns.astype(np.float32), np.array([*terms.values()]), list(terms).__getitem__)
    regression = Regression(listed, np.zeros((0, len(y))), y, np.ones(len(y)), block=SMALLEST_BLOCK)
    for best in regression.search(most, n_paired=48):
        yield from (list(map(regression.origin, subset)) for subset in best[: 1 + most // 2])


def _condensed(
    features: np.ndarray, fixed: np.ndarray, target: np.ndarray, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """What the fixed columns leave, on as many rows as a `Regression` takes, with the same noise on each."""
    both = np.vstack([features, target])
    if len(fixed):
        basis = np.linalg.qr(fixed.T)[0]
        both = both - both @ basis @ basis.T
    if len(target) > MAX_ROWS:
        both = np.pad(host_triangle(both), ((0, MAX_ROWS - len(both)), (0, 0))).T
        both[-1, len(features)] = math.sqrt(variance * (MAX_ROWS - len(features)))
    return both[:-1], both[-1]
