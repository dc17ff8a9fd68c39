import json
import re

import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core.brackets import with_a_bracket_rescaled
from jaxregr._core.expression import constant, evaluate, map_leaves, parameter, with_values, without_names
from jaxregr._core.inputs import prepare
from jaxregr._core.operators import CONSTANT
from jaxregr._core.parser import parse
from jaxregr._core.primitives import PARAMETRIC
from jaxregr._core.printer import to_text
from jaxregr._core.template import Template
from jaxregr._generation.enumeration import enumeration_of
from jaxregr._noise.base import Gaussian
from jaxregr._search.archive import Archive
from jaxregr._search.constraints import Constraints
from jaxregr._search.problem import Problem
from jaxregr._search.proposers.corrections import Corrections
from jaxregr._search.proposers.growth import Growth
from jaxregr._search.proposers.inheritance import SubtreeFits
from jaxregr._search.proposers.limits import at_their_limits
from jaxregr._search.proposers.sweep import Sweep
from jaxregr._search.proposers.terms import TermSearch
from jaxregr._search.proposers.tidying import Tidying
from jaxregr._search.race import Race
from jaxregr._search.settings import budgeted
from jaxregr._search.skyline import Entries, skyline
from jaxregr._search.tasks import Task
from jaxregr._search.views import views_of

X = np.linspace(0.5, 9, 120)


def problem_of(columns, y):
    data = prepare(columns, y)
    settings = budgeted()
    return Problem(
        data,
        Gaussian(),
        False,
        PARAMETRIC,
        Template(),
        None,
        "score",
        Constraints(),
        ["gauss-newton"],
        None,
        0,
        settings,
    )


@pytest.mark.parametrize(
    ("parent", "start", "law"),
    [
        ("a*sin(b*x + c)", [2, 1.5, 0], "2.2*sin(1.3*x + 0.02*x**2 + 0.4)"),
        ("a*x/(b + x)", [3, 2], "3.1*x/(1.7 + x) + 0.2*exp(-9*(x - 6.1)**2)"),
        ("a*exp(b*x) + c", [3, -0.3, 1], "3.1*exp(-0.3*x + 0.07*sin(5.3*x + 1)) + 1.2"),
    ],
    ids=["a chirp", "a peak", "a ripple"],
)
def test_one_correction_supplies_a_missing_term(parent, start, law):
    y = evaluate(parse(law, ["x"]), X[None])
    archive = Archive(problem := problem_of(X, y))
    fitted = jr.fit(parent, X, y, start)
    archive.admit(without_names(with_values(parse(parent, ["x"]), fitted.params)), 0)
    run_once(Corrections(*views_of(problem)), archive)
    assert min(candidate.loss for candidate in archive.members) < 1e-9 * fitted.sse


def test_a_tree_inherits_the_weights_of_each_child_that_was_fitted(rng):
    enumeration = enumeration_of(PARAMETRIC, 2)
    alphabet, known = enumeration.alphabet, {}
    fits = SubtreeFits(alphabet)
    for size in (2, 3, 4):
        rows = rng.permutation(enumeration.level(size).rows)[::2]
        weights = rng.normal(size=(len(rows), 2 * size + 2))
        for part in np.array_split(np.arange(len(rows)), 2):
            fits.record(rows[part], weights[part])
        known |= {alphabet.tree(row, "ab"): own for row, own in zip(rows, weights, strict=True)}

    def count(tree):
        return (tree.primitive.n_params if tree.primitive else 0) + sum(map(count, tree.children))

    rows = enumeration.level(5).rows[::7]
    for row, start in zip(rows, fits.starts(rows, alphabet.programs(rows)), strict=True):
        tree = alphabet.tree(row, "ab")
        expected = [np.nan] * tree.primitive.n_params
        for child in tree.children:
            expected += list(known.get(child, np.full(99, np.nan))[: count(child)])
        np.testing.assert_array_equal(start[: count(tree)], expected)


def test_inherited_starts_find_better_fits_than_as_many_drawn_ones():
    def losses(change):
        archive = Archive(problem := problem_of(X[::2], np.exp(np.sin(4.1 * X[::2])) + 0.3 * X[::2]))
        sweep = Sweep(*views_of(problem))
        while sweep.coverage.complete_size < 4:
            proposal = sweep.plan(archive).proposal(sweep.view)
            race = Race(problem, change(proposal), sweep.finished)
            race.screen()
            sweep.hear(proposal.report(race.standing))
        return race.standing.loss

    inheriting = losses(lambda proposal: proposal)
    drawing = losses(lambda proposal: proposal._replace(inherited=None, n_starts=proposal.n_starts + 2))
    assert np.sum(inheriting < 0.9 * drawing) > 2 * np.sum(drawing < 0.9 * inheriting)


@pytest.mark.parametrize("start", [0, 150])
def test_skyline_against_brute_force(start, rng):
    entries = Entries(rng.integers(9, size=200), rng.integers(4, size=200), rng.random(200), rng.integers(2, size=200))
    rivals, costs = rng.random(200) < 0.7, np.column_stack([*entries[:3], -entries.plain])
    ahead = [np.sum(rivals & (costs <= own).all(axis=1) & (entries.loss < own[2])) for own in costs]
    np.testing.assert_array_equal(skyline(entries, 3, rivals, start), np.array(ahead[start:]) < 3)


