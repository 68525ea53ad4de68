from __future__ import annotations

import collections.abc
import enum
import typing

import numpy
import numpy.typing

__all__: list[str] = [
    "AdaptiveMoves",
    "CancellationToken",
    "Centring",
    "Chain",
    "ChainSettings",
    "ConjugateRidge",
    "CorrelationStructure",
    "Design",
    "DivergedModel",
    "Enumeration",
    "EnumerationSettings",
    "Estimates",
    "EvaluatedModels",
    "Family",
    "FamilyEvaluator",
    "FamilyEvidence",
    "FixedGWithGradient",
    "FlatEvidence",
    "FullBasedMixture",
    "Functional",
    "GMixture",
    "GPrior",
    "GibbsSettings",
    "GramScan",
    "GreedyAscent",
    "Hyperprior",
    "IndependenceProposal",
    "LaplaceRidge",
    "LinearCombinations",
    "Linearization",
    "Link",
    "LocalMode",
    "MAX_ENUMERATED_TERM_COUNT",
    "MIN_RSS",
    "MOVE_NAMES",
    "MatrixView",
    "MixtureSettings",
    "ModeJump",
    "ModeTransition",
    "ModelFit",
    "ModelList",
    "ModelPosteriors",
    "ModelPrior",
    "ModelSample",
    "OrderFactors",
    "PartialEnumeration",
    "PooledModels",
    "PosteriorMoments",
    "PrecisionPrior",
    "Prior",
    "Problem",
    "REPLICATE_GROUP_COUNT",
    "RaggedArray",
    "RareJump",
    "Reduction",
    "RegressionData",
    "RidgeGrid",
    "SINGULAR_INFLATION",
    "SampleBatch",
    "StatisticsCapacity",
    "StudentMixture",
    "StudentRidge",
    "StudentSettings",
    "SuppliedGram",
    "SurrogatePrior",
    "Tableau",
    "Trace",
    "VECTORS_PER_PASS",
    "WaldKind",
    "WaldSettings",
    "WithoutReplacementSampler",
    "WorkingSetSettings",
    "compute_column_sums",
    "compute_laplace_log_density",
    "compute_r_factor",
    "compute_weighted_mean",
    "count_large_terms",
    "create_binomial",
    "create_cox",
    "create_fixed_g",
    "create_gamma",
    "create_information_criterion",
    "create_local_empirical_bayes",
    "create_negative_binomial",
    "create_poisson",
    "create_ridge_evidence",
    "create_student",
    "create_wald_evidence",
    "draw_parameters",
    "factorize_model",
    "find_correlated_groups",
    "find_mode_jumps",
    "find_stepwise_candidates",
    "get_supported_builds",
    "is_tree_eligible",
    "is_well_conditioned",
    "pool_moments",
    "reduce_rows",
    "search_larger_models",
]

class CancellationToken:
    def __init__(self) -> None: ...
    def cancel(self) -> None: ...

class MatrixView:
    @typing.overload
    def __init__(self, array: numpy.ndarray) -> None: ...
    @typing.overload
    def __init__(self, array: numpy.ndarray, columns: numpy.ndarray) -> None: ...
    @typing.overload
    def __init__(
        self,
        values: numpy.ndarray,
        row_indices: numpy.ndarray,
        column_starts: numpy.ndarray,
        row_count: typing.SupportsInt | typing.SupportsIndex,
    ) -> None: ...

class Reduction:
    @property
    def offset(self) -> numpy.ndarray: ...
    @property
    def r_factor(self) -> numpy.ndarray: ...

class Centring:
    def __init__(
        self,
        origin: numpy.typing.ArrayLike,
        offset: numpy.typing.ArrayLike,
        column_scales: numpy.typing.ArrayLike,
        row_scales: numpy.typing.ArrayLike,
    ) -> None: ...

class GramScan:
    @property
    def asymmetry(self) -> numpy.ndarray: ...
    @property
    def neighbours(self) -> numpy.ndarray: ...

