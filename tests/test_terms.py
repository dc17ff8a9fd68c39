"""The term search alone: its regressions against brute force, and each kind of law that it should reveal."""

import itertools

import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core.expression import evaluate, parameters, variable, with_names
from jaxregr._core.parser import parse
from jaxregr._core.printer import to_text
from jaxregr._terms import transforms
from jaxregr._terms.dictionary import Terms
from jaxregr._terms.forms import Forms
from jaxregr._terms.polynomials import Polynomials
from jaxregr._terms.relevance import relevant_columns
from jaxregr._terms.subsets import Regression

LEAVES = [variable(i, name) for i, name in enumerate("abc")]
COLUMNS = np.random.default_rng(1).uniform(1, 3, (3, 200))


def test_the_best_pair_is_that_of_brute_force(rng):
    features, weights = rng.normal(size=(40, 50)).astype(np.float32), rng.uniform(0.5, 2, 50)
    target = rng.normal(size=50)

    def misfit(pair):
        design = np.vstack([np.ones(50), features[list(pair)]]) * weights
        return np.linalg.lstsq(design.T, target * weights)[1][0]

    regression = Regression(Terms(features, np.ones(40), str), np.ones((1, 50)), target, weights)
    _, pairs = regression.search(2, n_paired=40)
    assert sorted(map(regression.origin, pairs[0])) == list(min(itertools.combinations(range(40), 2), key=misfit))


STAGES = {
    "2.3*a**1.7*b/sqrt(c)": lambda forms, _: forms.products(relative=False, max_terms=0),
    "1.3*a*exp(-0.7*b/c)": lambda forms, _: forms.products(relative=True, max_terms=3),
    "1.3*a*b - 0.7*c**2/a + 2.1": lambda forms, _: forms.sums(transforms.IDENTITY, rich=False, max_terms=4),
    "sqrt(1.3*a**2 + 0.7*b*cos(c) + 2)": lambda forms, _: forms.sums(transforms.SQUARE, rich=True, max_terms=3),
    "1.3*a*b/(1 + 0.7*a*c)": lambda forms, _: forms.ratios(max_terms=3),
    "sqrt(1.3*sin(a)/(1 + 0.7*b/c))": lambda forms, _: forms.ratios(4, transforms.SQUARE),
    "sqrt(0.7 + 1.3*a**2.6*b/c**4)": lambda forms, _: forms.products_beside_a_number(transforms.SQUARE),
    "sqrt((a + 2.1*b)/(1 + 0.3*a*c))": lambda _, polynomials: polynomials.ratios(transforms.SQUARE),
    "1.3*exp(-2.1*a) + 0.7*b": lambda forms, _: forms.sums_of_shapes(LEAVES),
    "a**4 - 1.01*b**4 + a*b*c": lambda _, polynomials: polynomials.sums(),
    "(a + 2.1*b)/(1 + 0.3*a*c + 0.2*b)": lambda _, polynomials: polynomials.ratios(),
}


@pytest.mark.parametrize("law", STAGES)
def test_each_kind_of_law_is_proposed_with_starts_that_lead_to_it(law):
    y = evaluate(parse(law, "abc"), COLUMNS)
    rows = COLUMNS, y, np.ones(200)
    steps = STAGES[law](Forms(LEAVES, *rows, 2000), Polynomials(LEAVES, *rows))
    formulas = [with_names(formula, "abc") for step in steps for formula in step.formulas]
    starts = [{leaf.name: leaf.value for leaf in parameters(formula)} for formula in formulas]
    texts = [to_text(formula, names=True) for formula in formulas]
    assert jr.fit_many(texts, dict(zip("abc", COLUMNS, strict=True)), y, starts).sse.min() < 1e-18


def test_columns_that_do_not_matter_are_left_out(rng):
    columns = rng.uniform(1, 3, (8, 500))
    y = columns[2] * np.exp(-columns[5]) + 0.01 * rng.normal(size=500)
    assert sorted(relevant_columns(columns, y)) == [2, 5]
