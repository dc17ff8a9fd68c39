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
from .._core.devices import kernel_device, usable_cores
from .._core.programs import Programs
from .accelerator import RUNGS, Accelerator, current_accelerator, rungs_of
from .compilation import compiled
from .draws import Counts, Draws, draws_for
from .first_order import GAUSS_NEWTON, Optimizer
from .interpreter import Banks, Program
from .kernel import Bucket, Call, Form, Jobs
from .losses import SQUARED, Loss
from .packing import Analysed, Outcome, analysed, call_packed, padded_to
from .sharing import Kernel, Queue, in_threads, split
from .shortening import shortened
from .solution import Solution, Status
from .starts import Hints, hints_for

BLOCK = 64
MAX_PARAMS = 256
# Always in the CPU kernel, where a branch that is not taken costs nothing, so that one compilation serves most work.
_COMMON = tuple(ops.BUILT_IN[name] for name in ("identity", "+", "-", "*", "/", "neg", "**", "square", "sqrt", "abs"))
_COMMON += tuple(map(ops.BUILT_IN.__getitem__, ("exp", "log", "sin", "cos", "tanh", "cosh", "atan", "asin", "acos")))
SMALLEST_BANKS = Banks(params=16, constants=32, variables=32, results=64)
_USUAL_TABLE = 2**14  # blocks of data: room for 350,000 rows of one variable with no further compilation
_SECONDS_PER_WORK = 5e-8  # on one core
_FEWEST_SHARED_JOBS = 2048
_FIRST_STAGE = 24  # iterations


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


def fits_usual_kernel(programs: Programs) -> np.ndarray:
    return (programs.n_params <= SMALLEST_BANKS.params) & (programs.length <= SMALLEST_BANKS.results)


def outgrows_usual_kernel(n_variables: int, rows: int) -> bool:
    return (n_variables + 2) * rows > _USUAL_TABLE * BLOCK


def _next_size(needed: int, smallest: int, factor: int) -> int:
    while smallest < needed:
        smallest *= factor
    return smallest


