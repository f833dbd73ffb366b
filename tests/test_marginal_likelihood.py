"""The prior and the marginal likelihood, against distributions and integrals that are computed without the library."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, logsumexp, ndtr

import catmodels as cm
from catmodels.fitting.marginal_likelihood import compute_penalties
from catmodels.fitting.objectives import TimeLikelihood
from catmodels.fitting.prior import Prior
from catmodels.models import REGISTRY
from catmodels.models.predictor import SearchHints
from catmodels.parameters import Setting

QUANTILES = (np.arange(400) + 0.5) / 400
POSITIONS = np.linspace(0, 1, 8)


def compute_cauchy_quantiles(quantiles, low, high, first, last):
    """Return the quantiles of a Cauchy distribution with the quartiles `first` and `last`, truncated to the bounds."""
    distribution = stats.cauchy((first + last) / 2, (last - first) / 2)
    return distribution.ppf(distribution.cdf(low) + quantiles * (distribution.cdf(high) - distribution.cdf(low)))


def compute_log_quantiles(quantiles, high, first, last):
    """The same on the log scale of a parameter that starts at 0."""
    offset = first / 4
    return np.exp(compute_cauchy_quantiles(quantiles, *np.log(offset + np.array([0, high, first, last])))) - offset


def integrate_binomial(p_b, counts):
    """Return -ln of the mean likelihood over the predictions, for (dataset_count, event_count, 2) counts."""
    p_b = np.clip(p_b.reshape(-1, counts.shape[1]), 1e-15, 1 - 1e-15)
    log_likelihoods = counts[:, :, 1] @ np.log(p_b).T + counts[:, :, 0] @ np.log1p(-p_b).T
    return np.log(len(p_b)) - logsumexp(log_likelihoods, axis=1)


def draw_counts(rng, p_b, repeat_count):
    b_counts = rng.binomial(repeat_count, p_b)
    return np.stack([repeat_count - b_counts, b_counts], axis=-1)


def check_estimates(fits, expected):
    penalties = compute_penalties(fits, seed=0)
    errors = fits.losses + penalties.values - expected
    assert np.sqrt((errors**2).mean()) < 0.3
    assert (np.abs(errors) < 0.1 + 2 * penalties.errors).all()


@dataclass(frozen=True, kw_only=True)
class StepModel(cm.Model):
    """A user's model whose likelihood is a step function of `criterion`."""

    capabilities = cm.ModelCapabilities(training_data="none")

    criterion: Setting = cm.parameter("t", "the position of the step", cm.Range(0, 1, (0.2, 0.8), "linear"))
    error_rate: Setting = cm.parameter("e", "the rate of errors", cm.Range(0.01, 0.5, (0.05, 0.3), "linear"))

    def on(self, design):
        def run(values):
            error_rates = values["error_rate"][:, None]
            p_b = np.where(design.probes[:, 0] > values["criterion"][:, None], 1 - error_rates, error_rates)
            return cm.Population.alike(np.stack([1 - p_b, p_b], axis=2)[:, None])

        return cm.Predictor(self, design, run, search=SearchHints(is_smooth=False))


@pytest.mark.parametrize("category_count", [2, 3, 6])
def test_shares_match_the_dirichlet_multinomial(rng, category_count):
    probabilities = rng.dirichlet(np.full(category_count, 0.4), 12)  # some estimates are 0
    counts = rng.multinomial(np.repeat([5, 200, 100_000], 4), probabilities)
    design = cm.Design([[0.0]], np.zeros((category_count, 1)), np.arange(category_count))
    fits = cm.estimate_batch(cm.Guess(), design, cm.Likelihood(counts[:, None]))
    expected = gammaln(counts.sum(axis=1) + category_count) - gammaln(category_count) - gammaln(counts + 1).sum(axis=1)
    check_estimates(fits, expected)


def test_plateau_and_optional_lapse_rate_match_a_grid(rng):
    def predict(sensitivity, lapse):
        return lapse / 2 + (1 - lapse) / (1 + np.exp(np.minimum(sensitivity * (1 - 2 * POSITIONS), 700)))

    truths = np.array([(0, 0), (1, 0), (4, 0), (4, 0.15), (300, 0), (300, 0.1), (10, 0.4)] * 2)
    counts = draw_counts(rng, predict(truths[:, :1], truths[:, 1:]), 25)
    design = cm.Design(POSITIONS[:, None], [[0.0], [1.0]], [0, 1])
    fits = cm.estimate_batch(cm.GCM(gamma=1, attention=[1], lapse=cm.Free()), design, cm.Likelihood(counts))
    search = next(bound.search_range for bound in fits.bound_parameters if bound.name == "sensitivity")
    sensitivities = compute_log_quantiles(QUANTILES, search.high, *search.starts)
    lapses = np.append(np.zeros(100), compute_cauchy_quantiles(QUANTILES[2::4], 0, 0.2, 0.005, 0.12))
    check_estimates(fits, integrate_binomial(predict(sensitivities[:, None, None], lapses[:, None]), counts))


def test_choices_and_flat_directions_match_a_grid(rng):
    points = np.column_stack([POSITIONS, rng.permutation(POSITIONS)])
    slopes = np.array([0, 0, 0, 1, 1, 3, 3, -8, -8])[:, None]
    counts = draw_counts(rng, ndtr(slopes * (POSITIONS - 0.4)), 10)
    fits = cm.estimate_batch(cm.UnidimensionalBound(criterion=0.4), cm.Probes(points), cm.Likelihood(counts))
    noises = compute_log_quantiles(QUANTILES, 1000, 0.1, 1)
    distances = np.vstack([points.T - 0.4, 0.4 - points.T])
    check_estimates(fits, integrate_binomial(ndtr(distances / noises[:, None, None]), counts))


