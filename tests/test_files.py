"""Each variant of a text file gives the clean table, or an InputError that names the cause."""

import bz2
import gzip
import lzma
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bmakit
from bmakit import InputError

CLEAN = pd.DataFrame(
    {
        "país": ["Perú", "Côte d'Ivoire", "Korea, Rep.", "Chile", "Mali", "Togo"],
        "y": [0.435, -1.5, 2.25, 1.125, 0.0, 3.5],
        "GDP #1": [1234.5, 12000.0, 345.25, 1234567.0, np.nan, 7.0],
        "zone": ["NA", "EU", "NA", "AF", "AF", "EU"],
    }
)
PLAIN = CLEAN.to_csv(index=False)
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")


def read_text(tmp_path, content, **options):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return bmakit.read(path, **options)


VARIANTS = {
    "plain": PLAIN,
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "semicolons": CLEAN.to_csv(index=False, sep=";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands": PLAIN.replace("1234567.0", '"1,234,567"').replace("12000.0", '"12,000"'),
    "German thousands": GERMAN.replace("1234567,0", "1.234.567").replace("12000,0", "12.000"),
    "spaced thousands": GERMAN.replace("1234567,0", "1\xa0234\xa0567").replace("-1,5", "−1,5"),
    "accounting": PLAIN.replace("-1.5", "(1.5)").replace("7.0\n", "$7\n").replace("0.435", "43.5%"),
    "byte-order mark": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "UTF-16 without a byte-order mark": PLAIN.encode("utf-16-le"),
    "Windows": GERMAN.encode("cp1252"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "titles": "Growth, 1960-1992\nYear,2020\n\n" + PLAIN,
    "padded titles": "sep=;\nTable 1;;;\n;;;\n" + GERMAN + ";;;\nSource: made up;;;\n",
    "blank rows": PLAIN.replace("\n", "\n\n"),
    "padded NA": PLAIN.replace(",,", ",  NA ,").replace(",y,", ", y ,"),
    "Stata's missing values": PLAIN.replace(",,", ",.z,"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "an index": CLEAN.to_csv(),
    "R's row names": CLEAN.to_csv(sep=" ", na_rep="NA").lstrip(),
    "a total": PLAIN + "Total,5.81,1248153.75,\n",
    "a repeated header": CLEAN[:3].to_csv(index=False) + CLEAN[3:].to_csv(index=False),
    "dashes for units": PLAIN.replace("zone\n", "zone\n,-,-,\n"),
    "decomposed accents": PLAIN.replace("ú", "u\u0301"),
    "Eurostat's missing value and flags": PLAIN.replace(",,", ",:,").replace("2.25", "2.25 p"),
    "an unlabelled remark": PLAIN.replace("\n", ",,\n").replace("NA,,", "NA,,check", 1),
    "full-width digits": PLAIN.replace("2.25", "２．２５"),
    "a NUL after a text": PLAIN.replace("Mali", "Mali\0"),
    "comments": "# made by hand\n" + PLAIN.replace("Mali", "# checked\nMali"),
}


@pytest.mark.parametrize("columns", [None, ["y"]])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_the_clean_table(variant, columns, tmp_path):
    assert_frame_equal(read_text(tmp_path, VARIANTS[variant], columns=columns), CLEAN)


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("a;b\n1.234;2\n5.678;3\n", "'1.234' on line 2 could", {"decimal": ","}, [1234, 2]),
        ("a\tb\n1,234\t2\n5,678\t3\n", "'1,234' on line 2 could", {"decimal": ","}, [1.234, 2]),
        ("a,b\nkg,m\n1,2\n3,4\n5,6\n", "line 1 or line 2", {"columns": ["a"]}, [1, 2]),
        ("1,2\n3,4\n5,6\n", "no header", {"header": 1}, [3, 4]),
        ("a,b\tc\nx,y\t1\nz,w\t2\n", "Set delimiter", {"delimiter": "\t"}, ["x,y", 1]),
        ("a;b\n0,5;2\n0.25;3\n", "mixes decimal marks: '0.25' on line 3", None, None),
        ("a,b\n1,2\n3,4,5\n6,7\n", "'5' on line 3 is in column 3", None, None),
        ("a,b,\n1,2,\n3,4,5\n6,7,\n", "'5' on line 3 is in column 3", None, None),
        ('t,y\na,1\n"b,2\nc,3\n"d,4\ne,5\n', "Line 3 has a double quote", None, None),
        ("", "empty", None, None),
        ("a,b\n", "no column of numbers", None, None),
        (bytes(range(256)), "not text", None, None),
    ],
)
def test_ambiguous_file_raises_until_an_option_is_set(
    content, message, options, first_row, tmp_path
):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, content)
    if options:
        assert list(read_text(tmp_path, content, **options).iloc[0]) == first_row


