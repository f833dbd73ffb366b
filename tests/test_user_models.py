"""Models written by users: NumPy learners, subclasses, a separate package, and `check_model`."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from io import StringIO
from runpy import run_path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from catmodels.models import REGISTRY
from catmodels.testing import check_model
from tests.conftest import ROOT, TRIAL_OPTIONS, TRIALS

PLUGIN = ROOT / "examples/plugin"
LinearNetwork = run_path(str(PLUGIN / "linear_network.py"))["LinearNetwork"]
NearestExemplar = run_path(str(PLUGIN / "nearest_exemplar.py"))["NearestExemplar"]
COLUMNS = {"dims": ["x", "y"], "category": "label"}


@dataclass(frozen=True, kw_only=True)
class NumPyALCOVE(cm.Learner):
    """ALCOVE with fixed attention and strict teachers, which a kernel also computes."""

    sensitivity: cm.Setting = cm.parameter("c", "the sensitivity")
    learning_rate: cm.Setting = cm.parameter("lambda", "the learning rate", cm.Range(0, 0.3, (0.01, 0.2)))

    def get_search_ranges(self, training):
        return {"sensitivity": cm.Range(0, 50, (1 / training.ranges.max(), 10 / training.ranges.max()))}

    def initialize_state(self, training, parameters, run_count):
        nodes = np.unique(training.exemplars, axis=0)
        return nodes, np.zeros((run_count, len(nodes), training.category_count))

    def compute_outputs(self, state, stimuli, parameters):
        nodes, weights = state
        activations = np.exp(-parameters["sensitivity"][:, None] * np.abs(stimuli[:, None] - nodes).mean(axis=2))
        return activations, np.einsum("rj,rjk->rk", activations, weights)

    def predict_trial(self, state, stimuli, parameters):
        evidence = np.exp(2 * self.compute_outputs(state, stimuli, parameters)[1])
        return evidence / evidence.sum(axis=1, keepdims=True)

    def update_state(self, state, stimuli, targets, parameters):
        activations, outputs = self.compute_outputs(state, stimuli, parameters)
        errors = parameters["learning_rate"][:, None] * (2 * targets - 1 - outputs)
        state[1][...] += activations[:, :, None] * errors[:, None]


@dataclass(frozen=True, kw_only=True)
class AllOrNone(cm.Learner):
    """On each trial with feedback, a learner who has not yet learned the label does so with probability `storage`."""

    is_stochastic = True
    storage: cm.Setting = cm.parameter("s", "the probability of learning", cm.PROBABILITY, legal=(0, 1))

    def initialize_state(self, training, parameters, run_count):
        probabilities = np.full((run_count, training.category_count), 1 / training.category_count)
        return np.random.default_rng(training.seed), probabilities

    def predict_trial(self, state, stimuli, parameters):
        return state[1]

    def update_state(self, state, stimuli, targets, parameters):
        rng, probabilities = state
        return rng, np.where((rng.random(len(targets)) < parameters["storage"])[:, None], targets, probabilities)


def create_learner_pair(**settings):
    compiled = cm.ALCOVE(phi=2, attention_rate=0, humble=False, **settings)
    return NumPyALCOVE(**settings), compiled


def test_numpy_learner_equals_the_kernel_with_unlabelled_trials_in_different_orders(grid, rng):
    labels = [0, 1, None, 1, 0, None, 2]
    phases = [cm.Trials(rng.integers(7, size=(5, 30))), cm.Trials([0, 1], record=False), cm.Transfer()]
    training = cm.Training(grid.exemplars, labels, phases)
    values = {"sensitivity": [0.5, 2, 3], "learning_rate": [0.05, 0.1, 0.2], "lapse": [0, 0.1, 0]}
    actual, expected = (model.on(training).predict(**values).type_probabilities for model in create_learner_pair())
    assert actual.shape == (3, 5, 37, 3)
    assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("separately", [False, True])
def test_numpy_learner_has_the_kernels_learning_curve_on_shuffled_blocks(grid, separately):
    phases = [cm.Blocks(3, repeats=2, separately=separately, record=True), cm.Transfer()]
    training = cm.Training(grid.exemplars, grid.categories, phases, [1, 2, 1, 1, 3, 1, 1], learners=3000)
    actual, expected = (
        model.run(training).probabilities for model in create_learner_pair(sensitivity=2, learning_rate=0.15)
    )
    standard_errors = np.sqrt((actual.var(axis=0) + expected.var(axis=0)) / 3000)
    assert (np.abs(actual.mean(axis=0) - expected.mean(axis=0)) < 4.5 * standard_errors).all()


def test_numpy_learners_orders_do_not_depend_on_their_number_or_on_pooling(grid, monkeypatch):
    model = NumPyALCOVE(sensitivity=2, learning_rate=0.15)
    training = cm.Training(grid.exemplars, grid.categories, [cm.Blocks(2, record=True)], learners=70)
    probabilities = model.run(training).probabilities
    assert len(np.unique(probabilities, axis=0)) > 60
    assert_array_equal(model.run(training.with_seed(0, 40)).probabilities, probabilities[:40])
    monkeypatch.setattr("catmodels.models.learner.POOLED_CELL_COUNT", 1)
    assert_allclose(replace(model, pooled=True).on(training).predict().probabilities, probabilities.mean(axis=0))


def test_numpy_learner_is_fitted_to_the_kernels_optimum(trials):
    pair = dict(zip(["numpy", "compiled"], create_learner_pair(learning_rate=cm.Free(0, 0.3)), strict=True))
    table = cm.fit(pair, trials, by="participant", **TRIALS).table
    numpy, compiled = (table[table.model == name] for name in pair)
    assert list(numpy.k) == [3] * 4
    assert_allclose(numpy.nll, compiled.nll, atol=1e-3)


def test_stochastic_learner_has_its_exact_mean_and_is_recovered():
    training = cm.Training([[0], [1]], [0, 1], [cm.Trials([0] * 8)], learners=4000)
    expected = 1 - 0.5 * 0.7 ** np.arange(8)
    assert_allclose(AllOrNone(storage=0.3).on(training).predict().probabilities[:, 0], expected, atol=0.02)
    counts = 1000 * np.column_stack([expected, 1 - expected])
    fit = cm.estimate(AllOrNone(), training.with_seed(0, 500), cm.Likelihood(counts))
    assert fit.parameters["storage"] == pytest.approx(0.3, abs=0.03)
    assert fit.simulation_error > 0


def test_numpy_learner_simulates_recovers_and_saves(items, tmp_path, monkeypatch):
    monkeypatch.setitem(REGISTRY, "linear-network", LinearNetwork)
    items = items.assign(label=np.where(items.x > 2, "A", "B"), x=items.x - 2.5, y=items.y - 2.5)
    trials = cm.simulate(LinearNetwork(learning_rate=0.1, phi=3), items, repeats=5, participants=400, **COLUMNS)
    result = cm.intervals(cm.fit("linear-network:lapse=0", trials, participant="participant", **TRIALS), "profile")
    assert_allclose(result.table.loc[0, ["learning_rate", "phi"]].astype(float), [0.1, 3], rtol=0.1)
    assert result.table.phi_low[0] < result.table.phi[0] < result.table.phi_high[0]
    result.save(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(cm.load(tmp_path / "fit.json").predict(items), result.predict(items))
    model, draw = LinearNetwork(learning_rate=0.2, lapse=0), {"phi": cm.Free(0.5, 3)}
    assert cm.recover(model, items, repeats=20, datasets=30, draw=draw, **COLUMNS).parameters.correlation[0] > 0.9


def test_diverging_numpy_learner_raises_fit_error():
    with pytest.raises(cm.FitError, match="NumPyALCOVE diverged with sensitivity=0, learning_rate=900"):
        NumPyALCOVE(sensitivity=0, learning_rate=900).learn([[0], [1]], [0, 1], [[0, 1] * 5])


def test_wrong_shape_from_predict_trial_is_a_type_error(trials):
    class Transposed(LinearNetwork):
        def predict_trial(self, state, stimuli, parameters):
            return super().predict_trial(state, stimuli, parameters)[0]

    with pytest.raises(TypeError, match=r"Transposed\.predict_trial must return shape"):
        cm.fit(Transposed(), trials, by="participant", **TRIALS)


def test_compiled_learner_refuses_a_numpy_method_that_it_would_ignore():
    with pytest.raises(TypeError, match="would ignore update_state"):
        type("Changed", (cm.ALCOVE,), {"update_state": lambda *arguments: None})


def test_overriding_on_in_a_mixin_resets_the_equation_methods(grid):
    class Mixin:
        def on(self, design):
            return super().on(design)

    unchanged, changed = type("Unchanged", (cm.GCM,), {})(), type("Changed", (Mixin, cm.GCM), {})()
    assert unchanged.create_analytic_likelihood(unchanged.on(grid)) is not None
    assert changed.create_analytic_likelihood(changed.on(grid)) is None
    assert changed.create_reparameterization(changed.on(grid)).space.columns[0] == "sensitivity"


@dataclass(frozen=True, kw_only=True)
class StaticReader(NearestExemplar):
    """Takes every exemplar to be in memory, whatever the design says."""

    def on(self, design):
        static = cm.Design(design.probes, design.exemplars, design.categories)
        return replace(super().on(static), design=design)


@pytest.mark.parametrize("memory", ["sequential", "leave-one-out"])
def test_model_that_ignores_the_memory_is_refused(trials, memory):
    options = {"by": "participant", **TRIALS}
    with pytest.raises(cm.InputError, match=f"StaticReader predicts from feedback that is not in {memory} memory"):
        cm.fit(StaticReader(), trials, memory=memory, **options)
    assert cm.fit(NearestExemplar(), trials, memory=memory, **options).table.nll.notna().all()
    losses = [cm.fit(model(), trials, memory="final", **options).table.nll for model in (StaticReader, NearestExemplar)]
    assert_allclose(*losses)


@pytest.mark.parametrize("model", [NearestExemplar, LinearNetwork, NumPyALCOVE, AllOrNone])
def test_check_model_accepts_a_correct_model(model):
    check_model(model)


def create_modified_model(transform):
    """Return a model whose probabilities are `transform` of those of NearestExemplar and of the values."""

    class Modified(NearestExemplar):
        def on(self, design):
            predictor = super().on(design)

            def run(values):
                return cm.Population.alike(transform(predictor.run(values).type_probabilities, values))

            return replace(predictor, run=run)

    return Modified


class Unseeded(AllOrNone):
    def initialize_state(self, training, parameters, run_count):
        return np.random.default_rng(), super().initialize_state(training, parameters, run_count)[1]


class NeverLearns(LinearNetwork):
    def update_state(self, state, stimuli, targets, parameters):
        return state


class DropsLastExemplar(NearestExemplar):
    def on(self, design):
        if type(design) is cm.Design:
            design = cm.Design(design.probes, design.exemplars[:-1], design.categories[:-1])
        return super().on(design)


@dataclass(frozen=True, kw_only=True)
class UnusedParameter(NearestExemplar):
    unused: cm.Setting = cm.parameter("u", "a parameter without effect", cm.PROBABILITY)


class ParentsLikelihood(cm.GCM):
    create_analytic_likelihood = cm.GCM.create_analytic_likelihood

    def on(self, design):
        predictor = super().on(design)
        return replace(predictor, run=lambda values: predictor.run({**values, "gamma": values["gamma"] / 2}))


@pytest.mark.parametrize(
    ("check", "model"),
    [
        ("probabilities", create_modified_model(lambda probabilities, _: 0.9 * probabilities)),
        ("batch", create_modified_model(lambda probabilities, _: probabilities[::-1])),
        (
            "repeatability",
            create_modified_model(lambda probabilities, values: (values["sensitivity"].fill(1), probabilities)[1]),
        ),
        ("repeatability", Unseeded),
        ("row_order", DropsLastExemplar),
        ("causality", StaticReader),
        ("learning", NeverLearns),
        ("parameters", UnusedParameter),
        ("optimum", ParentsLikelihood),
    ],
)
def test_check_model_names_the_violated_property(check, model):
    with pytest.raises((AssertionError, ValueError), match=f"failed the check '{check}'"):
        check_model(model)


@pytest.fixture(scope="module")
def run_with_plugin(tmp_path_factory, trials):
    """Install the example package, and return a function that runs Python where it is importable."""
    directory = tmp_path_factory.mktemp("plugin")
    shutil.copytree(PLUGIN, directory / "source")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", directory / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, directory / "source"], check=True)
    trials.to_csv(directory / "trials.csv", index=False)
    paths = os.pathsep.join(filter(None, [str(directory / "site"), os.environ.get("PYTHONPATH")]))

    def run_python(*arguments):
        command, environment = [sys.executable, *arguments], os.environ | {"PYTHONPATH": paths}
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return directory, run_python


@pytest.mark.parametrize("name", ["nearest_exemplar.py", "linear_network.py"])
def test_example_model_is_under_40_lines(name):
    assert len((PLUGIN / name).read_text().splitlines()) < 40


def test_installed_models_are_fitted_from_the_command_line_and_in_a_study(run_with_plugin, trials):
    directory, run_python = run_with_plugin
    models = {"nearest-exemplar": NearestExemplar(), "linear-network": LinearNetwork()}
    expected = cm.fit(models, trials, by="participant", starts=4, **TRIALS)

    def run_command(line):
        return run_python("-m", "catmodels", *line.split())

    assert "linear-network: a linear network" in run_command("models")
    options = f"{TRIAL_OPTIONS} --by participant --starts 4 --format csv --out fits"
    output = run_command(f"fit {','.join(models)} trials.csv {options}")
    assert_allclose(pd.read_csv(StringIO(output)).nll, expected.table.nll, rtol=1e-8)
    (directory / "study.yaml").write_text(
        "shards: 2\nmodels: [nearest-exemplar, linear-network]\nfit: {starts: 4}\n"
        "data: {files: trials.csv, dims: [x, y], category: label, response: response, by: participant}\n"
    )
    run_command("study study.yaml --out study")
    assert_allclose(pd.read_csv(directory / "study/fits.csv").nll, expected.table.nll, rtol=1e-8)
    code = "import catmodels as cm; print(cm.load('study').predict('trials.csv').to_csv())"
    loaded = pd.read_csv(StringIO(run_python("-c", code)))
    assert_allclose(loaded.predicted_A, expected.predict(trials).predicted_A, rtol=1e-6)
    with pytest.raises(cm.InputError, match="nearest-exemplar"):  # the package is not installed in this process
        cm.load(directory / "fits")


def test_presentation_counts_follow_each_kind_of_memory():
    points = [[0], [1], [2]]
    assert_array_equal(cm.Design(points[:2], points, [0, 0, 1], [1, 2, 3]).count_presentations(), [[1, 2, 3]] * 2)
    leave_one_out = cm.Design(points[:2], points, [0, 0, 1], withheld=[1, -1])
    assert_array_equal(leave_one_out.count_presentations(), [[1, 0, 1], [1, 1, 1]])
    sequences = cm.TrialSequences(points, [0, -1, 1], [[0, 1, 0, 2], [2, 2, 0, 0]], first_trial=1)
    assert_array_equal(sequences.count_presentations(), [[1, 0], [1, 0], [2, 0], [0, 1], [0, 2], [1, 2]])


@pytest.mark.parametrize(
    ("transform", "error", "message"),
    [
        (lambda probabilities, _: 0.5 * probabilities, ValueError, "must sum to 1"),
        (lambda probabilities, _: 3 * probabilities - 1, ValueError, "must not be negative"),
        (lambda probabilities, _: probabilities[:, 0], TypeError, "must give probabilities of shape"),
        (lambda probabilities, _: probabilities[:1].repeat(len(probabilities), 0), ValueError, "index in the batch"),
    ],
)
def test_fit_raises_for_invalid_predictions(trials, transform, error, message):
    with pytest.raises(error, match=message) as caught:
        cm.fit([cm.GCM(), create_modified_model(transform)()], trials, by="participant", **TRIALS)
    assert not isinstance(caught.value, cm.InputError)


def test_mistakes_in_a_class_definition_are_type_errors():
    class Undecorated(NearestExemplar):
        extra: cm.Setting = cm.parameter("e", "an extra parameter", cm.PROBABILITY)

    class UndecoratedDefault(cm.GCM):
        gamma: cm.Setting = 1

    @dataclass(frozen=True, kw_only=True)
    class PlainField(cm.GCM):
        gamma: cm.Setting = 1

    for model_class, message in [
        (Undecorated, "@dataclass"),
        (UndecoratedDefault, "@dataclass"),
        (PlainField, "redeclare"),
    ]:
        with pytest.raises(TypeError, match=message):
            model_class()
    with pytest.raises(TypeError, match="must be a Range"):
        cm.parameter("c", "a parameter", (0, 1))
    with pytest.raises(cm.InputError, match="free_when must be one of"):
        cm.parameter("c", "a parameter", free_when="always")


def test_signed_range_is_searched_linearly_and_a_probability_is_limited_to_one():
    @dataclass(frozen=True, kw_only=True)
    class Logistic(cm.Model):
        capabilities = cm.ModelCapabilities(training_data="none")
        offset: cm.Setting = cm.parameter("b", "the log odds", cm.Range(-5, 5, (-1, 1)))

        def on(self, design):
            def run(values):
                probability = 1 / (1 + np.exp(-values["offset"]))
                return cm.Population.alike(np.column_stack([probability, 1 - probability])[:, None, None])

            return cm.Predictor(self, design, run)

    fit = cm.estimate(Logistic(), cm.Probes([[0]]), cm.Likelihood([[10, 30]]))
    assert fit.parameters["offset"] == pytest.approx(np.log(1 / 3), abs=1e-4)
    with pytest.raises(cm.InputError, match="at most 1"):
        UnusedParameter(unused=3)
