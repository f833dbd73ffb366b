"""Plot each case's speed ratio to its fastest peer."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from catmodels.plots.style import save_figure, use_journal_style


def label_case_kinds(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have a peer other than catmodels itself, with a column `kind` of interface and task."""
    rows = summary[summary.ratio.notna() & ~summary.peer.astype(str).str.startswith("catmodels")]
    task = rows.case.str.extract(r" (predict|fit|simulate)\b")[0].fillna("other")
    task = task.mask(rows.interface == "python", task.replace("other", "kernels"))
    kind = rows.interface.replace("python", "Python") + ": " + task.replace("other", "large jobs")
    return rows.assign(kind=kind.mask(rows.interface == "workflow", "workflow: study"))


def plot_ratios(summary: pd.DataFrame, path: object) -> None:
    """Save a plot of the ratios in `summary`, with the geometric mean of each kind."""
    with use_journal_style():
        ax = Figure(figsize=(6.5, 3.6)).add_subplot()
        kinds = label_case_kinds(summary).groupby("kind", sort=False).ratio
        for index, (_, ratios) in enumerate(kinds):
            positions = index + np.random.default_rng(0).uniform(-0.25, 0.25, len(ratios))
            ax.plot(ratios, positions, "o", color="0.45", markersize=3, label="one case" * (index == 0))
            ax.plot(
                [np.exp(np.log(ratios).mean())] * 2,
                [index - 0.4, index + 0.4],
                "k-",
                lw=2,
                label="geometric mean" * (index == 0),
            )
        ax.axvline(1, color="k", linestyle=":", linewidth=1)
        ax.set(xscale="log", xlabel="Speed as a multiple of the fastest peer's")
        ax.set_yticks(range(kinds.ngroups), [kind for kind, _ in kinds])
        ax.xaxis.set_major_formatter("{x:g}")
        ax.invert_yaxis()
        ax.legend(loc="lower right")
        save_figure(ax.figure, path)
