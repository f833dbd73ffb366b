"""A data generator for every registered model, with the distribution of its true values. Nothing here uses catmodels.

>>> sample = simulate_participants("gcm", "five-four", 3, np.random.default_rng(0), gamma=1)
>>> list(sample.table.columns), len(sample.table), sample.true_values[0]["gamma"]
(['participant', 'trial', 'd1', 'd2', 'd3', 'd4', 'label', 'response'], 576, 1)

`catmodels.fit("gcm", sample.table, by="participant", **sample.options)` fits them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration import choice_models, distributions, equations, learning_models
from calibration.designs import DESIGNS
from calibration.distributions import add_bound_mass, create_choice, create_log_uniform, create_uniform, draw_attention

CATEGORY_NAMES = ("A", "B")


@dataclass(frozen=True)
class Generator:
    """A model's equations, and a distribution for each parameter that a default fit to one participant frees."""

    predict: Callable
    distributions: Mapping[str, Callable]
    null_values: Mapping[str, object]  # the null hypothesis whose test is calibrated
    is_stochastic: bool = False
    is_lapse_reversal: bool = False  # a lapse gives the opposite response, and not a random one
    response_names: tuple[str, str] = CATEGORY_NAMES
    is_costly: bool = False  # a fit takes too long on a design with many training items

    def draw_values(self, design, rng, **fixed_values):
        values = dict(fixed_values)
        for name, distribution in self.distributions.items():
            if name not in values:
                values[name] = distribution(rng, design, values)
        return values

    def compute_probabilities(self, trials, rng, lapse=0, **values):
        """Return the probability of the second response, of shape (observer_type_count, trial_count).

        A stochastic learner is run once, as one participant is.
        """
        arguments = (trials, rng) if self.is_stochastic else (trials,)
        random_probability = 2 * lapse if self.is_lapse_reversal else lapse
        return (1 - random_probability) * np.atleast_2d(self.predict(*arguments, **values)) + random_probability / 2


LAPSE = {"lapse": add_bound_mass(create_uniform(0, 0.15), 0)}
LEARNER_LAPSE = {"lapse": create_uniform(0.01, 0.15)}  # for the models whose lapse rate cannot be 0 in a fit
GUESSING = {"guessing": add_bound_mass(create_uniform(0, 0.3), 0)}
SENSITIVITY = create_log_uniform(3, 15)
GAMMA = create_log_uniform(0.7, 3)
BACKGROUND = create_log_uniform(0.1, 3)
RELIANCE = create_uniform(0.05, 0.95)
SIMILARITY = {"sensitivity": SENSITIVITY, "attention": draw_attention, "background": BACKGROUND}
RULE_RESPONSE = {
    "sensitivity": create_log_uniform(2, 15),
    "criterion": create_log_uniform(0.05, 1),
    "noise": create_log_uniform(0.05, 0.4),
}
BOUND_NOISE = {"noise": create_log_uniform(0.05, 0.4), **LAPSE}
NETWORK = {
    "sensitivity": SENSITIVITY,
    "phi": create_uniform(1, 4),
    "learning_rate": create_log_uniform(0.01, 0.15),
    "attention_rate": add_bound_mass(create_log_uniform(0.002, 0.1), 0),
    **LAPSE,
}

