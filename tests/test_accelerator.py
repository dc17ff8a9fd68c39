"""The GPU's kernels and its scheduling. With no GPU, the CPU plays its part."""

import json
import signal
import threading
import time
from concurrent.futures import Future
from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxregr as jr
from jaxregr._core import devices
from jaxregr._core.parser import parse
from jaxregr._core.primitives import resolve_primitives
from jaxregr._core.programs import encode, run_on_host
from jaxregr._fitting import accelerator, engine
from jaxregr._fitting.compilation import compiled
from jaxregr._fitting.draws import best_of_runs, draws_for
from jaxregr._fitting.kernel import Form
from jaxregr._fitting.sharing import Kernel, Queue
from jaxregr._fitting.shortening import shortened
from jaxregr._generation.enumeration import enumeration_of
from jaxregr._search.proposers import sweep

X = np.linspace(0.5, 3, 40)
Y = np.sin(2 * X) + X + 0.01 * np.cos(50 * X**3)
SHORT = ["a*exp(b*x) + c*x", "a/(x + b) + c", "a*abs(x - 1)**b", "(x + a)/(x*x + b)", "a*log(x - 1)", "x"]
LONG = ["a*exp(b*x) + c*x + d/(x + 2) + 0.5*e*x*x", "a + b*log(x + 1)*abs(x + c)**0.5 + d*x + e*exp(x)"]
SCREENING = engine.Effort(12, 1e-4, np.float32)


def finished(value):
    (future := Future()).set_result(value)
    return future


class Device:
    """A stand-in, which runs the CPU's kernel. It compiles until told to stop."""

    def __init__(self):
        self.accelerator, self.orders, self.calls = accelerator.Accelerator((devices.cpu_device(),)), {}, []
        self.accelerator.lanes = 2**17
        self.is_compiling, self.before_call, self.own_kernels = False, lambda bucket: None, False

    def compiled(self, bucket):
        if bucket.form is Form.LOOP:
            return compiled(bucket)
        if bucket not in self.orders:
            self.orders[bucket] = Future()
            if not self.is_compiling:
                self.orders[bucket].set_result(self._kernel(bucket))
        return self.orders[bucket]

    def finish_compiling(self):
        self.is_compiling = False
        for bucket, order in list(self.orders.items()):
            order.set_result(self._kernel(bucket))

    def _kernel(self, bucket):
        kernel = compiled(bucket if self.own_kernels else bucket._replace(form=Form.LOOP)).result()

        def call(jobs, programs, *rest):
            self.before_call(bucket)
            self.calls.append((bucket, np.count_nonzero(jobs.owner >= 0)))
            code = programs.code if self.own_kernels else np.int32(programs.code)
            return kernel(jobs, programs._replace(code=code), *rest)

        return call


@pytest.fixture
def device(monkeypatch):
    device = Device()
    monkeypatch.setattr(engine, "current_accelerator", lambda: device.accelerator)
    monkeypatch.setattr(engine, "compiled", device.compiled)
    monkeypatch.setattr(accelerator, "compiled", device.compiled)
    monkeypatch.setattr(accelerator, "is_stored", lambda bucket: False)
    earlier = set(threading.enumerate())
    yield device
    for thread in set(threading.enumerate()) - earlier:  # a sweep that was stopped finishes the batches in hand
        if not thread.daemon:
            thread.join()


@pytest.fixture
def eager(device, monkeypatch):
    """Even small sweeps screen in float32, and want the device."""
    begin = sweep.Sweep.__init__

    def in_float32(self, *args):
        begin(self, *args)
        self._repays_float32 = True

    monkeypatch.setattr(sweep.Sweep, "__init__", in_float32)
    monkeypatch.setattr(accelerator, "_REPAYS_COMPILING", 0)
    return device


@pytest.fixture
def real(eager):
    """The GPU's own kernels, on a GPU if there is one."""
    eager.accelerator.devices, eager.own_kernels = (jax.devices()[0],), True
    return eager


def alone(function, *args, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "current_accelerator", lambda: None)
        return function(*args, **options)


