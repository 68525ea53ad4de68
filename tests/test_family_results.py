"""Coefficients, predictions and scores of the non-Gaussian families."""

import functools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import metrics

import bmakit
from bmakit import InputError, families, model_priors, priors, search
from bmakit._outcomes.ranking import compute_concordance_values
from bmakit._posterior import family_posterior
from family_oracles import FAMILIES, LINKS, make_sample, sample_logistic_posterior

PARAMETRIC = [name for name in FAMILIES if name != "cox"]
ALL = ["x0", "x1", "x2"]


@functools.cache
def fit_sample(name):
    sample = make_sample(name, column_count=5, variables=("offset", "trials", "weights"))
    return sample, bmakit.fit(sample.X, sample.y, **sample.options)


def select_variables(sample, rows, names=("offset", "trials", "weights")):
    return {key: values[rows] for key, values in sample.variables.items() if key in names}


def build_scipy_distribution(name, eta, parameter, variables, mean_weight):
    if name in LINKS:
        return stats.binom(variables["trials"], LINKS[name].inverse(eta))
    if name == "poisson":
        return stats.poisson(np.exp(eta))
    parameter, weights = parameter[:, None], variables["weights"] / mean_weight
    if name == "negative binomial":
        return stats.nbinom(parameter, parameter / (parameter + np.exp(eta)))
    if name == "gamma":
        return stats.gamma(parameter * weights, scale=np.exp(eta) / (parameter * weights))
    return stats.t(4, eta, parameter / np.sqrt(weights))


def test_probabilities_and_moments_match_importance_sampling():
    sample = make_sample("logit", 120, 4, variables=())
    post = bmakit.fit(sample.X, sample.y, model_prior=model_priors.Uniform())
    _, mean, sd, probabilities = sample_logistic_posterior(sample.X, sample.y, 1)
    assert_allclose(post.predict(sample.X), probabilities, atol=0.004)
    slopes = post.sample(40_000, seed=0).slopes
    assert_allclose(slopes.mean(), mean, atol=0.01)
    assert_allclose(slopes.std(), sd, atol=0.01)


def test_covariance_correction_halves_the_error_of_a_row_with_high_leverage():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    X[0] = [-5, 9]
    y = rng.binomial(1, special.expit(X @ [1, 0.6] - 2.5))
    post = bmakit.fit(X, y, model_prior=model_priors.Uniform())
    # With the inverse Hessian as the covariance, the first row is off by 0.028.
    assert_allclose(post.predict(X), sample_logistic_posterior(X, y, 1, 20_000)[3], atol=0.016)


@pytest.mark.parametrize("name", PARAMETRIC)
def test_predictive_distribution_matches_scipy_averaged_over_draws(name):
    sample, post = fit_sample(name)
    rows = slice(3)
    X, y, variables = sample.X[rows].copy(), sample.y[rows], select_variables(sample, rows)
    X[0, 2:] += 6  # here the parameters are more uncertain than the response
    draws = post.sample(20_000, seed=0)
    eta = draws.intercept[:, None] + draws.slopes.to_numpy() @ X.T + variables["offset"]
    mean_weight = sample.get("weights").mean()
    expected = build_scipy_distribution(name, eta, draws.family_parameter, variables, mean_weight)
    predictive = post.predictive(X, **variables)
    density = expected.pmf if predictive.is_discrete else expected.pdf

    assert_allclose(predictive.cdf(y), expected.cdf(y).mean(axis=0), atol=0.006)
    assert_allclose(predictive.log_density(y), np.log(density(y).mean(axis=0)), atol=0.03)
    means = expected.mean()
    assert_allclose(predictive.mean, means.mean(axis=0), rtol=0.02, atol=0.01)
    sd = np.sqrt(expected.var().mean(axis=0) + means.var(axis=0))
    assert_allclose(predictive.sd[1:], sd[1:], rtol=0.02)
    quantile = predictive.quantile(0.9)
    assert (predictive.cdf(quantile) > 0.9 - 1e-6).all()
    assert (predictive.cdf(quantile - (1 if predictive.is_discrete else 1e-3)) < 0.9).all()
    values = predictive.sample(40_000, seed=1)
    assert_allclose((values <= y).mean(axis=0), predictive.cdf(y), atol=0.01)
    crps = np.abs(values - y).mean(axis=0) - np.abs(np.diff(values, axis=0)).mean(axis=0) / 2
    assert_allclose(predictive.crps(y), crps, rtol=0.03, atol=0.005)

    for scale, reference in (("link", eta), ("response", means)):
        bounds = post.predict_interval(X, 0.8, noise=False, scale=scale, **variables)
        fractions = (reference[:, :, None] <= bounds).mean(axis=0)
        assert_allclose(fractions, np.tile([0.1, 0.9], (3, 1)), atol=0.01)


