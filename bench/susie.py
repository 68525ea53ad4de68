"""Runs the R package susieR (Debian's r-cran-susier) with its default settings."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import r_process


@dataclass(frozen=True)
class Result:
    seconds: float  # the CPU time of the call, without R's start-up and input
    credible_sets: list[list[int]]  # empty if the call raised an error
    has_failed: bool


def _run(call: str, matrix: np.ndarray, vectors: np.ndarray) -> list[Result]:
    """Evaluates `call`, which uses `M` and `v`, for each row `v` of `vectors`."""
    script = f"""
        input <- file(commandArgs(TRUE)[1], "rb")
        M <- matrix(readBin(input, "double", {matrix.size}), {len(matrix)})
        invisible(loadNamespace("susieR"))
        for (index in seq_len({len(vectors)})) {{
            v <- readBin(input, "double", {vectors.shape[1]})
            time <- system.time(
                fit <- tryCatch(suppressMessages(suppressWarnings({call})), error=function(e) NULL),
                gcFirst=FALSE)
            sets <- vapply(fit$sets$cs, paste, "", collapse=",")
            cat(time[["user.self"]] + time[["sys.self"]], is.null(fit), sets, fill=1e9)
        }}
    """
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input.bin")
        with path.open("wb") as file:
            np.ascontiguousarray(matrix.T, float).tofile(file)
            np.asarray(vectors, float).tofile(file)
        lines = r_process.run_script("susieR", script, path).splitlines()
    return [
        Result(
            float(seconds),
            [[int(index) - 1 for index in text.split(",")] for text in sets],
            has_failed == "TRUE",
        )
        for seconds, has_failed, *sets in map(str.split, lines)
    ]


def fit_rows(X: np.ndarray, responses: np.ndarray) -> list[Result]:
    return _run("susieR::susie(M, v)", X, responses)


def fit_z_scores(z_scores: np.ndarray, correlation: np.ndarray, row_count: int) -> list[Result]:
    return _run(f"susieR::susie_rss(v, M, n={row_count})", correlation, z_scores)
