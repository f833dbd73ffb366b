"""What `fit` and its relatives do with bad arguments, models that fail, and bugs in a user's model."""

import inspect
import logging
from dataclasses import dataclass, make_dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from tests.conftest import TRIALS

COUNTS = {"dims": "x", "category": "label", "counts": {"A": "a", "B": "b"}}
TABLE = pd.DataFrame({"x": [0, 1], "label": ["A", "B"], "a": [30, 10], "b": [10, 30]})


def predict_constant(design, rates):
    """Return the batch in which the first response has the probabilities `rates` on every event."""
    probabilities = np.stack([rates, 1 - rates], axis=1)
    return cm.Population.alike(np.repeat(probabilities[:, None, None], design.event_count, axis=2))


@dataclass(frozen=True, kw_only=True)
class BrokenModel(cm.Model):
    rate: cm.Setting = cm.parameter("p", "the probability of the first response", cm.PROBABILITY)

    def on(self, design):
        def run_with_shape_bug(values):
            return np.ones(2) + np.ones(3)

        return cm.Predictor(self, design, run_with_shape_bug)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cm.fit(["guess", BrokenModel()], TABLE, **COUNTS),
        lambda: cm.fit(["guess", BrokenModel()], TABLE, share="rate", **COUNTS),
        lambda: cm.search_design(["gcm", BrokenModel()], TABLE, dims="x", training=2, transfer=0, steps=2),
    ],
    ids=["fit", "shared fit", "search_design"],
)
def test_numpy_error_in_a_model_keeps_its_traceback(call):
    with pytest.raises(ValueError, match="could not be broadcast") as caught:
        call()
    assert type(caught.value) is ValueError
    assert caught.traceback[-1].name == "run_with_shape_bug"


@dataclass(frozen=True, kw_only=True)
class UndefinedTimeModel(cm.Model):
    """Its time for the second event overflows when squared, so a data set with that time has no finite loss."""

    capabilities = cm.ModelCapabilities(predicts_response_times=True)
    time: cm.Setting = cm.parameter("t", "the response time", cm.Range(0.1, 10, (0.5, 2)))

    def on(self, design):
        def run(values):
            population = predict_constant(design, np.full(len(values["time"]), 0.5))
            times = values["time"][:, None, None] * [1, 0, 1] + [0, 1e200, 0]
            return cm.Population(population.weights, population.type_probabilities, times)

        return cm.Predictor(self, design, run)


TIMES = np.array([[1.0, np.nan, 1.2], [1.0, 1.1, 1.2], [2.0, np.nan, 2.4]])


def test_dataset_without_finite_loss_fails_alone_in_estimate_batch():
    design = cm.Design([[0], [1], [2]], [[0], [1]], [0, 1])
    fits = cm.estimate_batch(UndefinedTimeModel(), design, cm.TimeLikelihood(TIMES))
    assert_array_equal(fits.is_fitted, [True, False, True])
    assert_array_equal(fits.converged, [True, False, True])
    assert_allclose(fits.values["time"], [1.1, np.nan, 2.2], rtol=1e-4)
    assert fits[2].parameters["time"] == fits.values["time"][2]
    with pytest.raises(cm.FitError, match="UndefinedTimeModel gave no finite loss"):
        fits[1]
    with pytest.raises(cm.FitError, match="UndefinedTimeModel gave no finite loss"):
        cm.estimate_batch(UndefinedTimeModel(), design, cm.TimeLikelihood(TIMES[[1]]))


def test_group_without_finite_loss_fails_alone_in_fit():
    items = pd.DataFrame({"x": [0, 1, 2], "label": ["A", "B", None], "a": 5, "b": 5})
    table = pd.concat(items.assign(condition=index, rt=times) for index, times in enumerate(TIMES))
    result = cm.intervals(cm.fit(UndefinedTimeModel(), table, by="condition", rt="rt", **COUNTS))
    assert result.table.problem.str.contains("no finite loss").tolist() == [False, True, False]
    assert_allclose(result.table.time, [1.1, np.nan, 2.2], rtol=1e-4)
    assert result.table.time_low.notna().tolist() == [True, False, True]


def create_constant_model(parameter_name):
    def bind_design(self, design):
        return cm.Predictor(self, design, lambda values: predict_constant(design, values[parameter_name]))

    field = (parameter_name, cm.Setting, cm.parameter("p", "the probability of the first response", cm.PROBABILITY))
    namespace = {"on": bind_design}
    return make_dataclass("Constant", [field], bases=(cm.Model,), namespace=namespace, frozen=True, kw_only=True)()