@pytest.mark.parametrize(("name", "offset"), [("poisson", 25), ("poisson", 5), ("logit", 0)])
def test_prediction_is_right_when_the_noise_is_far_narrower_than_the_parameters(name, offset):
    sample, post = fit_sample(name)
    post = post.conditional_on(ALL)
    variables = {"offset": offset} | ({"trials": 10**7} if name == "logit" else {})
    X = 3 * sample.X[:2]
    predictive, link = (post.predictive(X, scale=s, **variables) for s in ("response", "link"))
    y = predictive.quantile(0.97)
    z = np.linspace(-8, 8, 200_001)[:, None]
    if offset == 25:  # the noise is negligible, and the count is lognormal
        expected = stats.lognorm(link.sd, scale=np.exp(link.mean))
        cdf, density = expected.cdf(y), expected.pdf(y)
    else:
        expected = build_scipy_distribution(name, link.mean + link.sd * z, None, variables, 1)
        weights = special.softmax(-(z[:, 0] ** 2) / 2)
        cdf, density = weights[::10] * 10 @ expected.cdf(y)[::10], weights @ expected.pmf(y)
    assert_allclose(predictive.cdf(y), cdf, atol=2e-4)
    assert_allclose(predictive.log_density(y), np.log(density), atol=1e-3)
    assert_allclose(cdf, 0.97, atol=0.003)


@pytest.mark.parametrize("name", ["poisson", "negative binomial", "gamma", "student"])
def test_merged_components_and_short_rules_match_a_dense_rule_over_all_components(name):
    sample = make_sample(name, 400, 6, variables=())
    post = bmakit.fit(sample.X, sample.y, model_prior=model_priors.Uniform(), **sample.options)
    X = sample.X[:5] * np.array([0.3, 1, 1.5, 2.5, 4])[:, None]
    predictive, mixture = post.predictive(X), post.parameters.mixture
    means, sds = mixture.project_rows(mixture.build_working_rows(X))
    means += (post.predict(X, scale="link") - means @ mixture.weights)[:, None]
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    eta = np.repeat(means.T + sds.T * nodes[:, None, None], len(nodes), axis=0).reshape(-1, len(X))
    t, scale = mixture.log_precision, post.state.standardization.response_norm
    log_precision = np.tile(t.means + t.sds * nodes[:, None], (len(nodes), 1)).ravel()
    parameter = (
        post.family.convert_log_precision(log_precision, scale) if name != "poisson" else None
    )
    expected = build_scipy_distribution(name, eta, parameter, {"weights": 1}, 1)
    masses = np.outer(np.outer(weights, weights), mixture.weights).ravel() / weights.sum() ** 2
    for y in predictive.quantile([0.01, 0.5, 0.99]).T:
        assert_allclose(predictive.cdf(y), masses @ expected.cdf(y), rtol=0, atol=2e-4)


@pytest.mark.parametrize("family", [families.Gamma(), families.NegativeBinomial()], ids=repr)
def test_crps_of_a_very_skewed_response_matches_sampling(family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), np.ceil(rng.gamma(0.15, 1e12, 200))
    predictive = bmakit.fit(X, y, family=family).predictive(X[:4])
    values = predictive.sample(200_000, seed=0)
    crps = np.abs(values - y[:4]).mean(axis=0) - np.abs(np.diff(values, axis=0)).mean(axis=0) / 2
    assert_allclose(predictive.crps(y[:4]), crps, rtol=0.05)


