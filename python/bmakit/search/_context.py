"""The input of a search."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bmakit import _core
from bmakit._arrays import BoolArray
from bmakit._data.collinearity import AliasedColumns
from bmakit._execution.checkpoint import CheckpointStore
from bmakit._execution.worker_pool import WorkerPool
from bmakit._model.problem import ProblemSpec


@dataclass(frozen=True)
class SearchContext:
    spec: ProblemSpec
    worker_pool: WorkerPool
    seed: int
    exchangeable_columns: AliasedColumns | None = None
    has_finite_variance: BoolArray | None = None  # by column
    checkpoint_store: CheckpointStore = field(default_factory=CheckpointStore)
    keeps_model_sample: bool = False  # whether the result becomes a posterior as it is

    @cached_property
    def problem(self) -> _core.Problem:
        return self.spec.create_problem(self.worker_pool.cancellation_token)

    def create_pilot_context(self, stream_index: int) -> SearchContext:
        """A pilot run has its own random stream, and no checkpoint."""
        seed = int(np.random.default_rng([self.seed, stream_index]).integers(2**63))
        return replace(
            self, seed=seed, checkpoint_store=CheckpointStore(), keeps_model_sample=False
        )