def assert_alike(found, expected):
    assert found.coverage.sizes == expected.coverage.sizes
    assert found.best.description_length == pytest.approx(expected.best.description_length, abs=1e-3)


@cache
def many_programs():
    return encode([parse(formula, ["x"]) for formula in SHORT[:4]]).take(np.arange(2000) % 4)


def screened():
    return engine.Fitter(X[None], Y).fit_best(many_programs(), SCREENING, 8, np.arange(2000))


def test_shortened_programs_compute_the_same(rng):
    twice = jr.Primitive("twice", lambda w, a, b: (size := abs(a)) ** b + 3 * size + 2 / (b + 3), arity=2)
    trees = enumeration_of(resolve_primitives(["const", "inv", "pow", "abs", "mul", twice]), 1)
    programs = trees.alphabet.programs(trees.level(6).rows)
    values = rng.uniform(0.5, 1.5, programs.values.shape[1])
    programs = programs._replace(values=np.where(np.isnan(programs.values), values, 0))
    short = shortened(programs)
    assert (short.length < programs.length).all()
    assert (short.length < programs.length - 1).any()
    assert short.n_constants.max() == 3 < programs.n_constants.max()
    expected = np.sum((run_on_host(programs, X[None], np.outer(values, X**0)) - Y) ** 2, axis=1)
    found = engine.Fitter(X[None], Y).fit_best(short, engine.Effort(0, 0)).sse
    np.testing.assert_allclose(found[expected < 1e20], expected[expected < 1e20], rtol=1e-9)


@pytest.mark.parametrize(("formulas", "rows", "form"), [(SHORT, 30, Form.UNROLLED), (SHORT + LONG, 300, Form.ROLLED)])
def test_the_gpu_forms_agree_with_the_cpu_form(formulas, rows, form, real, monkeypatch):
    x, programs = np.linspace(0.5, 3, rows), encode([parse(formula, ["x"]) for formula in formulas])
    draws = draws_for(programs, 8, np.arange(programs.size))
    monkeypatch.setattr(engine, "_FEWEST_SHARED_JOBS", 0)
    monkeypatch.setattr(engine, "rungs_of", lambda programs, _: np.full(programs.size, 2 * (form is Form.ROLLED)))
    monkeypatch.setattr("jaxregr._fitting.sharing._LEAST_FILL", 0)
    real.accelerator.lanes = 2**12

    def solutions():
        fitter = engine.Fitter(x[None], 2.5 * np.exp(-0.8 * x) + 0.3 * x + 0.02 * np.sin(40 * x))
        for steps in (0, 2, 24):
            real.accelerator.pace.clear()
            yield fitter.fit(programs, engine.Effort(steps, 1e-6, np.float32), draws.jobs())

    found, expected = list(solutions()), alone(lambda: list(solutions()))
    assert [(bucket.form, jobs) for bucket, jobs in real.calls] == [(form, draws.repeats.sum())] * 3
    np.testing.assert_allclose(found[0].params, expected[0].params, rtol=1e-4)
    assert np.mean(np.isclose(found[1].sse, expected[1].sse, rtol=1e-2)) > 0.9
    np.testing.assert_allclose(*(best_of_runs(both[2], draws.repeats).sse for both in (found, expected)), rtol=0.02)


