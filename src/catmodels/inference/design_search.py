"""Search for the category structure and the transfer items that best discriminate two models.

A candidate design gives each stimulus of the pool a *role*: category 0 or 1, `TRANSFER` or `UNUSED`.
"""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
lazy from scipy.special import ndtr, xlogy

from catmodels.analysis.model_specs import Models, parse_model_specs
from catmodels.analysis.progress import log_notes, track_progress
from catmodels.analysis.results import append_result_columns
from catmodels.design import Design
from catmodels.exceptions import FitError, InputError
from catmodels.fitting.estimate import build_problem, solve_problem
from catmodels.fitting.objectives import IndividualLikelihood, Likelihood
from catmodels.inference.recovery import draw_true_values, validate_draw
from catmodels.inference.resampling import create_rng
from catmodels.messages import create_unknown_name_error
from catmodels.models.base import Model
from catmodels.observations.dataset_reader import read_dataset
from catmodels.observations.keywords import expand_keywords
from catmodels.observations.options import DataOptions, Names, RowFilters
from catmodels.observations.source_table import Data
from catmodels.observations.training_history import SimulationOptions, TrainingHistory
from catmodels.parameters import Setting
from catmodels.validation import Array, Indices, validate_integer

TRANSFER = 2
UNUSED = 3
RELABEL_PROBABILITY = 0.2  # that a step moves a training item to the other category
# For each model, in scoring one design.
PARTICIPANT_COUNT = 24
START_COUNT = 4
LEARNER_COUNT = 32


class PoolKeywords(TypedDict, total=False):
    """The data options that apply to a pool of stimuli, whose labels and training the search chooses."""

    dims: Names
    split_column: Names
    stimuli: str | PathLike[str] | pd.DataFrame | None
    on: Names
    map: Mapping[Any, Any]
    columns: Names
    sheet: str | None
    decimal: Literal["point", "comma"] | None
    where: RowFilters


@expand_keywords
def search_design(
    models: Models,
    pool: Data,
    *,
    training: int,
    transfer: int,
    repeats: int = 1,
    blocks: int = 10,
    draw: Mapping[str, Setting] | None = None,
    steps: int = 400,
    seed: int = 0,
    quiet: bool = False,
    **options: Unpack[PoolKeywords],
) -> tuple[pd.DataFrame, float]:
    """Choose the training items, their labels and the transfer items that best discriminate two models.

    Participants are drawn from each model as in `recover`, and the other model is fitted to their expected responses.
    If that model's -ln L is higher by D, a likelihood ratio identifies the source with a probability of about
    Phi(sqrt(D / 2)), and the score is the mean of that. The search takes the best of some random designs, and then
    changes one item at a time.

    Parameters
    ----------
    models : str, or a list or dict of Model or str
        Two models of categorization, as for `fit`.
    pool : DataFrame, path or list of paths
        A row for each candidate stimulus.
    training : int
        The number of training items, in both categories together.
    transfer : int
        The number of transfer items.
    repeats : int, default 1
        The number of test trials for each training item and transfer item.
    blocks : int, default 10
        The number of shuffled blocks of training that a learner gets before the test.
    draw : dict, optional
        The true parameter values, as for `recover`.
    steps : int, default 400
        The number of designs that are scored.
    seed : int, default 0
        The seed of the search and of the simulated participants.
    quiet : bool, default False
        Whether to suppress the notes on how the table was read, and the progress bar.
    **options

    Returns
    -------
    items : DataFrame
        The chosen stimuli. The column `category` is A, B or, for a transfer item, missing.
    score : float
        From 0.5, which is chance, to 1. It is optimistic, so check the design with `recover`.

    Raises
    ------
    InputError
        If the table or an option is invalid, or the models apply to none of the designs.

    Examples
    --------
    >>> pool = pd.DataFrame({"x": range(6)})
    >>> items, score = search_design("gcm,prototype", pool, dims="x", training=4, transfer=1, repeats=20, steps=30)
    >>> items.category.count().item(), len(items), score > 0.9
    (4, 5, True)
    """
    specs = parse_model_specs(models)
    dataset = read_dataset(pool, DataOptions(**options))
    if len(specs) != 2 or specs[0].model_class.capabilities.response_names:
        raise InputError("Design search needs two models of categorization.")
    log_notes(dataset.notes, quiet)
    stimuli, first_indices = np.unique(dataset.stimulus[dataset.is_scored], return_index=True)
    validate_integer("training", training, 2, max(len(stimuli), 2))
    validate_integer("transfer", transfer, 0, len(stimuli) - training)
    validate_integer("repeats", repeats, 1, 10**6)
    validate_integer("blocks", blocks, 0, 10**6)
    validate_integer("steps", steps, 1, 10**6)
    pair = [spec.create_model(dataset.encoding.dimension_names, "AB") for spec in specs]
    draw = validate_draw(draw)
    parameter_names = dict.fromkeys(name for model in pair for name in model.get_declarations())
    if unknown_names := draw.keys() - parameter_names:
        raise create_unknown_name_error("parameter to draw called", min(unknown_names), list(parameter_names))
    points = dataset.points[stimuli]

    def create_design(model: Model, roles: Indices) -> Design:
        is_trained = roles < TRANSFER
        block_count = blocks if model.capabilities.is_learner else None
        history = TrainingHistory("AB", points[is_trained], roles[is_trained], np.ones(training), blocks=block_count)
        simulation = SimulationOptions(LEARNER_COUNT, seed)
        return history.create_test_design(model, points[roles != UNUSED], dataset.encoding, simulation)

    rng = create_rng(seed, "design")
    role_counts = [training // 2, training - training // 2, transfer, len(stimuli) - training - transfer]
    best_roles = np.repeat([0, 1, TRANSFER, UNUSED], role_counts)
    best_score, last_error = -np.inf, None
    with track_progress(steps, "Searching", quiet) as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "More than max_rules")
        for step in range(steps):
            roles = rng.permutation(best_roles) if step <= steps // 5 else _mutate_roles(best_roles, rng)
            try:
                score = _score_design(pair, [create_design(model, roles) for model in pair], draw, repeats, seed)
            except (InputError, FitError) as error:  # a model may not apply to this design
                score, last_error = -np.inf, error
            if score > best_score:
                best_roles, best_score = roles, score
            advance(1)
    if best_score < 0:
        raise InputError(f"The models applied to none of the designs that were tried: {last_error}")
    is_used = best_roles != UNUSED
    items = dataset.describe_rows(np.flatnonzero(dataset.is_scored)[first_indices[is_used]])
    labels = np.array(["A", "B", None], object)[best_roles[is_used]]
    return append_result_columns(items, {"category": labels}), best_score


