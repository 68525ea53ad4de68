"""Simulated designs on which a default prior must not fail. Each takes options for `bmakit.fit`."""

from collections.abc import Callable
from typing import Any

import numpy as np

import bmakit

# From the numbers of rows and columns to the options.
type OptionsProvider = Callable[[int, int], dict[str, Any]]


def fit_seeded(X: np.ndarray, y: np.ndarray, get_options: OptionsProvider) -> bmakit.Posterior:
    return bmakit.fit(X, y, seed=1, threads=1, progress=False, **get_options(*X.shape))


def evaluate_lagged_response(get_options: OptionsProvider) -> tuple[float, float]:
    """Regress log GDP on its lag, a real effect with t near 5, and six noise columns.

    Return the estimate of σ over that of least squares, and the real effect's PIP.
    """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    X[:, 0] = 9 + 0.5 * X[:, 0]
    y = X[:, 0] + 0.02 + 0.003 * X[:, 1] + 0.008 * rng.normal(size=200)
    [rss] = np.linalg.lstsq(np.column_stack([np.ones(200), X[:, :2]]), y)[1]
    posterior = fit_seeded(X, y, get_options)
    return posterior.sigma.mean / np.sqrt(rss / 197), posterior.pip.iloc[1]


def evaluate_large_coefficients(get_options: OptionsProvider) -> tuple[float, float]:
    """The response is the spread of two rates, whose standardised coefficients are near 12.

    Return the smaller of their PIPs, and the estimate of the coefficient over its true value.
    """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 8))
    X[:, 1] = X[:, 0] + 0.07 * X[:, 1]
    y = X[:, 1] - X[:, 0] + 0.04 * rng.normal(size=100)
    posterior = fit_seeded(X, y, get_options)
    return posterior.pip.iloc[:2].min(), posterior.mean.iloc[1]


def evaluate_wide_data(get_options: OptionsProvider, replicate_count: int) -> np.ndarray:
    """Five of 500 columns have effects with t near 7, and there are 100 rows.

    Return the mean number that are selected, and the coverage of their 95% intervals.
    """
    results = []
    for replicate in range(replicate_count):
        rng = np.random.default_rng(replicate)
        X = rng.normal(size=(100, 500))
        y = 0.7 * X[:, :5].sum(axis=1) + rng.normal(size=100)
        effects = fit_seeded(X, y, get_options).coefficients().iloc[:5]
        is_covered = (effects["lower"] <= 0.7) & (effects["upper"] >= 0.7)
        results.append([(effects["pip"] > 0.5).sum(), is_covered.mean()])
    return np.mean(results, axis=0)


def evaluate_noise(
    get_options: OptionsProvider, shape: tuple[int, int], replicate_count: int
) -> float:
    """Return the posterior mean model size, averaged over responses that are pure noise."""
    rng = np.random.default_rng(shape)
    posteriors = (
        fit_seeded(rng.normal(size=shape), rng.normal(size=shape[0]), get_options)
        for _ in range(replicate_count)
    )
    return float(np.mean([posterior.mean_size for posterior in posteriors]))
