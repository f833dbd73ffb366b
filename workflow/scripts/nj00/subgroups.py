"""Refit the subgroup GCM to Tables 4 and 5, with and without the subgroup that attends optimally."""

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.nj00.five_four import FiveFour

data = FiveFour(snakemake.input)
computed_values = ComputedValues()
models = {
    "five_subgroup_gcm": cm.SubgroupGCM(),
    "four_subgroup_gcm": cm.SubgroupGCM(optimal_group=None),
    # Tests how much the scores depend on the sensitivity at which the fifth subgroup's attention is optimal.
    "five_subgroup_gcm_optimal_at_8": cm.SubgroupGCM(optimal_group=8),
}
for item, model in models.items():
    fit = cm.estimate(model, data.design, data.objective, seed=snakemake.params.seed)
    computed_values.add_fit(item, fit)
    computed_values.add(item, data.compute_scores(fit.population))
    if model.optimal_group is not None:
        computed_values.add(
            item,
            {
                f"optimal_attention_{dimension}": weight
                for dimension, weight in enumerate(model.find_optimal_attention(data.design), 1)
            },
        )
    if item.endswith("gcm"):
        data.add_table_columns(computed_values, item, fit.population)
computed_values.write(snakemake.output.computed)
