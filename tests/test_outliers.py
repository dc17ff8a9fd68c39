import itertools
import math

import numpy as np
import pytest
from scipy.stats import norm

import jaxregr as jr
from jaxregr._core.data import prepare
from jaxregr._core.expression import with_values
from jaxregr._core.parser import parse
from jaxregr._noise.objective import Objective
from jaxregr._search.outliers import nats_by_count, outlier_discount


def discount(formula, x, y):
    expr = with_values(parse(formula, ["x"]), jr.fit(formula, x, y).params)
    return outlier_discount(expr, Objective(prepare(x, y)))


def noisy_line(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.2, 6, rows)
    return x, 1.7 * x + 0.6 + 0.2 * rng.normal(size=rows)


@pytest.mark.parametrize("sigma", [None, 1.0])
@pytest.mark.parametrize("seed", range(5))
def test_the_saving_is_that_of_the_best_list_of_rows(seed, sigma):
    residuals = np.random.default_rng(seed).standard_cauchy(12)

    def nats(listed):
        wild, tame = residuals[list(listed)], np.delete(residuals, listed)
        noise = sigma or np.sqrt(np.mean(tame**2))
        total = -norm.logpdf(tame, 0, noise).sum()
        if listed:
            total -= norm.logpdf(wild, 0, max(noise, np.sqrt(np.mean(wild**2)))).sum()
            total += math.log(math.comb(12, len(listed))) + 5
        return total

    least = min(nats(listed) for count in range(4) for listed in itertools.combinations(range(12), count))
    found = nats_by_count(residuals, Objective(prepare(*noisy_line(12), sigma)))
    assert found[0] - found.min() == pytest.approx(nats(()) - least, abs=1e-9)


def test_gaussian_noise_and_exact_fits_have_no_discount():
    found = [discount("a*x + b", *noisy_line(rows, seed)) for rows in (10, 30, 100, 1000) for seed in range(25)]
    assert np.count_nonzero(found) <= 1
    x = np.geomspace(1e-6, 1e6, 50)
    assert discount("a*x", x, x / 3) == 0


def test_a_formula_is_judged_as_if_fitted_without_its_outlier():
    x, y = noisy_line(50)
    y[0] += 30
    with_it = y - np.polyval(np.polyfit(x, y, 1), x)
    without = y - np.polyval(np.polyfit(x[1:], y[1:], 1), x)
    saved = 25 * np.log(np.mean(with_it**2)) - 24.5 * np.log(np.mean(without[1:] ** 2)) - np.log(abs(without[0]))
    assert discount("a*x + b", x, y) == pytest.approx(saved - np.log(50) - 5)


@pytest.mark.parametrize(("rows", "sigma"), [(60, None), (60, 0.2), (600, None)])
def test_the_search_draws_no_spike_through_an_outlier(rows, sigma):
    x, y = noisy_line(rows)
    y[0] += 4
    result = jr.search(x, y, sigma=sigma, budget=2500)
    assert min(model.description_length for model in result.front) < result.best.description_length
    assert result.best.fitted == pytest.approx(np.polyval(np.polyfit(x, y, 1), x), abs=0.1)
