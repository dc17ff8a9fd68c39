"""Compiles the kernel for a bucket, in the background, unless this or an earlier process has."""

import os
import pickle
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.xla_client import get_topology_for_devices

from .._core.custom import CustomOperator
from .._core.devices import cpu_device
from .._io.cache import Entry
from .interpreter import Program
from .kernel import Bucket, Call, Form, Jobs, fit_batch
from .starts import N_PEAKS, Hints
from .user_loss import UserLoss

# At level 3 LLVM unrolls a block's loops before it can vectorise them, and the disabled pass splits sums likewise.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 2,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}


def _as_one_function(function: Any, *args: Any) -> tuple[Any, jax.Array]:
    """Have XLA emit all of `function`, loops too, as machine code. Its runtime would spend more on each step than
    the step does, and would need a kernel for each shape of tree to hide that."""

    def with_receipt(*args: Any) -> tuple[Any, jax.Array]:
        # XLA aborts if such a function ignores an argument, so one entry of each is read and returned.
        return function(*args), jnp.stack([leaf.ravel()[0].astype(jnp.float32) for leaf in jax.tree.leaves(args)])

    result, receipt = jax.jit(with_receipt)(*args)
    return result, set_xla_metadata(receipt, xla_cpu_small_call="true", inlineable="false")


def compile_kernel(bucket: Bucket) -> Any:
    mesh = Mesh(np.array(bucket.devices), ("jobs",))
    split, whole = PartitionSpec("jobs"), PartitionSpec()

    def array(dtype: Any, *shape: int, spec: PartitionSpec = whole) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    banks, real, n, total = bucket.banks, bucket.dtype, bucket.n_programs, bucket.capacity
    jobs = Jobs(
        array(np.int32, total, spec=split),
        array(real, total, banks.params, spec=split),
        array(np.uint32, total, spec=split),
    )
    code = array(bucket.code_dtype, n, banks.results, 1 + bucket.width)
    programs = Program(
        code, array(real, n, banks.constants), array(np.int8, n, banks.params), *[array(np.int32, n)] * 4
    )
    count = array(np.int32)
    call = Call(count, count, count, array(real), array(real), Hints(array(real, N_PEAKS), array(real, 2)))
    fit = partial(fit_batch, bucket)
    on_cpu = bucket.devices[0].platform == "cpu"
    # A user's JAX code may hold operations, such as sorts, that only the runtime can run.
    whole_function = on_cpu and bucket.form is Form.LOOP and _is_elementwise(bucket)
    function: Any = partial(_as_one_function, fit) if whole_function else lambda *args: (fit(*args), ())
    if len(bucket.devices) > 1:
        function = jax.shard_map(
            function, mesh=mesh, in_specs=(split, whole, whole, whole), out_specs=split, check_vma=False
        )
    with jax.enable_x64(real is np.float64), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        lowered = jax.jit(function).lower(jobs, programs, array(real, *bucket.table_shape), call)
        return lowered.compile(_CPU_OPTIONS if on_cpu else None)


def _has_users_function(bucket: Bucket) -> bool:
    return isinstance(bucket.loss, UserLoss) or any(op.custom for op in bucket.operators)


def _is_elementwise(bucket: Bucket) -> bool:
    def own_code(value: jax.Array) -> Any:
        custom = [(op, [value] * op.arity) for op in bucket.operators if isinstance(op, CustomOperator)]
        steps = [(op.on_device(*args), op.slopes_on_device(*args)) for op, args in custom]
        return steps, bucket.loss.reweighted(value, value, value)

    if not _has_users_function(bucket):
        return True
    text = jax.jit(own_code).lower(jax.ShapeDtypeStruct((2,), np.float32)).as_text()
    return not any(f"stablehlo.{name}" in text for name in ("sort", "scatter", "custom_call", "fft"))


def _entry(bucket: Bucket) -> Entry | None:
    """None for a kernel with a user's code in it, which has no name that lasts."""
    own_optimizer = not isinstance(bucket.optimizer, str | None)
    if _has_users_function(bucket) or own_optimizer:
        return None
    client, cards = bucket.devices[0].client, [(device.id, device.device_kind) for device in bucket.devices]
    # A cluster's machines share a home folder, and one processor's instructions may be illegal on another.
    processor = get_topology_for_devices([cpu_device()]).fingerprint()
    compiler = jax.__version__, jaxlib.__version__, client.platform_version, os.environ.get("XLA_FLAGS")
    return Entry(
        "kernel", bucket._replace(devices=()), cards, processor, compiler, bucket.optimizer and version("optax")
    )


def is_stored(bucket: Bucket) -> bool:
    return (entry := _entry(bucket)) is not None and entry.exists()


def _loaded_or_compiled(bucket: Bucket) -> Any:
    """No failure to load or store may cost the kernel, and JAX names no one type for those."""
    entry = _entry(bucket)
    if entry and (stored := entry.read()):
        with suppress(Exception):
            code, inputs, outputs = pickle.loads(stored)
            return _tried(bucket, deserialize_and_load(code, inputs, outputs, bucket.devices[0].client, bucket.devices))
    executable = compile_kernel(bucket)
    # If JAX has a cache of its own, the kernel is kept there, and what comes out of that cannot be serialised whole.
    if entry and not jax.config.values["jax_compilation_cache_dir"]:
        with suppress(Exception):
            entry.write(pickle.dumps(serialize(executable)))
    return executable


def _tried(bucket: Bucket, executable: Any) -> Any:
    """Code that this machine cannot run may load, and fail only when it is called."""
    jobs, *rest = jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), executable.args_info[0])
    with jax.enable_x64(bucket.dtype is np.float64):
        jax.block_until_ready(executable(jobs._replace(owner=jobs.owner - 1), *rest))
    return executable


_lock = threading.Lock()


@lru_cache(maxsize=64)  # which frees the least recently used
def _compilation(bucket: Bucket) -> Future:
    executor = ThreadPoolExecutor(1)
    future = executor.submit(_loaded_or_compiled, bucket)
    executor.shutdown(wait=False)
    return future


def compiled(bucket: Bucket) -> Future:
    """Compiles in a thread of its own, so that the host can prepare work meanwhile and Ctrl-C is heard."""
    with _lock:
        return _compilation(bucket)
