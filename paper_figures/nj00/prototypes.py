"""Figures 7 to 11: prototypes and exceptions on Smith, Murray and Minda's structure."""

from matplotlib.axes import Axes

from catmodels.plots.curves import plot_curves
from paper_figures.common import create_figure, extract_curves, read_layers

CURVE_LABELS = {"observed": "Observed", "exemplar_gamma_1": "GCM, gamma = 1", "exemplar": "GCM, gamma free"}
layers = read_layers(snakemake.input.plotted)
subjects = layers["subjects"]
STAND_IN_NOTE = f"Stand-in: {subjects.label.iloc[0]}, not Smith et al.'s data."


def configure_axes(ax: Axes) -> None:
    """Label the axes of prototype and exception accuracy, and set their limits."""
    ax.set(xlabel="P(correct), prototypes", ylabel="P(correct), exceptions", aspect="equal")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


for number, name in ((7, "prototype subjects"), (11, "all subjects")):
    note = f"{STAND_IN_NOTE} Items 1 and 8 are the prototypes, and 7 and 14 the exceptions."
    with create_figure(snakemake.output, number, (5, 3.3), note) as ax:
        items, curves = extract_curves(layers[name], CURVE_LABELS.get)
        plot_curves(items, curves, xlabel="Item", ylabel="P(correct)", ax=ax)
        ax.set(title=f"Mean of {layers[name].value.iloc[0]:.0f} subjects", xticks=items, ylim=(0, 1))
        ax.legend(loc="lower left")

with create_figure(snakemake.output, 8, (3.6, 3.8), STAND_IN_NOTE) as ax:
    ax.plot(subjects.x, subjects.y, "ko", mfc="white")
    ax.set_title("Subjects better fitted by the prototype model")
    configure_axes(ax)

for number, name in ((9, "exemplar_gamma_1"), (10, "exemplar")):
    with create_figure(
        snakemake.output, number, (3.6, 3.8), "Shaded: every pair that some parameter values give."
    ) as ax:
        surface = layers[f"{name} surface"]
        ax.fill_between(surface.x, surface.y, surface.value, facecolor="0.8", edgecolor="k", ls="-")
        ax.set_title(CURVE_LABELS[name])
        configure_axes(ax)
