"""Distributions of generalization profiles."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from catmodels.plots.style import ensure_axes, escape_label
from catmodels.validation import check_length, validate_nonnegative


def plot_profiles(names: Sequence[str], probabilities: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot a bar for the probability of each profile."""
    ax = ensure_axes(ax)
    heights = validate_nonnegative("probabilities", probabilities, 1)
    check_length("probabilities", len(heights), len(names), "profile")
    ax.bar(range(len(names)), heights, color="0.45", edgecolor="k", width=0.75)
    ax.set_xticks(range(len(names)), map(escape_label, names), rotation=90, family="monospace", fontsize=6.5)
    ax.set(xlabel="Generalization profile", ylabel="Probability", xlim=(-0.8, len(names) - 0.2))
    return ax
