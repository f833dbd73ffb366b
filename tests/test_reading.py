"""Reading tables and matrices in the formats that spreadsheets and experiment software write."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import catmodels as cm
from catmodels.io.cell_parsing import parse_numbers

CLEAN = "größe,y,label,response\n1.5,2,Käse,Käse\n2.25,1,Käse,Brot\n3.5,2,Brot,Brot\n2.75,3,,Käse\n3.5,2,Brot,Käse\n"
OPTIONS = {"dims": ["größe", "y"], "category": "label", "response": "response", "quiet": True}
MODEL = cm.GCM(gamma=1, attention=[0.6, 0.4])
FILE_VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "title": f"Experiment 1, saved 2024\n\nLab:,Bern\n{CLEAN}".encode(),
    "padded title": f"Experiment 1,,,\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n").encode(),
    "trailing commas": CLEAN.replace("\n", ",\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "letter case": CLEAN.replace("label", "LABEL").replace("Brot\n", "brot\n").encode(),
    "NA": CLEAN.replace(",,", ",NA,").encode(),
    "aligned columns": CLEAN.replace(",,", ",NA,").replace(",", "   ").encode(),
    "header repeated": CLEAN.replace("\n2.75", "\ngröße,y,label,response\n2.75").encode(),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"').encode(),
}


def fit_file(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return cm.fit(MODEL, path, **{**OPTIONS, **options}).table


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_gives_the_result_of_the_clean_file(tmp_path, variant):
    pd.testing.assert_frame_equal(
        fit_file(tmp_path / "a.csv", FILE_VARIANTS[variant]), fit_file(tmp_path / "b.csv", CLEAN)
    )


def test_workbook_title_and_sheet_of_notes_are_skipped(tmp_path):
    expected = fit_file(tmp_path / "a.csv", CLEAN)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame({"Notes": ["none"]}).to_excel(workbook, sheet_name="notes", index=False)
        pd.read_csv(tmp_path / "a.csv").to_excel(workbook, sheet_name="data", index=False, startrow=3, startcol=1)
    pd.testing.assert_frame_equal(cm.fit(MODEL, tmp_path / "a.xlsx", **OPTIONS).table, expected)


def test_workbook_with_two_data_sheets_requires_the_sheet_option(tmp_path, trials):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        for name in ("one", "two"):
            trials.head(10 * len(name) + (name == "two")).to_excel(workbook, sheet_name=name, index=False)
    with pytest.raises(cm.InputError, match="sheets one, two; choose one with sheet="):
        cm.read_table(tmp_path / "a.xlsx")
    assert len(cm.read_table(tmp_path / "a.xlsx", sheet="Two")) == 31


def test_psychopy_and_jspsych_tables_give_the_result_of_the_clean_file(tmp_path):
    expected = fit_file(tmp_path / "a.csv", CLEAN)
    rows = [line.replace("Käse", "f").replace("Brot", "j").split(",") for line in CLEAN.splitlines()[1:]]
    psychopy = "größe,y,label,intro.keys,key_resp.keys,participant,\n,,,space,,7,\n"
    psychopy += "".join(f"{x},{y},{label or 'None'},,['{key}'],7,\n" for x, y, label, key in rows) + "9,9,,,None,7,\n"
    screens = [{"stimulus": '<p class="a">Hello,\nworld</p>', "response": " ", "view": json.dumps([{"a": 1, "b": 2}])}]
    for x, y, label, key in rows:
        screens += [{"stimulus": "+", "response": "null"}, {"größe": x, "y": y, "label": label, "response": key}]
    jspsych = pd.DataFrame(screens).to_csv(index=False, quoting=1)
    for text, response in ((psychopy, "key_resp.keys"), (jspsych, "response")):
        table = fit_file(tmp_path / "b.csv", text, response=response, map={"f": "Käse", "j": "Brot"})
        pd.testing.assert_frame_equal(table[expected.columns], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("response", "responses"), "has no column response. Did you mean responses"),
        (CLEAN.replace("2.25", "2..25"), r"a.csv, row 3, column größe: 2..25 is not a number"),
        (CLEAN.replace("2.25", "2_25"), "2_25 is not a number"),
        (CLEAN.replace("2.25", ""), "row 3, column größe: the empty cell leaves the stimulus without"),
        (CLEAN.replace("2.25,1", ","), "row 3.*leaves a response without a stimulus"),
        (CLEAN.replace("2.25", "2,25"), "row 3: there are more cells than the 4 named columns"),
        (CLEAN.replace("2.25", '"2.25'), "stray separator or quotation mark"),
        (CLEAN.replace(",y,", ",y,y,"), "2 columns named y"),
        ("größe;y;label;response\n1,234;2;A;A\n2,500;1;B;B\n", "1,234 could be a decimal or a thousand"),
        (CLEAN.replace("Käse\n", "f\n").replace("Brot\n", "j\n"), 'are Brot, Käse.* are f, j.*map={"f": "Brot"'),
        (CLEAN.replace(",,", ",T,"), 'Nobody answered T.*map={"T": ""}'),
        (CLEAN.partition("\n")[0], "a header but no rows"),
        (CLEAN.partition("\n")[2], "no header, name its columns with columns="),
        (b"", "is empty"),
        (b"PK\x03\x04\0\0\0\x01", "not a table"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, content, message):
    with pytest.raises(cm.InputError, match=message):
        fit_file(tmp_path / "a.csv", content)


def test_directory_lists_its_tables_and_duplicate_files_are_rejected(tmp_path):
    for name in ("s10.csv", "s2.csv", ".hidden.csv", "notes.pdf"):
        (tmp_path / name).write_text(CLEAN)
    assert cm.fit(MODEL, tmp_path, by="file", **OPTIONS).table.file.tolist() == ["s2.csv", "s10.csv"]
    with pytest.raises(cm.InputError, match="given twice"):
        cm.fit(MODEL, [tmp_path, tmp_path / "s2.csv"], **OPTIONS)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234.5", "2.5"], [1234.5, 2.5]),
        (["1.234,5", "2,5"], [1234.5, 2.5]),
        (["1.234", "2"], [1.234, 2]),
        (["\uff10\uff0e\uff15", "2"], [0.5, 2]),  # full-width digits and point
        (["85%", "\N{MINUS SIGN}1e-2", "1 200"], [0.85, -0.01, 1200]),
    ],
)
def test_parse_numbers_detects_decimal_and_thousands_marks(texts, values):
    np.testing.assert_allclose(parse_numbers(pd.Series(texts, dtype=object))[0], values)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_decimal_commas_give_the_same_numbers(values):
    texts = pd.Series([repr(value).replace(".", ",") for value in [*values, 0.5]], dtype=object)
    assert parse_numbers(texts)[0].tolist() == [*values, 0.5]


@pytest.mark.parametrize("read_file", [cm.read_table, cm.read_matrix])
@given(text=st.text(',;\t"\n\r .-019eAB%', max_size=60))
def test_arbitrary_text_is_read_or_rejected_with_the_file_name(tmp_path_factory, read_file, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text(text)
    try:
        assert len(read_file(path))
    except cm.InputError as error:
        assert "fuzz.csv" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,3\n1,0,2\n3,2,0",
        "0\n1,0\n3,2,0",
        ",a,b,c\na,0,1,3\nb,1,0,2\nc,3,2,0",
        "item,c,a,b\na,3,-,1\nb,2,1,-\nc,-,3,2",
        ",1,2,3\n1,0,1,3\n2,1,0,2\n3,3,2,0",
        "a;b;c\n0;1;3\n1;0;2,0\n3;2;0",
        "Distances\n\n 1  0 1 3\n 2  1 0 2\n 3  3 2 0\n",
    ],
)
def test_read_matrix_with_and_without_names(tmp_path, text):
    (tmp_path / "m.txt").write_text(text)
    names, matrix = cm.read_matrix(tmp_path / "m.txt")
    assert names in (list("abc"), list("123"))
    assert matrix[np.tril_indices(3, -1)].tolist() == [1, 3, 2]


def test_triangle_without_diagonal_is_rejected(tmp_path):
    (tmp_path / "m.txt").write_text("3\n4,5\n5,4,3\n")
    with pytest.raises(cm.InputError, match="seems to lack its diagonal"):
        cm.read_matrix(tmp_path / "m.txt")


def test_sparse_first_row_of_a_headerless_file_is_data(tmp_path):
    columns = ["größe", "y", "label", "response", *"abcdef"]
    rows = CLEAN.partition("\n")[2].replace("\n", ",0,0,0,0,0,0\n").replace(",0,0,0,0,0,0", "", 1)
    table = fit_file(tmp_path / "a.csv", f"Experiment 1\n{rows}", columns=columns)
    pd.testing.assert_frame_equal(table, fit_file(tmp_path / "b.csv", CLEAN))
