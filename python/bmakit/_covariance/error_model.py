"""What a fit keeps of its rows, from which it can whiten the data at any covariance parameter."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmakit._arrays import FloatArray, IndexArray
from bmakit._covariance.cross_products import CrossProducts, SparseRows
from bmakit._covariance.nuisance import NuisanceDesign
from bmakit._covariance.sparse_factor import SparseFactor
from bmakit._covariance.structures import Structure
from bmakit._data.design import Design
from bmakit._model.problem import ProblemSpec
from bmakit._model.space import ModelSpace
from bmakit.priors import ConjugateRidge, Prior
from bmakit.priors._g import FullModelReference
from bmakit.priors._ridge import NonConjugatePrior

_MAX_CACHED_VALUE_COUNT = 1 << 23
# With no more columns, one design for each position is cheaper than one for each set of models.
_MAX_SHARED_COLUMN_COUNT = 64


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """[X y] is `origin`, plus the nuisance columns times `coefficients`, plus Z @ `loadings`.

    Z is a well-conditioned basis, so that its cross-products lose no precision.
    """

    label: str  # of the covariance; empty for independent errors
    structure: Structure
    nuisance: NuisanceDesign
    products: CrossProducts
    origin: FloatArray
    coefficients: FloatArray
    loadings: FloatArray
    working_loadings: FloatArray  # give the columns and the response of the fit's design
    # Each group's last row, under an autoregression: [X y] less `origin`, and its nuisance columns.
    last_rows: FloatArray | None
    last_nuisance_rows: SparseRows | None

    def solve_nuisance(self, position: FloatArray) -> NuisanceFit:
        """Raises RuntimeError or LinAlgError where rounding makes the equations singular."""
        whitening = self.structure.compute_whitening(position)
        gram, mixed, data = self.products.compute(whitening.coefficients)
        log_determinant = whitening.log_determinant
        if whitening.group_variance:
            # Henderson's equations: a random intercept is a column with a ridge penalty.
            columns = np.repeat(np.arange(gram.shape[1]), np.diff(gram.indptr))
            is_penalized = (gram.indices == columns) & self.nuisance.is_random[columns]
            gram.data[is_penalized] += 1 / whitening.group_variance
            log_determinant += is_penalized.sum() * math.log(whitening.group_variance)
        factor = SparseFactor(gram)
        if not (factor.pivots > 0).all():
            raise np.linalg.LinAlgError("The nuisance equations have a pivot that is not positive.")
        solution = factor.solve(mixed)
        log_determinant += np.log(factor.pivots).sum()
        return NuisanceFit(self, factor, solution, data - mixed.T @ solution, log_determinant)


@dataclass(frozen=True, eq=False)
class NuisanceFit:
    """The generalised least-squares fit of Z on the nuisance columns F."""

    error_model: ErrorModel
    factor: SparseFactor  # of F'R⁻¹F, the precision of their coefficients times σ²
    solution: FloatArray
    residual_products: FloatArray
    log_determinant: float  # of R, and of F'R⁻¹F for the flat-prior columns

    @cached_property
    def coefficients(self) -> FloatArray:
        """Of [X y] less `origin`."""
        return self.error_model.coefficients + self.solution @ self.error_model.loadings


@dataclass(frozen=True, eq=False)
class WhitenedData:
    r_factor: FloatArray  # of Z, whitened, after the nuisance columns
    log_determinant: float
    response_scale: float  # the norm of the whitened response, in the fit's working units
    shared_design: Design | None = None


class Whitener:
    """Builds the independent-error problem that a position of the covariance implies."""

    def __init__(self, error_model: ErrorModel, design: Design) -> None:
        self.error_model, self.structure, self._design = error_model, error_model.structure, design
        self._cache: dict[bytes, WhitenedData | None] = {}
        self.shares_designs = design.column_count <= _MAX_SHARED_COLUMN_COUNT

    @cached_property
    def uniform_model_space(self) -> ModelSpace:
        return ModelSpace.create_uniform(self._design.names)

    def whiten(self, position: FloatArray) -> WhitenedData | None:
        """None where the position is too extreme for double precision."""
        key, loadings = (position + 0.0).tobytes(), self.error_model.working_loadings
        if key not in self._cache:
            if len(self._cache) * len(loadings) ** 2 > _MAX_CACHED_VALUE_COUNT:
                del self._cache[next(iter(self._cache))]
            try:
                fit = self.error_model.solve_nuisance(position)
                r_factor = np.linalg.cholesky(fit.residual_products, upper=True)
            except RuntimeError, np.linalg.LinAlgError:
                self._cache[key] = None
            else:
                scale = float(np.linalg.norm(r_factor @ loadings[:, -1]))
                data = WhitenedData(r_factor, fit.log_determinant, scale)
                shared_design = self.build_design(data) if self.shares_designs else None
                self._cache[key] = replace(data, shared_design=shared_design)
        return self._cache[key]

    def build_design(self, data: WhitenedData, columns: IndexArray | None = None) -> Design:
        """The columns keep the fit's units, and the response is rescaled to norm one."""
        if data.shared_design:
            return data.shared_design  # `columns` must then be all of them
        base, loadings = self._design, self.error_model.working_loadings
        selected = slice(base.column_count) if columns is None else columns
        design = Design.from_columns(
            base.names if columns is None else base.names[columns],
            base.row_count,
            data.r_factor @ loadings[:, selected],
            data.r_factor @ loadings[:, -1] / data.response_scale,
            base.response_norm * data.response_scale,
        )
        if columns is not None:
            return design
        flags = ("stores_gram", "is_tall", "is_well_conditioned")
        return replace(design, **{flag: getattr(base, flag) for flag in flags})

    def adapt_prior(self, prior: Prior, data: WhitenedData) -> Prior:
        """Express a ridge prior, whose units are fixed before whitening, in the whitened units."""
        scale = data.response_scale
        match prior:
            case FullModelReference():
                return prior.prior.bind_design(self.build_design(data))
            case ConjugateRidge(standardize=True):
                return replace(prior, b0=prior.b0 / scale**2)
            case NonConjugatePrior(standardize=True):
                return replace(prior, omega=prior.omega / scale, b0=prior.b0 / scale**2)
        return prior

    def compute_log_null_evidence(self, prior: Prior, data: WhitenedData) -> float:
        """Up to a constant that does not depend on the position."""
        design = self._design
        degrees_of_freedom, prior_squares = design.row_count - 1.0, 0.0
        if isinstance(prior, ConjugateRidge | NonConjugatePrior):
            multiplier = 2 if isinstance(prior, ConjugateRidge) else 1
            unit = degrees_of_freedom if prior.standardize else design.response_norm**2
            degrees_of_freedom += multiplier * prior.a0
            prior_squares = multiplier * prior.b0 / unit
        log_squares = math.log(data.response_scale**2 + prior_squares)
        return -0.5 * (data.log_determinant + degrees_of_freedom * log_squares)

    def build_problem(self, spec: ProblemSpec, data: WhitenedData) -> ProblemSpec:
        return replace(
            spec, design=self.build_design(data), prior=self.adapt_prior(spec.prior, data)
        )
