"""Refit the GCM to Table A1."""

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.nj00.follow_up import FollowUp

data = FollowUp(snakemake.input)
computed_values = ComputedValues()
fit = cm.estimate(cm.GCM(), data.design, cm.Likelihood(data.counts), seed=snakemake.params.seed)
computed_values.add_fit("follow_up_gcm", fit)
data.add_to_tables(computed_values, "GCM", fit.population, data.compute_scores(fit.population))
computed_values.write(snakemake.output.computed)
