"""Property tests that any model must pass. They need no test framework, and raise AssertionError."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from catmodels.analysis.fit import fit
from catmodels.analysis.saved import load
from catmodels.analysis.simulate import simulate
from catmodels.design import Design
from catmodels.fitting.estimate import estimate
from catmodels.fitting.objectives import Likelihood
from catmodels.messages import create_unknown_name_error
from catmodels.models import REGISTRY
from catmodels.models.base import Model, Predictor
from catmodels.models.registry import find_model_name
from catmodels.parameters import fill_fixed_values
from catmodels.search.parameter_space import ParameterSpace
from catmodels.training import Training, Transfer, Trials
from catmodels.trial_sequences import TrialSequences
from catmodels.validation import Array, Indices, validate_integer

__all__ = ["check_model"]

BATCH_SIZE = 35  # more than the kernels' lanes, and not a multiple of them
LEARNER_COUNT = 37
TRIAL_COUNT = 48


def check_model(
    model: Model | type[Model],
    *,
    dimension_count: int | None = None,
    category_count: int | None = None,
    design_count: int = 3,
    skip: Collection[str] = (),
    seed: int = 0,
) -> None:
    """Test the properties that the library relies on, with random designs and parameter values.

    The checks, by name, are:

    - probabilities: they are finite and sum to 1, also at the ends of the search ranges, unless a learner diverges.
    - batch: a batch of parameter vectors gives the predictions of separate calls.
    - repeatability: a second call gives the same result, and no call modifies the design or the values.
    - row_order: the order in which exemplars are listed has no effect.
    - causality: no prediction depends on the feedback of its own trial, or of a later one.
    - learning: a model with a memory changes its predictions with feedback.
    - parameters: every free parameter affects the predictions.
    - optimum: on expected counts, a fit is as good as the true values, and reports the loss of its own predictions.
    - saving: a fit to simulated trials predicts the same after it is saved and loaded.

    None of them compares the model with its equation, which needs a test of its own.

    Parameters
    ----------
    model : Model or type
        The model, or its class for the default settings. Fixed parameters keep their values.
    dimension_count, category_count : int, optional
        The size of the designs, for a model whose settings need a certain one. By default both vary from 2 to 4.
    design_count : int, default 3
        The number of random designs. The last three checks use the first only.
    skip : collection of str, optional
        The names of checks that do not apply to this model.
    seed : int, default 0
        The seed of the designs and values.

    Raises
    ------
    AssertionError
        If a check fails. Invalid probabilities raise ValueError, as in a fit, and any other error of the model is
        passed on. A note on each names the check.

    Examples
    --------
    >>> from catmodels import GCM
    >>> check_model(GCM(gamma=1))
    """
    instance = model() if isinstance(model, type) else model
    if unknown := set(skip) - CHECKS.keys():
        raise create_unknown_name_error("check", min(unknown), list(CHECKS))
    validate_integer("seed", seed, 0, 2**62)
    for index in range(validate_integer("design_count", design_count, 1, 1000)):
        case = _create_case(instance, np.random.default_rng([seed, index]), dimension_count, category_count)
        for name, check in CHECKS.items():
            if name in skip or (index and name in ("parameters", "optimum", "saving")):
                continue
            try:
                check(case)
            except Exception as error:
                error.add_note(f"{type(instance).__name__} failed the check {name!r} on design {index + 1}.")
                raise


@dataclass(frozen=True, eq=False)
class _Case:
    """A model with one random category structure, and an order of training trials."""

    model: Model
    probes: Array
    exemplars: Array
    labels: Indices
    order: Indices
    seed: int

    @property
    def category_names(self) -> str:
        return "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: self.labels.max() + 1]

    def create_test_design(self) -> Design:
        """Return a design that predicts the probes after all the training."""
        if not self.model.capabilities.is_learner:
            return Design(self.probes, self.exemplars, self.labels)
        transfer = Transfer(len(self.exemplars) + np.arange(len(self.probes)))
        stimuli, labels = (
            np.vstack([self.exemplars, self.probes]),
            np.pad(self.labels, (0, len(self.probes)), constant_values=-1),
        )
        return Training(stimuli, labels, [Trials(self.order, record=False), transfer], learners=LEARNER_COUNT)

    def create_trial_design(self, feedback: Indices, order: Indices) -> Design:
        """Return a design that predicts each trial of `order`. Its items are every exemplar with every label."""
        category_count = len(self.category_names)
        items = self.exemplars.repeat(category_count, axis=0)
        labels, rows = np.arange(len(items)) % category_count, order * category_count + feedback
        if self.model.capabilities.is_learner:
            return Training(items, labels, [Trials(rows)], learners=LEARNER_COUNT)
        shown, shown_rows = np.unique(rows, return_inverse=True)
        return TrialSequences(items[shown], labels[shown], shown_rows, category_names=self.category_names)

    @cached_property
    def predictor(self) -> Predictor:
        return self.model.on(self.create_test_design())

    def draw_values(self, predictor: Predictor, includes_bounds: bool = False) -> dict[str, Array]:
        """Return a batch of every parameter, with the free ones in their start ranges or also at their bounds."""
        space = ParameterSpace(predictor.parameters)
        points = space.generate_starts(BATCH_SIZE, self.seed)
        if includes_bounds:
            choices = np.random.default_rng(self.seed).integers(3, size=points.shape)
            points[1::2] = np.choose(choices, [points, space.low, space.high])[1::2]
        values = space.unpack_values(space.to_values(space.project_points(points)))
        return {
            name: value.copy() for name, value in fill_fixed_values(predictor.parameters, values, BATCH_SIZE).items()
        }

    def draw_stable_values(self, predictor: Predictor) -> dict[str, Array]:
        """Return the drawn values at which a learner neither diverges nor amplifies rounding errors."""
        values = self.draw_values(predictor)
        if not self.model.capabilities.is_learner:
            return values
        perturbed = values | {bound.name: values[bound.name] * (1 - 1e-13) for bound in predictor.free_parameters}
        differences = np.abs(_predict_probabilities(predictor, values) - _predict_probabilities(predictor, perturbed))
        is_stable = (differences < 1e-11).all(axis=(1, 2))
        assert is_stable.any(), "The learner diverges, or is not repeatable, everywhere in its start ranges."
        return {name: value[is_stable] for name, value in values.items()}

    def create_fixed_model(self) -> Model:
        """Return the model with each free parameter at a stable value."""
        values = self.draw_stable_values(self.predictor)
        return replace(self.model, **{bound.name: values[bound.name][0] for bound in self.predictor.free_parameters})


def _create_case(
    model: Model, rng: np.random.Generator, dimension_count: int | None, category_count: int | None
) -> _Case:
    capabilities = model.capabilities
    dimension_count = validate_integer("dimension_count", dimension_count or rng.integers(2, 5), 1, 1000)
    limit = capabilities.max_category_count or 26
    category_count = validate_integer("category_count", category_count or min(rng.integers(2, 5), limit), 2, limit)
    exemplar_count = 2 * category_count + int(rng.choice([3, 9]))
    points = rng.normal(size=(exemplar_count + rng.choice([7, 33]), dimension_count))
    if capabilities.requires_binary_features:
        points = 1.0 * (points > 0)
        points[:2] = [[0], [1]]
    labels = rng.permutation(np.arange(exemplar_count) % category_count)
    order = np.concatenate([rng.permutation(exemplar_count) for _ in range(TRIAL_COUNT // exemplar_count + 2)])
    configured = model.configure_for_simulation().configure_for_fit("likelihood", "individual")
    return _Case(configured, points, points[:exemplar_count], labels, order, int(rng.integers(2**31)))


def _predict_probabilities(predictor: Predictor, values: dict[str, Array]) -> Array:
    """Return probabilities of shape (batch_size, event_count, response_count), which are NaN after a divergence."""
    return predictor.compute_population(values).probabilities


def _check_probabilities(case: _Case) -> None:
    predictors = [case.predictor]
    if case.model.capabilities.has_memory:
        predictors.append(case.model.on(case.create_trial_design(case.labels[case.order], case.order)))
    for predictor in predictors:
        assert predictor.model is case.model, "on(design) must return a Predictor whose model is self."
        population = predictor.compute_population(case.draw_values(predictor, includes_bounds=True))
        probabilities = population.type_probabilities

        if case.model.capabilities.is_learner:
            probabilities = probabilities[~np.isnan(probabilities).all(axis=(2, 3))]
            assert probabilities.size, "The learner diverges at every drawn parameter vector."
        assert np.isfinite(probabilities).all(), (
            "A probability is NaN or infinite. Is a memory with no exemplar handled?"
        )
        assert probabilities.min() >= 0, f"A probability is {probabilities.min():g}."
        assert_allclose(probabilities.sum(axis=-1), 1, rtol=1e-9, err_msg="Probabilities must sum to 1.")
        assert_allclose(population.weights.sum(axis=-1), 1, err_msg="The observer types' weights must sum to 1.")


def _check_batch(case: _Case) -> None:
    values = case.draw_stable_values(case.predictor)
    batch = _predict_probabilities(case.predictor, values)
    for index in {0, len(batch) // 2, len(batch) - 1}:
        single = _predict_probabilities(case.predictor, {name: value[[index]] for name, value in values.items()})
        assert_allclose(batch[index], single[0], atol=1e-12, err_msg="A vector's predictions depend on its batch.")


def _check_repeatability(case: _Case) -> None:
    design = case.create_test_design()
    values = case.draw_values(case.predictor)
    inputs = [design.probes, design.exemplars, design.frequencies, *values.values()]
    copies, predictor = [array.copy() for array in inputs], case.model.on(design)
    first = _predict_probabilities(predictor, values).copy()
    for array, copy in zip(inputs, copies, strict=True):
        assert_array_equal(array, copy, err_msg="The model modified its design or its parameter values.")
    for other in (predictor, case.model.on(design)):
        assert_array_equal(
            _predict_probabilities(other, values), first, err_msg="Random numbers must come from training.seed."
        )


def _check_row_order(case: _Case) -> None:
    cycle = np.random.default_rng(case.seed).permutation(len(case.labels))
    rows = np.roll(cycle, 1)[cycle.argsort()]  # a permutation that moves every row
    other = replace(case, exemplars=case.exemplars[rows], labels=case.labels[rows], order=rows.argsort()[case.order])
    values = case.draw_stable_values(case.predictor)
    # Structure can be the result of a search, which is less precise than rounding.
    tolerance = 1e-6 if case.model.capabilities.derives_structure_from_labels else 1e-9
    assert_allclose(
        _predict_probabilities(other.predictor, values), _predict_probabilities(case.predictor, values), atol=tolerance
    )


def _check_causality(case: _Case) -> None:
    if not case.model.capabilities.has_memory:
        return
    trial, feedback = len(case.labels) // 2, case.labels[case.order]
    changed = np.where(np.arange(len(feedback)) < trial, feedback, (feedback + 1) % len(case.category_names))
    if case.model.capabilities.derives_structure_from_labels:
        # Structure may come from all trials, so the two versions have the same later trials in different orders.
        feedback, changed = np.append(feedback, changed[trial:]), np.append(changed, feedback[trial:])
    order = np.append(case.order, case.order[trial:])[: len(feedback)]
    first, second = (case.model.on(case.create_trial_design(labels, order)) for labels in (feedback, changed))
    values = case.draw_stable_values(first)
    expected, actual = (_predict_probabilities(predictor, values)[:, : trial + 1] for predictor in (first, second))
    is_defined = ~np.isnan(actual).all(axis=(1, 2))  # the changed feedback can make a learner diverge
    assert is_defined.any(), "The learner diverges at every drawn parameter vector."
    message = f"The predictions up to trial {trial} depend on the feedback from that trial on."
    assert_allclose(actual[is_defined], expected[is_defined], atol=1e-9, err_msg=message)


def _check_learning(case: _Case) -> None:
    if not case.model.capabilities.has_memory:
        return
    predictor, count = case.model.on(case.create_trial_design(case.labels[case.order], case.order)), len(case.labels)
    probabilities = _predict_probabilities(predictor, case.draw_stable_values(predictor))
    before, after = (
        probabilities[:, case.order[:count].argsort()],
        probabilities[:, -count:][:, case.order[-count:].argsort()],
    )
    assert np.abs(after - before).max() > 0.01, "The first block of trials is predicted as the last one is."


def _check_parameters(case: _Case) -> None:
    predictors = [case.predictor]
    if case.model.capabilities.has_memory:
        predictors.append(case.model.on(case.create_trial_design(case.labels[case.order], case.order)))
    unused = {bound.name for bound in case.predictor.free_parameters}
    for predictor in predictors:
        values = case.draw_values(predictor)
        expected = _predict_probabilities(predictor, values)
        for name in sorted(unused):
            actual = _predict_probabilities(predictor, values | {name: np.roll(values[name], 1, axis=0)})
            if not np.array_equal(actual, expected, equal_nan=True):
                unused.remove(name)
    assert not unused, f"{', '.join(sorted(unused))} has no effect on the predictions, but would count in k."


def _check_optimum(case: _Case) -> None:
    if not case.predictor.search.is_smooth or case.predictor.search.is_stochastic:
        return
    design = case.predictor.design
    truth = case.create_fixed_model().on(design).predict()
    objective = Likelihood(20 * truth.probabilities)
    fitted = estimate(case.model, design, objective, seed=case.seed)
    assert_allclose(fitted.loss, objective(fitted.population), rtol=1e-8, err_msg="The loss is not that of `run`.")
    assert fitted.loss <= objective(truth) + 0.05, (
        f"The fit has -ln L {fitted.loss:g}, and the truth {objective(truth):g}."
    )


def _check_saving(case: _Case) -> None:
    model, columns = case.create_fixed_model(), [f"x{index + 1}" for index in range(case.exemplars.shape[1])]
    items = pd.DataFrame(case.exemplars, columns=columns).assign(label=[case.category_names[k] for k in case.labels])
    entry = {} if find_model_name(type(model)) else {"checked-model": type(model)}
    with patch.dict(REGISTRY, entry), TemporaryDirectory() as directory:
        trials = simulate(model, items, dims=columns, category="label", repeats=3, quiet=True)
        result = fit(
            model,
            trials,
            dims=columns,
            category="label",
            response="response",
            memory="sequential",
            dimension_scaling="none",
            learners=LEARNER_COUNT,
            quiet=True,
        )
        result.save(path := Path(directory, "fit.json"))
        pd.testing.assert_frame_equal(load(path).predict(items), result.predict(items))


CHECKS: dict[str, Callable[[_Case], None]] = {
    "probabilities": _check_probabilities,
    "repeatability": _check_repeatability,
    "batch": _check_batch,
    "row_order": _check_row_order,
    "causality": _check_causality,
    "learning": _check_learning,
    "parameters": _check_parameters,
    "optimum": _check_optimum,
    "saving": _check_saving,
}
