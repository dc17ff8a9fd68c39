import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pytest

matplotlib.use("Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with interrupts ignored


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """The many processes that tests start compile each kernel only once among them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXREGR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def reference_data():
    if "JAXREGR_DATA" not in os.environ:
        pytest.skip("set JAXREGR_DATA to the folder of reference data")
    return Path(os.environ["JAXREGR_DATA"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture
def run_python():
    def run(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment, timeout=240
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
