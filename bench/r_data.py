"""Data sets that are not bundled, read from Debian's R packages."""

import io
from functools import cache

import numpy as np
import pandas as pd

import r_process

OZONE_COLUMNS = [
    "ozone",
    "pressure_height",
    "wind_speed",
    "humidity",
    "temp_sandburg",
    "temp_el_monte",
    "inversion_height",
    "pressure_gradient",
    "inversion_temp",
    "visibility",
]


def read(package: str, name: str) -> pd.DataFrame:
    script = f'data({name}, package="{package}"); write.csv({name}, row.names=FALSE)'
    return pd.read_csv(io.StringIO(r_process.run_script(package, script)))


@cache
def finemapping() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """susieR's N3finemapping: centred genotypes (574 × 1,001), two traits, and positions."""
    script = """
        data(N3finemapping, package="susieR")
        write(t(with(N3finemapping, rbind(cbind(X, Y), c(pos, 0, 0)))), "", 1003)
    """
    text = r_process.run_script("susieR", "options(digits=17)" + script)
    values = np.loadtxt(io.StringIO(text))
    return values[:-1, :-2].copy(), values[:-1, -2:].copy(), values[-1, :-2].copy()


@cache
def ozone() -> tuple[pd.DataFrame, pd.Series]:
    """Breiman and Friedman (1985): the 203 complete rows."""
    data = read("mlbench", "Ozone").dropna().iloc[:, 3:].set_axis(OZONE_COLUMNS, axis=1)
    return data.drop(columns="ozone"), data["ozone"]


@cache
def uscrime() -> tuple[pd.DataFrame, pd.Series]:
    """Ehrlich (1973), log-transformed except for the indicator `So`."""
    data = read("MASS", "UScrime")
    data = data.apply(lambda column: column if column.name == "So" else np.log(column))
    return data.drop(columns="y"), data["y"]


@cache
def pima() -> tuple[pd.DataFrame, pd.Series]:
    """Diabetes among 200 Pima women: the training set of Ripley (1996)."""
    data = read("MASS", "Pima.tr")
    return data.drop(columns="type"), data["type"]


@cache
def sonar() -> tuple[pd.DataFrame, pd.Series]:
    """Gorman and Sejnowski (1988): mines against rocks."""
    data = read("mlbench", "Sonar")
    return data.drop(columns="Class"), (data["Class"] == "M").astype(float)


@cache
def vehicle() -> tuple[pd.DataFrame, pd.Series]:
    """Siebert (1987): Opels against other vehicles, by the first 15 features."""
    data = read("mlbench", "Vehicle")
    return data.iloc[:, :15], (data["Class"] == "opel").astype(float)
