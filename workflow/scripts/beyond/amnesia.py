"""Lowered sensitivity as an account of amnesia, on simulated dot patterns in Knowlton and Squire's two tasks.

The real patterns and their similarities are unpublished. Here a pattern is nine dots on a 30 x 30 field, and the
distance between two is the root mean square of the differences in their coordinates.
"""

import numpy as np

import catmodels as cm
from workflow.scripts.computed_values import ComputedValues
from workflow.scripts.plot_layers import PlotLayers

LIST_COUNT = 100
LOW_DISTORTION_SD = 1
HIGH_DISTORTION_SD = 3.5
SENSITIVITIES = np.geomspace(0.05, 1.5, 15)

rng = np.random.default_rng(snakemake.params.seed)
computed_values = ComputedValues()
plot_layers = PlotLayers()


def draw_patterns(count: int) -> np.ndarray:
    """Return `count` random patterns, each the x and y of nine dots."""
    return rng.uniform(0, 30, (count, 18))


def draw_categorization_task() -> tuple[cm.Design, np.ndarray]:
    """Return a design that studies 40 distortions of one prototype, and each probe's correct response."""
    prototype = draw_patterns(1)
    low_distortions, high_distortions, studied = (
        rng.normal(prototype, sd, (count, 18))
        for sd, count in ((LOW_DISTORTION_SD, 20), (HIGH_DISTORTION_SD, 20), (HIGH_DISTORTION_SD, 40))
    )
    return cm.Design(
        np.vstack([low_distortions, high_distortions, draw_patterns(40)]), studied, np.zeros(40)
    ), np.repeat([0, 1], 40)


def draw_recognition_task() -> tuple[cm.Design, np.ndarray]:
    """Return a design that studies 5 patterns 8 times each, and each probe's correct response."""
    studied = draw_patterns(5)
    return cm.Design(np.vstack([studied, draw_patterns(5)]), studied, np.zeros(5), np.full(5, 8)), np.repeat([0, 1], 5)


sensitivity_grid, criterion_grid = np.meshgrid(SENSITIVITIES, np.geomspace(1e-5, 100, 60), indexing="ij")
for task, draw_task in {"recognition": draw_recognition_task, "categorization": draw_categorization_task}.items():
    accuracies = []
    for _ in range(LIST_COUNT):
        design, correct_responses = draw_task()
        predictor = cm.Recognition(attention=1 / 18, metric="euclidean").on(design)
        population = predictor.predict(sensitivity=sensitivity_grid.ravel(), criterion=criterion_grid.ravel())
        accuracies.append(cm.compute_accuracy(population.probabilities, correct_responses))
    # The maximum is over criteria, so each sensitivity has the best criterion for the task.
    best_accuracies = np.mean(accuracies, axis=0).reshape(sensitivity_grid.shape).max(axis=1)
    plot_layers.add("accuracy", SENSITIVITIES, best_accuracies, task.capitalize())
    for sensitivity, accuracy in zip(SENSITIVITIES, best_accuracies, strict=True):
        computed_values.add(task, {f"accuracy at c = {sensitivity:.2g}": accuracy})
computed_values.write(snakemake.output.computed)
plot_layers.write(snakemake.output.plotted)
