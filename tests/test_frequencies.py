"""The posterior of model frequencies, checked against enumeration, closed forms and simulated populations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, gammaln, logsumexp, softmax

import catmodels as cm
from catmodels.inference.frequency_posterior import average_over_offsets, compute_frequency_posterior
from tests.conftest import TRIALS


def compute_log_prior(counts):
    """Return the log probability of one assignment of groups to models, relative to that under equal frequencies."""
    model_count, group_count = counts.shape[-1], counts.sum(axis=-1)
    log_ratio = gammaln(model_count) + gammaln(1 + counts).sum(axis=-1) - gammaln(model_count + group_count)
    return log_ratio + group_count * np.log(model_count)


def enumerate_posterior(log_evidence, rng):
    """Return the mean, exceedance and log Bayes factor, from every assignment of groups to models."""
    group_count, model_count = log_evidence.shape
    assignments = np.array(list(product(range(model_count), repeat=group_count)))
    counts = (assignments[..., None] == np.arange(model_count)).sum(axis=1)
    log_likelihoods = log_evidence[np.arange(group_count), assignments].sum(axis=1)
    log_joint = log_likelihoods + compute_log_prior(counts)
    weights = softmax(log_joint)
    draws = rng.gamma(1 + counts[rng.choice(len(counts), 100_000, p=weights)])
    exceedance = np.bincount(draws.argmax(axis=1), minlength=model_count) / len(draws)
    mean = weights @ (1 + counts) / (model_count + group_count)
    return mean, exceedance, logsumexp(log_joint) - logsumexp(log_likelihoods)


@settings(max_examples=8)
@given(st.integers(2, 4), st.integers(2, 6), st.sampled_from([0.5, 3, 1000]), st.integers(0, 1000))
def test_posterior_matches_enumeration(model_count, group_count, spread, seed):
    rng = np.random.default_rng(seed)
    log_evidence = rng.normal(-5000, spread, (group_count, model_count))
    mean, exceedance, log_bayes_factor = enumerate_posterior(log_evidence, rng)
    posterior = compute_frequency_posterior(log_evidence, rng)
    assert_allclose(posterior.mean, mean, atol=1e-6 if model_count == 2 else 0.01)
    assert_allclose(posterior.exceedance, exceedance, atol=0.02)
    assert_allclose(posterior.log_bayes_factor, log_bayes_factor, atol=1e-6 if model_count == 2 else 0.1)


def test_identical_models_divide_their_frequency_among_many_groups(rng):
    # Models 0 and 1 have the same evidence, so their total is that of one model with the prior count 2.
    counts = np.array([120, 70, 60, 50])
    sources = np.arange(4).repeat(counts)
    posterior = compute_frequency_posterior(-500.0 * (sources[:, None] != [0, 0, 1, 2, 3]), rng)
    totals = rng.dirichlet(counts + np.array([2, 1, 1, 1]), 100_000)
    draws = np.hstack([totals[:, :1] * rng.dirichlet([1, 1], len(totals)), totals[:, 1:]])
    assert_allclose(posterior.mean, draws.mean(axis=0), atol=0.01)
    assert_allclose(posterior.exceedance, np.bincount(draws.argmax(axis=1), minlength=5) / len(draws), atol=0.03)


def test_protected_exceedance_is_rarely_decisive_in_balanced_populations(rng):
    # Each participant gives one normal observation, whose mean is -0.5 under one model and 0.5 under the other.
    means = np.array([-0.5, 0.5])
    decisive_count = 0
    for _ in range(200):
        observations = rng.normal(rng.choice(means, (40, 1)))
        posterior = compute_frequency_posterior(-((observations - means) ** 2) / 2, rng)
        risk = expit(-posterior.log_bayes_factor)
        decisive_count += ((1 - risk) * posterior.exceedance + risk / 2).max() > 0.95
    assert decisive_count <= 10


@pytest.mark.parametrize(("frequency", "is_decisive"), [(0.5, False), (0.9, True)])
def test_large_sample_does_not_take_a_common_error_in_the_evidence_for_a_difference(rng, frequency, is_decisive):
    means = np.array([-0.75, 0.75])
    observations = rng.normal(rng.choice(means, (20_000, 1), p=[frequency, 1 - frequency]))
    log_evidence = -((observations - means) ** 2) / 2 + [0.1, 0]
    assert compute_frequency_posterior(log_evidence, rng).exceedance[0] > 0.999
    _, exceedance, risk = average_over_offsets(log_evidence, rng)
    assert ((1 - risk) * exceedance[0] + risk / 2 > 0.95) == is_decisive


def test_frequency_table_matches_enumeration_and_is_reproducible(trials, rng):
    result = cm.fit("gcm:gamma=1,gcm:gamma=2,prototype", trials, by="participant", **TRIALS)
    table = cm.model_frequencies(result)
    log_evidence = -result.table.marginal_nll.to_numpy().reshape(4, 3)
    mean, exceedance, log_bayes_factor = enumerate_posterior(log_evidence, rng)
    risk = expit(-log_bayes_factor)
    assert_allclose(table.frequency, mean, atol=0.01)
    assert_allclose(table.omnibus_risk, risk, atol=0.02)
    assert_allclose(table.protected_exceedance, (1 - risk) * exceedance + risk / 3, atol=0.02)
    pd.testing.assert_frame_equal(cm.model_frequencies(result), table, check_exact=True)


def test_frequencies_reject_shared_parameters(trials):
    result = cm.fit("guess,guess:bias=1", trials, by="participant", share="bias", **TRIALS)
    with pytest.raises(cm.InputError, match="is for separate fits"):
        cm.model_frequencies(result)