def _mutate_roles(roles: Indices, rng: np.random.Generator) -> Indices:
    """Return a copy in which one item has the other category, or has swapped roles with another stimulus."""
    mutated = roles.copy()
    item = rng.choice(np.flatnonzero(roles != UNUSED))
    if roles[item] < TRANSFER and (roles == roles[item]).sum() > 1 and rng.random() < RELABEL_PROBABILITY:
        mutated[item] = 1 - roles[item]
    else:
        other = rng.choice(np.flatnonzero(roles != roles[item]))
        mutated[[item, other]] = roles[[other, item]]
    return mutated


def _score_design(
    pair: Sequence[Model], designs: Sequence[Design], draw: Mapping[str, Setting], repeats: int, seed: int
) -> float:
    """Return the score of one candidate, given its design for each model."""
    nll_differences: list[Array] = []
    participants = np.arange(PARTICIPANT_COUNT)
    for index, (model, rival) in enumerate((pair, pair[::-1])):
        rng = create_rng(seed, "people", index)  # common random numbers for all candidates
        source = model.configure_for_likelihood(True).on(designs[index])
        population = source.predict(**draw_true_values(source, draw, PARTICIPANT_COUNT, rng))
        weights = np.broadcast_to(population.weights, (PARTICIPANT_COUNT, source.observer_types.type_count))
        types = (weights.cumsum(axis=1)[:, :-1] < rng.random((PARTICIPANT_COUNT, 1))).sum(axis=1)
        by_type = np.broadcast_to(population.type_probabilities, (*weights.shape, designs[index].event_count, 2))
        probabilities = by_type[participants, types].clip(0, 1)
        # A mixture's -ln L includes that of the participant's type.
        entropies: Array = -repeats * xlogy(probabilities, probabilities).sum(axis=(1, 2))
        source_nll = entropies - np.log(weights[participants, types])
        objective_class = IndividualLikelihood if rival.capabilities.mixture_weight_parameter else Likelihood
        problem = build_problem(rival, [(designs[1 - index], objective_class(repeats * probabilities))])
        nll_differences.append(solve_problem(problem, START_COUNT, seed).losses - source_nll)
    return float(ndtr(np.sqrt(np.maximum(nll_differences, 0) / 2)).mean())