class SuppliedGram:
    def __init__(
        self, matrix: MatrixView, scales: numpy.typing.ArrayLike, neighbours: numpy.typing.ArrayLike
    ) -> None: ...
    def scan(
        self,
        probe: numpy.typing.ArrayLike,
        first: typing.SupportsInt | typing.SupportsIndex,
        count: typing.SupportsInt | typing.SupportsIndex,
    ) -> GramScan: ...

class Design:
    @typing.overload
    def __init__(
        self,
        gram: SuppliedGram,
        squared_norms: numpy.typing.ArrayLike,
        response_products: numpy.typing.ArrayLike,
        store_gram: bool,
    ) -> None: ...
    @typing.overload
    def __init__(
        self,
        matrix: MatrixView,
        centring: Centring,
        response: numpy.typing.ArrayLike,
        squared_norms: numpy.typing.ArrayLike,
        response_products: numpy.typing.ArrayLike,
        store_gram: bool,
    ) -> None: ...
    def fetch_gram_rows(
        self, columns: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex]
    ) -> None: ...
    def gather_columns(
        self, columns: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex]
    ) -> numpy.ndarray: ...
    def has_gram_row(self, column: typing.SupportsInt | typing.SupportsIndex) -> bool: ...
    def multiply(self, vectors: numpy.typing.ArrayLike) -> numpy.ndarray: ...

class Tableau:
    def __init__(self, design: Design) -> None: ...
    def flip(self, column: typing.SupportsInt | typing.SupportsIndex) -> None: ...
    def is_flip_singular(self, column: typing.SupportsInt | typing.SupportsIndex) -> bool: ...
    def reset(
        self,
        model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        ridge: typing.SupportsFloat | typing.SupportsIndex = 0.0,
    ) -> None: ...
    @property
    def model(self) -> list[int]: ...
    @property
    def pivots(self) -> numpy.ndarray: ...
    @property
    def responses(self) -> numpy.ndarray: ...
    @property
    def ridge(self) -> float: ...
    @property
    def rss(self) -> float: ...

class ModelFit:
    def __init__(
        self,
        design: Design,
        model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        ridge: typing.SupportsFloat | typing.SupportsIndex = 0.0,
    ) -> None: ...
    @property
    def coefficients(self) -> numpy.ndarray: ...
    @property
    def inverse_diagonal(self) -> numpy.ndarray: ...
    @property
    def rss(self) -> float: ...

class Prior:
    def compute_log_bayes_factor(
        self,
        design: Design,
        model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    ) -> float: ...
    def get_degrees_of_freedom_at(self, sizes: numpy.typing.ArrayLike) -> numpy.ndarray: ...
    @property
    def degrees_of_freedom(self) -> float: ...

class FlatEvidence(Prior):
    def __init__(self, allows_singular_models: bool) -> None: ...

class GPrior(Prior):
    def log_bayes_factor_at(
        self, size: numpy.typing.ArrayLike, rss: numpy.typing.ArrayLike
    ) -> typing.Any: ...

class FixedGWithGradient(GPrior):
    def __init__(
        self,
        row_count: typing.SupportsFloat | typing.SupportsIndex,
        g: typing.SupportsFloat | typing.SupportsIndex,
    ) -> None: ...

class Hyperprior(enum.Enum):
    HYPER_G: typing.ClassVar[Hyperprior]
    HYPER_G_N: typing.ClassVar[Hyperprior]
    ROBUST: typing.ClassVar[Hyperprior]
    ZELLNER_SIOW: typing.ClassVar[Hyperprior]
    @classmethod
    def __new__(cls, value): ...

class MixtureSettings:
    def __init__(
        self,
        hyperprior: Hyperprior,
        tail: typing.SupportsFloat | typing.SupportsIndex = 0.0,
        use_laplace: bool = False,
    ) -> None: ...

