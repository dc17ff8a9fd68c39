"""A search keeps its result through mishaps, and a checkpoint resumes only the search that wrote it."""

import errno
import json
import os
import pickle
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pyarrow.parquet
import pytest

import jaxregr as jr
from jaxregr._search import checkpoint, finals

X = np.linspace(0.5, 3, 40)
Y = np.exp(-X) + 0.01 * np.random.default_rng(0).normal(size=40)
SAMPLES = Path(__file__).parent / "samples"
SAMPLE_X = np.arange(1, 21) / 4
SAMPLE_Y = np.round(3 * np.tanh(SAMPLE_X - 2) + 0.1 * np.cos(37 * SAMPLE_X * SAMPLE_X), 3)


@pytest.mark.parametrize("failing", ["every checkpoint", "later checkpoints", "scores", "closing scores"])
def test_a_full_disk_costs_the_file_and_not_the_result(failing, tmp_path, monkeypatch):
    def full(*_):
        if failing != "later checkpoints" or any(tmp_path.glob("file")):
            raise OSError(errno.ENOSPC, "No space left on device")

    expected = jr.search(X, Y, max_size=2).best.formula
    monkeypatch.setattr(checkpoint, "_LEAST_INTERVAL", 0)
    monkeypatch.setattr(
        *((pyarrow.parquet.ParquetWriter, "write_table") if failing == "scores" else (os, "fsync")), full
    )
    with pytest.warns(RuntimeWarning, match="No space left") as warned:
        result = jr.search(X, Y, max_size=2, **{"scores" if "scores" in failing else "checkpoint": tmp_path / "file"})
    assert (result.best.formula, len(warned)) == (expected, 1)
    assert [file.name for file in tmp_path.iterdir()] == ["file"] * (failing == "later checkpoints")


@pytest.mark.parametrize("option", ["checkpoint", "scores"])
def test_a_path_that_cannot_be_written_fails_before_the_work(option, tmp_path):
    with pytest.raises(FileNotFoundError):
        jr.search(X, Y, max_size=2, **{option: tmp_path / "absent" / "file"})


def test_an_interrupt_in_the_final_fits_keeps_what_was_found(monkeypatch, rng):
    def interrupt(*_):
        raise KeyboardInterrupt

    x = rng.uniform(0, 3, 300_000)
    monkeypatch.setattr(finals, "optimise", interrupt)
    result = jr.search(x, 2.3 * np.exp(-1.4 * x) + 0.05 * rng.normal(size=len(x)), budget=400)
    assert (result.stopped, len(result.best.fitted)) == ("interrupted", len(x))
    assert result.best.params == pytest.approx([2.3, -1.4], rel=0.02)


