"""Input beyond a limit is rejected early. Each case runs in a process with limited memory and CPU time."""

import subprocess
import sys
import zipfile

import openpyxl
import pytest

pytest.importorskip("resource", reason="the memory and time limits need POSIX")

RUNNER_SCRIPT = """
import os, resource, sys
os.environ.update(OPENBLAS_NUM_THREADS="1", CATMODELS_NUM_THREADS="1")
import numpy as np, pandas as pd, catmodels as cm
from catmodels.studies.config import read_study_config
from pathlib import Path
design = cm.Design([[0], [1]], [[0], [1]], [0, 1])
items = pd.DataFrame({"x": [0, 1], "label": ["A", "B"], "a": 1, "b": 2})
columns = {"dims": "x", "category": "label"}
counts = {"counts": {"A": "a", "B": "b"}, **columns}
alcove = cm.ALCOVE(sensitivity=1, phi=1, learning_rate=0.1, attention_rate=0)
gcm = cm.GCM(sensitivity=1, gamma=1)
def create_training(phase, **options): return cm.Training([[0], [1]], [0, 1], [phase], **options)
for code in sys.argv[1:]:
    if os.fork() == 0:
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        try:
            eval(code)
            print("accepted")
        except BaseException as error:
            print(type(error).__name__, " ".join(str(error).split()))
        sys.stdout.flush()
        os._exit(0)
    if status := os.wait()[1]:
        print("killed", status, flush=True)
"""
EXPECTED_MESSAGES = {
    "cm.read_table('huge.csv')": "limit of 1,024 MB",
    "cm.read_table('bomb.xlsx')": "limit of 1,024 MB",
    "cm.read_table('long.csv')": "limit of 20,000,000 rows",
    "cm.read_table('wide.csv')": "limit of 5,000 columns",
    "cm.read_table('sparse.csv')": "limit of 500,000,000 cells",
    "cm.read_table('stray.xlsx')": "1,048,576 rows and 16,384 columns",
    "cm.load('huge.csv')": "limit of 1,024 MB",
    "cm.load('deep.json')": "nested past the limit",
    "read_study_config(Path('huge.csv'))": "limit of 1 MB",
    "read_study_config(Path('deep.yaml'))": "10 levels",
    "read_study_config(Path('deep.json'))": "10 levels",
    "read_study_config(Path('aliases.yaml'))": "aliases",
    "cm.predict('guess', (wide := pd.DataFrame(np.eye(2, 2001)).add_prefix('d')), dims=list(wide))": "2,000 dim",
    "cm.predict(gcm, pd.DataFrame({'x': range(1001), 'label': range(1001)}), **columns)": "2 to 1,000 categories",
    "cm.predict('guess', pd.DataFrame({'x': [f'n{n}' for n in range(101)]}), dims='x')": "limit of 100 levels",
    "cm.Design([[0]], [[0]], [10**12])": "from 0 to 99999",
    "cm.Population.from_arrays([1], np.full((1, 25, 2), 0.5)).profiles()": "limit of 16,777,216",
    "cm.Population.from_arrays(np.ones((99, 1)), np.full((99, 1, 24, 2), 0.5)).profiles()": "limit of 1,073,741,824",
    "cm.find_rules(design, max_rules=1001)": "from 1 to 1,000",
    "cm.ConjunctiveBound().on(cm.Probes(np.eye(9)))": "limit of 8",
    "cm.QuadraticBound().on(cm.Probes(np.eye(2, 100_000)))": "limit of 1000 terms",
    "cm.BinaryRULEX().on(cm.Training(np.eye(2, 53), [0, 1], [cm.Blocks(1)]))": "limit of 52",
    "cm.AugmentedGCM().on(design.with_probes(np.arange(3000)[:, None]))": "limit of 2,000",
    "create_training(cm.Blocks(1), learners=10**7 + 1)": "from 1 to 10,000,000",
    "create_training(cm.Blocks(10**7))": "limit of 10,000,000 trials",
    "alcove.on(create_training(cm.Blocks(1000, record=True), learners=10**7)).predict()": "pooled=True",
    "cm.GCM(gamma=1).on(design.with_probes(np.zeros((10**6, 1)))).predict(sensitivity=np.ones(10**6))": "1,073,741,824",
    "cm.simulate(gcm, items, participants=10**7, repeats=10**7, **columns)": "limit of 20,000,000",
    "cm.fit('gcm', items, starts=10**6, **counts)": "from 1 to 100,000",
    "cm.intervals(cm.fit('gcm', items, **counts), 'bootstrap', resamples=10**7)": "to 1,000,000",
    "cm.mds(np.ones((3001, 3001)), kind='distance')": "3,000",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """By expression, the type and message of the exception that it raises."""
    directory = tmp_path_factory.mktemp("limits")
    with (directory / "huge.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    with zipfile.ZipFile(directory / "bomb.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "x")
        archive.filelist[0].file_size = 2**30 + 1
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(directory / "stray.xlsx")
    texts = {
        "long.csv": "x\n" + "\n" * 20_000_001,
        "wide.csv": "x," * 5001 + "\n1",
        "sparse.csv": ",".join(["x"] * 4000) + "\n" * 200_000,
        "deep.json": "[" * 400_000,
        "deep.yaml": "data: " + "[" * 11 + "]" * 11,
        "aliases.yaml": "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    }
    for name, text in texts.items():
        (directory / name).write_text(text)
    process = subprocess.run(
        [sys.executable, "-c", RUNNER_SCRIPT, *EXPECTED_MESSAGES],
        cwd=directory,
        capture_output=True,
        text=True,
        check=True,
    )
    return dict(zip(EXPECTED_MESSAGES, process.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("code", EXPECTED_MESSAGES)
def test_error_names_the_exceeded_limit(outcomes, code):
    assert outcomes[code].startswith("InputError") and EXPECTED_MESSAGES[code] in outcomes[code], outcomes[code]
