"""An exhaustive search from a cold start: the time includes importing, enumerating and compiling."""

import argparse
import resource
import time

from harness import data_file, pin

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", choices=["chronometers", "nikuradse"])
parser.add_argument("size", type=int)
parser.add_argument("--primitives", default="arithmetic")
parser.add_argument("--cores", type=int, help="default: all")
parser.add_argument("--again", action="store_true", help="time a second call too")
options = parser.parse_args()
pin(options.cores)
began = time.perf_counter()

import jax  # noqa: E402
import numpy as np  # noqa: E402

import jaxregr as jr  # noqa: E402

if options.data == "chronometers":
    z, y, sigma = np.loadtxt(data_file("real/cosmic_chronometers.csv"), delimiter=",", skiprows=1).T
    x, settings = 1 + z, {"sigma": sigma, "outer": "sqrt"}
else:
    (x, y), settings = np.loadtxt(data_file("real/nikuradse_2.csv"), delimiter=",", skiprows=1).T, {}

for call in ["cold", "second call"][: 1 + options.again]:
    result = jr.search(x, y, options.primitives, options.size, **settings)
    seconds, began = time.perf_counter() - began, time.perf_counter()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    distinct = sum(size.distinct for size in result.coverage)
    print(
        f"{call}: {seconds:.1f} s on {jax.default_backend()},",
        f"{distinct:,} distinct trees, {memory:.2f} GB of host memory",
    )
print(f"best: {result.best!r}, description length {result.best.description_length:.2f}")
print(f"least mean squared error: {result.front[-1].sse / len(y):.7f}, by {result.front[-1]!r}")
print("dry run:", jr.dry_run(x, options.primitives, options.size))
