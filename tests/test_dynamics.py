import json
import pickle
import time

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sympy
from jax.experimental.ode import odeint
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import jaxregr as jr
from jaxregr._cli.main import main
from jaxregr._core.parser import parse
from jaxregr._dynamics.equations import Equation
from jaxregr._dynamics.measurement import Measurements
from jaxregr._dynamics.series import prepare_series
from jaxregr._dynamics.shooting import Shooting
from jaxregr._dynamics.simulation import simulated
from jaxregr._dynamics.smoothing import smoothed

RATES = 1.1, 0.4, 0.15, 0.7


def predation(start, t, rates=RATES):
    a, b, c, d = rates

    def field(_, s):
        return [a * s[0] - b * s[0] * s[1], c * s[0] * s[1] - d * s[1]]

    return solve_ivp(field, t[[0, -1]], start, t_eval=t, rtol=1e-11, atol=1e-12).y.T


@pytest.fixture(scope="module")
def system():
    """From two runs, at uneven times and with gaps."""
    rng = np.random.default_rng(0)
    times = [np.sort(rng.uniform(0, 14, count)) for count in (90, 60)]
    runs = [
        predation(start, t) * rng.lognormal(0, 0.04, (len(t), 2))
        for start, t in zip([(9, 2), (3, 4)], times, strict=True)
    ]
    runs[0][rng.random(runs[0].shape) < 0.1] = np.nan
    tables = [pd.DataFrame(run, columns=["prey", "red fox"]) for run in runs]
    guess = ["a*prey - b*prey*red_fox", "b*prey*red_fox - d*red_fox"]
    return jr.find_dynamics([pd.Series(t, name="year") for t in times], tables, guesses=guess)


def test_it_finds_the_equations_and_predicts_from_another_start(system):
    prey, fox = sympy.symbols("prey red_fox", real=True)
    found = [sympy.Poly(rate, prey, fox).as_dict() for rate in system.to_sympy()]
    assert [{key: float(value) for key, value in rate.items()} for rate in found] == [
        pytest.approx({(1, 0): 1.1, (1, 1): -0.4}, rel=0.04),
        pytest.approx({(1, 1): 0.15, (0, 1): -0.7}, rel=0.04),
    ]
    t = np.linspace(5, 12, 30)
    np.testing.assert_allclose(system.simulate({"red fox": 1.5, "prey": 6}, t), predation([6, 1.5], t), rtol=0.1)
    assert str(system).startswith("dprey/dyear = ") and system.stopped == "explained"


def test_a_guess_has_one_value_for_a_name_in_all_its_equations(system):
    (guess,) = system.guesses
    assert guess.param_names == ["a", "b", "d"] and guess.score > system.score + 20


def test_every_export_gives_the_same_rates(system, tmp_path):
    state, names, t = np.array([[6.0, 1.5], [2.0, 3.0]]), {}, np.linspace(0, 3, 7)
    expected = np.transpose(
        [eval(text, vars(np) | dict(zip(system.variables, state.T, strict=True))) for text in system.formulas]
    )
    exec(system.to_python(), names)
    np.testing.assert_allclose(np.transpose(names["rates"](*state.T)), expected)
    np.testing.assert_allclose(jax.jit(system.function)(system.params, state), expected, rtol=1e-5)
    by_jax = odeint(lambda x, _: system.function(system.params, x), state[0], t)
    np.testing.assert_allclose(by_jax, system.simulate(state[0], t), rtol=1e-3)
    system.save(tmp_path / "system.json")
    for copy in (jr.load(tmp_path / "system.json"), pickle.loads(pickle.dumps(system))):
        assert (str(copy), copy.to_latex_table()) == (str(system), system.to_latex_table())
    assert list(system.to_pandas().index) == system.param_names and "<math" in system._repr_html_()


def test_it_plots(system):
    axes, plane = system.plot(), system.plot_phase()
    assert [ax.get_ylabel() for ax in axes] == ["prey", "red fox"] and axes[-1].get_xlabel() == "year"
    assert len(plane.lines) == 2 and np.isfinite(plane.lines[0].get_xydata()).all()
    axes[0].figure.canvas.draw()
    plt.close("all")


