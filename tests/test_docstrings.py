"""Every public callable has a numpydoc docstring that matches its signature.

`python tests/test_docstrings.py [NAME...]` prints the violations in the callables whose paths contain a name.
"""

import inspect
import sys
from importlib import import_module

import pytest
from numpydoc.validate import validate

import catmodels as cm

DOCUMENTED_MODULES = ["catmodels.plots.fits", "catmodels.plots.inference", "catmodels.testing"]
DOCUMENTED_CALLABLES = [
    "catmodels.models.gcm.SimilarityModel",
    "catmodels.report.folder.write_result",
    "catmodels.similarity.compare_with_exemplars",
    "catmodels.similarity.sensitivity_range",
]
# A docstring starts on its first line, and need not have an extended summary, a See Also section or an example.
# SS05 takes a verb such as "Process" for a third person.
IGNORED_CHECKS = {"GL01", "GL02", "ES01", "SA01", "EX01", "SS05"}


def list_public_methods(path, owner):
    """Return the public methods that `owner` has from this package, each under the class that first declares it."""
    paths = []
    for name, member in inspect.getmembers(owner):
        if not name.startswith("_") and (inspect.isfunction(member) or inspect.ismethod(member)):
            origin = next(base for base in reversed(owner.__mro__) if name in vars(base))
            if origin.__module__.startswith("catmodels"):
                paths.append(f"{origin.__module__}.{origin.__name__}.{name}")
    return [path, *paths]


def list_public_callables():
    objects = [getattr(cm, name) for name in cm.__all__]
    for module in map(import_module, DOCUMENTED_MODULES):
        members = (member for name, member in inspect.getmembers(module) if not name.startswith("_"))
        objects += [member for member in members if getattr(member, "__module__", None) == module.__name__]
    for module_name, _, name in (path.rpartition(".") for path in DOCUMENTED_CALLABLES):
        objects.append(getattr(import_module(module_name), name))
    paths = []
    for item in objects:
        if inspect.isclass(item):
            paths += list_public_methods(f"{item.__module__}.{item.__name__}", item)
        elif inspect.isfunction(item):
            paths.append(f"{item.__module__}.{item.__name__}")
    return sorted(set(paths))


def list_violations(path):
    return [f"{code}: {message}" for code, message in validate(path)["errors"] if code not in IGNORED_CHECKS]


@pytest.mark.parametrize("path", list_public_callables())
def test_docstring_is_valid_numpydoc(path):
    assert not list_violations(path)


def test_check_rejects_a_docstring_without_its_parameters():
    assert any(violation.startswith("PR01") for violation in list_violations("catmodels.messages.format_flag"))


if __name__ == "__main__":
    for public_path in list_public_callables():
        if any(name in public_path for name in sys.argv[1:] or [""]):
            print(*(f"{public_path}: {violation}\n" for violation in list_violations(public_path)), sep="", end="")