def test_a_constant_is_not_corrected():
    archive = Archive(problem := problem_of(X, np.sin(X) + 1.6))
    archive.admit(constant(np.pi / 2), 0)
    assert Corrections(*views_of(problem)).plan(archive) is None


def archive_with(formula, start, columns, y):
    archive = Archive(problem := problem_of(columns, y))
    fitted = jr.fit(formula, columns, y, start)
    archive.admit(without_names(with_values(parse(formula, problem.data.names), fitted.params)), 0)
    return archive


def run_once(proposer, archive):
    if plan := proposer.plan(archive):
        outcome = Task(plan, archive.rivals(), 0).outcome(proposer.view)
        for candidate in outcome.candidates:
            archive.offer(candidate)
        if outcome.report:
            proposer.hear(outcome.report)
    return plan


@pytest.mark.parametrize(
    ("parent", "start", "law"),
    [
        ("a*x", [1], "2.2*x/(0.37*x + 1)"),
        ("a*exp(b*x)", [3, -0.3], "3.1*exp(-0.31*x**0.6)"),
        ("a*x + b", [1, 0], "0.7*x + 1.9*sin(3.3*x + 0.4) + 1.3"),
    ],
)
def test_one_step_of_growth_reaches_a_neighbouring_law(parent, start, law):
    archive = archive_with(parent, start, X, evaluate(parse(law, ["x"]), X[None]))
    run_once(Growth(*views_of(archive.problem)), archive)
    assert archive.leader.loss < 1e-12


@pytest.mark.parametrize(
    ("parent", "start", "law", "tidy"),
    [
        ("a*x**b + c", [2, 1.4, 0], "2.3*x**1.5", "2.3*x**1.5"),
        ("a - b*exp(c*x)", [3, 3, -1], "3.7*(1 - exp(-0.61*x))", "3.7*(1 - exp(-0.61*x))"),
        ("a/(1/x + b)", [3, 1], "4.7*x/(x + 1.37)", "4.7*x/(x + 1.37)"),
        ("a*x + b*sin(c*x) + d*x**2", [1, 1, 2, 0], "1.3*x + 0.7*sin(2.1*x)", "0.7*sin(2.1*x) + 1.3*x"),
    ],
)
def test_tidying_reaches_the_form_that_a_person_would_write(parent, start, law, tidy, rng):
    archive = archive_with(parent, start, X, evaluate(parse(law, ["x"]), X[None]) + 1e-5 * rng.normal(size=len(X)))
    tidying = Tidying(*views_of(archive.problem))
    while run_once(tidying, archive):
        pass
    assert to_text(archive.leader.expr, 3) == tidy


@pytest.mark.parametrize("kind", [Growth, Corrections, Tidying, TermSearch, Sweep])
def test_a_proposer_goes_on_from_its_saved_state(kind):
    archive = archive_with("a*exp(b*x)", [3, -0.3], X, np.sin(X) / X)
    first, second = kind(*views_of(archive.problem)), kind(*views_of(archive.problem))
    for _ in range(3):
        run_once(first, archive)
    second.restore(json.loads(json.dumps(first.state())))
    expected, found = (own.plan(archive).proposal(own.view).programs for own in (first, second))
    for own, other in zip(expected[1:], found[1:], strict=True):
        np.testing.assert_array_equal(own, other)


@pytest.mark.parametrize(
    ("written", "limit"),
    [
        ("7000*cos(0.03*(a + b)) - 7000", "-3.15*(a + b)**2"),
        ("(a*b/400 + 1)**-200.5", "exp(-0.5*a*b)"),
        ("500*(a*b)**0.002 - 500", "log(a*b)"),
    ],
)
def test_a_function_that_was_driven_to_a_limit_is_replaced_by_it(written, limit, rng):
    columns = rng.uniform(1, 2, (2, 100))
    fitted = map_leaves(parse(written, "ab"), lambda leaf: parameter(leaf.value) if leaf.op is CONSTANT else leaf)
    forms = {to_text(form): form for form in at_their_limits(fitted, columns)}
    mark = re.search(r"\*\*2|exp|log", limit)[0]
    (form,) = (form for text, form in forms.items() if mark in text)
    np.testing.assert_allclose(evaluate(form, columns), evaluate(parse(limit, "ab"), columns), rtol=0.01, atol=0.01)
    assert at_their_limits(parse("sin(4*a*b)", "ab"), columns) == []


@pytest.mark.parametrize(
    ("written", "shorter"),
    [
        ("a*c*sqrt((b/a)**2 + 1)", "c*sqrt(a**2 + b**2)"),
        ("a*(1 - b/a)/cos(c)", "(a - b)/cos(c)"),
        ("a*b/(a + b)", None),
    ],
)
def test_a_bracket_takes_the_scale_that_is_shortest(written, shorter):
    assert list(map(to_text, with_a_bracket_rescaled(parse(written, "abc")))) == [shorter] * bool(shorter)
