"""Some columns of an array that is too large to copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmakit._arrays import FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class ColumnSubset:
    """Stands for `array[:, columns]`. Indexing it copies only the requested values."""

    array: NDArray[Any]
    columns: IndexArray  # ascending

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.array), len(self.columns)

    @property
    def size(self) -> int:
        return len(self.array) * len(self.columns)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if np.ndim(rows) == 1 and np.ndim(self.columns[columns]) == 1:
            rows = np.arange(len(self))[rows, None]
        return self.array[rows, self.columns[columns]]

    def __matmul__(self, vector: FloatArray) -> FloatArray:
        padded = np.zeros(self.array.shape[1])
        padded[self.columns] = vector
        return self.array @ padded

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.copy(), dtype)

    def copy(self, order: str = "K") -> NDArray[Any]:
        return self[:]
