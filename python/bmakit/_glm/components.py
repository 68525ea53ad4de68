"""The posterior of each of a list of models, as a mixture of normal distributions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, RaggedArray, make_slices
from bmakit._execution.worker_pool import WorkerPool
from bmakit._glm.family_prior import FamilyPrior

_MAX_COMPONENT_COUNT = 5  # of one model
_MODELS_PER_TASK = 512
_BLOCK_VALUE_COUNT = 1 << 20


@dataclass(frozen=True, eq=False)
class NormalComponents:
    """In working units, over the intercept, the coefficients and the log precision."""

    models: RaggedArray
    has_intercept: bool
    has_precision: bool
    model_indices: IndexArray  # by component, in ascending order
    weights: FloatArray  # given the model
    means: FloatArray  # concatenated
    factors: FloatArray  # lower Cholesky factors of the covariances, packed by rows

    def get_coefficient_slice(self, size: int) -> slice:
        return slice(int(self.has_intercept), self.has_intercept + size)

    def iterate_by_size(self) -> Iterator[tuple[IndexArray, IndexArray, FloatArray, FloatArray]]:
        """Yield blocks of equal model size: component indices, columns, means and factors."""
        sizes = self.models.lengths[self.model_indices].astype(np.int64)
        counts = sizes + self.has_intercept + self.has_precision
        mean_ends, factor_ends = np.cumsum(counts), np.cumsum(counts * (counts + 1) // 2)
        for size in np.unique(sizes).tolist():
            count = size + self.has_intercept + self.has_precision
            rows, columns = np.tril_indices(count)
            matching = np.flatnonzero(sizes == size)
            for block in make_slices(len(matching), 1 + _BLOCK_VALUE_COUNT // (count + 1) ** 2):
                indices = matching[block]
                factors = np.zeros((len(indices), count, count))
                factors[:, rows, columns] = self.factors[
                    factor_ends[indices, None] + np.arange(-len(rows), 0)
                ]
                models = self.models.take(self.model_indices[indices])
                means = self.means[mean_ends[indices, None] + np.arange(-count, 0)]
                yield indices, models.values.reshape(len(indices), size), means, factors


def compute_components(
    prior: FamilyPrior, models: RaggedArray, threads: int | None
) -> NormalComponents:
    """`models` index the columns of `prior.likelihood`. One with zero evidence has no component."""
    evidence, blocks = prior.evidence, make_slices(len(models), _MODELS_PER_TASK)
    all_indices = np.arange(len(models))
    with WorkerPool(threads) as worker_pool:

        def compute_block(block: slice) -> _core.ModelPosteriors:
            return _core.ModelPosteriors(
                evidence,
                models.take(all_indices[block]).core,
                _MAX_COMPONENT_COUNT,
                worker_pool.cancellation_token,
            )

        parts = list(worker_pool.map(compute_block, blocks, None))
    return NormalComponents(
        models,
        prior.family.has_intercept,
        prior.family.has_precision,
        np.concatenate(
            [part.model_indices + block.start for part, block in zip(parts, blocks, strict=True)]
        ),
        *(
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("weights", "means", "factors")
        ),
    )
