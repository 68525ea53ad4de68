"""Seeded random tables, written with random layouts, must be read back value for value."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bmakit
from bmakit._files import delimited

LEVELS = ["north", "Korea, Rep.", "Côte d'Ivoire", 'the "big" one', "a;b", "two\nlines", "São Tomé"]
MISSING_TOKENS = ["", "NA", " N/A ", ".", "..", ":", "#N/A", ".b"]


def make_table(generator, row_count):
    def make_column(kind):
        match kind:
            case "real":
                values = generator.normal(size=row_count) * 10.0 ** generator.integers(5)
                return np.where(generator.random(row_count) < 0.1, np.nan, values.round(2))
            case "count":
                return generator.integers(0, 900, row_count).astype(float)
            case "factor":
                return generator.choice(generator.permutation(LEVELS)[:3], row_count)
            case "label":
                return [f"unit {index}a" for index in range(row_count)]
        return pd.date_range("2001-03-04", periods=row_count, unit="us")

    kinds = generator.choice(
        ["real", "real", "count", "factor", "label", "date"], generator.integers(6)
    )
    kinds = generator.permutation([*kinds, "count", "real"])
    return pd.DataFrame({f"{kind} {index}": make_column(kind) for index, kind in enumerate(kinds)})


def write_with_random_layout(generator, table):
    def choose(*choices):
        return choices[generator.integers(len(choices))]

    def is_chosen():
        return generator.random() < 0.25

    decimal, grouping = choose(".", ".", ","), "," * is_chosen()
    missing_token, column_count = choose(*MISSING_TOKENS), table.shape[1]

    def format_cell(value):
        if not isinstance(value, float):
            return str(value).removesuffix(" 00:00:00")
        text = format(value, f"{grouping}.2f").removesuffix(".00")
        text = text.translate(str.maketrans(".,", ",.")) if decimal == "," else text
        return missing_token if np.isnan(value) else text

    header = list(table)
    rows = [[format_cell(value) for value in row] for row in table.itertuples(index=False)]
    if is_chosen() and table.dtypes.iloc[0] == "str":
        sums = [table[name].sum() if table[name].dtype == float else "" for name in header[1:]]
        rows.append(["Total", *map(format_cell, sums)])
    if is_chosen():
        header, rows = ["", *header], [[str(index), *row] for index, row in enumerate(rows)]
    for extra_row in (header, [], [""] * column_count, ["# checked"]):
        if is_chosen():
            rows.insert(generator.integers(1, len(rows)), extra_row)
    titles = choose([], [], [["Table 1"]], [["Growth of output"], []], [["Year", "2020"], []])
    footnotes = choose([], [], [["Source: simulated"]], [[], ["Notes"], ["1) provisional"]])
    rows = [*titles, header, *rows, *footnotes]
    if is_chosen():
        rows = [row + [""] * (len(header) + 1 - len(row)) for row in rows]
    buffer = io.StringIO()
    csv.writer(
        buffer,
        delimiter=choose(",", ";", "\t", "|"),
        lineterminator=choose("\n", "\r\n"),
        quoting=choose(csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows(rows)
    return buffer.getvalue().encode(choose("utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"))


def check_round_trip(path, seed, row_count):
    generator = np.random.default_rng(seed)
    expected = make_table(generator, row_count)
    path.write_bytes(write_with_random_layout(generator, expected))
    actual = bmakit.read(path)
    assert_frame_equal(actual, expected, check_exact=True, obj=f"The table of seed {seed}")
    return actual


def test_short_tables_are_read_exactly(tmp_path):
    for seed in range(200):
        check_round_trip(tmp_path / "data.csv", seed, 8 + seed % 20)


@pytest.mark.parametrize("seed", range(20))
def test_long_tables_are_read_alike_by_both_parsers(seed, tmp_path, monkeypatch):
    notes = check_round_trip(tmp_path / "data.csv", seed, 1300).attrs["notes"]
    monkeypatch.setattr(delimited, "_parse_with_pandas", lambda *arguments: None)
    assert check_round_trip(tmp_path / "data.csv", seed, 1300).attrs["notes"] == notes


@pytest.mark.parametrize(
    ("late_row", "expected"),
    [
        ("b;1,5;2", ["b", 1.5, 2]),
        ("b;1.000,5;2", ["b", 1000.5, 2]),
        ("b;..;2", ["b", pytest.approx(np.nan, nan_ok=True), 2]),
        ("b;tbc;2", ["b", "tbc", 2]),
        ("b;1;2;3", "'3' on line 1503"),
        ("b;1.234;2", "'1.234' on line 1503 could"),
        ('"b;1;2\nc;3;4\n"d;5;6', "Line 1503 has a double quote"),
        (' "b";1;2', ["b", 1, 2]),
    ],
)
def test_rows_beyond_the_header_search_follow_the_same_rules(late_row, expected, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text(
        '"Two-line\ntitle"\nname;y;"x\n(kg)"\n' + "a;1;2\n" * 1500 + f"{late_row}\na;1;2\n"
    )
    if isinstance(expected, str):
        with pytest.raises(bmakit.InputError, match=expected):
            bmakit.read(path)
    else:
        assert list(bmakit.read(path).iloc[1500]) == expected


def test_a_wide_file_is_parsed_directly_into_a_writable_frame(tmp_path, monkeypatch):
    expected = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 1500))).add_prefix("x")
    expected.iloc[:30, 5] = np.nan
    expected.insert(0, "name", [f"row {row}" for row in range(40)])
    expected.to_csv(tmp_path / "wide.csv", index=False)
    monkeypatch.delattr(delimited.Body, "from_cells")
    actual = bmakit.read(tmp_path / "wide.csv")
    actual.iloc[0, 1] = expected.iloc[0, 1] = 7
    assert_frame_equal(actual, expected, check_exact=True)
