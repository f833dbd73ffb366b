"""The manual's examples, run as typed."""

import re
import shutil

import matplotlib
import pytest

from catmodels.models import REGISTRY
from tests.conftest import ROOT

PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ["fitting", "inference", "comparison", "studies", "library", "catlearn", "extending"]
    ),
]


def test_every_example_runs(cli, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("catmodels.report.page.MAX_PANELS", 1)
    monkeypatch.setattr("catmodels.report.page.MAX_PARAMETER_PANELS", 1)
    monkeypatch.setitem(REGISTRY, "gcm-noisy", None)  # so that the example's entry is taken out again
    monkeypatch.delitem(REGISTRY, "gcm-noisy")
    matplotlib.use("agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for page in PAGES:
        blocks, names = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
        assert blocks
        for language, code in blocks:
            if language == "python":
                exec(code, names)
                assert capsys.readouterr().out or "print" not in code
            else:
                for line in code.replace("\\\n", " ").splitlines():
                    assert any(cli(line.removeprefix("catmodels ")))


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("*.md"))], ids=lambda path: path.name
)
def test_links_name_existing_files(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["nearest_exemplar.py", "linear_network.py"])
def test_manual_shows_the_example_package_as_it_is(name):
    assert (ROOT / "examples/plugin" / name).read_text() in (ROOT / "docs/extending.md").read_text()
