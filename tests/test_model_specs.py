"""Models from instances, from text, and from the entry points of other packages."""

import sys
from dataclasses import dataclass, field
from typing import Literal

import pytest

import catmodels as cm
from catmodels.analysis.model_specs import apply_settings, parse_model_specs
from catmodels.models import REGISTRY
from tests.conftest import TRIALS


@dataclass(frozen=True, kw_only=True)
class TextOptionsGCM(cm.GCM):
    choice_rule: Literal["Luce", "none"] = "Luce"
    comment: str = "Default"
    focus: int | None = field(default=None, metadata={"selects": "dimension"})
    category: str | None = None  # not an index, despite its name


@dataclass(frozen=True, kw_only=True)
class FaultyGCM(cm.GCM):
    def __post_init__(self):
        raise TypeError("a bug in the constructor")


@pytest.fixture(autouse=True)
def register_models(monkeypatch):
    monkeypatch.setitem(REGISTRY, "custom", TextOptionsGCM)
    monkeypatch.setitem(REGISTRY, "faulty", FaultyGCM)


@pytest.fixture
def install_plugins(tmp_path, monkeypatch):
    """Put a distribution on the path, with one model that works and one whose module fails on import."""
    (tmp_path / "working_plugin.py").write_text("import catmodels as cm\nclass Working(cm.GCM): pass\n")
    (tmp_path / "broken_plugin.py").write_text("raise RuntimeError('import failed')\n")
    metadata_directory = tmp_path / "plugins-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: plugins\nVersion: 1\n")
    entries = "[catmodels.models]\nbroken = broken_plugin:Broken\nworking = working_plugin:Working\n"
    (metadata_directory / "entry_points.txt").write_text(entries)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("working_plugin", None)


def create_model(model):
    [spec] = parse_model_specs(model)
    return spec.create_model(["size", "Hue"], ["A", "B"])


def test_instance_is_used_unchanged(trials):
    model = TextOptionsGCM(choice_rule="none", comment="Free", category="A")
    assert create_model(model) is model
    assert cm.fit(model, trials, by="participant", starts=1, quiet=True, **TRIALS).models == {"custom": model}


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("custom:choice_rule=luce", "choice_rule", "Luce"),
        ("custom:choice_rule=None", "choice_rule", "none"),
        ("custom:comment=MixedCase", "comment", "MixedCase"),
        ("custom:comment=12", "comment", "12"),
        ("custom:focus=hue", "focus", 1),
        ("custom:focus=0", "focus", 0),
        ("custom:category=B", "category", "B"),
        ("custom:category=none", "category", None),
        ("GCM:metric=Euclidean", "metric", "euclidean"),
        ("gcm:metric=1.5", "metric", 1.5),
        ("gcm:gamma=FREE", "gamma", cm.Free()),
        ("gcm:gamma=..5", "gamma", cm.Free(None, 5)),
        ("gcm:attention=.25,.75", "attention", (0.25, 0.75)),
        ("gcm:sensitivity_by_category=no", "sensitivity_by_category", False),
        ("alcove:attention_rule=free", "attention_rule", "free"),
        ("atrium:rule_dimension=Hue", "rule_dimension", 1),
        ("unidimensional:category=b", "category", 1),
    ],
)
def test_text_setting_is_parsed_by_its_field(text, name, expected):
    assert getattr(create_model(text), name) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gmc", "no model gmc"),
        ("gcm:gama=1", "Did you mean gamma"),
        ("gcm:gamma=high", "GCM gamma must be a number"),
        ("gcm:metric=1,2", "metric must be 'cityblock' or 'euclidean' or a number"),
        ("gcm:sensitivity_by_category=maybe", "must be true or false"),
        ("rulex:rules=3", "RULEX rules must be a list"),
        ("custom:focus=shape", "focus must be one of size"),
    ],
)
def test_invalid_text_names_the_setting(text, message):
    with pytest.raises(cm.InputError, match=message):
        create_model(text)


def test_type_error_in_a_constructor_propagates():
    with pytest.raises(TypeError, match="a bug in the constructor"):
        create_model("faulty")


def test_repeated_names_are_numbered():
    assert [spec.name for spec in parse_model_specs([cm.GCM(), "guess", "gcm"])] == ["gcm 1", "guess", "gcm 2"]


def test_settings_in_a_name_take_precedence():
    specs = apply_settings(parse_model_specs("gcm:gamma=2,gcm,guess"), {"gamma": "3"})
    assert [spec.settings for spec in specs] == [{"gamma": "2"}, {"gamma": "3"}, {}]


@pytest.mark.usefixtures("install_plugins")
def test_broken_plugin_is_left_out_of_the_listing(caplog):
    assert set(cm.describe_models().model) == {*REGISTRY, "working"}
    assert "The model broken cannot be loaded (RuntimeError: import failed)." in caplog.messages


@pytest.mark.usefixtures("install_plugins")
def test_plugin_fits_saves_and_loads(trials, items, tmp_path):
    result = cm.fit("working,gcm", trials, by="participant", starts=1, quiet=True, **TRIALS)
    result.save(tmp_path / "fit.json")
    saved = cm.load(tmp_path)
    assert type(saved.observers[0][0].model).__name__ == "Working"
    assert saved.predict(items).predicted_A.equals(result.predict(items).predicted_A)
