"""Figures for the simulations that the papers describe or call for, and do not show."""

import numpy as np

from catmodels.plots.curves import plot_curves
from paper_figures.common import create_figure, extract_curves, read_layers

attention = read_layers(snakemake.input.alcove)["attention"]
ashby = read_layers(snakemake.input.ashby)["alcove"]
six_types = read_layers(snakemake.input.six_types)
amnesia = read_layers(snakemake.input.amnesia)["accuracy"]

note = "1,000 learners at the parameters fitted to Nosofsky and Johansen's Tables 4 and 5."
with create_figure(snakemake.output, "alcove_attention", (7, 2.3), note, ncols=4, sharey=True) as axes:
    for ax, (dimension, learners) in zip(axes, attention.groupby("x"), strict=True):
        ax.hist(learners.y, np.linspace(0, 1, 11), color="0.6", edgecolor="k")
        ax.set(title=f"Dimension {dimension}", xlabel="Final attention", ylabel="Learners")
        ax.label_outer()

slopes = ashby.groupby("label").value.first()
note = "Calibrated distributions and chosen parameters; the mean of 100 learners. The optimal bound's slope is .60."
with create_figure(snakemake.output, "alcove_ashby", (6, 3), note) as ax:
    trials, curves = extract_curves(ashby, lambda rate: f"Attention rate {rate}: slope {slopes[rate]:.2f}")
    plot_curves(trials, curves, xlabel="Trial", ylabel="Attention to the vertical dimension", has_markers=False, ax=ax)
    ax.figure.legend(loc="outside right center")

note = (
    "Data: Nosofsky, Gluck, Palmeri, McKinley and Glauthier (1994). "
    "Models fitted to all six curves; RULEX is a reconstruction."
    if "Observed" in six_types
    else "The observed curves are missing (see docs/reproduction.md), so the models run at chosen parameters."
)
with create_figure(snakemake.output, "six_types", (6.5, 5), note, nrows=2, ncols=2, sharex=True, sharey=True) as axes:
    for ax, name in zip(axes.flat, ("Observed", "ALCOVE", "ALCOVE with background noise", "RULEX"), strict=True):
        ax.set_title(name)
        if name in six_types:
            plot_curves(*extract_curves(six_types[name], "Type {}".format), ax=ax).set_xticks(range(2, 17, 2))
        ax.label_outer()
    ax.legend()

with create_figure(
    snakemake.output, "amnesia", (4, 3.1), "Stand-in: simulated dot patterns, at each task's best criterion."
) as ax:
    plot_curves(*extract_curves(amnesia), xlabel="Sensitivity", ylabel="P(correct)", ax=ax).set(ylim=(0.5, 1.01))
    ax.legend()
