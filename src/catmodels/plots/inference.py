"""Plots of the tables from intervals, comparisons, pooling and recovery."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from catmodels.plots.groups import format_group_labels, set_group_ticks
from catmodels.plots.style import ensure_axes, escape_label


def _use_log_scale_if_skewed(ax: Axes, table: pd.DataFrame) -> None:
    """Make the y axis logarithmic above 1 if no value is negative and the largest is over 8 times the median."""
    values = table.to_numpy(float)
    finite = values[np.isfinite(values)]
    if len(finite) and finite.min() >= 0:
        median = float(np.median(finite))
        if median > 0 and finite.max() > max(8 * median, 1):
            ax.set_yscale("symlog", linthresh=1)


def intervals(table: pd.DataFrame, model: str, parameter: str, *, ax: Axes | None = None) -> Axes:
    """Plot each group's estimate and interval. An infinite limit is an arrowhead at the edge of the axes.

    Parameters
    ----------
    table : DataFrame
        The `table` of the result that `catmodels.intervals` returned.
    model : str
        A name in the `model` column.
    parameter : str
        The column of the estimates, such as "sensitivity".
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    rows = table[(table.model == model) & table[f"{parameter}_low"].notna()].sort_values(parameter)
    values = rows[[parameter, f"{parameter}_low", f"{parameter}_high"]]
    estimates, lower_limits, upper_limits = values.to_numpy(float).T
    positions = np.arange(len(rows))
    ax = ensure_axes(ax)
    _use_log_scale_if_skewed(ax, values)
    ax.plot(positions, estimates, "ko", ms=2.5, ls="")
    for limits in (lower_limits, upper_limits):
        ax.plot(positions[np.isfinite(limits)], limits[np.isfinite(limits)], "k_", ms=3, ls="")
    bottom, top = ax.set_ylim(ax.get_ylim())
    ax.vlines(positions, lower_limits.clip(bottom, top), upper_limits.clip(bottom, top), color="0.45", lw=0.8, zorder=1)
    for limits, edge, marker in ((lower_limits, bottom, "v"), (upper_limits, top, "^")):
        if len(unbounded := positions[np.isinf(limits)]):
            ax.plot(unbounded, np.full(len(unbounded), edge), f"k{marker}", ms=3, ls="", clip_on=False)
    set_group_ticks(ax, format_group_labels(rows, "model"), "Group, in order of the estimate" if len(rows) > 1 else "")
    ax.set_ylabel(escape_label(parameter))
    return ax


