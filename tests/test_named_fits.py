import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import curve_fit, least_squares
from scipy.special import erf

import jaxregr as jr
from jaxregr._core.derivatives import jacobian
from jaxregr._core.expression import trace, with_values
from jaxregr._core.operators import FUNCTIONS
from jaxregr._core.parser import parse

X = np.linspace(0, 4, 50)
Y = 3 * np.exp(-1.3 * X) + 0.5 + 0.03 * np.random.default_rng(2).normal(size=50)
DECAY, START = "a*exp(-k*x) + c", {"a": 1, "k": 1, "c": 0}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def test_nist_problems_from_both_starts_and_from_none(reference_data):
    reached = 0
    for problem in json.loads((reference_data / "nist/nonlinear.json").read_text()):
        data = problem["formula"], problem["x"], problem["y"] if problem["response"] == "y" else np.log(problem["y"])
        for start in (problem["start1"], problem["start2"]):
            model = jr.fit(*data, start)
            np.testing.assert_allclose(model.params, problem["certified_params"], rtol=1e-9, err_msg=problem["name"])
            # Residuals at the level of rounding leave the standard errors fewer digits.
            tolerance = 1e-4 if problem["certified_rss"] > 1e-20 else 1e-2
            np.testing.assert_allclose(model.stderr, problem["certified_sd"], rtol=tolerance, err_msg=problem["name"])
        reached += jr.fit(*data).sse <= problem["certified_rss"] * (1 + 1e-6) + 1e-26
    assert reached >= 24


@pytest.mark.parametrize("sigma", [None, np.linspace(0.02, 0.05, 50)], ids=["unknown", "known"])
@pytest.mark.parametrize("start", [START, None, {"k": 1}])
def test_estimates_and_covariance_match_curve_fit(sigma, start):
    params, covariance = curve_fit(decay, X, Y, sigma=sigma, absolute_sigma=sigma is not None, xtol=1e-14, ftol=1e-14)
    model = jr.fit(DECAY, X, Y, start, sigma=sigma)
    assert (model.param_names, model.status) == (["a", "k", "c"], "converged")
    np.testing.assert_allclose(model.params, params, rtol=1e-7)
    np.testing.assert_allclose(model.covariance, covariance, rtol=1e-4)


def test_a_start_that_is_nearly_right_in_a_narrow_valley_is_finished():
    x, truth = np.arange(50, 130, 5), np.array([0.0056, 6181.3, 345.2])
    y = truth[0] * np.exp(truth[1] / (x + truth[2])) + 2 * np.random.default_rng(0).normal(size=16)
    model = jr.fit("a*exp(b/(x + c))", x, y, truth)
    correlations = model.covariance / np.outer(model.stderr, model.stderr)
    valley = np.linalg.eigh(correlations)[1][:, -1] * model.stderr
    for distance in (1e-3, 1e-4, 1e-5):
        again = jr.fit("a*exp(b/(x + c))", x, y, model.params + distance * valley)
        assert again.params == pytest.approx(model.params, rel=1e-9)


def test_a_fit_with_a_start_compiles_nothing(caplog):
    with jax.log_compiles():
        assert np.isfinite(jr.fit("a/cosh(k*x) + c", X, Y, [3, 1, 1]).stderr).all()
        assert np.isfinite(jr.fit_polynomial(X, Y, 11).stderr).all()
    assert "ompil" not in caplog.text