@pytest.mark.parametrize("name", list(LINKS))
def test_probabilities_are_accurate_far_from_the_data(name):
    sample, post = fit_sample(name)
    post, X = post.conditional_on(ALL), np.outer([-30, -8, 0.5, 8, 30], [1, 0, 1, 0, 0])
    link, z = post.predictive(X, scale="link", offset=0, trials=1), np.linspace(-9, 9, 4001)
    expected = special.softmax(-(z**2) / 2) @ LINKS[name].inverse(link.mean + np.outer(z, link.sd))
    assert_allclose(post.predict(X, offset=0, trials=1), expected, atol=1e-5)
    log_density = post.log_predictive_density(X, np.ones(5), offset=0, trials=1)
    assert_allclose(log_density, np.log(expected), atol=0.01)


def test_single_model_under_bic_has_statsmodels_intervals_and_marginal_effects():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.choice(list("abc"), 3000)})
    data["y"] = rng.binomial(1, special.expit(data["x"] + (data["g"] == "b")))
    post = bmakit.fit("y ~ x + g", data=data, prior=priors.BIC()).conditional_on(["x", "g"])
    reference = smf.logit("y ~ x + g", data).fit(disp=0)
    bounds = reference.conf_int().loc[post.mean.index]
    assert_allclose(post.coefficients()[["lower", "upper"]], bounds, atol=1e-4)
    assert_allclose(post.ratios()[["lower", "upper"]], np.exp(bounds), rtol=1e-4)
    assert_allclose(post.ratios()["odds_ratio"], np.exp(reference.params[bounds.index]), rtol=1e-4)
    effects = post.marginal_effects(data[:300])
    probabilities = reference.predict(data[:300])
    slope = reference.params["x"] * np.mean(probabilities * (1 - probabilities))
    assert effects.loc[("x", "slope"), "mean"] == pytest.approx(slope, abs=1e-3)
    at_a, at_b = (reference.predict(data[:300].assign(g=level)).mean() for level in "ab")
    assert effects.loc[("g", "b vs a"), "mean"] == pytest.approx(at_b - at_a, abs=1e-3)
    assert effects.loc[("x", "slope"), "sd"] == pytest.approx(
        reference.get_margeff().summary_frame().loc["x", "Std. Err."], rel=0.1
    )


def test_marginal_effect_follows_transforms_and_interactions():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.lognormal(size=200), "g": rng.integers(1, 4, 200)})
    data["y"] = rng.poisson(data["x"] ** (0.3 * data["g"]))
    post = bmakit.fit("y ~ log(x) * C(g)", data=data, family=families.Poisson())
    effects = post.marginal_effects(data)["mean"]
    change = post.predict(data.assign(x=data["x"] * 1.0001)) - post.predict(data)
    assert effects["x", "slope"] == pytest.approx(np.mean(change / data["x"]) * 1e4, rel=0.005)
    change = post.predict(data.assign(g=3)) - post.predict(data.assign(g=1))
    assert effects["g", "3 vs 1"] == pytest.approx(change.mean(), rel=0.005)
    slopes = post.sample(20_000, seed=0).slopes
    table = post.coefficients(0.8)
    assert_allclose(slopes.quantile([0.1, 0.9]).T, table[["lower", "upper"]], atol=0.01)
    assert_allclose(slopes.std(), post.sd, rtol=0.03)


@pytest.mark.parametrize(
    "prior", [None, priors.NonConjugateCauchy(), priors.HyperG(), priors.EmpiricalBayes("local")]
)
def test_coefficient_densities_have_the_moments_of_the_search(prior):
    sample = make_sample("negative binomial")
    post = bmakit.fit(sample.X, sample.y, prior=prior, **sample.options)
    for column in ("x0", "x2"):
        density = post.coefficient_density(column, np.linspace(-3, 3, 6001))
        x, masses = density.index.to_numpy(), density.to_numpy() / 1000
        assert masses @ x == pytest.approx(post.mean[column], abs=1e-3)
        assert masses @ x**2 == pytest.approx(post.mean[column] ** 2 + post.sd[column] ** 2, 0.01)


def test_negative_binomial_without_overdispersion_predicts_as_poisson():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = rng.binomial(20, special.expit(X[:, 0] / 3 - 2))
    y = np.clip(y, 1, 4)
    scores = [
        bmakit.fit(X, y, family=family, prior=priors.BIC()).score(X[:20], y[:20])
        for family in (families.NegativeBinomial(), families.Poisson())
    ]
    assert_allclose(*scores, rtol=1e-3)


