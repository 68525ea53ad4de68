"""BAS and the Gibbs samplers, each against the posterior that it targets."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import bmakit
import oracles
from bmakit import InputError, priors, search
from cases import (
    EXACT_PRIORS,
    OTHER_PRIORS,
    RIDGE_PRIORS,
    assert_within_error,
    fit_uniform,
    load_growth_data,
    make_regression_data,
)


@pytest.mark.parametrize("prior", RIDGE_PRIORS, ids=repr)
@pytest.mark.parametrize("search_method", [search.KuoMallick(), search.GVS()], ids=repr)
@pytest.mark.parametrize("row_count", [4, 40])
def test_kuo_mallick_and_gvs_match_brute_force(prior, search_method, row_count):
    X, y = make_regression_data(row_count)
    post, exact = fit_uniform(X, y, prior, search_method), oracles.compute_posterior(X, y, prior)
    assert_within_error(post, exact, 0.05 if row_count > 4 else 0.3)
    assert_allclose(post.size_distribution, exact.sizes, atol=0.02)


def compute_ssvs_posterior(X, y, prior, ratio):
    """Model probabilities, by a grid over log σ² and the slab's log variance."""
    Z, y = X - X.mean(axis=0), y - y.mean()
    if prior.standardize:
        Z, y = Z / Z.std(axis=0, ddof=1), y / y.std(ddof=1)
    error_variance = np.exp(np.linspace(-4, 3, 200))[:, None]
    is_conjugate = isinstance(prior, priors.ConjugateRidge)
    log_prior = (
        -(1 + is_conjugate) * (prior.a0 * np.log(error_variance) + prior.b0 / error_variance) / 2
    )
    if is_conjugate:
        slab_variance = error_variance / prior.precision
    elif isinstance(prior, priors.NonConjugateNormal):
        slab_variance = np.array([[prior.omega**2]])
    else:
        slab_variance, df = np.exp(np.linspace(-9, 20, 300))[None], getattr(prior, "df", 1)
        log_prior = log_prior - df * (np.log(slab_variance) + prior.omega**2 / slab_variance) / 2
    models, log_weights = np.array(list(itertools.product([0, 1], repeat=X.shape[1]))), []
    for model in models:
        left_vectors, singular_values, _ = np.linalg.svd(
            Z * np.where(model, 1, 1 / ratio), full_matrices=False
        )
        variances = error_variance[..., None] + slab_variance[..., None] * singular_values**2
        projections = left_vectors.T @ y
        complement_deviance = (len(y) - 1 - len(singular_values)) * np.log(error_variance) + (
            y @ y - projections @ projections
        ) / error_variance
        column_deviance = (np.log(variances) + projections**2 / variances).sum(axis=-1)
        log_weights.append(logsumexp(log_prior - (complement_deviance + column_deviance) / 2))
    return models, np.exp(log_weights - logsumexp(log_weights))


@pytest.mark.parametrize("prior", RIDGE_PRIORS, ids=repr)
def test_ssvs_matches_the_continuous_spike_posterior(prior):
    X, y = make_regression_data(columns=4)
    models, probability = compute_ssvs_posterior(X, y, prior, 4)
    post = fit_uniform(X, y, prior, search.SSVS(ratio=4))
    assert np.all(np.abs(post.pip - probability @ models) < 4.5 * post.pip_se)
    point_mass_pip = oracles.compute_posterior(X, y, prior).pip
    assert np.abs(probability @ models - point_mass_pip).max() > 10 * post.pip_se.max()
    assert_allclose(post.top_models(3)["probability"], np.sort(probability)[:-4:-1], atol=0.01)
    assert post.model_probability("best") == post.top_models(1)["probability"][0]


@pytest.mark.parametrize(
    "search_method", [search.SSVS(500), search.KuoMallick(500), search.GVS(500)], ids=repr
)
def test_gibbs_samplers_default_to_a_slab_prior_and_raise_for_others(search_method):
    post = bmakit.fit(*make_regression_data(), search=search_method)
    assert post.prior == priors.NonConjugateNormal()
    for prior, message in [(priors.G(), "independent"), (OTHER_PRIORS[-1], "evidence='exact'")]:
        with pytest.raises(InputError, match=message):
            fit_uniform(*make_regression_data(), prior, search_method)


@pytest.mark.parametrize("prior", EXACT_PRIORS + OTHER_PRIORS, ids=repr)
def test_bas_matches_enumeration_and_is_exact_when_exhaustive(prior):
    X, y = load_growth_data()
    X = X.iloc[:, :12]
    exact = fit_uniform(X, y, prior)
    post = fit_uniform(X, y, prior, search.BAS(1500))
    assert np.all(np.abs(post.pip - exact.pip) < 4.5 * post.pip_se + 2e-3)
    assert_allclose(post.sd, exact.sd, rtol=0.1)  # over seeds, their relative SD is up to 2.3%
    assert list(post.top_models(5)["terms"]) == list(exact.top_models(5)["terms"])
    assert post.top_models(1000)["terms"].is_unique
    assert fit_uniform(X, y, prior, search.BAS(4096)).summary().equals(exact.summary())


@pytest.mark.filterwarnings("ignore::bmakit.ConvergenceWarning")  # a few runs rightly warn
def test_bas_pip_se_is_calibrated():
    X, y = load_growth_data()
    X = X.iloc[:, :24]
    exact = fit_uniform(X, y).pip
    runs = [fit_uniform(X, y, search_method=search.BAS(10_000), seed=seed) for seed in range(30)]
    errors = np.array([run.pip - exact for run in runs])
    reported_se = np.array([run.pip_se for run in runs])
    assert 0.7 < np.sqrt(np.mean(errors**2) / np.mean(reported_se**2)) < 1.3
    assert np.abs(errors.mean(axis=0)).max() < reported_se.mean(axis=0).max()
