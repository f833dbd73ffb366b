"""The compiled kernels, in the fastest build that this processor supports."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING


def list_available_builds() -> list[str]:
    """Return the names of the builds that were compiled and that this processor supports, fastest first."""
    names = ["baseline"]
    if find_spec(f"{__name__}.processor"):
        names = import_module(f"{__name__}.processor").list_supported_builds() + names
    return [name for name in names if find_spec(f"{__name__}.{name}")]


def _load_kernels() -> ModuleType:
    builds = list_available_builds()
    if not builds:
        raise ImportError("catmodels' core is not compiled; run `make` or `pip install .` in the checkout.")
    name = os.environ.get("CATMODELS_BUILD") or builds[0]
    if name not in builds:
        raise ImportError(f"CATMODELS_BUILD is {name!r}, but the builds available on this machine are {builds}.")
    return import_module(f"{__name__}.{name}")


if TYPE_CHECKING:  # baseline.pyi describes every build
    from catmodels._core import baseline

    kernels = baseline
else:
    kernels = _load_kernels()

LANES: int = kernels.LANE_COUNT