def test_a_sweep_in_the_gpu_form_resumes_and_finds_what_the_cpu_finds(real, tmp_path):
    expected = alone(jr.search, X, Y, "arithmetic", 9)
    begun = jr.search(X, Y, "arithmetic", 9, budget=expected.budget // 2, checkpoint=tmp_path / "progress.json")
    assert begun.stopped == "budget"
    assert real.calls
    resumed = jr.search(X, Y, "arithmetic", 9, checkpoint=tmp_path / "progress.json")
    assert_alike(resumed, expected)


def test_the_cpu_does_a_whole_sweep_while_the_device_compiles(eager):
    eager.is_compiling = True
    assert_alike(jr.search(X, Y, "arithmetic", 9), alone(jr.search, X, Y, "arithmetic", 9))
    assert eager.orders
    assert not eager.calls


def test_a_time_limit_and_an_interrupt_hold_while_the_device_compiles(eager, monkeypatch):
    eager.is_compiling = True
    main, once = threading.get_ident(), iter([True])

    def interrupting(bucket):
        if next(once, False):
            signal.pthread_kill(main, signal.SIGINT)
        return eager.compiled(bucket)

    monkeypatch.setattr(accelerator, "compiled", interrupting)
    # In this order, since a search's threads may outlive it for a moment, and would interrupt the next.
    assert jr.search(X, Y, "arithmetic", 12).stopped == "interrupted"
    assert jr.search(X, Y, "arithmetic", 12, time_limit=3).stopped == "time_limit"


def test_the_device_joins_a_batch_once_it_has_compiled(eager, monkeypatch):
    expected, on_cpu, once = alone(screened), engine.Fitter._on_cpu, iter([True])
    eager.is_compiling = True

    def compiled_meanwhile(*args, **options):
        if next(once, False):
            eager.finish_compiling()
        return on_cpu(*args, **options)

    monkeypatch.setattr(engine, "usable_cores", lambda: 1)
    monkeypatch.setattr("jaxregr._fitting.sharing._LONGEST_CALL", 0.01)
    monkeypatch.setattr(engine.Fitter, "_on_cpu", compiled_meanwhile)
    found = screened()
    assert 0 < sum(jobs for _, jobs in eager.calls) < 8 * 2000
    assert np.mean(np.isclose(found.sse, expected.sse, rtol=1e-2)) > 0.97


def test_fit_many_shares_its_screening_and_keeps_a_long_formula_off_the_device(eager):
    formulas = [*SHORT[:4] * 150, "*".join(["(x + a)"] * 15)]
    found, expected = jr.fit_many(formulas, X, Y), alone(jr.fit_many, formulas, X, Y)
    assert {bucket.banks.results for bucket in eager.orders} == {6}
    assert eager.calls
    assert np.mean(np.isclose(found.sse, expected.sse, rtol=1e-2)) > 0.97


def test_small_jobs_and_the_default_search_compile_nothing_for_the_device(device):
    jr.fit_many(SHORT * 200, X, Y)
    jr.search(X, Y, "arithmetic", 8)
    assert jr.search(X, Y, budget=1000).best.formula == alone(jr.search, X, Y, budget=1000).best.formula
    assert not device.orders


@pytest.mark.parametrize("kind", [ValueError, jax.errors.JaxRuntimeError])
def test_calls_are_halved_when_the_device_runs_out_of_memory(kind, eager):
    def limited(bucket):
        if bucket.n_jobs > 1024:
            raise kind("RESOURCE_EXHAUSTED: out of memory")

    eager.before_call = limited
    np.testing.assert_array_equal(screened().sse, alone(screened).sse)
    screened()
    assert {bucket.n_jobs for bucket, _ in eager.calls} == {1024}


@pytest.mark.parametrize("when", ["compiling", "running"])
def test_a_device_that_fails_costs_no_result(when, eager, monkeypatch):
    def failing(bucket):
        raise jax.errors.JaxRuntimeError("INTERNAL: no kernel image")

    if when == "compiling":
        (broken := Future()).set_exception(jax.errors.JaxRuntimeError("INTERNAL: no kernel image"))
        monkeypatch.setattr(accelerator, "compiled", lambda bucket: broken)
    eager.before_call = failing
    with pytest.warns(RuntimeWarning, match="CPU goes on alone.*no kernel image"):
        first = screened()
    np.testing.assert_array_equal([first.sse, screened().sse], [alone(screened).sse] * 2)


class Room(SimpleNamespace):
    __hash__ = object.__hash__


def run_queue(rungs, repeats, ready, pace=0.0, seconds=1e-3):
    """Who got each draw: a rung, or -1 for the CPU."""
    card, takers = accelerator.Accelerator(()), np.full(len(rungs), -2)
    kernels = {rung: Kernel(Room(rung=rung, capacity=200, n_jobs=200), finished(None)) for rung in ready}
    card.pace = {kernel.bucket: pace for kernel in kernels.values()}

    def on_device(part, room):
        assert 100 <= repeats[part].sum() <= 200
        time.sleep(pace)
        return room.rung

    for part, taker in Queue(card, kernels, rungs, repeats, seconds * repeats, 1).run(on_device, lambda part: -1, 3):
        assert (takers[part] == -2).all()
        takers[part] = taker
    return takers


@pytest.mark.parametrize("seed", range(30))
def test_each_draw_is_taken_once_and_by_a_kernel_that_holds_it(seed):
    rng = np.random.default_rng(seed)
    rungs = np.sort(rng.integers(5, size=rng.integers(1, 400)))
    takers = run_queue(rungs, rng.integers(1, 17, len(rungs)), np.flatnonzero(rng.random(4) < 0.6).tolist())
    assert np.all((takers == -1) | (takers >= rungs))


def test_a_fast_device_gets_the_work_and_a_slow_one_does_not():
    rungs, repeats = np.zeros(400, int), np.full(400, 10)
    assert np.mean(run_queue(rungs, repeats, [0]) == 0) > 0.9
    assert np.all(run_queue(rungs, repeats, [0], pace=5.0) == -1)


def test_the_default_device_chooses_the_accelerators(monkeypatch):
    cards, cpu = [SimpleNamespace(platform="gpu")] * 2, devices.cpu_device()
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [cpu] if backend == "cpu" else cards)
    assert devices.accelerators() == tuple(cards)
    for choice in (cpu, "cpu"):
        with jax.default_device(choice):
            assert devices.accelerators() == ()


