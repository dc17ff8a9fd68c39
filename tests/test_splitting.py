import json

import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core.expression import evaluate, variable
from jaxregr._core.parser import parse
from jaxregr._core.printer import to_text
from jaxregr._terms.holes import asked_of, holes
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
    factors, arguments = reduced(
        [variable(i, name) for i, name in enumerate(names)], mergers(expr, columns, error=1e-3)
    )
    a, b, c, d, e, f = columns
    np.testing.assert_allclose([evaluate(argument, columns) for argument in arguments], [a / b**2, d - 3 * e])
    np.testing.assert_allclose([evaluate(factor, columns) for factor in factors], [c**2, np.exp(0.37 * f)])
    assert mergers(parse("sin(a)*cos(b) + a**b", names), columns, error=1e-3) == []


def test_a_closer_fit_shows_that_a_column_is_more_than_a_factor(rng):
    expr, columns = parse("a*(sin(b) + 0.001*cos(a*b))", "ab"), rng.uniform(1, 2, (2, 200))
    assert [merger.column for merger in mergers(expr, columns, error=1e-3)] == [0]
    assert mergers(expr, columns, error=1e-9) == []


def test_a_hole_gathers_a_variable_s_factors_and_asks_for_what_y_needs(rng):
    (a, b), heap = (columns := rng.uniform(1, 2, (2, 50))), "(1 + 0.1*sin(3*b))"
    expr = parse(f"sqrt(b**1.1*exp(-a/b)*a/({heap}*a)**2 + 1)", "ab")
    (hole,) = (hole for hole in holes(expr) if hole.arguments == (variable(1, "b"),))
    values = evaluate(hole.part, columns)
    np.testing.assert_allclose(values, b**1.1 / (1 + 0.1 * np.sin(3 * b)) ** 2)
    np.testing.assert_allclose(evaluate(hole.filled(hole.part), columns), evaluate(expr, columns))
    target, weights = asked_of(hole.frame, values, columns, np.sqrt(np.log(3 * b) * np.exp(-a / b) / a + 1), 1 + 0 * a)
    np.testing.assert_allclose(target, np.log(3 * b))
    assert weights.all()


def test_a_subexpression_stands_for_a_variable_that_is_nowhere_else():
    expr = parse("(a + cos(3*b)*a**2)/(1 + a**3 + a*cos(3*b)**2) + exp(-a)", "ab")
    assert [list(map(to_text, hole.arguments)) for hole in holes(expr)] == [["a", "cos(3*b)"]]


def test_a_heap_of_corrections_is_sought_afresh_and_resumes(rng, tmp_path):
    X = {"T": rng.uniform(320, 600, 300), "V": rng.uniform(0.1, 1, 300)}
    y = 0.083 * X["T"] / (X["V"] - 0.046) * np.exp(-56 / (X["T"] * X["V"]))
    whole, path, was_busy = jr.search(X, y), tmp_path / "run.json", False
    assert whole.stopped == "exact" and whole.best.complexity <= 15
    for budget in range(1500, whole.budget - 300, 100):
        jr.search(X, y, budget=budget, checkpoint=path)
        if was_busy := json.loads(path.read_text())["proposers"]["hollowing"]["busy"]:
            break
    resumed = jr.search(X, y, checkpoint=path)
    assert was_busy and (resumed.best.formula, resumed.budget) == (whole.best.formula, whole.budget)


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
