import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracles import by_numpy
from scipy import stats
from statsmodels.stats.diagnostic import acorr_ljungbox, het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

import jaxregr as jr


def test_nist_problems_have_twelve_digits(reference_data):
    for problem in json.loads((reference_data / "nist/linear.json").read_text()):
        x, y, powers, errors = problem["x"], problem["y"], problem.get("powers"), np.array(problem["certified_sd"])
        own = (
            jr.fit_polynomial(x, y, powers[-1])
            if powers and problem["intercept"]
            else jr.fit_linear(x, y, problem["intercept"])
        )
        for model in (own, jr.fit_basis(problem["columns"], x, y)):
            np.testing.assert_allclose(model.params, problem["certified_params"], rtol=1e-12, err_msg=problem["name"])
            np.testing.assert_allclose(model.stderr[errors > 0], errors[errors > 0], rtol=1e-9, err_msg=problem["name"])


@pytest.fixture
def sample(rng):
    X = rng.normal(size=(60, 3))
    return X, X @ [1, -2, 0.5] + 3 + rng.normal(size=60)


def test_statistics_match_statsmodels(sample):
    X, y = sample
    model, design = jr.fit_linear(X, y), sm.add_constant(X)
    theirs = sm.OLS(y, design).fit()
    pairs = {"params": "params", "stderr": "bse", "sse": "ssr", "r_squared": "rsquared", "aic": "aic", "bic": "bic"}
    for ours, name in (pairs | {"residuals": "resid", "fitted": "fittedvalues"}).items():
        assert getattr(model, ours) == pytest.approx(getattr(theirs, name)), ours
    np.testing.assert_allclose(model.covariance, theirs.cov_params())
    np.testing.assert_allclose(np.transpose(model.param_intervals(0.9)), theirs.conf_int(0.1))
    new = theirs.get_prediction(design[:5])
    np.testing.assert_allclose(np.transpose(model.confidence_interval(X[:5])), new.conf_int())
    np.testing.assert_allclose(np.transpose(model.prediction_interval(X[:5])), new.conf_int(obs=True))
    assert model.diagnostics() == pytest.approx(
        (
            stats.shapiro(theirs.resid).pvalue,
            durbin_watson(theirs.resid),
            acorr_ljungbox(theirs.resid, [10])["lb_pvalue"].iloc[0],
            het_breuschpagan(theirs.resid, design)[1],
        )
    )


def test_weights_are_relative_and_sigma_is_absolute(sample, rng):
    (X, y), sigma = sample, rng.uniform(0.5, 3, 60)
    theirs = sm.WLS(y, sm.add_constant(X), sigma**-2).fit()
    relative, absolute = jr.fit_linear(X, y, weights=sigma**-2), jr.fit_linear(X, y, sigma=sigma)
    assert absolute.params == pytest.approx(theirs.params)
    assert (relative.r_squared, relative.aic, *relative.stderr) == pytest.approx(
        (theirs.rsquared, theirs.aic, *theirs.bse)
    )
    assert absolute.stderr == pytest.approx(theirs.bse / np.sqrt(theirs.scale))
    assert absolute.sse == pytest.approx(np.sum((absolute.residuals / sigma) ** 2))


def test_correlated_noise(sample):
    X, y = sample
    covariance = 0.6 ** np.abs(np.subtract.outer(np.arange(60), np.arange(60)))
    theirs = sm.GLS(y, sm.add_constant(X), covariance).fit()
    for model in (
        jr.fit_linear(X, y, sigma=covariance),
        jr.fit("b0 + b1*x1 + b2*x2 + b3*x3", X, y, np.ones(4), sigma=covariance),
    ):
        assert (model.sse, *model.params) == pytest.approx((theirs.ssr, *theirs.params))
        assert model.stderr == pytest.approx(theirs.bse / np.sqrt(theirs.scale))


def test_several_responses(sample):
    X, y = sample
    first, second = jr.fit_linear(X, np.column_stack([y, 1e9 * y**2]))
    for model, alone in ((first, jr.fit_linear(X, y)), (second, jr.fit_linear(X, 1e9 * y**2))):
        assert (*model.params, *model.stderr) == pytest.approx((*alone.params, *alone.stderr))


def test_float32_input_keeps_its_intercept():
    x = np.linspace(0, 1000, 100_000, dtype=np.float32)
    model = jr.fit_linear(x, 5 + 2 * x)
    assert model.params == pytest.approx([5, 2], abs=1e-5)
    assert model.rank == 2


def test_a_large_fit_matches_numpy(rng):
    X = rng.uniform(size=(60_000, 20))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    model, (expected, sse, *_) = jr.fit_linear(X, y, intercept=False), np.linalg.lstsq(X, y)
    assert model.params == pytest.approx(expected, rel=1e-11)
    assert model.stderr == pytest.approx(np.sqrt(np.diag(np.linalg.inv(X.T @ X)) * sse / (len(X) - 20)))


