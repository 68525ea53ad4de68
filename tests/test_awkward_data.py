"""Data on which other packages give NaN or wrong values, under every prior and search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bmakit
import oracles
from bmakit import InputError, priors, search
from cases import (
    EXACT_PRIORS,
    OTHER_PRIORS,
    RIDGE_PRIORS,
    assert_both_searches,
    assert_exact,
    assert_within_error,
    fit_uniform,
    make_regression_data,
)

every_exact_prior = pytest.mark.parametrize("prior", EXACT_PRIORS, ids=repr)
every_prior = pytest.mark.parametrize("prior", EXACT_PRIORS + OTHER_PRIORS, ids=repr)


@every_prior
def test_units_and_offsets_change_nothing(prior):
    X, y = make_regression_data()
    X, y = X.round(4), y.round(4)
    scales = np.array([1e-8, 1e8, 1, -1e100, 1]) if prior.is_standardized else np.ones(5)
    y_scale = 1e3 if prior.is_standardized else 1
    original = fit_uniform(X, y, prior)
    changed = fit_uniform(X * scales + [0, 0, 1e9, 0, 0], y * y_scale + 1e9, prior)
    assert_allclose(changed.pip, original.pip, atol=1e-6)
    assert_allclose(changed.mean * scales / y_scale, original.mean, atol=1e-6)
    assert_allclose(changed.sd * np.abs(scales) / y_scale, original.sd, atol=1e-6)


@pytest.mark.parametrize(
    "variant", [priors.NonConjugateNormal, priors.NonConjugateCauchy, priors.ConjugateRidge]
)
def test_raw_columns_of_any_scale_get_the_answer_for_those_units(variant):
    X, y = make_regression_data()
    X = X * [1e8, 1e-8, 1, 1e4, 1e-3]
    prior = variant(standardize=False)
    unidentified = ["x1", "x4"] if variant is priors.NonConjugateCauchy else []
    assert_both_searches(
        X, y, prior, oracles.compute_posterior(X, y, prior), heavy_tailed=unidentified
    )


@every_exact_prior
def test_two_thousand_rows_with_a_good_fit(prior):
    X, y = make_regression_data(2000, 4, noise=0.9)
    assert_both_searches(X, y, prior, oracles.compute_posterior(X, y, prior))


@pytest.mark.parametrize(
    "prior",
    [*EXACT_PRIORS, priors.NonConjugateNormal(b0=1e-14), priors.NonConjugateCauchy(b0=1e-14)],
    ids=repr,
)
def test_a_relative_rss_of_1e_minus_12(prior):
    X, y = make_regression_data(60, noise=1e-6)
    assert_both_searches(X, y, prior, oracles.compute_posterior(X, y, prior), 1e-6)


@pytest.mark.parametrize("variant", [priors.NonConjugateNormal, priors.NonConjugateCauchy])
def test_laplace_evidence_is_accurate_at_a_nearly_exact_fit(variant):
    X, y = make_regression_data(300, noise=1e-6)
    exact = fit_uniform(X, y, variant(b0=1e-14))
    laplace = fit_uniform(X, y, variant(b0=1e-14, evidence="laplace"))
    assert_allclose(laplace.sd[:3], exact.sd[:3], rtol=0.03)
    assert_within_error(fit_uniform(X, y, laplace.prior, search.MC3(20_000)), laplace)


def test_ten_million_rows():
    # Repeating a block of row_count multiplies its cross-products, from which the oracle can work.
    X, y = make_regression_data(50, 3, noise=1.0)
    X[:, 2] = (
        np.linalg.qr(np.column_stack([np.ones(50), X[:, :2], y, X[:, 2]]))[0][:, -1] + 1e-4 * y
    )
    copy_count = 200_000
    tall_X, tall_y = np.tile(X, (copy_count, 1)), np.tile(y, copy_count)
    prior = priors.ZellnerSiow()
    results = {}
    for model, small in oracles.compute_spectra(X, y, False).items():
        scaled = [
            copy_count * part for part in (small.values, small.products, small.rss, small.total)
        ]
        large = oracles.Spectrum(
            len(tall_y), scaled[0], small.vectors, *scaled[1:], small.units, False
        )
        results[model] = oracles.evaluate_model(prior, large, 3)
    exact = oracles.average_models(3, results)
    assert 0.01 < exact.pip[2] < 0.99
    assert_exact(fit_uniform(tall_X, tall_y, prior), exact, 1e-6)


def test_an_exact_fit_has_its_limit_under_a_fixed_g_and_under_ridge_priors():
    X, y = make_regression_data(noise=0)
    for prior in [priors.G(50), *RIDGE_PRIORS]:
        assert_both_searches(X, y, prior, oracles.compute_posterior(X, y, prior))


@pytest.mark.parametrize(
    "prior", [priors.AIC(), priors.BIC(), priors.EmpiricalBayes("global")], ids=repr
)
@pytest.mark.parametrize("shape", [(40, 5), (12, 14), (30, 60)])
def test_an_exact_fit_without_a_limit_raises_with_its_columns(prior, shape):
    X, _ = make_regression_data(*shape)
    with pytest.raises(InputError, match="exact linear function of 'x1', 'x3',"):
        bmakit.fit(X, 2 * X[:, 1] - X[:, 3] + 7, prior=prior, seed=1)


def make_dependent_data(variant):
    X, y = make_regression_data(30)
    perturbation = np.random.default_rng(5).normal(size=30)
    if variant == "dummy trap":
        X[:, 2:] = np.arange(30)[:, None] % 3 == np.arange(3)
        return X, y + X[:, 2], ["x2", "x3", "x4"]
    if variant == "singular in one order only":
        X[:, 4] = X[:, 0] + 1e-4 * X[:, 1] + 1e-6 * perturbation
    else:
        X[:, 4] = {
            "duplicate": X[:, 0],
            "multiple": 3 - 2 * X[:, 0],
            "near": X[:, 0] + 1e-7 * perturbation,
        }[variant]
    return X, y, ["x0", "x4"]


@every_exact_prior
@pytest.mark.parametrize(
    "variant", ["duplicate", "multiple", "near", "dummy trap", "singular in one order only"]
)
def test_dependent_columns_follow_one_rule_and_are_named(prior, variant):
    X, y, dependent = make_dependent_data(variant)
    is_cauchy = isinstance(prior, priors.NonConjugateCauchy)
    post = assert_both_searches(
        X, y, prior, oracles.compute_posterior(X, y, prior), 1e-6, ["x0", "x4"] * is_cauchy
    )
    assert post.dependent_columns == dependent
    assert repr(dependent[-1]) in " ".join(post.notes)
    lacks_sd = is_cauchy and variant in (
        "duplicate",
        "multiple",
        "near",
    )
    assert list(post.sd.index[np.isinf(post.sd)]) == (dependent if lacks_sd else [])
    assert ("is infinite" in " ".join(post.notes)) == lacks_sd


@pytest.mark.parametrize(
    "prior",
    [p for p in EXACT_PRIORS + OTHER_PRIORS if p != priors.ZellnerSiow(base="full")],
    ids=repr,
)
@pytest.mark.parametrize(
    "search_method", [search.Enumerate(), search.MC3(5000), search.Adaptive(0.02)], ids=repr
)
def test_identical_columns_get_identical_results(prior, search_method):
    X, y = make_regression_data(200)
    summary = fit_uniform(np.column_stack([X, X[:, 0]]), y, prior, search_method).summary()
    assert list(summary.iloc[0]) == list(summary.iloc[-1])
    assert summary["pip"].iloc[0] > 0.499


def test_duplicates_under_a_vanishing_ridge():
    X, y, _ = make_dependent_data("duplicate")
    X = X * 2.0**27
    prior = priors.NonConjugateNormal(standardize=False)
    assert_both_searches(X, y, prior, oracles.compute_posterior(X, y, prior), 1e-6)


def test_the_default_search_splits_an_effect_between_near_duplicates():
    X, y = make_regression_data(150, 300, noise=0.3)
    X[:, -1] = X[:, 0] + 1e-7 * np.random.default_rng(1).normal(size=150)
    post = bmakit.fit(X, y, seed=1)
    assert_allclose(post.pip.iloc[[0, -1]], 0.5, atol=0.02)


@every_exact_prior
@pytest.mark.parametrize("row_count", [3, 4, 6])
def test_more_columns_than_rows(prior, row_count):
    X, y = make_regression_data(row_count, 6, seed=2)
    exact = oracles.compute_posterior(X, y, prior)
    post = fit_uniform(X, y, prior)
    assert_exact(post, exact, 1e-6)
    sampled = fit_uniform(X, y, prior, search.MC3(60_000, moves=(0.6, 0.2, 0.2)))
    assert np.all(np.abs(sampled.pip - exact.pip) < 4.5 * sampled.pip_se + 1e-4)
    is_g = isinstance(prior, priors.GFamily)
    assert post.max_size == (row_count - 2 if is_g else 6)
    assert ("capped" in " ".join(post.notes)) == is_g
    assert np.isinf(post.sd).all() == (
        is_g and row_count == 3 and not prior.reports_standard_errors
    )


@pytest.mark.parametrize(
    "prior", [None, priors.HyperG(), priors.ZellnerSiow(), priors.NonConjugateCauchy()], ids=repr
)
def test_wide_noise_selects_almost_no_terms(prior):
    random = np.random.default_rng(3)
    post = bmakit.fit(random.normal(size=(30, 200)), random.normal(size=30), prior=prior, seed=1)
    assert post.sampling.converged
    assert post.mean_size < 1.5
    assert post.median_model == ()


def test_a_design_too_wide_for_a_gram_matrix_finds_its_effects():
    X, y = make_regression_data(200, 2500, noise=0.4)
    post = bmakit.fit(X, y, prior=priors.G("benchmark"), seed=1)
    true_model = fit_uniform(X[:, :3], y, priors.G(2500**2))
    assert post.median_model == ("x0", "x1", "x2")
    assert_allclose(post.mean[:3], true_model.mean, atol=1e-3)


@every_prior
@pytest.mark.parametrize(
    "search_method",
    [search.Enumerate(), search.MC3(2000, moves=(1, 1, 1)), search.Adaptive()],
    ids=repr,
)
def test_one_column_has_the_shapes_of_the_general_case(prior, search_method):
    X, y = make_regression_data(columns=1, noise=3)
    post = fit_uniform(X, y, prior, search_method)
    odds = np.exp(bmakit.log_bayes_factor(X, y, prior=prior))
    assert post.summary().shape == (1, 4)
    assert abs(post.pip["x0"] - odds / (1 + odds)) < 4.5 * post.pip_se["x0"] + 1e-4
    assert list(post.size_distribution.index) == [0, 1]
    assert "x0" in str(post)