@pytest.mark.parametrize("width", [1, 2e-5], ids=["broad", "missed by a sample"])
def test_many_rows_match_curve_fit(width, rng):
    def peak(x, a, m, s, c):
        return a * np.exp(-(((x - m) / s) ** 2)) + c

    x, start = np.linspace(-2, 2, 300_000), [4, 0.1 * width, 1.2 * width, 0.8]
    y = peak(x, 5, 0, width, 1) + 0.01 * rng.normal(size=len(x))
    expected, covariance = curve_fit(peak, x, y, start, xtol=1e-13, ftol=1e-13)
    model = jr.fit("a*exp(-((x - m)/s)**2) + c", x, y, start)
    assert np.all(np.abs(model.params - expected) < 0.01 * np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize("name", sorted({op.name for op in FUNCTIONS.values()}))
def test_slopes_on_the_host_match_jax(name):
    inner = "a*x + b" + (" + 2" if name == "arccosh" else "") + (", b*x" if FUNCTIONS[name].arity == 2 else "")
    formula = f"{name}({inner})*(x - 3*a)**3/b - abs(-a*x)**b"
    expr, columns = with_values(parse(formula, ["x"]), [0.13, 0.31]), X[None, 1:]
    with jax.enable_x64(True):
        expected = jax.jacfwd(lambda params: trace(expr, columns, params))(jnp.array([0.13, 0.31]))
    np.testing.assert_allclose(jacobian(expr, columns), np.asarray(expected).T, rtol=1e-11)


def test_functions_of_an_array_or_a_dict():
    expected = jr.fit(DECAY, X, Y, START).params
    for start in ([0, 1, 1], None):
        model = jr.fit(lambda p, x: p[2] * jnp.exp(-p[1] * x) + p[0], X, Y, start)
        assert model.params == pytest.approx(expected[::-1])
        assert "exp(" in model.formula
    assert jr.fit(lambda p, x: p["a"] * jnp.exp(-p["k"] * x) + p["c"], X, Y, START).params == pytest.approx(expected)


@pytest.mark.parametrize("start", [[1, 1], None])
def test_a_function_that_numpy_cannot_express(start, tmp_path):
    def step(p, x):
        return p[0] * jax.scipy.special.gammainc(0.5, (p[1] * x) ** 2)

    model = jr.fit(step, X, 2 * erf(0.7 * X), start)
    assert np.abs(model.params) == pytest.approx([2, 0.7])
    assert model.predict([1.0]) == pytest.approx(2 * erf(0.7))
    assert np.isfinite([*model.stderr, model.description_length]).all()
    with pytest.raises(ValueError, match="'step'"):
        model.save(tmp_path / "model.json")


@pytest.mark.parametrize("start", [START, None])
def test_bounds(start):
    expected = least_squares(
        lambda p: decay(X, *p) - Y, [1, 1, 0], bounds=([0, 0, -9], [9, 1.1, 9]), xtol=1e-14, ftol=1e-14
    ).x
    model = jr.fit(DECAY, X, Y, start, bounds={"k": (0, 1.1), "a": (0, None)})
    assert model.params == pytest.approx(expected, rel=1e-6)


def test_fixed_parameters():
    params, covariance = curve_fit(lambda x, a, k: decay(x, a, k, 0.4), X, Y, xtol=1e-14, ftol=1e-14)
    for model in (jr.fit(DECAY, X, Y, fixed={"c": 0.4}), jr.fit(DECAY, X, Y, START | {"c": 0.4}, fixed=["c"])):
        assert model.params == pytest.approx([*params, 0.4])
        assert model.stderr == pytest.approx([*np.sqrt(np.diag(covariance)), 0], rel=1e-4)


@pytest.mark.parametrize(("loss", "threshold"), [("huber", 1.345), ("soft_l1", 1.287), ("cauchy", 2.385)])
def test_robust_losses_match_scipy_and_need_no_scale(loss, threshold):
    y = Y + 5 * (np.arange(50) % 12 == 5)
    expected = least_squares(
        lambda p: (decay(X, *p) - y) / 0.03, [3, 1, 0.5], loss=loss, f_scale=threshold, xtol=1e-14, ftol=1e-14
    ).x
    assert jr.fit(DECAY, X, y, START, sigma=0.03, loss=loss).params == pytest.approx(expected, rel=1e-5)
    assert jr.fit(DECAY, X, 1e-6 * y, loss=loss).params == pytest.approx([3e-6, 1.3, 0.5e-6], rel=0.04)


@pytest.mark.filterwarnings("ignore:the fit did not converge")
def test_adam():
    assert jr.fit(DECAY, X, Y, START, optimizer="adam").sse == pytest.approx(jr.fit(DECAY, X, Y, START).sse, rel=1e-4)


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(RuntimeWarning, match="max_iter"):
        assert jr.fit(DECAY, X, Y, START, max_iter=1).status == "max_iter"


def test_parameters_that_stand_in_for_each_other_have_infinite_errors():
    model = jr.fit("a*b*x + c", X, Y, [1, -1, 1])
    assert (model.rank, np.isinf(model.stderr).tolist()) == (2, [True, True, False])


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        (DECAY, {"start": {"q": 1}}, "start names 'q'"),
        (DECAY, {"start": [1, 2]}, "a, k, c"),
        (DECAY, {"bounds": {"k": (2, 1)}}, "bounds of k"),
        (DECAY, {"bounds": {"k": (2, 3)}, "start": START}, "outside"),
        (DECAY, {"fixed": ["k"]}, "no value"),
        ("a*log(x - 1)", {"start": [1]}, "at row 0"),
        ("a*log(x - 1)", {}, "finite on every row"),
        (lambda p, x: p[0] * np.exp(x), {"start": [1]}, "JAX function"),
    ],
)
def test_bad_requests_name_their_cause(formula, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        jr.fit(formula, X, Y, **options)
