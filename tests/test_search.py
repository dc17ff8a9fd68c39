import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import by_numpy, printed_nodes

import jaxregr as jr
from jaxregr._search.race import Race

X = np.linspace(0.5, 4, 60)
NOISE = np.random.default_rng(3).normal(size=60)


def test_cosmic_chronometers(reference_data):
    z, H, sigma = np.loadtxt(reference_data / "real/cosmic_chronometers.csv", delimiter=",", skiprows=1).T
    best = jr.search(1 + z, H, "arithmetic", max_size=8, outer="sqrt", sigma=sigma).best
    assert best.template == "sqrt(c0*x**2)"
    assert (best.params[0], best.sse / 2, best.description_length) == pytest.approx((3883.44, 8.364, 16.39), abs=0.006)


def test_description_length_by_hand():
    model = jr.fit("a*x + b", X, 2.3 * X + 1.4 + 0.1 * NOISE, [1, 1], sigma=0.1)
    information = np.array([np.sum(X**2), len(X)]) / 0.01
    expected = model.sse / 2 + 5 * np.log(4) + np.sum(np.log(information) / 2 + np.log(model.params)) - np.log(3)
    assert model.description_length == pytest.approx(expected, abs=1e-6)


def test_description_length_of_many_rows(rng):
    x = rng.uniform(1, 2, 100_000)
    model = jr.fit_linear(x, 2.3 * x + rng.normal(size=len(x)), intercept=False, sigma=1)
    expected = model.sse / 2 + 3 * np.log(3) + np.log(model.params[0] * np.sqrt(x @ x / 3))
    assert model.description_length == pytest.approx(expected, abs=0.02)


def test_a_parameter_that_is_zero_within_its_precision_is_free():
    y = 2.3 * X + 0.1 * NOISE
    with_offset, without = (jr.fit(formula, X, y, sigma=0.1) for formula in ("a*x + b", "a*x"))
    assert without.description_length <= with_offset.description_length < without.description_length + 2


@pytest.fixture(scope="module")
def noisy_result():
    y = 4000 + 900 * np.exp(-X) * np.sin(3 * X) + NOISE
    return jr.search(X, y, budget=2500), y


def test_reported_figures_are_those_of_the_printed_formulas(noisy_result):
    result, y = noisy_result
    for model in [*result.front, *result.top(30)]:
        values = by_numpy(model.formula, x=X)
        np.testing.assert_allclose(values, model.predict(X), rtol=1e-12)
        assert model.sse == pytest.approx(np.sum((values - y) ** 2), rel=1e-9)
        assert model.complexity == printed_nodes(model.formula)
    assert result.best.sse < 1.2 * np.sum(NOISE**2)


def test_the_front_is_not_dominated_and_entries_differ(noisy_result):
    result, _ = noisy_result
    assert all(a.complexity < b.complexity and a.sse > b.sse for a, b in itertools.pairwise(result.front))
    top = result.top(20)
    assert len(top) == 20 and top[0] is result.best
    assert all(a.score <= b.score + 1e-6 for a, b in itertools.pairwise(top))
    assert not any(a.complexity <= b.complexity and a.sse < b.sse * (1 - 1e-9) for a in top for b in result.front)
    assert all(np.abs(a.fitted - b.fitted).max() > 1e-6 for a, b in itertools.combinations(top, 2))


def test_an_exhaustive_search_matches_brute_force_and_reports_its_coverage():
    y = np.sin(X) + X
    result = jr.search(X, y, "arithmetic", max_size=5, complexity="vertices")
    trees = list(jr.superpositions("arithmetic", 5))
    sse, sizes = jr.fit_many(trees, X, y, n_starts=64).sse, np.array([tree.size for tree in trees])
    for size in range(1, 6):
        assert min(model.sse for model in result.front if model.complexity <= size) == pytest.approx(
            sse[sizes <= size].min()
        )
    assert [record.generated for record in result.coverage] == [2, 2, 22, 62, 522]
    assert all(record.fitted + record.failed == record.distinct for record in result.coverage)
    assert (result.coverage.complete_size, result.stopped) == (5, "complete")


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("vertices", 3),
        ("height", 2),
        ("longest_path", 2),
        ("weighted", 7),
        ("expressional", 6),
        ("parameters", 2),
        (lambda tree: 10 * tree.size, 30),
    ],
)
def test_each_complexity_can_be_the_axis(measure, expected):
    result = jr.search(X, 2.317 * np.sin(np.exp(X)) + 1.139, ["sin", "exp"], max_size=3, complexity=measure)
    assert result.front[-1].sse < 1e-20
    assert result.front[-1].complexity == expected