@dataclass
class Meter:
    """Effort spent, counted repeatably. The unit is one float32 instruction on a block of rows."""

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
        self._accelerator = current_accelerator()  # now, since other threads do not see this one's default device

    @cached_property
    def screening_dtype(self) -> type:
        return np.float32 if suits_float32(*self._data[:-2], self._y) else np.float64

    def metered(self, meter: Meter) -> Fitter:
        """The same fitter, counting its work elsewhere."""
        other = copy.copy(self)
        other.meter = meter
        return other

    def fit_best(self, programs: Programs, effort: Effort, n_starts: Counts = 1, seeds: Counts = 0) -> Solution:
        """Each program's best fit from `n_starts` draws of its missing values."""
        return self._fit(programs, effort, draws_for(programs, n_starts, seeds))

    def fit(self, programs: Programs, effort: Effort, jobs: Jobs) -> Solution:
        """One solution for each job, as NumPy arrays. `jobs.owner` is sorted."""
        draws = Draws(*jobs, np.ones(len(jobs.owner), int))
        # An accelerator's fits cannot leave early, so they run in stages, and only the unfinished go on.
        staged = self._helper(effort, draws) and effort.optimizer == GAUSS_NEWTON
        done = min(effort.max_iter, _FIRST_STAGE) if staged else effort.max_iter
        solution = self._fit(programs, effort._replace(max_iter=done), draws)
        while done < effort.max_iter and len(rest := np.flatnonzero(solution.status == Status.MAX_ITER)):
            count = min(done, effort.max_iter - done)
            more = self._fit(
                programs, effort._replace(max_iter=count), draws._replace(start=solution.params).take(rest)
            )
            for field, values in zip(solution, more._replace(iterations=more.iterations + done), strict=True):
                field[rest] = values
            done += count
        return solution

    def prepare(self, programs: Programs, effort: Effort) -> Future:
        """Begin to compile what these programs will need on the CPU, and return its future."""
        return compiled(self._cpu_bucket(programs, effort))

    def _helper(self, effort: Effort, draws: Draws) -> Accelerator | None:
        if self._accelerator and self._accelerator.usable and effort.dtype is np.float32:
            return self._accelerator if draws.repeats.sum() >= _FEWEST_SHARED_JOBS else None
        return None

    def _fit(self, programs: Programs, effort: Effort, draws: Draws) -> Solution:
        bucket, costs = self._cpu_bucket(programs, effort), self._costs(programs, effort)[draws.owner]
        compiled(bucket)  # begun now, so that it overlaps the analysis
        batch = analysed(programs, solves_linear=self.loss == SQUARED and bucket.optimizer is None)
        seconds = costs * draws.repeats * min(effort.max_iter + 2, 12 + effort.max_iter // 4) * _SECONDS_PER_WORK
        if accelerator := self._helper(effort, draws):
            best, passes = self._beside(accelerator, bucket, batch, effort, draws, seconds)
        else:
            best, passes = self._on_cpu(bucket, batch, effort, draws, seconds, usable_cores())
        self.meter.work += float(np.round(np.sum(costs * passes)))
        with np.errstate(over="ignore"):
            loss = best.sse.astype(float) * self._unit * self._unit - self._least[self._rows(effort) - 1]
        return best._replace(sse=loss)

    def _on_cpu(
        self, bucket: Bucket, batch: Analysed, effort: Effort, draws: Draws, seconds: np.ndarray, threads: int
    ) -> Outcome:
        parts = split(draws.owner, draws.repeats, seconds, bucket, threads)
        return _joined(in_threads(lambda part: self._call(bucket, batch, effort, draws.take(part)), parts, threads))

    def _beside(
        self, accelerator: Accelerator, cpu: Bucket, batch: Analysed, effort: Effort, draws: Draws, seconds: np.ndarray
    ) -> Outcome:
        short = batch._replace(programs=shortened(batch.programs))
        rungs = rungs_of(short.programs, len(self._data) - 2)[draws.owner]
        kernels = {}
        for rung, wanted in enumerate(np.bincount(rungs, seconds, len(RUNGS))[: len(RUNGS)]):
            bucket = self._device_bucket(accelerator, cpu, short.programs, effort, rung)
            if wanted and (compilation := accelerator.order(bucket, wanted)):
                kernels[rung] = Kernel(bucket, compilation)
        if not kernels:
            return self._on_cpu(cpu, batch, effort, draws, seconds, usable_cores())
        order = np.lexsort((short.programs.length[draws.owner], rungs))
        draws, seconds, passes = draws.take(order), seconds[order], (effort.max_iter + 2) * self._blocks(effort)
        done = Queue[Outcome](accelerator, kernels, rungs[order], draws.repeats, seconds, passes).run(
            lambda part, bucket: self._call(bucket, short, effort, draws.take(part)),
            lambda part: self._on_cpu(cpu, batch, effort, draws.take(part), seconds[part], threads=1),
            usable_cores(),
        )
        return _joined([outcome for _, outcome in sorted(done, key=lambda pair: pair[0].start)], np.argsort(order))

    def _rows(self, effort: Effort) -> int:
        return min(self.n_rows, effort.rows or self.n_rows)

    def _blocks(self, effort: Effort) -> int:
        return -(-self._rows(effort) // BLOCK)

    def _costs(self, programs: Programs, effort: Effort) -> np.ndarray:
        """Of one iteration, in float32 instructions on a block."""
        per_block = programs.length + 2 + programs.n_params**2 / 12
        precision = 2.2 if effort.dtype is np.float64 else 1
        return per_block * self._blocks(effort) * precision + 2 + programs.n_params**3 / 100

    def _cpu_bucket(self, programs: Programs, effort: Effort) -> Bucket:
        n_variables = len(self._data) - 2
        needed = Banks(programs.n_params.max(), programs.constants.shape[1], n_variables, programs.length.max())
        if needed.params > MAX_PARAMS:
            raise ValueError(f"a formula has {needed.params} parameters; the limit is {MAX_PARAMS}")
        # Float32 screens large batches, where long calls leave the host less to do.
        n_programs, n_jobs = (1024, 8192) if effort.dtype is np.float32 else (256, 2048)
        return Bucket(
            operators=_COMMON + _by_name(set(programs.operators) - set(_COMMON)),
            banks=Banks(*(_next_size(n, least, 4) for n, least in zip(needed, SMALLEST_BANKS, strict=True))),
            loss=self.loss,
            optimizer=None if effort.optimizer == GAUSS_NEWTON else effort.optimizer,
            dtype=effort.dtype,
            table_shape=(_next_size(self._blocks(effort) * (n_variables + 2), _USUAL_TABLE, 8), BLOCK),
            n_programs=n_programs,
            n_jobs=n_jobs,
            form=Form.LOOP,
            devices=(kernel_device(),),
        )

    def _device_bucket(
        self, accelerator: Accelerator, cpu: Bucket, programs: Programs, effort: Effort, rung: int
    ) -> Bucket:
        (form, banks), n_variables = RUNGS[rung], len(self._data) - 2
        block = BLOCK // 2 if self._rows(effort) <= BLOCK // 2 else BLOCK
        return cpu._replace(
            operators=(ops.IDENTITY, *_by_name(set(programs.operators) - {ops.IDENTITY})),
            banks=banks._replace(variables=n_variables),
            table_shape=(_next_size(self._blocks(effort), 1, 64) * (n_variables + 2), block),
            n_programs=accelerator.lanes // block * len(accelerator.devices),
            n_jobs=accelerator.lanes // block,
            form=form,
            devices=accelerator.devices,
        )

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

    def _call(self, bucket: Bucket, batch: Analysed, effort: Effort, draws: Draws) -> Outcome:
        real, rows = bucket.dtype, self._rows(effort)
        told = Call(
            n_variables=np.int32(len(self._data) - 2),
            n_blocks=np.int32(self._blocks(effort)),
            max_iter=np.int32(effort.max_iter),
            tolerance=real(effort.tolerance),
            y_norm=real(np.linalg.norm(self._sizes[:rows])),
            hints=Hints(*(hint.astype(real) for hint in self._hints)),
        )

        def kernel(jobs: Jobs, programs: Program) -> Solution:
            with jax.enable_x64(real is np.float64):
                return compiled(bucket).result()(jobs, programs, self._table(bucket, rows), told)[0]

        return call_packed(kernel, bucket, batch, draws)


def _by_name(operators: set[ops.Operator]) -> tuple[ops.Operator, ...]:
    return tuple(sorted(operators, key=lambda op: op.name))


def _joined(outcomes: list[Outcome], order: np.ndarray | slice = slice(None)) -> Outcome:
    solutions, passes = zip(*outcomes, strict=True)
    fields = (np.concatenate(field)[order] for field in zip(*solutions, strict=True))
    return Outcome(Solution(*fields), np.concatenate(passes)[order])
