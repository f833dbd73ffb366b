"""Guards that run before a user's model is fitted to a table. `catmodels.testing` has the thorough tests."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from catmodels.design import Design
from catmodels.exceptions import InputError
from catmodels.messages import format_option
from catmodels.models.base import Model
from catmodels.models.predictor import Predictor
from catmodels.parameters import Values, fill_fixed_values
from catmodels.search.parameter_space import ParameterSpace
from catmodels.trial_sequences import TrialSequences

SAMPLE_SIZE = 8  # the number of events that are tested
VECTOR_COUNT = 4  # and of parameter vectors

_verified: set[tuple[type[Model], str, type[Design], bool]] = set()


def verify_model(model: Model, design: Design) -> None:
    """Test a user's model, for the two mistakes that would give a plausible fit.

    A pass holds for the model's class with the same options, on the same class of design.
    """
    if model.is_built_in():
        return
    options = [getattr(model, item.name) for item in fields(model) if item.name not in model.get_declarations()]
    if (key := (type(model), repr(options), type(design), design.withheld is None)) not in _verified:
        _check_batch_independence(model.on(design))
        if model.capabilities.training_data == "exemplars" and not model.capabilities.derives_structure_from_labels:
            _check_memory(model, design)
        _verified.add(key)


def _generate_values(predictor: Predictor) -> Values:
    space = ParameterSpace(predictor.parameters)
    free_values = space.unpack_values(space.to_values(space.generate_starts(VECTOR_COUNT, seed=0)))
    return fill_fixed_values(predictor.parameters, free_values, VECTOR_COUNT)


def _check_batch_independence(predictor: Predictor) -> None:
    values = _generate_values(predictor)
    expected = predictor.compute_population(values).probabilities
    actual = predictor.compute_population({name: value[::-1] for name, value in values.items()}).probabilities
    if not np.allclose(actual[::-1], expected, atol=1e-6, equal_nan=True):
        raise ValueError(
            f"{type(predictor.model).__name__}'s predictions for a parameter vector depend on its index in the batch. "
            "Each parameter has a value for each member of the batch, and random numbers must come from training.seed."
        )


def _check_memory(model: Model, design: Design) -> None:
    """Raise InputError if a prediction depends on feedback that is not in memory for its event.

    Such a model reads `design.exemplars` as its memory. It would see each trial's own label, and beat every other.
    """
    if isinstance(design, TrialSequences):
        memory, pairs = "sequential", _generate_sequential_pairs(design)
    elif design.withheld is not None:
        memory, pairs = "leave-one-out", _generate_leave_one_out_pairs(design)
    else:
        return
    for pair in pairs:
        predictors = list(map(model.on, pair))
        values = _generate_values(predictors[0])
        first, second = (predictor.compute_population(values).probabilities[:, 0] for predictor in predictors)
        if not np.allclose(first, second, equal_nan=True):
            raise InputError(
                f"{type(model).__name__} predicts from feedback that is not in {memory} memory. In its method on, "
                "weight the exemplars by design.count_presentations(), or use compare_with_exemplars; or else give "
                f"{format_option('memory', 'final')}."
            )


def _generate_sequential_pairs(design: TrialSequences) -> Iterator[tuple[Design, Design]]:
    """Yield designs with the same first stimulus, whose later trials differ in their labels and their number."""
    items = design.items[design.exemplar_items[:SAMPLE_SIZE]]
    indices, count = np.arange(len(items)), design.category_count
    for first in indices:
        order = np.roll(indices, -first)
        yield (
            TrialSequences(items, indices % count, order, **design.name_keywords),
            TrialSequences(items, (indices + 1) % count, np.tile(order, 2), **design.name_keywords),
        )


def _generate_leave_one_out_pairs(design: Design) -> Iterator[tuple[Design, Design]]:
    """Yield designs with one probe, which differ in the label of the exemplar that is withheld from it."""
    assert design.withheld is not None
    for event in np.flatnonzero(design.withheld >= 0)[:SAMPLE_SIZE].tolist():
        # The probe becomes one more exemplar, slightly displaced so that it can be told from the others.
        probe = design.probes[event : event + 1] + design.smallest_gaps / 4
        exemplars, withheld = np.vstack([design.exemplars, probe]), [len(design.exemplars)]
        first, second = (
            Design(probe, exemplars, np.append(design.categories, label), withheld=withheld, **design.name_keywords)
            for label in (0, design.category_count - 1)
        )
        yield first, second