@pytest.mark.parametrize(
    "name", ["k", "n", "model", "nll", "best", "sse", "problem", "trade_off", "category", "dimension"]
)
def test_parameter_name_does_not_overwrite_a_column(name):
    table = pd.concat(TABLE.assign(condition=count, a=[count, 10]) for count in (20, 30, 40))
    expected, actual = (
        cm.pool(cm.intervals(cm.fit([create_constant_model(each), "gcm:gamma=1"], table, by="condition", **COUNTS)))[0]
        for each in ("rate", name)
    )
    column = name if name in ("category", "dimension") else f"{name}_parameter"
    renamed = expected.table.rename(columns=lambda each: column + each[4:] if each.startswith("rate") else each)
    assert f"{column}_low" in renamed
    pd.testing.assert_frame_equal(actual.table, renamed)


def test_index_parameter_is_reported_by_name_whatever_it_is_called():
    @dataclass(frozen=True, kw_only=True)
    class Preference(cm.Model):
        favorite: cm.Setting = cm.parameter(
            "", "the preferred category", cm.Range(-0.49, 1.49, (0, 1), "choice"), is_discrete=True, selects="category"
        )

        def on(self, design):
            return cm.Predictor(self, design, lambda values: predict_constant(design, 0.8 - 0.6 * values["favorite"]))

    assert cm.fit(Preference(), TABLE.assign(a=1), **COUNTS).table.favorite.tolist() == ["B"]


def test_one_model_name_determines_the_pair():
    table = pd.DataFrame({"x": [0, 1, 0.3], "label": ["A", "B", None], "a": [30, 10, 28], "b": [10, 30, 12]})
    result = cm.fit("gcm,gcm:gamma=1", table, **COUNTS)
    for names in ({"null": "gcm:gamma=1"}, {"full": "gcm"}, {}):
        assert cm.likelihood_ratio(result, **names).loc[0, ["null", "full"]].tolist() == ["gcm:gamma=1", "gcm"]
    for names in ({"first": "gcm:gamma=1"}, {"second": "gcm"}):
        summary, _ = cm.cross_fit(result, resamples=20, **names)
        assert summary.loc[0, ["first", "second"]].tolist() == ["gcm:gamma=1", "gcm"]
    with pytest.raises(cm.InputError, match="gcm is not nested in gcm:gamma=1"):
        cm.likelihood_ratio(result, full="gcm:gamma=1")
    with pytest.raises(cm.InputError, match="no fitted model alcove"):
        cm.cross_fit(result, first="alcove")


@pytest.mark.parametrize(
    "analyze", [cm.intervals, cm.pool, cm.likelihood_ratio, cm.cross_fit, cm.cross_validate, cm.model_frequencies]
)
def test_inference_rejects_a_saved_fit(analyze, tmp_path):
    cm.fit("gcm:gamma=1,guess", TABLE, **COUNTS).save(tmp_path / "fit.json")
    with pytest.raises(cm.InputError, match="is a saved fit, which holds no responses"):
        analyze(cm.load(tmp_path / "fit.json"))


CALLS = {
    "fit": lambda table, **options: cm.fit("gcm:gamma=1", table, **COUNTS, **options),
    "recover": lambda table, **options: cm.recover(
        "gcm:gamma=1", table, dims="x", category="label", datasets=2, repeats=4, **options
    ),
    "search_design": lambda table, **options: cm.search_design(
        "gcm,prototype", table, dims="x", training=2, transfer=0, steps=1, **options
    ),
}


@pytest.mark.parametrize("quiet", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_quiet_suppresses_all_logging(name, quiet, caplog):
    table_with_totals = pd.concat([TABLE, pd.DataFrame({"x": ["total"], "a": 40, "b": 40})])
    with caplog.at_level(logging.DEBUG, "catmodels"):
        CALLS[name](table_with_totals, quiet=quiet)
    assert bool(caplog.records) != quiet


@pytest.mark.parametrize("name", CALLS)
def test_keywords_are_in_the_signature_and_a_misspelled_one_is_a_type_error(name):
    parameters = inspect.signature(getattr(cm, name)).parameters
    assert {"dims", "blocks", "where", "seed"} <= parameters.keys()
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values())
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'memroy'"):
        CALLS[name](TABLE, memroy="final")


def test_errors_name_python_keywords(trials):
    with pytest.raises(cm.InputError, match="with response=, counts="):
        cm.fit("gcm", TABLE, dims="x", category="label")
    with pytest.raises(cm.InputError, match='leave out objective="sse"'):
        cm.intervals(cm.fit("guess", trials, objective="sse", **TRIALS))
