"""Whether the default search invents structure: pure noise should give a constant, and a noisy line the line."""

import argparse
from functools import partial

import numpy as np
from harness import run_cases


def sample(case):
    kind, seed = case.split()
    rng = np.random.default_rng(int(seed))
    x = rng.uniform(rng.uniform(-5, 1), rng.uniform(2, 10), rng.choice([30, 100, 500]))
    slope = rng.choice([-1, 1]) * rng.uniform(0.5, 3) * (kind == "line")
    return x, slope * x + rng.normal(0, 3) + rng.uniform(0.1, 1) * rng.normal(size=len(x))


def is_right(model, case, x):
    """The right model is a polynomial of exactly the true degree."""
    steps = np.diff(model.predict(np.linspace(x.min(), x.max(), 50)))
    return bool(np.ptp(steps) < 1e-9 and (abs(steps[0]) > 1e-9) == case.startswith("line"))


def run(time_limit, case):
    import jaxregr as jr

    x, y = sample(case)
    best = jr.search(x, y, time_limit=time_limit, progress=False).best
    return {"right": is_right(best, case, x), "best": f"{len(x)} rows: {best!r}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--time-limit", type=float, default=30)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    for kind in ("noise", "line"):
        cases = [f"{kind} {seed}" for seed in range(options.draws)]
        results = run_cases(
            f"false_laws_{options.time_limit:g}s", partial(run, options.time_limit), cases, options.fresh
        )
        print(
            *(f"{case}, {result['best']}\n" for case, result in results.items() if not result["right"]), sep="", end=""
        )
        print(f"{kind}: {sum(result['right'] for result in results.values())} of {len(cases)} right")
