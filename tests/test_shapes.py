import numpy as np
import pytest
from scipy.optimize import minimize

import jaxregr as jr


def test_a_shape_steers_the_fit_to_the_constrained_optimum():
    x = np.linspace(0, 3, 40)
    y = 4 * x - x**2  # which turns at 2
    guess = jr.search(x, y, guesses=["a*x**2 + b*x + c"], shape="increasing", loss="squared", budget=50).guesses[0]
    rising = {"type": "ineq", "fun": lambda p: [p[1], 6 * p[0] + p[1]]}
    optimum = minimize(lambda p: np.sum((np.polyval(p, x) - y) ** 2), [0, 1, 0], constraints=rising)
    assert optimum.fun <= guess.sse < 1.02 * optimum.fun


@pytest.mark.parametrize("effort", [{"budget": 500}, {"max_size": 4}])
def test_every_model_keeps_the_limits_between_the_rows(effort, rng):
    x = rng.uniform(0, 6, 25)
    y = np.tanh(x) + 0.1 * rng.normal(size=25)
    result = jr.search(x, y, shape={"x": ["increasing", "concave"]}, y_range=(0, 1), **effort)
    for model in [*result.ranked, *result.front]:
        values = model.predict(np.linspace(x.min(), x.max(), 10_007))
        assert values.min() >= 0 and values.max() <= 1
        assert np.diff(values).min() > -1e-12 and np.diff(values, 2).max() < 1e-12
    assert result.best.r_squared > 0.5


def test_a_shape_holds_in_corners_that_have_no_rows(rng):
    a = rng.uniform(0, 1, 60)
    b = (1 - a) * rng.uniform(0, 1, 60)
    y = a * (1.3 - 2 * b) + 0.01 * rng.normal(size=60)  # which falls with a where b is large
    best = jr.search({"a": a, "b": b}, y, shape={"a": "increasing"}, budget=600).best
    grid = np.meshgrid(np.linspace(a.min(), a.max(), 301), np.linspace(b.min(), b.max(), 301), indexing="ij")
    values = best.predict({"a": grid[0].ravel(), "b": grid[1].ravel()}).reshape(301, 301)
    assert np.diff(values, axis=0).min() > -1e-12 and best.r_squared > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": {"x": "up"}}, "must be among"),
        ({"shape": {"z": "convex"}}, "names 'z'"),
        ({"shape": {"x": ["increasing", "decreasing"]}}, "contradict"),
        ({"y_range": (1, 0)}, "lower, upper"),
        ({"y_range": (5, None)}, "every y is outside"),
    ],
)
def test_a_malformed_request_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        jr.search([1, 2, 3], [1, 2, 3], **options)
