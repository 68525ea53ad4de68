"""The interface of searches."""

from abc import ABC, abstractmethod
from typing import ClassVar

from bmakit._errors import require_count
from bmakit._model.space import ModelSpace
from bmakit.priors import Prior
from bmakit.search._context import SearchContext
from bmakit.search._results import SearchResult

MAX_CHAIN_COUNT = 64
MAX_LISTED_MODELS = 2**20


class Search(ABC):
    """A method of exploring the model space."""

    # Whether it needs coefficients that are independent given one scalar.
    requires_slab: ClassVar[bool] = False
    # The settings that may change when a run resumes from its checkpoint.
    extendable_settings: ClassVar[tuple[str, ...]] = ()
    # Whether it can use a checkpoint and an executor.
    is_resumable: ClassVar[bool] = True

    def validate(self, prior: Prior, model_space: ModelSpace) -> None:  # noqa: B027
        """Raise InputError for an unsupported job, before any work on it."""

    @abstractmethod
    def run(self, context: SearchContext) -> SearchResult: ...

    def create_pilot(self, term_count: int) -> Search:
        """Return a cheaper search of the same kind, with which to tune a prior."""
        return self

    def _normalize_count(self, name: str, minimum: int, maximum: float = 1e15) -> None:
        object.__setattr__(self, name, require_count(name, getattr(self, name), minimum, maximum))