def test_thinned_model_sample_is_accurate_and_reports_its_error(monkeypatch):
    sample = make_sample("logit", 80, 12, variables=())
    post = bmakit.fit(sample.X, sample.y, model_prior=model_priors.Uniform())
    thinned = post.predictive(sample.X, noise=False)
    monkeypatch.setattr(family_posterior, "_MAX_PREDICTION_MODEL_COUNT", 4096)
    exact = replace(post).predictive(sample.X, noise=False)
    assert 0 < np.abs(thinned.mean - exact.mean).max() < 0.002
    errors = (thinned.cdf(0.5) - exact.cdf(0.5)) ** 2
    assert 0.3 < np.sqrt(errors.mean() / np.mean(thinned.cdf_se(0.5) ** 2)) < 3


def test_intervals_and_probabilities_are_calibrated_on_data_from_the_prior():
    rng, ranks, pairs = np.random.default_rng(0), [], []
    X = stats.zscore(rng.normal(size=(100, 3)), ddof=1)
    for _ in range(60):
        eta = X @ (rng.normal(size=3) * rng.integers(2, size=3)) + rng.uniform(-1, 1)
        y, new_y = rng.binomial(1, special.expit(eta), (2, 100))
        post = bmakit.fit(X, y, model_prior=model_priors.Uniform(), threads=1)
        ranks.append(post.predictive(X, scale="link").cdf(eta))
        pairs.append([post.predict(X), new_y])
    assert np.mean(np.abs(np.array(ranks) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.04)
    predicted, observed = np.concatenate(pairs, axis=1)
    for is_in_bin in (predicted < 0.25, np.abs(predicted - 0.5) <= 0.25, predicted > 0.75):
        assert observed[is_in_bin].mean() == pytest.approx(predicted[is_in_bin].mean(), abs=0.03)


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (False, True), ("no", "yes")])
def test_binary_scores_match_scikit_learn_for_any_labels(labels):
    sample = make_sample("logit", variables=("weights",))
    y, weights = np.array(labels)[sample.y.astype(int)], sample.get("weights")
    post = bmakit.fit(sample.X, y, weights=weights)
    scores, arguments = post.score(sample.X, y, weights=weights), (sample.y, post.predict(sample.X))
    for name, metric in {
        "lps": metrics.log_loss,
        "brier": metrics.brier_score_loss,
        "crps": metrics.brier_score_loss,
        "auc": metrics.roc_auc_score,
    }.items():
        assert scores[name] == pytest.approx(metric(*arguments, sample_weight=weights))
    assert scores["coverage"] == pytest.approx(1)


def test_concordance_counts_pairs_with_ties_and_censoring():
    rng = np.random.default_rng(0)
    times, risks, events = rng.integers(0, [[12], [7], [2]], (3, 80)).astype(float)
    weights = rng.uniform(1, 3, 80)
    outlasts = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    pairs = outlasts * np.outer(events * weights, weights)
    expected = np.sum(pairs * (np.sign(risks[:, None] - risks) + 1) / 2) / pairs.sum()
    values = compute_concordance_values(times, events, risks, weights)
    assert np.average(values, weights=weights) == pytest.approx(expected)


def test_cox_survival_and_log_score_match_statsmodels():
    rng = np.random.default_rng(0)
    X, event = rng.normal(1, 1, (1500, 3)), rng.binomial(1, 0.7, 1500)
    times = rng.exponential(np.exp(-X @ [0.7, -0.4, 0]))
    post = bmakit.fit(X, times, event=event, prior=priors.BIC()).conditional_on(ALL)
    reference = sm.PHReg(times, X, event).fit()
    event_times, hazards, _ = reference.baseline_cumulative_hazard[0]
    grid = event_times[[99, 499, 899]]
    # Its hazard at a time excludes that time's event.
    expected = np.exp(-np.outer(np.exp(X[:4] @ reference.params), hazards[[100, 500, 900]]))
    assert_allclose(post.survival(X[:4], grid), expected, atol=0.002)
    lower, upper = np.moveaxis(post.survival_interval(X[:4], grid), 2, 0)
    assert (lower < expected).all()
    assert (expected < upper).all()
    assert post.survival(X[:1], [0, 1e9]).iloc[0].tolist() == pytest.approx(
        [1, np.nan], nan_ok=True
    )
    assert post.score(X, times, event=event)["lps"] == pytest.approx(-reference.llf / 1500, 1e-4)
    link = post.predict(X, scale="link")
    assert_allclose(link, (X - X.mean(axis=0)) @ reference.params, atol=1e-4)


