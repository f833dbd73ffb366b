import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import catmodels as cm
from catmodels.design import find_distinct_rows

POINTS = np.array([[0.0, 1.0], [1.0, 3.0], [2.0, 0.5], [0.5, 2.0]])
LABELS = [0, 1, 1, 0]
GCM = cm.GCM(sensitivity=2, gamma=1, attention=[0.6, 0.4])
ALCOVE = cm.ALCOVE(sensitivity=2, phi=2, learning_rate=0.3, attention_rate=0.2)
COPY_FUNCTIONS = {"pickle": lambda value: pickle.loads(pickle.dumps(value)), "copy": copy.copy, "deep": copy.deepcopy}


@pytest.mark.parametrize("name", ["exemplars", "categories", "frequencies", "members", "offsets", "history"])
def test_probes_have_no_memory_attributes(name):
    probes = cm.Probes(POINTS)
    assert not hasattr(probes, name)
    with pytest.raises(cm.InputError, match="needs exemplars"):
        getattr(probes, name)


@pytest.mark.parametrize("model", [GCM, cm.Prototype(sensitivity=2, attention=[0.6, 0.4])])
def test_model_with_memory_rejects_probes(model):
    with pytest.raises(cm.InputError, match="needs exemplars"):
        model.on(cm.Probes(POINTS)).predict()


@pytest.mark.parametrize("copy_function", COPY_FUNCTIONS.values(), ids=COPY_FUNCTIONS)
@pytest.mark.parametrize(
    ("model", "design"),
    [
        (GCM, cm.Design(POINTS, POINTS, LABELS, [1, 2, 3, 4], withheld=[0, 1, -1, 3], dimension_names="xy")),
        (GCM, cm.Design(POINTS, POINTS, LABELS, category_names={"left": 0, "right": 1}.keys())),
        (GCM, cm.TrialSequences(POINTS, [0, 1, 1, -1], [0, 1, 3, 2, 0], first_trial=1)),
        (cm.LinearBound(coefficients=[0.6, 0.8], offset=1, noise=1), cm.Probes(POINTS, category_names="XY")),
        (ALCOVE, cm.Training(POINTS, LABELS, [cm.Blocks(2), cm.Trials([0, 2]), cm.Transfer()], learners=5, seed=3)),
    ],
)
def test_copied_design_gives_the_same_predictions(copy_function, model, design):
    expected = model.on(design).predict().type_probabilities
    copied = copy_function(design)
    assert type(copied) is type(design)
    assert (copied.dimension_names, copied.category_names) == (design.dimension_names, design.category_names)
    assert_array_equal(model.on(copied).predict().type_probabilities, expected)


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize(("probe_count", "batch_size"), [(5, 1), (5, 40), (200, 2)])
def test_withheld_exemplars_are_excluded_from_the_sums(rng, probe_count, batch_size, is_grouped):
    probes, exemplars = rng.random((probe_count, 2)), rng.random((60, 2))
    categories = np.arange(60) % 3
    frequencies = rng.uniform(0.5, 3, 60)
    withheld = np.append(-1, rng.integers(0, 60, probe_count - 1))
    groups = np.arange(60) // 4 if is_grouped else np.arange(60)
    sensitivities = rng.uniform(1, 9, batch_size)

    distances = np.abs(probes[:, None] - exemplars) @ [0.6, 0.4]
    is_withheld = (groups == groups[withheld, None]) & (withheld[:, None] >= 0)
    similarities = np.exp(-sensitivities[:, None, None] * distances) * frequencies * ~is_withheld
    sums = similarities @ np.eye(3)[categories]

    options = {"withheld": withheld, "exemplar_groups": groups if is_grouped else None}
    design = cm.Design(probes, exemplars, categories, frequencies, **options)
    for equivalent_design in (design, design.with_history(frequencies)):
        actual = GCM.on(equivalent_design).predict(sensitivity=sensitivities).probabilities
        assert_allclose(actual, sums / sums.sum(axis=2, keepdims=True), rtol=1e-12)


def test_only_exemplar_of_a_category_is_not_withheld():
    withheld = np.array([0, 1, 2])
    assert_array_equal(cm.Design(POINTS[:3], POINTS[:3], [0, 1, 1], withheld=withheld).withheld, [-1, 1, 2])
    assert_array_equal(withheld, [0, 1, 2])


@pytest.mark.parametrize("category_count", [2, 256, 257, 70_000])
def test_members_are_the_shown_exemplars_in_stable_category_order(rng, category_count):
    categories = np.append(rng.integers(0, category_count, 500), rng.permutation(category_count))
    frequencies = np.append(rng.integers(0, 2, 500), np.ones(category_count))
    design = cm.Design([[0]], np.zeros((len(categories), 1)), categories, frequencies)
    assert design.members.tolist() == sorted(np.flatnonzero(frequencies), key=categories.__getitem__)
    assert_array_equal(np.repeat(np.arange(category_count), np.diff(design.offsets)), categories[design.members])


@pytest.mark.parametrize("probe_count", [0, 1, 1024, 1025, 3001])
@pytest.mark.parametrize("dimension_count", [1, 3, 200, 300])
def test_extent_covers_probes_and_exemplars(rng, probe_count, dimension_count):
    points = rng.normal(size=(probe_count + 2, dimension_count))
    points[-1, 0] = 9
    design = cm.Design(points[2:], points[:2], [0, 1])
    assert_array_equal(design.extent, (points.min(axis=0), points.max(axis=0)))


def test_distinct_rows_match_numpy_and_ignore_the_sign_of_zero(rng):
    points = rng.choice([-1, -0.0, 0.0, 2], (200, 3))
    assert_array_equal(find_distinct_rows(points), np.unique(points + 0.0, axis=0, return_index=True)[1])


@pytest.mark.parametrize(
    ("message", "create_design"),
    [
        ("withheld holds 4, which names no exemplar", lambda: cm.Design(POINTS, POINTS, LABELS, withheld=[4] * 4)),
        ("withheld holds -2", lambda: cm.Design(POINTS, POINTS, LABELS, withheld=[-2] * 4)),
        ("withheld has 1 values, but needs 4", lambda: cm.Design(POINTS, POINTS, LABELS, withheld=[0])),
        ("withheld must be a number", lambda: cm.Design(POINTS, POINTS, LABELS, withheld=list("abcd"))),
        ("dimension_names must be a sequence", lambda: cm.Design(POINTS, POINTS, LABELS, dimension_names=2)),
        ("category_names is empty", lambda: cm.Probes(POINTS, category_names=[])),
        ("labels must be finite", lambda: cm.TrialSequences(POINTS, [0, 1, 1, None], [0])),
        ("labels holds -2", lambda: cm.TrialSequences(POINTS, [0, 1, 1, -2], [0])),
        ("labels is -1 for every item", lambda: cm.TrialSequences(POINTS, [-1] * 4, [0])),
        ("orders has no sequences", lambda: cm.TrialSequences(POINTS, LABELS, np.zeros((0, 3)))),
        ("categories must be a number", lambda: cm.Training(POINTS, [0, 1, [1], 0], [cm.Blocks(1)])),
        ("phases must be a sequence", lambda: cm.Training(POINTS, LABELS, cm.Blocks(1))),
    ],
)
def test_invalid_design_argument_is_named_in_the_error(message, create_design):
    with pytest.raises(cm.InputError, match=f"^{message}"):
        create_design()
