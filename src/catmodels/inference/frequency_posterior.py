"""The posterior of model frequencies under a uniform prior, given each group's evidence for each model.

With the frequencies r, group i has the likelihood sum(r * evidence[i]). Two models are integrated by quadrature. More
are sampled by sequential Monte Carlo, in which the likelihood is raised to a power that increases from 0 to 1.

A particle is a unit vector of 2 * model_count entries, and a model's frequency is the sum of the squares of its two
entries. The uniform distribution on that sphere gives the uniform prior, and has no boundary.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import expit, logsumexp, ndtri

from catmodels._core.parallel import limit_blas_threads
from catmodels.validation import Array

NODE_COUNT = 4096  # of the quadrature; it is even, so that no node lies on equal frequencies
PARTICLE_COUNT_RANGE = (512, 4096)
MAX_CELL_COUNT = 2**18  # of a (particle_count, group_count) array, if the particle count is within its range
MIN_EFFECTIVE_FRACTION = 0.6  # of the particles, after one increase of the power
SAMPLING_ROUND_COUNT = 10  # moves of every particle at the power 1
STEP_SIZE = 0.3  # divided by the square root of the curvature of the log posterior
OFFSET_COUNT = 5
OFFSET_SD = 0.15  # of the error in the difference between two log evidences that is common to all groups


class FrequencyPosterior(NamedTuple):
    """Summaries of the posterior. The arrays have an entry for each model."""

    mean: Array
    exceedance: Array  # the probability of being the most frequent model
    log_bayes_factor: float  # of the uniform prior against frequencies that are exactly equal


def average_over_offsets(log_evidence: Array, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Return the mean, the exceedance and the omnibus risk, averaged over errors in each model's log evidence.

    No prior matches the population exactly, which shifts a model's evidence in all groups alike. Where one group's data
    say little, a large sample would take that shift for a difference in frequency. Each offset has the same weight.
    """
    quantiles = ndtri((np.arange(OFFSET_COUNT) + 0.5) / OFFSET_COUNT) * OFFSET_SD / 2
    columns = [quantiles, -quantiles, *(rng.permutation(quantiles) for _ in log_evidence[0, 2:])]
    posteriors = [compute_frequency_posterior(log_evidence + offsets, rng) for offsets in np.transpose(columns)]
    means, exceedances, log_bayes_factors = map(np.array, zip(*posteriors, strict=True))
    # The exceedance is conditional on unequal frequencies.
    weights = expit(log_bayes_factors) + 1e-300
    return means.mean(axis=0), weights @ exceedances / weights.sum(), float(expit(-log_bayes_factors).mean())


@limit_blas_threads()
def compute_frequency_posterior(log_evidence: Array, rng: np.random.Generator) -> FrequencyPosterior:
    """Return the posterior for log evidences of shape (group_count, model_count)."""
    evidence = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
    evidence /= evidence.mean(axis=1, keepdims=True)  # equal frequencies then have the likelihood 1
    if evidence.shape[1] == 2:
        frequencies, weights, log_bayes_factor = _integrate_two_models(evidence)
    else:
        frequencies, log_bayes_factor = _sample_frequencies(evidence, rng)
        weights = np.full(len(frequencies), 1 / len(frequencies))
    exceedance = np.bincount(frequencies.argmax(axis=1), weights, evidence.shape[1])
    return FrequencyPosterior(weights @ frequencies, exceedance / exceedance.sum(), log_bayes_factor)


def _compute_log_likelihoods(frequencies: Array, evidence: Array) -> Array:
    chunks = np.array_split(evidence, math.ceil(len(evidence) * len(frequencies) / MAX_CELL_COUNT))
    return np.asarray(sum(np.log(frequencies @ chunk.T).sum(axis=1) for chunk in chunks))


def _integrate_two_models(evidence: Array) -> tuple[Array, Array, float]:
    """Return the nodes of a midpoint rule in the angle, their posterior weights, and the log marginal likelihood."""
    angles = (np.arange(NODE_COUNT) + 0.5) * np.pi / (2 * NODE_COUNT)
    frequencies = np.column_stack([np.sin(angles), np.cos(angles)]) ** 2
    prior = np.sin(2 * angles)
    log_joint = np.log(prior / prior.sum()) + _compute_log_likelihoods(frequencies, evidence)
    log_marginal = float(logsumexp(log_joint))
    return frequencies, np.exp(log_joint - log_marginal), log_marginal


