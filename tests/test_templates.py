import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxregr as jr


@pytest.fixture
def X(rng):
    return {name: rng.uniform(0.3, 4, 150) for name in "txz"}


def test_a_slot_is_filled_beside_the_known_part(X):
    y = 2.5 * np.exp(-0.7 * X["t"]) + 1.3 * X["x"] / X["z"]
    result = jr.search(X, y, template="a*exp(-k*t) + f(x, z)")
    values = dict(zip(result.best.param_names, result.best.params, strict=True))
    assert result.stopped == "exact" and [values["a"], values["k"]] == pytest.approx([2.5, 0.7])
    assert all(model.template.startswith("a*exp(-k*t)") for model in result.ranked)


def test_each_slot_has_only_its_own_variables(X):
    y = np.exp(-X["t"]) * X["x"] ** 2 + 0.5 * X["t"] * X["z"]
    for model in jr.search(X, y, template="f(t)*g(x)", budget=500).ranked:
        corners = model.predict({"t": [1, 1, 2, 2], "x": [1, 2, 1, 2], "z": [1, 2, 3, 4]})
        assert corners[0] * corners[3] == pytest.approx(corners[1] * corners[2], nan_ok=True)


def test_one_slot_may_stand_twice(X):
    best = jr.search(X, np.sqrt(X["x"]) - np.sqrt(X["z"]), template="f(x) - f(z)").best
    assert best.predict({"x": [9.0], "z": [25.0]}) == pytest.approx([-2])


def test_a_search_with_a_template_resumes_as_if_it_had_never_stopped(X, rng, tmp_path):
    y = np.exp(-X["t"]) + np.sin(X["x"]) + 0.01 * rng.normal(size=150)
    options = {"template": "exp(-k*t) + f(x)"}
    jr.search(X, y, budget=150, checkpoint=tmp_path / "run.json", **options)
    resumed = jr.search(X, y, budget=400, checkpoint=tmp_path / "run.json", **options)
    assert resumed.best.formula == jr.search(X, y, budget=400, **options).best.formula
    with pytest.raises(ValueError, match="template"):
        jr.search(X, y, budget=400, checkpoint=tmp_path / "run.json", template="k*t + f(x)")


def test_a_checkpoint_of_version_2_with_an_outer_function_goes_on(tmp_path):
    path, x = shutil.copy(Path(__file__).parent / "samples/checkpoint_outer_v2.json", tmp_path), np.arange(4, 28) / 8
    result = jr.search(x, np.exp(-0.4 * (x + np.sin(2 * x))).round(6), outer="wexp", budget=1, checkpoint=path)
    assert result.best.sse < 1e-11 and result.budget >= 60


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"template": "a*t + b"}, "no slot"),
        ({"template": "f(w)"}, "must use a variable"),
        ({"template": "f(k*t)"}, "takes 'k'"),
        ({"template": "f(g(t))"}, "inside the slot"),
        ({"template": "t(x)"}, r"is a \* missing"),
        ({"template": "f(t) + f(t, x)"}, "argument"),
        ({"template": "f(t)", "outer": "sqrt"}, "not both"),
        ({"template": "f(t)", "require": ["x"]}, "lacks x"),
        ({"template": "f(t)*g(x)", "max_size": 3}, "one slot"),
        ({"template": "__import__('os').getcwd() + f(t)"}, "slot|formula"),
    ],
)
def test_a_malformed_request_names_its_cause(X, options, cause):
    with pytest.raises(ValueError, match=cause):
        jr.search(X, X["t"], **options)