GENERATORS = {
    "gcm": Generator(choice_models.predict_gcm, {**SIMILARITY, "gamma": GAMMA, **LAPSE}, {"gamma": 1}),
    "gcm-subgroups": Generator(
        choice_models.predict_subgroup_gcm,
        {
            "sensitivity": SENSITIVITY,
            "gamma": GAMMA,
            "background": BACKGROUND,
            "focus": create_uniform(0.6, 1),
            **LAPSE,
        },
        {"gamma": 1},
        is_costly=True,
    ),
    "gcm-augmented": Generator(
        choice_models.predict_augmented_gcm,
        {**SIMILARITY, "gamma": GAMMA, "strength": add_bound_mass(create_log_uniform(0.2, 3), 0), **LAPSE},
        {"strength": 0},
        is_costly=True,
    ),
    "prototype": Generator(choice_models.predict_prototype, {**SIMILARITY, **LAPSE}, {"lapse": 0}),
    "prototype-additive": Generator(
        choice_models.predict_additive_prototype,
        {"attention": draw_attention, **GUESSING},
        {"guessing": 0.1, "lapse": 0},
    ),
    "mixed": Generator(
        choice_models.predict_mixed, {**SIMILARITY, "reliance": RELIANCE, **GUESSING}, {"reliance": 1}, is_costly=True
    ),
    "ebrw": Generator(
        choice_models.predict_ebrw, {**SIMILARITY, "threshold": create_uniform(1, 4), **LAPSE}, {"threshold": 2}
    ),
    "recognition": Generator(
        choice_models.predict_recognition,
        {"sensitivity": SENSITIVITY, "attention": draw_attention, "criterion": create_log_uniform(2, 20), **LAPSE},
        {"sensitivity": 6},
        response_names=("old", "new"),
    ),
    "rulex": Generator(choice_models.predict_rulex, {**RULE_RESPONSE, **LAPSE}, {"criterion": 0.3}),
    "rulex-deterministic": Generator(
        choice_models.predict_deterministic_rulex,
        {
            "locations": distributions.draw_exception_locations,
            "reach": distributions.draw_reach,
            "sensitivity": create_log_uniform(10, 60),
            "lapse": create_uniform(0.02, 0.3),
        },
        {"lapse": 0.1},
        is_costly=True,
    ),
    "hybrid": Generator(
        choice_models.predict_hybrid,
        {
            **RULE_RESPONSE,
            "reliance": RELIANCE,
            "exemplar_sensitivity": SENSITIVITY,
            "exemplar_attention": draw_attention,
            "gamma": GAMMA,
            "background": BACKGROUND,
            **LAPSE,
        },
        {"gamma": 1},
        is_costly=True,
    ),
    "alcove": Generator(learning_models.predict_alcove, NETWORK, {"phi": 2}, is_costly=True),
    "atrium": Generator(
        learning_models.predict_atrium,
        {
            **NETWORK,
            "phi": create_uniform(2, 6),
            "rule_rate": create_log_uniform(0.05, 0.5),
            "rule_gain": create_log_uniform(3, 20),
            "gate_rate": create_log_uniform(0.1, 2),
            "gate_bias": create_uniform(-2, 1),
        },
        {"gate_bias": 0},
        is_costly=True,
    ),
    "covis": Generator(
        learning_models.simulate_covis,
        {"perseveration": create_log_uniform(0.5, 20), "selection": create_log_uniform(0.5, 10), **LEARNER_LAPSE},
        {"perseveration": 1},
        is_stochastic=True,
        is_lapse_reversal=True,
        is_costly=True,
    ),
    "rulex-binary": Generator(
        learning_models.simulate_binary_rulex,
        {"storage": create_uniform(0.4, 1), "criterion": create_uniform(0.55, 0.9), **LEARNER_LAPSE},
        {"storage": 0.6},
        is_stochastic=True,
        is_lapse_reversal=True,
    ),
    "rulex-learning": Generator(
        learning_models.simulate_learning_rulex,
        {
            **RULE_RESPONSE,
            "salience": draw_attention,
            "storage": create_uniform(0.2, 1),
            "tolerance": create_uniform(1, 5),
            "doubling": create_uniform(0, 0.5),
            "edge": create_uniform(0, 2),
            **LEARNER_LAPSE,
        },
        {"storage": 0.6},
        is_stochastic=True,
        is_costly=True,
    ),
    "unidimensional": Generator(
        choice_models.predict_unidimensional,
        {
            "dimension": distributions.draw_dimension,
            "category": create_choice(0, 1),
            "criterion": create_uniform(0.35, 0.65),
            **BOUND_NOISE,
        },
        {"criterion": 0.5},
    ),
    "conjunctive": Generator(
        choice_models.predict_conjunctive,
        {
            "corner": distributions.draw_corner,
            "category": create_choice(0, 1),
            "criteria": distributions.draw_criteria,
            **BOUND_NOISE,
        },
        {"lapse": 0.05},
    ),
    "linear": Generator(
        choice_models.predict_linear,
        {"coefficients": distributions.draw_linear_coefficients, "offset": distributions.draw_offset, **BOUND_NOISE},
        {"noise": 0.15},
    ),
    "quadratic": Generator(
        choice_models.predict_quadratic,
        {"coefficients": distributions.draw_quadratic_coefficients, "offset": distributions.draw_offset, **BOUND_NOISE},
        {"lapse": 0.05},
    ),
    "guess": Generator(choice_models.predict_guess, {"bias": distributions.draw_bias}, {"bias": (0.5, 0.5)}),
}
TIME_DISTRIBUTIONS = {  # EBRW's further parameters, for times in milliseconds
    "threshold": create_choice(2, 3, 4),
    "step_time": create_log_uniform(0.05, 0.5),
    "time_scale": create_log_uniform(50, 200),
    "residual": create_uniform(250, 500),
}
TRAINED_DISTRIBUTIONS = {"sensitivity": create_log_uniform(3, 10), "attention": draw_attention, **LAPSE}


class Sample(NamedTuple):
    table: pd.DataFrame  # a row for each trial
    true_values: list[dict]  # by participant
    options: dict  # the keywords of `catmodels.fit` that name the columns

    def select_participants(self, indices):
        return self._replace(
            table=self.table[self.table.participant.isin(indices)],
            true_values=[self.true_values[index] for index in indices],
        )


