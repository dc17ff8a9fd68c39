"""Searches of 40 noisy rows, with and without the shapes and the range that the true law has."""

import argparse
import time
import zlib

import numpy as np
from harness import run_cases
from recovery import value_of

UP, DOWN = "increasing", "decreasing"
# name -> (law, ranges, shapes, y's range)
LAWS = {
    "saturation": ("3.1*tanh(0.7*x)", {"x": (0, 6)}, {"x": [UP, "concave"]}, (0, None)),
    "two_decays": ("4*exp(-2.1*x) + 1.5*exp(-0.2*x)", {"x": (0, 8)}, {"x": [DOWN, "convex"]}, (0, None)),
    "probit": ("0.5 + 0.5*x/sqrt(0.6 + x**2)", {"x": (-4, 4)}, {"x": UP}, (0, 1)),
    "staircase": ("x + 0.8*sin(x)", {"x": (0, 12)}, {"x": UP}, None),
    "softplus": ("log(1 + exp(2.2*x - 5))", {"x": (0, 5)}, {"x": [UP, "convex"]}, (0, None)),
    "valley": ("sqrt(0.4 + (x - 1.7)**2) + 0.2*x", {"x": (-2, 5)}, {"x": "convex"}, None),
    "survival": ("exp(-(x/3.2)**2.7)", {"x": (0, 7)}, {"x": DOWN}, (0, 1)),
    "co_limitation": ("5*a*b/(1 + a + b + a*b)", {"a": (0, 6), "b": (0, 6)}, {"a": UP, "b": UP}, (0, None)),
    "inhibition": (
        "4*s/(s + 0.7*(1 + 1.8*i))",
        {"s": (0, 8), "i": (0, 4)},
        {"s": [UP, "concave"], "i": DOWN},
        (0, None),
    ),
    "yield": (
        "(1 - exp(-0.6*t*c))/(1 + 0.3*w**2)",
        {"t": (0, 4), "c": (0.2, 2), "w": (0, 3)},
        {"t": UP, "c": UP, "w": DOWN},
        (0, 1),
    ),
}


def violation(values, names, shapes, ends):
    """The worst, in units of the values' size. `values` are on a grid, with an axis for each name."""
    found = [(sign * (end - values)).max() for sign, end in zip((1, -1), ends or (), strict=False) if end is not None]
    for name, words in shapes.items():
        for word in np.atleast_1d(words):
            order, sign = 1 + (word in ("convex", "concave")), 1 if word in (UP, "convex") else -1
            found.append((-sign * np.diff(values, order, axis=names.index(name))).max())
    return float(np.nan_to_num(max(found) / np.abs(values).max(), nan=np.inf))


def run(case):
    import jaxregr as jr

    name, seed = case.split()
    law, box, shapes, ends = LAWS[name]
    rng = np.random.default_rng([int(seed), zlib.crc32(name.encode())])
    X = {name: rng.uniform(*limits, 40) for name, limits in box.items()}
    y = (clean := value_of(law, X)) + 0.15 * clean.std() * rng.normal(size=40)
    steps = {1: 100_003, 2: 1001, 3: 101}[len(X)]
    grid = np.meshgrid(*(np.linspace(column.min(), column.max(), steps) for column in X.values()), indexing="ij")
    points, found = {name: axis.ravel() for name, axis in zip(X, grid, strict=True)}, {}
    truth = value_of(law, points)
    for label, known in {"free": {}, "told": {"shape": shapes, "y_range": ends}}.items():
        began = time.perf_counter()
        best = jr.search(X, y, progress=False, **known).best
        seconds, values = time.perf_counter() - began, best.predict(points)
        found[label] = {
            "error": float(np.sqrt(np.mean((values - truth) ** 2)) / truth.std()),
            "broken": violation(values.reshape(grid[0].shape), list(X), shapes, ends) > 1e-12,
            "seconds": seconds,
            "best": best.formula,
        }
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    results = run_cases("shapes", run, [f"{name} {seed}" for seed in options.seeds for name in LAWS], options.fresh)
    for label in ("free", "told"):
        errors, broken, seconds = ([r[label][key] for r in results.values()] for key in ("error", "broken", "seconds"))
        print(
            f"{label}: {sum(broken)} of {len(broken)} break a limit; mean error {np.mean(errors):.4f} of y's spread;",
            end=" ",
        )
        print(f"median {np.median(seconds):.1f} s, longest {max(seconds):.1f} s")
    ratios = np.array([r["told"]["error"] / r["free"]["error"] for r in results.values()])
    print(f"Told, the error is over 2% lower in {sum(ratios < 0.98)} and over 2% higher in {sum(ratios > 1.02)}")


if __name__ == "__main__":
    main()
