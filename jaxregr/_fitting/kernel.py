"""The compiled function that fits a batch of programs, in its CPU form and in its GPU form."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._core.arrays import Array
from .._core.custom import CustomOperator
from .._core.operators import Operator
from .first_order import Optimizer, descend
from .gauss_newton import Linearisation, Stopping, gauss_newton
from .interpreter import Banks, Interpreter, Program, Rows, Scratch, new_scratch
from .losses import Loss
from .normal_equations import damped_step, entry, gradient, linear_gain
from .slots import get, put
from .solution import Solution
from .starts import N_PEAKS, Hints, draw
from .user_loss import UserLoss

# At level 3 LLVM unrolls a block's loops before it can vectorise them, and the disabled pass splits sums likewise.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 2,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}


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
    unrolled: bool
    devices: tuple[jax.Device, ...]

    @property
    def width(self) -> int:
        return max(2, *(op.arity for op in self.operators))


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


def _fit_one(bucket: Bucket, programs: Program, rows: Rows, call: Call, job: Jobs, scratch: Scratch) -> Any:
    banks = bucket.banks
    program = Program(*(get(field, job.owner) for field in programs))
    if bucket.unrolled:
        program = program._replace(length=banks.results, n_params=banks.params, n_constants=banks.constants)
    interpreter, k = Interpreter(bucket.operators, banks, bucket.loss, program, rows), program.n_params
    start, scratch = interpreter.complete(
        job.start,
        scratch,
        lambda position, partner: draw(get(program.roles, position), job.seed, call.hints, position, partner),
    )
    stopping = Stopping(call.max_iter, call.tolerance, call.y_norm)

    def linearise(params: jax.Array, scratch: Scratch) -> tuple[Linearisation, Scratch]:
        loss, gram, scratch = interpreter.gram(params, scratch)
        return Linearisation(loss, loss - linear_gain(gram, k, program.n_linear), gram), scratch

    def loss_and_gradient(params: jax.Array, scratch: Scratch) -> tuple[jax.Array, jax.Array, Scratch]:
        loss, gram, scratch = interpreter.gram(params, scratch)
        return loss, gradient(gram, k, banks.params), scratch

    if bucket.optimizer is not None:
        return descend(loss_and_gradient, bucket.optimizer, start, scratch, stopping.max_iter, stopping.tolerance)
    blank = jnp.zeros(entry(banks.params + 1, 0), start.dtype)

    def solve(gram: jax.Array, damping: jax.Array) -> tuple[jax.Array, jax.Array]:
        return damped_step(gram, k, program.n_linear, damping, banks.params)

    return gauss_newton(linearise, solve, start, blank, scratch, stopping, (program.n_linear > 0) & (start[0] == 0))


def _fit_batch(bucket: Bucket, jobs: Jobs, programs: Program, table: jax.Array, call: Call) -> Solution:
    programs = programs._replace(code=programs.code.astype(jnp.int32)) if bucket.unrolled else programs
    rows = Rows(table, call.n_variables, call.n_blocks)
    if bucket.unrolled:
        one_block = len(table) == bucket.banks.variables + 2
        rows = Rows(table, bucket.banks.variables, 1 if one_block else rows.n_blocks)
    fit = partial(_fit_one, bucket, programs, rows, call)
    scratch = new_scratch(bucket.banks, bucket.width, rows, bucket.unrolled)
    if bucket.unrolled:
        return jax.vmap(lambda job: fit(job, scratch)[0])(jobs)

    def next_job(i: jax.Array, state: tuple[Solution, Scratch]) -> tuple[Solution, Scratch]:
        solution, scratch = fit(Jobs(*(get(field, i) for field in jobs)), state[1])
        return Solution(*(put(field, i, value) for field, value in zip(state[0], solution, strict=True))), scratch

    empty = Solution(jobs.start, jobs.start[:, 0], jobs.owner, jobs.owner)
    return lax.fori_loop(jnp.int32(0), jnp.sum(jobs.owner >= 0, dtype=jnp.int32), next_job, (empty, scratch))[0]


def _as_one_function(function: Any, *args: Any) -> tuple[Any, jax.Array]:
    """Have XLA emit all of `function`, loops too, as machine code. Its runtime would spend more on each step than
    the step does, and would need a kernel for each shape of tree to hide that."""

    def with_receipt(*args: Any) -> tuple[Any, jax.Array]:
        # XLA aborts if such a function ignores an argument, so one entry of each is read and returned.
        return function(*args), jnp.stack([leaf.ravel()[0].astype(jnp.float32) for leaf in jax.tree.leaves(args)])

    result, receipt = jax.jit(with_receipt)(*args)
    return result, set_xla_metadata(receipt, xla_cpu_small_call="true", inlineable="false")


def _compile(bucket: Bucket) -> Any:
    mesh = Mesh(np.array(bucket.devices), ("jobs",))
    split, whole = PartitionSpec("jobs"), PartitionSpec()

    def array(dtype: Any, *shape: int, spec: PartitionSpec = whole) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    banks, real, n, total = bucket.banks, bucket.dtype, bucket.n_programs, bucket.n_jobs * len(bucket.devices)
    jobs = Jobs(
        array(np.int32, total, spec=split),
        array(real, total, banks.params, spec=split),
        array(np.uint32, total, spec=split),
    )
    code = array(np.int32, n, banks.results, 1 + bucket.width)
    programs = Program(
        code, array(real, n, banks.constants), array(np.int8, n, banks.params), *[array(np.int32, n)] * 4
    )
    count = array(np.int32)
    call = Call(count, count, count, array(real), array(real), Hints(array(real, N_PEAKS), array(real, 2)))
    fit = partial(_fit_batch, bucket)
    on_cpu = bucket.devices[0].platform == "cpu"
    # A user's JAX code may hold operations, such as sorts, that only the runtime can run.
    whole_function = on_cpu and not bucket.unrolled and _is_elementwise(bucket)
    function: Any = partial(_as_one_function, fit) if whole_function else lambda *args: (fit(*args), ())
    if len(bucket.devices) > 1:
        function = jax.shard_map(
            function, mesh=mesh, in_specs=(split, whole, whole, whole), out_specs=split, check_vma=False
        )
    with jax.enable_x64(real is np.float64), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        lowered = jax.jit(function).lower(jobs, programs, array(real, *bucket.table_shape), call)
        return lowered.compile(_CPU_OPTIONS if on_cpu else None)


def _is_elementwise(bucket: Bucket) -> bool:
    def own_code(value: jax.Array) -> Any:
        custom = [(op, [value] * op.arity) for op in bucket.operators if isinstance(op, CustomOperator)]
        steps = [(op.on_device(*args), op.slopes_on_device(*args)) for op, args in custom]
        return steps, bucket.loss.reweighted(value, value, value)

    if not isinstance(bucket.loss, UserLoss) and not any(op.custom for op in bucket.operators):
        return True
    text = jax.jit(own_code).lower(jax.ShapeDtypeStruct((2,), np.float32)).as_text()
    return not any(f"stablehlo.{name}" in text for name in ("sort", "scatter", "custom_call", "fft"))


_lock = threading.Lock()


@lru_cache(maxsize=64)  # which frees the least recently used
def _compilation(bucket: Bucket) -> Future:
    executor = ThreadPoolExecutor(1)
    future = executor.submit(_compile, bucket)
    executor.shutdown(wait=False)
    return future


def compiled(bucket: Bucket) -> Future:
    """Compiles in a thread of its own, so that the host can prepare work meanwhile and Ctrl-C is heard."""
    with _lock:
        return _compilation(bucket)
