"""Ordinary fits that go wrong easily: bad starts, aliases, special functions, and functions that change."""

import gc
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import special

import jaxregr as jr
from jaxregr._core import staging
from jaxregr._core.derivatives import jacobian
from jaxregr._core.expression import evaluate, trace, with_values
from jaxregr._core.operators import SPECIAL
from jaxregr._core.parser import parse
from jaxregr._core.printer import to_text

X = np.linspace(0, 10, 200)


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("A*cos(2*pi*x*L/1.55e-6) + B", {"A": 1.3, "L": 8e-6, "B": 0.4}),
        ("A*sin(2*pi*x/L + 0.7) + B", {"A": 1.3, "L": 0.083, "B": 0.4}),
        ("A*cos(3e8*L*x)**2 + B", {"A": 1.3, "L": 7.1e-8, "B": 0.4}),
    ],
)
def test_of_aliases_the_lowest_frequency_is_chosen(formula, truth, rng):
    x = np.linspace(0, 1, 200)
    y = jr.fit(formula, x, x, fixed=truth).fitted + 0.02 * rng.normal(size=200)
    for seed in range(3):
        assert np.abs(jr.fit(formula, x, y, seed=seed).params) == pytest.approx(list(truth.values()), rel=0.02)


def test_an_alias_that_the_user_starts_from_is_kept(rng):
    x = np.arange(60.0)
    y = np.sin(7.1 * x) + 0.02 * rng.normal(size=60)
    assert jr.fit("sin(w*x)", x, y, {"w": 7.11}).params == pytest.approx([7.1], rel=1e-3)
    assert jr.fit("sin(w*x)", x, y).params == pytest.approx([7.1 - 2 * np.pi], rel=1e-2)


@pytest.mark.parametrize("row", [100, 103])
def test_a_start_at_which_one_row_is_zero_over_zero_is_used(row, rng):
    x, u = np.linspace(-0.02, 0.02, 201), "(pi*d*(x - s)/532e-9)"
    formula, truth = f"A*(sin(5*{u})/sin({u}))**2 + B", {"A": 2.0, "d": 5e-5, "s": x[row] + 3e-5, "B": 1.0}
    y = jr.fit(formula, x, x, fixed=truth).fitted + 0.1 * rng.normal(size=len(x))
    start = {"A": 1.8, "d": 5.05e-5, "s": x[row], "B": 0.5}
    for model in (jr.fit(formula, x, y, start, max_iter=200), jr.fit_many([formula], x, y, [start])[0]):
        assert np.all(np.abs(model.params - list(truth.values())) < 4 * model.stderr)
        assert model.r_squared > 0.999


def test_a_start_that_is_given_up_is_reported():
    with pytest.warns(RuntimeWarning, match="start was given up.*not finite"):
        assert jr.fit("log(x + b)", X, np.log(X + 2), [-3]).params == pytest.approx([2])
    with pytest.warns(RuntimeWarning, match="start was given up.*explains little"):
        assert jr.fit("a*exp(-(x - m)**2)", X, 3 * np.exp(-((X - 2) ** 2)), [1, 100]).params == pytest.approx([3, 2])
    x = np.linspace(0, 80, 400)
    for formula in ("sin(w*x)", "a*sin(w*x) + c"):
        with pytest.warns(RuntimeWarning, match="start was given up.*explains little"):
            model = jr.fit(formula, x, np.sin(2.13 * x), [1.9] if formula[0] == "s" else [1, 1.9, 0])
        assert abs(model.params[model.param_names.index("w")]) == pytest.approx(2.13)


def test_a_weak_signal_keeps_the_minimum_near_its_start(rng):
    y = 0.3 * np.sin(2 * X) + rng.normal(size=len(X))
    assert jr.fit("a*sin(w*x)", X, y, [0.3, 2]).params[1] == pytest.approx(2, abs=0.15)


