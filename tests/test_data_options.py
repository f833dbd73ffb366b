"""Validation and normalization of the data options, and their typed keywords."""

import ast
import pickle
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import catmodels as cm
from catmodels.observations.conditions import ConditionBuilder
from catmodels.observations.dataset_reader import read_dataset
from catmodels.observations.keywords import DataKeywords, ItemKeywords
from catmodels.observations.options import DECLARATIONS
from catmodels.observations.training_history import SimulationOptions
from tests.conftest import ROOT, TRIALS

MODEL = cm.GCM(sensitivity=2, gamma=1.5, attention=[0.6, 0.4], background=0.3, lapse=0.05)
STANDARD_LIBRARY_MODULES = ["observations.options", "observations.option_values", "messages", "exceptions"]
COLLECTION_TYPES = {
    "array": np.array,
    "object array": lambda values: np.array(values, object),
    "Series": pd.Series,
    "Index": pd.Index,
    "extension array": pd.array,
    "Categorical": pd.Categorical,
    "set": set,
    "list of NumPy scalars": lambda values: list(np.array(values)),
}


def test_typed_keywords_are_the_fields_of_data_options():
    assert DataKeywords.__optional_keys__ == {item.name for item in fields(cm.DataOptions)}
    assert ItemKeywords.__optional_keys__ == {
        name for name, declaration in DECLARATIONS.items() if declaration.section != "responses"
    }
    assert not DataKeywords.__required_keys__


@pytest.mark.parametrize("module", STANDARD_LIBRARY_MODULES)
def test_options_import_only_the_standard_library(module):
    path = ROOT / f"src/catmodels/{module.replace('.', '/')}.py"
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {prefix + alias.name for alias in node.names}
    names = {name for name in names if not name.removeprefix("catmodels.").startswith(tuple(STANDARD_LIBRARY_MODULES))}
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


@pytest.mark.parametrize("values", [["s1", "s2"], [1, 2], [0.5, 1.5]])
@pytest.mark.parametrize("collection", COLLECTION_TYPES)
def test_filter_collection_becomes_a_list_of_builtin_values(collection, values):
    filters = {"id": COLLECTION_TYPES[collection](values)}
    options = cm.DataOptions(dims="x", where=filters, train_where=filters)
    assert repr(options.where) == repr(options.train_where) == repr({"id": values})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (range(1, 3), [1, 2]),
        (np.int64(1), 1),
        (np.array(1), 1),
        ((np.int64(1), None), (1, None)),
        ([(1, 2), 4], [(1, 2), 4]),
        (pd.array(["a", None]), ["a", None]),
        (pd.Timestamp("2020-01-02"), "2020-01-02 00:00:00"),
    ],
)
def test_filter_value_is_normalized(value, expected):
    assert repr(cm.DataOptions(dims="x", where={"id": value}).where) == repr({"id": expected})


@pytest.mark.parametrize("collection", COLLECTION_TYPES)
def test_fit_with_collections_as_options_saves_and_predicts(trials, items, tmp_path, collection):
    convert = COLLECTION_TYPES[collection]
    table = trials.assign(participant="s" + trials.participant.astype(str))
    names = {"dims": ["x", "y"], "by": ["participant"], "categories": ["A", "B"], "trial": ["trial"]}
    filters = {"where": {"participant": ["s1", "s2"]}, "train_where": {"phase": ["training"]}}
    expected = cm.fit(MODEL, table, **TRIALS | names | filters)

    converted = {option: convert(values) for option, values in names.items()}
    converted |= {
        option: {name: convert(values) for name, values in pairs.items()} for option, pairs in filters.items()
    }
    cm.fit(MODEL, table, **TRIALS | converted).save(tmp_path / "fit.json")
    saved = cm.load(tmp_path / "fit.json")
    assert saved.settings["data"] == expected.settings["data"]
    pd.testing.assert_frame_equal(saved.predict(items), expected.predict(items))


def test_mappings_numbers_and_paths_become_builtin_values(tmp_path):
    options = cm.DataOptions(
        dims=0,
        category=np.int64(0),
        proportion=pd.Series({"A": np.str_("p")}),
        n=np.int64(8),
        map={np.int64(1): np.str_("A")},
        design=np.array([tmp_path]),
        blocks=np.int64(2),
        where=None,
    )
    values = [getattr(options, name) for name in ("dims", "category", "proportion", "n", "map", "design", "blocks")]
    assert repr(values) == repr([("0",), "0", {"A": "p"}, 8, {1: "A"}, [str(tmp_path)], 2])
    assert options.where == {}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dims", [["x", "y"]]),
        ("dims", ["x", "X"]),
        ("category", ["label"]),
        ("counts", ["a", "b"]),
        ("counts", {"A": ["a"]}),
        ("map", "d=A"),
        ("where", "phase=test"),
        ("where", {"id": ("s1", "s2")}),
        ("where", {"id": (1, 2, 3)}),
        ("where", {"id": []}),
        ("train_where", {"id": np.eye(2)}),
        ("frequency", np.ones(3)),
        ("blocks", "3"),
        ("memory", np.array(["final", "final"])),
        ("design", 3),
    ],
)
def test_invalid_option_is_rejected_by_name(name, value):
    with pytest.raises(cm.InputError, match=f"{name}="):
        cm.DataOptions(**{"dims": "x", name: value})


@pytest.mark.parametrize(
    ("model", "memory"),
    [(cm.GCM(), "sequential"), (cm.GCM(), "leave-one-out"), (cm.ALCOVE(), "sequential"), (cm.LinearBound(), "final")],
)
@pytest.mark.parametrize("has_cached_design", [False, True])
def test_dataset_source_table_and_condition_pickle(trials, items, tmp_path, model, memory, has_cached_design):
    trials.merge(items[["item", "x", "y"]]).drop(columns=["x", "y"]).to_csv(tmp_path / "trials.csv", index=False)
    options = cm.DataOptions(by="participant", stimuli=items, on="item", trial="trial", memory=memory, **TRIALS)
    dataset = read_dataset(tmp_path / "trials.csv", options)
    [condition] = ConditionBuilder(dataset, model, SimulationOptions()).build_conditions(0)
    if has_cached_design:
        assert model.on(condition.design).parameters

    dataset_copy, condition_copy = pickle.loads(pickle.dumps((dataset, condition)))
    pd.testing.assert_frame_equal(dataset_copy.describe_rows(dataset.order), dataset.describe_rows(dataset.order))
    assert dataset_copy.get_source().locate_row(0) == dataset.get_source().locate_row(0)
    assert condition_copy.signature == condition.signature
    assert_array_equal(condition_copy.design.probes, condition.design.probes)
