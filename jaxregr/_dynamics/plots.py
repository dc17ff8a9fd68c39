"""Pictures of a system's trajectories, in time and in the phase plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.expression import Expr, evaluate
from .._core.optional import optional
from .._models.drawing import colours, dots, literal, mathematics, new_axes
from .equations import Equation
from .series import Series

Curves = Sequence[tuple[np.ndarray, np.ndarray]]  # each run's times and states
_MOST_NAMED = 12  # runs or groups


def _styles(series: Series) -> list[dict[str, Any]]:
    """For each run: a colour for each group, or else for itself."""
    codes = [series.codes[part.start] for part in series.slices] if series.groups else list(range(len(series.slices)))
    names = series.groups.labels if series.groups else [f"run {code}" for code in codes]
    palette, named = colours(len(names)), 1 < len(names) <= _MOST_NAMED
    labels = [literal(names[code]) if named and code not in codes[:i] else None for i, code in enumerate(codes)]
    return [{"color": palette[code], "label": label} for code, label in zip(codes, labels, strict=True)]


def _finished(ax: Any) -> Any:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def trajectories(series: Series, curves: Curves, equations: list[str]) -> np.ndarray:
    count, pyplot = len(equations), optional("matplotlib.pyplot", "plot")
    axes = pyplot.subplots(count, figsize=(7, 1 + 2.2 * count), sharex=True, squeeze=False, layout="constrained")[1][
        :, 0
    ]
    for i, ax in enumerate(axes):
        for part, (t, states), style in zip(series.slices, curves, _styles(series), strict=True):
            dots(ax, series.t[part], series.values[i, part], color=style["color"] if len(curves) > 1 else "0.4")
            ax.plot(t, states[i], zorder=3, **style)
        ax.set_ylabel(literal(series.labels[i]))
        ax.set_title(mathematics(equations[i]) or "", fontsize="medium", loc="left")
    axes[-1].set_xlabel(literal(series.time))
    _finished(axes[0])
    return axes


def phase(series: Series, curves: Curves, chosen: list[int], flow: list[Expr] | None, first: Equation, ax: Any) -> Any:
    ax = new_axes(ax, (5.5, 4.5))
    if len(series.values) == 1:
        return _rates(series, first, ax)
    for part, (_, states), style in zip(series.slices, curves, _styles(series), strict=True):
        dots(ax, *series.values[chosen, part], color=style["color"] if len(curves) > 1 else "0.4")
        ax.plot(*states[chosen], zorder=3, **style)
    limits = ax.get_xlim(), ax.get_ylim()
    if flow and chosen[0] != chosen[1]:
        grid = np.meshgrid(*(np.linspace(*ends, 40) for ends in limits))
        points = np.array([grid[i].ravel() for i in chosen])
        rates = [np.ma.masked_invalid(evaluate(flow[i], points)).reshape(40, 40) for i in chosen]
        ax.streamplot(*grid, *rates, color="0.8", linewidth=0.6, density=0.8, arrowsize=0.7, zorder=0)
    ax.set(
        xlim=limits[0],
        ylim=limits[1],
        xlabel=literal(series.labels[chosen[0]]),
        ylabel=literal(series.labels[chosen[1]]),
    )
    return _finished(ax)


def _rates(series: Series, equation: Equation, ax: Any) -> Any:
    grid = np.linspace(np.nanmin(series.values), np.nanmax(series.values), 400)
    for part, style in zip(series.slices, _styles(series), strict=True):
        ax.plot(grid, evaluate(equation.in_group(series.codes[part.start]), grid[None]), **style)
    ax.axhline(0, color="0.6", linewidth=1, zorder=1)
    ax.set(xlabel=literal(series.labels[0]), ylabel=literal(f"d {series.labels[0]} / d {series.time}"))
    return _finished(ax)
