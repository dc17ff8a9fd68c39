"""Noise models in fits, against statsmodels, SciPy and simulation."""

import pickle
import re

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import jaxregr as jr

X = np.linspace(0.1, 3, 200)
DESIGN, LOGISTIC = sm.add_constant(X), "1/(1 + exp(-(a + b*x)))"


def assert_matches(model, theirs, likelihood=True):
    assert (*model.params, *model.stderr) == pytest.approx((*theirs.params, *theirs.bse), rel=1e-5)
    if likelihood:
        assert (model.log_likelihood, model.aic, model.loss) == pytest.approx((theirs.llf, theirs.aic, theirs.deviance))
        band = theirs.get_prediction(DESIGN[::50]).conf_int()
        np.testing.assert_allclose(np.transpose(model.confidence_interval(X[::50])), band, rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_poisson_matches_a_glm(weighted, rng):
    y, weights = rng.poisson(np.exp(X - 0.5)), rng.integers(1, 4, 200) if weighted else None
    theirs = sm.GLM(y, DESIGN, sm.families.Poisson(), var_weights=weights).fit(tol=1e-12)
    assert_matches(jr.fit("exp(a + b*x)", X, y, [0, 1], loss="poisson", weights=weights), theirs)


@pytest.mark.parametrize("trials", [None, 7, np.arange(200) % 9 + 1], ids=["outcomes", "equal", "unequal"])
def test_binomial_matches_a_glm(trials, rng):
    count = 1 if trials is None else trials
    wins = rng.binomial(count, expit(1.5 * X - 2))
    theirs = sm.GLM(np.column_stack([wins, count - wins]), DESIGN, sm.families.Binomial()).fit(tol=1e-12)
    assert_matches(
        jr.fit(LOGISTIC, X, wins / count, loss="binomial" if trials is None else None, trials=trials), theirs
    )
    assert jr.fit_many([LOGISTIC], X, wins / count, loss="binomial", trials=trials).loss == pytest.approx(
        theirs.deviance
    )


def test_the_log_loss_is_least_squares_in_the_logarithm(rng):
    y = 3 * X**2 * rng.lognormal(0, 0.5, 200)
    theirs = sm.OLS(np.log(y), logs := sm.add_constant(np.log(X))).fit()
    model = jr.fit("exp(a)*x**b", X, y, loss="log")
    assert_matches(model, theirs, likelihood=False)
    assert (model.loss, model.log_likelihood) == pytest.approx((theirs.ssr, theirs.llf - np.log(y).sum()))
    expected = np.exp(theirs.get_prediction(logs).conf_int(obs=True))
    np.testing.assert_allclose(np.transpose(model.prediction_interval(X)), expected, rtol=1e-5)


def test_student_is_the_maximum_likelihood(rng):
    y = 1 + 2 * X + 0.3 * rng.standard_t(3, 200)
    theirs = minimize(lambda p: -stats.t.logpdf(y, np.exp(p[3]), p[0] + p[1] * X, np.exp(p[2])).sum(), [1, 2, -1, 1])
    for model in (jr.fit("a + b*x", X, y, [0, 0], loss="student"), jr.fit_many(["a + b*x"], X, y, loss="student")[0]):
        assert (*model.params, model.log_likelihood) == pytest.approx((*theirs.x[:2], -theirs.fun), rel=1e-4)
        assert f"{np.exp(theirs.x[3]):.3g} degrees of freedom" in model.noise


def test_a_poisson_mean_may_be_zero_where_the_count_is(rng):
    x = np.linspace(-30, 30, 601)
    y = rng.poisson(50 * np.exp(-(x**2) / 0.72))
    model = jr.fit("a*exp(-x**2/(2*s**2))", x, y, [45, 0.8], loss="poisson")
    assert model.params[1] == pytest.approx(np.sqrt(y @ x**2 / y.sum()))
    assert jr.fit("a*x", [0, 1, 2, 3], [0, 5, 9, 16], [5], loss="poisson").params == pytest.approx([5])


@pytest.mark.parametrize("share", [0.5, 0.8])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_kinked_loss_has_the_errors_of_quantile_regression(share, scale, rng):
    def pinball(y, prediction):
        return scale * jnp.maximum(share * (y - prediction), (share - 1) * (y - prediction))

    x = rng.uniform(0, 3, 1000)
    y = 1 + 2 * x + 0.3 * rng.normal(size=1000)
    theirs = sm.QuantReg(y, sm.add_constant(x)).fit(share)
    for loss in [pinball, "absolute"][: 1 + (share == 0.5)]:
        model = jr.fit("a + b*x", x, y, [0, 1], loss=loss)
        assert model.params == pytest.approx(theirs.params, abs=1e-3)
        assert model.stderr == pytest.approx(theirs.bse, rel=0.2)


@pytest.mark.parametrize(
    ("formula", "loss"),
    [
        (LOGISTIC, lambda y, p: -(y * jnp.log(p) + (1 - y) * jnp.log1p(-p))),
        (LOGISTIC, lambda y, p: -7 * jnp.log(jnp.where(y > 0.5, p, 1 - p))),
        ("a + b*x", lambda y, z: jnp.logaddexp(0, z) - y * z),
    ],
    ids=["probabilities", "branches", "logits"],
)
def test_a_users_bernoulli_loss_matches_a_glm(formula, loss, rng):
    y = rng.binomial(1, expit(1.5 * X - 2))
    theirs = sm.GLM(y, DESIGN, sm.families.Binomial()).fit(tol=1e-12)
    model = jr.fit(formula, X, y, [0, 0], loss=loss)
    assert_matches(model, theirs, likelihood=False)
    assert model.loss == pytest.approx(float(np.sum(loss(y, model.fitted))), rel=1e-5)


def test_a_users_loss_on_a_link_scale_matches_a_quasi_glm(rng):
    y = rng.poisson(np.exp(X))
    theirs = sm.GLM(y, DESIGN, sm.families.Poisson()).fit(scale="X2", tol=1e-12)
    model = jr.fit("a + b*x", X, y, loss=lambda y, z: jnp.exp(z) - y * z)
    assert_matches(model, theirs, likelihood=False)
    assert model.loss == pytest.approx(theirs.deviance / 2)


def test_huber_has_the_errors_of_a_robust_regression(rng):
    y = 1 + 2 * X + 0.3 * rng.standard_t(3, 200)
    theirs, model = sm.RLM(y, DESIGN).fit(), jr.fit("a + b*x", X, y, [0, 0], loss="huber")
    assert model.params == pytest.approx(theirs.params, rel=1e-3)
    assert model.stderr == pytest.approx(theirs.bse, rel=0.05)


def with_wild_rows(rng, mean):
    return mean + rng.normal(size=len(mean)) * np.where(rng.random(len(mean)) < 0.04, 200, 2)


# name: y from its mean, the loss, and a word that should describe it
KINDS = {
    "constant": (lambda rng, mean: mean + 5 * rng.normal(size=len(mean)), "auto", "Gaussian, constant"),
    "growing": (
        lambda rng, mean: mean * (1 + 0.05 * rng.normal(size=len(mean))),
        "auto",
        "(growing with|relative to) y",
    ),
    "skewed": (lambda rng, mean: mean * rng.lognormal(0, 0.6, len(mean)), "log", "relative to y"),
    "heavy": (lambda rng, mean: mean + 2 * rng.standard_t(2.5, len(mean)), "student", "heavy-tailed|wild"),
    "wild": (with_wild_rows, "auto", "wild rows: "),
    "counts": (lambda rng, mean: rng.poisson(mean), "poisson", "Poisson"),
    "overdispersed": (lambda rng, mean: rng.negative_binomial(2, 2 / (2 + mean)), "auto", "overdispersed"),
}
MEAN = 10 * np.exp(X)


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_what_they_claim(kind, rng):
    draw, loss, _ = KINDS[kind]
    of_params, of_rows = [], []
    for _ in range(60):
        model = jr.fit("a*exp(b*x)", X, draw(rng, MEAN), [10, 1], loss=loss)
        (low, high), (lower, upper), new = model.param_intervals(), model.prediction_interval(X), draw(rng, MEAN)
        of_params.append((low < [10, 1]) & (high > [10, 1]))
        of_rows.append((lower <= new) & (new <= upper))
    # benchmarks/intervals.py has enough draws to hold the parameters to the narrower range too.
    assert np.mean(of_params) > 0.86
    assert 0.92 < np.mean(of_rows) < 0.98


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_inferred_shown_and_saved(kind, rng, tmp_path):
    model = jr.fit("a*exp(b*x)", X, KINDS[kind][0](rng, MEAN), [10, 1], loss="auto")
    assert re.search(KINDS[kind][2], model.noise) and model.noise in model.summary()
    assert min(model.diagnostics().normality_p, model.diagnostics().constant_variance_p) > 0.002
    model.save(tmp_path / "model.json")
    for copy in (jr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        figures = [(m.noise, m.bic, *m.stderr, *m.prediction_interval(X).upper, m.score) for m in (model, copy)]
        assert figures[0] == figures[1]
    assert len(model.plot().collections) + len(model.plot_residuals().collections) == 3 + bool(len(model.wild_rows))
    plt.close("all")


def test_wild_rows_are_numbered_as_they_were_passed(rng):
    y = 2 * X + 0.01 * rng.normal(size=200)
    y[[3, 50, 120]] = np.nan, 40, -9
    model = jr.fit("a*x", X, y, [1], loss="auto", dropna=True, weights=np.arange(200) != 10)
    assert model.wild_rows.tolist() == [50, 120]
    assert model.params == pytest.approx([2], abs=2e-3)


def test_rows_that_stray_together_are_not_wild(rng):
    y = 2 * X + 0.01 * rng.normal(size=200) + np.exp(-(((X - 2) / 0.05) ** 2))
    assert not len(jr.fit("a*x", X, y, [1], loss="auto").wild_rows)


@pytest.mark.parametrize(("sigma", "words"), [(0.1, "as sigma gives it"), (0.02, "not as given")])
def test_sigma_is_checked_against_the_residuals(sigma, words, rng):
    y = 2 * X + 0.1 * rng.normal(size=200)
    model = jr.fit("a*x", X, y, [1], loss="auto", sigma=sigma)
    assert words in model.noise
    assert model.stderr == pytest.approx(jr.fit("a*x", X, y, [1]).stderr, rel=0.1)


def test_a_zero_weight_leaves_a_row_out_of_every_fit(rng):
    y, weights = np.where(X < 2, 2 * X + 0.1 * rng.normal(size=200), np.nan), np.where(X < 2, 1 + X, 0)
    theirs = sm.WLS(y[X < 2], DESIGN[X < 2], weights[X < 2]).fit()
    for model in (
        jr.fit_linear(X, y, weights=weights),
        jr.fit("a + b*x", X, y, weights=weights),
        jr.fit_many(["a + b*x"], X, y, weights=weights)[0],
    ):
        assert_matches(model, theirs, likelihood=False)


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([1, 0, 2], {"loss": "log"}, "positive y, but y is 0 at row 1"),
        ([1, -1, 2], {"loss": "poisson"}, "counts, but y is -1 at row 1"),
        ([1, 0, 2], {"loss": "binomial", "trials": 3}, "successes over trials"),
        ([1, 0, 0.5], {"loss": "binomial"}, "needs trials="),
        ([1, 0, 1], {"trials": 3, "loss": "squared"}, "goes with"),
        ([1, 0, 1], {"loss": "poisson", "sigma": 1}, "no sigma"),
        ([1, 0, 1], {"weights": [1, -1, 1]}, "weights must be positive.*row 1"),
        ([1, 0, 1], {"weights": 0}, "no rows"),
        ([1, 0, 1], {"weights": 1, "sigma": 1}, "not both"),
        ([1, 0, 1], {"loss": "huber", "sigma": np.eye(3)}, "covariance"),
    ],
)
def test_bad_noise_names_its_cause(y, options, cause):
    with pytest.raises(ValueError, match=cause):
        jr.fit("a*x", [1, 2, 3], y, **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_true_sigma_is_kept_though_y_is_positive(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 5, 500)
    y = np.abs(x + 2.5 + rng.normal(size=500))
    assert jr.fit("a*x + b", x, y, [1, 1], sigma=1.0, loss="auto").params == pytest.approx(np.polyfit(x, y, 1))


def test_a_search_under_a_loss_of_logits_finds_the_logit(rng):
    x = rng.normal(size=(300, 2))
    y = rng.binomial(1, expit(x @ [2, 1]))
    best = jr.search(x, y, loss=lambda y, z: jnp.logaddexp(0, z) - y * z, budget=600).best
    assert np.abs(expit(best.fitted) - expit(x @ [2, 1])).mean() < 0.07


def test_a_curve_that_cancels_to_zero_matches_a_probit(rng):
    x = np.linspace(-10, 10, 200)
    y = 1.0 * (x + rng.normal(size=200) > 0)
    theirs = sm.Probit(y, sm.add_constant(x)).fit(disp=0)
    model = jr.fit("0.5*(1 + erf((a + b*x)/sqrt(2)))", x, y, loss="binomial")
    assert model.params == pytest.approx(theirs.params, abs=1e-3)
    assert model.stderr == pytest.approx(theirs.bse, rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_mean_that_touches_zero_is_not_known_exactly(seed):
    x = np.linspace(0, 3, 80)
    model = jr.fit("a + b*x", x, np.random.default_rng(seed).poisson(2 * x), [1, 1], loss="poisson")
    assert 0.01 < model.stderr[0] < 1


@pytest.mark.parametrize("seed", range(4))
def test_counts_that_are_mostly_zero_are_counts(seed):
    x = np.linspace(0, 10, 200)
    model = jr.fit("a + b*x", x, np.random.default_rng(seed).poisson(0.05 + 0.03 * x), [0.1, 0.1], loss="auto")
    assert model.noise.startswith("counts")


def test_overdispersed_counts_are_seldom_taken_for_log_normal(rng):
    x = np.linspace(0.1, 3, 50)
    draws = rng.negative_binomial(3, 3 / (3 + 10 * np.exp(x)), (60, len(x)))
    assert sum(jr.fit("a*exp(b*x)", x, y, [10, 1], loss="auto").noise.startswith("counts") for y in draws) >= 55


def test_rates_need_the_exposure_of_new_rows(rng):
    exposure = rng.uniform(500, 2000, 200)
    rates = rng.poisson(np.exp(1 + 0.7 * X) * exposure) / exposure
    model = jr.fit("exp(a + b*x)", X, rates, [1, 1], weights=exposure, loss="poisson")
    with pytest.raises(ValueError, match="exposure"):
        model.prediction_interval([1.0])
    mean = np.exp(1.7)
    expected = mean + np.array([-1.96, 1.96]) * np.sqrt(mean / 1000)
    assert np.ravel(model.prediction_interval([1.0], trials=1000)) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("code", [999, -999, 0])
def test_a_repeated_error_code_is_wild(code, rng):
    x = np.linspace(0, 25, 40)
    y = np.where(np.isin(np.arange(40), [5, 20, 33]), code, 20 + 60 * np.exp(-x / 7) + rng.normal(size=40))
    assert jr.fit("a + b*exp(-x/c)", x, y, [20, 60, 7], loss="auto").wild_rows.tolist() == [5, 20, 33]


def test_noise_along_a_column_is_fitted_by_maximum_likelihood(rng):
    x, t = np.linspace(0, 1, 400), rng.permutation(np.linspace(0, 1, 400))
    y = 3 * x - 1.5 + np.exp(3 * t - 3) * rng.normal(size=400)
    model = jr.fit("a*x + b*t + c", {"x": x, "t": t, "y": y}, y, loss="auto")

    def misfit(p):
        return -stats.norm.logpdf(y, p[0] * x + p[1] * t + p[2], np.exp(p[3] * t + p[4])).sum()

    best = minimize(misfit, [3, 0, -1.5, 3, -3])
    assert model.params == pytest.approx(best.x[:3], abs=1e-4) and model.log_likelihood == pytest.approx(-best.fun)
    assert f"Gaussian, growing {np.exp(best.x[3]):.3g}-fold along t," in model.noise
    lower, upper = model.prediction_interval({"x": [0.5] * 3, "t": [0, 1, 1.5]})
    assert upper - lower == pytest.approx(2 * 1.96 * np.exp([-3, 0, 0]), rel=0.2)


def test_noise_changes_along_a_column_and_not_its_copy(rng, tmp_path):
    x, t = rng.uniform(-1, 1, (2, 300))
    X = {"x": x, "inf": t, "copy": t + rng.normal(0, 0.4, 300)}
    jr.search(X, 5 * x + np.exp(2 * t - 2) * rng.normal(size=300), budget=500).best.save(tmp_path / "model.json")
    model = jr.load(tmp_path / "model.json")
    assert re.findall(r"along (\w+)", model.noise) == ["inf"]
    with pytest.raises(ValueError, match="no column 'inf'"):
        model.prediction_interval({"x": [0.5]})
