"""Evidence and moments under the paper's priors, against quadrature and a general optimiser."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bmakit
import oracles
import reference
from bmakit import priors, search
from cases import (
    assert_both_searches,
    assert_exact,
    assert_within_error,
    fit_uniform,
    load_growth_data,
    make_regression_data,
)

DEGREES_OF_FREEDOM = [math.inf, 1, 4]


def make_unstandardized_prior(df, omega, evidence="exact"):
    return priors.StudentT(df, omega, a0=0.01, b0=0.001, standardize=False, evidence=evidence)


def center_data(X, y):
    return X - X.mean(axis=0), y - y.mean()


def make_growth_models():
    X, y = (part.to_numpy() for part in load_growth_data())
    rng = np.random.default_rng(0)
    # Area and the labour force, columns 8 and 28, are a million times the scale of others.
    models = [[37], [8, 28, 26, 37], *(rng.choice(41, k, replace=False) for k in (3, 7, 12))]
    return [(X[:, columns], y) for columns in models]


def make_conflicting_data(df, seed):
    """Return data in conflict with the prior, and an omega at which the posterior is bimodal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8, 2))
    omega = {math.inf: 0.5, 1: 0.02, 4: 0.15}[df]
    return X, X @ [2.5, 1.5] + 0.25 * rng.normal(size=8), omega


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
def test_exact_evidence_matches_integral_over_coefficient(df):
    # Directly from eq. 5, with no scale mixture.
    X, y = make_regression_data(12, 1)
    Z, v = center_data(X, y)
    coefficient_prior = stats.norm(scale=0.3) if df == math.inf else stats.t(df, scale=0.3)

    def integrand(coefficient):
        ratio = (np.sum((v - Z[:, 0] * coefficient) ** 2) + 0.001) / (v @ v + 0.001)
        return coefficient_prior.pdf(coefficient) * ratio ** (-11.01 / 2)

    expected = math.log(integrate.quad(integrand, -np.inf, np.inf, epsrel=1e-11)[0])
    assert bmakit.log_bayes_factor(X, y, prior=make_unstandardized_prior(df, 0.3)) == pytest.approx(
        expected, abs=1e-8
    )


def test_conjugate_ridge_matches_the_multivariate_t_density():
    X, y = make_regression_data(15, 3)
    contrasts = np.linalg.svd(np.ones((15, 1)))[0][:, 1:].T
    Z = contrasts @ X

    def compute_log_density(shape):
        return stats.multivariate_t(shape=shape * 0.7 / 1.5, df=2 * 1.5).logpdf(contrasts @ y)

    expected = compute_log_density(np.eye(14) + Z @ Z.T / 2) - compute_log_density(np.eye(14))
    prior = priors.ConjugateRidge(2, a0=1.5, b0=0.7, standardize=False)
    assert bmakit.log_bayes_factor(X, y, prior=prior) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("evidence", ["exact", "laplace"])
def test_the_named_priors_are_student_t_priors(evidence):
    X, y = make_regression_data()

    def compute_log_bf(prior):
        return bmakit.log_bayes_factor(X, y, prior=prior)

    assert compute_log_bf(priors.NonConjugateCauchy(evidence=evidence)) == compute_log_bf(
        priors.StudentT(1, evidence=evidence)
    )
    assert compute_log_bf(priors.NonConjugateNormal(evidence=evidence)) == pytest.approx(
        compute_log_bf(priors.StudentT(1e12, evidence=evidence)),
        abs=1e-8 if evidence == "exact" else 0.3,
    )


def test_standardizing_means_unit_variance_with_divisor_n_minus_one():
    X, y = make_regression_data()
    standardized = X / X.std(axis=0, ddof=1), y / y.std(ddof=1)
    expected = bmakit.log_bayes_factor(
        *standardized, prior=priors.NonConjugateCauchy(b0=2, standardize=False)
    )
    assert bmakit.log_bayes_factor(X, y, prior=priors.NonConjugateCauchy(b0=2)) == pytest.approx(
        expected, abs=1e-10
    )


def compute_laplace_by_finite_differences(oracle, Z, y):
    mode = oracle.mode(Z, y)
    steps = np.diag(2e-3 / np.sqrt(np.diag(oracle.hessian(mode, Z, y))))
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    second_differences = [
        [
            sum(s * t * oracle.energy(mode + s * a + t * b, Z, y) for s, t in signs) / 4
            for a in steps
        ]
        for b in steps
    ]
    log_det = np.linalg.slogdet(second_differences)[1] - 2 * np.log(steps.diagonal()).sum()
    log_prior = stats.multivariate_t(np.zeros(len(mode)), oracle.omega**2, oracle.df).logpdf(mode)
    ratio = (np.sum((y - Z @ mode) ** 2) + oracle.b0) / (y @ y + oracle.b0)
    return (
        log_prior
        - (len(y) - 1 + oracle.a0) / 2 * math.log(ratio)
        + (len(mode) * math.log(2 * math.pi) - log_det) / 2
    )


