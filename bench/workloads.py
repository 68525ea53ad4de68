"""The data sets of the benchmarks, each as (X, y)."""

import numpy as np
import pandas as pd

import bmakit

type Data = tuple[np.ndarray, np.ndarray]


def growth(column_count: int = 41) -> Data:
    values = bmakit.datasets.growth().to_numpy()
    return values[:, 1 : column_count + 1], values[:, 0]


def make_latent_factor_data(column_count: int = 60) -> Data:
    """250 rows, five common factors and twelve nonzero coefficients. Not used for tuning."""
    rng = np.random.default_rng(2027)
    X = rng.normal(size=(250, 5)) @ rng.normal(size=(5, column_count)) / 2
    X += rng.normal(size=X.shape)
    return X, X[:, :12] @ np.linspace(0.05, 0.5, 12) + rng.normal(size=len(X))


def make_wide_data(column_count: int, row_count: int = 400) -> Data:
    """Columns with correlation 0.5^|i - j|, and ten evenly spaced coefficients from 0.12 to 0.5."""
    rng = np.random.default_rng(7)
    X = rng.normal(size=(column_count, row_count))
    for j in range(1, column_count):
        X[j] = 0.5 * X[j - 1] + np.sqrt(0.75) * X[j]
    coefficients = np.linspace(0.12, 0.5, 10) * np.resize([1, -1], 10)
    indices = np.linspace(0, column_count - 1, 10).astype(int)
    y = coefficients @ X[indices] + rng.normal(size=row_count)
    return (X.T if X.size > 5e7 else np.ascontiguousarray(X.T)), y


def make_tall_data(
    row_count: int, column_count: int, effect_count: int = 10, correlation: float = 0.3
) -> Data:
    """Equicorrelated columns, with coefficients from one to eight standard errors."""
    rng = np.random.default_rng(11)
    X = rng.normal(size=(row_count, column_count)) * np.sqrt(1 - correlation)
    X += rng.normal(size=(row_count, 1)) * np.sqrt(correlation)
    z_scores = np.linspace(8, 1, min(effect_count, column_count))
    coefficients = z_scores / np.sqrt(row_count * (1 - correlation))
    return X, X[:, : len(coefficients)] @ coefficients + rng.normal(size=row_count)


def make_z_scores(column_count: int, dtype: type = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """Returns z and its correlation matrix, of blocks of 100 columns with correlation 0.95^|i - j|.

    Three columns have effects, with expected z scores of 8, -7 and 6.
    """
    block = 0.95 ** np.abs(np.subtract.outer(np.arange(100), np.arange(100)))
    correlation = np.kron(np.eye(column_count // 100, dtype=dtype), block.astype(dtype))
    noise = np.random.default_rng(13).normal(size=(column_count // 100, 100))
    causal = (np.array([0.113, 0.456, 0.837]) * column_count).astype(int)
    z = [8, -7, 6] @ correlation[causal] + (noise @ np.linalg.cholesky(block).T).ravel()
    return z, correlation


def compute_z_scores(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`y` may have several responses, as rows."""
    standardized = (y - y.mean(axis=-1, keepdims=True)) / y.std(axis=-1, keepdims=True)
    correlations = standardized @ X / (len(X) * X.std(axis=0))
    return correlations * np.sqrt((len(X) - 2) / (1 - correlations**2))


def to_frame(data: Data) -> pd.DataFrame:
    return pd.DataFrame(data[0]).add_prefix("x").assign(y=data[1])
