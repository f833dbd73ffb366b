"""Figures 5 and 6: profiles on the 5-4 structure, and the rule-plus-exception design."""

import pandas as pd

from catmodels.plots.profiles import plot_profiles
from catmodels.plots.stimuli import plot_criteria
from paper_figures.common import create_figure

profiles = pd.read_csv(snakemake.input.profiles)
training = pd.read_csv(snakemake.input.training)
transfer = pd.read_csv(snakemake.input.follow_up)

PANEL_TITLES = {
    "observed": "Observed",
    "rulex_computed": "Binary RULEX (a reconstruction), refitted",
    "five_subgroup_gcm_computed": "Five-subgroup GCM, refitted",
}
note = "Other is the mean of the 92 unlisted profiles."
with create_figure(snakemake.output, 5, (6.5, 5.4), note, nrows=len(PANEL_TITLES), sharex=True, sharey=True) as axes:
    for ax, (column, title) in zip(axes, PANEL_TITLES.items(), strict=True):
        plot_profiles(profiles.profile, profiles[column], ax=ax).set_title(title)
        ax.label_outer()

with create_figure(snakemake.output, 6, (4.6, 3.6), "Training items inferred from the predictions in Table A1.") as ax:
    ax.plot(transfer.secondary, transfer.primary, ".", color="0.6", ms=3, label="Transfer item")
    for (category, role), items in training.groupby(["category", "role"]):
        marker_style = {"ms": 7, "mec": "k", "mfc": "k" if role == "rule" else "white"}
        ax.plot(
            items.secondary,
            items.primary,
            "os"[(category - 1) % 2],
            label=f"Category {category}, {role}",
            **marker_style,
        )
    for item in transfer.dropna(subset="label").itertuples():
        ax.annotate(f"${item.label}$", (item.secondary, item.primary), (4, -3), textcoords="offset points")
    plot_criteria(1, [4.5], ax=ax)
    ax.set(xlabel="Secondary dimension", ylabel="Primary dimension", xticks=range(10), yticks=range(10))
    ax.set(xlim=(-0.6, 9.6), ylim=(-0.6, 9.6), aspect="equal")
    ax.figure.legend(loc="outside right center")
