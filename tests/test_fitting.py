"""Objectives and the estimation of parameters from arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax, xlogy
from scipy.stats import multinomial, norm

import catmodels as cm
from calibration import equations
from tests.conftest import get_shared_path


def simulate_counts(rng, model, design, response_count, dataset_count=None):
    probabilities = model.on(design).predict().probabilities
    shape = None if dataset_count is None else (dataset_count, len(probabilities))
    return rng.multinomial(response_count, probabilities, shape)


@pytest.mark.parametrize(("metric", "gradient"), equations.GEOMETRIES)
@pytest.mark.parametrize("objective", [lambda p: cm.Likelihood(100 * p), cm.SquaredError])
def test_gcm_is_recovered_from_exact_probabilities(rng, metric, gradient, objective):
    design = cm.Design(rng.random((40, 3)) * [1, 3, 1], rng.random((200, 3)) * [1, 3, 1], np.arange(200) % 3)
    geometry = {"metric": metric, "gradient": gradient}
    truth = cm.GCM(sensitivity=6, gamma=1.7, attention=[0.5, 0.2, 0.3], bias=[0.2, 0.3, 0.5], **geometry)
    fit = cm.estimate(cm.GCM(bias=cm.Free(), **geometry), design, objective(truth.on(design).predict().probabilities))
    assert_allclose(list(fit.parameters.values()), [6, 1.7, 0.2, 0.3, 0.5, 0.5, 0.2, 0.3, 0, 0, 0], rtol=2e-4)
    assert (fit.converged, fit.at_bound, fit.k) == (True, {}, 6)


def test_fisher_scoring_loss_is_no_higher_than_multistart_scipy(rng, grid):
    counts = simulate_counts(rng, cm.GCM(sensitivity=2, gamma=1.5, attention=[0.7, 0.3]), grid, 10, dataset_count=12)
    fits = cm.estimate_batch(cm.GCM(), grid, cm.Likelihood(counts))
    stimuli = (grid.probes, grid.exemplars, grid.categories)
    bounds = np.array([(-3, np.log(50)), np.log([0.01, 20]), (0, 1)])

    def compute_loss(x, data):
        return -xlogy(data, equations.predict_gcm(*stimuli, *np.exp(x[:2]), [x[2], 1 - x[2]]) + 1e-300).sum()

    for data, fit in zip(counts, fits, strict=True):
        best = min(minimize(compute_loss, x, (data,), bounds=bounds).fun for x in rng.uniform(*bounds.T, (3, 3)))
        assert fit.loss <= best + 1e-7
        assert fit.loss == pytest.approx(cm.Likelihood(data)(fit.population), abs=1e-9)
    assert fits.converged.all()


def test_fits_to_real_participants_reach_the_reference_optima():
    trials = pd.read_csv(get_shared_path("external/devraj2024/trials.csv"))
    reference = pd.read_csv(get_shared_path("external/devraj2024/reference_fits.csv")).sort_values("participant")
    items = trials.drop_duplicates("stimulus").sort_values("stimulus")
    stimuli = items.filter(regex=r"^d\d").to_numpy()
    counts = trials.groupby(["participant", "stimulus"]).response.value_counts().unstack(fill_value=0)
    objective = cm.Likelihood(counts[["A", "B"]].to_numpy().reshape(60, 14, 2))
    design = cm.Design(stimuli, stimuli, items.category == "B")
    for model, column in ((cm.GCM(gamma=1), "gcm_nll"), (cm.GCM(), "gcm_gamma_nll")):
        assert (cm.estimate_batch(model, design, objective).losses <= reference[column] + 2e-3).all()


def test_fit_is_independent_of_its_batch(rng, grid):
    counts = simulate_counts(rng, cm.GCM(sensitivity=2, gamma=1, attention=[0.5, 0.5]), grid, 10, dataset_count=9)
    fits = cm.estimate_batch(cm.GCM(), grid, cm.Likelihood(counts))
    assert cm.estimate(cm.GCM(), grid, cm.Likelihood(counts[6])).parameters == fits[6].parameters
    assert_array_equal(fits.values["gamma"], [fit.parameters["gamma"] for fit in fits])


@pytest.mark.parametrize(("metric", "gradient"), equations.GEOMETRIES)
def test_gcm_fit_is_invariant_to_dimension_units(rng, grid, metric, gradient):
    objective = cm.Likelihood(simulate_counts(rng, cm.GCM(sensitivity=2, gamma=1, attention=[0.3, 0.7]), grid, 50))
    model = cm.GCM(metric=metric, gradient=gradient)
    rescaled = cm.Design(grid.probes * [1000, 0.03], grid.exemplars * [1000, 0.03], grid.categories)
    original_fit, rescaled_fit = (cm.estimate(model, design, objective) for design in (grid, rescaled))
    assert rescaled_fit.loss == pytest.approx(original_fit.loss, abs=1e-8)
    assert_allclose(rescaled_fit.population.probabilities, original_fit.population.probabilities, atol=1e-5)


def test_bounds_are_enforced_and_reported(grid):
    observed = cm.GCM(sensitivity=3, gamma=1, attention=[1, 0]).on(grid).predict().probabilities
    assert cm.estimate(cm.GCM(gamma=1), grid, cm.Likelihood(observed)).at_bound == {
        "attention_1": "upper",
        "attention_2": "lower",
    }
    fit = cm.estimate(cm.GCM(gamma=1, sensitivity=cm.Free(0.5, 2), attention=[1, 0]), grid, cm.Likelihood(observed))
    assert (fit.parameters["sensitivity"], fit.at_bound) == (2, {"sensitivity": "upper"})
    assert "free, at its upper bound" in repr(fit)


def test_search_at_its_evaluation_limit_is_not_converged(grid, rng, monkeypatch):
    monkeypatch.setattr("catmodels.fitting.local_search.MAX_EVALUATIONS", 2)
    population = cm.GCM(sensitivity=2, gamma=2, attention=[0.7, 0.3]).on(grid).predict()
    fit = cm.estimate(cm.GCM(), grid, cm.Likelihood(rng.multinomial(10**6, population.probabilities)))
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)


def test_composite_objective_recovers_rulex_without_noise(grid):
    truth = cm.RULEX(weights=[4, 0, 2, 0, 1, 3, 0], sensitivity=1.5, criterion=0.2, noise=0).on(grid).predict()
    measure = cm.Profiles([1, 3, 4, 6, 8], cm.list_profile_names(5)[:20], presentations=3, other="sum")
    objective = cm.SquaredError(truth.probabilities) + 4 * cm.SquaredError(measure(truth), measure)
    fit = cm.estimate(cm.RULEX(), grid, objective, starts=16)
    assert_allclose(fit.population.weights, truth.weights, atol=1e-5)
    assert (fit.parameters["noise"], fit.at_bound["noise"], fit.k) == (0, "lower", 9)


def test_free_rule_boundaries_are_recovered(grid):
    rule = cm.Rule([cm.Box(0, {0: ("left", "right"), 1: ("floor", np.inf)})], otherwise=1)
    truth = cm.RULEX(rules=[rule], bounds=[1.4, 3.2, 2.3], noise=0.6).on(grid).predict()
    fit = cm.estimate(cm.RULEX(rules=[rule]), grid, cm.Likelihood(100 * truth.probabilities))
    assert_allclose([*fit.model.bounds, fit.model.noise], [1.4, 3.2, 2.3, 0.6], atol=1e-4)
    assert fit.k == 4


def test_individual_likelihood_mixes_observer_types_last(rng, grid):
    population = cm.RULEX(weights=1, sensitivity=2, criterion=0.2, noise=0.3).on(grid).predict()
    counts = rng.multinomial(20, population.type_probabilities[4])
    fit = cm.estimate(cm.RULEX(), grid, cm.IndividualLikelihood(counts), starts=8)
    joint = xlogy(counts, fit.population.type_probabilities).sum(axis=(1, 2)) - np.log(7)
    assert fit.loss == pytest.approx(-logsumexp(joint))
    assert fit.loss <= cm.IndividualLikelihood(counts)(population)
    assert_allclose(fit.posterior, softmax(joint), atol=1e-12)
    assert (fit.posterior.argmax(), fit.k) == (4, 3)


def test_subgroups_are_gcms_with_their_own_attention(rng):
    stimuli = (rng.random((9, 3)), rng.random((8, 3)), np.arange(8) % 2)
    model = cm.SubgroupGCM(sensitivity=5, gamma=2, focus=0.8, shares=[1, 2, 3, 4])
    attention = [*(0.1 + 0.7 * np.eye(3)), model.find_optimal_attention(cm.Design(*stimuli))]
    population = model.predict(*stimuli)
    assert_allclose(population.type_probabilities, [equations.predict_gcm(*stimuli, 5, 2, w) for w in attention])
    assert_allclose(population.weights, [0.1, 0.2, 0.3, 0.4])


def test_optimal_attention_is_at_least_as_accurate_as_a_grid_search(grid):
    items, labels = grid.exemplars, grid.categories
    best = cm.most_accurate(cm.GCM(sensitivity=2, gamma=1), cm.Design(items, items, labels), labels)

    def compute_accuracy(weight):
        return equations.predict_gcm(items, items, labels, 2, 1, [weight, 1 - weight])[np.arange(7), labels].mean()

    assert compute_accuracy(best.attention[0]) >= max(map(compute_accuracy, np.linspace(0, 1, 101))) - 1e-10


def test_evaluate_matches_single_calls_across_chunks(rng, grid, monkeypatch):
    monkeypatch.setattr("catmodels.fitting.problem.CHUNK_CELL_COUNT", 1000)
    objective = 2 * cm.Likelihood(rng.integers(0, 9, (16, 2))) + cm.SquaredError(rng.random((16, 2)))
    model, sensitivity = cm.GCM(gamma=1, attention=[0.5, 0.5]), rng.uniform(0, 5, 100)
    expected = [objective(model.on(grid).predict(sensitivity=c)) for c in sensitivity]
    assert_allclose(cm.evaluate(model, grid, objective, sensitivity=sensitivity), expected)


def test_likelihood_less_the_constant_is_multinomial(rng):
    counts, probabilities = rng.integers(0, 9, (5, 3)), rng.dirichlet([1, 1, 1], 5)
    loss = cm.Likelihood(counts)(cm.Population.from_arrays([1], [probabilities]))
    expected = -multinomial.logpmf(counts, counts.sum(axis=1), probabilities).sum()
    assert loss - cm.compute_log_multinomial_constant(counts) == pytest.approx(expected)


def test_model_without_free_parameters_is_scored(grid):
    fit = cm.estimate(cm.GCM(sensitivity=0, gamma=1, attention=1, bias=[4, 3]), grid, cm.Likelihood(np.ones((16, 2))))
    assert (fit.k, fit.n) == (0, 32)
    assert fit.aic == pytest.approx(64 * np.log(2))


def test_fit_and_table_report_the_same_information_criteria(items, rng):
    table = items.assign(a=rng.integers(1, 9, 16), b=rng.integers(1, 9, 16))
    result = cm.fit("gcm", table, dims=["x", "y"], category="label", counts={"A": "a", "B": "b"})
    fit, row = result.fits[0].fit, result.table.iloc[0]
    expected = [2 * fit.loss + 6, 2 * fit.loss + 3 * np.log(table.a.sum() + table.b.sum())]
    assert_allclose([[fit.aic, fit.bic], [row.aic, row.bic]], [expected, expected], rtol=1e-14)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("counts must not be negative", lambda design: cm.Likelihood([[1, -1]])),
        ("counts holds no responses", lambda design: cm.Likelihood([[0, 0]])),
        ("counts has shape", lambda design: cm.estimate(cm.GCM(), design, cm.Likelihood([[1, 1]]))),
        ("observed must be finite", lambda design: cm.SquaredError([[np.nan, 1]])),
        ("observed has no variance", lambda design: cm.compute_percent_variance([0.5, 0.5], [0.4, 0.6])),
        ("observed has no variance", lambda design: cm.unexplained_variance([0.1, 0.1, 0.1])),
        ("weights has shape", lambda design: cm.IndividualLikelihood([[1, 1]], weights=[1, 2])),
        (
            "AIC and BIC need a likelihood",
            lambda design: cm.estimate(cm.Guess(), design, cm.SquaredError(np.ones((16, 2)))).aic,
        ),
        ("use estimate_batch", lambda design: cm.estimate(cm.GCM(), design, cm.Likelihood(np.ones((2, 16, 2))))),
        ("starts", lambda design: cm.estimate(cm.GCM(), design, cm.Likelihood(np.ones((16, 2))), starts=0)),
        ("GCM attention has 3 values, but needs 2", lambda design: cm.GCM(attention=[1, 1, 1]).on(design).predict()),
        ("GCM gamma must be one number", lambda design: cm.GCM(gamma=[1, 2]).on(design).predict()),
        ("GCM gamma must not be negative", lambda design: cm.GCM(gamma=-1)),
        ("GCM bias is all zeros", lambda design: cm.GCM(bias=[0, 0])),
        ("needs a value for sensitivity, attention", lambda design: cm.GCM(gamma=1).on(design).predict()),
        ("no parameter gama", lambda design: cm.GCM().on(design).predict(gama=1)),
        ("bounds of GCM gamma must increase", lambda design: cm.GCM(gamma=cm.Free(2, 1)).on(design).predict()),
        ("RULEX weights must not be negative", lambda design: cm.RULEX(weights=[1, -1])),
    ],
)
def test_invalid_input_raises_an_error_that_names_it(grid, message, call):
    with pytest.raises(cm.InputError, match=message):
        call(grid)


@pytest.mark.parametrize(
    ("model", "probe_count", "dimension_count"),
    [
        (cm.GCM(metric="euclidean", bias=cm.Free()), 97, 3),
        (cm.GCM(gamma=1, bias=cm.Free()), 150, 35),
        (cm.GCM(sensitivity=9, gamma=1), 150, 35),
        (cm.Recognition(gradient="gaussian"), 70, 2),
        (cm.EBRW(), 20, 2),
        (cm.Mixed(guessing=0, reliance=0.7), 90, 66),
    ],
)
def test_large_problem_converges_to_a_minimum_below_the_true_loss(rng, model, probe_count, dimension_count):
    design = cm.Design(rng.random((probe_count, dimension_count)), rng.random((12, dimension_count)), np.arange(12) % 2)
    truth = {
        "sensitivity": 9,
        "gamma": 1,
        "threshold": 2,
        "criterion": 1,
        "attention": rng.dirichlet(np.ones(dimension_count)),
    }
    population = model.on(design).predict(
        **{name: truth.get(name, [1, 1]) for name in model.get_declarations() if name in (*truth, "bias")}
    )
    objective = cm.Likelihood(rng.multinomial(200, population.probabilities))
    fit = cm.estimate(model, design, objective, starts=4)
    assert fit.converged
    assert fit.loss == pytest.approx(objective(fit.population))
    assert fit.loss < objective(population)
    nearby = fit.model.attention + 0.02 * (rng.dirichlet(np.ones(dimension_count), 50) - fit.model.attention)
    assert cm.evaluate(fit.model, design, objective, attention=nearby).min() > fit.loss


def test_time_likelihood_can_be_called_on_a_population(grid):
    population = cm.EBRW(sensitivity=2, attention=[0.5, 0.5], threshold=3).on(grid).predict()
    residuals = np.linspace(-0.1, 0.1, 16) * population.times.min()
    expected = -norm.logpdf(residuals, scale=np.sqrt(np.mean(residuals**2))).sum()
    assert cm.TimeLikelihood(population.times + residuals)(population) == pytest.approx(expected)


def test_composite_objective_is_reusable_with_other_numbers_of_observer_types(grid, rng):
    individual = cm.IndividualLikelihood(rng.integers(0, 5, (16, 2)))
    squared_error = cm.SquaredError(rng.dirichlet([1, 1], 16))
    # The hybrid has several observer types, and the GCM that is fitted within its search has one.
    fit = cm.estimate(cm.Hybrid(), grid, 2 * individual + squared_error, starts=2)
    assert fit.loss == pytest.approx(2 * individual(fit.population) + squared_error(fit.population))


def test_shared_parameter_of_a_simulated_model_is_recovered(items):
    fixed = {"sensitivity": 2, "attention_rate": 0}
    options = {"dims": ["x", "y"], "category": "label", "blocks": 4, "learners": 32}
    tables = []
    for phi in (1.5, 3):
        predicted = cm.predict(cm.ALCOVE(phi=phi, learning_rate=0.2, **fixed), items, **options)
        tables.append(items.assign(condition=phi, a=1000 * predicted.predicted_A, b=1000 * predicted.predicted_B))
    options |= {"design": items.dropna(), "counts": {"A": "a", "B": "b"}, "by": "condition", "starts": 64}
    shared, separate = (
        cm.fit(cm.ALCOVE(**fixed), pd.concat(tables), share=share, **options).table for share in ("learning_rate", ())
    )
    assert shared.learning_rate.nunique() == 1
    assert shared.k.tolist() == [1.5, 1.5]
    assert (shared.simulation_error > 0).all()
    assert shared.converged.all()
    assert shared.nll.sum() == pytest.approx(separate.nll.sum(), abs=3 * separate.simulation_error.sum())
    assert_allclose(shared.learning_rate, 0.2, rtol=0.1)
    assert_allclose(shared.phi, [1.5, 3], rtol=0.1)
