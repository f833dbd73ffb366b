import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import catmodels as cm
from catmodels._core import kernels
from tests.conftest import TRIAL_OPTIONS, TRIALS, get_shared_path, parse_csv_output

MODEL = cm.EBRW(sensitivity=2, attention=[0.6, 0.4], threshold=3, step_time=0.2, time_scale=100, residual=400)
# This exemplar frequency gives the mean time over blocks 31 to 150, to which Nosofsky & Palmeri (1997) fit the model.
PUBLISHED_FREQUENCY = 1 / np.mean(1 / np.arange(30, 150))


@given(st.floats(-12, 12), st.integers(1, 9), st.integers(1, 9))
def test_closed_forms_match_the_absorbing_markov_chain(log_odds, upper, lower):
    p = 1 / (1 + np.exp(-log_odds))
    state_count = upper + lower - 1
    transitions = p * np.eye(state_count, k=1) + (1 - p) * np.eye(state_count, k=-1)
    visit_counts = np.linalg.inv(np.eye(state_count) - transitions)[lower - 1]
    out = np.empty((3, 1))  # P(A), P(B) and the mean step count
    kernels.compute_random_walk(np.array([[np.exp(log_odds)], [1]]), np.array([[upper], [lower]], float), out)
    expected = [visit_counts[-1] * p, visit_counts[0] * (1 - p), visit_counts.sum()]
    assert_allclose(out[:, 0], expected, rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize(
    ("step_probability", "upper", "lower", "expected_probability", "expected_step_count"),
    [
        (0.6, 3, 3, 0.771429, 8.142857),
        (0.6, 4, 2, 0.609023, 8.270677),
        (0.3, 2, 5, 0.181500, 9.323752),
        (0.5, 4, 2, 0.333333, 8.000000),
    ],
)
def test_predictions_match_the_exact_values(step_probability, upper, lower, expected_probability, expected_step_count):
    """The expected values follow from Equations 14 and 16 of Nosofsky & Palmeri (1997)."""
    model = cm.EBRW(sensitivity=0, attention=[1], threshold=(upper + lower) / 2, bias=[lower, upper])
    # The summed similarity is 1, so that each step takes one unit of time.
    population = model.predict([[0]], [[0], [1]], [0, 1], frequencies=[step_probability, 1 - step_probability])
    actual = [population.probabilities[0, 0], population.times[0]]
    assert_allclose(actual, [expected_probability, expected_step_count], rtol=0, atol=1e-6)


def test_choices_and_times_match_a_simulated_race(grid, rng):
    rates = np.exp(-2 * np.abs(grid.probes[6] - grid.exemplars) @ [0.6, 0.4])
    counter = np.zeros(40_000)
    times = np.full(40_000, 400.0)
    while (is_running := np.abs(counter) < 3).any():
        retrieval_times = rng.exponential(1 / rates, (is_running.sum(), 7))
        times[is_running] += 100 * (0.2 + retrieval_times.min(axis=1))
        counter[is_running] += 1 - 2 * grid.categories[retrieval_times.argmin(axis=1)]
    predicted = MODEL.on(grid).predict()
    assert abs((counter > 0).mean() - predicted.probabilities[6, 0]) < 4 * stats.sem(counter > 0)
    assert abs(times.mean() - predicted.times[6]) < 4 * stats.sem(times)


@pytest.mark.parametrize("threshold", [0.3, 1, 4.5])
def test_choices_equal_the_gcm_with_gamma_equal_to_threshold(grid, threshold):
    similarity = {"sensitivity": 2, "attention": [0.6, 0.4]}
    models = cm.EBRW(threshold=threshold, **similarity), cm.GCM(gamma=threshold, **similarity)
    assert_allclose(*(model.on(grid).predict().probabilities for model in models), atol=1e-12)


def test_predictions_match_the_published_values(cli):
    path = get_shared_path("external/nosofsky_palmeri1997/exp1_participant3.csv")
    data = pd.read_csv(path)
    output = cli(
        f"predict ebrw:sensitivity=2.196:threshold=5:step_time=.242:time_scale=125.07:residual=491.07 {path} "
        "--set attention=.716,.284 --set metric=euclidean --dims saturation,brightness --category category "
        f"--frequency {PUBLISHED_FREQUENCY} --format csv"
    )
    table = parse_csv_output(output)
    accuracy = table.predicted_1.where(data.category == 1, table.predicted_2)
    assert_allclose(table.predicted_rt, data.published_rt_ms, atol=7)
    assert_allclose(accuracy, data.published_p_correct, atol=0.004)
    assert ((table.predicted_rt - data.mean_rt_ms) ** 2).sum() == pytest.approx(13_566, abs=2)


@pytest.fixture
def timed_trials(items, rng):
    columns = {"dims": ["x", "y"], "category": "label", "memory": "final"}
    trials = cm.simulate(MODEL, items, repeats=200, **columns)
    means = cm.predict(MODEL, trials, **columns).predicted_rt
    return trials.assign(rt=means + rng.normal(0, 20, len(trials)))


@pytest.mark.parametrize("unit", [1, 1000])
def test_joint_fit_to_choices_and_times_recovers_the_parameters(timed_trials, unit):
    table = timed_trials.assign(rt=timed_trials.rt / unit)
    result = cm.fit("ebrw:lapse=0,gcm:lapse=0", table, rt="rt", memory="final", **TRIALS)
    row = result.table.iloc[0]
    assert_allclose([row.sensitivity, row.threshold, row.residual * unit], [2, 3, 400], rtol=0.15)
    predictions = result.predictions.query("model == 'ebrw:lapse=0'")
    means = predictions.groupby(["x", "y"])[["observed_rt", "predicted_rt"]].mean()
    errors = means.observed_rt - means.predicted_rt
    assert row.rt_nll == pytest.approx(-stats.norm.logpdf(errors, scale=np.sqrt((errors**2).mean())).sum(), abs=1e-4)
    assert (row.k, row.aic) == (7, pytest.approx(2 * (row.nll + row.rt_nll + 7)))
    assert result.table.best.tolist() == ["", ""]  # the two models were scored on different data
    assert result.predict(timed_trials[:16]).predicted_rt[:16].notna().all()


def test_invalid_times_models_and_category_counts_are_rejected(cli, timed_trials):
    timed_trials.assign(rt=timed_trials.rt.mask(timed_trials.index == 5, 0)).to_csv("zero.csv", index=False)
    _, message = cli(f"fit ebrw zero.csv {TRIAL_OPTIONS} --rt rt", 2)
    assert "row 7, column rt: 0 is not a response time above 0" in message
    with pytest.raises(cm.InputError, match="a model that predicts response times"):
        cm.fit("gcm", timed_trials, rt="rt", **TRIALS)
    with pytest.raises(cm.InputError, match="two categories"):
        cm.EBRW().on(cm.Design([[0]], [[0], [1], [2]], [0, 1, 2]))


def test_fit_to_the_published_times_reaches_the_reference_optimum():
    data = pd.read_csv(get_shared_path("external/nosofsky_palmeri1997/exp1_participant3.csv"))
    points = data[["saturation", "brightness"]]
    design = cm.Design(points, points, data.category - 1, np.full(12, PUBLISHED_FREQUENCY))
    model = cm.EBRW(metric="euclidean", threshold=5, step_time=0.242).configure_for_fit("response_times")
    fit = cm.estimate(model, design, cm.TimeLikelihood(data.mean_rt_ms))
    assert cm.compute_ssd(data.mean_rt_ms, fit.population.times) == pytest.approx(12_572, abs=2)
    assert_allclose(
        [fit.model.attention[0], fit.model.sensitivity, fit.model.residual], [0.757, 1.421, 463.3], rtol=3e-3
    )
