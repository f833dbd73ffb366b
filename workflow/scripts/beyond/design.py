"""Search for a design that discriminates RULEX from the GCM, and compare it with the 4 x 4 one on new simulations."""

from itertools import product

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.np98.experiment import LEVELS, Experiment

PARTICIPANT_COUNT = 500
MODELS = {"gcm": "gcm:lapse=0", "rulex": "rulex:lapse=0"}
seed = snakemake.params.seed
# Chosen ranges, in units of one level of the grid.
PARAMETER_RANGES = {
    "sensitivity": cm.Free(1, 3),
    "gamma": cm.Free(1, 3),
    "criterion": cm.Free(0.1, 0.4),
    "noise": cm.Free(0, 0.3),
}
OPTIONS = {"dims": ["x", "y"], "repeats": 3, "draw": PARAMETER_RANGES}

experiment = Experiment.read(snakemake.input, "exp1")
published_items = experiment.build_count_table(experiment.build_design(LEVELS)).rename(columns={"label": "category"})[
    ["x", "y", "category"]
]
candidate_stimuli = pd.DataFrame(product(np.arange(1, 4.1, 0.5), repeat=2), columns=["x", "y"])
optimized_items = cm.search_design(MODELS, candidate_stimuli, training=7, transfer=9, seed=seed, **OPTIONS)[0]
designs = {"Nosofsky and Palmeri's": published_items, "Found by search": optimized_items}
rows = []
for name, items in designs.items():
    confusion = cm.recover(
        MODELS,
        items,
        category="category",
        memory="final",
        datasets=PARTICIPANT_COUNT,
        starts=8,
        seed=seed + 1,
        **OPTIONS,
    ).confusion
    recovery_rates = np.diag(confusion.iloc[:, 1:3])
    standard_error = np.sqrt((recovery_rates * (1 - recovery_rates)).sum() / PARTICIPANT_COUNT) / 2
    rows.append(
        (name, 3 * len(items), *recovery_rates, recovery_rates.mean(), standard_error, confusion.failed_fits.sum())
    )
columns = ["design", "trials", "gcm_recovered", "rulex_recovered", "accuracy", "standard_error", "failed_fits"]
write_table(pd.DataFrame(rows, columns=columns), snakemake.output.table)
write_table(pd.concat(items.assign(design=name) for name, items in designs.items()), snakemake.output.plotted)
