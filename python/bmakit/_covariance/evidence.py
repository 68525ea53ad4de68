"""Evaluates a fixed set of models at any position of the covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, RaggedArray, invert_indices
from bmakit._covariance.error_model import Whitener
from bmakit._model.problem import ProblemSpec
from bmakit._model.space import ModelSpace

# Beyond this, the logit of a parameter exceeds 30, and its posterior mass is negligible.
MAX_POSITION = 6.8


def compute_log_sum(values: FloatArray, axis: int | None = None) -> FloatArray:
    """As SciPy's logsumexp, whose overhead is larger than one evaluation here."""
    shift = np.maximum(np.max(values, axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - shift).sum(axis)) + shift.squeeze(axis)


def hash_models(models: RaggedArray) -> IndexArray:
    """The result does not depend on the order of a model's columns."""
    keys = np.random.default_rng(0).integers(2**63, size=int(models.values.max(initial=0)) + 1)
    sums = np.cumsum(keys[models.values], dtype=np.uint64)
    return np.diff(np.concatenate([np.zeros(1, np.uint64), sums])[np.r_[0, models.end_offsets]])


@dataclass(frozen=True)
class ModelMixture:
    """The posterior of (model, position) is about exp(log_factors) · evidence · prior(position)."""

    models: RaggedArray
    log_factors: FloatArray

    @classmethod
    def concatenate(cls, mixtures: Sequence[ModelMixture]) -> ModelMixture:
        return cls(
            RaggedArray.concatenate([mixture.models for mixture in mixtures]),
            np.concatenate([mixture.log_factors for mixture in mixtures]),
        )

    def take(self, indices: IndexArray) -> ModelMixture:
        return ModelMixture(self.models.take(indices), self.log_factors[indices])

    def shift(self, log_factor: float | FloatArray) -> ModelMixture:
        return replace(self, log_factors=self.log_factors + log_factor)


@dataclass(frozen=True)
class Evaluation:
    """The moments are the mixture's, for its columns, in the fit's working units."""

    log_evidence: FloatArray  # by model
    mean: FloatArray
    variance: FloatArray
    shrinkage: float


class MixtureEvaluator:
    def __init__(
        self,
        whitener: Whitener,
        spec: ProblemSpec,
        mixture: ModelMixture,
        cancellation_token: _core.CancellationToken,
    ) -> None:
        self.mixture, self.structure = mixture, whitener.structure
        self._whitener, self._spec, self._token = whitener, spec, cancellation_token
        self.columns: IndexArray = np.arange(spec.design.column_count)
        self.relabeled_models = mixture.models
        if whitener.shares_designs:
            self._model_space = whitener.uniform_model_space
        else:
            self.columns = np.union1d(mixture.models.values, [0])
            labels = invert_indices(self.columns, spec.design.column_count)
            self.relabeled_models = mixture.models.relabel(labels)
            self._model_space = ModelSpace.create_uniform(spec.design.names[self.columns])
        self._core_models = self.relabeled_models.core
        self._cache: dict[bytes, Evaluation] = {}

    def evaluate(self, position: FloatArray) -> Evaluation:
        key = (position + 0.0).tobytes()
        if key not in self._cache:
            self._cache[key] = self._evaluate(position)
        return self._cache[key]

    def build_problem(self, position: FloatArray) -> tuple[_core.Problem, _core.Prior, float]:
        """Return the problem in `columns`, its prior, and the norm of its response."""
        whitener, spec, data = self._whitener, self._spec, self._whitener.whiten(position)
        assert data is not None
        design, prior = (
            whitener.build_design(data, self.columns),
            whitener.adapt_prior(spec.prior, data),
        )
        # A g prior does not depend on the data, and shares its table of evidence between positions.
        is_shared = prior is spec.prior and not prior.has_slab
        core_prior = (
            spec.core_prior if is_shared else prior.build_core_prior(design, spec.candidate_count)
        )
        problem = _core.Problem(design.core, core_prior, self._model_space.core, self._token)
        return problem, core_prior, data.response_scale

    def _evaluate(self, position: FloatArray) -> Evaluation:
        whitener, column_count = self._whitener, len(self.columns)
        data = whitener.whiten(position) if np.abs(position).max() < MAX_POSITION else None
        if data is None:
            zeros = np.zeros(column_count)
            return Evaluation(np.full(len(self.mixture.models), -np.inf), zeros, zeros, 0)
        problem, _, scale = self.build_problem(position)
        evaluated = _core.EvaluatedModels(problem, self._core_models, self.mixture.log_factors)
        moments = evaluated.moments
        return Evaluation(
            evaluated.log_bayes_factors
            + whitener.compute_log_null_evidence(self._spec.prior, data),
            moments.mean[:column_count] * scale,
            moments.variance[:column_count] * scale**2,
            moments.shrinkage,
        )

    def compute_log_joint(self, position: FloatArray) -> FloatArray:
        """The log density of each model and this position, up to one constant."""
        log_prior = self.structure.compute_log_prior(position)
        return self.evaluate(position).log_evidence + self.mixture.log_factors + log_prior

    def compute_log_density(self, position: FloatArray) -> float:
        return float(compute_log_sum(self.compute_log_joint(position)))
