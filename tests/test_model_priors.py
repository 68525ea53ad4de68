"""Each model prior, against its distribution in SciPy."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bmakit
import oracles
from bmakit import InputError, model_priors, priors
from cases import assert_exact, fit_uniform, make_regression_data

PROBABILITIES = np.array([0.1, 0.5, 0.9, 0.3, 0.02])


def create_log_mass_by_size(distribution):
    return lambda model: distribution.logpmf(len(model)) - math.log(math.comb(5, len(model)))


def make_size_distribution(*weights):
    return stats.rv_discrete(values=(range(len(weights)), np.divide(weights, sum(weights))))


def compute_log_mass_by_term(model):
    return stats.bernoulli(PROBABILITIES).logpmf(np.isin(range(5), model)).sum()


@pytest.mark.parametrize("row_count", [5, 30], ids=["size limit", "no limit"])
@pytest.mark.parametrize(
    ("model_prior", "log_mass"),
    [
        (model_priors.Uniform(), create_log_mass_by_size(stats.binom(5, 0.5))),
        (model_priors.Bernoulli(0.2), create_log_mass_by_size(stats.binom(5, 0.2))),
        (model_priors.Bernoulli(PROBABILITIES), compute_log_mass_by_term),
        (
            model_priors.Bernoulli(pd.Series(PROBABILITIES).add_prefix("x")[::-1]),
            compute_log_mass_by_term,
        ),
        (model_priors.BetaBinomial(0.5, 3), create_log_mass_by_size(stats.betabinom(5, 0.5, 3))),
        (model_priors.LossBased(1.2), lambda model: -1.2 * len(model)),
        (model_priors.Poisson(1.7), create_log_mass_by_size(stats.poisson(1.7))),
        (
            model_priors.BySize([1, 4, 2, 1, 1, 1]),
            create_log_mass_by_size(make_size_distribution(1, 4, 2, 1, 1, 1)),
        ),
        (
            model_priors.BySize(np.array([5, 4, 1, 0])),
            create_log_mass_by_size(make_size_distribution(5, 4, 1)),
        ),
    ],
)
def test_the_posterior_has_the_stated_prior(model_prior, log_mass, row_count):
    X, y = make_regression_data(row_count)
    post = fit_uniform(X, y, priors.G(9), model_prior=model_prior)
    assert_exact(post, oracles.compute_posterior(X, y, priors.G(9), log_mass))


def test_the_default_guards_against_saturated_models():
    for shape, b in {(41, 10): 1, (21, 10): 3, (10, 8): 8, (10, 12): 12}.items():
        actual = bmakit.fit(*make_regression_data(*shape)).model_prior
        assert actual == model_priors.BetaBinomial(1, b)


@pytest.mark.parametrize(
    ("p", "message"), [([0.5] * 4, "4 probabilities"), ({"x0": 0.5, "z": 0.1}, "same terms")]
)
def test_probabilities_must_match_the_terms(p, message):
    with pytest.raises(InputError, match=message):
        fit_uniform(*make_regression_data(), model_prior=model_priors.Bernoulli(p))


def test_per_term_probabilities_include_omitted_constant_columns():
    X, y = make_regression_data()
    X[:, 1] = 3
    post = fit_uniform(X, y, model_prior=model_priors.Bernoulli(PROBABILITIES))
    assert_allclose(post.prior_pip, np.delete(PROBABILITIES, 1))


@pytest.mark.parametrize(
    ("create_prior", "message"),
    [
        (lambda: model_priors.BySize([]), "one number per model size"),
        (lambda: model_priors.BySize(0.5), "one number per model size"),
        (lambda: model_priors.BySize([0.5, 0, 0.5]), r"probabilities\[1\] must be .* above 0"),
        (lambda: model_priors.BySize([0, 0]), r"probabilities\[0\]"),
        (lambda: model_priors.BySize([1, math.nan]), r"probabilities\[1\]"),
        (lambda: model_priors.BySize([1] * 7), "sizes 0 to 6, but there are 5 terms"),
        (lambda: model_priors.ByOrder([]), "one model prior per order"),
        (lambda: model_priors.ByOrder([0.5]), "Each of priors must be one of"),
        (lambda: model_priors.ByOrder([model_priors.Dilution()]), "must not contain"),
    ],
)
def test_invalid_model_prior_raises(create_prior, message):
    with pytest.raises(InputError, match=message):
        fit_uniform(*make_regression_data(), model_prior=create_prior())
