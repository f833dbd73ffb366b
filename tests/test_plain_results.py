"""Results are plain data: they can be pickled and copied, and only `fitting` reads the optimizer's state."""

import ast
import copy
import multiprocessing
import pickle
import re
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import catmodels as cm
from catmodels.models import REGISTRY
from catmodels.plots import fits as fit_plots
from tests.conftest import ROOT, TRIALS

ITEMS = {"dims": ["x", "y"], "category": "label"}
PRIVATE_ATTRIBUTES = {"definition", "fit_problem", "reparameterization", "search_index", "searches"}
FIT_CONSUMERS = ["analysis", "cli", "inference", "plots", "report", "studies"]


def pickle_and_load(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(params=[pickle_and_load, copy.deepcopy], ids=["pickle", "deepcopy"])
def clone(request):
    return request.param


def assert_results_equal(restored, result):
    for name in ("table", "predictions", "strategies"):
        assert_frame_equal(getattr(restored, name), getattr(result, name), check_exact=True)
    assert [repr(each.fit) for each in restored.fits] == [repr(each.fit) for each in result.fits]


@pytest.mark.parametrize("name", REGISTRY)
def test_result_of_every_model_can_be_pickled_before_and_after_use(name):
    options = {"dims": ["d1", "d2"], "category": "category"}
    source = "recognition:sensitivity=2:criterion=1" if name == "recognition" else "gcm:sensitivity=2:gamma=1"
    trials = cm.simulate(f"{source}:attention=0.5", ROOT / "examples/five_four.csv", blocks=2, **options)
    result = cm.fit(name, trials, response="response", starts=1, learners=4, quiet=True, **options)
    assert_results_equal(pickle_and_load(result), result)
    assert_results_equal(pickle_and_load(result), result)  # now with its cached predictions


def create_fit_arguments(kind, items, trials):
    """Return the models, the table and the keywords of one kind of fit."""
    by_participant = {**TRIALS, "by": "participant"}
    labelled_items = items.dropna()
    curve = pd.DataFrame({"block": [1, 2, 3], "error": [0.45, 0.3, 0.2]})
    curve_options = {**ITEMS, "design": labelled_items, "error": "error", "n": 70, "learners": 4}
    accuracy_table = labelled_items.assign(accuracy=np.linspace(0.6, 0.9, 7))
    timed_trials = trials.assign(rt=0.5 + 0.1 * trials.x + 0.01 * trials.y)
    return {
        "own histories": ("gcm:gamma=1", trials, by_participant),
        "several conditions": ("gcm:gamma=1,rulex", trials, {**TRIALS, "participant": "participant"}),
        "sse": ("gcm:gamma=1", trials, {**by_participant, "objective": "sse"}),
        "shared": ("gcm:gamma=1", trials, {**by_participant, "share": "attention"}),
        "times": ("ebrw", timed_trials[trials.participant == 1], {**TRIALS, "rt": "rt", "memory": "final"}),
        "accuracy": ("gcm:gamma=1", accuracy_table, {**ITEMS, "accuracy": "accuracy", "n": 40}),
        "learning curve": ("alcove", curve, curve_options),
        "learning curve by sse": ("alcove", curve, {**curve_options, "objective": "sse"}),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "own histories",
        "several conditions",
        "sse",
        "shared",
        "times",
        "accuracy",
        "learning curve",
        "learning curve by sse",
    ],
)
def test_result_of_every_objective_can_be_pickled_and_copied(kind, items, trials):
    models, table, options = create_fit_arguments(kind, items, trials)
    result = cm.fit(models, table, starts=1, quiet=True, **options)
    assert_results_equal(pickle_and_load(result), result)
    assert_results_equal(copy.deepcopy(result), result)


def test_cloned_result_supports_inference_and_plots(clone, items, trials):
    result = cm.fit("gcm:gamma=1:lapse=0,gcm:lapse=0", trials, by="participant", memory="final", starts=2, **TRIALS)
    restored = clone(result)
    assert len({each.fit.batch for each in restored.fits}) == 2
    analyses = [
        lambda each: cm.intervals(each).table,
        lambda each: cm.intervals(each, "bootstrap", resamples=20).table,
        lambda each: cm.pool(each)[0].table,
        lambda each: cm.cross_validate(each, folds=2),
        lambda each: each.predict(items),
        lambda each: cm.likelihood_ratio(each, resamples=20),
    ]
    for analyze in analyses:
        assert_frame_equal(analyze(restored), analyze(result), check_exact=True)
    for plot in (fit_plots.agreement, fit_plots.space, fit_plots.attention, fit_plots.learning):
        assert plot(restored, ax=Figure().subplots()).has_data()


def test_fit_and_batch_can_be_cloned(clone, grid, rng):
    counts = rng.integers(1, 9, (3, 16, 2))
    fits = cm.estimate_batch(cm.RULEX(), grid, cm.IndividualLikelihood(counts), starts=2)
    restored = clone(fits)
    assert_array_equal(restored.losses, fits.losses)
    assert_array_equal(restored.values["noise"], fits.values["noise"])
    assert_array_equal(clone(fits[1]).posterior, fits[1].posterior)

    profiles = cm.Profiles([1, 3], ["AA", "AB"])
    objective = cm.Likelihood(counts[0]) + 2 * cm.SquaredError([0.3, 0.2], profiles)
    joint = cm.estimate_jointly(cm.GCM(), [(grid, objective), (grid, cm.Likelihood(counts[1]))], starts=2)
    assert repr(clone(joint)) == repr(joint)
    assert_array_equal(clone(joint).populations[1].probabilities, joint.populations[1].probabilities)


def test_recovery_can_be_cloned(clone, items):
    recovery = cm.recover("gcm:gamma=1,guess", items, datasets=2, repeats=5, starts=1, **ITEMS)
    assert_frame_equal(clone(recovery).parameters, recovery.parameters)
    assert_frame_equal(clone(recovery).confusion, recovery.confusion)


def test_results_are_returned_from_another_process(grid, trials):
    objective = cm.Likelihood(np.arange(1, 33).reshape(16, 2))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        fit = executor.submit(cm.estimate, cm.GCM(), grid, objective).result()
        result = executor.submit(cm.fit, "gcm:gamma=1", trials, by="participant", quiet=True, **TRIALS).result()
    assert_array_equal(fit.population.probabilities, cm.estimate(cm.GCM(), grid, objective).population.probabilities)
    assert_results_equal(result, cm.fit("gcm:gamma=1", trials, by="participant", **TRIALS))


def list_private_accesses(source):
    """Return the uses of a fit's private attributes, and of a fit's identity as a key."""
    accesses = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in PRIVATE_ATTRIBUTES:
            accesses.append(node.attr)
        elif isinstance(node, ast.Call) and re.fullmatch(r"id\(.*(fit|batch).*\)", ast.unparse(node)):
            accesses.append("id")
    return accesses


@pytest.mark.parametrize("package", FIT_CONSUMERS)
def test_only_fitting_reads_optimizer_state(package):
    paths = list((ROOT / "src/catmodels" / package).rglob("*.py"))
    assert paths
    assert {path.name: found for path in paths if (found := list_private_accesses(path.read_text("utf-8")))} == {}


def test_private_access_check_detects_violations():
    assert sorted(list_private_accesses("cache[id(fit.batch)] = fit.batch.searches.values")) == ["id", "searches"]
