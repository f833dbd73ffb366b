"""Fit every model to one data set by one objective, SSD(T) + 4 SSD(D), with cross-validation and mimicry."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.nj00.five_four import FiveFour
from workflow.scripts.np98.experiment import PROFILE_WEIGHT, Experiment

FOLD_COUNT = 4
LEARNER_COUNT = 192
BLOCK_COUNTS = {"ncs89": 40, "exp1": 40, "exp2": 20}  # the block count of ncs89 is an assumption
input_files = snakemake.input
seed = snakemake.params.seed
dataset = snakemake.wildcards.dataset

if dataset == "five_four":
    data = FiveFour(
        SimpleNamespace(
            five_four=input_files.five_four,
            profiles=input_files.five_four_profiles,
            experiments=input_files.experiments,
        )
    )
    design = data.design
    block_count = data.block_count
    proportions_a = data.items.observed
    labels = data.items.category
else:
    data, design = Experiment.read_with_design(input_files, dataset)
    block_count = BLOCK_COUNTS[dataset]
    proportions_a = data.transfer.observed
    labels = data.transfer.role
training = cm.Training(
    design.probes,
    labels.map({"A": 0, "B": 1}),
    [cm.Blocks(block_count), cm.Transfer()],
    learners=LEARNER_COUNT,
    seed=seed,
)
models = {
    "RULEX": cm.RULEX(),
    "Subgroup GCM": cm.SubgroupGCM(),
    "Subgroup GCM at 16": cm.SubgroupGCM(optimal_group=16),
    "ALCOVE": cm.ALCOVE(attention_rule="rescaled", nodes=design.probes),
    "Learning RULEX": cm.LearningRULEX(),
    "Hybrid": cm.Hybrid(),
} | ({"Binary RULEX": cm.BinaryRULEX()} if dataset == "five_four" else {})
# SSD(T) counts both categories' deviations.
cell_scales = np.sqrt(np.repeat([2, PROFILE_WEIGHT], [len(proportions_a), len(data.profiles)]))
observed = cell_scales * np.append(proportions_a, data.profiles.observed)


class Prediction(NamedTuple):
    """A fit, and its predicted value of every cell."""

    fit: cm.Fit
    cells: np.ndarray


def compute_cells(population: cm.Population) -> np.ndarray:
    """Return P(A) for each stimulus and then the profile probabilities, scaled so that their SSD is SSD(C)."""
    return cell_scales * np.concatenate([population.probabilities[..., 0], data.profile_measure(population)], axis=-1)


def fit_and_predict(model: cm.Model, target: np.ndarray, fitted_cells: np.ndarray | slice = slice(None)) -> Prediction:
    """Fit `target[fitted_cells]` and predict every cell. A learner predicts from 4,000 runs with a new seed."""
    is_learner = isinstance(model, cm.Learner)
    objective = cm.SquaredError(target[fitted_cells], lambda population: compute_cells(population)[..., fitted_cells])
    fit = cm.estimate(model, training if is_learner else design, objective, seed=seed)
    test_design = training.with_seed(seed + 1, 4000) if is_learner else design
    return Prediction(fit, compute_cells(fit.model.on(test_design).predict()))


folds = np.random.default_rng(seed).permutation(len(observed)) % FOLD_COUNT
full_predictions = {name: fit_and_predict(model, observed) for name, model in models.items()}
rows = []
for name, model in models.items():
    fold_predictions = [fit_and_predict(model, observed, folds != fold) for fold in range(FOLD_COUNT)]
    mimicry_predictions = {
        source: fit_and_predict(model, full_predictions[source].cells) for source in models if source != name
    }
    cross_validated_ssd = sum(
        cm.compute_ssd(observed[folds == fold], prediction.cells[folds == fold])
        for fold, prediction in enumerate(fold_predictions)
    )
    predictions = (full_predictions[name], *fold_predictions, *mimicry_predictions.values())
    rows.append(
        {
            "dataset": dataset,
            "model": name,
            "k": full_predictions[name].fit.k,
            "ssd_c": cm.compute_ssd(observed, full_predictions[name].cells),
            "cross_validated": cross_validated_ssd,
            "unsettled_fits": sum(not prediction.fit.converged for prediction in predictions),
        }
        | {
            f"copying {source}": cm.compute_ssd(full_predictions[source].cells, prediction.cells)
            for source, prediction in mimicry_predictions.items()
        }
    )
write_table(pd.DataFrame(rows), snakemake.output[0])