def test_all_figures_agree_on_what_the_data_leave_open(rng):
    a, b = rng.normal(size=(2, 30))
    with pytest.warns(RuntimeWarning, match="rank is 3"):
        model = jr.fit_linear(np.column_stack([a, 2 * a, b]), a + b + 0.1 * rng.normal(size=30))
    assert np.isinf(model.stderr).tolist() == [False, True, True, False]
    assert np.sqrt(np.diag(model.covariance)) == pytest.approx(model.stderr)
    assert np.isinf(model.param_intervals().upper).tolist() == [False, True, True, False]
    for interval in (model.confidence_interval, model.prediction_interval):
        assert np.isinf(interval([[1, 2, 0], [1, 0, 0]]).upper).tolist() == [False, True]


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_agree_everywhere(name, tmp_path):
    reference, x = getattr(special, name), np.linspace(0.1, 6, 40)
    columns, y = {"gamma": x}, 2 * reference(0.7 * x)
    model = jr.fit(f"erf*{name}(k*gamma)", columns, y, [1.9, 0.72])
    assert model.params == pytest.approx([2, 0.7])
    assert jr.fit_many([model.template], columns, y, [{"erf": 1.9, "k": 0.72}])[0].params == pytest.approx([2, 0.7])
    model.save(tmp_path / "model.json")
    exec(model.to_python(), scope := {})
    symbolic = [float(model.to_sympy().subs(sympy.Symbol("gamma", real=True), value)) for value in x[:5]]
    for values in (scope["predict"](x), jr.load(tmp_path / "model.json").predict(columns), symbolic):
        assert values == pytest.approx(y[: len(values)])
    assert model.to_latex().count(r"\gamma") == 1


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_and_their_slopes_in_jax(name):
    x = np.linspace(-60.03, 60, 1201) * (1 if name[0] == "j" else 0.1)
    expr = with_values(parse(f"{name}(k*x)", ["x"]), [1.0])
    with jax.enable_x64(True):
        values, slopes = jax.jit(lambda k: jax.jvp(lambda k: trace(expr, [x], [k]), (k,), (1.0,)))(1.0)
    np.testing.assert_allclose(values, getattr(special, name)(x), rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(slopes, jacobian(expr, x[None])[0], rtol=1e-9, atol=1e-12)


def test_columns_that_a_formula_does_not_use_are_ignored():
    table = pd.DataFrame({"state": "treated", "conc": X, "gaps": np.where(X < 5, np.nan, 1), "exp": "first"})
    y, formula = 3 * X / (2 + X), "top*conc/(half + conc)"
    for model in (jr.fit(formula, table, y, dropna=True), jr.fit_many([formula], table, y)[0]):
        assert (len(model.fitted), *model.params) == pytest.approx((200, 3, 2))
        assert model.predict(table) == pytest.approx(y)
    assert jr.fit_basis(["1", "conc"], table, X).params == pytest.approx([0, 1])
    with pytest.raises(TypeError, match="column 'state'"):
        jr.fit("a*state", table, y)


@pytest.mark.parametrize("degree", [3, 6])
def test_a_polynomials_function_agrees_with_predict_on_timestamps(degree, x64):
    times = 1.7e9 + 600 * X
    model = jr.fit_polynomial(times, np.sin(X / 3), degree)
    np.testing.assert_allclose(model.function(model.params, times), model.predict(times), atol=1e-12 if x64 else 1e-5)
    if x64:
        slopes = jax.grad(lambda params: model.function(params, times[:1])[0])(model.params)
        np.testing.assert_allclose(slopes, times[0] ** np.arange(degree + 1))


@pytest.mark.parametrize("signs", ["+-", "*/"])
@pytest.mark.parametrize("count", [200, 2000])
def test_long_flat_formulas_keep_their_values(signs, count, rng):
    links, numbers = rng.choice(list(signs), count), rng.uniform(0.1, 0.2, count)
    expr = parse("x" + "".join(f"{sign}(x + {number})" for sign, number in zip(links, numbers, strict=True)), ["x"])
    parts, powers = 0.9 + numbers, np.where(links == signs[0], 1, -1)
    expected = 0.9 + parts @ powers if signs == "+-" else 0.9 * np.prod(parts**powers)
    for form in (expr, parse(to_text(expr), ["x"])):
        assert evaluate(form, np.array([[0.9]])) == pytest.approx([expected])


def test_a_flat_sum_of_200_terms_fits(rng):
    x, truth = np.linspace(0.01, 3.1, 500), rng.normal(size=200)
    formula, y = " + ".join(f"b{i}*sin({i + 1}*x)" for i in range(200)), truth @ np.sin(np.outer(range(1, 201), x))
    assert jr.fit(formula, x, y, np.zeros(200)).params == pytest.approx(truth, abs=1e-6)


def opaque(x):
    return jax.scipy.special.expit(jnp.cbrt(x + 1))


REPEATED = {
    "a function": lambda x, y, c: jr.fit(lambda p, x: p[0] * opaque(c * x), x, y, [1.0]).params[0],
    "solve_nonlinear": lambda x, y, c: jr.solve_nonlinear(lambda p, x: p * opaque(c * x), 1.0, x, y).params,
    "a loss": lambda x, y, c: jr.fit("a*x", x, y, [1.0], loss=lambda y, p: (c * p - y) ** 2).params[0],
}


@pytest.mark.parametrize("kind", REPEATED)
def test_fresh_functions_that_compute_the_same_compile_once(kind, caplog, rng):
    REPEATED[kind](X, X, 1.0)
    with jax.log_compiles():
        assert len({float(REPEATED[kind](X, rng.normal(size=200) + X, 1.0)) for _ in range(3)}) == 3
    assert "Compiling" not in caplog.text


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it counts Linux's memory maps")
@pytest.mark.parametrize("kind", REPEATED)
def test_compiled_code_is_freed(kind, monkeypatch):
    def maps_after(factors):
        for factor in factors:
            REPEATED[kind](X, X, factor)
        gc.collect()
        return Path("/proc/self/maps").read_text().count("r-xp")

    monkeypatch.setattr(staging, "_MOST_COMPILED", 1)
    assert maps_after([1.1, 1.2]) + 3 > maps_after([1.3, 1.4, 1.5])


SETTINGS = {"power": 1.0}


def test_a_change_to_what_a_function_reads_is_seen(monkeypatch):
    def f(p, x):
        return p[0] * opaque(x) * SETTINGS["power"]

    def loss(y, prediction):
        return (SETTINGS["power"] * prediction - y) ** 2

    primitive, y = jr.Primitive("scaled", lambda w, a: a ** SETTINGS["power"]), np.asarray(opaque(X))
    for power in (1.0, 2.0, np.array([4.0]), np.array([8.0])):
        monkeypatch.setitem(SETTINGS, "power", power)
        found = jr.solve_nonlinear(f, jnp.ones(1), X, y), jr.fit(f, X, y, [1]), jr.fit("a*x", X, X, [1], loss=loss)
        assert [float(fit.params[0]) for fit in found] == pytest.approx([1 / np.sum(power)] * 3, rel=1e-4)
    for power in (2.0, 3.0):
        monkeypatch.setitem(SETTINGS, "power", power)
        assert list(jr.superpositions([primitive], 2))[1].formula == f"x**{power:.0f}"


def test_a_model_of_any_function_pickles():
    model = jr.fit(lambda p, x: p[0] * opaque(p[1] * x), X, 2 * np.asarray(opaque(X)), [1, 2])
    copy = pickle.loads(pickle.dumps(model))
    assert (*copy.predict(X), *copy.stderr) == (*model.predict(X), *model.stderr)


def test_every_route_under_strict_dtype_promotion():
    y = np.exp(-X / 3)
    with jax.numpy_dtype_promotion("strict"):
        models = [
            jr.fit("exp(-k*x)", X, y, [1], optimizer=["adam", "gauss-newton"]),
            jr.fit(lambda p, x: jnp.exp(-p[0] * x), X, y, loss=lambda y, p: (y - p) ** 2),
            jr.search(X, y, budget=500).best,
        ]
        for model in models:
            np.testing.assert_allclose(model.function(model.params, X), y, atol=1e-5)


def test_many_fits_give_the_lowest_frequency_too(rng):
    t = np.arange(60.0)
    model = jr.fit_many(["A*sin(w*x + p)"], t, 2 * np.sin(0.9 * t + 1) + 0.05 * rng.normal(size=60), n_starts=128)[0]
    assert abs(model.params[1]) == pytest.approx(0.9, abs=0.01)
