"""Pooling, design search, and what holds for every analysis."""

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
    STATIC_TRIALS,
    TRIAL_OPTIONS,
    TRIALS,
    parse_csv_output,
)


def test_partial_pooling_has_lower_rmsd_than_separate_fits(items, rng):
    truth = pd.DataFrame({"sensitivity": rng.lognormal(0.7, 0.3, 80), "attention_x": rng.beta(12, 8, 80)})
    models = (cm.GCM(sensitivity=c, gamma=1, attention=[w, 1 - w]) for c, w in truth.to_numpy())
    simulated = pd.concat(
        cm.simulate(model, items, repeats=7, seed=index, **STATIC_ITEMS).head(100).assign(participant=index)
        for index, model in enumerate(models)
    )
    result, population = cm.pool(cm.fit(STATIC_GCM, simulated, by="participant", **STATIC_TRIALS))
    for name, values in truth.items():
        assert cm.compute_rmsd(values, result.table[f"{name}_pooled"]) < 0.9 * cm.compute_rmsd(
            values, result.table[name]
        )
    assert_allclose(population.centre[:2], truth.median(), rtol=0.12)


@pytest.mark.parametrize("name", sorted(set(REGISTRY) - {"recognition", "guess"}))
def test_every_model_cross_validates_and_has_intervals_if_smooth(name):
    features = {"dims": ["d1", "d2", "d3"], "category": "category"}
    simulated = cm.simulate(
        cm.GCM(sensitivity=5, gamma=1, attention=1 / 3), ROOT / "examples/five_four.csv", blocks=6, **features
    )
    result = cm.fit(name, simulated, response="response", starts=8, learners=32, **features)
    assert np.isfinite(cm.cross_validate(result, folds=2).cv_nll[0])
    if not result.fits[0].fit.batch.is_smooth:
        with pytest.raises(cm.InputError, match="has no intervals"):
            cm.intervals(result)
        return
    table = cm.intervals(result).table
    columns = [name.removesuffix("_low") for name in table.filter(regex="_low$")]
    assert len(columns) >= table.k[0] > 0
    for column in columns:
        assert table[f"{column}_low"][0] - 1e-6 <= table[column][0] <= table[f"{column}_high"][0] + 1e-6, column


def test_results_do_not_depend_on_threads(trials, monkeypatch):
    tables = []
    for threads in "13":
        monkeypatch.setenv("CATMODELS_NUM_THREADS", threads)
        result = cm.fit("gcm,rulex", trials[trials.participant <= 3], by="participant", **TRIALS)
        tables.append(cm.intervals(result, "bootstrap", resamples=100).table)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize(
    ("command", "column", "title"),
    [
        ("fit gcm:gamma=1 --intervals profile --pool", "sensitivity_pooled", "Partial pooling"),
        ("compare gcm:gamma=1,gcm --method lrt --resamples 20", "p", "Likelihood-ratio test"),
        ("compare gcm,linear --method cv --across stimulus", "cv_nll", "Cross-validation"),
        ("compare gcm,linear --method frequencies", "exceedance", "Model frequencies"),
        ("compare gcm,linear --method mimicry --resamples 20", "accuracy", "Mimicry"),
    ],
)
def test_each_analysis_has_a_command_and_a_plot(cli, trials, monkeypatch, command, column, title):
    monkeypatch.setattr("catmodels.report.folder.render_figures", lambda result: {})
    trials.to_csv("trials.csv", index=False)
    name, models, options = command.split(" ", 2)
    table = parse_csv_output(
        cli(f"{name} {models} trials.csv {TRIAL_OPTIONS} --by participant {options} --format csv --out out")
    )
    assert table[column].notna().all()
    assert f'<img alt="{title}"' in Path("out/report.html").read_text()


def test_searched_design_discriminates_models_better_than_the_original(cli, items):
    items.to_csv("pool.csv", index=False)
    models, draw = "gcm:gamma=1,prototype", "--draw sensitivity=1..3 --repeats 2"
    cli(f"design {models} pool.csv --dims x,y --training 7 --transfer 9 --steps 150 {draw} --out searched.csv")
    draw += f" {PUBLISHED_CONVENTION}"  # the search scores a test after training
    original_accuracy, searched_accuracy = (
        np.diag(
            parse_csv_output(
                cli(f"recover {models} {table} --dims x,y {draw} --datasets 400 --seed 1 --format csv")
            ).iloc[:, 1:3]
        ).mean()
        for table in ("pool.csv --category label", "searched.csv --category category")
    )
    assert searched_accuracy > original_accuracy + 0.03
