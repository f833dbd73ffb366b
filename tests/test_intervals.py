"""Intervals, checked against closed forms and simulated data."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import catmodels as cm
from calibration import equations
from catmodels._core import kernels
from catmodels.fitting import limit_search
from catmodels.fitting.interval_limits import compute_interval_limits
from tests.conftest import (
    POOLED_TRIALS,
    ROOT,
    STATIC_GCM,
    STATIC_ITEMS,
    STATIC_TRIALS,
    TRIAL_OPTIONS,
    TRIALS,
    parse_csv_output,
)

CRITICAL_DEVIANCE = 3.841
COUNTS = {"dims": ["x", "y"], "category": "label", "counts": {"A": "a", "B": "b"}}
FEATURES = {"dims": ["d1", "d2", "d3", "d4"], "category": "category"}


def compute_coverage(table, name, value):
    return ((table[f"{name}_low"] <= value) & (value <= table[f"{name}_high"])).mean()


def predict_items(items, scales, gamma=1):
    """Return the GCM's probability of B for each row of `scales`, which are sensitivity times attention."""
    points, is_exemplar = items[["x", "y"]].to_numpy(float), items.label.notna().to_numpy()
    similarities = np.exp(-np.einsum("ijm,pm->pij", np.abs(points[:, None] - points[is_exemplar]), scales))
    is_b = (items.label[is_exemplar] == "B").to_numpy()
    return special.expit(gamma * np.log((similarities @ is_b) / (similarities @ ~is_b)))


def tabulate_counts(items, b_counts, total):
    """Return a table of counts with a participant for each row of `b_counts`."""
    table = items.iloc[np.tile(np.arange(len(items)), len(b_counts))].reset_index(drop=True)
    participants = np.arange(len(b_counts)).repeat(len(items))
    return table.assign(participant=participants, a=total - b_counts.ravel(), b=b_counts.ravel())


@pytest.mark.parametrize("method", ["fisher", "profile", "bootstrap"])
def test_intervals_have_nominal_coverage(large_sample, method):
    table = cm.intervals(
        cm.fit(STATIC_GCM, large_sample, by="participant", **STATIC_TRIALS), method, resamples=400
    ).table
    for name, value in (("sensitivity", 2), ("attention_x", 0.65)):
        assert 0.92 <= compute_coverage(table, name, value) <= 0.98


def test_binomial_intervals_match_their_closed_forms():
    result = cm.fit(
        "guess:bias=free", pd.DataFrame({"x": [0], "a": [30], "b": [70]}), dims="x", counts={"A": "a", "B": "b"}
    )
    assert cm.intervals(result, "fisher").table.bias_A_se[0] == pytest.approx(np.sqrt(0.21 / 100), rel=1e-4)
    limits = cm.intervals(result, "profile").table.loc[0, ["bias_A_low", "bias_A_high"]].astype(float)
    assert_allclose(
        2 * (stats.binom.logpmf(30, 100, 0.3) - stats.binom.logpmf(30, 100, limits)), CRITICAL_DEVIANCE, atol=0.002
    )
    limits = cm.intervals(result, "bootstrap", resamples=5000).table.loc[0, ["bias_A_low", "bias_A_high"]].astype(float)
    assert_allclose(limits, stats.binom.ppf([0.025, 0.975], 100, 0.3) / 100, atol=0.011)


def test_profile_limit_is_at_the_critical_deviance(trials):
    result = cm.fit("gcm", trials, **POOLED_TRIALS)
    row = cm.intervals(result, "profile").table.iloc[0]
    models = [cm.GCM(gamma=row.gamma_high), cm.GCM(sensitivity=row.sensitivity_low)]
    models += [cm.GCM(attention=[w, 1 - w]) for w in (row.attention_x_low, row.attention_x_high)]
    assert_allclose(2 * (cm.fit(models, trials, **POOLED_TRIALS).table.nll - row.nll), CRITICAL_DEVIANCE, atol=0.02)


@pytest.mark.parametrize("method", ["fisher", "profile", "bootstrap"])
def test_unidentified_parameters_have_unbounded_intervals_and_a_trade_off(method):
    table = pd.DataFrame({"x": [0, 1], "label": ["A", "B"], "a": [80, 20], "b": [20, 80]})  # identifies only c * gamma
    row = cm.intervals(
        cm.fit("gcm", table, dims="x", category="label", counts={"A": "a", "B": "b"}), method
    ).table.iloc[0]
    assert (row.sensitivity_low, row.sensitivity_high, row.gamma_low, row.gamma_high) == (0, np.inf, 0, np.inf)
    assert row.trade_off == "sensitivity against gamma"


