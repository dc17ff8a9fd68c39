"""Fits batches of programs to one data set: packs them for the kernel, and keeps every core or device busy."""

import copy
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._core import operators as ops
from .._core.programs import Programs
from .first_order import GAUSS_NEWTON, Optimizer
from .interpreter import Banks, Program
from .kernel import Bucket, Call, Jobs, compiled
from .losses import SQUARED, Loss
from .packing import link, padded_to, split_jobs
from .placement import Placement, current_placement
from .solution import Solution, Status
from .starts import Hints, hints_for

Counts = int | np.ndarray  # one for all programs, or one for each

BLOCK = 64
MAX_PARAMS = 256
# Always in the CPU kernel, where a branch that is not taken costs nothing, so that one compilation serves most work.
_COMMON = tuple(ops.BUILT_IN[name] for name in ("identity", "+", "-", "*", "/", "neg", "**", "square", "sqrt", "abs"))
_COMMON += tuple(map(ops.BUILT_IN.__getitem__, ("exp", "log", "sin", "cos", "tanh", "cosh", "atan", "asin", "acos")))
SMALLEST_BANKS = Banks(params=16, constants=32, variables=32, results=64)
_USUAL_TABLE = 2**14  # blocks of data: room for 350,000 rows of one variable with no further compilation


class Effort(NamedTuple):
    max_iter: int
    tolerance: float
    dtype: type = np.float64
    rows: int | None = None  # fit to this many, spread evenly over the data
    optimizer: Optimizer = GAUSS_NEWTON


