import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from oracles import by_numpy
from scipy.optimize import least_squares, minimize

import jaxregr as jr
from jaxregr._fitting import compilation, engine

X = np.linspace(0.5, 3, 45)
Y = 2.5 * np.exp(-0.8 * X) + 0.3 * X + 0.02 * np.random.default_rng(1).normal(size=45)
FORMULAS = [
    "a*exp(b*x) + c*x",
    "a/(x + b) + c",
    "a*x**b",
    "(x + a)/(x*x + b)",
    "a + a*sin(b/x)",
    "sqrt(a*x + b)",
    "a*log(x + b)",
]


def scipy_sse(formula, start, x=X, y=Y):
    fitted = least_squares(
        lambda p: by_numpy(formula, x=x, **dict(zip(start, p, strict=True))) - y,
        list(start.values()),
        xtol=1e-14,
        ftol=1e-14,
    )
    return 2 * fitted.cost


@pytest.mark.parametrize("rows", [45, 700])
def test_fits_are_minima_that_scipy_cannot_improve(rows, rng):
    x = np.linspace(0.5, 3, rows)
    y = 2.5 * np.exp(-0.8 * x) + 0.3 * x + 0.02 * rng.normal(size=rows)
    fits = jr.fit_many(FORMULAS[:5], x, y)
    for formula, model, sse in zip(FORMULAS, fits, fits.sse, strict=False):
        assert sse == pytest.approx(model.sse, rel=1e-9)
        assert sse == pytest.approx(
            scipy_sse(formula, dict(zip(model.param_names, model.params, strict=True)), x, y), rel=1e-6
        )
    assert fits.sse[0] < 0.0006 * rows


def test_given_starts_are_the_ones_used():
    y = np.sin(9 * X)
    starts = [{"w": 1.0}, {"w": [1.0, 8.8]}, {"w": np.array([2, 3, 9.1]), "a": 1}, {"w": 9.1}]
    fits = jr.fit_many(["sin(w*x)", "sin(w*x)", "a*sin(w*x)", "a*sin(w*x)"], X, y, start=starts)
    assert (fits.sse < 1e-20).tolist() == [False, True, True, True]
    assert jr.fit_many(["a*x"], X, Y, start=[{"a": 2}], max_iter=0).sse[0] == pytest.approx(np.sum((2 * X - Y) ** 2))


def test_an_invalid_formula_is_infinite_and_disturbs_nothing():
    alone = jr.fit_many(["a*exp(b*x)"], X, Y, start=[{"a": 1, "b": 0}])
    mixed = jr.fit_many(
        ["a*log(x - 1)", "a*exp(b*x)", "sqrt(2 - x)", "x"], X, Y, start=[None, {"a": 1, "b": 0}, None, None]
    )
    assert mixed.sse.tolist() == [np.inf, alone.sse[0], np.inf, pytest.approx(np.sum((X - Y) ** 2))]
    assert [model.status for model in mixed] == ["invalid", "converged", "invalid", "converged"]


def test_a_formula_undefined_on_one_row_of_many_is_invalid():
    x = np.arange(3000.0)
    assert jr.fit_many(["a/(x - 1234)"], x, x).sse[0] == np.inf


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_extreme_units(scale):
    model = jr.fit_many(["a*exp(b*x) + c"], X * scale, (2 * np.exp(-0.8 * X) + 1) / scale)[0]
    assert model.params == pytest.approx([2 / scale, -0.8 / scale, 1 / scale], rel=1e-8, abs=0)


def test_sigma_weights_the_rows(rng):
    sigma = rng.uniform(0.1, 2, len(X))
    assert jr.fit_many(["a*x + b"], X, Y, sigma=sigma)[0].params == pytest.approx(np.polyfit(X, Y, 1, w=1 / sigma))


