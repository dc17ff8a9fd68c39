"""What an author takes from a result: names, χ², LaTeX, a short front and pictures."""

import inspect
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import jaxregr as jr
from jaxregr._models.latex import with_error


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    mass = np.geomspace(0.01, 1000, 19)
    return pd.DataFrame({"body mass": mass, "brain": 8 * mass**0.72 * rng.lognormal(0, 0.1, 19)})


@pytest.fixture(scope="module")
def result(table):
    return jr.search(table[["body mass"]], table.brain, sigma=0.1 * table.brain, budget=1500)


def test_names_reach_the_text_the_axes_and_the_file(result, tmp_path):
    result.save(tmp_path / "result.json")
    best = jr.load(tmp_path / "result.json").best
    ax = best.plot()
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale(), ax.get_yscale()) == ("body mass", "brain", "log", "log")
    assert ax.get_legend().get_texts()[0].get_text().startswith(r"$\mathrm{brain} = ")
    assert best.summary().startswith("brain = ")


@pytest.mark.parametrize("name", ["cost in $", "R&D_1 {x}^2 \\", "温度", "50% #", "Δθ (°), µm²"])
@pytest.mark.filterwarnings("ignore:Glyph")
def test_any_name_can_be_drawn(name):
    ax = jr.fit_linear({name: [1, 2, 3]}, {name: [1, 3, 4]}).plot()
    ax.figure.canvas.draw()
    assert ax.get_ylabel().replace("\\$", "$") == name


def test_a_plot_outlasts_new_scales(rng):
    x = rng.uniform(0.01, 5, 50)
    ax = jr.fit("a*x**2", x, y := x**2 * rng.lognormal(0, 0.1, 50) + 1).plot()
    assert ax.get_xscale() == ax.get_yscale() == "linear"
    ax.set(xscale="log", yscale="log")
    for (low, high), values in ((ax.get_xlim(), x), (ax.get_ylim(), y)):
        assert values.min() / 2 < low < values.min() and values.max() < high < 2 * values.max()


def test_a_long_front_prints_short_and_whole_on_request(result):
    printed = str(result).split("\n\n")[0].splitlines()
    assert len(result.front) > 10 and len(printed) <= 9 and "χ²" in printed[0]
    assert sum(line.startswith("*") for line in printed) == 1 and "result.table()" in str(result)
    assert len(result.table().rows) == len(result.to_pandas()) >= len(result.front)
    assert "sse" in result.to_pandas()


def test_the_front_is_drawn_with_its_scores(result):
    (scores,) = result.plot().figure.axes[1].lines
    assert sorted(scores.get_ydata()) == sorted(m.score - result.best.score for m in {*result.front, result.best})


@pytest.mark.parametrize(("sigma", "flag"), [(0.1, None), (0.05, "far above one"), (0.2, "far below one")])
def test_chi_squared_and_correlations(sigma, flag, rng):
    x = rng.uniform(1, 3, 60)
    y = 2 * x + 0.1 * rng.normal(size=60)
    model, peer = jr.fit_linear(x, y, sigma=sigma), sm.WLS(y, sm.add_constant(x), sigma**-2).fit()
    assert model.reduced_chi_squared == pytest.approx(peer.scale)
    np.testing.assert_allclose(model.correlation, peer.cov_params() / np.outer(peer.bse, peer.bse))
    assert re.findall(r"far \w+ one", model.summary()) == ([flag] if flag else [])
    assert f"{model.correlation[0, 1]:.3f}" in model.summary() and np.isnan(jr.fit_linear(x, y).reduced_chi_squared)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (2.34567, 0.0123, r"2.346 \pm 0.012"),
        (-0.5, 0.0999, r"-0.50 \pm 0.10"),
        (1234.5, 23, r"1234 \pm 23"),
        (123456, 789, r"(1.2346 \pm 0.0079) \cdot 10^{5}"),
        (6.674e-11, 1.5e-13, r"(6.674 \pm 0.015) \cdot 10^{-11}"),
        (0.001, 4, r"0.0 \pm 4.0"),
        (3, 0, "3"),
        (3, np.inf, r"3 \pm \infty"),
    ],
)
def test_a_value_is_rounded_as_its_error_is(value, error, text):
    assert with_error(np.float64(value), np.float64(error)) == text


def test_latex_tables(result, table):
    model = jr.fit("k*body_mass**alpha", table[["body mass"]], table.brain, loss="log")
    assert model.to_latex(names=True) == r"k\,\mathrm{body\ mass}^{\alpha}"
    assert rf"$\alpha$ & ${with_error(model.params[1], model.stderr[1])}$ \\" in model.to_latex_table()
    rows = [line for line in result.to_latex_table().splitlines() if line.endswith(r"\\")]
    assert {row.count("&") for row in rows} == {5} and sum(r"\star" in row for row in rows) == 1


def test_several_targets(rng):
    x = np.linspace(1, 3, 30)
    Y = pd.DataFrame({"area": 3 * x**2, "rate": 2 / x})
    results = jr.search(x, Y, sigma=pd.DataFrame({"rate": 0.01 + 0 * x, "area": 0.1}))
    assert [r.best._data.sigma[0] for r in results] == [0.1, 0.01]
    assert [(r.best.target, r.best.predict([10])[0]) for r in results] == [
        ("area", pytest.approx(300)),
        ("rate", pytest.approx(0.2)),
    ]
    assert [r.best.formula for r in jr.search(x, Y.to_numpy(), max_size=2)] == [
        jr.search(x, Y[name], max_size=2).best.formula for name in Y
    ]
    assert [model.target for model in jr.fit_linear(x, Y)] == list(Y)
    with pytest.raises(ValueError, match="no entry for the target 'rate'"):
        jr.search(x, Y, sigma={"area": 0.1})


@pytest.mark.parametrize("name", [name for name in jr.__all__ if inspect.isfunction(getattr(jr, name))])
def test_help_explains_every_option(name):
    function = getattr(jr, name)
    options = inspect.signature(function).parameters
    assert [option for option in options if not re.search(rf"^ +{option}: |`{option}`", function.__doc__, re.M)] == []
