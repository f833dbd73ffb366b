"""The schema of a study file, and its reader.

An option that the file omits is not passed on, so that the library's default applies. `Study` checks the values that
depend on the library's choices or on the data.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from catmodels.exceptions import InputError
from catmodels.messages import create_unknown_name_error
from catmodels.observations.options import DECLARATIONS, SECTIONS, OptionKind, parse_filters

MAX_BYTES = 2**20
MAX_DEPTH = 10
# The keys that may have no value, which selects every default.
OPTIONAL_MAPPING_PATHS = {("fit",), ("analyses",), ("analyses", "intervals"), ("analyses", "cross_validation")}


def _wrap_text_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _split_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _expand_switch(value: Any) -> Any:
    """Return a section with every default for true, and none for false."""
    if isinstance(value, str):
        return {} if TypeAdapter(bool).validate_python(value) else None
    return value


Texts = Annotated[list[str], BeforeValidator(_wrap_text_in_list)]
Names = Annotated[list[str], BeforeValidator(_split_names)]
NumberOrColumn = Annotated[float | str | None, Field(union_mode="left_to_right")]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
ResampleCount = Annotated[int, Field(ge=20, le=1_000_000)]

# For each kind of data option, its type and default.
OPTION_FIELDS: dict[OptionKind, tuple[Any, Any]] = {
    "text": (str | None, None),
    "table": (str | None, None),
    "names": (Names, []),
    "texts": (Texts, []),
    "pairs": (dict[str, str], {}),
    "filters": (dict[str, Texts], {}),
    "amount": (NumberOrColumn, None),
    "integer": (Count | None, None),
}


class ConfigSection(BaseModel):
    model_config = ConfigDict(extra="forbid")


class FilesSection(ConfigSection):
    """`files`, and the data options that a subclass declares."""

    files: Texts

    def get_options(self) -> dict[str, Any]:
        """Return the keywords that the file gives, except for `files`."""
        options = self.model_dump(exclude={"files"}, exclude_defaults=True)
        for key, value in options.items():
            if key in DECLARATIONS and DECLARATIONS[key].kind == "filters":
                options[key] = parse_filters((column, text) for column, texts in value.items() for text in texts)
        return options

    def resolve_paths(self, base_directory: Path) -> None:
        """Make every file name absolute."""
        self.files = [str((base_directory / name).absolute()) for name in self.files]
        for key, declaration in DECLARATIONS.items():
            if declaration.kind == "table" and (name := getattr(self, key, None)):
                setattr(self, key, str((base_directory / name).absolute()))


def _create_data_section(name: str, *sections: str) -> Any:
    """Return the schema with the data options of these keys of `SECTIONS`."""
    fields: dict[str, Any] = {
        key: OPTION_FIELDS[declaration.kind]
        for key, declaration in DECLARATIONS.items()
        if declaration.section in sections
    }
    fields["dims"] = (Names, ...)
    return create_model(name, __base__=FilesSection, **fields)


if TYPE_CHECKING:
    ItemsSection = FilesSection
    DataSection = FilesSection
else:
    ItemsSection = _create_data_section("ItemsSection", "stimuli", "rows")
    DataSection = _create_data_section("DataSection", *SECTIONS)


class FitSection(ConfigSection):
    share: Names = []
    objective: str | None = None
    starts: Count | None = None
    learners: Count | None = None


class IntervalsSection(ConfigSection):
    method: str | None = None
    resamples: ResampleCount | None = None


class CrossValidationSection(ConfigSection):
    across: str | None = None
    folds: Annotated[int, Field(ge=2, le=1000)] | None = None


class ModelPairSection(ConfigSection):
    models: Annotated[Texts, Field(min_length=2, max_length=2)]
    resamples: ResampleCount | None = None


class RecoverySection(ItemsSection):
    datasets: Count | None = None
    repeats: Count | None = None
    test_only: bool | None = None
    draw: dict[str, str] = Field(default_factory=dict)


class AnalysesSection(ConfigSection):
    """A field for each key of `catmodels.report.analyses.ANALYSES`, and `recovery`."""

    intervals: Annotated[IntervalsSection | None, BeforeValidator(_expand_switch)] = None
    cross_validation: Annotated[CrossValidationSection | None, BeforeValidator(_expand_switch)] = None
    likelihood_ratio: ModelPairSection | None = None
    mimicry: ModelPairSection | None = None
    frequencies: bool = False
    pooling: bool = False
    recovery: RecoverySection | None = None


class StudyConfig(ConfigSection):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    seed: Annotated[int, Field(ge=0, le=2**62)] = 0
    shards: Annotated[int, Field(ge=1, le=10_000)] = 4
    data: DataSection
    models: Annotated[Texts, Field(min_length=1)]
    fit: FitSection = FitSection()
    analyses: AnalysesSection = AnalysesSection()


def read_study_config(path: Path) -> StudyConfig:
    """Return the validated study file, with every file name absolute."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        root = _parse_yaml(path.read_bytes())
        config = StudyConfig.model_validate(_convert_node(root, (), set()) if root else {})
    except ValidationError as error:
        raise InputError(f"{path}: {_format_validation_error(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for section in filter(None, (config.data, config.analyses.recovery)):
        section.resolve_paths(path.parent)
    return config


def _parse_yaml(content: bytes) -> yaml.Node | None:
    try:
        root: yaml.Node | None = yaml.compose(content, yaml.BaseLoader)
    except RecursionError:
        raise InputError(f"nesting beyond {MAX_DEPTH} levels is not allowed.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two for an escape outside Unicode
        raise InputError(" ".join(str(error).split())) from None
    return root


def _convert_node(node: yaml.Node, keys: tuple[str, ...], visited_ids: set[int]) -> Any:
    """Return a node as dicts, lists and text. No scalar is parsed, so the key on and the labels no and 01 stay text."""
    if id(node) in visited_ids or len(keys) > MAX_DEPTH:
        raise InputError(f"{'.'.join(keys)}: aliases, and nesting beyond {MAX_DEPTH} levels, are not allowed.")
    visited_ids.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item, (*keys, str(index)), visited_ids) for index, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return {} if not node.value and keys in OPTIONAL_MAPPING_PATHS else node.value
    mapping = {}
    for key_node, value_node in node.value:
        key = str(_convert_node(key_node, (*keys, "?"), visited_ids))
        if key in mapping:
            raise InputError(f"{'.'.join((*keys, key))}: the key is given twice.")
        mapping[key] = _convert_node(value_node, (*keys, key), visited_ids)
    return mapping


def _format_validation_error(error: ValidationError) -> str:
    """Describe one violation. An unknown key has priority, because a misspelled key also causes a missing one."""
    violation = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    keys = [str(key) for key in violation["loc"]]
    if violation["type"] != "extra_forbidden":
        return f"{'.'.join(keys) or 'the top level'}: {violation['msg']}."
    section: Any = StudyConfig
    for key in keys[:-1]:
        annotation = section.model_fields[key].annotation
        section = (get_args(annotation) or [annotation])[0]  # the class in `Section | None`
    return f"{'.'.join(keys)}: {create_unknown_name_error('key', keys[-1], list(section.model_fields))}"
