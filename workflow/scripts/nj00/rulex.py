"""Fit binary RULEX to Tables 4 and 5, for Figure 5 and for np98's Figure 1."""

import pandas as pd

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.holdout_scores import compute_holdout_scores
from workflow.scripts.nj00.five_four import FiveFour

data = FiveFour(snakemake.input)
computed_values = ComputedValues()
training = data.build_training(learner_count=5000, seed=snakemake.params.seed)
fit = cm.estimate(cm.BinaryRULEX(), training, data.objective, seed=snakemake.params.seed)
computed_values.add_fit("binary_rulex", fit)
computed_values.add("binary_rulex", compute_holdout_scores(fit.model, training, data.compute_scores))
data.add_table_columns(computed_values, "rulex", fit.population)

predicted = pd.Series(data.profile_measure(fit.population), data.profiles.profile)
observed = pd.Series(data.profiles.observed.array, data.profiles.profile)
computed_values.add("figure_05", rulex_peaks=" ".join(sorted(predicted.nlargest(2).index)))
computed_values.add("figure_05", rulex_most_underpredicted=(observed - predicted).idxmax())
computed_values.write(snakemake.output.computed)
