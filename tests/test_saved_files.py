"""What releases from 0.4.0 on saved."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxregr as jr

SAMPLES = Path(__file__).parent / "samples"


def test_a_pickle_of_release_0_4_opens(tmp_path):
    result = pickle.loads((SAMPLES / "result_0.4.0.pickle").read_bytes())
    assert result.best.predict([3.0]) == pytest.approx([1.5]) and result.best.target == "y"
    result.save(tmp_path / "result.json")
    assert repr(jr.load(tmp_path / "result.json")) == repr(result)


def test_format_3_has_groups_errors_in_x_and_units():
    model = jr.load(SAMPLES / "model_v3.json")
    assert model.predict({"t": [1.0], "lot": ["b"]}) == pytest.approx([1.82877746])
    assert model.stderr == pytest.approx([0.02822653, 0.03478495, 0.00738078], rel=1e-5)
    assert model.target == "mass" and "errors in x" in model.noise
    result = jr.load(SAMPLES / "result_v3.json")
    assert result.best.param_units == {"c0": "m/s**2"} and "no column has a unit of length" in result.notes[0]


@pytest.mark.parametrize("version", [3, 4])
def test_systems_open(version):
    system = jr.load(SAMPLES / f"system_v{version}.json")
    assert system.param_names == ["k[cold]", "k[warm]"] and system.guesses[0].templates == ["-k*x"]
    assert system.stderr == pytest.approx([0.002454, 0.005649], rel=1e-2)
    assert system.simulate(1, [0, 1], "warm")[1] == pytest.approx(np.exp([-0.9951]), rel=1e-3)


@pytest.mark.parametrize(("release", "noise"), [("0.5.0", "3.53% of y"), ("0.6.0", "2.40% of y")])
def test_a_pickle_keeps_its_noise(release, noise):
    best = pickle.loads((SAMPLES / f"result_{release}.pickle").read_bytes()).best
    lower, upper = best.prediction_interval([3.0])
    assert noise in best.noise and 5 < lower[0] < 6 < upper[0] < 7


def test_format_4_has_noise_along_a_column():
    model = jr.load(SAMPLES / "model_v4.json")
    assert model.prediction_interval({"t": [0, 59]}).upper == pytest.approx([-2.91574142, 8.38659745])
    assert "73.1-fold along t" in jr.load(SAMPLES / "result_v4.json").best.noise


@pytest.mark.parametrize("version", [3, 4])
def test_a_checkpoint_with_a_template_goes_on(version, tmp_path):
    path, x = shutil.copy(SAMPLES / f"checkpoint_v{version}.json", tmp_path), np.arange(4, 28) / 8
    result = jr.search(x, (np.exp(-0.4 * x) + x**2).round(6), template="exp(-k*x) + f(x)", budget=1, checkpoint=path)
    assert result.budget >= 40 and result.best.sse < 1e-11


def test_a_checkpoint_with_tasks_under_way_goes_on(tmp_path):
    path, x = shutil.copy(SAMPLES / "checkpoint_tasks_v4.json", tmp_path), np.arange(4, 16) / 4
    saved = json.loads(Path(path).read_text())
    result = jr.search(x, (np.exp(np.sin(5 * x)) + x).round(1), budget=400, checkpoint=path)
    assert saved["agenda"]["items"] and result.budget >= 400
    assert result.front[-1].sse <= 1.001 * min(member["loss"] for member in saved["archive"].values())
