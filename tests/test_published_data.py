"""Public files, as their authors saved them, against independently computed reference values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import procrustes

import catmodels as cm
from tests.conftest import PUBLISHED_CONVENTION, get_shared_path, parse_csv_output


def test_nosofsky_1986_aic_matches_the_reference(cli):
    directory = get_shared_path("external/nosofsky1986")
    table = parse_csv_output(
        cli(
            f"fit gcm {directory}/counts.csv --stimuli {directory}/mds.csv --on observer,stimulus --dims angle,size "
            "--category trained_as --counts A=n_A,B=n_B --by structure,observer --set gamma=1 --free bias "
            f"--set metric=euclidean --set gradient=gaussian {PUBLISHED_CONVENTION} --format csv"
        )
    )
    cells = pd.read_csv(directory / "counts.csv").groupby(["structure", "observer"])[["n_A", "n_B"]]
    aic = table.aic - 2 * cells.apply(cm.compute_log_multinomial_constant).to_numpy()
    assert_allclose(aic, [178.16, 267.01, 131.96, 130.32, 70.40, 102.61, 247.72, 231.33], atol=0.01)


def test_devraj_2024_fits_are_no_worse_than_the_reference(cli):
    directory = get_shared_path("external/devraj2024")
    table = parse_csv_output(
        cli(
            f"fit gcm:gamma=1,gcm,prototype {directory}/trials.csv --dims d1,d2,d3,d4,d5,d6 --category category "
            f"--response response --by participant {PUBLISHED_CONVENTION} --format csv"
        )
    )
    actual = table.nll.to_numpy().reshape(60, 3)
    expected = pd.read_csv(directory / "reference_fits.csv")[["gcm_nll", "gcm_gamma_nll", "prototype_nll"]].to_numpy()
    assert (actual <= expected + 2e-3).all()
    assert_allclose(actual.mean(axis=0), [310.299, 306.219, 314.176], atol=2e-3)


def test_conaway_and_kurtz_raw_files_give_the_reference_fits(cli):
    files = " ".join(map(str, get_shared_path("external/conaway_kurtz2017").glob("klab*.csv")))
    table = parse_csv_output(
        cli(
            f"fit gcm {files} --columns group,id,phase,block,trial,image,item,x,y,category,response,rt,accuracy "
            "--dims x,y --category category --response response --where phase=generalization --by id --set gamma=1 "
            f"--bounds sensitivity=0..20 {PUBLISHED_CONVENTION} --format csv"
        )
    ).set_index("id")
    assert_allclose(table.nll, [14.899, 32.676, np.nan, 28.058, 15.990, 32.093], atol=1e-3)
    assert_allclose(table.sensitivity.dropna(), [5.465, 20, 0.880, 1.726, 0.580], atol=2e-3)
    assert table.at_bound.dropna().to_dict() == {2260: "sensitivity"}


def test_conaway_and_kurtz_export_gives_the_reference_fits(cli):
    table = parse_csv_output(
        cli(
            f"fit gcm {get_shared_path('external/conaway_kurtz2017/e1.csv')} --dims F1,F2 "
            "--category response --response response "
            "--train-where phase=training --where phase=generalization --by condition --set gamma=1 "
            f"{PUBLISHED_CONVENTION} --format csv"
        )
    )
    assert_allclose(
        table[["nll", "sensitivity", "attention_F1"]], [[853.461, 1.183, 0.658], [723.133, 1.078, 0.487]], atol=1e-3
    )


@pytest.mark.parametrize(("first", "last"), [(200, 299), (0, 299), (600, 699)])
def test_crossley_decision_bounds_match_the_reference(cli, first, last):
    directory = get_shared_path("external/crossley")
    models = "guess:bias=1,guess,unidimensional:dimension=x,unidimensional:dimension=y,linear,quadratic"
    files = " ".join(map(str, directory.glob("sub_*.csv")))
    table = parse_csv_output(
        cli(
            f"fit {models} {files} --dims x,y --category cat --response resp "
            f"--where trial={first}..{last} --by subject {PUBLISHED_CONVENTION} --format csv"
        )
    )
    expected = pd.read_csv(directory / "reference_fits.csv").query("first_trial == @first")
    assert_allclose(table.nll.to_numpy().reshape(6, 6), expected.filter(like="nll_"), atol=1e-3)
    assert table.n[::6].tolist() == expected.n.tolist()


def test_rock_scaling_matches_the_published_coordinates(cli):
    directory = get_shared_path("external/rocks")
    output = cli(
        f"mds {directory}/mean_similarity_ratings_rocks30.txt --similarities --ceiling 9 --dimensions 8 --format csv"
    )
    assert "Stress-1 0.0446, raw stress 21.93" in output[1]
    published = np.loadtxt(directory / "rotated_mds_rocks30.txt", skiprows=2)
    assert procrustes(published, parse_csv_output(output).filter(like="dim"))[2] < 1e-4


def test_shin_and_nosofsky_recognition_matches_the_published_predictions():
    directory = get_shared_path("external/shin_nosofsky1992")
    table = cm.read_table(sorted(directory.glob("*1992_cat?.csv")))
    table[["old", "expected"]] = cm.read_table(sorted(directory.glob("*responses*.csv")))[["Observed", "Predicted"]]
    table["list"] = table.Exemplar.str.extract("^(O)")
    dims = [f"Dimension {number}" for number in range(1, 7)]
    options = {"dims": dims, "category": "list", "proportion": {"old": "old"}, "n": 150, "memory": "final"}
    fit = cm.fit("recognition:metric=euclidean:lapse=0", table, **options)
    assert_allclose(
        fit.table.loc[0, ["nll", "sensitivity", "criterion"]].astype(float), [2309.703, 4.903, 0.280], atol=2e-3
    )
    assert_allclose(fit.predictions.predicted_old, table.expected, atol=1.5e-3)


def test_alcove_sse_on_the_six_types_matches_the_reference(cli):
    directory = get_shared_path("external/nosofsky1994")
    table = parse_csv_output(
        cli(
            f"fit alcove:sensitivity=5.8219:phi=1.9539:attention_rate=.9856:learning_rate=.0754 "
            f"{directory}/learning_curves.csv "
            f"--design {directory}/structures.csv --dims d1,d2,d3 --category category --error error "
            f"--n 640 --frequency 2 --by type --objective sse {PUBLISHED_CONVENTION} --format csv"
        )
    )
    assert 0.138 < table.sse.sum() < 0.147


@pytest.mark.parametrize(
    ("prefix", "sensitivity", "gamma", "nll"), [("mds", 0.3561, 4.149, 4218.33), ("cnn", 0.4438, 2.185, 5666.84)]
)
def test_sanders_and_nosofsky_fits_match_the_reference(cli, prefix, sensitivity, gamma, nll):
    path = get_shared_path("external/sanders_nosofsky2018/counts.csv")
    dims = ",".join(f"{prefix}{number}" for number in range(1, 9))
    counts = ",".join(f"{category}=n_{category}" for category in range(1, 11))
    table = parse_csv_output(
        cli(
            f"fit gcm:metric=euclidean:attention=1 {path} --dims {dims} --category trained_as --counts {counts} "
            f"--participant condition {PUBLISHED_CONVENTION} --format csv"
        )
    )
    constant = cm.compute_log_multinomial_constant(pd.read_csv(path).filter(regex="^n_"))
    assert constant == pytest.approx(9339.678, abs=1e-3)
    assert table.loc[0, ["n", "k"]].tolist() == [20_000, 2]
    assert table.nll[0] - constant == pytest.approx(nll, abs=0.01)
    assert table.sensitivity[0] == pytest.approx(sensitivity, abs=1e-4)
    assert table.gamma[0] == pytest.approx(gamma, abs=1e-3)


def test_nosofsky_and_palmeri_1997_response_times_match_the_reference(cli):
    path = get_shared_path("external/nosofsky_palmeri1997/exp1_participant3.csv")
    frequency = 1 / np.mean(1 / np.arange(30, 150))  # gives the mean time over blocks 31 to 150
    table = parse_csv_output(
        cli(
            f"predict ebrw:sensitivity=2.196:threshold=5:step_time=.242:time_scale=125.07:residual=491.07 {path} "
            "--set attention=.716,.284 --set metric=euclidean --dims saturation,brightness --category category "
            f"--frequency {frequency} {PUBLISHED_CONVENTION} --format csv"
        )
    )
    expected_times = [765.0, 739.8, 988.3, 706.5, 837.3, 755.4, 692.2, 827.9, 788.0, 685.0, 710.8, 1009.2]
    expected_accuracies = [0.9985, 0.9993, 0.9455, 0.9999, 0.9913, 0.9987, 1, 0.9925, 0.9968, 1, 0.9999, 0.9349]
    accuracies = table.predicted_1.where(pd.read_csv(path).category == 1, table.predicted_2)
    assert_allclose(table.predicted_rt, expected_times, atol=0.05)
    assert_allclose(accuracies, expected_accuracies, atol=5e-5)