@pytest.mark.parametrize(
    ("law", "formula"),
    [
        (lambda a, b, c: a * b**2 / (4 * np.pi * c), "a*b**2/(4*pi*c)"),
        (lambda a, b, c: a + b * np.sin(c), "b*sin(c) + a"),
        (lambda a, b, c: np.sqrt(a**2 + c**2), "sqrt(a**2 + c**2)"),
        (lambda a, b, c: a * np.exp(-b / c), "a*exp(-b/c)"),
        (lambda a, b, c: c * a**b, "c*a**b"),
    ],
)
def test_exact_laws_of_several_variables_come_out_tidy(law, formula, rng):
    columns = dict(zip("abc", rng.uniform(1, 3, (3, 200)), strict=True))
    result = jr.search(columns, law(**columns))
    assert (result.best.formula, result.stopped) == (formula, "exact")


def test_growth_reaches_past_the_exhaustive_size():
    x = np.linspace(0, 10, 200)
    result = jr.search(x, 3.1 * np.exp(-((x - 3.3) ** 2) / 0.7) + 1.2 * np.sin(2.1 * x + 0.3) + 0.37 * x)
    assert result.stopped == "exact"
    assert result.coverage.complete_size < 9


@pytest.mark.parametrize(
    ("offset", "x_unit", "y_unit"), [(0, 1, 1), (0, 1e20, 1e-20), (0, 1e-20, 1e20), (1.7e9, 3600, 1)]
)
def test_units_do_not_change_the_law(offset, x_unit, y_unit):
    x, y = offset + x_unit * X, 2.7 * np.exp(-0.83 * X) + 1.31
    best = jr.search(x, y_unit * (y + 0.002 * NOISE), budget=1200).best
    assert "exp(" in best.formula or "**" in best.formula
    assert len(best.params) <= 3
    assert np.abs(by_numpy(best.formula, x=x) / y_unit - y).max() < 0.003


def test_a_coincidence_of_units_does_not_beat_the_line():
    x = np.linspace(0.1, 2, 24)
    y = 62 + 70 * x + 11 * NOISE[:24]
    results = [jr.search(unit * x, y / unit, budget=1200) for unit in (1, 3.7)]
    assert [result.best.template for result in results] == ["c0*x + c1"] * 2


def test_overlapping_peaks():
    x = np.linspace(0, 9, 150)
    best = jr.search(x, 3.3 * np.exp(-1.1 * (x - 3.4) ** 2) + 2.1 * np.exp(-0.63 * (x - 5.2) ** 2) + 0.37).best
    assert sorted(np.abs(best.params)) == pytest.approx([0.37, 0.63, 1.1, 2.1, 3.3, 3.4, 5.2])


def test_terms_that_nearly_cancel(rng):
    a, b = rng.uniform(300, 500, (2, 200))
    best = jr.search({"a": a, "b": b}, 3.1e-8 * (a**4 - b**4) + 2.7 * (a - b)).best
    assert best.predict({"a": [10], "b": [2000]}) == pytest.approx(3.1e-8 * (1e4 - 16e12) - 2.7 * 1990)


def test_a_factor_that_two_terms_share_is_written_once(rng):
    a, b, t = rng.uniform(1, 5, (3, 200))
    best = jr.search({"a": a, "b": b, "t": t}, a + (b - a) * np.exp(-0.43 * t)).best
    assert best.formula == "(b - a)*exp(-0.43*t) + a"


def test_years():
    x = np.arange(2000, 2021)
    best = jr.search(x, 3 + 0.5 * (x - 2010) ** 2).best
    assert best.predict([1990, 2030]) == pytest.approx([203, 203], rel=1e-9)


@pytest.mark.parametrize(
    "y", [np.full(60, 4.2), np.zeros(60), 7 + NOISE, np.array([3.5])], ids=["constant", "zero", "noise", "one row"]
)
def test_no_signal_gives_the_constant(y):
    best = jr.search(X[: len(y)], y, budget=1200).best
    assert best.complexity == 1
    assert best.predict(X) == pytest.approx(np.full(60, y.mean()), abs=0.3)


