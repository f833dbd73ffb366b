"""Observed against predicted proportions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from catmodels.plots.regions import plot_responses
from catmodels.plots.style import MARKERS
from catmodels.validation import check_length, to_float_array


def plot_agreement(
    observed: ArrayLike,
    predicted: ArrayLike,
    groups: Sequence[Any] | None = None,
    *,
    markers: str = MARKERS,
    ax: Axes | None = None,
) -> Axes:
    """Plot proportions against their predictions, with a marker for each group and the identity line."""
    observed_values = to_float_array("observed", observed, 1)
    predicted_values = to_float_array("predicted", predicted, 1)
    check_length("predicted", len(predicted_values), len(observed_values), "observation")
    labels = ["Stimulus"] * len(observed_values) if groups is None else groups
    ax = plot_responses(np.column_stack([predicted_values, observed_values]), labels, markers=markers, size=4, ax=ax)
    ax.plot([0, 1], [0, 1], color="0.6", ls="-", lw=0.7, zorder=0)
    ax.set(xlabel="Predicted", ylabel="Observed", xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), aspect="equal")
    return ax
