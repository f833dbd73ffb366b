"""On any input, the parsers return a result or raise InputError. A model that runs may also raise FitError.

For a longer search: pytest tests/test_fuzzing.py --hypothesis-profile long
"""

import json
import re
import shlex
import zipfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import BytesIO, StringIO

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import catmodels as cm
from catmodels.analysis.model_specs import parse_model_specs
from catmodels.cli.main import main
from catmodels.io.cell_parsing import CellError, parse_labels, parse_numbers
from catmodels.models import REGISTRY
from catmodels.observations.options import DECLARATIONS
from catmodels.studies.config import read_study_config
from tests.conftest import ROOT

TRIALS = "id,x,y,label,key\n1,1.5,2,A,A\n1,3,1,B,A\n1,2,2,,B\n2,1.5,2,A,B\n2,3,1,B,B\n"
MATRICES = [",a,b,c\na,0,1,2\nb,1,0,1.5\nc,2,1.5,0\n", "0\n1,0\n3,2,0\n", "a b c\n0 1 3\n1 0 2\n3 2 0\n"]
TRIAL_FLAGS = "--dims x,y --category label --response key --starts 1"
COLUMNS = {"dims": ["x", "y"], "category": "label", "response": "key", "quiet": True}
NUMBERS = ["0", "1", "-1", "2", "0.5", "1e308", "1e-320", "nan", "inf", "9" * 30]
NUMBERS += ["1,234", "1..2", "..", "1,2", "²", "٣"]
TOKENS = [*",;\t| \"'\n\r\0.%-=:#[]{}\\", "\ufeff", "NA", "x", "A", "é", "", *NUMBERS]
FIVE_FOUR = cm.read_table(ROOT / "examples/five_four.csv")

byte_fragments = st.sampled_from(TOKENS).map(str.encode) | st.binary(max_size=3)
json_leaves = st.sampled_from(
    [None, True, -1, 0, 1, 2, 10**6, 10**30, 0.5, 1e308, "", "x", "gcm", [], {}, [[]], [0], [[0.5]]]
)


def mutate_bytes(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 5))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.sampled_from([0, 0, 1, 2, 9, 60]))] = draw(byte_fragments)
    return bytes(data)


def mutate_tree(draw, tree):
    """Return the tree with one branch replaced or dropped."""
    if not (isinstance(tree, dict | list) and tree) or not draw(st.integers(0, 9)):
        return draw(json_leaves)
    copy = tree.copy()
    key = draw(st.sampled_from(list(tree) if isinstance(tree, dict) else range(len(tree))))
    copy[key] = mutate_tree(draw, tree[key])
    if not draw(st.integers(0, 19)):
        del copy[key]
    return copy


@st.composite
def mutated_bytes(draw, original):
    return mutate_bytes(draw, original)


def create_workbook():
    pd.read_csv(BytesIO(TRIALS.encode())).to_excel(content := BytesIO(), index=False)
    return content.getvalue()


WORKBOOK = create_workbook()


@st.composite
def mutated_workbooks(draw):
    """Mutate one XML file within the archive. A mutation of the archive itself seldom passes its checksums."""
    with zipfile.ZipFile(BytesIO(WORKBOOK)) as original, zipfile.ZipFile(content := BytesIO(), "w") as archive:
        target = draw(st.sampled_from(["xl/worksheets/sheet1.xml", "xl/workbook.xml", "xl/styles.xml"]))
        for name in original.namelist():
            xml = original.read(name)
            if name == target and draw(st.booleans()):
                xml = mutate_bytes(draw, xml)
            elif name == target:
                number = draw(st.sampled_from(list(re.finditer(rb"\d+", xml))))
                replacement = draw(st.sampled_from([*NUMBERS, "", "999999999", "4294967295"])).encode()
                xml = xml[: number.start()] + replacement + xml[number.end() :]
            archive.writestr(name, xml)
    return content.getvalue()


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzzing")

    def write_bytes(name, content):
        (directory / name).write_bytes(content)
        return directory / name

    return write_bytes


@given(mutated_bytes(TRIALS.encode()) | st.binary(max_size=40), st.booleans())
def test_mutated_text_table_is_read_or_rejected(write_file, content, has_header):
    path = write_file("trials.csv", content)
    columns = None if has_header else ["id", "x", "y", "label", "key"]
    with suppress(cm.InputError):
        assert len(cm.read_table(path, columns=columns)) <= len(content.splitlines())
    with suppress(cm.InputError, cm.FitError):
        table = cm.fit("gcm", path, by="id", starts=1, columns=columns, **COLUMNS).table
        assert (table.nll.dropna() >= 0).all() and table.n.sum() <= len(content.splitlines())


