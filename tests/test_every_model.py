"""Properties of every registered model, on random designs and at the ends of its parameters' ranges."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from calibration.equations import GEOMETRIES
from catmodels.models import REGISTRY
from catmodels.search.parameter_space import ParameterSpace
from catmodels.testing import check_model
from tests.conftest import TRIALS

BOUNDS = ["unidimensional", "conjunctive", "linear", "quadratic"]
STOCHASTIC_MODELS = ["covis", "rulex-binary", "rulex-learning"]

for_every_model = pytest.mark.parametrize("name", REGISTRY)
with_seeds = given(seed=st.integers(0, 2**32))
with_few_examples = settings(max_examples=6)


def draw_options(name, rng):
    """Return a random geometry and free biases, for a model that has them."""
    fields = REGISTRY[name].__dataclass_fields__
    options = dict(zip(("metric", "gradient"), GEOMETRIES[rng.integers(4)], strict=True)) | {
        "bias": cm.Free(),
        "max_rules": 1000,
    }
    return {key: value for key, value in options.items() if key in fields}


@for_every_model
def test_model_passes_check_model(name):
    options = {"max_rules": 1000} if "max_rules" in REGISTRY[name].__dataclass_fields__ else {}
    # Its feedback only chooses the rule, and its exceptions are parameters.
    skip = ["learning"] if name == "rulex-deterministic" else []
    check_model(REGISTRY[name](**options), skip=skip)


@for_every_model
@with_few_examples
@with_seeds
def test_predictions_pass_check_model_with_random_options(name, seed):
    model = REGISTRY[name](**draw_options(name, np.random.default_rng(seed)))
    check_model(model, design_count=1, skip=["learning", "parameters", "optimum", "saving"], seed=seed)


@dataclass(frozen=True)
class RandomCase:
    """A model on a random design with coordinates of any magnitude."""

    name: str
    options: dict
    probes: np.ndarray
    exemplars: np.ndarray
    labels: np.ndarray
    order: np.ndarray
    learner_count: int = 37

    @classmethod
    def draw_case(cls, name, rng, probe_counts=(1, 7, 33, 70)):
        capabilities = REGISTRY[name].capabilities
        dimension_count, category_count = rng.integers(2, 6), capabilities.max_category_count or rng.integers(2, 5)
        exemplar_count = category_count + rng.choice([2, 9, 41])
        points = rng.normal(size=(exemplar_count + rng.choice(probe_counts), dimension_count))
        points *= 10 ** rng.uniform(-2, 2)
        if capabilities.requires_binary_features:
            points = 1.0 * (points > 0)
            points[:2] = [[0], [1]]
        labels = rng.permutation(np.arange(exemplar_count) % category_count)
        order = rng.integers(exemplar_count, size=45)
        return cls(name, draw_options(name, rng), points[exemplar_count:], points[:exemplar_count], labels, order)

    @property
    def predictor(self):
        model = REGISTRY[self.name](**self.options)
        if not model.capabilities.is_learner:
            return model.on(cm.Design(self.probes, self.exemplars, self.labels))
        phases = [cm.Trials(self.order, record=False), cm.Transfer(len(self.labels) + np.arange(len(self.probes)))]
        stimuli, labels = np.vstack([self.exemplars, self.probes]), [*self.labels, *[None] * len(self.probes)]
        return model.configure_for_fit("likelihood").on(
            cm.Training(stimuli, labels, phases, learners=self.learner_count)
        )

    def draw_values(self, rng, batch_size, includes_bounds=False):
        """Return values of the free parameters. A network's rates are scaled to the design, so that it is stable."""
        space = ParameterSpace(self.predictor.parameters)
        points = space.generate_starts(batch_size + 1, int(rng.integers(2**31)))[1:]
        if includes_bounds:
            points = np.choose(rng.integers(3, size=points.shape), [points, space.low, space.high])
        values = space.unpack_values(space.to_values(space.project_points(points)))
        if "attention_rate" in values:
            # The delta rule is stable below 2 / node_count, and attention's gradient grows with the sensitivity.
            spread = np.ptp(self.exemplars, axis=0).max()
            values["learning_rate"] = np.minimum(values["learning_rate"], 1 / len(self.exemplars))
            values["attention_rate"] = np.minimum(values["attention_rate"], 0.05 / (1 + values["sensitivity"] * spread))
            values |= {key: np.minimum(values[key], 0.5) for key in ("rule_rate", "gate_rate") if key in values}
        return values

    def predict(self, values):
        return self.predictor.predict(**values).probabilities


