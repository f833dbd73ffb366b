"""Resampled data sets and the refits to them, checked against fits to equivalent tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import catmodels as cm
from calibration.generators import simulate_timed_participants
from catmodels.fitting.objectives import compute_population_loss
from catmodels.fitting.single_times import SingleTimeLikelihood
from catmodels.inference import resampling
from catmodels.inference.refits import list_fit_units, refit_groups
from tests.conftest import STATIC_ITEMS, STATIC_TRIALS, TRIALS, parse_csv_output

TIMED_MODEL = "ebrw:lapse=0:step_time=0.1:threshold=2"


@pytest.fixture(scope="module")
def timed_trials(trials):
    tests = trials.assign(label=trials.groupby(["x", "y"]).label.transform("first"))
    tests = tests[tests.phase == "test"].drop(columns="phase").reset_index(drop=True)
    noise = np.random.default_rng(0).normal(0, 40, len(tests))
    return tests.assign(rt=700 + 60 * tests.label.isna() + 20 * tests.participant + noise)


@pytest.fixture(scope="module")
def timed_result(timed_trials):
    return cm.fit(TIMED_MODEL, timed_trials, rt="rt", participant="participant", **STATIC_TRIALS)


def test_simulated_times_have_the_fitted_mean_and_sd(timed_result, rng):
    by_stimulus = timed_result.predictions.groupby(["x", "y"])[["observed_rt", "predicted_rt"]].mean()
    expected_sd = np.sqrt(((by_stimulus.observed_rt - by_stimulus.predicted_rt) ** 2).mean())
    [times] = resampling.simulate_data(timed_result.fits[0], 4000, rng).times
    assert_allclose(np.sort(times.mean(axis=0)), np.sort(by_stimulus.predicted_rt), atol=4 * expected_sd / 4000**0.5)
    assert_allclose(times.std(axis=0), expected_sd, rtol=0.05)


def test_participant_resample_with_times_equals_the_table_of_those_participants(timed_result, timed_trials, rng):
    batch = resampling.resample_participants(timed_result.fits[0], 2, rng)
    [refits] = refit_groups(timed_result, timed_result.fits, [batch])
    for weights, loss in zip(batch.weights[0], refits.losses, strict=True):
        sample = np.repeat([1, 2, 3, 4], weights.round().astype(int))
        tables = [
            timed_trials[timed_trials.participant == each].assign(copy=index) for index, each in enumerate(sample)
        ]
        table = pd.concat(tables).drop(columns="participant")
        expected = cm.fit(TIMED_MODEL, table, rt="rt", participant="copy", **STATIC_TRIALS).table
        assert loss == pytest.approx(expected.nll[0] + expected.rt_nll[0], abs=1e-4)


def test_trial_resamples_keep_each_participants_number_of_trials(timed_result, rng):
    batch = resampling.resample_trials(timed_result.fits[0], timed_result.dataset, 2000, rng)
    [condition] = batch.conditions
    assert_allclose(batch.counts[0].sum(axis=(2, 3)), 48)
    assert_allclose(batch.counts[0].mean(axis=0), condition.counts, atol=0.2)
    assert_allclose(batch.time_weights[0], batch.counts[0].sum(axis=(1, 3)) / 12, atol=1e-12)
    assert_allclose(batch.times[0].mean(axis=0), condition.mean_times, rtol=0.005)
    assert batch.times[0].std(axis=0).min() > 5


@pytest.mark.parametrize("model", [TIMED_MODEL, "rulex"])
def test_simulation_from_refits_uses_each_refits_values(timed_trials, model, rng):
    times = {"rt": "rt"} if model == TIMED_MODEL else {}
    result = cm.fit(model, timed_trials[timed_trials.participant == 1], starts=2, **times, **STATIC_TRIALS)
    [group_fit] = result.fits
    values = {name: value.repeat(2000, axis=0) for name, value in group_fit.fit.batch.values.items()}
    values["lapse"][1000:] = 1
    batch = resampling.simulate_from_refits(group_fit, resampling.repeat_observed_data(group_fit, 2000), values, rng)
    assert_allclose(batch.counts[0][:1000].mean(axis=0) / 3, group_fit.predict_outcomes(0), atol=0.04)
    assert_allclose(batch.counts[0][1000:].mean(axis=0) / 3, 0.5, atol=0.04)
    assert (batch.times is not None) == bool(times)


@pytest.mark.parametrize(
    ("model", "share", "options"),
    [
        ("gcm:gamma=1:background=0", "attention", TRIALS),
        ("gcm:lapse=0", "gamma", STATIC_TRIALS),
        ("gcm:gamma=1:lapse=0", "all", STATIC_TRIALS),
        ("unidimensional:lapse=0", "noise", STATIC_TRIALS),
        ("linear:lapse=0", "noise", STATIC_TRIALS),
    ],
)
def test_joint_refit_to_a_sample_of_groups_equals_their_joint_fit(trials, model, share, options):
    result = pickle.loads(pickle.dumps(cm.fit(model, trials, by="participant", share=share, **options)))
    [group_fits] = list_fit_units(result, result.table.model[0])
    weights = np.array([[1.0, 1, 1, 1], [2, 0, 1, 1]])
    batches = [resampling.repeat_observed_data(each, 2) for each in group_fits]
    refits = refit_groups(result, group_fits, batches, group_weights=weights)
    totals = (weights * np.column_stack([each.losses for each in refits])).sum(axis=1)
    sample = pd.concat([trials[trials.participant != 2], trials[trials.participant == 1].assign(participant=2)])
    expected = cm.fit(model, sample, by="participant", share=share, **options)
    assert_allclose(totals, [result.table.nll.sum(), expected.table.nll.sum()], atol=1e-3)
    assert refits[0].is_converged.all()
    for name, value in expected.fits[0].shared.values.items():
        assert_allclose(refits[3].values[name][1], value[0], rtol=0.01)


def test_separate_refits_of_several_groups_equal_those_of_each_alone(trials, rng):
    result = cm.fit("gcm:gamma=1", trials, by="participant", **TRIALS)
    batches = [resampling.simulate_data(each, 2 + each.group, rng) for each in result.fits]
    together = refit_groups(result, result.fits, batches)
    for group_fit, batch, refits in zip(result.fits, batches, together, strict=True):
        assert_allclose(refits.losses, refit_groups(result, [group_fit], [batch])[0].losses, atol=1e-6)


def test_simulate_gives_times_about_the_predicted_means(items):
    model = "ebrw:sensitivity=2:attention=.6,.4:threshold=2:time_scale=50:residual=400"
    expected = cm.predict(model, items, **STATIC_ITEMS).set_index(["x", "y"]).predicted_rt
    exact = cm.simulate(model, items, **STATIC_ITEMS)
    assert_allclose(exact.rt, expected)
    noisy = cm.simulate(model, items, participants=400, rt_sd=30, **STATIC_ITEMS)
    times = noisy.rt.to_numpy().reshape(400, 16)
    assert_allclose(times.mean(axis=0), expected, atol=6)
    assert (times - expected.to_numpy()).std() == pytest.approx(30, rel=0.03)
    assert cm.simulate(model, items, dims=["x", "y"], category="label", blocks=2, rt_sd=1e4).rt.min() > 0
    with pytest.raises(cm.InputError, match=r"rt_sd.*predicts response times"):
        cm.simulate("guess:bias=1", items, rt_sd=30, **STATIC_ITEMS)


def test_command_passes_the_sd_of_times(cli, items):
    items.to_csv("items.csv", index=False)
    model = "ebrw:sensitivity=0:attention=.5,.5:threshold=2:time_scale=0:residual=400"
    table = parse_csv_output(cli(f"simulate {model} items.csv --dims x,y --category label --repeats 50 --rt-sd 30"))
    assert_allclose([table.rt.mean(), table.rt.std()], [400, 30], atol=4)


def test_saved_fit_simulates_times_with_the_sd_of_its_residuals(timed_result, items, tmp_path):
    timed_result.save(tmp_path / "fit.json")
    times = cm.simulate(cm.load(tmp_path / "fit.json"), items, participants=400).rt.to_numpy().reshape(400, 16)
    residuals = timed_result.predictions.observed_rt - timed_result.predictions.predicted_rt
    assert times.std(axis=0).mean() == pytest.approx(np.sqrt((residuals**2).mean()), rel=0.03)


def test_likelihood_of_single_times_is_calibrated_on_random_walks():
    free = {"sensitivity": cm.Free(), "threshold": cm.Free(), "time_scale": cm.Free(), "residual": cm.Free()}
    fixed = {"attention": np.full(4, 0.25), "background": 0.3, "step_time": 0.1, "lapse": 0}
    sample = simulate_timed_participants("five-four", 20, np.random.default_rng(0), **fixed)
    statistics = []
    for (_, rows), values in zip(sample.table.groupby("participant"), sample.true_values, strict=True):
        models = (cm.EBRW(**values), cm.EBRW(**fixed, **free))
        true_loss, fitted_loss = (cm.fit(model, rows, starts=4, **sample.options).fits[0].fit.loss for model in models)
        statistics.append(2 * (true_loss - fitted_loss))
    # The mean of 20 chi-squared variables with 4 degrees of freedom has the SD 0.63.
    assert np.mean(statistics) == pytest.approx(4, abs=1.9)


def test_simulated_single_times_have_the_distribution_of_their_likelihood(rng):
    means = np.linspace(400, 1500, 2000)[None]
    times = 300 + rng.gamma(2, (means - 300) / 2)
    likelihood, datasets = SingleTimeLikelihood(times, np.ones(times.shape)), np.zeros(1, np.intp)
    standardized = (likelihood.draw_times(means, datasets, 20, rng) - means) / likelihood.compute_sds(means, datasets)
    assert_allclose([standardized.mean(), standardized.std()], [0, 1], atol=0.02)
    assert stats.skew(standardized.ravel()) == pytest.approx(2**0.5, abs=0.2)
    assert_allclose(likelihood.compute_sds(means, datasets), (means - 300) / 2**0.5, rtol=0.1)
    population = cm.Population(np.ones(1), np.full((1, 2000, 2), 0.5), means)
    exact = -stats.gamma.logpdf(times, 2, 300, (means - 300) / 2).mean()
    assert compute_population_loss(likelihood, population) / 2000 == pytest.approx(exact, abs=0.06)
