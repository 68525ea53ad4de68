"""Finds a basis of what each term adds to the intercept and to the terms that it contains."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import linalg, sparse

from bmakit._arrays import BoolArray, FloatArray, IndexArray, PickleFieldsMixin, make_slices
from bmakit._data.frames import make_column_blocks
from bmakit._data.terms import Terms
from bmakit._errors import InputError
from bmakit._execution.interrupts import call_interruptibly

# A column is dependent if projection leaves less than this fraction of its norm.
_RANK_TOLERANCE = 1e-10
_BLOCK_OPERATION_COUNT = 1 << 30


@dataclass(frozen=True, eq=False)
class Dependency:
    """In every row of the fit, values[columns] @ coefficients equals `constant`."""

    term: Hashable
    columns: IndexArray
    coefficients: FloatArray
    constant: float

    def find_violations(self, values: NDArray[Any]) -> IndexArray:
        addends = values[:, self.columns] * self.coefficients
        scale = np.abs(addends).sum(axis=1) + abs(self.constant) + np.abs(self.coefficients).max()
        return np.flatnonzero(np.abs(addends.sum(axis=1) - self.constant) > 1e-7 * scale)

    def require_satisfied(self, values: NDArray[Any]) -> None:
        if len(violations := self.find_violations(values)):
            raise InputError(
                f"{len(violations):,} new rows, the first at index {violations[0]:,}, have a level "
                f"or combination of {self.term!r} that the fit has not seen."
            )


@dataclass(frozen=True, eq=False)
class TermBasis(PickleFieldsMixin):
    """The sparse matrix M for which the basis columns are the user's centred columns times M."""

    rows: IndexArray
    columns: IndexArray
    values: FloatArray

    @cached_property
    def matrix(self) -> Any:
        return sparse.csr_array((self.values, (self.rows, self.columns)))

    @property
    def mixed_columns(self) -> IndexArray:
        """The user's columns whose coefficient combines those of several basis columns."""
        return np.unique(self.rows[self.rows != self.columns])


def _iterate_composite_terms(terms: Terms) -> Iterator[tuple[int, list[int], list[int]]]:
    """Yield each interaction or multi-column term, its ancestors' columns, and its own."""
    ancestors = terms.find_ancestors()
    for term in sorted({*np.flatnonzero(terms.members.lengths > 1).tolist(), *ancestors}):
        inherited = [column for other in ancestors.get(term, ()) for column in terms.members[other]]
        yield term, sorted(inherited), terms.members[term]


def _factorize(columns: FloatArray) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return Q, R, and which columns are independent of those before. Q and R span only these.

    This is blocked Gram-Schmidt with reorthogonalization. Unlike LAPACK's QR it skips a dependent
    column without reordering, and it makes no long call that would delay Ctrl-C.
    """
    row_count, column_count = columns.shape
    q = np.empty((row_count, min(columns.shape)), order="F")
    r, is_independent = np.zeros((q.shape[1], column_count)), np.zeros(column_count, bool)
    rank = 0
    for block in make_slices(column_count, min(max(_BLOCK_OPERATION_COUNT // columns.size, 1), 64)):
        residuals, start = np.array(columns[:, block], order="F"), rank
        tolerances = _RANK_TOLERANCE * np.linalg.norm(residuals, axis=0)
        for _ in range(2 if start else 0):
            projections = q[:, :start].T @ residuals
            residuals -= q[:, :start] @ projections
            r[:start, block] += projections
        for offset, residual in enumerate(residuals.T):
            column = block.start + offset
            for _ in range(2 if rank > start else 0):
                projections = residual @ q[:, start:rank]
                residual -= q[:, start:rank] @ projections
                r[start:rank, column] += projections
            norm = np.sqrt(residual @ residual)
            if norm > tolerances[offset] and rank < q.shape[1]:
                q[:, rank], r[rank, column], is_independent[column] = residual / norm, norm, True
                rank += 1
    return q[:, :rank], r[:rank], is_independent


def multiply_columns(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return left' right, without delaying Ctrl-C."""
    with np.errstate(all="ignore"):
        return call_interruptibly(lambda: left.T @ right, left.size * right.shape[1])


def factorize_gram(
    gram: FloatArray, min_variance_fraction: float, squared_norms: FloatArray | None = None
) -> tuple[FloatArray, BoolArray]:
    """Return R and the independent columns as `_factorize` does, by blocked Cholesky.

    `squared_norms` are those before any projection. The default is the diagonal of `gram`.
    """
    thresholds = min_variance_fraction * (
        gram.diagonal() if squared_norms is None else squared_norms
    )
    r, is_independent = np.zeros(gram.shape), np.zeros(len(gram), bool)
    for block in make_slices(len(gram), 64):
        start = block.start
        rows = gram[block, start:] - r[:start, block].T @ r[:start, start:]
        for column, row in enumerate(rows, start):
            row = row[column - start :] - r[start:column, column] @ r[start:column, column:]
            if row[0] > thresholds[column]:
                r[column, column:], is_independent[column] = row / np.sqrt(row[0]), True
    return r[is_independent], is_independent


