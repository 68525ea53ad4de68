"""The frequentist check: least squares on selected terms, with robust standard errors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import linalg, sparse
lazy from scipy.special import stdtr, stdtrit

from bmakit import tables
from bmakit._arrays import FloatArray, IndexArray
from bmakit._errors import InputError, format_list
from bmakit._posterior.distribution import compute_tail_probabilities
from bmakit._posterior.fitted_rows import FittedRows
from bmakit.families import Gaussian, StudentT

INTERCEPT_LABEL = "(Intercept)"
_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class LeastSquares:
    """One least-squares fit. Its tests ignore that the same data selected its terms."""

    table: pd.DataFrame
    """`coefficient`, `se`, `p_value`, `lower` and `upper`, by column. The intercept is last."""
    r_squared: float
    """Net of any fixed effects and controls."""
    cluster_count: int | None
    description: str

    def __repr__(self) -> str:
        return f"{tables.render(self.table)}\n{tables.escape_control_characters(self.description)}"


def fit_least_squares(
    rows: FittedRows, columns: list[int], clusters: object, level: float
) -> LeastSquares:
    if not isinstance(family := rows.state.family, Gaussian | StudentT):
        raise InputError(
            f"Least squares does not estimate the coefficients of family={family!r}. For one "
            "model of this family, use conditional_on."
        )
    table, weights, tails = rows.table, rows.weights, compute_tail_probabilities(level)
    response = table.response - table.row_variables.get("offset", 0)
    values = np.column_stack([table.values[:, columns], response]).astype(float)
    means = weights @ values / weights.sum()
    within, flat_rank = rows.project_out_flat_columns(values)
    if (residual_count := table.row_count - flat_rank - len(columns)) < 1:
        raise InputError(
            f"Least squares on {len(columns):,} columns needs more than {table.row_count:,} rows."
        )
    within *= np.sqrt(weights)[:, None]
    q, r = np.linalg.qr(within[:, :-1])
    is_dependent = np.abs(r.diagonal()) <= _RANK_TOLERANCE * np.linalg.norm(r, axis=0)
    if is_dependent.any():
        raise InputError(
            f"The columns of model are linearly dependent. Drop "
            f"{format_list(table.names[columns][is_dependent])}."
        )
    # The estimates are `operator` times the weighted response.
    operator = linalg.solve_triangular(r, q.T)
    slopes = operator @ within[:, -1]
    residuals = within[:, -1] - within[:, :-1] @ slopes
    operator = np.vstack([operator, np.sqrt(weights) / weights.sum() - means[:-1] @ operator])
    coefficients, scores = np.append(slopes, means[-1] - means[:-1] @ slopes), operator * residuals

    codes, cluster_name = _encode_clusters(rows, clusters)
    if codes is None:
        cluster_count, degrees_of_freedom = None, residual_count
        correction, errors = table.row_count / residual_count, "robust to heteroskedasticity"
    else:
        cluster_count = int(codes.max()) + 1
        scores = scores @ sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
        degrees_of_freedom = cluster_count - 1
        correction = cluster_count / degrees_of_freedom * (table.row_count - 1)
        correction /= residual_count + _count_nested_effects(table.fixed_effect_labels, codes)
        errors = f"clustered by {cluster_name} ({cluster_count:,} clusters)"
    se = math.sqrt(correction) * np.linalg.norm(scores, axis=1)
    r_squared = float(1 - residuals @ residuals / (within[:, -1] @ within[:, -1]))
    method = "Least squares" if table.weights is None else "Weighted least squares"
    return LeastSquares(
        pd.DataFrame(
            _compute_inference(coefficients, se, degrees_of_freedom, tails),
            table.names[columns].append(pd.Index([INTERCEPT_LABEL])),
        ),
        r_squared,
        cluster_count,
        f"{method} on the selected terms, with standard errors {errors}; R² {r_squared:.3f}. "
        "Its p-values ignore the selection.",
    )


@np.errstate(divide="ignore", invalid="ignore")
def _compute_inference(
    coefficients: FloatArray, se: FloatArray, degrees_of_freedom: int, tails: FloatArray
) -> Mapping[str, Any]:
    lower, upper = coefficients + stdtrit(degrees_of_freedom, tails)[:, None] * se
    p_value = 2 * stdtr(degrees_of_freedom, -np.abs(coefficients / se))
    return {
        "coefficient": coefficients,
        "se": se,
        "p_value": p_value,
        "lower": lower,
        "upper": upper,
    }


def _encode_clusters(rows: FittedRows, clusters: object) -> tuple[IndexArray | None, str]:
    """The default clusters are the groups of the covariance."""
    if clusters is not None:
        labels = rows.read_labels("clusters", clusters)
        name = clusters if isinstance(clusters, str) else getattr(clusters, "name", None)
    elif "groups" in rows.table.row_variables:
        labels = rows.table.row_variables["groups"]
        [name] = rows.state.schema.row_variables.get("groups", [None])
    else:
        return None, ""
    codes, levels = pd.factorize(labels)
    if len(levels) < 2:
        raise InputError("clusters must have at least 2 distinct labels, but it has 1.")
    return codes, str(name or "group")


def _count_nested_effects(labels: pd.DataFrame | None, codes: IndexArray) -> int:
    """Fixed effects within clusters cost a clustered variance no degrees of freedom."""
    counts = [0]
    for _, column in () if labels is None else labels.items():
        cluster_counts = pd.Series(codes).groupby(pd.factorize(column)[0]).nunique()
        if cluster_counts.max() == 1:
            counts.append(len(cluster_counts) - 1)
    return max(counts)
