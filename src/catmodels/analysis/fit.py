"""Fit models to a table."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from itertools import compress, product
from typing import Unpack

import pandas as pd

from catmodels._core.parallel import map_parallel
from catmodels.analysis.batching import ConditionBatch, GroupConditions, ObjectiveName, create_batch, group_into_batches
from catmodels.analysis.fitted import GroupFit, SharedFitSummary
from catmodels.analysis.model_specs import Models, parse_model_specs
from catmodels.analysis.progress import log_notes, track_progress
from catmodels.analysis.results import FitOptions, Result, describe_dropped_dimensions
from catmodels.analysis.shared_parameters import SharedParameterOptimizer
from catmodels.exceptions import FitError, InputError
from catmodels.fitting.estimate import solve_problem
from catmodels.fitting.problem import FitProblem
from catmodels.fitting.results import create_nonfinite_loss_error
from catmodels.messages import create_unknown_name_error, format_option
from catmodels.models.base import Model
from catmodels.observations.ambiguity import check_coordinates_are_unambiguous, check_training_is_unambiguous
from catmodels.observations.conditions import Condition, ConditionBuilder
from catmodels.observations.dataset import Dataset
from catmodels.observations.dataset_reader import read_dataset
from catmodels.observations.keywords import DataKeywords, expand_keywords
from catmodels.observations.option_values import normalize_names
from catmodels.observations.options import DataOptions, Names
from catmodels.observations.source_table import Data
from catmodels.observations.summary import summarize_dataset
from catmodels.observations.training_history import DEFAULT_LEARNER_COUNT

type ProgressCallback = Callable[[int], object]  # takes the number of fits that have just finished


@expand_keywords
def fit(
    model: Models,
    data: Data,
    *,
    share: Names = (),
    objective: ObjectiveName = "nll",
    starts: int | None = None,
    learners: int = DEFAULT_LEARNER_COUNT,
    seed: int = 0,
    quiet: bool = False,
    **options: Unpack[DataKeywords],
) -> Result:
    """Fit one or more models to each group of a table.

    The keywords from `dims` on say what the columns mean, and are the fields of `DataOptions`.

    Parameters
    ----------
    model : Model or str, or a list or dict of them
        The models, as objects or as text such as ``"gcm:gamma=1,prototype"``. A dict's keys are their names.
    data : DataFrame, path or list of paths
        Trials, counts or proportions. A path can be a file or a directory.
    share : str or sequence of str, optional
        The parameters that take one value for all groups, or "all". Each must be free in some model.
    objective : {"nll", "sse"}, default "nll"
        The loss: -ln L, which is -sum(ln P(response)), or the sum of squared errors of the proportions.
    starts : int, optional
        The number of start points of each fit. By default, starts are added until several agree on the best optimum.
    learners : int, default 256
        The number of simulated learners, for a model whose orders or choices are random.
    seed : int, default 0
        The seed of the start points, of the simulated learners, and of any later resampling.
    quiet : bool, default False
        Whether to suppress the summary of the data and the progress bar.
    **options

    Returns
    -------
    Result
        Its `table` has a row for each group and model. A fit that failed has its error message in the column `problem`.

    Raises
    ------
    InputError
        If the table or an option is invalid or ambiguous, or no model could be fitted to any group.

    Examples
    --------
    >>> import catmodels as cm
    >>> frame = pd.DataFrame({"x": [0, 1, 0.25], "label": ["A", "B", None], "a": [9, 1, 7], "b": [1, 9, 3]})
    >>> result = cm.fit(cm.GCM(gamma=1), frame, dims="x", category="label", counts={"A": "a", "B": "b"})
    >>> result.table[["model", "n", "k", "nll", "sensitivity"]].round(2)
      model   n  k    nll  sensitivity
    0   gcm  30  1  12.66         2.09
    """
    settings = FitOptions(normalize_names("share", share), objective, starts, learners, seed)
    job = FitJob(model, data, DataOptions(**options), settings)
    groups = range(job.dataset.group_count)
    job.check_some_group_can_be_fitted()
    log_notes(job.describe_data(), quiet)
    with track_progress(len(job.models) * len(groups), "Fitting", quiet) as advance:
        return job.create_result(job.fit(groups, advance))


def ignore_progress(fit_count: int) -> None:
    """Do nothing. This is the default `ProgressCallback`."""


class FitJob:
    """Models and data that have been read and validated, and can be fitted a few groups at a time."""

    def __init__(self, model: Models, data: Data, options: DataOptions, settings: FitOptions) -> None:
        specs = parse_model_specs(model)
        self.settings = settings
        if not options.response_forms:
            forms = ", ".join(map(format_option, ("response", "counts", "proportion", "accuracy")))
            raise InputError(f"Say where the responses are, with {forms} or {format_option('error')}.")
        parameter_names = list(dict.fromkeys(name for spec in specs for name in spec.model_class.get_declarations()))
        if unknown_names := set(settings.share) - {"all", *parameter_names}:
            raise create_unknown_name_error("parameter to share called", min(unknown_names), parameter_names)
        self.dataset = dataset = read_dataset(data, options, specs[0].model_class.capabilities.response_names)
        models = {spec.name: spec.create_model(dataset.encoding.dimension_names, dataset.categories) for spec in specs}
        if options.rt:
            has_time_model = any(each.capabilities.predicts_response_times for each in models.values())
            if settings.objective != "nll" or not has_time_model:
                raise InputError(
                    f"{format_option('rt')} needs a fit by likelihood, of a model that predicts response times "
                    "such as ebrw."
                )
            models = {name: each.configure_for_fit("response_times") for name, each in models.items()}
        self.models = models
        # A squared error, or the likelihood of times, depends on the cells that responses are averaged in.
        depends_on_cells = settings.objective == "sse" or bool(options.rt)
        has_trial_cells = depends_on_cells and any(_is_trial_dependent(each, dataset) for each in models.values())
        self.builders = {
            name: ConditionBuilder(
                dataset,
                each,
                settings.simulation,
                has_trial_cells=has_trial_cells,
                shares_dimensions=_needs_common_dimensions(each, settings, options),
            )
            for name, each in models.items()
        }
        check_training_is_unambiguous(dataset, models)
        check_coordinates_are_unambiguous(dataset, models)
        self.data_summary = summarize_dataset(dataset, any(each.capabilities.has_memory for each in models.values()))
        self._condition_cache: dict[tuple[Hashable, int], list[Condition]] = {}
        self._check_shared_parameters_are_free()

    def _check_shared_parameters_are_free(self) -> None:
        """Raise InputError if an entry of `share` is free in no model, unless no model applies to the data at all."""
        fixed_names, has_problem = set(self.settings.share), False
        for problem in self._iter_problems() if fixed_names else ():
            if isinstance(problem, FitProblem):
                has_problem = True
                fixed_names -= {name for bound in problem.predictor.free_parameters for name in (bound.name, "all")}
                if not fixed_names:
                    return
        if has_problem:
            name = min(fixed_names)
            reason = "a free parameter" if name == "all" else f"{name} free on these data; write MODEL:{name}=free"
            raise InputError(f"{format_option('share', name)} has no effect, because no model has {reason}.")

    def _iter_problems(self) -> Iterator[FitProblem | GroupFit]:
        """Yield each model's problem for each group's first condition, or else its failed fit."""
        for group, (name, model) in product(range(self.dataset.group_count), self.models.items()):
            try:
                batch = create_batch([group], {group: self.get_conditions(name, group)[:1]})
                yield batch.build_problem(model, self.settings.objective)
            except (InputError, FitError) as error:
                yield from _create_failed_fits(name, [group], error)

    def get_conditions(self, name: str, group: int) -> list[Condition]:
        """Return a group's conditions for the model `name`. Raise InputError if the model does not apply to it."""
        builder = self.builders[name]
        if (key := ((builder.requirements, builder.shares_dimensions), group)) not in self._condition_cache:
            self._condition_cache[key] = builder.build_conditions(group)
        return self._condition_cache[key]

    def _partition_groups(self, name: str, groups: Iterable[int]) -> tuple[GroupConditions, list[GroupFit]]:
        """Return the conditions of the groups that the model `name` applies to, and a failed fit for each other."""
        conditions, failures = {}, []
        for group in groups:
            try:
                conditions[group] = self.get_conditions(name, group)
            except (InputError, FitError) as error:
                failures += _create_failed_fits(name, [group], error)
        return conditions, failures

    def check_some_group_can_be_fitted(self) -> None:
        """Raise the first model's error on the first group, unless a problem can be built for some model and group."""
        failures = []
        for problem in self._iter_problems():
            if isinstance(problem, FitProblem):
                return
            failures.append(problem)
        raise self._create_failure_error(failures[0])

    def describe_data(self) -> list[str]:
        """Return the summary of the data, and the notes on rows and dimensions that are not used."""
        model_conditions = [
            (name, conditions)
            for name in self.models
            for conditions in self._partition_groups(name, range(self.dataset.group_count))[0].values()
        ]
        dimension_notes = describe_dropped_dimensions(model_conditions, self.dataset)
        return [str(self.data_summary), *self.dataset.notes, *dimension_notes]

    def fit(self, groups: Sequence[int], advance: ProgressCallback = ignore_progress) -> list[GroupFit]:
        """Return every model's fit to `groups`, ordered by group and then by model."""
        group_fits: list[GroupFit] = []
        for name, model in self.models.items():
            conditions, failures = self._partition_groups(name, groups)
            advance(len(failures))
            group_fits += [*failures, *fit_groups(name, model, conditions, self.settings, advance)]
        return sorted(group_fits, key=lambda group_fit: group_fit.group)

    def create_result(self, group_fits: Sequence[GroupFit]) -> Result:
        """Return the result of these fits. Raise InputError if all of them failed."""
        if all(group_fit.fit is None for group_fit in group_fits):
            raise self._create_failure_error(group_fits[0])
        return Result(self.dataset, self.data_summary, self.models, group_fits, self.settings)

    def _create_failure_error(self, failure: GroupFit) -> InputError:
        source = self.dataset.get_source().sources[0]
        return InputError(f"{failure.name} could not be fitted to {source}: {failure.error_message}")


