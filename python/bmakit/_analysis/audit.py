"""Compares Laplace evidence with the exact integral and bridge sampling (the paper's Appendix E)."""

from collections import Counter
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmakit import tables
from bmakit._analysis.bridge_sampling import HasStudentSlab, estimate_log_bayes_factor
from bmakit._analysis.importance_sampling import estimate_log_evidence
from bmakit._arrays import RaggedArray
from bmakit._errors import InputError, require_count, require_instance
from bmakit._execution.worker_pool import WorkerPool
from bmakit._glm.family_prior import FamilyPrior
from bmakit._model.problem import ProblemSpec
from bmakit._posterior.posterior import Posterior
from bmakit._posterior.single_model import compute_log_priors

# The second of those in an audit is its reference.
_METHODS = ["laplace", "exact", "importance", "bridge"]


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """An error is the Laplace log Bayes factor minus the reference.

    That is the exact integral for a Gaussian fit, and else an importance sampling estimate.
    """

    models: pd.DataFrame
    """`terms`, `size`, `log_prior`, the log Bayes factor by each method, and `error`."""
    pip: pd.DataFrame
    """Inclusion probabilities among the audited models, by each method."""

    @property
    def by_size(self) -> pd.DataFrame:
        return self.models.groupby("size")["error"].agg(["mean", "std", "min", "max", "count"])

    @property
    def top_models(self) -> pd.DataFrame:
        """The models that some method ranks in the top ten, with their probabilities."""
        probabilities = _compute_probabilities(self.models)
        table = pd.concat([self.models["terms"], probabilities], axis=1)
        table = table[_mark_top_ten(probabilities).any(axis=1)]
        return table.sort_values(_list_methods(self.models)[1], ascending=False)

    @property
    def summary(self) -> pd.DataFrame:
        """Each method, compared with the reference."""
        methods = _list_methods(self.models)
        probabilities = _compute_probabilities(self.models)
        errors = self.models[methods].sub(self.models[methods[1]], axis=0)
        is_top_ten = _mark_top_ten(probabilities)
        return pd.DataFrame(
            {
                "mean_error": errors.mean(),
                "sd_error": errors.std(),
                "largest_pip_error": self.pip.sub(self.pip[methods[1]], axis=0).abs().max(),
                "mean_size": self.pip.sum(),
                "top_ten_mass": probabilities[is_top_ten].sum(),
                "top_ten_shared": is_top_ten[is_top_ten[methods[1]]].sum(),
            }
        )

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"Audit of {len(self.models):,} models",
                tables.render(self.summary),
                "Laplace's error by size",
                tables.render(self.by_size),
            ]
        )


def audit_laplace(
    post: Posterior,
    *,
    best: int = 500,
    per_size: int = 100,
    draws: int = 2000,
    seed: int | None = None,
) -> Audit:
    """Audit a fit's `best` most probable models, and up to `per_size` other models of each size.

    The fit's prior must be normal, Cauchy or Student t. Bridge sampling takes `draws` draws from
    the posterior of each model's coefficients, and as many from a normal approximation. Under a
    family other than the Gaussian, importance sampling with `draws` draws replaces both checks.
    """
    require_instance("post", post, Posterior)
    prior, state = post.prior, post.state
    if not isinstance(prior, HasStudentSlab):
        raise InputError(
            "audit_laplace requires a fit under NonConjugateNormal, NonConjugateCauchy or "
            f"StudentT; post.prior is {prior!r}."
        )
    if state.covariance and (label := state.covariance.error_model.label):
        raise InputError(f"audit_laplace requires independent errors; post has covariance={label}.")
    random = np.random.default_rng(seed)
    draw_count = require_count("draws", draws, 100, 1e7)
    models = _select_models(
        post, require_count("best", best, 1), require_count("per_size", per_size, 0), random
    )
    terms = state.terms.convert_to_terms(models)
    restricted = state.restrict_to_models(models)
    restricted_models = [restricted.models[index] for index in range(len(models))]
    table = pd.DataFrame(
        {
            "terms": [tuple(post.pip.index[terms[index]]) for index in range(len(terms))],
            "size": terms.lengths,
            "log_prior": compute_log_priors(state, models, restricted),
        }
    )
    with WorkerPool(state.threads) as worker_pool:
        compare = (
            _compare_gaussian_evidence if post.family.is_gaussian else _compare_family_evidence
        )
        by_method = compare(restricted.spec, restricted_models, draw_count, random, worker_pool)
    table = table.assign(**by_method)
    table["error"] = table["laplace"] - table[_list_methods(table)[1]]
    pip = {
        method: np.bincount(terms.values, values.to_numpy()[terms.row_indices], len(post.pip))
        for method, values in _compute_probabilities(table).items()
    }
    return Audit(table, pd.DataFrame(pip, post.pip.index))


