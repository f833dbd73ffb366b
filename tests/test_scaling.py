import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr, zscore

import catmodels as cm
from tests.conftest import get_shared_path, parse_csv_output


@pytest.mark.parametrize(
    ("dimensions", "raw_stress", "stress"), [(2, 716.44, 0.2547), (3, 286.78, 0.1611), (8, 21.93, 0.0446)]
)
def test_rock_ratings_have_the_reference_stress(dimensions, raw_stress, stress):
    ratings = np.loadtxt(get_shared_path("external/rocks/mean_similarity_ratings_rocks30.txt"))[:, 1:]
    solution = cm.mds(ratings, kind="similarity", ceiling=9, dimensions=dimensions)
    assert (solution.raw_stress, solution.stress) == (
        pytest.approx(raw_stress, abs=0.01),
        pytest.approx(stress, abs=1e-4),
    )
    assert solution.axes == "arbitrary"
    if dimensions == 8:
        published = np.loadtxt(get_shared_path("external/rocks/rotated_mds_rocks30.txt"), skiprows=4)
        assert procrustes(published, solution.coordinates)[2] < 1e-4


@pytest.mark.parametrize("metric", ["cityblock", "euclidean"])
def test_points_are_recovered_from_exact_distances(rng, metric):
    points = rng.random((12, 2)) * 300
    table = cdist(points, points, metric)
    table[np.triu_indices(12)] = table[5, 2] = np.nan
    solution = cm.mds(table, kind="distance", metric=metric, starts=8)
    assert_allclose(pdist(solution.coordinates, metric), pdist(points, metric), atol=0.05)


@pytest.mark.parametrize(
    ("scale", "to_similarity"),
    [("ordinal", lambda distances: np.exp(-3 * distances)), ("interval", lambda distances: 4 - 2 * distances)],
)
def test_distances_are_recovered_from_a_monotonic_transformation(rng, scale, to_similarity):
    points = rng.random((15, 2))
    solution = cm.mds(to_similarity(cdist(points, points)), kind="similarity", scale=scale, starts=4)
    assert solution.stress < 1e-3
    assert spearmanr(pdist(solution.coordinates), pdist(points)).statistic > 0.999


def test_stimuli_with_equal_levels_have_equal_coordinates(rng, grid):
    spacing = np.array([[0, 0.7, 2.1, 2.6], [0, 0.4, 1.9, 2.6]])
    points = spacing[[0, 1], grid.probes.astype(int) - 1]
    noisy = np.abs(cdist(points, points, "cityblock") + rng.normal(0, 0.05, (16, 16)))
    solution = cm.mds(noisy, kind="distance", metric="cityblock", levels=grid.probes, starts=4)
    assert_allclose(solution.coordinates, points - points.mean(axis=0), atol=0.02)
    assert len(np.unique(solution.coordinates[:, 0])) == 4
    assert solution.axes == "levels"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("kind", {"kind": "ratings"}),
        ("ceiling", {"kind": "similarity"}),
        ("ceiling", {"kind": "similarity", "ceiling": 0.5}),
        ("matrix", {"matrix": np.ones((3, 4))}),
        ("matrix", {"matrix": -np.ones((3, 3))}),
        ("matrix", {"matrix": np.zeros((3, 3))}),
        ("dimensions", {"dimensions": 3}),
        ("levels", {"levels": [[1, 2]]}),
        ("target has 2 rows", {"target": [[1], [2]]}),
        ("target must have a row", {"target": [1, 2, 3]}),
        ("target must be finite", {"target": [[1], [2], [np.nan]]}),
        ("target column 1 is constant", {"target": [[1, 0.1], [2, 0.1], [3, 0.1]]}),
        ("target columns are linearly dependent", {"target": [[1, 3], [2, 5], [3, 7]]}),
        ("target has 2 columns", {"target": [[1, 0], [2, 1], [3, 0]], "dimensions": 1}),
        ("target cannot be combined", {"target": [[1], [2], [3]], "levels": [[1], [2], [3]]}),
    ],
)
def test_invalid_argument_is_named_in_the_error(name, arguments):
    with pytest.raises(cm.InputError, match=f"^{name}"):
        cm.mds(**{"matrix": np.ones((3, 3)), "kind": "distance", **arguments})


def simulate_distances(rng, points, metric, noise):
    """Return a distance matrix with normal error whose standard deviation is `noise` times the mean distance."""
    distances = pdist(points, metric)
    return squareform(np.abs(distances + rng.normal(0, noise * distances.mean(), len(distances))))


def compute_column_correlations(first, second):
    return np.corrcoef(first.T, second.T)[: first.shape[1], first.shape[1] :]


@pytest.fixture
def factorial_points():
    """A centered 2 x 3 x 2 x 2 design, whose columns are uncorrelated and in ascending order of variance."""
    return np.array(list(product([-0.5, 0.5], [-1, 0, 1], [-1.5, 1.5], [-2, 2])))


