"""Default fits with their credible sets, beside susieR's `susie` and `susie_rss` with theirs (L = 10).
susieR's answer is a variational approximation under another prior, so the two do not target the same
posterior. Its time is the shorter of two calls in one R process, or one call if the matrix is large.
`N3finemapping` has 574 rows and 1,001 columns. The z scores are drawn for 5,000 rows, in blocks of 100
columns with correlation 0.95^|i−j| and three effects; their time includes `Statistics.from_z_scores`.
The riboflavin data (Bühlmann, Kalisch and Meier 2014) have 71 rows and 4,088 columns. They are not
distributed: set `BMAKIT_RIBOFLAVIN` to a CSV file whose column `y` is the response.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import bmakit
import r_data
import susie
import workloads
from bmakit import priors
from measure import Case, MissingDataError

TITLE = "Fine-mapping and real wide data"
ORDER = 35
R_PACKAGES = ("susieR",)
Z_SCORE_ROW_COUNT = 5000

fit = partial(bmakit.fit, seed=1, threads=1, progress=False)


def read_trait(index: int) -> workloads.Data:
    X, traits, _ = r_data.finemapping()
    return X, traits[:, index]


def read_riboflavin() -> workloads.Data:
    if not (path := os.environ.get("BMAKIT_RIBOFLAVIN")):
        raise MissingDataError("BMAKIT_RIBOFLAVIN is not set")
    frame = bmakit.read(path).select_dtypes("number")
    return frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()


def get_min_seconds(results: list[susie.Result]) -> float:
    if any(result.has_failed for result in results):
        raise RuntimeError("susieR raised an error.")
    return min(result.seconds for result in results)


def prepare_susie(read_data: Callable[[], workloads.Data]) -> Callable[[], float]:
    X, y = read_data()
    return lambda: get_min_seconds(susie.fit_rows(X, np.tile(y, (2, 1))))


def prepare_fit(
    read_data: Callable[[], workloads.Data], prior: priors.Prior | None = None
) -> Callable[[], object]:
    X, y = read_data()
    return lambda: fit(X, y, prior=prior).credible_sets()


def prepare_susie_rss(column_count: int) -> Callable[[], float]:
    z, correlation = workloads.make_z_scores(column_count)
    z_scores = np.tile(z, (2 if column_count <= 1000 else 1, 1))
    return lambda: get_min_seconds(susie.fit_z_scores(z_scores, correlation, Z_SCORE_ROW_COUNT))


def prepare_z_score_fit(column_count: int) -> Callable[[], object]:
    inputs = *workloads.make_z_scores(column_count), Z_SCORE_ROW_COUNT
    return lambda: fit(bmakit.Statistics.from_z_scores(*inputs)).credible_sets()


def cases() -> Iterator[Case]:
    create_peer_case = partial(Case, reports_time=True, reports_memory=False)
    for index in range(2):
        label, read_data = f"`N3finemapping`, trait {index + 1}", partial(read_trait, index)
        yield create_peer_case(f"`susie`, {label}", partial(prepare_susie, read_data))
        yield Case(
            label, partial(prepare_fit, read_data), baselines=(f"`susie`, {label}",), target="3 ×"
        )
    for column_count in (1000, 5000):
        label, is_large = f"z scores of {column_count:,} columns", column_count == 5000
        yield create_peer_case(f"`susie_rss`, {label}", partial(prepare_susie_rss, column_count))
        yield Case(
            label,
            partial(prepare_z_score_fit, column_count),
            baselines=(f"`susie_rss`, {label}",),
            headline=f"Credible sets from {label}" if is_large else "",
            target="10 ×" if is_large else "",
        )
    yield create_peer_case("`susie`, riboflavin", partial(prepare_susie, read_riboflavin))
    yield Case(
        "riboflavin",
        partial(prepare_fit, read_riboflavin),
        baselines=("`susie`, riboflavin",),
        target="2 ×",
    )
    for prior in (priors.G("benchmark"), priors.HyperG(), priors.NonConjugateCauchy()):
        yield Case(
            f"riboflavin, `{type(prior).__name__}`",
            partial(prepare_fit, read_riboflavin, prior),
            baselines=("`susie`, riboflavin",),
            target="0.67 ×",
        )