@pytest.mark.parametrize(
    "optimizer", ["adam", optax.adam(0.02), ["adam", "gauss-newton"]], ids=["name", "optax", "both"]
)
def test_adam_reaches_the_same_minimum(optimizer):
    start = {"a": 2.0, "b": -0.5, "c": 0.2}
    fits = jr.fit_many(FORMULAS[:1], X, Y, start=[start], optimizer=optimizer, max_iter=3000)
    assert fits.sse[0] == pytest.approx(scipy_sse(FORMULAS[0], start), rel=1e-3)


@pytest.mark.parametrize("optimizer", ["gauss-newton", "adam"])
def test_poisson_loss_gives_the_maximum_likelihood(optimizer, rng):
    counts = rng.poisson(np.exp(1 + 0.8 * X))
    expected = minimize(lambda p: np.sum(np.exp(p[0] + p[1] * X) - counts * (p[0] + p[1] * X)), [1, 1], tol=1e-10).x
    fits = jr.fit_many(["exp(a + b*x)"], X, counts, loss="poisson", optimizer=optimizer)
    assert fits[0].params == pytest.approx(expected, rel=2e-3)
    assert fits.sse[0] == pytest.approx(np.sum(fits[0].residuals ** 2))


def test_a_users_loss():
    def pinball(y, prediction):
        return jnp.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))

    assert jr.fit_many(["c"], X, X, loss=pinball)[0].params == pytest.approx([np.quantile(X, 0.8)], abs=0.06)


def test_one_compilation_serves_every_shape_of_tree_and_many_row_counts():
    jr.fit_many(FORMULAS, X, Y)
    before = compilation._compilation.cache_info().misses
    for rows in (7, 33, 1000):
        x = np.linspace(0.5, 3, rows)
        jr.fit_many(["a", "tanh(a*x)*cos(x + b) + c*x**3 + d*abs(x - e)"], x, np.sin(x))
    assert compilation._compilation.cache_info().misses == before


def test_starts_go_by_position_whatever_their_index():
    starts = pd.Series([{"a": 1.0}, {"a": 5.0}], index=[1, 0])
    assert [model.params[0] for model in jr.fit_many(["a*x", "a/x"], X, Y, starts, max_iter=0)] == [1, 5]


def test_one_long_formula_sets_the_size_of_no_other(monkeypatch):
    long, jobs, call = " + ".join(f"w{i}*cos({i}*x)" for i in range(20)), {}, engine.call_packed

    def counting(kernel, bucket, batch, draws):
        jobs[bucket.banks.params] = max(jobs.get(bucket.banks.params, 0), len(set(draws.owner)))
        return call(kernel, bucket, batch, draws)

    monkeypatch.setattr(engine, "call_packed", counting)
    fits = jr.fit_many([*FORMULAS[:2], long, *FORMULAS[2:]], X, Y)
    assert jobs == {16: len(FORMULAS), 64: 1}
    assert len(fits[2].params) == 20
    assert np.delete(fits.sse, 2) == pytest.approx(jr.fit_many(FORMULAS, X, Y).sse, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": [{"q": 1}]}, "'q'"),
        ({"start": [{}, {}]}, "one dict for each"),
        ({"start": [{"a": [1, 2], "b": [1, 2, 3]}]}, "values for 'b'"),
        ({"optimizer": "newton"}, "optimizer"),
        ({"loss": "l3"}, "loss"),
        ({"max_iter": -1}, "max_iter"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        jr.fit_many(["a*x + b"], X, Y, **options)


def test_the_kernel_is_one_function_on_any_number_of_cores(run_python, tmp_path):
    """XLA's runtime would take four times as long over its steps."""
    code = "import os, jaxregr; jaxregr.fit_many(['a*exp(b*x)'], range(9), range(9)); print(os.environ['PJRT_NPROC'])"
    assert run_python(code, PJRT_NPROC="8", JAXREGR_CACHE="", XLA_FLAGS=f"--xla_dump_to={tmp_path}") == "8\n"
    kernels = len(list(tmp_path.glob("*one_function.before_optimizations.txt")))
    assert len(list(tmp_path.glob("*one_function*.o"))) == kernels > 0
