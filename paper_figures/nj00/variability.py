"""Figures 12 to 14: category variability, and judgments of a bimodal histogram."""

from catmodels.plots.curves import plot_curves
from paper_figures.common import create_figure, extract_curves, read_layers

variability = read_layers(snakemake.input.variability)
schematic = read_layers(snakemake.input.schematics)
STAND_IN_NOTE = "Stand-in: an invented histogram, not Rips and Collins's."

note = "Schematic. x lies midway between the nearest members. The two sensitivities are the optimal ones for A and B."
with create_figure(snakemake.output, 12, (5, 4.2), note, nrows=2, sharex=True) as (top, bottom):
    plot_curves(
        *extract_curves(variability["densities"], "Category {}".format), ylabel="Density", has_markers=False, ax=top
    )
    for (name, members), marker in zip(variability["members"].groupby("label"), "o^", strict=True):
        top.plot(members.x, members.y - 0.25, marker, color="k", mfc="white", mew=0.6, label=f"Members of {name}")
    plot_curves(
        *extract_curves(variability["choices"]), xlabel="Stimulus value", ylabel="P(A)", has_markers=False, ax=bottom
    )
    for ax in (top, bottom):
        ax.axvline(variability["probe"].x.iloc[0], color="0.5", ls=":", lw=0.9)
        ax.legend()
        ax.label_outer()
    top.annotate("x", (variability["probe"].x.iloc[0], 2), (4, 0), textcoords="offset points", style="italic")

histogram = schematic["histogram"]
with create_figure(snakemake.output, 13, (4.4, 2.9), STAND_IN_NOTE) as ax:
    ax.bar(histogram.x, histogram.y, width=1, color="0.75", edgecolor="k")
    ax.annotate(
        "Test value",
        (histogram.x.median(), 0.3),
        (histogram.x.median(), 12),
        ha="center",
        arrowprops={"arrowstyle": "->"},
    )
    ax.set(xlabel="Temperature bin", ylabel="Days", xticks=histogram.x, yticks=range(0, 21, 5))

with create_figure(
    snakemake.output, 14, (5, 3.1), f"{STAND_IN_NOTE} The curves are the model's; the ratings are unpublished."
) as ax:
    bins, curves = extract_curves(schematic["familiarity"], "c = {}".format)
    plot_curves(bins, curves, xlabel="Temperature bin", ylabel="Summed similarity", ax=ax).set(xticks=bins, ylim=0)
    ax.figure.legend(loc="outside right center")
