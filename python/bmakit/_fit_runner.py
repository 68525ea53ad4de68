"""Combines the data, a prior, a model prior and a search into a posterior."""

import secrets
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bmakit._arrays import BoolArray, IndexArray, Labels
from bmakit._covariance import fitting
from bmakit._covariance.arguments import ErrorArguments
from bmakit._covariance.error_model import ErrorModel, Whitener
from bmakit._covariance.preparation import build_error_model, collect_variables
from bmakit._covariance.search import IntegratedResult, IntegratedSearch, validate_search
from bmakit._covariance.state import CovarianceState
from bmakit._data import collinearity
from bmakit._data.design import Design, Standardization, build_design
from bmakit._data.fit_data import FitData
from bmakit._data.gram_design import GramDesign, build_gram_design
from bmakit._data.repeated_rows import require_no_interpolation
from bmakit._data.statistics import Statistics
from bmakit._data.table import EncodedData
from bmakit._defaults import choose_model_prior, choose_search, resolve_prior
from bmakit._errors import InputError, format_list, require_count, require_instance
from bmakit._execution.checkpoint import CheckpointStore
from bmakit._execution.worker_pool import WorkerPool
from bmakit._glm.compatibility import require_compatible
from bmakit._glm.empirical_bayes import estimate_family_g
from bmakit._glm.family_fit import FamilyFit
from bmakit._glm.family_prior import FamilyPrior
from bmakit._model.constraints import ModelConstraints
from bmakit._model.problem import ProblemSpec
from bmakit._model.space import ModelSpace
from bmakit._posterior.estimates import build_estimates
from bmakit._posterior.fit_state import FitState
from bmakit._posterior.independence import check_independence
from bmakit._posterior.posterior import Posterior
from bmakit.families._base import Family, Gaussian, NonGaussianFamily
from bmakit.model_priors import ModelPrior
from bmakit.priors import Prior
from bmakit.priors._g import EstimatedG
from bmakit.search import Enumerate, Search
from bmakit.search._context import SearchContext
from bmakit.search._empirical_bayes import estimate_global_g
from bmakit.search._results import SearchInterrupted, SearchResult


def build_design_for_prior(
    data: FitData, prior: Prior, worker_pool: WorkerPool
) -> tuple[Design, Standardization]:
    if isinstance(data, Statistics) and data.summary and data.summary.matrix:
        summary = data.summary
        return build_gram_design(
            data, data.summary.matrix, summary.correlations, prior.is_standardized
        )
    # A prior that is proper on singular models cannot be invariant to the basis of a term.
    return build_design(data, worker_pool, prior.is_standardized, prior.allows_singular_models)


@dataclass(frozen=True)
class FitOptions:
    """None selects a default that depends on the data."""

    constraints: ModelConstraints
    prior: Prior | None = None
    model_prior: ModelPrior | None = None
    search: Search | None = None
    seed: int | None = None
    unscreened: Labels | None = None  # all column names before screening
    errors: ErrorArguments | None = None
    family: Family = Gaussian()  # noqa: RUF009

    @staticmethod
    def validate(
        prior: object, model_prior: object, search: object, seed: object, family: object = None
    ) -> None:
        for name, value, base_class in (
            ("prior", prior, Prior),
            ("model_prior", model_prior, ModelPrior),
            ("search", search, Search),
            ("family", family, Family),
        ):
            if value is not None:
                require_instance(name, value, base_class)
        if seed is not None:
            require_count("seed", seed, 0, 2.0**128)


