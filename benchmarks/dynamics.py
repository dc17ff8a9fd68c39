"""ODEBench: each system is found from one trajectory with 3% noise, and simulated from that start and from another."""

import argparse
import json
import time
import warnings
from functools import partial

import numpy as np
from harness import data_file, run_cases
from recovery import NUMPY

NOISE = 0.03


def systems():
    return {str(system["id"]): system for system in json.loads(data_file("odes.json").read_text())}


def integrated(formulas, start, t):
    """By SciPy, for the truth and for every method alike. NaN if it fails."""
    from scipy.integrate import solve_ivp

    code, calls = compile(f"[{', '.join(formulas)}]", "<system>", "eval"), iter(range(400_000))
    names = [f"x{i + 1}" for i in range(len(start))]

    def rates(_, x):
        next(calls)
        return eval(code, NUMPY, dict(zip(names, x, strict=True)))  # formulas from the data folder or a method

    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            found = solve_ivp(rates, t[[0, -1]], np.array(start, float), "LSODA", t, rtol=1e-9, atol=1e-11)
        except StopIteration, ValueError:
            found = None
    return found.y.T if found and found.success else np.full((len(t), len(start)), np.nan)


def r_squared(formulas, system, which, t):
    """Weighted by each variable's variance."""
    truth, found = (integrated(some, system["initial_conditions"][which], t) for some in (system["rhs"], formulas))
    with np.errstate(all="ignore"):
        return float(
            np.nan_to_num(1 - np.sum((found - truth) ** 2) / np.sum((truth - truth.mean(axis=0)) ** 2), nan=-1e9)
        )


def by_jaxregr(t, states, seconds):
    import jaxregr as jr

    columns = {f"x{i + 1}": column for i, column in enumerate(states.T)}
    return jr.find_dynamics(t, columns, seconds or None, progress=False).formulas


def by_pysindy(t, states, seconds):
    """The weak form, over a grid of libraries and thresholds. The best by BIC of its simulation is taken."""
    import pysindy as ps

    names, found, began = [f"x{i + 1}" for i in range(states.shape[1])], [], time.perf_counter()
    for degree, waves in ((1, False), (2, False), (3, False), (1, True), (2, True)):
        library = ps.PolynomialLibrary(degree) + ps.FourierLibrary() if waves else ps.PolynomialLibrary(degree)
        np.random.seed(0)
        weak = ps.WeakPDELibrary(function_library=library, spatiotemporal_grid=t, K=200)
        for threshold in (0.003, 0.02, 0.1, 0.4):
            with warnings.catch_warnings(action="ignore"):
                model = ps.SINDy(ps.STLSQ(threshold, alpha=1e-8), weak).fit(states, t, feature_names=names)
            terms = [term.replace("^", "**").replace(" ", "*") for term in model.get_feature_names()]
            rows = model.coefficients().tolist()
            formulas = [
                " + ".join(["0", *(f"{w!r}*{term}" for w, term in zip(row, terms, strict=True) if w)]) for row in rows
            ]
            with np.errstate(all="ignore"):
                misfit = np.log(np.mean((integrated(formulas, states[0], t) - states) ** 2))
            found.append(
                (np.nan_to_num(states.size * misfit, nan=1e99) + np.count_nonzero(rows) * np.log(states.size), formulas)
            )
            if seconds and time.perf_counter() - began > seconds:
                return min(found)[1]
    return min(found)[1]


def measured(system, rows, seed):
    t, rng = np.linspace(*system["t_span"], rows), np.random.default_rng([seed, system["id"]])
    truth = integrated(system["rhs"], system["initial_conditions"][0], t)
    return t, truth * (1 + NOISE * rng.normal(size=truth.shape))


def run(options, name):
    system = systems()[name]
    t, states = measured(system, options.rows, options.seed)
    began = time.perf_counter()
    formulas = {"jaxregr": by_jaxregr, "pysindy": by_pysindy}[options.method](t, states, options.time_limit)
    seconds = time.perf_counter() - began
    return {"r2": [r_squared(formulas, system, which, t) for which in (0, 1)], "seconds": seconds, "found": formulas}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", help="numbers, or odd for those used in development, or even")
    parser.add_argument("--method", choices=["jaxregr", "pysindy"], default="jaxregr")
    parser.add_argument("--time-limit", type=float, default=30, help="0 for none")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    half = {name: ["even", "odd"][int(name) % 2] for name in systems()}
    chosen = [name for name in half if not options.systems or {name, half[name]} & set(options.systems)]
    label = f"dynamics_{options.method}_{options.time_limit:g}_{options.rows}_{options.seed}"
    results = run_cases(label, partial(run, options), chosen, options.fresh)
    for name, result in results.items():
        if min(result["r2"]) <= 0.9 and options.method == "jaxregr":
            print(
                f"{name}: R² {result['r2'][0]:.3g} and {result['r2'][1]:.3g}",
                systems()[name]["rhs"],
                result["found"],
                sep="\n    ",
            )
    for kind in sorted({half[name] for name in results}):
        some = [result for name, result in results.items() if half[name] == kind]
        counts, seconds = (
            np.sum([np.array(result["r2"]) > 0.9 for result in some], axis=0),
            [r["seconds"] for r in some],
        )
        print(
            f"{kind}: of {len(some)}, R² > 0.9 on {counts[0]} from the first start and {counts[1]} from the other;",
            end=" ",
        )
        print(f"median {np.median(seconds):.1f} s, longest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
