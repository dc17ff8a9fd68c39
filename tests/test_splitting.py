import json

import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core.expression import evaluate, variable
from jaxregr._core.parser import parse
from jaxregr._terms.separation import Separator
from jaxregr._terms.symmetry import mergers, reduced


def separated(law, rng, noise=0.0):
    columns = rng.uniform(0.3, 3, (4, 500))
    y = law(*columns)
    return Separator(columns, y + noise * y.std() * rng.normal(size=500), np.ones(500)).best(), columns


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize(
    ("law", "blocks", "offset"),
    [
        (lambda a, b, c, d: np.sin(2 * a) + b / (c + b) + np.log(d), [(0,), (1, 2), (3,)], None),
        (lambda a, b, c, d: np.hypot(a, d) * (2 + np.cos(b * c)), [(0, 3), (1, 2)], 0),
        (lambda a, b, c, d: 7 - np.tanh(a) * b / (1 + b) * c**1.5 * np.exp(-d), [(0,), (1,), (2,), (3,)], 7),
    ],
)
def test_the_sets_of_columns_are_found(law, blocks, offset, noise, rng):
    found, _ = separated(law, rng, noise)
    assert [part.columns for part in found.parts] == blocks
    assert found.offset == pytest.approx(offset, abs=0.01)


def test_each_part_is_left_its_own_function(rng):
    found, (a, b, c, d) = separated(lambda a, b, c, d: -np.sqrt(1 + a**2) * np.exp(b * c) / d, rng)
    truths = np.sqrt(1 + a**2), np.exp(b * c), 1 / d
    ratios = np.array([part.target / truth for part, truth in zip(found.parts, truths, strict=True)])
    assert np.abs(ratios.std(axis=1) / ratios.mean(axis=1)).max() < 1e-4
    assert ratios.mean(axis=1).prod() == pytest.approx(-1, rel=1e-4)


def test_a_factor_may_change_sign(rng):
    found, (a, *_) = separated(lambda a, b, c, d: 2 + np.sin(3 * a) * (b + c * d), rng)
    first, rest = found.parts
    assert (first.columns, rest.columns, found.offset) == ((0,), (1, 2, 3), pytest.approx(2, abs=1e-3))
    assert abs(np.corrcoef(first.target[first.weights > 0], np.sin(3 * a)[first.weights > 0])[0, 1]) > 0.9999


def test_a_formula_s_slopes_show_which_columns_act_together(rng):
    names, columns = list("abcdef"), rng.uniform(1, 2, (6, 200))
    expr = parse("exp(0.37*f)*c**2*(sin(a/b**2) + (d - 3*e)**3 + 0.0001*a*d)", names)
    factors, arguments = reduced([variable(i, name) for i, name in enumerate(names)], mergers(expr, columns))
    a, b, c, d, e, f = columns
    np.testing.assert_allclose([evaluate(argument, columns) for argument in arguments], [a / b**2, d - 3 * e])
    np.testing.assert_allclose([evaluate(factor, columns) for factor in factors], [c**2, np.exp(0.37 * f)])
    assert mergers(parse("sin(a)*cos(b) + a**b", names), columns) == []


def test_columns_that_all_interact_are_not_separated(rng):
    assert separated(lambda a, b, c, d: np.sin(a + b + c + d), rng)[0] is None


def test_a_long_law_is_found_in_parts_and_resumes(rng, tmp_path):
    X = {name: rng.uniform(0.2, 5, 300) for name in "stu"}
    y = X["s"] / (0.6 + X["s"] + 0.21 * X["s"] ** 2) * (1.3 + np.sin(1.7 * X["t"])) * (1 - np.exp(-0.8 * X["u"]))
    whole = jr.search(X, y)
    assert whole.stopped == "exact" and whole.best.complexity < 32
    for budget in (1900, whole.budget - 600):
        jr.search(X, y, budget=budget, checkpoint=tmp_path / "run.json")
    assert any(own.get("searches") for own in json.loads((tmp_path / "run.json").read_text())["proposers"].values())
    resumed = jr.search(X, y, checkpoint=tmp_path / "run.json")
    assert (resumed.best.formula, resumed.budget) == (whole.best.formula, whole.budget)


def test_noise_never_leaves_a_part_that_is_not_finite(rng):
    for _ in range(12):
        a, b = columns = rng.uniform(0.1, 5, (2, 300))
        y = np.exp(-rng.uniform(1, 6) * a) * b**3
        found = Separator(columns, y + 0.01 * y.std() * rng.normal(size=300), np.ones(300)).best()
        for part in found.parts if found else ():
            assert np.isfinite([part.target, part.weights]).all() and np.mean(part.weights > 0) > 0.25


def test_a_law_of_one_ratio_is_found_as_such_and_resumes(rng, tmp_path):
    X = {name: rng.uniform(1, 5, 300) for name in "abcd"}
    y = 1 / (np.exp(X["a"] * X["b"] / (6.3 * X["c"] * X["d"])) - 1)
    whole = jr.search(X, y, budget=2600)
    jr.search(X, y, budget=2100, checkpoint=(path := tmp_path / "run.json"))
    assert len(json.loads(path.read_text())["proposers"]["merging"]["mergers"]) == 3
    assert jr.search(X, y, budget=2600, checkpoint=path).best.formula == whole.best.formula