class FitRunner:
    """If `columns` is given, `data` has only those of the columns in `options.constraints`."""

    def __init__(
        self, data: FitData, options: FitOptions, columns: IndexArray | None = None
    ) -> None:
        self._data, self._options, self._columns = data, options, columns
        self.prior = resolve_prior(options.prior, options.search, options.family)
        require_compatible(options.family, self.prior, options.search, data, bool(options.errors))
        self._family_fit = None
        if isinstance(options.family, NonGaussianFamily) and isinstance(data, EncodedData):
            self._family_fit = FamilyFit(data, options.family, self.prior)
        self.partial_posterior: Posterior | None = None
        self.warning, self._schema = "", data.schema
        constraints, self._screened_out_count = options.constraints, 0
        if options.unscreened is not None:
            self._screened_out_count = len(options.unscreened) - len(constraints.terms.columns)
        free_column_count = len(constraints.free_members.values)
        self._candidate_count = max(1, free_column_count + self._screened_out_count)
        self._resolve_defaults(max((self._family_fit or data).row_count, 3))

    def _resolve_defaults(self, row_count: int) -> None:
        """Also raise InputError for an unsupported combination, before any work."""
        options, constraints = self._options, self._options.constraints
        column_count = len(constraints.terms.columns)
        self.model_prior = options.model_prior or choose_model_prior(
            row_count, constraints, self._screened_out_count
        )
        prior = self._family_fit.capabilities if self._family_fit else self.prior
        max_column_count = prior.get_max_column_count(row_count, column_count)
        self._model_space = ModelSpace.from_model_prior(
            constraints, self.model_prior, max_column_count, options.unscreened
        )
        if self._columns is not None:
            self._model_space = self._model_space.select_columns(self._columns)
        self.search = options.search or choose_search(prior, self._model_space)
        self.search.validate(prior, self._model_space)
        if options.errors and options.errors.covariance_label:
            validate_search(options.errors.covariance_label, self.search, self._model_space)

    def _build_design(
        self, worker_pool: WorkerPool
    ) -> tuple[Design, Standardization, ErrorModel | None]:
        build = partial(build_design_for_prior, prior=self.prior, worker_pool=worker_pool)
        if not (errors := self._options.errors):
            return *build(self._data), None
        assert isinstance(self._data, EncodedData)
        self._schema = fitting.extend_schema(self._data)
        return build_error_model(self._data, errors.covariance_label, worker_pool, build)

    def run(self, worker_pool: WorkerPool, checkpoint_store: CheckpointStore) -> Posterior:
        design, standardization, prior, error_model = self._build_problem(worker_pool)
        aliased = collinearity.find_aliased_columns(design)
        dependent = design.names[collinearity.find_dependent_columns(design, aliased)]
        notes = self._collect_notes(design, standardization, dependent)
        notes += fitting.describe_error_model(error_model) if error_model else []
        has_infinite_variance: BoolArray = np.zeros(design.column_count, bool)
        if infinite := prior.find_infinite_variances(design.row_count, aliased):
            has_infinite_variance, reason = infinite
            names = format_list(design.names[has_infinite_variance])
            notes.append(f"The SD of {names} is infinite: {reason}.")

        checkpoint_store.validate_fingerprint(lambda: self._describe_job(design, error_model))
        model_space, seed = self._model_space, self._options.seed
        context = SearchContext(
            ProblemSpec(design, prior, model_space, self._candidate_count),
            worker_pool,
            checkpoint_store.get_or_compute(
                "seed", lambda: secrets.randbits(64) if seed is None else int(seed)
            ),
            collinearity.find_exchangeable_columns(
                design, aliased, model_space.compute_exchangeability_keys
            ),
            ~has_infinite_variance,
            checkpoint_store,
            keeps_model_sample=not (error_model and error_model.label),
        )
        search = self.search if model_space.free_term_count else Enumerate()
        if error_model and error_model.label:
            search = IntegratedSearch(search, Whitener(error_model, design))
        if self.prior.requires_global_g:
            pilot = search.create_pilot(model_space.free_term_count)
            estimate_g = estimate_family_g if self._family_fit else estimate_global_g
            g = checkpoint_store.get_or_compute("g", lambda: estimate_g(context, pilot))
            prior = (
                replace(prior, base=EstimatedG(g))
                if isinstance(prior, FamilyPrior)
                else EstimatedG(g)
            )
            context = replace(context, spec=replace(context.spec, prior=prior))
            notes.append(f"Global empirical Bayes chose g = {g:.6g}.")

        def build_posterior(result: SearchResult) -> Posterior:
            state = FitState.from_search_result(
                context.spec, result, standardization, self._schema, worker_pool.thread_count
            )
            if seed is not None or not isinstance(self.search, Enumerate):
                state = replace(state, seed=context.seed)
            if isinstance(result, IntegratedResult):
                state = replace(state, covariance=result.covariance)
            elif error_model:
                state = replace(state, covariance=CovarianceState(error_model))
            return Posterior(
                prior=self.prior,
                model_prior=self.model_prior,
                search=self.search,
                rows=self._data.row_count,
                dependent_columns=list(dependent),
                notes=(*notes, *result.notes),
                state=state,
                **build_estimates(
                    state, result, context.exchangeable_columns, has_infinite_variance
                ),
            )

        try:
            result = search.run(context)
        except SearchInterrupted as interrupt:
            partial_result = interrupt.search_result
            self.partial_posterior = build_posterior(partial_result) if partial_result else None
            raise
        if self._family_fit:
            notes += self._family_fit.check_result(context.spec, result)
        else:
            self.prior.validate_model(design, result.top_models.columns[0])
        self.warning = result.warning
        posterior = build_posterior(result)
        notes = check_independence(posterior.parameters, self._data)
        return replace(posterior, notes=(*posterior.notes, *notes)) if notes else posterior

    def _build_problem(
        self, worker_pool: WorkerPool
    ) -> tuple[Design, Standardization, Prior, ErrorModel | None]:
        """The prior in the result is bound to the data."""
        if self._family_fit:
            design, standardization, prior = self._family_fit.build_problem(
                self._model_space, self._candidate_count, worker_pool
            )
            self._validate_design(design, prior)
            return design, standardization, prior, None
        design, standardization, error_model = self._build_design(worker_pool)
        if design.row_count != self._data.row_count:
            self._resolve_defaults(design.row_count)
        self._validate_design(design, self.prior)
        bound_prior = self.prior.bind_design(design)
        if isinstance(self._data, EncodedData):
            variables = collect_variables(self._data)
            names = error_model.nuisance.required_variables if error_model else ["fixed_effects"]
            require_no_interpolation(
                self._data,
                [variables[name] for name in names if name in variables],
                design.row_count,
                partial(self._compute_exact_fit_log_odds, design, bound_prior),
            )
        return design, standardization, bound_prior, error_model

    def _compute_exact_fit_log_odds(self, design: Design, prior: Prior, column_count: int) -> float:
        log_odds = self._model_space.estimate_log_prior_odds(column_count)
        if log_odds == -np.inf:
            return log_odds
        return log_odds + prior.compute_exact_fit_log_bf(
            design, self._candidate_count, column_count
        )

    def _validate_design(self, design: Design, prior: Prior) -> None:
        if isinstance(design, GramDesign) and self.search.requires_slab:
            raise InputError(
                f"search={self.search!r} needs rows, which large or mismatched summary statistics "
                "cannot provide. Use Adaptive() or MC3()."
            )
        model_space = self._model_space
        if design.is_tall and model_space.max_free_size == model_space.free_term_count:
            prior.validate_model(design, list(range(design.column_count)))
        required = model_space.terms.get_columns(model_space.constraints.minimal_model)
        if not required or self.prior.allows_singular_models or design.is_well_conditioned:
            return
        fit = design.fit_least_squares(required)
        if (is_singular := collinearity.find_singular_columns(design, required, fit)).any():
            raise InputError(
                f"The forced columns {format_list(design.names[required][is_singular])} are "
                f"linearly dependent, which {self.prior!r} does not allow. Drop one."
            )

    def _collect_notes(
        self, design: Design, standardization: Standardization, dependent: Labels
    ) -> list[str]:
        notes, model_space = list(self._data.notes), self._model_space
        if self._family_fit:
            notes += self._family_fit.collect_notes()
        if fixed_effects := standardization.fixed_effects:
            notes.append(
                f"The fixed effects of {format_list(fixed_effects.names)} are projected out, and "
                f"absorb {fixed_effects.absorbed_degrees_of_freedom:,} degrees of freedom."
            )
        if len(dependent):
            is_allowed = self.prior.allows_singular_models
            notes.append(
                f"Linearly dependent columns: {format_list(dependent)}. Singular models "
                + ("are allowed by this prior." if is_allowed else "have prior mass zero.")
            )
        if model_space.max_column_count < design.column_count:
            notes.append(
                f"Model size is capped at n - 2 = {model_space.max_column_count:,} columns."
            )
        if model_space.constraints.max_size is not None:
            notes.append(f"Models have at most {model_space.constraints.max_size:,} terms.")
        return notes

    def _describe_job(self, design: Design, error_model: ErrorModel | None) -> object:
        """Return the values that a checkpoint must match."""
        search, model_space = self.search, self._model_space
        return [
            design.row_count,
            design.names.astype(str),
            design.response_cross_products / design.norms,
            np.log(design.norms).round(9),
            np.log([design.response_norm]),
            repr(self.prior),
            repr(self._options.family),
            self._candidate_count,
            model_space.describe_prior(),
            type(search).__name__,
            {k: v for k, v in vars(search).items() if k not in search.extendable_settings},
            self._options.seed,
            error_model and fitting.compute_fingerprint(error_model),
        ]
