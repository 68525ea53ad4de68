"""The LDL' factorisation of a sparse positive definite matrix, in the order of its columns."""

from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import splu

from bmakit._arrays import BoolArray, FloatArray, make_slices

_MAX_DENSE_VALUE_COUNT = 1 << 21


class SparseFactor:
    def __init__(self, matrix: Any) -> None:
        """Raises RuntimeError if a pivot is exactly zero."""
        options = {"SymmetricMode": True, "Equil": False}
        self._factor = splu(
            matrix.tocsc(), "NATURAL", diag_pivot_thresh=0, relax=1, panel_size=2, options=options
        )

    @cached_property
    def pivots(self) -> FloatArray:
        """By column of the matrix."""
        return self._factor.U.diagonal()[self._factor.perm_c]

    def solve(self, right_side: FloatArray) -> FloatArray:
        return self._factor.solve(right_side)

    def compute_quadratic_forms(self, rows: Any) -> FloatArray:
        """Return f'A⁻¹f for each row f of a sparse matrix."""
        keys = rows @ np.random.default_rng(0).standard_normal(rows.shape[1])
        _, distinct, inverse = np.unique(keys, return_index=True, return_inverse=True)
        forms = np.empty(len(distinct))
        for block in make_slices(len(distinct), max(16, _MAX_DENSE_VALUE_COUNT // rows.shape[1])):
            columns = rows[distinct[block]].toarray().T
            forms[block] = np.einsum("ij,ij->j", columns, self.solve(columns))
        return forms[inverse]

    def sample(self, count: int, random: np.random.Generator) -> FloatArray:
        """Draw from N(0, A⁻¹), with a column for each draw."""
        factor = self._factor
        normals = random.standard_normal((factor.shape[0], count))
        return self.solve(
            (factor.L @ (np.sqrt(factor.U.diagonal())[:, None] * normals))[factor.perm_r]
        )


def find_independent_columns(gram: Any) -> BoolArray:
    """Find the columns that are not combinations of earlier ones.

    With a small ridge, the pivot of a dependent column is proportional to the ridge, and that of
    any other column hardly changes.
    """
    diagonal = gram.diagonal()
    ridge = sparse.diags_array(np.where(diagonal > 0, diagonal, 1))
    small, large = (SparseFactor(gram + size * ridge).pivots for size in (1e-13, 1e-11))
    return small > 0.5 * large
