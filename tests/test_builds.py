"""Every build of the kernels, and any number of threads, gives the same results."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from calibration import equations
from catmodels._core import list_available_builds
from catmodels._core.parallel import run_in_chunks
from catmodels.models import REGISTRY
from catmodels.trial_sequences import TrialSequences
from tests import test_every_model
from tests.conftest import ROOT


def compute_sequential_outputs():
    """Return predictions and losses under sequential memory, with repeated stimuli and with distinct ones."""
    rng = np.random.default_rng(0)
    outputs = {}
    memories = {"no decay": {}, "exponential": {"decay": 0.03}, "power": {"decay": 0.6, "decay_function": "power"}}
    for item_count, dimension_count in ((13, 2), (151, 5)):
        items, labels = rng.random((item_count, dimension_count)), np.arange(item_count) % 4 - 1
        design = TrialSequences(items, labels, [rng.permutation(151) % item_count for _ in range(3)], first_trial=2)
        values = {"sensitivity": rng.uniform(1, 9, 37), "attention": rng.dirichlet(np.ones(dimension_count), 37)}
        for metric, gradient in equations.GEOMETRIES:
            common = {"gamma": 1.5, "background": 0.3, "lapse": 0.05, "metric": metric, "gradient": gradient}
            models = {name: cm.GCM(**common, **memory) for name, memory in memories.items()}
            for name, model in (models | {"prototype": cm.Prototype(**common)}).items():
                key = f"sequential {name} {metric} {gradient} {item_count}"
                outputs[key] = model.on(design).predict(**values).probabilities
    design = TrialSequences(rng.random((12, 2)), np.arange(12) % 2, rng.integers(12, size=120))
    truth = cm.GCM(sensitivity=6, gamma=1, attention=[0.7, 0.3], background=0.5, lapse=0.05).on(design).predict()
    objective = cm.Likelihood(rng.multinomial(20, truth.probabilities, (9, 120)))
    for name, model_type in (("gcm", cm.GCM), ("prototype", cm.Prototype)):
        model = model_type(gamma=1, background=cm.Free(), lapse=cm.Free())
        outputs[f"sequential {name} fits"] = cm.estimate_batch(model, design, objective, starts=8).losses
    return outputs


def compute_outputs():
    """Return, by name, predictions and losses that between them use every kernel."""
    rng = np.random.default_rng(0)
    outputs = {}
    for dimension_count in (2, 5, 40):
        stimuli = (rng.random((1111, dimension_count)), rng.random((777, dimension_count)), np.arange(777) % 3)
        for metric, gradient in equations.GEOMETRIES:
            sums = cm.summed_similarity(*stimuli, sensitivity=4, metric=metric, gradient=gradient)
            outputs[f"{metric} {gradient} {dimension_count}"] = sums
    design = cm.Design(rng.random((12, 2)), rng.random((6, 2)), np.arange(6) % 2)
    counts = rng.integers(0, 20, (100, 12, 2))
    outputs["fits"] = cm.estimate_batch(cm.GCM(gamma=1), design, cm.Likelihood(counts)).losses
    measure = cm.Profiles([0, 1, 2], ["AAB", "BBA"], presentations=3)
    objective = cm.Likelihood(counts[0]) + cm.SquaredError([0.2, 0.3], measure)
    model = cm.RULEX(weights=1, sensitivity=3, criterion=0.1)
    outputs["rulex"] = cm.evaluate(model, design, objective, noise=rng.random(3001))
    outputs["profiles"] = cm.Population.from_arrays(rng.random(500), rng.dirichlet([1, 1], (500, 14))).profiles()
    return (
        outputs
        | compute_sequential_outputs()
        | {name: test_every_model.compute_reference_outputs(name) for name in REGISTRY}
    )


@pytest.mark.parametrize("build", list_available_builds())
def test_builds_agree(build, tmp_path):
    code = "import sys, numpy, tests.test_builds as t; numpy.savez(sys.argv[1], **t.compute_outputs())"
    environment = {**os.environ, "CATMODELS_BUILD": build}
    subprocess.run([sys.executable, "-c", code, tmp_path / "out.npz"], env=environment, cwd=ROOT, check=True)
    with np.load(tmp_path / "out.npz") as build_outputs:
        expected_outputs = compute_outputs()
        assert set(build_outputs) == expected_outputs.keys() > REGISTRY.keys()
        for name, expected in expected_outputs.items():
            assert_allclose(
                build_outputs[name],
                expected,
                rtol=1e-8 if name.endswith("fits") else 1e-12,
                atol=1e-12 * (name in REGISTRY),
                err_msg=name,
            )


def test_results_are_bit_identical_for_any_thread_count(monkeypatch):
    monkeypatch.setenv("CATMODELS_NUM_THREADS", "1")
    single_threaded = compute_outputs()
    monkeypatch.setenv("CATMODELS_NUM_THREADS", "3")
    multithreaded = compute_outputs()
    assert multithreaded.keys() == single_threaded.keys() > REGISTRY.keys()
    for name, value in multithreaded.items():
        assert_array_equal(value, single_threaded[name], err_msg=name)


def test_an_exception_in_a_chunk_propagates_to_the_caller(monkeypatch):
    monkeypatch.setenv("CATMODELS_NUM_THREADS", "2")

    def process_chunk(first, last):
        if last == 1000:
            raise MemoryError

    with pytest.raises(MemoryError):
        run_in_chunks(process_chunk, 1000, 1e6)


def test_an_invalid_thread_count_is_rejected(monkeypatch):
    monkeypatch.setenv("CATMODELS_NUM_THREADS", "two")
    with pytest.raises(cm.InputError, match="CATMODELS_NUM_THREADS"):
        run_in_chunks(print, 1000, 1e6)