def tabulate_sample(all_trials, responses, true_values, response_names=CATEGORY_NAMES):
    """Return a Sample from lists that have an entry for each participant. A response is 0 or 1."""
    dimension_names, trial_count = all_trials[0].design.dimension_names, len(all_trials[0].items)
    participants, trial_indices = np.divmod(np.arange(len(all_trials) * trial_count), trial_count)
    table = pd.DataFrame({"participant": participants, "trial": trial_indices + 1})
    table[dimension_names] = np.vstack([trials.points for trials in all_trials])
    table["label"] = np.array([*CATEGORY_NAMES, None])[np.concatenate([trials.labels for trials in all_trials])]
    table["response"] = np.array(response_names)[np.concatenate(responses).astype(int)]
    # Sequential memory is the default. It is named because rule users, who are accurate at once, look already trained.
    options = {"dims": dimension_names, "category": "label", "response": "response", "memory": "sequential"}
    return Sample(table, true_values, options)


def simulate_participants(model_name, design_name, participant_count, rng, **fixed_values):
    """Return a Sample in which each participant has their own trial order, observer type and parameter values."""
    generator, design = GENERATORS[model_name], DESIGNS[design_name]
    all_trials, responses, true_values = [], [], []
    for _ in range(participant_count):
        all_trials.append(design.draw_trials(rng))
        true_values.append(generator.draw_values(design, rng, **fixed_values))
        probabilities = rng.choice(generator.compute_probabilities(all_trials[-1], rng, **true_values[-1]))
        responses.append(rng.random(len(probabilities)) < probabilities)
    return tabulate_sample(all_trials, responses, true_values, generator.response_names)


def simulate_timed_participants(design_name, participant_count, rng, **fixed_values):
    """Return a Sample of EBRW participants with the column `rt`. A lapse changes a response, and not its time."""
    design = DESIGNS[design_name]
    all_trials, responses, true_values, times = [], [], [], []
    for _ in range(participant_count):
        time_values = {name: distribution(rng, design, {}) for name, distribution in TIME_DISTRIBUTIONS.items()}
        values = GENERATORS["ebrw"].draw_values(design, rng, **time_values | fixed_values)
        all_trials.append(design.draw_trials(rng))
        true_values.append(dict(values))
        lapse = values.pop("lapse")
        choices, trial_times = choice_models.simulate_random_walks(all_trials[-1], rng, **values)
        responses.append(choices ^ (rng.random(len(choices)) < lapse / 2))
        times.append(trial_times)
    sample = tabulate_sample(all_trials, responses, true_values)
    return Sample(sample.table.assign(rt=np.concatenate(times)), true_values, sample.options | {"rt": "rt"})


def predict_after_training(model_name, design, sensitivity, attention, lapse, gamma=1):
    """Return the probability of the second category for each stimulus under final memory, for gcm or prototype."""
    exemplars, categories = design.exemplars, design.categories
    if model_name == "prototype":
        exemplars, categories = [exemplars[categories == k].mean(axis=0) for k in (0, 1)], (0, 1)
    probabilities = equations.predict_gcm(design.stimuli, exemplars, categories, sensitivity, gamma, attention)
    return (1 - lapse) * probabilities[:, 1] + lapse / 2


def draw_trained_values(design, rng, **fixed_values):
    """Return the arguments of `predict_after_training` for one participant."""
    return {name: draw(rng, design, {}) for name, draw in TRAINED_DISTRIBUTIONS.items()} | fixed_values


def simulate_test_counts(model_names, design_name, repeat_count, rng, **fixed_values):
    """Return a Sample of counts from a test after training, with a participant for each entry of `model_names`."""
    design = DESIGNS[design_name]
    true_values = [draw_trained_values(design, rng, **fixed_values) for _ in model_names]
    pairs = zip(model_names, true_values, strict=True)
    counts = rng.binomial(repeat_count, [predict_after_training(name, design, **values) for name, values in pairs])
    participants, items = np.divmod(np.arange(counts.size), len(design.stimuli))
    table = pd.DataFrame(design.stimuli[items], columns=design.dimension_names).assign(
        participant=participants,
        label=np.array([*CATEGORY_NAMES, None])[design.labels[items]],
        count_a=repeat_count - counts.ravel(),
        count_b=counts.ravel(),
    )
    options = {"dims": design.dimension_names, "category": "label", "counts": {"A": "count_a", "B": "count_b"}}
    return Sample(table, true_values, options)


def simulate_accurate_linear_participants(participant_count, rng, trial_count=100):
    """Return a Sample from a diagonal bound whose noise is 2/15 of the stimuli's SD, so that errors are rare."""
    values = {"coefficients": np.array([1, -1]) / np.sqrt(2), "offset": 0, "noise": 2}
    table = pd.DataFrame(rng.normal(50, 15, (participant_count * trial_count, 2)), columns=["d1", "d2"])
    is_second = table.to_numpy() @ values["coefficients"] > rng.normal(0, values["noise"], len(table))
    table = table.assign(participant=table.index // trial_count, response=np.where(is_second, "B", "A"))
    return Sample(table, [values] * participant_count, {"dims": ["d1", "d2"], "response": "response"})