class GMixture(GPrior):
    def __init__(
        self,
        row_count: typing.SupportsFloat | typing.SupportsIndex,
        max_size: typing.SupportsInt | typing.SupportsIndex,
        settings: MixtureSettings,
    ) -> None: ...

class FullBasedMixture(GMixture):
    def __init__(
        self,
        row_count: typing.SupportsFloat | typing.SupportsIndex,
        full_size: typing.SupportsInt | typing.SupportsIndex,
        full_rss: typing.SupportsFloat | typing.SupportsIndex,
        settings: MixtureSettings,
    ) -> None: ...

class ConjugateRidge(Prior):
    def __init__(
        self,
        degrees_of_freedom: typing.SupportsFloat | typing.SupportsIndex,
        b0: typing.SupportsFloat | typing.SupportsIndex,
        ridge: typing.SupportsFloat | typing.SupportsIndex,
    ) -> None: ...

class StudentSettings:
    def __init__(
        self,
        degrees_of_freedom: typing.SupportsFloat | typing.SupportsIndex,
        inverse_df: typing.SupportsFloat | typing.SupportsIndex,
        variance: typing.SupportsFloat | typing.SupportsIndex,
        b0: typing.SupportsFloat | typing.SupportsIndex,
    ) -> None: ...

class StudentRidge(Prior):
    def __init__(self, design: Design, settings: StudentSettings) -> None: ...

class LaplaceRidge(Prior):
    def __init__(self, design: Design, settings: StudentSettings) -> None: ...

class RaggedArray:
    def __init__(
        self, values: numpy.typing.ArrayLike, end_offsets: numpy.typing.ArrayLike
    ) -> None: ...
    @property
    def end_offsets(self) -> numpy.ndarray: ...
    @property
    def values(self) -> numpy.ndarray: ...

class OrderFactors:
    def __init__(
        self,
        included: numpy.typing.ArrayLike,
        excluded: numpy.typing.ArrayLike,
        normalizer: numpy.typing.ArrayLike,
    ) -> None: ...

class ModelPrior:
    def __init__(
        self,
        terms: RaggedArray,
        forced: numpy.typing.ArrayLike,
        minimal_model: numpy.typing.ArrayLike,
        heredity_constraints: RaggedArray,
        log_prior_by_size: numpy.typing.ArrayLike,
        log_odds: numpy.typing.ArrayLike,
        max_column_count: typing.SupportsInt | typing.SupportsIndex,
        is_diluted: bool,
        term_orders: numpy.typing.ArrayLike,
        order_factors: collections.abc.Sequence[OrderFactors],
    ) -> None: ...
    def compute_log_mass(
        self, model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex]
    ) -> float: ...
    def compute_log_prior(
        self,
        model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        design: Design,
        design_columns: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    ) -> float: ...

class Problem:
    def __init__(
        self,
        design: Design,
        prior: Prior,
        model_prior: ModelPrior,
        cancellation_token: CancellationToken,
    ) -> None: ...
    def compute_log_prior(
        self, model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex]
    ) -> float: ...
    @property
    def has_evaluator(self) -> bool: ...
    @property
    def is_ridge_mixture(self) -> bool: ...
    @property
    def supports_working_set(self) -> bool: ...

class DivergedModel:
    @property
    def columns(self) -> list[int]: ...
    @property
    def log_weight_bound(self) -> float: ...

class PosteriorMoments:
    def __init__(self, other: PosteriorMoments) -> None: ...
    def merge(self, other: PosteriorMoments) -> None: ...
    def set_variance(
        self,
        column: typing.SupportsInt | typing.SupportsIndex,
        variance: typing.SupportsFloat | typing.SupportsIndex,
    ) -> None: ...
    @property
    def diverged_model(self) -> DivergedModel: ...
    @property
    def gradient_statistic(self) -> float: ...
    @property
    def inclusion(self) -> numpy.ndarray: ...
    @property
    def intercept(self) -> float: ...
    @property
    def log_weight(self) -> float: ...
    @property
    def mean(self) -> numpy.ndarray: ...
    @property
    def shrinkage(self) -> float: ...
    @property
    def size_probabilities(self) -> numpy.ndarray: ...
    @property
    def variance(self) -> numpy.ndarray: ...
    @property
    def variance_factor(self) -> float: ...

