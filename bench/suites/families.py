"""The whole `fit` call on one core, with g = n unless a row says "default prior". Enumerations cover all
2¹⁵ models of the first 15 columns of mlbench's `Vehicle` (846 rows), with moments, under a uniform model
prior. The logistic response is the data's own; the others are simulated from its logistic fit. Sampled
rows use `BetaBinomial(1, 1)`. The simulated designs have correlation 0.5^|i−j| and five nonzero
coefficients. A time to accuracy is that for a root-mean-square error of 0.005 in the inclusion
probabilities above 0.01: `target_se` is lowered in steps until the spread over four seeds is that small.
Rows that name a method time its first call on a default fit of n = 1,000 and K = 14, for the same rows.
The last three rows time one fit. "NumPy" is `bench/reference.py`.
"""

import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

import bmakit
import r_data
import reference
import workloads
from bmakit import families, model_priors, priors, search
from measure import Case, ScaledCase
from peers import make_scaled_peer_case

TITLE = "Logistic, count and survival models"
ORDER = 35
R_PACKAGES = ("mlbench",)
MODEL_COUNT = 2**15
MAX_RMS_ERROR = 0.005
FAMILIES: dict[str, families.Family] = {
    "logistic": families.Binomial(),
    "Poisson": families.Poisson(),
    "probit": families.Binomial("probit"),
    "cloglog": families.Binomial("cloglog"),
    "negative binomial": families.NegativeBinomial(),
    "gamma": families.Gamma(),
    "Student t": families.StudentT(),
    "Cox": families.Cox(),
}
PRIORS = {"": priors.G("unit"), ", default prior": None}


def draw_response(name: str, predictor: np.ndarray) -> dict[str, Any]:
    """Returns arguments of `fit`. `predictor` is on the logistic scale."""
    rng, count, mean = np.random.default_rng(5), len(predictor), np.exp(predictor / 2)
    if name == "Cox":
        times, censoring_times = rng.exponential(1 / mean), rng.exponential(3, count)
        return {"y": np.minimum(times, censoring_times), "event": 1.0 * (times < censoring_times)}
    responses = {
        "Poisson": rng.poisson(mean),
        "negative binomial": rng.poisson(2 * mean * rng.gamma(2, 0.5, count)),
        "gamma": mean * rng.gamma(1, 1, count),
        "Student t": predictor / 2 + rng.standard_t(4, count),
    }
    return {"y": responses.get(name, 1.0 * (rng.random(count) < special.expit(predictor)))}


def make_simulated_data(name: str, row_count: int, column_count: int) -> dict[str, Any]:
    X, _ = workloads.make_wide_data(column_count, row_count)
    columns = np.linspace(0, column_count - 1, 5).astype(int)
    return {"X": X, **draw_response(name, X[:, columns] @ [1, -1, 0.75, -0.5, 0.5])}


def load_sonar_data(name: str) -> dict[str, Any]:
    return dict(zip("Xy", r_data.sonar(), strict=True))


def prepare_enumeration(name: str, prior: priors.Prior | None) -> Callable[[], object]:
    X, y = r_data.vehicle()
    options = {"model_prior": model_priors.Uniform(), "threads": 1, "progress": False}
    arguments = {"y": y}
    if not isinstance(FAMILIES[name], families.Binomial):
        post = bmakit.fit(X, y, **options)
        arguments = draw_response(name, post.intercept + X.to_numpy() @ post.mean.to_numpy())
    options |= {"family": FAMILIES[name], "prior": prior, "search": search.Enumerate()}
    return partial(bmakit.fit, X, **arguments, **options)


def prepare_reference() -> Callable[[], object]:
    X, y = r_data.vehicle()
    Z = stats.zscore(X.to_numpy(float), ddof=1)
    return partial(reference.mc3, Z, y.to_numpy(), reference.Logistic(1), 500)


def prepare_sampling(
    load_data: Callable[[str], dict[str, Any]], name: str, prior: priors.Prior | None
) -> Callable[..., bmakit.Posterior]:
    options = {"family": FAMILIES[name], "prior": prior, "seed": 0, "threads": 1, "progress": False}
    return partial(
        bmakit.fit, **load_data(name), model_prior=model_priors.BetaBinomial(1, 1), **options
    )


