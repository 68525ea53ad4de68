"""Prints the coverage and size of 95% credible sets from z scores, beside those of susieR.

Traits are simulated on the genotypes of N3finemapping. Each has one to three causal columns.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

import bmakit
import r_data
import susie
import workloads
from bmakit import search


@dataclass(frozen=True)
class Scenario:
    name: str
    genotypes: np.ndarray  # of the study
    correlation: np.ndarray  # as supplied
    explained_fraction: float
    has_flips: bool = False


def create_scenarios(rng: np.random.Generator) -> Iterator[Scenario]:
    X = r_data.finemapping()[0]
    correlation = np.corrcoef(X.T)
    yield Scenario("The sample's own (singular)", X, correlation, 0.2)
    yield Scenario("Rounded to two decimals", X, correlation.round(2), 0.2)
    yield Scenario("Eleven flipped signs", X, correlation, 0.2, has_flips=True)
    held_out = np.split(rng.permutation(X), [374])
    resampled = [X[rng.integers(len(X), size=count)] for count in (20_000, 500)]
    for name, (study, panel), explained_fraction in [
        ("Panel of 200 other people, n = 374", held_out, 0.3),
        ("Resampled panel of 500, n = 20,000", resampled, 0.02),
    ]:
        varies = (np.ptp(study, axis=0) > 0.5) & (np.ptp(panel, axis=0) > 0.5)
        yield Scenario(name, study[:, varies], np.corrcoef(panel[:, varies].T), explained_fraction)


def simulate_traits(
    scenario: Scenario, count: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns each trait's causal columns and z scores."""
    X, causal_sets, traits = scenario.genotypes, [], []
    for index in range(count):
        causal = rng.choice(X.shape[1], 1 + index % 3, replace=False)
        signal = X[:, causal] / X[:, causal].std(axis=0) @ rng.normal(size=len(causal))
        noise_sd = signal.std() * np.sqrt(1 / scenario.explained_fraction - 1)
        traits.append(signal + rng.normal(0, noise_sd, len(X)))
        causal_sets.append(causal)
    z_scores = workloads.compute_z_scores(X, np.array(traits))
    if scenario.has_flips:
        for z, causal in zip(z_scores, causal_sets, strict=True):
            # Ten at random, and the column with the largest z score that is not causal.
            others = np.delete(np.arange(len(z)), causal)
            z[np.union1d(rng.choice(others, 10), others[np.abs(z[others]).argmax()])] *= -1
    return causal_sets, z_scores


def find_credible_sets(z: np.ndarray, scenario: Scenario) -> list[list[int]]:
    statistics = bmakit.Statistics.from_z_scores(z, scenario.correlation, len(scenario.genotypes))
    post = bmakit.fit(statistics, search=search.Adaptive(0.02), seed=1, threads=1, progress=False)
    return [list(post.pip.index.get_indexer(terms)) for terms in post.credible_sets()["terms"]]


def summarize_sets(causal_sets: list[np.ndarray], sets_by_trait: list[list[list[int]]]) -> dict:
    is_covering, sizes, is_found = [], [], []
    for causal, sets in zip(causal_sets, sets_by_trait, strict=True):
        is_covering += [np.isin(members, causal).any() for members in sets]
        sizes += map(len, sets)
        is_found += [any(column in members for members in sets) for column in causal]
    return {
        "Sets": len(sizes),
        "Coverage": np.mean(is_covering),
        "Median size": np.median(sizes),
        "Power": np.mean(is_found),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traits", type=int, default=45, help="the count for each scenario")
    parser.add_argument("--seed", type=int, default=2029)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    for scenario in create_scenarios(rng):
        rows = {}
        causal_sets, z_scores = simulate_traits(scenario, options.traits, rng)
        sets_by_trait = [find_credible_sets(z, scenario) for z in z_scores]
        rows[scenario.name, "bmakit"] = summarize_sets(causal_sets, sets_by_trait) | {"Errors": 0}
        results = susie.fit_z_scores(z_scores, scenario.correlation, len(scenario.genotypes))
        rows[scenario.name, "susieR"] = summarize_sets(
            causal_sets, [result.credible_sets for result in results]
        ) | {"Errors": sum(result.has_failed for result in results)}
        print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
