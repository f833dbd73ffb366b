"""Figures 1, 2, 13 and 14, on invented points and an invented histogram."""

import numpy as np
import pandas as pd

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.plot_layers import PlotLayers

computed_values = ComputedValues()
plot_layers = PlotLayers()

items = pd.read_csv(snakemake.input.exemplars)
points = items[["x", "y"]].to_numpy()
is_trained = items.category.notna()
for panel, attention in (("equal", [0.5, 0.5]), ("horizontal", [0.85, 0.15])):
    model = cm.GCM(sensitivity=1, gamma=1, attention=attention)
    probability_x = model.predict(
        points[~is_trained], points[is_trained], items.category[is_trained] == "O"
    ).probabilities[0, 0]
    plot_layers.add(panel, *((points - points.mean(axis=0)) * attention).T, items.name, probability_x)

distances = np.linspace(0, 4, 200)
for sensitivity in (3, 0.75):
    plot_layers.add(
        "gradient",
        distances,
        cm.summed_similarity(distances[:, None], [[0]], [0], sensitivity=sensitivity)[:, 0],
        sensitivity,
    )

histogram = pd.read_csv(snakemake.input.histogram)
bins = histogram[["bin"]].to_numpy()
center_index = len(histogram) // 2


def compute_familiarity(sensitivity: float) -> np.ndarray:
    """Return each bin's summed similarity to the histogram."""
    return cm.summed_similarity(
        bins, bins, np.zeros(len(bins)), sensitivity=sensitivity, frequencies=histogram.frequency
    )[:, 0]


plot_layers.add("histogram", histogram.bin, histogram.frequency)
for sensitivity in (2, 1, 0.3, 0.05):
    plot_layers.add("familiarity", histogram.bin, compute_familiarity(sensitivity), sensitivity)
can_peak_at_center = any(
    compute_familiarity(sensitivity).argmax() == center_index for sensitivity in np.geomspace(1e-3, 100, 200)
)
computed_values.add("rips_collins93", summed_similarity_can_peak_at_the_centre="yes" if can_peak_at_center else "no")
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
