"""How many known laws the default search recovers from 500 rows, one core each.

A law is recovered when `best`, with its non-integer constants refitted to noiseless data, is exact to 1e-6 over a
range 10% wider than the training range, and has at most twice the true formula's nodes plus 6.
"""

import argparse
import ast
import csv
import time
import zlib
from functools import partial

import numpy as np
from harness import data_file, run_cases
from laws import SUITES

ROWS = 500
VARIED = ("noise", "relative", "wild", "tell", "units", "rows", "irrelevant", "time_limit", "budget", "seed")
NUMPY = vars(np) | {
    "__builtins__": {},
    "harmonic": lambda n: np.cumsum(1 / np.arange(1, 200))[np.rint(n).astype(int) - 1],
}


def ranges_in(row):
    """(low, high), and in srsd.csv also how values are drawn and their sign."""
    if "ranges" in row:
        return {f"x{i}": tuple(map(float, text.split(":"))) for i, text in enumerate(row["ranges"].split(), 1)}
    cells = enumerate((text.split(":") for text in row["sampling"].split()), 1)
    return {f"x{i}": (float(low), float(high), kind, sign) for i, (kind, low, high, sign) in cells}


def suite(name):
    if name in SUITES:
        return SUITES[name]
    if name in ("densities", "srsd"):
        with data_file(f"{name}.csv").open() as file:
            rows = enumerate(csv.DictReader(file), 1)  # some densities share a name
            return {row["name"] + f" {i}" * (name == "densities"): (row["formula"], ranges_in(row)) for i, row in rows}
    with data_file("classic.csv" if name == "classic" else "feynman.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.get("set") in (None, {"feynman": "main"}.get(name, name))]
    ranges = [zip(*(map(float, row[end].split()) for end in ("low", "high")), strict=True) for row in rows]
    return {
        row["name"]: (row["formula"], dict(zip(row["variables"].split(), box, strict=True)))
        for row, box in zip(rows, ranges, strict=True)
    }


def feynman_units(name):
    with data_file("feynman_units.csv").open() as file:
        bases = "m", "s", "kg", "K", "A"  # the table's five are independent, so an ampere stands for its volt
        rows = list(csv.reader(file))[1:]
    units = {row[0]: "*".join(f"{base}**{power}" for base, power in zip(bases, row[2:], strict=True)) for row in rows}
    with data_file("feynman.csv").open() as file:
        law = next(row for row in csv.DictReader(file) if row["name"] == name)
    return {"x_units": [units[variable] for variable in law["variables"].split()], "y_units": units[law["output"]]}


def node_count(formula):
    kinds = ast.Constant, ast.BinOp, ast.Name
    nodes = list(ast.walk(ast.parse(formula, mode="eval")))
    signs = sum(isinstance(node, ast.UnaryOp) and not isinstance(node.operand, ast.Constant) for node in nodes)
    return signs + sum(isinstance(node, kinds) for node in nodes)


def value_of(code, names):
    with np.errstate(all="ignore"):
        return eval(code, NUMPY, names) + 0 * next(iter(names.values()))  # formulas from this folder or from jaxregr


def sample(box, rng, margin=0.0, rows=ROWS):
    """A margin never crosses zero, where many laws end."""

    def drawn(low, high, kind="uniform", sign="+"):
        if kind == "uniform":
            wider = low - margin * (high - low), high + margin * (high - low)
            values = rng.uniform(max(wider[0], low / 2) if low >= 0 else wider[0], wider[1], rows)
        elif kind == "log":
            values = low * (high / low) ** rng.uniform(-margin, 1 + margin, rows)
        else:
            values = rng.integers(low, high + 1, rows) * 1.0
        return values * (rng.choice([-1, 1], rows) if sign == "+-" else -1 if sign == "-" else 1)

    return {name: drawn(*spec) for name, spec in box.items()}


def is_recovered(found, law, box, rng):
    from scipy.optimize import least_squares

    starts = []

    class Free(ast.NodeTransformer):
        def visit_Constant(self, node):
            if float(node.value).is_integer():
                return node
            starts.append(node.value)
            return ast.parse(f"_free[{len(starts) - 1}]", mode="eval").body

    code = compile(ast.fix_missing_locations(Free().visit(ast.parse(found, mode="eval"))), "<formula>", "eval")

    def errors(factors, X):
        truth = value_of(law, X)
        defined = np.isfinite(truth)
        error = (value_of(code, X | {"_free": factors * starts}) - truth)[defined]
        return np.nan_to_num(error / np.sqrt(np.mean(truth[defined] ** 2)), nan=1e3, posinf=1e3, neginf=1e3)

    factors = np.ones(len(starts))
    if starts:
        factors = least_squares(errors, factors, args=(sample(box, rng),), method="lm", xtol=1e-15, ftol=1e-15).x
    error = np.sqrt(np.mean(errors(factors, sample(box, rng, margin=0.05)) ** 2))
    return bool(error < 1e-6 and node_count(found) <= 2 * node_count(law) + 6)


def run(options, name):
    import jaxregr as jr

    law, box = suite(options.suite)[name]
    box = box | {f"unused{i}": (1, 5) for i in range(options.irrelevant)}
    rng = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
    rows = options.rows or ROWS
    X = sample(box, rng, rows=rows)
    while options.suite == "srsd" and (again := ~(np.abs(np.log(np.abs(value_of(law, X)) + 1e-99)) < 87.3)).any():
        X = {
            name: np.where(again, new, X[name]) for name, new in sample(box, rng, rows=rows).items()
        }  # as its authors do
    y = value_of(law, X)
    spread = y.std()
    sigma = np.hypot(options.noise * spread, options.relative * y)
    y = y + sigma * rng.normal(size=rows) + 3 * spread * rng.normal(size=rows) * (rng.random(rows) < options.wild)
    began = time.perf_counter()
    effort = {"time_limit": options.time_limit or None, "budget": options.budget} | (
        feynman_units(name) if options.units else {}
    )
    result = jr.search(X, y, sigma=sigma if options.tell else None, progress=False, **effort)
    seconds = time.perf_counter() - began
    return {
        "recovered": is_recovered(result.best.formula, law, box, rng),
        "exact": bool(result.best.sse < 1e-24 * np.sum(y**2)),
        "seconds": seconds,
        "best": repr(result.best),
        "noise": getattr(result.best, "noise", ""),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*SUITES, "feynman", "bonus", "classic", "densities", "srsd"])
    parser.add_argument("laws", nargs="*")
    parser.add_argument("--noise", type=float, default=0, help="as a share of y's standard deviation")
    parser.add_argument("--relative", type=float, default=0, help="noise as a share of each y")
    parser.add_argument("--wild", type=float, default=0, help="the share of rows that are off by 3 times y's deviation")
    parser.add_argument("--tell", action="store_true", help="pass the true sigma")
    parser.add_argument("--units", action="store_true", help="pass the units of a Feynman formula")
    parser.add_argument("--rows", type=int, help=f"default: {ROWS}")
    parser.add_argument("--irrelevant", type=int, default=0, help="columns to add that do not matter")
    parser.add_argument("--time-limit", type=float, default=30, help="0 for a search with no options")
    parser.add_argument("--budget", type=int, help="work that is spent even when only noise is left")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fresh", action="store_true", help="run finished laws again")
    parser.add_argument("--whole-machine", action="store_true", help="one law at a time, as a GPU needs")
    options = parser.parse_args()
    laws = suite(options.suite)
    label = "_".join(
        [options.suite, *(f"{name}{getattr(options, name):g}" for name in VARIED if getattr(options, name))]
    )
    results = run_cases(label, partial(run, options), options.laws or list(laws), options.fresh, options.whole_machine)
    for name, result in results.items():
        if not result["recovered"]:
            print(f"missed {name}: {laws[name][0]}", result["best"], result["noise"], sep="\n    ")
    seconds = [result["seconds"] for result in results.values()]
    print(f"{label}: {sum(r['recovered'] for r in results.values())} of {len(results)} recovered;", end=" ")
    exact = sum(r["recovered"] and r.get("exact", False) for r in results.values())
    print(
        f"{exact} of those to the last digits; " * bool(exact)
        + f"median {np.median(seconds):.1f} s, longest {max(seconds):.1f} s"
    )


if __name__ == "__main__":
    main()