def test_comma_after_zero_is_never_a_thousands_separator(tmp_path):
    assert list(read_text(tmp_path, "a;b\n0,435;1\n1,250;2\n")["a"]) == [0.435, 1.25]


@pytest.mark.parametrize(("encoding", "label"), [("utf-8", "ΔGDP"), ("cp1252", "Perú €")])
@pytest.mark.parametrize("ascii_row_count", [1, 60_000])
def test_first_non_ascii_character_can_be_anywhere(encoding, label, ascii_row_count, tmp_path):
    content = "name,y\n" + "abc,1.5\n" * ascii_row_count + f"{label},2\n"
    assert list(read_text(tmp_path, content.encode(encoding)).iloc[-1]) == [label, 2]


@pytest.mark.parametrize("cell", ["tbc", "1*", "12 m", "12²"])
@pytest.mark.parametrize("row", [0, 3, 5])
def test_typo_in_a_numeric_column_is_kept_as_text(cell, row, tmp_path):
    frame = CLEAN[["país", "y"]].astype(str)
    frame.loc[row, "y"] = cell
    assert_frame_equal(read_text(tmp_path, frame.to_csv(index=False), columns=["y"]), frame)


def test_fit_names_the_typo_in_a_numeric_column(tmp_path):
    with pytest.raises(InputError, match="'GDP #1'.*'tbc'"):
        bmakit.fit(read_text(tmp_path, PLAIN.replace(",,", ",tbc,")), "y")


def test_fit_raises_for_levels_that_differ_only_in_spelling(tmp_path):
    data = read_text(tmp_path, "y,zone\n" + "1,north\n2,south\n" * 5 + "3,North.\n")
    with pytest.raises(InputError, match="'north', 'North.'"):
        bmakit.fit(data, "y")


def test_missing_tokens_in_text_columns(tmp_path):
    content = "y,school,sign,job\n1,None,-,?\n2,High,+,cook\n3,NA,+,-\n4,High,-,..\n"
    table = read_text(tmp_path, content).fillna("missing")
    assert list(table["school"]) == ["None", "High", "missing", "High"]
    assert list(table["sign"]) == ["-", "+", "+", "-"]
    assert list(table["job"]) == ["missing", "cook", "missing", "missing"]


@pytest.mark.parametrize("small_id_count", [0, 1500])
def test_identifiers_above_2_to_the_53_stay_distinct(small_id_count, tmp_path):
    ids = [*range(small_id_count), 2**55, 2**55 + 1, 2**55 + 2]
    table = read_text(tmp_path, "id,y\n" + "".join(f"{value},0.5\n" for value in ids))
    assert table["id"].tolist() == ids


def test_blank_last_header_cell_does_not_shift_names(tmp_path):
    table = read_text(tmp_path, "id,y,x,\n1,5,6,7\n2,8,9,3\n3,4,1,2\n")
    assert table.to_dict("list") == {"id": [1, 2, 3], "y": [5, 8, 4], "x": [6, 9, 1]}
    assert table.attrs["notes"] == ["Left out for having no name: column 4."]


@pytest.mark.parametrize("code_rows", ["Transform:,5,2\n", "factors,0,1\ntransform,5,2\n"])
@pytest.mark.parametrize("date_format", ["{}/1/1990", "1990Q{}", "199{}", "1990:0{}"])
def test_code_rows_above_dates_are_left_out(code_rows, date_format, tmp_path):
    rows = "".join(f"{date_format.format(index)},{index}.5,7\n" for index in range(1, 5))
    table = read_text(tmp_path, f"date,y,x\n{code_rows}{rows}")
    assert list(table["y"]) == [1.5, 2.5, 3.5, 4.5]
    assert table.attrs["notes"][0].startswith("Left out as not data: line 2")


