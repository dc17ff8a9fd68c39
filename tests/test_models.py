import json
import os
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.mathtext import MathTextParser
from oracles import by_numpy, random_formula
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxregr as jr

X = np.linspace(0.5, 3, 25)
Y = 2 * np.exp(-X) + 0.01 * np.cos(37 * X)
AWKWARD = [
    "N",
    "E",
    "S",
    "I",
    "gamma",
    "lambda",
    "exp",
    "flow rate (m³/s)",
    "Цена",
    "np",
    "b0",
    "2nd",
    "<b>$x_1$ & 50%\n\\input{a}",
]


def assert_exports_agree(model, X):
    columns = {name: np.asarray(X[key], float) for name, key in model.variables.items()}
    expected, scope = model.predict(X), {}
    exec(model.to_python(), scope)
    symbolic = sympy.lambdify([sympy.Symbol(name, real=True) for name in columns], model.to_sympy(), dummify=True)
    for values in (by_numpy(model.formula, **columns), scope["predict"](**columns), symbolic(*columns.values())):
        np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-12, err_msg=model.formula)
    # Matplotlib's TeX parser lacks \&, which TeX has.
    MathTextParser("path").parse("$" + model.to_latex().replace(r"\&", "") + "$")


def test_exports_of_random_formulas_agree_with_predict(rng):
    formulas = ["a*x + " + random_formula(rng, 3, ["x", "x", "x", "b", "c", "(x/3)", "(2*pi*x)"]) for _ in range(60)]
    formulas += [
        f"a*{name}(x/4)" for name in ("log10", "arctanh", "tan", "expm1", "log1p", "sign", "square", "cosh")
    ] + ["a"]
    models = [model for model in jr.fit_many(formulas, X, Y, max_iter=0) if model.sse < 1e6]
    assert len(models) > 30
    for model in models:
        assert_exports_agree(model, {0: X})


def test_latex():
    model = jr.fit("-2*exp(-x/3)/(x + 1)**2 - 3e-7*sqrt(abs(x))/(2*pi)", X, Y)
    assert model.to_latex() == (
        r"-\frac{2\,\exp\left(-\frac{x}{3}\right)}{\left(x + 1\right)^{2}}"
        r" - \frac{3 \cdot 10^{-7}\,\sqrt{\left|x\right|}}{2 \pi}"
    )


def test_awkward_column_names_stay_text(rng, tmp_path):
    frame = pd.DataFrame(rng.normal(size=(40, len(AWKWARD))), columns=AWKWARD)
    model = jr.fit_linear(frame, frame.sum(axis=1))
    assert list(model.variables)[:9] == ["N", "E", "S", "I", "gamma", "lambda_", "exp_", "flow_rate_m3_s", "Цена"]
    assert_exports_agree(model, frame)
    assert r"\input" not in model.to_latex()
    assert "<b>" not in jr.compare({"<b>": model})._repr_html_()
    model.save(tmp_path / "model.json")
    for same in (model, jr.load(tmp_path / "model.json")):
        assert same.predict(frame[AWKWARD[::-1]]) == pytest.approx(frame.sum(axis=1).to_numpy())
    np.testing.assert_allclose(model.function(model.params, frame), frame.sum(axis=1), atol=1e-5)
    with pytest.raises(ValueError, match="no column 'gamma'"):
        model.predict(frame.drop(columns="gamma"))
    for name in AWKWARD[5:]:
        jr.fit_linear(frame[[name]], frame["N"]).plot().figure.canvas.draw()
        plt.close()


@pytest.fixture(scope="module")
def result():
    return jr.search({"time (s)": X}, Y, max_size=3, sigma=0.01)


def members(model):
    names = (
        "formula",
        "template",
        "variables",
        "param_names",
        "sse",
        "loss",
        "status",
        "complexity",
        "description_length",
        "rank",
    )
    return [getattr(model, name) for name in names] + [
        array.tolist() for array in (model.params, model.stderr, model.residuals)
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: jr.fit_polynomial(1.7e9 + 60 * X, Y, 3),
        lambda: jr.fit_linear(X, Y, weights=X),
        lambda: jr.fit("b2*exp(-b1*x) + b3/pi", X, Y, [1, 1, 0], fixed=["b3"], loss="huber"),
    ],
)
def test_models_save_and_pickle_whole(make, tmp_path):
    model = make()
    model.save(tmp_path / "model.json")
    assert members(jr.load(tmp_path / "model.json")) == members(pickle.loads(pickle.dumps(model))) == members(model)


