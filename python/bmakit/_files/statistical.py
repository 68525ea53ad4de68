"""Reads the files of Stata, SPSS and SAS."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from bmakit._arrays import AnySeries

_READERS = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
# Stata counts dates from 1960, in these multiples of a NumPy unit. %ty is the year itself.
_STATA_DATE_STEPS = {
    "c": (1, "ms"),
    "C": (1, "ms"),
    "d": (1, "D"),
    "m": (1, "M"),
    "q": (3, "M"),
    "h": (6, "M"),
}


def read_statistical(path: Path, encoding: str | None = None) -> pd.DataFrame:
    is_stata = path.suffix.lower() == ".dta"
    frame, metadata = _READERS[path.suffix.lower()](
        str(path),
        encoding=encoding,
        dates_as_pandas_datetime=not is_stata,
        disable_datetime_conversion=is_stata,
    )
    columns, value_codes = {}, {}
    for name, column in frame.infer_objects().items():
        if isinstance(column.dtype, pd.StringDtype):
            column = column.mask(column == "")  # these programs have no other missing string
        elif is_stata:
            column = _convert_stata_dates(column, metadata.original_variable_types[name])
        if codes := _get_codes_by_label(column, metadata.variable_value_labels.get(name)):
            indices = pd.Index(codes.values()).get_indexer(pd.Index(column))
            column = pd.Series(pd.Categorical.from_codes(indices, pd.Index(codes)))
            value_codes[name] = codes
        columns[name] = column
    table = pd.DataFrame(columns)
    table.attrs["value_codes"] = value_codes
    return table


def _convert_stata_dates(column: AnySeries, display_format: str) -> AnySeries:
    if not (match := re.match(r"%-?(?:t([cCdwmqh])|d)", display_format)):
        return column
    counts, letter = column.to_numpy(float), match[1] or "d"
    if letter == "w":  # each year has 52 weeks, from 1 January
        years = np.datetime64("1960") + (counts // 52).astype("m8[Y]")
        dates = years.astype("M8[D]") + (7 * (counts % 52)).astype("m8[D]")
    else:
        step, unit = _STATA_DATE_STEPS[letter]
        dates = np.datetime64("1960").astype(f"M8[{unit}]") + (counts * step).astype(f"m8[{unit}]")
    return pd.Series(dates.astype("M8[us]"), column.index)


def _get_codes_by_label(column: AnySeries, labels: dict[Any, str] | None) -> dict[str, Any]:
    """Return {} unless every value has a label. Codes that share a label stay distinct."""
    if not labels or column.dtype.kind not in "iuf":
        return {}
    codes = sorted(column.dropna().unique().tolist())
    if not all(code in labels for code in codes):
        return {}
    counts = Counter(labels[code] for code in codes)
    return {
        labels[code] if counts[labels[code]] == 1 else f"{labels[code]} ({code:.15g})": code
        for code in codes
    }