def test_step_function_of_a_user_matches_a_grid(rng):
    counts = draw_counts(rng, np.where(np.array([[0.2], [0.5], [0.5], [2]]) < POSITIONS, 0.85, 0.15), 6)
    fits = cm.estimate_batch(StepModel(), cm.Probes(POSITIONS[:, None]), cm.Likelihood(counts))
    criteria = compute_cauchy_quantiles(QUANTILES, 0, 1, 0.2, 0.8)[:, None, None]
    error_rates = compute_cauchy_quantiles(QUANTILES, 0.01, 0.5, 0.05, 0.3)[:, None]
    check_estimates(fits, integrate_binomial(np.where(criteria < POSITIONS, 1 - error_rates, error_rates), counts))


def test_response_times_match_a_grid(rng, grid):
    model = cm.EBRW(sensitivity=2, attention=[0.5, 0.5], threshold=3, time_scale=20, residual=0)
    population = model.on(grid).predict()
    counts = draw_counts(rng, np.tile(population.probabilities[:, 1], (4, 1)), 10)
    times = population.times + np.array([[0], [0], [20], [300]]) + rng.normal(0, 5, (4, 16))
    objective = cm.Likelihood(counts) + TimeLikelihood(times)
    fits = cm.estimate_batch(replace(model, residual=cm.Free()), grid, objective)
    residuals = np.append(np.zeros(20_000), compute_log_quantiles(np.arange(0.5, 20_000) / 20_000, 1e7, 0.2, 1000))
    variances = (((times - population.times)[:, None] - residuals[:, None]) ** 2).mean(axis=2)
    time_losses = np.log(len(residuals)) - logsumexp(-8 * (np.log(2 * np.pi * variances) + 1), axis=1)
    check_estimates(fits, time_losses + integrate_binomial(population.probabilities[:, 1], counts))


def test_shared_shares_match_the_beta_binomial(rng):
    counts = draw_counts(rng, np.full(5, 0.7), 50)
    table = pd.DataFrame(counts, columns=["A", "B"]).assign(x=0, participant=range(5))
    options = {"dims": "x", "counts": {"A": "A", "B": "B"}, "by": "participant", "quiet": True}
    scores = cm.fit("guess,guess:bias=1", table, share="bias", **options).summary.marginal_nll
    assert scores[0] == pytest.approx(gammaln(252) - gammaln(counts.sum(axis=0) + 1).sum(), abs=0.2)
    assert scores[1] == pytest.approx(250 * np.log(2))


def test_estimate_does_not_depend_on_the_batch(rng, grid):
    p_b = cm.GCM(sensitivity=2, gamma=1.5, attention=[0.7, 0.3]).on(grid).predict().probabilities[:, 1]
    counts, model = draw_counts(rng, np.tile(p_b, (6, 1)), 8), cm.GCM(lapse=cm.Free())
    together = compute_penalties(cm.estimate_batch(model, grid, cm.Likelihood(counts)), seed=3)
    separate = [compute_penalties(cm.estimate_batch(model, grid, cm.Likelihood(each[None])), 3) for each in counts]
    assert_allclose(np.hstack(separate), together, atol=1e-6)


def create_prior(model, design):
    predictor = model.configure_for_likelihood(True).configure_for_fit().on(design)
    return Prior(predictor.model.create_reparameterization(predictor).parameters)


def test_regression_coefficients_are_multivariate_cauchy(rng, grid):
    prior = create_prior(cm.QuadraticBound(), grid)
    values = prior.to_values(rng.standard_normal((4000, prior.size)), np.zeros(4000, int))
    coefficients = values[:, prior.space.slots["coefficients"]]
    deviations = coefficients - np.median(coefficients)
    squares = (deviations**2).mean(axis=1) / np.median(np.abs(deviations)) ** 2
    assert stats.kstest(squares, stats.f(5, 1).cdf).statistic < 0.03


def test_dimension_scales_have_uniform_attention(rng, grid):
    prior = create_prior(cm.GCM(), grid)
    values = prior.to_values(rng.standard_normal((4000, prior.size)), np.zeros(4000, int))
    scales = values[:, prior.space.slots["attention"]]
    assert stats.kstest(scales[:, 0] / scales.sum(axis=1), "uniform").statistic < 0.03


@pytest.mark.parametrize("name", ["gcm", "conjunctive", "quadratic", "rulex"])
@given(seed=st.integers(0, 2**32))
def test_points_are_recovered_from_their_values(name, seed):
    stimuli = np.array([[0, 0], [1, 40], [2, 10], [3, 90], [0, 70], [3, 20], [1, 0]], float)
    prior = create_prior(REGISTRY[name](), cm.Design(stimuli, stimuli[:4], [0, 0, 1, 1]))
    rng = np.random.default_rng(seed)
    states = rng.integers(prior.state_count, size=5)
    values = prior.to_values(rng.uniform(-0.8, 0.8, (5, prior.size)), states)
    points, recovered_states = prior.to_points(values)
    assert recovered_states.tolist() == states.tolist()
    assert_allclose(prior.to_values(points, states), values, rtol=1e-6, atol=1e-9)
