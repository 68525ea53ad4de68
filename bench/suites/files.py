"""`bmakit.read` and `pandas.read_csv` read the same generated CSV file, each with its defaults.
Both use every core on a long file. The file is in the operating system's cache, and the best of the
repeats excludes imports."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bmakit
from measure import Case

TITLE = "Reading files"


def make_numeric_table(row_count: int, column_count: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, column_count))).add_prefix(
        "x"
    )


def make_mixed_table() -> pd.DataFrame:
    table = make_numeric_table(5000, 20).round(6)
    table.insert(0, "firm", [f"firm {index}" for index in table.index])
    return table.assign(day=pd.date_range("2000", periods=5000), region=["north", "south"] * 2500)


def prepare_read(
    read: Callable[[Path], object], make_table: Callable[[], pd.DataFrame], byte_count: float
) -> Callable[[], object]:
    """Write the table's rows repeatedly, up to about `byte_count` bytes."""
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, "table.csv")
    header, _, rows = make_table().to_csv(index=False).partition("\n")
    with path.open("w") as file:
        file.write(f"{header}\n")
        file.writelines([rows] * max(round(byte_count / len(rows)), 1))
    return lambda directory=directory: read(path)


def cases() -> Iterator[Case]:
    for label, make_table, byte_count in [
        ("200 MB, 20 numeric columns", partial(make_numeric_table, 5000, 20), 2e8),
        ("200 MB, with text and dates", make_mixed_table, 2e8),
        ("200 MB, 1,000 numeric columns", partial(make_numeric_table, 50, 1000), 2e8),
        ("72 rows, 42 columns", partial(make_numeric_table, 72, 42), 0),
        ("20 rows, 25,000 columns", partial(make_numeric_table, 2, 25_000), 1e7),
        ("20 rows, 100,000 columns", partial(make_numeric_table, 2, 100_000), 4e7),
    ]:
        baseline = f"pandas.read_csv: {label}"
        yield Case(baseline, partial(prepare_read, pd.read_csv, make_table, byte_count))
        yield Case(
            f"read: {label}",
            partial(prepare_read, bmakit.read, make_table, byte_count),
            baselines=(baseline,),
            target="no slower than pandas, in no more memory" if byte_count == 2e8 else "",
        )
