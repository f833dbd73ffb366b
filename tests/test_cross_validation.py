"""Cross-validation, checked against fits to the training rows and against simulated data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, ndtr

import catmodels as cm
from catmodels.inference.folds import FoldSplitter
from tests.conftest import POOLED_TRIALS, STATIC_GCM, STATIC_TRIALS, TRIALS

COUNTS = {"dims": ["x", "y"], "category": "label", "counts": {"A": "a", "B": "b"}}


def regularize_probabilities(probabilities, training_count):
    return (training_count * probabilities + 1 / 2) / (training_count + 1)


def score_predictions(predictions, training_count):
    observed, predicted = (predictions[[f"{kind}_A", f"{kind}_B"]].to_numpy() for kind in ("observed", "predicted"))
    return -(
        predictions.n.to_numpy()[:, None] * observed * np.log(regularize_probabilities(predicted, training_count))
    ).sum()


@pytest.fixture(scope="module")
def accurate_trials():
    """Sixty participants with a linear bound and so little noise that many training sets are separable."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 15, (6000, 2)), columns=["x", "y"]).assign(
        participant=np.arange(60).repeat(100)
    )
    return table.assign(response=np.where(rng.random(6000) < ndtr((table.x - table.y) / 2**0.5 / 2), "B", "A"))


@pytest.fixture(scope="module")
def labeled_counts():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(8, 2)), columns=["x", "y"]).assign(label=list("AB") * 4)
    table["x"] += 1.5 * (table.label == "A")
    counts = rng.binomial(40, 0.1 + 0.4 * ndtr(table.x - 0.75) + 0.4 * (table.label == "A"))
    return table.assign(a=counts, b=40 - counts)


def test_true_model_of_accurate_participants_has_the_best_score(accurate_trials):
    options = {"dims": ["x", "y"], "response": "response", "by": "participant"}
    results = (cm.fit(model, accurate_trials, **options) for model in ("linear", "unidimensional", "guess"))
    table = pd.concat(map(cm.cross_validate, results))
    scores = table.pivot(index="participant", columns="model", values="cv_nll")
    assert (scores.idxmin(axis=1) == "linear").sum() >= 55
    assert set(table.across) == {"trial"}


def test_warm_start_does_not_reveal_a_separating_boundary(accurate_trials):
    options = {"dims": ["x", "y"], "response": "response"}
    separate = cm.fit("quadratic", accurate_trials[:2000], by="participant", **options)
    table = cm.cross_validate(separate)
    # The full fit makes no error, so folds that kept its boundary would score 100 * -ln(90.5 / 91) = 0.55.
    assert (table.nll < 1e-3).sum() >= 3
    assert table.cv_nll[table.nll < 1e-3].mean() > 5


def test_default_unit_is_the_participant_in_a_fit_to_several(trials):
    table = cm.cross_validate(cm.fit("gcm:gamma=1", trials, **POOLED_TRIALS))
    expected = 0
    for _, held_out in trials.groupby("participant"):
        model = cm.fit("gcm:gamma=1", trials.drop(held_out.index), **POOLED_TRIALS).fits[0].fit.model
        expected += score_predictions(cm.fit(model, held_out, **TRIALS).predictions, len(trials) - len(held_out))
    assert (table.across[0], table.folds[0]) == ("participant", 4)
    assert table.cv_nll[0] == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("across", ["trial", "stimulus"])
def test_cross_validation_penalizes_superfluous_parameters(large_sample, across):
    models = {"true": STATIC_GCM, "general": "gcm:bias=free:lapse=0", "guess": "guess:bias=1"}
    result = cm.fit(models, large_sample[large_sample.participant <= 20], by="participant", **STATIC_TRIALS)
    totals = cm.cross_validate(result, across).groupby("model", sort=False)[["nll", "cv_nll"]].sum()
    assert (totals.nll.argmin(), totals.cv_nll.argmin()) == (1, 0)
    assert totals.cv_nll.guess == pytest.approx(totals.nll.guess)


@pytest.mark.parametrize("model", ["gcm:gamma=1:attention=.5,.5", "prototype-additive:attention=.5,.5"])
@pytest.mark.parametrize("memory", [None, "leave-one-out", "final"])
def test_only_unstudied_items_leave_memory(labeled_counts, model, memory):
    expected = 0
    for index, item in labeled_counts.iterrows():
        training = labeled_counts.drop(index)
        if memory == "final":
            training = pd.concat([training, labeled_counts.loc[[index]].assign(a=0, b=0)])
        predicted = cm.fit(model, training, memory=memory, starts=2, **COUNTS).predict(
            labeled_counts.loc[[index], ["x", "y"]]
        )
        expected -= [item.a, item.b] @ np.log(
            regularize_probabilities(predicted[["predicted_A", "predicted_B"]].to_numpy()[0], 280)
        )
    table = cm.cross_validate(cm.fit(model, labeled_counts, memory=memory, **COUNTS), "stimulus")
    assert table.held_out_labels[0] == ("kept" if memory == "final" else "removed")
    assert table.cv_nll[0] == pytest.approx(expected, abs=0.02)


