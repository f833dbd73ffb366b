"""Each problem gets the optimizer of its row in docs/architecture.md, and is fitted with its own model's likelihood."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.fitting import optimizers, simulated_optimizers
from catmodels.fitting.estimate import build_problem, solve_problem
from catmodels.fitting.local_search import search_by_fisher_scoring, search_by_lbfgsb
from catmodels.fitting.optimizer_selection import select_optimizer
from catmodels.fitting.problem import FitProblem, LossTerm, PerDatasetProblem

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
LABELS = [0, 0, 1, 1]
DESIGNS = {
    "static": cm.Design(CORNERS, CORNERS, LABELS),
    "40 dimensions": cm.Design(np.eye(40), np.eye(40), np.arange(40) % 2),
    "70 dimensions": cm.Design(np.eye(70), np.eye(70), np.arange(70) % 2),
    "sequential": cm.TrialSequences(CORNERS, LABELS, orders=[0, 3, 1, 2, 0, 3]),
    "fixed order": cm.Training(CORNERS, LABELS, [cm.Trials([0, 3, 1, 2, 0, 3])]),
    "shuffled": cm.Training(CORNERS, LABELS, [cm.Blocks(4), cm.Transfer([0, 1, 2, 3])], learners=8),
}


@pytest.mark.parametrize(
    ("model", "design_name", "objective_class", "optimizer_class", "search"),
    [
        (cm.GCM(), "static", cm.Likelihood, optimizers.MultistartOptimizer, search_by_fisher_scoring),
        (cm.GCM(), "sequential", cm.Likelihood, optimizers.PruningOptimizer, search_by_fisher_scoring),
        (cm.GCM(), "sequential", cm.SquaredError, optimizers.PruningOptimizer, search_by_fisher_scoring),
        (cm.ALCOVE(), "fixed order", cm.Likelihood, optimizers.HalvingOptimizer, search_by_fisher_scoring),
        (cm.GCM(), "40 dimensions", cm.Likelihood, optimizers.HalvingOptimizer, search_by_lbfgsb),
        (cm.GCM(), "40 dimensions", cm.SquaredError, optimizers.MultistartOptimizer, search_by_fisher_scoring),
        (cm.GCM(), "70 dimensions", cm.SquaredError, optimizers.HalvingOptimizer, search_by_lbfgsb),
        (
            cm.ATRIUM(rule_dimension=0),
            "shuffled",
            cm.Likelihood,
            simulated_optimizers.SimulatedHalvingOptimizer,
            search_by_fisher_scoring,
        ),
        (cm.COVIS(), "fixed order", cm.Likelihood, simulated_optimizers.DifferentialEvolutionOptimizer, None),
    ],
)
def test_select_optimizer_follows_the_documented_table(model, design_name, objective_class, optimizer_class, search):
    design = DESIGNS[design_name]
    problem = build_problem(model, [(design, objective_class(np.full((design.event_count, 2), 0.5)))])
    optimizer = select_optimizer(problem)
    assert type(optimizer) is optimizer_class
    assert getattr(getattr(optimizer, "halving", optimizer), "search", None) is search


def add_response_bias(predictor, get_rate):
    """Return `predictor` with a proportion of its responses replaced by the first response."""

    def run(values):
        probabilities = predictor.run(values).type_probabilities
        rate = np.reshape(get_rate(values), (-1, 1, 1, 1))
        return cm.Population.alike((1 - rate) * probabilities + rate * [1, 0])

    return replace(predictor, run=run)


def create_subclass(parent, has_new_parameter):
    """Return a subclass of `parent` with another `run`, in which the rate of the bias is free or 0.4."""

    @dataclass(frozen=True, kw_only=True)
    class FixedBias(parent):
        def on(self, design):
            return add_response_bias(super().on(design), lambda values: 0.4)

    @dataclass(frozen=True, kw_only=True)
    class FreeBias(parent):
        bias_rate: cm.Setting = cm.parameter("q", "the rate of biased responses", cm.PROBABILITY)

        def on(self, design):
            return add_response_bias(super().on(design), lambda values: values["bias_rate"])

    return FreeBias if has_new_parameter else FixedBias


POINTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0.2, 0.6], [0.5, 0.1], [0.7, 0.4], [0.4, 0.9]])
ITEMS = pd.DataFrame(POINTS, columns=["x", "y"]).assign(label=["A", "A", "B", "B", None, None, None, None])
# The parent, its fixed settings, the true values of its free parameters, and the design.
PARENTS = {
    "gcm": (cm.GCM, {"gamma": 1}, {"sensitivity": 4, "attention": [0.7, 0.3]}, cm.Design(POINTS, CORNERS, LABELS)),
    "linear": (cm.LinearBound, {}, {"coefficients": [0.8, 0.6], "offset": -0.6, "noise": 0.3}, cm.Probes(POINTS)),
    "alcove": (
        cm.ALCOVE,
        {"sensitivity": 3, "learning_rate": 0.1, "attention_rate": 0, "pooled": True},
        {"phi": 2},
        cm.Training(POINTS, [*LABELS, *[None] * 4], [cm.Blocks(4), cm.Transfer(range(8))], learners=32),
    ),
}


@pytest.mark.parametrize("interface", ["estimate", "fit"])
@pytest.mark.parametrize("has_new_parameter", [False, True])
@pytest.mark.parametrize("name", PARENTS)
def test_subclass_that_overrides_on_is_fitted_with_its_own_likelihood(name, has_new_parameter, interface):
    parent, settings, true_values, design = PARENTS[name]
    model = create_subclass(parent, has_new_parameter)(**settings)
    true_values = true_values | ({"bias_rate": 0.4} if has_new_parameter else {})
    true_population = model.on(design).predict(**true_values)
    objective = cm.Likelihood(1000 * true_population.probabilities)
    if interface == "estimate":
        fit = cm.estimate(model, design, objective, starts=8)
    else:
        table = ITEMS.assign(a=objective.counts[:, 0], b=objective.counts[:, 1])
        options = {"dims": ["x", "y"], "category": "label", "counts": {"A": "a", "B": "b"}, "starts": 8}
        training = {"design": ITEMS.dropna(), "blocks": 4, "learners": 32} if name == "alcove" else {}
        fit = cm.fit(model, table, **options, **training).fits[0].fit
    # A simulated fit is scored with other random orders than the truth.
    tolerance = 0.1 if name == "alcove" else 1e-4
    assert type(fit.model) is type(model)
    assert fit.loss == pytest.approx(objective(fit.population), abs=tolerance)
    assert fit.loss == pytest.approx(objective(true_population), abs=tolerance)
    assert cm.estimate(parent(**settings), design, objective, starts=8).loss > fit.loss + 10


@dataclass(frozen=True, kw_only=True)
class DelegatingModel(cm.Model):
    def on(self, design):
        return cm.GCM(gamma=1).on(design)


def test_predictor_of_another_model_type_raises_type_error(grid):
    message = "DelegatingModel.on returned a predictor whose model is a GCM"
    with pytest.raises(TypeError, match=message):
        cm.estimate(DelegatingModel(), grid, cm.Likelihood(np.ones((16, 2))))
    with pytest.raises(TypeError, match=message):
        cm.fit(
            DelegatingModel(), ITEMS.assign(a=1, b=2), dims=["x", "y"], category="label", counts={"A": "a", "B": "b"}
        )


@pytest.mark.parametrize("has_analytic_likelihood", [True, False])
def test_per_dataset_problem_equals_a_problem_for_each_history(grid, rng, has_analytic_likelihood):
    model = (cm.GCM if has_analytic_likelihood else create_subclass(cm.GCM, False))(gamma=1)
    counts, histories = rng.integers(1, 9, (3, 16, 2)), rng.uniform(1, 5, (3, 7))
    problem = PerDatasetProblem(LossTerm(model, grid, cm.Likelihood(counts)), histories)
    assert bool(problem.analytic_likelihoods) == has_analytic_likelihood
    batch, _ = problem.predictor.validate_values({"sensitivity": [1, 2, 3], "attention": [0.4, 0.6]})
    datasets = np.array([2, 0, 1])
    predictions, losses = problem.compute_predictions(batch, datasets), problem.compute_losses(batch, datasets)
    fits = solve_problem(problem, 4)
    for row, dataset in enumerate(datasets):
        single = FitProblem([LossTerm(model, grid.with_history(histories[dataset]), cm.Likelihood(counts[dataset]))])
        assert_allclose(predictions[row], single.compute_predictions(batch, 0 * datasets)[row])
        assert_allclose(losses[row], single.compute_losses(batch, 0 * datasets)[row])
        assert_allclose(fits.losses[dataset], solve_problem(single, 4).losses[0])