def _sample_frequencies(evidence: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Return (draw_count, model_count) draws from the posterior, and the log marginal likelihood."""
    group_count, model_count = evidence.shape
    particle_count = int(np.clip(MAX_CELL_COUNT // group_count, *PARTICLE_COUNT_RANGE))
    particles = rng.normal(size=(2, particle_count, model_count))
    particles /= np.sqrt(_compute_inner_products(particles, particles))
    log_likelihoods = _compute_log_likelihoods(_convert_to_frequencies(particles), evidence)
    power = log_marginal = 0.0
    while power < 1:
        next_power = _find_next_power(log_likelihoods, power)
        log_weights = (next_power - power) * log_likelihoods
        log_total = float(logsumexp(log_weights))
        log_marginal += log_total - math.log(particle_count)
        power = next_power
        quantiles = (np.arange(particle_count) + rng.random()) / particle_count
        kept = np.exp(log_weights - log_total).cumsum().searchsorted(quantiles).clip(max=particle_count - 1)
        particles, log_likelihoods = _move_particles(particles[:, kept], log_likelihoods[kept], evidence, power, rng)
    draws = []
    for _ in range(SAMPLING_ROUND_COUNT):
        particles, log_likelihoods = _move_particles(particles, log_likelihoods, evidence, power, rng)
        draws.append(_convert_to_frequencies(particles))
    return np.concatenate(draws), log_marginal


def _find_next_power(log_likelihoods: Array, power: float) -> float:
    """Return a power up to 1 whose importance weights keep `MIN_EFFECTIVE_FRACTION` of the effective sample size."""
    next_power = 1.0
    while True:
        weights = np.exp((next_power - power) * (log_likelihoods - log_likelihoods.max()))
        if weights.mean() ** 2 >= MIN_EFFECTIVE_FRACTION * (weights**2).mean():
            return next_power
        next_power = power + 0.8 * (next_power - power)


def _convert_to_frequencies(particles: Array) -> Array:
    return np.asarray(particles[0] ** 2 + particles[1] ** 2)


def _compute_inner_products(first: Array, second: Array) -> Array:
    """Return (particle_count, 1) inner products of two arrays of shape (2, particle_count, model_count)."""
    return np.asarray(np.einsum("apm,apm->p", first, second)[:, None])


def _compute_tangent_gradients(particles: Array, evidence: Array) -> Array:
    """Return the gradient of the log likelihood along the sphere. Its radial component is twice the group count."""
    likelihoods = _convert_to_frequencies(particles) @ evidence.T
    gradients = np.reciprocal(likelihoods, out=likelihoods) @ evidence
    return np.asarray(2 * particles * (gradients - len(evidence)))


def _move_particles(
    particles: Array, log_likelihoods: Array, evidence: Array, power: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the particles and their log likelihoods after one transition of Hamiltonian Monte Carlo on the sphere."""
    group_count, model_count = evidence.shape
    curvature = power * group_count + model_count
    steps = rng.uniform(0.5, 1.5, (len(log_likelihoods), 1)) * STEP_SIZE / math.sqrt(curvature)
    velocities = rng.normal(size=particles.shape)
    velocities -= _compute_inner_products(velocities, particles) * particles
    initial_energies = _compute_inner_products(velocities, velocities)[:, 0] / 2 - power * log_likelihoods
    positions = particles
    half_impulses = steps * power / 2 * _compute_tangent_gradients(positions, evidence)
    # A trajectory is about as long as the prior's SD, so that it crosses the directions that the data leave flat.
    for _ in range(math.ceil(math.sqrt(curvature / model_count) / STEP_SIZE)):
        velocities += half_impulses
        speeds = np.sqrt(_compute_inner_products(velocities, velocities))
        cosines, sines = np.cos(speeds * steps), np.sin(speeds * steps)
        moved = positions * cosines + velocities * (sines / speeds)
        velocities = velocities * cosines - positions * (sines * speeds)
        positions = moved / np.sqrt(_compute_inner_products(moved, moved))
        half_impulses = steps * power / 2 * _compute_tangent_gradients(positions, evidence)
        velocities += half_impulses
    proposed = _compute_log_likelihoods(_convert_to_frequencies(positions), evidence)
    energies = _compute_inner_products(velocities, velocities)[:, 0] / 2 - power * proposed
    is_accepted = rng.exponential(size=len(energies)) > energies - initial_energies
    return np.where(is_accepted[:, None], positions, particles), np.where(is_accepted, proposed, log_likelihoods)