class ModelList:
    @property
    def log_bayes_factors(self) -> numpy.ndarray: ...
    @property
    def log_priors(self) -> numpy.ndarray: ...
    @property
    def models(self) -> RaggedArray: ...

class EvaluatedModels:
    def __init__(
        self, problem: Problem, models: RaggedArray, log_weight_factors: numpy.typing.ArrayLike
    ) -> None: ...
    @property
    def log_bayes_factors(self) -> numpy.ndarray: ...
    @property
    def log_priors(self) -> numpy.ndarray: ...
    @property
    def moments(self) -> PosteriorMoments: ...

class Link(enum.Enum):
    CLOGLOG: typing.ClassVar[Link]
    LOGIT: typing.ClassVar[Link]
    PROBIT: typing.ClassVar[Link]
    @classmethod
    def __new__(cls, value): ...

class Family:
    pass

class RegressionData:
    def __init__(
        self,
        family: Family,
        matrix: MatrixView,
        means: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
        scales: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
        row_order: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        offsets: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
        initial_parameters: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    ) -> None: ...
    def compute_log_likelihoods(
        self,
        model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        parameters: numpy.typing.ArrayLike,
    ) -> list[float]: ...

class PrecisionPrior:
    def __init__(
        self,
        slope: typing.SupportsFloat | typing.SupportsIndex,
        scale: typing.SupportsFloat | typing.SupportsIndex,
        power: typing.SupportsFloat | typing.SupportsIndex,
    ) -> None: ...

class WaldKind(enum.Enum):
    CRITERION: typing.ClassVar[WaldKind]
    FIXED_G: typing.ClassVar[WaldKind]
    LOCAL_EMPIRICAL_BAYES: typing.ClassVar[WaldKind]
    MIXTURE: typing.ClassVar[WaldKind]
    @classmethod
    def __new__(cls, value): ...

class WaldSettings:
    def __init__(
        self,
        kind: WaldKind,
        value: typing.SupportsFloat | typing.SupportsIndex = 0.0,
        mixture: MixtureSettings | None = None,
    ) -> None: ...

class FamilyEvaluator:
    def compute_log_bayes_factor(
        self, model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex]
    ) -> float: ...

class FamilyEvidence:
    def create_evaluator(self) -> FamilyEvaluator: ...
    @property
    def log_bayes_factor_offset(self) -> float: ...

class SurrogatePrior(Prior):
    def __init__(
        self,
        evidence: FamilyEvidence,
        total_sum_of_squares: typing.SupportsFloat | typing.SupportsIndex,
        ridge: typing.SupportsFloat | typing.SupportsIndex,
        residual_degrees_of_freedom: typing.SupportsFloat | typing.SupportsIndex,
        unweighted_design: Design,
    ) -> None: ...

class Linearization:
    def __init__(
        self,
        evidence: FamilyEvidence,
        evaluator: FamilyEvaluator,
        model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    ) -> None: ...
    @property
    def mode(self) -> numpy.ndarray: ...
    @property
    def predictors(self) -> numpy.ndarray: ...
    @property
    def scores(self) -> numpy.ndarray: ...
    @property
    def variances(self) -> numpy.ndarray: ...
    @property
    def weights(self) -> numpy.ndarray: ...

class ModelPosteriors:
    def __init__(
        self,
        evidence: FamilyEvidence,
        models: RaggedArray,
        max_component_count: typing.SupportsInt | typing.SupportsIndex,
        cancellation_token: CancellationToken,
    ) -> None: ...
    @property
    def factors(self) -> numpy.ndarray: ...
    @property
    def means(self) -> numpy.ndarray: ...
    @property
    def model_indices(self) -> numpy.ndarray: ...
    @property
    def weights(self) -> numpy.ndarray: ...

