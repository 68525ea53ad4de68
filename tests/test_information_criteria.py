"""Within each model, AIC and BIC give the inference of least squares."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bmakit import priors, search
from cases import fit_uniform, make_regression_data, parse_column_indices

NEW_ROWS = np.array([[0.3, -1.0, 2.0, 0.5], [4.0, 3.0, -5.0, 0.0]])


def fit_ols(X, y, columns):
    """Return the fit, and its prediction for `NEW_ROWS`."""
    design, new = (np.insert(rows[:, list(columns)], 0, 1, axis=1) for rows in (X, NEW_ROWS))
    ols = sm.OLS(y, design).fit()
    return ols, ols.get_prediction(new)


@pytest.mark.parametrize("prior", [priors.AIC(), priors.BIC()], ids=repr)
@pytest.mark.parametrize(("row_count", "size"), [(3, 1), (6, 4), (7, 4), (30, 2)])
def test_single_model_matches_ols(prior, row_count, size):
    X, y = make_regression_data(row_count, 4)
    ols, prediction = fit_ols(X, y, range(size))
    post = fit_uniform(X, y, prior).conditional_on([f"x{j}" for j in range(size)])
    assert_allclose([post.intercept, *post.mean[:size]], ols.params)
    assert_allclose(post.sd[:size], ols.bse[1:])
    assert_allclose(post.coefficients()[["lower", "upper"]][:size], ols.conf_int()[1:], rtol=1e-6)
    assert_allclose(post.predict_interval(NEW_ROWS), prediction.conf_int(obs=True), rtol=1e-6)
    quantiles = stats.chi2(ols.df_resid).ppf([0.975, 0.025])
    assert_allclose(post.sigma.interval(), np.sqrt(ols.ssr / quantiles))


@pytest.mark.parametrize("row_count", [6, 12])
def test_average_is_the_mixture_of_ols_distributions(row_count):
    X, y = make_regression_data(row_count, 4)
    post = fit_uniform(X, y, priors.BIC())
    components, second_moments, sigma_cdf = [], np.zeros(4), 0
    for terms, _, weight in post.top_models(16).itertuples(index=False):
        columns = list(parse_column_indices(terms))
        ols, prediction = fit_ols(X, y, columns)
        components.append((weight, ols.df_resid, prediction.predicted[0], prediction.se_obs[0]))
        second_moments[columns] += weight * (ols.params**2 + ols.bse**2)[1:]
        sigma_cdf += weight * stats.chi2(ols.df_resid).sf(ols.ssr / 1.2**2)
    weights, *parameters = np.transpose(components)

    def compute_cdf(point):
        return weights @ stats.t.cdf(point, *parameters)

    predictive = post.predictive(NEW_ROWS[:1])
    assert_allclose(post.sd**2 + post.mean**2, second_moments)
    assert_allclose(post.sigma.cdf(1.2), sigma_cdf)
    assert_allclose([compute_cdf(bound) for bound in predictive.interval()[0]], [0.025, 0.975])
    crps = (
        integrate.quad(lambda point: compute_cdf(point) ** 2, -np.inf, 2)[0]
        + integrate.quad(lambda point: (1 - compute_cdf(point)) ** 2, 2, np.inf)[0]
    )
    assert_allclose(predictive.crps(2.0), crps, rtol=1e-4)
    assert np.isinf(predictive.sd[0]) == (row_count == 6)
    assert stats.kstest(post.sample(4000, seed=1).sigma, post.sigma.cdf).pvalue > 1e-3
    assert_allclose(fit_uniform(X, y, priors.BIC(), search.MC3(40_000)).sd, post.sd, rtol=0.05)


def test_intervals_have_nominal_coverage_with_few_residual_degrees_of_freedom():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(150):
        X = rng.normal(size=(32, 8))
        y = X.sum(axis=1) + rng.normal(size=32)
        post = fit_uniform(X[:12], y[:12], priors.BIC(), always=range(8), threads=1)
        low, high = post.predict_interval(X[12:]).T
        is_covered.extend((low < y[12:]) & (y[12:] < high))
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.025)
