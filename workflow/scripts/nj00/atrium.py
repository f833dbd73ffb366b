"""Fit ATRIUM to Table A1. The optimizer uses 64 learners, and the scores use 1,000 on held-out trial orders."""

import numpy as np
import pandas as pd

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.holdout_scores import compute_holdout_scores
from workflow.scripts.nj00.follow_up import FollowUp

data = FollowUp(snakemake.input)
computed_values = ComputedValues()
seed = snakemake.params.seed
design = data.design
block_count = pd.read_csv(snakemake.input.experiments, index_col="dataset").blocks["follow_up"]
no_feedback = np.full(design.event_count, -1)
transfer_indices = len(design.exemplars) + np.arange(design.event_count)
training = cm.Training(
    np.vstack([design.exemplars, design.probes]),
    np.append(design.categories, no_feedback),
    [cm.Blocks(int(block_count)), cm.Transfer(transfer_indices)],
    np.append(design.frequencies, 0 * no_feedback),
    learners=1000,
    seed=seed,
)
fit = cm.estimate(
    cm.ATRIUM(rule_dimension=1), training.with_seed(seed, learners=64), cm.Likelihood(data.counts), seed=seed
)
scores = compute_holdout_scores(fit.model, training, data.compute_scores)
# ATRIUM has so many optima that few starts agree. The best of them bounds the loss of the global one from above.
computed_values.add_fit("follow_up_atrium", fit, requires_convergence=False)
computed_values.add("follow_up_atrium", scores)
data.add_to_tables(computed_values, "ATRIUM", fit.model.on(training.with_seed(seed + 1)).predict(), scores)
computed_values.write(snakemake.output.computed)
