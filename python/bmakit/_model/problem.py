"""Everything that defines a posterior, in a form that can be sent to a worker."""

import threading
import uuid
from dataclasses import dataclass, field
from functools import cached_property

from bmakit import _core
from bmakit._arrays import PickleFieldsMixin, RaggedArray
from bmakit._data.design import Design
from bmakit._errors import InputError
from bmakit._execution.interrupts import call_interruptibly
from bmakit._model.space import ModelSpace
from bmakit.priors import Prior


@dataclass(frozen=True, eq=False)
class ProblemSpec(PickleFieldsMixin):
    design: Design
    prior: Prior
    model_space: ModelSpace
    candidate_count: int  # the K of a g prior

    @cached_property
    def core_prior(self) -> _core.Prior:
        return self.prior.build_core_prior(self.design, self.candidate_count)

    def evaluate_model(self, model: list[int]) -> _core.EvaluatedModels:
        """Compute the evidence and the moments of one model."""
        problem = self.create_problem(_core.CancellationToken())
        models = RaggedArray.from_lists([model]).core
        return call_interruptibly(
            lambda: _core.EvaluatedModels(problem, models, [0.0]), len(model) ** 3
        )

    def create_problem(self, cancellation_token: _core.CancellationToken) -> _core.Problem:
        return _core.Problem(
            self.design.core, self.core_prior, self.model_space.core, cancellation_token
        )


_worker_cache = threading.local()


@dataclass(frozen=True, eq=False)
class RemoteProblem:
    """A spec for a worker, which caches the last problem that it built for the following tasks."""

    spec: ProblemSpec
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    build: str = _core.__name__

    def get_problem(self) -> _core.Problem:
        if self.build != _core.__name__:
            raise InputError(
                f"A worker runs {_core.__name__}, but the caller runs {self.build}. Install the "
                "same build on all machines, and set BMAKIT_BUILD to it."
            )
        if getattr(_worker_cache, "key", None) != self.key:
            _worker_cache.problem = self.spec.create_problem(_core.CancellationToken())
            _worker_cache.key = self.key
        return _worker_cache.problem
