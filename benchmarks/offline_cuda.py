"""Runs the CUDA compiler on a machine with no GPU, and reads memory traffic from its output. Import it before JAX."""

import math
import os
import re
import sys
from importlib.util import find_spec

if not find_spec("nvidia") or not (nvcc := find_spec("nvidia.cuda_nvcc")):
    sys.exit("Install JAX's CUDA plugin: see docs/benchmarks.md")
os.environ["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={nvcc.submodule_search_locations[0]}"
os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}

CARDS = "H100", "T4"
# XLA's description of a device: a value for each card
DESCRIPTION = {
    "cuda_compute_capability": ("{major: 9 minor: 0}", "{major: 7 minor: 5}"),
    "core_count": (132, 40),
    "fpus_per_core": (128, 64),
    "clock_rate_ghz": (1.98, 1.59),
    "device_memory_size": (79 * 2**30, 15 * 2**30),
    "memory_bandwidth": (3352 * 10**9, 320 * 10**9),
    "l2_cache_size": (50 * 2**20, 4 * 2**20),
    "shared_memory_per_core": (227 * 1024, 64 * 1024),
    "shared_memory_per_block_optin": (227 * 1024, 64 * 1024),
    "shared_memory_per_block": (48 * 1024,) * 2,
    "threads_per_core_limit": (2048, 1024),
    "threads_per_block_limit": (1024,) * 2,
    "threads_per_warp": (32,) * 2,
    "registers_per_core_limit": (2**16,) * 2,
    "registers_per_block_limit": (2**16,) * 2,
    "block_dim_limit_x": (2**31 - 1,) * 2,
    "block_dim_limit_y": (2**16 - 1,) * 2,
    "block_dim_limit_z": (2**16 - 1,) * 2,
}


def device_for(card):
    import jax
    from jax.experimental.topologies import get_topology_desc

    jax.devices()  # which finds the plugin
    fields = " ".join(f"{name}: {values[CARDS.index(card)]}" for name, values in DESCRIPTION.items())
    target = f'platform_name: "CUDA" dnn_version_info {{major: 9 minor: 10}} gpu_device_info {{{fields}}}'
    return get_topology_desc(card, "cuda", target_config=target, topology="1x1x1").devices[0]


def _bytes_in(shapes):
    arrays = re.findall(r"(?:pred|[a-z]+(\d+))\[(.*?)\]", shapes)
    return sum(int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sizes))) for bits, sizes in arrays)


def bytes_per_iteration(hlo, inner_trips):
    """All that the launches in the module's last loop read and write. An array that is only partly read or written,
    as in the rolled form, counts whole."""
    bodies = dict(re.findall(r"^(ENTRY|%\S+) .*\{\n((?:  .*\n)+)\}", hlo, re.MULTILINE))

    def loops_in(name):
        return re.findall(r"body=(%[\w.-]+)", bodies[name])

    def traffic(name):
        lines = re.findall(r"(%\S+) = (.+?) ([a-z-]+)\(([^)]*)\)", bodies[name])
        size = {result: _bytes_in(shapes) for result, shapes, _, _ in lines}
        launches = [
            {result, *re.findall(r"%[\w.-]+", args)} for result, _, op, args in lines if op in ("fusion", "copy")
        ]
        return sum(size[array] for arrays in launches for array in arrays) + inner_trips * sum(
            map(traffic, loops_in(name))
        )

    return traffic(loops_in("ENTRY")[-1])
