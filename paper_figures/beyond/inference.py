"""Figures of the intervals for the main fits, and of mimicry."""

import numpy as np
import pandas as pd

from catmodels.plots.inference import mimicry
from paper_figures.common import create_figure

SPACING_NOTE = "Nosofsky and Palmeri's spacings are inferred from their predictions, and taken as known."
intervals, summary, draws = (pd.read_csv(snakemake.input[name]) for name in ("intervals", "mimicry", "draws"))

with create_figure(
    snakemake.output,
    "intervals",
    (8, 7.5),
    f"95% intervals; an arrowhead is an open end. {SPACING_NOTE}",
    nrows=3,
    ncols=3,
) as axes:
    for ax, (title, rows) in zip(axes.flat, intervals.groupby("fit", sort=False), strict=True):
        positions = np.arange(len(rows))
        max_value = 300
        ax.hlines(positions, rows.low, rows.high.clip(upper=max_value), color="0.4")
        ax.plot(rows.estimate, positions, "ko", ms=3, ls="")
        ax.plot(np.where(np.isinf(rows.high), max_value, np.nan), positions, "k>", ls="")
        ax.set_xscale("symlog", linthresh=1, linscale=2)
        ax.set_yticks(positions, rows.parameter)
        ax.set_xticks([0, 0.5, 1, 10, 100], ["0", ".5", "1", "10", "100"])
        ax.set(
            title=title.replace(": ", ":\n"),
            xlabel="Value",
            xlim=(-0.05, 1.3 * max_value),
            ylim=(len(rows) - 0.5, -0.5),
        )

with create_figure(
    snakemake.output, "mimicry", (7.5, 2.9), f"Pooled counts simulated from each model's fit. {SPACING_NOTE}", ncols=3
) as axes:
    for ax, row in zip(axes, summary[summary.level == "pooled counts"].itertuples(), strict=True):
        mimicry(draws[draws.dataset == row.dataset], row.advantage, ax=ax).set_title(row.dataset)
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=3)