@given(mutated_bytes(WORKBOOK) | mutated_workbooks())
def test_mutated_workbook_is_read_or_rejected(write_file, content):
    with suppress(cm.InputError):
        assert cm.read_table(write_file("trials.xlsx", content)).count().sum() <= 30


@given(st.sampled_from(MATRICES).map(str.encode).flatmap(mutated_bytes))
def test_mutated_matrix_is_read_or_rejected(write_file, content):
    with suppress(cm.InputError):
        names, matrix = cm.read_matrix(write_file("matrix.csv", content))
        assert matrix.shape == (len(names), len(names))


def test_unmutated_inputs_are_accepted(write_file):
    assert cm.fit("gcm", write_file("trials.csv", TRIALS.encode()), by="id", starts=1, **COLUMNS).table.n.sum() == 5
    assert cm.read_table(write_file("trials.xlsx", WORKBOOK)).shape == (5, 5)
    assert [cm.read_matrix(write_file("matrix.csv", text.encode()))[1].shape for text in MATRICES] == [(3, 3)] * 3


LAYOUT_TABLE = pd.DataFrame(
    {
        "id": [1, 1, 1, 2, 2, 2],
        "trial": [1, 2, 3, 1, 2, 3],
        "item": ["p", "q", "r", "p", "q", "r"],
        "x": [1.5, 3, 2, 1.5, 3, 2],
        "color": ["red", "blue", "red", "red", "blue", "red"],
        "label": ["A", "B", "A", "A", "B", "A"],
        "key": ["A", "A", "B", "B", "B", "A"],
        "correct": [1, 0, 0, 0, 1, 1],
        "phase": ["train", "train", "test"] * 2,
        "rt": [0.5, 0.6, 0.7, 0.5, 0.8, 0.4],
        "a": [3, 1, 2, 4, 0, 2],
        "b": [1, 3, 2, 0, 4, 2],
        "p": [0.75, 0.25, 0.5, 1, 0, 0.5],
    },
    dtype=object,
)
LAYOUTS = {
    "trials": ("gcm,linear", {"response": "key", "train_where": {"phase": "train"}, "trial": "trial"}),
    "blocks": ("gcm", {"response": "key", "train_where": {"trial": (1, 2)}, "block_size": 2}),
    "accuracy": ("gcm", {"accuracy": "correct", "train_where": {"phase": "train"}, "where": {"phase": "test"}}),
    "times": ("ebrw", {"response": "key", "rt": "rt", "train_where": {"phase": "train"}, "dimension_scaling": "range"}),
    "counts": ("gcm", {"counts": {"A": "a", "B": "b"}, "frequency": "trial", "train_where": {"phase": "train"}}),
    "proportions": ("gcm", {"proportion": {"A": "p"}, "n": "trial", "design": LAYOUT_TABLE[["x", "color", "label"]]}),
    "join": ("guess", {"response": "key", "stimuli": LAYOUT_TABLE[["item", "x"]], "on": "item"}),
}
cell_values = st.sampled_from([*TOKENS, None, np.nan, np.inf, pd.NA, pd.NaT, -1, 0, 7, 1e300, 10**400, True, [], {}])


def fit_layout(layout, table):
    models, options = LAYOUTS[layout]
    return cm.fit(models, table, dims=["x", "color"], category="label", by="id", starts=1, quiet=True, **options).table


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unmutated_layout_is_fitted(layout):
    assert np.isfinite(fit_layout(layout, LAYOUT_TABLE).nll).all()


@given(
    st.sampled_from(list(LAYOUTS)),
    st.lists(
        st.tuples(st.sets(st.integers(0, 5), min_size=1), st.sampled_from(list(LAYOUT_TABLE)), cell_values),
        min_size=1,
        max_size=3,
    ),
)
def test_mutated_data_frame_is_fitted_or_rejected(layout, mutations):
    table = LAYOUT_TABLE.copy()
    for rows, column, value in mutations:
        cells = [value if row in rows else cell for row, cell in enumerate(table[column])]
        table[column] = pd.Series(cells, dtype=object)
    with suppress(cm.InputError, cm.FitError):
        assert (fit_layout(layout, table).nll.dropna() >= 0).all()


