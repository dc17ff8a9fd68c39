"""What users tell a search: guesses, banned functions and lists of primitives."""

import json
import pickle
import re

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import by_numpy
from scipy.optimize import curve_fit

import jaxregr as jr
from jaxregr._cli.main import main
from jaxregr._core.parser import parse
from jaxregr._core.vocabulary import functions_in

X = np.linspace(0.2, 6, 80)
NOISE = np.random.default_rng(0).normal(0, 0.02, len(X))
SATURATING = 2.7 * X / (1.3 + X) + NOISE
LAW, WRONG = "top*x/(half + x)", "a*exp(k*x)"


def all_formulas(result):
    return " ".join(model.formula for model in [*result.front, *result.ranked])


def called(result):
    return set(re.findall(r"([a-z]\w*)\(", all_formulas(result)))


@pytest.fixture(scope="module")
def guessed():
    return jr.search(X, SATURATING, guesses=[WRONG, LAW], budget=600)


def test_a_right_guess_is_the_best_under_its_own_names(guessed):
    expected, covariance = curve_fit(lambda x, half, top: top * x / (half + x), X, SATURATING)
    best = guessed.best
    assert best is guessed.guesses[1]
    assert dict(zip(best.param_names, best.params, strict=True)) == pytest.approx(
        {"half": expected[0], "top": expected[1]}
    )
    assert sorted(best.stderr) == pytest.approx(sorted(np.sqrt(np.diag(covariance))), rel=1e-3)
    assert f"The guess {LAW} is the best." in repr(guessed)


def test_a_wrong_guess_is_fitted_and_ranked_however_far_behind(guessed):
    wrong = guessed.guesses[0]
    assert wrong.params == pytest.approx(curve_fit(lambda x, a, k: a * np.exp(k * x), X, SATURATING)[0], rel=1e-4)
    assert wrong in guessed.ranked
    assert [model.score for model in guessed.ranked] == sorted(model.score for model in guessed.ranked)
    assert f"scores {wrong.score - guessed.best.score:+.1f} against" in repr(guessed)
    assert guessed.to_pandas()["guess"].sum() == 2


def test_guesses_are_saved_and_pickled(guessed, tmp_path):
    guessed.save(tmp_path / "result.json")
    for again in (jr.load(tmp_path / "result.json"), pickle.loads(pickle.dumps(guessed))):
        assert [(model.template, model.score) for model in again.guesses] == [
            (model.template, model.score) for model in guessed.guesses
        ]
        assert repr(again) == repr(guessed)


def test_a_guess_is_grown_from():
    a, b, c = np.random.default_rng(1).uniform(1, 3, (3, 200))
    core = "p*a*tanh(q*b/c + a)/(r + log(a + b*c))"
    y = by_numpy(core, a=a, b=b, c=c, p=2.1, q=-0.9, r=0.4) + 0.3 * c**2
    assert jr.search({"a": a, "b": b, "c": c}, y, budget=2500).best.sse > 1e-3
    assert jr.search({"a": a, "b": b, "c": c}, y, guesses=[core], budget=2500).best.sse < 1e-15


def test_a_guess_follows_the_noise_model(rng):
    counts = rng.poisson(3 * np.exp(0.5 * X))
    (guess,) = jr.search(X, counts, guesses=WRONG, budget=800).guesses
    assert guess.noise.startswith("counts")
    assert guess.params == pytest.approx(jr.fit(WRONG, X, counts, loss="poisson").params, rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"max_size": 2},
        {"max_size": 3, "primitives": "arithmetic", "complexity": "height"},
        {"budget": 300, "criterion": "holdout"},
        {"budget": 300, "criterion": "bic", "loss": "huber"},
    ],
)
def test_guesses_work_with_other_options(options):
    result = jr.search(X, SATURATING, guesses=[LAW, "2*x"], **options)
    assert [model.template for model in result.guesses] == [LAW, "2*x"]
    assert result.guesses[0].sse == pytest.approx(jr.fit(LAW, X, SATURATING).sse, rel=0.02)


def test_under_an_outer_function_a_guess_is_its_argument():
    (guess,) = jr.search(X, np.sqrt(SATURATING), outer="sqrt", guesses=[LAW], budget=300).guesses
    assert guess.sse == pytest.approx(jr.fit(f"sqrt({LAW})", X, np.sqrt(SATURATING)).sse)


def test_a_guess_brings_its_columns_from_a_wide_table(rng):
    table = rng.uniform(1, 2, (100, 60))
    (guess,) = jr.search(table, table[:, 3], guesses=["a*x55 + b"], budget=200).guesses
    np.testing.assert_allclose(
        guess.predict(table), np.polyval(np.polyfit(table[:, 54], table[:, 3], 1), table[:, 54]), 1e-3
    )


def test_a_search_with_guesses_resumes_only_as_itself(guessed, tmp_path):
    options = {"guesses": [WRONG, LAW], "checkpoint": tmp_path / "progress.json"}
    jr.search(X, SATURATING, budget=200, **options)
    assert repr(jr.search(X, SATURATING, budget=600, **options)) == repr(guessed)
    for other in ({"guesses": [LAW]}, {"forbid": ["tanh"]}):
        with pytest.raises(ValueError, match="settings differ"):
            jr.search(X, SATURATING, budget=600, **options | other)


@pytest.mark.parametrize(
    ("guess", "y"),
    [
        ("top*x**n/(K**n + x**n)", 3 * X**2.6 / (4 + X**2.6)),
        ("c + (a - c)*exp(-k*x)", 1.137 + 2.318 * np.exp(-0.73 * X)),
    ],
)
def test_a_right_guess_may_repeat_a_parameter(guess, y):
    assert jr.search(X, y + NOISE, guesses=[guess], budget=800).best.template == guess