def test_parameter_at_a_bound_has_a_one_sided_interval(trials):
    row = cm.intervals(cm.fit("gcm:gamma=1:sensitivity=0..1.5", trials, **POOLED_TRIALS), "fisher").table.iloc[0]
    assert 1 < row.sensitivity_low < row.sensitivity == row.sensitivity_high == 1.5


def test_participant_bootstrap_includes_individual_differences(items):
    models = [cm.GCM(sensitivity=3, gamma=1, attention=[w, 1 - w]) for w in np.linspace(0.05, 0.95, 12)]
    simulated = pd.concat(
        cm.simulate(model, items, repeats=30, seed=index, **STATIC_ITEMS).assign(participant=index)
        for index, model in enumerate(models)
    )
    result = cm.fit(STATIC_GCM, simulated, participant="participant", **STATIC_TRIALS)
    narrow, wide = (
        cm.intervals(result, method).table.eval("attention_x_high - attention_x_low")[0]
        for method in ("bootstrap", "participants")
    )
    assert wide > 3 * narrow
    with pytest.raises(cm.InputError, match="participant= in place of by="):
        cm.intervals(cm.fit(STATIC_GCM, simulated, by="participant", **STATIC_TRIALS), "participants")


def test_shared_parameter_has_one_interval(trials):
    result = cm.fit("gcm:gamma=1", trials.assign(x=2 * trials.x), by="participant", share="attention", **TRIALS)
    table = cm.intervals(result, "bootstrap", resamples=20).table
    assert table.attention_x_low.nunique() == 1
    assert table.attention_x_low[0] < table.attention_x[0] < table.attention_x_high[0]
    assert table.scaled_attention_x_low[0] < table.scaled_attention_x[0] < table.scaled_attention_x_high[0]
    assert table.sensitivity_low.nunique() == 4


def test_failed_refits_are_counted(trials, monkeypatch):
    result = cm.fit("gcm:gamma=1", trials, **POOLED_TRIALS)
    monkeypatch.setattr("catmodels.fitting.local_search.MAX_EVALUATIONS", 1)
    monkeypatch.setattr("catmodels.fitting.optimizers.UNPRUNED_EVALUATIONS", 1)
    monkeypatch.setattr("catmodels.fitting.optimizers.STALL_FRACTION", -1)  # or no progress counts as convergence
    result = cm.intervals(result, "bootstrap", resamples=30)
    assert result.table.failed_refits[0] == 30
    assert "failed_refits" in result.warning_messages[-1]


def test_default_method_depends_on_the_participants_in_a_fit(trials):
    separate = cm.intervals(cm.fit(STATIC_GCM, trials, by="participant", **STATIC_TRIALS))
    pooled = cm.intervals(cm.fit(STATIC_GCM, trials, participant="participant", **STATIC_TRIALS), resamples=20)
    assert set(separate.table.interval_method) == {"profile"}
    assert set(pooled.table.interval_method) == {"participants"}


@pytest.mark.parametrize(
    "arguments", ["--intervals trials.csv", "trials.csv --intervals", "--intervals auto trials.csv"]
)
def test_flag_without_a_value_does_not_take_a_file_name(cli, trials, arguments):
    trials[trials.participant == 1].to_csv("trials.csv", index=False)
    table = parse_csv_output(cli(f"fit guess {arguments} {TRIAL_OPTIONS} --format csv"))
    assert table.interval_method[0] == "profile"


def test_model_with_a_stepwise_likelihood_has_no_intervals(items, rng):
    table = tabulate_counts(items, rng.binomial(20, predict_items(items, [[1.3, 0.7]])), 20)
    result = cm.intervals(cm.fit(["rulex-deterministic", "gcm:gamma=1"], table, starts=1, **COUNTS))
    assert result.table.interval_method[0].startswith("none: its likelihood is a step function")
    assert result.table.sensitivity_low.notna().tolist() == [False, True]
    with pytest.raises(cm.InputError, match="rulex-deterministic has no intervals"):
        cm.intervals(cm.fit("rulex-deterministic", table, starts=1, **COUNTS))