def test_survival_interval_of_the_null_model_has_the_nelson_aalen_variance():
    sample = make_sample("cox", 400, variables=())
    post = bmakit.fit(sample.X, sample.y, **sample.options).conditional_on([])
    at_risk = (sample.y >= sample.y[:, None]).sum(axis=1)[
        (sample.y <= 20) & (sample.get("event") > 0)
    ]
    hazard, sd = np.sum(1 / at_risk), np.sqrt(np.sum(1 / at_risk**2))
    assert post.survival(sample.X[:1], 20).iloc[0, 0] == pytest.approx(np.exp(-hazard))
    expected = np.exp(-hazard + np.array([-1.96, 1.96]) * sd)
    assert_allclose(post.survival_interval(sample.X[:1], 20)[0, 0], expected, atol=0.005)
    assert_allclose(post.predict_interval(sample.X[:1], noise=False), 1)


@pytest.mark.parametrize("name", list(FAMILIES))
def test_loaded_and_unpickled_fits_give_identical_answers(name, tmp_path):
    sample = make_sample(name, variables=("offset", "trials", "weights"))
    settings = {"prior": priors.Robust(), "search": search.MC3(2000), "seed": 0}
    post = bmakit.fit(sample.X, sample.y, **sample.options, **(settings if name == "logit" else {}))
    post.save(tmp_path / "fit.bma")
    variables = select_variables(sample, slice(4), ("offset", "trials", "event"))
    for restored in (bmakit.load(tmp_path / "fit.bma"), pickle.loads(pickle.dumps(post))):
        assert restored.family == post.family
        assert repr(restored) == repr(post)
        for evaluate in (
            lambda fit: fit.coefficients(),
            lambda fit: fit.score(sample.X[:4], sample.y[:4], **variables),
            lambda fit: fit.conditional_on("best").sample(5, seed=0).slopes,
        ):
            assert_array_equal(evaluate(restored), evaluate(post))


def test_new_rows_take_offset_and_trials_from_the_columns_of_the_fit():
    sample, from_arrays = fit_sample("logit")
    data = pd.DataFrame(sample.X).add_prefix("x").assign(y=sample.y, **sample.variables)
    post = bmakit.fit("y ~ .", data=data, **{name: name for name in sample.variables})
    variables = select_variables(sample, slice(None), ("offset", "trials"))
    assert_allclose(post.predict(data), from_arrays.predict(sample.X, **variables))
    assert_allclose(post.predict(data), data["trials"] * post.predict(data, trials=1))


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("logit", lambda post, X: post.predict(X, trials=1), "need offset"),
        ("logit", lambda post, X: post.predict(X, offset=0, trials=0.5), "positive integers"),
        ("logit", lambda post, X: post.score(X, [3, 1], offset=0, trials=2), "impossible"),
        ("logit", lambda post, X: post.survival(X), "Cox"),
        ("logit", lambda post, X: post.family_parameters(), "no parameter"),
        ("probit", lambda post, X: post.ratios(), "not a ratio"),
        ("poisson", lambda post, X: post.predict(X, offset=0, trials=1), "no trials"),
        ("poisson", lambda post, X: post.predict(X, offset=0, scale="log"), "scale"),
        ("gamma", lambda post, X: post.sigma, "family_parameters"),
        ("gamma", lambda post, X: post.score(X, [0, 1], offset=0), "impossible"),
        ("cox", lambda post, X: post.predict_interval(X, offset=0), "noise=False"),
        ("cox", lambda post, X: post.score(X, [1, 2], offset=0), "need event"),
        ("cox", lambda post, X: post.marginal_effects(X, offset=0), "ratios"),
        ("cox", lambda post, X: post.survival(X, [-1], offset=0), "times"),
    ],
)
def test_invalid_request_names_its_cause(name, call, message):
    sample, post = fit_sample(name)
    with pytest.raises(InputError, match=message):
        call(post, sample.X[:2])