def test_years_fit_exactly():
    x = np.arange(2000, 2021)
    model = jr.fit_polynomial(x, 3 + 0.5 * (x - 2010) ** 2, 2)
    assert model.params.tolist() == [2020053, -2010, 0.5]
    assert model.sse < 1e-20


@pytest.mark.parametrize(("offset", "x_unit", "y_unit"), [(0, 1e20, 1e-20), (0, 1e-20, 1e20), (1.7e9, 600, 1)])
def test_units_do_not_change_the_quality(offset, x_unit, y_unit, rng):
    t = np.arange(40.0) / 8
    y = 1 + t - 0.4 * t**3 + 0.01 * rng.normal(size=40)
    x, plain = offset + x_unit * t, jr.fit_polynomial(t, y, 4)
    model = jr.fit_polynomial(x, y * y_unit, 4)
    assert by_numpy(model.formula, x=x) / y_unit == pytest.approx(plain.fitted, abs=1e-9)
    assert model.params[-1] * x_unit**4 / y_unit == pytest.approx(plain.params[-1])
    assert model.confidence_interval(x).upper / y_unit == pytest.approx(plain.confidence_interval(t).upper)


@pytest.mark.parametrize("case", ["duplicate", "multiple", "zero", "wide"])
def test_dependent_columns_give_the_minimum_norm_solution(case, sample):
    X, y = sample
    extra = {"duplicate": X[:, 0], "multiple": 1000 * X[:, 0], "zero": 0 * y, "wide": 50 * y**2}[case]
    X, y = (array[: 3 if case == "wide" else None] for array in (np.column_stack([X, extra]), y))
    expected, _, rank, _ = np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)
    with pytest.warns(RuntimeWarning, match=f"rank is {rank}"):
        model = jr.fit_linear(X, y)
    assert model.params == pytest.approx(expected, abs=1e-10)
    assert (model.rank, model.status, model.condition_number) == (rank, "rank_deficient", np.inf)


def read_only(values):
    array = np.array(values)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("convert", [list, pd.Series, read_only, np.float32, jnp.array, lambda v: np.array(v)[:, None]])
def test_every_kind_of_input_gets_the_float64_answer(convert):
    x, y = [0, 1, 2, 3], [1, 2, 6, 7]
    assert jr.fit_linear(convert(x), convert(y)).params == pytest.approx([0.7, 2.2], rel=1e-14)
    assert jr.fit("a + b*x", convert(x), convert(y), {"a": 1, "b": 1}).params == pytest.approx([0.7, 2.2], rel=1e-10)


def test_bases_of_strings_and_functions():
    x = np.linspace(0, 3, 30)
    y = 2 - x + 0.5 * np.sin(10 * x)
    model = jr.fit_basis(["1", lambda x: x, lambda x: jnp.sin(10 * x)], x, y)
    assert model.params == pytest.approx([2, -1, 0.5])
    assert by_numpy(model.formula, x=x) == pytest.approx(y)
    mixing = jr.fit_basis([lambda x: x - x.mean(), jnp.ones_like], x, x)
    assert mixing.params == pytest.approx([1, 1.5])
    assert jr.fit_basis([lambda X: X[:, 0] * X[:, 1]], np.column_stack([x, y]), 3 * x * y).formula.endswith("(x1*x2)")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jr.fit_linear(pd.DataFrame({"age": [1, np.nan, 3]}), [1, 2, 3]), "column 'age' of X is nan at row 1"),
        (lambda: jr.fit_linear([1, 2, 3], [1, 2, np.inf]), "y is inf at row 2"),
        (lambda: jr.fit_linear([1, 2, 3], [1, 2]), "3 rows but y has 2"),
        (lambda: jr.fit_linear([], []), "no rows"),
        (lambda: jr.fit_linear([1, 2, 3], [1, 2, 3], sigma=[1, 0, 1]), "sigma must be positive.*row 1"),
        (lambda: jr.fit_linear([1, 2], [1, 2], sigma=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: jr.fit_linear({"name": ["a", "b"]}, [1, 2]), "column 'name'"),
        (lambda: jr.fit_linear([1j, 2], [1, 2]), "real numbers"),
        (lambda: jr.fit_linear(np.ma.array([1, 2, 3], mask=[0, 1, 0]), [1, 2, 3]), "row 1"),
        (lambda: jr.fit_basis(["1", "log(x)"], [2, 1, 0], [1, 2, 3]), r"'log\(x\)' is -inf at row 2"),
        (lambda: jr.fit_basis(["a*x"], [1, 2], [1, 2]), "uses 'a'"),
        (lambda: jr.fit_polynomial([1, 2], [1, 2], 1.5), "degree"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_rows_are_dropped_on_request():
    assert jr.fit_linear([0, 1, np.nan, 3], [1, 3, 5, 7], dropna=True).params == pytest.approx([1, 2])
