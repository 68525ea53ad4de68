"""New rows for fits whose levels and transforms an earlier release saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import InputError, _cli

FIXTURES = Path(__file__).parent / "fixtures"
DAYS = pd.to_datetime(["2020-01-02", "2020-02-01", "2020-03-25"])
TEXT_FORMATS = {
    "iso": "%Y-%m-%d",
    "slashes": "%Y/%m/%d",
    "offset": "%Y-%m-%dT08:30:00+02:00",
    "day_first": "%d/%m/%Y",
    "month_first": "%m/%d/%Y",
    "dots": "%d.%m.%Y",
    "named": "%d-%b-%Y",
}
STATA_FORMATS = {"day": "td", "time": "tc", "month": "tm", "year": "ty"}


def write_dated_file(path):
    """Each date column is an independent factor with a large effect."""
    random = np.random.default_rng(0)
    columns = {name: DAYS.strftime(pattern) for name, pattern in TEXT_FORMATS.items()}
    time = DAYS + pd.Timedelta("10:00:00.5")
    if path.suffix == ".dta":
        year = pd.to_datetime(["2000", "2001", "2002"])
        columns = {"day": DAYS, "time": time, "month": DAYS, "year": year}
    elif path.suffix == ".parquet":
        columns = {"day": DAYS, "date": DAYS.date, "time": time, "zoned": DAYS.tz_localize("EST")}
    codes = random.integers(3, size=(len(columns), 60))
    frame = pd.DataFrame({name: columns[name][c] for name, c in zip(columns, codes, strict=True)})
    frame["x"] = random.uniform(size=60)
    frame["y"] = codes.sum(axis=0) + frame["x"] ** 10 + 0.05 * random.normal(size=60)
    if path.suffix == ".dta":
        frame.to_stata(path, convert_dates=STATA_FORMATS, write_index=False)
    else:
        (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
    return frame


@pytest.mark.parametrize("suffix", ["csv", "dta", "parquet"])
def test_date_levels_and_exp10_of_format_1_predict_from_the_same_file(suffix, tmp_path):
    """Release 0.1.0 fitted each file with all date columns and exp10(x), which was x**10."""
    path, saved = tmp_path / f"dates.{suffix}", FIXTURES / f"version-1-dates-{suffix}.bma"
    frame = write_dated_file(path)
    expected = np.loadtxt(FIXTURES / f"version-1-dates-{suffix}.txt")
    assert np.abs(expected - frame["y"]).max() < 0.5
    bmakit.load(saved).save(tmp_path / "again.bma")
    for fit_path in (saved, tmp_path / "again.bma"):
        assert_allclose(bmakit.load(fit_path).predict(bmakit.read(path)), expected, atol=1e-8)
    output = tmp_path / "predictions.csv"
    arguments = ["predict", saved, path, "--format", "csv", "--output", output]
    assert _cli.main(list(map(str, arguments))) == 0
    assert_allclose(pd.read_csv(output)["mean"], expected, atol=1e-8)


def test_new_dates_that_fit_both_orders_are_matched_only_if_one_order_gives_levels():
    days = pd.to_datetime(["2020-01-02", "2020-02-01", "2020-03-04"]).repeat(10)
    y = np.arange(3).repeat(10) + 0.01 * np.random.default_rng(0).normal(size=30)
    post = bmakit.fit(pd.DataFrame({"day": days}), y)
    assert_allclose(post.predict(pd.DataFrame({"day": ["04/03/2020"]})), [2], atol=0.02)
    with pytest.raises(InputError, match="has not seen"):
        post.predict(pd.DataFrame({"day": ["01/02/2020"]}))


def test_exp10_is_a_power_of_ten():
    x = np.linspace(-1, 1, 30)
    data = pd.DataFrame({"x": x, "y": 10**x + 1e-3 * np.random.default_rng(0).normal(size=30)})
    post = bmakit.fit("y ~ exp10(x)", data=data)
    assert_allclose(post.predict(pd.DataFrame({"x": [2]})), [100], rtol=1e-3)


def test_the_command_names_its_own_option_for_missing_values(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n,3\n4,1\n5,7\n")
    assert _cli.main(["fit", str(tmp_path / "a.csv"), "--response", "y"]) == 2
    assert "--missing drop" in capsys.readouterr().err


def test_a_formula_compares_parsed_dates_with_text_in_the_files_format():
    noise = 0.01 * np.random.default_rng(0).normal(size=30)
    data = pd.DataFrame({"day": DAYS.repeat(10), "y": np.repeat([0, 0, 1], 10) + noise})
    post = bmakit.fit("y ~ I(day == '25/03/2020')", data=data)
    assert_allclose(post.predict(data[::10]), [0, 0, 1], atol=0.02)
    with pytest.raises(InputError, match="both orders"):
        bmakit.fit("y ~ I(day == '01/02/2020')", data=data)
