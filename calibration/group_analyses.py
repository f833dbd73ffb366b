"""The analyses that run for one model each: groups of participants, response times and cross-validation.

The functions have the signature of those in `model_analyses`. For groups, the sample size counts experiments.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import catmodels as cm
from calibration import criteria, generators, model_analyses, scoring
from calibration.designs import DESIGNS

GROUP_SIZE = 20  # participants in an experiment
SHARED_GROUP_SIZE = 10  # the same, where parameters are shared
REPEAT_COUNT = 5  # tests of each stimulus
POPULATION_SIZE = 5000  # participants whose mean defines the population's values
MAX_LAPSE = 0.2  # in a default fit


def simulate_experiment(model_names, design_name, rng, **fixed_values):
    return generators.simulate_test_counts(model_names, design_name, REPEAT_COUNT, rng, **fixed_values)


@cache
def find_population_values(model_name, design_name):
    """Return the values to which one fit to many unequal participants converges, by a search in SciPy."""
    design, rng = DESIGNS[design_name], np.random.default_rng(0)
    population = [generators.draw_trained_values(design, rng) for _ in range(POPULATION_SIZE)]
    means = np.mean([generators.predict_after_training(model_name, design, **values) for values in population], axis=0)

    def unpack_values(point):
        return {"sensitivity": point[1:].sum(), "attention": point[1:] / point[1:].sum(), "lapse": point[0]}

    def compute_expected_loss(point):
        probabilities = generators.predict_after_training(model_name, design, **unpack_values(point))
        return -means @ np.log(probabilities) - (1 - means) @ np.log1p(-probabilities)

    bounds = [(0, MAX_LAPSE), *[(0.01, 10)] * design.dimension_count]
    return unpack_values(
        minimize(compute_expected_loss, [0.1] + [1] * design.dimension_count, bounds=bounds, tol=1e-14).x
    )


def fit_pooled_experiments(models, model_name, design_name, sample_size, rng):
    """Return one fit of each of `models` to all the participants of each experiment."""
    samples = [simulate_experiment([model_name] * GROUP_SIZE, design_name, rng) for _ in range(sample_size)]
    table = pd.concat(
        sample.table.assign(experiment=index, participant=sample.table.participant + index * GROUP_SIZE)
        for index, sample in enumerate(samples)
    )
    return cm.fit(models, table, by="experiment", participant="participant", quiet=True, **samples[0].options)


def measure_pooled_coverage(model_name, design_name, sample_size, rng):
    result = fit_pooled_experiments(cm.GCM(gamma=1), model_name, design_name, sample_size, rng)
    truth = scoring.tabulate_true_values([find_population_values(model_name, design_name)] * sample_size, result.table)
    return scoring.score_coverage(scoring.run_analysis(cm.intervals, result).table, truth)


def measure_pooled_test_size(model_name, design_name, sample_size, rng):
    null_values = {"attention": find_population_values(model_name, design_name)["attention"]}
    models = {"null": cm.GCM(gamma=1, **null_values), "full": cm.GCM(gamma=1)}
    tests = scoring.compute_test_table(fit_pooled_experiments(models, model_name, design_name, sample_size, rng))
    return scoring.score_test_size(tests[tests.experiment != "all"], null_values)


def measure_group_test_size(model_name, design_name, sample_size, rng, group_size=GROUP_SIZE, **options):
    """Measure the last row of the test of gamma = 1, which is for all the participants together."""
    last_rows = []
    for _ in range(sample_size):
        sample = simulate_experiment([model_name] * group_size, design_name, rng, gamma=1)
        result = scoring.fit_participants({"null": cm.GCM(gamma=1), "full": cm.GCM()}, sample, **options)
        last_rows.append(scoring.compute_test_table(result).tail(1))
    return scoring.score_test_size(pd.concat(last_rows), ["gamma"])


def measure_shared_test_size(model_name, design_name, sample_size, rng):
    return measure_group_test_size(model_name, design_name, sample_size, rng, SHARED_GROUP_SIZE, share="gamma")


def iter_shared_fits(models, model_name, design_name, sample_size, rng):
    """Yield each experiment's true gamma, which its participants have in common, and the fits that share it."""
    for _ in range(sample_size):
        gamma = generators.GAMMA(rng, DESIGNS[design_name], {})
        sample = simulate_experiment([model_name] * SHARED_GROUP_SIZE, design_name, rng, gamma=gamma)
        yield gamma, scoring.fit_participants(models, sample, share="gamma")


def measure_shared_coverage(model_name, design_name, sample_size, rng):
    first_rows = [
        scoring.run_analysis(cm.intervals, result).table.head(1).assign(true_gamma=gamma)
        for gamma, result in iter_shared_fits(model_name, model_name, design_name, sample_size, rng)
    ]
    table = pd.concat(first_rows)
    return scoring.score_coverage(table, pd.DataFrame({"gamma": table.true_gamma}))


def measure_shared_recovery(model_name, design_name, sample_size, rng):
    """Score each participant. The interval neglects their dependence through the one shared estimate."""
    fits = iter_shared_fits([model_name, "prototype"], model_name, design_name, sample_size, rng)
    return scoring.score_recovery(pd.concat(result.table for _, result in fits), model_name)


def measure_exceedance(model_name, design_name, sample_size, rng):
    """Measure how often one model is called the commoner, where exactly half of the participants follow each."""
    exceedances = []
    for _ in range(sample_size):
        sample = simulate_experiment([model_name, "prototype"] * (GROUP_SIZE // 2), design_name, rng)
        result = scoring.fit_participants([cm.GCM(gamma=1), cm.Prototype()], sample)
        exceedances.append(cm.model_frequencies(result).protected_exceedance.max())
    is_certain = ~(np.array(exceedances) <= 0.95)
    return [criteria.create_row("protected exceedance over .95", is_certain, criteria.STRONG_ERROR_RATE)]


def measure_time_coverage(model_name, design_name, sample_size, rng):
    sample = generators.simulate_timed_participants(design_name, sample_size, rng)
    return model_analyses.measure_sample_coverage(model_name, sample)


def measure_time_test_size(model_name, design_name, sample_size, rng):
    null_values = generators.GENERATORS[model_name].null_values
    sample = generators.simulate_timed_participants(design_name, sample_size, rng, **null_values)
    return model_analyses.measure_sample_test_size(model_name, sample)


def measure_cross_validation(model_name, design_name, sample_size, rng):
    sample = generators.simulate_accurate_linear_participants(sample_size, rng)
    result = scoring.fit_participants([model_name, "unidimensional", "guess"], sample)
    scores = scoring.run_analysis(cm.cross_validate, result)
    winners = scores.pivot(index="participant", columns="model", values="cv_nll").idxmin(axis=1)
    return [criteria.create_row("recovery rate", winners == model_name, criteria.CROSS_VALIDATION_RECOVERY)]