@for_every_model
@with_few_examples
@with_seeds
def test_probabilities_are_valid_for_coordinates_of_any_magnitude(name, seed):
    rng = np.random.default_rng(seed)
    case = RandomCase.draw_case(name, rng)
    population = case.predictor.predict(**case.draw_values(rng, 20, includes_bounds=True))
    assert ((population.type_probabilities >= 0) & (population.type_probabilities <= 1 + 1e-12)).all()
    assert_allclose(population.type_probabilities.sum(axis=-1), 1, rtol=1e-9)
    assert_allclose(population.weights.sum(axis=-1), 1)


# COVIS's noise belongs to the trial, and not to the stimulus.
@pytest.mark.parametrize("name", [name for name in REGISTRY if name != "covis"])
@with_few_examples
@with_seeds
def test_predictions_do_not_depend_on_the_order_of_probes(name, seed):
    rng = np.random.default_rng(seed)
    case = RandomCase.draw_case(name, rng)
    values, order = case.draw_values(rng, 1), rng.permutation(len(case.probes))
    assert_allclose(replace(case, probes=case.probes[order]).predict(values), case.predict(values)[:, order], atol=1e-9)


# The other models have parameters that are indices of dimensions or categories, or lists over both.
@pytest.mark.parametrize("axis", ["dimension", "category"])
@pytest.mark.parametrize("name", [name for name in REGISTRY if name not in [*BOUNDS, "rulex-deterministic"]])
@with_few_examples
@with_seeds
def test_predictions_do_not_depend_on_the_order_of_dimensions_or_categories(name, axis, seed):
    rng = np.random.default_rng(seed)
    case = replace(RandomCase.draw_case(name, rng, probe_counts=[7]), learner_count=4000)
    structure = {"atrium": {"rule_dimension": 0}, "gcm-subgroups": {"optimal_group": None}}.get(name, {})
    case = replace(case, options=case.options | structure)
    values = {key: value[0] for key, value in case.draw_values(rng, 1).items()}
    values |= {"weights": np.ones_like(values["weights"])} if "weights" in values else {}
    expected = case.predict(values)
    if axis == "dimension":
        order, axes = rng.permutation(case.probes.shape[1]), ("dimension", "subgroup")
        options = case.options | ({"rule_dimension": int(order.argmin())} if name == "atrium" else {})
        permuted = replace(case, probes=case.probes[:, order], exemplars=case.exemplars[:, order], options=options)
    else:
        order, axes = np.roll(np.arange(case.labels.max() + 1), 1), ("category",)
        permuted = replace(case, labels=order.argsort()[case.labels])
        expected = expected if name == "recognition" else expected[:, order]
    declarations = REGISTRY[name].get_declarations()
    values = {
        key: value[order] if declarations[key].per in axes and value.ndim else value for key, value in values.items()
    }
    tolerance = 5 * np.sqrt(0.5 / case.learner_count) if name in STOCHASTIC_MODELS else 1e-9
    assert_allclose(permuted.predict(values), expected, atol=tolerance)


@pytest.mark.parametrize("name", BOUNDS)
@with_few_examples
@with_seeds
def test_bound_loss_does_not_depend_on_order_or_units(name, seed):
    rng = np.random.default_rng(seed)
    points = rng.random((90, 2))
    counts = rng.multinomial(
        5,
        cm.ConjunctiveBound(criteria=0.4, noise=0.2, corner=1, category=0)
        .on(cm.Probes(points))
        .predict()
        .probabilities,
    )
    model = REGISTRY[name]()
    loss = cm.estimate(model, cm.Probes(points), cm.Likelihood(counts)).loss
    other = cm.estimate(model, cm.Probes(points[::-1, ::-1] * [500, -0.1]), cm.Likelihood(counts[::-1, ::-1]))
    assert other.loss == pytest.approx(loss, rel=1e-7)
    assert cm.Likelihood(counts[::-1, ::-1])(other.population) == pytest.approx(loss, rel=1e-7)


@for_every_model
def test_no_probes_and_an_empty_batch_give_no_predictions(name, rng):
    case = RandomCase.draw_case(name, rng)
    values = case.draw_values(rng, 3)
    assert case.predict({key: value[:0] for key, value in values.items()}).shape[0] == 0
    assert replace(case, probes=case.probes[:0]).predict(values).shape[:2] == (3, 0)


def compute_reference_outputs(name):
    """Return predictions that are large enough to be split among threads. The tests of builds compare them too."""
    rng = np.random.default_rng(0)
    case = RandomCase.draw_case(name, rng, probe_counts=[203])
    if name == "gcm-subgroups":  # its optimal subgroup is the result of a search, and so is not exact
        case.options["optimal_group"] = None
    return case.predict(case.draw_values(rng, 67))


