import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from statsmodels.tools.numdiff import approx_hess

import jaxregr as jr


def blurred_line(rng, rows=200, draw="normal"):
    x = rng.normal(1, 1, rows) if draw == "normal" else rng.uniform(0, 4, rows)
    errors = {"sigma_x": rng.uniform(0.3, 0.8, rows), "sigma": rng.uniform(0.1, 0.4, rows)}
    y = 2 * x + 1 + np.hypot(errors["sigma"], 0.7) * rng.normal(size=rows)
    return x + errors["sigma_x"] * rng.normal(size=rows), y, errors


def test_every_route_reaches_the_maximum_of_the_marginal_likelihood(rng, tmp_path):
    x, y, errors = blurred_line(rng)

    def misfit(p):
        intercept, slope, scatter, mean, width = p
        total = width**2 + errors["sigma_x"] ** 2
        centre, variance = mean + width**2 / total * (x - mean), width**2 * errors["sigma_x"] ** 2 / total
        size = np.sqrt(slope**2 * variance + errors["sigma"] ** 2 + scatter**2)
        return -(norm.logpdf(x, mean, total**0.5) + norm.logpdf(y, intercept + slope * centre, size)).sum()

    expected, options = minimize(misfit, [1, 2, 0.5, 1, 1]), errors | {"scatter": True}
    models = [
        jr.fit("b0 + b1*x", x, y, **options),
        jr.fit_linear(x, y, **options),
        jr.fit_polynomial(x, y, 1, **options),
        jr.fit_basis(["1", "x"], x, y, **options),
    ]
    for model in models:
        assert [*model.params, model.scatter] == pytest.approx(expected.x[:3], abs=2e-3)
        assert model.stderr == pytest.approx(
            np.linalg.inv(approx_hess(expected.x, misfit)).diagonal()[:2] ** 0.5, rel=0.1
        )
        model.save(tmp_path / "model.json")
        assert jr.load(tmp_path / "model.json").summary() == model.summary()


@pytest.mark.parametrize(("name", "slope"), [("clusters", 0.695), ("baryonic_tully_fisher", 3.701)])
def test_two_astronomical_relations(name, slope, reference_data):
    x, y, sigma_x, sigma = np.loadtxt(reference_data / f"real/{name}.csv", delimiter=",", skiprows=1).T
    assert jr.fit("a*x + b", x, y, sigma=sigma, sigma_x=sigma_x, scatter=True).params[0] == pytest.approx(
        slope, abs=1e-3
    )


def test_a_search_neither_flattens_nor_bends_a_line(rng):
    x, y, errors = blurred_line(rng, 600, "uniform")
    ends = jr.search(x, y, scatter=True, **errors).best.predict([0, 2, 4])
    assert np.diff(ends) / 2 == pytest.approx([2, 2], abs=0.15)
    assert jr.fit_linear(x, y).params[1] < 1.75


def test_scatter_alone_is_the_likeliest(rng):
    x, sigma = rng.uniform(0, 4, 100), rng.uniform(0.1, 1, 100)
    y = 2 * x + np.hypot(sigma, 0.5) * rng.normal(size=100)
    expected = minimize(lambda p: -norm.logpdf(y, p[0] * x, np.hypot(sigma, p[1])).sum(), [2, 0.5])
    model = jr.fit("a*x", x, y, sigma=sigma, scatter=True)
    assert [*model.params, model.scatter, -model.log_likelihood] == pytest.approx([*expected.x, expected.fun], abs=1e-3)


@pytest.mark.parametrize(
    ("sigma_x", "cause"),
    [([0.1, 0.2], "shape"), (-1, "negative"), ({"z": 0.1}, "names 'z'"), (50, "all the spread"), (np.nan, "sigma_x")],
)
def test_a_malformed_request_names_its_cause(sigma_x, cause):
    with pytest.raises(ValueError, match=cause):
        jr.fit("a*x", np.arange(9), np.arange(9), sigma_x=sigma_x)


def test_columns_that_cannot_matter_change_nothing(rng):
    x, y, _ = blurred_line(rng)
    alone = jr.fit("a*x + b", {"x": x}, y, sigma_x=0.5).params
    assert jr.fit("a*x + b", {"x": x, "y": y}, y, sigma_x=0.5).params == pytest.approx(alone)
    assert jr.fit_linear(np.c_[x, x**0], y, intercept=False, sigma_x=0.5).params == pytest.approx(alone, rel=1e-3)


def test_a_range_holds_out_to_the_measured_x(rng):
    x, y, errors = blurred_line(rng, 80)
    values = jr.search(x, y, y_range=(-1, 7), budget=150, **errors).best.predict(x)
    assert values.min() >= -1 and values.max() <= 7
