"""The time until the inclusion probabilities above 0.01 have a root-mean-square error of 0.005, against a
longer reference run with another seed. `target_se` is lowered in steps until the error over 4 to 20 seeds
is that small, and the time is the mean of the whole `fit` call at that step. The growth data use g = 41²
and a uniform model prior. The wide designs have 400 rows, correlation 0.5^|i−j| and ten nonzero
coefficients, and use g = n and `Bernoulli(10 / K)`. The peer is the fastest of BMS, BAS, mombf,
BayesVarSel and millipede among those timed on that design; its time at K = 10,000 is probably an
overestimate. The last two rows time a single fit.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import bmakit
import workloads
from bmakit import model_priors, priors, search
from measure import Case, ScaledCase
from peers import make_scaled_peer_case

TITLE = "Time to accuracy"
ORDER = 30
MAX_RMS_ERROR = 0.005


def bind_workload(
    column_count: int, prior: priors.Prior, row_count: int = 400
) -> Callable[..., bmakit.Posterior]:
    if column_count == 41:
        data, model_prior = workloads.growth(), model_priors.Uniform()
    else:
        data = workloads.make_wide_data(column_count, row_count)
        model_prior = model_priors.Bernoulli(10 / column_count)
    return partial(bmakit.fit, *data, prior=prior, model_prior=model_prior, progress=False)


def prepare_time_to_accuracy(
    column_count: int, prior: priors.Prior, seed_count: int
) -> Callable[[], tuple[float, str]]:
    fit = bind_workload(column_count, prior)
    reference_search = search.Adaptive(0.0015 if column_count < 10_000 else 0.003)
    expected = fit(search=reference_search, seed=1000).pip.to_numpy()

    def measure_time() -> tuple[float, str]:
        for target_se in 0.04 * 0.85 ** np.arange(20):
            start = time.perf_counter()
            pips = [
                fit(search=search.Adaptive(target_se), seed=seed, threads=1).pip.to_numpy()
                for seed in range(seed_count)
            ]
            seconds = (time.perf_counter() - start) / seed_count
            error = np.sqrt(np.mean((pips - expected)[:, expected > 0.01] ** 2))
            if error <= MAX_RMS_ERROR:
                return seconds, f"error {error:.4f}"
        raise RuntimeError(f"The RMS error is {error:.4f} at target_se={target_se:.4f}.")

    return measure_time


def prepare_single_fit(
    column_count: int, row_count: int, prior: priors.Prior, search_method: search.Search
) -> Callable[[], object]:
    fit = bind_workload(column_count, prior, row_count)
    return partial(fit, search=search_method, seed=1, threads=1)


def cases() -> Iterator[Case | ScaledCase]:
    other_priors = {"hyper-g": priors.HyperG(), "Cauchy": priors.NonConjugateCauchy()}
    for label, column_count, g, peer, peer_seconds, seed_count in [
        ("growth", 41, 1681, "mombf 3.5.4", 2.2, 20),
        ("K = 1,000", 1000, 400, "mombf 3.5.4", 2.3, 10),
        ("K = 10,000", 10_000, 400, "millipede 0.1.7", 127, 4),
    ]:
        prepare = partial(prepare_time_to_accuracy, column_count, seed_count=seed_count)
        yield make_scaled_peer_case(f"{peer}, {label}", peer_seconds)
        yield Case(
            f"g, {label}",
            partial(prepare, priors.G(g)),
            baselines=(f"{peer}, {label}",),
            reports_time=True,
            headline=f"Inclusion probabilities to ±0.005, {label}",
        )
        if column_count < 10_000:
            for name, prior in other_priors.items():
                yield Case(
                    f"{name}, {label}",
                    partial(prepare, prior),
                    baselines=(f"g, {label}",),
                    reports_time=True,
                )
    yield Case(
        "`Adaptive(0.02)`, g, n = 1,000, K = 100,000 (800 MB of data)",
        partial(prepare_single_fit, 100_000, 1000, priors.G(1000), search.Adaptive(0.02)),
    )
    yield Case(
        "`search.BAS`, g, 10⁶ growth models",
        partial(prepare_single_fit, 41, 72, priors.G(1681), search.BAS(10**6)),
        10**6,
    )
