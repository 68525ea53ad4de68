"""Predictive distributions, against brute force."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
lazy import polars as pl

import bmakit
import oracles
import reference
from bmakit import InputError, covariances, model_priors, priors, search
from bmakit._arrays import RaggedArray
from bmakit._posterior import student_mixture
from bmakit._posterior.resampling import compute_resample_size
from bmakit.search import _enumerator, _follow_up
from bmakit.search._model_sample import WeightedModelSample
from cases import EXACT_PRIORS, OTHER_PRIORS, fit_uniform, load_growth_data, make_regression_data

NEW_ROWS = np.array([[0.3, -1.0, 2.0, 0.5], [4.0, 3.0, -5.0, 0.0]])
REPRESENTATIVE_PRIORS = [
    priors.G(),
    priors.HyperG(),
    priors.NonConjugateNormal(),
    priors.NonConjugateCauchy(),
]


@pytest.mark.parametrize(
    "prior", [prior for prior in EXACT_PRIORS if not prior.reports_standard_errors], ids=repr
)
@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize("row_count", [7, 60])
def test_predictive_distribution_matches_brute_force(prior, noise, row_count):
    X, y = make_regression_data(row_count, 4)
    predictive = fit_uniform(X, y, prior).predictive(NEW_ROWS, noise=noise)
    points = predictive.mean[:, None] + predictive.sd[:, None] * [-6, -1, 0.2, 3]
    for row, x in enumerate(NEW_ROWS):
        exact = oracles.Mixture(X, y, prior, x - X.mean(axis=0), noise + 1 / row_count)
        assert_allclose(predictive.mean[row], y.mean() + exact.weights @ exact.locations, rtol=1e-7)
        assert_allclose(predictive.sd[row], exact.sd, rtol=1e-6)
        assert_allclose(predictive.cdf(points)[row], exact.cdf(points[row] - y.mean()), atol=1e-7)
        assert_allclose(
            predictive.log_density(points)[row],
            np.log(exact.density(points[row] - y.mean())),
            atol=1e-5,
        )
        assert_allclose(
            exact.cdf(predictive.interval(0.9)[row] - y.mean()), [0.05, 0.95], atol=1e-7
        )
    assert not predictive.interval_se().any()


@pytest.mark.parametrize("prior", REPRESENTATIVE_PRIORS, ids=repr)
@pytest.mark.parametrize("row_count", [5, 60])
def test_densities_integrate_to_one_and_the_crps_is_its_integral(prior, row_count):
    predictive = fit_uniform(*make_regression_data(row_count, 4), prior).predictive(NEW_ROWS[:1])
    observed, nodes = predictive.mean[0] + 1.3, np.linspace(0, 12, 3001)
    steps = np.sinh(nodes)
    below, above = (observed + sign * steps[None] for sign in (-1, 1))
    mass = np.exp(predictive.log_density(below)) + np.exp(predictive.log_density(above))
    assert integrate.simpson(mass[0] * np.cosh(nodes), nodes) == pytest.approx(1, abs=1e-6)
    squared_tails = predictive.cdf(below) ** 2 + (1 - predictive.cdf(above)) ** 2
    assert_allclose(
        predictive.crps(observed),
        integrate.simpson(squared_tails[0] * np.cosh(nodes), nodes),
        rtol=1e-4,
    )


@pytest.mark.parametrize("df", [math.inf, 1])
def test_the_laplace_density_is_the_ratio_of_the_papers_evidences(df):
    X, y = make_regression_data(25, 2)
    oracle, new, value = reference.NonConjugate(df, 0.7, 0.01, 0.001), np.array([[0.5, -1.0]]), 4.0
    post = fit_uniform(X, y, priors.StudentT(df, 0.7, standardize=False, evidence="laplace"))

    def compute_log_evidence(X, y, model):
        n = len(y)
        constant = -n / 2 * math.log(2 * math.pi) - math.log(n) / 2
        if df == 1:
            constant += math.lgamma((n - 1 + 0.01) / 2) + n / 2 * math.log(2)
        return constant + oracle.log_evidence((X - X.mean(axis=0))[:, model], y - y.mean())

    expected = 0
    for terms, _, probability in post.top_models(4).itertuples(index=False):
        model = [int(name[1]) for name in terms]
        expected += probability * math.exp(
            compute_log_evidence(np.vstack([X, new]), np.append(y, value), model)
            - compute_log_evidence(X, y, model)
        )
    assert post.log_predictive_density(new, [value]) == pytest.approx(math.log(expected), abs=1e-5)


@pytest.mark.parametrize("prior", EXACT_PRIORS + OTHER_PRIORS, ids=repr)
def test_draws_follow_predictive_distribution(prior):
    predictive = fit_uniform(*make_regression_data(15, 4), prior).predictive(NEW_ROWS)
    draws = predictive.sample(4000, seed=1)
    assert draws.shape == (4000, 2)
    assert min(stats.kstest(row, "uniform").pvalue for row in predictive.cdf(draws.T)) > 1e-4
    assert np.array_equal(draws, predictive.sample(4000, seed=1))


@pytest.mark.parametrize("prior", REPRESENTATIVE_PRIORS, ids=repr)
@pytest.mark.parametrize(
    "search_method",
    [search.MC3(30_000), search.Adaptive(0.02), search.BAS(1500), "priority sampling"],
    ids=repr,
)
def test_a_sample_of_models_is_unbiased_and_reports_its_error(prior, search_method, monkeypatch):
    X, y = load_growth_data()
    X = X.iloc[:, :13]
    exact = fit_uniform(X, y, prior).predictive(X[:8])
    expected = np.column_stack([exact.interval(), exact.log_density(y[:8])])
    monkeypatch.setattr(_enumerator, "MAX_MODEL_SAMPLE_SIZE", 400)
    differences, errors = [], []
    for seed in range(12):
        post = fit_uniform(
            X, y, prior, None if search_method == "priority sampling" else search_method, seed=seed
        )
        if search_method == "priority sampling":
            monkeypatch.setattr(_follow_up, "_SEED", seed)
        predictive = post.predictive(X[:8])
        differences.append(
            np.column_stack([predictive.interval(), predictive.log_density(y[:8])]) - expected
        )
        errors.append(np.column_stack([predictive.interval_se(), predictive.log_density_se(y[:8])]))
    z_scores = np.array(differences) / np.sqrt(np.mean(np.square(errors), axis=0))
    assert 0.6 < np.sqrt(np.mean(z_scores**2)) < 1.4
    assert np.abs(z_scores.mean(axis=0)).max() < 1.3


def test_an_enumeration_too_long_to_repeat_is_sampled_by_chains(monkeypatch):
    X, y = load_growth_data()
    exact = fit_uniform(X.iloc[:, :14], y).predict_interval(X[:5])
    monkeypatch.setattr(_follow_up, "should_enumerate", lambda *_: False)
    predictive = fit_uniform(X.iloc[:, :14], y).predictive(X[:5])
    assert np.all(np.abs(predictive.interval() - exact) < 5 * predictive.interval_se())


@pytest.mark.parametrize(
    "prior", [priors.ConjugateRidge(2, 3, 2, False), priors.StudentT(5, 0.5, 6, 4, False)], ids=repr
)
def test_calibration_on_data_drawn_from_the_prior(prior):
    rng, ranks, pips, indicators = np.random.default_rng(0), [], [], []
    for _ in range(400):
        X, included = rng.normal(size=(13, 4)), rng.random(4) < 0.4
        sigma = math.sqrt(4 / rng.chisquare(6))
        scale = (
            sigma / math.sqrt(2)
            if isinstance(prior, priors.ConjugateRidge)
            else 0.5 * math.sqrt(5 / rng.chisquare(5))
        )
        y = X @ (included * scale * rng.normal(size=4)) + sigma * rng.normal(size=13)
        post = fit_uniform(X[1:], y[1:], prior, model_prior=model_priors.Bernoulli(0.4), threads=1)
        ranks.append(post.predictive(X[:1]).cdf(y[0])[0])
        pips.extend(post.pip)
        indicators.extend(included)
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    pips, indicators = np.array(pips), np.array(indicators)
    for low, high in [(0, 0.25), (0.25, 0.5), (0.5, 1)]:
        bin_pips = pips[(pips > low) & (pips <= high)]
        assert abs(
            indicators[(pips > low) & (pips <= high)].sum() - bin_pips.sum()
        ) < 3 * math.sqrt(bin_pips @ (1 - bin_pips))


def test_conditional_on_selects_the_named_model():
    X, y = make_regression_data(30, 4)
    post = fit_uniform(X, y, priors.BIC())
    assert post.conditional_on("median").median_model == post.median_model
    assert post.conditional_on("best").top_models()["terms"][0] == post.top_models()["terms"][0]
    assert_allclose(post.conditional_on([]).predict(NEW_ROWS), y.mean())


def test_new_columns_are_matched_by_name():
    X, y = load_growth_data()
    X = X.iloc[:, :6]
    post = fit_uniform(X, y)
    expected = post.predict_interval(X[:3])
    shuffled = X[:3].iloc[:, ::-1].assign(extra="text")
    for new in (
        shuffled,
        pl.DataFrame(shuffled.to_dict("list")),
        X[:3].to_numpy(),
        X[:3].to_dict("list"),
    ):
        assert_allclose(post.predict_interval(new), expected)
    for single_row in (X[:1], X.iloc[0], X.to_numpy()[0]):
        assert_allclose(post.predict_interval(single_row), expected[:1])
    assert post.predict_interval(X[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda post, X: post.predict(X.drop(columns="b")), "'b' is not in the data"),
        (lambda post, X: post.predict(X.assign(b=np.nan)), "40 in 'b'"),
        (lambda post, X: post.predict_interval(X.assign(c=np.inf)), "infinite values: 40 in 'c'"),
        (lambda post, X: post.predict(X.assign(a="text")), "'a' must hold real numbers"),
        (lambda post, X: post.predict(X.to_numpy()[:, :2]), "2 columns, but the fit had 3"),
        (lambda post, X: post.predict_interval(X, 95), "level"),
        (lambda post, X: post.log_predictive_density(X, [1, 2]), "40 rows but y has 2"),
        (lambda post, X: post.log_predictive_density(X, X["a"] * np.nan), "40 in 'y'"),
        (lambda post, X: post.log_predictive_density(X, X["a"][::-1]), "different indexes"),
        (lambda post, X: post.conditional_on(["z"]), "'z' is not among the terms"),
    ],
)
def test_invalid_new_rows_raise(call, message):
    X, y = make_regression_data(columns=3)
    X = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(InputError, match=message):
        call(fit_uniform(X, y), X)


@pytest.mark.parametrize("prior", REPRESENTATIVE_PRIORS, ids=repr)
def test_predictions_are_equivariant_and_finite_in_the_tails(prior):
    X, y = make_regression_data(columns=4)
    scales = np.array([1e-8, 1e8, 1, -3])
    unscaled, scaled = fit_uniform(X, y, prior), fit_uniform(X * scales, 1e5 * y + 1e9, prior)
    assert_allclose(
        scaled.predict_interval(NEW_ROWS * scales),
        1e5 * unscaled.predict_interval(NEW_ROWS) + 1e9,
        rtol=1e-9,
    )
    assert np.isfinite(unscaled.log_predictive_density(NEW_ROWS, [1e6, -1e6])).all()
    assert np.isfinite(unscaled.predict_interval(1e9 * NEW_ROWS, 1 - 1e-9)).all()


def test_a_fit_does_not_change_when_the_users_array_does():
    X, y = make_regression_data(20, 60)
    post, new = bmakit.fit(X, y, seed=1), X[:2].copy()
    expected = bmakit.fit(X.copy(), y.copy(), seed=1).predict_interval(new)
    X[:], y[:] = 0, 0
    assert np.array_equal(post.predict_interval(new), expected)


def test_intervals_from_fewer_components_are_within_their_reported_error(monkeypatch):
    post = bmakit.fit(*make_regression_data(60, 12, noise=3, seed=9))
    rows = np.random.default_rng(1).normal(size=(200, 12))
    predictive = post.predictive(rows)
    expected = np.vstack([post.predict_interval(block) for block in np.split(rows, 25)])
    monkeypatch.setattr(student_mixture, "_MAX_EVALUATION_COUNT", 1)
    standard_errors = predictive.interval_se()
    assert np.all(standard_errors < 0.02 * predictive.sd[:, None])
    assert 0.3 < np.sqrt(np.mean(((predictive.interval() - expected) / standard_errors) ** 2)) < 1.5


@pytest.mark.parametrize("has_covariance", [False, True])
def test_many_rows_at_once_agree_with_few_rows_that_are_not_resampled(has_covariance):
    X, y = make_regression_data(300, 13, noise=2, seed=4)
    covariance = covariances.SamplingVariance(np.linspace(1, 3, 300)) if has_covariance else None
    post = bmakit.fit(X, y, covariance=covariance)
    new_X, new_y = np.tile(X[:2], (150, 1)), np.tile(y[:2], 150)
    many, few = post.predictive(new_X), post.predictive(new_X[:2])
    assert few.interval_se().max() < many.interval_se().mean() / 5
    tolerance = 1e-3 * few.sd.min()
    for level in (0.95, 1 - 1e-6):
        assert_allclose(many.interval(level)[:2], few.interval(level), rtol=0, atol=tolerance)
    assert_allclose(many.crps(new_y)[:2], few.crps(new_y[:2]), rtol=0, atol=tolerance)
    assert_allclose(many.cdf(new_y)[:2], few.cdf(new_y[:2]), rtol=0, atol=5e-4)


def test_a_resample_of_the_computed_size_has_the_requested_error():
    random = np.random.default_rng(0)
    weights, values = special.softmax(3 * random.normal(size=5000)), random.normal(size=5000)
    sample = WeightedModelSample.from_probabilities(RaggedArray.from_singletons(5000), weights)
    size = compute_resample_size(weights, 2e-3)
    resamples = (sample.resample(size, random) for _ in range(300))
    estimates = [item.weights @ values[item.models.values] for item in resamples]
    assert size < 2000
    assert np.std(estimates) == pytest.approx(2e-3, rel=0.15)
