"""Each trial is predicted from earlier feedback only, by the documented equations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import catmodels as cm
from calibration import equations
from catmodels.analysis.batching import group_into_batches
from catmodels.fitting.estimate import build_problem
from catmodels.models import REGISTRY
from catmodels.search.fisher_scoring import compute_loss_derivatives
from catmodels.trial_sequences import TrialSequences

DIMS = ["x", "y", "z"]
OPTIONS = {"dims": DIMS, "category": "label", "response": "response", "quiet": True}
SIMILARITY = {"sensitivity": 3.0, "attention": [0.5, 0.2, 0.3]}
# Few stimuli take the kernel's tabulated method, and many its product form or the log domain.
LAYOUTS = pytest.mark.parametrize(("stimulus_count", "trial_count"), [(7, 101), (150, 210)])
DECAYS = pytest.mark.parametrize(
    "decay", [{}, {"decay": 0.07}, {"decay": 0.8, "decay_function": "power"}], ids=["none", "exponential", "power"]
)


def generate_trials(rng, stimulus_count, trial_count, category_count=2, binary=False):
    """Return points, labels with some reversed and some absent, and the table with random responses."""
    stimuli = rng.integers(2, size=(stimulus_count, 3)) if binary else rng.random((stimulus_count, 3))
    order = rng.integers(stimulus_count, size=trial_count)
    labels = np.where(
        rng.random(trial_count) < 0.1, rng.integers(category_count, size=trial_count), order % category_count
    )
    labels[rng.random(trial_count) < 0.15] = -1
    names = np.array([*"ABCD"[:category_count], None], object)
    table = pd.DataFrame(stimuli[order], columns=DIMS).assign(
        label=names[labels], response=names[rng.integers(category_count, size=trial_count)]
    )
    return 1.0 * stimuli[order], labels, table


def predict_trials(model, table, **options):
    return cm.predict(model, table, dims=DIMS, category="label", **options).filter(regex="predicted_(?!rt)").to_numpy()


@LAYOUTS
@DECAYS
@pytest.mark.parametrize("geometry", [*equations.GEOMETRIES, (1.5, "exponential")])
@pytest.mark.parametrize(("background", "bias"), [(0, [0.3, 0.7]), (0.6, [0.2, 0.5, 0.3])])
def test_gcm_equals_equations(rng, stimulus_count, trial_count, decay, geometry, background, bias):
    points, labels, table = generate_trials(rng, stimulus_count, trial_count, len(bias))
    metric = dict(zip(("metric", "gradient"), geometry, strict=True))
    choice = {"gamma": 1.7, "background": background, "bias": bias, "lapse": 0.04}
    strengths = equations.compute_strengths(labels, **decay)
    sums = equations.sum_earlier_similarities(points, labels, len(bias), **SIMILARITY, strengths=strengths, **metric)
    expected, model = equations.apply_choice_rule(sums, **choice), cm.GCM(**SIMILARITY, **metric, **choice, **decay)
    assert_allclose(predict_trials(model, table), expected, rtol=1e-10)
    result = cm.fit(replace(model, gamma=cm.Free(1.7, 1.7 + 1e-13)), table, starts=1, **OPTIONS)  # the compiled loss
    responses = table.response.map("ABC".index)
    assert result.table.nll[0] == pytest.approx(-np.log(expected[np.arange(trial_count), responses]).sum(), rel=1e-10)


@LAYOUTS
@pytest.mark.parametrize(("sensitivity", "decay"), [(4000, 0), (3, 60)])
def test_gcm_does_not_underflow(rng, stimulus_count, trial_count, sensitivity, decay):
    points, labels, table = generate_trials(rng, stimulus_count, trial_count)
    lags = np.subtract.outer(np.arange(trial_count), np.arange(trial_count))
    logs = -sensitivity * equations.compute_distances(points, points, SIMILARITY["attention"]) - decay * (lags - 1)
    log_sums = [np.logaddexp.reduce(np.where((lags > 0) & (labels == k), logs, -np.inf), axis=1) for k in (0, 1)]
    has_both = np.isfinite(log_sums).all(axis=0)
    expected = 1 / (1 + np.exp(0.01 * (log_sums[1][has_both] - log_sums[0][has_both])))
    model = cm.GCM(sensitivity=sensitivity, attention=SIMILARITY["attention"], gamma=0.01, decay=decay)
    assert_allclose(predict_trials(model, table)[has_both, 0], expected, rtol=1e-10)


@pytest.mark.parametrize("background", [0, 0.8])
@pytest.mark.parametrize("metric", ["cityblock", "euclidean"])
def test_prototype_equals_equations(rng, background, metric):
    points, labels, table = generate_trials(rng, 30, 90, 3)
    means, counts = equations.compute_running_means(points, labels, 3)
    r = equations.EXPONENT[metric]
    similarities = np.exp(-3 * (np.abs(points[:, None] - means) ** r @ SIMILARITY["attention"]) ** (1 / r))
    sums = similarities * (counts > 0) * counts.mean(axis=1, keepdims=True)
    model = cm.Prototype(**SIMILARITY, metric=metric, background=background, lapse=0.1)
    assert_allclose(predict_trials(model, table), equations.apply_choice_rule(sums, 1, background, 1, 0.1), rtol=1e-10)


def test_additive_prototype_and_mixed_equal_equations(rng):
    points, labels, table = generate_trials(rng, 30, 90)
    means, counts = equations.compute_running_means(points, labels, 2)
    gaps, weights = np.abs(points[:, None] - means), np.array(SIMILARITY["attention"])
    votes = np.isclose(gaps, gaps.min(axis=1, keepdims=True), rtol=0, atol=1e-12) | ~counts.all(axis=1)[:, None, None]
    additive = votes / votes.sum(axis=1, keepdims=True) @ weights
    assert_allclose(predict_trials(cm.AdditivePrototype(attention=weights, guessing=0.2), table), 0.8 * additive + 0.1)
    scaled, strengths = points / np.ptp(points[labels >= 0], axis=0), equations.compute_strengths(labels, 0.05)
    sums = equations.sum_earlier_similarities(scaled, labels, 2, **SIMILARITY, strengths=strengths)
    expected = 0.8 * (0.6 * equations.apply_choice_rule(sums, background=0.5) + 0.4 * additive) + 0.1
    model = cm.Mixed(**SIMILARITY, reliance=0.6, guessing=0.2, background=0.5, decay=0.05)
    assert_allclose(predict_trials(model, table), expected, rtol=1e-10)


@DECAYS
def test_ebrw_and_recognition_equal_equations(rng, decay):
    points, labels, table = generate_trials(rng, 20, 90)
    strengths = equations.compute_strengths(labels, **decay)
    sums = equations.sum_earlier_similarities(points, labels, 2, **SIMILARITY, strengths=strengths)
    old = 0.9 * sums.sum(axis=1) / (sums.sum(axis=1) + 0.7) + 0.05
    assert_allclose(predict_trials(cm.Recognition(**SIMILARITY, criterion=0.7, lapse=0.1, **decay), table)[:, 0], old)
    walk = cm.predict(cm.EBRW(**SIMILARITY, threshold=3, background=0.4, **decay), table, dims=DIMS, category="label")
    choices, step = (equations.apply_choice_rule(sums, gamma, 0.4)[:, 0] for gamma in (3, 1))
    assert_allclose(walk.predicted_A, choices, rtol=1e-10)
    has_drift = np.abs(step - 0.5) > 1e-3
    times = 3 * (2 * choices - 1)[has_drift] / (2 * step - 1)[has_drift] / (sums.sum(axis=1) + 0.8)[has_drift]
    assert_allclose(walk.predicted_rt[has_drift], times, rtol=1e-10)


def test_subgroups_and_augmented_gcm_equal_equations(rng):
    points, labels, table = generate_trials(rng, 60, 90)
    strengths = equations.compute_strengths(labels)

    def sum_similarities(attention):
        return equations.sum_earlier_similarities(points, labels, 2, 3, attention, strengths)

    by_group = [equations.apply_choice_rule(sum_similarities(w), 2, 0.3) for w in np.eye(3) * 0.7 + 0.1]
    model = cm.SubgroupGCM(sensitivity=3, gamma=2, background=0.3, focus=0.8, shares=1, optimal_group=None)
    assert_allclose(predict_trials(model, table), np.mean(by_group, axis=0), rtol=1e-10)
    sums, stimuli = sum_similarities(SIMILARITY["attention"]), np.unique(points, axis=0, return_inverse=True)[1]
    joins = ~np.isin(stimuli, stimuli[labels >= 0]) & ~pd.Series(stimuli).duplicated().to_numpy()
    assert joins.any()
    similarities = (
        np.tril(np.exp(-3 * equations.compute_distances(points, points, SIMILARITY["attention"])), -1) * joins
    )
    mean_frequency = [(labels[:t] >= 0).sum() / max(len(set(stimuli[:t][labels[:t] >= 0])), 1) for t in range(90)]
    inferred = 0.5 * np.c_[mean_frequency] * similarities @ equations.apply_choice_rule(sums, 2, 0.3)
    model = cm.AugmentedGCM(**SIMILARITY, gamma=2, background=0.3, strength=0.5)
    assert_allclose(predict_trials(model, table), equations.apply_choice_rule(sums + inferred, 2, 0.3), rtol=1e-10)


def test_rulex_stores_an_exception_after_its_first_feedback(rng):
    points, labels, table = generate_trials(rng, 12, 70)
    rule = cm.single_criterion_rule(0, 0.5, below=0, above=1)
    is_first = ~pd.DataFrame(points).assign(label=labels).duplicated().to_numpy()
    exception_labels = np.where(is_first & (labels != (points[:, 0] > 0.5)), labels, -1)
    strengths = equations.compute_strengths(exception_labels)
    sums = equations.sum_earlier_similarities(points, exception_labels, 2, 4, [1, 1, 1], strengths)
    by_rule = equations.compute_rule_probabilities(rule, points, 0.2, 2, {})
    expected = (sums + 0.3 * by_rule) / (sums.sum(axis=1, keepdims=True) + 0.3)
    settings = {"rules": [rule], "sensitivity": 4, "criterion": 0.3, "noise": 0.2, "lapse": 0.1}
    assert_allclose(predict_trials(cm.RULEX(**settings), table), 0.9 * expected + 0.05, rtol=1e-10)
    sums = equations.sum_earlier_similarities(
        points, labels, 2, **SIMILARITY, strengths=equations.compute_strengths(labels, 0.1)
    )
    exemplars = {f"exemplar_{name}": value for name, value in SIMILARITY.items()}
    hybrid = cm.Hybrid(**settings, **exemplars, gamma=2, reliance=0.4, background=0.5, decay=0.1)
    expected = 0.6 * expected + 0.4 * equations.apply_choice_rule(sums, 2, 0.5)
    assert_allclose(predict_trials(hybrid, table), 0.9 * expected + 0.05, rtol=1e-10)


@pytest.mark.parametrize("model", [cm.GCM(**SIMILARITY, gamma=2), cm.Prototype(**SIMILARITY)], ids=["gcm", "prototype"])
@pytest.mark.parametrize("stimulus_count", [9, 120])
def test_final_and_leave_one_out_memory(rng, model, stimulus_count):
    points, labels, table = generate_trials(rng, stimulus_count, 150)
    model = replace(model, background=0.3)
    final = model.predict(points, points[labels >= 0], labels[labels >= 0]).probabilities
    assert_allclose(predict_trials(model, table, memory="final"), final, rtol=1e-10)
    others = [(points != point).any(axis=1) & (labels >= 0) for point in points]
    expected = [
        model.predict([x], points[rows], labels[rows]).probabilities[0] for x, rows in zip(points, others, strict=True)
    ]
    result = cm.fit(replace(model, lapse=cm.Free(0, 1e-13)), table, memory="leave-one-out", **OPTIONS)
    assert_allclose(result.predictions[["predicted_A", "predicted_B"]], expected, rtol=1e-10)
    assert result.table.nll[0] == pytest.approx(result.fits[0].compute_nll(), rel=1e-10)


FREE = {name: cm.Free() for name in ("bias", "background", "lapse")}
COMPILED_MODELS = [
    cm.GCM(**FREE),
    cm.GCM(**FREE, decay=cm.Free()),
    cm.GCM(**FREE, decay=cm.Free(), decay_function="power", metric="euclidean"),
    cm.GCM(**FREE, metric="euclidean", sensitivity=cm.Free(0, 99)),
    cm.GCM(gradient="gaussian", sensitivity=cm.Free(0, 99)),
    cm.Prototype(**FREE, gamma=cm.Free()),
    cm.Prototype(**FREE, metric="euclidean", sensitivity=cm.Free(0, 99)),
    cm.EBRW(background=cm.Free(), lapse=cm.Free(), decay=cm.Free()),
    cm.Recognition(lapse=cm.Free(), decay=cm.Free()),
    cm.Recognition(),
    *(
        kind(lapse=cm.Free())
        for kind in (cm.UnidimensionalBound, cm.ConjunctiveBound, cm.LinearBound, cm.QuadraticBound)
    ),
]


@LAYOUTS
@pytest.mark.parametrize("is_sequential", [True, False])
@pytest.mark.parametrize("model", COMPILED_MODELS, ids=lambda model: type(model).__name__)
def test_compiled_derivatives_equal_finite_differences(rng, model, is_sequential, stimulus_count, trial_count):
    category_count = 3 if isinstance(model, cm.GCM | cm.Prototype) and stimulus_count < 10 else 2
    items, labels = rng.random((stimulus_count, 3)), np.arange(stimulus_count) % category_count
    if is_sequential:
        design = TrialSequences(items, labels, rng.integers(stimulus_count, size=trial_count), first_trial=1)
    else:
        design = cm.Design(items, items, labels)
        model = replace(model, decay=None) if hasattr(model, "decay") else model
    counts = rng.multinomial(1 if is_sequential else 5, [1 / category_count] * category_count, design.event_count)
    problem = build_problem(model, [(design, cm.Likelihood(counts))])
    reparameterization = problem.reparameterization
    space, surface = reparameterization.space, problem.create_evaluator()
    assert problem.analytic_likelihoods
    values = space.to_values(0.5 * space.generate_starts(1, 0) + 0.5 * space.generate_starts(3, 0)[2:])
    values[:, space.choices] = 1
    loss, gradient, information = (
        array[0] for array in compute_loss_derivatives(surface, values, np.zeros(1, np.intp))
    )
    steps = np.diag(1e-5 * (np.abs(values[0]) + 1e-3))
    steps[space.choices] = 0
    centre, higher, lower = (
        problem.compute_predictions(reparameterization.to_predictor_values(x), np.zeros(len(x), np.intp))
        for x in (values, values + steps, values - steps)
    )
    derivatives = (higher - lower) / (2 * np.maximum(steps.sum(axis=1, keepdims=True), 1e-300))
    assert loss == pytest.approx(-counts.ravel() @ np.log(centre[0]), rel=1e-10)
    assert_allclose(gradient, -derivatives @ (counts.ravel() / centre[0]), rtol=1e-6, atol=1e-6)
    expected = derivatives * (counts.sum(axis=1).repeat(category_count) / centre[0]) @ derivatives.T
    assert_allclose(information, expected, rtol=1e-5, atol=1e-6)


def create_fixed_structure_model(name, rng, points):
    """Return the model at random values, with everything fixed that it would otherwise take from all the trials."""
    stimuli, rule = np.unique(points, axis=0), cm.single_criterion_rule(0, 0.5, below=0, above=1)
    structure = {
        "gcm-subgroups": {"optimal_group": None},
        "gcm-augmented": {"inferred": stimuli[:3]},
        "mixed": {"dimension_ranges": 1},
        "rulex": {"rules": [rule]},
        "hybrid": {"rules": [rule]},
        "rulex-deterministic": {"rule": cm.single_criterion_rule(0, 0.5, 0, 1)},
        "alcove": {"nodes": stimuli},
        "atrium": {"nodes": stimuli, "rule_dimension": 0, "boundary": 0.5},
        "covis": {"units": stimuli, "rules": [[0, 0.5, 1, 0.5], [1, 0.5, -1, 0.5]]},
    }.get(name, {})
    structure |= (
        {"decay": 0.1} if "decay_function" in REGISTRY[name].__dataclass_fields__ and rng.random() < 0.5 else {}
    )
    model = REGISTRY[name](**structure).configure_for_fit("individual", "training")
    labels = np.arange(len(stimuli)) % 2
    is_learner = model.capabilities.is_learner
    design = cm.Training(stimuli, labels, [cm.Blocks(1)]) if is_learner else TrialSequences(stimuli, labels, [0, 1])
    reparameterization = model.create_reparameterization(model.on(design))
    values = reparameterization.to_model_values(
        reparameterization.space.to_values(reparameterization.space.generate_starts(2, int(rng.integers(2**31)))[1:])
    )
    fixed = {
        key: value[0]
        for key, value in values.items()
        if value.size and key in reparameterization.predictor.model.get_declarations()
    }
    return replace(model, **fixed | {key: min(fixed[key], 0.1) for key in fixed if key.endswith("_rate")})


@pytest.mark.parametrize("name", REGISTRY)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32), trial=st.integers(0, 59))
def test_later_labels_and_responses_do_not_change_a_prediction(name, seed, trial):
    rng = np.random.default_rng(seed)
    points, _, table = generate_trials(rng, 12, 60, binary=name == "rulex-binary")
    # Every stimulus is taught at the end under both labels, so that the sets of items and of levels stay the same.
    closing = pd.concat([table.drop_duplicates(DIMS).assign(label=label) for label in "AB"])
    names = np.array(["old", "new"] if name == "recognition" else ["A", "B"])
    model, predictions = create_fixed_structure_model(name, rng, points), []
    for is_changed in (False, True):
        if is_changed:
            table.loc[trial:, "label"] = rng.choice(np.array(["A", "B", None]), 60 - trial)
        trials = pd.concat([table, closing], ignore_index=True)
        trials["response"] = names[rng.integers(2, size=len(trials))]
        if (
            REGISTRY[name].capabilities.mixture_weight_parameter
        ):  # a mixture's fit reports predictions under the participant's posterior
            predictions.append(predict_trials(model, trials))
        else:
            result = cm.fit(model, trials, participant="file", learners=64, dimension_scaling="none", **OPTIONS)
            predictions.append(result.predictions.filter(like="predicted_").to_numpy())
    assert_allclose(predictions[1][: trial + 1], predictions[0][: trial + 1], rtol=1e-10, atol=1e-14)
    # The first has its rule given here. The second's votes stay the same unless another prototype becomes the nearest.
    uses_feedback = model.capabilities.has_memory and name not in ("rulex-deterministic", "prototype-additive")
    assert not uses_feedback or trial > 40 or not np.allclose(*predictions, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("name", REGISTRY)
def test_fit_to_block_1_does_not_depend_on_later_blocks(name, rng):
    is_binary = name == "rulex-binary"
    first, later = (generate_trials(rng, 10, 40, binary=is_binary)[2] for _ in range(2))
    later[DIMS] *= 1 if is_binary else 2  # other stimuli, with other ranges
    table = pd.concat([first, later], ignore_index=True)
    if name == "recognition":
        table["response"] = table.response.map({"A": "old", "B": "new"})
    model = f"{name}:max_rules=1000" if name in ("rulex", "hybrid") else name
    options = {"block_size": 40, "starts": 4, "learners": 16, "dimension_scaling": "range", **OPTIONS}
    alone, together = (
        cm.fit(model, table[:40], **options).table,
        cm.fit(model, table, where={"block": 1}, **options).table,
    )
    assert alone.nll.notna().all()
    pd.testing.assert_frame_equal(alone.drop(columns="block"), together, rtol=1e-9)


@pytest.mark.parametrize("name", ["gcm", "prototype", "ebrw", "recognition"])
def test_participants_with_different_orders_share_a_batch(trials, name):
    trials = (
        trials.assign(response=trials.response.replace({"A": "old", "B": "new"})) if name == "recognition" else trials
    )
    options = {"dims": ["x", "y"], "category": "label", "response": "response", "by": "participant", "quiet": True}
    result = cm.fit(name, trials, **options)
    assert len(group_into_batches(result.models[name], {fit.group: fit.conditions for fit in result.fits}, "nll")) == 1
    alone = [cm.fit(name, participant, **options).table.nll[0] for _, participant in trials.groupby("participant")]
    assert_allclose(result.table.nll, alone, rtol=1e-9)
    assert_allclose(result.table.nll, [fit.compute_nll() for fit in result.fits], rtol=1e-9)


def test_saved_fit_predicts_the_next_trial(rng, tmp_path):
    table = generate_trials(rng, 10, 60)[2]
    result = cm.fit("gcm:decay=0.1:decay_function=power", table, **OPTIONS)
    result.save(tmp_path / "fit.json")
    probes = table[DIMS].drop_duplicates()
    expected = [
        predict_trials(result.fits[0].fit.model, pd.concat([table, probes[n : n + 1]]))[-1, 0]
        for n in range(len(probes))
    ]
    assert_allclose(cm.load(tmp_path / "fit.json").predict(probes).predicted_A, expected, rtol=1e-10)


@pytest.mark.parametrize(
    "name",
    ["gcm:sensitivity=3:gamma=1:attention=.5,.5:decay=.1", "rulex:weights=1:sensitivity=2:criterion=.3:noise=.4"],
)
def test_simulation_follows_each_participants_own_order(items, name):
    columns = {"dims": ["x", "y"], "category": "label"}
    trials = cm.simulate(name, items, blocks=2, participants=1500, **columns)
    predicted = cm.predict(name, trials, participant="participant", **columns).predicted_A
    bins = pd.DataFrame({"observed": trials.response == "A", "predicted": predicted}).groupby(
        [predicted.round(1), trials.trial > 7]
    )
    means, sizes = bins.mean(), bins.size()
    assert ((means.observed - means.predicted).abs() < 4 * 0.5 / np.sqrt(sizes)).all()


def test_decay_and_final_memory_are_refused_where_they_cannot_apply(trials):
    options = {"dims": ["x", "y"], "category": "label", "response": "response", "by": "participant", "memory": "final"}
    with pytest.raises(cm.InputError, match="decay needs the order of trials"):
        cm.fit("gcm:decay=free", trials, **options)
    with pytest.raises(cm.InputError, match=r"alcove predicts each trial from earlier trials.*where="):
        cm.fit("gcm,alcove", trials, **options)
    assert cm.fit("gcm,alcove", trials, where={"phase": "test"}, starts=2, **options).table.nll.notna().all()