def _select_shared_names(model: Model, settings: FitOptions) -> set[str]:
    """Return the entries of `settings.share` that apply to the model, which may include "all"."""
    return {"all", *model.get_declarations()}.intersection(settings.share)


def _needs_common_dimensions(model: Model, settings: FitOptions, options: DataOptions) -> bool:
    """Return whether a shared parameter would differ in meaning between groups that had their own dimensions.

    Otherwise each group drops its redundant dimensions, and so has as many own parameters as in a separate fit.
    """
    names = _select_shared_names(model, settings)
    if "all" in names or (names and options.dimension_scaling == "range"):
        return True
    # A range that is not declared is computed from the coordinates.
    declarations = (model.get_declarations()[name] for name in names)
    return any(each.search is None or each.per not in (None, "category") for each in declarations)


def _is_trial_dependent(model: Model, dataset: Dataset) -> bool:
    """Return whether the model's prediction for a stimulus can change from one scored trial to the next."""
    if model.capabilities.is_learner:
        return dataset.has_trial_order
    if not model.capabilities.has_memory or dataset.memory != "sequential":
        return False
    rows = dataset.relevant_rows
    follows_scored = pd.Series(dataset.is_scored[rows]).groupby(dataset.participant[rows]).cummax().to_numpy()
    return model.needs_trial_order or bool((follows_scored & (dataset.feedback[rows] >= 0)).any())


