"""The table in which every analysis writes the data of its figures: named layers of points."""

from typing import Any

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table


class PlotLayers:
    """Points grouped by layer name, which `paper_figures.common.read_layers` reads back."""

    def __init__(self) -> None:
        self.layers: list[pd.DataFrame] = []

    def add(self, layer: str, x: Any, y: Any, label: Any = "", value: Any = np.nan) -> None:
        """Add points to `layer`. `x`, `y`, `label` and `value` are broadcast together."""
        arrays = np.broadcast_arrays(np.atleast_1d(x), y, label, value)
        points = pd.DataFrame(dict(zip(("x", "y", "label", "value"), arrays, strict=True)))
        self.layers.append(points.assign(layer=layer))

    def add_regions(self, layer: str, model: Any, points: np.ndarray) -> None:
        """Add a model's probability of category B at the points of a mesh."""
        self.add(layer, *points.T, value=model.on(cm.Probes(points)).predict().probabilities[:, 1])

    def add_contour(self, layer: str, label: str, mean: Any, sd: Any, radius: float = 1) -> None:
        """Add an equal-density contour of a normal distribution with independent dimensions, at `radius` SDs."""
        angles = np.linspace(0, 2 * np.pi, 121)
        self.add(layer, mean[0] + radius * sd[0] * np.cos(angles), mean[1] + radius * sd[1] * np.sin(angles), label)

    def write(self, path: str) -> None:
        """Write the layers as CSV."""
        columns = ["layer", "label", "x", "y", "value"]
        write_table(pd.concat(self.layers)[columns] if self.layers else pd.DataFrame(columns=columns), path)


def create_mesh(x_range: Any, y_range: Any, step_count: int = 100) -> np.ndarray:
    """Return the points of a regular grid, with shape (step_count ** 2, 2)."""
    grids = np.meshgrid(np.linspace(*x_range, step_count), np.linspace(*y_range, step_count))
    return np.stack(grids, axis=-1).reshape(-1, 2)
