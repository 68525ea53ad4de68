"""The two searches that a finished fit can need: for a model sample, and for its implied prior."""

from dataclasses import replace

import numpy as np

from bmakit._execution.worker_pool import WorkerPool
from bmakit._model.implied_prior import ImpliedPrior
from bmakit._model.problem import ProblemSpec
from bmakit.priors._flat import FlatEvidence
from bmakit.search._adaptive import Adaptive
from bmakit.search._context import SearchContext
from bmakit.search._enumerate import Enumerate, choose_default_tolerance, should_enumerate
from bmakit.search._enumerator import Enumerator
from bmakit.search._model_sample import WeightedModelSample

# An enumeration is deterministic, so what follows from it must be too.
_SEED = 0


def draw_model_sample(spec: ProblemSpec, threads: int | None) -> WeightedModelSample:
    with WorkerPool(threads) as worker_pool:
        context = SearchContext(spec, worker_pool, _SEED)
        if should_enumerate(spec.prior, spec.model_space):
            tolerance = choose_default_tolerance(spec.prior, spec.model_space)
            sample = Enumerator(context, 1, tolerance, _SEED).run().model_sample
            assert sample is not None
            return sample
        return WeightedModelSample.from_traces(Adaptive(0.002, keep=1).run(context).traces)


def search_implied_prior(spec: ProblemSpec, threads: int | None) -> ImpliedPrior:
    """With every Bayes factor equal to 1, the posterior of a search is the model prior."""
    model_space, prior = spec.model_space, FlatEvidence(spec.prior.allows_singular_models)
    search = (
        Enumerate(keep=1)
        if should_enumerate(prior, model_space)
        else Adaptive(0.01, max(500_000, 100 * model_space.free_term_count), keep=1)
    )
    # A copy of the design, so that its cache of Gram rows is freed afterwards.
    flat_spec = ProblemSpec(replace(spec.design), prior, model_space, spec.candidate_count)
    with WorkerPool(threads) as worker_pool:
        result = search.run(SearchContext(flat_spec, worker_pool, _SEED))
    return ImpliedPrior(
        np.minimum(result.moments.inclusion[model_space.terms.members.first_values], 1),
        result.size_distribution[: model_space.max_free_size + 1],
    )