class StatisticsCapacity:
    def __init__(
        self,
        model_count: typing.SupportsInt | typing.SupportsIndex,
        distinct_hash_count: typing.SupportsInt | typing.SupportsIndex,
        batch_count: typing.SupportsInt | typing.SupportsIndex,
        trace_length: typing.SupportsInt | typing.SupportsIndex,
    ) -> None: ...

class GibbsSettings:
    def __init__(
        self,
        spike: typing.SupportsFloat | typing.SupportsIndex,
        pseudo_means: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
        pseudo_sds: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    ) -> None: ...

class ChainSettings:
    def __init__(
        self,
        group_probability: typing.SupportsFloat | typing.SupportsIndex,
        swap_probability: typing.SupportsFloat | typing.SupportsIndex,
        groups: RaggedArray,
        is_systematic_scan: bool,
        gibbs: GibbsSettings | None,
        ridge_interval: typing.SupportsInt | typing.SupportsIndex,
        conditional_interval: typing.SupportsInt | typing.SupportsIndex,
        round_length: typing.SupportsInt | typing.SupportsIndex,
        capacity: StatisticsCapacity,
    ) -> None: ...
    @property
    def capacity(self) -> StatisticsCapacity: ...
    @property
    def min_early_rejection_term_count(self) -> int: ...
    @min_early_rejection_term_count.setter
    def min_early_rejection_term_count(
        self, arg0: typing.SupportsInt | typing.SupportsIndex
    ) -> None: ...

class IndependenceProposal:
    @typing.overload
    def __init__(self) -> None: ...
    @typing.overload
    def __init__(
        self,
        problem: Problem,
        models: RaggedArray,
        log_posteriors: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    ) -> None: ...

class ModeTransition:
    def __init__(
        self,
        terms: RaggedArray,
        first: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
        second: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    ) -> None: ...

class WorkingSetSettings:
    def __init__(
        self,
        columns: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        pips: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
        slot_count: typing.SupportsInt | typing.SupportsIndex,
        sweep_count: typing.SupportsInt | typing.SupportsIndex,
        replace_count: typing.SupportsInt | typing.SupportsIndex,
        scan_interval: typing.SupportsInt | typing.SupportsIndex,
    ) -> None: ...

class AdaptiveMoves:
    working_set: WorkingSetSettings
    def __init__(
        self,
        replace_interval: typing.SupportsInt | typing.SupportsIndex,
        mode_jump_interval: typing.SupportsInt | typing.SupportsIndex,
        mode_jumps: RaggedArray,
        independence_proposal: IndependenceProposal,
        transition_interval: typing.SupportsInt | typing.SupportsIndex = 0,
        transitions: collections.abc.Sequence[ModeTransition] = [],
    ) -> None: ...

class Trace:
    @property
    def hashes(self) -> numpy.ndarray: ...
    @property
    def log_posteriors(self) -> numpy.ndarray: ...
    @property
    def models(self) -> RaggedArray: ...
    @property
    def observed_count(self) -> int: ...
    @property
    def stride(self) -> int: ...

class Chain:
    def __init__(
        self,
        problem: Problem,
        settings: ChainSettings,
        seed: typing.SupportsInt | typing.SupportsIndex,
        start: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    ) -> None: ...
    def advance(self, proposal_count: typing.SupportsInt | typing.SupportsIndex) -> None: ...
    def move_to(
        self,
        model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        ridge: typing.SupportsFloat | typing.SupportsIndex,
    ) -> None: ...
    def restore(self, state: bytes) -> None: ...
    def save(self) -> bytes: ...
    def set_adaptive_moves(self, moves: AdaptiveMoves) -> None: ...
    def start_recording(self) -> None: ...
    @property
    def accepted_by_move(self) -> dict[str, int]: ...
    @property
    def batch_means(self) -> numpy.ndarray: ...
    @property
    def fractional_batch_count(self) -> float: ...
    @property
    def proposed_by_move(self) -> dict[str, int]: ...
    @property
    def replacement_weights(self) -> numpy.ndarray: ...
    @property
    def size_visits(self) -> numpy.ndarray: ...
    @property
    def tableau(self) -> Tableau: ...
    @property
    def trace(self) -> Trace: ...
    @property
    def visit_totals(self) -> typing.Annotated[list[int], "FixedSize(2)"]: ...

