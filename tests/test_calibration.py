"""The calibration suite's generators and its pass rule, and a small seeded part of the suite itself."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom, binomtest

import catmodels as cm
from calibration import cells, choice_models, criteria, generators, model_analyses, scoring
from calibration.__main__ import main
from calibration.designs import DESIGNS
from calibration.generators import GENERATORS
from catmodels.models import REGISTRY
from tests.conftest import ROOT

CASES = [(name, design_name) for name in GENERATORS for design_name in cells.list_design_names(name)]
STOCHASTIC_CASES = [case for case in CASES if GENERATORS[case[0]].is_stochastic]


def predict_with_library(name, trials, values, **options):
    sample = generators.tabulate_sample([trials], [0 * trials.items], [values])
    table = sample.table.drop(columns="response")
    return cm.predict(REGISTRY[name](**values), table, dims=sample.options["dims"], category="label", **options)


def test_every_registered_model_has_a_generator():
    assert set(GENERATORS) == set(REGISTRY)


def test_generators_do_not_import_the_library():
    code = "import sys, calibration.generators; sys.exit('catmodels' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize(("name", "design_name"), [case for case in CASES if case not in STOCHASTIC_CASES])
def test_generator_probabilities_equal_the_library(rng, name, design_name):
    generator, design = GENERATORS[name], DESIGNS[design_name]
    for _ in range(2):
        trials, values = design.draw_trials(rng), generator.draw_values(design, rng)
        expected = generator.compute_probabilities(trials, rng, **values).mean(axis=0)
        if weight_name := REGISTRY[name].capabilities.mixture_weight_parameter:
            values[weight_name] = 1
        actual = predict_with_library(name, trials, values)[f"predicted_{generator.response_names[1]}"]
        assert_allclose(actual, expected, atol=1e-5)  # the optimal subgroup's attention comes from a search


@pytest.mark.parametrize(("name", "design_name"), [*STOCHASTIC_CASES, ("covis", "continuous")])
def test_stochastic_generator_means_match_the_library(rng, name, design_name):
    generator, design = GENERATORS[name], DESIGNS[design_name]
    trials, values = design.draw_trials(rng), generator.draw_values(design, rng)
    runs = np.vstack([generator.compute_probabilities(trials, rng, **values) for _ in range(100)])
    actual = predict_with_library(name, trials, values, learners=4000).predicted_B.to_numpy()
    # Sums over trials detect a small systematic difference: each quarter's accuracy, and each dimension's effect.
    signs = 2.0 * (trials.labels == 1) - (trials.labels >= 0)
    contrasts = np.vstack([np.eye(4).repeat(len(signs) // 4, axis=1) * signs, trials.points.T - 0.5])
    differences = (runs - actual) @ contrasts.T
    assert (np.abs(differences.mean(axis=0)) <= 4 * differences.std(axis=0) / np.sqrt(len(runs))).all()
    assert_allclose(runs.mean(axis=0), actual, atol=4 * 0.5 / np.sqrt(len(runs)))


def test_random_walk_means_match_the_library(rng):
    trials = DESIGNS["five-four"].draw_trials(rng)
    values = {"sensitivity": 5, "attention": [0.4, 0.1, 0.3, 0.2], "background": 0.5, "threshold": 3}
    values |= {"step_time": 0.2, "time_scale": 100, "residual": 300}
    walks = np.array([choice_models.simulate_random_walks(trials, rng, **values) for _ in range(100)])
    predicted = predict_with_library("ebrw", trials, values)
    assert_allclose(walks[:, 0].mean(axis=0), predicted.predicted_B, atol=4 * 0.5 / np.sqrt(len(walks)))
    ratios = walks[:, 1] / predicted.predicted_rt.to_numpy()
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(ratios.size)


@pytest.mark.parametrize("name", ["gcm", "prototype"])
def test_probabilities_after_training_equal_the_library(rng, name):
    design = DESIGNS["five-four"]
    values = generators.draw_trained_values(design, rng, lapse=0.1)
    population = REGISTRY[name](gamma=1, **values).predict(design.stimuli, design.exemplars, design.categories)
    assert_allclose(population.probabilities[:, 1], generators.predict_after_training(name, design, **values))


@pytest.mark.parametrize("event_count", [0, 7, 40])
def test_binomial_interval_equals_scipy(event_count):
    expected = binomtest(event_count, 40).proportion_ci(0.99)
    assert_allclose(criteria.compute_binomial_interval(event_count, 40), expected, atol=1e-9)


def compute_failure_probability(criterion, sample_size, proportion):
    counts = np.arange(*binom.ppf([1e-6, 1 - 1e-6], sample_size, proportion).astype(int) + np.array([0, 1]))
    is_failure = [not criterion.is_met(count, sample_size) for count in counts.tolist()]
    return binom.pmf(counts, sample_size, proportion) @ is_failure


@pytest.mark.parametrize(("criterion", "miscalibrated"), [(criteria.COVERAGE, 0.88), (criteria.TEST_SIZE, 0.12)])
def test_pass_rule_has_its_stated_error_rates(criterion, miscalibrated):
    assert all(compute_failure_probability(criterion, size, criterion.nominal) < 0.001 for size in (4, 30, 600))
    assert compute_failure_probability(criterion, 600, miscalibrated) > 0.75


@pytest.mark.parametrize(
    ("half_width", "low_limit", "expected"),
    [(1.96, -np.inf, "True"), (1.4, -np.inf, "False"), (4, -np.inf, "False"), (4, -4, "True"), (np.nan, 0, "False")],
    ids=["calibrated", "too narrow", "too wide", "wide at a limit", "missing"],
)
def test_coverage_rule_rejects_miscalibrated_intervals(rng, half_width, low_limit, expected):
    estimates = rng.normal(size=600)
    ends = {"mean_low": np.maximum(estimates - half_width, low_limit), "mean_high": estimates + half_width}
    [row] = scoring.score_coverage(pd.DataFrame(ends).assign(interval_method="z"), pd.DataFrame({"mean": [0] * 600}))
    assert row["passed"] == expected


@pytest.mark.parametrize(("divisor", "expected"), [(1, "True"), (3, "False"), (np.nan, "False")])
def test_size_rule_rejects_miscalibrated_p_values(rng, divisor, expected):
    [row] = scoring.score_test_size(pd.DataFrame({"p": rng.random(600) / divisor, "method": "z"}), {"mean": 0})
    assert row["passed"] == expected


@pytest.mark.parametrize(
    ("gap", "simulation_error", "is_converged", "expected"),
    [
        (0.4, np.nan, True, ["True", "True"]),
        (1, np.nan, True, ["False", "True"]),
        (3, np.nan, True, ["False", "False"]),
        (3, np.nan, False, ["False", "True"]),
        (3, 2, True, ["True", "True"]),
    ],
)
def test_optimum_rule_rejects_gaps(gap, simulation_error, is_converged, expected):
    table = pd.DataFrame({"nll": [gap] * 3, "simulation_error": simulation_error, "converged": is_converged})
    assert [row["passed"] for row in model_analyses.score_optimum_gap(table, np.zeros(3))] == expected


def test_only_a_strongly_preferred_rival_is_a_recovery_error():
    table = pd.DataFrame(
        {
            "model": ["source", "rival"] * 4,
            "best": ["yes", "", "", "yes", "", "yes", "tie", "tie"],
            "evidence": ["strong", "", "", "very strong", "", "positive", "weak", "weak"],
        }
    )
    assert [row["event_count"] for row in scoring.score_recovery(table, "source")] == [1, 1]


def test_pooled_row_detects_an_error_that_each_small_cell_misses():
    row = {"analysis": "test"} | criteria.create_row("size of the test of gamma", np.arange(25) < 3, criteria.TEST_SIZE)
    [pooled] = cells.pool_rows(
        [row] * 30 + [{"analysis": "test"} | criteria.create_refused_row("size of the test", "")]
    )
    assert (row["passed"], pooled["passed"], pooled["sample_size"]) == ("True", "False", 750)


def test_row_that_cannot_fail_is_not_a_pass():
    assert criteria.create_row("coverage", [True, True], criteria.COVERAGE)["passed"] == ""
    assert criteria.create_row("coverage", [True, True, True], criteria.COVERAGE)["passed"] == "True"


def test_recorded_costs_keep_the_suite_within_45_minutes_on_two_cores():
    assert sum(map(cells.estimate_cpu_seconds, cells.list_cells())) < 2 * 45 * 60


def test_refused_analysis_is_neither_a_pass_nor_a_gap():
    [row] = cells.run_cell(cells.Cell("recovery", "recognition", "five-four", 1))
    assert row["passed"] == "refused"
    assert "different responses" in row["note"]


def test_command_writes_the_summary_resumes_and_reports_failure(tmp_path, monkeypatch):
    arguments = ["--out", str(tmp_path), "--jobs", "1", "--model", "guess", "--design", "five-four", "--sample-size"]
    assert main([*arguments, "5"]) == 0
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert ",".join(summary) == "analysis,model,design,statistic,nominal,observed,low,high,passed"
    assert list(summary.analysis.unique()) == ["optimum", "intervals", "test", "recovery"]
    assert "| `guess` | five-four | 100% (5) | 0% (5) |" in (tmp_path / "summary.md").read_text()
    assert (tmp_path / "summary.png").exists()

    monkeypatch.setattr(cm, "fit", None)  # any cell that runs now fails
    assert main([*arguments, "5"]) == 0
    assert main([*arguments, "6"]) == 1


@pytest.mark.parametrize(
    "cell",
    [
        cells.Cell("optimum", "gcm", "five-four", 3),
        cells.Cell("intervals", "prototype", "continuous", 40),
        cells.Cell("test", "prototype", "continuous", 8),
        cells.Cell("recovery", "unidimensional", "continuous", 15),
    ],
    ids=lambda cell: cell.analysis,
)
def test_small_cell_passes(cell):
    rows = cells.run_cell(cell)
    assert {row["passed"] for row in rows} - {""} == {"True"}, rows
