"""The rule by which a measured proportion passes. It was fixed before the suite first ran.

A row fails if its exact (Clopper-Pearson) 99% interval lies wholly outside its acceptable range. A product anywhere in
that range therefore fails a row with a probability below .005. At the nominal coverage and size, which lie inside their
ranges, the probability is below .001 at any sample size, and far lower at large ones. With 600 participants, a coverage
of .88 or a size of .12 fails in more than three runs of four. A row with a few participants detects only a gross error.

Two requirements are counts and not rates, so they have no allowance for sampling error.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

CONFIDENCE_LEVEL = 0.99
SIGNIFICANCE_LEVEL = 0.05
MIN_LIMITED_PROPORTION = 0.1  # of intervals that reach a limit of the parameter, for coverage above .98 to pass


class Criterion(NamedTuple):
    nominal: float
    minimum: float = 0
    maximum: float = 1
    has_sampling_allowance: bool = True

    def is_met(self, event_count, sample_size):
        low = high = event_count / sample_size
        if self.has_sampling_allowance:
            low, high = compute_binomial_interval(event_count, sample_size)
        return bool(high >= self.minimum and low <= self.maximum)


COVERAGE = Criterion(0.95, 0.92, 0.98)
CONSERVATIVE_COVERAGE = Criterion(0.95, 0.92)
TEST_SIZE = Criterion(SIGNIFICANCE_LEVEL, maximum=0.07)
OPTIMUM_RATE = Criterion(0.98, 0.98)
FALSE_CONVERGENCE_RATE = Criterion(0, maximum=0, has_sampling_allowance=False)
STRONG_ERROR_RATE = Criterion(0.05, maximum=0.05)
CROSS_VALIDATION_RECOVERY = Criterion(55 / 60, 55 / 60, has_sampling_allowance=False)


def compute_binomial_interval(event_count, sample_size):
    """Return the Clopper-Pearson interval at CONFIDENCE_LEVEL."""

    def compute_lower_limit(count):
        return float(betaincinv(count, sample_size - count + 1, (1 - CONFIDENCE_LEVEL) / 2)) if count else 0.0

    return compute_lower_limit(event_count), 1 - compute_lower_limit(sample_size - event_count)


def select_coverage_criterion(low, high):
    """Return the criterion for the intervals of one parameter, given their ends as arrays.

    An interval cannot miss on a side where it reaches the parameter's limit, which happens at or near a bound and where
    the parameter is not identified. The limits, which may be infinite, are taken to be the most extreme ends.
    """
    is_limited = (low == np.fmin.reduce(low)) | (high == np.fmax.reduce(high))
    return CONSERVATIVE_COVERAGE if is_limited.mean() >= MIN_LIMITED_PROPORTION else COVERAGE


def create_row(statistic, outcomes, criterion=None, note=""):
    """Return the row for the proportion of `outcomes` that are true.

    `passed` is empty without a `criterion`, and where the outcomes are too few for any result to fail it.
    """
    event_count, sample_size = int(np.sum(outcomes)), len(outcomes)
    low, high = compute_binomial_interval(event_count, sample_size)
    row = {"statistic": statistic, "observed": event_count / sample_size, "low": low, "high": high, "passed": ""}
    if criterion:
        row |= {"nominal": criterion.nominal, "minimum": criterion.minimum, "maximum": criterion.maximum}
        if not (criterion.is_met(0, sample_size) and criterion.is_met(sample_size, sample_size)):
            row["passed"] = str(criterion.is_met(event_count, sample_size))
    return row | {"event_count": event_count, "sample_size": sample_size, "note": note}


def create_refused_row(statistic, reason):
    return {"statistic": statistic, "passed": "refused", "note": reason}


def create_error_row(message):
    return {"statistic": "error", "passed": "False", "note": message}
