"""Messages name Python keywords in Python and flags in the command line, and their advice can be pasted in either."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.observations.options import DECLARATIONS
from tests.conftest import ROOT, TRIAL_OPTIONS, TRIALS, parse_csv_output

PACKAGE = ROOT / "src/catmodels"
CHECKED_FILES = sorted(path for path in PACKAGE.rglob("*.py") if "cli" not in path.relative_to(PACKAGE).parts)
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
MODEL = "gcm:gamma=1"


def find_flags(source):
    """Return the flags in the string literals of `source`, with their line numbers.

    A docstring is read in Python, so it may hold a flag only in a doctest or in a ``catmodels ...`` command.
    """
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    flags = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value
            if node in docstrings:
                text = re.sub(r"``catmodels .*?``|>>> .*?(\n\s*\n|\Z)", "", text, flags=re.DOTALL)
            flags += [(node.lineno, flag) for flag in FLAG.findall(text)]
    return flags


@pytest.mark.parametrize("path", CHECKED_FILES, ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_library_strings_hold_no_flag(path):
    assert not find_flags(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('raise InputError("Give --dims.")', [(1, "--dims")]),
        ('hint = f"use --train-where {name}=1"', [(1, "--train-where")]),
        ('"""Needs --by.\n\nParameters\n----------\n"""', [(1, "--by")]),
        ('"""See ``catmodels fit --help``.\n\n>>> format_flag("by")\n\'--by\'\n"""', []),
        ('"""Flags.\n\n>>> format_flag("by")\n\'--by\'\n\nNeeds --on.\n"""', [(1, "--on")]),
        ("count = --size  # --dims", []),
    ],
)
def test_flag_search_covers_messages_and_docstring_prose(source, expected):
    assert CHECKED_FILES
    assert find_flags(source) == expected


def test_option_description_names_flags_in_help_and_keywords_in_docstrings():
    declaration = DECLARATIONS["by"]
    assert "--block-size trials" in declaration.description
    assert "`block_size`" in declaration.format_numpydoc_entry("by")
    assert not FLAG.findall(cm.DataOptions.__doc__)


def select_participant(trials):
    return trials[trials.participant == 1].drop(columns="participant")


def label_test_rows(trials):
    table = select_participant(trials)
    return table.assign(label=table.label.fillna("A"))


def split_training_phase(trials):
    table = label_test_rows(trials)
    return table.assign(phase=table.phase.mask(table.trial <= 7, "warm up"))


def encode_responses(trials, label_codes, response_codes):
    codes = {
        "label": dict(zip("AB", label_codes, strict=True)),
        "response": dict(zip("AB", response_codes, strict=True)),
    }
    return select_participant(trials).replace(codes)


@pytest.mark.parametrize(
    ("create_table", "by", "keywords", "flags"),
    [
        (lambda trials: trials, [], 'by="participant"', "--by participant"),
        (
            lambda trials: trials.rename(columns={"participant": "Subject ID"}),
            [],
            'participant="Subject ID"',
            "--participant 'Subject ID'",
        ),
        (
            lambda trials: trials.rename(columns={"participant": "id"}).assign(day=1 + (trials.trial > 21)),
            ["id", "day"],
            'participant=["id", "day"]',
            "--participant id,day",
        ),
        (label_test_rows, [], 'train_where={"phase": "training"}', "--train-where phase=training"),
        (
            split_training_phase,
            [],
            'train_where={"phase": ["training", "warm up"]}',
            "--train-where phase=training --train-where 'phase=warm up'",
        ),
        (
            lambda trials: encode_responses(trials, "12", "01"),
            [],
            'map={"response:0": "1", "response:1": "2"}',
            "--map response:0=1,response:1=2",
        ),
        (
            lambda trials: encode_responses(trials, "AB", ["-1", "-2"]),
            [],
            'map={"-1": "A", "-2": "B"}',
            "--map=-1=A,-2=B",
        ),
        (
            lambda trials: select_participant(trials).fillna({"label": "T"}).drop(columns="phase"),
            [],
            'map={"T": ""}',
            "--map T=",
        ),
        (lambda trials: select_participant(trials).sort_values("x"), [], 'trial="trial"', "--trial trial"),
        (
            lambda trials: select_participant(trials).assign(x=lambda table: table.x.map("{:.0f},500".format)),
            [],
            'decimal="comma"',
            "--decimal comma",
        ),
    ],
)
def test_advice_can_be_pasted_in_python_and_in_the_command_line(cli, trials, create_table, by, keywords, flags):
    create_table(trials).to_csv("trials.csv", index=False)
    options = {"starts": 2, "quiet": True, **TRIALS} | ({"by": by} if by else {})
    command = f"fit {MODEL} trials.csv {TRIAL_OPTIONS} --starts 2 --format csv" + "".join(
        f" --by {name}" for name in by
    )

    with pytest.raises(cm.InputError, match=re.escape(f" {keywords}")) as error:
        cm.fit(MODEL, "trials.csv", **options)
    assert not FLAG.findall(str(error.value))
    assert f" {flags}" in cli(command, status=2)[1]

    [keyword] = ast.parse(f"fit({keywords})", mode="eval").body.keywords
    table = cm.fit(MODEL, "trials.csv", **options, **{keyword.arg: ast.literal_eval(keyword.value)}).table
    assert np.isfinite(table.nll).any()
    assert_allclose(parse_csv_output(cli(f"{command} {flags}")).nll, table.nll, rtol=1e-9)


def test_notes_name_the_options_of_the_interface(cli, trials):
    table = select_participant(trials).assign(screen="choice")
    table = pd.concat([table, table.head(1).assign(screen="end", response=None)])
    table.to_csv("trials.csv", index=False)
    filters = {"where": {"screen": "choice"}, "train_where": {"screen": "choice"}}
    [note] = cm.fit(MODEL, table, starts=1, quiet=True, **filters, **TRIALS).notes
    assert "outside both where= and train_where=" in note
    command = f"fit {MODEL} trials.csv {TRIAL_OPTIONS} --starts 1 --where screen=choice --train-where screen=choice"
    assert "outside both --where and --train-where" in cli(command)[1]


def test_comma_separated_columns_in_python_get_the_list_as_advice(trials):
    with pytest.raises(cm.InputError, match=r"the DataFrame has no column x,y\. .*\['x', 'y'\]"):
        cm.fit("gcm", trials, dims="x,y", category="label", response="response", by="participant")
