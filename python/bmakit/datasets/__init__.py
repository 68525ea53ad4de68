"""Example data."""

from importlib.resources import files

import pandas as pd

__all__ = ["growth"]


def growth() -> pd.DataFrame:
    """Average growth in 72 countries, 1960-1992, as column "y", then 41 candidate regressors.

    From Fernández, Ley and Steel (2001), as shipped with the R package BMS by Martin Feldkircher and
    Stefan Zeugner (Debian's r-cran-bms). The licence notice is in growth.LICENSE, beside the data.
    """
    with files(__name__).joinpath("growth.csv").open("rb") as file:
        return pd.read_csv(file, index_col="country", keep_default_na=False)