@given(
    st.lists(st.lists(st.sampled_from(TOKENS), max_size=3).map("".join) | st.text(max_size=5), min_size=1, max_size=4)
)
def test_cells_are_parsed_or_rejected(texts):
    column = pd.Series(texts, dtype=object)
    codes, names = parse_labels(column)
    assert codes.max() == len(names) - 1
    with suppress(CellError):
        values, is_text = parse_numbers(column)
        assert not np.isinf(values).any() and np.isnan(values[is_text]).all()


@given(st.floats(-1e9, 1e9), st.sampled_from(["{:.2f}", "{:,.2f}", "{!r}", "{:.4e}"]), st.booleans())
def test_formatted_number_round_trips(value, number_format, has_decimal_comma):
    text = number_format.format(value)
    written = text.translate(str.maketrans(",.", ".,")) if has_decimal_comma else text
    values = parse_numbers(
        pd.Series([written, "0,5" if has_decimal_comma else "0.5"], dtype=object),
        "comma" if has_decimal_comma else "point",
    )[0]
    assert values[0] == float(text.replace(",", ""))


@given(st.sampled_from(list(REGISTRY)), st.data())
def test_model_spec_is_parsed_or_rejected(name, data):
    keys = st.sampled_from(list(REGISTRY[name].__dataclass_fields__))
    texts = st.sampled_from([*TOKENS, "free", "none", "true"])
    text = ":".join([name, *map("=".join, data.draw(st.lists(st.tuples(keys, texts), max_size=2)))])
    with suppress(cm.InputError):
        model = parse_model_specs(text)[0].create_model(["x", "y"], ["A", "B"])
        assert isinstance(model, REGISTRY[name])
        training = cm.Training([[0, 0], [1, 1], [0, 1]], [0, 1, 0], [cm.Blocks(1), cm.Transfer()], learners=2)
        assert model.on(training).parameters


OPTIONS = [
    "by",
    "where",
    "train-where",
    "map",
    "set",
    "bounds",
    "free",
    "trial",
    "block-size",
    "categories",
    "columns",
    "n",
    "rt",
    "memory",
    "dimension-scaling",
    "split-column",
    "axes",
    "participant",
]
option_tokens = st.lists(
    st.sampled_from([*NUMBERS, *"=,:", "id", "x", "key", "A", "gamma", "block", "file"]), min_size=1, max_size=3
)


def check_command(line, options):
    """Assert that a command line with more options prints a table, or rejects its input with one message.

    `main` lets a bug raise. It also reports OSError and MemoryError, but no option should cause those.
    """
    try:
        with redirect_stdout(StringIO()) as output, redirect_stderr(StringIO()) as errors:
            status = main([*shlex.split(line), *(f"--{name}={value}" for name, value in options)])
    except SystemExit as stop:  # argparse has rejected an option
        status = stop.code
    if status == 0:
        assert "nll" in output.getvalue()
    else:
        assert status == 2 and not output.getvalue()
        assert errors.getvalue().splitlines()[-1].startswith("catmodels")
        assert not re.search(r"Traceback|\[Errno|out of memory|Unable to allocate", errors.getvalue())


@pytest.mark.parametrize("error", [ValueError("operands could not be broadcast"), KeyError("x")])
def test_command_check_fails_on_a_crash(write_file, monkeypatch, error):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr("catmodels.observations.dataset_reader.read_stimuli", raise_error)
    with pytest.raises(type(error), check=lambda raised: raised is error):
        check_command(f"fit gcm {write_file('clean.csv', TRIALS.encode())} {TRIAL_FLAGS}", [])


@given(st.lists(st.tuples(st.sampled_from(OPTIONS), option_tokens.map("".join)), max_size=2), st.booleans())
def test_options(write_file, options, is_pooled):
    line = f"fit gcm {write_file('clean.csv', TRIALS.encode())} {TRIAL_FLAGS}"
    check_command(f"{line} {'--participant' if is_pooled else '--by'} id", options)


