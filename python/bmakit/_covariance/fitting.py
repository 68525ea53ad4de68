"""The steps of a fit that differ if it has a covariance or controls."""

import os
from dataclasses import replace

import numpy as np

from bmakit._covariance.arguments import ErrorArguments
from bmakit._covariance.error_model import ErrorModel
from bmakit._covariance.structures import Autoregression
from bmakit._data.arguments import DataArguments
from bmakit._data.schema import Schema
from bmakit._data.statistics import Statistics
from bmakit._data.streams import is_chunked
from bmakit._data.table import EncodedData
from bmakit._errors import InputError
from bmakit._screening.screen import Screening


def require_rows(errors: ErrorArguments, arguments: DataArguments) -> None:
    if isinstance(arguments.X, Statistics | Screening):
        cause = f"X of type {type(arguments.X).__name__}"
    elif not isinstance(source := arguments.get_source(), str | os.PathLike) and is_chunked(source):
        cause = "data in chunks"
    else:
        return
    raise InputError(f"{errors.describe()} needs all rows in memory, and does not support {cause}.")


def extend_schema(table: EncodedData) -> Schema:
    """Under an error model, the labels of the fixed effects are a row variable like any other."""
    schema, labels = table.schema, table.fixed_effect_labels
    if labels is None:
        return schema
    return replace(
        schema, row_variables=schema.row_variables | {"fixed_effects": tuple(labels.columns)}
    )


def describe_error_model(error_model: ErrorModel) -> list[str]:
    notes, structure = [], error_model.structure
    if absorbed_count := error_model.nuisance.flat_rank - 1:
        names = error_model.nuisance.required_variables
        parts = ["fixed effects"] * ("fixed_effects" in names) + ["controls"] * (
            names != ["fixed_effects"]
        )
        notes.append(
            f"The {' and '.join(parts)} are projected out, and absorb {absorbed_count:,} degrees of freedom."
        )
    if isinstance(structure, Autoregression):
        axis = structure.time_axis
        if axis.unit != "number" or axis.period != 1:
            notes.append(f"The autocorrelation is for a gap of {axis.describe_period()}.")
        if not structure.is_signed:
            notes.append(
                "The gaps in time identify no sign, so the autocorrelation is from 0 to 1."
            )
    return notes


def compute_fingerprint(error_model: ErrorModel) -> list[object]:
    """Return values that differ if the groups, times or standard errors do."""
    fit = error_model.solve_nuisance(np.ones(error_model.structure.dimension))
    loadings = error_model.working_loadings
    squared_norms = np.einsum("ij,ij->j", loadings, fit.residual_products @ loadings)
    return [error_model.label, np.log1p(squared_norms).round(6), round(fit.log_determinant, 4)]
