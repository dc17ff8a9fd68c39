"""Pictures of fits, residuals, fronts and trees. Each returns its matplotlib axes."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, evaluate
from .._core.operators import VARIABLE
from .._core.optional import optional
from .._core.printer import to_text
from .fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_GROUPS, _MOST_BANDS = 50, 6  # beyond which a plot cannot be read


def _axes(ax: Axes | None, size: tuple[float, float] = (7, 4.5)) -> Axes:
    return ax or optional("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def _literal(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def _label(model: Fitted) -> str:
    return textwrap.fill(f"y = {to_text(model._expression, 4)}", 70, max_lines=3, placeholder=" …")


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    ax.scatter(x, y, s=16 if len(x) < 500 else 4, linewidths=0, rasterized=len(x) > 5000, zorder=2, **style)


def _legend(ax: Axes) -> Axes:
    ax.legend(fontsize="small", frameon=False, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def fits(models: Sequence[Fitted], level: float | None, ax: Axes | None) -> Axes:
    data, ax = models[0]._data, _axes(ax)
    if len(data.columns) > 1:
        for model in models:
            _scatter(ax, model._data.y, model.fitted, label=_label(model))
        ax.axline((data.y.mean(),) * 2, slope=1, color="0.6", linewidth=1, zorder=1)
        ax.set(xlabel="observed", ylabel="predicted")
        return _legend(ax)
    x = data.columns[0]
    grid = np.linspace(x.min(), x.max(), 1000)
    _measurements(ax, data, "0.4")
    if len(wild := models[0]._noise.wild_rows(*models[0]._seen)):
        ax.scatter(x[wild], data.y[wild], s=60, facecolors="none", edgecolors="tab:red", label="wild rows", zorder=2)
    ax.set(xlabel=_literal(models[0]._labels[0]), ylabel="y", ylim=ax.get_ylim())
    for model in models:
        _curve(ax, model, grid, level, label=_label(model))
    return _legend(ax)


def _measurements(ax: Axes, data: Dataset, colour: Any) -> None:
    x, sigma = data.columns[0], data.sigma if data.noise_is_known and not data.is_correlated else None
    if sigma is not None or data.sigma_x is not None:
        errors = sigma, None if data.sigma_x is None else data.sigma_x[0]
        ax.errorbar(x, data.y, *errors, fmt="none", ecolor="0.75", linewidth=1 if len(x) < 500 else 0.3, zorder=1)
    _scatter(ax, x, data.y, color=colour)


def _curve(ax: Axes, model: Fitted, grid: np.ndarray, level: float | None, **style: Any) -> None:
    (line,) = ax.plot(grid, evaluate(model._expression, grid[None]), zorder=3, **style)
    if level is not None:
        # A tint, since EPS has no transparency.
        tint = 0.8 + 0.2 * np.array(optional("matplotlib.colors", "plot").to_rgb(line.get_color()))
        ax.fill_between(grid, *model.confidence_interval(grid, level), color=tint, linewidth=0, zorder=0)


def groups(whole: Fitted, models: Mapping[str, Fitted], level: float | None, ax: Axes | None) -> Axes:
    ax, single, count = _axes(ax), len(whole.variables) == 1, len(models)
    palette = optional("matplotlib", "plot").colormaps["tab10" if count <= 10 else "tab20" if count <= 20 else "turbo"]
    for i, (label, model) in enumerate(models.items()):
        data, colour = model._data, palette(i if count <= 20 else i / count)
        if single:
            _measurements(ax, data, colour)
            grid = np.linspace(data.columns.min(), data.columns.max(), 400)
            _curve(ax, model, grid, level if count <= _MOST_BANDS else None, color=colour, label=_literal(label))
        else:
            _scatter(ax, data.y, model.fitted, color=colour, label=_literal(label))
    if not single:
        ax.axline((whole._data.y.mean(),) * 2, slope=1, color="0.6", linewidth=1, zorder=1)
    ax.set(xlabel=_literal(whole._labels[0]) if single else "observed", ylabel="y" if single else "predicted")
    ax.set_title(_label(whole), fontsize="medium")
    if count <= 20:
        ax.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def residuals(models: Sequence[Fitted], ax: Axes | None) -> Axes:
    data, ax = models[0]._data, _axes(ax)
    single = len(models[0].variables) == 1
    for model in models:
        along = model._data.columns[0] if single else model.fitted
        _scatter(ax, along, model._standardised, label=_label(model))
    ax.axhline(0, color="0.6", linewidth=1, zorder=1)
    ax.set_xlabel(_literal(models[0]._labels[0]) if single else "predicted")
    plain = models[0]._noise.is_least_squares
    ax.set_ylabel("standardised residual" if not plain else "residual" if data.sigma is None else "residual / sigma")
    return _legend(ax)


def front(models: Sequence[Fitted], best: Fitted, floor: float, ax: Axes | None) -> Axes:
    ax = _axes(ax)
    complexity, losses = [model.complexity for model in models], [max(model.loss, floor) for model in models]
    ax.step(complexity, losses, "o-", where="post", label="front")
    ax.plot(best.complexity, max(best.loss, floor), "*", markersize=16, label=f"best: {_label(best)}")
    ax.set(xlabel="complexity", ylabel="SSE" if best.loss == best.sse else "loss")
    ax.set_yscale("log" if min(losses) > 0 and max(losses) > 5 * min(losses) else "linear")
    ax.locator_params("x", integer=True)
    return _legend(ax)


def tree(expr: Expr, ax: Axes | None) -> Axes:
    placed: list[tuple[Expr, float, int, list[float]]] = []

    def place(node: Expr, depth: int) -> float:
        below = [place(arg, depth + 1) for arg in node.args]
        x = float(np.mean(below)) if below else sum(not entry[0].args for entry in placed)
        placed.append((node, x, depth, below))
        return x

    place(expr, 0)
    width, height = max(entry[1] for entry in placed), max(entry[2] for entry in placed)
    ax = _axes(ax, (max(3, 0.9 * width + 1.5), max(1.5, 0.65 * height + 0.8)))
    for node, x, depth, below in placed:
        for child in below:
            ax.plot([x, child], [-depth, -depth - 1], color="0.6", linewidth=1)
        colour = "#dbe9f6" if node.args else "#fde3c8" if node.op is VARIABLE else "white"
        text = {"*": "×", "/": "÷", "-": "−", "neg": "−", "**": "power"}.get(node.op.name, node.op.name)
        box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "0.4"}
        ax.text(x, -depth, text if node.args else to_text(node, 4), ha="center", va="center", bbox=box)
    ax.set(xlim=(-0.6, width + 0.6), ylim=(-height - 0.5, 0.5))
    ax.set_axis_off()
    return ax
