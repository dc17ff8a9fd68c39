"""The parts of the score, against what each is meant to be."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import jaxregr as jr
from jaxregr._core.expression import map_parameters, parameter, with_values, without_names
from jaxregr._core.inputs import prepare
from jaxregr._core.parser import parse
from jaxregr._noise.base import Gaussian
from jaxregr._scoring.domain import Domain
from jaxregr._scoring.known_laws import KNOWN_LAWS
from jaxregr._scoring.precision import MOST_FOR_UNITS, PARAMETER_NATS, number_prices
from jaxregr._scoring.prior import Prior, known_prior
from jaxregr._scoring.shape import POLE_NATS, Shape

X = np.linspace(0.5, 4, 60)
NOISE = np.random.default_rng(3).normal(size=60)


def with_numbers(formula, values=None, names="x"):
    expr = parse(formula, list(names))
    filled = map_parameters(expr, lambda i, leaf: parameter(1.3 + i, leaf.name))
    return without_names(filled if values is None else with_values(expr, values))


def form(formula, names="x"):
    return known_prior().nats(with_numbers(formula, names=names), len(names))


@pytest.mark.parametrize(
    "order",
    [
        ["a", "a*x", "a*x + b", "a*x**b", "a*x/(b + x)", "a*tanh(b*sqrt(x))"],
        ["a*sin(b*x)", "a*exp(b*x)*sin(c*x)", "a*sin(b*sin(c*x))", "a*sin(exp(b*x)*sin(c*x))"],
        ["a*x**2", "a*x**1.5", "a*x**0.75", "a*x**47"],
    ],
)
def test_forms_that_occur_in_science_cost_less(order):
    assert all(first < second for first, second in itertools.pairwise(map(form, order)))


@pytest.mark.parametrize(
    "ways",
    [("a*x/(b + x)", "x/(a*x + b)", "a*x*(1 + b*x)**-1"), ("a*sin(b*x)", "sin(x)", "-cos(x*b)"), ("a*b**x", "exp(x)")],
)
def test_a_form_does_not_depend_on_how_it_is_written(ways):
    assert list(map(form, ways)) == pytest.approx([form(ways[0])] * len(ways))


def test_the_probabilities_of_distinct_forms_sum_to_less_than_one():
    # Signs and the places of numbers are no part of a form, and forms of one price are counted once.
    formulas = [f"a_*({tree.formula}) + b_" for tree in jr.superpositions("parametric", 4, distinct=True)]
    formulas += [law for law in KNOWN_LAWS if "y" not in law]
    prices = {round(form(formula.replace("abs", "")), 9) for formula in [*formulas, "a"]}
    assert len(prices) > 100
    assert 0.6 < sum(math.exp(-price) for price in prices) < 1


def fitted_prices(formula, x, y, start=None):
    model = jr.fit(formula, x, y, start)
    return number_prices(with_numbers(formula, model.params), prepare(x, y), Gaussian()), model


def test_the_price_of_parameters_is_their_occam_factor():
    prices, model = fitted_prices("a*exp(b*x)", X, 3 * np.exp(-X) + 0.001 * NOISE, [3, -1])
    covariance_of_logs = model.covariance * (58 / 60) / np.outer(model.params, model.params)
    assert prices.parameters == pytest.approx(
        2 * PARAMETER_NATS - np.linalg.slogdet(covariance_of_logs)[1] / 2, abs=1e-3
    )


@pytest.mark.parametrize("formula", ["a*x**b", "a*log(x) + b", "a*b**x + c", "a/(b*x**c + 1)", "a*x/(b + x)"])
def test_the_price_of_parameters_is_the_same_in_any_units(formula):
    y = jr.fit(formula, X, X, fixed=dict(zip("abc", [2, 0.6, 1.5][: 2 + ("c" in formula)], strict=False))).fitted
    prices = [fitted_prices(formula, unit * X, (y + 0.05 * NOISE) / unit)[0] for unit in (1, 0.03, 700)]
    assert np.ravel(prices) == pytest.approx([prices[0].parameters, 0] * 3, abs=1e-3)


@pytest.mark.parametrize("formula", ["a*log(x)", "(x + 4)**3", "a*cos(x) + b", "a*x + 12", "a/(x**b + 1)", "x**a"])
def test_a_formula_that_changes_with_the_units_pays_for_them(formula):
    prices = number_prices(with_numbers(formula), prepare(X, 2 * X + NOISE), Gaussian())
    assert 0 < prices.units <= MOST_FOR_UNITS


def test_a_coincidence_costs_more_than_the_parameter_that_it_spares():
    y = X**0.7 + 0.2 * NOISE
    (spared, _), (free, _) = fitted_prices("x**b", X, y), fitted_prices("a*x**b", X, y)
    assert 0.5 < sum(spared) - sum(free) < 1.5


def shape(formula, x=X, y=None):
    expr = parse(formula, ["x"])
    return Shape(Domain(prepare(x, jr.fit(formula, x, x).fitted if y is None else y))).nats(expr)


def test_shapes_that_the_rows_do_not_show_have_a_price():
    assert shape("exp(-x)") == 0 < shape("sin(5*x)") < shape("(x - 2.01)**2") < shape("(x - 0.7)**2") <= 5
    assert shape("sin(300*x)") > 5 and shape("1/(x - 2.03)") >= POLE_NATS
    gap = np.array([1.0, 2, 3, 9, 10])
    assert shape("exp(-(x - 6)**2) + x/100", gap) > shape("exp(-(x - 6)**2) + x/100", np.linspace(1, 10, 50)) + 10


def test_leaving_what_y_can_be_has_a_price():
    assert shape("x - 0.6", y=np.abs(X - 0.6)) > 20 > shape("x - 0.6", y=X - 0.6)
    assert shape("x/3.9", y=X / 4) > 20 > shape("x/3.9", y=X / 3.95)


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "huber"}, {"loss": "log"}, {"primitives": ["wexp", "wadd"]}, {"outer": "sqrt"}, {"criterion": "bic"}],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_best_has_the_least_score_and_the_weights_follow(options):
    result = jr.search(X, 2 + np.exp(-X) + 0.02 * NOISE, budget=400, **options)
    scores = np.array([model.score for model in result.ranked])
    assert np.all(np.diff(scores) > -1e-6) and scores[0] <= min(model.score for model in result.front) + 1e-6
    assert sum(result.best.score_parts.values()) == result.best.score
    shares = np.exp((scores[0] - scores) / (2 if "criterion" in options else 1))
    assert result.weights == pytest.approx(shares / shares.sum())
    assert all(name in repr(result).splitlines()[0] for name in result.best.score_parts)


def test_the_fit_is_the_exact_likelihood():
    best = jr.search(X, 3 * X + 0.1 * NOISE, budget=300).best
    expected = stats.norm.logpdf(best.residuals, 0, np.sqrt(best.sse / 60)).sum()
    assert (best.score_parts["fit"], best.log_likelihood) == pytest.approx((-expected, expected))


def test_the_plain_description_length_can_be_asked_for():
    result = jr.search(X, 2 + np.exp(-X) + 0.02 * NOISE, budget=400, criterion="description_length", loss="squared")
    lengths = [
        jr.fit(model.template, X, 2 + np.exp(-X) + 0.02 * NOISE, model.params).description_length
        for model in result.top(3)
    ]
    assert [model.score for model in result.top(3)] == pytest.approx(lengths, abs=0.02)


def test_a_textbook_factor_makes_a_new_law_likelier():
    def nats(prior, text):
        return prior.nats(parse(text, "xyz"), 3)

    # The two teach the grammar the same choices, in other combinations.
    laws = ["z*(1 + x**2)**0.5", "z*(1 + x)**2"], ["z*(1 + x**2)**2", "z*(1 + x)**0.5"]
    knowing, other = (Prior((parse(text, "xyz"), 3 - 2 * (text == "x"), 1) for text in [*some, "x"]) for some in laws)
    assert nats(knowing, "sin(z)*sqrt(1 + x**2)") < nats(other, "sin(z)*sqrt(1 + x**2)") - 0.1
    assert nats(knowing, "sin(z)*(1 + x**3)**3") == pytest.approx(nats(other, "sin(z)*(1 + x**3)**3"))
