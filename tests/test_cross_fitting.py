"""Cross-fitting, checked against simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import catmodels as cm
from tests.conftest import TRIALS
from tests.test_likelihood_ratio import TIME_MODELS, TIME_OPTIONS, simulate_mean_times


@pytest.mark.parametrize("shift", [0, 2])
def test_criterion_accuracy_is_not_optimistic(shift, rng):
    samples = rng.normal(size=(400, 2, 20))
    accuracy = np.mean([cm.find_optimal_criterion(first, second + shift)["accuracy"] for first, second in samples])
    best_accuracy = stats.norm.cdf(shift / 2)
    assert best_accuracy - (0.04 if shift else 0.015) < accuracy < best_accuracy + 0.015


def test_criterion_ignores_failed_fits_and_needs_two_data_sets():
    assert cm.find_optimal_criterion([-2, np.nan, -1], [3, 4]) == {"criterion": 1, "accuracy": 1}
    assert np.isnan(cm.find_optimal_criterion([-1], [3])["accuracy"])


@pytest.mark.parametrize("has_participants", [False, True])
def test_cross_fitting_includes_the_uncertainty_of_the_estimates(has_participants):
    # The observed proportion is one half. Twice the advantage is then chi-squared without the resampling step, and is
    # multiplied with it by 1 plus the ratio of the estimate's variance to the binomial variance.
    a_counts = np.array([40, 60] * 5)
    table = pd.DataFrame({"x": 0, "a": a_counts, "b": 100 - a_counts, "person": range(10)})
    options = {"participant": "person"} if has_participants else {}
    table = table if has_participants else table.drop(columns="person")
    result = cm.fit("guess:bias=1,guess", table, dims="x", counts={"A": "a", "B": "b"}, starts=1, **options)
    draws = cm.cross_fit(result, resamples=2000)[1]
    variance_ratio = a_counts.var() / 25 if has_participants else 1
    means = 2 * draws.groupby("source", sort=False).advantage.mean()
    assert means.tolist() == pytest.approx([1, 1 + variance_ratio], rel=0.12)


def test_cross_fitting_discriminates_a_learner_from_a_static_model(trials):
    result = cm.fit("gcm,alcove:attention_rate=0", trials[trials.participant == 1], starts=4, **TRIALS)
    summary, draws = cm.cross_fit(result, resamples=40)
    means = draws.groupby("source", sort=False).advantage.mean()
    assert means.iloc[0] < 0 < means.iloc[1]
    assert summary.accuracy[0] > 0.7


def test_cross_fitting_uses_response_times(rng):
    # The models predict the same choices, so only the times can identify the source.
    result = cm.fit(TIME_MODELS, simulate_mean_times([400], rng), **TIME_OPTIONS)
    summary = cm.cross_fit(result, resamples=20)[0]
    assert summary.advantage[0] == pytest.approx(-result.table.rt_nll.diff()[1])
    assert summary.accuracy[0] > 0.9
