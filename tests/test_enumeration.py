"""Sums over every model, against brute force."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import logsumexp

import bmakit
import oracles
from bmakit import InputError, model_priors, priors, search
from bmakit.search import _enumerator
from cases import (
    EXACT_PRIORS,
    G_PRIORS,
    assert_exact,
    fit_uniform,
    load_growth_data,
    make_regression_data,
    parse_column_indices,
)


@pytest.mark.parametrize("prior", EXACT_PRIORS, ids=repr)
def test_enumeration_matches_brute_force(prior):
    X, y = make_regression_data(25, 6)
    exact = oracles.compute_posterior(X, y, prior, lambda model: -0.4 * len(model))
    post = fit_uniform(X, y, prior, model_prior=model_priors.LossBased(0.4))
    assert_exact(post, exact)
    assert_allclose(post.size_distribution, exact.sizes, atol=1e-7)
    assert post.intercept == pytest.approx(y.mean() - X.mean(axis=0) @ exact.mean, abs=1e-7)
    assert (post.pip_se == 0).all()
    if prior in G_PRIORS:
        assert post.shrinkage == pytest.approx(exact.shrinkage, abs=1e-8)
    top_models = post.top_models(10)
    ranking = np.argsort(-exact.probability)[:10]
    assert list(map(parse_column_indices, top_models["terms"])) == [
        exact.models[index] for index in ranking
    ]
    assert_allclose(top_models["log_bf"], exact.log_bf[ranking], atol=1e-7)
    assert_allclose(top_models["probability"], exact.probability[ranking], atol=1e-7)
    assert top_models.attrs["mass"] == pytest.approx(exact.probability[ranking].sum())


def make_polynomial_design(row_count):
    t = np.random.default_rng(0).uniform(1, 3, (row_count, 3))
    return np.column_stack([t, t**2, t**3, t**4, t[:, 0] * t[:, 1]])


@pytest.mark.parametrize(
    "X",
    [make_regression_data(5000, 13)[0], make_polynomial_design(200)],
    ids=["log weights span thousands", "collinear"],
)
def test_a_deep_tree_matches_least_squares(X):
    y = X[:, -1] - X[:, 1] + 0.3 * np.random.default_rng(1).normal(size=len(X))
    sizes, relative_rss, coefficients = oracles.fit_all_models(X, y)
    log_bf = oracles.compute_log_bf(100, len(X), sizes, relative_rss)
    weights = np.exp(log_bf - logsumexp(log_bf))
    post = fit_uniform(X, y, priors.G(100))
    assert_allclose(post.pip, weights @ (coefficients != 0), atol=1e-9)
    assert_allclose(post.mean, weights @ coefficients * 100 / 101, atol=1e-8)


def test_global_empirical_bayes_maximises_the_weighted_evidence():
    X, y = make_regression_data(30, 7)
    sizes, relative_rss, _ = oracles.fit_all_models(X, y)
    optimum = optimize.minimize_scalar(
        lambda t: -logsumexp(oracles.compute_log_bf(math.exp(t), 30, sizes, relative_rss) - sizes),
        (1, 3),
        tol=1e-12,
    )
    options = {"prior": priors.EmpiricalBayes("global"), "model_prior": model_priors.LossBased(1)}
    expected = 1 / (1 + math.exp(-optimum.x))
    assert fit_uniform(X, y, **options).shrinkage == pytest.approx(expected, abs=1e-7)
    sampled = fit_uniform(X, y, search_method=search.MC3(200_000), **options)
    assert sampled.shrinkage == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("prior", "column_count"),
    [(priors.G("unit"), 23), (priors.HyperG(), 22), (priors.NonConjugateCauchy(), 18)],
    ids=repr,
)
def test_result_is_invariant_to_column_order_and_threads(prior, column_count):
    X, y = load_growth_data()
    X = X.iloc[:, -column_count:]
    post = fit_uniform(X, y, prior, search.Enumerate(), threads=1)
    assert post.summary().equals(fit_uniform(X, y, prior, search.Enumerate(), threads=3).summary())
    shuffled = fit_uniform(X.sample(frac=1, axis=1, random_state=0), y, prior, search.Enumerate())
    assert_allclose(shuffled.summary().loc[X.columns], post.summary(), rtol=1e-6)
    assert list(map(set, shuffled.top_models()["terms"])) == list(
        map(set, post.top_models()["terms"])
    )


@pytest.mark.parametrize(
    "prior", [*G_PRIORS, priors.ZellnerSiow(base="full"), priors.ConjugateRidge()], ids=repr
)
@pytest.mark.parametrize(
    "model_prior",
    [model_priors.BetaBinomial(1, 4), model_priors.Bernoulli(np.linspace(0.02, 0.7, 21))],
    ids=["size", "odds"],
)
def test_pruned_mass_is_within_omitted_mass(prior, model_prior):
    X, y = make_regression_data(300, 21)
    unpruned = fit_uniform(X, y, prior, search.Enumerate(), model_prior=model_prior)
    pruned = fit_uniform(X, y, prior, search.Enumerate(tolerance=0.01), model_prior=model_prior)
    top_probabilities = [post.top_models(1)["probability"][0] for post in (unpruned, pruned)]
    assert unpruned.omitted_mass == 0
    assert 0 < pruned.omitted_mass <= 0.01
    assert 1 - top_probabilities[0] / top_probabilities[1] <= pruned.omitted_mass + 1e-12
    assert np.abs(pruned.pip - unpruned.pip).max() <= pruned.omitted_mass + 1e-12


def make_exact_subtotal():
    """Models of probability below 1e-12 hold much of the variance of the subtotal's coefficient."""
    X, _ = make_regression_data(5000, 23)
    noise = np.random.default_rng(1).normal(size=(2, 5000))
    X[:, 5] = X[:, :4].sum(axis=1) + 1e-4 * noise[0]
    return X, X[:, :4].sum(axis=1) + 1e-4 * noise[0] + 1e-3 * noise[1]


