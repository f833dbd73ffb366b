"""Sample observers from a fitted population, and summarize them as the papers summarize their data."""

import numpy as np

import catmodels as cm


def sample_observers(
    population: cm.Population, measure: cm.Profiles, observer_count: int, sample_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's proportion of A responses by stimulus, and its proportion of observers by profile.

    The shapes are (sample_count, stimulus_count) and (sample_count, profile_count). `measure.presentations` must be
    odd, so that every observer has a majority response.
    """
    observer_types = rng.choice(len(population.weights), (sample_count, observer_count), p=population.weights)
    counts_a = rng.binomial(measure.presentations, population.type_probabilities[observer_types, :, 0].clip(0, 1))
    majorities = np.eye(2)[1 * (2 * counts_a < measure.presentations)]
    return counts_a.mean(axis=1) / measure.presentations, measure(cm.Population.alike(majorities))
