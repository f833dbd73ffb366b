"""The `model` argument of an analysis: instances, and names such as gcm:gamma=1:bias=free:sensitivity=0..20."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from catmodels.analysis.model_settings import create_model, parse_setting
from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list, make_comparison_key
from catmodels.messages import create_unknown_name_error
from catmodels.models.base import Model
from catmodels.models.registry import find_model_class, find_model_name

# A comma separates two models, unless it is followed by the next number of a vector.
MODEL_SEPARATOR = re.compile(r",(?!\s*[\d.+-])")


@dataclass(frozen=True)
class ModelSpec:
    """A model as it was requested, before the names of the data's dimensions and categories are known."""

    name: str  # in the model column of a table
    model_class: type[Model]
    settings: Mapping[str, Any] = field(default_factory=dict)  # each str in it is text that is still to be parsed
    instance: Model | None = None  # if the caller gave one; it is used as it is, and `settings` is empty

    @property
    def setting_names(self) -> list[str]:
        """The names of the model's parameters and options."""
        return [item.name for item in fields(self.model_class) if item.init]

    def create_model(self, dimensions: Sequence[str], categories: Sequence[str]) -> Model:
        """Return the model for data whose dimensions and categories have these names."""
        if self.instance is not None:
            return self.instance
        labels_by_kind = {"dimension": dimensions, "category": categories}
        labels = {name: labels_by_kind[kind] for name, kind in self.model_class.get_index_settings().items()}
        settings = {
            name: self._parse_text(name, value, labels.get(name, ())) if isinstance(value, str) else value
            for name, value in self.settings.items()
        }
        return create_model(self.model_class, settings)

    def _parse_text(self, name: str, text: str, labels: Sequence[str]) -> Any:
        """Return the index of `text` in `labels` if it is there, and otherwise its value for the setting `name`."""
        keys = [make_comparison_key(label) for label in labels]
        if (key := make_comparison_key(text)) in keys:
            return keys.index(key)
        value = parse_setting(self.model_class, name, text)
        if labels and isinstance(value, str):
            raise InputError(f"{self.name} {name} must be one of {format_value_list(labels)}, not {text}.")
        return value


type Models = Model | str | ModelSpec | Sequence[Model | str | ModelSpec] | Mapping[str, Model | str]


def parse_model_spec(text: str) -> ModelSpec:
    """Parse NAME or NAME:SETTING=VALUE:SETTING=VALUE."""
    model_name, *assignments = (part.strip() for part in text.split(":"))
    settings = {name: value for name, _, value in (assignment.partition("=") for assignment in assignments)}
    spec = ModelSpec(":".join([model_name.casefold(), *assignments]), find_model_class(model_name), settings)
    for name in settings:
        if name not in spec.setting_names:
            raise create_unknown_name_error(f"{model_name} setting", name, spec.setting_names)
    return spec


def parse_model_specs(models: Models) -> list[ModelSpec]:
    """Return a spec for each of one or more models, with distinct names. The keys of a mapping become the names."""
    specs = [_create_spec(item) for item in _list_models(models)]
    if not specs:
        raise InputError(f"model must hold at least one model, but is {models!r}.")
    if len({spec.model_class.capabilities.response_names for spec in specs}) > 1:
        raise InputError("These models predict different responses, so they cannot be compared; fit them separately.")
    names = list(models) if isinstance(models, Mapping) else _number_duplicates([spec.name for spec in specs])
    return [replace(spec, name=str(name)) for name, spec in zip(names, specs, strict=True)]


def apply_settings(specs: Sequence[ModelSpec], settings: Mapping[str, Any]) -> list[ModelSpec]:
    """Add each of `settings` to the specs whose model has it. A spec's own settings take precedence."""
    known_names = list(dict.fromkeys(name for spec in specs for name in spec.setting_names))
    for name in settings:
        if name not in known_names:
            raise create_unknown_name_error("parameter or option", name, known_names)
    updated_specs = []
    for spec in specs:
        applicable = {name: value for name, value in settings.items() if name in spec.setting_names}
        updated_specs.append(replace(spec, settings={**applicable, **spec.settings}) if spec.instance is None else spec)
    return updated_specs


def _list_models(models: Models) -> list[Any]:
    if isinstance(models, Mapping):
        return list(models.values())
    if isinstance(models, str):
        return MODEL_SEPARATOR.split(models)
    return list(models) if isinstance(models, Sequence) else [models]


def _create_spec(model: object) -> ModelSpec:
    if isinstance(model, ModelSpec):
        return model
    if isinstance(model, str):
        return parse_model_spec(model)
    if isinstance(model, Model):
        model_class = type(model)
        return ModelSpec(find_model_name(model_class) or model_class.__name__, model_class, instance=model)
    raise InputError(
        f"model must be a model such as GCM(), a name such as 'gcm', or a list or dict of them, not {model!r:.80}."
    )


def _number_duplicates(names: Sequence[str]) -> list[str]:
    """Return the names with the suffixes " 1", " 2", ... on those that occur more than once."""
    totals = Counter(names)
    return [
        name if totals[name] == 1 else f"{name} {names[: index + 1].count(name)}" for index, name in enumerate(names)
    ]
