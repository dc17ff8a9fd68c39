"""Batched, large and single fits beside NumPy, SciPy and statsmodels, all in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import statsmodels.api as sm
from harness import timed
from scipy.optimize import curve_fit

import jaxregr as jr

rng = np.random.default_rng(0)


def side_by_side(label, ours, theirs, peer):
    ours()
    (found, our_time), (expected, their_time) = timed(ours, 5), timed(theirs, 3)
    difference = np.max(np.abs(found - np.array(expected)))
    print(
        f"{label}: {our_time:.3f} s against {their_time:.3f} s for {peer}:",
        f"{their_time / our_time:.1f}x (largest difference {difference:.0e})",
    )


def first_fits():
    jax.devices()
    for rows in (37, 91):
        x = np.linspace(0, 4, rows)
        y = 3 * np.exp(-x / 2) + 0.01 * rng.normal(size=rows)
        linear = timed(lambda: jr.fit_polynomial(x, y, 2))[1]  # noqa: B023
        nonlinear = timed(lambda: jr.fit("a*exp(-k*x) + c", x, y, {"a": 1, "k": 1, "c": 1}))[1]  # noqa: B023
        print(f"first fit with {rows} rows: {linear:.3f} s for a polynomial, {nonlinear:.2f} s for a formula")


def many_linear(rows, columns, count=10_000):
    A, y = rng.normal(size=(count, rows, columns)), rng.normal(size=(count, rows))
    solve = jax.jit(jax.vmap(jr.solve_linear))
    side_by_side(
        f"{count:,} linear fits of {rows} x {columns} on {jax.default_backend()}",
        lambda: np.asarray(solve(A, y).params),
        lambda: [np.linalg.lstsq(*pair)[0] for pair in zip(A, y, strict=True)],
        "numpy.linalg.lstsq",
    )


def many_nonlinear(label, f, truth, start, rows, count=10_000):
    x = np.linspace(0, 4, rows)
    y = np.array([f(np, truth * rng.uniform(0.8, 1.2, len(truth)), x) for _ in range(count)]) + 0.02 * rng.normal(
        size=(count, rows)
    )
    solve = jax.jit(jax.vmap(lambda y: jr.solve_nonlinear(lambda p, x: f(jnp, p, x), jnp.array(start), x, y).params))
    side_by_side(
        f"{count:,} fits of {label} to {rows} rows",
        lambda: np.asarray(solve(y)),
        lambda: [curve_fit(lambda x, *p: f(np, p, x), x, row, start)[0] for row in y],
        "curve_fit",
    )


def one_large():
    X = rng.uniform(size=(1_000_000, 20))
    y = X @ rng.normal(size=20) + rng.normal(size=len(X))
    side_by_side(
        "one fit of 1,000,000 x 20",
        lambda: jr.fit_linear(X, y).params,
        lambda: sm.OLS(y, sm.add_constant(X)).fit().params,
        "OLS",
    )


if __name__ == "__main__":
    first_fits()
    with jax.enable_x64(True):
        for shape in ((30, 3), (50, 5), (256, 6)):
            many_linear(*shape)
        many_nonlinear("a decay", lambda xp, p, x: p[0] * xp.exp(-p[1] * x) + p[2], [2, 1.3, 0.5], [1.0, 1.0, 0.0], 30)
        many_nonlinear("a decay", lambda xp, p, x: p[0] * xp.exp(-p[1] * x) + p[2], [2, 1.3, 0.5], [1.0, 1.0, 0.0], 50)
        many_nonlinear("a saturation", lambda xp, p, x: p[0] * x / (p[1] + x), [3, 0.7], [1.0, 1.0], 20)
        many_nonlinear(
            "a peak",
            lambda xp, p, x: p[0] * xp.exp(-(((x - p[1]) / p[2]) ** 2)) + p[3],
            [2, 2, 0.7, 1],
            [1.5, 2, 1, 0.5],
            50,
        )
    one_large()
