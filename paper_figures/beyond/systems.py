"""Figures of COVIS, the mixed model, the learning RULEX, the model comparison and the optimized design."""

import numpy as np
import pandas as pd

from catmodels.plots.agreement import plot_agreement
from catmodels.plots.curves import plot_curves
from catmodels.plots.stimuli import plot_structure
from paper_figures.common import create_figure

SPACING_NOTE = "Nosofsky and Palmeri's spacings are inferred from their predictions."
input_files = snakemake.input
output_paths = snakemake.output

note = "Calibrated distributions. COVIS's chosen values (salience gain .01, selection .5) were picked to show the bias."
with create_figure(output_paths, "covis", (6.5, 3.3), note) as ax:
    x_limits = np.array([145, 225])
    center = pd.read_csv(input_files.distributions)[["mean_x", "mean_y"]].mean()
    lines = {
        f"{row.model}: {row.slope:.2f}": row.intercept + row.slope * x_limits
        for row in pd.read_csv(input_files.covis).itertuples()
    }
    plot_curves(x_limits, lines, xlabel="Length", ylabel="Orientation", has_markers=False, ax=ax)
    ax.plot(
        x_limits,
        center.mean_y + 0.6 * (x_limits - center.mean_x),
        color="0.8",
        lw=4,
        ls="-",
        zorder=0,
        label="Optimal bound: 0.60",
    )
    ax.plot(x_limits, [center.mean_y] * 2, color="0.8", lw=2, ls=":", zorder=0, label="Verbal rule: 0")
    ax.figure.legend(loc="outside right center", title="Slope of the fitted line")

mixed = pd.read_csv(input_files.mixed)
note = (
    mixed.missing[0]
    if "missing" in mixed
    else "Data: Devraj, Griffiths and Zhang (2024); means of 60 people, in blocks of 56 trials."
)
with create_figure(output_paths, "mixed", (7, 3), note, ncols=2) as axes:
    if "missing" not in mixed:
        nll = mixed.pivot(index="block", columns="model", values="nll")
        plot_curves(
            nll.index, dict(nll.sub(nll.GCM, axis=0).items()), ylabel="-ln L above the GCM's", ax=axes[0]
        ).legend()
        plot_curves(
            nll.index, {"": mixed.reliance.dropna()}, ylabel="Mixed model's reliance on exemplars", ax=axes[1]
        ).set_ylim(0, 1)

with create_figure(
    output_paths, "learning_rulex", (6.5, 3.3), f"One set of parameters for both. {SPACING_NOTE}", ncols=2
) as axes:
    for ax, (name, rows) in zip(axes, pd.read_csv(input_files.learning).groupby("dataset"), strict=True):
        plot_agreement(rows.observed, rows.predicted, [f"Test {test}" for test in rows.test], ax=ax).legend()
        ax.set(title=f"Experiment {name[-1]}", xlabel="Predicted P(A)", ylabel="Observed P(A)")

contest = pd.read_csv(input_files.contest)
with create_figure(
    output_paths,
    "contest",
    (7.5, 4.8),
    f"Lower is better; the number of free parameters is in brackets. {SPACING_NOTE}",
    nrows=2,
    ncols=2,
) as axes:
    for ax, (name, rows) in zip(axes.flat, contest.groupby("dataset", sort=False), strict=True):
        positions = np.arange(len(rows))
        ax.barh(positions - 0.2, rows.ssd_c, 0.4, color="k", label="Fitted")
        ax.barh(positions + 0.2, rows.cross_validated, 0.4, color="w", ec="k", label="Cross-validated")
        ax.set_yticks(positions, [f"{row.model} ({row.k})" for row in rows.itertuples()])
        ax.set(title=name.replace("five_four", "5-4"), xlabel="SSD(C)", ylim=(len(rows) - 0.4, -0.6))
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=2)

accuracy = pd.read_csv(input_files.design, index_col="design").accuracy
with create_figure(
    output_paths,
    "design",
    (6.5, 3.3),
    "Circles are A, triangles B, and dots transfer items. Simulated people, with chosen parameter ranges.",
    ncols=2,
) as axes:
    for ax, (name, rows) in zip(axes, pd.read_csv(input_files.designs).groupby("design", sort=False), strict=True):
        plot_structure(rows[["x", "y"]], rows.category, size=9, ax=ax).set(
            title=f"{name}: {accuracy[name]:.0%} recovered", xlim=(0.6, 4.4), ylim=(0.6, 4.4)
        )
