"""Compute 95% intervals for the papers' main fits, which the papers do not give."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.beyond.observer_sampling import sample_observers
from workflow.scripts.nj00.five_four import FiveFour
from workflow.scripts.nj00.follow_up import DIMENSIONS
from workflow.scripts.np98.experiment import PROFILE_WEIGHT, Experiment

SAMPLE_COUNT = 1000
input_files = snakemake.input
seed = snakemake.params.seed
rng = np.random.default_rng(seed)


def compute_profile_intervals(
    title: str, model: cm.Model, table: pd.DataFrame, **options: Any
) -> Iterator[tuple[Any, ...]]:
    """Fit `model` to `table` by maximum likelihood, and yield a row for each parameter's profile interval."""
    result = cm.fit(replace(model, lapse=0), table, memory="final", starts=128, seed=seed, **options)
    row = cm.intervals(result, "profile").table.iloc[0]
    # The papers report attention in the units of their coordinates, so scaled_attention is left out.
    for name in (column.removesuffix("_low") for column in row.filter(regex="^(?!scaled_).*_low$").index):
        yield title, name, row[name], row[f"{name}_low"], row[f"{name}_high"], "profile likelihood", 0


def compute_bootstrap_intervals(
    title: str, model: cm.Model, design: cm.Design, data: Any, create_objective: Callable[..., Any], observer_count: int
) -> Iterator[tuple[Any, ...]]:
    """Yield a row for each parameter of a least-squares fit, from refits to samples of the fitted population."""
    fit = cm.estimate(model, design, data.objective, starts=128, seed=seed)
    samples = sample_observers(fit.population, data.profile_measure, observer_count, SAMPLE_COUNT, rng)
    fits = cm.estimate_batch(model, design, create_objective(*samples), starts=4, seed=seed)
    refits = pd.DataFrame(refit.parameters for refit in fits)
    for name in refits.columns[refits.nunique() > 1]:
        yield (
            title,
            name,
            fit.parameters[name],
            *refits[name].quantile([0.025, 0.975]),
            "bootstrap over observers",
            (~fits.is_locally_converged).sum(),
        )


def compute_all_intervals() -> Iterator[tuple[Any, ...]]:
    """Yield the rows of every fit's intervals."""
    columns = {"dims": ["x", "y"], "category": "label", "counts": {"A": "count_a", "B": "count_b"}}
    for dataset in ("ncs89", "exp1", "exp2"):
        experiment, design = Experiment.read_with_design(input_files, dataset)
        rulex = cm.RULEX(rules=experiment.find_rules(design))
        observer_count = int(experiment.profiles.observers.sum())

        def create_composite_objective(
            proportions_a: np.ndarray,
            profile_proportions: np.ndarray,
            measure: cm.Profiles = experiment.profile_measure,
        ) -> Any:
            """Return SSD(C) for each sample."""
            return 2 * cm.SquaredError(proportions_a, cm.Probabilities(0)) + PROFILE_WEIGHT * cm.SquaredError(
                profile_proportions, measure
            )

        data = SimpleNamespace(objective=experiment.composite_objective, profile_measure=experiment.profile_measure)
        yield from compute_bootstrap_intervals(
            f"np98 {dataset}: RULEX, composite", rulex, design, data, create_composite_objective, observer_count
        )
        if dataset != "exp2":
            for name, model in (("RULEX", rulex), ("GCM", cm.GCM(gamma=1, bias=cm.Free()))):
                yield from compute_profile_intervals(
                    f"np98 {dataset}: {name}, likelihood", model, experiment.build_count_table(design), **columns
                )

    five_four = FiveFour(
        SimpleNamespace(
            five_four=input_files.five_four,
            profiles=input_files.five_four_profiles,
            experiments=input_files.experiments,
        )
    )

    def create_variance_objective(proportions_a: np.ndarray, profile_proportions: np.ndarray) -> Any:
        """Return the percent of variance unexplained in each sample, relative to the observed data's variance."""
        terms = (
            (proportions_a, cm.Probabilities(0), five_four.items.observed),
            (profile_proportions, five_four.profile_measure, five_four.profiles.observed),
        )
        transfer_term, profile_term = (
            cm.SquaredError(values, measure) * (100 / (observed.var(ddof=0) * len(observed)))
            for values, measure, observed in terms
        )
        return transfer_term + profile_term

    observer_count = int(pd.read_csv(input_files.experiments, index_col="dataset").observers["five_four"])
    yield from compute_bootstrap_intervals(
        "nj00 5-4: five-subgroup GCM",
        cm.SubgroupGCM(),
        five_four.design,
        five_four,
        create_variance_objective,
        observer_count,
    )
    count_columns = {str(category): f"count_{category}" for category in range(1, 5)}
    options = {"dims": DIMENSIONS, "category": "category", "frequency": "frequency", "design": input_files.training}
    yield from compute_profile_intervals(
        "nj00 Table A1: GCM", cm.GCM(), pd.read_csv(input_files.follow_up), counts=count_columns, **options
    )


column_names = ["fit", "parameter", "estimate", "low", "high", "method", "failed_refits"]
write_table(pd.DataFrame(compute_all_intervals(), columns=column_names), snakemake.output.table)
