"""Compares the priors with each other, least squares and the cross-validated lasso."""

import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import batched, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import datasets, exceptions
from sklearn.linear_model import LassoCV
from sklearn.preprocessing import PolynomialFeatures

import bmakit
import r_data
import workloads
from bmakit import model_priors, priors, search
from replicate import prior_criteria, simulation
from replicate.output import run_replication, show

SEARCH = search.Adaptive(0.03)


@dataclass(frozen=True)
class Candidate:
    """With `threshold`, the model prior is BetaBinomial(1, K) if K > threshold·n, or else (1, 1)."""

    prior: priors.Prior | None
    threshold: float | None = None

    def get_options(self, row_count: int, column_count: int) -> dict[str, Any]:
        options = {"prior": self.prior, "search": SEARCH if column_count > 10 else None}
        if self.threshold is None:
            return options
        b = column_count if column_count > self.threshold * row_count else 1
        return options | {"model_prior": model_priors.BetaBinomial(1, b)}


DEFAULT_CANDIDATES = {
    "Default": Candidate(None),
    "Zellner-Siow, b = K above 0.75 n": Candidate(priors.ZellnerSiow(), 0.75),
    "g, benchmark, b = K above n": Candidate(priors.G("benchmark"), 1),
    "Student t, 4": Candidate(priors.StudentT(4)),
    "Normal": Candidate(priors.NonConjugateNormal()),
}
CANDIDATES = DEFAULT_CANDIDATES | {
    "Cauchy": Candidate(priors.NonConjugateCauchy()),
    "g = n": Candidate(priors.G("unit")),
    "Hyper-g": Candidate(priors.HyperG()),
    "Robust": Candidate(priors.Robust()),
}
METHODS = [*CANDIDATES, "Least squares", "Lasso"]
# The numbers of rows, columns and effects, and the size of an effect.
INDEPENDENT_DESIGNS = {
    "Sparse: 5 of 500, n = 100": (100, 500, 5, 0.6),
    "Dense: 15 of 30, n = 200": (200, 30, 15, 0.2),
    "Near saturation: 8 of 40, n = 50": (50, 40, 8, 0.8),
}
DESIGNS = [*(f"Paper, n = {size:,}" for size in simulation.SIZES), *INDEPENDENT_DESIGNS]
NOISE_SHAPES = [(3, 5), (5, 3), (8, 6), (12, 9), (20, 10), (24, 18), (30, 28), (20, 100)]
REPLICATE_COUNT = 20


def load_real_data() -> dict[str, workloads.Data]:
    diabetes = datasets.load_diabetes(return_X_y=True)
    products = PolynomialFeatures(interaction_only=True, include_bias=False)
    data_sets = {
        "Growth": workloads.growth(),
        "Ozone": r_data.ozone(),
        "US crime": r_data.uscrime(),
        "Diabetes": diabetes,
        "Diabetes, with products": (products.fit_transform(diabetes[0]), diabetes[1]),
    }
    for name in ("mtcars", "swiss"):
        frame = r_data.read("datasets", name)
        data_sets[name] = frame.iloc[:, 1:], frame.iloc[:, 0]
    return {
        name: (np.asarray(X, float), np.asarray(y, float)) for name, (X, y) in data_sets.items()
    }


