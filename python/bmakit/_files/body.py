"""The rows below a header."""

from dataclasses import dataclass, field, replace

import numpy as np

from bmakit._arrays import FloatArray, IndexArray
from bmakit._errors import format_list
from bmakit._files.cells import Cells


@dataclass(frozen=True)
class Body:
    """Each column of the file is in `cells`, or was parsed directly into `numbers`."""

    cells: Cells
    cell_columns: IndexArray  # the file's index of each column of `cells`
    first_line_number: int
    numbers: FloatArray
    number_columns: IndexArray = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def from_cells(cls, cells: Cells, first_row: int) -> Body:
        body_cells = replace(
            cells,
            codes=cells.codes[first_row:],
            field_counts=cells.field_counts[first_row:],
            is_blank=cells.is_blank[first_row:],
            is_missing=cells.is_missing[first_row:],
            values={mark: values[first_row:] for mark, values in cells.values.items()},
        )
        numbers = np.empty((body_cells.shape[0], 0))
        return cls(body_cells, np.arange(cells.shape[1]), first_row + 1, numbers)

    def describe_cell(self, row: int, column: int) -> str:
        return f"{self.cells.get_cell(row, column)!r} on line {self.first_line_number + row}"

    def add_note(self, notes: list[str], reason: str, rows: IndexArray) -> None:
        if len(rows):
            lines = format_list(rows + self.first_line_number, quoted=False)
            notes.append(f"{reason}: line {lines}.")
