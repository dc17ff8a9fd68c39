"""Time and peak memory of a search as rows, variables and trees each grow tenfold or more, after warm-up."""

import resource
import subprocess
import sys

import numpy as np
from harness import timed

# rows, variables, max_size (0 for the default search with a fixed budget)
CASES = [
    (10_000, 1, 5),
    (100_000, 1, 5),
    (1_000_000, 1, 5),
    (1000, 1, 6),
    (1000, 1, 7),
    (1000, 3, 0),
    (1000, 30, 0),
    (1_000_000, 3, 0),
]

if len(sys.argv) == 1:
    for case in CASES:
        subprocess.run([sys.executable, __file__, *map(str, case)], check=True)
else:
    import jaxregr as jr

    rows, variables, size = map(int, sys.argv[1:])
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (rows, variables))
    y = np.exp(-X[:, 0]) * X[:, -1] + 0.01 * rng.normal(size=rows)
    jr.search(X[:100], y[:100], max_size=2)
    result, seconds = timed(lambda: jr.search(X, y, **({"max_size": size} if size else {"budget": 5000})))
    memory, trees = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        sum(size.distinct for size in result.coverage),
    )
    print(
        f"{rows:9,} rows, {variables:2} variables, max_size {size or None}:",
        f"{trees:6,} trees, {seconds:5.1f} s, {memory:.2f} GB",
    )
