"""Stimuli in a two-dimensional space."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from catmodels.plots.style import MARKERS, ensure_axes, escape_label
from catmodels.validation import check_length, to_float_array, validate_points


def plot_structure(
    coordinates: ArrayLike,
    categories: Sequence[Any],
    *,
    names: Sequence[Any] | None = None,
    dimensions: Sequence[str] = ("Dimension 1", "Dimension 2"),
    markers: str = MARKERS,
    size: float = 13,
    ax: Axes | None = None,
) -> Axes:
    """Plot a category structure, with a marker for each category. A stimulus without one is a transfer item."""
    ax = ensure_axes(ax)
    points = validate_points("coordinates", coordinates)
    labels = pd.Series(list(categories))
    check_length("each row of coordinates", points.shape[1], 2, "axis")
    check_length("categories", len(labels), len(points), "stimulus")
    for index, category in enumerate(sorted(labels.dropna().unique())):
        marker = markers[index % len(markers)]
        style: dict[str, Any] = {"marker": marker, "ms": size, "mfc": "white" if index % 2 else "0.8"}
        if marker == "^":  # use a triangle that is centered on its centroid, where the name is drawn
            style |= {"marker": (3, 0, 0), "ms": size * 1.55}
        ax.plot(*points[labels == category].T, ls="", mec="k", mew=0.7, label=escape_label(category), **style)
    if names is None and labels.isna().any():
        ax.plot(*points[labels.isna()].T, ".", color="0.5", ms=3, label="Transfer")
    for name, point in zip([] if names is None else names, points, strict=False):
        ax.annotate(escape_label(name), tuple(point), ha="center", va="center_baseline", fontsize=6.5, zorder=3)
    ax.update_datalim(points)
    ax.margins(0.1)
    ax.set(xlabel=escape_label(dimensions[0]), ylabel=escape_label(dimensions[1]))
    return ax


def plot_criteria(dimension: int, criteria: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot a rule's finite criteria on the horizontal (0) or vertical (1) dimension, as dashed lines."""
    ax = ensure_axes(ax)
    values = to_float_array("criteria", criteria).ravel()
    for value in values[np.isfinite(values)]:
        (ax.axhline if dimension else ax.axvline)(value, color="k", ls="--", lw=0.8)
    return ax
