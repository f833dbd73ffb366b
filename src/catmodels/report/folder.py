"""The output directory: tables, the saved fit, plots and a report."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from catmodels.analysis.formatting import iter_table_sections
from catmodels.analysis.results import Result
from catmodels.io.atomic import check_no_input_overwrite
from catmodels.io.table_writer import write_for_spreadsheet
from catmodels.plots import fits as plot
from catmodels.plots.summaries import list_fitted_models
from catmodels.report import analyses
from catmodels.report.page import MAX_PANELS, Section, render_page, render_panels
from catmodels.report.replacement import replace_files_together

TABLE_NAMES = ("fits", "predictions", "strategies", *analyses.TABLE_NAMES)
# By the name of its PNG file, each figure's title and caption.
FIGURE_CAPTIONS = {
    "comparison": ("Model comparison", "A dot is a group, and a bar the median. An open dot is tied for best."),
    "agreement": ("Observed against predicted", "Points on the line are fitted exactly."),
    "space": (
        "Stimulus space",
        "The most frequent response to each stimulus, and the boundary of the model with the lowest score, "
        f"for up to {MAX_PANELS} groups. Any further dimensions are held at their means.",
    ),
    "times": ("Response times", "A point is one group's mean for one stimulus or, while memory changes, one trial."),
    "learning": ("Learning curves", "All groups together."),
    "attention": (
        "Attention",
        "The weights for coordinates scaled by their ranges. A bar is the mean and a dot one group. "
        "For a network, the first group's training.",
    ),
    "profiles": (
        "Generalization profiles",
        "A letter is the majority response to one transfer item, in order of their coordinates.",
    ),
}
# By the column that models are ranked on, the meaning of the summary's counts.
RANKING_CAPTIONS = {
    "marginal_nll": (
        "Models are ranked by marginal_nll, which is -ln of the marginal likelihood. best counts the groups in which a "
        "model has more than weak evidence over every other, and strong those in which the evidence is strong or very "
        "strong. tied counts the groups in which the data do not decide between it and another model."
    ),
    "sse": "best counts the groups in which a model has the lowest SSE by more than any simulation error.",
}


def render_figures(result: Result) -> dict[str, bytes]:
    """Render each figure that applies to the result as a PNG, under its key in `FIGURE_CAPTIONS`."""
    model_names = list_fitted_models(result)

    def render_model_panels(plot_model: Callable[..., Any]) -> bytes | None:
        return render_panels({name: partial(plot_model, result, name) for name in model_names})

    images = {
        "comparison": render_panels({"": partial(plot.comparison, result)}, (5.5, 1 + 0.35 * len(model_names))),
        "agreement": render_model_panels(plot.agreement),
        "times": render_model_panels(plot.times),
        "space": render_panels(_create_space_plots(result), has_legend=True),
        "learning": render_panels({"": partial(plot.learning, result)}, (5.5, 3), has_legend=True),
        "attention": render_model_panels(plot.attention),
        "profiles": render_model_panels(plot.profiles),
    }
    return {name: image for name, image in images.items() if image}


def _create_space_plots(result: Result) -> dict[str, Callable[..., Any]]:
    """Return a plot of the stimulus space for the best model in each of the first groups, by title."""
    table = result.table
    scores = table[next(name for name in ("marginal_nll", "sse", "nll") if name in table)].dropna()
    best_rows = scores.groupby([result.fits[index].group for index in scores.index]).idxmin()
    plots: dict[str, Callable[..., Any]] = {}
    for index in best_rows.tolist()[:MAX_PANELS]:
        group, model_name = result.fits[index].group, result.fits[index].name
        key = tuple(result.dataset.group_keys.iloc[group])
        group_label = ", ".join(f"{name} {value}" for name, value in zip(result.dataset.by, key, strict=True))
        model_label = f"{model_name} (tied)" if "best" in table and table.best[index] == "tie" else model_name
        title = f"{group_label}: {model_label}" if group_label else model_label
        plots[title] = partial(plot.space, result, model_name, key)
    return plots


def write_result(result: Result, folder: str | PathLike[str], more: Mapping[str, pd.DataFrame] | None = None) -> None:
    """Write a result's tables, saved fit, plots and HTML report, as ``catmodels fit --out`` does.

    Parameters
    ----------
    result : Result
        What `fit` returned.
    folder : str or path-like
        The output directory, which is created if necessary.
    more : mapping of str to DataFrame, optional
        Further tables, each written to <name>.csv. The report includes those named "population", "likelihood_ratio",
        "cross_validation", "frequencies", "mimicry" (with "mimicry_draws"), and those in `Recovery.tables`.

    Raises
    ------
    InputError
        If an output would overwrite one of the result's input files.
    OSError
        If a file cannot be written or replaced. The previous files are then all unchanged.
    """
    tables = {"fits": result.table, "predictions": result.predictions, "strategies": result.strategies, **(more or {})}
    images = render_figures(result)
    fit_sections = [Section(title, table=table) for title, table in iter_table_sections(result.table, result.by)]
    if len(result.models) > 1:  # the last section is the comparison
        criterion = "sse" if "sse" in result.table else "marginal_nll"
        caption = f"Totals over the groups that every model was fitted to. {RANKING_CAPTIONS[criterion]}"
        fit_sections.insert(0, fit_sections.pop()._replace(text=caption))
    if len(result.strategies):
        fit_sections.append(Section("Observer types", table=result.strategies))
    sections = [
        Section("How the data were read", str(result.data_summary)),
        *fit_sections,
        *analyses.create_sections(tables),
        *(Section(*FIGURE_CAPTIONS[name], image=image) for name, image in images.items()),
    ]
    notes = [*result.notes, *result.warning_messages]
    page = render_page(f"Fits of {', '.join(result.models)}", notes, sections, result.settings)
    write_output_directory(folder, result.dataset.inputs, tables, page, images, result.save)


def list_output_paths(directory: str | PathLike[str]) -> list[Path]:
    """Return every file that a run may write in `directory`."""
    names = [
        *(f"{name}.csv" for name in TABLE_NAMES),
        *(f"plots/{name}.png" for name in FIGURE_CAPTIONS),
        "fit.json",
        "report.html",
    ]
    return [Path(directory, name) for name in names]


def write_output_directory(
    directory: str | PathLike[str],
    inputs: Sequence[str],
    tables: Mapping[str, pd.DataFrame],
    page: str,
    images: Mapping[str, bytes] | None = None,
    save_fit: Callable[[Path], None] | None = None,
) -> None:
    """Write all of these files or, after an error, none. Empty tables are omitted."""
    check_no_input_overwrite(list_output_paths(directory), inputs)
    with replace_files_together() as get_temporary_path:
        for name, table in tables.items():
            if len(table):
                write_for_spreadsheet(table, get_temporary_path(Path(directory, f"{name}.csv")))
        for name, image in (images or {}).items():
            get_temporary_path(Path(directory, "plots", f"{name}.png")).write_bytes(image)
        if save_fit:
            save_fit(get_temporary_path(Path(directory, "fit.json")))
        # A file name that is not valid UTF-8 contains surrogates.
        get_temporary_path(Path(directory, "report.html")).write_text(page, encoding="utf-8", errors="backslashreplace")
