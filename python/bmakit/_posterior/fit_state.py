"""What a fit retains of its data and its search. All other results are computed from it."""

from dataclasses import dataclass, replace

import numpy as np

from bmakit._arrays import IndexArray, Labels, PickleFieldsMixin, RaggedArray, invert_indices
from bmakit._covariance.state import CovarianceState
from bmakit._data.design import Design, Standardization
from bmakit._data.schema import Schema
from bmakit._data.terms import Terms
from bmakit._errors import InputError, format_list
from bmakit._glm.family_prior import FamilyPrior
from bmakit._model.problem import ProblemSpec
from bmakit._model.space import ModelSpace
from bmakit.families import Family, Gaussian
from bmakit.priors import Prior
from bmakit.search._model_sample import Trace, WeightedModelSample
from bmakit.search._results import SearchResult, TopModels


@dataclass(frozen=True)
class RestrictedProblem:
    """A problem with only the columns that some models use."""

    spec: ProblemSpec
    models: RaggedArray  # in the columns of `spec`
    used_columns: IndexArray  # the fit's index of each column of `spec`


@dataclass(frozen=True, eq=False)
class FitState(PickleFieldsMixin):
    design: Design
    stored_columns: IndexArray | None  # those in `design`, if the data were too large to copy
    standardization: Standardization
    schema: Schema
    prior: Prior
    candidate_count: int
    model_space: ModelSpace
    top_models: TopModels
    log_normalizing_constant: float
    traces: tuple[Trace, ...]
    model_sample: WeightedModelSample | None
    threads: int | None = None  # not saved
    covariance: CovarianceState | None = None  # with it, `design` is that of independent errors
    seed: int | None = None

    @classmethod
    def from_search_result(
        cls,
        spec: ProblemSpec,
        result: SearchResult,
        standardization: Standardization,
        schema: Schema,
        threads: int,
    ) -> FitState:
        design, stored_columns = spec.design, None
        if design.is_view:
            samples = [trace.models for trace in result.traces]
            samples += [result.model_sample.models] if result.model_sample else []
            stored_columns = np.arange(design.column_count)
            if samples:
                visited = RaggedArray.concatenate([result.top_models.columns, *samples])
                stored_columns = np.union1d(visited.values, [0])
            design = design.select_columns(stored_columns)
        elif not design.is_tall:
            design = replace(design)  # drops the core's cache of Gram rows
        return cls(
            design,
            stored_columns,
            standardization,
            schema,
            spec.prior.select_columns(
                np.arange(design.column_count) if stored_columns is None else stored_columns
            ),
            spec.candidate_count,
            spec.model_space,
            result.top_models,
            result.log_normalizing_constant,
            result.traces,
            result.model_sample,
            threads,
        )

    @property
    def family(self) -> Family:
        return self.prior.family if isinstance(self.prior, FamilyPrior) else Gaussian()

    @property
    def terms(self) -> Terms:
        return self.model_space.terms

    @property
    def columns(self) -> Labels:
        return self.terms.columns

    @property
    def lists_all_models(self) -> bool:
        model_count = 10 ** self.model_space.compute_log10_model_count()
        top = self.top_models
        return bool(top.probability.sum() > 1 - 1e-8 and len(top) >= model_count - 0.5)

    def get_full_problem(self) -> ProblemSpec:
        if self.design.column_count < len(self.columns):
            raise InputError(
                f"This result needs all {len(self.columns):,} columns, but the data were too "
                f"large to copy, and the fit stores {self.design.column_count:,}."
            )
        return ProblemSpec(self.design, self.prior, self.model_space, self.candidate_count)

    def restrict_to_models(self, models: RaggedArray) -> RestrictedProblem:
        used_columns = positions = np.union1d(models.values, [0])
        if self.stored_columns is not None:
            positions = invert_indices(self.stored_columns, len(self.columns))[used_columns]
        if (positions < 0).any():
            raise InputError(
                "The data were too large to copy, and the search never visited "
                f"{format_list(self.columns[used_columns[positions < 0]])}. Fit that model "
                "separately."
            )
        design = self.design.select_columns(positions)
        model_space = ModelSpace.create_uniform(design.names)
        return RestrictedProblem(
            ProblemSpec(
                design, self.prior.select_columns(positions), model_space, self.candidate_count
            ),
            models.relabel(invert_indices(used_columns, len(self.columns))),
            used_columns,
        )
