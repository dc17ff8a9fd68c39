import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares

import jaxregr as jr


def central_differences(function, point, step=1e-6):
    shifts = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape(
        [(function(point + shift) - function(point - shift)) / (2 * step) for shift in shifts], point.shape
    )


@pytest.mark.parametrize("shape", [(12, 3), (20, 7), (2, 4)])
def test_linear_under_jit_vmap_and_grad(shape, x64, rng):
    A, y, tolerance = rng.normal(size=(4, *shape)), rng.normal(size=(4, shape[0])), 1e-7 if x64 else 2e-4
    solution = jax.jit(jax.vmap(jr.solve_linear))(A, y)
    expected = np.array([np.linalg.lstsq(*pair)[0] for pair in zip(A, y, strict=True)])
    assert solution.params.dtype == (np.float64 if x64 else np.float32)
    np.testing.assert_allclose(solution.params, expected, atol=tolerance)
    np.testing.assert_allclose(
        solution.sse, np.sum((np.einsum("bij,bj->bi", A, expected) - y) ** 2, axis=1), atol=10 * tolerance
    )
    to_A, to_y = jax.jit(jax.grad(lambda A, y: jnp.sum(jr.solve_linear(A, y).params ** 3), (0, 1)))(A[0], y[0])
    np.testing.assert_allclose(
        to_A, central_differences(lambda A: np.sum(np.linalg.lstsq(A, y[0])[0] ** 3), A[0]), atol=tolerance
    )
    np.testing.assert_allclose(
        to_y, central_differences(lambda y: np.sum(np.linalg.lstsq(A[0], y)[0] ** 3), y[0]), atol=tolerance
    )


def test_gradient_at_the_identity(x64):
    y = jnp.array([1.0, 2.0, 3.0])
    gradient = jax.grad(lambda A: jr.solve_linear(A, y).params.sum())(jnp.eye(3))
    np.testing.assert_allclose(gradient, -np.outer(np.ones(3), y), atol=1e-6)


def test_second_derivatives():
    # For A = [1, t] and y = [1, 0], the solution is 1/(1 + t²).
    def solution(t):
        return jr.solve_linear(jnp.stack([1.0, t])[:, None], jnp.array([1.0, 0.0])).params[0]

    assert jax.grad(jax.grad(solution))(2.0) == pytest.approx(22 / 125, rel=1e-4)


def test_float32_keeps_its_intercept():
    x = jnp.linspace(0, 1000, 100_000)
    solution = jr.solve_linear(jnp.column_stack([jnp.ones_like(x), x]), 5 + 2 * x)
    assert np.asarray(solution.params) == pytest.approx([5, 2], rel=1e-4)
    assert solution.status == jr.Status.CONVERGED


def test_bad_problems_do_not_disturb_their_batch(x64, rng):
    A, y = rng.normal(size=(3, 10, 3)), rng.normal(size=(3, 10))
    A[1, :, 2], A[2, 0, 0] = 8 * A[1, :, 0], np.nan
    solution = jax.vmap(jr.solve_linear)(A, y)
    assert solution.status.tolist() == [jr.Status.CONVERGED, jr.Status.RANK_DEFICIENT, jr.Status.INVALID]
    np.testing.assert_allclose(solution.params[:2], [np.linalg.lstsq(A[i], y[i])[0] for i in range(2)], atol=1e-5)


def decay(params, x):
    return params["a"] * jnp.exp(-params["k"] * x)


def scipy_rate(x, y):
    def jacobian(p):
        return np.column_stack([np.exp(-p[1] * x), -p[0] * x * np.exp(-p[1] * x)])

    return least_squares(
        lambda p: p[0] * np.exp(-p[1] * x) - y, [1, 1], jacobian, xtol=1e-15, ftol=1e-15, gtol=1e-15
    ).x[1]


def test_nonlinear_under_jit_vmap_and_grad(x64, rng):
    x = np.linspace(0, 3, 12)
    ys = 2 * np.exp(-rng.uniform(0.5, 2, (5, 1)) * x) + 0.1 * rng.normal(size=(5, 12))

    def solve(x, y):
        return jr.solve_nonlinear(decay, {"a": 1, "k": 1.0}, x, y)

    solution = jax.jit(jax.vmap(solve, (None, 0)))(x, ys)
    assert (solution.status == jr.Status.CONVERGED).all()
    np.testing.assert_allclose(solution.params["k"], [scipy_rate(x, y) for y in ys], rtol=1e-7 if x64 else 3e-4)
    to_x, to_y = jax.jit(jax.grad(lambda x, y: solve(x, y).params["k"], (0, 1)))(x, ys[0])
    np.testing.assert_allclose(to_y, central_differences(lambda y: scipy_rate(x, y), ys[0], 1e-3), atol=1e-3)
    np.testing.assert_allclose(to_x, central_differences(lambda x: scipy_rate(x, ys[0]), x, 1e-3), atol=1e-3)


def test_gradient_to_what_the_function_closes_over():
    x = jnp.linspace(1, 2, 5)
    slope = jax.grad(lambda scale: jr.solve_nonlinear(lambda p, x: scale * p * x, 1.0, x, 6 * x).params)(2.0)
    assert slope == pytest.approx(-6 / 4, rel=1e-4)


def test_every_step_rejected_is_a_stall():
    @jax.custom_jvp
    def misleading(p):
        return p

    misleading.defjvp(lambda primals, tangents: (primals[0], -tangents[0]))
    solution = jr.solve_nonlinear(lambda p, x: misleading(p) * x, 1.0, jnp.ones(4), jnp.full(4, 3.0))
    assert (solution.status, solution.params) == (jr.Status.STALLED, 1.0)


def test_an_undefined_start_is_invalid():
    assert jr.solve_nonlinear(lambda p, x: jnp.log(p) * x, -1.0, jnp.ones(4), jnp.ones(4)).status == jr.Status.INVALID


def test_a_models_function_is_pure(x64):
    x = np.linspace(0.5, 2, 9)
    model = jr.fit("b2*x**b1", x, 3 * x**1.5, [1, 1])
    np.testing.assert_allclose(jax.jit(model.function)(model.params, x), 3 * x**1.5, rtol=1e-6)
    np.testing.assert_allclose(jax.vmap(model.function, (None, 0))(model.params, x), 3 * x**1.5, rtol=1e-6)
    gradient = jax.grad(lambda params: model.function(params, x).sum())(jnp.asarray(model.params))
    np.testing.assert_allclose(gradient, [np.sum(3 * x**1.5 * np.log(x)), np.sum(x**1.5)], rtol=1e-5)
    assert model.function(np.float32(model.params), np.float32(x)).dtype == np.float32
