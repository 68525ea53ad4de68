"""One table gives one posterior, through every interface and file format."""

import dask
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as arrow
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import model_priors, priors
from bmakit._files import parquet
from bmakit.sklearn import BMARegressor
from cases import assert_same_fit, fit_uniform

FORMULAS = [
    "y ~ .",
    "log(y) ~ x * region + C(code) + I(count > 2) + day",
    "y ~ . - count + x:count",
]


def make_random_table(seed):
    """Return a table with every column role, in random order, and with random missing values."""
    random = np.random.default_rng(seed)
    row_count = int(random.integers(70, 120))
    day_count = random.choice([3, row_count])  # a factor, or row labels
    table = pd.DataFrame(
        {
            "x": random.normal(size=row_count).round(3),
            "count": random.integers(6, size=row_count),
            "code": random.integers(1, 4, size=row_count),
            "constant": 2.5,
            "region": random.choice(["east", "north", "south"], row_count),
            "country": "Chile",
            "name": [f"unit {index}" for index in range(row_count)],
            "remark": [f"see note {i}" if i % 9 == 1 else None for i in range(row_count)],
            "day": pd.date_range("2020", periods=row_count)[np.arange(row_count) % day_count],
            "w": random.uniform(0.5, 3, row_count).round(2),
        }
    )
    signal = 0.3 * table["x"] + 0.3 * (table["region"] == "south")
    table["y"] = np.exp(signal + random.normal(size=row_count) / 2).round(4)
    for name in random.choice(["x", "code", "region", "y", "constant", "w"], 3, replace=False):
        table[name] = table[name].mask(random.random(row_count) < 0.05)
    # Sorting leaves levels out of the first chunk.
    return table.sort_values("region", ignore_index=True)[random.permutation(table.columns)]


def write_file(suffix, method, **options):
    def write(table, directory):
        getattr(table, method)(directory / f"table.{suffix}", **options)
        return directory / f"table.{suffix}"

    return write


