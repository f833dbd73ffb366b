"""Figures 6 and 8: Nosofsky's (1986) four structures, and the fits to its two observers."""

from itertools import product

import pandas as pd

from catmodels.plots.agreement import plot_agreement
from catmodels.plots.stimuli import plot_structure
from paper_figures.common import create_figure, read_layers

LEVELS = [(angle, size) for size, angle in product(range(1, 5), repeat=2)]
layers = read_layers(snakemake.input.plotted)

with create_figure(snakemake.output, 6, (5.2, 5.5), "Bare numbers are transfer items.", nrows=2, ncols=2) as axes:
    for ax, row in zip(axes.flat, pd.read_csv(snakemake.input.structures).itertuples(), strict=True):
        labels = {int(stimulus): name for name, members in (("A", row.A), ("B", row.B)) for stimulus in members.split()}
        categories = [labels.get(stimulus) for stimulus in range(1, 17)]
        dimensions = ("Angle level", "Size level")
        plot_structure(LEVELS, categories, names=range(1, 17), dimensions=dimensions, markers="^o", ax=ax)
        ax.set(title=row.structure.capitalize(), xticks=range(1, 5), yticks=range(1, 5), aspect="equal")
        ax.margins(0.14)
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=2, markerscale=0.45)

note = "Data: Nosofsky (1986). Each structure is fitted by itself, at the best optimum found."
with create_figure(snakemake.output, 8, (5.6, 5.9), note, nrows=2, ncols=2) as axes:
    for ax, (observer, model) in zip(axes.flat, product((1, 2), ("RULEX", "GCM")), strict=True):
        if layers:
            cell = layers[f"{model} {observer}"]
            plot_agreement(cell.y, cell.x, cell.label, markers="s^oD", ax=ax)
        else:
            ax.text(0.5, 0.5, "Needs Nosofsky's (1986) data;\nsee docs/reproduction.md", ha="center", va="center")
        ax.set(title=f"{model}, Observer {observer}", xlabel="Predicted P(A)", ylabel="Observed P(A)")
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
