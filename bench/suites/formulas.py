"""Formulas beside the same fit from a frame, on one core.

The wide data have 100 rows. The cases
with seven variables have 500 rows and 127 terms, which a frame holds as explicit products.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

import bmakit
from measure import Case

TITLE = "Formulas"

fit = partial(bmakit.fit, seed=1, threads=1, progress=False)


def make_frame(row_count: int, column_count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(row_count, column_count))).add_prefix("x")
    return frame.assign(y=2 * frame["x0"] + random.normal(size=row_count))


def prepare_wide_fit(column_count: int, extra_terms: str | None) -> Callable[[], object]:
    frame = make_frame(100, column_count)
    if extra_terms is None:
        return partial(fit, frame, "y")
    return partial(fit, f"y ~ {' + '.join(frame.columns[:-1])}{extra_terms}", data=frame)


def prepare_power_fit(is_formula: bool) -> Callable[[], object]:
    frame = make_frame(500, 7)
    names = list(frame.columns[:-1])
    if is_formula:
        return partial(fit, f"y ~ ({' + '.join(names)})**7", data=frame)
    products = {
        ":".join(term): frame[list(term)].prod(axis=1)
        for order in range(1, 8)
        for term in combinations(names, order)
    }
    return partial(fit, pd.DataFrame(products), frame["y"])


def cases() -> Iterator[Case]:
    for column_count in (6000, 12_000):
        baseline = f"frame of {column_count:,} columns"
        yield Case(baseline, partial(prepare_wide_fit, column_count, None))
        for suffix, terms in [("", ""), (", a square and a product", " + I(x0**2) + x1:x2")]:
            yield Case(
                f"formula of {column_count:,} names{suffix}",
                partial(prepare_wide_fit, column_count, terms),
                baselines=(baseline,),
                target="at most twice the frame's time",
            )
    yield Case("frame of 127 products", partial(prepare_power_fit, False))
    yield Case(
        "seven variables `**7`",
        partial(prepare_power_fit, True),
        baselines=("frame of 127 products",),
        target="under 0.5 s",
    )
