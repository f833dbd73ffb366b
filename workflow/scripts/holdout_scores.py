"""Score a fitted learner on trial orders that the optimizer did not use."""

from collections.abc import Callable

import pandas as pd

import catmodels as cm

SEED_COUNT = 20


def compute_holdout_scores(
    model: cm.Learner, training: cm.Training, compute_scores: Callable[[cm.Population], dict[str, float]]
) -> dict[str, float]:
    """Return each score's mean, SD, minimum and maximum over the SEED_COUNT seeds after `training.seed`."""
    seeds = range(training.seed + 1, training.seed + 1 + SEED_COUNT)
    scores = pd.DataFrame(compute_scores(model.on(training.with_seed(seed)).predict()) for seed in seeds)
    summaries = {"": scores.mean(), "_sd": scores.std(), "_lowest": scores.min(), "_highest": scores.max()}
    return {f"{name}{suffix}": values[name] for name in scores for suffix, values in summaries.items()}
