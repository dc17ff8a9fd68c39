"""Correct digits on NIST's certified problems with default settings, beside NumPy's and SciPy's."""

import warnings

import numpy as np
from harness import nist, timed
from scipy.optimize import curve_fit

import jaxregr as jr


def digits(found, certified):
    """The fewest correct digits among the values whose certified value is not zero."""
    found, certified = np.atleast_1d(found), np.atleast_1d(certified)
    errors = np.abs(found - certified)[certified != 0] / np.abs(certified[certified != 0])
    return float(np.clip(-np.log10(np.nan_to_num(errors, nan=1).max(initial=0) + 1e-15), 0, 15))


def linear():
    print(f"{'linear':10} params stderr | as a basis: params stderr | numpy.linalg.lstsq")
    for name, problem in nist("linear").items():
        x, y, powers = np.array(problem["x"]), np.array(problem["y"]), problem.get("powers")
        polynomial = powers and problem["intercept"]
        model = jr.fit_polynomial(x, y, powers[-1]) if polynomial else jr.fit_linear(x, y, problem["intercept"])
        design = x[:, None] ** np.array(powers) if powers else np.column_stack([np.ones(len(y)), x])
        figures = [
            digits(getattr(fitted, member), problem[key])
            for fitted in (model, jr.fit_basis(problem["columns"], x, y))
            for member, key in (("params", "certified_params"), ("stderr", "certified_sd"))
        ]
        print(
            f"{name:10}",
            *(f"{d:6.1f}" for d in [*figures, digits(np.linalg.lstsq(design, y)[0], problem["certified_params"])]),
        )


def scipy_digits(problem, x, y, start):
    def function(x, *params):
        columns = dict(zip(problem["variables"], np.atleast_2d(x.T), strict=True))
        return eval(problem["formula"], vars(np), columns | {f"b{i}": value for i, value in enumerate(params, 1)})

    try:
        with warnings.catch_warnings(action="ignore"):
            return digits(curve_fit(function, x, y, start)[0], problem["certified_params"])
    except RuntimeError:
        return 0.0


def nonlinear():
    print(f"\n{'nonlinear':10} params (start 1, 2) | stderr (1, 2) | curve_fit (1, 2) | no start: SSE ratio, seconds")
    ours, theirs, reached = [], [], 0
    for name, problem in nist("nonlinear").items():
        x, y = np.array(problem["x"]), np.array(problem["y"])
        y, starts = y if problem["response"] == "y" else np.log(y), [problem["start1"], problem["start2"]]
        models = [jr.fit(problem["formula"], x, y, start) for start in starts]
        ours += [digits(model.params, problem["certified_params"]) for model in models]
        theirs += [scipy_digits(problem, x, y, start) for start in starts]
        errors = [digits(model.stderr, problem["certified_sd"]) for model in models]
        blind, seconds = timed(lambda: jr.fit(problem["formula"], x, y))  # noqa: B023
        reached += blind.sse <= problem["certified_rss"] * (1 + 1e-6) + 1e-26
        print(
            f"{name:10}",
            *(f"{d:6.1f}" for d in ours[-2:] + errors + theirs[-2:]),
            f"{blind.sse / problem['certified_rss']:12.6f} {seconds:5.1f}",
        )
    print(
        f"6 digits or more: {sum(d >= 6 for d in ours)} of {len(ours)} (fewest {min(ours):.1f});",
        f"curve_fit {sum(d >= 6 for d in theirs)}",
    )
    print(f"certified SSE with no start: {reached} of {len(ours) // 2}")


if __name__ == "__main__":
    linear()
    nonlinear()
