"""Terms with no parameter, and their products and sums."""

import itertools

import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core.expression import evaluate, parameters, variable
from jaxregr._core.printer import to_text
from jaxregr._core.vocabulary import Vocabulary
from jaxregr._terms.compositions import AS_IN_LAWS, BY_NODES, compositions
from jaxregr._terms.dictionary import Terms
from jaxregr._terms.pairs import best_pairs, blocks, distinct_shapes
from jaxregr._terms.transforms import INVERSE_SQUARE

LEAVES = [variable(0, "u"), variable(1, "v")]
COLUMNS = np.random.default_rng(2).uniform(0.1, 0.9, (2, 120))


@pytest.mark.parametrize("grammar", [BY_NODES, AS_IN_LAWS])
def test_each_tree_has_the_values_of_its_formula_and_no_twin(grammar):
    terms = compositions(grammar, LEAVES, COLUMNS, 1500)
    values = np.array([evaluate(terms.write(i), COLUMNS) for i in range(terms.size)])
    np.testing.assert_allclose(terms.values, values, rtol=1e-6, atol=1e-30)
    assert len(np.unique(values[:, :6], axis=0)) == terms.size > 1200


def test_a_banned_function_is_never_built():
    grammar = AS_IN_LAWS.within(Vocabulary.of(["sin", "cos"]), LEAVES[0])
    terms = compositions(grammar, LEAVES, COLUMNS, 1500)
    text = " ".join(to_text(terms.write(i)) for i in range(terms.size))
    assert "exp(" in text and "cos(" not in text and " sin(" not in text


@pytest.mark.parametrize(("count", "reach"), [(5, 1e3), (90, 900), (300, 2000)])
def test_blocks_hold_each_cheap_pair_once(count, reach):
    held = np.zeros((count, count), int)
    for rows, columns in blocks(count, reach):
        held[rows, columns] += 1
    first, second = np.triu_indices(count)
    assert held.max() == 1 and held[first, second][np.maximum(first, 4) * (second + 1) < reach / 2].all()


@pytest.mark.parametrize("is_product", [True, False])
def test_the_best_pair_is_that_of_brute_force(is_product, rng):
    features, weights = rng.uniform(0.5, 2, (60, 80)).astype(np.float32), rng.uniform(0.5, 2, 80)

    def design(pair):
        a, b = features[list(pair)].astype(float)
        return np.column_stack([a * b, np.ones(80)] if is_product else [a, b])

    y = design((41, 17)) @ [1.7, -0.6] + rng.normal(0, 0.05, 80) / weights
    least = min(
        np.linalg.lstsq(design(pair) * weights[:, None], y * weights)[1][0]
        for pair in itertools.combinations(range(60), 2)
    )
    shapes = distinct_shapes(Terms(features, np.ones(60), lambda i: variable(i, f"x{i}")))
    (found,) = best_pairs(shapes, y, weights, 1e4, count=1)
    assert np.sum(((evaluate(found, features.astype(float)) - y) * weights) ** 2) == pytest.approx(least)


@pytest.mark.parametrize("law", [lambda u, v: (1 + u) * np.cos(v) / v - 2, lambda u, v: np.hypot(u, v) - u / 3])
def test_simple_numbers_are_not_fitted_to_noise(law, rng):
    terms, y = distinct_shapes(compositions(AS_IN_LAWS, LEAVES, COLUMNS, 15_000)), law(*COLUMNS)
    (found,) = best_pairs(terms, y + rng.normal(0, 0.003 * y.std(), len(y)), np.ones(len(y)), 1e6, count=1)
    assert not parameters(found)
    np.testing.assert_allclose(evaluate(found, COLUMNS), y)


def test_units_lead_to_a_long_law_through_much_noise(rng):
    X = {"a": rng.uniform(1, 5, 400), "b": rng.uniform(1, 5, 400), "angle": rng.uniform(0, 6, 400)}
    law = np.hypot(X["a"], X["b"]) - X["b"] * np.sin(X["angle"]) ** 2
    best = jr.search(X, law + 0.1 * law.std() * rng.normal(size=400), x_units=["m", "m", ""], y_units="m").best
    np.testing.assert_allclose(best.fitted, law)


def test_noise_does_not_bias_a_transform_about_a_good_fit(rng):
    u = rng.uniform(0, 0.5, 20_000)
    y, weights = (1 - u**2) ** -0.5 + 0.1 * rng.normal(size=len(u)), np.ones(len(u))

    def level(target, weights):
        return np.average(target + u**2, weights=weights**2)

    assert level(*INVERSE_SQUARE.about(1 + 0.55 * u**2, y, weights)) == pytest.approx(1, abs=0.005)
    assert level(*INVERSE_SQUARE.target(y, weights)) < 0.95