def test_shooting_reaches_the_fit_and_the_errors_of_one_long_simulation(rng):
    t = np.sort(rng.uniform(0, 10, 60))
    y = predation([9, 2], t) + 0.2 * rng.normal(size=(60, 2))
    whole = least_squares(lambda p: (predation(p[4:], t, p[:4]) - y).ravel() / 0.2, [*RATES, 9, 2], diff_step=1e-6)
    series, texts = prepare_series(t, y), ["a*x1 - b*x1*x2", "c*x1*x2 - d*x2"]
    shooting = Shooting(series, Measurements(y.T, np.full((2, 60), 0.2), np.ones((2, 60), bool)), y.T)
    starts = [{name: np.array([0.5]) for name in names} for names in ("ab", "cd")]
    fit = shooting.fit(
        [Equation(parse(text, series.names), own) for text, own in zip(texts, starts, strict=True)], steps=30
    )
    errors = np.sqrt(np.linalg.inv(whole.jac.T @ whole.jac).diagonal()[:4])
    assert np.abs((np.concatenate([*fit.values.values()]) - whole.x[:4]) / errors).max() < 0.2
    assert fit.loss == pytest.approx(2 * whole.cost, abs=0.3)
    np.testing.assert_allclose(
        np.linalg.inv(fit.linear.design.T @ fit.linear.design).diagonal() ** 0.5, errors, rtol=0.05
    )


def test_the_errors_of_smoothed_slopes_are_right_within_a_factor_of_two(rng):
    t = np.linspace(0, 10, 300)
    smooth, seen = smoothed(prepare_series(t, np.sin(t**2 / 8) + 0.05 * rng.normal(size=300)))
    misses = (smooth.slopes[0] - t / 4 * np.cos(t**2 / 8)) / smooth.slope_errors[0]
    assert 0.5 < np.sqrt(np.mean(misses**2)) < 2 and np.median(seen.sigma) == pytest.approx(0.05, rel=0.15)


def test_groups_units_and_bans(rng):
    t, rates = np.linspace(0, 8, 50), {"cold": 0.5, "mild": 0.9, "warm": 1.6}
    runs = [20 / (1 + 15 * np.exp(-r * t)) + 0.1 * rng.normal(size=50) for r in rates.values()]
    options = {"groups": list(rates), "x_units": "g", "t_units": "h", "forbid": ["exp", "sin", "log", "pow"]}
    system = jr.find_dynamics([t] * 3, runs, **options)
    assert len(system.params) == 4
    assert set(system.param_units.values()) in ({"1/g/h", "g"}, {"1/h", "g"}, {"1/h", "1/g"})
    for label, r in rates.items():
        np.testing.assert_allclose(system.simulate(4, t, label)[:, 0], 20 / (1 + 4 * np.exp(-r * t)), rtol=0.02)
    with pytest.raises(ValueError, match="group="):
        system.simulate(4, t)


def test_a_long_series_is_fitted_on_all_its_rows(rng):
    t = np.linspace(0, 6, 20_000)
    system = jr.find_dynamics(t, 3 * np.exp(-0.7 * t) + 0.1 * rng.normal(size=len(t)))
    slopes = 3 * np.exp(-0.7 * t) * [t, t**0]
    assert system.stderr == pytest.approx([0.1 * np.linalg.inv(slopes @ slopes.T)[0, 0] ** 0.5], rel=0.1)
    assert system.params == pytest.approx([-0.7], abs=4 * system.stderr[0])


@pytest.mark.parametrize(
    ("rates", "status", "reached"),
    [
        (lambda x: x**2, "blew_up", 1),
        (lambda x: -np.sqrt(x) - 1, "undefined", 2 - 2 * np.log(2)),
        (lambda x: -1 / x, "undefined", 0.5),
    ],
)
def test_a_simulation_that_cannot_go_on_ends_with_a_status(rates, status, reached):
    t = np.linspace(0, 3, 14)
    found = simulated(rates, np.ones(1), t, np.ones(1))
    assert (found.status, found.reached) == (status, pytest.approx(reached, abs=1e-2))
    np.testing.assert_array_equal(np.isnan(found.states[:, 0]), t > reached)


