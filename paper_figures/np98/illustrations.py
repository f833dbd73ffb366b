"""Figures 7 and 9 to 14: rule forms, and rules compared with optimal bounds."""

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from catmodels.plots.regions import plot_boundary, plot_responses
from paper_figures.common import create_figure, draw_contours, read_layers

XY = ["x", "y"]
DISTRIBUTION_NOTE = "Unit-variance categories with means 2 apart; the paper prints no values."
layers = read_layers(snakemake.input.plotted)


def draw_diagonal(ax: Axes, limit: float = 4) -> None:
    """Draw the optimal diagonal bound, on axes from -limit to limit."""
    ax.axline((0, 0), slope=1, color="k", ls="-", label="Optimal bound")
    ax.set(xlabel="Dimension 1", ylabel="Dimension 2", xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")


def add_legend(ax: Axes) -> None:
    """Add the legend of `ax` above the figure."""
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4, columnspacing=1)


def draw_condition(ax: Axes, condition: str) -> None:
    """Draw the transfer region and the one-dimension rule of the "size" or "angle" condition."""
    (left, bottom), (right, top) = layers[f"{condition} transfer"][XY].to_numpy()
    ax.add_patch(
        Rectangle((left, bottom), right - left, top - bottom, fill=False, ls=":", lw=1.1, label="Transfer region")
    )
    (ax.axvline if condition == "size" else ax.axhline)(0, color="k", ls="--", lw=0.9, label="One-dimension rule")
    ax.set(title=f"{condition.capitalize()} condition", xlabel="Size", ylabel="Angle", aspect="equal")
    ax.set(xlim=(-4.5, 4.5), ylim=(-4.5, 4.5))


with create_figure(
    snakemake.output, 7, (5.6, 3.1), "Shaded regions are category B; dots are the 16 stimuli.", ncols=2
) as axes:
    for ax, name in zip(axes, ("Biconditional rule", "Extreme-value rule"), strict=True):
        plot_boundary(layers[name][XY], layers[name].value, shade=True, ax=ax)
        ax.plot([index % 4 + 1 for index in range(16)], [index // 4 + 1 for index in range(16)], "k.")
        ax.set(
            title=name,
            xlabel="Angle level",
            ylabel="Size level",
            xticks=range(1, 5),
            yticks=range(1, 5),
            aspect="equal",
        )

with create_figure(snakemake.output, 9, (3.6, 3.9), f"Contours at one standard deviation. {DISTRIBUTION_NOTE}") as ax:
    draw_contours(ax, layers["diagonal contours"])
    draw_diagonal(ax, 2.5)
    add_legend(ax)

with create_figure(
    snakemake.output, 10, (3.6, 3.9), "Stand-in: a simulated observer with a noisy diagonal bound."
) as ax:
    plot_responses(layers["diagonal observer"][XY], layers["diagonal observer"].label, ax=ax)
    draw_diagonal(ax)
    add_legend(ax)

with create_figure(
    snakemake.output, 11, (3.6, 3.9), "Shaded: where the rule disagrees with the bound, and needs exceptions."
) as ax:
    errors = layers["rule errors"]
    ax.tricontourf(errors.x, errors.y, errors.value, [0.5, 2], colors="0.86")
    ax.axvline(0, color="k", ls="--", label="Rule")
    draw_diagonal(ax)
    for text, point in {
        "A": (-2.3, 1),
        "B": (2.3, -1),
        "A exceptions": (1.5, 3.2),
        "B exceptions": (-1.5, -3.2),
    }.items():
        ax.annotate(text, point, ha="center", va="center")
    add_legend(ax)

strategy = layers["strategy"]
exceptions = layers["exceptions"]
agreement = strategy.value.iloc[0]
note = (
    f"Exceptions fitted to these stimuli; they agree with the bound on {agreement:.1f}% of new ones. "
    f"{DISTRIBUTION_NOTE}"
)
with create_figure(snakemake.output, 12, (4, 4.4), note) as ax:
    plot_responses(strategy[XY], strategy.label, ax=ax)
    ax.plot(exceptions.x, exceptions.y, "*", ms=11, mfc="white", mec="k", label="Exception")
    draw_diagonal(ax, max(4, exceptions[XY].abs().max(axis=None) + 0.5))
    add_legend(ax)

with create_figure(
    snakemake.output, 13, (6.2, 3.6), "Stand-in: chosen distributions with the design's logic.", ncols=2
) as axes:
    for ax, condition in zip(axes, ("size", "angle"), strict=True):
        draw_contours(ax, layers[f"{condition} contours"])
        plot_boundary(layers[f"{condition} ideal"][XY], layers[f"{condition} ideal"].value, label="Ideal bound", ax=ax)
        draw_condition(ax, condition)
    add_legend(ax)

with create_figure(
    snakemake.output, 14, (6.2, 3.6), "Stand-in: simulated observers with a noisy one-dimension rule.", ncols=2
) as axes:
    for ax, condition in zip(axes, ("size", "angle"), strict=True):
        plot_responses(layers[f"{condition} observer"][XY], layers[f"{condition} observer"].label, markers="xo", ax=ax)
        draw_condition(ax, condition)
    add_legend(ax)