def test_limits_of_weakly_identified_fits_agree_with_refits():
    generator = cm.GCM(sensitivity=6, gamma=1, attention=[0.4, 0.1, 0.3, 0.2])
    trials = cm.simulate(generator, ROOT / "examples/five_four.csv", blocks=16, repeats=10, participants=6, **FEATURES)
    options = {"response": "response", "where": {"phase": "test"}, **FEATURES}
    table = cm.intervals(cm.fit(STATIC_GCM, trials, by="participant", **options)).table
    assert 0 < np.isinf(table.sensitivity_high).sum() < len(table)
    for row in table.itertuples():
        responses = trials[(trials.participant == row.participant) & (trials.phase == "test")]
        exemplars = trials.dropna(subset="category").drop_duplicates(FEATURES["dims"])
        arrays = (responses[FEATURES["dims"]], exemplars[FEATURES["dims"]], 1 * (exemplars.category == "B"))
        arrays, is_b = [np.asarray(each) for each in arrays], 1 * (responses.response == "B").to_numpy()

        def compute_deviance(logits, sensitivity, arrays=arrays, is_b=is_b, row=row):
            probabilities = equations.predict_gcm(*arrays, sensitivity, 1, special.softmax(logits))
            return 2 * (-np.log(probabilities[np.arange(len(is_b)), is_b] + 1e-300).sum() - row.nll)

        for limit in (row.sensitivity_low, row.sensitivity_high):
            sensitivity = min(limit, 1000)
            starts = np.log(max(sensitivity / 2, 2)) * np.eye(4)
            deviance = min(optimize.minimize(compute_deviance, start, (sensitivity,), tol=1e-3).fun for start in starts)
            assert deviance < CRITICAL_DEVIANCE if np.isinf(limit) else abs(deviance - CRITICAL_DEVIANCE) < 0.02


def test_profile_needs_few_evaluations_for_each_limit(items, rng, monkeypatch):
    table = tabulate_counts(items, rng.binomial(20, predict_items(items, [[1.3, 0.7]] * 50)), 20)
    result = cm.fit(STATIC_GCM, table, by="participant", **COUNTS)
    counts, evaluate = [], limit_search._evaluate
    monkeypatch.setattr(
        limit_search, "_evaluate", lambda *arguments: counts.append(len(arguments[1])) or evaluate(*arguments)
    )
    cm.intervals(result)
    assert sum(counts) < 8 * 6 * 50


def test_lapse_interval_ends_within_its_range(items, rng):
    table = tabulate_counts(items, rng.binomial(10, 0.08 + 0.84 * predict_items(items, [[2.6, 1.4]] * 20)), 10)
    limits = cm.intervals(cm.fit("gcm:gamma=1", table, by="participant", **COUNTS)).table
    assert limits.lapse_high.max() == 0.2


def test_interval_spans_the_dimensions_that_fit_about_equally_well():
    # The dimensions are nearly the same but for an offset of 100, so either could have been used.
    x = np.linspace(-2, 2, 21)
    b_counts = np.round(30 * special.ndtr(x))
    table = pd.DataFrame({"x": x, "y": 100 + x + 0.02 * (-1) ** np.arange(21), "a": 30 - b_counts, "b": b_counts})
    row = cm.intervals(cm.fit("unidimensional", table, dims=["x", "y"], counts={"A": "a", "B": "b"})).table.iloc[0]
    assert (row.criterion_low, row.criterion_high) == pytest.approx((0, 100), abs=0.2)


@pytest.mark.parametrize("method", ["fisher", "profile"])
def test_shares_at_zero(method):
    text = "x,y,label,a,b,c,d\n0,0,a,0,0,40,2\n1,0,b,0,0,15,27\n0,1,c,0,0,33,9\n1,1,d,0,0,18,24"
    options = COUNTS | {"counts": {name: name for name in "abcd"}}
    row = cm.intervals(cm.fit("gcm:gamma=1:bias=free", pd.read_csv(StringIO(text)), **options), method).table.iloc[0]
    limits = [row[f"bias_{name}_{side}"] for name in "abcd" for side in ("low", "high")]
    assert_allclose(limits, [0, 0.0122, 0, 0.0101, 0.5882, 0.7563, 0.2437, 0.4118], atol=1.5e-4)
    if method == "fisher":
        assert row.bias_c_se == pytest.approx(0.0432, abs=1e-4)


@pytest.mark.parametrize("name", ["linear", "quadratic"])
@pytest.mark.parametrize("bounds", ["offset=-10..10", "coefficients=-5..5"])
def test_inactive_bounds_leave_a_scale_free_fit_unchanged(rng, name, bounds):
    points = rng.normal(0, 2, (60, 2))
    b_counts = rng.binomial(10, special.ndtr((points @ [-0.8, 0.6] + 1) / 1.5))
    table = pd.DataFrame(points, columns=["x", "y"]).assign(a=10 - b_counts, b=b_counts)
    result = cm.intervals(cm.fit([name, f"{name}:{bounds}"], table, dims=["x", "y"], counts={"A": "a", "B": "b"}))
    numbers = result.table.filter(regex="^(k|nll|bic|noise.*|offset.*|coefficients_.)$").astype(float)
    assert_allclose(numbers.iloc[1], numbers.iloc[0], rtol=0.01, atol=0.003)


