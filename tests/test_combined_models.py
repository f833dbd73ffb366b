"""The models that contain others as special cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import catmodels as cm
from catmodels.models import REGISTRY
from tests.conftest import POOLED_TRIALS, TRIALS, get_shared_path, parse_csv_output

SIMILARITY_SETTINGS = {"sensitivity": 2, "attention": [0.7, 0.3]}
RULEX_SETTINGS = {"weights": [4, 0, 2, 0, 1, 3, 0], "sensitivity": 1.5, "criterion": 0.2, "noise": 0.3}
HYBRID_SETTINGS = {**RULEX_SETTINGS, "exemplar_sensitivity": 2, "exemplar_attention": [0.7, 0.3], "gamma": 1.7}


@pytest.mark.parametrize(
    ("model", "nested_model"),
    [
        (cm.Hybrid(**HYBRID_SETTINGS, reliance=0), cm.RULEX(**RULEX_SETTINGS)),
        (cm.Hybrid(**HYBRID_SETTINGS, reliance=1), cm.GCM(**SIMILARITY_SETTINGS, gamma=1.7)),
        # Mixed divides the coordinates by their ranges, which are 3 on the grid.
        (
            cm.Mixed(**SIMILARITY_SETTINGS, reliance=1, guessing=0),
            cm.GCM(sensitivity=2 / 3, attention=[0.7, 0.3], gamma=1),
        ),
        (
            cm.Mixed(**SIMILARITY_SETTINGS, reliance=0, guessing=0.2),
            cm.AdditivePrototype(attention=[0.7, 0.3], guessing=0.2),
        ),
        (cm.AugmentedGCM(**SIMILARITY_SETTINGS, gamma=1.7, strength=0), cm.GCM(**SIMILARITY_SETTINGS, gamma=1.7)),
    ],
)
def test_special_case_equals_the_nested_model(grid, model, nested_model):
    actual = model.on(grid).predict().profiles(range(8), presentations=3)
    expected = nested_model.on(grid).predict().profiles(range(8), presentations=3)
    assert_allclose(actual, expected, atol=1e-13)


def test_inferred_exemplars_equal_exemplars_with_fractional_frequencies(grid):
    gcm = cm.GCM(**SIMILARITY_SETTINGS, gamma=1.7)
    transfer = grid.probes[[1, 3, 4, 6, 8, 11, 13, 14, 15]]
    weights = gcm.predict(transfer, grid.exemplars, grid.categories).probabilities
    memory = (
        np.vstack([grid.exemplars, transfer, transfer]),
        np.r_[grid.categories, [0] * 9, [1] * 9],
        np.r_[[1] * 7, 0.6 * weights.T.ravel()],
    )
    population = cm.AugmentedGCM(**SIMILARITY_SETTINGS, gamma=1.7, strength=0.6).on(grid).predict()
    assert_allclose(population.probabilities, gcm.predict(grid.probes, *memory).probabilities)


def test_fitted_model_keeps_its_inferred_exemplars_for_new_stimuli(trials, items):
    result = cm.fit("gcm-augmented:strength=2", trials, **POOLED_TRIALS)
    assert_allclose(result.predict(items[:3]).predicted_A, result.predict(items).predicted_A[:3])


def test_fit_is_no_worse_than_the_fits_of_nested_models(trials):
    nested_names = {
        "hybrid": ["rulex", "gcm"],
        "mixed": ["gcm:gamma=1", "prototype-additive"],
        "gcm-augmented": ["gcm"],
    }
    models = sorted({*nested_names, *(name for names in nested_names.values() for name in names)})
    table = cm.fit(models, trials, by="participant", starts=2, **TRIALS).table
    nll = table.pivot(index="participant", columns="model", values="nll")
    for model, names in nested_names.items():
        assert (nll[model] <= nll[names].min(axis=1) + 1e-4).all(), model


@pytest.mark.parametrize("name", [name for name in REGISTRY if name not in ("recognition", "guess")])
def test_choice_model_has_lower_bic_than_guessing_for_an_accurate_participant(cli, name):
    # Fewer starts and simulated learners than the defaults save time, and do not make the bound easier to meet, because
    # a simulated model's reported loss comes from other random numbers than its search used.
    output = cli(
        f"fit {name} {get_shared_path('external/devraj2024/trials.csv')} --dims d1,d2,d3,d4,d5,d6 --category category "
        "--response response --by participant --where participant=112 --starts 2 --learners 32 --format csv"
    )
    trial_count = 616
    assert parse_csv_output(output).bic.item() < 2 * trial_count * np.log(2)


def test_inferred_exemplars_with_another_dimension_count_are_rejected():
    design = cm.TrialSequences([[0, 0], [1, 1]], [0, 1], [[0, 1, 0]])
    with pytest.raises(cm.InputError, match="inferred has 3 values, but needs 2"):
        cm.AugmentedGCM(inferred=[[1, 2, 3]]).on(design)