class PooledModels:
    def __init__(
        self,
        problem: Problem,
        chains: collections.abc.Sequence[Chain],
        capacity: StatisticsCapacity,
    ) -> None: ...
    @property
    def distinct_count(self) -> float: ...
    @property
    def is_distinct_count_exact(self) -> bool: ...
    @property
    def top_models(self) -> ModelList: ...
    @property
    def visits(self) -> list[typing.Annotated[list[int], "FixedSize(2)"]]: ...

class SampleBatch:
    @property
    def attempt_count(self) -> int: ...
    @property
    def log_sampling_probabilities(self) -> numpy.ndarray: ...
    @property
    def models(self) -> RaggedArray: ...

class WithoutReplacementSampler:
    def __init__(
        self,
        problem: Problem,
        order: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        capacity: typing.SupportsInt | typing.SupportsIndex,
        seed: typing.SupportsInt | typing.SupportsIndex,
    ) -> None: ...
    def draw_models(
        self,
        probabilities: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
        count: typing.SupportsInt | typing.SupportsIndex,
        max_attempt_count: typing.SupportsInt | typing.SupportsIndex,
    ) -> SampleBatch: ...

class CorrelationStructure:
    def __init__(
        self,
        design: Design,
        row_count: typing.SupportsInt | typing.SupportsIndex,
        cancellation_token: CancellationToken,
    ) -> None: ...
    @property
    def is_collinear(self) -> list[bool]: ...

class LocalMode:
    @property
    def columns(self) -> list[int]: ...
    @property
    def inclusion_probabilities(self) -> numpy.ndarray: ...
    @property
    def log_mass(self) -> float: ...
    @property
    def log_posterior(self) -> float: ...
    @property
    def ridge(self) -> float: ...
    @property
    def rss(self) -> float: ...

class GreedyAscent:
    def __init__(
        self, problem: Problem, ridge: typing.SupportsFloat | typing.SupportsIndex
    ) -> None: ...
    def compute_barrier(
        self,
        target: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        log_ratio: typing.SupportsFloat | typing.SupportsIndex,
        limit: typing.SupportsFloat | typing.SupportsIndex,
    ) -> float: ...
    def find_mode_from(
        self, start: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex]
    ) -> LocalMode: ...

class ModeJump:
    @property
    def barrier(self) -> float: ...
    @property
    def flips(self) -> list[int]: ...
    @property
    def log_ratio(self) -> float: ...

class RareJump:
    @property
    def columns(self) -> list[int]: ...
    @property
    def flips(self) -> list[int]: ...
    @property
    def probability(self) -> float: ...
    @property
    def squared_shifts(self) -> list[float]: ...

class RidgeGrid:
    @staticmethod
    def estimate_grid(problem: Problem) -> RidgeGrid: ...
    def __init__(
        self,
        step: typing.SupportsFloat | typing.SupportsIndex,
        indices: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        log_negligible_weight: typing.SupportsFloat | typing.SupportsIndex,
    ) -> None: ...
    @property
    def indices(self) -> list[int]: ...
    @property
    def log_negligible_weight(self) -> float: ...
    @property
    def step(self) -> float: ...

class EnumerationSettings:
    def __init__(
        self,
        model_capacity: typing.SupportsInt | typing.SupportsIndex,
        order: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
        first_mask: typing.SupportsInt | typing.SupportsIndex,
        log_pruning_tolerance: typing.SupportsFloat | typing.SupportsIndex,
        min_listed_log_posterior: typing.SupportsFloat | typing.SupportsIndex | None,
        sample_capacity: typing.SupportsInt | typing.SupportsIndex,
        sample_seed: typing.SupportsInt | typing.SupportsIndex,
        grid: RidgeGrid | None,
    ) -> None: ...