def awkward_data():
    rng = np.random.default_rng(5)
    a, b = rng.uniform(-2, 2, (2, 40))
    return {
        "two rows": (a[:2], b[:2], {}),
        "five rows": (np.column_stack([a, b])[:5], a[:5] ** 2 + 0.1 * NOISE[:5], {}),
        "constant x": (np.ones(40), b, {}),
        "zero and repeated columns": (np.column_stack([a, 0 * a, a, b]), a * b + 0.1 * NOISE[:40], {}),
        "wide": (rng.normal(size=(9, 30)), b[:9], {}),
        "binary": (np.column_stack([a > 0, b > 0]), (a > 0) ^ (b > 0), {}),
        "mostly zero y": (a, np.maximum(a - 1.5, 0), {}),
        "huge and tiny": (np.column_stack([1e100 * a, 1e-100 * b]), 1e-100 * (a * b + 0.1 * NOISE[:40]), {}),
        "wide range": (10 ** (8 * a), 10 ** (12 * a) * (1 + 0.01 * b), {"sigma": 0.01 * 10 ** (12 * a)}),
        "counts": (a, rng.poisson(np.exp(a)), {"loss": "poisson"}),
        "outer": (a, np.log(3 + a**2) + 0.01 * b, {"outer": "log"}),
    }


@pytest.mark.parametrize("name", awkward_data())
def test_awkward_data_give_a_sound_result_and_no_warning(name):
    columns, y, options = awkward_data()[name]
    result = jr.search(columns, y, budget=700, **options)
    assert np.isfinite([*result.best.predict(columns), result.best.description_length]).all()
    if name == "wide":  # y is noise, which one of thirty columns always seems to explain
        assert not result.best.formula.count("x")
    else:
        assert result.best.loss <= result.front[0].loss * 2 + 1e-300
    assert "complexity" in repr(result)


def test_a_noisy_line_gives_the_line():
    assert jr.search(X, 1.73 * X + 4.4 + 0.2 * NOISE, budget=1500).best.template == "c0*x + c1"


def test_a_pole_between_data_points_is_not_chosen():
    y = 1 / (X - 2.03) + 0.01 * NOISE
    result = jr.search(X, y, max_size=3)
    assert result.front[-1].sse < 0.01
    assert np.abs(result.best.predict(np.linspace(0.5, 4, 200_001))).max() < 20 * np.abs(y).max()


def test_a_seed_repeats_and_a_budget_replays_a_timed_run():
    y = np.tanh(X - 2) + 0.05 * NOISE
    timed = jr.search(X, y, time_limit=2, seed=4)
    replay = jr.search(X, y, budget=timed.budget, seed=4)
    assert [model.formula for model in replay.top(30)] == [model.formula for model in timed.top(30)]


def test_a_limit_too_short_for_anything_still_gives_the_simplest_models():
    result = jr.search(X, 2.3 * X + 1.2 + 0.01 * NOISE, time_limit=1e-3)
    assert (result.best.template, result.stopped, result.coverage.complete_size) == ("c0*x + c1", "time_limit", 0)


def test_an_interrupt_keeps_what_was_found(monkeypatch):
    finish, calls = Race.finish, itertools.count()

    def interrupted(*arguments):
        if next(calls) == 12:
            raise KeyboardInterrupt
        return finish(*arguments)

    monkeypatch.setattr(Race, "finish", interrupted)
    result = jr.search(X, np.exp(-X) + 0.01 * NOISE)
    assert result.stopped == "interrupted"
    assert result.best.sse < 0.02


def test_constraints(rng):
    columns = {"a": X, "b": rng.uniform(1, 2, 60)}
    result = jr.search(
        columns, np.sin(2.2 * np.sin(1.3 * X)), budget=1500, require=["b"], forbid=[("sin", "sin")], max_params=2
    )
    for model in [*result.front, *result.top(30)]:
        assert len(model.params) <= 2
        assert not np.array_equal(model.predict(columns), model.predict(columns | {"b": columns["b"] + 0.1}))
        waves = model.formula.replace("cos(", "sin(").split("sin(")[1:-1]
        assert all(
            min(itertools.accumulate({"(": 1, ")": -1}.get(c, 0) for c in part), default=0) < 0 for part in waves
        )


