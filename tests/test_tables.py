"""How a fit interprets a table: memory, response forms, groups and shared parameters."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp

import catmodels as cm
from calibration import equations
from tests.conftest import POOLED_TRIALS, TRIALS

FIXED_GCM = cm.GCM(sensitivity=2, gamma=1.5, attention=[0.6, 0.4], background=0.3, lapse=0.05)
FIXED_ALCOVE = cm.ALCOVE(sensitivity=2, phi=2, learning_rate=0.2, attention_rate=0.05, lapse=0.05)


def compute_trial_losses(rows, sensitivity=2, gamma=1.5, attention=(0.6, 0.4), background=0.3, lapse=0.05):
    """Return -ln P(response) on each of one participant's trials. The defaults are those of FIXED_GCM."""
    labels = rows.label.map({"A": 0, "B": 1}).fillna(-1).to_numpy(int)
    strengths = equations.compute_strengths(labels)
    sums = equations.sum_earlier_similarities(rows[["x", "y"]], labels, 2, sensitivity, attention, strengths)
    probabilities = equations.apply_choice_rule(sums, gamma, background, lapse=lapse)
    return -np.log(probabilities[np.arange(len(rows)), 1 * (rows.response == "B")])


@pytest.fixture
def unbalanced_trials(trials, rng):
    """Unequal frequencies, and a tenth of the labels reversed."""
    table = trials.sample(frac=0.8, random_state=1).sort_index().reset_index(drop=True)
    return table.assign(label=table.label.mask(rng.random(len(table)) < 0.1, table.label.map({"A": "B", "B": "A"})))


def test_sequential_memory_holds_exactly_the_earlier_trials(unbalanced_trials):
    table = cm.fit(FIXED_GCM, unbalanced_trials, by=["participant", "block"], block_size=20, **TRIALS).table
    for row in table.itertuples():
        presented = unbalanced_trials[unbalanced_trials.participant == row.participant].head(20 * row.block)
        assert row.nll == pytest.approx(compute_trial_losses(presented)[20 * (row.block - 1) :].sum())


@pytest.mark.parametrize("model", ["gcm", "prototype", "gcm:metric=euclidean:bias=free"])
def test_batch_of_different_memories_equals_separate_fits(unbalanced_trials, model):
    joint_result = cm.fit(model, unbalanced_trials, by="participant", **TRIALS)
    for row in joint_result.table.itertuples():
        separate_result = cm.fit(model, unbalanced_trials[unbalanced_trials.participant == row.participant], **TRIALS)
        assert row.nll == pytest.approx(separate_result.table.nll[0], abs=1e-6)
    rows = joint_result.predictions
    response_probabilities = np.where(rows.observed_A == 1, rows.predicted_A, rows.predicted_B)
    assert -np.log(response_probabilities).sum() == pytest.approx(joint_result.table.nll.sum())


def test_trials_counts_proportions_and_a_second_table_agree(trials, items):
    test = trials[trials.phase == "test"]
    counts = items.merge(pd.crosstab([test.x, test.y], test.response).reset_index())
    columns = {"dims": ["x", "y"], "category": "label"}
    fits = [
        # Pooled counts have no lapse rate by default.
        cm.fit("gcm:lapse=0", trials, where={"phase": "test"}, **POOLED_TRIALS),
        cm.fit("gcm:lapse=0", trials, where={"trial": (43, None)}, **POOLED_TRIALS),
        cm.fit("gcm", counts, counts={"B": "B", "A": "A"}, **columns),
        cm.fit(
            "gcm",
            counts.assign(probabilities=(counts.B / 12).round(2)),
            proportion={"B": "probabilities"},
            n=12,
            **columns,
        ),
        cm.fit("gcm", counts[["item", "A", "B"]], counts={"A": "A", "B": "B"}, stimuli=items, on="item", **columns),
    ]
    assert_allclose([fit.table.nll[0] for fit in fits], fits[0].table.nll[0], rtol=1e-8)
    assert {fit.table.n[0] for fit in fits} == {len(test)}


def test_accuracy_likelihood_is_binomial_in_the_correct_category():
    table = pd.DataFrame({"x": [0, 1, 3], "label": list("ABC"), "correct": [0.8, 0.6, 0.9]})
    fit = cm.fit(cm.GCM(sensitivity=1, gamma=1), table, dims="x", category="label", accuracy="correct", n=10)
    probabilities = 1 / np.exp(-np.abs(table.x.to_numpy() - table.x.to_numpy()[:, None])).sum(axis=1)
    assert fit.table.nll[0] == pytest.approx(
        -10 * (table.correct @ np.log(probabilities) + (1 - table.correct) @ np.log(1 - probabilities))
    )


