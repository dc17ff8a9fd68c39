"""The hardware that work may use. Nothing here runs on import."""

import os
import threading
from collections.abc import Generator
from contextlib import ContextDecorator, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

import jax
from jaxlib.xla_client import make_cpu_client
from threadpoolctl import threadpool_limits

_environment = threading.Lock()
_others_are_busy = ContextVar("others_are_busy", default=False)


def usable_cores() -> int:
    return 1 if _others_are_busy.get() else os.process_cpu_count() or 1


@contextmanager
def one_core() -> Generator[None]:
    """While other processes have the rest."""
    with _others_are_busy.set(True):
        yield


class _OneBlasThread(ContextDecorator):
    """BLAS rounds differently with each number of threads. The limit is the process's, so the last user lifts it."""

    _lock, _users, _limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.close()


one_blas_thread = _OneBlasThread()


@cache
def cpu_device() -> jax.Device:
    if "cpu" in (jax.config.values["jax_platforms"] or "cpu"):
        return jax.local_devices(backend="cpu")[0]
    # JAX_PLATFORMS=cuda names the accelerator to use. Small and float64 work would crawl there.
    return make_cpu_client().local_devices()[0]  # type: ignore[attr-defined]


@cache
def kernel_device() -> jax.Device:
    """A CPU client with no pool of threads, whose calls run on the thread that makes them. Given a pool, XLA would
    share out the kernel's tiny steps instead of emitting them as one function, and take four times as long."""
    cpu_device()  # JAX's own client must not be made while the variable is set
    with _environment:
        outside = os.environ.get("PJRT_NPROC")
        os.environ["PJRT_NPROC"] = "1"
        try:
            return make_cpu_client(asynchronous=False).local_devices()[0]  # type: ignore[attr-defined]
        finally:
            os.environ.pop("PJRT_NPROC")
            os.environ |= {"PJRT_NPROC": outside} if outside else {}


def accelerators() -> tuple[jax.Device, ...]:
    """All of this process's, unless `jax.default_device` chooses. That is a setting of the calling thread."""
    chosen = jax.config.values["jax_default_device"]
    devices = jax.local_devices(backend=chosen) if chosen is None or isinstance(chosen, str) else [chosen]
    return tuple(device for device in devices if device.platform != "cpu")


@contextmanager
def float64_on_cpu() -> Generator[None]:
    with jax.enable_x64(True), jax.default_device(cpu_device()):
        yield
