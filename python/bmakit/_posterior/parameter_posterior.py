"""The posterior of the parameters given the models. Each kind of likelihood implements it once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray, IndexArray, RaggedArray
from bmakit._data.design import Design
from bmakit._data.prediction_data import PredictionData
from bmakit._posterior.distribution import Distribution, score_rows
from bmakit._posterior.fit_state import FitState, RestrictedProblem
from bmakit._posterior.sigma import Sigma
from bmakit.search._follow_up import draw_model_sample
from bmakit.search._model_sample import WeightedModelSample
from bmakit.search._results import TopModels

_MAX_DENSE_COLUMNS = 2048


class Marginal(Enum):
    """Functions of a coefficient's distribution, conditional on its being nonzero."""

    CDF = auto()
    DENSITY = auto()
    QUANTILE = auto()


@dataclass(frozen=True, eq=False)
class Draws:
    """Independent draws from the posterior, one in each row."""

    slopes: pd.DataFrame
    """With more than 2,048 columns, only those that some draw includes."""
    intercept: FloatArray
    sigma: FloatArray | None
    """None unless the family is Gaussian."""
    family_parameter: FloatArray | None = None
    """The one in `Posterior.family_parameters`, if there is one."""


class ParameterPosterior(ABC):
    """Arguments and results are in the user's units. Construction does no work."""

    def __init__(self, state: FitState, mean: FloatArray, intercept: float) -> None:
        self.state, self.mean, self.intercept = state, mean, intercept

    @cached_property
    def model_sample(self) -> WeightedModelSample:
        """A short enumeration keeps no sample, and is repeated unless it listed every model."""
        state, top_models = self.state, self.state.top_models
        if state.model_sample:
            return state.model_sample
        if state.traces:
            return WeightedModelSample.from_traces(state.traces)
        if state.lists_all_models:
            return WeightedModelSample.from_probabilities(
                top_models.columns, top_models.probability
            ).normalize()
        return draw_model_sample(state.get_full_problem(), state.threads)

    @cached_property
    def restricted(self) -> RestrictedProblem:
        """The problem in the columns of `model_sample`."""
        return self.state.restrict_to_models(self.model_sample.models)

    def build_restricted_design(self) -> Design:
        """Return the columns of `restricted`, under the user's weights."""
        return self.restricted.spec.design

    def build_saved_state(self) -> FitState:
        """Return the state with all that a loaded fit cannot recompute quickly."""
        return replace(self.state, model_sample=None if self.state.traces else self.model_sample)

    def refine_top_models(self, top: TopModels) -> TopModels:
        """Return them with their exact Bayes factors, if the search's are not."""
        return top

    @abstractmethod
    def compute_marginals(
        self, function: Marginal, columns: IndexArray, points: FloatArray
    ) -> FloatArray:
        """`points` has a row for each column. The result is NaN where no sampled model has it."""

    def compute_nonzero_probability(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        """The probability that each coefficient is nonzero. `pip` is that of its term."""
        return pip

    @abstractmethod
    def sample_parameters(self, count: int, random: np.random.Generator) -> Draws: ...

    @abstractmethod
    def compute_predictive(self, rows: PredictionData, with_noise: bool = True) -> Distribution: ...

    def compute_link_predictive(self, rows: PredictionData) -> Distribution:
        """The distribution of the linear predictor."""
        return self.compute_predictive(rows, with_noise=False)

    def compute_mean(self, rows: PredictionData) -> FloatArray:
        return self.compute_predictive(rows).mean

    def encode_response(self, rows: PredictionData, response: FloatArray) -> FloatArray:
        """Return the response of new rows on the scale of their predictive distribution."""
        return response

    def score_rows(
        self, rows: PredictionData, response: FloatArray, level: float, names: Sequence[str]
    ) -> dict[str, FloatArray]:
        return score_rows(self.compute_predictive(rows), response, level, names)

    @abstractmethod
    def compute_sigma(self) -> Sigma: ...

    def tabulate_draws(self, models: RaggedArray, coefficients: FloatArray) -> pd.DataFrame:
        """`models` index the fit's columns, and `coefficients` align with `models.values`."""
        column_count = len(self.mean)
        is_dense = column_count <= _MAX_DENSE_COLUMNS
        shown = np.arange(column_count) if is_dense else np.unique(models.values)
        table = np.zeros((len(models), len(shown)))
        table[models.row_indices, np.searchsorted(shown, models.values)] = coefficients
        return pd.DataFrame(table, columns=self.state.columns[shown], copy=False)
