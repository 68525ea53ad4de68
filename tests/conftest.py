import os
import subprocess

import pytest

import r_data

# For the pytest-xdist workers, which start later and use one core each.
os.environ.update(MPLBACKEND="agg", OPENBLAS_NUM_THREADS="1")


def _load_or_skip(load):
    try:
        return load()
    except FileNotFoundError, subprocess.CalledProcessError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs Debian's r-cran-mlbench and r-cran-mass")


@pytest.fixture
def ozone():
    return _load_or_skip(r_data.ozone)


@pytest.fixture
def uscrime():
    return _load_or_skip(r_data.uscrime)


@pytest.fixture
def pima():
    return _load_or_skip(r_data.pima)
