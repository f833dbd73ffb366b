"""The package as it is installed: a wheel that is built from the sdist, and used without the checkout."""

import os
import shutil
import subprocess
import sys

import pandas as pd

from tests.conftest import ROOT


def test_installed_wheel_runs_fit_and_reproduce(tmp_path):
    def run_command(*command, **environment):
        process = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr[-3000:]
        return process.stdout

    shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "results", "build", "*.so", "*.egg-info")
    )
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source")
    shutil.rmtree(tmp_path / "source")
    run_command(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", *(tmp_path / "dist").glob("*.whl")
    )
    site_path = {"PYTHONPATH": str(tmp_path / "site")}
    module_path = run_command(sys.executable, "-c", "import catmodels; print(catmodels.__file__)", **site_path)
    assert module_path.startswith(str(tmp_path))

    command = tmp_path / "site/bin/catmodels"
    columns = "--dims d1,d2,d3,d4 --category category --proportion A=p_A --n 227"
    run_command(command, "fit", "gcm", ROOT / "examples/five_four.csv", *columns.split(), "--out", "fit", **site_path)
    assert pd.read_csv(tmp_path / "fit/fits.csv").converged.all()
    run_command(
        command, "reproduce", "results/np98/table_05.csv", "results/np98/figure_02.pdf", "--out", "papers", **site_path
    )
    assert "reproduced" in set(pd.read_csv(tmp_path / "papers/results/np98/claims.csv").verdict)
