"""Convert the tables that catmodels returns to rows of the summary."""

import numpy as np
import pandas as pd

import catmodels as cm
from calibration import criteria
from catmodels.analysis.ranking import STRONG_GRADES

RESAMPLE_COUNT = 20  # the fewest that a test accepts; the smallest p-value is then 1/21, which is below .05
ROUNDING_TOLERANCE = 1e-9
REFUSAL_PREFIX = "none: "  # of a table's method, where the analysis was refused for that row


class RefusalError(Exception):
    """The product declined an analysis of a valid fit."""


def run_analysis(function, result, **options):
    """Return `function(result)`. Only an InputError from here is a refusal; one from a fit is a failure."""
    try:
        return function(result, quiet=True, **options)
    except cm.InputError as error:
        raise RefusalError(str(error)) from error


def fit_participants(models, sample, **options):
    """Return a separate fit to each participant."""
    return cm.fit(models, sample.table, by="participant", quiet=True, **sample.options, **options)


def compute_test_table(result):
    """Return the likelihood-ratio tests of the models named null and full."""
    return run_analysis(cm.likelihood_ratio, result, null="null", full="full", resamples=RESAMPLE_COUNT)


def tabulate_true_values(true_values, table):
    """Return a DataFrame with a row for each dict of `true_values`, and the column names of the fits in `table`."""
    columns = {}
    for name in true_values[0]:
        values = np.array([participant_values[name] for participant_values in true_values], float)
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= zip([column for column in table if column.startswith(f"{name}_")], values.T, strict=True)
    return pd.DataFrame(columns)


def find_refusals(statistic, methods):
    """Return a boolean array of the entries of `methods` that state a refusal, and a row for them if there are any."""
    is_refused = methods.astype(str).str.startswith(REFUSAL_PREFIX).to_numpy()
    if not is_refused.any():
        return is_refused, []
    reason = methods[is_refused].iloc[0].removeprefix(REFUSAL_PREFIX)
    return is_refused, [criteria.create_refused_row(statistic, f"{is_refused.sum()} of {len(methods)}: {reason}")]


def score_coverage(table, truth):
    """Return a row for each column of `truth`. An interval that is missing without a stated reason does not cover."""
    is_refused, rows = find_refusals("coverage", table.interval_method)
    if is_refused.all():
        return rows
    for name in truth:
        low, high = table[~is_refused].reindex(columns=[f"{name}_low", f"{name}_high"]).to_numpy(float).T
        values = truth[name].to_numpy()[~is_refused]
        is_covered = (low - ROUNDING_TOLERANCE <= values) & (values <= high + ROUNDING_TOLERANCE)
        missing_count = (np.isnan(low) | np.isnan(high)).sum()
        note = f"true value below {(values < low).sum()}, above {(values > high).sum()}; {missing_count} missing"
        criterion = criteria.select_coverage_criterion(low, high)
        rows.append(criteria.create_row(f"coverage of {name}", is_covered, criterion, note))
    return rows


def score_test_size(tests, null_values):
    """Return the row for tests of a true null. A p-value that is missing without a stated reason is a rejection."""
    statistic = f"size of the test of {next(iter(null_values))}"
    is_refused, rows = find_refusals(statistic, tests.method)
    if is_refused.all():
        return rows
    tests = tests[~is_refused]
    is_rejected = ~(tests.p.to_numpy(float) > criteria.SIGNIFICANCE_LEVEL)
    return [*rows, criteria.create_row(statistic, is_rejected, criteria.TEST_SIZE, ", ".join(tests.method.unique()))]


def score_recovery(table, source_name):
    """Return the rows for a table of fits that has one row of the model `source_name` for each participant."""
    is_source = (table.model == source_name).to_numpy()
    is_named = (table.best == "yes").to_numpy()
    is_strong_error = is_named & ~is_source & table.evidence.isin(STRONG_GRADES).to_numpy()
    note = ", ".join(f"{name} {count}" for name, count in table.model[is_strong_error].value_counts().items())
    by_participant = is_strong_error.reshape(is_source.sum(), -1).any(axis=1)
    return [
        criteria.create_row("wrong model with strong evidence", by_participant, criteria.STRONG_ERROR_RATE, note),
        criteria.create_row("recovery rate", is_named[is_source]),
    ]
