"""With any value for one argument, a callable of the array layer either succeeds or raises InputError."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import catmodels as cm
from catmodels.similarity import Geometry, compare_with_exemplars, sensitivity_range

POINTS = [[0.0, 1.0], [1.0, 3.0], [2.0, 0.5]]
STIMULI = {"probes": POINTS, "exemplars": POINTS, "categories": [0, 1, 1], "frequencies": [1, 2, 1]}
NAMES = {"dimension_names": ["x", "y"], "category_names": ["A", "B"]}
PROBABILITIES = np.full((2, 3, 2), 0.5)
GEOMETRY = Geometry(1.0, 1.0)
DESIGN = cm.Design(**STIMULI)
SEQUENCES = cm.TrialSequences(POINTS, [0, 1, -1], [0, 1, 2])
POPULATION = cm.Population.alike(PROBABILITIES)
MATRIX = [[0, 1, 3], [1, 0, 2], [3, 2, 0]]
BATCH = {
    "sensitivity": np.ones(2),
    "attention": np.ones((2, 2)),
    "gamma": np.ones(2),
    "bias": np.ones((2, 2)),
    "background": np.ones(2),
    "decay": np.ones(2),
    "out": None,
}


def create_training(phase_type, **fields):
    return cm.Training(POINTS, [0, 1, None], [phase_type(**fields)])


# By name, a callable and valid arguments for it.
CALLS = {
    "Design": (
        cm.Design,
        {**STIMULI, **NAMES, "features": ["x", "y"], "withheld": [0, -1, 2], "exemplar_groups": [0, 1, 1]},
    ),
    "with_probes": (DESIGN.with_probes, {"probes": POINTS}),
    "with_history": (DESIGN.with_history, {"history": [1, 1, 2]}),
    "select_features": (DESIGN.select_features, {"by_dimension": np.ones(2)}),
    "Probes": (cm.Probes, {"probes": POINTS, **NAMES}),
    "TrialSequences": (
        cm.TrialSequences,
        {"items": POINTS, "labels": [0, 1, -1], "orders": [0, 2], "first_trial": 0, "last_time": 1, **NAMES},
    ),
    "with_trials": (SEQUENCES.with_trials, {"orders": [2, 1], "first_trial": 1}),
    "find_first_presentations": (SEQUENCES.find_first_presentations, {"keys": np.array([0, 1, -1]), "key_count": 2}),
    "sum_earlier_trials": (SEQUENCES.sum_earlier_trials, {"values": np.ones(3)}),
    "Training": (
        cm.Training,
        {"stimuli": POINTS, "categories": [0, 1, None], "phases": [cm.Blocks(1)], "frequencies": [1, 2, 0]}
        | {"learners": 2, "seed": 0, **NAMES},
    ),
    "Blocks": (partial(create_training, cm.Blocks), {"count": 2, "repeats": 2, "separately": True, "record": True}),
    "Trials": (partial(create_training, cm.Trials), {"order": [0, 1], "record": True}),
    "Transfer": (partial(create_training, cm.Transfer), {"rows": [2]}),
    "with_seed": (create_training(cm.Transfer).with_seed, {"seed": 1, "learners": 2}),
    "Population": (
        cm.Population,
        {"weights": [0.5, 0.5], "type_probabilities": PROBABILITIES, "type_times": np.ones((2, 3))},
    ),
    "from_arrays": (cm.Population.from_arrays, {"weights": [1, 2], "type_probabilities": PROBABILITIES}),
    "alike": (cm.Population.alike, {"type_probabilities": PROBABILITIES}),
    "select_observer_type": (POPULATION.select_observer_type, {"observer_type": 1}),
    "apply_lapse_rate": (cm.Population.alike(np.array([PROBABILITIES] * 2)).apply_lapse_rate, {"lapse": np.ones(2)}),
    "draw": (POPULATION.draw, {"rng": np.random.default_rng(0), "events": [[0], [2]], "types": np.array([1, 0])}),
    "profiles": (POPULATION.profiles, {"events": [0, 2], "listed": [[0, 1]], "presentations": 3}),
    "summed_similarity": (
        cm.summed_similarity,
        {**STIMULI, "sensitivity": 1, "attention": [1, 2], "metric": "euclidean", "gradient": "gaussian"},
    ),
    "compare_static": (partial(compare_with_exemplars, DESIGN, GEOMETRY), BATCH),
    "compare_sequential": (partial(compare_with_exemplars, SEQUENCES, GEOMETRY), BATCH | {"is_power_decay": True}),
    "sensitivity_range": (partial(sensitivity_range, DESIGN, GEOMETRY), {"attention": [1, 2]}),
    "mds": (
        cm.mds,
        {"matrix": MATRIX, "kind": "distance", "dimensions": 2, "metric": "euclidean", "scale": "ratio"}
        | {"target": None, "starts": 1, "seed": 0},
    ),
    "mds_levels": (
        partial(cm.mds, kind="similarity", starts=1),
        {"matrix": MATRIX, "ceiling": 4, "levels": [[0], [1], [2]], "dimensions": 1},
    ),
}

scalars = st.one_of(
    st.integers(-2, 4),
    st.floats(),
    st.sampled_from([None, True, "", "a", "1", b"1", 1j, 2**63, 10**400, pd.NA, {}, {1}, object()]),
)
values = st.one_of(
    st.recursive(scalars, lambda children: st.lists(children, max_size=3), max_leaves=9),
    arrays(st.sampled_from(["f8", "i8", "u8", "?", "U1", "c16"]), array_shapes(min_dims=0, min_side=0, max_side=3)),
)
EXAMPLES = [
    *(None, "text", 2, -1, 0.5, np.nan, 10**400, pd.NA, object(), [], [[]], [[0, 1], [2]], np.zeros((0, 2))),
    *([0, 1, None], ["a", "b", "c"], [0, 1, 10**400], [-1, -2], [0, 1, 2], np.array([0, 1]), np.ones((3, 3, 3, 3, 3))),
    *(np.full((3, 3), scale) for scale in (1e-200, 1e308)),
    [[0, np.inf, 1], [-np.inf, 0, 1], [1, 1, 0]],
]


def add_examples(test):
    for value in EXAMPLES:
        test = example(value=value)(test)
    return test


@pytest.mark.parametrize("call_name", CALLS)
def test_unmodified_arguments_are_valid(call_name):
    function, arguments = CALLS[call_name]
    assert function(**arguments) is not None


@pytest.mark.parametrize(
    ("call_name", "argument_name"), [(call_name, name) for call_name in CALLS for name in CALLS[call_name][1]]
)
@add_examples
@given(value=values)
def test_arbitrary_argument_raises_only_input_error(call_name, argument_name, value):
    function, arguments = CALLS[call_name]
    with suppress(cm.InputError):
        function(**{**arguments, argument_name: value})
