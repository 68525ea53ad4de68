"""The fit with default priors and search, through each interface and on shapes that were not used for
tuning. The data are simulated, with equicorrelated columns. Command-line times include starting Python
and reading the file. The rate of a Gibbs sampler counts indicator updates.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import csv, parquet, table
lazy import polars

import bmakit
import workloads
from bmakit import priors, search
from measure import Case

TITLE = "Interfaces and default fits"
ORDER = 60
FILE_WRITERS = {"CSV": csv.write_csv, "Parquet": parquet.write_table}

fit = partial(bmakit.fit, seed=1, threads=1, progress=False)


def prepare_interface(interface: str, shape: tuple[int, int]) -> Callable[[], object]:
    X, y = workloads.make_tall_data(*shape)
    if interface == "arrays":
        return partial(fit, X, y)
    if interface == "scikit-learn":
        return partial(bmakit.sklearn.BMARegressor(random_state=1, n_jobs=1).fit, X, y)
    frame = workloads.to_frame((X, y))
    if interface == "pandas":
        return partial(fit, frame, "y")
    if interface == "Polars":
        return partial(fit, polars.from_pandas(frame), "y")
    if interface == "formula":
        return partial(fit, f"y ~ {' + '.join(frame.columns[:-1])}", data=frame)
    file_format = interface.split()[-1]
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, f"data.{file_format.lower()}")
    FILE_WRITERS[file_format](table(frame.round(6)), path)
    return lambda directory=directory: run_fit_command(path)  # keeps the directory alive


def run_python(*arguments: object) -> bytes:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def run_fit_command(path: Path) -> bytes:
    return run_python("-m", "bmakit", "fit", path, "-y", "y", "--threads", "1", "-q")


def measure_import_time() -> float:
    script = "import pandas, timeit; print(timeit.timeit('import bmakit', number=1))"
    return float(run_python("-c", script))


def prepare_factor_fit(level_count: int, effect_sd: float) -> Callable[[], object]:
    frame, rng = workloads.to_frame(workloads.make_tall_data(20_000, 15)), np.random.default_rng(0)
    codes = rng.integers(level_count, size=len(frame))
    effects = rng.normal(scale=effect_sd, size=level_count)
    frame = frame.assign(site=pd.Categorical(codes), y=frame["y"] + effects[codes])
    return partial(fit, frame, "y")


def prepare_fit_and_interval(load_data: Callable[[], workloads.Data]) -> Callable[[], object]:
    X, y = load_data()
    return lambda: fit(X, y).predict_interval(X[:1])


def prepare_fit(*design_arguments: float, **options: object) -> Callable[[], object]:
    return partial(fit, *workloads.make_tall_data(*design_arguments), **options)


def prepare_gibbs_fit(search_method: search.Search) -> Callable[[], object]:
    return partial(fit, *workloads.growth(), search=search_method)


def prepare_save_and_load() -> Callable[[], object]:
    post, directory = fit(*workloads.growth()), tempfile.TemporaryDirectory()

    def save_and_load() -> bmakit.Posterior:
        path = Path(directory.name, "fit")
        post.save(path)
        return bmakit.load(path)

    return save_and_load


def cases() -> Iterator[Case]:
    yield Case("import, after pandas", lambda: measure_import_time, reports_time=True)
    growth_path = Path(bmakit.datasets.__file__).with_name("growth.csv")
    yield Case("`bmakit fit growth.csv`", lambda: partial(run_fit_command, growth_path))
    in_memory = ["pandas", "Polars", "formula", "scikit-learn"]
    for shape, interfaces in [
        ((100, 10), in_memory),
        ((1_000_000, 20), [*in_memory, "command line, CSV", "command line, Parquet"]),
    ]:
        label = "n = {:,}, K = {}".format(*shape)
        baseline = f"arrays, {label}"
        yield Case(baseline, partial(prepare_interface, "arrays", shape))
        for interface in interfaces:
            prepare = partial(prepare_interface, interface, shape)
            yield Case(f"{interface}, {label}", prepare, baselines=(baseline,))
    yield Case("150 effects, n = 5,000, K = 300", partial(prepare_fit, 5000, 300, 150))
    yield Case(
        "150 effects, n = 5,000, K = 300, Cauchy prior",
        partial(prepare_fit, 5000, 300, 150, prior=priors.NonConjugateCauchy()),
    )
    yield Case("correlation 0.999, n = 500, K = 60", partial(prepare_fit, 500, 60, 10, 0.999))
    yield Case("n = 20,000, K = 2,000", partial(prepare_fit, 20_000, 2000))
    for effect_count in (40, 70):
        yield Case(
            f"{effect_count} effects, n = K = 100, Cauchy prior",
            partial(prepare_fit, 100, 100, effect_count, prior=priors.NonConjugateCauchy()),
            target="under 2 s",
        )
    for name, load_data in {
        "10 effects, n = 1,000": partial(workloads.make_tall_data, 1000, 26),
        "growth": partial(workloads.growth, 26),
    }.items():
        prepare = partial(prepare_fit_and_interval, load_data)
        yield Case(f"26 terms and one interval, {name}", prepare, target="under 0.25 s")
    for level_count, effect_sd in [(500, 1), (1000, 1), (1000, 0)]:
        yield Case(
            f"{'a' if effect_sd else 'an irrelevant'} factor of {level_count:,} levels, n = 20,000",
            partial(prepare_factor_fit, level_count, effect_sd),
            target="under 2 s",
        )
    for search_method in (search.SSVS(), search.KuoMallick(), search.GVS()):
        name = f"{type(search_method).__name__}, growth"
        yield Case(name, partial(prepare_gibbs_fit, search_method), 4 * 22_000 * 41)
    yield Case("save and load, growth", prepare_save_and_load)
