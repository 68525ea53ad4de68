"""A weighted sample of models that represents the whole posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmakit import _core
from bmakit._arrays import BoolArray, FloatArray, IndexArray, RaggedArray

MAX_MODEL_SAMPLE_SIZE = 1 << 15


@dataclass(frozen=True, eq=False)
class Trace:
    """One chain's models and their log posteriors, every `interval` proposals."""

    models: RaggedArray
    hashes: IndexArray
    log_posteriors: FloatArray
    interval: int


@dataclass(frozen=True, eq=False)
class WeightedModelSample:
    models: RaggedArray
    weights: FloatArray
    weight_se: FloatArray  # weight * sqrt(1 - sampling probability), the Horvitz-Thompson term
    replicate_groups: IndexArray  # the groups are mutually independent

    @classmethod
    def from_sampling_probabilities(
        cls,
        models: RaggedArray,
        weights: FloatArray,
        sampling_probabilities: FloatArray,
        replicate_groups: IndexArray | None = None,
    ) -> WeightedModelSample:
        """`weights` are already divided by the sampling probabilities. Zero weights are dropped."""
        selected = np.flatnonzero(weights > 0)
        if replicate_groups is None:
            replicate_groups = np.random.default_rng(0).integers(
                _core.REPLICATE_GROUP_COUNT, size=len(weights)
            )
        weight_se = weights * np.sqrt(1 - sampling_probabilities)
        return cls(
            models.take(selected),
            weights[selected],
            weight_se[selected],
            replicate_groups[selected],
        )

    @classmethod
    def from_probabilities(
        cls, models: RaggedArray, probabilities: FloatArray
    ) -> WeightedModelSample:
        """For an exhaustive list of models."""
        return cls.from_sampling_probabilities(models, probabilities, np.ones(len(models)))

    @classmethod
    def from_traces(cls, traces: Sequence[Trace]) -> WeightedModelSample:
        """Replicate groups are segments of the chains; repeats within one are merged."""
        hashes = np.concatenate([trace.hashes for trace in traces])
        groups = np.arange(len(hashes)) * _core.REPLICATE_GROUP_COUNT // len(hashes)
        _, first_indices, counts = np.unique(
            hashes + groups.astype(hashes.dtype), return_index=True, return_counts=True
        )
        models = RaggedArray.concatenate([trace.models for trace in traces]).take(first_indices)
        return cls.from_sampling_probabilities(
            models, counts / len(hashes), np.zeros(len(models)), groups[first_indices]
        )

    @property
    def core(self) -> _core.ModelSample:
        return _core.ModelSample(
            self.models.core, self.weights, self.weight_se, self.replicate_groups
        )

    def normalize(self) -> WeightedModelSample:
        """Keep the exact weights, and scale the sampled ones to the remaining mass."""
        is_exact = self.weight_se == 0
        remaining, sampled = 1 - self.weights[is_exact].sum(), self.weights[~is_exact].sum()
        factors = np.ones(len(is_exact))
        if sampled > 0 and remaining > 1e-6:
            factors[~is_exact] = remaining / sampled
        factors /= factors @ self.weights
        return replace(self, weights=self.weights * factors, weight_se=self.weight_se * factors)

    def resample(self, count: int, random: np.random.Generator) -> WeightedModelSample:
        """Draw a priority sample (Duffield, Lund and Thorup 2007), whose weights stay unbiased."""
        if len(self.weights) <= count:
            return self
        priorities = self.weights / (1 - random.random(len(self.weights)))
        threshold = np.partition(priorities, -count - 1)[-count - 1]
        return self.apply_threshold(priorities > threshold, threshold)

    def apply_threshold(self, is_sampled: BoolArray, threshold: float) -> WeightedModelSample:
        """Reweight a subsample that had each model with probability min(weight / threshold, 1)."""
        weights = np.where(is_sampled, np.maximum(self.weights, threshold), 0)
        probabilities = 1 - (self.weight_se / self.weights) ** 2
        probabilities *= np.minimum(self.weights / threshold, 1)
        return self.from_sampling_probabilities(
            self.models, weights, probabilities, self.replicate_groups
        )

    def estimate_mean(self, values: FloatArray) -> tuple[float, float]:
        """Return the weighted mean and its standard error."""
        return _core.compute_weighted_mean(
            values, self.weights, self.weight_se, self.replicate_groups
        )
