"""A fixed budget on one core and on all: the speed-up, whether the results agree, and the share that is serial."""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np

# name: rows, variables, noise, law
CASES = {
    "curve": (500, 1, 0.02, lambda x: np.exp(-x / 2) * np.sin(3 * x) + x / (1 + x)),
    "surface": (200, 2, 0.05, lambda a, b: np.tanh(a - b) * b + 1 / (a + b**2)),
    "four variables": (500, 4, 0.05, lambda a, b, c, d: a * np.sin(b * c / 3) / (1 + d**2) + np.log(a + d)),
    "table": (5000, 10, 1.0, lambda a, b, c, d, e, *_: 4 * np.sin(a * b / 3) + 2 * (c - 2) ** 2 + d * np.sqrt(e)),
}


def run(name, budget):
    """In a new process, so that the time includes starting the workers."""
    import jaxregr as jr
    from jaxregr._search.agenda import Agenda

    rows, width, noise, law = CASES[name]
    rng, in_tasks, hear = np.random.default_rng(width), [], Agenda.hear
    X = rng.uniform(0.5, 4, (rows, width))

    def timed_hear(agenda):
        began, may_be_shared = time.perf_counter(), agenda._items[0].due > 0
        found = hear(agenda)
        in_tasks.append((time.perf_counter() - began) * may_be_shared)
        return found

    Agenda.hear, began = timed_hear, time.perf_counter()
    result = jr.search(X, law(*X.T) + noise * rng.normal(size=rows), budget=budget, progress=False)
    seconds = time.perf_counter() - began
    print(json.dumps([seconds, 1 - sum(in_tasks) / seconds, [model.formula for model in result.front]]))


def on_cores(cores, name, budget):
    words = [sys.executable, __file__, name, "--budget", str(budget), "--once"]
    return json.loads(subprocess.check_output(words, preexec_fn=lambda: os.sched_setaffinity(0, cores)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--budget", type=int, default=21_000, help="by default, that of a search with no options")
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    options, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    if options.once:
        return run(options.cases[0], options.budget)
    on_cores(cores, options.cases[0], 1)  # fills the disk cache
    print(f"{'':16}{'1 core':>8}{len(cores):>3} cores  speed-up  same  serial  limit on 16 cores")
    for name in options.cases:
        (alone, serial, front), (together, _, other) = (
            on_cores(some, name, options.budget) for some in (cores[:1], cores)
        )
        limit = 1 / (serial + (1 - serial) / 16)
        print(
            f"{name:16}{alone:8.1f}{together:9.1f}{alone / together:10.2f}"
            f"{front == other!s:>6}{serial:8.0%}{limit:8.1f}"
        )


if __name__ == "__main__":
    main()