class PartialEnumeration:
    def restore(self, state: bytes) -> None: ...
    def save(self) -> bytes: ...
    @property
    def chunk_count(self) -> int: ...
    @property
    def log_pruned_mass(self) -> float: ...
    @property
    def moments(self) -> list[PosteriorMoments]: ...
    @property
    def threshold(self) -> float: ...

class Enumeration:
    @staticmethod
    def uses_tree(problem: Problem) -> bool: ...
    def __init__(self, problem: Problem, settings: EnumerationSettings) -> None: ...
    def create_partial_result(self) -> PartialEnumeration: ...
    def estimate_visit_count(self) -> float: ...
    def get_sample(self) -> tuple[ModelList, float]: ...
    def get_top_models(self) -> ModelList: ...
    def merge_partial_result(self, partial_result: PartialEnumeration) -> None: ...
    def run_chunk(self, chunk: typing.SupportsInt | typing.SupportsIndex) -> PartialEnumeration: ...
    @property
    def chunk_count(self) -> int: ...
    @property
    def total(self) -> PartialEnumeration: ...

class ModelSample:
    def __init__(
        self,
        models: RaggedArray,
        weights: numpy.typing.ArrayLike,
        weight_se: numpy.typing.ArrayLike,
        replicate_groups: numpy.typing.ArrayLike,
    ) -> None: ...

class LinearCombinations:
    def __init__(
        self, rows: numpy.typing.ArrayLike, relative_error_variance: numpy.typing.ArrayLike
    ) -> None: ...

class Estimates:
    @property
    def standard_errors(self) -> numpy.ndarray: ...
    @property
    def values(self) -> numpy.ndarray: ...

class Functional(enum.Enum):
    CDF: typing.ClassVar[Functional]
    LOG_DENSITY: typing.ClassVar[Functional]
    MEAN_ABSOLUTE_DEVIATION: typing.ClassVar[Functional]
    MEAN_SQUARED_DEVIATION: typing.ClassVar[Functional]
    NONZERO_PROBABILITY: typing.ClassVar[Functional]
    QUANTILE: typing.ClassVar[Functional]
    @classmethod
    def __new__(cls, value): ...

class StudentMixture:
    def __init__(
        self,
        problem: Problem,
        sample: ModelSample,
        seed: typing.SupportsInt | typing.SupportsIndex,
        capacity: typing.SupportsInt | typing.SupportsIndex = 32768,
    ) -> None: ...
    def evaluate_functional(
        self,
        functional: Functional,
        combinations: LinearCombinations,
        points: numpy.typing.ArrayLike,
        cancellation_token: CancellationToken,
    ) -> Estimates: ...
    @property
    def degrees_of_freedom(self) -> numpy.ndarray: ...
    @property
    def variance_scales(self) -> numpy.ndarray: ...
    @property
    def weights(self) -> numpy.ndarray: ...

