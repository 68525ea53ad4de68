"""The steps of a fit that are specific to the non-Gaussian families."""

import math

import numpy as np

from bmakit import _core
from bmakit._data.design import Design, Standardization
from bmakit._data.table import EncodedData
from bmakit._errors import InputError, format_list
from bmakit._execution.worker_pool import WorkerPool
from bmakit._glm.family_prior import FamilyCapabilities, FamilyPrior
from bmakit._glm.likelihood import build_likelihood, read_outcomes
from bmakit._glm.surrogate import build_surrogate
from bmakit._model.problem import ProblemSpec
from bmakit._model.space import ModelSpace
from bmakit.families import Binomial
from bmakit.families._base import NonGaussianFamily
from bmakit.priors import Prior
from bmakit.search._results import SearchResult

# A diverged model is ignored if it could have had at most this posterior probability.
_MAX_DIVERGED_PROBABILITY = 1e-6


class FamilyFit:
    """Construction validates the response."""

    def __init__(self, table: EncodedData, family: NonGaussianFamily, prior: Prior) -> None:
        self._table, self._family, self._prior = table, family, prior
        self._outcomes = read_outcomes(table, family)
        self.capabilities = FamilyCapabilities(prior, family, table.row_count)

    @property
    def row_count(self) -> int:
        """With grouped rows expanded, so that grouping changes no default."""
        return max(round(self._outcomes.weights @ self._outcomes.trials), 3)

    def build_problem(
        self, model_space: ModelSpace, candidate_count: int, worker_pool: WorkerPool
    ) -> tuple[Design, Standardization, FamilyPrior]:
        likelihood, standardization = build_likelihood(
            self._table, self._family, self._outcomes, self._prior, worker_pool
        )
        design, prior = build_surrogate(
            self._table, likelihood, self._prior, model_space, candidate_count, worker_pool
        )
        required = model_space.terms.get_columns(model_space.constraints.minimal_model)
        spec = ProblemSpec(design, prior, model_space, candidate_count)
        if required and not self._prior.allows_singular_models:
            moments = spec.evaluate_model(required).moments
            self._require_negligible_divergence(spec, moments.diverged_model, -math.inf)
        return design, standardization, prior

    def collect_notes(self) -> list[str]:
        levels = self._table.schema.response_levels
        is_binary = isinstance(self._family, Binomial) and "trials" not in self._table.row_variables
        if not (is_binary and levels) or any(isinstance(level, str) for level in levels):
            return []  # the reader has a note on labels
        return [f"The event is {self._table.schema.response_name} = {levels[1]}."]

    def check_result(self, spec: ProblemSpec, result: SearchResult) -> list[str]:
        """Raise InputError if separation could matter. Return notes on the fit."""
        prior, moments = spec.prior, result.moments
        assert isinstance(prior, FamilyPrior)
        assert isinstance(moments, _core.PosteriorMoments)
        diverged = moments.diverged_model
        self._require_negligible_divergence(spec, diverged, result.log_normalizing_constant)
        best = _core.Linearization(
            prior.evidence, prior.evidence.create_evaluator(), result.top_models.columns[0]
        )
        notes = self._family.describe_lack_of_fit(prior.likelihood.outcomes, best)
        if diverged.log_weight_bound > -math.inf:
            notes.append(
                "Some models have no maximum-likelihood fit, because of separation. They are too "
                "improbable to matter, and have weight zero."
            )
        return notes

    def _require_negligible_divergence(
        self, spec: ProblemSpec, diverged: _core.DivergedModel, log_total: float
    ) -> None:
        if not diverged.log_weight_bound > log_total + math.log(_MAX_DIVERGED_PROBABILITY):
            return
        terms, prior = spec.model_space.terms, spec.prior
        assert isinstance(prior, FamilyPrior)
        separating_terms = np.unique(terms.term_of_column[diverged.columns]).tolist()
        for term in separating_terms.copy():
            others = [other for other in separating_terms if other != term]
            columns = terms.get_columns(np.array(others, int))
            if prior.evidence.create_evaluator().compute_log_bayes_factor(columns) == -math.inf:
                separating_terms = others
        raise InputError(
            f"prior={self._prior!r} needs each model's maximum-likelihood fit, but with "
            f"{format_list(terms.names[separating_terms])} there is none: some rows are predicted "
            f"perfectly (separation). Use the default prior, NonConjugateNormal(omega="
            f"{self._family.default_omega:g}), which has a finite answer, or drop a term."
        )
