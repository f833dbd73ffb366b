"""Quantities that change over blocks, trials or items."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from catmodels.plots.style import MARKERS, ensure_axes, escape_label


def plot_curves(
    x: ArrayLike,
    curves: Mapping[Any, ArrayLike],
    *,
    xlabel: str = "Block",
    ylabel: str = "Probability of error",
    has_markers: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot named curves, such as learning curves, each with its own line style and, if `marked`, its own marker."""
    ax = ensure_axes(ax)
    for index, (name, y) in enumerate(curves.items()):
        marker = MARKERS[index % len(MARKERS)] if has_markers else ""
        ax.plot(x, y, marker=marker, ms=3, mfc="white", mew=0.7, label=escape_label(name))
    ax.set(xlabel=escape_label(xlabel), ylabel=escape_label(ylabel))
    return ax
