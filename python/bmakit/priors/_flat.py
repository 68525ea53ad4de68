"""Evidence that ignores the response, with which a search explores the model prior."""

from dataclasses import dataclass

from bmakit import _core
from bmakit._data.design import Design
from bmakit.priors._base import Prior


@dataclass(frozen=True)
class FlatEvidence(Prior):
    is_singular_allowed: bool

    @property
    def allows_singular_models(self) -> bool:
        return self.is_singular_allowed

    @property
    def nanoseconds_per_model(self) -> float:
        return 3

    def build_core_prior(self, design: Design, candidate_count: int) -> _core.Prior:
        return _core.FlatEvidence(self.allows_singular_models)