def fit_lasso(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the coefficients, the intercept, and the cross-validated SD of the errors."""
    scales = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        lasso = LassoCV(cv=5).fit(X / scales, y)
    return lasso.coef_ / scales, lasso.intercept_, lasso.mse_path_.mean(axis=1).min() ** 0.5


def fit_least_squares(
    X: np.ndarray, y: np.ndarray, combinations: np.ndarray, relative_error_variance: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the t distributions of `combinations` of the intercept and coefficients, plus error."""
    Z = np.column_stack([np.ones(len(y)), X])
    scales = np.linalg.norm(Z, axis=0) + 1e-300
    inverse, degrees_of_freedom = np.linalg.pinv(Z / scales) / scales[:, None], len(y) - Z.shape[1]
    variance = np.sum((y - Z @ inverse @ y) ** 2) / degrees_of_freedom
    leverages = ((combinations @ inverse) ** 2).sum(axis=1)
    scale = np.sqrt(variance * (relative_error_variance + leverages))
    return combinations @ inverse @ y, scale, degrees_of_freedom


def score_held_out_rows(X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    scores = {}
    for name, candidate in CANDIDATES.items():
        options = candidate.get_options(len(X) * 9 // 10, X.shape[1])
        by_row = bmakit.cross_validate(
            X,
            y,
            priors=options.pop("prior"),
            scores=["lps", "squared_error"],
            seed=1,
            progress=False,
            **options,
        ).by_row.droplevel("prior")
        scores[name] = by_row.droplevel("split")
    least_squares_scores, lasso_scores = [], []
    for _, rows in by_row.groupby("split"):
        test = rows.index.get_level_values("row")
        train = np.delete(X, test, 0), np.delete(y, test)
        coefficients, intercept, sd = fit_lasso(*train)
        mean, scale, degrees_of_freedom = fit_least_squares(*train, np.insert(X[test], 0, 1, 1), 1)
        for frames, distribution in (
            (least_squares_scores, stats.t(degrees_of_freedom, mean, scale)),
            (lasso_scores, stats.norm(X[test] @ coefficients + intercept, sd)),
        ):
            lps, errors = -distribution.logpdf(y[test]), y[test] - distribution.median()
            frames.append(pd.DataFrame({"lps": lps, "squared_error": errors**2}, test))
    scores |= {"Least squares": pd.concat(least_squares_scores), "Lasso": pd.concat(lasso_scores)}
    return pd.concat(scores, axis=1).swaplevel(axis=1)


def count_selection_errors(task: tuple[int, int]) -> dict[str, tuple[int, int]]:
    """Return the false positives and false negatives, for a design and a replicate."""
    design, rng = task[0], np.random.default_rng(task)
    if design < len(simulation.SIZES):
        X = simulation.regressors(simulation.SIZES[design], rng)
        coefficients = simulation.SLOPES / simulation.SIGMA
    else:
        row_count, column_count, effect_count, effect_size = INDEPENDENT_DESIGNS[DESIGNS[design]]
        X = rng.normal(size=(row_count, column_count))
        coefficients = effect_size * (np.arange(column_count) < effect_count)
    y = X @ coefficients + rng.normal(size=len(X))
    selections = {
        name: prior_criteria.fit_seeded(X, y, candidate.get_options).pip.to_numpy() > 0.5
        for name, candidate in CANDIDATES.items()
    }
    if len(X) > X.shape[1] + 1:
        mean, scale, degrees_of_freedom = fit_least_squares(X, y, np.eye(X.shape[1] + 1)[1:], 0)
        selections["Least squares"] = np.abs(mean / scale) > stats.t.isf(0.025, degrees_of_freedom)
    selections["Lasso"] = fit_lasso(X, y)[0] != 0
    return {
        name: (
            np.sum(is_selected & (coefficients == 0)),
            np.sum(~is_selected & (coefficients != 0)),
        )
        for name, is_selected in selections.items()
    }


def print_criteria() -> None:
    criteria, noise_sizes = {}, {}
    for name, candidate in DEFAULT_CANDIDATES.items():
        values = [
            *prior_criteria.evaluate_lagged_response(candidate.get_options),
            *prior_criteria.evaluate_large_coefficients(candidate.get_options),
            *prior_criteria.evaluate_wide_data(candidate.get_options, REPLICATE_COUNT),
        ]
        criteria[name] = [f"{value:.2f}" for value in values]
        noise_sizes[name] = [
            f"{prior_criteria.evaluate_noise(candidate.get_options, shape, REPLICATE_COUNT):.1f}"
            for shape in NOISE_SHAPES
        ]
    header = [
        "Lag: σ over least squares",
        "Lag: PIP",
        "Spread: PIP",
        "Spread: estimate of 1",
        "Wide: found, of 5",
        "Wide: coverage",
    ]
    show("Difficult designs", header, criteria)
    shapes = [f"{row_count} × {column_count}" for row_count, column_count in NOISE_SHAPES]
    show("Mean model size on pure noise, by rows × columns", shapes, noise_sizes)


def print_tables() -> None:
    print_criteria()
    scores = {name: score_held_out_rows(*data) for name, data in load_real_data().items()}
    differences = [
        by_row["lps"].sub(by_row["lps"]["Default"], axis=0) for by_row in scores.values()
    ]
    show(
        "Log predictive score, minus the default's",
        scores,
        {
            name: [f"{frame[name].mean():z.3f} ± {frame[name].sem():.3f}" for frame in differences]
            for name in METHODS[1:]
        },
    )
    errors = [by_row["squared_error"].mean() for by_row in scores.values()]
    show(
        "Squared error, over the default's",
        scores,
        {
            name: [f"{error[name] / error['Default']:.2f}" for error in errors]
            for name in METHODS[1:]
        },
    )
    with ProcessPoolExecutor() as pool:
        tasks = product(range(len(DESIGNS)), range(REPLICATE_COUNT))
        replicates = list(pool.map(count_selection_errors, tasks))
    by_design = list(batched(replicates, REPLICATE_COUNT, strict=True))
    show(
        "False positives + false negatives",
        DESIGNS,
        {
            name: [
                "{:.1f} + {:.1f}".format(*np.mean([counts[name] for counts in group], axis=0))
                if name in group[0]
                else ""
                for group in by_design
            ]
            for name in METHODS
        },
    )


if __name__ == "__main__":
    run_replication(print_tables, "priors.md")
