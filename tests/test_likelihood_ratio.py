"""Likelihood-ratio tests, checked against exact distributions and against data with a true null hypothesis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import xlogy

import catmodels as cm
from tests.conftest import TRIALS

COUNTS = {"counts": {"A": "a", "B": "b"}, "quiet": True}
BINOMIAL_MODELS = "guess:bias=1,guess"
PATTERNS = "0001 0101 0100 0010 1000 0011 1001 1110 1111 0110 0111 0000 1101 1010 1100 1011"
ITEMS = np.array([[int(bit) for bit in item] for item in PATTERNS.split()])
FIVE_FOUR = {"dims": ["d1", "d2", "d3", "d4"], "category": "label", "by": "person", "starts": 1, **COUNTS}
ATTENTION = np.array([0.4, 0.1, 0.3, 0.2])
WALK = {"sensitivity": 2, "attention": [1], "threshold": 3, "step_time": 0.1, "time_scale": 30, "lapse": 0}
TIME_MODELS = [cm.EBRW(residual=300, **WALK), cm.EBRW(residual=cm.Free(), **WALK)]
TIME_OPTIONS = {"dims": "x", "category": "label", "rt": "rt", "starts": 1, **COUNTS}


def simulate_five_four(scales, repeat_count, person_count, rng, gamma=1):
    """Return counts from a GCM in plain NumPy. `scales` is the sensitivity times the attention weights."""
    similarity = np.exp(-np.abs(ITEMS[:, None] - ITEMS[:9]) @ scales)
    odds = (similarity[:, 5:].sum(axis=1) / similarity[:, :5].sum(axis=1)) ** gamma
    b_counts = rng.binomial(repeat_count, np.tile(odds / (1 + odds), person_count))
    return pd.DataFrame(np.tile(ITEMS, (person_count, 1)), columns=FIVE_FOUR["dims"]).assign(
        label=(["A"] * 5 + ["B"] * 4 + [None] * 7) * person_count,
        a=repeat_count - b_counts,
        b=b_counts,
        person=np.arange(person_count).repeat(16),
    )


def simulate_mean_times(residual_times, rng):
    """Return choices and mean times from `TIME_MODELS`, with these non-decision times and normal errors."""
    x = np.linspace(0, 1, 12)
    population = TIME_MODELS[0].predict(x[:, None], [[0], [1]], [0, 1])
    items = pd.DataFrame({"x": x, "label": ["A", *[None] * 10, "B"], "expected_rt": population.times})
    tables = []
    for person, residual_time in enumerate(residual_times):
        a_counts = rng.binomial(20, population.probabilities[:, 0])
        times = rng.normal(population.times + residual_time - 300, 20)
        tables.append(items.assign(person=person, a=a_counts, b=20 - a_counts, rt=times))
    return pd.concat(tables, ignore_index=True)


def fit_binomial(a_counts, total, models=BINOMIAL_MODELS, **options):
    a_counts = np.asarray(a_counts)
    table = pd.DataFrame({"x": 0, "a": a_counts.ravel(), "b": total - a_counts.ravel()})
    table = table.assign(person=table.index, experiment=table.index // a_counts.shape[-1])
    return cm.fit(models, table, dims="x", **COUNTS, **options)


def compute_binomial_statistic(a_counts, total):
    return 2 * (xlogy(a_counts, 2 * a_counts / total) + xlogy(total - a_counts, 2 - 2 * a_counts / total))


def test_chi_squared_is_used_and_holds_in_a_regular_problem(rng):
    table = simulate_five_four(5 * ATTENTION, 400, 200, rng)
    models = ["gcm:gamma=1:lapse=0", "gcm:gamma=1:lapse=0:bias=free"]
    tests = cm.likelihood_ratio(cm.fit(models, table, **FIVE_FOUR), resamples=20)
    rows = tests[:-1]
    assert (rows.method == "chi-squared").mean() > 0.9
    assert stats.kstest(rows.p, "uniform").pvalue > 0.01
    assert tests.iloc[-1][["person", "df", "method"]].tolist() == ["all", 200, "bootstrap"]


def test_null_model_on_a_bound_is_bootstrapped(rng):
    table = simulate_five_four(2 * ATTENTION, 200, 120, rng)
    fixed = {"gamma": 1, "attention": ATTENTION, "sensitivity": 2}
    result = cm.fit([cm.GCM(lapse=0, **fixed), cm.GCM(lapse=cm.Free(), **fixed)], table, **FIVE_FOUR)
    rows = cm.likelihood_ratio(result, resamples=199)[:-1]
    assert set(rows.method) == {"bootstrap"}
    positive = rows[rows.statistic > 0.5]  # on a bound the statistic is 0 half of the time
    assert (positive.p / stats.chi2.sf(positive.statistic, 1)).median() == pytest.approx(0.5, abs=0.15)


def test_bootstrap_matches_the_exact_distribution_and_stops_early():
    a_counts, total = np.array([6, 7, 8, 9, 10, 11, 12]), 12
    tests = cm.likelihood_ratio(fit_binomial(a_counts, total, by="person"), resamples=4000)
    rows = tests[:-1]
    assert set(rows.method) == {"bootstrap"}
    exact = np.minimum(2 * stats.binom.sf(a_counts - 1, total, 0.5), 1)
    assert_allclose(rows.p, exact, rtol=0.35, atol=0.001)  # three standard errors at 80 exceedances
    assert (rows.resamples[exact > 0.1] < 1000).all()
    assert (rows.resamples[exact < 0.01] == 4000).all()


def test_sum_row_is_close_to_the_exact_distribution(rng):
    a_counts, total = np.array([0, 4] * 7 + [1, 3] * 11 + [2] * 14), 4
    row = cm.likelihood_ratio(fit_binomial(a_counts, total, by="person"), resamples=4000).iloc[-1]
    sums = compute_binomial_statistic(rng.binomial(total, 0.5, (20_000, len(a_counts))), total).sum(axis=1)
    assert row.statistic == pytest.approx(compute_binomial_statistic(a_counts, total).sum(), abs=0.01)
    exact = (sums >= row.statistic).mean()
    assert stats.chi2.sf(row.statistic, row.df) < exact / 10
    assert exact / 2 < row.p < 5 * exact


def test_sum_row_corrects_the_bias_of_simulating_from_estimates(rng):
    # Data from these estimates give a mean statistic a third below the true one, which 200 people would detect.
    table = simulate_five_four(8 * ATTENTION, 4, 200, rng)
    result = cm.fit("gcm:gamma=1:lapse=0,gcm:gamma=1", table, **FIVE_FOUR)
    assert cm.likelihood_ratio(result, resamples=20).p.iloc[-1] > 0.05


def test_fit_to_several_participants_holds_its_size(rng):
    a_counts = rng.binomial(100, rng.beta(5, 5, (200, 8)))
    tests = cm.likelihood_ratio(fit_binomial(a_counts, 100, by="experiment", participant="person"), resamples=20)
    rows = tests[:-1]
    assert set(rows.method) == {"participant-adjusted chi-squared"}
    assert (stats.chi2.sf(rows.statistic, 1) < 0.05).mean() > 0.4
    assert_allclose(rows.p, stats.ttest_1samp(a_counts, 50, axis=1).pvalue, atol=0.01)
    assert tests.p.iloc[-1] > 0.05


def test_sum_row_counts_a_participant_in_several_groups_once(rng):
    probabilities = np.linspace(0.3, 0.9, 6)
    a_counts = rng.binomial(400, np.tile(probabilities, 10))
    table = pd.DataFrame({"x": 0, "a": a_counts, "b": 400 - a_counts, "part": np.arange(10).repeat(6)})
    effects = [
        cm.likelihood_ratio(
            cm.fit(BINOMIAL_MODELS, table.assign(person=people), dims="x", by="part", participant="person", **COUNTS),
            resamples=20,
        ).design_effect.iloc[-1]
        for people in (table.index % 6, table.index)
    ]
    assert effects[0] / effects[1] == pytest.approx(10, rel=0.1)


def test_a_group_has_the_same_row_without_the_others(trials):
    tables = [
        cm.likelihood_ratio(cm.fit("gcm:gamma=1,gcm", rows, by="participant", starts=3, **TRIALS), resamples=40)
        for rows in (trials[trials.participant <= 3], trials[trials.participant == 2])
    ]
    pd.testing.assert_frame_equal(tables[0].iloc[[1]].reset_index(drop=True), tables[1], check_dtype=False)


@dataclass(frozen=True, kw_only=True)
class Wave(cm.Model):
    """A model whose likelihood has many local optima in `frequency`."""

    amplitude: float | None = cm.parameter("a", "the amplitude", cm.Range(-0.4, 0.4, (-0.1, 0.1), "linear"))
    frequency: float | None = cm.parameter("f", "the frequency", cm.Range(1, 60, (1, 60), "linear"))
    capabilities = cm.ModelCapabilities(training_data="none")

    def on(self, design):
        def run(values):
            deviations = values["amplitude"][:, None] * np.sin(values["frequency"][:, None] * design.probes[:, 0])
            return cm.Population.alike(np.stack([0.5 + deviations, 0.5 - deviations], axis=2)[:, None])

        return cm.Predictor(self, design, run)


def test_simulated_statistics_get_the_search_that_the_observed_one_had(rng):
    x, total = np.linspace(0.025, 1, 40), 100
    waves = np.sin(np.linspace(1, 60, 600)[:, None] * x)
    scores = rng.normal(size=(4000, len(x))) @ (waves / np.linalg.norm(waves, axis=1, keepdims=True)).T
    a_counts = np.round(total * (0.5 + 0.026 * np.sin(30 * x)))
    table = pd.DataFrame({"x": x, "a": a_counts, "b": total - a_counts})
    result = cm.fit([Wave(amplitude=0, frequency=1), Wave()], table, dims="x", **COUNTS)
    row = cm.likelihood_ratio(result, resamples=200).iloc[0]
    expected = ((scores**2).max(axis=1) >= row.statistic).mean()
    assert expected / 2 < row.p < 2 * expected


@pytest.mark.parametrize(
    ("null", "full", "message"),
    [
        (cm.GCM(gamma=1), cm.GCM(gamma=cm.Free(2, 5)), "gamma is free from 2 to 5, not fixed at 1"),
        (cm.GCM(gamma=1, sensitivity=2), cm.GCM(gamma=2), "gamma is fixed at 2, not fixed at 1"),
        (cm.GCM(gamma=1, lapse=0.5), cm.GCM(gamma=1), "lapse is free from 0 to 0.2, not fixed at 0.5"),
        (cm.GCM(attention=0.25), cm.GCM(gamma=1), "gamma is fixed at 1, not free from"),
    ],
)
def test_full_model_that_excludes_the_null_is_rejected(null, full, message, rng):
    result = cm.fit({"small": null, "large": full}, simulate_five_four(5 * ATTENTION, 5, 1, rng), **FIVE_FOUR)
    with pytest.raises(cm.InputError, match=f"small is not nested in large, in which {message}"):
        cm.likelihood_ratio(result)


def test_stochastic_null_model_is_rejected_for_one_participant(trials):
    fitted = cm.fit("rulex-learning", trials[trials.participant == 1], starts=1, learners=8, **TRIALS).fits[0].fit.model
    result = cm.fit([fitted, "gcm"], trials[trials.participant == 1], starts=1, learners=8, **TRIALS)
    with pytest.raises(cm.InputError, match="one participant is a single learner"):
        cm.likelihood_ratio(result)


@pytest.mark.parametrize(("gamma", "is_rejected"), [(1, False), (2, True)])
def test_shared_parameter_is_tested_in_one_row(gamma, is_rejected, rng):
    table = simulate_five_four(5 * ATTENTION, 40, 10, rng, gamma)
    result = cm.fit("gcm:lapse=0,gcm:gamma=1:lapse=0", table, share="gamma", **FIVE_FOUR)
    [row] = cm.likelihood_ratio(result, resamples=39).to_dict("records")
    totals = result.table.groupby("model", sort=False).nll.sum()
    assert [row[name] for name in ("person", "full", "df")] == ["all", "gcm:lapse=0", 1]
    assert row["statistic"] == pytest.approx(2 * totals.diff().iloc[1])
    assert (row["p"] <= 0.05) == is_rejected


def test_models_that_fix_the_shared_parameter_are_tested_by_group(rng):
    table = simulate_five_four(5 * ATTENTION, 10, 2, rng)
    names = ["gcm:gamma=1", "gcm:gamma=1:bias=free"]
    result = cm.fit([*names, "gcm"], table, share="gamma", **FIVE_FOUR)
    assert cm.likelihood_ratio(result, *names, resamples=20).df.tolist() == [1, 1, 2]


def test_response_times_are_tested_by_participant(rng):
    table = simulate_mean_times([300, 300, 400], rng)
    tests = cm.likelihood_ratio(cm.fit(TIME_MODELS, table, by="person", **TIME_OPTIONS), resamples=199)
    assert set(tests.method) == {"bootstrap"}
    errors = (table.rt - table.expected_rt).to_numpy().reshape(3, -1)
    assert_allclose(tests.p[:-1], stats.ttest_1samp(errors, 0, axis=1).pvalue, rtol=0.7, atol=0.01)


def test_pooled_response_times_allow_for_participants(rng):
    residual_times = np.array([250, 270, 290, 310, 330, 350, 370, 390])
    result = cm.fit(TIME_MODELS, simulate_mean_times(residual_times, rng), participant="person", **TIME_OPTIONS)
    row = cm.likelihood_ratio(result, resamples=99).iloc[0]
    assert stats.chi2.sf(row.statistic, 1) < 0.001
    assert stats.ttest_1samp(residual_times, 300).pvalue / 2 < row.p < 0.7
