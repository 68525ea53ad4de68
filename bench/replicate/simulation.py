"""The paper's Monte Carlo study: its section 4, and Tables 1 to 9."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

import bmakit
from bmakit import model_priors, priors, search
from replicate import published
from replicate.output import format_comparisons, show

SIZES, REPLICATE_COUNT, SIGMA = (50, 100, 1000), 100, 2.5
SLOPES = np.array([2, 0, 0, 0, -1, 0, 1.5, 0, 0, 0, 1, 0, 0.5, 0, 0])
PRIOR_NAMES = ["FLS a", "FLS i", "Normal", "Cauchy"]
# The paper states no ω.
PRIOR_SETTINGS = {"omega": 10**0.5, "standardize": False, "evidence": "laplace"}
PRIORS = [
    priors.G("unit"),
    priors.G("ric"),
    priors.NonConjugateNormal(**PRIOR_SETTINGS),
    priors.NonConjugateCauchy(**PRIOR_SETTINGS),
]


def regressors(row_count: int, rng: np.random.Generator) -> np.ndarray:
    X = rng.normal(size=(row_count, 15))
    X[:, 10:] += (X[:, :5] @ [0.3, 0.5, 0.7, 0.9, 1.1])[:, None]
    return X


def run_replicate(task: tuple[int, int, int]) -> list[float]:
    """Returns the metrics of `published.SIMULATION`, the unconditional Table 2 ratio, and the PIPs."""
    prior_index, row_count, seed = task
    rng = np.random.default_rng([row_count, seed])
    X, new_X = regressors(row_count, rng), regressors(19, np.random.default_rng(0))
    X -= X.mean(axis=0)
    y = 4 + X @ SLOPES + SIGMA * rng.normal(size=row_count)
    post = bmakit.fit(
        X,
        y,
        prior=PRIORS[prior_index],
        model_prior=model_priors.Uniform(),
        search=search.MC3(50_000, 20_000, 1),
        seed=seed,
        threads=1,
        progress=False,
    )
    is_true, top_models = SLOPES != 0, post.top_models(2)
    true_model = tuple(post.pip.index[is_true])
    probability = post.model_probability(true_model)
    ratio = probability / top_models["probability"][int(top_models["terms"][0] == true_model)]
    # Quadrature gives the expected score, which the paper estimates from draws.
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    means = 4 + new_X @ SLOPES
    scores = (
        -post.predictive(new_X).log_density(means[:, None] + SIGMA * nodes)
        @ weights
        / weights.sum()
    )
    return [
        probability,
        ratio if ratio > 1 else np.nan,
        post.sampling.distinct_models,
        (1 - post.pip[is_true]).sum(),
        post.pip[~is_true].sum(),
        np.linalg.norm(post.mean[~is_true]),
        np.mean((post.mean - SLOPES) ** 2),
        scores.mean(),
        *scores[np.argsort(means)[[0, 9, 18]]],
        ratio,
        *post.pip,
    ]


def print_tables() -> None:
    with ProcessPoolExecutor() as pool:
        results = list(
            pool.map(run_replicate, product(range(4), SIZES, range(REPLICATE_COUNT)), chunksize=10)
        )
    metrics = np.moveaxis(np.reshape(results, (4, len(SIZES), REPLICATE_COUNT, -1)), -1, 0)
    header, rows = [f"n = {size}" for size in SIZES], {}
    for (title, expected), actual in zip(published.SIMULATION.items(), metrics, strict=False):
        digits = {"Table 2": 1, "Table 3": 0, "Table 7": 4}.get(title[:7], 3)
        if title.startswith("Table 2"):
            title, estimates = (
                title + ", where the true model ranks first",
                np.nanmedian(actual, axis=-1),
            )
        else:
            estimates = actual.mean(axis=-1)
        for index, name in enumerate(PRIOR_NAMES):
            errors = actual[index].std(axis=-1) / REPLICATE_COUNT**0.5
            cells = zip(
                format_comparisons(estimates[index], expected[index], digits), errors, strict=True
            )
            rows[title, name] = [
                cell
                if np.isnan(error) or title.startswith("Table 2")
                else f"{cell} ± {error:.{digits}f}"
                for cell, error in cells
            ]
    show("Tables 1 to 3 and 5 to 9, with the standard errors of the computed means", header, rows)
    ratios = metrics[len(published.SIMULATION)]
    show(
        "Table 2 over all runs: the median ratio, and how often the true model ranks first",
        header,
        {
            name: [f"{np.median(runs):.2f}; {np.mean(runs > 1):.0%}" for runs in ratios[index]]
            for index, name in enumerate(PRIOR_NAMES)
        },
    )
    pips = metrics[-15:].mean(axis=-1)
    show(
        "Table 4. Mean inclusion probabilities, at n = 50, 100 and 1,000",
        PRIOR_NAMES,
        {
            f"n = {size}, β{j + 1}{'†' * bool(SLOPES[j])}": format_comparisons(
                pips[j, :, index], np.array(published.TABLE_4[size])[:, j], 2
            )
            for index, size in enumerate(SIZES)
            for j in range(15)
        },
    )
