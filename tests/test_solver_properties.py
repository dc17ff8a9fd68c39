"""Properties of the solvers on random problems, against NumPy, SciPy and finite differences."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint
from scipy.optimize import least_squares

import jaxregr as jr

X = np.linspace(0, 10, 200)


def conditioned_problem(rng, rows, n):
    inner = min(rows, n)
    left, right = (np.linalg.qr(rng.normal(size=(size, inner)))[0] for size in (rows, n))
    singular = np.geomspace(1, 10 ** -rng.uniform(0, 20), inner)
    singular[-1] *= rng.random() < 0.8
    A = left * singular @ right.T * 10 ** (rng.uniform(-1, 1, n) * rng.choice([0, 2, 8]))
    return A, A @ (rng.normal(size=n) / np.abs(A).max(axis=0)) + rng.choice([0, 1e-6, 1]) * rng.normal(size=rows)


@pytest.mark.parametrize("shape", [(30, 4), (60, 12), (5, 8), (1200, 3)])
@pytest.mark.parametrize("route", ["fit_linear", "float64", "float32"])
def test_a_linear_fit_is_never_worse_than_lstsq(route, shape, rng):
    dtype = np.float32 if route == "float32" else np.float64
    for _ in range(60):
        A, y = (array.astype(dtype) for array in conditioned_problem(rng, *shape))
        with jax.enable_x64(route == "float64"), warnings.catch_warnings(action="ignore"):
            found = jr.fit_linear(A, y, intercept=False) if route == "fit_linear" else jr.solve_linear(A, y)
        theirs = np.linalg.lstsq(A, y)[0]
        misfits = [
            np.linalg.norm(A.astype(np.longdouble) @ np.asarray(params) - y) for params in (found.params, theirs)
        ]
        rounding = 100 * np.finfo(dtype).eps * np.linalg.norm(np.abs(A) @ np.abs(theirs))
        assert misfits[0] <= 1.001 * misfits[1] + rounding


@pytest.mark.filterwarnings("ignore:the rank is", "ignore:Polyfit may be")
@pytest.mark.parametrize("degree", [22, 40, 64])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_high_powers_fit_as_well_as_polyfit(degree, noise, rng):
    y = np.sin(X) + noise * rng.normal(size=len(X))
    theirs = np.sum((np.polyval(np.polyfit(X, y, degree), X) - y) ** 2)
    assert jr.fit_polynomial(X, y, degree).sse <= theirs
    assert jr.fit_basis([f"x**{power}" for power in range(degree + 1)], X, y).sse <= theirs


def test_high_powers_in_float32():
    A, y = np.vander(X, 11).astype(np.float32), np.sin(X).astype(np.float32)
    # NumPy solves it in float64, and only rounds the answer.
    assert jr.solve_linear(A, y).sse <= 10 * np.sum((A @ np.linalg.lstsq(A, y)[0] - y) ** 2)


@pytest.mark.parametrize(("n", "sides"), [(3, 2), (3, 40), (12, 3)])
def test_several_right_hand_sides(n, sides, rng):
    A, Y = rng.normal(size=(30, n)), rng.normal(size=(30, sides)) * 10.0 ** rng.integers(-9, 9, sides)
    expected, sse, *_ = np.linalg.lstsq(A, Y)
    with jax.enable_x64(True):
        solution = jr.solve_linear(A, Y)
    np.testing.assert_allclose(solution.params, expected, rtol=1e-9)
    np.testing.assert_allclose(solution.sse, sse, rtol=1e-9)


def assert_derivatives_match(ours, oracle, step=1e-3, tolerance=1e-4):
    """Of functions of one number, at zero, in both modes."""
    values = [oracle(i * step) for i in range(-2, 3)]
    expected = np.dot([1, -8, 0, 8, -1], values) / (12 * step), np.dot([-1, 16, -30, 16, -1], values) / (12 * step**2)
    with jax.enable_x64(True):
        first = jax.grad(ours)
        found = jax.jit(lambda t: (first(t), jax.grad(first)(t), jax.jacfwd(jax.jacfwd(ours))(t)))(0.0)
    assert list(map(float, found)) == pytest.approx([*expected, expected[1]], rel=tolerance, abs=tolerance)


SHAPES = {"tall": (9, 3, 3), "wide": (3, 5, 3), "deficient": (8, 4, 2), "wide and deficient": (4, 11, 2)}


@pytest.mark.parametrize("name", SHAPES)
def test_derivatives_of_a_linear_solution(name, rng):
    rows, n, rank = SHAPES[name]
    left, right, y = rng.normal(size=(2, rows, rank)), rng.normal(size=(2, rank, n)), rng.normal(size=(2, rows))
    sizes, mix = 10 ** rng.uniform(-1, 1, (1, n)), rng.normal(size=n)

    def problem(t):
        return (left[0] + t * left[1]) @ (right[0] + t * right[1]) * sizes, y[0] + t * y[1]

    def ours(t):
        solution = jr.solve_linear(*problem(t))
        return solution.params @ mix + solution.sse

    def oracle(t):
        A, y = problem(t)
        params = np.linalg.lstsq(A, y, rcond=1e-10)[0]
        return params @ mix + np.sum((A @ params - y) ** 2)

    assert_derivatives_match(ours, oracle)


def test_derivatives_known_in_closed_form():
    wide = jax.grad(jax.grad(lambda a: jr.solve_linear([[a, 1]], [1]).params[0]))
    deficient = jax.grad(lambda a: jr.solve_linear([[a, 1], [2 * a, 2], [3 * a, 3]], [1, 2, 3]).params[0])
    assert (wide(2.0), deficient(2.0)) == pytest.approx((0.032, -0.12), rel=1e-4)


MODELS = {
    "tall": (lambda p, x, xp: p[0] * xp.exp(-p[1] * x), [2.0, 0.5], 9),
    "wide": (lambda p, x, xp: p[0] * xp.exp(-p[1] * x) + p[2] * x, [2.0, 0.5, 0.1], 2),
    "a sum stands in": (lambda p, x, xp: xp.exp(-(p[0] + p[1]) * x), [0.3, 0.1], 9),
    "a product stands in": (lambda p, x, xp: p[0] * p[1] * xp.exp(-p[2] * x), [2.0, 1.0, 0.5], 9),
    "an undefined slope": (lambda p, x, xp: xp.sqrt(p[0] * x) + p[1], [1.0, 1.0], 9),
}


@pytest.mark.parametrize("name", MODELS)
def test_derivatives_of_a_nonlinear_solution(name, rng):
    model, start, rows = MODELS[name]
    x, (noise, change, mix), weights = np.linspace(0, 2, rows), rng.normal(size=(3, rows)), rng.uniform(1, 2, rows)
    y = model(np.multiply(start, 1.2), x, np) + 0.05 * noise

    def ours(t):
        def f(p, x):
            return model(p, (1 + t) * x, jnp)

        solution = jr.solve_nonlinear(f, jnp.array(start), x, y + t * change, weights=weights + t * x)
        # Only what the data determine has a derivative; the last rows stand for it.
        return model(solution.params, (1 + t) * x[1:], jnp) @ mix[1:] + solution.sse

    def oracle(t):
        def residuals(p):
            return (model(p, (1 + t) * x, np) - y - t * change) * np.sqrt(weights + t * x)

        found = least_squares(residuals, start, "cs", xtol=1e-15, ftol=None, gtol=None)
        return model(found.x, (1 + t) * x[1:], np) @ mix[1:] + 2 * found.cost

    assert_derivatives_match(ours, oracle, step=1e-2, tolerance=2e-3)


def test_gradients_where_a_slope_is_undefined_or_parameters_stand_in():
    x = jnp.linspace(0, 4, 50)
    root = jax.grad(lambda y: jr.solve_nonlinear(lambda p, x: jnp.sqrt(p * x), 1.0, x, y).params)(2 * jnp.sqrt(x))
    np.testing.assert_allclose(root, 4 * np.sqrt(x) / np.sum(x), atol=1e-5)
    pair = jax.jacrev(lambda y: jr.solve_nonlinear(lambda p, x: (p[0] + p[1]) * x, jnp.ones(2), x, y).params)(3 * x)
    np.testing.assert_allclose(pair, [x / np.sum(x**2) / 2] * 2, atol=1e-6)


def test_a_start_with_no_useful_slope_is_left_or_reported():
    x = jnp.linspace(0, 4, 9)
    assert jr.solve_nonlinear(lambda p, x: jnp.sqrt(p) * x, 0.0, x, 2 * x).params == pytest.approx(4)
    assert jr.solve_nonlinear(lambda p, x: p**2 * x, 0.0, x, 2 * x).status == jr.Status.RANK_DEFICIENT
    bounded = jr.solve_nonlinear(lambda p, x: jnp.sqrt(p) * x, 9.0, x, 0.1 * x, bounds=(0, None))
    assert bounded.params == pytest.approx(0.01, rel=1e-4)


def decay(p, x):
    return p["a"] * jnp.exp(-p["k"] * x)


def test_weights_mask_rows_whatever_they_hold(rng):
    x, weights = np.linspace(0, 3, 20), rng.uniform(0.5, 2, 20) * (np.arange(20) < 15)
    y = 2 * np.exp(-x) + 0.05 * rng.normal(size=20)
    expected = least_squares(lambda p: (p[0] * np.exp(-p[1] * x) - y) * np.sqrt(weights), [1, 2], xtol=1e-12)
    x[15:17], y[17:] = np.nan, np.inf

    def solve(y):
        return jr.solve_nonlinear(decay, {"a": 1, "k": 2}, x, y, weights=weights)

    found, influence = solve(y), jax.grad(lambda y: solve(y).params["k"])(y)
    assert (*found.params.values(), found.sse) == pytest.approx((*expected.x, 2 * expected.cost), rel=1e-3)
    assert np.all(influence[:15] != 0) and np.all(influence[15:] == 0)
    assert jr.solve_nonlinear(decay, {"a": 1, "k": 2}, x, y, weights=-weights).status == jr.Status.INVALID


def test_bounds_hold_and_have_derivatives(rng):
    x = np.linspace(0, 3, 20)
    y = 2 * np.exp(-x) + 0.05 * rng.normal(size=20)

    def oracle(t):
        shape = np.exp(-(0.7 + t) * x)
        return shape @ y / (shape @ shape)

    def ours(t):
        return jr.solve_nonlinear(decay, {"a": 1, "k": 0.2}, x, y, bounds={"k": (0, 0.7 + t)}).params["a"]

    assert_derivatives_match(ours, oracle)
    listed = jr.solve_nonlinear(lambda p, x: p[0] * jnp.exp(-p[1] * x), jnp.ones(2), x, y, bounds=(0, [None, 0.7]))
    assert np.asarray(listed.params) == pytest.approx([oracle(0), 0.7], rel=1e-4)
    assert jr.solve_nonlinear(decay, {"a": 1, "k": 0.2}, x, y, bounds=(1, 0)).status == jr.Status.INVALID


@pytest.mark.parametrize("tolerance", [{"rtol": 1e-2}, {"atol": 1e-2}])
def test_a_tolerance_ends_a_fit_sooner_and_is_met(tolerance, rng):
    x = np.linspace(0, 3, 20)
    y = 2 * np.exp(-x) + 0.05 * rng.normal(size=20)
    with jax.enable_x64(True):
        full, rough = (jr.solve_nonlinear(decay, {"a": 1, "k": 3}, x, y, **options) for options in ({}, tolerance))
    assert int(rough.iterations) < int(full.iterations) and int(rough.status) == jr.Status.CONVERGED
    np.testing.assert_allclose(list(rough.params.values()), list(full.params.values()), atol=0.03)


@jax.custom_vjp
def only_backward(k, x):
    return jnp.exp(-k * x)


only_backward.defvjp(lambda k, x: (jnp.exp(-k * x), (k, x)), lambda saved, g: jax.vjp(plain, *saved)[1](g))


def plain(k, x):
    return jnp.exp(-k * x)


def by_loop(k, x):
    state = jax.lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * jnp.exp(-k * x / 3)), (0, 1 + 0 * x))
    return state[1]


def by_ode(k, x):
    return odeint(lambda amount, _: -k * amount, jnp.ones((), x.dtype), x)


@pytest.mark.parametrize("f", [only_backward, by_loop, by_ode])
def test_a_model_fits_with_the_mode_of_differentiation_that_it_has(f):
    x = jnp.linspace(0, 2, 9)
    y = jnp.exp(-1.5 * x) + 0.01 * jnp.cos(9 * x)
    found, expected = (
        jax.value_and_grad(lambda y, f=f: jr.solve_nonlinear(f, 1.0, x, y).params)(y) for f in (f, plain)
    )
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected), atol=1e-3)
    model = jr.fit(lambda p, x: f(p[0], x), x, y, [1.0])
    assert (*model.params, *model.stderr) == pytest.approx(
        (float(expected[0]), *jr.fit("exp(-k*x)", x, y).stderr), rel=1e-3
    )


def test_complex_numbers_are_refused():
    x = jnp.arange(3.0)
    for call in (
        lambda: jr.solve_linear(1j * x[:, None], x),
        lambda: jr.solve_linear(x[:, None], 1j * x),
        lambda: jr.solve_nonlinear(plain, 1.0, x, 1j * x),
        lambda: jr.solve_nonlinear(plain, 1.0, 1j * x, x),
    ):
        with pytest.raises(TypeError, match="complex"):
            call()


def test_strict_dtype_promotion(x64):
    x = jnp.linspace(0, 2, 9)
    with jax.numpy_dtype_promotion("strict"):
        A = jnp.column_stack([x, x, x**2])
        linear = jax.grad(lambda y: jr.solve_linear(A, y).params[0])(x)
        nonlinear = jax.value_and_grad(lambda y: jr.solve_nonlinear(plain, 1.0, x, y).params)(jnp.exp(-2 * x))
    np.testing.assert_allclose(linear, np.linalg.pinv(np.asarray(A, float))[0], atol=1e-5)
    assert nonlinear[0] == pytest.approx(2, rel=1e-4)
