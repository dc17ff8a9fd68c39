"""How much of a large table the default search uses, and when it has seen enough."""

import numpy as np
import pytest

import jaxregr as jr


def outcome(result):
    return [model.formula for model in [*result.front, *result.top(10)]], result.budget


@pytest.fixture
def saturation(rng):
    x = rng.uniform(0.1, 8, 300)
    return x, 2.7 * x / (1.3 + x) + 0.01 * rng.normal(size=300)


@pytest.fixture
def wide(rng):
    X = rng.uniform(0.5, 4, (400, 1000))
    return X, 2.3 * X[:, 17] * X[:, 400] / (1.4 + X[:, 901]) + 0.02 * rng.normal(size=400)


@pytest.fixture
def faint(rng):
    a, b = rng.uniform(0.5, 4, (2, 300_000))
    law = 3 * a / (1 + a) + b + 0.03 * np.sin(5 * a)
    return {"a": a, "b": b}, law, law + 0.3 * rng.normal(size=len(a))


def test_a_search_ends_once_only_noise_is_left_and_its_budget_replays_it(saturation):
    result = jr.search(*saturation)
    assert (result.stopped, result.best.template) == ("explained", "c0*x/(x + c1)")
    assert result.budget < 3000 and "noise" in repr(result).splitlines()[-1]
    assert outcome(jr.search(*saturation, budget=result.budget)) == outcome(result)


def test_an_explicit_budget_is_spent(saturation):
    budget = jr.search(*saturation).budget + 300
    result = jr.search(*saturation, budget=budget)
    assert result.stopped == "budget" and result.budget >= budget


def test_more_time_buys_a_closer_look(saturation):
    result = jr.search(*saturation, time_limit=12)
    assert result.stopped == "time_limit" or (result.stopped == "explained" and result.budget >= 3000)


def test_structure_that_is_left_keeps_a_search_going(rng):
    assert jr.search(np.linspace(0, 1, 400), np.cumsum(rng.normal(size=400)), time_limit=4).stopped == "time_limit"


def test_a_term_that_only_many_rows_show_is_found(faint):
    X, law, y = faint
    assert np.std(jr.search(X, y).best.predict(X) - law) < 0.003


def test_many_rows_of_plain_noise_add_no_term(rng):
    x = rng.uniform(0.5, 4, 50_000)
    assert jr.search(x, 1.7 * x + 0.6 + rng.normal(size=len(x))).best.template == "c0*x + c1"


def test_three_columns_are_found_among_a_thousand(wide):
    X, y = wide
    best = jr.search(X, y).best
    assert best.template in ("c0*x18*x401/(x902 + c1)", "c0*x401*x18/(x902 + c1)")
    assert best.predict(X) == pytest.approx(y, abs=0.1)


def test_a_required_column_passes_the_screen(wide):
    assert all("x77" in model.formula for model in jr.search(*wide, require=["x77"], budget=500).top(5))


def test_a_wide_table_with_held_out_rows(wide):
    X, y = wide
    assert jr.search(X, y, criterion="holdout", budget=1000).best.r_squared > 0.99


def test_an_exhaustive_search_refuses_a_wide_table(wide):
    with pytest.raises(ValueError, match="1000 columns; with max_size there may be 100"):
        jr.search(*wide, max_size=2)


def test_a_checkpoint_keeps_the_columns_in_use(wide, tmp_path):
    jr.search(*wide, budget=400, checkpoint=(path := tmp_path / "progress.json"))
    assert outcome(jr.search(*wide, budget=800, checkpoint=path)) == outcome(jr.search(*wide, budget=800))


def test_a_checkpoint_keeps_the_averaged_rows(rng, tmp_path):
    x = rng.uniform(0.5, 4, 40_000)
    y = 2 * x + 0.05 * np.sin(5 * x) + 0.5 * rng.normal(size=len(x))
    assert "sin" in jr.search(x, y, budget=1000, checkpoint=(path := tmp_path / "progress.json")).best.formula
    assert outcome(jr.search(x, y, budget=1300, checkpoint=path)) == outcome(jr.search(x, y, budget=1300))


def test_a_faint_effect_of_a_column_with_two_values_is_found(rng):
    X = np.column_stack([rng.uniform(1, 4, 40_000), rng.integers(0, 2, 40_000)])
    result = jr.search(X, 30 * np.exp(-0.7 * X[:, 0]) + 2 + 0.1 * X[:, 1] + rng.normal(size=len(X)))
    assert result.stopped == "explained"
    assert np.diff(result.best.predict([[2.5, 0], [2.5, 1]])) == pytest.approx([0.1], abs=0.04)


def test_plain_interactions_are_not_averaged_away(rng):
    X = np.column_stack([rng.choice([-1, 1], 20_000), rng.integers(-1, 2, (20_000, 6))])
    law = np.where(X[:, 0] > 0, 3 + X[:, 1:4] @ [3, 2, 1], X[:, 4:] @ [3, 2, 1] - 3)
    assert np.std(jr.search(X, law + rng.normal(size=len(X)), budget=5000).best.predict(X) - law) < 0.1


def test_a_formula_is_exact_only_if_it_fits_rare_rows_too(rng):
    X = np.column_stack([rng.uniform(1, 4, 20_000), np.isin(np.arange(20_000), [5, 777, 9000, 15_001])])
    result = jr.search(X, 2 * X[:, 0] + 0.5 * X[:, 1])
    assert (result.stopped, result.best.sse) == ("exact", pytest.approx(0, abs=1e-20))


def test_a_screened_table_is_not_called_exhausted(wide):
    X, y = wide
    result = jr.search({f"c {i}": column for i, column in enumerate(X.T)}, y, budget=300)
    assert result.coverage.complete_size == 0
    assert "Exhaustive" not in repr(result) and 3 <= repr(result).count("= column") <= 32


def test_a_second_column_joins_the_only_one_that_a_wide_table_first_showed(rng):
    X = rng.uniform(0, 1, (400, 40))
    law = np.sin(20 * X[:, 3]) + 0.01 * X[:, 17]
    np.testing.assert_allclose(jr.search(X, law).best.fitted, law, atol=1e-6)
