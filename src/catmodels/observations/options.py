"""What the columns of a table mean, declared once for Python, the command line and study files.

This module imports only the standard library, so that the command line's help needs nothing else.
"""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from catmodels.exceptions import InputError
from catmodels.messages import format_flag, format_option
from catmodels.observations import option_values

type Names = str | Sequence[str]
# By column: a value, a (low, high) range with None for an open end, or a list of either.
type RowFilters = Mapping[str, Any]
type MemoryKind = Literal["sequential", "final", "leave-one-out"]
# An amount is a column's name or one number, a table is a path or a DataFrame, and pairs are a mapping. The command
# line splits names at commas, and does not split texts.
type OptionKind = Literal["text", "names", "texts", "pairs", "filters", "amount", "integer", "table"]

SECTIONS = {"responses": "responses (one form)", "stimuli": "stimuli and labels", "rows": "groups and rows"}
RESPONSE_FORMS = ("response", "counts", "proportion", "accuracy", "error")
NORMALIZERS: dict[OptionKind, Callable[[str, Any], Any]] = {
    "text": option_values.normalize_text,
    "names": option_values.normalize_names,
    "texts": option_values.normalize_names,
    "pairs": option_values.normalize_pairs,
    "filters": option_values.normalize_filters,
    "amount": option_values.normalize_amount,
    "integer": option_values.normalize_integer,
    "table": option_values.normalize_table,
}
DOCUMENTED_TYPES: dict[OptionKind, str] = {
    "text": "str",
    "names": "str or sequence of str",
    "texts": "str or sequence of str",
    "pairs": "dict",
    "filters": "dict",
    "amount": "str or float",
    "integer": "int",
    "table": "path-like or DataFrame",
}
# The syntax of a filter is the only part of a description that differs between the interfaces.
PYTHON_FILTER_SYNTAX = (
    "Each key is a column, and its value is one value, a (low, high) tuple with None for an open end, or a list, "
    "array, set or range of alternatives."
)
COMMAND_LINE_FILTER_SYNTAX = "COL=LO..HI is a range; can be repeated"


@dataclass(frozen=True)
class OptionDeclaration:
    """The declaration of one field of `DataOptions`."""

    kind: OptionKind
    section: str  # a key of SECTIONS
    metavar: str | None
    meaning: str  # a phrase, with the names of other options in backticks
    choices: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        """The text for the command line's help."""
        text = re.sub(r"`(\w+)`", lambda match: format_flag(match[1]), self.meaning)
        return f"{text}; {COMMAND_LINE_FILTER_SYNTAX}" if self.kind == "filters" else text

    def format_numpydoc_entry(self, name: str) -> str:
        """Return the entry for a docstring's Parameters section."""
        choices = ", ".join(f'"{choice}"' for choice in self.choices)
        type_name = f"{{{choices}}}" if choices else DOCUMENTED_TYPES[self.kind]
        text = f"{self.meaning[0].upper()}{self.meaning[1:]}."
        if self.kind == "filters":
            text += f" {PYTHON_FILTER_SYNTAX}"
        return f"{name} : {type_name}, optional\n{textwrap.indent(textwrap.fill(text, 110), '    ')}"