def compute_column_sums(
    matrix: MatrixView, origin: numpy.ndarray, weights: numpy.ndarray, response: numpy.ndarray
) -> numpy.ndarray: ...
def compute_laplace_log_density(
    problem: Problem,
    sample: ModelSample,
    combinations: LinearCombinations,
    points: numpy.typing.ArrayLike,
) -> Estimates: ...
def compute_r_factor(
    block: numpy.ndarray, cancellation_token: CancellationToken = None
) -> numpy.ndarray: ...
def compute_weighted_mean(
    values: numpy.typing.ArrayLike,
    weights: numpy.typing.ArrayLike,
    weight_se: numpy.typing.ArrayLike,
    replicate_groups: numpy.typing.ArrayLike,
) -> tuple[float, float]: ...
def count_large_terms(
    term_column_counts: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
) -> int: ...
def create_binomial(
    link: Link,
    successes: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    trials: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    weights: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
) -> Family: ...
def create_cox(
    times: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    events: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    weights: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
) -> Family: ...
def create_fixed_g(
    row_count: typing.SupportsFloat | typing.SupportsIndex,
    g: typing.SupportsFloat | typing.SupportsIndex,
) -> GPrior: ...
def create_gamma(
    response: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    weights: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
) -> Family: ...
def create_information_criterion(
    row_count: typing.SupportsFloat | typing.SupportsIndex,
    size_penalty: typing.SupportsFloat | typing.SupportsIndex,
    uses_residual_df: bool = True,
) -> GPrior: ...
def create_local_empirical_bayes(
    row_count: typing.SupportsFloat | typing.SupportsIndex,
) -> GPrior: ...
def create_negative_binomial(
    counts: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    weights: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
) -> Family: ...
def create_poisson(
    counts: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    weights: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
) -> Family: ...
def create_ridge_evidence(
    data: RegressionData,
    precision_prior: PrecisionPrior,
    variance: typing.SupportsFloat | typing.SupportsIndex,
    inverse_df: typing.SupportsFloat | typing.SupportsIndex,
) -> FamilyEvidence: ...
def create_student(
    degrees_of_freedom: typing.SupportsFloat | typing.SupportsIndex,
    response: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    weights: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
) -> Family: ...
def create_wald_evidence(
    data: RegressionData, precision_prior: PrecisionPrior, settings: WaldSettings
) -> FamilyEvidence: ...
def draw_parameters(
    problem: Problem,
    sample: ModelSample,
    models: numpy.typing.ArrayLike,
    uniforms: numpy.typing.ArrayLike,
    sigmas: numpy.typing.ArrayLike,
    normals: numpy.typing.ArrayLike,
) -> tuple[numpy.ndarray, numpy.ndarray]: ...
def factorize_model(
    design: Design, model: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex]
) -> numpy.ndarray: ...
def find_correlated_groups(
    design: Design,
    threshold: typing.SupportsFloat | typing.SupportsIndex,
    cancellation_token: CancellationToken,
) -> list[list[int]]: ...
def find_mode_jumps(
    problem: Problem,
    structure: CorrelationStructure,
    ascent: GreedyAscent,
    row_count: typing.SupportsInt | typing.SupportsIndex,
) -> tuple[list[ModeJump], list[RareJump], list[list[int]]]: ...
def find_stepwise_candidates(
    problem: Problem,
    structure: CorrelationStructure,
    mode: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    rss: typing.SupportsFloat | typing.SupportsIndex,
    row_count: typing.SupportsInt | typing.SupportsIndex,
) -> list[list[int]]: ...
def get_supported_builds() -> list[str]: ...
def is_tree_eligible(
    term_column_counts: collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex],
    has_evaluator: bool,
) -> bool: ...
def is_well_conditioned(r_factor: numpy.ndarray) -> bool: ...
def pool_moments(chains: collections.abc.Sequence[Chain]) -> PosteriorMoments: ...
def reduce_rows(
    matrix: MatrixView,
    response: numpy.ndarray,
    origin: numpy.ndarray,
    weights: numpy.ndarray,
    cancellation_token: CancellationToken = None,
) -> Reduction: ...
def search_larger_models(
    problem: Problem,
    settings: WorkingSetSettings,
    start: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    ridge: typing.SupportsFloat | typing.SupportsIndex,
    mean_term_count: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
) -> ModelList: ...

MAX_ENUMERATED_TERM_COUNT: int = 62
MIN_RSS: float = 1e-24
MOVE_NAMES: list = ["single", "group", "swap", "replace", "jump", "leap", "transition", "escape"]
REPLICATE_GROUP_COUNT: int = 16
SINGULAR_INFLATION: float = 10000000000.0
VECTORS_PER_PASS: int = 16
