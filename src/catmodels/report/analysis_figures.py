"""The figure of each analysis in a report. The imports are lazy, because the command line's help loads this module."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

lazy import pandas as pd

lazy from catmodels.plots import inference as plot
lazy from catmodels.plots.groups import format_group_labels
lazy from catmodels.report.page import render_panels

# By the name of its CSV file, without the suffix.
type Tables = Mapping[str, pd.DataFrame]

WIDE_PANEL_SIZE = (5.5, 2.4)


def _render_parameter_panels(plot_parameter: Callable[..., Any], fits: pd.DataFrame, suffix: str) -> bytes | None:
    """Render a panel for each model and parameter that has values in the column <parameter><suffix>."""
    plots = {
        f"{model}: {name}": partial(plot_parameter, fits, model, name)
        for model, rows in fits.groupby("model", sort=False)
        for name in fits.columns
        if f"{name}{suffix}" in fits and rows[f"{name}{suffix}"].notna().any()
        if f"scaled_{name}{suffix}" not in fits or rows[f"scaled_{name}{suffix}"].isna().all()
    }
    return render_panels(plots, is_per_parameter=True)


def render_intervals(tables: Tables) -> bytes | None:
    return _render_parameter_panels(plot.intervals, tables["fits"], "_low") if "fits" in tables else None


def render_shrinkage(tables: Tables) -> bytes | None:
    return _render_parameter_panels(plot.shrinkage, tables["fits"], "_pooled")


def render_likelihood_ratio(tables: Tables) -> bytes | None:
    return render_panels({"": partial(plot.likelihood_ratio, tables["likelihood_ratio"])}, WIDE_PANEL_SIZE)


def render_cross_validation(tables: Tables) -> bytes | None:
    return render_panels({"": partial(plot.cross_validation, tables["cross_validation"])}, WIDE_PANEL_SIZE)


def render_frequencies(tables: Tables) -> bytes | None:
    return render_panels({"": partial(plot.frequencies, tables["frequencies"])}, WIDE_PANEL_SIZE)


def render_mimicry(tables: Tables) -> bytes | None:
    summary, draws = tables["mimicry"], tables["mimicry_draws"]
    draws_per_group = len(draws) // len(summary)
    plots = {}
    for index, title in enumerate(format_group_labels(summary, "first")):
        group_draws = draws[index * draws_per_group : (index + 1) * draws_per_group]
        plots[title] = partial(plot.mimicry, group_draws, summary.advantage.iloc[index])
    return render_panels(plots, has_legend=True)


def render_parameter_recovery(tables: Tables) -> bytes | None:
    summary, estimates = tables["recovery_parameters"], tables["recovery_estimates"]
    plots = {
        f"{model}: {parameter}": partial(plot.recovery, estimates, model, parameter)
        for model, parameter in zip(summary.model, summary.parameter, strict=True)
    }
    return render_panels(plots, is_per_parameter=True)


def render_confusion(tables: Tables) -> bytes | None:
    table = tables["recovery_confusion"]
    side_length = 2.4 + 0.35 * len(table)
    return render_panels({"": partial(plot.confusion, table)}, (side_length, side_length))