CODED_TRIALS = (
    "id,x,y,code,name,label,key\n1,1.5,2,011,red-big,A,A\n1,3,1,100,blue-big,B,A\n1,2,9,001,red-small,,B\n"
    "1,1,2,010,red-small,A,B\n1,4,1,110,blue-small,B,B\n2,1.5,2,011,red-big,A,B\n2,3,1,100,blue-big,B,B\n"
)
# Random text is almost never a valid choice, so these reach the code behind the parser.
VALID_OPTIONS = [
    *((name.replace("_", "-"), choice) for name, entry in DECLARATIONS.items() for choice in entry.choices),
    *(("split-column", value) for value in ("code", "name=-", "name", "code=1", "x=.", "label", "id")),
    *(("dims", value) for value in ("code", "code_1,code_2,code_3", "name_1,name_2", "x,code_3", "x_1,x_2")),
    *(("where", value) for value in ("id=1", "x=..2", "code_1=0")),
    *(("set", value) for value in ("decay=free", "background=0", "lapse=1")),
]


@given(
    st.sampled_from(["fit gcm", "fit prototype", "fit mixed", "fit rulex", "fit alcove", "fit conjunctive"]),
    st.sampled_from(["--by id", "--participant id"]),
    st.lists(st.sampled_from(VALID_OPTIONS), min_size=1, max_size=4),
)
def test_combinations_of_valid_options(write_file, command, grouping, options):
    path = write_file("coded.csv", CODED_TRIALS.encode())
    check_command(f"{command} {path} {TRIAL_FLAGS} {grouping}", options)


STUDY = (ROOT / "examples/study.yaml").read_bytes()


@given(
    mutated_bytes(STUDY) | st.composite(lambda draw: json.dumps(mutate_tree(draw, yaml.safe_load(STUDY))).encode())()
)
def test_mutated_study_file_is_read_or_rejected(write_file, data):
    with suppress(cm.InputError):
        config = read_study_config(write_file("study.yaml", data))
        assert config.version == 1
        cm.DataOptions(**config.data.get_options())


SAVED = (ROOT / "tests/saved/version_1.json").read_bytes()


def check_mutated_fit(write_file, original, as_text, draw):
    content = mutate_bytes(draw, original) if as_text else json.dumps(mutate_tree(draw, json.loads(original))).encode()
    with suppress(cm.InputError, cm.FitError):
        saved = cm.load(write_file("fit.json", content))
        predicted = saved.predict(FIVE_FOUR).filter(like="predicted_")
        assert predicted.stack().dropna().between(0, 1 + 1e-9).all()
        assert repr(saved) and len(cm.simulate(saved, FIVE_FOUR)) == len(predicted)


@given(st.booleans(), st.data())
def test_mutated_version_1_fit_is_loaded_or_rejected(write_file, as_text, data):
    check_mutated_fit(write_file, SAVED, as_text, data.draw)


@pytest.fixture(scope="module", params=["sequential", "leave-one-out"])
def version_2_fit(request, tmp_path_factory):
    """The bytes of a saved fit with range scaling, a constant dimension and, if sequential, orders of trials."""
    columns = {"dims": ["d1", "d2", "d3", "d4"], "category": "category"}
    trials = cm.simulate(cm.GCM(sensitivity=6, gamma=1, attention=0.25), FIVE_FOUR, blocks=2, **columns).assign(d4=1)
    models = ["gcm", "mixed", "conjunctive"]
    models += ["gcm:decay=0.1", "gcm-augmented", "alcove"] * (request.param == "sequential")
    options = {"response": "response", "memory": request.param, "dimension_scaling": "range", **columns}
    cm.fit(models, trials, starts=1, quiet=True, **options).save(path := tmp_path_factory.mktemp("fit") / "fit.json")
    assert json.loads(path.read_text())["format_version"] == 2
    assert cm.load(path).predict(FIVE_FOUR).predicted_A.notna().sum() == len(models) * len(FIVE_FOUR)
    return path.read_bytes()


@given(as_text=st.booleans(), data=st.data())
def test_mutated_version_2_fit_is_loaded_or_rejected(write_file, version_2_fit, as_text, data):
    check_mutated_fit(write_file, version_2_fit, as_text, data.draw)


def test_loading_a_saved_fit_runs_no_code(tmp_path):
    document = json.loads(SAVED)
    command = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    document["settings"]["models"] = {"gcm": command, "other": {"$": "eval", "source": command}}
    document["fits"][0][0]["model"] = {"$": "os.system", "command": f"touch {tmp_path / 'ran'}"}
    (tmp_path / "fit.json").write_text(json.dumps(document))
    with pytest.raises(cm.InputError, match="not installed or registered"):
        cm.load(tmp_path)
    assert not (tmp_path / "ran").exists()