def test_order_comes_from_the_trial_column(trials):
    options = {"by": "participant", **TRIALS}
    shuffled = cm.fit(FIXED_ALCOVE, trials.sample(frac=1, random_state=0), trial="trial", **options)
    assert_allclose(shuffled.table.nll, cm.fit(FIXED_ALCOVE, trials, **options).table.nll)
    with pytest.raises(cm.InputError, match=r"occurs twice.*participant="):
        cm.fit(FIXED_GCM, trials, trial="trial", **TRIALS)


def test_learner_is_trained_on_unscored_and_unanswered_trials(trials, caplog):
    participant = trials[trials.participant == 1].copy()
    participant.loc[[3, 30], "response"] = [None, "107"]
    fit = cm.fit(FIXED_ALCOVE, participant, where={"trial": (21, 60)}, **TRIALS)
    labels = participant.label.map({"A": 0, "B": 1}).to_numpy(float)
    probabilities = FIXED_ALCOVE.learn(participant[["x", "y"]], labels, [np.arange(len(participant))]).probabilities[0]
    scored = np.setdiff1d(np.arange(20, 60), [30])
    assert fit.table.nll[0] == pytest.approx(
        -np.log(probabilities[scored, 1 * (participant.response == "B").to_numpy()[scored]]).sum()
    )
    assert fit.table.loc[0, ["n", "left_out"]].tolist() == [39, 1]
    assert "Left out 1 of 40 responses: 107 (1)" in caplog.text


def test_mixture_likelihood_assigns_one_rule_to_each_participant(trials, grid):
    model = cm.RULEX(sensitivity=2, criterion=0.3, noise=0.4, weights=1, lapse=0.05)
    test = trials[trials.phase == "test"]
    stimuli = (test.x - 1 + 4 * (test.y - 1)).astype(int)
    by_rule = np.log(model.on(grid).predict().type_probabilities)[:, stimuli, 1 * (test.response == "B")]
    expected_losses = [
        np.log(7) - logsumexp(by_rule[:, test.participant == number].sum(axis=1)) for number in range(1, 5)
    ]
    separate_result = cm.fit(model, trials, by="participant", where={"phase": "test"}, **TRIALS)
    assert_allclose(separate_result.table.nll, expected_losses)
    assert_allclose(separate_result.strategies.groupby("participant").posterior.sum(), 1)
    joint_result = cm.fit(model, trials, participant="participant", where={"phase": "test"}, **TRIALS)
    assert joint_result.table.nll[0] == pytest.approx(sum(expected_losses))


def test_rule_weights_are_recovered_from_several_participants(items):
    model = cm.RULEX(sensitivity=2, criterion=0.3, noise=0.2, weights=[6, 3, 0, 0, 1, 0, 0])
    participants = cm.simulate(model, items, dims=["x", "y"], category="label", repeats=4, participants=300)
    # RULEX applies its rule from trial 1, which is rejected as missing training unless the memory is stated.
    fit = cm.fit("rulex", participants, memory="sequential", starts=4, **POOLED_TRIALS).table
    assert_allclose(fit.filter(like="weights").iloc[0], model.weights, atol=0.08)


@pytest.mark.parametrize("model", ["alcove", "rulex"])
def test_several_participants_without_grouping_are_rejected(trials, model):
    with pytest.raises(cm.InputError, match=r'one participant at a time.*by="participant"'):
        cm.fit(model, trials, **TRIALS)


def test_memory_of_a_selected_participant_excludes_other_participants(unbalanced_trials):
    participant = unbalanced_trials[unbalanced_trials.participant == 3]
    assert cm.fit(FIXED_GCM, unbalanced_trials, where={"participant": 3}, **TRIALS).table.nll[0] == pytest.approx(
        compute_trial_losses(participant).sum()
    )


def test_named_features_have_a_distance_of_zero_or_one(rng):
    table = pd.DataFrame(
        {"color": rng.choice(["red", "green", "blue"], 60), "shape": rng.choice(["round", "flat"], 60)}
    )
    table = table.assign(label=np.where(table.color == "red", "A", "B"), response=rng.choice(["A", "B"], 60))
    features = table[["color", "shape"]].to_numpy()
    similarities = np.tril(np.exp(-2 * (features[:, None] != features) @ [0.6, 0.4]), -1)
    sums = similarities @ pd.get_dummies(table.label).to_numpy()
    probabilities = equations.apply_choice_rule(sums, gamma=1.5, background=0.3, lapse=0.05)
    expected = -np.log(probabilities[np.arange(60), 1 * (table.response == "B")]).sum()
    options = {**TRIALS, "dims": ["color", "shape"]}
    assert cm.fit(FIXED_GCM, table, **options).table.nll[0] == pytest.approx(expected)
    assert cm.fit("gcm", table, **options).table.k[0] == 5  # one attention weight, not one for expected_losses level


