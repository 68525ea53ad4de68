"""The default priors, on designs where a fixed g or a fixed coefficient scale fails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import priors, search
from cases import make_regression_data
from replicate import prior_criteria

ADAPTIVE_G_PRIORS = [
    None,
    priors.ZellnerSiow("laplace"),
    priors.HyperG(),
    priors.HyperGN(),
    priors.Robust(),
    priors.EmpiricalBayes("local"),
]


@pytest.mark.parametrize("prior", ADAPTIVE_G_PRIORS, ids=repr)
@pytest.mark.parametrize(
    ("shape", "search_method"),
    [
        ((40, 5), search.Enumerate()),
        ((12, 14), search.Enumerate()),
        ((5000, 12), search.Enumerate()),
        ((40, 8), search.MC3(4000)),
        ((40, 8), search.BAS(100)),
        ((30, 60), search.Adaptive()),
        ((200, 50), search.Adaptive()),
    ],
    ids=repr,
)
def test_exact_fit_selects_the_minimal_exact_model(prior, shape, search_method):
    X, _ = make_regression_data(*shape)
    coefficients = np.zeros(shape[1])
    coefficients[[1, 3, 4]] = 2, -1, 0.001
    y = X @ coefficients + 7
    posterior = bmakit.fit(X, y, prior=prior, search=search_method, seed=1)
    assert_allclose(posterior.pip, coefficients != 0, atol=1e-8)
    assert_allclose(posterior.mean, coefficients, atol=1e-9)
    assert_allclose(posterior.sd, 0, atol=1e-7)
    assert 0 <= posterior.sigma.mean < 1e-10
    assert_allclose(posterior.predict_interval(X[:3]), np.column_stack([y[:3]] * 2), atol=1e-9)
    assert np.isfinite(posterior.log_predictive_density(X[:3], y[:3])).all()


def get_default_options(row_count, column_count):
    return {"search": search.Adaptive(0.03) if column_count > 12 else None}


def test_sigma_and_small_effect_are_recovered_at_high_r_squared():
    sigma_ratio, pip = prior_criteria.evaluate_lagged_response(get_default_options)
    assert sigma_ratio == pytest.approx(1, abs=0.03)
    assert pip > 0.95


def test_large_standardized_coefficients_are_recovered():
    pip, estimate = prior_criteria.evaluate_large_coefficients(get_default_options)
    assert pip > 0.99
    assert estimate == pytest.approx(1, abs=0.15)


def test_clear_effects_in_wide_data_are_selected_and_covered():
    selected_count, coverage = prior_criteria.evaluate_wide_data(get_default_options, 12)
    assert selected_count > 4.7
    assert coverage > 0.85


@pytest.mark.parametrize(
    "shape",
    [
        (3, 1),
        (3, 2),
        (3, 9),
        (5, 3),
        (8, 4),
        (9, 2),
        (12, 9),
        (13, 3),
        (20, 10),
        (30, 28),
        (20, 200),
    ],
    ids=str,
)
def test_pure_noise_selects_under_one_term(shape):
    replicate_count = 50 if shape[1] <= 12 else 15
    assert prior_criteria.evaluate_noise(get_default_options, shape, replicate_count) < 1
