import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core.data import prepare
from jaxregr._core.expression import with_values
from jaxregr._core.parser import parse
from jaxregr._models.description import Language
from jaxregr._noise.objective import Objective
from jaxregr._search.rivals import first_unbeaten, head_start, outlook

X = np.linspace(0.5, 4, 40)
NOISE = np.random.default_rng(3).normal(size=40)


def fitted_outlook(formula, columns, y, start=None, sigma=None):
    model = jr.fit(formula, columns, y, start, sigma=sigma)
    expr = with_values(parse(formula, list(columns)), model.params)
    return outlook(expr, Objective(prepare(columns, y, sigma)), Language(), 0)


@pytest.mark.parametrize("sigma", [None, 0.1 * X])
def test_the_error_is_that_of_refitting_without_each_row(sigma):
    y, weights = np.exp(X) + NOISE, np.ones(40) if sigma is None else 1 / sigma
    left_out = [
        np.polyval(np.polyfit(np.delete(X, i), np.delete(y, i), 2, w=np.delete(weights, i)), X[i]) for i in range(40)
    ]
    found = fitted_outlook("a*x**2 + b*x + c", {"x": X}, y, sigma=sigma)
    assert found.error == pytest.approx(np.sum((weights * (left_out - y)) ** 2))


@pytest.mark.parametrize(("curvature", "winner"), [(0, 0), (0.15, 1)])
def test_a_rival_wins_on_less_evidence_than_description_length_needs(curvature, winner):
    y, formulas = 3 + 2 * X + curvature * X**2 + 0.15 * NOISE, ["a*x + b", "(a*x + b)*x + c"]
    line, parabola = (jr.fit(formula, X, y).description_length for formula in formulas)
    assert line < parabola
    assert first_unbeaten([fitted_outlook(formula, {"x": X}, y) for formula in formulas]) == winner


def test_a_rival_needs_four_rows_for_each_parameter():
    def winner(x):
        return first_unbeaten([fitted_outlook(f, {"x": x}, x**2 + 1) for f in ("a*x + b", "(a*x + b)*x + c")])

    assert (winner(X[:11]), winner(X[:12])) == (0, 1)


def test_a_rival_may_not_spend_a_parameter_on_one_row():
    y = 2 * X + 0.1 * NOISE + 3 * (np.arange(40) == 0)
    line, spiked = (fitted_outlook(f, {"x": X}, y) for f in ("a*x", "a*x + b*exp(-99*x)"))
    assert spiked.score < line.score and spiked.error < line.error / 2
    assert first_unbeaten([line, spiked]) == 0


def test_a_rival_must_be_defined_wherever_the_law_is():
    columns = {"u": X + 1 + 0.3 * NOISE, "v": X}
    y = np.sqrt(columns["u"] - columns["v"])
    outlooks = {f: fitted_outlook(f, columns, y) for f in ("a*u + b", "a*sqrt(u - v)", "a*sqrt(abs(u - v))")}
    law, partial, total = outlooks.values()
    assert (first_unbeaten([law, partial]), first_unbeaten([law, total])) == (0, 1)


@pytest.mark.parametrize(
    ("formula", "straight"),
    [("a*x + b", True), ("(u - x)/a", True), ("exp(a)*x", True), ("x*u", False), ("a/x", False), ("sqrt(x)", False)],
)
def test_only_straight_lines_have_a_head_start(formula, straight):
    assert (head_start(parse(formula, ["x", "u"]), Language()) > 0) == straight


def test_the_search_passes_over_a_shorter_formula_that_predicts_worse():
    truth = 3 + 2 * X + 0.13 * X**2
    result = jr.search(X, truth + 0.15 * NOISE, budget=1500)
    line = jr.fit_linear(X, truth + 0.15 * NOISE)
    assert line.description_length < result.best.description_length
    assert np.sum((result.best.fitted - truth) ** 2) < np.sum((line.fitted - truth) ** 2) / 2