SEVERAL = """
import json, numpy as np, jax, jaxregr as jr
from jaxregr._fitting import accelerator, engine
x, formulas = np.linspace(0.5, 3, 30), ["a/(x + b) + c", "a*x + b/x"] * 300
expected = jr.fit_many(formulas, x, np.sqrt(x)).sse
four = accelerator.Accelerator(tuple(jax.devices()))
four.lanes, accelerator._REPAYS_COMPILING, engine.current_accelerator = 2**14, 0, lambda: four
compiled = accelerator.compiled
accelerator.compiled = lambda bucket: (compiled(bucket).result(), compiled(bucket))[1]
agree = np.isclose(jr.fit_many(formulas, x, np.sqrt(x)).sse, expected, rtol=1e-3)
print(json.dumps([[len(bucket.devices) for bucket in four.pace], agree.mean()]))
"""


def test_several_devices_split_a_call(run_python):
    used, agreement = json.loads(run_python(SEVERAL, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu"))
    assert used == [4]
    assert agreement > 0.97


ONLY_A_CARD = """
import jax, jax.numpy as jnp, numpy as np, optax, jaxregr as jr
from jax._src import compiler
from jax.extend.backend import register_backend_factory
from jaxlib.xla_client import make_cpu_client
register_backend_factory("card", make_cpu_client)
card, on_card, compile = jax.devices()[0].client, [], compiler.compile_or_get_cached
compiler.compile_or_get_cached = lambda client, *rest: (on_card.append(client is card), compile(client, *rest))[1]
x = np.linspace(1, 3, 30)
cube_root = jr.Primitive("root", lambda w, a: jnp.cbrt(a + w[0]), arity=1, n_params=1)
assert jr.search(np.column_stack([x, np.cos(9 * x)]), x**2 * np.cos(9 * x)).best.sse < 1e-15
assert jr.search(x, np.cbrt(x + 2), [cube_root], max_size=2).best.sse < 1e-15
assert jr.fit("a*x", x, 2 * x, [1], loss=lambda y, p: jnp.cosh(y - p) - 1).sse < 1e-9
assert jr.fit("a*x", x, 2 * x, [1], optimizer="adam").sse < 1e-6
print(sum(on_card), len(on_card) > 0)
"""


def test_small_work_stays_on_the_cpu_though_jax_platforms_leaves_it_out(run_python):
    assert run_python(ONLY_A_CARD, JAX_PLATFORMS="card").split() == ["0", "True"]
