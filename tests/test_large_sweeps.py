import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxregr as jr
from jaxregr._fitting import engine
from jaxregr._search import settings

X = np.linspace(0.5, 3, 40)
Y = np.sin(2 * X) + X + 0.01 * np.cos(50 * X**3)
PRELUDE = """
import json, os, signal, sys, numpy as np, jax, jaxregr as jr
X = np.linspace(0.5, 3, 40)
Y = np.sin(2 * X) + X + 0.01 * np.cos(50 * X**3)
"""
# Saves after every step, and dies in the middle of one of those writes, or just after it.
KILLED = """
from jaxregr._search import checkpoint
checkpoint._LEAST_INTERVAL, checkpoint._SHARE_OF_TIME = 0, 1e9
sync, writes = os.fsync, []
def dying(descriptor):
    writes.append(descriptor)
    if len(writes) == {write}:
        os.ftruncate(descriptor, 100)
        os.kill(os.getpid(), signal.SIGKILL)
    sync(descriptor)
os.fsync = dying
jr.search(X, Y, checkpoint={path!r}, **{options!r})
"""


def outcome(result):
    return [[model.formula for model in [*result.front, *result.top(50)]], repr(result.coverage)]


@pytest.mark.parametrize(
    ("options", "write"), [({"primitives": "arithmetic", "max_size": 8}, 11), ({"budget": 1500}, 16)]
)
def test_a_search_killed_during_a_write_resumes_to_the_same_result(options, write, tmp_path):
    path = str(tmp_path / "progress.json")
    killed = subprocess.run(
        [sys.executable, "-c", PRELUDE + KILLED.format(write=write, path=path, options=options)], timeout=240
    )
    assert killed.returncode == -signal.SIGKILL
    assert len(json.loads((tmp_path / "progress.json").read_text())["archive"]) > 20
    assert outcome(jr.search(X, Y, checkpoint=path, **options)) == outcome(jr.search(X, Y, **options))


def test_a_search_resumed_after_every_proposer_has_run_does_the_same_work(tmp_path):
    y = Y + np.random.default_rng(0).normal(0, 0.02, len(Y))
    jr.search(X, y, budget=900, checkpoint=(path := tmp_path / "progress.json"))
    assert all(json.loads(path.read_text())["spent"].values())
    resumed, whole = jr.search(X, y, budget=1800, checkpoint=path), jr.search(X, y, budget=1800)
    assert (outcome(resumed), resumed.budget) == (outcome(whole), whole.budget)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    x = np.arange(1, 21) / 4
    y, path = (
        np.round(np.sin(2 * x) + x, 3),
        shutil.copy(Path(__file__).parent / "samples/checkpoint_v1.json", tmp_path),
    )
    assert jr.search(x, y, "arithmetic", 5, budget=0, checkpoint=path).coverage.complete_size > 1
    resumed, whole = jr.search(x, y, "arithmetic", 5, checkpoint=path), jr.search(x, y, "arithmetic", 5)
    assert resumed.coverage.sizes == whole.coverage.sizes
    assert [model.sse for model in resumed.front] == pytest.approx([model.sse for model in whole.front])


def test_a_sweep_resumes_with_another_size_of_batch(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(settings, "replace", lambda sweep, **changes: replace(sweep, **changes | {"batch": 100}))
        begun = jr.search(X, Y, "arithmetic", 7, budget=400, checkpoint=tmp_path / "progress.json")
    assert not begun.coverage[-1].complete
    resumed = jr.search(X, Y, "arithmetic", 7, checkpoint=tmp_path / "progress.json")
    assert sum(size.distinct for size in resumed.coverage) == len(
        list(jr.superpositions("arithmetic", 7, distinct=True))
    )


def test_a_checkpoint_of_other_data_or_settings_is_refused_and_kept(tmp_path):
    jr.search(X, Y, max_size=2, checkpoint=(path := tmp_path / "progress.json"))
    saved = path.read_bytes()
    for y, options in (
        (Y + 1e-9, {"max_size": 2}),
        (Y, {"max_size": 3}),
        (Y, {"max_size": 2, "seed": 1}),
        (Y, {"max_size": 2, "sigma": 1}),
    ):
        with pytest.raises(ValueError, match="data or settings differ"):
            jr.search(X, y, checkpoint=path, **options)
    assert path.read_bytes() == saved


def test_ctrl_c_returns_what_was_found():
    code = PRELUDE + "result = jr.search(X, Y, 'arithmetic', 12, progress=True); print(result.stopped, result.best.sse)"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        shown = ""
        # A fast machine is past size 9 before the bar appears.
        while not re.search(r"size (9|1\d).*best", shown) and process.poll() is None:
            shown += process.stderr.read(20)
        process.send_signal(signal.SIGINT)
        stopped, sse = process.communicate(timeout=120)[0].split()
    assert "models/s, best" in shown
    assert stopped == "interrupted"
    assert float(sse) < np.var(Y) * len(Y) / 2


HOST = """
address = "127.0.0.1:{port}"
jax.distributed.initialize(address, num_processes=2, process_id={rank}, coordinator_bind_address=address)
from jaxregr._search.race import Race
screen, screened = Race.screen, []
Race.screen = lambda race: (screened.append(race.proposal.programs.size * bool(race.proposal.report)), screen(race))
result = jr.search(X, Y, "arithmetic", 8, distributed=True)
print(json.dumps([sum(screened), [model.formula for model in [*result.front, *result.top(50)]], repr(result.coverage)]))
"""


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the hosts here are CPU processes")
def test_two_hosts_share_a_sweep_and_find_what_one_finds():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    commands = [[sys.executable, "-c", PRELUDE + HOST.format(port=port, rank=rank)] for rank in range(2)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) for command in commands]
    try:
        reports = [json.loads(process.communicate(timeout=240)[0].splitlines()[-1]) for process in processes]
    finally:
        for process in processes:
            process.kill()
    alone = jr.search(X, Y, "arithmetic", 8)
    assert [report[1:] for report in reports] == [outcome(alone)] * 2
    assert min(report[0] for report in reports) > 0
    assert sum(report[0] for report in reports) == sum(size.distinct for size in alone.coverage)


def test_every_score_goes_to_parquet(tmp_path):
    result = jr.search(X, Y, "arithmetic", 5, scores=tmp_path / "scores.parquet")
    scores = pd.read_parquet(tmp_path / "scores.parquet").set_index("tree")
    assert sorted(scores.index) == sorted(map(str, jr.superpositions("arithmetic", 5, distinct=True)))
    assert scores.loc["mul(x,const)", "loss"] == pytest.approx(jr.fit_linear(X, Y, intercept=False).sse)
    assert scores["loss"].min() == pytest.approx(result.front[-1].sse)


def test_a_dry_run_counts_without_fitting(monkeypatch):
    monkeypatch.delattr(engine.Fitter, "_fit")
    plan = jr.dry_run(X, "arithmetic", 12)
    assert plan.trees == 170_641_224
    assert 0.5 < plan.distinct / 1_083_803 < 2
    assert plan.seconds > jr.dry_run(X, "arithmetic", 8).seconds
