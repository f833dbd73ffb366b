"""The table of fits, and the comparison of models within each group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from catmodels.analysis.batching import ObjectiveName
from catmodels.analysis.comparison_columns import compute_comparison_columns
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.ranking import EVIDENCE_THRESHOLDS, STRONG_GRADES
from catmodels.fitting.results import Fit
from catmodels.fitting.statistics import compute_aic, compute_bic
from catmodels.observations.dataset import Dataset

SCORE_COLUMNS = ["model", "n", "k", "nll", "aic", "bic"]  # before the parameters
SEARCH_COLUMNS = ["converged", "agreeing_start_count", "at_bound"]
TRAILING_COLUMNS = [  # after the parameters
    *SEARCH_COLUMNS,
    "sse",
    "simulation_error",
    "aic_weight",
    "bic_weight",
    "marginal_nll",
    "marginal_error",
    "best",
    "evidence",
    "strategy",
    "posterior",
    "left_out",
    "problem",
]
# Code that reads a table tests for these columns, so a group key must not have their names even where they are absent.
MARKER_COLUMNS = {"sse", "marginal_nll", "best", "evidence", "interval_method"}
RESERVED_COLUMNS = {*SCORE_COLUMNS, *TRAILING_COLUMNS, *MARKER_COLUMNS, "rt_nll", "trade_off", "failed_refits"}


def format_parameter_column(name: str) -> str:
    """Return the table column of a parameter: its name, with the suffix _parameter if that name is reserved."""
    return f"{name}_parameter" if name in RESERVED_COLUMNS else name


def tabulate_fits(
    dataset: Dataset, group_fits: Sequence[GroupFit], objective_name: ObjectiveName, seed: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with a row for each fit, and the names of the columns that identify its group."""
    table = pd.DataFrame([_create_row(group_fit, objective_name) for group_fit in group_fits])
    groups = np.array([group_fit.group for group_fit in group_fits])
    table = table.reindex(columns=list(dict.fromkeys([*SCORE_COLUMNS, *table, *SEARCH_COLUMNS])))
    for name in ("n", "k", "agreeing_start_count"):
        if (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64" if table[name].isna().any() else int)
    if table.model.nunique() > 1:
        table = table.assign(**compute_comparison_columns(table, dataset, group_fits, objective_name, seed))
    if (is_unanswered := dataset.is_scored & ~dataset.is_answered).any():
        table["left_out"] = np.bincount(dataset.group[is_unanswered], minlength=dataset.group_count)[groups]
    table["converged"] = table.converged.eq(True)
    for name in table.columns.intersection(["at_bound", "problem", "strategy"]):
        table[name] = table[name].astype("str").fillna("")
    trailing_columns = [name for name in TRAILING_COLUMNS if name in table]
    table = table[[*table.columns.difference(trailing_columns, sort=False), *trailing_columns]]
    used_names = {*table, *MARKER_COLUMNS}
    keys = dataset.group_keys.rename(columns=lambda name: f"{name}_group" if name in used_names else name)
    return pd.concat([keys.iloc[groups].reset_index(drop=True), table], axis=1), list(keys.columns)


def _create_row(group_fit: GroupFit, objective_name: ObjectiveName) -> dict[str, Any]:
    fit = group_fit.fit
    if fit is None:
        return {"model": group_fit.name, "problem": group_fit.error_message}
    row = {"model": group_fit.name, **_compute_scores(group_fit, objective_name), **_get_parameter_cells(fit)}
    row["converged"] = group_fit.is_converged
    row["agreeing_start_count"] = group_fit.agreeing_start_count
    bound_columns = dict.fromkeys([*group_fit.shared.columns_at_bounds, *fit.at_bound, *fit.plateau_columns])
    row["at_bound"] = " ".join(map(format_parameter_column, bound_columns))
    if fit.simulation_error:
        row["simulation_error"] = fit.simulation_error
    if fit.type_descriptions and (posteriors := fit.posteriors[0]) is not None and len(posteriors) == 1:
        best_types = np.flatnonzero(posteriors[0] >= posteriors.max() * (1 - 1e-6))
        row["strategy"] = " | ".join(fit.type_descriptions[index] for index in best_types.tolist())
        row["posterior"] = posteriors.max()
    return row


def _compute_scores(group_fit: GroupFit, objective_name: ObjectiveName) -> dict[str, float]:
    fit, shared = group_fit.get_fit(), group_fit.shared
    scores = {"n": group_fit.response_count, "k": fit.k + shared.parameter_count, "nll": fit.loss}
    if objective_name == "sse":
        return scores | {"nll": group_fit.compute_nll(), "sse": fit.loss}
    if group_fit.conditions[0].times is not None:
        scores["k"] += len(group_fit.conditions)  # the SD of the times in each
        scores["nll"] = group_fit.compute_nll()
        scores["rt_nll"] = fit.loss - scores["nll"]
    scores["aic"] = compute_aic(fit.loss, scores["k"])
    # A group's own parameters are estimated from its responses, and a shared one from those of all the groups.
    shared_penalty = compute_bic(0.0, shared.parameter_count, shared.response_count or 1)
    scores["bic"] = compute_bic(fit.loss, scores["k"] - shared.parameter_count, scores["n"]) + shared_penalty
    return scores


def _get_parameter_cells(fit: Fit) -> dict[str, Any]:
    """Return the reported parameters by column, with the index of a dimension or a category replaced by its name."""
    cells: dict[str, Any] = fit.reported_parameters
    for name, kind in fit.batch.model.get_index_settings().items():
        if name in cells:
            design = fit.designs[0]
            cells[name] = (design.dimension_names if kind == "dimension" else design.category_names)[round(cells[name])]
    return {format_parameter_column(name): value for name, value in cells.items()}


def summarize_fits(table: pd.DataFrame) -> pd.DataFrame:
    """Return each model's totals over the groups that every model could be fitted to, and how often it is best."""
    rows = table[table.nll.notna().groupby(table.model).transform("any")]  # of the models with any fit
    groups = rows.groupby("model").cumcount()
    rows = rows[rows.nll.notna().groupby(groups).transform("all")]
    likelihood_scores = [name for name in ("nll", "rt_nll", "aic", "bic", "marginal_nll") if name in table]
    scores = ["sse", "nll"] if "sse" in table else likelihood_scores
    by_model = rows.groupby("model", sort=False)
    summary = by_model[["n", "k", *scores]].sum(min_count=1)
    summary.insert(0, "groups", by_model.size())
    if "best" in table:
        summary["best"] = (rows.best == "yes").groupby(rows.model).sum()
        if "evidence" in table:
            summary["strong"] = rows.evidence.isin(STRONG_GRADES).groupby(rows.model).sum()
        summary["tied"] = (rows.best == "tie").groupby(rows.model).sum()
    return summary.reset_index()


def describe_ranking_limits(table: pd.DataFrame) -> list[str]:
    """Return a message for each reason why the ranking claims less than the scores in `table` suggest."""
    if "evidence" not in table:
        return []
    if "rt_nll" in table and (table.rt_nll.isna() & table.nll.notna()).any():
        return ["Models with and without rt_nll were scored on different data, so compare scores only within each set."]
    by_group = table.marginal_nll.groupby(table.groupby("model").cumcount())
    is_leader = by_group.rank(method="first") == 1
    leads = by_group.transform(lambda scores: scores.nsmallest(2).max()) - table.marginal_nll
    is_limited = is_leader & (leads > 2 * EVIDENCE_THRESHOLDS["very strong"]) & ~table.evidence.isin(STRONG_GRADES)
    if not is_limited.any():
        return []
    return [
        f"In {is_limited.sum():,} of {is_leader.sum():,} groups the evidence is weaker than marginal_nll suggests. It "
        "is limited by differences among pooled participants, by simulation error, or by a rival that fits about as "
        "well or did not converge."
    ]