def test_bounds_on_the_size_of_unit_length_coefficients_are_refused(trials):
    with pytest.raises(cm.InputError, match="can set only the sign"):
        cm.fit("linear:coefficients=0.2..0.8", trials, **POOLED_TRIALS)


def test_noise_interval_covers_with_few_responses_near_the_boundary(rng):
    points = rng.normal(0, 10, (150, 2))
    is_b = rng.random((300, 150)) < 0.025 + 0.95 * special.ndtr(points @ [0.6, 0.8] / 2)
    objective = cm.Likelihood(1.0 * np.stack([~is_b, is_b], axis=2))
    limits = compute_interval_limits(cm.estimate_batch(cm.LinearBound(lapse=cm.Free()), cm.Probes(points), objective))
    column = limits.columns.names.index("noise")
    assert 0.92 <= ((limits.low[:, column] <= 2) & (limits.high[:, column] >= 2)).mean() <= 0.98


def test_few_unequal_participants_get_about_the_t_interval():
    proportions = np.array([0.3, 0.38, 0.45, 0.5, 0.5, 0.55, 0.62, 0.7])
    table = pd.DataFrame({"participant": range(8), "x": 0, "a": 1000 * proportions, "b": 1000 - 1000 * proportions})
    result = cm.fit("guess", table, dims="x", counts={"A": "a", "B": "b"}, participant="participant")
    row = cm.intervals(result, resamples=5000).table.iloc[0]
    assert_allclose(
        [row.bias_A_low, row.bias_A_high], stats.ttest_1samp(proportions, 0).confidence_interval(), atol=0.005
    )


def test_joint_profile_limits_agree_with_an_independent_joint_fit(items, rng):
    b_counts = rng.binomial(60, predict_items(items, np.outer([1, 1.5, 2], [0.6, 0.4]), 1.5))
    table = tabulate_counts(items, b_counts, 60)
    result = cm.fit(cm.GCM(lapse=0, attention=[0.6, 0.4]), table, by="participant", share="gamma", **COUNTS)
    limits = cm.intervals(result, "profile").table

    def compute_deviance(free_logarithms, index, value):
        *sensitivities, gamma = np.insert(np.exp(free_logarithms), index, value)
        probabilities = predict_items(items, np.outer(sensitivities, [0.6, 0.4]), gamma)
        nll = -(b_counts * np.log(probabilities) + (60 - b_counts) * np.log1p(-probabilities)).sum()
        return 2 * (nll - limits.nll.sum())

    for side in ("low", "high"):
        shared, own = (
            optimize.minimize(compute_deviance, np.zeros(3), arguments, bounds=[(-1, 1)] * 3).fun
            for arguments in ((3, limits[f"gamma_{side}"][0]), (1, limits[f"sensitivity_{side}"][1]))
        )
        assert shared == pytest.approx(CRITICAL_DEVIANCE, abs=0.02)
        assert own == pytest.approx(CRITICAL_DEVIANCE, rel=0.1)  # the other groups' loss is approximated


def test_default_interval_of_a_shared_parameter_allows_for_unequal_participants():
    proportions = np.array([0.4, 0.44, 0.47, 0.5, 0.5, 0.53, 0.56, 0.6])
    table = pd.DataFrame({"participant": range(8), "x": 0, "a": 1e4 * proportions, "b": 1e4 - 1e4 * proportions})
    result = cm.fit("guess", table, dims="x", counts={"A": "a", "B": "b"}, by="participant", share="bias")
    row = cm.intervals(result).table.iloc[0]
    assert row.interval_method == "adjusted profile"
    assert_allclose(
        [row.bias_A_low, row.bias_A_high], stats.ttest_1samp(proportions, 0).confidence_interval(), atol=0.002
    )


