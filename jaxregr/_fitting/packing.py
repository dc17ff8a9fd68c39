"""Puts programs and jobs into the fixed shapes of a compiled kernel's arguments."""

from typing import Any

import numpy as np

from .._core.programs import BANK, CONSTANTS, RESULTS, Programs, relocate
from .interpreter import Program
from .kernel import Bucket
from .losses import SQUARED
from .starts import analyse

_WORTH_A_THREAD = 1e5  # waking one can take a millisecond
_WORK_PER_CALL = 4e6  # instructions on blocks: about 0.2 s, so that an interrupt is heard soon


def padded_to(array: np.ndarray, shape: tuple[int, ...], dtype: Any, fill: float = 0) -> np.ndarray:
    result = np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)  # whose untouched pages cost nothing
    overlap = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    result[overlap] = array[overlap]
    return result


def link(programs: Programs, bucket: Bucket) -> tuple[Program, np.ndarray]:
    """The programs in the bucket's opcodes and registers, and the order that puts their linear parameters first."""
    roles, linear = analyse(programs)
    linear &= bucket.loss == SQUARED and bucket.optimizer is None
    order = np.argsort(~linear, axis=1, kind="stable")
    n, banks, source = programs.size, bucket.banks, programs.code[:, : programs.length.max()]
    operands = source[..., 1:]
    moved = np.take_along_axis(np.argsort(order, axis=1), np.where(operands < CONSTANTS, operands, 0).reshape(n, -1), 1)
    operands = np.where(operands < CONSTANTS, moved.reshape(operands.shape), operands)
    opcodes = np.array([bucket.operators.index(op) for op in programs.operators])[source[..., 0]]
    # Padding copies the result onward, so that in the unrolled form the last register holds it.
    code = np.zeros((n, banks.results, 1 + bucket.width), np.int32)
    code[..., 1:] = relocate(np.array(CONSTANTS), banks)
    code[..., 1] = relocate(RESULTS + np.arange(banks.results), banks) - 1
    live = np.arange(source.shape[1]) < programs.length[:, None]
    instructions = np.concatenate([opcodes[..., None], relocate(operands, banks)], axis=2)
    code[:, : source.shape[1], : source.shape[2]][live] = instructions[live]
    n_constants = np.max(np.where(operands // BANK == CONSTANTS // BANK, operands - CONSTANTS + 1, 0), (1, 2))
    counts = (count.astype(np.int32) for count in (programs.length, programs.n_params, n_constants, linear.sum(axis=1)))
    constants = padded_to(programs.constants, (n, banks.constants), bucket.dtype)
    return Program(
        code, constants, padded_to(np.take_along_axis(roles, order, 1), (n, banks.params), np.int8), *counts
    ), order


def split_jobs(owner: np.ndarray, work: np.ndarray | None, n_programs: int, n_jobs: int, threads: int) -> list[slice]:
    """Runs of jobs that fit one call, each short, and enough of them for every thread."""
    total = np.cumsum(np.zeros(len(owner)) if work is None else work)
    allowance = np.clip(total[-1] / (2 * threads), _WORTH_A_THREAD, _WORK_PER_CALL) if threads > 1 else _WORK_PER_CALL
    parts, begin = [], 0
    while begin < len(owner):
        by_programs, by_work = (
            np.searchsorted(owner, owner[begin] + n_programs),
            np.searchsorted(total, total[begin] + allowance),
        )
        parts.append(slice(begin, min(begin + n_jobs, int(by_programs), int(by_work))))
        begin = parts[-1].stop
    return parts
