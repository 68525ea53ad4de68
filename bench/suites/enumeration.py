"""The whole `fit` call, enumerating every model of the first K growth columns with posterior moments,
under a uniform model prior. BMS (K = 16) and BAS (with moments) always use g = n. The rate with a
tolerance counts pruned models too, and rises with K; `bench/all_growth_models.py` runs K = 41, whose
target is 10 core-minutes. The last row screens a
wide design under the hyper-g prior, against one matrix-vector product.
"""

from collections.abc import Callable, Iterator
from functools import partial

import bmakit
import bms
import workloads
from bmakit import model_priors, priors, search
from measure import Case, ScaledCase
from peers import make_scaled_peer_case

TITLE = "Enumeration and screening"
ORDER = 20


def prepare_enumeration(
    prior: priors.Prior, column_count: int, thread_count: int = 1, tolerance: float = 0
) -> Callable[[], object]:
    return partial(
        bmakit.fit,
        *workloads.growth(column_count),
        prior=prior,
        model_prior=model_priors.Uniform(),
        search=search.Enumerate(tolerance=tolerance),
        threads=thread_count,
        progress=False,
    )


def prepare_product() -> Callable[[], object]:
    X, y = workloads.make_wide_data(100_000)
    return lambda: y @ X


def prepare_screening() -> Callable[[], object]:
    X, y = workloads.make_wide_data(100_000)
    return partial(bmakit.screen, X, y, prior=priors.HyperG(), threads=1)


def cases() -> Iterator[Case | ScaledCase]:
    yield Case(
        "BMS",
        lambda: partial(bms.time_enumeration, *workloads.growth(16), 72),
        2**16,
        reports_time=True,
        reports_memory=False,
    )
    yield make_scaled_peer_case("BAS 1.7.5", 2**20 / 65_000, 2**20)
    unit_g, peers = priors.G("unit"), ("BMS", "BAS 1.7.5")
    yield Case("g, K = 20", partial(prepare_enumeration, unit_g, 20), 2**20, peers)
    yield Case(
        "g, K = 26",
        partial(prepare_enumeration, unit_g, 26),
        2**26,
        peers,
        headline="Enumerating 2²⁶ models, g prior",
    )
    for name, prior, column_count in [
        ("BIC", priors.BIC(), 26),
        ("local empirical Bayes", priors.EmpiricalBayes(), 26),
        ("hyper-g", priors.HyperG(), 26),
        ("Zellner-Siow", priors.ZellnerSiow(), 26),
        ("robust", priors.Robust(), 26),
        ("conjugate ridge", priors.ConjugateRidge(), 26),
        ("normal", priors.NonConjugateNormal(), 20),
        ("Cauchy", priors.NonConjugateCauchy(), 20),
        ("Cauchy, Laplace", priors.NonConjugateCauchy(evidence="laplace"), 18),
    ]:
        prepare = partial(prepare_enumeration, prior, column_count)
        yield Case(f"{name}, K = {column_count}", prepare, 2**column_count, ("BMS",))
    yield Case("g, K = 30, two threads", partial(prepare_enumeration, unit_g, 30, 2), 2**30)
    yield Case(
        "g = 41², K = 31, tolerance 1e-6",
        partial(prepare_enumeration, priors.G(41**2), 31, tolerance=1e-6),
        2**31,
        target="3.7 billion a second at K = 41",
    )
    yield Case("y'X in NumPy", prepare_product)
    yield Case("screen, n = 400, K = 100,000", prepare_screening, baselines=("y'X in NumPy",))
