"""The schema of fit.json for each format version, and the migration from one version to the next.

The field names in this module are the stored keys, and must not change: every file that a release wrote has to open.
A change of format adds a `FitVersion` class, with a migration from the previous one.
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    Strict,
    Tag,
    model_validator,
)

from catmodels.observations.stimulus_encoding import StimulusEncoding
from catmodels.training import MAX_LEARNERS
from catmodels.validation import MAX_COORDINATE, check_length

FORMAT_NAME = "catmodels fit"
FORMAT_VERSION = 2
SUM_TOLERANCE = 1e-5  # of proportions that sum to 1

type Integer = Annotated[int, Field(gt=-(2**127), lt=2**127)]  # JSON has no limit, but it must convert to a float
type Count = Annotated[int, Field(ge=0, lt=2**63)]
type RuleIndex = Annotated[int, Strict(False), Field(ge=0, lt=2**63)]  # a user's rule may hold 1.0 or True
type Proportion = Annotated[float, Field(ge=0, le=1 + 1e-9)]
type Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
type Scalar = bool | Integer | float | str | None


class StoredObject(BaseModel):
    """A JSON object. No value is converted from another type, and unknown keys are ignored."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True)


class ExtensibleObject(StoredObject):
    """A JSON object whose unknown keys are kept."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)


class StoredNumber(StoredObject):
    """A float that JSON cannot hold."""

    tag: Literal["number"] = Field(alias="$")
    value: Literal["inf", "-inf", "nan"]


type Number = Integer | float | StoredNumber
type Cell = Scalar | StoredNumber


class StoredFree(StoredObject):
    tag: Literal["free"] = Field(alias="$")
    low: Number | None
    high: Number | None


class StoredBox(StoredObject):
    tag: Literal["box"] = Field(alias="$")
    category: RuleIndex
    # By the index of a dimension, the low and high bound. Text is the name of a free bound.
    sides: dict[
        Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], Annotated[list[Number | str], Field(min_length=2, max_length=2)]
    ]


class StoredRule(StoredObject):
    tag: Literal["rule"] = Field(alias="$")
    boxes: list[StoredBox]
    otherwise: RuleIndex
    exceptions: list[RuleIndex] | None


def get_setting_tag(value: Any) -> str:
    """Return the member of the union `StoredSetting` that `value` must match."""
    if isinstance(value, list):
        return "list"
    if not isinstance(value, dict | StoredObject):
        return "scalar"
    tag = value.get("$") if isinstance(value, dict) else getattr(value, "tag", None)
    return tag if isinstance(tag, str) and tag in ("number", "free", "rule", "box") else "object"


type StoredSetting = Annotated[
    Annotated[Scalar, Tag("scalar")]
    | Annotated[list[StoredSetting], Tag("list")]
    | Annotated[dict[str, StoredSetting], Tag("object")]
    | Annotated[StoredNumber, Tag("number")]
    | Annotated[StoredFree, Tag("free")]
    | Annotated[StoredRule, Tag("rule")]
    | Annotated[StoredBox, Tag("box")],
    Discriminator(get_setting_tag),
]


def check_model_name(model: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(model.get("$"), str):
        raise ValueError('its key "$" must hold the name of a model')
    return model


class StoredObserver(StoredObject):
    """A model at its fitted values, for the participants of one group who had the same training."""

    model: Annotated[dict[str, StoredSetting], AfterValidator(check_model_name)]  # "$", and the model's own fields
    memory: Count  # an index into `memories`
    share: Proportion  # of the group's participants
    types: list[Proportion] | None  # their mean posterior over the observer types of a mixture
    time_sd: Annotated[float, Field(ge=0, le=1e300)] = 0  # of the residuals of any response times

    @model_validator(mode="after")
    def check_types(self) -> Self:
        if self.types is not None:
            check_unit_sum("types", self.types)
        return self


class MemoryVersion1(StoredObject):
    """The training items, and how they were presented."""

    categories: list[str]
    stimuli: list[list[Coordinate]]
    labels: list[Annotated[int, Field(ge=-1)]]  # indices into `categories`, with -1 for no feedback
    frequencies: list[Annotated[float, Field(ge=0, le=1e100)]]
    order: list[Count] | None  # the item on each trial
    blocks: Count | None

    @model_validator(mode="after")
    def check_items(self) -> Self:
        check_length("stimuli", len(self.stimuli), len(self.labels), "entry of labels")
        check_length("frequencies", len(self.frequencies), len(self.labels), "entry of labels")
        check_indices("labels", self.labels, "categories", len(self.categories))
        check_indices("order", self.order or [], "stimuli", len(self.stimuli))
        return self


class MemoryVersion2(MemoryVersion1):
    """Version 2 adds the dimensions that the model sees and their divisors. None keeps all, or divides by 1."""

    dimensions: Annotated[list[Count], Field(min_length=1)] | None
    scales: list[Annotated[float, Field(ge=1e-300)]] | None


class StoredDataOptions(ExtensibleObject):
    """The data keywords of the fit. Those that a prediction reads are declared."""

    dims: Annotated[list[str], Field(min_length=1)]
    map: dict[str, Cell] = Field(default_factory=dict)
    split_column: list[str] = Field(default_factory=list)
    rt: str | None = None


class StoredSettings(ExtensibleObject):
    """What produced the fit. The other keys are a record for the reader: versions, models, search, and analyses."""

    inputs: list[str]
    data: StoredDataOptions


class StoredSummary(StoredObject):
    row_kind: str
    participant_count: Count | None
    participant_columns: list[str]
    scored_count: Count
    response_count: float
    feedback_count: Count
    categories: list[str]
    dimensions: list[str]
    memory: Literal["sequential", "final", "leave-one-out", "none"]
    below_chance: list[str]


class StoredSimulation(StoredObject):
    learners: Annotated[int, Field(ge=1, le=MAX_LEARNERS)]
    seed: Count


class StoredScores(StoredObject):
    """The columns of a table's row that summaries read. A fit that failed has no numbers."""

    model: str
    n: Number | None
    k: Number | None
    nll: Number | None
    converged: bool
    at_bound: str
    aic: Number | None = None
    bic: Number | None = None
    marginal_nll: Number | None = None
    sse: Number | None = None
    rt_nll: Number | None = None
    failed_refits: Number | None = None

    @model_validator(mode="after")
    def check_criteria(self) -> Self:
        if not ("sse" in self.model_fields_set or {"aic", "bic"} <= self.model_fields_set):
            raise ValueError("it must have aic and bic, or sse")
        return self


