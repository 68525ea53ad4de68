"""Workbooks, Stata, SPSS, SAS and Parquet files."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as arrow
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import bmakit
from bmakit import InputError
from bmakit._files import parquet

TABLE = pd.DataFrame(
    {
        "name": ["Perú", None, "Mali", "Togo"],
        "day": pd.to_datetime(["2020-01-13", "2020-02-01", None, "1959-12-31"]).as_unit("us"),
        "y": [0.5, -1.25, 2.125, np.nan],
        "x": [1.0, 2.0, 4.0, 8.0],
    }
)
WRITERS = {
    "iso.csv": lambda path: TABLE.to_csv(path, index=False),
    "day_first.csv": lambda path: TABLE.to_csv(path, index=False, date_format="%d/%m/%Y"),
    "month_first.csv": lambda path: TABLE.to_csv(path, index=False, date_format="%m/%d/%Y"),
    "month_name.csv": lambda path: TABLE.to_csv(path, index=False, date_format="%d %b %Y"),
    "data.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "data.dta": lambda path: TABLE.to_stata(path, write_index=False, version=118),
    "data.dta.gz": lambda path: TABLE.to_stata(path, write_index=False, version=118),
    "data.sav": lambda path: pyreadstat.write_sav(TABLE, str(path)),
    "data.xpt": lambda path: pyreadstat.write_xport(TABLE, str(path)),
    "data.parquet": lambda path: TABLE.set_axis([7, 3, 9, 4]).to_parquet(path),
    "indexed.parquet": lambda path: TABLE.set_index("x").to_parquet(path),
    "dates.parquet": lambda path: TABLE.assign(day=TABLE["day"].dt.date).to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_table(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert_frame_equal(bmakit.read(tmp_path / name), TABLE)


@pytest.mark.parametrize(
    "name", ["data.xlsx", "data.dta", "data.dta.gz", "data.sav", "data.parquet"]
)
def test_truncated_file_raises_or_is_read_whole(name, tmp_path):
    path, error_count = tmp_path / name, 0
    WRITERS[name](path)
    content = path.read_bytes()
    for length in np.random.default_rng(0).integers(len(content), size=25):
        path.write_bytes(content[:length])
        try:
            assert_frame_equal(bmakit.read(path), TABLE)
        except InputError:
            error_count += 1
    assert error_count > 15


def test_partitioned_directory_whole_and_in_chunks(tmp_path, monkeypatch):
    frame = pd.DataFrame({"y": np.arange(90.0), "region": np.repeat(["east", "west"], 45)})
    frame.to_parquet(tmp_path / "parts", partition_cols=["region"])
    assert_frame_equal(bmakit.read(tmp_path / "parts"), frame)
    monkeypatch.setattr(parquet, "_CHUNK_VALUES", 1)
    for columns in (["y", "region"], ["region"]):
        chunks, chunk_count = parquet.read_parquet_chunks(tmp_path / "parts", columns)
        chunks = list(chunks)
        assert len(chunks) == chunk_count > 2
        assert_frame_equal(arrow.concat_tables(chunks).to_pandas(), frame[columns])


def test_stata_value_labels(tmp_path):
    frame = pd.DataFrame({"job": [3, 1, 2], "age": [30, 99, 41]})
    labels = {"job": {1: "farm", 2: "other", 3: "other"}, "age": {99: "oldest"}}
    frame.to_stata(tmp_path / "data.dta", write_index=False, value_labels=labels)
    table = bmakit.read(tmp_path / "data.dta")
    assert list(table["job"]) == ["other (3)", "farm", "other (2)"]
    assert list(table["job"].cat.categories) == ["farm", "other (2)", "other (3)"]
    assert table.attrs["value_codes"] == {"job": {"farm": 1, "other (2)": 2, "other (3)": 3}}
    assert list(table["age"]) == [30, 99, 41]


def test_stata_dates_match_pandas_and_years_are_numbers(tmp_path):
    days = pd.to_datetime(["1959-11-20", None, "2021-08-05"])
    formats = ["tc", "td", "tw", "tm", "tq", "th", "ty"]
    frame = pd.DataFrame(dict.fromkeys(formats, days))
    frame.to_stata(tmp_path / "data.dta", write_index=False, convert_dates={f: f for f in formats})
    expected = pd.read_stata(tmp_path / "data.dta").astype("M8[us]").assign(ty=[1959, np.nan, 2021])
    assert_frame_equal(bmakit.read(tmp_path / "data.dta"), expected)


def write_workbook(path, merged_ranges=(), **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
    workbook.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_sheet_selection(tmp_path):
    first, second = [["y", "x"], [1, 2], [3, 4]], [["w", "x"], [5, 6], [7, 8]]
    path = write_workbook(tmp_path, notes=[["Read me"]], hidden=second, data=first)
    assert list(bmakit.read(path)["y"]) == [1, 3]
    assert list(bmakit.read(path, sheet="hidden")["w"]) == [5, 7]
    path = write_workbook(tmp_path, first=first, second=second)
    assert list(bmakit.read(path, columns=["w"])["w"]) == [5, 7]
    with pytest.raises(InputError, match="'first', 'second'"):
        bmakit.read(path)


@pytest.mark.parametrize("options", [{}, {"header": 2}, {"header": 3}, {"columns": ["area"]}])
def test_merged_header_joins_group_and_column_names(options, tmp_path):
    rows = [["Title"], ["area", "return", None], [None, "men", "women"], ["a", 1, 2], ["b", 3, 4]]
    table = bmakit.read(write_workbook(tmp_path, ["A1:C1", "A2:A3", "B2:C2"], data=rows), **options)
    assert table.to_dict("list") == {
        "area": ["a", "b"],
        "return men": [1, 3],
        "return women": [2, 4],
    }


def test_workbook_cells_keep_their_values(tmp_path):
    rows = [
        [None, "y", "dose"],
        [None, 1.234, 0.5],
        [None, "-1,5", "placebo", None, "verify"],
        [None, 1e-7, 2],
    ]
    table = bmakit.read(write_workbook(tmp_path, data=[["A title"], [], *rows]))
    assert table.to_dict("list") == {"y": [1.234, -1.5, 1e-7], "dose": ["0.5", "placebo", "2"]}
    assert "column 5" in table.attrs["notes"][-1]
