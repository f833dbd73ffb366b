"""Input on which a library raises an exception of its own gives a result or an InputError."""

import zipfile
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

import catmodels as cm
from catmodels.io.table_writer import write_table
from tests.conftest import POOLED_TRIALS

MODEL = cm.GCM(sensitivity=2, gamma=1.5, attention=[0.6, 0.4], background=0.3, lapse=0.05)


@pytest.mark.parametrize("data", [None, 3, np.eye(2), {"x": [1]}, [b"a.csv"], pd.Series([1])])
def test_data_of_another_type_is_rejected(data):
    with pytest.raises(cm.InputError, match="path"):
        cm.fit(MODEL, data, **POOLED_TRIALS)


@pytest.mark.parametrize("read_file", [cm.read_table, cm.read_matrix])
def test_unknown_decimal_mark_is_rejected(tmp_path, read_file):
    (tmp_path / "a.csv").write_text("a,b\n0,1\n1,0\n")
    with pytest.raises(cm.InputError, match="decimal"):
        read_file(tmp_path / "a.csv", decimal=",")


@pytest.mark.parametrize(("text", "columns"), [("1,2\n", ["", ""]), ("\x01\n\x02\n", None)])
def test_table_without_column_names_is_rejected(tmp_path, text, columns):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(cm.InputError, match="no column has a name"):
        cm.read_table(tmp_path / "a.csv", columns=columns)


@pytest.mark.parametrize("columns", [np.array(["size"]), pd.Index(["size"]), "size"])
def test_read_table_accepts_an_array_or_one_name_as_columns(tmp_path, columns):
    (tmp_path / "a.csv").write_text("1\n2\n")
    assert cm.read_table(tmp_path / "a.csv", columns=columns).to_dict("list") == {"size": [1, 2]}


def test_unhashable_cells_are_read_as_text(trials):
    table = trials.assign(events=[{"clicks": []}] * len(trials), response=[[key] for key in trials.response])
    expected = cm.fit(MODEL, trials, **POOLED_TRIALS).table
    pd.testing.assert_frame_equal(cm.fit(MODEL, table, **POOLED_TRIALS).table, expected)


@pytest.mark.parametrize("value", [10**400, [1, 2], (1, 2)], ids=["integer", "list", "tuple"])
def test_coordinate_that_is_not_a_float_is_rejected(trials, value):
    table = trials.assign(x=pd.Series([value, *trials.x[1:]], dtype=object))
    with pytest.raises(cm.InputError, match=r"row 0, column x: .* is not a number"):
        cm.fit(MODEL, table, **POOLED_TRIALS)


@pytest.mark.parametrize("options", [{}, {"share": "all", "dimension_scaling": "range"}])
def test_table_without_responses_is_rejected(trials, options):
    with pytest.raises(cm.InputError, match="no responses"):
        cm.fit("gcm,rulex", trials.assign(response=None), **POOLED_TRIALS, **options)


@pytest.mark.parametrize("path", ["", "/", "a\0.csv"])
def test_invalid_output_path_is_rejected(path):
    with pytest.raises(cm.InputError, match="not a valid file name"):
        write_table(pd.DataFrame({"x": [1]}), path)


def test_undecodable_file_name_in_a_table_is_escaped(tmp_path):
    write_table(pd.DataFrame({"file": ["K\udce4se.csv"]}, dtype=object), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "file\nK\\udce4se.csv\n"


@pytest.mark.parametrize(("attribute", "value"), [("compress_type", zipfile.ZIP_LZMA), ("header_offset", 2**63)])
def test_corrupt_archive_is_rejected(tmp_path, attribute, value):
    with zipfile.ZipFile(content := BytesIO(), "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b"\x09\x14\x05\x00" + b"\xff" * 100)
        setattr(archive.filelist[0], attribute, value)
    (tmp_path / "a.xlsx").write_bytes(content.getvalue())
    with pytest.raises(cm.InputError, match="cannot be opened as a workbook"):
        cm.read_table(tmp_path / "a.xlsx")
