"""Data, priors and comparisons that several test files share."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import bmakit
from bmakit import model_priors, priors, search

G_PRIORS = [
    priors.G("benchmark"),
    priors.HyperG(),
    priors.HyperGN(2.5),
    priors.ZellnerSiow(),
    priors.Robust(),
    priors.EmpiricalBayes("local"),
    priors.AIC(),
    priors.BIC(),
]
RIDGE_PRIORS = [
    priors.ConjugateRidge(2.0, a0=1.5, b0=0.7),
    priors.NonConjugateNormal(),
    priors.NonConjugateCauchy(),
    priors.StudentT(4, omega=0.8, standardize=False),
]
EXACT_PRIORS = G_PRIORS + RIDGE_PRIORS
OTHER_PRIORS = [
    priors.EmpiricalBayes("global"),
    priors.ZellnerSiow(base="full"),
    priors.HyperG(evidence="laplace"),
    priors.NonConjugateNormal(evidence="laplace"),
    priors.NonConjugateCauchy(evidence="laplace"),
]
MARKUP_NAMES = [
    r"$\oops{$",
    "<script>alert(1)</script>",
    "=1+1",
    "_a & b|c 5% #~^",
    r"\input{x}",
    "@[x](y)",
]


def make_regression_data(rows=40, columns=5, noise=1.0, seed=0):
    """Correlated columns, the first three of which have effects of decreasing size."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) + 0.6 * random.normal(size=(rows, 1))
    coefficients = np.array([0.8, -0.45, 0.25])[:columns]
    return X, 3 + X[:, :3] @ coefficients + noise * random.normal(size=rows)


def load_growth_data():
    data = bmakit.datasets.growth()
    return data.drop(columns="y"), data["y"]


def fit_uniform(X, y, prior=None, search_method=None, **options):
    """Fit with a uniform model prior and a fixed seed."""
    options = {"model_prior": model_priors.Uniform(), "seed": 1, "progress": False} | options
    return bmakit.fit(X, y, prior=prior, search=search_method, **options)


def make_wage_panel():
    """A synthetic panel of 30 firms over three years."""
    random = np.random.default_rng(6)
    educ = random.integers(8, 20, 90)
    exper = random.integers(0, 30, 90)
    region = random.integers(3, size=90)
    errors = 0.2 * random.normal(size=90)
    wage = np.exp(1 + 0.05 * educ + 0.006 * exper + 0.15 * (region == 1) + errors)
    return pd.DataFrame(
        {
            "wage": wage,
            "educ": educ,
            "exper": exper,
            "region": np.array(["east", "north", "south"])[region],
            "firm": [f"f{row // 3}" for row in range(90)],
            "year": 2000 + np.arange(90) % 3,
        }
    )


def make_frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def assert_same_fit(post, expected, rtol=1e-9):
    assert_allclose(post.summary(), expected.summary(), rtol=rtol, atol=1e-13)
    assert_allclose(post.intercept, expected.intercept, rtol=rtol)


def parse_column_indices(terms):
    return tuple(int(name[1:]) for name in terms)


def assert_exact(post, exact, tolerance=1e-7):
    assert_allclose(post.pip, exact.pip, atol=tolerance, rtol=0)
    is_finite = np.isfinite(post.sd)
    assert_allclose(post.sd[is_finite], exact.sd[is_finite], rtol=10 * tolerance)
    scale = np.where(is_finite, exact.sd, np.abs(exact.mean).max())
    assert np.all(
        np.abs(post.mean - exact.mean) <= 10 * tolerance * scale + 1e-13 * np.abs(exact.mean)
    )


def assert_within_error(post, exact, moments=0.05, heavy_tailed=()):
    """`moments` is a relative tolerance. Chains cannot estimate a `heavy_tailed` column's variance."""
    assert post.pip_se.max() < 0.01
    assert np.all(np.abs(post.pip - exact.pip) < 4.5 * post.pip_se + 1e-5)
    is_compared = (
        np.asarray(exact.pip > 0.02) & np.isfinite(post.sd) & ~post.sd.index.isin(heavy_tailed)
    )
    assert np.all(np.abs(post.mean - exact.mean)[is_compared] <= moments * exact.sd[is_compared])
    assert_allclose(post.sd[is_compared], exact.sd[is_compared], rtol=moments)


def assert_both_searches(X, y, prior, exact, tolerance=1e-7, heavy_tailed=()):
    post = fit_uniform(X, y, prior, search.Enumerate())
    assert_exact(post, exact, tolerance)
    sampled = fit_uniform(X, y, prior, search.MC3(40_000, moves=(0.6, 0.2, 0.2)))
    assert_within_error(sampled, exact, heavy_tailed=heavy_tailed)
    return post
