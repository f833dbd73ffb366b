"""Figures 1 to 4: how attention and sensitivity shape a space, and Ashby et al.'s design."""

from catmodels.plots.curves import plot_curves
from catmodels.plots.regions import plot_boundary, plot_responses
from catmodels.plots.stimuli import plot_structure
from paper_figures.common import create_figure, draw_contours, extract_curves, read_layers

XY = ["x", "y"]
CALIBRATION_NOTE = "Distributions calibrated to Tables 1 and 2, not the original ones."
WEIGHTED_AXIS_LABELS = ("Dimension 1, weighted", "Dimension 2, weighted")
schematic = read_layers(snakemake.input.schematics)
ashby = read_layers(snakemake.input.ashby)

with create_figure(
    snakemake.output, 1, (5, 5.4), "Schematic, on invented points.", nrows=2, sharex=True, height_ratios=[2.1, 1]
) as axes:
    for ax, name, title in zip(
        axes, ("equal", "horizontal"), ("A. Equal attention", "B. Attention to Dimension 1"), strict=True
    ):
        items = schematic[name]
        categories = items.label.str[0].mask(items.label == "i")
        plot_structure(
            items[XY], categories, names=items.label, dimensions=WEIGHTED_AXIS_LABELS, markers="os", size=12, ax=ax
        )
        ax.set(title=f"{title}: P(X | i) = {items.value.iloc[0]:.2f}", aspect="equal")
        ax.margins(0.08, 0.12 if name == "equal" else 0.3)
        ax.label_outer()

with create_figure(snakemake.output, 2, (3.4, 4), nrows=2, sharex=True) as axes:
    distances, gradients = extract_curves(schematic["gradient"], "c = {}".format)
    for ax, (name, similarities) in zip(axes, gradients.items(), strict=True):
        plot_curves(
            distances, {name: similarities}, xlabel="Distance", ylabel="Similarity", has_markers=False, ax=ax
        ).set_title(name)
        ax.label_outer()

with create_figure(snakemake.output, 3, (5.6, 3.9), CALIBRATION_NOTE) as ax:
    plot_responses(ashby["stimuli"][XY], ashby["stimuli"].label, markers="+o", ax=ax)
    for (name, line), style in zip(ashby["bounds"].groupby("label", sort=False), ("-", "--", "-."), strict=True):
        ax.plot(line.x, line.y, color="k", ls=style, lw=1.3, label=f"{name}: {line.value.iloc[0]:.0%} correct")
    ax.set(xlabel="Length", ylabel="Orientation", aspect="equal")
    ax.figure.legend(loc="outside right center")

with create_figure(
    snakemake.output,
    4,
    (6, 3.8),
    f"Dashed: equal summed similarity. {CALIBRATION_NOTE}",
    ncols=2,
    sharex=True,
    sharey=True,
) as axes:
    for ax, name, title in zip(
        axes, ("equal", "vertical"), ("A. Equal attention", "B. Attention to Dimension 2"), strict=True
    ):
        draw_contours(ax, ashby[f"{name} contours"])
        plot_boundary(ashby[f"{name} regions"][XY], ashby[f"{name} regions"].value, linestyle="--", ax=ax)
        ax.set(
            title=title,
            xlabel=WEIGHTED_AXIS_LABELS[0],
            ylabel=WEIGHTED_AXIS_LABELS[1],
            aspect="equal",
            xlim=(-32, 32),
            ylim=(-40, 40),
        )
        ax.label_outer()
