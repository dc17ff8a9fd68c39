import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import jaxregr as jr

ROOT = Path(__file__).parent.parent


def test_docstring_examples():
    names = [
        module.name for module in pkgutil.walk_packages(jr.__path__, "jaxregr.") if not module.name.endswith("__main__")
    ]
    outcomes = [doctest.testmod(importlib.import_module(name), extraglobs={"np": np}) for name in names]
    assert sum(outcome.attempted for outcome in outcomes) > 10
    assert sum(outcome.failed for outcome in outcomes) == 0


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL), {}
    for block in blocks:
        exec(block, names)
    plt.close("all")
    assert isinstance(names["result"], jr.SearchResult)


def test_the_interface_page_lists_every_public_name():
    page = (ROOT / "docs/interface.md").read_text(encoding="utf-8")
    members = [
        name for kind in (jr.Model, jr.SearchResult, jr.System) for name in dir(kind) if not name.startswith("_")
    ]
    assert [name for name in [*jr.__all__, *members] if not re.search(rf"`(jr\.)?{name}\b", page)] == []


def test_the_worked_example(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    names = runpy.run_path(str(ROOT / "examples/linear_regression.py"))
    plt.close("all")
    x, y = names["x"], names["y"]
    for name, columns in {"line": [x], "cubic": [x, x**2, x**3], "curvilinear": [x, np.sin(10 * x)]}.items():
        assert names[name].sse == pytest.approx(np.linalg.lstsq(np.column_stack([x**0, *columns]), y)[1][0])
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".eps"] * 3 + [".png"] * 3


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.ipynb")))
def test_notebooks_run(name, tmp_path, request):
    if name == "errors_on_both_axes":
        request.getfixturevalue("reference_data")
    notebook = nbformat.read(ROOT / f"examples/{name}.ipynb", 4)
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": str(tmp_path)}}).execute()
    shown = {kind for cell in notebook.cells for output in cell.get("outputs", []) for kind in output.get("data", {})}
    assert shown & {"text/html", "text/latex"}