def _create_failed_fits(name: str, groups: Iterable[int], error: InputError | FitError) -> list[GroupFit]:
    return [GroupFit(name, group, error_message=str(error)) for group in groups]


def fit_groups(
    name: str, model: Model, groups: GroupConditions, settings: FitOptions, advance: ProgressCallback = ignore_progress
) -> list[GroupFit]:
    """Return one model's fit to each group. An InputError or a FitError becomes a failed fit."""
    batches = group_into_batches(model, groups, settings.objective)
    if shared_names := _select_shared_names(model, settings):
        group_fits = _fit_jointly(name, model, groups, batches, shared_names, settings)
        advance(len(groups))
        return group_fits

    def fit_batch(batch: ConditionBatch) -> list[GroupFit]:
        group_fits = _fit_separately(name, model, groups, batch, settings)
        advance(len(batch.groups))
        return group_fits

    return [group_fit for batch_fits in map_parallel(fit_batch, batches) for group_fit in batch_fits]


def _fit_separately(
    name: str, model: Model, groups: GroupConditions, batch: ConditionBatch, settings: FitOptions
) -> list[GroupFit]:
    try:
        problem = batch.build_problem(model, settings.objective)
        fits = solve_problem(problem, settings.starts, settings.seed, allow_failures=True)
    except (InputError, FitError) as error:
        return _create_failed_fits(name, batch.groups, error)
    if fits.is_fitted.all():
        return [GroupFit(name, group, groups[group], each) for group, each in zip(batch.groups, fits, strict=True)]
    # Intervals and pooling process whole batches, so the other groups are fitted again as a batch of their own.
    failures = _create_failed_fits(name, compress(batch.groups, ~fits.is_fitted), create_nonfinite_loss_error(model))
    remaining = create_batch(list(compress(batch.groups, fits.is_fitted)), groups)
    return failures + _fit_separately(name, model, groups, remaining, settings)


def _fit_jointly(
    name: str,
    model: Model,
    groups: GroupConditions,
    batches: Sequence[ConditionBatch],
    shared_names: Collection[str],
    settings: FitOptions,
) -> list[GroupFit]:
    valid_batches, failures = [], []
    for batch in batches:
        try:
            batch.build_problem(model, settings.objective)
            valid_batches.append(batch)
        except (InputError, FitError) as error:
            failures += _create_failed_fits(name, batch.groups, error)
    if not valid_batches:
        return failures
    members = [group for batch in valid_batches for group in batch.groups]
    optimizer = SharedParameterOptimizer(
        model, valid_batches, shared_names, settings.objective, settings.starts, settings.seed
    )
    try:
        joint = optimizer.fit()
    except FitError as error:
        return failures + _create_failed_fits(name, members, error)
    space = optimizer.space
    response_count = float(sum(counts.sum() for batch in valid_batches for counts in batch.counts))
    shared = SharedFitSummary(
        parameter_count=space.degrees_of_freedom / len(members),
        is_converged=joint.is_converged,
        columns_at_bounds=[column for column, side in space.find_bound_sides(joint.shared_values).items() if side],
        response_count=response_count if space.size else None,
        parameters=optimizer.shared_parameters,
        values=space.unpack_values(joint.shared_values[None]),
        agreeing_start_count=joint.agreeing_start_count,
    )
    fits = (each for batch_fits in joint.batches for each in batch_fits)
    return failures + [
        GroupFit(name, group, groups[group], each, shared=shared) for group, each in zip(members, fits, strict=True)
    ]