def assert_laplace_evidence(X, y, df, omega):
    Z, v = center_data(X, y)
    oracle = reference.NonConjugate(df, omega, 0.01, 0.001)
    value = bmakit.log_bayes_factor(X, y, prior=make_unstandardized_prior(df, omega, "laplace"))
    assert value == pytest.approx(
        oracle.log_evidence(Z, v) - oracle.log_evidence(Z[:, :0], v), abs=2e-6
    )
    if df < math.inf:
        assert value == pytest.approx(compute_laplace_by_finite_differences(oracle, Z, v), abs=1e-4)


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
def test_laplace_evidence_matches_an_optimiser_on_the_raw_growth_data(df):
    for X, y in make_growth_models():
        assert_laplace_evidence(X, y, df, 0.4)


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
def test_laplace_evidence_takes_the_higher_of_two_modes(df):
    highest_mode_indices = set()
    for seed in range(25):
        X, y, omega = make_conflicting_data(df, seed)
        assert_laplace_evidence(X, y, df, omega)
        oracle = reference.NonConjugate(df, omega, 0.01, 0.001)
        modes = oracle.modes(*center_data(X, y))
        if not np.allclose(*modes, atol=0.1):
            highest_mode_indices.add(
                int(np.argmin([oracle.energy(mode, *center_data(X, y)) for mode in modes]))
            )
    assert highest_mode_indices == {0, 1}


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
def test_exact_evidence_covers_both_modes(df):
    for seed in range(6):
        X, y, omega = make_conflicting_data(df, seed)
        prior = (
            priors.NonConjugateNormal(omega, standardize=False)
            if df == math.inf
            else make_unstandardized_prior(df, omega)
        )
        exact = oracles.compute_posterior(X, y, prior)
        assert bmakit.log_bayes_factor(X, y, prior=prior) == pytest.approx(
            exact.log_bf[-1], abs=1e-8
        )
        assert_exact(fit_uniform(X, y, prior), exact)
        assert_within_error(fit_uniform(X, y, prior, search.MC3(400_000)), exact, moments=0.1)


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
@pytest.mark.parametrize("row_count", [50, 2000])
def test_moments_of_a_large_model_match_quadrature(df, row_count):
    X, y = center_data(*make_regression_data(row_count, 40))
    X *= np.geomspace(0.1, 10, 40)
    prior = priors.NonConjugateNormal(0.2, standardize=False)
    if df < math.inf:
        prior = make_unstandardized_prior(df, 0.2)
    values, vectors = np.linalg.eigh(X.T @ X)
    products = vectors.T @ X.T @ y
    rss = y @ y - np.sum(products**2 / values)
    spectrum = oracles.Spectrum(
        row_count, values, vectors, products, rss, y @ y, np.ones(40), False
    )
    _, mean, variance, _ = oracles.evaluate_model(prior, spectrum, 40)
    names = [f"x{column}" for column in range(40)]
    post = fit_uniform(X, y, prior, search.MC3(100), always=names[1:]).conditional_on(names)
    assert_allclose((post.mean - mean) / np.sqrt(variance), 0, atol=1e-7)
    assert_allclose(post.sd, np.sqrt(variance), rtol=1e-7)


def test_searches_find_narrow_mode_far_from_initial_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = 20 * X[:, 0] + 0.01 * rng.normal(size=500)
    prior = priors.NonConjugateNormal(0.5, standardize=False)
    assert_both_searches(X, y, prior, oracles.compute_posterior(X, y, prior))


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
def test_laplace_averages_follow_theorem_two(df):
    X, y = make_regression_data(20, 4)
    X = X * [1, 30, 0.05, 1]
    Z, v = center_data(X, y)
    oracle = reference.NonConjugate(df, 0.5, 0.01, 0.001)
    results = {}
    for model in oracles.list_models(4):
        mean, second_moment = oracle.moments(Z[:, model], v)
        results[model] = oracle.log_evidence(Z[:, model], v), mean, second_moment - mean**2, 1
    assert_both_searches(
        X,
        y,
        make_unstandardized_prior(df, 0.5, "laplace"),
        oracles.average_models(4, results),
        1e-6,
    )


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
def test_reference_derivatives_match_finite_differences(df):
    Z, y = center_data(*make_regression_data(20, 3))
    oracle = reference.NonConjugate(df, 0.5, 0.01, 0.001)
    point, derivatives = (
        np.array([0.3, -0.2, 0.5]),
        [oracle.energy, oracle.gradient, oracle.hessian, oracle.third_derivatives],
    )
    for function, derivative in zip(derivatives, derivatives[1:], strict=False):
        differences = [
            (function(point + step, Z, y) - function(point - step, Z, y)) / 2e-6
            for step in 1e-6 * np.eye(3)
        ]
        assert_allclose(differences, derivative(point, Z, y), atol=1e-6)


def test_reference_sampler_matches_enumeration():
    X, y = make_regression_data()
    post = fit_uniform(X, y, priors.G(40))
    pip, mean, sd = reference.mc3(X, y, reference.ConjugateG(40), 20_000)
    assert_allclose([pip, mean, sd], [post.pip, post.mean, post.sd], atol=0.03)
