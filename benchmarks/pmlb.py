"""Held-out R² on SRBench's black-box tables, beside Operon's published median: 30 s on one core, a quarter held out."""

import argparse
import csv
import gzip
import time
from functools import partial

import numpy as np
from harness import data_file, run_cases

SMALL, SPLITS = 1000, 3  # tables with fewer rows get this many splits


def run(loss, case):
    import jaxregr as jr

    name, seed = case.split()
    with gzip.open(data_file(f"pmlb/{name}.tsv.gz"), "rt") as file:
        target, table = next(file).split().index("target"), np.loadtxt(file)
    held, train = np.split(np.random.default_rng(int(seed)).permutation(table), [len(table) // 4])
    began = time.perf_counter()
    result = jr.search(np.delete(train, target, 1), train[:, target], loss=loss, time_limit=30, progress=False)
    best, seconds = result.best, time.perf_counter() - began
    errors = best.predict(np.delete(held, target, 1)) - held[:, target]
    return {
        "r2": float(np.nan_to_num(1 - np.mean(errors**2) / held[:, target].var(), nan=-np.inf)),
        "nodes": best.complexity,
        "seconds": seconds,
        "best": [repr(best), best.noise, result.stopped],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--loss", default="auto")
    parser.add_argument("--splits", type=int, default=SPLITS)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    with data_file("pmlb/index.csv").open() as file:
        index = {row["name"]: row for row in csv.DictReader(file) if row["name"] in (options.sets or [row["name"]])}
    cases = {
        name: [f"{name} {seed}" for seed in range(options.splits if int(row["rows"]) < SMALL else 1)]
        for name, row in index.items()
    }
    results = run_cases(f"pmlb_{options.loss}", partial(run, options.loss), sum(cases.values(), []), options.fresh)
    print(f"{'':34}{'R²':>7}{'Operon':>8}{'nodes':>7}{'Operon':>8}{'seconds':>9}")
    close = smaller = 0
    for name, row in index.items():
        r2, nodes, seconds = (
            np.mean([results[case][key] for case in cases[name]]) for key in ("r2", "nodes", "seconds")
        )
        their_r2, their_nodes = float(row["operon_r2"]), float(row["operon_size"])
        close, smaller = close + (r2 >= their_r2 - 0.01), smaller + (nodes < their_nodes)
        print(f"{name:34}{r2:7.3f}{their_r2:8.3f}{nodes:7.0f}{their_nodes:8.0f}{seconds:9.1f}")
    print(f"of {len(index)}: within 0.01 or better on {close}, and smaller on {smaller}")


if __name__ == "__main__":
    main()
