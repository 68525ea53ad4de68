"""Times the R package BMS (Debian's r-cran-bms) with its fastest settings."""

import tempfile
from pathlib import Path

import numpy as np

import r_process


def _time_bms(X: np.ndarray, y: np.ndarray, arguments: str) -> float:
    """Returns the CPU seconds of the `bms` call, without R's start-up and input."""
    script = f"""
        data <- read.table(commandArgs(TRUE)[1])
        invisible(loadNamespace("BMS"))
        time <- system.time(BMS::bms(data, mprior="uniform", nmodel=0, user.int=FALSE, {arguments}))
        cat(time[["user.self"]])
    """
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.txt")
        np.savetxt(path, np.column_stack([y, X]))
        return float(r_process.run_script("BMS", script, path))


def time_sampling(X: np.ndarray, y: np.ndarray, g: float, proposal_count: int) -> float:
    return _time_bms(X, y, f'g={g}, mcmc="bd", burn=0, iter={proposal_count}')


def time_enumeration(X: np.ndarray, y: np.ndarray, g: float) -> float:
    return _time_bms(X, y, f'g={g}, mcmc="enumerate"')