def write_partitioned_parquet(table, directory):
    for key, rows in table.groupby(np.arange(len(table)) // 40):
        rows.to_parquet(directory / f"part-{key}.parquet")
    return str(directory)


SOURCES = {
    "dict": lambda table, _: dict(table.items()),
    "nullable": lambda table, _: table.convert_dtypes(),
    "date objects": lambda table, _: table.assign(day=table["day"].dt.date),
    "date text": lambda table, _: table.astype({"day": str}),
    "polars": lambda table, _: pl.from_pandas(table),
    "polars lazy": lambda table, _: pl.from_pandas(table).lazy(),
    "arrow": lambda table, _: arrow.Table.from_pandas(table),
    "arrow reader": lambda table, _: arrow.Table.from_pandas(table).to_reader(13),
    "iterator": lambda table, _: (table[start : start + 7] for start in range(0, len(table), 7)),
    "dask": lambda table, _: dask.dataframe.from_pandas(table, npartitions=3),
    "csv": write_file("csv", "to_csv", index=False),
    "semicolon csv": write_file("csv", "to_csv", index=False, sep=";", decimal=","),
    "compressed csv": write_file("csv.gz", "to_csv", index=False),
    "excel": write_file("xlsx", "to_excel", index=False),
    "stata": write_file("dta", "to_stata", write_index=False, version=118),
    "parquet": write_file("parquet", "to_parquet"),
    "chunked parquet": write_file("parquet", "to_parquet"),
    "chunked directory": write_partitioned_parquet,
}


@pytest.mark.parametrize("source_name", SOURCES)
@pytest.mark.parametrize("seed", range(4))
def test_every_source_gives_the_posterior_of_the_frame(source_name, seed, tmp_path, monkeypatch):
    if source_name.startswith("chunked"):
        monkeypatch.setattr(parquet, "_CHUNK_VALUES", 1)
    table, formula = make_random_table(seed), FORMULAS[seed % 3]
    prior = [priors.HyperG(), priors.ConjugateRidge()][seed % 2]
    options = {"weights": "w", "missing": "drop"}
    expected = fit_uniform(formula, None, prior, data=table, **options)
    with dask.config.set(scheduler="synchronous"):
        source = SOURCES[source_name](table, tmp_path)
        actual = fit_uniform(formula, None, prior, data=source, **options)
    assert list(actual.mean.index) == list(expected.mean.index)
    expected_notes = expected.notes
    if source_name.startswith(("arrow reader", "iterator", "dask", "chunked")):
        # Chunks keep no rows, so their fits have no test of independence.
        expected_notes = tuple(n for n in expected_notes if not n.startswith("A test finds"))
    assert actual.notes == expected_notes
    assert_same_fit(actual, expected, rtol=1e-7)
    new_rows = table.dropna(subset=table.columns.drop("remark"))[:4]
    assert_allclose(actual.predict_interval(new_rows), expected.predict_interval(new_rows), 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_every_interface_gives_the_posterior_of_explicit_columns(seed, tmp_path):
    table = make_random_table(seed).drop(columns=["day", "w"])
    table = table.dropna(subset=table.columns.drop("remark"))
    X, y = table.drop(columns="y"), table["y"]
    numbers = ["x", "count", "code"]
    array = np.column_stack([X[numbers], X["region"].to_numpy()[:, None] == ["north", "south"]])
    expected = fit_uniform(array, y, groups=[[3, 4]])
    table.to_csv(path := tmp_path / "table.csv", index=False)
    for actual in (
        fit_uniform(X, y),
        fit_uniform(table, "y"),
        fit_uniform(str(path), "y"),
        fit_uniform("y ~ x + count + code + region", table),
        fit_uniform(bmakit.accumulate(table, "y"), None),
        BMARegressor(model_prior=model_priors.Uniform()).fit(X, y).posterior_,
    ):
        assert_allclose(actual.pip[[*numbers, "region"]], expected.pip)
        assert_allclose(actual.predict(path), expected.predict(array))


def test_the_notes_of_the_reader_reach_the_result(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("A title\n\n" + make_random_table(0)[["y", "x"]].dropna().to_csv(index=False))
    [note] = bmakit.read(path).attrs["notes"]
    assert bmakit.fit(path, "y").notes == (note,)
    assert bmakit.fit(bmakit.accumulate(path, "y")).notes == (note,)
    assert bmakit.cross_validate("y ~ x", data=str(path), folds=2).notes == (note,)


def test_a_labelled_stata_response_is_fitted_on_its_codes(tmp_path):
    table = make_random_table(0)[["x", "count"]].dropna()
    labels = {"count": dict(enumerate(["never", "rarely", "some", "often", "mostly", "always"]))}
    table.to_stata(tmp_path / "table.dta", write_index=False, value_labels=labels)
    frame, expected = bmakit.read(tmp_path / "table.dta"), bmakit.fit(table, "count")
    for actual in (bmakit.fit("count ~ x", data=frame), bmakit.fit(frame[["x"]], frame["count"])):
        assert_same_fit(actual, expected)
        assert_allclose(actual.score(frame, frame["count"]), expected.score(table))


def test_category_order_is_kept_in_parquet_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_CHUNK_VALUES", 1)
    table = make_random_table(0)[["y", "region"]].dropna()
    table["region"] = pd.Categorical(table["region"], ["west", "south", "north", "east"])
    table.to_parquet(tmp_path / "table.parquet")
    actual = bmakit.fit(tmp_path / "table.parquet", "y")
    assert list(actual.mean.index) == ["region[T.north]", "region[T.east]"]
    assert_same_fit(actual, bmakit.fit(table, "y"))


def test_integer_labels_keep_all_their_digits():
    table = make_random_table(0)[["y", "x", "count"]].dropna()
    large = pl.from_pandas(table.assign(count=table["count"] + 2**60))
    assert_same_fit(*(bmakit.fit(rows, "y", fixed_effects="count") for rows in (large, table)))