CHANGES = {
    "primitive": lambda c: {"primitives": [jr.Primitive("bend", lambda w, a: jnp.cbrt(a + c * w[0]), 1, 1)]},
    "outer": lambda c: {"outer": jr.Primitive("bend", lambda w, a: a * c)},
    "loss": lambda c: {"loss": lambda y, prediction: jnp.abs(y - prediction) ** c},
    "complexity": lambda c: {"complexity": lambda tree: tree.size * c},
    "optimizer": lambda c: {"optimizer": optax.adam(0.01 * c)},
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_checkpoint_is_refused_once_a_function_has_changed(name, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxregr._fitting.engine.Fitter.prepare", lambda *_: type("Done", (), {"done": lambda: True}))

    def run(factor):
        # With no time, nothing is compiled, and the simplest models are saved.
        return jr.search(X, Y, max_size=1, time_limit=1e-9, checkpoint=tmp_path / "file", **CHANGES[name](factor))

    assert run(2.0).best.formula == run(2.0).best.formula
    with pytest.raises(ValueError, match="now computes something else"):
        run(1.5)


def test_a_result_pickles_whatever_its_primitive():
    for function in (jax.scipy.special.erf, jnp.cbrt):
        step = jr.Primitive("step", lambda w, a, function=function: function(w[0] * a), 1, 1)
        result = jr.search(X, 2 * np.asarray(function(0.7 * X)) + 0.01 * Y, [step], max_size=2)
        copy = pickle.loads(pickle.dumps(result))
        assert (repr(copy), *copy.best.predict(X)) == (repr(result), *result.best.predict(X))
        assert result.best.r_squared > 0.999


@pytest.mark.parametrize("size", [1e155, 3e-200, 7e300])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_y_whose_square_overflows(size, noise, rng):
    result = jr.search(X, size * (X**2 + noise * rng.normal(size=40)), budget=500)
    assert (result.best.template, result.best.params[0] / size) == ("c0*x**2", pytest.approx(1, abs=noise + 1e-12))
    assert result.best.r_squared > 0.999 and result.best.stderr[0] < 0.02 * size
    assert np.isfinite([result.best.score, result.best.description_length, result.best.aic * noise]).all() or not noise
    assert "Noise" in repr(result)


@pytest.mark.parametrize("name", ["log10", "log1p", "arcsinh", "erf"])
def test_any_function_can_be_the_outer_one(name):
    y = jr.fit(f"{name}(0.37*x)", X, X).fitted
    assert jr.search(X, y, "arithmetic", max_size=3, outer=name).best.formula == f"{name}(0.37*x)"


STEP = jr.Primitive("step", lambda w, a: jax.scipy.special.erf(w[0] * a + w[1]), 1, 2)


def test_a_default_search_of_format_1_keeps_its_models_and_goes_on(tmp_path):
    path = shutil.copy(SAMPLES / "checkpoint_default_v1.json", tmp_path)
    least = min(saved["loss"] for saved in json.loads(Path(path).read_text())["pool"].values())
    assert jr.search(SAMPLE_X, SAMPLE_Y, budget=0, checkpoint=path, loss="squared").front[-1].sse <= least * 1.0001
    path = shutil.copy(SAMPLES / "checkpoint_default_v1.json", tmp_path)
    for budget in (300, 600):  # the second reads what the first wrote
        resumed = jr.search(SAMPLE_X, SAMPLE_Y, budget=budget, checkpoint=path)
        assert resumed.budget >= budget and resumed.best.r_squared > 0.99


def test_a_custom_search_of_format_1_goes_on(tmp_path):
    path = shutil.copy(SAMPLES / "checkpoint_custom_v1.json", tmp_path)
    resumed = jr.search(SAMPLE_X, SAMPLE_Y, [STEP, "wadd"], 3, loss="huber", checkpoint=path)
    assert (resumed.coverage.complete_size, resumed.best.r_squared > 0.99) == (3, True)


def test_models_of_format_1_keep_their_figures():
    assert jr.load(SAMPLES / "model_custom_v1.json", [STEP]).predict([2.0]) == pytest.approx([0.01492357])
    huber, poisson = (jr.load(SAMPLES / f"model_{name}_v1.json") for name in ("huber", "poisson"))
    assert (*huber.stderr, huber.loss) == pytest.approx((0.12981909, 0.38878055, 12.9746217))
    assert np.ravel(huber.prediction_interval([2.0])) == pytest.approx([-1.94722467, 1.58591382])
    assert (*poisson.stderr, poisson.loss) == pytest.approx((0.34617319, 0.04946921, 9.66585985))
    assert "Poisson" in poisson.noise


def test_a_pickle_of_release_0_3_opens(tmp_path):
    result = pickle.loads((SAMPLES / "result_0.3.0.pickle").read_bytes())
    assert (*result.best.stderr, result.best.score) == pytest.approx((0.10765216, 0.3223953, 3.94805531))
    result.save(tmp_path / "result.json")
    assert repr(jr.load(tmp_path / "result.json")) == repr(result)
    assert "Gaussian" in result.best.summary()


def test_a_unit_that_overflows_a_coefficient_loses_no_result(rng):
    x = np.linspace(0.5, 3, 60)
    y = 1e250 * np.exp(-2 * x) * (1 + 0.01 * rng.normal(size=60))
    assert jr.search(x, y, max_size=3).best.r_squared > 0.99


def test_a_checkpoint_of_format_2_keeps_its_models_and_goes_on(tmp_path):
    path = shutil.copy(SAMPLES / "checkpoint_v2.json", tmp_path)
    assert jr.search(SAMPLE_X, SAMPLE_Y, budget=0, checkpoint=path).budget >= 60
    resumed = jr.search(SAMPLE_X, SAMPLE_Y, budget=400, checkpoint=path)
    assert resumed.budget >= 400 and resumed.best.r_squared > 0.99
