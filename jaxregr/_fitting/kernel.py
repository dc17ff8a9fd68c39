"""The compiled function that fits a batch of programs, in its form for a CPU and its two for a GPU."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._core.arrays import Array, PyTree
from .._core.operators import Operator
from .first_order import Optimizer, descend
from .gauss_newton import Linearisation, Stopping, gauss_newton
from .interpreter import Banks, Interpreter, Program, Rows, Scratch, new_scratch
from .losses import Loss
from .normal_equations import damped_step, entry, gradient, linear_gain
from .slots import get, put
from .solution import Solution
from .starts import Hints, draw

GramAt = Callable[[jax.Array, PyTree], tuple[jax.Array, jax.Array, PyTree]]


class Form(Enum):
    LOOP = "one fit after another, each at the cost of its own program: for a CPU"
    UNROLLED = "all fits at once, as straight code that fuses: for short programs on a GPU"
    ROLLED = "all fits at once, an instruction at a time: for long programs on a GPU"


class Bucket(NamedTuple):
    """All that a compilation depends on."""

    operators: tuple[Operator, ...]
    banks: Banks
    loss: Loss
    optimizer: Optimizer  # None for Gauss–Newton
    dtype: type
    table_shape: tuple[int, int]
    n_programs: int
    n_jobs: int  # on each device
    form: Form
    devices: tuple[jax.Device, ...]

    @property
    def width(self) -> int:
        return max(2, *(op.arity for op in self.operators))

    @property
    def capacity(self) -> int:
        return self.n_jobs * len(self.devices)

    @property
    def code_dtype(self) -> type:
        return np.int32 if self.form is Form.LOOP else np.int8  # which is less to upload, and to read


class Jobs(NamedTuple):
    """One fit each. These are divided among devices, and everything else is copied to all."""

    owner: Array  # the program, or -1 for padding
    start: Array
    seed: Array


class Call(NamedTuple):
    """What one call is told beside its jobs, programs and data. None of it needs another compilation."""

    n_variables: Array
    n_blocks: Array
    max_iter: Array
    tolerance: Array
    y_norm: Array
    hints: Hints


def _completed(interpreter: Interpreter, call: Call, job: Jobs, scratch: Scratch) -> tuple[jax.Array, Scratch]:
    roles = interpreter.program.roles
    return interpreter.complete(
        job.start,
        scratch,
        lambda position, partner: draw(get(roles, position), job.seed, call.hints, position, partner),
    )


def _minimised(
    bucket: Bucket, program: Program, call: Call, gram_at: GramAt, start: jax.Array, scratch: PyTree
) -> tuple[Solution, PyTree]:
    banks, k = bucket.banks, program.n_params
    stopping = Stopping(call.max_iter, call.tolerance, call.y_norm)

    def linearise(params: jax.Array, scratch: PyTree) -> tuple[Linearisation, PyTree]:
        loss, gram, scratch = gram_at(params, scratch)
        return Linearisation(loss, loss - linear_gain(gram, k, program.n_linear), gram), scratch

    def loss_and_gradient(params: jax.Array, scratch: PyTree) -> tuple[jax.Array, jax.Array, PyTree]:
        loss, gram, scratch = gram_at(params, scratch)
        return loss, gradient(gram, k, banks.params), scratch

    if bucket.optimizer is not None:
        return descend(loss_and_gradient, bucket.optimizer, start, scratch, stopping.max_iter, stopping.tolerance)
    blank = jnp.zeros(entry(banks.params + 1, 0), start.dtype)

    def solve(gram: jax.Array, damping: jax.Array) -> tuple[jax.Array, jax.Array]:
        return damped_step(gram, k, program.n_linear, damping, banks.params)

    return gauss_newton(linearise, solve, start, blank, scratch, stopping, (program.n_linear > 0) & (start[0] == 0))


def _one_by_one(bucket: Bucket, jobs: Jobs, programs: Program, table: jax.Array, call: Call) -> Solution:
    rows = Rows(table, call.n_variables, call.n_blocks)

    def next_job(i: jax.Array, state: tuple[Solution, Scratch]) -> tuple[Solution, Scratch]:
        job = Jobs(*(get(field, i) for field in jobs))
        program = Program(*(get(field, job.owner) for field in programs))
        interpreter = Interpreter(bucket.operators, bucket.banks, bucket.loss, program, rows)
        if_drawn = program._replace(length=jnp.where(jnp.isnan(job.start).any(), program.length, 0))
        start, scratch = _completed(interpreter._replace(program=if_drawn), call, job, state[1])
        solution, scratch = _minimised(bucket, program, call, interpreter.gram, start, scratch)
        return Solution(*(put(field, i, value) for field, value in zip(state[0], solution, strict=True))), scratch

    empty = Solution(jobs.start, jobs.start[:, 0], jobs.owner, jobs.owner)
    state = empty, new_scratch(bucket.banks, bucket.width, rows, unrolled=False)
    return lax.fori_loop(jnp.int32(0), jnp.sum(jobs.owner >= 0, dtype=jnp.int32), next_job, state)[0]


def _all_at_once(bucket: Bucket, jobs: Jobs, programs: Program, table: jax.Array, call: Call) -> Solution:
    banks, unrolled, longest = bucket.banks, bucket.form is Form.UNROLLED, programs.length.max()
    rows = Rows(table, banks.variables, 1 if len(table) == banks.variables + 2 else call.n_blocks)

    def fit(job: Jobs) -> Solution:
        program = Program(*(get(field, job.owner) for field in programs))
        program = program._replace(
            code=program.code.astype(jnp.int32), length=longest, n_params=banks.params, n_constants=banks.constants
        )
        interpreter = Interpreter(bucket.operators, banks, bucket.loss, program, rows)
        # Starts are drawn once, so by rolled code: a copy for each operand would take longer to compile than the fit.
        start, _ = _completed(interpreter, call, job, new_scratch(banks, bucket.width, rows, unrolled=False))
        if unrolled:
            interpreter = interpreter._replace(program=program._replace(length=banks.results))

        def gram_at(params: jax.Array, nothing: None) -> tuple[jax.Array, jax.Array, None]:
            # Scratch space that was carried from one iteration to the next would be copied for each.
            return *interpreter.gram(params, new_scratch(banks, bucket.width, rows, unrolled))[:2], None

        return _minimised(bucket, program, call, gram_at, start, None)[0]

    return jax.vmap(fit)(jobs)


def fit_batch(bucket: Bucket, jobs: Jobs, programs: Program, table: jax.Array, call: Call) -> Solution:
    return (_one_by_one if bucket.form is Form.LOOP else _all_at_once)(bucket, jobs, programs, table, call)
