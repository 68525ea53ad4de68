"""The whole `fit` call on one thread with the default priors, on simulated panels whose errors have a
random intercept, an autoregression and unequal sampling variances. Each covariance is compared with
independent errors on the same rows. K = 10 and K = 24 are enumerated, and K = 50 is sampled.
Rows that name a method time its first call on a finished fit, for the first 1,000 rows if it takes rows.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import bmakit
from bmakit.covariances import AR1, RandomIntercept, SamplingVariance
from measure import Case

TITLE = "Correlated errors"
ORDER = 45


def prepare_fit(
    kind: str, group_count: int, period_count: int, column_count: int
) -> partial[bmakit.Posterior]:
    random, row_count = np.random.default_rng(0), group_count * period_count
    groups, time = np.divmod(np.arange(row_count), period_count)
    X = random.standard_normal((row_count, column_count))
    X += random.standard_normal((group_count, column_count))[groups]
    errors = random.standard_normal((group_count, period_count))
    for period in range(1, period_count):
        errors[:, period] = 0.6 * errors[:, period - 1] + 0.8 * errors[:, period]
    errors += 0.5 * random.standard_normal((group_count, 1))
    standard_errors = 0.5 * np.exp(0.5 * random.standard_normal(row_count))
    y = X[:, :6] @ [12, 9, 6, 4.5, 3, 3] / np.sqrt(row_count) + errors.ravel()
    y += standard_errors * random.standard_normal(row_count)
    options = {
        "independent": {},
        "random intercept": {"covariance": RandomIntercept(groups)},
        "AR(1)": {"covariance": AR1(time, groups)},
        "sampling variance": {"covariance": SamplingVariance(standard_errors)},
        "three levels": {
            "covariance": [RandomIntercept(groups), SamplingVariance(standard_errors)]
        },
        "unit trends": {"controls": bmakit.Trends(time, groups)},
    }[kind]
    return partial(bmakit.fit, X, y, **options, seed=0, threads=1, progress=False)


def prepare_method(kind: str, method: str, column_count: int) -> Callable[[], object]:
    fit = prepare_fit(kind, 115, 15, column_count)
    post, (X, y) = fit(), (values[:1000] for values in fit.args)
    arguments = {"predict_interval": (X,), "score": (X, y), "top_models": ()}[method]
    groups = {} if method == "top_models" else {"groups": np.arange(1000) // 15}
    return lambda: getattr(copy.deepcopy(post), method)(*arguments, **groups)


def cases() -> Iterator[Case]:
    for shape in [(115, 15, 10), (115, 15, 24), (115, 15, 50), (10_000, 100, 50)]:
        group_count, period_count, column_count = shape
        size = f"n = {group_count * period_count:,} in {group_count:,} groups, K = {column_count}"
        baseline, is_tall = f"independent, {size}", group_count > 1000
        yield Case(baseline, partial(prepare_fit, "independent", *shape))
        targets = dict.fromkeys(
            ["random intercept", "AR(1)", "sampling variance"],
            "at most 5 times as long" + ", and under 10 s" * is_tall,
        )
        for kind in [*targets, "three levels", *["unit trends"] * is_tall]:
            prepare = partial(prepare_fit, kind, *shape)
            yield Case(
                f"{kind}, {size}", prepare, baselines=(baseline,), target=targets.get(kind, "")
            )
    for kind, method, column_count in [
        ("random intercept", "score", 14),
        ("three levels", "predict_interval", 14),
        ("three levels", "top_models", 50),
    ]:
        prepare = partial(prepare_method, kind, method, column_count)
        yield Case(f"{kind}, `{method}`, K = {column_count}", prepare)
