"""Conversion between a fit and the file fit.json. This module imports pydantic, so import it lazily."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from catmodels.analysis import schema
from catmodels.analysis.encoding import (
    TAG_KEY,
    UnknownModelError,
    create_stored_model,
    decode_json_value,
    to_json_records,
    to_json_value,
)
from catmodels.analysis.fitted import FittedModel
from catmodels.exceptions import InputError
from catmodels.io.atomic import write_atomically
from catmodels.io.file_formats import MAX_BYTES
from catmodels.observations.dimension_transform import DimensionTransform
from catmodels.observations.summary import DataSummary
from catmodels.observations.training_history import SimulationOptions, TrainingHistory

if TYPE_CHECKING:
    from catmodels.analysis.saved import SavedFit


def write_fit(fit: SavedFit, path: Path) -> None:
    """Write `fit` atomically in the current format version. The schema guarantees that `read_fit` accepts its form."""
    histories = {observer.history.signature: observer.history for observers in fit.observers for observer in observers}
    history_indices = {signature: index for index, signature in enumerate(histories)}
    stored = schema.FitVersion2.model_validate(
        {
            "format": schema.FORMAT_NAME,
            "format_version": schema.FORMAT_VERSION,
            "settings": to_json_value(fit.settings),
            "data_summary": fit.data_summary and _encode_summary(fit.data_summary),
            "notes": list(fit.notes),
            "by": list(fit.by),
            "responses": list(fit.responses),
            "levels": to_json_value(fit.encoding.levels),
            "simulation": {"learners": int(fit.simulation.learners), "seed": int(fit.simulation.seed)},
            "table": to_json_records(fit.table),
            "fits": [
                [_encode_observer(observer, history_indices[observer.history.signature]) for observer in observers]
                for observers in fit.observers
            ],
            "memories": [_encode_history(history) for history in histories.values()],
        }
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(stored.model_dump(exclude_unset=True), allow_nan=False), encoding="utf-8")


def read_fit(path: Path) -> dict[str, Any]:
    """Return the arguments of `SavedFit` from a file of any format version up to the current one."""
    stored = _validate_document(path, _parse_json(path))
    try:
        observers = _decode_observers(stored)
    except UnknownModelError as error:
        raise InputError(f"{path} cannot be loaded: {error}") from None
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    plain = stored.model_dump(include={"settings", "table"}, exclude_unset=True)
    return {
        "table": pd.DataFrame(
            [{name: decode_json_value(cell) for name, cell in row.items()} for row in plain["table"]]
        ),
        "by": stored.by,
        "observers": observers,
        "responses": stored.responses,
        "encoding": stored.create_encoding(),
        "data_summary": stored.data_summary and _decode_summary(stored.data_summary),
        "simulation": SimulationOptions(stored.simulation.learners, stored.simulation.seed),
        "notes": stored.notes,
        "settings": plain["settings"],
    }


def _parse_json(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20:,} MB.")
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise InputError(f"{path} is not a saved fit: it is nested past the limit of the JSON parser.") from None
    except ValueError as error:
        raise InputError(f"{path} is not a saved fit, or is damaged: it is not valid JSON ({error}).") from None


def _validate_document(path: Path, document: Any) -> schema.FitVersion2:
    try:
        format_version = schema.FitHeader.model_validate(document).format_version
    except ValidationError as error:
        raise InputError(f"{path} is not a saved fit: {_describe_error(error, document)}") from None
    if format_version > schema.FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {format_version}, and this release reads up to {schema.FORMAT_VERSION}; "
            "upgrade catmodels."
        )
    try:
        return schema.validate_document(document, format_version)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {_describe_error(error, document)}") from None


def _describe_error(error: ValidationError, document: Any) -> str:
    """Return the first error, after the path of its field, such as fits[0][1].share."""
    details = error.errors()[0]
    field_path, value = "", document
    # A location also holds the names of a union's members, which are not keys of the document.
    for key in details["loc"]:
        if isinstance(value, list) and isinstance(key, int):
            field_path, value = f"{field_path}[{key}]", value[key]
        elif isinstance(value, dict) and key in value:
            field_path, value = f"{field_path}.{key}", value[key]
    if details["type"] == "missing":
        return f"{field_path}.{details['loc'][-1]} is missing.".removeprefix(".")
    if details["type"].startswith("recursion_"):
        return f"{field_path.removeprefix('.'):.40}... is nested past the limit of the schema."
    reason = "Input should be a JSON object" if details["type"] == "model_type" else details["msg"]
    reason = f"{reason.removeprefix('Value error, ').removesuffix('.')}."
    return f"{field_path.removeprefix('.')}: {reason}" if field_path else reason


def _encode_observer(observer: FittedModel, history_index: int) -> schema.StoredObserver:
    return schema.StoredObserver(
        model=to_json_value(observer.model),
        memory=history_index,
        share=observer.share,
        types=to_json_value(observer.types),
        time_sd=observer.time_sd,
    )


def _decode_observers(stored: schema.FitVersion2) -> list[list[FittedModel]]:
    histories = [_decode_history(memory) for memory in stored.memories]
    return [
        [
            _decode_observer(entry, histories[entry.memory], stored.responses, f"fits[{row_index}][{index}]")
            for index, entry in enumerate(entries)
        ]
        for row_index, entries in enumerate(stored.fits)
    ]


def _decode_observer(
    entry: schema.StoredObserver, history: TrainingHistory, responses: Sequence[str], field_path: str
) -> FittedModel:
    settings = entry.model_dump(include={"model"})["model"]
    model_name = settings.pop(TAG_KEY)
    try:
        model = create_stored_model(model_name, decode_json_value(settings))
    except UnknownModelError:
        raise
    except InputError as error:
        raise InputError(f"{field_path}.model: {error}") from None
    if model.capabilities.has_memory and not len(history.labels):
        raise InputError(f"memories[{entry.memory}] holds no stimuli, but the model in {field_path} needs a training.")
    types = None if entry.types is None else np.array(entry.types)
    observer = FittedModel(model, history, entry.share, types, entry.time_sd)
    if unknown_responses := [name for name in observer.responses if name not in responses]:
        raise InputError(f"responses lacks {unknown_responses[0]!r}, which {field_path} predicts.")
    return observer


def _encode_history(history: TrainingHistory) -> schema.MemoryVersion2:
    return schema.MemoryVersion2(
        categories=list(history.categories),
        stimuli=history.stimuli.tolist(),
        labels=history.labels.tolist(),
        frequencies=history.frequencies.tolist(),
        order=to_json_value(history.order),
        blocks=to_json_value(history.blocks),
        dimensions=to_json_value(history.transform.dimensions),
        scales=to_json_value(history.transform.scales),
    )


def _decode_history(memory: schema.MemoryVersion2) -> TrainingHistory:
    return TrainingHistory(
        categories=memory.categories,
        stimuli=np.array(memory.stimuli, float) if memory.stimuli else np.zeros((0, 0)),
        labels=np.array(memory.labels, np.intp),
        frequencies=np.array(memory.frequencies, float),
        order=None if memory.order is None else np.array(memory.order, np.intp),
        blocks=memory.blocks,
        transform=DimensionTransform(
            dimensions=None if memory.dimensions is None else tuple(memory.dimensions),
            scales=None if memory.scales is None else tuple(memory.scales),
        ),
    )


def _encode_summary(summary: DataSummary) -> schema.StoredSummary:
    return schema.StoredSummary.model_validate(summary, from_attributes=True)


def _decode_summary(stored: schema.StoredSummary) -> DataSummary:
    return DataSummary(**dict(stored))
