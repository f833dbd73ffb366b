"""Table C1 and Figure 12: the best sensitivity for a narrow category and for a wide one."""

import numpy as np
import pandas as pd
from scipy.stats import norm

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.plot_layers import PlotLayers

SAMPLE_COUNT = 200
STIMULI_PER_CATEGORY = 100
GAMMA = 3
MAX_SENSITIVITY = 20
LABELS = np.repeat([0, 1], STIMULI_PER_CATEGORY)
MODEL = cm.GCM(sensitivity=cm.Free(0.01, MAX_SENSITIVITY), sensitivity_by_category=True, gamma=GAMMA)

rng = np.random.default_rng(snakemake.params.seed)
computed_values = ComputedValues()
plot_layers = PlotLayers()


def optimize_sensitivities(transfer: np.ndarray, training: np.ndarray) -> dict[str, float]:
    """Return the two sensitivities that maximize accuracy on `transfer`, and that accuracy in percent."""
    design = cm.Design(transfer.reshape(-1, 1), training.reshape(-1, 1), LABELS)
    best_model = cm.most_accurate(MODEL, design, LABELS, starts=2)
    accuracy = cm.compute_accuracy(best_model.on(design).predict().probabilities, LABELS)
    return {"c_low": best_model.sensitivity[0], "c_high": best_model.sensitivity[1], "percent_correct": 100 * accuracy}


medians = []
for sigma in pd.read_csv(snakemake.input.table, usecols=["sigma"], dtype=str).sigma:
    samples = rng.normal([[0], [1]], [[float(sigma)], [1]], (SAMPLE_COUNT, 2, 2, STIMULI_PER_CATEGORY))
    optima = pd.DataFrame(optimize_sensitivities(*sample) for sample in samples)
    medians.append(optima.c_high.median())
    for suffix, quantile in (("", 0.5), ("_from", 0.025), ("_to", 0.975)):
        computed_values.add(
            "table_C1", {f"{name}{suffix}[{sigma}]": value for name, value in optima.quantile(quantile).items()}
        )
computed_values.add("appendix_c", c_high_rises_with_sigma="yes" if np.all(np.diff(medians) > 0) else "no")

# Figure 12: a few evenly spread members of each category, and a probe midway between the nearest two.
means = np.array([0, 3.0])
sds = np.array([0.1, 1.0])
stimulus_values = np.linspace(-1, 6, 400)
members = norm.ppf((np.arange(10) + 0.5) / 10, means[:, None], sds[:, None])
probe = (members[0].max() + members[1].min()) / 2
labels = np.repeat([0, 1], 10)
best_model = cm.most_accurate(
    MODEL, cm.Design(rng.normal(means, sds, (500, 2)).reshape(-1, 1), members.reshape(-1, 1), labels), [0, 1] * 500
)
for name, mean, sd, category_members in zip("AB", means, sds, members, strict=True):
    plot_layers.add("densities", stimulus_values, norm.pdf(stimulus_values, mean, sd), name)
    plot_layers.add("members", category_members, 0, name)
for name, model in (("one", cm.GCM(sensitivity=np.mean(best_model.sensitivity), gamma=GAMMA)), ("own", best_model)):
    probabilities_a = model.predict(
        np.append(stimulus_values, probe)[:, None], members.reshape(-1, 1), labels
    ).probabilities[:, 0]
    sensitivity_text = " and ".join(f"{sensitivity:.3g}" for sensitivity in np.atleast_1d(model.sensitivity))
    plot_layers.add("choices", stimulus_values, probabilities_a[:-1], f"c = {sensitivity_text}")
    computed_values.add(
        "figure_12", {f"category_of_x_with_{name}_sensitivity": "A" if probabilities_a[-1] > 0.5 else "B"}
    )
plot_layers.add("probe", probe, 0)
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