def shrinkage(table: pd.DataFrame, model: str, parameter: str, *, ax: Axes | None = None) -> Axes:
    """Plot a line for each group, from its separate estimate to its partially pooled one.

    Parameters
    ----------
    table : DataFrame
        The `table` of the result that `catmodels.pool` returned.
    model : str
        A name in the `model` column.
    parameter : str
        The column of the separate estimates, such as "sensitivity".
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    values = table.loc[table.model == model, [parameter, f"{parameter}_pooled"]].dropna()
    ax = ensure_axes(ax)
    ax.plot([0, 1], values.to_numpy().T, color="k", ls="-", lw=0.5, marker="o", ms=2, alpha=0.5)
    _use_log_scale_if_skewed(ax, values)
    ax.set_xticks([0, 1], ["Separate", "Pooled"])
    ax.set(xlabel="Estimate", ylabel=escape_label(parameter), xlim=(-0.2, 1.2))
    return ax


def likelihood_ratio(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each group's p value on a logarithmic axis, with a line at 0.05. Values below 1e-6 are drawn at 1e-6.

    Parameters
    ----------
    table : DataFrame
        What `catmodels.likelihood_ratio` returned.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    p_values = table.p.clip(lower=1e-6)
    ax = ensure_axes(ax)
    ax.plot(range(len(table)), p_values, "ko", ls="")
    ax.axhline(0.05, color="0.5", ls="--", lw=0.8)
    ax.set(yscale="log", ylabel="p, clipped at 1e-6", ylim=(min(p_values.min(), 0.01) / 2, 1.5))
    set_group_ticks(ax, format_group_labels(table, "null"), "Group")
    return ax


def _plot_bars(names: pd.Series[str], values: pd.Series[float], xlabel: str, ax: Axes | None) -> Axes:
    ax = ensure_axes(ax)
    bars = ax.barh(range(len(names)), values, color="0.8", edgecolor="k", height=0.7)
    ax.bar_label(bars, fmt="%.3g", padding=2)
    ax.set_yticks(range(len(names)), map(escape_label, names))
    ax.set(xlabel=xlabel, ylim=(len(names) - 0.4, -0.6))
    ax.margins(x=0.15)
    return ax


def cross_validation(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each model's held-out -ln L minus the best model's, summed over the groups that all were fitted to.

    It includes the response times if every model was scored on them.

    Parameters
    ----------
    table : DataFrame
        What `catmodels.cross_validate` returned.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    group_labels = format_group_labels(table, "model").to_numpy()
    has_times = "cv_rt_nll" in table and table.cv_rt_nll.notna().all()
    losses = table.cv_nll + table.cv_rt_nll if has_times else table.cv_nll
    scores = losses.groupby([group_labels, table.model.to_numpy()]).sum().unstack()
    totals = scores.dropna().sum().reindex(table.model.unique())
    return _plot_bars(pd.Series(totals.index), totals - totals.min(), "Held-out -ln L above the best model's", ax)


def frequencies(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each model's frequency in the population, labeled with its protected exceedance probability.

    Parameters
    ----------
    table : DataFrame
        What `catmodels.model_frequencies` returned.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    labels = table.model + table.protected_exceedance.map(" (protected exceedance {:.2f})".format)
    xlabel = f"Proportion of the population\n(omnibus risk {table.omnibus_risk.iloc[0]:.2f})"
    return _plot_bars(labels, table.frequency, xlabel, ax)


def mimicry(draws: pd.DataFrame, observed: float | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a histogram of the second model's advantage in -ln L for the data simulated from each model.

    Parameters
    ----------
    draws : DataFrame
        One group's rows of the second table that `catmodels.cross_fit` returned.
    observed : float, optional
        The advantage on the real data, which is drawn as a vertical line.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    bin_edges = list(np.histogram_bin_edges(draws.advantage, 40))
    ax = ensure_axes(ax)
    for index, (source, advantages) in enumerate(draws.groupby("source", sort=False).advantage):
        label = escape_label(f"Data from {source}")
        ax.hist(advantages, bin_edges, histtype="step", color=f"C{index}", hatch="///" * index, label=label)
    if observed is not None:
        ax.axvline(observed, color="k", ls="--", label="Real data")
    ax.set(xlabel=escape_label(f"Advantage in -ln L of {draws.source.iloc[-1]}"), ylabel="Data sets")
    return ax


def recovery(estimates: pd.DataFrame, model: str, parameter: str, *, ax: Axes | None = None) -> Axes:
    """Plot a parameter's estimates against the true values that generated the data.

    Parameters
    ----------
    estimates : DataFrame
        The `estimates` of what `catmodels.recover` returned.
    model : str
        A name in the `model` column.
    parameter : str
        A name in the `parameter` column.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    rows = estimates[(estimates.model == model) & (estimates.parameter == parameter)]
    identity_line = np.linspace(rows.true.min(), rows.true.max())
    ax = ensure_axes(ax)
    ax.plot(rows.true, rows.estimate, "ko", ms=2.5, mfc="none", mew=0.5, ls="")
    ax.plot(identity_line, identity_line, color="C2", ls="-")
    _use_log_scale_if_skewed(ax, rows[["true", "estimate"]])
    ax.set(xlabel=escape_label(f"True {parameter}"), ylabel="Estimate")
    return ax


def confusion(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the proportion of each generating model's data sets on which each model, or none, is named as best.

    Parameters
    ----------
    table : DataFrame
        The `confusion` of what `catmodels.recover` returned.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    names = list(table.source)
    columns = [*names, "tied"]
    proportions = table[columns].to_numpy(float)
    ax = ensure_axes(ax)
    ax.imshow(proportions, cmap="Greys", vmin=0, vmax=1)
    for (row, column), proportion in np.ndenumerate(proportions):
        ax.text(column, row, f"{proportion:.2f}", ha="center", va="center", color="w" if proportion > 0.55 else "k")
    ax.set_xticks(range(len(columns)), map(escape_label, columns), rotation=45, ha="right")
    ax.set_yticks(range(len(names)), map(escape_label, names))
    ax.set(xlabel="Model named as best", ylabel="Source of the data")
    return ax
