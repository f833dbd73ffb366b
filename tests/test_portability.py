"""The package uses no module, function or shell syntax that Windows lacks."""

import ast
import re

import pytest

from tests.conftest import ROOT

PACKAGE = ROOT / "src/catmodels"
POSIX_MODULES = {"curses", "fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog", "termios", "tty"}
POSIX_ATTRIBUTES = {"fork", "getuid", "killpg", "mkfifo", "setsid", "SIGALRM", "SIGKILL", "SIGPIPE"}
POSIX_KEYWORDS = {"pass_fds", "preexec_fn", "shell", "start_new_session"}


def find_posix_features(source):
    features = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                features |= {alias.name.partition(".")[0] for alias in aliases} & POSIX_MODULES
            case ast.ImportFrom(module=str(module), names=aliases):
                features |= {module.partition(".")[0]} & POSIX_MODULES
                features |= {alias.name for alias in aliases} & POSIX_ATTRIBUTES
            case ast.Attribute(attr=name) if name in POSIX_ATTRIBUTES:
                features.add(name)
            case ast.keyword(arg=name) if name in POSIX_KEYWORDS:
                features.add(name)
    return features


def test_package_uses_no_posix_only_feature():
    features = {path: find_posix_features(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}
    assert PACKAGE / "cli/workflows.py" in features
    assert not {path: names for path, names in features.items() if names}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("lazy import fcntl", "fcntl"),
        ("def f():\n    from resource import setrlimit", "resource"),
        ("os.killpg(1, 9)", "killpg"),
        ("subprocess.run(command, pass_fds=[3])", "pass_fds"),
    ],
)
def test_posix_feature_is_detected(source, expected):
    assert find_posix_features(source) == {expected}


def test_study_snakefile_uses_no_shell_or_posix_module():
    words = set(re.findall(r"\w+", (PACKAGE / "studies/Snakefile").read_text(encoding="utf-8")))
    assert "rule" in words
    assert not words & (POSIX_MODULES | POSIX_ATTRIBUTES | POSIX_KEYWORDS)
