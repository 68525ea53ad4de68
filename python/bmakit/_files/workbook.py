"""Reads one sheet of an Excel or OpenDocument workbook."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bmakit._errors import InputError, format_list, require_choice
from bmakit._files.body import Body
from bmakit._files.cells import Cells
from bmakit._files.header import HEADER_SEARCH_ROW_COUNT, read_header
from bmakit._files.table import MAX_EXACT_INTEGER, build_table


def read_workbook(
    path: Path,
    columns: list[str],
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    with CalamineWorkbook.from_path(path) as workbook:
        if sheet is not None:
            require_choice("sheet", sheet, *workbook.sheet_names)
        visible_names = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
            and metadata.typ == SheetTypeEnum.WorkSheet
        ]
        names = visible_names if sheet is None else [sheet]
        has_merged_ranges = path.suffix.lower() != ".ods"  # calamine does not read those
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=has_merged_ranges) for name in names
        ]
    worksheet = _select_sheet(sheets, columns)
    rows = worksheet.to_python(skip_empty_area=False)
    cells = Cells.from_rows([_format_cell(cell) for cell in row] for row in rows)
    # A cell stored as a number has one value, whatever decimal mark the text cells use.
    is_native = np.array([[isinstance(cell, float) for cell in row] for row in rows], bool)
    cells.values[","] = np.where(is_native, cells.values["."], cells.values[","])
    merged_ranges = worksheet.merged_cell_ranges if has_merged_ranges else []
    table_header = read_header(cells, columns, header, merged_ranges)
    table = build_table(table_header, Body.from_cells(cells, table_header.first_data_row), decimal)
    if len(names) > 1:
        table.attrs["notes"].insert(0, f"Left out: every sheet but {worksheet.name!r}.")
    return table


def _select_sheet(sheets: list[Any], required_names: list[str]) -> Any:
    """Prefer sheets with `required_names` in one row, and then those with a table of numbers."""
    heads = {
        sheet: sheet.to_python(nrows=HEADER_SEARCH_ROW_COUNT) for sheet in sheets if sheet.height
    }
    if not heads:
        raise InputError("The file is empty.")

    def has_names(row: list[Any]) -> bool:
        return {*required_names} <= {_format_cell(cell).strip() for cell in row}

    def has_number(row: list[Any]) -> bool:
        return any(isinstance(cell, int | float) for cell in row)

    candidates = [sheet for sheet in heads if any(map(has_names, heads[sheet]))] or list(heads)
    candidates = [s for s in candidates if sum(map(has_number, heads[s])) > 1] or candidates
    if len(candidates) > 1:
        names = format_list(sheet.name for sheet in candidates)
        raise InputError(f"The table could be on any of the sheets {names}. Set sheet.")
    return candidates[0]


def _format_cell(cell: Any) -> str:
    is_integer = isinstance(cell, float) and cell.is_integer() and abs(cell) < MAX_EXACT_INTEGER
    return str(int(cell) if is_integer else cell)
