"""A model's declared parameters agree with its kernel's columns and with its docstring."""

import re
from importlib import import_module

import numpy as np
import pytest
from numpydoc.docscrape import ClassDoc

import catmodels as cm
from catmodels.models import REGISTRY
from catmodels.models.compiled_learner import CompiledLearner

COMPILED_LEARNERS = [model_class for model_class in REGISTRY.values() if issubclass(model_class, CompiledLearner)]


def test_every_compiled_learner_is_checked():
    assert set(COMPILED_LEARNERS) >= {cm.ALCOVE, cm.ATRIUM, cm.COVIS, cm.BinaryRULEX, cm.LearningRULEX}


@pytest.mark.parametrize("model_class", COMPILED_LEARNERS)
def test_kernel_columns_are_the_declared_parameters_in_kernel_order(model_class):
    kernel_order = import_module(model_class.__module__).KERNEL_ORDER
    declarations = model_class.get_declarations()
    # The predictor applies a standard lapse rate after the kernel.
    assert sorted(kernel_order) == sorted(name for name, declared in declarations.items() if not declared.is_lapse_rate)

    # The values are 10 apart as factors, so that a column is identified even if it is converted by a factor of 2.
    values = {name: np.array([10.0**index]) for index, name in enumerate(kernel_order)}
    simulator = model_class()._create_simulator(cm.Training([[0], [1]], [0, 1], [cm.Blocks(1)]))
    assert np.log10(simulator.get_columns(values)).round().ravel().tolist() == list(range(len(kernel_order)))


@pytest.mark.parametrize("model_class", REGISTRY.values())
def test_docstring_states_the_declared_defaults_and_search_ranges(model_class):
    descriptions = {entry.name: " ".join(entry.desc) for entry in ClassDoc(model_class)["Parameters"]}
    declarations = model_class.get_declarations()
    assert declarations
    for name, declared in declarations.items():
        description = descriptions[name]
        is_fixed = declared.default is not None or declared.derived
        assert bool(re.search("Fixed at|Equal by default", description)) == is_fixed, name
        if declared.default is not None and not declared.relative:
            assert float(re.search(r"Fixed at (\S+) by default", description)[1]) == declared.default, name
        if declared.search and declared.search.scale in ("log", "linear"):
            bounds = re.search(r"from (\S+) to (\S+)\.( |$)", description).groups()[:2]
            assert tuple(map(float, bounds)) == (declared.search.low, declared.search.high), name
