"""Fit ALCOVE to Tables 4 and 5. The paper does not say which variant it used, so several are tried."""

import numpy as np

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.holdout_scores import compute_holdout_scores
from workflow.scripts.nj00.five_four import FiveFour
from workflow.scripts.plot_layers import PlotLayers

data = FiveFour(snakemake.input)
computed_values = ComputedValues()
plot_layers = PlotLayers()
seed = snakemake.params.seed
training = data.build_training(learner_count=1000, seed=seed)
patterns = data.design.probes
variants = {
    "rescaled attention, nodes at all 16 patterns": cm.ALCOVE(attention_rule="rescaled", nodes=patterns),
    "rescaled attention, nodes at the training items": cm.ALCOVE(attention_rule="rescaled"),
    "centred attention, nodes at all 16 patterns": cm.ALCOVE(attention_rule="centred", nodes=patterns),
    "free attention, nodes at the training items": cm.ALCOVE(),
}
fits = {name: cm.estimate(model, training, data.objective, seed=seed) for name, model in variants.items()}
for name, fit in fits.items():
    computed_values.add(
        f"alcove, {name}", fit.parameters | compute_holdout_scores(fit.model, training, data.compute_scores)
    )

name, best_fit = min(fits.items(), key=lambda pair: pair[1].loss)
computed_values.add_fit("alcove", best_fit)
computed_values.add("alcove", compute_holdout_scores(best_fit.model, training, data.compute_scores), variant=name)
data.add_table_columns(computed_values, "alcove", best_fit.population)

attention = best_fit.model.run(training.with_seed(seed + 1)).attention
computed_values.add("alcove", share_with_a_weight_above_08=(attention.max(axis=1) > 0.8).mean())
for dimension, weights in enumerate(attention.T, 1):
    plot_layers.add("attention", dimension, weights)
    computed_values.add(
        "alcove", {f"share_led_by_dimension_{dimension}": np.mean(attention.argmax(axis=1) == dimension - 1)}
    )
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