def _sample_each_model(
    run_sampler: Callable[[list[int], np.random.Generator], float],
    models: list[list[int]],
    random: np.random.Generator,
    worker_pool: WorkerPool,
) -> list[float]:
    """Each model has its own generator, so that the results do not depend on the threads."""
    tasks = list(zip(models, random.spawn(len(models)), strict=True))
    return list(worker_pool.map(lambda task: run_sampler(*task), tasks, None))


def _compare_gaussian_evidence(
    spec: ProblemSpec,
    models: list[list[int]],
    draw_count: int,
    random: np.random.Generator,
    worker_pool: WorkerPool,
) -> dict[str, list[float]]:
    assert isinstance(spec.prior, HasStudentSlab)
    specs = {
        evidence: replace(spec, prior=replace(spec.prior, evidence=evidence))
        for evidence in ("laplace", "exact")
    }
    by_method = {
        evidence: [
            item.core_prior.compute_log_bayes_factor(spec.design.core, model) for model in models
        ]
        for evidence, item in specs.items()
    }

    def run_bridge_sampler(model: list[int], model_random: np.random.Generator) -> float:
        return estimate_log_bayes_factor(
            specs["exact"], model, draw_count, model_random, worker_pool.cancellation_token
        )

    return by_method | {
        "bridge": _sample_each_model(run_bridge_sampler, models, random, worker_pool)
    }


def _compare_family_evidence(
    spec: ProblemSpec,
    models: list[list[int]],
    draw_count: int,
    random: np.random.Generator,
    worker_pool: WorkerPool,
) -> dict[str, list[float]]:
    prior = spec.prior
    assert isinstance(prior, FamilyPrior)
    evaluator = prior.evidence.create_evaluator()
    null_evidence = estimate_log_evidence(prior, [], draw_count, random)

    def run_importance_sampler(model: list[int], model_random: np.random.Generator) -> float:
        if not model:
            return 0
        return estimate_log_evidence(prior, model, draw_count, model_random) - null_evidence

    return {
        "laplace": [
            evaluator.compute_log_bayes_factor(model) + prior.log_bayes_factor_offset
            for model in models
        ],
        "importance": _sample_each_model(run_importance_sampler, models, random, worker_pool),
    }


def _list_methods(models: pd.DataFrame) -> list[str]:
    return [method for method in _METHODS if method in models]


def _compute_probabilities(models: pd.DataFrame) -> pd.DataFrame:
    """Normalized over the audited models, by each method."""
    log_posteriors = models[_list_methods(models)].add(models["log_prior"], axis=0)
    weights = (log_posteriors - log_posteriors.max()).apply(np.exp)
    return weights / weights.sum()


def _mark_top_ten(probabilities: pd.DataFrame) -> pd.DataFrame:
    return probabilities.rank(ascending=False, method="first") <= 10


def _select_models(
    post: Posterior, top_model_count: int, max_count_per_size: int, random: np.random.Generator
) -> RaggedArray:
    top_models = post.state.top_models.truncate(top_model_count).columns
    sampled_models = post.parameters.model_sample.models
    selected = dict.fromkeys(tuple(top_models[index]) for index in range(len(top_models)))
    count_by_size: Counter[int] = Counter()
    for index in random.permutation(len(sampled_models)).tolist():
        model = tuple(sorted(sampled_models[index]))
        if model not in selected and count_by_size[len(model)] < max_count_per_size:
            selected[model] = None
            count_by_size[len(model)] += 1
    return RaggedArray.from_lists(selected)