def declare_option(kind: OptionKind, section: str, metavar: str | None, meaning: str, *choices: str) -> Any:
    """Return a dataclass field whose default is empty, with its `OptionDeclaration` as metadata."""
    metadata = {"option": OptionDeclaration(kind, section, metavar, meaning, choices)}
    if kind in ("pairs", "filters"):
        return field(default_factory=dict, metadata=metadata)
    return field(default=() if kind in ("names", "texts") else None, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The keywords of `fit` and its relatives that say what a table's columns mean.

    A fit needs `dims`, and one of `response`, `counts`, `proportion`, `accuracy` and `error`. Each keyword is also a
    command-line flag, with - in place of _, and a key of a study file. A sequence may be any collection, such as
    a NumPy array or a pandas Index.

    Parameters
    ----------
    **options

    Raises
    ------
    InputError
        If a value has the wrong type, `dims` is missing, or two options conflict.
    """

    response: str | None = declare_option("text", "responses", "COL", "the column of responses, if each row is a trial")
    counts: Mapping[str, str] = declare_option(
        "pairs", "responses", "A=COL,B=COL", "each category's column of response counts, if each row is a stimulus"
    )
    proportion: Mapping[str, str] = declare_option(
        "pairs",
        "responses",
        "A=COL",
        "each category's column of response proportions, with `n`; one category may be omitted",
    )
    accuracy: str | None = declare_option(
        "text",
        "responses",
        "COL",
        "the column with 1 for a correct trial and 0 for an error; with `n`, the proportion correct for a stimulus "
        "or block",
    )
    error: str | None = declare_option(
        "text", "responses", "COL", "as `accuracy`, but with 1 for an error, or the proportion of errors"
    )
    n: str | float | None = declare_option(
        "amount", "responses", "COL_OR_NUMBER", "the number of responses in each proportion: a column or one number"
    )
    rt: str | None = declare_option(
        "text", "responses", "COL", "the column of response times, for the models that predict them"
    )

    dims: Names = declare_option("names", "stimuli", "COL,COL", "the columns with coordinates or named features")
    category: str | None = declare_option(
        "text", "stimuli", "COL", "the column with the label that was given as feedback; it is empty for transfer items"
    )
    categories: Names = declare_option(
        "names", "stimuli", "A,B", "the names of the categories, if the labels do not determine them"
    )
    split_column: Names = declare_option(
        "texts",
        "stimuli",
        "COL[=SEPARATOR]",
        "a column of codes such as 011 or red-circle, to be split into the columns COL_1, COL_2 and so on; "
        "COL splits it into characters, and COL=SEPARATOR at a separator",
    )
    dimension_scaling: Literal["range", "none"] | None = declare_option(
        "text", "stimuli", None, "divide each coordinate by its range, or keep the units as they are", "range", "none"
    )
    axes: Literal["meaningful"] | None = declare_option(
        "text", "stimuli", None, "accept principal axes as psychological dimensions", "meaningful"
    )
    stimuli: Any = declare_option("table", "stimuli", "FILE", "a second table with coordinates or labels")
    on: Names = declare_option("names", "stimuli", "COL,COL", "the columns by which `stimuli` is joined to the data")
    frequency: str | float | None = declare_option(
        "amount", "stimuli", "COL", "how often each labelled item was presented: a column or one number"
    )
    design: Any = declare_option(
        "table", "stimuli", "FILE", "a table of the training items, if the data do not include the training trials"
    )
    blocks: int | None = declare_option("integer", "stimuli", "N", "the number of shuffled blocks of training")
    map: Mapping[Any, Any] = declare_option(
        "pairs",
        "stimuli",
        "OLD=NEW",
        "new values for labels, responses or named features; an old value written COL:OLD applies to any one column, "
        "and an empty new value means missing",
    )
    columns: Names = declare_option("names", "stimuli", "A,B", "the column names of a file that has no header")
    sheet: str | None = declare_option("text", "stimuli", "NAME", "the sheet of a workbook that has several")
    decimal: Literal["point", "comma"] | None = declare_option(
        "text", "stimuli", None, "the decimal mark, if a value such as 1,234 is ambiguous", "point", "comma"
    )

    by: Names = declare_option(
        "names",
        "rows",
        "COL,COL",
        "the columns that define groups, each of which is fitted separately; file stands for the source file, and "
        "block for a run of `block_size` trials",
    )
    block_size: int | None = declare_option("integer", "rows", "N", "the number of trials in a block")
    participant: Names = declare_option(
        "names",
        "rows",
        "COL[,COL]",
        "the columns that identify a participant, each of whom has a separate memory; by default those of `by` "
        "other than block",
    )
    trial: Names = declare_option(
        "names", "rows", "COL[,COL]", "the columns that give the order of the trials; by default that of the rows"
    )
    where: RowFilters = declare_option("filters", "rows", "COL=VALUE", "score only the rows that match")
    train_where: RowFilters = declare_option("filters", "rows", "COL=VALUE", "only the rows that match gave feedback")
    memory: MemoryKind | None = declare_option(
        "text",
        "rows",
        None,
        "predict from the feedback on earlier trials (the default for trials), from all feedback (the default for "
        "counts), or from the feedback on all other stimuli",
        "sequential",
        "final",
        "leave-one-out",
    )

    def __post_init__(self) -> None:
        for name, declaration in DECLARATIONS.items():
            value = NORMALIZERS[declaration.kind](name, getattr(self, name))
            if name in ("counts", "proportion"):  # their values name columns
                value = {category: str(column) for category, column in value.items()}
            if declaration.choices and value not in (*declaration.choices, None):
                raise InputError(f"{format_option(name)} must be {' or '.join(declaration.choices)}, not {value!r}.")
            is_set_of_names = declaration.kind in ("names", "texts") and name != "columns"
            if is_set_of_names and len({text.casefold() for text in value}) < len(value):
                raise InputError(f"{format_option(name)} holds a name twice: {', '.join(value)}.")
            object.__setattr__(self, name, value)
        self._check_combination()

    def _check_combination(self) -> None:
        if len(self.response_forms) > 1:
            first, second = map(format_option, self.response_forms[:2])
            raise InputError(f"Give the responses one way, not by both {first} and {second}.")
        if not self.dims:
            raise InputError(f"Name the columns that describe the stimuli with {format_option('dims')}.")
        if self.proportion and self.n is None:
            raise InputError(
                f"{format_option('proportion')} needs {format_option('n')}, the number of responses in each proportion."
            )
        if self.n is not None and not (self.proportion or self.accuracy_column):
            raise InputError(
                f"{format_option('n')} applies only to {format_option('proportion')}, {format_option('accuracy')} "
                f"and {format_option('error')}."
            )
        if (self.stimuli is None) == bool(self.on):
            raise InputError(
                f"{format_option('stimuli')} and {format_option('on')} must be given together: the second table, and "
                "the columns to join it by."
            )

    @property
    def response_forms(self) -> list[str]:
        """The names of the given options that describe the responses. Valid options have at most one."""
        return [name for name in RESPONSE_FORMS if getattr(self, name)]

    @property
    def accuracy_column(self) -> str | None:
        """The column that `accuracy` or `error` names."""
        return self.accuracy or self.error

    @property
    def column_names(self) -> list[str]:
        """Every column that the options name."""
        names = [self.category, self.response, self.accuracy, self.error, self.n, self.rt, self.frequency]
        names += [*self.counts.values(), *self.proportion.values()]
        names += [*self.dims, *self.trial, *self.participant, *self.by, *self.on, *self.where, *self.train_where]
        names += [entry.partition("=")[0] for entry in self.split_column]
        return [name for name in dict.fromkeys(names) if isinstance(name, str)]


DECLARATIONS: dict[str, OptionDeclaration] = {item.name: item.metadata["option"] for item in fields(DataOptions)}


def expand_docstring(docstring: str | None, names: Iterable[str]) -> str | None:
    """Return `docstring` with the numpydoc entries of the options `names` in place of its line "**options"."""
    entries = "\n".join(DECLARATIONS[name].format_numpydoc_entry(name) for name in names)
    return docstring and docstring.replace("\n**options\n", f"\n{entries}\n")


DataOptions.__doc__ = expand_docstring(DataOptions.__doc__, DECLARATIONS)


def parse_range(text: str) -> tuple[float | None, float | None] | None:
    """Return the ends of LO..HI, either of which may be omitted, or None if `text` is not of that form."""
    low_text, separator, high_text = text.partition("..")
    try:
        low, high = (float(end) if end.strip() else None for end in (low_text, high_text))
    except ValueError:
        return None
    return (low, high) if separator and (low, high) != (None, None) else None


def parse_filters(pairs: Iterable[tuple[str, str]]) -> RowFilters:
    """Return the filters for (column, text) pairs, where a text is a value or LO..HI."""
    filters: dict[str, list[Any]] = {}
    for name, text in pairs:
        same_column = next((other for other in filters if other.casefold() == name.casefold()), name)
        filters.setdefault(same_column, []).append(parse_range(text) or text)
    return filters
