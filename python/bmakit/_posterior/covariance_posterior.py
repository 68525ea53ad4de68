"""The parameter posterior of a fit with a covariance or controls: a mixture of Gaussian ones."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bmakit._arrays import FloatArray, IndexArray, RaggedArray
from bmakit._covariance.error_model import Whitener
from bmakit._covariance.evidence import hash_models
from bmakit._covariance.fixed_models import ModelIntegrator
from bmakit._covariance.state import CovarianceState, Node
from bmakit._data.prediction_data import PredictionData
from bmakit._posterior.covariance_nodes import NodePosterior, solve_mixture_quantiles
from bmakit._posterior.covariance_predictive import CovariancePredictive
from bmakit._posterior.covariance_summaries import SigmaMixture
from bmakit._posterior.distribution import Distribution
from bmakit._posterior.fit_state import FitState
from bmakit._posterior.parameter_posterior import Draws, Marginal, ParameterPosterior
from bmakit._posterior.sigma import Sigma
from bmakit.search._model_sample import MAX_MODEL_SAMPLE_SIZE, WeightedModelSample
from bmakit.search._results import TopModels


def _build_node_state(state: FitState, whitener: Whitener, node: Node) -> FitState:
    data = whitener.whiten(node.position)
    assert data is not None
    spec = whitener.build_problem(state.get_full_problem(), data)
    return replace(
        state,
        design=spec.design,
        prior=spec.prior,
        top_models=node.top_models,
        traces=(),
        model_sample=node.model_sample,
    )


class CovariancePosterior(ParameterPosterior):
    @property
    def covariance(self) -> CovarianceState:
        assert self.state.covariance is not None
        return self.state.covariance

    @cached_property
    def integrator(self) -> ModelIntegrator:
        return ModelIntegrator(self.covariance, self.state.get_full_problem())

    @cached_property
    def nodes(self) -> list[NodePosterior]:
        """With controls and no covariance, there is one."""
        state, error_model = self.state, self.covariance.error_model
        if not self.covariance.nodes:
            return [
                NodePosterior(error_model, np.zeros(0), 1, self.mean, None, partial(replace, state))
            ]
        to_user_units = state.standardization.coefficient_map
        return [
            NodePosterior(
                error_model,
                node.position,
                node.probability,
                to_user_units @ node.mean,
                node.inclusion,
                partial(_build_node_state, state, self.integrator.whitener, node),
            )
            for node in self.covariance.nodes
        ]

    def compute_intercept(self) -> float:
        return sum(node.probability * node.intercept for node in self.nodes)

    @cached_property
    def model_sample(self) -> WeightedModelSample:
        if self.state.model_sample or self.state.traces or not self.covariance.nodes:
            return super().model_sample
        samples = [node.model_sample for node in self.nodes]
        models = RaggedArray.concatenate([sample.models for sample in samples])
        factors = np.repeat(self.covariance.probabilities, [len(s.weights) for s in samples])
        weights, weight_se, groups = (
            np.concatenate([getattr(sample, name) for sample in samples])
            for name in ("weights", "weight_se", "replicate_groups")
        )
        _, first, inverse = np.unique(hash_models(models), return_index=True, return_inverse=True)
        weights = np.bincount(inverse, factors * weights)
        # The nodes share their random numbers, so a model's sampling errors do not average out.
        weight_se = np.minimum(np.bincount(inverse, factors * weight_se), weights)
        kept = np.flatnonzero(weights > 0)
        merged = WeightedModelSample(
            models.take(first[kept]), weights[kept], weight_se[kept], groups[first[kept]]
        )
        return merged.resample(MAX_MODEL_SAMPLE_SIZE, np.random.default_rng(0)).normalize()

    def build_saved_state(self) -> FitState:
        nodes = tuple(
            replace(
                node, top_models=node.top_models.truncate(1), model_sample=posterior.model_sample
            )
            for node, posterior in zip(self.covariance.nodes, self.nodes, strict=False)
        )
        return replace(
            super().build_saved_state(), covariance=replace(self.covariance, nodes=nodes)
        )

    def refine_top_models(self, top: TopModels) -> TopModels:
        if not self.covariance.nodes:
            return top
        models = RaggedArray.concatenate([top.columns, RaggedArray.from_lists([[]])])
        log_evidence = self.integrator.compute_log_evidence(models)
        probability = top.probability * np.exp(np.minimum(log_evidence[:-1] - top.log_bf, 700))
        log_bf = log_evidence[:-1] - log_evidence[-1]
        refined = TopModels(top.columns, log_bf, top.log_prior, np.minimum(probability, 1))
        return refined.take(np.argsort(-refined.log_posterior, kind="stable"))

    def _compute_node_masses(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        """The probability of each node and a nonzero coefficient, with a row for each node."""
        return np.array(
            [
                node.probability
                * node.parameters.compute_nonzero_probability(
                    columns, pip if node.inclusion is None else node.inclusion[columns]
                )
                for node in self.nodes
            ]
        )

    def compute_nonzero_probability(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        if not (self.state.standardization.term_basis or self.state.prior.can_shrink_to_zero):
            return pip
        return np.minimum(self._compute_node_masses(columns, pip).sum(axis=0), 1)

    def compute_marginals(
        self, function: Marginal, columns: IndexArray, points: FloatArray
    ) -> FloatArray:
        values = np.array(
            [node.parameters.compute_marginals(function, columns, points) for node in self.nodes]
        )
        if function is Marginal.QUANTILE:
            return solve_mixture_quantiles(
                partial(self.compute_marginals, Marginal.CDF, columns), points, values
            )
        masses = self._compute_node_masses(columns, np.ones(len(columns)))
        weights = (masses[:, :, None] + 1e-300) * ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.nansum(weights * values, axis=0) / weights.sum(axis=0)

    def compute_sd(self, columns: IndexArray, pip: FloatArray) -> FloatArray:
        """From the model samples. The result is NaN where no sampled model has the coefficient."""
        sds = np.array(
            [
                node.parameters.compute_sd(
                    columns, pip if node.inclusion is None else node.inclusion[columns]
                )
                for node in self.nodes
            ]
        )
        deviations = np.array([node.mean[columns] for node in self.nodes]) - self.mean[columns]
        probabilities = [node.probability for node in self.nodes]
        variance = probabilities @ (np.nan_to_num(sds**2, posinf=np.inf) + deviations**2)
        return np.where(np.isnan(sds).all(axis=0), np.nan, np.sqrt(variance))

    @cached_property
    def _sigma_mixture(self) -> SigmaMixture:
        means = np.array([node.parameters.compute_sigma().mean for node in self.nodes])
        spec = self.state.get_full_problem()
        return SigmaMixture.from_lattice(self.covariance, self.integrator.whitener, spec, means)

    def compute_sigma(self) -> Sigma:
        if not self.covariance.nodes:
            return self.nodes[0].parameters.compute_sigma()
        mixture = self._sigma_mixture
        return Sigma(mixture.variance_scales, mixture.weights, mixture.degrees_of_freedom)

    def sample_parameters(self, count: int, random: np.random.Generator) -> Draws:
        counts = random.multinomial(count, [node.probability for node in self.nodes]).tolist()
        parts = [
            node.parameters.sample_parameters(n, random)
            for node, n in zip(self.nodes, counts, strict=True)
            if n
        ]
        sigma = np.concatenate([np.asarray(part.sigma, float) for part in parts])
        if self.covariance.nodes:
            # At a few nodes σ would be clustered. Its smooth distribution replaces it, rank by rank.
            sigma[np.argsort(sigma)] = np.sort(self._sigma_mixture.sample(count, random))
        order = random.permutation(count)
        slopes = pd.concat([part.slopes for part in parts]).fillna(0).iloc[order]
        intercept = np.concatenate([part.intercept for part in parts])
        return Draws(slopes.reset_index(drop=True), intercept[order], sigma[order])

    def compute_predictive(self, rows: PredictionData, with_noise: bool = True) -> Distribution:
        return CovariancePredictive(self, self.nodes, rows, with_noise)
