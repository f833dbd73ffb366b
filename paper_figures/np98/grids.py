"""Figures 2 to 5: the 4 x 4 structure in its scaled spaces, and the profiles that single rules favour."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from catmodels.plots.stimuli import plot_criteria, plot_structure
from paper_figures.common import create_figure, read_layers

SPACING_NOTE = "Spacing inferred from the paper's printed predictions."

stimuli = pd.read_csv(snakemake.input.stimuli)
panels = pd.read_csv(snakemake.input.rule_profiles, dtype={"exceptions": str})


def draw_stimuli(ax: Axes, dataset: str, profile: str = "") -> pd.DataFrame:
    """Draw and return the stimuli of `dataset`, labeling each transfer item with its response in `profile`."""
    dataset_stimuli = stimuli[stimuli.dataset == dataset]
    is_transfer = dataset_stimuli.role == "transfer"
    names = dataset_stimuli.stimulus.astype(str)
    if profile:
        names[is_transfer] += [f" {response}" for response in profile]
    dimensions = (dataset_stimuli.x_name.iloc[0].capitalize(), dataset_stimuli.y_name.iloc[0].capitalize())
    plot_structure(
        dataset_stimuli[["x", "y"]], dataset_stimuli.role.mask(is_transfer), names=names, dimensions=dimensions, ax=ax
    )
    ax.set_aspect("equal")
    return dataset_stimuli


def draw_profile(ax: Axes, panel: Any) -> None:
    """Draw one rule's criteria, exceptions and profile."""
    dataset_stimuli = draw_stimuli(ax, panel.dataset, panel.profile)
    plot_criteria(panel.dimension - 1, [panel.low, panel.high], ax=ax)
    exceptions = dataset_stimuli[dataset_stimuli.stimulus.astype(str).isin(panel.exceptions.split())]
    ax.plot(exceptions.x, exceptions.y, "s", ms=22, mfc="none", mec="k", mew=1.2, label="Exception")
    ax.set_title(f"Rule {panel.rule}: {panel.profile} (probability {panel.probability:.2f})")


def add_legend(ax: Axes) -> None:
    """Add the legend of `ax` above the figure."""
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=3, markerscale=0.45)


with create_figure(snakemake.output, 2, (3.6, 3.6), f"{SPACING_NOTE} Bare numbers are transfer items.") as ax:
    draw_stimuli(ax, "ncs89")
    add_legend(ax)

scaled = read_layers(snakemake.input.plotted)["scaling"]
note = f"Left: {SPACING_NOTE} Right, a stand-in: constrained non-metric scaling of ratings simulated from that spacing."
with create_figure(snakemake.output, 4, (6.6, 3.8), note, ncols=2) as (left, right):
    dataset_stimuli = draw_stimuli(left, "exp1")
    left.set_title("Inferred solution")
    add_legend(left)
    roles = dataset_stimuli.role.mask(dataset_stimuli.role == "transfer")
    dimensions = (left.get_xlabel(), left.get_ylabel())
    plot_structure(scaled[["x", "y"]], roles, names=dataset_stimuli.stimulus, dimensions=dimensions, ax=right)
    right.set(title=f"Stand-in: simulated ratings, stress {scaled.value.iloc[0]:.3f}", aspect="equal")

for number in (3, 5):
    note = f"{SPACING_NOTE} Dashed lines are the rule's criteria; each transfer item shows its category in the profile."
    with create_figure(snakemake.output, number, (7, 3.8), note, ncols=2) as axes:
        for ax, panel in zip(axes, panels[panels.figure == f"figure_{number:02}"].itertuples(), strict=True):
            draw_profile(ax, panel)
        add_legend(ax)
