"""Calls on a fit of the growth data, for 1,000 new rows unless stated. "2¹⁵ models" enumerates the first
15 columns, and "sampled" uses all 41. Each call starts from a copy of the fit with no cached results, and
the copy is timed too. The g prior is `G("benchmark")`.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import bmakit
import workloads
from bmakit import model_priors, priors
from measure import Case, ScaledCase
from peers import make_scaled_peer_case

TITLE = "Prediction"
ORDER = 40


def prepare_posterior_call(
    column_count: int, prior: priors.Prior, call: Callable[..., object], row_count: int = 1000
) -> Callable[[], object]:
    X, y = workloads.growth(column_count)
    post = bmakit.fit(
        X, y, prior=prior, model_prior=model_priors.Uniform(), seed=1, threads=1, progress=False
    )
    rng = np.random.default_rng(0)
    indices = rng.integers(len(X), size=row_count)
    new_X = X[indices] + 0.3 * X.std(axis=0) * rng.normal(size=(row_count, column_count))
    new_y = y[indices]
    return lambda: call(copy.deepcopy(post), new_X, new_y)


def predict_intervals(post: bmakit.Posterior, X: np.ndarray, y: np.ndarray) -> object:
    return post.predict_interval(X)


def prepare_product(row_count: int) -> Callable[[], object]:
    X = np.random.default_rng(0).normal(size=(row_count, 41))
    return lambda: X @ X[0]


def cases() -> Iterator[Case | ScaledCase]:
    g, hyper_g, cauchy = priors.G("benchmark"), priors.HyperG(), priors.NonConjugateCauchy()
    log_density = bmakit.Posterior.log_predictive_density
    yield make_scaled_peer_case("BAS 1.7.5", 95)
    yield Case(
        "intervals, g, 2¹⁵ models",
        partial(prepare_posterior_call, 15, g, predict_intervals),
        baselines=("BAS 1.7.5",),
        headline="Prediction intervals for 1,000 rows over 2¹⁵ models",
    )
    for name, *arguments in [
        ("intervals, g, 2¹⁵ models, 10,000 rows", 15, g, predict_intervals, 10_000),
        ("intervals, Cauchy, 2¹⁵ models", 15, cauchy, predict_intervals),
        ("intervals, g, sampled", 41, g, predict_intervals),
        ("intervals, hyper-g, sampled", 41, hyper_g, predict_intervals),
        ("intervals, Cauchy, sampled", 41, cauchy, predict_intervals),
        ("densities, g, sampled", 41, g, log_density),
        ("densities, Cauchy, sampled", 41, cauchy, log_density),
        (
            "densities, Cauchy by Laplace, sampled",
            41,
            priors.NonConjugateCauchy(evidence="laplace"),
            log_density,
        ),
        ("all scores, g, 2¹⁵ models", 15, g, bmakit.Posterior.score),
        ("all scores, g, sampled", 41, g, bmakit.Posterior.score),
        ("coefficient table, hyper-g, sampled", 41, hyper_g, lambda post, *_: post.coefficients()),
        ("100,000 draws, Cauchy, sampled", 41, cauchy, lambda post, *_: post.sample(100_000)),
    ]:
        yield Case(name, partial(prepare_posterior_call, *arguments))
    yield Case("X·β in NumPy, 10⁶ rows", partial(prepare_product, 10**6))
    yield Case(
        "predict, 10⁶ rows",
        partial(prepare_posterior_call, 41, g, lambda post, X, _: post.predict(X), 10**6),
        baselines=("X·β in NumPy, 10⁶ rows",),
    )
