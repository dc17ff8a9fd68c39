"""What a GPU would be asked to do, on a machine that has none. It exits with 1 if a figure misses its limit.

Real searches run beside a stand-in for the device, which gets its results from the CPU's kernel but is scheduled as
if its calls took no time. The kernels that it was sent are then compiled for real cards. None of this is a GPU's speed.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from unittest.mock import patch

from offline_cuda import CARDS, bytes_per_iteration, device_for

# isort: split
import jax
import numpy as np

import jaxregr as jr
from jaxregr._core.devices import cpu_device
from jaxregr._core.primitives import resolve_primitives
from jaxregr._fitting import compilation, engine, sharing
from jaxregr._fitting.accelerator import Accelerator
from jaxregr._fitting.kernel import Form
from jaxregr._generation.enumeration import enumeration_of
from jaxregr._search import pipeline

compile_kernel, missed = compilation.compile_kernel, []


class NoTime(dict):
    def __setitem__(self, bucket, seconds):
        super().__setitem__(bucket, 0.0)


class AtOnce(Executor):
    """With no threads, the process's time during a kernel's call is that kernel's."""

    def __init__(self, threads):
        pass

    def submit(self, function, *args):
        (future := Future()).set_result(function(*args))
        return future


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def rehearse(search):
    """The device's calls as (bucket, jobs), its share of the kernels' time, and the host's share of all the time."""
    calls, in_kernels, compiling, stand_in = [], [], [], Accelerator((cpu_device(),))
    stand_in.pace = NoTime()

    def watched(bucket):
        began, on_device = time.process_time(), bucket.form is not Form.LOOP
        kernel = compile_kernel(bucket._replace(form=Form.LOOP))
        compiling.append(time.process_time() - began)

        def call(jobs, programs, *rest):
            began = time.process_time()
            result = jax.block_until_ready(kernel(jobs, programs._replace(code=programs.code.astype("i4")), *rest))
            in_kernels.append((on_device, time.process_time() - began))
            calls.extend([(bucket, np.count_nonzero(jobs.owner >= 0))] * on_device)
            return result

        return call

    compilation._compilation.cache_clear()
    with ExitStack() as patches:
        patches.enter_context(patch.object(engine, "current_accelerator", lambda: stand_in))
        patches.enter_context(patch.object(compilation, "_loaded_or_compiled", watched))
        for module in (compilation, sharing, pipeline):
            patches.enter_context(patch.object(module, "ThreadPoolExecutor", AtOnce))
        began = cpu_seconds()
        search()
        total = cpu_seconds() - began - sum(compiling)
    fitting = sum(seconds for _, seconds in in_kernels)
    print(f"  {total:.1f} s of one core, {total - fitting:.1f} s of it outside the kernels")
    return calls, sum(seconds for on_device, seconds in in_kernels if on_device) / fitting, 1 - fitting / total


def report(name, value, style, least=-np.inf, most=np.inf):
    limit = f"at least {least:{style}}" if least > -np.inf else f"at most {most:{style}}" if most < np.inf else ""
    missed.extend([name] * (not least <= value <= most))
    print(f"  {name:64}{value:8{style}}  {limit}{'' if least <= value <= most else ': MISSED'}", flush=True)


def report_kernels(calls, most_seconds):
    """Returns the mean bytes for each fit, row and iteration on an H100."""
    fits, moved = Counter(), 0
    for bucket, jobs in calls:
        fits[bucket] += jobs
    for bucket in fits:
        for card in CARDS:
            device, began = device_for(card), cpu_seconds()
            kernel, banks = compile_kernel(bucket._replace(devices=(device,))), bucket.banks
            name = f"{card}, {banks.results} instructions and {banks.params} parameters"
            report(f"{name}: CPU seconds to compile", cpu_seconds() - began, ".1f", most=most_seconds)
            each = bytes_per_iteration(kernel.as_text(), banks.results) / bucket.n_jobs / bucket.table_shape[1]
            if bucket.form is Form.UNROLLED:
                report(f"{name}: bytes", each, ".0f")
            moved += each * fits[bucket] / fits.total() * (card == "H100")
    return moved


def sweep(x, y, primitives, size, most_seconds, short):
    print(f'"{primitives}" to size {size}:', flush=True)
    enumeration_of(resolve_primitives(primitives), 1).level(size)
    enumeration_of.cache_clear()  # so that the sweep reads it from the disk
    calls, on_device, on_host = rehearse(lambda: jr.search(x, y, primitives, size, progress=False))
    arithmetic = primitives == "arithmetic"
    report("kernels", len({bucket for bucket, _ in calls}), "d", most=3)
    report("share of the fitting on the device", on_device, ".0%")
    full = np.mean([jobs / bucket.capacity for bucket, jobs in calls])
    report("how full its calls are", full, ".0%", least=0.85 if arithmetic else -np.inf)
    report("the host's share of the time", on_host, ".1%", most=0.1 if arithmetic and not short else np.inf)
    moved = report_kernels(calls, np.inf if short else most_seconds)
    if arithmetic:
        report("H100, mean bytes for each fit, row and iteration", moved, ".0f", most=250)


def default_search(x, y):
    print("The default search:", flush=True)
    calls, on_device, _ = rehearse(lambda: jr.search(x, y, budget=21_000, progress=False))
    report("kernels", len({bucket for bucket, _ in calls}), "d", most=4)
    report("share of the fitting on the device", on_device, ".0%", least=0.8)
    report_kernels(calls, 20)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="one smaller sweep, and no limit on any time")
    short = parser.parse_args().short
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 5, 300)
    y = np.log(1 + x**2) * (1 + 0.3 * np.tanh(3 - x)) + 0.01 * rng.normal(size=len(x))
    with tempfile.TemporaryDirectory() as os.environ["JAXREGR_CACHE"]:
        sweep(x, y, "arithmetic", 11 if short else 12, 8, short)
        if not short:
            sweep(x, y, "parametric", 8, 20, short)
            default_search(x, y)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