def spread_order(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An order of the rows in which every prefix covers the data: the extremes, then a low-discrepancy walk."""
    if len(y) <= BLOCK:
        return np.arange(len(y))
    priority = np.empty(len(y))
    priority[np.argsort(columns[0], kind="stable")] = np.arange(len(y)) * (np.sqrt(5) - 1) / 2 % 1
    priority[np.concatenate([columns[:8].argmin(axis=1), columns[:8].argmax(axis=1), [y.argmin(), y.argmax()]])] = -1
    return np.argsort(priority, kind="stable")


def suits_float32(*columns: np.ndarray) -> bool:
    """Whether squares of a few factors stay in range, and each column's variation survives rounding."""
    sizes = [(np.abs(column).max(), np.std(column)) for column in columns]
    return all(1e-3 < size < 1e4 and not 0 < spread < 5e-3 * size for size, spread in sizes)


def drawn_jobs(programs: Programs, n_starts: Counts, seeds: Counts) -> Jobs:
    """`n_starts` jobs for each program that has values to draw. A seed belongs to a program, not to its place."""
    counts = np.where(np.isnan(programs.values).any(axis=1), n_starts, 1)
    owner = np.repeat(np.arange(programs.size), counts)
    ordinal = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
    mixed = np.broadcast_to(seeds, programs.size).astype(np.uint64)[owner] * np.uint64(0x9E3779B97F4A7C15)
    return Jobs(owner, programs.values[owner], (mixed >> np.uint64(32)).astype(np.int64) + ordinal * 104_729)


def best_per_owner(solution: Solution, owner: np.ndarray) -> Solution:
    """`owner` is sorted. Ties go to the earlier start."""
    firsts = np.flatnonzero(np.diff(owner, prepend=-1))
    lowest = np.repeat(np.minimum.reduceat(solution.sse, firsts), np.diff(firsts, append=len(owner)))
    chosen = np.minimum.reduceat(np.where(solution.sse == lowest, np.arange(len(owner)), len(owner)), firsts)
    return Solution(*(field[chosen] for field in solution))


def outgrows_usual_kernel(n_variables: int, rows: int) -> bool:
    return (n_variables + 2) * rows > _USUAL_TABLE * BLOCK


def _next_size(needed: int, smallest: int, factor: int) -> int:
    while smallest < needed:
        smallest *= factor
    return smallest


@dataclass
class Meter:
    """Effort spent, counted repeatably. The unit is one float32 instruction on a block of rows, about 0.1 µs."""

    work: float = 0.0


class Fitter:
    """Minimises the sum of each row's loss beyond that of a perfect prediction."""

    def __init__(
        self,
        columns: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | float = 1.0,
        loss: Loss = SQUARED,
        amplitude: float | None = None,
        meter: Meter | None = None,
    ) -> None:
        """`weights` are one over each row's noise, and `amplitude` is the size that a formula's terms should have."""
        order = spread_order(columns, y)
        columns, y, weights = columns[:, order], y[order], np.broadcast_to(weights, y.shape)[order]
        self._hints = hints_for(columns[0, :1024], y[:1024], amplitude or np.abs(y).max())
        self._y, self._unit, self._least = y, 1.0, np.cumsum(loss.least(y, weights))
        if loss == SQUARED:  # summed at unit scale, where squares cannot overflow
            self._unit = np.abs(y * weights).max() or 1.0
            y, weights = y * weights / self._unit, weights / self._unit
        self._data = np.vstack([columns, y, weights])
        self._sizes = np.nan_to_num(y if loss == SQUARED else loss.sizes(y, weights))
        self._tables: dict[Any, jax.Array] = {}
        self.n_rows, self.loss, self.meter = len(y), loss, meter or Meter()

    @cached_property
    def screening_dtype(self) -> type:
        return np.float32 if suits_float32(*self._data[:-2], self._y) else np.float64

    def metered(self, meter: Meter) -> "Fitter":
        """The same fitter, counting its work elsewhere."""
        other = copy.copy(self)
        other.meter = meter
        return other

    def fit_best(self, programs: Programs, effort: Effort, n_starts: Counts = 1, seeds: Counts = 0) -> Solution:
        """Each program's best fit from `n_starts` draws of its missing values."""
        jobs = drawn_jobs(programs, n_starts, seeds)
        return best_per_owner(self.fit(programs, effort, jobs), jobs.owner)

    def fit(self, programs: Programs, effort: Effort, jobs: Jobs) -> Solution:
        """One solution for each job, as NumPy arrays. `jobs.owner` is sorted."""
        placement = current_placement(len(jobs.owner), effort.dtype)
        # Lanes cannot leave early, so they run a few iterations at a time, and only the unfinished go on.
        staged = placement.unrolled and effort.optimizer == GAUSS_NEWTON
        done = min(effort.max_iter, 10) if staged else effort.max_iter
        solution = self._run(programs, effort._replace(max_iter=done), jobs, placement)
        while done < effort.max_iter and len(rest := np.flatnonzero(solution.status == Status.MAX_ITER)):
            count = min(done, effort.max_iter - done)
            again = Jobs(jobs.owner[rest], solution.params[rest], jobs.seed[rest])
            more = self._run(programs, effort._replace(max_iter=count), again, placement)
            for field, values in zip(solution, more._replace(iterations=more.iterations + done), strict=True):
                field[rest] = values
            done += count
        self.meter.work += float(
            np.round(np.sum(self._costs(programs, effort)[jobs.owner] * (solution.iterations + 2)))
        )
        return solution

    def prepare(self, programs: Programs, effort: Effort) -> Future:
        """Begin to compile what these programs will need, and return its future."""
        return compiled(self._bucket(programs, effort, current_placement(programs.size, effort.dtype)))

    def _rows(self, effort: Effort) -> int:
        return min(self.n_rows, effort.rows or self.n_rows)

    def _costs(self, programs: Programs, effort: Effort) -> np.ndarray:
        """Of one iteration, in float32 instructions on a block."""
        per_block = programs.length + 2 + programs.n_params**2 / 12
        blocks = -(-self._rows(effort) // BLOCK)
        return per_block * blocks * (2.2 if effort.dtype is np.float64 else 1) + 2 + programs.n_params**3 / 100

    def _bucket(self, programs: Programs, effort: Effort, placement: Placement) -> Bucket:
        n_variables, rows = len(self._data) - 2, self._rows(effort)
        needed = Banks(programs.n_params.max(), programs.constants.shape[1], n_variables, programs.length.max())
        if needed.params > MAX_PARAMS:
            raise ValueError(f"a formula has {needed.params} parameters; the limit is {MAX_PARAMS}")
        operators = programs.operators
        if placement.unrolled:
            sizes = [int(n if n <= 5 else -(-n // 2) * 2 if n <= 12 else -(-n // 4) * 4) for n in needed]
            banks = Banks(max(sizes[0], 3), sizes[1], n_variables, max(sizes[3], 5))
            block = min(_next_size(rows, 32, 2), 256)
            table_shape = (_next_size(-(-rows // block), 1, 8) * (n_variables + 2), block)
            n_programs = n_jobs = placement.lanes // block // _next_size(banks.results // 8, 1, 2)
        else:
            operators = _COMMON + tuple(sorted(set(operators) - set(_COMMON), key=lambda op: op.name))
            banks = Banks(*(_next_size(n, least, 4) for n, least in zip(needed, SMALLEST_BANKS, strict=True)))
            table_shape = (_next_size(-(-rows // BLOCK) * (n_variables + 2), _USUAL_TABLE, 8), BLOCK)
            # Float32 screens large batches, where long calls leave the host less to do.
            n_programs, n_jobs = (1024, 8192) if effort.dtype is np.float32 else (256, 2048)
        optimizer = None if effort.optimizer == GAUSS_NEWTON else effort.optimizer
        where = placement.unrolled, placement.devices
        return Bucket(operators, banks, self.loss, optimizer, effort.dtype, table_shape, n_programs, n_jobs, *where)

    def _table(self, bucket: Bucket, rows: int) -> jax.Array:
        key = bucket.table_shape, bucket.dtype, bucket.devices, rows
        if key not in self._tables:
            block = bucket.table_shape[1]
            data = self._data[:, np.arange(-(-rows // block) * block) % rows]
            data[-2:, rows:] = 0
            blocks = data.reshape(len(data), -1, block).swapaxes(0, 1).reshape(-1, block)
            everywhere = NamedSharding(Mesh(np.array(bucket.devices), ("jobs",)), PartitionSpec())
            with jax.enable_x64(bucket.dtype is np.float64):
                self._tables[key] = jax.device_put(padded_to(blocks, bucket.table_shape, bucket.dtype), everywhere)
        return self._tables[key]

    def _run(self, programs: Programs, effort: Effort, jobs: Jobs, placement: Placement) -> Solution:
        while True:
            try:
                return self._call_kernel(programs, effort, jobs, placement)
            except jax.errors.JaxRuntimeError as error:
                placement = placement.after_failure(error)

    def _call_kernel(self, programs: Programs, effort: Effort, jobs: Jobs, placement: Placement) -> Solution:
        bucket, rows = self._bucket(programs, effort, placement), self._rows(effort)
        kernel, table = compiled(bucket), self._table(bucket, rows)
        linked, order = link(programs, bucket)
        real, n_blocks = bucket.dtype, -(-rows // bucket.table_shape[1])
        told = Call(
            n_variables=np.int32(len(self._data) - 2),
            n_blocks=np.int32(n_blocks),
            max_iter=np.int32(effort.max_iter),
            tolerance=real(effort.tolerance),
            y_norm=real(np.linalg.norm(self._sizes[:rows])),
            hints=Hints(*(hint.astype(real) for hint in self._hints)),
        )
        capacity = bucket.n_jobs * len(bucket.devices)

        def call(part: slice) -> Solution:
            owner, size = jobs.owner[part], part.stop - part.start
            own = slice(owner[0], owner[-1] + 1)
            start = np.take_along_axis(jobs.start[part], order[owner], axis=1)
            # Linear parameters are solved for, so they need no draw.
            start[np.isnan(start) & (np.arange(start.shape[1]) < linked.n_linear[owner, None])] = 0
            padded = Jobs(
                padded_to(owner - owner[0], (capacity,), np.int32, -1),
                padded_to(start, (capacity, bucket.banks.params), bucket.dtype),
                padded_to(jobs.seed[part], (capacity,), np.uint32),
            )
            fields = [padded_to(field[own], (bucket.n_programs, *field.shape[1:]), field.dtype) for field in linked]
            with jax.enable_x64(bucket.dtype is np.float64):
                result, _ = kernel.result()(padded, Program(*fields), table, told)
                params, *rest = (np.asarray(field)[:size] for field in result)
            np.put_along_axis(start, order[owner], padded_to(params, start.shape, float), axis=1)
            return Solution(start, *rest)

        work = self._costs(programs, effort)[jobs.owner] * min(effort.max_iter + 2, 12 + effort.max_iter // 4)
        parts = split_jobs(
            jobs.owner, None if bucket.unrolled else work, bucket.n_programs, capacity, placement.threads
        )
        with np.errstate(over="ignore"):
            params, loss, *rest = map(np.concatenate, zip(*placement.map(call, parts), strict=True))
            return Solution(params, loss.astype(float) * self._unit * self._unit - self._least[rows - 1], *rest)
