"""Responses in a two-dimensional space, and the regions into which a model divides it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from catmodels.plots.style import ensure_axes, escape_label
from catmodels.validation import check_length, to_float_array, validate_points

RESPONSE_MARKERS = "ox+^sDv*"


def plot_responses(
    coordinates: ArrayLike,
    labels: Sequence[Any],
    *,
    markers: str = RESPONSE_MARKERS,
    size: float = 3,
    ax: Axes | None = None,
) -> Axes:
    """Plot stimuli of shape (stimulus_count, 2), with a small marker for each distinct label."""
    ax = ensure_axes(ax)
    points = validate_points("coordinates", coordinates)
    names = np.asarray(labels)
    check_length("labels", len(names), len(points), "stimulus")
    for index, name in enumerate(np.unique(names)):
        style: dict[str, Any] = {"ls": "", "ms": size, "mew": 0.5, "mfc": "none", "color": f"C{index % 6}"}
        ax.plot(*points[names == name].T, marker=markers[index % len(markers)], label=escape_label(name), **style)
    return ax


def plot_boundary(
    coordinates: ArrayLike,
    probabilities: ArrayLike,
    *,
    shade: bool = False,
    linestyle: str = "-",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the 0.5 contour of a probability on a full rectangular mesh. `shade` fills the region above 0.5."""
    ax = ensure_axes(ax)
    points = validate_points("coordinates", coordinates)
    x_levels, y_levels = np.unique(points[:, 0]), np.unique(points[:, 1])
    values = to_float_array("probabilities", probabilities, 1)
    check_length("probabilities", len(values), len(x_levels) * len(y_levels), "point of the mesh")
    surface = values[np.lexsort(points.T)].reshape(len(y_levels), len(x_levels))
    if shade:
        ax.contourf(x_levels, y_levels, surface, [0.5, 2], colors="0.86")
    if surface.min() < 0.5 < surface.max():
        ax.contour(x_levels, y_levels, surface, [0.5], colors="k", linestyles=linestyle, linewidths=1.1)
    if label:
        ax.plot([], [], color="k", ls=linestyle, label=escape_label(label))
    return ax