@pytest.mark.parametrize("name", [name for name, model in REGISTRY.items() if model.capabilities.is_learner])
def test_learners_learn_in_the_reference_outputs(name):
    probabilities = compute_reference_outputs(name)
    assert np.median(np.ptp(probabilities[..., 0], axis=1)) > 0.05


def test_concurrent_calls_equal_sequential_calls(trials):
    def compute_losses(name):
        return cm.fit(name, trials, by="participant", **TRIALS).table.nll

    jobs = [partial(compute_reference_outputs, name) for name in REGISTRY]
    jobs += [partial(compute_losses, name) for name in ("gcm", "rulex", "alcove", "linear")]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: job(), jobs * 2))
    for job, first, second in zip(jobs, results[: len(jobs)], results[len(jobs) :], strict=True):
        assert_array_equal(first, job(), err_msg=job.args[0])
        assert_array_equal(first, second, err_msg=job.args[0])


# For each model, the true values that are fitted, and the settings that stay fixed.
GCM = {"sensitivity": 2, "attention": [0.7, 0.3]}
RULES = {"sensitivity": 1.5, "criterion": 0.4, "noise": 0.5}
NETWORK = {"sensitivity": 2, "phi": 2, "learning_rate": 0.1}
TRUTHS = {
    "gcm": (GCM | {"gamma": 1.5}, {}),
    "gcm-subgroups": ({"sensitivity": 2.5, "gamma": 1.5, "focus": 0.9, "shares": [0.7, 0.3]}, {"optimal_group": None}),
    "gcm-augmented": (GCM | {"strength": 0.6}, {"gamma": 1.5}),
    "rulex": (RULES, {"weights": 1}),
    "rulex-learning": (
        {"storage": 0.4, "lapse": 0.15},
        RULES | {"salience": 1, "tolerance": 2, "doubling": 0.5, "edge": 0},
    ),
    "rulex-deterministic": ({"lapse": 0.2}, {"locations": [3, 3, 3, 1], "reach": 0.5, "sensitivity": 5}),
    "hybrid": (
        {"reliance": 0.4, "noise": 0.5, "exemplar_sensitivity": 3},
        RULES | {"weights": 1, "gamma": 1, "exemplar_attention": 0.5},
    ),
    "rulex-binary": ({"storage": 0.6, "lapse": 0.1}, {"criterion": 0.65}),
    "alcove": (NETWORK, {"attention_rate": 0.02}),
    # On this design a free lapse rate trades off with ATRIUM's phi.
    "atrium": (
        NETWORK | {"rule_rate": 0.2},
        {"attention_rate": 0.02, "rule_gain": 2, "gate_rate": 1, "gate_bias": 0, "lapse": 0},
    ),
    "covis": ({"lapse": 0.15, "trust_loss": 0.1}, {"perseveration": 1, "selection": 5}),
    "prototype": (GCM, {}),
    "prototype-additive": ({"attention": [0.7, 0.3], "guessing": 0.2}, {}),
    "mixed": (GCM | {"reliance": 0.6}, {"guessing": 0.1}),
    "ebrw": (GCM | {"threshold": 2}, {}),
    "recognition": (GCM | {"criterion": 0.8}, {}),
    "unidimensional": ({"criterion": 2.2, "noise": 0.8, "dimension": 1, "category": 1}, {}),
    "conjunctive": ({"criteria": [2.2, 2.9], "noise": 0.6, "corner": 2, "category": 1}, {}),
    "linear": ({"coefficients": [0.6, -0.8], "offset": 0.7, "noise": 0.9}, {}),
    "quadratic": ({"coefficients": [0.4, -0.4, 0.2, -0.48, 0.64], "offset": -1.5, "noise": 2}, {}),
    "guess": ({"bias": [0.7, 0.3]}, {}),
}


@for_every_model
def test_parameters_are_recovered_from_simulated_trials(name, items):
    (truth, fixed), model_class = TRUTHS[name], REGISTRY[name]
    if name == "rulex-binary":
        items = pd.DataFrame([[int(bit) for bit in f"{n:04b}"] for n in (1, 5, 4, 2, 8, 3, 9, 14, 15)]).add_prefix("d")
        items["label"] = list("AAAAABBBB")
    columns = {"dims": list(items.filter(regex="^[dxy]")), "category": "label"}
    trials = cm.simulate(model_class(**fixed | truth), items, participants=1500, repeats=6, **columns)
    model = model_class(**fixed | dict.fromkeys(truth, cm.Free()))
    # RULEX applies its rule from trial 1, which is refused as missing training unless the memory is stated.
    options = {"response": "response", "participant": "participant", "memory": "sequential", **columns}
    result = cm.fit(model, trials, starts=8, learners=1024, **options)
    for key, value in truth.items():
        assert_allclose(getattr(result.fits[0].fit.model, key), value, rtol=0.15, err_msg=key)