def test_transfer_items_show_that_labeled_items_were_studied(labeled_counts):
    with_transfer = labeled_counts.assign(label=labeled_counts.label.mask(labeled_counts.index == 0))
    assert cm.cross_validate(cm.fit(STATIC_GCM, with_transfer, **COUNTS), "stimulus").held_out_labels[0] == "kept"
    with pytest.raises(cm.InputError, match=r"holds out every item of B.*memory"):
        cm.cross_validate(cm.fit(STATIC_GCM, labeled_counts.assign(label=list("AAAAAAAB")), **COUNTS), "stimulus")


def test_mixture_scores_a_held_out_participant_under_one_type(trials):
    model, tests = "rulex:sensitivity=2:criterion=0.5:noise=0.3:attention=.5,.5:lapse=0", {"where": {"phase": "test"}}
    expected = 0
    for _, held_out in trials.groupby("participant"):
        fit = cm.fit(model, trials.drop(held_out.index), starts=4, **tests, **POOLED_TRIALS).fits[0].fit
        [condition] = cm.fit("gcm", held_out, starts=1, **tests, **TRIALS).fits[0].conditions
        weights = (3 * fit.population.weights + 1 / len(fit.population.weights)) / 4
        log_probabilities = np.log(regularize_probabilities(fit.population.type_probabilities, 144))
        expected -= logsumexp((condition.counts * log_probabilities).sum(axis=(1, 2)), b=weights)
    result = cm.fit(model, trials, starts=4, **tests, **POOLED_TRIALS)
    assert cm.cross_validate(result).cv_nll[0] == pytest.approx(expected, abs=0.05)


def test_accuracy_scores_equal_those_of_the_responses(trials):
    training = trials[(trials.phase == "training") & (trials.participant == 1)]
    training = training.assign(correct=1 * (training.response == training.label))
    by_response, by_accuracy = (
        cm.cross_validate(cm.fit("gcm:gamma=1", training, dims=["x", "y"], category="label", **form), "stimulus")
        for form in ({"response": "response"}, {"accuracy": "correct"})
    )
    assert by_accuracy.cv_nll[0] == pytest.approx(by_response.cv_nll[0], abs=0.02)


def test_joint_folds_equal_joint_fits_to_the_other_stimuli(trials):
    model, options = "gcm:gamma=1:lapse=0", {"by": "participant", "share": "attention", **TRIALS}
    rows = trials[trials.participant <= 2].assign(stimulus=lambda table: 4 * table.y + table.x)
    selected = [6, 10, 11, 15, 17]
    expected = np.zeros(2)
    for stimulus in selected:
        others = [each for each in selected if each != stimulus]
        joint = cm.fit(model, rows, where={"phase": "test", "stimulus": others}, **options)
        for index, group_fit in enumerate(joint.fits):
            own_rows = rows[rows.participant == index + 1]
            held_out = cm.fit(group_fit.fit.model, own_rows, where={"phase": "test", "stimulus": stimulus}, **TRIALS)
            expected[index] += score_predictions(held_out.predictions, 12)
    result = cm.fit(model, rows, where={"phase": "test", "stimulus": selected}, **options)
    assert_allclose(cm.cross_validate(result, "stimulus").cv_nll, expected, atol=0.02)


def test_held_out_times_are_scored_by_the_regularized_density(items, rng):
    model = "ebrw:sensitivity=2:attention=.6,.4:threshold=2:step_time=0.1"
    predicted = cm.predict(f"{model}:time_scale=1:residual=0", items, dims=["x", "y"], category="label").predicted_rt
    times = 400 + 50 * predicted.to_numpy() + rng.normal(0, 20, 16)
    times[3] = 5000
    expected = 0
    for index in range(16):
        inputs, outputs = np.delete(predicted, index), np.delete(times, index)
        slope, intercept = np.polyfit(inputs, outputs, 1)
        assert min(slope, intercept) > 0
        sd = (outputs - intercept - slope * inputs).std()
        fitted_density = stats.norm.pdf(times[index], intercept + slope * predicted[index], sd)
        expected -= np.log((15 * fitted_density + stats.cauchy.pdf(times[index], outputs.mean(), outputs.std())) / 16)
    result = cm.fit([model, "guess"], items.assign(a=5, b=5, rt=times), rt="rt", **COUNTS)
    table = cm.cross_validate(result, "stimulus", folds=16)
    assert table.cv_rt_nll[0] == pytest.approx(expected, abs=1e-3)
    assert np.isnan(table.cv_rt_nll[1])


@settings(max_examples=12)
@given(st.sampled_from(["trial", "stimulus", "participant"]), st.integers(2, 30), st.booleans(), st.integers(0, 99))
def test_each_response_is_held_out_once(trials, across, fold_count, is_counted, seed):
    if is_counted:
        counts = trials.assign(a=1.5 * (trials.response == "A"), b=2 * (trials.response == "B"))
        result = cm.fit("guess", counts, participant="participant", seed=seed, **COUNTS)
    else:
        result = cm.fit("guess", trials, seed=seed, **POOLED_TRIALS)
    folds = FoldSplitter(result.dataset, result.fit_options, across, fold_count).split_group(0)
    assert folds.used_count == min(fold_count, {"trial": 360, "stimulus": 16, "participant": 4}[across])
    assert folds.training_counts.min() >= 0
    assert folds.training_counts.sum() == pytest.approx((folds.used_count - 1) * result.table.n[0])
    assert_allclose(folds.is_time_held_out.sum(axis=0), 1)
