"""baseline.pyi declares the names, base classes and parameters of the compiled module."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from catmodels import _core
from catmodels._core import kernels

STUB = ast.parse(Path(_core.__file__).with_name("baseline.pyi").read_text())
CLASSES = {node.name: node for node in STUB.body if isinstance(node, ast.ClassDef)}
FUNCTIONS = {node.name: node for node in STUB.body if isinstance(node, ast.FunctionDef)}
CONSTANTS = {node.target.id for node in STUB.body if isinstance(node, ast.AnnAssign)}
INTERNAL_CLASSES = {"Scratch", "StepSolver"}  # Python never uses them


def list_public_names(namespace):
    return {name for name in vars(namespace) if not name.startswith("_")}


def list_declared_parameters(node):
    return [argument.arg for argument in node.args.args]


def list_constructor_parameters(cls):
    """Read the signature that Cython puts in the docstring, as `inspect` finds none for an extension type."""
    parameters = re.match(rf"{cls.__name__}\((.*)\)", cls.__doc__)[1].split(", ")
    return ["self", *(parameter.split()[-1] for parameter in parameters)]


def test_the_stub_declares_every_public_name():
    assert CLASSES.keys() | FUNCTIONS.keys() | CONSTANTS == list_public_names(kernels) - INTERNAL_CLASSES


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_the_declared_parameters(name):
    assert list(inspect.signature(getattr(kernels, name)).parameters) == list_declared_parameters(FUNCTIONS[name])


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_the_declared_base_and_methods(name):
    cls, node = getattr(kernels, name), CLASSES[name]
    assert [base.__name__ for base in cls.__bases__] == ([base.id for base in node.bases] or ["object"])
    methods = {method: list(inspect.signature(getattr(cls, method)).parameters) for method in list_public_names(cls)}
    methods["__init__"] = list_constructor_parameters(cls)
    assert methods == {method.name: list_declared_parameters(method) for method in node.body}
