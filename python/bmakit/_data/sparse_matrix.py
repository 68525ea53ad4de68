"""SciPy sparse input. A large matrix stays sparse, and only blocks of it are made dense."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, PickleFieldsMixin
from bmakit._data.column_subset import ColumnSubset
from bmakit._errors import InputError

MAX_DENSE_VALUE_COUNT = 1 << 30
# A smaller matrix is made dense at once.
_MIN_SPARSE_VALUE_COUNT = 1 << 20


def is_sparse(data: object) -> bool:
    """Unlike `sparse.issparse`, it does not import SciPy for dense data."""
    return hasattr(type(data), "tocsr") and sparse.issparse(data)


def is_large_sparse(data: Any) -> bool:
    is_matrix = is_sparse(data) and data.ndim == 2
    return is_matrix and data.shape[0] * data.shape[1] > _MIN_SPARSE_VALUE_COUNT


def make_dense(matrix: Any) -> NDArray[Any]:
    if np.prod(matrix.shape, dtype=float) > MAX_DENSE_VALUE_COUNT:
        raise InputError(
            f"This call needs a dense copy of a sparse matrix of shape {matrix.shape}, and the "
            f"limit is {MAX_DENSE_VALUE_COUNT:,} values. A Gaussian fit with independent errors "
            "needs none."
        )
    dense: NDArray[Any] = matrix.toarray()
    return dense


@dataclass(frozen=True, eq=False)
class SparseMatrix(PickleFieldsMixin):
    """Stands for a float64 array. Indexing it returns dense values."""

    by_column: Any  # canonical CSC, and never the user's own arrays
    dtype = np.dtype(float)

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseMatrix:
        if matrix.dtype.kind not in "biuf":
            raise InputError(f"X must hold real numbers, but its type is {matrix.dtype}.")
        by_column = sparse.csc_array(matrix.astype(float, copy=matrix.format == "csc"))
        by_column.sum_duplicates()
        return cls(by_column)

    @cached_property
    def _by_row(self) -> Any:
        return self.by_column.tocsr()

    @property
    def shape(self) -> tuple[int, int]:
        row_count, column_count = self.by_column.shape
        return row_count, column_count

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NDArray[Any]:
        if not isinstance(key, tuple):
            return make_dense(self._by_row[key])
        rows, columns = key
        if isinstance(columns, slice) or rows == slice(None):
            return make_dense(self.by_column[:, columns][rows])
        return make_dense(self._by_row[rows][:, columns])

    def __matmul__(self, vector: FloatArray) -> FloatArray:
        product: FloatArray = self.by_column @ vector
        return product

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.copy(), dtype)

    def copy(self, order: str = "K") -> NDArray[Any]:
        return make_dense(self.by_column)

    def select_rows(self, rows: IndexArray) -> SparseMatrix:
        return SparseMatrix.from_scipy(self._by_row[rows])

    def select_columns(self, columns: IndexArray) -> SparseMatrix:
        return SparseMatrix(self.by_column[:, columns])

    def find_incomplete_rows(self) -> IndexArray:
        return np.unique(self.by_column.indices[np.isnan(self.by_column.data)])


def create_matrix_view(values: NDArray[Any] | SparseMatrix | ColumnSubset) -> _core.MatrixView:
    if isinstance(values, ColumnSubset):
        return _core.MatrixView(values.array, values.columns.astype(np.int64))
    if not isinstance(values, SparseMatrix):
        return _core.MatrixView(values)
    matrix = values.by_column
    return _core.MatrixView(
        matrix.data,
        matrix.indices.astype(np.int32, copy=False),
        matrix.indptr.astype(np.int64),
        len(values),
    )