def test_target_recovers_the_axes_and_the_remainder_are_principal_axes(factorial_points):
    target = factorial_points[:, :2] * [1000, -0.001] + 7
    matrix = cdist(factorial_points, factorial_points)
    solution = cm.mds(matrix, kind="distance", dimensions=4, target=target, starts=1)
    assert solution.axes == "target"
    assert_allclose(solution.coordinates, factorial_points[:, [0, 1, 3, 2]] * [1, -1, 1, 1], atol=1e-6)
    assert_allclose(solution.target_correlations, [1, 1])


def test_target_preserves_distances_and_its_units_have_no_effect(rng):
    points = rng.random((15, 3))
    matrix = simulate_distances(rng, points, "euclidean", 0.1)
    target = points + rng.normal(0, 0.2, points.shape)
    unrotated = cm.mds(matrix, kind="distance", dimensions=3, starts=2)
    rotated, rescaled = (
        cm.mds(matrix, kind="distance", target=columns, starts=2) for columns in (target, target * [1e-200, 1, 1e50])
    )
    assert_allclose(pdist(rotated.coordinates), pdist(unrotated.coordinates))
    assert rotated.stress == unrotated.stress
    assert_allclose(rescaled.coordinates, rotated.coordinates, atol=1e-10)
    assert_allclose(rotated.target_correlations, compute_column_correlations(rotated.coordinates, target).diagonal())
    expected = unrotated.coordinates @ orthogonal_procrustes(unrotated.coordinates, zscore(target))[0]
    assert_allclose(rotated.coordinates, expected, atol=1e-10)


@pytest.mark.parametrize("columns", [[0, 1], [1, 0], [0], [1]])
def test_cityblock_solution_is_only_permuted_and_reflected(rng, columns):
    points = rng.random((12, 2))
    options = {"kind": "distance", "metric": "cityblock", "dimensions": 2, "starts": 8}
    matrix = cdist(points, points, "cityblock")
    target = -(points @ [[1, 0.3], [-0.3, 1]])[:, columns]
    solution = cm.mds(matrix, target=target, **options)
    assert solution.axes == "cityblock"
    assert_allclose(solution.coordinates[:, : len(columns)], (points.mean(axis=0) - points)[:, columns], atol=1e-3)
    assert_allclose(pdist(solution.coordinates, "cityblock"), pdist(points, "cityblock"), atol=1e-3)


@pytest.mark.parametrize("scale", ["ratio", "interval", "ordinal"])
@pytest.mark.parametrize(("stimulus_count", "dimensions"), [(20, 2), (30, 3), (40, 4), (70, 2)])
def test_cityblock_data_orient_a_euclidean_solution(rng, monkeypatch, stimulus_count, dimensions, scale):
    points = rng.random((stimulus_count, dimensions))
    matrix = simulate_distances(rng, points, "cityblock", 0.05)
    options = {"kind": "distance", "dimensions": dimensions, "scale": scale, "starts": 2}
    solution = cm.mds(matrix, **options)
    assert solution.axes == "cityblock"
    assert np.abs(compute_column_correlations(solution.coordinates, points)).max(axis=0).min() > 0.95
    monkeypatch.setattr("catmodels.scaling.MAX_ERROR_RATIO", 0)
    unrotated = cm.mds(matrix, **options)
    assert (unrotated.axes, unrotated.stress) == ("arbitrary", solution.stress)
    assert_allclose(pdist(solution.coordinates), pdist(unrotated.coordinates))


@pytest.mark.parametrize("scale", ["ratio", "interval", "ordinal"])
@pytest.mark.parametrize(("dimensions", "noise"), [(2, 0), (2, 0.3), (3, 0.05), (4, 0.15)])
def test_euclidean_data_keep_exact_principal_axes(rng, dimensions, noise, scale):
    matrix = simulate_distances(rng, rng.random((16, dimensions)), "euclidean", noise)
    solution = cm.mds(matrix, kind="distance", dimensions=dimensions, scale=scale, starts=2)
    assert (solution.axes, solution.target_correlations) == ("arbitrary", None)
    assert_allclose(solution.coordinates.mean(axis=0), 0, atol=1e-12)
    covariance = np.cov(solution.coordinates.T)
    assert_allclose(covariance, np.diag(np.sort(covariance.diagonal())[::-1]), atol=1e-12)


@pytest.mark.parametrize(("dimensions", "true_dimensions", "noise"), [(8, 8, 0.15), (6, 12, 0.3), (4, 12, 0.05)])
def test_cityblock_overfitting_does_not_orient_euclidean_data(rng, dimensions, true_dimensions, noise):
    matrix = simulate_distances(rng, rng.random((30, true_dimensions)), "euclidean", noise)
    assert cm.mds(matrix, kind="distance", dimensions=dimensions, starts=2).axes == "arbitrary"


