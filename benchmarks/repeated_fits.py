"""Memory over 2,000 fits with users' functions, which are new objects each time. Linux only."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import run_cases


def usage():
    """Memory maps, and resident megabytes."""
    return len(Path("/proc/self/maps").read_text().splitlines()), int(
        Path("/proc/self/statm").read_text().split()[1]
    ) // 256


def run(count, case):
    import jax.numpy as jnp
    from jax.scipy.special import erf

    import jaxregr as jr

    x, rng = np.linspace(0, 3, 100), np.random.default_rng(0)

    def step(p, x):
        return p[0] * erf(p[1] * x)

    fits = {
        "fit, one function with erf": lambda y, c: jr.fit(step, x, y, [1, 1]),
        "fit, a fresh function": lambda y, c: jr.fit(lambda p, x: p[0] * jnp.cbrt(c + p[1] * x), x, y, [1, 1]),
        "solve_nonlinear, a fresh lambda": lambda y, c: jr.solve_nonlinear(
            lambda p, x: c * step(p, x), jnp.ones(2), x, y
        ),
        "fit, a fresh loss": lambda y, c: jr.fit("a*tanh(b*x)", x, y, [1, 1], loss=lambda y, p: c * (y - p) ** 2),
    }
    kind, changes = case.removesuffix(", which changes"), case.endswith("changes")
    began, seen = time.perf_counter(), []
    for i in range(1, count + 1):
        fits[kind](np.sqrt(1 + x) + 0.01 * rng.normal(size=100), 1 + changes * i / 1e4)
        seen += [usage()] * (i in (count // 10, count // 2, count))
    return {"usage": seen, "milliseconds": 1e3 * (time.perf_counter() - began) / count}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--changing", action="store_true", help="each function has another constant, and so compiles")
    options = parser.parse_args()
    kinds = ["fit, a fresh function", "solve_nonlinear, a fresh lambda", "fit, a fresh loss"]
    cases = [f"{kind}, which changes" for kind in kinds] if options.changing else ["fit, one function with erf", *kinds]
    print("(memory maps, megabytes) after a tenth, a half and all of the fits")
    for case, result in run_cases("repeated_fits", partial(run, options.count), cases, fresh=True).items():
        print(f"{case:48} {result['usage']}  {result['milliseconds']:.1f} ms each")
