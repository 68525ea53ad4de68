"""The posteriors of a covariance's parameters and of σ, which a few nodes cannot resolve."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.optimize import brentq
lazy from scipy.special import poch

from bmakit import _core
from bmakit._arrays import FloatArray
from bmakit._covariance.error_model import Whitener
from bmakit._covariance.evidence import MixtureEvaluator, compute_log_sum
from bmakit._covariance.lattice import refine_lattice
from bmakit._covariance.state import CovarianceState
from bmakit._model.problem import ProblemSpec
from bmakit._posterior.distribution import compute_tail_probabilities
from bmakit._posterior.sigma import Sigma
from bmakit.search._model_sample import WeightedModelSample


def summarize_parameters(covariance: CovarianceState, level: float) -> pd.DataFrame:
    tails, lattice = compute_tail_probabilities(level), covariance.lattice
    assert lattice is not None
    structure = covariance.error_model.structure
    parameters = structure.compute_parameters(lattice.positions)
    mean = lattice.probabilities @ parameters
    sd = np.sqrt(lattice.probabilities @ (parameters - mean) ** 2)
    positions, probabilities, _ = refine_lattice(lattice, parameters[:, 0])
    bounds = []
    for values in structure.compute_parameters(positions).T:
        distinct, inverse = np.unique(values, return_inverse=True)
        masses = np.bincount(inverse, probabilities)
        bounds.append(np.interp(tails, np.cumsum(masses) - masses / 2, distinct))
    return pd.DataFrame(
        np.column_stack([mean, sd, bounds]),
        structure.parameter_names,
        ["mean", "sd", "lower", "upper"],
    )


def describe_covariance(covariance: CovarianceState | None) -> list[tuple[str, str]]:
    """Return the labelled lines of a printed fit."""
    if not (covariance and covariance.nodes):
        return []
    estimates = (
        f"{str(name).replace('_', ' ')} {row['mean']:.3f} "
        f"(95% interval {row['lower']:.3f} to {row['upper']:.3f})"
        for name, row in summarize_parameters(covariance, 0.95).iterrows()
    )
    return [("Covariance", covariance.error_model.label), ("Errors", "; ".join(estimates))]


def _compute_mean_factor(half_degrees: float) -> float:
    """The mean of σ, if σ² is inverse χ² with scale one."""
    return float(math.sqrt(half_degrees) * poch(half_degrees, -0.5))


def _match_degrees_of_freedom(relative_variance: float) -> float:
    def compute_excess(log_half: float) -> float:
        half = 1 + math.exp(log_half)
        return half / (half - 1) / _compute_mean_factor(half) ** 2 - 1 - relative_variance

    if relative_variance < 1e-4:
        return 0.5 / relative_variance + 2.25
    return 2 * (1 + math.exp(brentq(compute_excess, -25, 9)))


@dataclass(frozen=True)
class SigmaMixture:
    """Given the position, σ² is the scaled inverse χ² with σ's conditional mean and variance."""

    variance_scales: FloatArray
    weights: FloatArray
    degrees_of_freedom: float

    @classmethod
    def from_lattice(
        cls,
        covariance: CovarianceState,
        whitener: Whitener,
        spec: ProblemSpec,
        node_means: FloatArray,
    ) -> SigmaMixture:
        """The lattice has only some models, so it is calibrated to σ's means at the nodes."""
        lattice, mixture = covariance.lattice, covariance.mixture
        assert lattice is not None
        assert mixture is not None
        evaluator = MixtureEvaluator(whitener, spec, mixture, _core.CancellationToken())

        def compute_conditional(position: FloatArray) -> Sigma:
            log_joint = evaluator.compute_log_joint(position)
            probabilities = np.exp(log_joint - compute_log_sum(log_joint))
            sample = WeightedModelSample.from_probabilities(
                evaluator.relabeled_models, probabilities
            )
            problem, _, response_scale = evaluator.build_problem(position)
            core = _core.StudentMixture(problem, sample.core, 0)
            scales = core.variance_scales * (response_scale * spec.design.response_norm) ** 2
            return Sigma(scales, core.weights, core.degrees_of_freedom)

        conditionals = [compute_conditional(position) for position in lattice.positions]
        means, sds = np.array([(sigma.mean, sigma.sd) for sigma in conditionals]).T
        own_means = np.array([compute_conditional(node.position).mean for node in covariance.nodes])
        calibration = covariance.probabilities @ (node_means / own_means)
        relative_variance = min(
            float(lattice.probabilities @ np.minimum(sds / means, 1e3) ** 2), 1e6
        )
        degrees_of_freedom = _match_degrees_of_freedom(relative_variance)
        _, weights, log_means = refine_lattice(lattice, np.log(means * calibration))
        # Rounding merges components that are far closer together than they are wide.
        resolution = 0.05 / math.sqrt(degrees_of_freedom)
        log_means = np.round(log_means / resolution) * resolution
        scales = (np.exp(log_means) / _compute_mean_factor(degrees_of_freedom / 2)) ** 2
        return cls(scales, weights, degrees_of_freedom)

    def sample(self, count: int, random: np.random.Generator) -> FloatArray:
        scales = random.choice(self.variance_scales, count, p=self.weights)
        return np.sqrt(
            scales * self.degrees_of_freedom / random.chisquare(self.degrees_of_freedom, count)
        )
