"""Plots of a `Result`. One that does not apply to the data or the model raises `PlotNotApplicableError`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from catmodels.analysis.results import Result
from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list
from catmodels.observations.stimulus_encoding import number_combinations
from catmodels.plots import summaries
from catmodels.plots.agreement import plot_agreement
from catmodels.plots.curves import plot_curves
from catmodels.plots.regions import plot_boundary, plot_responses
from catmodels.plots.style import MARKERS, ensure_axes, escape_label
from catmodels.plots.summaries import BIN_COUNT, PlotNotApplicableError, compute_proportions, get_row_counts
from catmodels.validation import Array

MAX_POINTS = 5000
MAX_PROFILES = 16
MESH_SIZE = 70  # points on each axis at which a model is evaluated


def agreement(result: Result, model: str | None = None, group: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot observed against predicted response proportions.

    A point is one stimulus in one group. With fewer than 4 responses per point on average, or with more than 5,000
    points, the responses are binned by their predicted probability instead.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    model : str, optional
        A name in the table's `model` column. The default is the first model that was fitted.
    group : scalar or tuple, optional
        A value of the `by` column, or a tuple if there are several columns. The default is every group.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    dataset = result.dataset
    rows, observed, expected = get_row_counts(result, model, group)
    stimuli = rows if dataset.is_counted else dataset.stimulus[rows]
    cell_indices = number_combinations([dataset.group[rows], stimuli], len(rows))[0]
    cell_count = cell_indices.max() + 1
    is_binned = bool(observed.sum() < 4 * cell_count or cell_count > MAX_POINTS)
    outcomes = result.outcomes[:1] if len(result.outcomes) == 2 else result.outcomes
    points, labels = [], []
    for index, outcome in enumerate(outcomes):
        if is_binned:
            probabilities = expected[:, index] / observed.sum(axis=1)
            cell_indices = (probabilities * BIN_COUNT).clip(0, BIN_COUNT - 1).astype(np.intp)
        proportions = [compute_proportions(cell_indices, counts)[:, index] for counts in (observed, expected)]
        points.append(proportions)
        labels += [outcome] * len(proportions[0])
    observed_proportions, predicted_proportions = np.hstack(points)
    ax = plot_agreement(observed_proportions, predicted_proportions, labels, ax=ax)
    quantity = f"P({escape_label(outcomes[0])})" if len(outcomes) == 1 else "proportion"
    ax.set(xlabel=f"Predicted {quantity}{', in bins' if is_binned else ''}", ylabel=f"Observed {quantity}")
    if 1 < len(outcomes) <= 10:
        ax.legend(loc="upper left")
    return ax


def times(result: Result, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot each group's mean response time for each stimulus against its prediction.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    model : str, optional
        A name in the table's `model` column. The default is the first model that was fitted.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Raises
    ------
    PlotNotApplicableError
        If the model was not fitted to response times.
    """
    fits = [fit for fit in result.select_fits(model) if fit.conditions[0].times is not None]
    if not fits:
        raise PlotNotApplicableError("The model was not fitted to response times.")
    pairs = [
        (population.times, condition.mean_times)
        for fit in fits
        for condition, population in zip(fit.conditions, fit.populations, strict=True)
    ]
    predicted, observed = np.hstack(pairs)
    ax = ensure_axes(ax)
    ax.plot(predicted, observed, "ko", mfc="none", mew=0.5, ls="")
    ax.axline((predicted.mean(), predicted.mean()), slope=1, color="0.6", ls="-", lw=0.7)
    ax.set(xlabel="Predicted mean time", ylabel="Observed mean time")
    return ax


