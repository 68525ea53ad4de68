"""Reduces each term to a basis of what it adds to the columns that are in every model.

Those are the fixed effects, the controls and the forced terms. Otherwise every model with the term
would be singular, and under a g prior its inclusion probability would be 0 whatever the data.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy import linalg

from bmakit._arrays import FloatArray, IndexArray, invert_indices
from bmakit._covariance.preparation import has_controls, project_out_nuisance
from bmakit._data.collinearity import SINGULAR_VARIANCE_FRACTION
from bmakit._data.fit_data import FitData
from bmakit._data.fixed_effects import ABSORBED_NORM_FRACTION
from bmakit._data.frames import take_columns
from bmakit._data.statistics import Statistics
from bmakit._data.term_basis import Dependency, center_columns, factorize_gram, multiply_columns
from bmakit._errors import format_list
from bmakit._model.constraints import ModelConstraints
from bmakit._summary_statistics.correlation_matrix import CorrelationMatrix
from bmakit.priors import Prior

# A term's index, its column, and the other columns and coefficients that sum to that column.
type _Redundancy = tuple[int, int, IndexArray, FloatArray]


def find_absorbed_columns(data: FitData, constraints: ModelConstraints, prior: Prior) -> IndexArray:
    return np.array([item[1] for item in _find_redundancies(data, constraints, prior)], int)


def omit_absorbed_columns(data: FitData, constraints: ModelConstraints, prior: Prior) -> FitData:
    """Return `data` itself if no column is absorbed."""
    if not (redundancies := list(_find_redundancies(data, constraints, prior))):
        return data
    schema, omitted = data.schema, sorted(item[1] for item in redundancies)
    names = schema.terms.columns
    reduced = data.select_columns(np.delete(np.arange(len(names)), omitted))
    dependencies = list(schema.dependencies)
    # New rows must satisfy the dependencies that involve only columns of the encoding.
    if reduced.schema.encoded_columns is not None and not _has_nuisance(data):
        names_of_terms = _select_constraints(data, constraints, prior).terms.names
        rows = (
            (data.r_factor + data.column_moments.mean)
            if isinstance(data, Statistics)
            else data.values
        )
        for term, column, others, coefficients in redundancies:
            columns, coefficients = np.append(others, column), np.append(coefficients, -1)
            constant = float(rows[0, columns] @ coefficients)
            dependency = Dependency(names_of_terms[term], columns, coefficients, constant)
            if len(dependency.find_violations(rows)) == 0:  # otherwise it is only approximate
                if schema.encoded_columns is not None:
                    dependency = replace(dependency, columns=schema.encoded_columns[columns])
                dependencies.append(dependency)
    note = (
        "Left out as redundant within their term, given what every model has: "
        f"{format_list(names[omitted])}."
    )
    schema = replace(reduced.schema, dependencies=tuple(dependencies))
    return replace(reduced, schema=schema, notes=(*data.notes, note))


def _has_nuisance(data: FitData) -> bool:
    return not isinstance(data, Statistics) and (
        data.fixed_effect_labels is not None or has_controls(data)
    )


def _select_constraints(
    data: FitData, constraints: ModelConstraints, prior: Prior
) -> ModelConstraints:
    """Under a ridge prior a group or a forced term can be singular, so neither absorbs a column."""
    if prior.allows_singular_models and (
        len(constraints.terms) < len(data.schema.terms) or len(constraints.forced)
    ):
        return ModelConstraints.from_arguments(data.schema.terms)
    return constraints


def _find_redundancies(
    data: FitData, constraints: ModelConstraints, prior: Prior
) -> Iterator[_Redundancy]:
    constraints = _select_constraints(data, constraints, prior)
    terms = constraints.terms
    has_groups = len(terms) < len(data.schema.terms)
    if not (has_groups or len(constraints.forced) or _has_nuisance(data)):
        return
    ancestors, forced_terms = terms.find_ancestors(), set(constraints.forced.tolist())
    parents = frozenset[int]().union(*ancestors.values())
    lengths = terms.members.lengths
    candidates = sorted(
        {*np.flatnonzero((lengths > 1) & (lengths < data.row_count)).tolist(), *parents}
    )
    forced = terms.get_columns(constraints.forced)
    if not candidates or len(forced) >= data.row_count:
        return
    if isinstance(data, Statistics) and data.summary and data.summary.matrix:
        length = len(forced) + int(lengths.max())
        read_columns: Callable[[list[int]], FloatArray] = partial(
            _factorize_columns, data.summary.matrix, forced, length
        )
        max_rank = data.row_count - 1
    else:
        read_columns, max_rank = _create_reader(
            data, sorted({*forced, *terms.get_columns(np.array(candidates))})
        )
    forced_values = read_columns(forced)
    forced_r, is_independent = factorize_gram(
        multiply_columns(forced_values, forced_values), SINGULAR_VARIANCE_FRACTION
    )
    forced_values, forced_r = forced_values[:, is_independent], forced_r[:, is_independent]
    forced = np.array(forced, int)[is_independent].tolist()

    for term in candidates:
        # In reverse order, the first levels become base levels.
        own = terms.members[term][::-1]
        columns = [*terms.get_columns(np.array([*ancestors.get(term, ())], int)), *own]
        values = read_columns(columns)
        gram, context_count = (
            multiply_columns(values, values),
            len(forced) * (term not in forced_terms),
        )
        squared_norms = gram.diagonal().copy()
        if not np.isfinite(gram).all():
            continue
        loadings = np.zeros((0, len(columns)))
        if context_count:
            products = multiply_columns(forced_values, values)
            loadings = linalg.solve_triangular(forced_r, products, trans="T")
            gram -= multiply_columns(loadings, loadings)
        r, is_independent = factorize_gram(gram, SINGULAR_VARIANCE_FRACTION, squared_norms)
        first_own = len(columns) - len(own)
        dependent = first_own + np.flatnonzero(~is_independent[first_own:])
        # With so few rows, dependence says nothing about the term.
        if len(dependent) == 0 or context_count + len(r) >= max_rank:
            continue
        # A term that adds nothing stays, to be reported, unless it would exclude its interactions.
        if len(dependent) == len(own) and not (term in parents and squared_norms[first_own:].all()):
            continue
        coefficients = linalg.solve_triangular(r[:, is_independent], r[:, dependent])
        if context_count:
            remainder = loadings[:, dependent] - loadings[:, is_independent] @ coefficients
            coefficients = np.vstack([linalg.solve_triangular(forced_r, remainder), coefficients])
        others = np.append(forced[:context_count], np.array(columns)[is_independent]).astype(int)
        for index, column_coefficients in zip(dependent.tolist(), coefficients.T, strict=True):
            yield term, columns[index], others, column_coefficients


def _factorize_columns(
    matrix: CorrelationMatrix, forced: list[int], length: int, columns: list[int]
) -> FloatArray:
    """Return vectors that have the correlations of `columns`, among themselves and with `forced`."""
    correlations = matrix.get_submatrices(np.array([*forced, *columns], int))
    r = factorize_gram(correlations, SINGULAR_VARIANCE_FRACTION)[0][:length, len(forced) :]
    return np.pad(r, ((0, length - len(r)), (0, 0)))


def _create_reader(
    data: FitData, columns: list[int]
) -> tuple[Callable[[list[int]], FloatArray], int]:
    """Return a function that reads residuals of any of `columns`, and their maximum rank."""
    if isinstance(data, Statistics):
        return lambda selected: data.r_factor[:, selected], data.row_count - 1
    if not _has_nuisance(data):
        return lambda selected: center_columns(data.values, selected), data.row_count - 1
    values = np.asarray(take_columns(data.values, np.array(columns)), float)
    values[:, ~np.isfinite(values).all(axis=0)] = 0  # the design reports these
    norms = np.sqrt(len(values)) * values.std(axis=0)
    residuals, absorbed_count = project_out_nuisance(data, values)
    residuals[:, np.linalg.norm(residuals, axis=0) < ABSORBED_NORM_FRACTION * norms] = 0
    indices = invert_indices(np.array(columns), len(data.names))
    return lambda selected: residuals[:, indices[selected]], data.row_count - 1 - absorbed_count
