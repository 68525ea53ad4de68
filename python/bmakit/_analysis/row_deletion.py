"""Estimates the inclusion probabilities without each row, by reweighting a sample of models.

Each model's weight changes by its least-squares evidence without the row, which has a closed form.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, make_slices
from bmakit._covariance.preparation import build_structure, collect_variables
from bmakit._glm.family_prior import FamilyPrior
from bmakit._posterior.fitted_rows import FittedRows
from bmakit._posterior.posterior import Posterior

_OPERATION_COUNT = 3e9
_MODEL_COUNT_RANGE = (256, 8192)
_BLOCK_VALUE_COUNT = 1 << 20
# Beyond any of these, the posterior without the row can lie on models that the sample lacks.
_MIN_EFFECTIVE_FRACTION = 0.7
_MAX_COEFFICIENT_DIVERGENCE = 2
_MAX_LOG_VARIANCE_RATIO = 0.15


@dataclass(frozen=True)
class WorkingModel:
    """P is the errors' precision matrix with the flat-prior columns integrated out."""

    values: FloatArray  # [X y]
    scores: FloatArray  # P [X y]
    diagonal: FloatArray  # of P
    degrees_of_freedom: float  # infinite if the scale of the errors is known


@dataclass(frozen=True)
class DeletionEstimates:
    changes: FloatArray  # by row and term
    instability: FloatArray  # by row; above 1, its estimates are unreliable


def _linearize_family(post: Posterior, values: FloatArray) -> WorkingModel:
    """Weighted least squares on the best model's working response approximates each model."""
    restricted = post.state.restrict_to_models(post.state.top_models.truncate(1).columns)
    prior = restricted.spec.prior
    assert isinstance(prior, FamilyPrior)
    evidence = prior.evidence
    fit = _core.Linearization(evidence, evidence.create_evaluator(), restricted.models[0])
    predictors, scores, weights = map(
        prior.likelihood.restore_row_order, (fit.predictors, fit.scores, fit.weights)
    )
    weights = np.maximum(weights, 1e-12 * weights.max())
    values = np.column_stack([values, predictors + scores / weights])
    values -= weights @ values / weights.sum()
    diagonal = weights * np.maximum(1 - weights / weights.sum(), 1e-9)
    return WorkingModel(values, weights[:, None] * values, diagonal, np.inf)


def _build_working_model(post: Posterior, rows: FittedRows, columns: IndexArray) -> WorkingModel:
    if not post.family.is_gaussian:
        return _linearize_family(post, rows.table.values[:, columns])
    table, weights, covariance = rows.table, rows.weights, post.state.covariance
    values = np.column_stack([table.values[:, columns], table.response]).astype(float)
    values, flat_rank = rows.project_out_flat_columns(values)
    if covariance:
        variables, error_model = collect_variables(table), covariance.error_model
        nodes = covariance.nodes
        position = nodes[covariance.probabilities.argmax()].position if nodes else np.zeros(0)
        structure, operators, strata, _ = build_structure(variables, weights)
        multipliers = structure.compute_whitening(position).coefficients[:, strata]
        parts = [sparse.diags_array(m) @ o for m, o in zip(multipliers, operators, strict=True)]
        whitening = sum(parts[1:], parts[0])
        precision = whitening.T @ whitening
        nuisance = (precision @ error_model.nuisance.encode(variables, len(values))).tocsr()
        factor = error_model.solve_nuisance(position).factor
        scores = precision @ values - nuisance @ factor.solve(nuisance.T @ values)
        diagonal = precision.diagonal() - factor.compute_quadratic_forms(nuisance)
    else:
        effects = post.state.standardization.fixed_effects
        leverage: FloatArray = np.full(len(weights), 1 / weights.sum())
        if effects and table.fixed_effect_labels is not None:
            leverage = effects.compute_leverage(effects.encode_labels(table.fixed_effect_labels))
        scores, diagonal = weights[:, None] * values, weights * (1 - weights * leverage)
    # A row with a fixed effect of its own carries no information.
    diagonal = np.where(diagonal > 1e-9 * weights, diagonal, np.inf)
    return WorkingModel(values, scores, diagonal, table.row_count - flat_rank)