def space(
    result: Result, model: str | None = None, group: Any = None, *, dims: Sequence[str] = (), ax: Axes | None = None
) -> Axes:
    """Plot one group's most frequent response to each stimulus, and the model's 0.5 probability contour.

    On one dimension, the plot shows the predicted probabilities as curves and the observed proportions as points.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    model : str, optional
        A name in the table's `model` column. The default is the first model that was fitted.
    group : scalar or tuple, optional
        A value of the `by` column, or a tuple if there are several columns. The default is the first group.
    dims : sequence of str, optional
        The one or two dimensions to show. The default is the first two. Any others are held at their means.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Raises
    ------
    PlotNotApplicableError
        If the dimensions are not continuous, or the stimuli coincide on them.
    """
    dataset = result.dataset
    fit = result.select_fits(model, group)[0]
    names = result.encoding.dimension_names
    dimensions = [names.index(name) for name in dims or names[:2] if name in names]
    if dims and not len(dimensions) == len(dims) <= 2:
        raise InputError(f"dims must be one or two of {format_value_list(names)}, not {format_value_list(dims)}.")
    is_categorical = any(result.encoding.levels.get(names[dimension], True) for dimension in dimensions)
    if dataset.row_kind == "blocks" or is_categorical or result.models[fit.name].capabilities.requires_binary_features:
        raise PlotNotApplicableError("There are no continuous dimensions to plot.")
    rows, observed, _ = get_row_counts(result, fit.name, tuple(dataset.group_keys.iloc[fit.group]))
    points = dataset.points[np.unique(dataset.stimulus[rows])]
    proportions = compute_proportions(dataset.stimulus[rows], observed)
    if not dims and len(names) > 2 and len(np.unique(points[:, dimensions], axis=0)) <= 4:
        raise PlotNotApplicableError("The stimuli coincide on the first two dimensions; select two with dims.")
    mesh = _create_mesh(points, dimensions)
    predicted = result.predict_probabilities(result.fits.index(fit), mesh)
    if len(dimensions) == 1:
        [dimension] = dimensions
        curves = dict(zip(result.responses, predicted.T, strict=True))
        ax = plot_curves(
            mesh[:, dimension], curves, xlabel=names[dimension], ylabel="Probability", has_markers=False, ax=ax
        )
        if result.outcomes == result.responses:
            for index, column in enumerate(proportions.T):
                marker = MARKERS[index % len(MARKERS)]
                ax.plot(points[:, dimension], column, marker, color=f"C{index}", mfc="none", ls="")
        return ax
    modal_responses = np.array(result.outcomes)[proportions.argmax(axis=1)]
    marker_size = 3 if len(points) > 60 else 6
    ax = plot_responses(points[:MAX_POINTS, dimensions], modal_responses[:MAX_POINTS], size=marker_size, ax=ax)
    for column in predicted.T[:1] if predicted.shape[1] == 2 else predicted.T:
        plot_boundary(mesh[:, dimensions], column, ax=ax)
    ax.set(xlabel=escape_label(names[dimensions[0]]), ylabel=escape_label(names[dimensions[1]]))
    return ax


def _create_mesh(points: Array, dimensions: list[int]) -> Array:
    """Return a mesh that spans `points` on `dimensions`, with the other coordinates at their means."""
    extents = np.ptp(points, axis=0)
    margins = np.where(extents > 0, extents, 1) * 0.06
    levels = np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, MESH_SIZE).T[dimensions]
    mesh = np.tile(points.mean(axis=0), (MESH_SIZE ** len(dimensions), 1))
    mesh[:, dimensions] = np.stack(np.meshgrid(*levels), axis=-1).reshape(len(mesh), -1)
    return mesh


