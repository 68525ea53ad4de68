"""Recognizes a factor that a pipeline has encoded as a full set of dummies."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray
from bmakit._data import frames


@dataclass(frozen=True)
class OneHotSet:
    columns: list[str]
    frequencies: FloatArray  # the weighted mean of each column

    @property
    def name(self) -> str:
        return f"{self.columns[0]}..{self.columns[-1]}"

    def impute(self, frame: pd.DataFrame) -> FloatArray:
        """Return the dummies. A row of zeros, which encodes an unknown level, gets the average."""
        dummies = frames.convert_to_numbers(frame[self.columns]).astype(float)
        imputed: FloatArray = dummies + np.outer(1 - dummies.sum(axis=1), self.frequencies)
        return imputed


def find_one_hot_sets(frame: pd.DataFrame, weights: FloatArray | None) -> list[OneHotSet]:
    """Find runs of 0/1 columns that sum to one in every row. Constant columns are skipped."""
    numeric = frame.drop(columns=frame.columns[frames.find_nonnumeric_columns(frame)])
    values = frames.convert_to_numbers(numeric)
    candidates = np.flatnonzero(((values[:16] == 0) | (values[:16] == 1)).all(axis=0))
    one_counts = np.zeros(values.shape[1], int)
    for block in frames.make_column_blocks(len(values), len(candidates)):
        columns = values[:, candidates[block]]
        is_binary = ((columns == 0) | (columns == 1)).all(axis=0)
        one_counts[candidates[block]] = is_binary * np.count_nonzero(columns, axis=0)
    indices = np.flatnonzero((one_counts > 0) & (one_counts < len(values)))

    # The ones of a set add up to the row count, which determines where it would stop.
    totals = np.append(0, np.cumsum(one_counts[indices]))
    stops = np.searchsorted(totals, totals + len(values))
    sets, next_start = [], 0
    for start, stop in enumerate(stops.tolist()):
        if start < next_start or stop == len(totals) or totals[stop] != totals[start] + len(values):
            continue
        dummies = values[:, indices[start:stop]]
        if dummies.any(axis=1).all():
            names = numeric.columns[indices[start:stop]].tolist()
            sets.append(OneHotSet(names, np.average(dummies, 0, weights).astype(float)))
            next_start = stop
    return sets


def collapse_one_hot_sets(frame: pd.DataFrame, sets: list[OneHotSet]) -> pd.DataFrame:
    """Replace each set by one categorical column, at the index of its first dummy."""
    collapsed = frame.drop(columns=[name for item in sets for name in item.columns[1:]])
    for item in sets:
        codes = frames.convert_to_numbers(frame[item.columns]).argmax(axis=1)
        collapsed[item.columns[0]] = pd.Categorical.from_codes(codes, pd.Index(item.columns))
    return (
        collapsed.rename(columns={item.columns[0]: item.name for item in sets}) if sets else frame
    )
