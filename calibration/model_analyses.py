"""The analyses that run for every registered model, on separate fits to each participant.

Each `measure_*` function takes a model's name, a design's name, a sample size and a random generator, and returns rows.
"""

import numpy as np

import catmodels as cm
from calibration import criteria, scoring
from calibration.designs import DESIGNS
from calibration.generators import GENERATORS, simulate_participants
from catmodels.models import REGISTRY

START_COUNT_FACTOR = 10
GAP_TOLERANCE = 0.5  # in -ln L; for a stochastic learner, twice its simulation error if that is more
FALSE_CONVERGENCE_MARGIN = 2  # beyond the tolerance
RIVAL_NAMES = ("gcm", "prototype", "linear", "unidimensional", "guess")
EXTRA_RIVAL_NAMES = {"gcm": ("alcove",)}  # too costly to fit to the participants of every model


def get_typical_start_count(model_name, design_name):
    """Return the number of starts that the model declares, or that it requests for this design if that is more."""
    model, design = REGISTRY[model_name](), DESIGNS[design_name]
    if model.capabilities.is_learner:
        return model.default_start_count
    predictor = model.on(cm.Design(design.stimuli, design.exemplars, design.categories))
    return max(model.default_start_count, predictor.search.start_count or 0)


def compute_true_losses(model_name, sample):
    """Return each participant's -ln L at their true values."""
    return [
        scoring.fit_participants(REGISTRY[model_name](**values), sample.select_participants([index])).table.nll[0]
        for index, values in enumerate(sample.true_values)
    ]


def score_optimum_gap(table, best_losses):
    """Return the rows for a table of fits, given the lowest known -ln L of each. A fit that failed is a miss."""
    simulation_errors = table.reindex(columns=["simulation_error"]).fillna(0).to_numpy(float)[:, 0]
    gaps = table.nll.to_numpy(float) - best_losses
    excess = gaps - np.maximum(GAP_TOLERANCE, 2 * simulation_errors)
    is_reached = excess <= 0
    is_false = (excess > FALSE_CONVERGENCE_MARGIN) & table.converged.to_numpy()

    def describe_gaps(is_selected):
        return ", ".join(f"participant {index}: {gaps[index]:.1f}" for index in np.flatnonzero(is_selected)[:5])

    return [
        criteria.create_row("reaches the optimum", is_reached, criteria.OPTIMUM_RATE, describe_gaps(~is_reached)),
        criteria.create_row("false convergence", is_false, criteria.FALSE_CONVERGENCE_RATE, describe_gaps(is_false)),
    ]


def measure_optimum_gap(model_name, design_name, sample_size, rng):
    sample = simulate_participants(model_name, design_name, sample_size, rng)
    result = scoring.fit_participants(model_name, sample)
    start_count = START_COUNT_FACTOR * get_typical_start_count(model_name, design_name)
    reference = scoring.fit_participants(model_name, sample, starts=start_count, seed=1)
    best_losses = np.fmin(reference.table.nll.to_numpy(float), compute_true_losses(model_name, sample))
    return score_optimum_gap(result.table, best_losses)


def measure_sample_coverage(model_name, sample):
    result = scoring.fit_participants(model_name, sample)
    truth = scoring.tabulate_true_values(sample.true_values, result.table)
    discrete_names = [name for name, entry in REGISTRY[model_name].get_declarations().items() if entry.is_discrete]
    table = scoring.run_analysis(cm.intervals, result).table
    return scoring.score_coverage(table, truth.drop(columns=discrete_names))


def measure_coverage(model_name, design_name, sample_size, rng):
    return measure_sample_coverage(model_name, simulate_participants(model_name, design_name, sample_size, rng))


def measure_sample_test_size(model_name, sample):
    model_class, null_values = REGISTRY[model_name], GENERATORS[model_name].null_values
    result = scoring.fit_participants({"null": model_class(**null_values), "full": model_class()}, sample)
    tests = scoring.compute_test_table(result)
    return scoring.score_test_size(tests[tests.participant != "all"], null_values)


def measure_test_size(model_name, design_name, sample_size, rng):
    sample = simulate_participants(model_name, design_name, sample_size, rng, **GENERATORS[model_name].null_values)
    return measure_sample_test_size(model_name, sample)


def measure_recovery(model_name, design_name, sample_size, rng):
    names = list(dict.fromkeys([model_name, *RIVAL_NAMES, *EXTRA_RIVAL_NAMES.get(model_name, ())]))
    sample = simulate_participants(model_name, design_name, sample_size, rng)
    try:
        result = scoring.fit_participants(names, sample)
    except cm.InputError as error:
        if REGISTRY[model_name].capabilities.response_names is None:
            raise
        raise scoring.RefusalError(str(error)) from error  # the rivals respond with categories, and this model does not
    return scoring.score_recovery(result.table, model_name)
