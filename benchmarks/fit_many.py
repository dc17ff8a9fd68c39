"""`fit_many` against Operon's fitter: one core, the same random trees and starts, at most 20 iterations.

Each side parses each formula once, inside the timing. Losses are both measured by NumPy in float64.
"""

import argparse

from harness import peer, pin, timed

pin(1)

import numpy as np  # noqa: E402

import jaxregr as jr  # noqa: E402


def operon_fits(driver, items, starts, x, y):
    fitter, found = driver.Operon(x, y, max_iter=20), []
    for item, values in zip(items, starts, strict=True):
        tree, order = fitter.parse(item["expr"], item["init"])
        fits = []
        for start in values[:, order].astype(np.float32, order="C"):
            tree.SetCoefficients(start)
            fits.append(fitter.optimize(fitter.rng, tree))
        found.append((order, fits))
    return found


def operon_losses(driver, items, found, x, y):
    losses = [
        [
            np.sum((driver.evaluate(item["expr"], np.array(tree.GetCoefficients())[np.argsort(order)], x) - y) ** 2)
            for tree, _ in fits
        ]
        for item, (order, fits) in zip(items, found, strict=True)
    ]
    return np.nan_to_num(losses, nan=np.inf).min(axis=1)


def compare(driver, items, rows, n_starts, seed):
    rng, (x, y) = np.random.default_rng(seed), driver.make_data(rows)
    starts = [np.vstack([item["init"], rng.uniform(0.5, 1.5, (n_starts - 1, len(item["init"])))]) for item in items]
    named = [{f"c{i}": column for i, column in enumerate(values.T)} for values in starts]

    def ours():
        return jr.fit_many([item["expr"] for item in items], x, y, start=named, max_iter=20)

    fits, first = timed(ours)
    # Interleaved, so that a noisy neighbour slows both sides alike.
    pairs = [(timed(ours), timed(lambda: operon_fits(driver, items, starts, x, y))) for _ in range(3)]
    our_time, their_time = np.median([[a[1], b[1]] for a, b in pairs], axis=0)
    with np.errstate(all="ignore"):
        ratio = np.array([model.sse for model in fits]) / operon_losses(driver, items, pairs[0][1][0], x, y)
    count = len(items) * n_starts
    print(
        f"{rows:5} rows, {n_starts} start(s): {count / our_time:8,.0f} fits/s against {count / their_time:7,.0f}:",
        f"{their_time / our_time:4.1f}x; first call {first:.2f} s;",
        f"loss over 1% better on {np.sum(ratio < 0.99)}, worse on {np.sum(~(ratio <= 1.01))};",
        f"over 0.01%: {np.sum(ratio < 0.9999)} and {np.sum(~(ratio <= 1.0001))}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[32, 45, 300, 4000])
    parser.add_argument("--starts", type=int, nargs="+", default=[8, 1])
    parser.add_argument("--seed", type=int, default=7)
    options, driver = parser.parse_args(), peer("operon_fit")
    items = driver.random_trees(1500, options.seed)
    for n_starts in options.starts:
        for rows in options.rows:
            compare(driver, items, rows, n_starts, options.seed)


if __name__ == "__main__":
    main()
