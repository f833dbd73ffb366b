"""Parameter recovery and model recovery."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.models import REGISTRY
from tests.conftest import (
    PUBLISHED_CONVENTION,
    ROOT,
    STATIC_GCM,
    STATIC_ITEMS,
    parse_csv_output,
)


def test_model_recovery_depends_on_the_design():
    exceptions = pd.read_csv(ROOT / "data/nj00/table_07.csv")
    # With one exemplar a category, that exemplar is the prototype.
    prototypes_only = exceptions.assign(category=exceptions.category.where(exceptions.role == "prototype"))
    options = {"dims": [f"d{m}" for m in range(1, 7)], "category": "category", "repeats": 20, "memory": "final"}
    options["datasets"] = 50
    recoveries = (
        cm.recover([STATIC_GCM, "prototype:lapse=0"], table, draw={"sensitivity": cm.Free(4, 12)}, **options)
        for table in (exceptions, prototypes_only)
    )
    distinct, identical = (recovery.confusion for recovery in recoveries)
    assert np.diag(distinct.iloc[:, 1:3]).min() > 0.9
    assert identical.tied.min() > 0.95
    for confusion in (distinct, identical):
        assert_allclose(confusion.iloc[:, 1:3].sum(axis=1) + confusion.tied, 1)
        assert confusion.wrong_strong.max() <= 0.05


def test_confusion_counts_wrong_models_with_strong_evidence():
    rows = [
        ("a", 1, "", "", "yes", "strong"),
        ("a", 2, "", "", "yes", "positive"),
        ("a", 3, "tie", "weak", "tie", "weak"),
        ("a", 4, "yes", "very strong", "", ""),
        ("b", 1, "", "", "yes", "strong"),
    ]
    records = [
        (source, dataset, model, *cells[2 * index : 2 * index + 2], True)
        for source, dataset, *cells in rows
        for index, model in enumerate("ab")
    ]
    scores = pd.DataFrame(records, columns=["source", "dataset", "model", "best", "evidence", "converged"])
    confusion = cm.Recovery(pd.DataFrame(), scores).confusion
    assert_allclose(confusion[["a", "b", "tied", "wrong_strong"]], [[0.25, 0.5, 0.25, 0.25], [0, 1, 0, 0]])


def test_draw_must_be_a_mapping(items):
    with pytest.raises(cm.InputError, match="draw must be a mapping"):
        cm.recover(STATIC_GCM, items, draw="sensitivity", **STATIC_ITEMS)


def test_parameter_recovery_summary_matches_the_estimates(items):
    recovery = cm.recover(STATIC_GCM, items, repeats=40, draw={"sensitivity": cm.Free(1, 3)}, **STATIC_ITEMS)
    row, rows = recovery.parameters.iloc[0], recovery.estimates.query("parameter == 'sensitivity'")
    assert rows.true.between(1, 3).all()
    assert row.rmse == pytest.approx(cm.compute_rmsd(rows.true, rows.estimate))
    assert row.correlation > 0.9
    assert 0.9 < row.coverage < 0.99


def test_recover_command_writes_a_confusion_matrix_and_a_report(cli, items):
    items.to_csv("items.csv", index=False)
    command = "recover gcm:gamma=1,guess items.csv --dims x,y --category label --repeats 10 --datasets 20"
    command += f" {PUBLISHED_CONVENTION}"
    confusion = parse_csv_output(cli(f"{command} --draw sensitivity=2..3 --format csv --out out"))
    assert confusion["gcm:gamma=1"][0] == 1
    # A GCM with a sensitivity of 0 guesses, so the two models can be tied for a participant who guesses.
    assert confusion.guess[1] > 2 * confusion["gcm:gamma=1"][1]
    assert confusion.wrong_strong.tolist() == [0, 0]
    assert Path("out/report.html").read_text().count("<img") == 2
    assert "no free parameter to draw called gamma" in cli(f"{command} --draw gamma=1..2", status=2)[1]


@pytest.mark.parametrize("name", sorted(REGISTRY))
def test_every_model_recovers_its_own_parameters(name):
    options = {"dims": ["d1", "d2"], "category": "category", "blocks": 3, "repeats": 2, "starts": 5, "learners": 8}
    recovery = cm.recover(name, ROOT / "examples/five_four.csv", datasets=2, **options)
    estimates = recovery.estimates
    assert estimates.dataset.unique().tolist() == [1, 2]
    assert np.isfinite(estimates[["true", "estimate"]]).all(axis=None)
    if recovery.notes:
        assert estimates[["low", "high"]].isna().all(axis=None)
        assert recovery.parameters.coverage.isna().all()
    else:
        assert estimates.estimate.between(estimates.low - 1e-6, estimates.high + 1e-6).all()
        assert estimates.true.between(estimates.low, estimates.high).mean() > 0.5
    chance_nll = (3 * 9 + 2 * 16) * np.log(2)
    assert recovery.scores.nll.mean() < chance_nll
