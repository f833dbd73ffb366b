"""Figures 7 and 9 to 14, and Figure 4's stand-in. The paper prints no inputs for them, so these are chosen."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.np98.experiment import LEVELS
from workflow.scripts.plot_layers import PlotLayers, create_mesh

A, B = 0, 1  # category indices
CATEGORY_NAMES = np.array(["A", "B"])
rng = np.random.default_rng(snakemake.params.seed)
computed_values = ComputedValues()
plot_layers = PlotLayers()


def simulate_responses(model: cm.Model, stimuli: np.ndarray) -> np.ndarray:
    """Return one sampled category index for each stimulus."""
    return 1 * (rng.random(len(stimuli)) < model.on(cm.Probes(stimuli)).predict().probabilities[:, B])


def sample_stimuli(means: np.ndarray, sds: np.ndarray, count: int) -> np.ndarray:
    """Return `count` normally distributed stimuli from each of the two categories."""
    return rng.normal(means[:, None], sds[:, None], (2, count, 2)).reshape(-1, 2)


def add_scaling() -> None:
    """Add Figure 4's stand-in: ratings simulated from the inferred layout, scaled as the paper scaled the real ones."""
    layout = pd.read_csv(snakemake.input.stimuli).query("dataset == 'exp1'")[["x", "y"]].to_numpy()
    distances = cdist(layout, layout, "cityblock")
    ratings = 10 * np.exp(-distances / 3) + rng.normal(0, 0.5, distances.shape)
    solution = cm.mds(ratings, kind="similarity", metric="cityblock", scale="ordinal", levels=LEVELS, starts=4)
    points = solution.coordinates - solution.coordinates.min(axis=0)
    plot_layers.add("scaling", *(points * layout.max() / points.max()).T, value=solution.stress)
    computed_values.add("exp1_scaling", n_parameters=sum(len(np.unique(column)) - 1 for column in points.T))
    computed_values.add(
        "exp1_scaling", n_pairs=len(np.triu_indices(len(layout), 1)[0]), stand_in_stress=solution.stress
    )


def add_rule_forms() -> None:
    """Add the regions of Figure 7's two rules."""
    points = create_mesh((0.5, 4.5), (0.5, 4.5), 160)
    rules = {
        "Biconditional rule": cm.biconditional_rule({0: 2.5, 1: 2.5}, same=B, different=A),
        "Extreme-value rule": cm.extreme_value_rule({0: (1.5, 3.5), 1: (1.5, 3.5)}, moderate=A, extreme=B),
    }
    for name, rule in rules.items():
        plot_layers.add(name, *points.T, value=rule.classify(points))


def add_diagonal_structure() -> None:
    """Add Figures 9 to 12: a diagonal optimal bound, and a rule with exceptions that approximates it."""
    means = np.array([[-1, 1], [1, -1]]) / np.sqrt(2)
    sds = np.ones((2, 2))
    for name, mean, sd in zip(CATEGORY_NAMES, means, sds, strict=True):
        plot_layers.add_contour("diagonal contours", name, mean, sd)
    stimuli = sample_stimuli(means, sds, 300)
    test_stimuli = sample_stimuli(means, sds, 5000)
    observer = cm.LinearBound(coefficients=np.array([1, -1]) / np.sqrt(2), offset=0, noise=0.2)
    plot_layers.add("diagonal observer", *stimuli.T, CATEGORY_NAMES[simulate_responses(observer, stimuli)])

    def classify_optimally(points: np.ndarray) -> np.ndarray:
        return 1 * (points[:, 0] > points[:, 1])

    rule = cm.single_criterion_rule(0, 0, below=A, above=B)
    points = create_mesh((-4, 4), (-4, 4), 160)
    plot_layers.add("rule errors", *points.T, value=1 * (rule.classify(points) != classify_optimally(points)))
    objective = cm.SquaredError(np.eye(2)[classify_optimally(stimuli)])
    fit = cm.estimate(
        cm.DeterministicRULEX(rule=rule, sensitivity=5), cm.Probes(stimuli), objective, seed=snakemake.params.seed
    )
    agreement = 100 * (simulate_responses(fit.model, test_stimuli) == classify_optimally(test_stimuli)).mean()
    computed_values.add_fit("figure_12", fit)
    computed_values.add(
        "figure_12",
        pct_agreement=agreement,
        pct_agreement_rule_alone=100 * (rule.classify(test_stimuli) == classify_optimally(test_stimuli)).mean(),
    )
    computed_values.add("figure_12", close_to_the_diagonal="yes" if agreement >= 98 else "no")
    plot_layers.add("strategy", *stimuli.T, CATEGORY_NAMES[simulate_responses(fit.model, stimuli)], agreement)
    plot_layers.add("exceptions", *np.reshape(fit.model.locations, (2, 2)).T, CATEGORY_NAMES)


def add_orthogonal_structure(condition: str, dimension_order: list[int]) -> None:
    """Add Figures 13 and 14: categories that differ in mean on the relevant dimension and in SD on the other."""
    means = np.array([[-1.2, 0], [1.2, 0]])[:, dimension_order]
    sds = np.array([[0.6, 1.6], [0.6, 0.6]])[:, dimension_order]
    low, high = np.array([[0.8, 2.4], [2.2, 3.7]])[:, dimension_order]
    squares = np.diff(-0.5 / sds**2, axis=0)[0]
    linear = np.diff(means / sds**2, axis=0)[0]
    offset = -np.diff((0.5 * means**2 / sds**2 + np.log(sds)).sum(axis=1))[0]
    ideal = cm.QuadraticBound(coefficients=[*squares, 0, *linear], offset=offset, noise=1)
    observer = cm.UnidimensionalBound(dimension=dimension_order[0], category=A, criterion=0, noise=0.4)
    for name, mean, sd in zip(CATEGORY_NAMES, means, sds, strict=True):
        plot_layers.add_contour(f"{condition} contours", name, mean, sd, radius=1.5)
    plot_layers.add_regions(f"{condition} ideal", ideal, create_mesh((-4.5, 4.5), (-4.5, 4.5)))
    plot_layers.add(f"{condition} transfer", *np.transpose([low, high]))
    transfer = rng.uniform(low, high, (60, 2))
    stimuli = np.vstack([sample_stimuli(means, sds, 200), transfer])
    plot_layers.add(f"{condition} observer", *stimuli.T, CATEGORY_NAMES[simulate_responses(observer, stimuli)])
    for name, model in (("rule", observer), ("ideal", ideal)):
        probability_b = model.on(cm.Probes(transfer)).predict().probabilities[:, B].mean()
        computed_values.add("mckinley_nosofsky96", {f"stand_in_p_b_transfer_{condition}_{name}": probability_b})


add_scaling()
add_rule_forms()
add_diagonal_structure()
add_orthogonal_structure("size", [0, 1])
add_orthogonal_structure("angle", [1, 0])
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