def check_scores(row: dict[str, Cell]) -> dict[str, Cell]:
    """Validate a row's scores. The row stays a dict, which keeps the order of its columns."""
    StoredScores.model_validate(row)
    return row


class FitHeader(StoredObject):
    """The keys that every format version has, including future ones."""

    format: Literal["catmodels fit"]
    format_version: Annotated[int, Field(ge=1)]


class FitBody(FitHeader):
    """The keys that versions 1 and 2 have in common."""

    settings: StoredSettings
    notes: list[str]
    by: list[str]  # the columns of `table` that identify a group
    responses: list[str]
    levels: dict[str, Annotated[list[str], Field(min_length=1)] | None]  # of each named feature; None for a number
    simulation: StoredSimulation
    table: list[Annotated[dict[str, Cell], AfterValidator(check_scores)]]
    fits: list[list[StoredObserver]]  # for each row of `table`; empty if the fit failed

    def create_encoding(self) -> StimulusEncoding:
        """Return the encoding in the order of settings.data.dims, since a tool may have sorted the keys of `levels`."""
        return StimulusEncoding({name: self.levels[name] for name in self.settings.data.dims})

    @model_validator(mode="after")
    def check_table(self) -> Self:
        check_length("fits", len(self.fits), len(self.table), "row of table")
        if not any(self.fits):
            raise ValueError("fits holds no fitted model")
        for name, keys in (("by", [*self.by, "model"]), ("responses", self.responses)):
            if len(set(keys)) < len(keys):
                raise ValueError(f"{name} holds a name twice")
        for index, (row, observers) in enumerate(zip(self.table, self.fits, strict=True)):
            if missing_columns := [name for name in self.by if name not in row]:
                raise ValueError(f"table[{index}] lacks the column {missing_columns[0]!r}, which is in by")
            if observers:
                check_unit_sum(f"share in fits[{index}]", [observer.share for observer in observers])
        if missing_dimensions := [name for name in self.settings.data.dims if name not in self.levels]:
            raise ValueError(f"levels lacks {missing_dimensions[0]!r}, which is in settings.data.dims")
        return self


class FitVersion2(FitBody):
    """The format of release 0.3.0 and later."""

    data_summary: StoredSummary | None  # None if the fit was first saved in version 1
    memories: list[MemoryVersion2]

    @model_validator(mode="after")
    def check_memories(self) -> Self:
        for index, observers in enumerate(self.fits):
            memory_indices = [observer.memory for observer in observers]
            check_indices(f"memory in fits[{index}]", memory_indices, "memories", len(self.memories))
        dimension_count = len(self.create_encoding().dimension_names)
        for index, memory in enumerate(self.memories):
            for length in {len(stimulus) for stimulus in memory.stimuli}:
                check_length(f"a row of memories[{index}].stimuli", length, dimension_count, "dimension")
            check_indices(f"memories[{index}].dimensions", memory.dimensions or [], "dimensions", dimension_count)
            if memory.scales is not None:
                kept_count = dimension_count if memory.dimensions is None else len(memory.dimensions)
                check_length(f"memories[{index}].scales", len(memory.scales), kept_count, "dimension")
        return self


class FitVersion1(FitBody):
    """The format of releases up to 0.2.0."""

    memories: list[MemoryVersion1]

    def migrate_to_version_2(self) -> FitVersion2:
        """Return the fit in version 2, in which it predicts what it did.

        The parameters that version 2 added default to 0 in a prediction, and a memory without an order is static.
        """
        document = self.model_dump(exclude_unset=True)
        document.update(format_version=2, data_summary=None)
        for memory in document["memories"]:
            memory.update(dimensions=None, scales=None)
        for observers in document["fits"]:
            for observer in observers:
                if observer["model"]["$"] == "mixed":
                    observer["model"]["dimension_ranges"] = 1  # version 1 did not divide coordinates by their ranges
        return FitVersion2.model_validate(document)


def validate_document(document: Any, format_version: int) -> FitVersion2:
    """Validate parsed JSON against the schema of `format_version`, and migrate it to the current version."""
    if format_version == 1:
        return FitVersion1.model_validate(document).migrate_to_version_2()
    return FitVersion2.model_validate(document)


def check_indices(name: str, indices: list[int], target: str, count: int) -> None:
    if indices and max(indices) >= count:
        raise ValueError(f"{name} holds the index {max(indices)}, but the number of {target} is {count}")


def check_unit_sum(name: str, proportions: list[float]) -> None:
    if not math.isclose(total := sum(proportions), 1, abs_tol=SUM_TOLERANCE):
        raise ValueError(f"{name} must sum to 1, but sums to {total:g}")
