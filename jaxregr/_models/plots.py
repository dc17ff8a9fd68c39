"""Pictures of fits, residuals, fronts and trees. Each returns its matplotlib axes."""

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, evaluate
from .._core.operators import VARIABLE
from .._core.optional import optional
from .._core.printer import node_count, to_text
from . import latex
from .drawing import colours, dots, grid_over, literal, mathematics, new_axes, scale_for, within_the_data
from .fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_GROUPS, _MOST_BANDS = 50, 6  # beyond which a plot cannot be read
_MOST_TYPESET = 60  # nodes


def _label(model: Fitted, prefix: str = "") -> str:
    target, expr = model._data.target, model._expression
    typeset = node_count(expr) <= _MOST_TYPESET and mathematics(
        f"{latex.name(target)} = {latex.formula(expr, model._labels, 4)}"
    )
    return prefix + (
        typeset or literal(textwrap.fill(f"{target} = {to_text(expr, 4)}", 70, max_lines=3, placeholder=" …"))
    )


def _legend(ax: Axes, **options: Any) -> Axes:
    ax.legend(fontsize="medium", frameon=False, loc="lower left", bbox_to_anchor=(0, 1), **options)
    return ax


def _curve_axes(ax: Axes, model: Fitted) -> None:
    x, y = model._data.columns[0], model._data.y
    ax.set(
        xlabel=literal(model._labels[0]), ylabel=literal(model._data.target), xscale=scale_for(x), yscale=scale_for(y)
    )


def _agreement_axes(ax: Axes, data: Dataset) -> None:
    """Of predicted against observed."""
    with within_the_data(ax):
        ax.plot(*[grid_over(data.y, 2)] * 2, color="0.6", linewidth=1, zorder=1)
    scale = scale_for(data.y) if ax.dataLim.y0 > 0 else "linear"
    ax.set(
        xlabel=literal(f"observed {data.target}"),
        ylabel=literal(f"predicted {data.target}"),
        xscale=scale,
        yscale=scale,
    )


def fits(models: Sequence[Fitted], level: float | None, ax: Axes | None) -> Axes:
    data, ax = models[0]._data, new_axes(ax)
    if len(data.columns) > 1:
        for model in models:
            dots(ax, model._data.y, model.fitted, label=_label(model))
        _agreement_axes(ax, data)
        return _legend(ax)
    x = data.columns[0]
    _measurements(ax, data, "0.4")
    if len(wild := models[0]._noise.wild_rows(*models[0]._seen)):
        ax.scatter(x[wild], data.y[wild], s=60, facecolors="none", edgecolors="tab:red", label="wild rows", zorder=2)
    with within_the_data(ax):
        for model in models:
            _curve(ax, model, grid_over(x), level, label=_label(model))
    _curve_axes(ax, models[0])
    return _legend(ax)


def _measurements(ax: Axes, data: Dataset, colour: Any) -> None:
    x, sigma = data.columns[0], data.sigma if data.noise_is_known and not data.is_correlated else None
    dots(ax, x, data.y, color=colour)
    if sigma is not None or data.sigma_x is not None:
        errors = sigma, None if data.sigma_x is None else data.sigma_x[0]
        # A bar that nearly reaches zero would stretch a logarithmic axis.
        with within_the_data(ax) if "log" in (scale_for(x), scale_for(data.y)) else nullcontext():
            ax.errorbar(x, data.y, *errors, fmt="none", ecolor="0.75", linewidth=1 if len(x) < 500 else 0.3, zorder=1)


def _curve(ax: Axes, model: Fitted, grid: np.ndarray, level: float | None, **style: Any) -> None:
    (line,) = ax.plot(grid, evaluate(model._expression, grid[None]), zorder=3, **style)
    if level is not None:
        # A tint, since EPS has no transparency.
        tint = 0.8 + 0.2 * np.array(optional("matplotlib.colors", "plot").to_rgb(line.get_color()))
        ax.fill_between(grid, *model.confidence_interval(grid, level), color=tint, linewidth=0, zorder=0)


def groups(whole: Fitted, models: Mapping[str, Fitted], level: float | None, ax: Axes | None) -> Axes:
    ax, single, count = new_axes(ax), len(whole.variables) == 1, len(models)
    for (label, model), colour in zip(models.items(), colours(count), strict=True):
        if single:
            _measurements(ax, model._data, colour)
            with within_the_data(ax):
                band = level if count <= _MOST_BANDS else None
                _curve(ax, model, grid_over(model._data.columns[0], 300), band, color=colour, label=literal(label))
        else:
            dots(ax, model._data.y, model.fitted, color=colour, label=literal(label))
    if single:
        _curve_axes(ax, whole)
    else:
        _agreement_axes(ax, whole._data)
    ax.set_title(_label(whole), fontsize="medium")
    if count <= 20:
        ax.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def residuals(models: Sequence[Fitted], ax: Axes | None) -> Axes:
    data, ax = models[0]._data, new_axes(ax)
    single = len(models[0].variables) == 1
    alongs = [model._data.columns[0] if single else model.fitted for model in models]
    for model, along in zip(models, alongs, strict=True):
        dots(ax, along, model._standardised, label=_label(model))
    ax.axhline(0, color="0.6", linewidth=1, zorder=1)
    ax.set_xlabel(literal(models[0]._labels[0] if single else f"predicted {data.target}"))
    ax.set_xscale(scale_for(np.concatenate(alongs)))
    plain = models[0]._noise.is_least_squares
    ax.set_ylabel("standardised residual" if not plain else "residual" if data.sigma is None else "residual / sigma")
    return _legend(ax)


def front(models: Sequence[Fitted], best: Fitted, floor: float, ax: Axes | None) -> Axes:
    ax, error = new_axes(ax), "loss" if best.loss != best.sse else "χ²" if best._data.noise_is_known else "SSE"
    complexity, losses = [model.complexity for model in models], [max(model.loss, floor) for model in models]
    ax.step(complexity, losses, "o-", where="post", label=error)
    ax.plot(best.complexity, max(best.loss, floor), "*", markersize=16, label=_label(best, "best: "))
    ax.set(xlabel="complexity", ylabel=error)
    ax.set_yscale("log" if min(losses) > 0 and max(losses) > 5 * min(losses) else "linear")
    ax.locator_params("x", integer=True)
    right, scored = ax.twinx(), sorted({*models, best}, key=lambda model: (model.complexity, model.score))
    name = "score" if len(best.score_parts) > 1 else next(iter(best.score_parts))
    excess = [model.score - best.score for model in scored]
    right.plot([model.complexity for model in scored], excess, "s:", color="tab:green", markersize=4, label=name)
    right.set(ylabel=f"{name}, above the best", yscale="symlog")
    right.set_ylim(bottom=min(-0.3, *(1.5 * gap for gap in excess if np.isfinite(gap))))
    return _legend(
        ax, handles=[ax.lines[0], right.lines[0], ax.lines[1]], ncols=1 + 2 * (node_count(best._expression) < 20)
    )


def tree(expr: Expr, ax: Axes | None) -> Axes:
    placed: list[tuple[Expr, float, int, list[float]]] = []

    def place(node: Expr, depth: int) -> float:
        below = [place(arg, depth + 1) for arg in node.args]
        x = float(np.mean(below)) if below else sum(not entry[0].args for entry in placed)
        placed.append((node, x, depth, below))
        return x

    place(expr, 0)
    width, height = max(entry[1] for entry in placed), max(entry[2] for entry in placed)
    ax = new_axes(ax, (max(3, 0.9 * width + 1.5), max(1.5, 0.65 * height + 0.8)))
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
