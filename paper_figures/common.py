"""What the figure scripts share: one style, a note on the inputs, both file formats, and reading plot layers."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from catmodels.plots.style import save_figure, use_journal_style


@contextmanager
def create_figure(
    output_paths: Any, name: int | str, size: tuple[float, float], note: str = "", **subplot_options: Any
) -> Iterator[Any]:
    """Yield the axes of a new figure, then save it to those `output_paths` that have this number or name.

    `size` is in inches, and `note` is printed below the axes.
    """
    stem = f"figure_{name:02}" if isinstance(name, int) else name
    with use_journal_style():
        figure = Figure(figsize=size)
        yield figure.subplots(**subplot_options)
        if note:
            figure.supxlabel(textwrap.fill(note, int(size[0] * 19)), x=0.01, ha="left", fontsize=6.5, style="italic")
        for path in output_paths:
            if Path(path).stem == stem:
                save_figure(figure, path)


def read_layers(path: str) -> dict[str, pd.DataFrame]:
    """Return the points that `PlotLayers` wrote to `path`, by layer name."""
    return dict(iter(pd.read_csv(path, dtype={"label": str}).groupby("layer", sort=False)))


def extract_curves(layer: pd.DataFrame, format_label: Any = "{}".format) -> tuple[Any, dict[str, Any]]:
    """Return a layer's shared x values, and its y values by formatted label."""
    groups = list(layer.groupby("label", sort=False))
    return groups[0][1].x.to_numpy(), {format_label(label): group.y.to_numpy() for label, group in groups}


def draw_contours(ax: Axes, layer: pd.DataFrame) -> None:
    """Draw each contour of `layer`, with its label at its center."""
    for label, contour in layer.groupby("label"):
        ax.plot(contour.x, contour.y, color="k", ls="-", lw=0.8)
        ax.text(contour.x.mean(), contour.y.mean(), str(label), ha="center", va="center", fontsize=10)
