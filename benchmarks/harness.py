"""What the benchmarks share: reference data, peers' drivers, timing and resumable runs."""

import importlib
import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

RESULTS = Path(__file__).parent / "results"
os.environ.setdefault("JAXREGR_CACHE", "")  # a cold start compiles, and enumerates


def folder(variable):
    if variable not in os.environ:
        sys.exit(f"Set {variable}: see docs/benchmarks.md")
    return Path(os.environ[variable])


def data_file(name):
    return folder("JAXREGR_DATA") / name


def nist(kind):
    return {problem["name"]: problem for problem in json.loads(data_file(f"nist/{kind}.json").read_text())}


def peer(name):
    sys.path.append(str(folder("JAXREGR_PEERS")))
    return importlib.import_module(name)


def pin(cores):
    """Call before importing JAX or NumPy, which size their thread pools on import."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def timed(function, repeats=1):
    """The function's result and its median time."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - began)
    return result, sorted(times)[len(times) // 2]


def _on_a_free_core(free_cores, function, case):
    core = free_cores.get()
    os.sched_setaffinity(0, core)
    try:
        return function(case)
    finally:
        free_cores.put(core)


def run_cases(name, function, cases, fresh=False, whole_machine=False):
    """{case: function(case)}, each in a new process on a core of its own. Finished cases are kept for next time."""
    RESULTS.mkdir(exist_ok=True)
    log = RESULTS / f"{name}.jsonl"
    done = dict(map(json.loads, log.read_text().splitlines())) if log.exists() else {}
    pending = [case for case in cases if fresh or case not in done]
    context, available = multiprocessing.get_context("spawn"), os.sched_getaffinity(0)
    cores = [available] if whole_machine else [{core} for core in available]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with context.Manager() as manager, ProcessPoolExecutor(len(cores), context, max_tasks_per_child=1) as executor:
        free_cores = manager.Queue()
        for core in cores:
            free_cores.put(core)
        futures = {executor.submit(_on_a_free_core, free_cores, function, case): case for case in pending}
        for future in as_completed(futures):
            done[futures[future]] = future.result()
            with log.open("a") as file:
                print(json.dumps([futures[future], future.result()]), file=file)
    return {case: done[case] for case in cases}
