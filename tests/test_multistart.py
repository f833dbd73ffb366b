"""Searches add starts until they agree, and say that they converged only if they do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import catmodels as cm
from calibration.generators import simulate_participants
from catmodels.fitting.multistart import StartSchedule
from catmodels.search.parameter_space import ParameterSpace
from tests.conftest import STATIC_GCM, STATIC_TRIALS, get_shared_path

ONE_PROBE = cm.Probes([[0.0]])
FIRST_RESPONSES = cm.Likelihood([[100, 0]])


def create_curve_model(compute_probability):
    """Return a model whose probability of the first response is a function of ln(rate). Typical rates are 1 to 2."""

    @dataclass(frozen=True, kw_only=True)
    class CurveModel(cm.Model):
        rate: cm.Setting = cm.parameter("r", "the only parameter", cm.Range(1e-3, 1e3, starts=(1, 2)))

        def on(self, design):
            def run(values):
                probability = compute_probability(np.log(values["rate"]))
                return cm.Population.alike(np.column_stack([probability, 1 - probability])[:, None, None])

            return cm.Predictor(self, design, run)

    return CurveModel()


@pytest.mark.parametrize("seed", range(4))
def test_optimum_far_below_the_typical_values_is_found(seed):
    model = create_curve_model(lambda x: 0.5 + 0.2 * np.exp(-(x**2)) + 0.4 * np.exp(-4 * (x + 4) ** 2))
    fit = cm.estimate(model, ONE_PROBE, FIRST_RESPONSES, seed=seed)
    assert fit.loss == pytest.approx(-100 * np.log(0.9), abs=1e-4)
    assert fit.converged


def test_starts_that_end_in_different_optima_have_not_converged():
    def compute_probability(x):  # thousands of optima, of which few are near the highest
        heights = np.abs(np.sin(777 * np.floor(500 * x) ** 2) * np.sin(333 * np.floor(500 * x))) ** 30
        return 0.3 + 0.6 * heights * np.sin(500 * np.pi * x) ** 2

    fit = cm.estimate(create_curve_model(compute_probability), ONE_PROBE, cm.Likelihood([[10_000, 0]]))
    assert fit.agreeing_start_count == 1
    assert not fit.converged
    assert "1 of 256 starts reached this minimum   NOT CONVERGED" in repr(fit)


def test_one_start_has_no_other_to_agree_with(grid, rng):
    objective = cm.Likelihood(rng.integers(1, 20, (16, 2)))
    one, several = (cm.estimate(cm.GCM(gamma=1), grid, objective, starts=starts) for starts in (1, 8))
    assert (one.agreeing_start_count, one.converged, several.converged) == (1, False, True)


def test_most_fits_of_an_easy_problem_stop_before_32_starts(large_sample):
    result = cm.fit(STATIC_GCM, large_sample[large_sample.participant <= 100], by="participant", **STATIC_TRIALS)
    assert np.mean(result.fits[0].fit.batch.start_counts.total < 32) > 0.9
    assert result.table.converged.all()
    assert (result.table.agreeing_start_count >= 12).all()


def test_fit_does_not_depend_on_the_rounds_that_other_data_sets_need(grid, rng):
    counts, model = rng.integers(0, 40, (12, 16, 2)), cm.ConjunctiveBound(lapse=cm.Free())
    fits = cm.estimate_batch(model, grid, cm.Likelihood(counts))
    assert len(set(fits.start_counts.total)) > 1
    for fit, dataset_counts in zip(fits, counts, strict=True):
        alone = cm.estimate(model, grid, cm.Likelihood(dataset_counts))
        assert (fit.loss, fit.agreeing_start_count) == (pytest.approx(alone.loss), alone.agreeing_start_count)


@given(first_count=st.integers(1, 300), extra_count=st.integers(0, 2000))
def test_round_sizes_sum_to_the_maximum_count(first_count, extra_count):
    sizes = list(StartSchedule(first_count, first_count + extra_count).iter_round_sizes())
    assert (sizes[0], sum(sizes)) == (first_count, first_count + extra_count)
    assert min(sizes) > 0


@pytest.mark.parametrize("model", [cm.GCM(bias=cm.Free(), background=cm.Free()), cm.ConjunctiveBound(), cm.RULEX()])
@given(count=st.integers(1, 70), seed=st.integers(0, 2**62), round_index=st.integers(0, 9))
def test_starts_are_feasible(model, count, seed, round_index):
    corners = np.array([[0, 0], [0, 30], [1, 0], [1, 30]], float)
    space = ParameterSpace(model.on(cm.Design(corners, corners, [0, 0, 1, 1])).parameters)
    values = space.to_unclipped_values(space.generate_search_starts(count, seed, round_index))
    assert values.shape == (count, space.size)
    assert (values >= space.lower_bounds - 1e-9).all()
    assert (values <= space.upper_bounds * (1 + 1e-9)).all()
    assert all(np.allclose(values[:, first:end].sum(axis=1), 1) for first, end in space.simplexes)


def test_step_function_is_fitted_as_well_as_its_true_values():
    sample = simulate_participants("rulex-deterministic", "continuous-small", 3, np.random.default_rng(0))
    losses = cm.fit("rulex-deterministic", sample.table, by="participant", **sample.options).table.nll
    for index, values in enumerate(sample.true_values):
        trials = sample.select_participants([index]).table
        assert losses[index] <= cm.fit(cm.DeterministicRULEX(**values), trials, **sample.options).table.nll[0] + 0.5


def test_alcove_finds_the_optimum_of_a_participant_who_repeats_the_feedback():
    trials = pd.read_csv(get_shared_path("external/crossley/sub_9_data.csv")).head(300)
    trials["resp"] = trials.resp.where(trials.resp.isin(["A", "B"]))
    table = cm.fit("alcove", trials, dims=["x", "y"], category="cat", response="resp").table
    assert table.nll[0] < 165.6 + 0.5  # starts at typical rates end at 176.5 or 196.3


def test_step_function_with_a_given_rule_needs_no_exemplars():
    model = cm.DeterministicRULEX(rule=cm.single_criterion_rule(0, 0, below=0, above=1), sensitivity=5)
    objective = cm.SquaredError(np.eye(2)[[1, 0, 1, 0]])
    assert cm.estimate(model, cm.Probes([[-5], [-1], [1], [5]]), objective).loss == 0
