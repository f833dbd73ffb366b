"""An option value that is not understood is an InputError."""

import pytest

import catmodels as cm
from tests.conftest import STATIC_ITEMS, TRIALS


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("by", {"participant": "condition"}),
        ("dims", {"x": 1, "y": 2}),
        ("quiet", "no"),
        ("columns", ["a", "b"]),
        ("sheet", "data"),
        ("frequency", True),
        ("block_size", True),
    ],
)
def test_fit_rejects_the_value(trials, name, value):
    with pytest.raises(cm.InputError, match=name):
        cm.fit("guess", trials, **{**TRIALS, name: value})


def test_sheet_requires_a_workbook(trials, tmp_path):
    trials.to_csv(tmp_path / "trials.csv", index=False)
    with pytest.raises(cm.InputError, match="needs a workbook"):
        cm.fit("guess", tmp_path / "trials.csv", sheet="data", **TRIALS)


def test_other_functions_reject_values_of_the_wrong_type(trials, items):
    result = cm.fit("guess:bias=1,guess", trials, **TRIALS)
    with pytest.raises(cm.InputError, match="response"):
        cm.predict("guess:bias=1", items, response=["item"], **STATIC_ITEMS)
    with pytest.raises(cm.InputError, match="no fitted model 1"):
        cm.likelihood_ratio(result, 1)
    with pytest.raises(cm.InputError, match="draw must be a mapping"):
        cm.search_design("gcm,prototype", items, dims=["x", "y"], training=2, transfer=1, draw="sensitivity=3..8")