def center_columns(values: NDArray[Any], columns: list[int]) -> FloatArray:
    centered = np.empty((len(values), len(columns)), order="F")
    for block in make_column_blocks(*centered.shape):
        centered[:, block] = values[:, columns[block]]
        centered[:, block] -= centered[0, block].copy()
        centered[:, block] -= centered[:, block].mean(axis=0)
    return centered


def _are_dummies_with_base_level(values: NDArray[Any], columns: list[int]) -> bool:
    nonzero_counts = np.zeros(len(values), np.int32)
    for column in columns:
        nonzero_counts += values[:, column] != 0
    return bool(nonzero_counts.max() == 1 and nonzero_counts.min() == 0)


def find_redundant_columns(
    terms: Terms,
    values: NDArray[Any],
    constant_columns: IndexArray,
    row_count: int,
    means: FloatArray | None = None,
) -> tuple[IndexArray, list[Dependency]]:
    """Return the columns that add nothing within their term, constant ones included.

    `values` are the rows or, with `means`, any matrix with the centred rows' cross-products.
    """
    is_redundant, dependencies = np.zeros(len(terms.columns), bool), []
    is_redundant[constant_columns] = True
    for term, inherited, own in _iterate_composite_terms(terms):
        name = terms.names[term]
        for column in (column for column in own if is_redundant[column]):
            value = float(values[0, column] if means is None else means[column])
            dependencies.append(Dependency(name, np.array([column]), np.ones(1), value))
        # In reverse order, the first level that occurs becomes the base level.
        columns = [column for column in (*inherited, *reversed(own)) if not is_redundant[column]]
        if len(columns) < 2:
            continue
        if means is not None:
            centered = values[:, columns]
        elif not inherited and _are_dummies_with_base_level(values, columns):
            continue
        else:
            # Columns that are independent in a sample of the rows are independent in all.
            sample = center_columns(values[:: row_count // (256 + 4 * len(columns)) | 1], columns)
            if not np.isfinite(sample).all() or _factorize(sample)[2].all():
                continue
            centered = center_columns(values, columns)
        if not np.isfinite(centered).all():
            continue
        _, r, is_independent = _factorize(centered)
        if len(r) >= row_count - 1:
            continue  # with so few rows, dependence says nothing about the term
        indices = np.array(columns)
        for index in np.flatnonzero(~is_independent & np.isin(indices, own)):
            is_redundant[columns[index]] = True
            related = np.append(indices[is_independent], columns[index])
            coefficients = np.append(linalg.solve_triangular(r[:, is_independent], r[:, index]), -1)
            point = values[0, related] if means is None else means[related]
            dependencies.append(
                Dependency(name, related, coefficients, float(point @ coefficients))
            )
    return np.flatnonzero(is_redundant), dependencies


def compute_orthogonal_bases(
    terms: Terms,
    read_columns: Callable[[list[int]], FloatArray],
    means: FloatArray,
    standardize: bool,
) -> Iterator[tuple[list[int], FloatArray, list[int], FloatArray]]:
    """Yield (columns, basis, sources, transform), where basis = read_columns(sources) @ transform.

    `basis` replaces `columns`. It is orthogonal, and orthogonal to the term's ancestors, so up to
    a rotation it depends on neither their origins nor any base level. Its norms are 1 or, without
    `standardize`, the geometric mean of the residual norms, which is invariant too.
    """
    for _, inherited, own in _iterate_composite_terms(terms):
        values, count = read_columns(inherited + own), len(own)
        sources = np.array(inherited + own)
        if not inherited and (factors := _orthonormalize_dummies(values, means[own])):
            basis, transform = factors
        else:
            q, r, is_independent = _factorize(values)
            if not is_independent[len(inherited) :].all():
                continue
            r, sources = np.asfortranarray(r[:, is_independent]), sources[is_independent]
            basis, transform = q[:, -count:], np.eye(len(r), count, count - len(r))
            for block in make_slices(count, max(_BLOCK_OPERATION_COUNT // r.size, 1)):
                transform[:, block] = linalg.solve_triangular(r, transform[:, block])
        if not standardize:
            norm = np.exp(-np.log(transform[-count:].diagonal()).mean())
            basis, transform = norm * basis, norm * transform
        yield own, basis, sources.tolist(), transform


def _orthonormalize_dummies(
    values: FloatArray, fractions: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Return Q and the inverse of R in linear time, or None unless `values` are centred dummies.

    Given the earlier dummies, a dummy is constant on the other rows, so Q is Helmert's contrasts.
    """
    if not ((fractions > 0).all() and fractions.sum() < 1):
        return None
    scales = np.sqrt(fractions * (1 - fractions) / np.einsum("ij,ij->j", values, values))
    slopes = fractions / (1 - fractions.cumsum() + fractions)
    norms = np.sqrt(fractions * (1 - slopes))
    basis, total = np.empty_like(values), np.zeros(len(values))
    for index, column in enumerate(values.T):
        dummy = scales[index] * column
        basis[:, index] = (dummy + slopes[index] * total) / norms[index]
        total += dummy
    probe = np.random.default_rng(0).standard_normal(len(fractions))
    if not np.allclose(basis @ probe @ basis, probe, rtol=0, atol=1e-9):
        return None
    transform = np.triu(np.outer(scales, slopes / norms), 1)
    np.fill_diagonal(transform, scales / norms)
    return basis, transform