def learning(result: Result, group: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the probability of an error over training, as observed and under each model.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    group : scalar or tuple, optional
        A value of the `by` column, or a tuple if there are several columns. The default is every group.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Raises
    ------
    PlotNotApplicableError
        If the data have neither blocks nor scored trials with category labels.
    """
    curves = summaries.compute_error_curves(result, group)
    xlabel = "Trial" if result.dataset.block is None else "Block"
    ax = plot_curves(curves.index, dict(curves.items()), xlabel=xlabel, ax=ax)
    ax.set_ylim(bottom=0)
    return ax


def attention(result: Result, model: str | None = None, group: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the scaled attention weights, with a dot for each group and a bar for their mean.

    For a model that learns its attention, the plot shows the first selected group's weights over training.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    model : str, optional
        A name in the table's `model` column. The default is the first model that was fitted.
    group : scalar or tuple, optional
        A value of the `by` column, or a tuple if there are several columns. The default is every group.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Raises
    ------
    PlotNotApplicableError
        If the model has fewer than two attention weights.
    """
    fits = result.select_fits(model, group)
    if (curves := summaries.simulate_attention_curves(fits[0])) is not None:
        ax = plot_curves(
            curves.index, dict(curves.items()), xlabel="Trial", ylabel="Attention", has_markers=False, ax=ax
        )
        if curves.shape[1] <= 12:
            ax.legend(ncols=2)
        return ax
    weights = summaries.get_scaled_attention(result, fits)
    if weights.shape[1] < 2:
        raise PlotNotApplicableError("The model has fewer than 2 attention weights.")
    ax = ensure_axes(ax)
    positions = np.arange(weights.shape[1])
    ax.bar(positions, weights.mean(), color="0.8", edgecolor="k", width=0.7)
    if len(weights) > 1:
        ax.plot((positions + _create_offsets(len(weights))).ravel(), weights.to_numpy().ravel(), "k.", ms=2, ls="")
    ax.set_xticks(positions, map(escape_label, weights.columns), rotation=90 if len(positions) > 6 else 0)
    ax.set(xlabel="Dimension", ylabel="Scaled attention")
    return ax


def _create_offsets(group_count: int) -> Array:
    """Return offsets of shape (group_count, 1) that spread the groups' dots across a bar."""
    return np.linspace(-0.25, 0.25, group_count)[:, None] if group_count > 1 else np.zeros((1, 1))


def profiles(result: Result, model: str | None = None, group: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the observed and predicted probabilities of the 16 most frequent generalization profiles.

    A profile is one participant's majority response to each transfer item or, if there are none, to each stimulus.
    Pooled counts contain no profiles, so only the predicted ones are drawn for them.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    model : str, optional
        A name in the table's `model` column. The default is the first model that was fitted.
    group : scalar or tuple, optional
        A value of the `by` column, or a tuple if there are several columns. The default is every group.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Raises
    ------
    PlotNotApplicableError
        If there are more than 65,536 possible profiles, or the responses are not from a test after training.
    """
    distribution = summaries.compute_profile_distribution(result, model, group)
    series = {"Predicted": distribution.predicted}
    if distribution.observed is not None:
        series["Observed"] = distribution.observed
    totals: Array = np.sum(list(series.values()), axis=0)
    profile_indices = np.argsort(-totals, kind="stable")[:MAX_PROFILES]
    positions = np.arange(len(profile_indices))
    ax = ensure_axes(ax)
    for index, (name, probabilities) in enumerate(series.items()):
        offset = (index - (len(series) - 1) / 2) * 0.4
        ax.bar(positions + offset, probabilities[profile_indices], 0.4, color="wk"[index], ec="k", label=name)
    symbols = [name[0] for name in result.responses]
    if len(set(symbols)) < len(symbols):
        symbols = [str(index + 1) for index in range(len(symbols))]
    responses = np.transpose(np.unravel_index(profile_indices, (len(symbols),) * distribution.item_count))
    labels = [escape_label("".join(symbols[response] for response in profile)) for profile in responses]
    ax.set_xticks(positions, labels, rotation=90, family="monospace", fontsize=6.5)
    ax.set(xlabel="Generalization profile", ylabel="Proportion of participants")
    ax.legend()
    return ax


def comparison(result: Result, *, ax: Axes | None = None) -> Axes:
    """Plot each model's score minus the lowest, with a dot for each group and a bar for the median.

    The score is `marginal_nll`, or the SSE. A model that is tied for best has an open dot.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Raises
    ------
    PlotNotApplicableError
        If there is only one model, or the models were not scored on the same responses.
    """
    if len(result.models) < 2 or not result.is_comparable:
        raise PlotNotApplicableError("A comparison needs at least 2 models that were scored on the same responses.")
    score_name = "sse" if "sse" in result.table else "marginal_nll"
    values = result.table[score_name].to_numpy(float).reshape(-1, len(result.models))
    scores = pd.DataFrame(values, columns=list(result.models)).dropna(axis=1, how="all")
    differences = scores.sub(scores.min(axis=1), axis=0)
    positions = np.arange(scores.shape[1])
    ax = ensure_axes(ax)
    ax.barh(positions, differences.median(), color="0.8", edgecolor="k", height=0.7)
    dot_positions = positions + _create_offsets(len(scores))
    is_tied = (result.table.best == "tie").to_numpy().reshape(values.shape)[:, ~np.isnan(values).all(axis=0)]
    for is_shown, face_color in ((~is_tied, "k"), (is_tied, "w")):
        dots = differences.to_numpy()[is_shown], dot_positions[is_shown]
        ax.plot(*dots, "ko", markerfacecolor=face_color, markeredgewidth=0.5, ms=2.5, ls="", clip_on=False)
    ax.set_yticks(positions, map(escape_label, scores.columns))
    score_label = "SSE" if score_name == "sse" else "-ln marginal likelihood"
    ax.set(xlabel=f"{score_label} above the lowest", ylim=(len(positions) - 0.4, -0.6))
    if score_name != "sse" and (differences > 50).any(axis=None):
        ax.set_xscale("symlog", linthresh=10)
    ax.set_xlim(left=0)
    return ax
