"""The ranking of models: its scores, its ties and its grades of evidence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtr

import catmodels as cm
from calibration import equations
from catmodels.analysis.fitted import GroupFit
from catmodels.analysis.ranking import STRONG_GRADES, compute_leads, grade_leads
from catmodels.analysis.results_table import tabulate_fits
from tests.conftest import ROOT

ITEM_CODES = ["0001", "0101", "0100", "0010", "1000", "0011", "1001", "1110", "1111"]
ITEMS = np.array([[int(bit) for bit in item] for item in ITEM_CODES])
LABELS = np.array([0] * 5 + [1] * 4)
DIMS = ["d1", "d2", "d3", "d4"]
COUNTS = {"dims": DIMS, "category": "label", "counts": {"A": "A", "B": "B"}, "by": "participant", "quiet": True}


def create_count_table(rng, p_b, participant_count, repeat_count):
    b_counts = rng.binomial(repeat_count, np.broadcast_to(p_b, (participant_count, len(ITEMS)))).ravel()
    table = pd.DataFrame(np.tile(ITEMS, (participant_count, 1)), columns=DIMS)
    return table.assign(
        label=np.tile(np.where(LABELS, "B", "A"), participant_count),
        participant=np.arange(participant_count).repeat(len(ITEMS)),
        A=repeat_count - b_counts,
        B=b_counts,
    )


def test_sharing_a_parameter_leaves_the_penalty_of_the_others_unchanged(rng):
    p_b = equations.predict_gcm(ITEMS, ITEMS, LABELS, 5, 1.5, [0.4, 0.1, 0.3, 0.2])[:, 1]
    table = create_count_table(rng, p_b, 12, 40)
    result = cm.fit("gcm:lapse=0,prototype:lapse=0", table, share="gamma", **COUNTS)
    penalties = result.table.bic - 2 * result.table.nll
    assert_allclose(penalties[::2], 4 * np.log(360) + np.log(12 * 360) / 12)
    assert_allclose(penalties[1::2], 4 * np.log(360))
    assert result.summary.bic.idxmin() == 0
    assert result.summary.best[0] > 4 * result.summary.best[1]


def grade_scores(scores, errors=0.0, is_converged=True, penalties=0.0):
    scores = np.array([scores], float)
    leads = compute_leads(scores, np.broadcast_to(errors, scores.shape))
    columns = grade_leads(
        leads, scores - penalties, np.zeros(scores.shape), np.broadcast_to(is_converged, scores.shape)
    )
    return [labels[0].tolist() for labels in columns.values()]


@pytest.mark.parametrize(
    ("arguments", "best", "evidence"),
    [
        (([10, 10.9, 11.1],), ["tie", "tie", ""], ["weak", "weak", ""]),
        (([11.1, 10, 30],), ["", "yes", ""], ["", "positive", ""]),
        (([10, 13.1, np.nan],), ["yes", "", ""], ["strong", "", ""]),
        (([10, 15.1],), ["yes", ""], ["very strong", ""]),
        (([10, 15.9, 14], [3, 4, 0]), ["tie", "tie", "tie"], ["weak"] * 3),
        (([10, 14, 15], [0, 0, 4.5]), ["tie", "", "tie"], ["weak", "", "weak"]),
        (([10, 50], 0, [True, False]), ["yes", ""], ["positive", ""]),
        (([10, 50], 0, [False, True]), ["yes", ""], ["very strong", ""]),
        (([10, 20], 0, True, [2, 12]), ["yes", ""], ["positive", ""]),
        (([10, 20], 0, True, [2, 10]), ["yes", ""], ["very strong", ""]),
        (([10, np.nan],), ["", ""], ["", ""]),
        (([np.nan, np.nan],), ["", ""], ["", ""]),
    ],
)
def test_grades_follow_the_lead_over_every_rival(arguments, best, evidence):
    assert grade_scores(*arguments) == [best, evidence]


@given(st.lists(st.tuples(st.floats(0, 12), st.floats(0, 2)), min_size=2, max_size=5))
def test_errors_never_strengthen_the_evidence(rows):
    scores, errors = np.transpose(rows)
    grades = ["weak", "positive", "strong", "very strong"]
    (best, evidence), (_, exact_evidence) = grade_scores(scores, errors), grade_scores(scores)
    leader = scores.argmin()
    assert grades.index(evidence[leader]) <= grades.index(exact_evidence[leader])
    assert (best.count("yes"), best.count("tie") > 1) == ((0, True) if evidence[leader] == "weak" else (1, False))


def test_gcm_learners_are_not_given_to_alcove(rng):
    frames = []
    for participant in range(30):
        order = np.concatenate([rng.permutation(9) for _ in range(16)])
        similarities = np.tril(np.exp(-np.abs(ITEMS[order, None] - ITEMS[order]) @ [4, 1, 3, 2]), -1)
        a_sums, b_sums = (similarities @ np.eye(2)[LABELS[order]]).T
        p_b = np.where(a_sums * b_sums > 0, b_sums / (a_sums + b_sums + 1e-300), 0.5)
        columns = {"label": LABELS[order], "response": 1 * (rng.random(len(order)) < p_b), "participant": participant}
        frames.append(pd.DataFrame(ITEMS[order], columns=DIMS).assign(**columns))
    options = {"dims": DIMS, "category": "label", "response": "response", "by": "participant", "quiet": True}
    summary = cm.fit("gcm:gamma=1,alcove", pd.concat(frames), starts=8, **options).summary
    assert summary.best[0] >= 20
    assert summary.best[1] <= 2


def test_slightly_curved_bounds_are_not_called_linear_with_strong_evidence(rng):
    points = rng.normal(size=(300, 2))
    p_b = ndtr(3 * (points[:, 0] - points[:, 1]) + 0.1 * points.sum(axis=1) ** 2)
    table = pd.DataFrame(np.tile(points, (40, 1)), columns=["x", "y"])
    table = table.assign(response=1 * (rng.random((40, 300)) < p_b).ravel(), participant=np.arange(40).repeat(300))
    fits = cm.fit("linear,quadratic", table, dims=["x", "y"], response="response", by="participant", quiet=True).table
    assert (fits.marginal_nll[1::2].to_numpy() - fits.marginal_nll[::2] > 4).mean() > 0.2
    assert not fits.evidence[::2].isin(STRONG_GRADES).any()


def test_marginal_likelihood_does_not_depend_on_the_units(trials):
    options = {"dims": ["x", "y"], "category": "label", "response": "response", "by": "participant", "quiet": True}
    models = "gcm,prototype,unidimensional,conjunctive,linear"
    expected = cm.fit(models, trials, **options).table
    actual = cm.fit(models, trials.assign(x=100 * trials.x + 1000, y=trials.y / 7), **options).table
    assert (np.abs(actual.marginal_nll - expected.marginal_nll) <= expected.marginal_error).all()


@pytest.mark.parametrize("has_participant_column", [True, False])
def test_pooling_unequal_participants_does_not_give_strong_evidence(rng, has_participant_column):
    # In each of 100 experiments, 10 participants have their own biases, whose population mean is 1/2.
    b_counts = rng.binomial(200, rng.beta(3, 3, 1000))
    table = pd.DataFrame({"A": 200 - b_counts, "B": b_counts, "experiment": np.arange(1000) // 10})
    options = {"dims": "x", "counts": {"A": "A", "B": "B"}, "by": "experiment", "quiet": True}
    if has_participant_column:
        table, options = table.assign(x=0, participant=range(1000)), options | {"participant": "participant"}
    else:
        table = table.assign(x=np.arange(1000) % 10)
    fits = cm.fit("guess,guess:bias=1", table, **options).table
    assert (fits.marginal_nll[1::2].to_numpy() - fits.marginal_nll[::2] > 3).mean() > 0.3
    assert fits.evidence[::2].isin(STRONG_GRADES).mean() <= 0.05
    biased_fits = cm.fit("guess,guess:bias=1", table.assign(A=table.A // 5).head(200), **options).table
    assert (biased_fits.best[::2] == "yes").mean() > 0.8


@pytest.mark.parametrize("objective", ["nll", "sse"])
def test_models_within_their_simulation_error_are_tied(objective):
    settings = {"sensitivity": 4, "learning_rate": 0.3, "attention_rate": 0.1, "lapse": 0}
    models = {"first": cm.ALCOVE(phi=3, **settings), "second": cm.ALCOVE(phi=3.03, **settings)}
    table = pd.DataFrame(ITEMS, columns=DIMS).assign(label=np.where(LABELS, "B", "A"), A=400, B=400)
    options = {"dims": DIMS, "category": "label", "counts": {"A": "A", "B": "B"}, "participant": "participant"}
    fits = cm.fit(models, table.assign(participant=1), blocks=2, learners=2, objective=objective, **options).table
    assert {"nll": 1, "sse": 1e-4}[objective] < np.ptp(fits[objective]) < fits.simulation_error.min()
    assert fits.best.tolist() == ["tie", "tie"]


@pytest.mark.parametrize("objective", ["nll", "sse"])
def test_table_of_only_failed_fits_names_no_model(trials, objective):
    options = {"dims": ["x", "y"], "category": "label", "response": "response", "by": "participant", "quiet": True}
    dataset = cm.fit("guess", trials, **options).dataset
    failures = [GroupFit(name, 0, error_message="no responses") for name in ("guess", "gcm")]
    table, _ = tabulate_fits(dataset, failures, objective, seed=0)
    assert table.best.tolist() == table.at_bound.tolist() == ["", ""]
    assert ("marginal_nll" in table) == (objective == "nll")


def test_saved_fits_keep_their_ranking(trials, tmp_path):
    result = cm.fit("gcm,guess", trials, dims=["x", "y"], category="label", response="response", by="participant")
    result.save(tmp_path / "fit.json")
    assert repr(cm.load(tmp_path / "fit.json")) == repr(result)
    assert result.summary.strong.tolist() == [4, 0]
    old_fit = cm.load(ROOT / "tests/golden/fit_trials.json")
    assert list(old_fit.summary.columns[-3:]) == ["bic", "best", "tied"]
    assert "Comparison" in repr(old_fit)


def test_advantage_within_the_simulation_error_is_not_strong_evidence():
    leads, losses, is_reliable = np.array([[-np.inf, 4.0]]), np.array([[100, 101.5]]), np.ones((1, 2), bool)
    grades = [grade_leads(leads, losses, np.array([[error, 0]]), is_reliable)["evidence"][0, 0] for error in (0, 1)]
    assert grades == ["strong", "positive"]


def test_message_explains_evidence_that_pooling_limits():
    counts = pd.DataFrame({"x": 0, "participant": [1, 2, 3], "a": [900, 500, 480], "b": [100, 500, 520]})
    result = cm.fit("guess,guess:bias=1", counts, dims="x", counts={"A": "a", "B": "b"}, participant="participant")
    assert result.table.marginal_nll.diff()[1] > 50
    assert any("weaker than marginal_nll suggests" in message for message in result.warning_messages)
