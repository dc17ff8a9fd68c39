import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import by_numpy

import jaxregr as jr
from jaxregr._core.primitives import resolve_primitives
from jaxregr._generation.enumeration import enumeration_of, tree_counts
from jaxregr._generation.superpositions import shapes

ARITHMETIC_COUNTS = [2, 2, 22, 62, 522, 2202, 16_302, 84_422, 588_562, 3_411_122, 23_184_902, 143_353_102]


def count_by_size(trees):
    return [len(list(group)) for _, group in itertools.groupby(trees, lambda tree: tree.size)]


def test_shapes_match_the_closed_forms():
    assert [len(set(shapes(max_height=height))) for height in range(5)] == [1, 3, 13, 183, 33_673]
    assert [len(set(shapes(size))) for size in range(1, 10)] == [1, 1, 2, 4, 9, 21, 51, 127, 323]


def test_tree_counts_match_the_published_ones():
    assert tree_counts(resolve_primitives("arithmetic"), 1, 12) == ARITHMETIC_COUNTS
    assert count_by_size(jr.superpositions("arithmetic", 6)) == ARITHMETIC_COUNTS[:6]


@pytest.mark.parametrize("n_variables", [1, 2])
def test_counts_by_height_in_both_readings(n_variables):
    names, unary, binary = ["x", "z"][:n_variables], 2, 1
    for leaves, first, one_child in (("variables", n_variables, unary), ("functions", 3 * n_variables, unary + binary)):
        expected = first
        for height in range(3 if n_variables == 1 else 2):
            trees = list(jr.superpositions(["sin", "exp", "add"], max_height=height, variables=names, leaves=leaves))
            assert len({str(tree) for tree in trees}) == len(trees) == expected
            expected = first + one_child * expected + binary * expected**2


@pytest.mark.parametrize("leaves", ["variables", "functions"])
def test_order_is_by_size_then_by_symbols_as_listed(leaves):
    ranks = ["z", "mul", "sin", "add", "exp"]
    trees = jr.superpositions(ranks[1:], 4 if leaves == "functions" else 6, variables=["z"], leaves=leaves)
    keys = [(tree.size, [ranks.index(vertex.name) for vertex in tree.vertices]) for tree in trees]
    assert keys == sorted(keys)


def test_generation_is_lazy():
    assert [str(tree) for tree in itertools.islice(jr.superpositions(["sin", "add"]), 3)] == [
        "x",
        "sin(x)",
        "sin(sin(x))",
    ]


def test_notation_and_complexities_of_the_methods_example():
    assert "2(1(1),2(1,1))" in {tree.notation for tree in jr.superpositions(["sin", "add"], 6, leaves="functions")}
    (tree,) = [tree for tree in jr.superpositions(["sin", "add"], 6) if tree.notation == "2(1(x),2(x,x))"]
    assert (tree.size, tree.height, tree.longest_path, tree.expressional_complexity, tree.cost) == (6, 2, 4, 14, 8)


def test_any_tree_can_be_fitted():
    x = np.linspace(0.5, 2, 20)
    halve = jr.Primitive("mix", lambda w, a, b: w[0] * a + b, 2, 1, unary=lambda w, a: w[0] * a**2)
    trees = list(jr.superpositions(["wexp", "wmul", halve], 3, leaves="functions"))
    fits = jr.fit_many(trees, x, 3 * x**2)
    assert np.isfinite(fits.sse).all()
    assert fits[[str(tree) for tree in trees].index("mix")].params == pytest.approx([3])
    assert jr.fit(trees[0], x, np.exp(0.7 * x)).params == pytest.approx([0.7])


def test_functions_of_a_constant_are_just_a_constant():
    names = [str(tree) for tree in jr.superpositions(["const", "sin", "inv"], 4, distinct=True)]
    assert [name for name in names if "x" not in name] == ["const"]
    assert "sin(x)" in names
    assert "inv(inv(x))" not in names


def test_models_that_agree_only_at_equal_parameters_stay_apart():
    x = np.linspace(1, 3, 12)
    assert jr.fit_many(jr.superpositions("arithmetic", 7, distinct=True), x, (x + 0.3) / (x + 2.1)).sse.min() < 1e-20


def test_arithmetic_keeps_at_most_twice_the_known_distinct_models():
    enumeration = enumeration_of(resolve_primitives("arithmetic"), 1)
    assert sum(len(enumeration.level(size).rows) for size in range(1, 10)) <= 2 * 22_050


def lost_models(primitives, size, sample, variables=("x",)):
    """Brute force: the trees of which a random instance is matched by no kept tree that is as small."""
    rng = np.random.default_rng(size)
    X = {name: rng.uniform(0.3, 2, 14) * np.resize([1, 1, -1], 14) for name in variables}
    kept = [tree.formula for tree in jr.superpositions(primitives, size, variables=variables, distinct=True)]
    known = set(kept)
    dropped = [tree for tree in jr.superpositions(primitives, size, variables=variables) if tree.formula not in known]
    # The search fits a·f + b, unless the set has a free constant.
    kept = kept if primitives == "arithmetic" else [f"scale*({formula}) + shift" for formula in kept]
    lost = []
    for i in rng.permutation(len(dropped))[:sample]:
        for _ in range(20):  # a pole right beside a data point would test the optimiser, not the enumeration
            values = rng.choice([-1, 1], dropped[i].n_params) * rng.uniform(0.4, 1.5, dropped[i].n_params)
            y = by_numpy(dropped[i].formula, **X, **{f"c{j}": value for j, value in enumerate(values)})
            if np.all(np.abs(y) <= 15 * np.median(np.abs(y))):
                break
        least = (jr.fit_many(kept, X, y, n_starts=n, max_iter=40).sse.min() for n in (4, 60, 1000))
        if np.isfinite(y).all() and not any(sse <= 1e-12 * (y @ y) + 1e-24 for sse in least):
            lost.append(str(dropped[i]))
    return lost


@pytest.mark.parametrize(
    ("primitives", "size", "sample", "variables"),
    [
        ("arithmetic", 4, 100, ("x",)),
        ("arithmetic", 6, 120, ("x",)),
        ("arithmetic", 5, 40, ("x", "z")),
        ("parametric", 4, 50, ("x",)),
    ],
)
def test_dropping_equivalent_trees_loses_no_model(primitives, size, sample, variables):
    assert lost_models(primitives, size, sample, variables) == []


def test_a_redundant_parameter_does_not_drop_a_model_that_has_no_other_form():
    peak = jr.Primitive("peak", lambda w, a: w[0] * jnp.exp(w[1] * a), 1, 2)
    assert "mul(peak(x),peak(z))" in map(str, jr.superpositions([peak, "mul"], 5, variables=["x", "z"], distinct=True))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jr.superpositions(["sine"]), "sine"),
        (lambda: jr.superpositions("sin"), "primitives"),
        (lambda: jr.superpositions(["sin"], 0), "max_size"),
        (lambda: jr.superpositions(["sin"], leaves="both"), "leaves"),
        (lambda: jr.superpositions(["sin"], variables=["x", "x"]), "variables"),
        (lambda: jr.Primitive("g", jnp.sin, arity=3), "arity"),
        (lambda: jr.Primitive("g", lambda w, a: w[0] * a + w[1], 1, 1).template, "n_params"),
        (lambda: jr.Primitive("g", lambda w, a: np.sin(a)).template, "JAX function"),
    ],
)
def test_bad_requests_name_their_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
