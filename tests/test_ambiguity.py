"""A table that can be read in two ways is an error that names an option, and that option gives the right result."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

import catmodels as cm
from tests.conftest import TRIAL_OPTIONS, TRIALS

MODEL = "gcm:gamma=1"


def compute_nll(table, model=MODEL, **options):
    return cm.fit(model, table, starts=4, quiet=True, **TRIALS | options).table.nll.to_numpy()


@pytest.fixture
def one_participant(trials):
    return trials[trials.participant == 1].drop(columns="participant")


def reverse_labels(table):
    return table.assign(**{name: table[name].map({"A": "B", "B": "A"}) for name in ("label", "response")})


@pytest.mark.parametrize("column", ["participant", "Subject_ID", "person", "id", "Participant Private ID"])
@pytest.mark.parametrize("model", ["gcm", "prototype", "alcove", "rulex"])
def test_participant_column_requires_by_or_participant(trials, model, column):
    table = trials.rename(columns={"participant": column})
    with pytest.raises(cm.InputError, match=f'by="{column}" .*participant="{column}"'):
        compute_nll(table, model)
    assert_allclose(compute_nll(table, model, where={column: 3}), compute_nll(table[table[column] == 3], model))


def test_several_files_require_by_or_participant(trials, tmp_path):
    for number, rows in trials.groupby("participant"):
        rows.drop(columns="participant").to_csv(tmp_path / f"{number}.csv", index=False)
    with pytest.raises(cm.InputError, match=r'by="file" .*participant="file"'):
        compute_nll(tmp_path)
    assert_allclose(compute_nll(tmp_path, by="file"), compute_nll(trials, by="participant"))


def test_run_of_contradictory_labels_is_rejected(one_participant):
    table = pd.concat(
        [one_participant.assign(who="a"), reverse_labels(one_participant).assign(who="b")], ignore_index=True
    )
    with pytest.raises(cm.InputError, match=r"row 90: .*other labels.*participant= or by="):
        compute_nll(table)
    assert_allclose(compute_nll(table, participant="who"), 2 * compute_nll(one_participant), rtol=1e-8)
    assert np.isfinite(compute_nll(table, participant="file")).all()


@pytest.mark.parametrize(("stimulus_count", "repeat_count"), [(2, 200), (16, 20), (100, 2)])
def test_probabilistic_feedback_is_accepted(rng, stimulus_count, repeat_count):
    for _ in range(20):
        order = np.concatenate([rng.permutation(stimulus_count) for _ in range(repeat_count)])
        table = pd.DataFrame(rng.random((stimulus_count, 2))[order], columns=["x", "y"])
        table["label"] = np.where(rng.random(len(order)) < rng.uniform(0.2, 0.8, stimulus_count)[order], "A", "B")
        table["response"] = np.where(rng.random(len(order)) < 0.05, None, rng.choice(["A", "B"], len(order)))
        assert np.isfinite(compute_nll(table, "gcm:sensitivity=1:gamma=1:attention=.5,.5")).all()


def test_models_without_memory_and_equal_final_memories_need_no_participant(trials):
    assert np.isfinite(compute_nll(trials, "linear,guess")).all()
    assert_allclose(compute_nll(trials, memory="final"), compute_nll(trials, memory="final", participant="participant"))
    with pytest.raises(cm.InputError, match='participant="participant"'):
        compute_nll(trials.drop(index=0), memory="final")


@pytest.mark.parametrize("column", ["participant", "who"])
def test_grouping_that_restarts_memory_requires_participant(trials, column):
    table = trials.rename(columns={"participant": column}).assign(session=1 + (trials.trial > 21))
    with pytest.raises(cm.InputError, match=rf'participant="{column}"\. .*participant=\["{column}", "session"\]'):
        compute_nll(table, by=[column, "session"])
    continued = compute_nll(table, by=[column, "session"], participant=column)
    assert_allclose(continued, compute_nll(table.rename(columns={"session": "block"}), by=[column, "block"]))
    nested = table.assign(condition=table[column] % 2)
    assert_allclose(compute_nll(nested, by=[column, "condition"]), compute_nll(nested, by=column))


@pytest.mark.parametrize(
    ("column", "marker_values"), [("phase", ["train", "Test"]), ("stage", ["study", "transfer_2"]), ("is_test", [0, 1])]
)
def test_labeled_test_rows_require_train_where(one_participant, column, marker_values):
    table = one_participant.drop(columns="phase").assign(
        **{column: np.where(one_participant.phase == "test", marker_values[1], marker_values[0])}
    )
    labeled = table.assign(label=table.label.fillna("A"))
    with pytest.raises(cm.InputError, match=rf'as in train_where={{"{column}": "{marker_values[0]}"}}\.'):
        compute_nll(labeled, where={column: marker_values[1]})
    assert_allclose(compute_nll(labeled, train_where={column: marker_values[0]}), compute_nll(table))


@pytest.mark.parametrize("screens", [["choice", "feedback"], ["fixation", "choice"]])
@pytest.mark.parametrize("model", ["gcm:decay=0.1", "alcove"])
def test_feedback_screens_require_train_where(one_participant, model, screens):
    table = one_participant.loc[one_participant.index.repeat(2)].assign(screen=screens * len(one_participant))
    table["response"] = table.response.where(table.screen == "choice")
    with pytest.raises(cm.InputError, match=r"as a feedback screen does.*train_where="):
        compute_nll(table, model, where={"screen": "choice"})
    filters = {"where": {"screen": "choice"}, "train_where": {"screen": "choice"}}
    assert_allclose(compute_nll(table, model, trial="trial", **filters), compute_nll(one_participant, model))


def test_table_without_training_requires_memory_or_design(one_participant, items):
    test = one_participant[one_participant.phase == "test"].drop(columns=["label", "phase"]).merge(items, how="left")
    test["status"] = np.where(test.label.isna(), "new", "old")
    with pytest.raises(cm.InputError, match=r'status=old.*memory="final".*design='):
        compute_nll(test)
    expected = compute_nll(one_participant, where={"phase": "test"})
    assert_allclose(compute_nll(test, memory="final"), expected)
    assert_allclose(compute_nll(test, design=items.dropna()), expected)


def test_accuracy_before_any_feedback_is_rejected(items):
    trained_model = cm.GCM(sensitivity=5, gamma=2, attention=[0.5, 0.5])
    columns = {"dims": ["x", "y"], "category": "label", "participants": 15, "repeats": 3}
    with pytest.raises(cm.InputError, match=r'correct before any feedback.*memory="final".*design='):
        compute_nll(cm.simulate(trained_model, items, memory="final", **columns), by="participant")
    assert np.isfinite(compute_nll(cm.simulate(trained_model, items, **columns), by="participant")).all()


def test_frequent_label_with_rare_response_is_rejected(trials):
    table = trials.assign(label=trials.label.fillna("0"), response=trials.response.mask(trials.index == 5, "0"))
    with pytest.raises(cm.InputError, match=r'Only 1 of the responses is 0.*map={"0": ""} .*categories='):
        compute_nll(table, by="participant")
    expected = compute_nll(trials.assign(response=trials.response.mask(trials.index == 5)), by="participant")
    assert_allclose(compute_nll(table, by="participant", map={"0": ""}), expected)


@pytest.mark.parametrize(
    ("labels", "responses"), [("12", "01"), ("01", "12"), ("AB", "fj"), ("AB", "jf"), ("12", "10")]
)
def test_suggested_response_map_gives_the_clean_fit(cli, trials, labels, responses):
    trials.to_csv("clean.csv", index=False)
    codes = {"label": dict(zip("AB", labels, strict=True)), "response": dict(zip("AB", responses, strict=True))}
    trials.replace(codes).to_csv("coded.csv", index=False)
    command = f"fit {MODEL} {{}}.csv {TRIAL_OPTIONS} --by participant --format csv"
    advice = re.search(r"as in (--map \S+)", cli(command.format("coded"), status=2)[1])[1]
    advised_output, _ = cli(f"{command.format('coded')} {advice}")
    expected_output, _ = cli(command.format("clean"))
    assert advised_output.splitlines()[1:] == expected_output.splitlines()[1:]

    coded = trials.replace(codes)
    with pytest.raises(cm.InputError, match="as in map=") as error:
        compute_nll(coded, by="participant")
    value_map = ast.literal_eval(re.search(r"as in map=({.*?})", str(error.value))[1])
    assert_allclose(compute_nll(coded, by="participant", map=value_map), compute_nll(trials, by="participant"))


def test_unequal_ranges_require_dimension_scaling(one_participant):
    stretched = one_participant.assign(x=3.5 * one_participant.x)
    assert_allclose(compute_nll(stretched), compute_nll(one_participant))
    with pytest.raises(cm.InputError, match=r'x spans 10.5 and y 3, but rulex .*dimension_scaling="range"'):
        compute_nll(stretched, "gcm,rulex")
    assert_allclose(
        compute_nll(stretched, "rulex", dimension_scaling="range"), compute_nll(one_participant, "rulex"), rtol=1e-7
    )
    assert np.isfinite(compute_nll(stretched, "rulex", dimension_scaling="none")).all()


def test_scaled_fit_predicts_in_the_users_units(one_participant, items, tmp_path):
    result = cm.fit(
        "alcove", one_participant.assign(x=40 * one_participant.x), dimension_scaling="range", starts=4, **TRIALS
    )
    result.save(tmp_path / "fit.json")
    predicted = cm.load(tmp_path / "fit.json").predict(items.assign(x=40 * items.x))
    assert_allclose(predicted.predicted_A, result.predictions.predicted_A[-16:])


@pytest.mark.parametrize(("pattern", "option"), [("{}{}", "code"), ("img/{}{}.png", "code"), ("{}-{}.jpg", "code=-")])
def test_feature_codes_require_split_column(one_participant, items, pattern, option, tmp_path):
    def encode_stimuli(table):
        return table.assign(
            code=[pattern.format(int(x) - 1, int(y) - 1) for x, y in zip(table.x, table.y, strict=True)]
        )

    with pytest.raises(cm.InputError, match='split_column="code"'):
        compute_nll(encode_stimuli(one_participant), dims="code")
    result, expected = (
        cm.fit(MODEL, encode_stimuli(one_participant), **TRIALS | options)
        for options in ({"dims": "code", "split_column": option}, {})
    )
    assert_allclose(result.table.nll, expected.table.nll)
    assert_allclose(result.predict(encode_stimuli(items)).predicted_A, expected.predict(items).predicted_A, atol=1e-6)


def test_principal_axes_require_the_axes_option(rng):
    points = cm.mds(squareform(pdist(rng.random((20, 2)))), kind="distance", starts=1).coordinates
    table = pd.DataFrame(points, columns=["x", "y"]).assign(label=["A", "B"] * 10, response=rng.choice(["A", "B"], 20))
    with pytest.raises(cm.InputError, match=r'principal axes.*mds with target=.*axes="meaningful"'):
        compute_nll(table)
    assert np.isfinite(compute_nll(table, axes="meaningful")).all()
    assert np.isfinite(compute_nll(table, "gcm:metric=euclidean:attention=.5,.5,linear")).all()
    grid = pd.DataFrame([(x, y) for x in (-3, -1, 1, 3) for y in (-2, -1, 0, 1, 2)], columns=["x", "y"])
    assert np.isfinite(compute_nll(table.assign(**grid))).all()


def test_map_acts_on_any_column_that_it_names(one_participant, rng):
    clean = one_participant.assign(rt=rng.uniform(0.4, 1, len(one_participant)).round(3)).reset_index(drop=True)
    coded = clean.assign(rt=clean.rt.mask(clean.index < 3, -999), x=clean.x.replace(4, 7), phase=clean.phase.str[:2])
    value_map = {"rt:-999": "", "X:7": 4, "phase:te": "test"}
    result = cm.fit("ebrw", coded, rt="rt", map=value_map, where={"phase": "test"}, starts=2, **TRIALS)
    expected = cm.fit(
        "ebrw", clean.assign(rt=clean.rt.mask(clean.index < 3)), rt="rt", where={"phase": "test"}, starts=2, **TRIALS
    )
    pd.testing.assert_frame_equal(result.table, expected.table)


@pytest.mark.parametrize("entry", ["C", "x:9", "1", "trial:1", "rt:999"])
def test_map_entry_without_effect_is_rejected(one_participant, entry):
    with pytest.raises(cm.InputError, match=f'map={{"{entry}": "2"}} has no effect'):
        compute_nll(one_participant, map={entry: 2})


@pytest.mark.parametrize("form", [{"accuracy": "correct"}, {"accuracy": "correct", "n": 1}, {"error": "wrong"}])
def test_accuracy_on_two_categories_is_a_response(one_participant, form, tmp_path):
    training = one_participant[one_participant.phase == "training"]
    is_correct = training.label == training.response
    training.drop(columns="response").assign(correct=1 * is_correct, wrong=~is_correct).to_csv(tmp_path / "a.csv")
    models = "gcm,linear,alcove"
    options = {"starts": 4, "block_size": 21}
    result = cm.fit(models, tmp_path / "a.csv", dims=["x", "y"], category="label", **form, **options)
    pd.testing.assert_frame_equal(result.table, cm.fit(models, training, **TRIALS, **options).table)


def test_accuracy_on_three_categories_is_sequential(rng):
    table = pd.DataFrame(
        {"x": rng.random(40), "label": rng.choice(list("ABC"), 40), "correct": rng.integers(2, size=40)}
    )
    model = cm.GCM(sensitivity=5, gamma=1, background=0.2, lapse=0)
    columns = {"dims": "x", "category": "label"}
    predicted = cm.predict(model, table, memory="sequential", **columns)
    correct_probabilities = np.array([predicted.loc[row, f"predicted_{label}"] for row, label in table.label.items()])
    expected = -np.log(np.where(table.correct, correct_probabilities, 1 - correct_probabilities)).sum()
    assert cm.fit(model, table, accuracy="correct", **columns).table.nll[0] == pytest.approx(expected)


def test_summary_is_printed_reported_and_saved(cli, trials):
    table = trials.assign(response=trials.response.mask(trials.participant == 2, reverse_labels(trials).label))
    table.to_csv("trials.csv", index=False)
    printed = cli(f"fit {MODEL} trials.csv {TRIAL_OPTIONS} --by participant --out fits")[1]
    summary = str(cm.load("fits").data_summary)
    assert printed.startswith(summary)
    assert summary.splitlines() == [
        "Participants: 4 (by participant). Trials scored: 312. Trials with feedback: 168.",
        "Categories: A, B. Dimensions: x, y.",
        "Memory: sequential (each trial is predicted from the feedback on earlier trials).",
        "Significantly below chance: participant 2 (0% correct). Check that the responses are not reversed.",
    ]
    assert summary in Path("fits/report.html").read_text(encoding="utf-8")


def test_decreasing_trial_numbers_require_trial_or_memory(one_participant):
    shuffled = one_participant.sort_values(["x", "y"])
    with pytest.raises(cm.InputError, match=r'trial decreases.*trial="trial".*memory="sequential"'):
        compute_nll(shuffled)
    assert_allclose(compute_nll(shuffled, trial="trial"), compute_nll(one_participant))
    assert_allclose(compute_nll(shuffled, memory="sequential"), compute_nll(shuffled.drop(columns="trial")))
    assert_allclose(compute_nll(one_participant.assign(trial=one_participant.trial % 7)), compute_nll(one_participant))


def test_transfer_file_before_training_file_is_rejected(one_participant, tmp_path):
    for phase, rows in one_participant.drop(columns="trial").assign(subject=1).groupby("phase"):
        rows.to_csv(tmp_path / f"{phase}.csv", index=False)
    with pytest.raises(cm.InputError, match=r"test\.csv.*read before.*training"):
        compute_nll(tmp_path)
    assert_allclose(compute_nll([tmp_path / "training.csv", tmp_path / "test.csv"]), compute_nll(one_participant))


def test_feedback_flag_column_requires_train_where(one_participant):
    gave_feedback = 1 * one_participant.label.notna()
    table = one_participant.drop(columns="phase").assign(
        label=one_participant.label.fillna(one_participant.response), feedback=gave_feedback
    )
    with pytest.raises(cm.InputError, match=r'train_where={"feedback": "1"}'):
        compute_nll(table)
    assert_allclose(compute_nll(table, train_where={"feedback": 1}), compute_nll(one_participant))
    # A column of the same name that records accuracy is not ambiguous.
    assert_allclose(
        compute_nll(one_participant.assign(feedback=1 * (one_participant.label == one_participant.response))),
        compute_nll(one_participant),
    )


@pytest.mark.parametrize("column", ["id", "person", "participant"])
@pytest.mark.parametrize("model", ["gcm:gamma=1", "alcove"])
def test_where_gives_each_counterbalanced_participant_a_separate_memory(trials, model, column):
    is_reversed = trials.participant % 2 == 0
    table = trials.mask(is_reversed, reverse_labels(trials), axis=0).rename(columns={"participant": column})
    rows = table[table[column] == 4].drop(columns=column)
    assert_allclose(compute_nll(table, model, where={column: 4}), compute_nll(rows, model))
    expected = compute_nll(table[table[column] > 2], model, participant=column)
    assert_allclose(compute_nll(table, model, where={column: [3, 4]}), expected)


@pytest.mark.parametrize("column", ["id", "s"])
def test_where_on_a_stimulus_column_does_not_depend_on_its_name(one_participant, items, column):
    table = one_participant.merge(items[["item", "x", "y"]], how="left")
    expected = compute_nll(table, where={"item": (0, 10)})
    assert_allclose(compute_nll(table.rename(columns={"item": column}), where={column: (0, 10)}), expected)