def test_a_point_taken_next_morning_does_not_spoil_the_rest(rng):
    t = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 10, 15, 30, 60, 120, 1440])
    system = jr.find_dynamics(t, 5 * np.exp(-t / 2) + 0.02 * rng.normal(size=len(t)))
    assert system.params == pytest.approx([-0.5], abs=0.02) and "afresh" in str(system)


def test_guesses_may_be_constant_or_partial_and_share_no_names(rng):
    t = np.linspace(0, 3, 40)
    states = {"h": 50 + 4 * t - 4.9 * t**2 + 0.05 * rng.normal(size=40), "v": 2 - 4.9 * t + 0.05 * rng.normal(size=40)}
    whole, partial = jr.find_dynamics(t, states, 0.01, guesses=[["k*v", "-g"], {"v": "k"}]).guesses
    assert whole.params == pytest.approx([2, 4.9], rel=0.01) and partial.r_squared.min() > 0.999


def test_a_variable_may_be_missing_for_a_long_stretch(rng):
    t = np.linspace(0, 30, 1200)
    states = np.column_stack([np.sin(t), np.where(t < 14, np.cos(t), np.nan)]) + 0.02 * rng.normal(size=(1200, 2))
    np.testing.assert_allclose(jr.find_dynamics(t, states, 0.01).simulate([1, 0], t)[:, 0], np.cos(t), atol=0.05)


def test_simulate_warns_of_it():
    t = np.linspace(0, 0.8, 40)
    with pytest.warns(RuntimeWarning, match="blew up at time"):
        assert np.isnan(jr.find_dynamics(t, 1 / (1 - t)).simulate(1, [0, 0.5, 2])[:, 0]).tolist() == [
            False,
            False,
            True,
        ]


def test_a_time_limit_ends_it(monkeypatch, rng):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 20)
    assert (
        jr.find_dynamics(np.arange(50), rng.normal(size=(50, 2)).cumsum(axis=0), time_limit=3).stopped == "time_limit"
    )


def test_the_command(tmp_path, capsys):
    rows = [f"{t},{run},{'' if t == 4 else start * 0.8**t}" for t in range(12) for run, start in (("a", 5), ("b", -2))]
    (data := tmp_path / "data.csv").write_text("\n".join(["day,run,mass", *rows]))
    saved, picture = str(tmp_path / "system.json"), tmp_path / "fit.png"
    assert main(["dynamics", str(data), "--time", "day"]) == 1 and "line 3" in capsys.readouterr().err
    options = "--time day --runs run --guess k*mass --json"
    assert main(["dynamics", str(data), *options.split(), "--save", saved, "--plot", str(picture)]) == 0
    assert list(json.loads(capsys.readouterr().out)["best"]["params"].values()) == pytest.approx(
        [np.log(0.8)], rel=1e-4
    )
    assert main(["show", saved]) == 0 and capsys.readouterr().out.startswith("dmass/dday = ") and picture.exists()
    plt.close("all")


T, X = np.arange(10.0), np.arange(10.0) ** 2


@pytest.mark.parametrize(
    ("t", "states", "options", "cause"),
    [
        (T[::-1], X, {}, "increasing.*row 1"),
        ([T, np.minimum(T, 5)], [X, X], {}, "run 1 must be increasing.*row 6"),
        (np.where(T == 3, np.nan, T), X, {}, "t is nan at row 3"),
        (T, X[:9], {}, "9 rows but t has 10"),
        (T[:5], X[:5], {}, "needs 8"),
        (T, np.where(T == 3, np.inf, X), {}, "inf at row 3"),
        ([T, T], [{"a": X}, {"b": X}], {}, "run 1 has the variables"),
        ([T, T], [X], {}, "2 runs"),
        (T, np.ones((10, 13)), {}, "limit is 12"),
        (T, X, {"groups": ["a", "b"]}, "each of the 1 runs"),
        (T, X, {"x_units": "m"}, "t_units"),
        (T, {"a": X}, {"guesses": {"b": "k*a"}}, "names 'b'"),
        (T, X, {"guesses": "-k*t*x"}, "uses the time"),
        (T, X, {"guesses": "sin(x)", "forbid": ["sin"]}, "forbid"),
    ],
)
def test_a_malformed_request_names_its_cause(t, states, options, cause):
    with pytest.raises(ValueError, match=cause):
        jr.find_dynamics(t, states, **options)
