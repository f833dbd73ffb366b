"""Write the suite's tables and figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from calibration import criteria
from calibration.cells import CELL_KEYS
from catmodels.plots.style import save_figure, use_journal_style

SUMMARY_COLUMNS = [*CELL_KEYS, "statistic", "nominal", "observed", "low", "high", "passed"]
DETAIL_COLUMNS = [*SUMMARY_COLUMNS, "minimum", "maximum", "event_count", "sample_size", "note"]
# For each column of the Markdown table: its analysis, and the start of its statistics' names.
TABLE_COLUMNS = {
    "Optimum reached": ("optimum", "reaches"),
    "False convergence": ("optimum", "false"),
    "Coverage": ("intervals", "coverage"),
    "Test size": ("test", "size"),
    "Wrong model, strong evidence": ("recovery", "wrong"),
    "Recovered": ("recovery", "recovery"),
}
MODEL_ANALYSIS_NAMES = {analysis for analysis, _ in TABLE_COLUMNS.values()}
# For each panel: its axis label, the end of its analyses' names, the start of its statistics' names, and its criterion.
PANELS = (
    ("Fits at the optimum", "optimum", "reaches", criteria.OPTIMUM_RATE),
    ("False convergence", "optimum", "false", criteria.FALSE_CONVERGENCE_RATE),
    ("Coverage of 95% intervals", "intervals", "coverage", criteria.COVERAGE),
    ("Size of 5% tests", "test", "size", criteria.TEST_SIZE),
    ("Strong evidence,\nwrong model", "recovery", ("wrong", "protected"), criteria.STRONG_ERROR_RATE),
)


def format_result(rows):
    """Return the range of the rows' percentages and their sample size, in bold if one of them failed."""
    measured = rows.dropna(subset="observed")
    if measured.empty:
        return "" if rows.empty else "refused" if (rows.passed == "refused").all() else "**error**"
    percentages = "-".join(dict.fromkeys(f"{100 * value:.0f}" for value in measured.observed.agg(["min", "max"])))
    text = f"{percentages}% ({measured.sample_size.max():.0f})"
    return f"**{text}**" if (rows.passed == "False").any() else text


def format_markdown_table(header, rows):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])


def format_markdown(table):
    """Return a table with a row for each model and design, and a table of the other analyses."""
    is_by_model = table.analysis.isin(MODEL_ANALYSIS_NAMES)
    model_rows = []
    for (model, design), rows in table[is_by_model].groupby(["model", "design"], sort=False):
        results = [
            format_result(
                rows[(rows.analysis == name) & (rows.statistic.str.startswith(prefix) | rows.observed.isna())]
            )
            for name, prefix in TABLE_COLUMNS.values()
        ]
        model_rows.append([f"`{model}`", design, *results])
    others = table[~is_by_model]
    others = others.assign(statistic=others.statistic.replace(r"^coverage.*", "coverage", regex=True))
    other_rows = [
        [analysis, f"`{model}`", statistic, format_result(rows)]
        for (analysis, model, statistic), rows in others.groupby(["analysis", "model", "statistic"], sort=False)
    ]
    return "\n".join(
        [
            format_markdown_table(["Model", "Design", *TABLE_COLUMNS], model_rows),
            format_markdown_table(["Analysis", "Model", "Statistic", "Observed"], other_rows),
            "Sample sizes are in parentheses. A range is over the parameters, and bold marks a failure.\n",
        ]
    )


def plot_summary(table):
    """Return a figure of each measured proportion and its interval, over the acceptable range."""
    settings = table.analysis.str.replace(r"-(intervals|test|recovery)$", "", regex=True)
    labels = table.model.where(table.analysis.isin(MODEL_ANALYSIS_NAMES), table.model + ", " + settings)
    is_drawn = table.analysis != "cross-validation"  # its statistic has no panel
    table, (positions, names) = table[is_drawn], pd.factorize(labels[is_drawn])
    figure = Figure(figsize=(10, 1.2 + 0.28 * len(names)), layout="constrained")
    axes = figure.subplots(1, len(PANELS), sharey=True, width_ratios=[1, 0.7, 1.5, 1, 1])
    for ax, (label, analysis, prefix, criterion) in zip(axes, PANELS, strict=True):
        is_selected = (table.statistic.str.startswith(prefix) & table.observed.notna()).to_numpy()
        rows = table[is_selected]
        groups = rows.groupby(positions[is_selected])
        y = positions[is_selected] + 0.8 * ((groups.cumcount() + 0.5) / groups["observed"].transform("size") - 0.5)
        colors = np.where(rows.passed == "False", "#d55e00", "0.2")
        ax.axvspan(criterion.minimum, criterion.maximum, color="#cfe5f3", linewidth=0)
        ax.hlines(y, rows.low, rows.high, colors=colors, linewidth=0.4, alpha=0.5)
        ax.scatter(rows.observed, y, s=7, c=colors, linewidths=0, zorder=3)
        is_refused = (table.passed == "refused") & table.analysis.str.endswith(analysis)
        for position in set(positions[is_refused]) - set(positions[is_selected]):
            ax.text(0.5, position, "refused", color="0.4", ha="center", va="center", transform=ax.get_yaxis_transform())
        extremes = [*rows.observed, *np.clip([criterion.nominal - 0.2, criterion.nominal + 0.2], 0, 1)]
        ax.set(xlabel=label, xlim=(min(extremes) - 0.02, max(extremes) + 0.02))
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    figure.suptitle("Observed proportions with 99% intervals. The band is the acceptable range; failures are orange.")
    return figure


def write_report(rows, output_directory):
    """Write summary.csv, details.csv, costs.csv, summary.md and summary.png, and return the details."""
    table = pd.DataFrame(rows)
    costs = table.drop_duplicates(CELL_KEYS)[[*CELL_KEYS, "unit_cpu_seconds"]].dropna()
    costs.to_csv(output_directory / "costs.csv", index=False, float_format="%.2g")
    details = table.reindex(columns=DETAIL_COLUMNS)
    details.to_csv(output_directory / "details.csv", index=False, float_format="%.4g")
    details[SUMMARY_COLUMNS].to_csv(output_directory / "summary.csv", index=False, float_format="%.4g")
    (output_directory / "summary.md").write_text(format_markdown(details))
    with use_journal_style():
        save_figure(plot_summary(details), output_directory / "summary.png")
    return details
