"""The whole `fit` call on simulated data, under `G("benchmark")`. The Parquet file has row groups of 10⁶
rows, and is in the page cache; its reader may use both cores. The constrained searches have 40 free terms
(MC³) or 26 (enumeration), and include parsing their formula. The rate of a constrained enumeration counts
all 2²⁶ subsets, whether or not they are admissible.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

import bmakit
import workloads
from bmakit import model_priors, priors, search
from measure import Case

TITLE = "Tall files, panels and constraints"
ORDER = 50

fit = partial(bmakit.fit, prior=priors.G("benchmark"), seed=1, threads=1, progress=False)


def prepare_parquet_call(call: Callable[[Path], object]) -> Callable[[], object]:
    """Writes 3·10⁶ rows and 50 columns."""
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, "tall.parquet")
    block = pa.table(workloads.to_frame(workloads.make_tall_data(100_000, 50)))
    # Dictionary encoding would exploit the repeated block, unlike on real data.
    with parquet.ParquetWriter(path, block.schema, use_dictionary=False) as writer:
        for _ in range(3):
            writer.write_table(pa.concat_tables([block] * 10))
    return lambda directory=directory: call(path)  # the reference keeps the directory alive


def compute_cross_products(path: Path) -> np.ndarray:
    total = 0
    for batch in parquet.ParquetFile(path).iter_batches():
        block = np.array([column.to_numpy() for column in batch.columns])
        total += block @ block.T
    return total


def prepare_panel(*level_counts: int) -> Callable[[], object]:
    rng = np.random.default_rng(3)
    effects = pd.DataFrame(
        {f"set {j}": rng.integers(count, size=100_000) for j, count in enumerate(level_counts)}
    )
    return partial(fit, *workloads.make_tall_data(100_000, 20), fixed_effects=effects)


def prepare_constrained_search(
    search_method: search.Search, free_term_count: int, constraint: str
) -> Callable[[], object]:
    frame = workloads.to_frame(workloads.make_latent_factor_data(free_term_count + 8))
    names = list(frame.columns[:-1])
    terms, options = names[:free_term_count], {}
    if constraint == "groups":
        terms, options = names, {"groups": [names[start : start + 3] for start in range(8, 20, 3)]}
    elif constraint == "always":
        terms, options = names, {"always": names[:8]}
    elif constraint == "heredity":
        terms = [*names[: free_term_count - 10], f"({' + '.join(names[:5])})**2"]
    return partial(
        fit,
        f"y ~ {' + '.join(terms)}",
        data=frame,
        search=search_method,
        model_prior=model_priors.Uniform(),
        **options,
    )


def cases() -> Iterator[Case]:
    baseline = "read Parquet and form X'X"
    yield Case(baseline, partial(prepare_parquet_call, compute_cross_products))
    yield Case(
        "fit from Parquet, n = 3·10⁶, K = 50",
        partial(prepare_parquet_call, partial(fit, y="y")),
        baselines=(baseline,),
    )
    for level_counts in [(10_000,), (10_000, 10), (5000, 5000)]:
        label = " and ".join(f"{count:,}" for count in level_counts)
        yield Case(
            f"100,000 rows, fixed effects of {label} levels", partial(prepare_panel, *level_counts)
        )
    for name, search_method, free_term_count, work in [
        ("MC³", search.MC3(3_000_000, 0, 1), 40, 3e6),
        ("enumeration", search.Enumerate(), 26, 2**26),
    ]:
        prepare = partial(prepare_constrained_search, search_method, free_term_count)
        baseline = f"{name}, unconstrained"
        yield Case(baseline, partial(prepare, "none"), work)
        for constraint in ("groups", "heredity", "always"):
            yield Case(f"{name}, {constraint}", partial(prepare, constraint), work, (baseline,))
