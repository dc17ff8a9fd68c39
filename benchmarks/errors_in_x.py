"""Fits with errors on both axes and intrinsic scatter: two published relations, and the bias in simulation."""

import argparse

import numpy as np
from harness import data_file, run_cases
from recovery import value_of

# name -> (formula, true parameters, a draw of the true x, the errors of x)
CASES = {
    "line, Gaussian x": ("a*x + b", {"a": 2.0, "b": 1.0}, lambda rng, n: rng.normal(0, 1, n), 0.6),
    "line, uniform x": ("a*x + b", {"a": 2.0, "b": 1.0}, lambda rng, n: rng.uniform(0, 4, n), 0.6),
    "line, skewed x": ("a*x + b", {"a": 2.0, "b": 1.0}, lambda rng, n: rng.exponential(1, n), 0.5),
    "decay, uniform x": ("b*exp(-a*x)", {"a": 0.5, "b": 8.0}, lambda rng, n: rng.uniform(0, 5, n), 0.3),
    "wave, Gaussian x": ("a*sin(b*x)", {"a": 3.0, "b": 1.2}, lambda rng, n: rng.normal(0, 1.5, n), 0.25),
}
ROWS, DRAWS, SCATTER = 300, 100, 0.3


def simulate(name):
    import jaxregr as jr

    formula, truth, draw, error = CASES[name]
    rng, found = np.random.default_rng(0), []
    for _ in range(DRAWS):
        x, sigma_x, sigma = draw(rng, ROWS), error * rng.uniform(0.5, 1.5, ROWS), rng.uniform(0.1, 0.4, ROWS)
        y = value_of(formula, {"x": x} | truth) + np.hypot(sigma, SCATTER) * rng.normal(size=ROWS)
        x = x + sigma_x * rng.normal(size=ROWS)
        plain = jr.fit(formula, x, y, truth, sigma=sigma)
        full = jr.fit(formula, x, y, truth, sigma=sigma, sigma_x=sigma_x, scatter=True)
        i = full.param_names.index("a")
        found.append([plain.params[i] / truth["a"] - 1, full.params[i] / truth["a"] - 1, full.stderr[i] / truth["a"]])
    plain, full, errors = np.array(found).T
    return [plain.mean(), full.mean(), full.std() / DRAWS**0.5, float(np.mean(np.abs(full) < 1.96 * errors))]


def main():
    import jaxregr as jr

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    for name in ("clusters", "baryonic_tully_fisher"):
        x, y, sigma_x, sigma = np.loadtxt(data_file(f"real/{name}.csv"), delimiter=",", skiprows=1).T
        line = jr.fit_linear(x, y, sigma=sigma, sigma_x=sigma_x, scatter=True)
        print(f"{name}: slope {line.params[1]:.4f} ± {line.stderr[1]:.3f}, scatter {line.scatter:.3f}")
    for name, (plain, bias, error, covered) in run_cases("errors_in_x", simulate, list(CASES), options.fresh).items():
        print(f"{name}: bias {bias:+.2%} ± {error:.2%} (least squares {plain:+.1%}); 95% intervals cover {covered:.0%}")


if __name__ == "__main__":
    main()
