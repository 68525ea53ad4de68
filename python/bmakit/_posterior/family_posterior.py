"""The parameter posterior of a non-Gaussian fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray, IndexArray, RaggedArray
from bmakit._data.design import Design
from bmakit._data.finite_values import require_finite
from bmakit._data.prediction_data import PredictionData
from bmakit._errors import InputError
from bmakit._glm.family_prior import FamilyPrior
from bmakit._outcomes.new_rows import get_row_variable, read_new_outcomes
from bmakit._outcomes.parameter_mixture import ParameterMixture
from bmakit._outcomes.predictive import FamilyPredictive, NewRows
from bmakit._outcomes.scoring import score_outcomes, score_survival
from bmakit._posterior.distribution import Distribution, compute_tail_probabilities
from bmakit._posterior.parameter_posterior import Draws, Marginal, ParameterPosterior
from bmakit._posterior.resampling import PREDICTION_TOLERANCE, compute_resample_size
from bmakit._posterior.sigma import Sigma
from bmakit.families import Binomial
from bmakit.families._base import NonGaussianFamily
from bmakit.families._links import Identity
from bmakit.priors._base import RidgeSettings

# The model sample is thinned to bound the stored covariances, and the work of refitting.
_MAX_STORED_VALUE_COUNT = 1 << 22
_MAX_REFITTED_VALUE_COUNT = 1 << 29
_MIN_MODEL_COUNT = 256
_MAX_PREDICTION_MODEL_COUNT = 1024
_MIN_RESAMPLED_MODEL_COUNT = 128
# A coefficient's distribution is conditional on its inclusion, which can be improbable.
_COEFFICIENT_TOLERANCE = 2e-5


class FamilyPosterior(ParameterPosterior):
    @property
    def _prior(self) -> FamilyPrior:
        assert isinstance(self.state.prior, FamilyPrior)
        return self.state.prior

    @property
    def family(self) -> NonGaussianFamily:
        return self._prior.family

    @cached_property
    def _affordable_model_count(self) -> int:
        sample = self.model_sample
        size = sample.weights @ sample.models.lengths + 2
        count = min(
            _MAX_STORED_VALUE_COUNT / size, _MAX_REFITTED_VALUE_COUNT / self._prior.row_count
        )
        return min(max(int(count / size), _MIN_MODEL_COUNT), len(sample.weights))

    def _build_mixture(self, max_model_count: int, tolerance: float) -> ParameterMixture:
        required_count = compute_resample_size(self.model_sample.weights, tolerance)
        model_count = min(max(required_count, _MIN_RESAMPLED_MODEL_COUNT), max_model_count)
        sample = self.model_sample.resample(model_count, np.random.default_rng(0))
        return ParameterMixture(self.state, sample.normalize())

    @cached_property
    def mixture(self) -> ParameterMixture:
        return self._build_mixture(self._affordable_model_count, _COEFFICIENT_TOLERANCE)

    @cached_property
    def _prediction_mixture(self) -> ParameterMixture:
        mixture = self._build_mixture(
            min(self._affordable_model_count, _MAX_PREDICTION_MODEL_COUNT), PREDICTION_TOLERANCE
        )
        prior = self._prior
        settings = prior.base.build_family_settings(
            prior.likelihood.observation_count, prior.candidate_count
        )
        is_normal = isinstance(settings, RidgeSettings) and settings.inverse_df == 0
        if is_normal and self.family == Binomial("logit"):
            mixture.correct_logistic_covariances()
        return mixture

    def build_restricted_design(self) -> Design:
        spec = self.restricted.spec
        assert isinstance(spec.prior, FamilyPrior)
        return spec.prior.likelihood.build_unweighted_design(spec.design.names)

    # Parameters

    def compute_sd(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        """From the model sample. The result is NaN where no sampled model has the coefficient."""
        (sampled, marginals), variance = self.mixture.coefficients, np.full(len(self.mean), np.nan)
        is_sampled = sampled > 0
        probability, mean = sampled[is_sampled], self.mean[is_sampled]
        mean_if_nonzero, sd_if_nonzero = marginals.moments
        spread = sd_if_nonzero**2 + (mean_if_nonzero - mean) ** 2
        variance[is_sampled] = probability * spread + np.maximum(1 - probability, 0) * mean**2
        return np.sqrt(variance[columns])

    def compute_nonzero_probability(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        if not (self.state.standardization.term_basis or self._prior.can_shrink_to_zero):
            return pip
        sample, nonzero = self.mixture.sample, self.mixture.coefficients[0][columns]
        weights = sample.weights[sample.models.row_indices]
        included = np.bincount(sample.models.values, weights, len(self.mean))[columns]
        # An interaction can make an excluded parent's coefficient nonzero, and g = 0 any one zero.
        fraction = np.divide(nonzero, included, out=np.ones(len(pip)), where=included > 0)
        excess = nonzero - included
        return np.where(excess > 1e-12, np.minimum(pip + excess, 1), pip * np.minimum(fraction, 1))

    @np.errstate(over="ignore")
    def compute_marginals(
        self, function: Marginal, columns: IndexArray, points: FloatArray
    ) -> FloatArray:
        probabilities, marginals = self.mixture.coefficients
        is_sampled, values = probabilities[columns] > 0, np.full(points.shape, np.nan)
        if not (is_sampled.any() and points.size):
            return values
        indices = np.repeat(
            (np.cumsum(probabilities > 0) - 1)[columns[is_sampled]], points.shape[1]
        )
        evaluate = {
            Marginal.CDF: marginals.compute_cdf,
            Marginal.DENSITY: marginals.compute_log_density,
            Marginal.QUANTILE: marginals.compute_quantiles,
        }[function]
        values[is_sampled] = evaluate(indices, points[is_sampled].ravel()).reshape(
            -1, points.shape[1]
        )
        return np.exp(values) if function is Marginal.DENSITY else values

    def _convert_log_precision(self, values: FloatArray) -> FloatArray:
        return self.family.convert_log_precision(values, self.state.standardization.response_norm)

    def summarize_family_parameter(self, level: float) -> pd.DataFrame:
        if not self.family.has_precision:
            raise InputError(f"family={self.family!r} has no parameter besides the coefficients.")
        probabilities = np.r_[0.5, compute_tail_probabilities(level)]
        quantiles = self.mixture.log_precision.compute_quantiles(np.zeros(3, int), probabilities)
        median, *bounds = self._convert_log_precision(quantiles)
        return pd.DataFrame(
            [[median, *sorted(bounds)]], [self.family.parameter_name], ["median", "lower", "upper"]
        )

    def sample_parameters(self, count: int, random: np.random.Generator) -> Draws:
        draws = self.mixture.draw_parameters(count, random)
        coefficients, intercept, log_precision = self.mixture.convert_draws(draws)
        models = RaggedArray(coefficients.indices, coefficients.indptr[1:])
        return Draws(
            self.tabulate_draws(models, coefficients.data),
            intercept if self.family.has_intercept else np.zeros(count),
            None,
            self._convert_log_precision(log_precision) if self.family.has_precision else None,
        )

    def compute_sigma(self) -> Sigma:
        remedy = " Use family_parameters()." if self.family.has_precision else ""
        raise InputError(f"sigma is of Gaussian errors, but family={self.family!r}.{remedy}")

    # Prediction

    def _build_predictive(self, rows: PredictionData) -> FamilyPredictive:
        family, scaling, ones = self.family, self.state.standardization, np.ones(len(rows.values))
        require_finite(rows.values, self.state.columns)
        predictors = np.einsum("ij,j->i", rows.values, self.mean) + self.intercept
        predictors += get_row_variable(rows, "offset")
        if not family.has_intercept:
            predictors -= scaling.means @ self.mean
        weights = ones if family.has_frequency_weights or rows.weights is None else rows.weights
        trials = get_row_variable(rows, "trials")
        new_rows = NewRows(rows.values, predictors, trials, weights / scaling.response_norm**2)
        mixture = self._prediction_mixture
        return FamilyPredictive(
            mixture, mixture.weights, new_rows, family.link_function, None, self.state.threads
        )

    def compute_predictive(self, rows: PredictionData, with_noise: bool = True) -> Distribution:
        if with_noise and self.family.noise is None:
            raise InputError(
                f"family={self.family!r} has no distribution for the time of a new row. Use "
                "survival(), or pass noise=False for the relative hazard."
            )
        return replace(
            self._build_predictive(rows), noise=self.family.noise if with_noise else None
        )

    def compute_link_predictive(self, rows: PredictionData) -> Distribution:
        predictive = self._build_predictive(rows)
        new_rows = replace(predictive.rows, trials=np.ones(len(rows.values)))
        return replace(predictive, rows=new_rows, link=Identity())

    def compute_mean(self, rows: PredictionData) -> FloatArray:
        return self._build_predictive(rows).mean

    def encode_response(self, rows: PredictionData, response: FloatArray) -> FloatArray:
        return read_new_outcomes(self.state, rows, response).response

    def score_rows(
        self, rows: PredictionData, response: FloatArray, level: float, names: Sequence[str]
    ) -> dict[str, FloatArray]:
        outcomes = read_new_outcomes(self.state, rows, response)
        if self.family.noise is None:
            return score_survival(self.compute_mean(rows), outcomes, names)
        return score_outcomes(self.compute_predictive(rows), outcomes, level, names)