def prepare_time_to_accuracy(*arguments: Any) -> Callable[[], tuple[float, str]]:
    fit = prepare_sampling(*arguments)

    def measure_time() -> tuple[float, str]:
        for target_se in 0.04 * 0.8 ** np.arange(15):
            start = time.perf_counter()
            pips = np.array([fit(search=search.Adaptive(target_se), seed=s).pip for s in range(4)])
            seconds = (time.perf_counter() - start) / len(pips)
            error = np.sqrt(pips.var(axis=0, ddof=1)[pips.mean(axis=0) > 0.01].mean())
            if error <= MAX_RMS_ERROR:
                return seconds, f"error {error:.4f}"
        raise RuntimeError(f"The RMS error is {error:.4f} at target_se={target_se:.4f}.")

    return measure_time


def prepare_method(name: str, method: str) -> Callable[[], object]:
    data = make_simulated_data(name, 1000, 14)
    post = bmakit.fit(**data, family=FAMILIES[name], threads=1, progress=False)
    arguments = (data["X"], data["y"]) if method == "score" else (data["X"],)
    return lambda: getattr(copy.deepcopy(post), method)(*arguments)


def generate_enumeration_cases() -> Iterator[Case | ScaledCase]:
    peer = "mombf 3.5.4, enumeration"
    yield make_scaled_peer_case(peer, 1, 3200, bms_rate=16_400)
    yield Case("NumPy, logistic", prepare_reference, 500)
    for name in FAMILIES:
        for suffix, prior in PRIORS.items():
            is_main = name in ("logistic", "Poisson") and not suffix
            yield Case(
                f"{name}, enumeration{suffix}",
                partial(prepare_enumeration, name, prior),
                MODEL_COUNT,
                (peer, "NumPy, logistic"),
                target="30 × mombf" if is_main else "10 × mombf",
                headline="All 2¹⁵ logistic models" if is_main and name == "logistic" else "",
            )


def generate_accuracy_cases() -> Iterator[Case | ScaledCase]:
    make_data = make_simulated_data
    for label, load_data, peer_seconds, speedup, names in [
        ("Sonar", load_sonar_data, 230, 150, ["logistic"]),
        (
            "n = 1,000, K = 100",
            partial(make_data, row_count=1000, column_count=100),
            12,
            100,
            FAMILIES,
        ),
        (
            "n = 400, K = 1,000",
            partial(make_data, row_count=400, column_count=1000),
            1000,
            500,
            ["logistic", "Cox"],
        ),
    ]:
        peer = f"BAS 2.0.2, {label}"
        yield make_scaled_peer_case(peer, peer_seconds, bms_rate=16_400)
        for name in names:
            for suffix, prior in PRIORS.items():
                is_main = name == "logistic" and not suffix
                if is_main or (suffix and label != "Sonar"):
                    yield Case(
                        f"{name}, {label}{suffix}",
                        partial(prepare_time_to_accuracy, load_data, name, prior),
                        baselines=(peer,),
                        reports_time=True,
                        target=f"{speedup if is_main else speedup // 3} × BAS",
                    )


def cases() -> Iterator[Case | ScaledCase]:
    yield from generate_enumeration_cases()
    yield from generate_accuracy_cases()
    for name in ("negative binomial", "Student t"):
        for method in ("predict_interval", "score", "marginal_effects"):
            yield Case(f"{name}, `{method}`", partial(prepare_method, name, method))
    yield Case(
        "logistic, Sonar, default prior, `Adaptive(0.04)`",
        lambda: partial(
            prepare_sampling(load_sonar_data, "logistic", None), search=search.Adaptive(0.04)
        ),
    )
    for row_count, column_count in [(100_000, 100), (1000, 20_000)]:
        load_data = partial(make_simulated_data, row_count=row_count, column_count=column_count)
        yield Case(
            f"logistic, n = {row_count:,}, K = {column_count:,}",
            partial(prepare_sampling, load_data, "logistic", priors.G("unit")),
            target="under 20 s and 1 GB",
        )
