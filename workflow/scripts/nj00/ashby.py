"""Tables 1 and 2, Figures 3 and 4, and ALCOVE, on distributions calibrated to Ashby et al.'s design."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.plot_layers import PlotLayers, create_mesh

AS_TEXT = {"dtype": str}
ATTENTION_RATES = (0, 0.003, 0.03, 0.3)  # chosen: the paper prints no ALCOVE parameters

computed_values = ComputedValues()
plot_layers = PlotLayers()
distributions = pd.read_csv(snakemake.input.distributions, index_col=0)
standard_sample = pd.read_csv(snakemake.input.sample)
means = distributions[["mean_x", "mean_y"]].to_numpy()
sds = distributions[["sd_x", "sd_y"]].to_numpy()
labels = 1 * (standard_sample.category == "B").to_numpy()
stimuli = means[labels] + sds[labels] * standard_sample[["z_x", "z_y"]].to_numpy()
design = cm.Design(stimuli, stimuli, labels)


def create_gcm(sensitivity: float, gamma: float, first_weight: float) -> cm.GCM:
    """Return a GCM whose attention to the first dimension is `first_weight`."""
    return cm.GCM(sensitivity=sensitivity, gamma=gamma, attention=[first_weight, 1 - first_weight])


def find_most_accurate_gcm(sensitivity: float, gamma: float) -> cm.GCM:
    """Return the GCM with the attention that maximizes accuracy on the design."""
    return cm.most_accurate(cm.GCM(sensitivity=sensitivity, gamma=gamma), design, labels, seed=snakemake.params.seed)


def fit_linear_bound(population: cm.Population) -> tuple[float, float]:
    """Return the slope and intercept of the linear bound fitted to the population's responses."""
    fit = cm.estimate(cm.LinearBound(), design, cm.Likelihood(population.probabilities))
    return fit.model.get_slope_and_intercept()


def add_tables() -> None:
    """Add the cells of Tables 1 and 2, and the accuracies with equal and optimal attention."""
    for sensitivity, gamma in pd.read_csv(snakemake.input.table_01, usecols=["c", "gamma"], **AS_TEXT).to_numpy():
        computed_values.add(
            "table_01",
            {
                f"optimal_w1[{sensitivity} {gamma}]": find_most_accurate_gcm(
                    float(sensitivity), float(gamma)
                ).attention[0]
            },
        )
    for name, model in (("equal", create_gcm(0.05, 3, 0.5)), ("optimal", find_most_accurate_gcm(0.05, 3))):
        accuracy = cm.compute_accuracy(model.on(design).predict().probabilities, labels)
        computed_values.add("ashby_accuracy", {f"proportion_correct_{name}_weights": accuracy})
    for row in pd.read_csv(snakemake.input.table_02, usecols=["c", "gamma", "w1"], **AS_TEXT).to_numpy():
        slope, intercept = fit_linear_bound(create_gcm(*map(float, row)).on(design).predict())
        computed_values.add("table_02", {f"slope[{' '.join(row)}]": slope, f"intercept[{' '.join(row)}]": intercept})


def add_bounds() -> None:
    """Add the stimuli, bounds and response regions of Figures 3 and 4."""
    # With a common covariance, each best bound passes through the midpoint of the means.
    midpoint = means.mean(axis=0)
    separation = (means[0] - means[1]) / sds[0]
    normal = separation / sds[0]
    slope = -normal[0] / normal[1]
    low, high = design.extent
    x_limits = np.array([low[0], high[0]])
    computed_values.add("ashby_design", optimal_bound_slope=slope)
    plot_layers.add("stimuli", *stimuli.T, standard_sample.category)
    plot_layers.add(
        "bounds",
        x_limits,
        midpoint[1] + slope * (x_limits - midpoint[0]),
        "Optimal bound",
        ndtr(np.hypot(*separation) / 2),
    )
    plot_layers.add("bounds", x_limits, midpoint[1], "Horizontal rule", ndtr(abs(separation[1]) / 2))
    plot_layers.add("bounds", midpoint[0], [low[1], high[1]], "Vertical rule", ndtr(abs(separation[0]) / 2))
    points = create_mesh(*zip(midpoint - 2 * sds[0], midpoint + 2 * sds[0], strict=True), 60)
    for panel, first_weight in (("equal", 0.5), ("vertical", 0.25)):
        scale = np.array([first_weight, 1 - first_weight])
        population = create_gcm(0.05, 3, first_weight).predict(points, stimuli, labels)
        plot_layers.add(f"{panel} regions", *((points - midpoint) * scale).T, value=population.probabilities[:, 1])
        for name, mean, sd in zip("AB", means, sds, strict=True):
            plot_layers.add_contour(f"{panel} contours", name, (mean - midpoint) * scale, sd * scale)


def add_alcove_runs() -> None:
    """Add ALCOVE's attention trajectory and fitted slope at each of ATTENTION_RATES."""
    training = cm.Training(stimuli, labels, [cm.Blocks(2), cm.Transfer()], learners=100, seed=snakemake.params.seed)
    trials = np.arange(0, 2 * len(stimuli) + 1, 20)
    slopes = []
    checks = []
    for rate in ATTENTION_RATES:
        model = cm.ALCOVE(sensitivity=0.05, phi=2, learning_rate=0.002, attention_rate=rate, attention_rule="rescaled")
        run = model.run(training, trajectories=True)
        slope = fit_linear_bound(run.population)[0]
        vertical_attention = run.attention[:, 1].mean()
        plot_layers.add("alcove", trials, run.attention_trajectory[:, trials, 1].mean(axis=0), f"{rate:g}", slope)
        computed_values.add(
            "ashby_alcove",
            {f"slope at rate {rate:g}": slope, f"vertical attention at rate {rate:g}": vertical_attention},
        )
        slopes.append(slope)
        if rate:
            checks.append((vertical_attention > 0.5, slope < min(slopes[0], 0.6)))
    attends_to_vertical, has_lower_slope = np.where(np.all(checks, axis=0), "yes", "no")
    computed_values.add(
        "ashby_alcove",
        attends_more_to_the_vertical_dimension=attends_to_vertical,
        slope_below_the_optimal=has_lower_slope,
    )


add_tables()
add_bounds()
add_alcove_runs()
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