def test_default_coordinates_preserve_selective_attention(rng, items):
    points = items[["x", "y"]].to_numpy(float)
    training = items.dropna()
    similarity = np.exp(-np.abs(points[:, None] - points[training.index]) @ [1.8, 0.2])
    b_count = np.round(1000 * similarity @ (training.label == "B").to_numpy() / similarity.sum(axis=1))
    table = items.assign(a=1000 - b_count, b=b_count)
    table[["x", "y"]] = cm.mds(simulate_distances(rng, points, "cityblock", 0.05), kind="distance").coordinates
    fit = cm.fit("gcm:gamma=1", table, dims=["x", "y"], category="label", counts={"A": "a", "B": "b"}, quiet=True)
    assert fit.table.loc[0, ["attention_x", "attention_y"]].max() == pytest.approx(0.9, abs=0.07)


@pytest.fixture
def target_table(tmp_path, factorial_points):
    """Write the distances between named stimuli to matrix.csv, and return a table of their coordinates."""
    names = [f"s{index}" for index in range(len(factorial_points))]
    pd.DataFrame(cdist(factorial_points, factorial_points), names, names).to_csv(tmp_path / "matrix.csv")
    return pd.DataFrame(factorial_points, columns=["Size", "angle", "hue", "width"]).assign(item=names)


@pytest.mark.parametrize("join", ["", "--on item"])
def test_command_rotates_to_a_target_file(cli, target_table, join):
    shuffled = pd.concat([target_table.sample(frac=1, random_state=0), pd.DataFrame({"item": ["unused"]})])
    (shuffled if join else target_table).to_csv("target.csv", index=False)
    line = f"mds matrix.csv --distances --starts 1 --format csv --target target.csv --target-dims angle,size {join}"
    output = cli(f"{line} --dimensions 4")
    assert list(parse_csv_output(output)) == ["stimulus", "angle", "Size", "dim3", "dim4"]
    assert_allclose(parse_csv_output(output)[["angle", "Size"]], target_table[["angle", "Size"]], atol=1e-6)
    assert "Axes: target." in output[1]
    assert "angle 1.000, Size 1.000" in output[1]
    assert "dim3, dim4 is arbitrary" in output[1]
    assert list(parse_csv_output(cli(f"{line} --target-dims hue"))) == ["stimulus", "angle", "Size", "hue"]


@pytest.mark.parametrize(
    ("metric", "options", "expected"),
    [
        ("euclidean", "", "Axes: arbitrary.*will refuse.*--target or --metric cityblock"),
        ("euclidean", "--dimensions 1", "Axes: cityblock. In one dimension"),
        ("cityblock", "", "Axes: cityblock. City-block distances fit clearly better"),
        ("cityblock", "--metric cityblock", "Axes: cityblock. The city-block metric determines"),
    ],
)
def test_command_reports_the_axes(cli, grid, metric, options, expected):
    np.savetxt("matrix.csv", cdist(grid.probes, grid.probes, metric), "%.6f", ",")
    assert re.search(expected, cli(f"mds matrix.csv --distances --starts 2 {options}")[1])


@pytest.mark.parametrize(
    ("modify", "options", "expected"),
    [
        (lambda table: table.drop(3), "--on item", "no row for the stimuli s3"),
        (lambda table: table[::-1], "", "in another order than the matrix; add --on item"),
        (lambda table: table.drop(3), "", "has 23 rows, but the matrix has 24 stimuli"),
        (lambda table: pd.concat([table, table[3:4]]), "--on item", "more than one row for the stimuli s3"),
        (lambda table: table.assign(hue=table.hue.drop(3)), "", "row 5, column hue: the value is missing"),
        (lambda table: table.assign(hue=table.item), "", "row 2, column hue: s0 is not a number"),
        (lambda table: table.assign(hue="1,234"), "", "row 2, column hue: 1,234 could be a decimal"),
        (lambda table: table.assign(hue=2), "", "column hue is 2 for every stimulus"),
        (lambda table: table.assign(hue=table.angle * 2), "", "linearly dependent"),
        (lambda table: table.assign(stimulus=table.width), "--target-dims stimulus", "another output column"),
        (lambda table: table, "--on name", "has no column name"),
        (lambda table: table, "--target-dims HUE", "the column hue more than once"),
        (lambda table: table, "--dimensions 1", "target has 2 columns, but dimensions is only 1"),
        (lambda table: table, "--out target.csv", "is an input"),
    ],
)
def test_command_rejects_an_invalid_target(cli, target_table, modify, options, expected):
    modify(target_table).to_csv("target.csv", index=False)
    line = f"mds matrix.csv --distances --starts 1 --target target.csv --target-dims angle,hue {options}"
    assert expected in cli(line, status=2)[1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--target a.csv", "needs --target-dims"), ("--target-dims x", "not given"), ("--on item", "not given")],
)
def test_target_options_require_each_other(cli, options, expected):
    assert expected in cli(f"mds matrix.csv --distances {options}", status=2)[1]