def test_a_guess_is_kept_though_least_squares_would_make_it_an_impossible_y(rng):
    counts = rng.poisson(np.exp(0.9 * X - 1))
    (guess,) = jr.search(X, counts, loss="poisson", guesses=["a*x + b"], budget=1).guesses
    assert guess.loss == pytest.approx(jr.fit("a*x + b", X, counts, loss="poisson").loss, rel=1e-3)


def test_a_search_with_no_time_fits_no_guess():
    with pytest.warns(RuntimeWarning, match="ended before its fit"):
        assert not jr.search(X, SATURATING, guesses=[LAW], budget=0).guesses


def test_a_guess_that_cannot_be_fitted_costs_no_result():
    with pytest.warns(RuntimeWarning, match=r"guess 'a\*log\(-x\)' is left out"):
        result = jr.search(X, SATURATING, guesses=["a*log(-x)", LAW], budget=100)
    assert [model.template for model in result.guesses] == [LAW]


@pytest.mark.parametrize(
    ("formula", "functions"),
    [
        ("a*x**3 + x/2 - x/a", set()),
        ("a/x + x**-2", {"div"}),
        ("x**1.5 + x**a", {"sqrt", "pow"}),
        ("2**x*asin(x)", {"a variable in an exponent", "arcsin"}),
    ],
)
def test_the_functions_in_a_formula(formula, functions):
    assert functions_in(parse(formula, ["x"])) == functions


@pytest.mark.parametrize(
    ("banned", "y", "pattern"),
    [
        ("sin", np.sin(1.3 * X), r"\bsin\(|\bcos\("),
        ("exp", 1 / (1 + np.exp(3 - X)), "exp"),
        ("log", np.log(X), "log"),
        ("sqrt", np.sqrt(X + 1), r"sqrt|\*\*\(?-?\d\.5\b"),
    ],
)
def test_a_banned_function_is_in_no_model_though_it_is_the_law(banned, y, pattern):
    result = jr.search(X, y + NOISE, forbid=[banned], budget=1500)
    assert not re.search(pattern, all_formulas(result))
    assert result.best.sse < 2 * NOISE @ NOISE


def test_a_fitted_exponent_does_not_get_round_a_ban():
    assert not re.search(
        r"\*\*0\.(5\b|50000|49999)", all_formulas(jr.search(X, 3 * np.sqrt(X), forbid="sqrt", budget=150))
    )
    assert jr.search(X, X**1.7, "arithmetic", 3, forbid="exp").best.sse < 1e-15


def test_a_ban_keeps_the_rest_of_the_default_search(rng):
    a, b, c, d = rng.uniform(1, 3, (4, 200))
    result = jr.search(np.column_stack([a, b, c, d]), a * b**2 * np.exp(-c / d), forbid=["sin", ("exp", "exp"), "tanh"])
    assert result.best.sse < 1e-15
    assert not called(result) & {"sin", "cos", "tanh"}


def test_a_ban_holds_in_an_exhaustive_search():
    result = jr.search(X, np.sin(X), max_size=4, forbid="sin")
    assert called(result) <= {"exp", "log", "abs", "sqrt"}
    assert result.coverage.complete_size == 4


def test_a_list_of_primitives_gets_the_whole_search_and_no_other_function(rng):
    a, b, c, d = rng.uniform(1, 3, (4, 200))
    table = np.column_stack([a, b, c, d])
    result = jr.search(table, a * b**2 * np.exp(-c / d) / 7, ["add", "mul", "div", "exp"])
    assert result.best.sse < 1e-15
    assert called(result) == {"exp"}
    polynomials = jr.search(table, a / b + np.sin(c), ["add", "mul"], budget=1500)
    assert not called(polynomials)
    assert not re.search(r"/[(x]|\*\*(\(|\d+\.)", all_formulas(polynomials))


def test_a_users_primitive_is_grown_with():
    root = jr.Primitive("root", lambda w, a: jnp.cbrt(a + w[0]), arity=1, n_params=1)
    assert jr.search(X, X * np.cbrt(X - 2.5) + 0.2 * X**2, [root], budget=3000).best.sse < 1e-12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"guesses": ["a*t"]}, "none of the variables, which are x"),
        ({"guesses": ["a*x +"]}, "invalid syntax"),
        ({"guesses": ["a*cos(x)"], "forbid": ["sin"]}, "forbid rules out"),
        ({"guesses": ["a*exp(x)"], "primitives": ["add"]}, "no primitive has"),
        ({"guesses": [LAW], "max_params": 1}, "max_params is 1"),
        ({"forbid": ["sine"]}, "'sine', but the functions are"),
        ({"forbid": [3]}, "forbid must hold"),
        ({"forbid": ["sin"], "primitives": ["wsin"]}, "every one of the primitives"),
    ],
)
def test_a_bad_request_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        jr.search(X, SATURATING, **options)


def test_the_command_line_and_the_estimator_take_them(tmp_path, capsys):
    np.savetxt(
        path := tmp_path / "data.csv", np.column_stack([X, SATURATING]), delimiter=",", header="x,y", comments=""
    )
    options = "--target", "y", "--guesses", WRONG, "--forbid", "div", "log", "--budget", "300", "--json"
    assert main(["search", str(path), *options]) == 0
    report = json.loads(capsys.readouterr().out)
    assert set(report["guesses"][0]["params"]) == {"a", "k"}
    assert not any("log" in model["formula"] for model in report["front"])
    estimator = jr.SymbolicRegressor(guesses=[LAW], forbid=["sin"], budget=300).fit(X[:, None], SATURATING)
    assert estimator.model_.template == LAW
