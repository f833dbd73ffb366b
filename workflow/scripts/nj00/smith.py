"""Figures 7 to 11 and a stand-in for Table 8, on Smith, Murray and Minda's structure.

Their data are unpublished. The same analysis runs on a public replication or, without it, on simulated observers.
"""

import numpy as np
import pandas as pd

import catmodels as cm
from catmodels.io.table_writer import write_table
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.input_tables import require_valid
from workflow.scripts.plot_layers import PlotLayers

computed_values = ComputedValues()
plot_layers = PlotLayers()
seed = snakemake.params.seed
items = pd.read_csv(snakemake.input.structure)
stimuli = items.filter(regex=r"^d\d").to_numpy()
labels = 1 * (items.category == "B").to_numpy()
design = cm.Design(stimuli, stimuli, labels)
item_indices = np.arange(len(items))
prototypes, exceptions = (np.flatnonzero(items.role == role) for role in ("prototype", "exception"))
MODELS = {"exemplar": cm.GCM(), "exemplar_gamma_1": cm.GCM(gamma=1), "prototype": cm.AdditivePrototype()}


def read_replication_counts() -> np.ndarray:
    """Return the replication's response counts, with shape (participant_count, item_count, 2)."""
    trials = pd.read_csv(snakemake.input.external[0])
    presented_stimuli = trials.drop_duplicates("stimulus").sort_values("stimulus")
    has_same_stimuli = np.array_equal(presented_stimuli.filter(regex=r"^d\d") + 1, stimuli)
    has_same_categories = np.array_equal(presented_stimuli.category, items.category)
    require_valid(has_same_stimuli and has_same_categories, "devraj2024/trials.csv", "the stimuli are not Table 7's")
    counts = trials.groupby(["participant", "stimulus"]).response.value_counts().unstack(fill_value=0)
    return counts[["A", "B"]].to_numpy().reshape(-1, len(items), 2)


def simulate_counts() -> np.ndarray:
    """Return the response counts of 16 simulated prototype observers, with 28 responses per item."""
    rng = np.random.default_rng(seed)
    parameters = {"attention": rng.dirichlet(np.full(6, 3), 16), "guessing": rng.uniform(0.05, 0.3, 16)}
    return rng.multinomial(28, MODELS["prototype"].on(design).predict(**parameters).probabilities.clip(0, 1))


counts = read_replication_counts() if snakemake.input.external else simulate_counts()
source = (
    "Devraj, Griffiths and Zhang's (2024) replication" if snakemake.input.external else "simulated prototype observers"
)
fits = {name: cm.estimate_batch(model, design, cm.Likelihood(counts), seed=seed) for name, model in MODELS.items()}
constants = [cm.compute_log_multinomial_constant(table) for table in counts]
table = pd.DataFrame({f"{name}_neg_log_likelihood": fit.losses - constants for name, fit in fits.items()})
write_table(
    table.reset_index(names="subject").eval("subject = subject + 1").assign(stand_in=source), snakemake.output.table
)
computed_values.add("smith97", {f"free_parameters_{name}": fit[0].k for name, fit in fits.items()})
computed_values.add("smith97", table.sum().add_prefix("stand_in_total_").to_dict(), stand_in=source)

accuracies = {
    name: np.array([fit.population.probabilities[item_indices, labels] for fit in batch])
    for name, batch in fits.items()
}
accuracies["observed"] = counts[:, item_indices, labels] / counts.sum(axis=2)
is_prototype_better = fits["prototype"].losses < fits["exemplar_gamma_1"].losses
for layer, is_included, model in (
    ("prototype subjects", is_prototype_better, "exemplar_gamma_1"),
    ("all subjects", is_prototype_better | True, "exemplar"),
):
    for name in ("observed", model):
        plot_layers.add(layer, items.stimulus, accuracies[name][is_included].mean(axis=0), name, is_included.sum())
plot_layers.add(
    "subjects",
    *(accuracies["observed"][is_prototype_better][:, group].mean(axis=1) for group in (prototypes, exceptions)),
    source,
)

for name in ("exemplar_gamma_1", "exemplar"):
    surface = cm.response_surface(MODELS[name], design, labels, prototypes, exceptions, seed=seed)
    plot_layers.add(f"{name} surface", surface.x, surface.low, value=surface.high)
    lowest_index = surface.low.argmin()
    computed_values.add(
        "smith97", {f"{name}_lowest_x": surface.x[lowest_index], f"{name}_lowest_y": surface.low[lowest_index]}
    )
computed_values.add("figure_10", reaches_the_corner="yes" if surface.x[-1] > 0.99 and surface.low[-1] < 0.01 else "no")
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
