"""Computations that run for minutes or hours unless they are interrupted."""

import numpy as np

import catmodels as cm
from catmodels.trial_sequences import TrialSequences

rng = np.random.default_rng(0)
POINTS, LABELS = rng.random((100_000, 40)), np.arange(100_000) % 2
COUNTS = rng.integers(1, 9, (16, 100_000, 2))
NETWORK = cm.ALCOVE(sensitivity=1, phi=1, learning_rate=1e-6, attention_rate=0)


def fit_static(model, point_count, dimension_count):
    points = POINTS[:point_count, :dimension_count]
    design = cm.Design(points, points, LABELS[:point_count])
    return cm.estimate_batch(model, design, cm.Likelihood(COUNTS[:, :point_count]), starts=2000)


def create_sequence(item_count, trial_count, dimension_count):
    return TrialSequences(
        POINTS[:item_count, :dimension_count], LABELS[:item_count], np.arange(trial_count) % item_count
    )


def fit_sequence(model, item_count, trial_count):
    design = create_sequence(item_count, trial_count, 3)
    return cm.estimate_batch(model, design, cm.Likelihood(COUNTS[:, :trial_count]), starts=2000)


def predict_sequence(**settings):
    model = cm.GCM(gamma=1, attention=1 / 40, background=1, **settings)
    return model.on(create_sequence(100_000, 100_000, 40)).predict(sensitivity=np.linspace(1, 9, 16))


# Most of these spend their whole time in one call of a kernel.
LONG_RUNS = {
    "similarity": lambda: cm.summed_similarity(POINTS, POINTS, LABELS, sensitivity=1e4),
    "compiled fit": lambda: fit_static(cm.GCM(), 100_000, 3),
    "many free parameters": lambda: fit_static(cm.GCM(), 5000, 40),
    "fit by finite differences": lambda: fit_static(cm.SubgroupGCM(optimal_group=None), 5000, 3),
    "bound": lambda: fit_static(cm.ConjunctiveBound(), 100_000, 6),
    "sequential prediction": predict_sequence,
    "sequential prediction with power decay": lambda: predict_sequence(decay=0.5, decay_function="power"),
    "sequential fit": lambda: fit_sequence(cm.GCM(background=cm.Free()), 20_000, 100_000),
    "one learner": lambda: NETWORK.run(cm.Training(POINTS[:9999], LABELS[:9999], [cm.Blocks(999)], learners=2)),
    "profiles": lambda: cm.Population.from_arrays(np.ones(10**5), np.full((10**5, 24, 2), 0.5)).profiles(),
}