@pytest.mark.parametrize("method", ["auto", "fisher", "profile", "bootstrap"])
@pytest.mark.parametrize("share", [(), "threshold"])
def test_every_method_works_with_response_times(items, rng, method, share):
    model = cm.EBRW(sensitivity=2, attention=[0.6, 0.4], threshold=3, step_time=0.2, time_scale=100, residual=400)
    exemplars = items.dropna()
    population = model.predict(items[["x", "y"]], exemplars[["x", "y"]], 1 * (exemplars.label == "B"))
    table = tabulate_counts(items, rng.binomial(40, np.tile(population.probabilities[:, 1], (2, 1))), 40)
    table["rt"] = np.tile(population.times, 2) * rng.normal(1, 0.03, len(table))
    fitted = cm.EBRW(sensitivity=2, attention=[0.6, 0.4], step_time=0.2, lapse=0)
    result = cm.fit(fitted, table, by="participant", rt="rt", share=share, starts=2, **COUNTS)
    limits = cm.intervals(result, method, resamples=20).table
    assert (limits.threshold_low < limits.threshold).all()
    assert (limits.threshold < limits.threshold_high).all()
    assert np.isfinite(limits.residual_high).all()


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_limit_step_solves_its_quadratic_program(seed, size):
    rng = np.random.default_rng(seed)
    factor, (gradient, direction) = rng.normal(size=(size + 1, size)), rng.normal(size=(2, size))
    curvature = factor.T @ factor + 0.1 * np.eye(size)
    low, high = rng.choice([0, -0.3, -5], size), rng.choice([0, 0.3, 5], size)
    steps, multipliers = np.empty((1, size)), np.empty(1)
    arrays = (gradient, curvature, direction, low, high, 100.0, 1.0, -np.inf, np.inf)
    kernels.LimitStepSolver(size).solve(*(np.array([each]) for each in arrays), steps, multipliers)
    [step], [multiplier] = steps, multipliers
    # The Karush-Kuhn-Tucker conditions are sufficient, since the program is convex.
    residual = gradient + curvature @ step - multiplier * direction
    assert_allclose(np.clip(step - residual, low, high), step, atol=1e-8)
    change = gradient @ step + step @ curvature @ step / 2
    assert change == pytest.approx(1) or (change < 1 and np.allclose(step, np.where(direction > 0, high, low)))


def test_default_limit_of_a_learner_has_two_degrees_of_freedom(items):
    fixed = {"phi": 2, "learning_rate": 0.05, "attention_rate": 0, "lapse": 0}
    trials = cm.simulate(cm.ALCOVE(sensitivity=50, **fixed), items, blocks=20, dims=["x", "y"], category="label")
    row = cm.intervals(cm.fit(cm.ALCOVE(**fixed), trials, **TRIALS)).table.iloc[0]
    refit = cm.fit(cm.ALCOVE(sensitivity=row.sensitivity_low, **fixed), trials, **TRIALS).table.iloc[0]
    assert row.sensitivity_high == np.inf
    assert row.interval_method == "adjusted profile"
    assert 2 * (refit.nll - row.nll) == pytest.approx(stats.chi2.ppf(0.95, 2), abs=0.02)


def test_few_mean_times_get_the_t_interval(items, rng):
    # With everything else fixed, the non-decision time is the mean of the residuals.
    fixed = {
        "sensitivity": 2,
        "attention": [0.6, 0.4],
        "threshold": 3,
        "step_time": 0.2,
        "time_scale": 1e-9,
        "lapse": 0,
    }
    times = rng.normal(500, 20, len(items))
    table = tabulate_counts(items, np.full((1, len(items)), 5), 10).assign(rt=times)
    row = cm.intervals(cm.fit(cm.EBRW(**fixed), table, rt="rt", starts=2, **COUNTS)).table.iloc[0]
    assert_allclose([row.residual_low, row.residual_high], stats.ttest_1samp(times, 0).confidence_interval(), atol=1.5)
    assert row.residual_high > stats.ttest_1samp(times, 0).confidence_interval().high


def test_vanishing_background_does_not_open_a_limit_that_the_data_set():
    options = {"dims": ["d1", "d2", "d3", "d4"], "category": "category"}
    model = cm.GCM(sensitivity=6, gamma=1, attention=[0.4, 0.1, 0.3, 0.2])
    trials = cm.simulate(model, ROOT / "examples/five_four.csv", blocks=16, repeats=3, participants=12, **options)
    trials = trials[trials.participant == 4]
    row = cm.intervals(cm.fit("gcm", trials, response="response", **options), "profile").table.iloc[0]
    refit = cm.fit(cm.GCM(sensitivity=row.sensitivity_low), trials, response="response", **options).table.iloc[0]
    assert row.background < 1e-5
    assert 2 * (refit.nll - row.nll) == pytest.approx(3.84, abs=0.05)
