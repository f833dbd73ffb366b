"""Infer the stimulus spacings, which the paper only draws, from its printed composite predictions.

The search starts from even spacing. Each residual is in units of the last printed digit, and Table 5's weights and
criterion may move within their rounding. Only sensitivity x gap is identified, so Table 5's sensitivity sets the unit.
"""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.input_tables import read_tables, require_valid
from workflow.scripts.np98.experiment import LEVELS, Experiment

printed_tables = read_tables(snakemake.input.printed)
experiments = pd.read_csv(snakemake.input.experiments, index_col="dataset")


def compute_coordinates(gaps: np.ndarray) -> np.ndarray:
    """Return the coordinates of the 16 stimuli from the three gaps between the levels of each dimension."""
    return np.pad(gaps.reshape(2, 3), ((0, 0), (1, 0))).cumsum(axis=1)[[0, 1], LEVELS - 1]


def infer_coordinates(dataset: str) -> np.ndarray:
    """Return the coordinates that best reproduce the printed predictions of `dataset`."""
    experiment = Experiment.read(snakemake.input, dataset)
    source = experiments.loc[dataset]
    table_5 = printed_tables["table_05"].query("dataset == @dataset").set_index("parameter").value
    printed_values = table_5[[*(f"R{number}" for number in range(1, 8)), "nu"]].to_numpy()
    measure = experiment.profile_measure

    def compute_residuals(vector: np.ndarray) -> np.ndarray:
        """Return the residuals of a vector of 6 gaps, 7 rule weights and the criterion."""
        design = experiment.build_design(compute_coordinates(vector[:6]))
        settings = {"sensitivity": table_5["kappa"], "noise": table_5["sigma"], "criterion": vector[-1]}
        model = cm.RULEX(rules=experiment.find_rules(design), weights=vector[6:-1], **settings)
        population = model.on(design).predict()
        transfer = population.probabilities[:, 0] - printed_tables[source.transfer].rulex_composite
        profiles = measure(population) - printed_tables[source.profiles].rulex_composite
        return np.concatenate([transfer * 10**source.decimals, profiles * 1000, (vector[6:] - printed_values) * 100])

    starts = (np.concatenate([np.full(6, gap / table_5["kappa"]), printed_values + 1e-3]) for gap in (1, 2, 3))
    solutions = (least_squares(compute_residuals, start, bounds=(1e-9, np.inf)) for start in starts)
    solution = min(solutions, key=lambda solution: solution.cost)
    require_valid(np.abs(solution.fun).max() < 1.5, dataset, "no spacing reproduces the printed predictions")
    return compute_coordinates(solution.x[:6])


spacings = {dataset: infer_coordinates(dataset) for dataset in experiments.spacing.unique()}
frames = [
    Experiment.read(snakemake.input, dataset)
    .transfer[["dataset", "stimulus", "role"]]
    .assign(x=spacings[row.spacing][:, 0], y=spacings[row.spacing][:, 1], x_name=row.x_name, y_name=row.y_name)
    .assign(basis="inferred from the printed predictions")
    for dataset, row in experiments.iterrows()
]
write_table(pd.concat(frames), snakemake.output.stimuli)
