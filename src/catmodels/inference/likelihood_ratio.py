"""Likelihood-ratio tests of nested models."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import chdtrc, fdtrc

from catmodels.analysis.progress import track_progress
from catmodels.analysis.results import Result
from catmodels.exceptions import InputError
from catmodels.inference import resampling
from catmodels.inference.comparison import FitPair, compute_statistic, pair_fits, tabulate_by_group
from catmodels.inference.design_effect import DesignEffect, compute_participant_scores, estimate_design_effect
from catmodels.inference.null_distribution import (
    FIRST_ROUND_SIZE,
    NullSample,
    Significance,
    complete_samples,
    compute_sum_outcome,
)
from catmodels.inference.regularity import check_nesting, count_added_parameters, find_chi_squared_pairs
from catmodels.messages import format_option
from catmodels.validation import validate_integer


class _Test(NamedTuple):
    """The observed side of one row."""

    statistic: float
    df: int
    design_effect: DesignEffect | None

    def create_row(self, method: str, outcome: Significance) -> dict[str, Any]:
        row = {"statistic": self.statistic, "df": self.df, "p": float(outcome.p_value), "method": method}
        row |= {"resamples": outcome.resample_count, "failed_refits": outcome.failure_count}
        if self.design_effect:
            row |= {"method": f"participant-adjusted {method}", "design_effect": self.design_effect.ratio}
        return row

    def compute_chi_squared_outcome(self) -> Significance:
        """Return the p-value from chi-squared or, if that is larger, from F with the design effect."""
        p_value = chdtrc(self.df, self.statistic)
        if (effect := self.design_effect) and effect.ratio:
            p_value = max(p_value, fdtrc(self.df, effect.df, self.statistic / (self.df * effect.ratio)))
        return Significance(p_value)


def likelihood_ratio(
    result: Result, null: str | None = None, full: str | None = None, *, resamples: int = 1000, quiet: bool = False
) -> pd.DataFrame:
    """Test a model against one with more parameters, for each group and for all together.

    The statistic is 2 (-ln L of the null model - that of the full model). Its reference distribution is chi-squared if
    the null model fixes parameters inside their ranges, and the data determine every parameter well inside its range.
    Otherwise it comes from refits to data that are simulated from the null model, as it always does for the sum over
    the groups. Where one fit holds several participants, the distribution is widened for their differences.

    Parameters
    ----------
    result : Result
        Fits by likelihood.
    null, full : str, optional
        The names of the two models in the table. If there are only two, an omitted name is the other model, and with
        both omitted the null model is the one with fewer parameters.
    resamples : int, default 1000
        The most simulated data sets for each group. The simulation stops early where p is clearly above 0.02.
    quiet : bool, default False
        Whether to suppress the progress bar.

    Returns
    -------
    DataFrame
        A row for each group and, if there are several, a last row "all". If either model has shared parameters, that
        is the only row. The columns are `statistic`, `df`, `p`, `method`, the number of `resamples` that were used,
        `failed_refits` among them and, for a fit to several participants, the `design_effect`.

    Raises
    ------
    InputError
        If `result` is a saved fit, the full model has no more parameters than the null model, or it is the same model
        with a fixed value or a bound that excludes the null model. Also if the null model is fitted by simulation to
        one participant.

    Examples
    --------
    >>> import catmodels as cm
    >>> frame = pd.DataFrame({"x": [0], "a": [60], "b": [40]})
    >>> result = cm.fit("guess:bias=1,guess", frame, dims="x", counts={"A": "a", "B": "b"})
    >>> cm.likelihood_ratio(result)[["statistic", "df", "p", "method"]].round(3)
       statistic  df      p       method
    0      4.027   1  0.045  chi-squared
    """
    resampling.require_likelihood_result(result, "A likelihood-ratio test", shared=True)
    validate_integer("resamples", resamples, resampling.MIN_RESAMPLES, resampling.MAX_RESAMPLES)
    pairs = _order_pairs(result, null, full)
    is_joint = any(each.shared.parameters for each in pairs[0])
    if is_joint:
        _check_same_groups(result, pairs)
    units = [pairs] if is_joint else [[pair] for pair in pairs]
    for unit in units:
        check_nesting(result, unit)
    scores = compute_participant_scores(result.dataset, units)
    for unit, each in zip(units, scores, strict=True):
        if each is None and result.dataset.is_individual and unit[0][0].get_fit().simulation_error:
            raise InputError(
                f"{unit[0][0].name} is fitted as a mean over simulated learners, but one participant is a single "
                "learner whose responses are dependent, so a test has no known error rate. Make one fit to several "
                f"participants with {format_option('participant')}, or compare the models by cross-validation."
            )
    tests = [
        _Test(compute_statistic(unit), count_added_parameters(unit), estimate_design_effect([each] if each else []))
        for unit, each in zip(units, scores, strict=True)
    ]
    chi_squared_flags = [False] if is_joint else find_chi_squared_pairs(result, pairs)
    summand_count = max(FIRST_ROUND_SIZE, math.ceil(resamples / (4 * len(units)))) if len(units) > 1 else 0
    samples = [
        NullSample(result, unit, resamples, test.design_effect, "sum" if is_chi_squared else "test", summand_count)
        for unit, test, is_chi_squared in zip(units, tests, chi_squared_flags, strict=True)
    ]
    with track_progress(len(samples), "Testing", quiet) as advance:
        complete_samples(result, samples, advance)

    names = {"null": pairs[0][0].name, "full": pairs[0][1].name}
    rows = []
    for test, sample, is_chi_squared in zip(tests, samples, chi_squared_flags, strict=True):
        outcome = test.compute_chi_squared_outcome() if is_chi_squared else sample.outcome
        assert outcome is not None
        rows.append(names | test.create_row("chi-squared" if is_chi_squared else "bootstrap", outcome))
    total_key = dict.fromkeys(result.by, "all")
    if is_joint and len(pairs) > 1:
        return pd.DataFrame([total_key | rows[0]])
    table = tabulate_by_group(result, [pair[0].group for pair in pairs], rows)
    if len(table) < 2:
        return table
    other_statistic = sum(test.statistic for test in tests if not test.design_effect)
    design_effect = estimate_design_effect([each for each in scores if each], other_statistic)
    total = _Test(sum(test.statistic for test in tests), count_added_parameters(pairs), design_effect)
    rng = resampling.create_rng(result.fit_options.seed, "summed statistic")
    factors = design_effect.draw_factors(resamples, rng) if design_effect else np.ones(resamples)
    total_outcome = compute_sum_outcome(samples, total.statistic, factors, rng)
    total_row = total_key | names | total.create_row("bootstrap", total_outcome)
    return pd.concat([table, pd.DataFrame([total_row])], ignore_index=True)


def _order_pairs(result: Result, null: str | None, full: str | None) -> list[FitPair]:
    """Return the null and the full fit of each group that has both."""
    pairs = pair_fits(result, null, full)
    if not pairs:
        raise InputError("No group has a fit of both models; see the column problem in the table of fits.")
    if null is None and full is None and count_added_parameters(pairs) < 0:
        return [(second, first) for first, second in pairs]
    return pairs


def _check_same_groups(result: Result, pairs: Sequence[FitPair]) -> None:
    """Raise InputError if a joint fit includes a group that the other model could not be fitted to."""
    for first in pairs[0]:
        group_count = sum(each.name == first.name and each.fit is not None for each in result.fits)
        if first.shared.parameters and group_count > len(pairs):
            raise InputError(
                f"The joint fit of {first.name} has {group_count} groups, but both models were fitted to only "
                f"{len(pairs)}; leave the others out with {format_option('where')}."
            )
