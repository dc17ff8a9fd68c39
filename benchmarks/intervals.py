"""How often 95% intervals cover, for each kind of noise: when `loss` names it, and when it is inferred."""

import argparse
import warnings

import numpy as np
from harness import run_cases

CURVE, LOGISTIC = ("a*exp(b*x)", [10, 1]), ("1/(1 + exp(a - b*x))", [2, 1.5])
# name: the law, y from its mean, and the options that name the noise
KINDS = {
    "constant": (CURVE, lambda rng, mean: rng.normal(mean, 5), {"loss": "squared"}),
    "growing": (CURVE, lambda rng, mean: rng.normal(mean, np.hypot(1, 0.05 * mean)), None),
    "shrinking": (CURVE, lambda rng, mean: rng.normal(mean, 300 / mean), None),
    "log-normal": (CURVE, lambda rng, mean: mean * rng.lognormal(0, 0.5, len(mean)), {"loss": "log"}),
    "heavy tails": (CURVE, lambda rng, mean: mean + 2 * rng.standard_t(3, len(mean)), {"loss": "student"}),
    "5% wild": (
        CURVE,
        lambda rng, mean: rng.normal(mean, np.where(rng.random(len(mean)) < 0.05, 150, 2)),
        {"loss": "huber"},
    ),
    "counts": (CURVE, lambda rng, mean: rng.poisson(mean), {"loss": "poisson"}),
    "overdispersed": (CURVE, lambda rng, mean: rng.negative_binomial(3, 3 / (3 + mean)), None),
    "40 trials": (LOGISTIC, lambda rng, mean: rng.binomial(40, mean) / 40, {"loss": "binomial", "trials": 40}),
    "outcomes": (LOGISTIC, lambda rng, mean: rng.binomial(1, mean), {"loss": "binomial"}),
}
DRAWS = 500


def run(case):
    import jaxregr as jr

    kind, rows, way = case.split("/")
    (formula, truth), draw, named = KINDS[kind]
    options = named if way == "named" else (named or {}) | {"loss": "auto"}
    rng, x = np.random.default_rng(int(rows)), np.linspace(0.1, 3, int(rows))
    mean, of_params, of_rows = jr.fit(formula, x, x, truth, fixed=["a", "b"]).fitted, [], []
    for _ in range(DRAWS):
        with warnings.catch_warnings(action="ignore"):
            model = jr.fit(formula, x, draw(rng, mean), truth, **options)
        (low, high), (lower, upper), new = model.param_intervals(), model.prediction_interval(x), draw(rng, mean)
        of_params.append((low <= truth) & (truth <= high))
        of_rows.append((lower <= new) & (new <= upper))
    return [np.mean(of_params), np.mean(of_rows)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true")
    ways = {kind: ["named", "inferred"] if named else ["inferred"] for kind, (*_, named) in KINDS.items()}
    cases = [f"{kind}/{rows}/{way}" for kind in KINDS for way in ways[kind] for rows in (50, 300)]
    for case, (params, rows) in run_cases("intervals", run, cases, parser.parse_args().fresh).items():
        print(f"{case:30} parameters {params:.1%}  new rows {rows:.1%}")
