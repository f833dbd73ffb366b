"""Fit a linear bound to the responses of COVIS, the GCM and ALCOVE on Ashby et al.'s design."""

from itertools import product

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table

HALF_WIDTH = 66  # the distance from the midpoint to the outermost COVIS units, on each dimension
distributions = pd.read_csv(snakemake.input.distributions, index_col=0)
standard_sample = pd.read_csv(snakemake.input.sample)
means = distributions[["mean_x", "mean_y"]].to_numpy()
sds = distributions[["sd_x", "sd_y"]].to_numpy()
labels = 1 * (standard_sample.category == "B").to_numpy()
midpoint = means.mean(axis=0)
stimuli = means[labels] + sds[labels] * standard_sample[["z_x", "z_y"]].to_numpy()
design = cm.Design(stimuli, stimuli, labels)
# A learner is scored on the second thousand of its trials.
training = cm.Training(
    stimuli, labels, [cm.Blocks(1), cm.Blocks(1, record=True)], learners=100, seed=snakemake.params.seed
)
covis_layout = {
    "rules": [[0, midpoint[0], 1, HALF_WIDTH], [1, midpoint[1], -1, HALF_WIDTH]],
    "units": midpoint + np.array(list(product(np.linspace(-HALF_WIDTH, HALF_WIDTH, 12), repeat=2))),
    "unit_width": 50,
}
models = {
    "GCM, optimal attention": cm.most_accurate(cm.GCM(sensitivity=0.05, gamma=5), design, labels),
    "ALCOVE, chosen values": cm.ALCOVE(
        sensitivity=0.05, phi=2, learning_rate=0.002, attention_rate=0.3, attention_rule="rescaled"
    ),
    "COVIS, published defaults": cm.COVIS(**covis_layout),
    "COVIS, chosen values": cm.COVIS(**covis_layout, salience_gain=0.01, selection=0.5),
}
rows = []
for name, model in models.items():
    probabilities = model.on(training if isinstance(model, cm.Learner) else design).predict().probabilities
    bound = cm.estimate(cm.LinearBound(), design, cm.Likelihood(probabilities.clip(0))).model
    rows.append((name, *bound.get_slope_and_intercept(), cm.compute_accuracy(probabilities, labels)))
write_table(pd.DataFrame(rows, columns=["model", "slope", "intercept", "accuracy"]), snakemake.output.table)
