"""Under default settings, data from plain NumPy with a known truth lead to that truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import catmodels as cm
from calibration import equations
from tests.conftest import TRIALS, get_shared_path

PATTERNS = "0001 0101 0100 0010 1000 0011 1001 1110 1111 0110 0111 0000 1101 1010 1100 1011"
ITEMS = np.array([[int(bit) for bit in item] for item in PATTERNS.split()])  # the 5-4 structure; 7 are transfer items
LABELS, ATTENTION = np.array([0] * 5 + [1] * 4), np.array([0.4, 0.1, 0.3, 0.2])
FEATURES = {"dims": ["d1", "d2", "d3", "d4"], "category": "label", "quiet": True}
PLANE = {"dims": ["x", "y"], "response": "key", "by": "participant", "quiet": True}


def simulate_gcm_learner(rng, points, labels, sensitivity, attention):
    sums = equations.sum_earlier_similarities(
        points, labels, 2, sensitivity, attention, equations.compute_strengths(labels)
    )
    chose_b = rng.random(len(points)) < equations.apply_choice_rule(sums)[:, 1]
    return pd.DataFrame(points, columns=FEATURES["dims"]).assign(
        label=np.where(labels, "B", "A"), response=np.where(chose_b, "B", "A")
    )


def create_count_table(rng, p_b, participant_count, repeat_count):
    b_counts = rng.binomial(repeat_count, p_b, (participant_count, 16)).ravel()
    return pd.DataFrame(np.tile(ITEMS, (participant_count, 1)), columns=FEATURES["dims"]).assign(
        label=([*"AAAAABBBB"] + [None] * 7) * participant_count,
        A=repeat_count - b_counts,
        B=b_counts,
        participant=np.arange(participant_count).repeat(16),
    )


def create_plane_table(rng, points, p_b, participant_count):
    return pd.DataFrame(points, columns=["x", "y"]).assign(
        key=np.where(rng.random(len(points)) < p_b, "B", "A"),
        participant=np.arange(participant_count).repeat(len(points) // participant_count),
    )


def test_gcm_learners_are_not_called_alcove(rng):
    orders = (np.concatenate([rng.permutation(9) for _ in range(16)]) for _ in range(30))
    table = pd.concat(
        simulate_gcm_learner(rng, ITEMS[order], LABELS[order], 10, ATTENTION).assign(participant=participant)
        for participant, order in enumerate(orders)
    )
    fits = cm.fit(
        "gcm:gamma=1,gcm:gamma=1:background=0,alcove",
        table,
        response="response",
        by="participant",
        starts=32,
        **FEATURES,
    ).table
    default, without_background, alcove = fits.bic.to_numpy().reshape(30, 3).T
    assert (alcove < without_background).sum() <= 5
    assert default.sum() < alcove.sum()
    assert (fits.nll[::3].to_numpy() <= fits.nll[1::3].to_numpy() + 1e-6).all()


@pytest.mark.parametrize(("stimulus_count", "repeat_count"), [(32, 1), (33, 1), (100, 1), (50, 2), (25, 4)])
def test_sensitivity_interval_covers_the_truth(rng, stimulus_count, repeat_count):
    participants = []
    for participant in range(20):
        order = np.concatenate([rng.permutation(stimulus_count) for _ in range(repeat_count)])
        points = rng.random((stimulus_count, 4))[order]
        participants.append(
            simulate_gcm_learner(rng, points, 1 * (points @ [1, -1, 1, -1] > 0), 32, [0.25] * 4).assign(
                participant=participant
            )
        )
    result = cm.fit(
        cm.GCM(gamma=1, attention=[0.25] * 4),
        pd.concat(participants),
        response="response",
        participant="participant",
        **FEATURES,
    )
    fit = cm.intervals(result, "profile").table.iloc[0]
    assert 20 < fit.sensitivity_low < 32 < fit.sensitivity_high < 50


def test_continuous_recognition_separates_old_from_new(rng):
    order = rng.permutation(np.arange(200).repeat(2))
    points, labels = rng.random((200, 4))[order], np.zeros(400, int)
    sums = equations.sum_earlier_similarities(points, labels, 1, 40, [0.25] * 4, equations.compute_strengths(labels))[
        :, 0
    ]
    is_old_response = rng.random(400) < sums / (sums + 0.25)
    table = pd.DataFrame(points, columns=FEATURES["dims"]).assign(
        label="studied", response=np.where(is_old_response, "old", "new")
    )
    result = cm.fit(cm.Recognition(attention=[0.25] * 4), table, response="response", **FEATURES)
    means = result.predictions.groupby(pd.Series(order).duplicated())[["observed_old", "predicted_old"]].mean()
    assert_allclose(means.predicted_old, means.observed_old, atol=0.03)
    assert result.table.sensitivity[0] == pytest.approx(40, rel=0.15)


def test_lapses_do_not_make_linear_bounds_quadratic(rng):
    points = rng.normal(50, 15, (100 * 200, 2))
    table = create_plane_table(rng, points, 0.025 + 0.95 * ndtr((points[:, 0] - points[:, 1]) / 2**0.5 / 3), 100)
    fits = cm.fit("linear,quadratic", table, **PLANE).table
    assert (fits.best[1::2] == "yes").sum() <= 5
    assert fits.noise[::2].median() == pytest.approx(3, rel=0.15)


def test_lapses_do_not_make_prototype_users_exemplar_users(rng):
    prototypes = np.array([ITEMS[:5].mean(axis=0), ITEMS[5:9].mean(axis=0)])
    p_b = 0.1 + 0.8 * equations.predict_gcm(ITEMS, prototypes, [0, 1], 20, 1, ATTENTION)[:, 1]
    table = create_count_table(rng, p_b, 60, 15)
    fits = cm.fit("gcm:gamma=1,prototype", table, counts={"A": "A", "B": "B"}, by="participant", **FEATURES).table
    assert (fits.best[::2] == "yes").sum() <= 10  # 32 without a lapse rate


def test_biased_guessers_are_not_called_rule_users(rng):
    table = create_plane_table(rng, rng.normal(50, 15, (100 * 300, 2)), 0.65, 100)
    fits = cm.fit("guess,unidimensional,conjunctive,linear,quadratic", table, **PLANE).table
    assert (fits.best[::5] == "").sum() <= 6


@pytest.mark.parametrize("model", ["gcm", "gcm:gamma=1"])
def test_plateau_does_not_set_the_attention_weights(rng, model):
    table = create_count_table(rng, equations.predict_gcm(ITEMS, ITEMS[:9], LABELS, 10, 1, ATTENTION)[:, 1], 300, 10)
    options = {"counts": {"A": "A", "B": "B"}, **FEATURES}
    fits = cm.fit(model, table, by="participant", **options).table
    weights = fits[[f"attention_d{m}" for m in range(1, 5)]].to_numpy()
    assert (weights.max(axis=1) > 0.8).mean() < 0.05
    on_plateau = fits[fits.at_bound.str.contains("sensitivity")]
    assert len(on_plateau) > 20
    for fit in on_plateau.head(10).itertuples():
        reported = cm.GCM(sensitivity=fit.sensitivity, gamma=fit.gamma, attention=weights[fit.Index], lapse=fit.lapse)
        assert (
            -1e-6
            < cm.fit(reported, table[table.participant == fit.participant], **options).table.nll[0] - fit.nll
            < 0.1 + 1e-6
        )


@pytest.mark.parametrize("model", ["gcm", "prototype:metric=euclidean", "mixed", "ebrw"])
def test_scaled_attention_does_not_depend_on_units(trials, model):
    options = {"participant": "participant", "where": {"phase": "test"}, **TRIALS}
    levels, pixels = (
        cm.intervals(cm.fit(model, table, **options), "profile")
        for table in (trials, trials.assign(x=40 * trials.x, y=0.26 * trials.y))
    )
    names = ["nll", "scaled_attention_x", "scaled_attention_x_low", "scaled_attention_x_high"]
    assert_allclose(pixels.table[names], levels.table[names], atol=0.01)
    assert levels.table.scaled_attention_x[0] == pytest.approx(levels.table.attention_x[0])
    # The weights of mixed have no unit, and the prototype model puts all of its weight on one dimension.
    assert ("scaled_attention" in " ".join(pixels.warning_messages)) == (model in ("gcm", "ebrw"))


def test_conjunctive_bound_does_not_depend_on_units(rng, tmp_path):
    points = rng.uniform(0, 100, (3 * 200, 2))
    table = create_plane_table(rng, points, ndtr((points - 35) / 8).prod(axis=1), 3)
    plain = cm.fit("conjunctive", table, **PLANE)
    for factor in (2.8, 3.3):
        result = cm.fit("conjunctive", table.assign(x=factor * table.x), **PLANE)
        assert_allclose(result.table[["k", "nll", "noise_y"]], plain.table[["k", "nll", "noise_y"]], rtol=1e-4)
        result.save(tmp_path / "fit.json")
        predicted = cm.load(tmp_path / "fit.json").predict(table.assign(x=factor * table.x)[:5]).predicted_A
        assert_allclose(predicted, plain.predict(table[:5]).predicted_A, atol=1e-4)


@pytest.mark.parametrize("model", ["gcm", "prototype", "mixed", "linear", "quadratic", "conjunctive"])
def test_constant_and_duplicated_dimensions_change_nothing(trials, items, model):
    def add_dimensions(table):
        return table.assign(z=3.0, w=5 - 2 * table.x)

    expected = cm.fit(model, trials, by="participant", **TRIALS)
    result = cm.fit(model, add_dimensions(trials), by="participant", **TRIALS | {"dims": ["z", "x", "y", "w"]})
    pd.testing.assert_frame_equal(result.table, expected.table)
    assert result.notes == [f"{note}, and is left out of {model}." for note in ("z is constant", "w duplicates x")]
    assert_allclose(result.predict(add_dimensions(items)).predicted_A, expected.predict(items).predicted_A)


def test_dependent_terms_of_a_bound_do_not_count(rng):
    counts = rng.multinomial(20, [0.5, 0.5], 16)
    assert cm.estimate(cm.QuadraticBound(), cm.Probes(ITEMS), cm.Likelihood(counts)).k == 1 + 4 + 6  # x^2 is x
    fits = [cm.estimate(cm.LinearBound(), cm.Probes(x), cm.Likelihood(counts)) for x in (ITEMS, np.c_[ITEMS, [3] * 16])]
    assert fits[0].k == fits[1].k
    assert_allclose(fits[1].model.coefficients, [*fits[0].model.coefficients, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"lapse", "background"}),
        ({"where": {"phase": "test"}}, {"lapse"}),
        ({"memory": "final"}, {"lapse"}),
        ({"objective": "sse"}, {"background"}),
        ({"response": None, "counts": {"A": "A", "B": "B"}, "participant": "file"}, {"lapse"}),
        ({"response": None, "counts": {"A": "A", "B": "B"}}, set()),
    ],
)
def test_parameters_that_are_free_by_default(trials, options, expected):
    participant = trials[trials.participant == 1].assign(A=1 * (trials.response == "A"), B=1 * (trials.response == "B"))
    fit = cm.fit("gcm:gamma=1", participant, **TRIALS | options).fits[0].fit
    free_names = {bound.name for bound in fit.batch.bound_parameters if bound.is_free}
    assert free_names == {"attention", "sensitivity", *expected}


def test_devraj_learning_curves_and_decay():
    table = cm.read_table(get_shared_path("external/devraj2024/trials.csv"))
    options = {
        "dims": [f"d{m}" for m in range(1, 7)],
        "category": "category",
        "response": "response",
        "by": "participant",
    }
    predictions = cm.fit("gcm", table, **options).predictions
    errors = pd.DataFrame(
        {
            kind: np.where(predictions.category == "A", predictions[f"{kind}_B"], predictions[f"{kind}_A"])
            for kind in ("observed", "predicted")
        }
    )
    trial = predictions.groupby("participant").cumcount()
    assert_allclose(errors.predicted[trial == 0], 0.5)
    by_segment = errors.groupby(trial // 56).mean()
    assert (by_segment.predicted.diff().dropna() < 0).all()
    assert_allclose(by_segment.predicted, by_segment.observed, atol=0.03)
    accuracy = (table.category == table.response)[table.segment >= 10].groupby(table.participant).mean()
    learners = table[table.participant.isin(accuracy.index[accuracy > 0.6])]
    assert learners.participant.nunique() == 41
    published = cm.fit(
        "gcm:lapse=0,gcm:gamma=1:lapse=0,prototype:lapse=0", learners, memory="final", **options
    ).summary.bic
    assert cm.fit("gcm:decay=free", learners, **options).summary.bic[0] < published.min() - 300