def test_map_converts_named_levels_to_coordinates(trials):
    size_names = {1: "tiny", 2: "small", 3: "big", 4: "huge"}
    named = trials.assign(x=trials.x.map(size_names))
    fit = cm.fit(FIXED_GCM, named, map={word: size for size, word in size_names.items()}, **POOLED_TRIALS)
    expected = sum(compute_trial_losses(participant).sum() for _, participant in trials.groupby("participant"))
    assert fit.table.nll[0] == pytest.approx(expected)


@pytest.mark.parametrize("model", ["gcm", "prototype", "gcm:gamma=1:metric=euclidean", "linear", "unidimensional"])
def test_units_do_not_change_the_likelihood(trials, model):
    original, rescaled = (
        cm.fit(model, table, by="participant", **TRIALS) for table in (trials, trials.assign(x=trials.x * 380 + 9))
    )
    assert_allclose(rescaled.table.nll, original.table.nll, atol=1e-5)


@pytest.fixture
def noisy_trials(rng):
    """40 participants of 30 trials, whose accuracy ranges from chance to perfect."""
    table = pd.DataFrame(rng.integers(0, 5, (1200, 2)), columns=["x", "y"]).assign(participant=np.arange(1200) // 30)
    table["label"] = np.where(table.x > table.y, "A", "B")
    table["response"] = np.where(rng.random(1200) < table.participant / 39, table.label, rng.choice(["A", "B"], 1200))
    return table


@pytest.mark.parametrize("memory", ["sequential", "final"])
def test_no_model_fits_worse_than_one_nested_in_it(noisy_trials, memory):
    pairs = [
        ("gcm:gamma=1", "gcm"),
        ("gcm", "gcm:bias=free"),
        ("guess", "unidimensional"),
        ("unidimensional", "conjunctive"),
        ("unidimensional", "linear"),
        ("linear", "quadratic"),
    ]
    fits = cm.fit(sorted(set(np.ravel(pairs))), noisy_trials, by="participant", memory=memory, starts=2, **TRIALS).table
    nll = fits.pivot(index="participant", columns="model", values="nll")
    for nested, full in pairs:
        assert (nll[full] <= nll[nested] + 1e-4).all(), (nested, full)


def test_search_finds_optima_at_a_background_of_zero(noisy_trials):
    models = {"fixed": "gcm:background=0", "free": "gcm"}
    fits = cm.fit(models, noisy_trials, by="participant", memory="sequential", **TRIALS).table
    nll = fits.pivot(index="participant", columns="model", values="nll")
    assert (nll.free - nll.fixed).max() <= 1e-4


def test_shared_parameter_is_the_joint_optimum(trials):
    model = cm.GCM(gamma=1, background=0.3, lapse=0.05)
    table = cm.fit(model, trials, by="participant", share="attention", **TRIALS).table
    participants = [participant for _, participant in trials.groupby("participant")]

    def compute_joint_loss(values):
        *sensitivities, weight = values
        pairs = zip(participants, sensitivities, strict=True)
        return sum(
            compute_trial_losses(rows, sensitivity, 1, [weight, 1 - weight]).sum() for rows, sensitivity in pairs
        )

    best = minimize(compute_joint_loss, [2, 2, 2, 2, 0.5], bounds=[(0, 50)] * 4 + [(0, 1)])
    assert table.nll.sum() == pytest.approx(best.fun, abs=1e-4)
    assert_allclose(table.attention_x, best.x[4], atol=2e-3)
    assert table.k.tolist() == [1.25] * 4
    assert table.bic.sum() == pytest.approx(2 * table.nll.sum() + np.log(table.n).sum() + np.log(len(trials)))
    fully_shared = cm.fit(model, trials, by="participant", share="all", **TRIALS).table
    assert fully_shared.nll.sum() == pytest.approx(
        cm.fit(model, trials, participant="participant", **TRIALS).table.nll[0]
    )


def test_tied_models_and_weight_normalization(trials):
    result = cm.fit({"a": "gcm", "b": cm.GCM(), "c": "guess"}, trials, by="participant", **TRIALS)
    assert result.table.best.tolist() == ["tie", "tie", ""] * 4
    assert_allclose(result.table.groupby("participant")[["aic_weight", "bic_weight"]].sum(), 1)
    assert result.summary.tied.tolist() == [4, 4, 0]


def test_failed_groups_report_their_problem_and_other_groups_are_fitted(trials):
    table = trials[(trials.participant != 1) | (trials.phase == "training")].copy()
    table.loc[table.participant == 2, "response"] = None
    table.loc[(table.participant == 3) & (table.label == "A"), "label"] = None
    fits = cm.fit("gcm", table, by="participant", where={"phase": "test"}, quiet=True, **TRIALS).table
    problems = ["None of its rows meets where=.", "There are no responses.", "Memory holds no exemplar of A.", ""]
    assert fits.problem.tolist() == problems
    assert fits.nll.notna().tolist() == fits.converged.tolist() == [False, False, False, True]


def test_conditions_may_have_their_own_categories(trials):
    renamed = trials.copy()
    renamed.loc[trials.participant > 2, ["label", "response"]] += "2"
    assert_allclose(*(cm.fit(FIXED_GCM, table, by="participant", **TRIALS).table.nll for table in (renamed, trials)))


def test_least_squares_reports_no_information_criterion(trials):
    options = {"memory": "final", **TRIALS}
    result = cm.fit("gcm", trials, objective="sse", **options)
    cells = result.predictions.groupby(["x", "y"])[["observed_A", "predicted_A"]].mean()
    assert result.table.sse[0] == pytest.approx(((cells.observed_A - cells.predicted_A) ** 2).sum())
    assert result.table.nll[0] > cm.fit("gcm:lapse=0", trials, **options).table.nll[0]
    assert result.table.aic.isna().all()


def test_learner_fitted_to_counts_requires_design_and_blocks(items):
    columns = {"dims": ["x", "y"], "category": "label"}
    probabilities = cm.predict(replace(FIXED_ALCOVE, lapse=0), items, blocks=8, learners=2000, **columns).predicted_A
    table = items.assign(probabilities=probabilities).drop(columns="label")
    with pytest.raises(cm.InputError, match=r"design=.*blocks="):
        cm.fit(
            FIXED_ALCOVE,
            items.assign(probabilities=probabilities),
            proportion={"A": "probabilities"},
            n=1000,
            **columns,
        )
    model = cm.ALCOVE(sensitivity=2, learning_rate=0.2, attention_rate=0.05)
    fit = cm.fit(model, table, proportion={"A": "probabilities"}, n=1000, design=items.dropna(), blocks=8, **columns)
    assert fit.table.phi[0] == pytest.approx(2, abs=0.1)


def test_conflicting_labels_outside_where_require_train_where(items):
    two_tasks = pd.concat([items.assign(task=1), items.assign(task=2, label=items.label.map({"A": "B", "B": "A"}))])
    with pytest.raises(cm.InputError, match=r"other labels.*train_where="):
        cm.fit(
            "gcm",
            two_tasks.assign(probabilities=0.5),
            dims=["x", "y"],
            category="label",
            proportion={"A": "probabilities"},
            n=8,
            where={"task": 1},
        )


def test_model_list_accepts_a_comma_separated_vector(trials):
    table = cm.fit("gcm:attention=.7,.3,prototype", trials, **POOLED_TRIALS).table
    assert list(table.model) == ["gcm:attention=.7,.3", "prototype"] and table.attention_y[0] == 0.3


def test_full_width_letters_are_the_same_labels(trials):
    typed = trials.assign(response=trials.response.replace("A", "\N{FULLWIDTH LATIN CAPITAL LETTER A}"))
    assert cm.fit("gcm", typed, **POOLED_TRIALS).table.equals(cm.fit("gcm", trials, **POOLED_TRIALS).table)


def test_final_summary_rows_are_skipped_with_a_note(items, tmp_path):
    counts = items.assign(a=items.x, b=items.y)
    (tmp_path / "counts.csv").write_text(counts.to_csv(index=False) + "Total:,40,40,,40,40\nMEAN,2.5,2.5,,2.5,2.5\n")
    columns = {"dims": ["x", "y"], "category": "label", "counts": {"A": "a", "B": "b"}}
    result = cm.fit("gcm", tmp_path / "counts.csv", **columns)
    assert result.table.equals(cm.fit("gcm", counts, **columns).table)
    with_missing_item = pd.read_csv(tmp_path / "counts.csv", dtype={"item": "string"}).replace({"item": {"3": pd.NA}})
    assert cm.fit("gcm", with_missing_item, **columns).table.equals(result.table)
    assert "row 19: skipped MEAN" in result.notes[0] and "row 18: skipped Total" in result.notes[1]
