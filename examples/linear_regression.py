"""Strijov's worked example of linear regression: a line, a cubic, and the basis 1, x, sin(10x).

python examples/linear_regression.py [FOLDER] prints the three fits and saves three plots as PNG and EPS.
"""

import sys
from pathlib import Path

import numpy as np

import jaxregr as jr

x = np.linspace(0, 10, 200)
y = x + 1.5 * np.sin(x) + np.random.default_rng(0).normal(size=len(x))

line = jr.fit_linear(x, y)
cubic = jr.fit_polynomial(x, y, 3)
curvilinear = jr.fit_basis(["1", "x", "sin(10*x)"], x, y)
for name, model in {"line": line, "cubic": cubic, "curvilinear": curvilinear}.items():
    print(f"{name}: SSE = {model.sse:.4f}, y = {model.formula}")

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "output"
folder.mkdir(exist_ok=True)
plots = {"line": line.plot(), "cubic": cubic.plot(), "all_three": line.plot(cubic, curvilinear, level=None)}
for name, ax in plots.items():
    for suffix in ("png", "eps"):
        ax.figure.savefig(folder / f"{name}.{suffix}")
print(f"The plots are in {folder}")