def test_summary_rows_are_left_out_only_if_their_values_match(tmp_path):
    values = np.random.default_rng(0).uniform(10, 20, (12, 3)).round(2)
    frame = pd.DataFrame(values, pd.Index(list("abcdefghijkl"), name="firm"), ["y", "x", "z"])

    def read_rows(*parts):
        return read_text(tmp_path, pd.concat(parts).to_csv(index_label="firm"))

    def summarize(rows, label):
        return rows.sum().round(2).to_frame(label).T

    expected = frame.reset_index()
    assert_frame_equal(read_rows(frame, frame.describe().round(2)), expected)
    assert_frame_equal(read_rows(summarize(frame, "World"), frame), expected)
    assert_frame_equal(read_rows(frame, summarize(frame, "Yhteensä")), expected)
    groups = [
        part for rows in (frame[:5], frame[5:]) for part in (rows, summarize(rows, "Subtotal"))
    ]
    assert_frame_equal(read_rows(*groups, summarize(frame, "Grand total")), expected)
    with_firm = read_rows(frame.rename({"l": "Total"}))
    assert_frame_equal(with_firm, expected.replace({"l": "Total"}))
    assert "line 13" in with_firm.attrs["notes"][0]
    assert len(read_rows(frame, frame.mean().to_frame("typical firm").T)) == 13


@pytest.mark.parametrize("level", ["Average", "Max", "Total"])
def test_levels_named_like_statistics_are_kept(level, tmp_path):
    for seed in range(20):
        generator = np.random.default_rng(seed)
        frame = pd.DataFrame(generator.integers(1, 5, (60, 2)), columns=["y", "x"])
        frame.insert(0, "grade", generator.choice(["Poor", level, "Good"], 60, p=[0.4, 0.2, 0.4]))
        assert len(read_text(tmp_path, frame.to_csv(index=False))) == 60


def test_row_names_before_two_columns(tmp_path):
    table = read_text(tmp_path, '"a" "b"\n"1" 1.5 2\n"2" 3 4\n')
    assert table.to_dict("list") == {"a": [1.5, 3], "b": [2, 4]}


def test_table_without_numbers_is_found_by_its_columns(tmp_path):
    table = read_text(tmp_path, "region\nnorth\nsouth\n", columns=["region"])
    assert table.to_dict("list") == {"region": ["north", "south"]}


def test_world_bank_export(tmp_path):
    content = (
        '\ufeff"Data Source","World Development Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
        '"Country Name","Country Code","1960","1961","1962",\n"Aruba","ABW","","","",\n'
        '"Angola","AGO","","1.5","2.5",\n"Korea, Rep.","KOR","","3.5","",\n"Mali","MLI","","4","5",\n'
    )
    with zipfile.ZipFile(tmp_path / "API.zip", "w") as archive:
        archive.writestr("Metadata_Country_API.csv", "a,b\n1,2\n")
        archive.writestr("API.csv", content)
    table = bmakit.read(tmp_path / "API.zip")
    assert list(table) == ["Country Name", "Country Code", "1960", "1961", "1962"]
    np.testing.assert_array_equal(table["1961"], [np.nan, 1.5, 3.5, 4])


def test_eurostat_export(tmp_path):
    (tmp_path / "estat.tsv").write_text(
        "freq,unit,geo\\TIME_PERIOD\t2019 \t2020 \n"
        "A,PC,AT\t1.5 \t-6.6 p\nA,PC,BE\t: c\t2.3 bep\nA,PC,BG\t4.0 e\t: \n"
    )
    table = bmakit.read(tmp_path / "estat.tsv")
    np.testing.assert_array_equal(
        table[["2019", "2020"]], [[1.5, -6.6], [np.nan, 2.3], [4, np.nan]]
    )
    assert "flags" in table.attrs["notes"][0]


def test_ambiguous_dates_stay_text(tmp_path):
    table = read_text(tmp_path, "day,y\n01/02/2024,1\n03/04/2024,2\n")
    assert list(table["day"]) == ["01/02/2024", "03/04/2024"]


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)]
)
def test_compressed_text(suffix, module, tmp_path):
    path = tmp_path / f"data.csv.{suffix}"
    path.write_bytes(module.compress(GERMAN.encode("cp1252")))
    assert_frame_equal(bmakit.read(path), CLEAN)


def test_unknown_format_lists_the_known_ones(tmp_path):
    (tmp_path / "data.rds").write_text(PLAIN)
    with pytest.raises(InputError, match=r"\.csv.*\.xlsx.*\.dta.*\.sav.*\.parquet.*\.gz"):
        bmakit.read(tmp_path / "data.rds")
    assert_frame_equal(bmakit.read(tmp_path / "data.rds", delimiter=","), CLEAN)
    with pytest.raises(InputError, match="sheet does not apply"):
        read_text(tmp_path, PLAIN, sheet="a")
