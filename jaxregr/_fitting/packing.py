"""Puts programs and draws into the fixed shapes of a compiled kernel's arguments, and takes its results out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.programs import CONSTANTS, RESULTS, Programs, relocate, renumber
from .draws import Draws, best_of_runs
from .interpreter import Program
from .kernel import Bucket, Jobs
from .solution import Solution
from .starts import analyse


class Analysed(NamedTuple):
    """Programs whose linear parameters come first."""

    programs: Programs
    roles: np.ndarray
    n_linear: np.ndarray
    order: np.ndarray  # where each parameter was


class Outcome(NamedTuple):
    best: Solution  # of each draw
    passes: np.ndarray  # over the data, by all its jobs


def analysed(programs: Programs, solves_linear: bool) -> Analysed:
    roles, linear = analyse(programs)
    linear &= solves_linear
    order, code = np.argsort(~linear, axis=1, kind="stable"), programs.code[:, : programs.length.max()].copy()
    renumber(code, 0, np.argsort(order, axis=1))
    return Analysed(programs._replace(code=code), np.take_along_axis(roles, order, 1), linear.sum(axis=1), order)


def padded_to(array: np.ndarray, shape: tuple[int, ...], dtype: Any, fill: float = 0) -> np.ndarray:
    result = np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)  # whose untouched pages cost nothing
    overlap = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    result[overlap] = array[overlap]
    return result


def call_packed(kernel: Callable[[Jobs, Program], Solution], bucket: Bucket, batch: Analysed, draws: Draws) -> Outcome:
    """One call, which must have room for the draws' jobs and programs."""
    first_of_owner = np.diff(draws.owner, prepend=-1) != 0
    order, width = batch.order[draws.owner], bucket.banks.params
    start = np.take_along_axis(draws.start, order, axis=1)
    # Linear parameters are solved for, so they need no draw.
    start[np.isnan(start) & (np.arange(start.shape[1]) < batch.n_linear[draws.owner, None])] = 0
    with np.errstate(over="ignore"):
        jobs = Draws(np.cumsum(first_of_owner) - 1, start.astype(bucket.dtype), draws.seed, draws.repeats).jobs()
    padded = Jobs(
        padded_to(jobs.owner, (bucket.capacity,), np.int32, -1),
        padded_to(jobs.start, (bucket.capacity, width), bucket.dtype),
        padded_to(jobs.seed, (bucket.capacity,), np.uint32),
    )
    found = kernel(padded, _linked(batch, draws.owner[first_of_owner], bucket))
    found = Solution(*(np.asarray(field)[: len(jobs.owner)] for field in found))
    best = best_of_runs(found, draws.repeats)
    np.put_along_axis(start, order, padded_to(best.params, start.shape, float), axis=1)
    passes = np.add.reduceat(found.iterations + 2, np.cumsum(draws.repeats) - draws.repeats)
    return Outcome(best._replace(params=start), passes)


def _linked(batch: Analysed, chosen: np.ndarray, bucket: Bucket) -> Program:
    """The chosen programs in the bucket's opcodes and registers."""
    programs, banks = batch.programs.take(chosen), bucket.banks
    source = programs.code[:, : programs.length.max()]
    opcodes = np.array([bucket.operators.index(op) for op in programs.operators])[source[..., 0]]
    code: np.ndarray = np.zeros((bucket.n_programs, banks.results, 1 + bucket.width), bucket.code_dtype)
    own = code[: programs.size]
    # Padding copies the result onward, so that on a GPU the last register holds it.
    own[..., 1:] = relocate(np.array(CONSTANTS), banks)
    own[..., 1] = relocate(RESULTS + np.arange(banks.results), banks) - 1
    live = np.arange(source.shape[1]) < programs.length[:, None]
    instructions = np.concatenate([opcodes[..., None], relocate(source[..., 1:], banks)], axis=2)
    np.copyto(own[:, : source.shape[1], : source.shape[2]], instructions, "same_kind", live[..., None])
    counts = programs.length, programs.n_params, programs.n_constants, batch.n_linear[chosen]
    return Program(
        code,
        padded_to(programs.constants, (bucket.n_programs, banks.constants), bucket.dtype),
        padded_to(batch.roles[chosen], (bucket.n_programs, banks.params), np.int8),
        *(padded_to(count, (bucket.n_programs,), np.int32) for count in counts),
    )
