"""The fitter's throughput: random trees of 5 operators and 3 parameters, 32 rows, float32, up to 20 iterations.

The time includes packing on the host. Fits stop when they converge, so the mean number of iterations is given too.
"""

import jax
import numpy as np
from harness import timed

from jaxregr._core.parser import parse
from jaxregr._core.programs import encode
from jaxregr._fitting.draws import draws_for
from jaxregr._fitting.engine import Effort, Fitter

UNARY = ["exp({})", "log({})", "sin({})", "sqrt({})", "1/({})"]
BINARY = ["({}) + ({})", "({}) - ({})", "({})*({})", "({})/({})", "({})**({})"]


def random_formula(rng):
    def grow(operators):
        if operators == 0:
            return "@"
        if rng.random() < 0.3:
            return rng.choice(UNARY).format(grow(operators - 1))
        left = rng.integers(operators)
        return rng.choice(BINARY).format(grow(left), grow(operators - 1 - left))

    while (text := grow(5)).count("@") < 4:
        pass
    return text.replace("@", "{}").format(*rng.permutation(["a", "b", "c"] + ["x"] * (text.count("@") - 3)))


rng, x = np.random.default_rng(0), np.linspace(0.2, 3, 32)
pool = encode([parse(random_formula(rng), ["x"]) for _ in range(500)])
programs = pool.take(np.arange(8192 if jax.default_backend() == "cpu" else 2**17) % pool.size)
jobs = draws_for(programs, 16, 0).jobs()
jobs = jobs._replace(start=rng.uniform(0.5, 1.5, jobs.start.shape))
fitter, effort = Fitter(x[None], 2 * np.exp(-0.7 * x) + 0.3 * x), Effort(20, 0, np.float32)
for _ in range(1 if jax.default_backend() == "cpu" else 10):  # a GPU joins once it has compiled
    fitter.fit(programs, effort, jobs)
solution, seconds = timed(lambda: fitter.fit(programs, effort, jobs), 5)
print(
    f"{jax.devices()[0].device_kind}: {len(jobs.owner) / seconds:.3g} fits/s,",
    f"{solution.iterations.mean():.1f} iterations each",
)
