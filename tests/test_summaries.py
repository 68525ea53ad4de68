"""Coefficients, σ, jointness and the chains' traces, against brute force."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
lazy import arviz

import bmakit
import oracles
from bmakit import InputError, priors, search
from cases import EXACT_PRIORS, OTHER_PRIORS, fit_uniform, load_growth_data, make_regression_data

# AIC and BIC have the distributions of least squares: see test_information_criteria.py.
BAYESIAN_PRIORS = [prior for prior in EXACT_PRIORS if not prior.reports_standard_errors]


@pytest.mark.parametrize("prior", BAYESIAN_PRIORS, ids=repr)
def test_coefficient_marginals_match_brute_force(prior):
    X, y = make_regression_data(25, 4)
    post = fit_uniform(X, y, prior)
    table = post.coefficients(0.9)
    for index, (name, row) in enumerate(table.iterrows()):
        exact = oracles.Mixture(X, y, prior, np.eye(4)[index], 0)
        for bound, probability in zip(row[["lower", "upper"]], [0.05, 0.95], strict=True):
            assert exact.cdf(bound - 1e-7) - 1e-6 < probability < exact.cdf(bound + 1e-7) + 1e-6
        assert row["positive_if_included"] == pytest.approx(
            (1 - exact.cdf(0)) / row["pip"], abs=1e-6
        )
        density = post.coefficient_density(name)
        density = density[::20]
        assert_allclose(density, exact.density(density.index), rtol=1e-4, atol=1e-8)
        weights_if_included = exact.weights / row["pip"]
        assert row["mean_if_included"] == pytest.approx(
            weights_if_included @ exact.locations, abs=1e-6
        )
        second_moment = weights_if_included @ (
            exact.locations**2 + exact.scales**2 / (1 - 2 / exact.df)
        )
        assert math.hypot(row["mean_if_included"], row["sd_if_included"]) ** 2 == pytest.approx(
            second_moment
        )


@pytest.mark.parametrize("prior", [*BAYESIAN_PRIORS, priors.StudentT(300)], ids=repr)
def test_sigma_distribution_matches_brute_force(prior):
    X, y = make_regression_data(25, 4)
    sigma, exact = fit_uniform(X, y, prior).sigma, oracles.Mixture(X, y, prior, np.zeros(4), 1)
    assert sigma.mean**2 + sigma.sd**2 == pytest.approx(exact.sd**2, rel=1e-6)
    grid = np.linspace(0.2, 4, 2000)
    assert integrate.simpson(grid * sigma.density(grid), grid) == pytest.approx(
        sigma.mean, rel=1e-3
    )
    for bound, probability in zip(sigma.interval(0.8), [0.1, 0.9], strict=True):
        if math.isinf(exact.df):  # the oracle's grid of σ² has steps of 1%
            component_cdf = np.clip(0.5 + np.log(bound**2 / exact.variance_scales) / 0.01, 0, 1)
        else:
            component_cdf = stats.chi2.sf(exact.df * exact.variance_scales / bound**2, exact.df)
        assert exact.weights @ component_cdf == pytest.approx(probability, abs=2e-4)


@pytest.mark.parametrize("prior", EXACT_PRIORS + OTHER_PRIORS[:2], ids=repr)
def test_draws_match_the_posterior_moments(prior):
    X, y = make_regression_data(25, 4)
    post = fit_uniform(X + 5, y, prior)
    draws = post.sample(20_000, seed=2)
    assert_allclose((draws.slopes != 0).mean(), post.pip, atol=0.015)
    assert np.all(np.abs(draws.slopes.mean() - post.mean) < 0.03 * post.sd)
    assert_allclose(draws.slopes.std(), post.sd, rtol=0.06)
    assert draws.sigma.mean() == pytest.approx(post.sigma.mean, rel=0.01)
    intercept_distribution = post.predictive(np.zeros((1, 4)), noise=False)
    assert (
        stats.kstest(intercept_distribution.cdf(draws.intercept[None, :3000])[0], "uniform").pvalue
        > 1e-4
    )


@pytest.mark.parametrize(
    "search_method", [search.MC3(30_000), search.Adaptive(0.02), search.BAS(1500)], ids=repr
)
def test_cdf_se_is_calibrated(search_method):
    X, y = load_growth_data()
    X = X.iloc[:, :13]
    exact = fit_uniform(X, y).predictive(X[:8])
    assert exact.cdf_se(y[:8]).max() < 1e-7
    runs = [
        fit_uniform(X, y, None, search_method, seed=seed).predictive(X[:8]) for seed in range(30)
    ]
    errors = np.array([run.cdf(y[:8]) for run in runs]) - exact.cdf(y[:8])
    reported_variances = np.mean([run.cdf_se(y[:8]) ** 2 for run in runs], axis=0)
    assert 0.7 < np.sqrt(np.mean(errors**2 / reported_variances)) < 1.3


def test_jointness_and_event_probabilities_match_brute_force():
    X, y = make_regression_data(25)
    post, exact = (
        fit_uniform(X, y, priors.HyperG()),
        oracles.compute_posterior(X, y, priors.HyperG()),
    )

    def sum_probabilities(predicate):
        return sum(
            p for model, p in zip(exact.models, exact.probability, strict=True) if predicate(model)
        )

    neither = sum_probabilities(lambda model: 1 not in model and 3 not in model)
    first = sum_probabilities(lambda model: 1 in model and 3 not in model)
    second = sum_probabilities(lambda model: 1 not in model and 3 in model)
    both = sum_probabilities(lambda model: 1 in model and 3 in model)
    assert post.joint_inclusion().loc["x1", "x3"] == pytest.approx(both)
    assert_allclose(np.diag(post.joint_inclusion()), post.pip)
    assert post.jointness().loc["x3", "x1"] == pytest.approx(
        math.log(both * neither / first / second)
    )
    assert post.jointness("ley-steel").loc["x1", "x3"] == pytest.approx(both / (1 - neither))
    assert post.jointness("ley-steel-odds", ["x1", "x3"]).iloc[0, 1] == pytest.approx(
        both / (first + second)
    )
    actual = post.probability(all_of="x0", any_of=["x1", "x2"], none_of=["x4"])
    assert actual == pytest.approx(
        (sum_probabilities(lambda model: 0 in model and {1, 2} & {*model} and 4 not in model), 0)
    )
    assert post.model_probability(["x4", "x0"]) == pytest.approx(
        sum_probabilities(lambda model: model == (0, 4))
    )
    assert post.model_probability([]) == pytest.approx(sum_probabilities(lambda model: model == ()))


def test_credible_sets_group_substitutes():
    random = np.random.default_rng(1)
    X = random.normal(size=(200, 12))
    X[:, [4, 7]] = X[:, [1]] + 0.02 * X[:, [4, 7]]
    post = bmakit.fit(X, X[:, 1] + X[:, 9] + random.normal(size=200))
    sets = post.credible_sets(0.99)
    assert list(map(set, sets["terms"])) == [{"x9"}, {"x1", "x4", "x7"}]
    assert sets["probability"][1] == pytest.approx(
        post.probability(any_of=["x1", "x4", "x7"]).value
    )
    assert sets["min_correlation"][1] == pytest.approx(np.corrcoef(X[:, [1, 4, 7]].T).min())


def test_traces_and_effective_sizes_agree_with_arviz():
    post = fit_uniform(*load_growth_data(), search_method=search.MC3(200_000))
    trace, exported = post.trace(), post.to_arviz()
    assert trace["size"].mean() == pytest.approx(post.mean_size, abs=0.1)
    assert trace["draw"].max() == pytest.approx(200_000, rel=0.001)
    assert_allclose(exported.posterior["included"].mean(["chain", "draw"]), post.pip, atol=0.03)
    min_ess_term = post.effective_sample_size.idxmin()
    arviz_ess = arviz.ess(exported, method="mean")["included"].sel(term=min_ess_term)
    # bmakit's ESS is of the full conditionals, and ArviZ's is of thinned indicators.
    assert 0.7 < post.effective_sample_size[min_ess_term] / float(arviz_ess) < 2
    with pytest.raises(InputError, match="no chains"):
        fit_uniform(*make_regression_data()).trace()


def test_a_posterior_can_be_pickled_after_use():
    X, y = make_regression_data()
    post = fit_uniform(X, y, priors.HyperG())
    expected = post.predict_interval(X)
    assert np.array_equal(pickle.loads(pickle.dumps(post)).predict_interval(X), expected)