@pytest.mark.parametrize("criterion", ["aic", "bic", "holdout"])
def test_other_criteria(criterion):
    result = jr.search(X, np.exp(-X) + 0.01 * NOISE, max_size=3, criterion=criterion)
    assert np.abs(result.best.fitted - np.exp(-X)).max() < 0.02
    if criterion != "holdout":
        assert getattr(result.best, criterion) == pytest.approx(
            min(getattr(model, criterion) for model in result.top(10))
        )


def test_a_users_primitive_prints_as_a_formula():
    gauss = jr.Primitive("gauss", lambda w, a: jnp.exp(-(((a - w[0]) / w[1]) ** 2)), arity=1, n_params=2)
    y = 2.2 * np.exp(-(((X - 1.7) / 0.4) ** 2)) + 0.9
    for options in ({"max_size": 3}, {"budget": 2000}):
        assert by_numpy(jr.search(X, y, [gauss, "add"], **options).best.formula, x=X) == pytest.approx(y)


def test_a_primitive_that_numpy_cannot_express(tmp_path):
    step = jr.Primitive("step", lambda w, a: jnp.cbrt(w[0] * a + w[1]), 1, 2)
    result = jr.search(X, 2.2 * np.cbrt(1.3 * X + 0.9), [step], max_size=2)
    assert result.best.sse < 1e-16
    result.save(tmp_path / "saved.json")
    with pytest.raises(ValueError, match="'step'"):
        jr.load(tmp_path / "saved.json")
    assert jr.load(tmp_path / "saved.json", [step]).best.predict(X).tolist() == result.best.predict(X).tolist()


def test_exhaustive_trees_are_fitted_in_the_users_units():
    wave = jr.Primitive("wave", lambda w, a: jnp.sin(a + w[0]), 1, 1)
    assert jr.search(X, 2.2 * np.sin(X + 0.43), [wave], max_size=2).best.formula == "2.2*sin(x + 0.43)"
    assert jr.search(X, 1.7 * X * np.log(X + 0.43), max_size=4).best.template == "c0*x*log(x + c1)"


def test_an_outer_function_with_a_weight():
    best = jr.search(X, np.exp(-0.4 * X**2), "arithmetic", max_size=3, outer="wexp").best
    assert by_numpy(best.formula, x=X) == pytest.approx(np.exp(-0.4 * X**2))


def test_a_robust_loss_ignores_outliers():
    y = 2.3 * X + 1.2 + 0.02 * NOISE + 9 * (np.arange(60) % 17 == 3)
    assert np.abs(jr.search(X, y, max_size=2, loss="cauchy").best.fitted - (2.3 * X + 1.2)).max() < 0.05


def test_adam():
    best = jr.search(X, 2.3 * np.exp(-0.7 * X), max_size=2, optimizer="adam").best
    assert np.abs(best.residuals).max() < 0.02


def test_many_rows_are_all_used_in_the_end(rng):
    x = rng.uniform(0, 3, 20_000)
    y = 2.37 * x + 1.21 + rng.normal(size=len(x))
    line = next(model for model in jr.search(x, y, max_size=2).top(30) if model.template == "c0*x + c1")
    assert line.params == pytest.approx(np.polyfit(x, y, 1), rel=1e-8)


def test_find_basis(rng):
    columns = dict(zip("abc", rng.uniform(-2, 3, (3, 300)), strict=True))
    y = by_numpy("2 + 1.5*a*b - 0.7*c**2 + 3*a*sin(c)", **columns) + 0.02 * rng.normal(size=300)
    basis = jr.find_basis(columns, y, 3)
    assert sorted(basis) == ["1", "a*b", "a*sin(c)", "c**2"]
    assert jr.fit_basis(basis, columns, y).r_squared > 0.999


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"primitives": "arithmetic", "max_size": 21}, r"e\+15 trees.*largest practical size here is 13"),
        ({"max_size": 10**9}, "more than"),
        ({"max_size": 2.5}, "max_size"),
        ({"time_limit": 0}, "time_limit"),
        ({"outer": "add"}, "one argument"),
        ({"criterion": "best"}, "criterion"),
        ({"complexity": "depth"}, "complexity"),
        ({"require": ["z"]}, "'z'"),
        ({"forbid": [("sin",)]}, "pairs"),
        ({"sigma": np.eye(60)}, "covariance"),
    ],
)
def test_bad_requests_name_their_cause(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        jr.search(X, X, **options)
