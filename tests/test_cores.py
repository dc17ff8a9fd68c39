"""A search takes one path, whoever does its tasks."""

import json
import os
import sys
import time
from concurrent.futures import Future

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import jaxregr as jr
from jaxregr._core.devices import one_blas_thread
from jaxregr._search import agenda, crew, settings

RNG = np.random.default_rng(3)
A, B, C = RNG.uniform(1, 3, (3, 3000))
NOISE = 0.02 * RNG.normal(size=3000)
LONG = np.sin(A * B) / (1 + A * B) + np.exp(np.sin(2.3 * C)) / np.sqrt(C + 0.7)
CURVE = {"X": A[:150], "y": (np.sin(3 * A) / A + NOISE)[:150]}
SEARCHES = {
    "more rows than the sample": {"X": {"a": A, "b": B}, "y": np.sin(A * B) + B + NOISE},
    "smaller searches": {"X": {"a": A[:200], "b": B[:200], "c": C[:200]}, "y": LONG[:200], "budget": 2300},
    "counts": {"X": A[:200], "y": RNG.poisson(5 * A[:200] ** 2)},
    "a shape": {"X": A[:60], "y": (np.tanh(A) + NOISE)[:60], "shape": {"x": "increasing"}},
    "a template": {"X": {"a": A[:90], "b": B[:90]}, "y": (A**2 * np.exp(-B) + NOISE)[:90], "template": "f(a)*g(b) + c"},
    "units": {
        "X": {"a": A[:200], "b": B[:200], "t": C[:200]},
        "y": (A / C * np.cos(A / B) + NOISE)[:200],
        "x_units": ["m", "m", "s"],
        "y_units": "m/s",
    },
}


@pytest.fixture(autouse=True)
def lag_from_the_start(monkeypatch):
    monkeypatch.setattr(settings.LagSettings, "at", lambda self, work: 40 * self.growth)


@pytest.fixture(scope="module")
def workers():
    return crew.Crew()


def searched(monkeypatch, workers, cores, **options):
    monkeypatch.setattr(agenda, "CREW", workers)
    monkeypatch.setattr(crew, "_room", lambda: cores - 1)
    result = jr.search(**{"budget": 1200} | options)
    return result.budget, result.coverage.beyond, [model.formula for model in (result.best, *result.front)]


@pytest.mark.parametrize("options", SEARCHES.values(), ids=SEARCHES)
def test_workers_give_the_result_of_one_core(options, workers, monkeypatch):
    alone, before, deadline = searched(monkeypatch, workers, 1, **options), workers.tasks_done, time.monotonic() + 30
    while workers.tasks_done < before + 3:  # a search does not wait for them to start
        assert searched(monkeypatch, workers, 3, **options) == alone
        assert time.monotonic() < deadline


@pytest.mark.parametrize("program", ["exit 1", "echo nonsense", "sleep 20"])
def test_a_search_goes_on_alone_if_no_worker_starts(program, tmp_path, monkeypatch):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\n{program}\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    assert searched(monkeypatch, crew.Crew(), 2, **CURVE) == searched(monkeypatch, crew.Crew(), 1, **CURVE)


def test_a_task_whose_worker_died_is_done_again(monkeypatch):
    class Dying(crew.Crew):
        def offer(self, task, view, *_):
            reading, writing = os.pipe()
            os.close(writing)
            with open(os.devnull, "wb") as to, open(reading, "rb") as back, pytest.raises(EOFError):
                self._hand_over(future := Future(), task, view.packed, to, back)
            return future

    assert searched(monkeypatch, Dying(), 2, **CURVE) == searched(monkeypatch, crew.Crew(), 1, **CURVE)


def test_a_users_primitive_starts_no_worker(monkeypatch):
    bump, workers = jr.Primitive("bump", lambda w, a: 1 / (1 + w[0] * a * a), n_params=1), crew.Crew()
    searched(monkeypatch, workers, 4, primitives=["parametric", bump], **CURVE)
    assert not workers._threads


def test_a_checkpoint_keeps_the_tasks_that_were_under_way(workers, tmp_path, monkeypatch):
    path, waiting = tmp_path / "checkpoint.json", set()
    for budget in range(150, 1200, 150):
        searched(monkeypatch, workers, 2, budget=budget, checkpoint=path, **CURVE)
        waiting |= {item[0] for item in json.loads(path.read_text())["agenda"]["items"]}
    assert {"sweep", "growth"} <= waiting
    assert searched(monkeypatch, workers, 2, checkpoint=path, **CURVE) == searched(monkeypatch, workers, 1, **CURVE)


def test_a_label_that_cannot_be_pickled_starts_no_worker(monkeypatch):
    searched(monkeypatch, workers := crew.Crew(), 4, X={(lambda: "a label"): CURVE["X"]}, y=CURVE["y"], budget=300)
    assert not workers._threads


def test_blas_has_one_thread_until_the_last_search_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with one_blas_thread:
            jr.search(**CURVE, budget=1)
            assert threads() == {1}
        assert threads() == {2}
