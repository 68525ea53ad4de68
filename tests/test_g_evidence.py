"""Single-model evidence under the g priors, against mpmath."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy import optimize

import bmakit
from bmakit import priors, search
from cases import G_PRIORS, fit_uniform, make_regression_data, parse_column_indices

SHAPES = [(5, 1), (5, 3), (30, 28), (72, 10), (700, 2), (2000, 300), (10**7, 1), (10**7, 300)]
RELATIVE_RSS_VALUES = [1, 0.999999, 0.97, 0.43, 1e-6, 1e-12]


def get_hyperprior(prior, n, k):
    """Return the lower bound of g, and its log density."""
    half, log = mpmath.mpf(1) / 2, mpmath.log
    match prior:
        case priors.HyperG(a):
            return 0, lambda g: log(half * a - 1) - half * a * log(1 + g)
        case priors.HyperGN(a):
            return 0, lambda g: log((half * a - 1) / n) - half * a * log(1 + g / n)
        case priors.ZellnerSiow():
            return 0, lambda g: half * log(half * n / mpmath.pi) - 3 * half * log(g) - half * n / g
    scale = mpmath.mpf(n + 1) / (k + 1)
    return scale - 1, lambda g: half * log(scale) - log(2) - 3 * half * log(1 + g)


def create_log_integrand(prior, n, k, relative_rss):
    """In t = log(g - min_g)."""
    min_g, log_density = get_hyperprior(prior, n, k)

    def h(t):
        g = min_g + mpmath.exp(t)
        log_bf = ((n - 1 - k) * mpmath.log(1 + g) - (n - 1) * mpmath.log(1 + g * relative_rss)) / 2
        return log_bf + log_density(g) + t

    return h


def find_mode(h):
    grid_mode = max(range(-20, 60), key=h)
    max_value = h(grid_mode)
    bounds = (grid_mode - 1, grid_mode + 1)
    return optimize.minimize_scalar(
        lambda t: float(max_value - h(t)), bounds=bounds, options={"xatol": 1e-11}
    ).x


@pytest.mark.parametrize(
    "prior",
    [priors.HyperG(2.3), priors.HyperGN(4), priors.ZellnerSiow(), priors.Robust()],
    ids=repr,
)
@pytest.mark.parametrize(("n", "k"), SHAPES)
@mpmath.workdps(25)
def test_mixtures_match_quadrature(prior, n, k):
    for relative_rss in RELATIVE_RSS_VALUES:
        h = create_log_integrand(prior, n, k, relative_rss)
        mode = find_mode(h)
        max_value = h(mode)
        breakpoints = [
            mode + sign * distance for sign in (-1, 1) for distance in (0.3, 1, 3, 8, 18, 32, 80)
        ]
        integral = mpmath.quad(
            lambda t, h=h, max_value=max_value: mpmath.exp(h(t) - max_value),
            sorted(breakpoints),
            method="gauss-legendre",
            maxdegree=5,
        )
        expected = float(max_value + mpmath.log(integral))
        assert prior.log_bayes_factor(n, k, relative_rss) == pytest.approx(
            expected, rel=1e-9, abs=1e-9
        )


@mpmath.workdps(40)
def test_hyper_g_matches_hypergeometric_function_by_series_and_quadrature():
    for n, k, a, relative_rss in itertools.product(
        [5, 40, 700], [1, 3], [2.3, 3, 4], [0.999999, 0.97, 0.6, 0.1, 1e-12]
    ):
        hypergeometric = mpmath.hyp2f1(
            mpmath.mpf(n - 1) / 2, 1, mpmath.mpf(k + a) / 2, 1 - mpmath.mpf(relative_rss)
        )
        expected = float(mpmath.log((a - 2) / (k + a - 2) * hypergeometric))
        assert priors.HyperG(a).log_bayes_factor(n, k, relative_rss) == pytest.approx(
            expected, rel=1e-9
        )


@pytest.mark.parametrize("prior_class", [priors.HyperG, priors.HyperGN, priors.ZellnerSiow])
@pytest.mark.parametrize(("n", "k"), SHAPES)
@mpmath.workdps(30)
def test_laplace_variants_match_a_numerical_expansion(prior_class, n, k):
    prior = prior_class(evidence="laplace")
    for relative_rss in RELATIVE_RSS_VALUES:
        h = create_log_integrand(prior, n, k, relative_rss)
        # Expanding in g, not log g, takes the Jacobian out of the function that is maximised.
        expanded = (lambda t, h=h: h(t) - t) if prior_class is priors.ZellnerSiow else h
        mode = find_mode(expanded)
        expected = float(h(mode) + mpmath.log(2 * mpmath.pi / -mpmath.diff(expanded, mode, 2)) / 2)
        assert prior.log_bayes_factor(n, k, relative_rss) == pytest.approx(
            expected, rel=1e-9, abs=1e-5
        )


@pytest.mark.parametrize("prior", [*G_PRIORS[1:], priors.HyperGN(evidence="laplace")], ids=repr)
@pytest.mark.parametrize(("row_count", "error_sd"), [(9, 1), (300, 10), (100_000, 1), (50, 1e-5)])
def test_search_evidence_matches_single_model_evidence(prior, row_count, error_sd):
    X, y = make_regression_data(row_count, 6, error_sd)
    centered = X - X.mean(axis=0)
    for terms, log_bf, _ in fit_uniform(X, y, prior).top_models(64).itertuples(index=False):
        if terms:
            [rss] = np.linalg.lstsq(centered[:, list(parse_column_indices(terms))], y - y.mean())[1]
            expected = prior.log_bayes_factor(row_count, len(terms), rss / y.var() / row_count)
            assert log_bf == pytest.approx(expected, rel=1e-9, abs=1e-8)


def test_tabulated_evidence_is_accurate_for_large_models():
    # The evidence has high curvature here, so the table must detect inaccurate pieces.
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 400)), rng.normal(size=600)
    top_models = fit_uniform(
        X, y, priors.HyperG(), search.MC3(2000, burn=4000, chains=1)
    ).top_models(3)
    for terms, log_bf, _ in top_models.itertuples(index=False):
        assert len(terms) > 100
        expected = bmakit.log_bayes_factor(
            X[:, list(parse_column_indices(terms))], y, prior=priors.HyperG()
        )
        assert log_bf == pytest.approx(expected, abs=1e-7)


@mpmath.workdps(25)
def test_full_based_zellner_siow_compares_with_full_model():
    X, y = make_regression_data(25, 3)
    centered, n = X - X.mean(axis=0), 25
    _, log_density = get_hyperprior(priors.ZellnerSiow(), n, 0)

    def compute_rss(model):
        return np.sum(
            (y - y.mean() - centered[:, model] @ np.linalg.lstsq(centered[:, model], y)[0]) ** 2
        )

    def compute_full_model_log_bf(model):
        ratio, degrees_of_freedom = compute_rss([0, 1, 2]) / compute_rss(model), n - 1 - len(model)
        integral = mpmath.quad(
            lambda g: (
                (1 + g) ** ((n - 4) / 2)
                * (1 + g * ratio) ** (-degrees_of_freedom / 2)
                * mpmath.exp(log_density(g))
            ),
            [0, 1, 10, 100, 1e4, mpmath.inf],
        )
        return math.log(integral)

    for terms, log_bf, _ in (
        fit_uniform(X, y, priors.ZellnerSiow(base="full")).top_models(8).itertuples(index=False)
    ):
        assert log_bf == pytest.approx(
            compute_full_model_log_bf([])
            - compute_full_model_log_bf(list(parse_column_indices(terms))),
            abs=1e-8,
        )


@pytest.mark.parametrize(
    ("rule", "g"), [("UIP", 20), ("RIC", 25), ("BRIC", 25), ("HQ", math.log(20) ** 3)]
)
def test_bms_spellings_of_g(rule, g):
    post = fit_uniform(*make_regression_data(20), priors.G(rule))
    assert post.shrinkage == pytest.approx(g / (1 + g))