def test_results_save_and_pickle_whole(result, tmp_path, run_python):
    result.save(path := tmp_path / "result.json")
    for copy in (jr.load(path), pickle.loads(pickle.dumps(result))):
        assert [members(model) for model in copy.front + copy.top(3)] == [
            members(model) for model in result.front + result.top(3)
        ]
        assert (repr(copy), copy.coverage, copy.budget) == (repr(result), result.coverage, result.budget)
    assert run_python(f"import jaxregr; print(jaxregr.load({str(path)!r}).best.formula)").strip() == result.best.formula


def test_format_version_1_opens():
    result = jr.load(Path(__file__).parent / "samples/result_v1.json")
    assert result.best.predict({"distance": [4.0]}) == pytest.approx([2913.9956128291424], rel=1e-14)
    assert (result.coverage.complete_size, result.front[0].complexity) == (2, 1)
    model = jr.load(Path(__file__).parent / "samples/model_v1.json")
    assert model.params == pytest.approx([2020053, -2010, 0.5])
    assert model.predict([2030]) == pytest.approx([203])


@pytest.mark.parametrize("field", ["formula", "template"])
@pytest.mark.parametrize("text", ['__import__("os")', "9**9**9", "x + 1"])
def test_a_tampered_file_is_refused(field, text, tmp_path):
    jr.fit_linear(X, Y).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"][field] = text
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="cannot load"):
        jr.load(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a jaxregr"),
        ("[]", "not a jaxregr"),
        ('{"format": "jaxregr", "version": 99}', "version 99"),
        ('{"format": "jaxregr", "version": 1}', "damaged"),
    ],
)
def test_other_files_are_refused(text, cause, tmp_path):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(ValueError, match=cause):
        jr.load(tmp_path / "file.json")


def test_a_failed_save_leaves_the_old_file_whole(result, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    (path := tmp_path / "result.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        result.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_tables(result):
    table = result.to_pandas()
    assert table[table["best"]]["formula"].tolist() == [result.best.formula]
    assert result.table()._repr_html_().count("<math") == len(table) >= result._repr_html_().count("<math") > 2
    line, cubic = jr.fit_linear(X, Y), jr.fit_polynomial(X, Y, 3)
    assert jr.compare([line, cubic]).to_pandas()["AIC"].tolist() == [line.aic, cubic.aic]
    assert line.to_pandas().loc["intercept", "stderr"] == line.stderr[0]
    assert f"{line.params[1]:.6g}" in line.summary()
    with pytest.raises(ValueError, match="another y"):
        jr.compare([line, jr.fit_linear(X, 2 * Y)])


def test_plots_draw_the_model(result, rng):
    line = jr.fit_linear(X, Y)
    curve = line.plot(jr.fit_polynomial(X, Y, 2)).lines[0]
    assert curve.get_ydata() == pytest.approx(line.predict(curve.get_xdata()))
    assert line.plot_residuals().collections[0].get_offsets()[:, 1].tolist() == line.residuals.tolist()
    assert list(result.plot().lines[0].get_xdata()) == [model.complexity for model in result.front]
    assert len(line.plot_tree().texts) == line.complexity
    plane = jr.fit_linear(rng.normal(size=(25, 2)), Y)
    assert plane.plot().collections[0].get_offsets()[:, 1].tolist() == plane.fitted.tolist()
    plt.close("all")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_passes_scikit_learns_checks():
    check_estimator(jr.SymbolicRegressor(max_size=1))


def test_the_estimator_in_a_cross_validated_pipeline():
    pipeline = make_pipeline(StandardScaler(), jr.SymbolicRegressor(max_size=2))
    assert cross_val_score(pipeline, X[:, None], 2 * np.exp(-X), cv=3).min() > 0.999


def test_importing_is_polite(run_python):
    code = """
import sys, jax
before = dict(jax.config.values)
import jaxregr
from jax._src import xla_bridge
heavy = {"pandas", "sympy", "matplotlib", "sklearn", "optax", "scipy.stats"} & set(sys.modules)
print(sorted(heavy), xla_bridge.backends_are_initialized(), before == dict(jax.config.values))
jaxregr.fit_linear([1, 2, 3], [1, 2, 4])
print(jax.config.jax_enable_x64)
"""
    assert run_python(code).split() == ["[]", "False", "True", "False"]


def test_format_version_2_opens():
    result = jr.load(Path(__file__).parent / "samples/result_v2.json")
    assert result.best.predict({"t": [2.0]}) == pytest.approx([7.18048796])
    assert (result.best.noise, result.criterion) == ("counts, with Poisson noise", "score")
    assert (result.best.score, result.weights[0]) == pytest.approx((54.0695109, 0.7361338))
    model = jr.load(Path(__file__).parent / "samples/model_v2.json")
    assert (*model.params, *model.stderr) == pytest.approx((0.50000024, 1.16627e-06), rel=1e-5)
    assert (len(model.fitted), model.wild_rows.tolist()) == (10_001, [7])
