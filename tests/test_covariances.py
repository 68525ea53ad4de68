"""Correlated errors and controls, against dense brute force."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import bmakit
from bmakit import InputError, Trends, model_priors, priors, search
from bmakit._cli import main
from bmakit._covariance import interpolation
from bmakit.covariances import AR1, RandomIntercept, SamplingVariance
from covariance_oracles import DensePosterior, build_covariance, make_dummies, make_panel

PANEL = make_panel()
FORMULA = "y ~ x0 + x1 + x2"
G = priors.G(30)
COVARIANCES = {
    "group": RandomIntercept("group"),
    "ar1": AR1("time", "group"),
    "sampling": SamplingVariance("se"),
    "both": [RandomIntercept("group"), SamplingVariance("se")],
    "independent": None,
}


def build_trend_columns(rows):
    dummies = make_dummies(rows["group"])
    return np.hstack([dummies, dummies * (rows[["time"]].to_numpy() - 2000), rows[["se"]]])


# Arguments of fit, and the flat-prior columns that they imply.
FLAT_PARTS = {
    "intercept": ({}, None),
    "period": ({"fixed_effects": "time"}, lambda rows: make_dummies(rows["time"])),
    "unit": ({"fixed_effects": "group"}, lambda rows: make_dummies(rows["group"])),
    "two-way": (
        {"fixed_effects": ["group", "time"]},
        lambda rows: np.hstack([make_dummies(rows["group"]), make_dummies(rows["time"])]),
    ),
    "control": ({"controls": "se"}, lambda rows: np.column_stack([np.ones(len(rows)), rows["se"]])),
    "trends": ({"controls": ["se", Trends("time", "group")]}, build_trend_columns),
    "trends and two-way": (
        {"controls": ["se", Trends("time", "group")], "fixed_effects": ["group", "time"]},
        lambda rows: np.hstack([build_trend_columns(rows), make_dummies(rows["time"])]),
    ),
}


def fit_panel(kind, prior=G, data=PANEL, formula=FORMULA, **options):
    options = {"model_prior": model_priors.Uniform(), "covariance": COVARIANCES[kind]} | options
    return bmakit.fit(formula, data=data, prior=prior, **options)


@cache
def fit_both(kind, flat="intercept", is_weighted=False, prior=G):
    options, get_flat = FLAT_PARTS[flat]
    post = fit_panel(kind, prior, weights="weight" if is_weighted else None, **options)
    return post, DensePosterior(kind, PANEL, prior, get_flat, is_weighted)


CASES = [
    ("group", "intercept", False),
    ("group", "period", True),
    ("ar1", "intercept", True),
    ("ar1", "two-way", False),
    ("ar1", "trends", False),
    ("sampling", "intercept", False),
    ("sampling", "unit", True),
    ("both", "control", False),
    ("independent", "control", True),
    ("independent", "trends and two-way", False),
]
RIDGE_CASES = [
    ("group", "intercept", False, priors.ConjugateRidge(2, a0=1, b0=3)),
    ("ar1", "unit", True, priors.ConjugateRidge(2, a0=1, b0=3, standardize=False)),
    ("ar1", "intercept", False, priors.NonConjugateNormal(0.3, a0=2, b0=1)),
]


@pytest.mark.parametrize("case", CASES + RIDGE_CASES, ids=str)
def test_estimates_match_dense_brute_force(case):
    post, exact = fit_both(*case)
    assert_allclose(post.pip, exact.pip, atol=1e-4)
    assert_allclose((post.mean - exact.mean) / exact.sd, 0, atol=1e-4)
    assert_allclose(post.sd, exact.sd, rtol=1e-4)
    top = post.top_models(8)
    order = [exact.models.index(tuple(map(exact.names.index, terms))) for terms in top["terms"]]
    assert_allclose(top["log_bf"], exact.log_bf[order], atol=1e-4)
    assert_allclose(top["probability"], exact.probability[order], atol=1e-4)
    assert post.model_probability([]) == pytest.approx(exact.probability[0], rel=2e-4)
    if case[0] != "independent":
        mean = exact.node_probabilities @ exact.nodes
        sd = np.sqrt(exact.node_probabilities @ (exact.nodes - mean) ** 2)
        assert_allclose(post.covariance_parameters()[["mean", "sd"]].T, [mean, sd], atol=1e-4)


def make_new_rows(kind, flat):
    """Two rows each of a known and a new group, as far as the flat-prior columns allow."""
    rows = make_panel(seed=1).head(5).assign(group=["g1", "g1", "g2", "new", "new"])
    rows["time"] = (
        2002 if flat in ("period", "trends and two-way") else [2006, 2008, 2007, 2006, 2007]
    )
    return rows if flat in ("intercept", "period", "control") else rows.head(3)


@pytest.mark.parametrize(
    "case", [case for case in CASES + RIDGE_CASES if case[:2] != ("ar1", "two-way")], ids=str
)
def test_predictions_match_dense_kriging(case):
    (post, exact), rows = fit_both(*case), make_new_rows(*case[:2])
    locations, scales = exact.predict(rows)
    components = stats.t(exact.df, locations, np.sqrt(scales.diagonal(0, 1, 2)))
    mean, distribution = exact.weights @ locations, post.predictive(rows)
    assert_allclose(post.predict(rows), mean, atol=1e-3)
    expected_density = np.log(exact.weights @ components.pdf(rows["y"]))
    assert_allclose(post.log_predictive_density(rows), expected_density, atol=5e-3)
    low, high = distribution.interval(0.9).T
    assert_allclose(
        [exact.weights @ components.cdf(x) for x in (low, high)],
        [[0.05] * len(rows), [0.95] * len(rows)],
        atol=5e-4,
    )
    covariance = np.cov(locations.T, aweights=exact.weights, ddof=0)
    covariance += np.tensordot(exact.weights, scales, 1) * exact.df / (exact.df - 2)
    sd = np.sqrt(covariance.diagonal())
    assert_allclose(distribution.sd, sd, rtol=2e-3)
    draws = distribution.sample(20_000, seed=0)
    assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=0.03)
    assert_allclose((np.cov(draws.T) - covariance) / np.outer(sd, sd), 0, atol=0.05)


@pytest.mark.parametrize("case", [CASES[0], CASES[2], CASES[7], CASES[8]], ids=str)
def test_intervals_sigma_and_draws_match_dense_brute_force(case):
    post, exact = fit_both(*case)
    upper = post.coefficients(0.9)["upper"]
    for column in np.flatnonzero(upper):
        assert exact.compute_coefficient_cdf(column, upper.iloc[column]) == pytest.approx(
            0.95, abs=3e-4
        )
    assert_allclose(
        list(map(exact.compute_sigma_cdf, post.sigma.interval(0.8))), [0.1, 0.9], atol=3e-3
    )
    draws = post.sample(20_000, seed=0)
    assert_allclose((draws.slopes.mean() - exact.mean) / exact.sd, 0, atol=0.03)
    assert_allclose(draws.slopes.std(), exact.sd, rtol=0.08)
    assert stats.kstest(draws.sigma[:2000], post.sigma.cdf).pvalue > 0.001
    assert draws.intercept.mean() == pytest.approx(post.intercept, abs=0.03 * draws.intercept.std())


def test_intercept_is_the_prediction_at_zero_for_a_new_group():
    post, exact = fit_both("group", "intercept", False)
    origin = PANEL.head(1).assign(x0=0, x1=0, x2=0, group="new")
    expected = exact.weights @ exact.predict(origin)[0]
    assert_allclose(
        [post.intercept, *post.predict(origin[exact.names])], [*expected] * 2, atol=1e-4
    )


def test_parameter_interval_matches_dense_brute_force():
    post, exact = fit_both("ar1", "intercept", True)
    cdf = np.cumsum(exact.node_probabilities) - exact.node_probabilities / 2
    expected = np.interp([0.05, 0.95], cdf, exact.nodes[:, 0])
    assert_allclose(post.covariance_parameters(0.9)[["lower", "upper"]], [expected], atol=2e-3)
    assert f"autocorrelation {exact.node_probabilities @ exact.nodes[:, 0]:.3f}" in repr(post)


@pytest.mark.parametrize("model", [(), (1, 2)])
def test_conditional_fit_integrates_its_own_parameter(model):
    post, exact = fit_both("group", "intercept", False)
    weights = exact.weights * (exact.collect("model") == exact.models.index(model))
    weights /= weights.sum()
    conditional = post.conditional_on([exact.names[j] for j in model])
    assert_allclose(conditional.mean, weights @ exact.means, atol=1e-5)
    expected = weights @ exact.nodes[exact.collect("node")]
    assert_allclose(conditional.covariance_parameters()["mean"], expected, atol=1e-5)
    rows = make_new_rows("group", "intercept")
    assert_allclose(conditional.predict(rows), weights @ exact.predict(rows)[0], atol=3e-4)


@pytest.mark.parametrize("kind", ["ar1", "both", "independent"])
@pytest.mark.parametrize(
    "method", [search.Enumerate(), search.Adaptive(0.02)], ids=["exact", "sampled"]
)
def test_saved_fit_gives_the_same_answers(kind, method, tmp_path):
    post, rows = (
        fit_panel(kind, controls="weight", search=method, seed=0),
        make_new_rows(kind, "control"),
    )
    post.save(tmp_path / "fit.bma")
    for copy in (bmakit.load(tmp_path / "fit.bma"), pickle.loads(pickle.dumps(post))):
        assert repr(copy) == repr(post)
        assert_allclose(copy.predict_interval(rows), post.predict_interval(rows), rtol=1e-9)
    assert_allclose(copy.conditional_on(["x2"]).sd, post.conditional_on(["x2"]).sd, rtol=1e-9)


@pytest.mark.parametrize(
    "prior",
    [
        priors.ZellnerSiow(),
        priors.ZellnerSiow(base="full"),
        priors.HyperG(),
        priors.Robust(),
        priors.EmpiricalBayes(),
        priors.BIC(),
    ],
    ids=repr,
)
def test_g_mixtures_match_their_evidence_on_dense_whitened_data(prior):
    exact, n = fit_both("sampling", "intercept", False)[1], len(PANEL)
    compute_matrix = build_covariance("sampling", PANEL, np.ones(n), exact.se_scale)[0]
    nodes, masses = special.roots_sh_legendre(24)
    log_evidence = []
    for node in nodes:
        gram, log_factor = exact.whiten(compute_matrix([node]), np.ones((n, 1)))
        # Independent rows with these centred cross-products have the same Bayes factors.
        rows = linalg.null_space(np.ones((1, n)))[:, :4] @ np.linalg.cholesky(gram).T
        top = bmakit.fit(rows[:, :3], rows[:, 3], prior=prior, threads=1).top_models(8)
        log_bf = top.set_index("terms")["log_bf"]
        log_evidence.append(log_bf + log_factor - (n - 1) / 2 * np.log(gram[-1, -1]))
    evidence = masses @ np.exp(pd.DataFrame(log_evidence))
    top = fit_panel("sampling", prior).top_models(8)
    assert_allclose(top["probability"], evidence[top["terms"]] / evidence.sum(), atol=1e-4)


def test_global_empirical_bayes_maximises_the_integrated_evidence():
    g = fit_panel("group", priors.EmpiricalBayes("global")).state.prior.g
    lower, best, higher = (
        special.logsumexp(fit_panel("group", priors.G(g * factor)).top_models(8)["log_bf"])
        for factor in (0.97, 1, 1.03)
    )
    assert best > max(lower, higher)


@pytest.mark.parametrize(
    ("kind", "prior", "method"),
    [
        ("group", G, search.Adaptive()),
        ("both", G, search.Adaptive()),
        ("ar1", priors.NonConjugateCauchy(), search.MC3(100_000)),
        ("ar1", priors.NonConjugateNormal(evidence="laplace"), search.Adaptive(0.01)),
        ("sampling", G, search.BAS(100)),
        ("group", priors.ConjugateRidge(), search.GVS(4000)),
    ],
    ids=str,
)
def test_samplers_agree_with_enumeration(kind, prior, method):
    options = {"data": make_panel(column_count=8), "formula": "y ~ . - weight - se - time - group"}
    exact = fit_panel(kind, prior, **options)
    post = fit_panel(kind, prior, search=method, seed=0, **options)
    assert (np.abs(post.pip - exact.pip) < 4 * post.pip_se + 3e-3).all()
    assert post.pip_se.max() < 0.03
    assert_allclose((post.mean - exact.mean) / exact.sd, 0, atol=0.06)
    assert_allclose(post.covariance_parameters(), exact.covariance_parameters(), atol=0.02)
    assert post.top_models(1)["log_bf"][0] == pytest.approx(exact.top_models(1)["log_bf"][0])
    assert post.probability(all_of=["x1"]).value == pytest.approx(exact.pip["x1"], abs=0.05)


@pytest.mark.parametrize("method", [search.Enumerate(), search.Adaptive()], ids=repr)
def test_best_model_can_depend_on_the_parameter(method):
    """x0 has the group effects, with noise within groups: either it or a large ρ explains them."""
    random, group = np.random.default_rng(0), np.repeat(np.arange(12), 8)
    effects, X = 4 * random.standard_normal(12)[group], random.standard_normal((96, 3))
    X[:, 0] = effects + 0.52 * X[:, 0]
    frame = pd.DataFrame(X).add_prefix("x")
    frame = frame.assign(y=effects + random.standard_normal(96), group=group, time=0, se=1)
    exact = DensePosterior("group", frame, priors.G(1e4))
    is_large = exact.nodes[:, 0] > 0.6
    assert 0.1 < exact.node_probabilities[is_large].sum() < 0.9
    assert exact.node_probabilities[np.abs(exact.nodes[:, 0] - 0.6) < 0.1].sum() < 0.04
    post = fit_panel("group", priors.G(1e4), frame, search=method, seed=0)
    assert (
        np.abs(post.pip - exact.pip) < 4 * post.pip_se + (5e-3 if post.sampling else 1e-4)
    ).all()


def test_collinear_and_wide_data_match_dense_brute_force():
    prior = priors.ConjugateRidge(2)
    for frame in (PANEL.assign(x2=PANEL["x0"] - PANEL["x1"]), make_panel(2, 3, column_count=5)):
        exact = DensePosterior("ar1", frame, prior)
        post = fit_panel("ar1", prior, frame, f"y ~ {' + '.join(exact.names)}")
        assert_allclose(post.pip, exact.pip, atol=1e-4)
        assert_allclose(
            post.predict(frame[exact.names]), post.intercept + frame[exact.names] @ post.mean
        )
        assert_allclose((post.mean - exact.mean) / exact.sd, 0, atol=2e-4)


def test_ridge_prior_is_invariant_to_origins_under_a_covariance():
    rows, prior = make_new_rows("group", "intercept"), priors.ConjugateRidge()
    post, shifted = (
        fit_panel("group", prior, PANEL.assign(x0=PANEL["x0"] + shift), "y ~ x0 * x1")
        for shift in (0, 50)
    )
    assert_allclose(shifted.pip, post.pip, atol=1e-4)
    moved = rows.assign(x0=rows["x0"] + 50)
    assert_allclose(shifted.predict_interval(moved), post.predict_interval(rows), atol=2e-3)
    assert_allclose(shifted.sample(20_000, seed=0).slopes.std(), shifted.sd, rtol=0.1)


@pytest.mark.parametrize(("kind", "group_count"), [("sampling", 20), ("both", 200)])
def test_interpolated_sampling_variances_match_the_rows(kind, group_count, monkeypatch):
    frame = make_panel(group_count, 14_000 // group_count)
    options = {"data": frame, "weights": "weight", "formula": "y ~ x0 + x1 + x2"}
    post = fit_panel(kind, **options)
    monkeypatch.setattr(interpolation, "MIN_INTERPOLATED_ROW_COUNT", np.inf)
    exact = fit_panel(kind, **options)
    assert len(post.state.covariance.error_model.structure.strata) < 1000
    assert_allclose(post.pip, exact.pip, atol=1e-5)
    assert_allclose((post.mean - exact.mean) / exact.sd, 0, atol=1e-4)
    assert_allclose(post.covariance_parameters(), exact.covariance_parameters(), atol=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: pd.to_datetime(t.astype(str) + "-12-31"),
        lambda t: pd.PeriodIndex.from_ordinals(t - 1990, freq="Q").to_series(t.index),
        lambda t: (pd.Timestamp("2024-03-27") + pd.to_timedelta(t - 2000, "D")).dt.tz_localize(
            "CET"
        ),
        lambda t: (pd.Timestamp("2024-01-01") + pd.to_timedelta(t - 2000, "W")).astype(str),
        lambda t: t / 12,
        lambda t: t * 86_400,
    ],
)
def test_dates_and_other_units_count_periods(convert):
    expected, rows = fit_both("ar1", "intercept", True)[0], make_new_rows("ar1", "intercept")
    post = fit_panel("ar1", data=PANEL.assign(time=convert(PANEL["time"])), weights="weight")
    assert_allclose(post.pip, expected.pip, atol=1e-9)
    assert_allclose(post.predict(rows.assign(time=convert(rows["time"]))), expected.predict(rows))


def test_irregular_times_have_a_positive_autocorrelation():
    frame = PANEL.assign(time=PANEL["time"] + np.random.default_rng(0).uniform(0, 0.5, len(PANEL)))
    post = fit_panel("ar1", data=frame)
    period = frame.sort_values("time").groupby("group")["time"].diff().median()
    exact = DensePosterior("positive ar1", frame.assign(time=frame["time"] / period), G)
    assert_allclose(post.pip, exact.pip, atol=1e-4)


def test_arrays_and_dropped_rows_give_the_same_fit_as_columns():
    expected, rows = fit_both("both", "control", False)[0], make_new_rows("both", "control")
    frame = pd.concat([PANEL.head(1).assign(group=None), PANEL], ignore_index=True)
    names, labels, errors = ["x0", "x1", "x2"], frame["group"].to_numpy(), frame["se"].to_numpy()
    post = bmakit.fit(
        frame[names].to_numpy(),
        frame["y"].to_numpy(),
        covariance=[SamplingVariance(errors), RandomIntercept(labels)],
        controls=errors,
        prior=G,
        model_prior=model_priors.Uniform(),
        missing="drop",
    )
    assert_allclose(post.pip, expected.pip, atol=1e-9)
    variables = {"groups": rows["group"], "standard_errors": rows["se"], "controls": rows["se"]}
    assert_allclose(
        post.predict_interval(rows[names].to_numpy(), **variables), expected.predict_interval(rows)
    )


def test_result_depends_on_neither_threads_nor_executor_nor_resumption(tmp_path):
    options = {"search": search.MC3(20_000, burn=500), "seed": 3}
    expected = fit_panel("ar1", threads=1, **options)
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(
            fit_panel("ar1", executor=executor, **options).summary(), expected.summary()
        )
    for _ in range(2):
        post = fit_panel("ar1", threads=3, checkpoint=tmp_path / "state", **options)
        assert_array_equal(post.summary(), expected.summary())
    longer = fit_panel("ar1", search=search.MC3(80_000), seed=3, checkpoint=tmp_path / "state")
    assert longer.sampling.draws > 3 * expected.sampling.draws
    with pytest.raises(InputError, match="another job"):
        fit_panel(
            "ar1",
            data=PANEL.assign(time=2 * PANEL["time"]),
            checkpoint=tmp_path / "state",
            **options,
        )


def test_other_results_use_the_integrated_posterior():
    post, exact = fit_both("group", "intercept", False)
    assert_allclose(np.diag(post.joint_inclusion()), exact.pip, atol=1e-4)
    assert post.credible_sets(0.9 * exact.pip[0])["terms"].tolist() == [("x0",)]
    density = post.coefficient_density("x1")
    assert np.trapezoid(density, density.index) == pytest.approx(exact.pip[1], abs=1e-3)
    options = {"model_priors": model_priors.Uniform(), "covariance": COVARIANCES["group"]}
    table = bmakit.sensitivity(FORMULA, data=PANEL, priors=[G, priors.BIC()], **options)
    assert_allclose(table.pip.iloc[:, 0], exact.pip, atol=1e-4)


def test_a_trend_for_each_of_many_units_needs_no_dummies():
    random, (unit, time) = np.random.default_rng(0), np.divmod(np.arange(100_000), 5)
    data = (
        random.standard_normal((len(unit), 3))
        + random.standard_normal((20_000, 3))[unit] * time[:, None]
    )
    post = bmakit.fit(data[:, :2], data[:, 2], controls=Trends(time, unit), prior=priors.BIC())
    basis = np.linalg.qr(np.vander(np.arange(5.0), 2))[0]
    by_unit = data.reshape(-1, 5, 3)
    residuals = (by_unit - basis @ basis.T @ by_unit).reshape(-1, 3)
    expected = np.linalg.lstsq(residuals[:, :2], residuals[:, 2])[0]
    assert_allclose(post.conditional_on(["x0", "x1"]).mean, expected)
    assert "absorb 39,999 degrees of freedom" in post.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "group"}, "covariance must be one of AR1"),
        ({"covariance": [AR1("time"), RandomIntercept("group")]}, "AR1.* with RandomIntercept"),
        ({"covariance": AR1("time")}, "distinct times.*Pass the units as groups"),
        ({"covariance": AR1("group")}, "must hold numbers, dates"),
        ({"covariance": AR1("time", np.arange(len(PANEL)))}, "every group has 1"),
        ({"covariance": RandomIntercept("absent")}, "absent"),
        ({"covariance": RandomIntercept(np.zeros(len(PANEL)))}, "at least 2 groups"),
        ({"covariance": SamplingVariance(np.arange(len(PANEL)))}, "must be positive, but 1"),
        ({"fixed_effects": "group"}, "fixed_effects or controls absorb.*RandomIntercept"),
        ({"controls": PANEL["x0"].to_numpy()}, "leave no variation in 'x0'"),
        ({"search": search.SSVS(), "prior": priors.ConjugateRidge()}, "SSVS.*RandomIntercept"),
        (
            {"model_prior": model_priors.Dilution(model_priors.Uniform())},
            "Dilution.*RandomIntercept",
        ),
        (
            {"data": PANEL.assign(y=PANEL.groupby("group")["y"].transform("mean"))},
            "perfectly correlated",
        ),
        ({"data": PANEL.assign(x1=np.where(PANEL.index == 3, np.inf, PANEL["x1"]))}, "x1"),
        ({"data": iter([PANEL])}, "RandomIntercept.*chunks"),
    ],
)
def test_unsupported_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_panel("group", **options)


def test_unsupported_predictions_are_refused():
    rows = make_new_rows("ar1", "trends")
    with pytest.raises(InputError, match="whole number of periods"):
        fit_both("ar1", "trends", False)[0].predict(rows.assign(time=2006.5))
    with pytest.raises(InputError, match="has not seen"):
        fit_both("ar1", "trends", False)[0].predict(rows.assign(group="new"))
    with pytest.raises(InputError, match="This fit has no time"):
        fit_both("group", "intercept", False)[0].predict(rows, time="time")
    lone = pd.concat([PANEL, PANEL.head(1).assign(group="lone", time=2001)])
    post = fit_panel("independent", data=lone, controls=Trends("time", "group"))
    assert_allclose(post.predict(lone.tail(1)), lone["y"].tail(1))
    with pytest.raises(InputError, match="do not identify"):
        post.predict(lone.tail(1).assign(time=2002))


def test_laplace_audit_is_refused():
    with pytest.raises(InputError, match="audit_laplace.*RandomIntercept"):
        bmakit.audit_laplace(fit_panel("group", priors.NonConjugateNormal()))


def test_command_line_fits_and_predicts(tmp_path, capsys):
    data, new, saved = (str(tmp_path / name) for name in ("data.csv", "new.csv", "fit.bma"))
    rows = make_new_rows("ar1", "trends")
    PANEL.to_csv(data, index=False)
    rows.to_csv(new, index=False)
    options = "-y y --columns x0 x1 x2 --prior G(30) --model-prior Uniform --format json"
    errors = "--covariance AR1(time,group) --controls se --trends time group"
    assert main(["fit", data, *options.split(), *errors.split(), "--save", saved]) == 0
    expected = fit_both("ar1", "trends", False)[0]
    reported = json.loads(capsys.readouterr().out)["covariance_parameters"]["autocorrelation"]
    assert reported == pytest.approx(expected.covariance_parameters().iloc[0].to_dict())
    assert main(["predict", saved, new, "--format", "csv", "-o", str(tmp_path / "out.csv")]) == 0
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["mean"], expected.predict(rows))