@pytest.mark.parametrize(
    "make_data",
    [
        lambda: make_regression_data(300, 23),
        lambda: make_regression_data(50_000, 23),
        make_exact_subtotal,
    ],
    ids=["diffuse", "concentrated", "subtotal"],
)
def test_default_pruning_preserves_the_summary_and_the_top_models(make_data):
    X, y = make_data()
    options = {"model_prior": model_priors.Bernoulli(0.1), "progress": False}
    post = bmakit.fit(X, y, threads=1, **options)
    unpruned = bmakit.fit(X, y, search=search.Enumerate(), **options)
    assert unpruned.omitted_mass == 0 < post.omitted_mass <= post.search.tolerance == 1e-10
    assert_exact(post, unpruned, 1e-7)
    assert list(post.top_models(1000)["terms"]) == list(unpruned.top_models(1000)["terms"])
    assert post.summary().equals(bmakit.fit(X, y, threads=3, **options).summary())


@pytest.mark.parametrize(
    ("prior", "column_count"),
    [(priors.ZellnerSiow(), 23), (priors.NonConjugateNormal(), 19)],
    ids=repr,
)
def test_a_long_enumeration_keeps_an_unbiased_model_sample(prior, column_count, monkeypatch):
    X, y = load_growth_data()
    post = bmakit.fit(X.iloc[:, :column_count], y, prior=prior)
    monkeypatch.delattr(_enumerator.Enumerator, "run")
    sample = post.parameters.model_sample
    assert len(sample.weights) == _enumerator.MAX_MODEL_SAMPLE_SIZE
    for column, pip in enumerate(post.pip):
        is_included = np.zeros(len(sample.weights))
        is_included[sample.models.row_indices[sample.models.values == column]] = 1
        estimate, standard_error = sample.estimate_mean(is_included)
        assert abs(estimate - pip) < 5 * standard_error + 1e-4


def test_pruned_enumeration_of_fifty_columns_matches_sampling():
    X, y = make_regression_data(500, 50)
    sparse_prior = model_priors.Bernoulli(0.01)
    post = fit_uniform(X, y, priors.G(), search.Enumerate(tolerance=1e-3), model_prior=sparse_prior)
    sampled = fit_uniform(X, y, priors.G(), search.Adaptive(0.001), model_prior=sparse_prior)
    assert np.all(np.abs(post.pip - sampled.pip) < 4.5 * sampled.pip_se + post.omitted_mass)


def test_a_ridge_mixture_prunes_only_negligible_mass():
    X, y = make_regression_data(200, 16)
    post = fit_uniform(X, y, priors.NonConjugateCauchy(), model_prior=model_priors.Bernoulli(0.003))
    top_models = post.top_models(1000)
    assert 0 < post.omitted_mass < 1e-6
    # The listed models' evidence is computed separately from the tree.
    assert top_models.attrs["mass"] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    "search_method", [search.Enumerate(), search.Enumerate(tolerance=1e-9)], ids=repr
)
@pytest.mark.parametrize("column_count", [55, 2000])
def test_enumeration_over_max_hours_raises_with_time_estimate(search_method, column_count):
    X, y = make_regression_data(60, column_count)
    with pytest.raises(
        InputError, match=rf"2\^{column_count} models would take about .* (days|years)"
    ):
        fit_uniform(X, y, search_method=search_method)


def test_the_default_search_enumerates_only_small_spaces():
    X, y = load_growth_data()
    assert bmakit.fit(X.iloc[:, :22], y).search == search.Enumerate()
    assert bmakit.fit(X, y).search == search.Adaptive()
    laplace = priors.NonConjugateNormal(evidence="laplace")
    assert bmakit.fit(X.iloc[:, :22], y, prior=laplace).search == search.Adaptive()
