"""COVIS against reference outputs, and its statistical properties."""

import json
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import catmodels as cm
from tests.conftest import get_shared_path

CUBE = np.array(list(product([0.0, 1.0], repeat=4)))
PARAMETER_NAMES = {  # from the reference files' names to the model's
    "sigma_e": "rule_noise",
    "delta_c": "salience_gain",
    "delta_e": "salience_loss",
    "perseveration": "perseveration",
    "lambda": "selection",
    "a": "determinism",
    "rbf_alpha": "unit_width",
    "sigma_p": "striatal_noise",
    "d_base": "baseline",
    "alpha_w": "strengthening",
    "beta_w": "weakening",
    "gamma_w": "decay",
    "theta_nmda": "nmda",
    "theta_ampa": "ampa",
    "w_max": "largest_weight",
    "delta_oc": "trust_gain",
    "delta_oe": "trust_loss",
    "feedback": "feedback",
}


def run_reference_case(kind, index):
    """Return the model's run on a reference case, and that case's inputs and expected outputs."""
    cases = json.loads(get_shared_path("reference_outputs/covis.json").read_text())["cases"]
    case = [case for case in cases if case["kind"] == kind][index]
    settings, inputs = case["params"], case["inputs"]
    model = cm.COVIS(
        **{name: settings[reference_name] for reference_name, name in PARAMETER_NAMES.items()},
        rules=[[m, settings["criterion"], 1, settings["h_max"]] for m in range(len(inputs["initial_salience"]))],
        units=inputs["units"],
        trust=inputs["initial_trust"],
        initial_salience=inputs["initial_salience"],
        initial_weights=inputs.get("initial_weights"),
        rule_sequence=inputs.get("rule"),
    )
    order = [cm.Trials(np.arange(len(inputs["labels"])))]
    training = cm.Training(inputs["stimuli"], inputs["labels"], order, learners=inputs.get("n_learners", 1))
    return model.run(training, trajectories=True), inputs, case["outputs"]


@pytest.mark.parametrize("index", range(5))
def test_covis_matches_catlearn_trial_by_trial(index):
    run, _, expected = run_reference_case("trace", index)
    names = run.trajectories.keys() & expected.keys()
    assert len(names) == 7
    for name in names:
        assert_allclose(run.trajectories[name][0], expected[name], atol=1e-10, err_msg=name)
    assert_allclose(
        np.transpose([run.trajectories[f"striatum_{k}"][0] for k in "ab"]), expected["striatal"], atol=1e-10
    )
    assert_allclose(run.salience[0], expected["final_salience"], atol=1e-10)
    assert_allclose(run.weights[0], expected["final_weights"], atol=1e-10)


@pytest.mark.parametrize("index", range(3))
def test_covis_matches_catlearn_on_average(index):
    run, inputs, expected = run_reference_case("mean", index)
    by_trial = {
        "block_accuracy": run.trajectories["response"] == inputs["labels"],
        "block_used_procedural": run.trajectories["used_procedural"],
    }
    by_block = {
        name: values.reshape(len(values), -1, inputs["block_size"]).mean(axis=2) for name, values in by_trial.items()
    }
    for name, values in {**by_block, "final_trust": run.trust}.items():
        error = np.hypot(stats.sem(values), expected[name]["se"])
        assert (np.abs(values.mean(axis=0) - expected[name]["mean"]) <= 4 * error + 0.001).all(), name


def test_the_striatal_noise_is_normal_and_independent():
    training = cm.Training([[0], [1]], [0, 1], [cm.Transfer([0])], learners=20_000)
    trajectories = (
        cm.COVIS(striatal_noise=2, initial_weights=np.zeros((2, 2))).run(training, trajectories=True).trajectories
    )
    a, b = trajectories["striatum_a"][:, 0] / 2, trajectories["striatum_b"][:, 0] / 2
    assert min(stats.kstest(values, "norm").pvalue for values in (a, b, (a + b) / np.sqrt(2))) > 0.001


def test_a_dual_task_slows_only_rule_based_learning():
    def count_trials_to_criterion(labels, **settings):
        training = cm.Training(CUBE, labels, [cm.Trials(orders)])
        model = cm.COVIS(rules=[[m, 0.5, 1, 0.5] for m in range(4)], **settings)
        is_correct = model.run(training).probabilities[..., 1] == labels[orders]
        is_criterion_met = np.lib.stride_tricks.sliding_window_view(is_correct, 8, axis=1).all(axis=2)
        return np.where(is_criterion_met.any(axis=1), is_criterion_met.argmax(axis=1) + 8, 200).mean()

    orders = np.random.default_rng(0).permuted(np.tile(np.arange(16), (2000, 13, 1)), axis=2).reshape(2000, -1)[:, :200]
    rule, integration = (
        [count_trials_to_criterion(labels), count_trials_to_criterion(labels, perseveration=20, selection=0.5)]
        for labels in (CUBE[:, 0], 1.0 * (CUBE[:, :3].sum(axis=1) >= 2))
    )
    assert rule[1] - rule[0] > 35
    assert integration[1] - integration[0] < 10
    assert rule[0] < integration[0]


def test_a_learner_does_not_depend_on_the_learner_count():
    few, many = (
        cm.COVIS(rule_noise=0.2).run(
            cm.Training(CUBE, CUBE[:, 0], [cm.Blocks(3), cm.Transfer()], learners=learner_count)
        )
        for learner_count in (5, 70)
    )
    np.testing.assert_array_equal(few.weights, many.weights[:5])


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, np.arange(16) % 3, "COVIS needs two"),
        ({"rules": [[7, 0.5, 1, 0.5]]}, CUBE[:, 0], "names no dimension"),
        ({"rule_sequence": [0, 1]}, CUBE[:, 0], "rule_sequence has 2 values, but needs 16"),
        ({"initial_weights": np.zeros((3, 2))}, CUBE[:, 0], "initial_weights must have shape"),
    ],
)
def test_invalid_settings_are_rejected(settings, labels, message):
    with pytest.raises(cm.InputError, match=message):
        cm.COVIS(**settings).run(cm.Training(CUBE, labels, [cm.Blocks(1)]))
