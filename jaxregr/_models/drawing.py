"""What all pictures share: axes, dots, colours, and text that matplotlib can set."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.optional import optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDEST = 480  # points


def new_axes(ax: Axes | None, size: tuple[float, float] = (7, 4.5)) -> Axes:
    return ax or optional("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def literal(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def mathematics(latex: str) -> str | None:
    """None if it is too long for a line, or a name in it has a character that matplotlib cannot set."""
    if latex.count(r"\frac") == 1 and "^" not in latex.partition(r"\frac")[0]:  # or it would be set small
        latex = latex.replace(r"\frac", r"\dfrac")
    try:
        width = optional("matplotlib.mathtext", "plot").MathTextParser("path").parse(f"${latex}$")[0]
    except ValueError, RecursionError:
        return None
    return f"${latex}$" if width <= _WIDEST else None


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    ax.scatter(x, y, s=16 if len(x) < 500 else 4, linewidths=0, rasterized=len(x) > 5000, zorder=2, **style)


def colours(count: int) -> list[Any]:
    palette = optional("matplotlib", "plot").colormaps["tab10" if count <= 10 else "tab20" if count <= 20 else "turbo"]
    return [palette(i if count <= 20 else i / count) for i in range(count)]


def scale_for(values: np.ndarray) -> str:
    """Logarithmic for two decades or more, if half of the values would otherwise crowd into a seventh of the axis."""
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    return "log" if low > 0 and high >= 100 * low and high > 7 * middle else "linear"


def grid_over(x: np.ndarray, count: int = 600) -> np.ndarray:
    """Fine enough for an axis of either scale."""
    positive = x[x > 0]
    return np.union1d(
        np.linspace(x.min(), x.max(), count), np.geomspace(positive.min(), x.max(), count) if len(positive) else []
    )


@contextmanager
def within_the_data(ax: Axes) -> Generator[None]:
    """What is drawn meanwhile does not widen the axes. Fixed limits would do that too, but not outlast a new scale."""
    limits = ax.dataLim.frozen()
    yield
    ax.dataLim = limits