class _ModelDeletions:
    """The effect of deleting each row on the fits of single models."""

    def __init__(self, working: WorkingModel, shrinkage: float | None) -> None:
        products = working.values.T @ working.scores
        norms = np.sqrt(np.maximum(products.diagonal(), 1e-300))
        self._products = products / np.outer(norms, norms)
        self._scores = np.ascontiguousarray(
            (working.scores / norms / np.sqrt(working.diagonal)[:, None]).T
        )
        self._shrinkage, self._degrees = shrinkage, working.degrees_of_freedom
        self._total = products[-1, -1]
        # A ridge with the information of one row stands in for a prior that has no g.
        self._ridge = 1 / len(working.diagonal) if shrinkage is None else 1e-10

    def evaluate(self, models: IndexArray, rows: slice) -> FloatArray:
        """For models of one size, return three arrays by model and row.

        They are the change in log evidence, twice the divergence between the coefficients'
        posteriors, and the log ratio of the error variances.
        """
        grams = self._products[models[:, :, None], models[:, None, :]]
        inverses = np.linalg.inv(np.linalg.cholesky(grams + self._ridge * np.eye(models.shape[1])))
        loadings = np.matvec(inverses, self._products[models, -1])
        basis, response = inverses @ self._scores[:, rows][models], self._scores[-1, rows]
        complement = np.maximum(1 - np.einsum("mkr,mkr->mr", basis, basis), 1e-9)
        rss = np.maximum(1 - np.sum(loadings**2, axis=1, keepdims=True), 1e-15)
        decrease = (response - np.vecmat(loadings, basis)) ** 2 / complement
        if np.isinf(self._degrees):
            squares = decrease * self._total
            # A large residual also changes any dispersion, which the working model holds fixed.
            log_variance_ratio = squares / len(self._scores[-1])
            log_ratio = (self._shrinkage or 1) * squares / 2
        else:
            remaining, degrees = np.maximum(rss - decrease, 1e-15), self._degrees
            squares, log_variance_ratio = degrees * decrease / remaining, np.log(rss / remaining)
            s = 1 if self._shrinkage is None else self._shrinkage
            log_ratio = degrees / 2 * np.log(1 - s + s * rss)
            log_ratio = log_ratio - (degrees - 1) / 2 * np.log(
                (1 - s) * np.maximum(1 - response**2, 0) + s * remaining
            )
        if self._shrinkage is None:
            log_ratio -= np.log(complement) / 2
        divergence = (squares + 1) * (1 - complement) / complement
        return np.stack([log_ratio, divergence, log_variance_ratio])


def estimate_deletions(post: Posterior, rows: FittedRows, terms: IndexArray) -> DeletionEstimates:
    sample, row_count = post.parameters.model_sample, rows.table.row_count
    cost = row_count * (sample.weights @ sample.models.lengths + 5) ** 2
    model_count = int(np.clip(_OPERATION_COUNT / cost, *_MODEL_COUNT_RANGE))
    sample = sample.resample(model_count, np.random.default_rng(0))
    weights, lengths = sample.weights / sample.weights.sum(), sample.models.lengths
    columns, local_columns = np.unique(sample.models.values, return_inverse=True)
    deletions = _ModelDeletions(_build_working_model(post, rows, columns), post.shrinkage)
    first_columns = post.state.terms.members.first_values[terms]
    inclusion = sample.models.to_sparse(len(post.mean))[:, first_columns].toarray()
    by_size = [np.flatnonzero(lengths == size) for size in np.unique(lengths)]

    changes, instability = np.empty((row_count, len(terms))), np.empty(row_count)
    for block in make_slices(row_count, max(1, _BLOCK_VALUE_COUNT // len(weights))):
        statistics = np.empty((3, len(weights), len(instability[block])))
        for indices in by_size:
            size = lengths[indices[0]]
            step = 1 + _BLOCK_VALUE_COUNT // ((size + 1) * (size + statistics.shape[2]))
            for part in make_slices(len(indices), step):
                ends = sample.models.end_offsets[indices[part], None]
                models = local_columns[ends + np.arange(-size, 0)]
                statistics[:, indices[part]] = deletions.evaluate(models, block)
        log_ratios, divergences, log_variance_ratios = statistics
        ratios = np.exp(log_ratios - log_ratios.max(axis=0))
        ratios /= weights @ ratios
        changes[block] = (weights[:, None] * (ratios - 1)).T @ inclusion
        instability[block] = np.max(
            [
                (1 - 1 / (weights @ ratios**2)) / (1 - _MIN_EFFECTIVE_FRACTION),
                weights @ divergences / _MAX_COEFFICIENT_DIVERGENCE,
                weights @ log_variance_ratios / _MAX_LOG_VARIANCE_RATIO,
            ],
            axis=0,
        )
    return DeletionEstimates(changes, instability)
