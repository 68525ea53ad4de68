"""Error rates in seeded simulations: of inclusion, of intervals, and of the test of independence."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bmakit
from bmakit import priors
from bmakit._covariance.independence import StructureTests
from bmakit.covariances import AR1, RandomIntercept, SamplingVariance
from covariance_oracles import make_panel

OPTIONS = {"threads": 1, "progress": False}


def simulate_autoregression(random, group_count, period_count, rho):
    errors = random.standard_normal((group_count, period_count))
    for period in range(1, period_count):
        errors[:, period] = rho * errors[:, period - 1] + np.sqrt(1 - rho**2) * errors[:, period]
    return errors.ravel()


def count_false_inclusions(trials, covariance, **options):
    """Return the counts of PIPs above 0.95, under independence and under the covariance."""
    pips = [
        [bmakit.fit(X, y, covariance=item, **options, **OPTIONS).pip for item in (None, covariance)]
        for X, y in trials
    ]
    return (np.array(pips) > 0.95).sum(axis=(0, 2))


def test_group_level_noise_columns_are_rarely_included():
    random = np.random.default_rng(0)
    study = np.repeat(np.arange(60), random.geometric(1 / 15, 60))
    trials = [
        (
            random.standard_normal((60, 8))[study],
            random.standard_normal(60)[study] + random.standard_normal(len(study)),
        )
        for _ in range(25)
    ]
    independent, clustered = count_false_inclusions(trials, RandomIntercept(study))
    assert independent > 0.15 * 200
    assert clustered < 0.01 * 200


def test_placebo_laws_are_rarely_included():
    random, (state, year) = np.random.default_rng(0), np.divmod(np.arange(40 * 20), 20)
    trials = [
        (
            1.0 * (year[:, None] >= random.integers(3, 37, (40, 6))[state]),
            simulate_autoregression(random, 40, 20, 0.95),
        )
        for _ in range(20)
    ]
    effects = np.column_stack([state, year])
    independent, serial = count_false_inclusions(trials, AR1(year, state), fixed_effects=effects)
    assert independent > 0.05 * 120
    assert serial < 0.01 * 120


@pytest.mark.parametrize("kind", ["group", "ar1", "sampling"])
def test_intervals_cover(kind):
    """With the parameter drawn from its prior, 80% intervals cover in 80% of the trials."""
    random, (group, time) = np.random.default_rng(0), np.divmod(np.arange(16 * 7), 7)
    hits, is_training = [], (time < 6) & (group < 15)
    # The next period of a known group, and a row of a new group.
    new_rows = [6, 15 * 7]
    for _ in range(20):
        rho, se = (
            random.uniform(-1 if kind == "ar1" else 0, 1),
            np.exp(random.normal(size=len(time))),
        )
        errors, shares = random.standard_normal(len(time)), se**2 / np.mean(se[is_training] ** 2)
        if kind == "ar1":
            errors = simulate_autoregression(random, 16, 7, rho)
        elif kind == "group":
            errors = np.sqrt(rho) * random.standard_normal(16)[group] + np.sqrt(1 - rho) * errors
        else:
            errors *= np.sqrt(rho * shares + 1 - rho)
        x = random.standard_normal(16)[group] + 0.3 * random.standard_normal(len(time))
        frame = pd.DataFrame({"x": x, "y": x + errors, "group": group, "time": time, "se": se})
        covariances = {
            "group": RandomIntercept("group"),
            "ar1": AR1("time", "group"),
            "sampling": SamplingVariance("se"),
        }
        post = bmakit.fit(
            "y ~ x",
            data=frame[is_training],
            covariance=covariances[kind],
            always=["x"],
            prior=priors.G(1e4),
            **OPTIONS,
        )
        slope, parameter = post.coefficients(0.8).iloc[0], post.covariance_parameters(0.8).iloc[0]
        cdf = post.predictive(frame.iloc[new_rows]).cdf(frame["y"][new_rows])
        hits.append(
            [
                slope["lower"] < 1 < slope["upper"],
                parameter["lower"] < rho < parameter["upper"],
                *(np.abs(cdf - 0.5) < 0.4),
            ]
        )
    assert (np.sum(hits, axis=0) >= stats.binom.ppf(0.002, 20, 0.8)).all()
    assert stats.binomtest(int(np.sum(hits)), np.size(hits), 0.8).pvalue > 0.005


@pytest.mark.parametrize("has_fixed_effects", [False, True])
def test_independence_tests_hold_their_level_with_skewed_and_unequal_errors(has_fixed_effects):
    random, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(30 * 6), 6)
    columns = {"unit": pd.Series(unit), "year": pd.Series(year)}
    tests, p_values = StructureTests(columns, columns if has_fixed_effects else {}), []
    for _ in range(1000):
        errors = (random.exponential(size=(30, 6)) - 1) * np.exp(random.normal(0, 0.5, (30, 1)))
        if has_fixed_effects:
            errors -= errors.mean(axis=0)
            errors -= errors.mean(axis=1, keepdims=True)
        p_values.append([test.p_value for test in tests.run(errors.ravel())])
    rates = np.mean(np.array(p_values) < 0.05, axis=0)
    assert len(rates) == (1 if has_fixed_effects else 2)
    assert ((rates > 0.02) & (rates < 0.08)).all()


def get_independence_note(data, formula="y ~ x0 + x1", **options):
    notes = bmakit.fit(formula, data=data, **options).notes
    return next((note for note in notes if "errors" in note), None)


def test_fit_reports_correlated_errors_with_the_remedy():
    random, panel = np.random.default_rng(0), make_panel(40, 25, rho=0.8)
    assert "covariance=RandomIntercept('group')" in get_independence_note(
        panel.drop(columns="time")
    )
    serial = "covariance=AR1('time', 'group')"
    assert serial in get_independence_note(panel, fixed_effects=["group", "time"])
    assert serial in get_independence_note(
        panel.set_index(["group", "time"]), fixed_effects="group"
    )
    assert serial in get_independence_note(panel, controls=bmakit.Trends("time", "group"))
    series = make_panel(1, 200, rho=0.8)
    series.index = pd.to_datetime(series.pop("time"), unit="D").rename("date")
    assert "covariance=AR1('date')" in get_independence_note(series)
    panel["y"] = panel["x0"] + random.standard_normal(len(panel))
    assert "finds no correlation" in get_independence_note(panel)
    assert "finds no correlation" in get_independence_note(panel, fixed_effects=["group", "time"])


def test_no_test_is_reported_without_structure_or_with_a_covariance():
    panel = make_panel(40, 12, rho=0.8)
    assert get_independence_note(panel.drop(columns=["group", "time"])) is None
    assert get_independence_note(panel, covariance=AR1("time", "group")) is None
