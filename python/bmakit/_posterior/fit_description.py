"""What a printed fit says of its data: the response, the weights and R²."""

lazy from scipy.sparse.linalg import spsolve

from bmakit._arrays import FloatArray
from bmakit._data.schema import Schema
from bmakit._posterior.fit_state import FitState


def describe_data(schema: Schema) -> list[tuple[str, str]]:
    fields = [("Response", schema.response_name)]
    weights = schema.weights_label if schema.weights is None else str(schema.weights)
    return fields if weights is None else [*fields, ("Weights", weights or "an unnamed array")]


def compute_r_squared(state: FitState, mean: FloatArray) -> float:
    """At the coefficients `mean`. The design's response has norm one, and no flat-prior part."""
    design, scaling = state.design, state.standardization
    if scaling.term_basis:
        mean = spsolve(scaling.term_basis.matrix.tocsc(), mean)
    working = mean / scaling.coefficient_scales
    if state.stored_columns is not None:
        working = working[state.stored_columns]
    return 1 - design.compute_rss(working)


def describe_r_squared(state: FitState, r_squared: float) -> str:
    is_within = bool(state.standardization.fixed_effects)
    if state.covariance:
        is_within = state.covariance.error_model.nuisance.flat_rank > 1
    return f"{r_squared:.3f}" + ", net of the fixed effects and controls" * is_within
