"""The whole `fit` call, with one birth-death MC³ chain of 3 million proposals under a uniform model
prior. The growth data have 72 rows and 41 columns. The latent factor design has 250 rows and 60 columns,
and was not used for tuning. The g prior has g = K²; the normal and Cauchy priors are the paper's. BMS and
BAS always use the g prior. "NumPy" is `bench/reference.py`, which fits each model from scratch by the
paper's method.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import bmakit
import bms
import reference
import workloads
from bmakit import model_priors, priors, search
from measure import Case, ScaledCase
from peers import BMS_PROPOSAL_COUNT, make_scaled_peer_case

TITLE = "Sampling rate"
ORDER = 10
DRAW_COUNT = 3_000_000
REFERENCE_PRIORS = {
    "g": reference.ConjugateG(41**2),
    "normal": reference.NonConjugate(math.inf, 10**-0.5, 0.01, 0.001),
    "Cauchy": reference.NonConjugate(1, 3**-0.5, 0.01, 0.001),
}


def make_paper_prior(name: str, evidence: str) -> priors.Prior:
    prior = REFERENCE_PRIORS[name]
    return priors.StudentT(prior.df, prior.omega, standardize=False, evidence=evidence)


def prepare_chains(
    load_data: Callable[[], workloads.Data],
    prior: priors.Prior,
    draw_count: int = DRAW_COUNT,
    chain_count: int = 1,
    thread_count: int = 1,
) -> Callable[[], object]:
    return partial(
        bmakit.fit,
        *load_data(),
        prior=prior,
        model_prior=model_priors.Uniform(),
        search=search.MC3(draw_count, 0, chain_count),
        seed=1,
        threads=thread_count,
        progress=False,
    )


def prepare_reference(name: str) -> Callable[[], object]:
    return partial(reference.mc3, *workloads.growth(), REFERENCE_PRIORS[name], 1000)


def generate_growth_cases() -> Iterator[Case | ScaledCase]:
    def make_case(name: str, prior: priors.Prior, *baselines: str, **options: str) -> Case:
        prepare = partial(prepare_chains, workloads.growth, prior)
        return Case(f"{name}, growth", prepare, DRAW_COUNT, ("BMS", *baselines), **options)

    yield ScaledCase("BMS", BMS_PROPOSAL_COUNT, BMS_PROPOSAL_COUNT, is_recorded=False)
    yield make_scaled_peer_case("BAS 1.7.5", 4, 1_000_000)
    for name in REFERENCE_PRIORS:
        yield Case(f"NumPy, {name}", partial(prepare_reference, name), 1000)
    headline = "3 million MC³ proposals on the growth data"
    yield make_case("g", priors.G(41**2), "BAS 1.7.5", "NumPy, g", headline=f"{headline}, g prior")
    yield make_case("hyper-g", priors.HyperG())
    yield make_case("Zellner-Siow", priors.ZellnerSiow())
    yield make_case("normal, exact", make_paper_prior("normal", "exact"), "NumPy, normal")
    yield make_case(
        "Cauchy, exact",
        make_paper_prior("Cauchy", "exact"),
        "NumPy, Cauchy",
        headline=f"{headline}, Cauchy prior",
        target="400 × BMS",
    )
    for name in ("normal", "Cauchy"):
        prior = make_paper_prior(name, "laplace")
        yield make_case(f"{name}, Laplace", prior, f"NumPy, {name}", target="200 × BMS")


def generate_latent_factor_cases() -> Iterator[Case]:
    load_data, peer, proposal_count = workloads.make_latent_factor_data, "BMS, factors", 50_000
    yield Case(
        peer,
        lambda: partial(bms.time_sampling, *load_data(), 60**2, proposal_count),
        proposal_count,
        reports_time=True,
        reports_memory=False,
    )
    for name, prior in {
        "g": priors.G(60**2),
        "hyper-g": priors.HyperG(),
        "Cauchy, exact": make_paper_prior("Cauchy", "exact"),
        "Cauchy, Laplace": make_paper_prior("Cauchy", "laplace"),
    }.items():
        prepare = partial(prepare_chains, load_data, prior)
        yield Case(f"{name}, factors", prepare, DRAW_COUNT, (peer,))


def cases() -> Iterator[Case | ScaledCase]:
    yield from generate_growth_cases()
    yield from generate_latent_factor_cases()
    prepare = partial(prepare_chains, workloads.growth, priors.G("benchmark"), 10**7, 2)
    yield Case("two chains, one thread", prepare, 2e7)
    yield Case("two chains, two threads", partial(prepare, 2), 2e7, ("two chains, one thread",))
