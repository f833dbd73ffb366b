import json
import shlex
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import catmodels as cm
from catmodels.cli.main import main

TRIALS = {"dims": ["x", "y"], "category": "label", "response": "response"}
TRIAL_OPTIONS = "--dims x,y --category label --response response"
POOLED_TRIALS = {**TRIALS, "participant": "participant"}  # one fit to all participants, each with their own memory
POOLED_TRIAL_OPTIONS = f"{TRIAL_OPTIONS} --participant participant"
PUBLISHED_CONVENTION = "--memory final --set lapse=0"
# A static design: final memory, and no lapse rate.
STATIC_ITEMS = {"dims": ["x", "y"], "category": "label", "memory": "final"}
STATIC_TRIALS = {**TRIALS, "memory": "final"}
STATIC_GCM = "gcm:gamma=1:lapse=0"

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=3000)
if not any("hypothesis-profile" in word for word in sys.argv):
    settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def get_shared_path(path):
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/{path} is absent; it is not distributed with the project")
    return SHARED / path


def load_reference_cases(name):
    return json.loads(get_shared_path(f"reference_outputs/{name}.json").read_text())["cases"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def grid():
    """The 4 x 4 structure of Nosofsky & Palmeri (1998), evenly spaced."""
    stimuli = np.array([(x, y) for y in range(1, 5) for x in range(1, 5)], float)
    return cm.Design(stimuli, stimuli[[5, 9, 10, 0, 2, 7, 12]], [0, 0, 0, 1, 1, 1, 1])


@pytest.fixture(scope="session")
def items():
    """The same structure as a table."""
    labels = dict(zip([5, 9, 10, 0, 2, 7, 12], "AAABBBB", strict=True))
    return pd.DataFrame(
        [(n, 1 + n % 4, 1 + n // 4, labels.get(n)) for n in range(16)], columns=["item", "x", "y", "label"]
    )


@pytest.fixture(scope="session")
def trials(items):
    """Four simulated participants: six blocks of training, and then every item three times."""
    model = cm.GCM(sensitivity=2.5, gamma=1.3, attention=[0.7, 0.3])
    return cm.simulate(model, items, dims=["x", "y"], category="label", blocks=6, repeats=3, participants=4)


@pytest.fixture(scope="session")
def large_sample(items):
    """A thousand identical participants, tested 20 times on every item after training."""
    model = cm.GCM(sensitivity=2, gamma=1, attention=[0.65, 0.35])
    return cm.simulate(model, items, repeats=20, participants=1000, **STATIC_ITEMS)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in a temporary directory, and return its standard output and error."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, status=0):
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return out, err

    return run_command


def parse_csv_output(output):
    return pd.read_csv(StringIO(output[0]))
