"""Models by name: those in `REGISTRY`, and those that other installed packages declare as entry points."""

import sys
lazy from importlib.metadata import entry_points

from catmodels.exceptions import InputError
from catmodels.messages import create_unknown_name_error
from catmodels.models import REGISTRY
from catmodels.models.base import Model

ENTRY_POINT_GROUP = "catmodels.models"


def list_model_names() -> list[str]:
    """Return the name of every available model, without importing another package."""
    return list(dict.fromkeys([*REGISTRY, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]))


def is_model_name(name: str) -> bool:
    """Return whether `find_model_class` finds `name`."""
    return name in REGISTRY or name.casefold() in map(str.casefold, list_model_names())


def find_model_class(name: str) -> type[Model]:
    """Return the class of the model `name`, in any letter case.

    `REGISTRY` is searched first, so that another package cannot replace a built-in model. Only the entry point with
    this name is imported.
    """
    for known_name, model_class in REGISTRY.items():
        if known_name.casefold() == name.casefold():
            return model_class
    matches = {
        entry.value: entry
        for entry in entry_points(group=ENTRY_POINT_GROUP)
        if entry.name.casefold() == name.casefold()
    }
    if not matches:
        raise create_unknown_name_error("model", name, list_model_names())
    if len(matches) > 1:
        raise InputError(f"Several installed packages declare the model {name}: {', '.join(sorted(matches))}.")
    [entry] = matches.values()
    loaded = entry.load()
    if not (isinstance(loaded, type) and issubclass(loaded, Model)):
        raise TypeError(f"The entry point {entry.name} = {entry.value} must be a subclass of catmodels.Model.")
    return loaded


def find_model_name(model_class: type[Model]) -> str | None:
    """Return the name under which `find_model_class` finds this class, or None if there is none."""
    for name, registered_class in REGISTRY.items():
        if registered_class is model_class:
            return name
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        # Nothing is imported here, so that a broken entry point cannot keep another model from being saved.
        target = getattr(sys.modules.get(entry.module), entry.attr or "", None)
        if target is model_class and find_model_class(entry.name) is model_class:
            return entry.name
    return None
