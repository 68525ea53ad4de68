"""The saved-fit format: every tag and field of the current version."""

from bmakit._arrays import RaggedArray
from bmakit._data.design import Design, Standardization
from bmakit._data.fixed_effects import FixedEffects
from bmakit._data.gram_design import GramDesign
from bmakit._data.terms import Terms
from bmakit._model.constraints import ModelConstraints
from bmakit._model.order_prior import OrderFactors, OrderPrior
from bmakit._model.space import ModelSpace
from bmakit._posterior.fit_state import FitState
from bmakit._storage.archive import Record
from bmakit._storage.component_schema import COMPONENT_RECORDS
from bmakit._storage.covariance_schema import COVARIANCE_RECORDS
from bmakit._storage.encoding_schema import ENCODING_RECORDS
from bmakit._storage.family_schema import FAMILY_RECORDS
from bmakit.search._model_sample import Trace, WeightedModelSample
from bmakit.search._results import Sampling, TopModels

FORMAT_VERSION = 2

# The facade's class is supplied by the caller, which imports this module.
POSTERIOR_TAG = "posterior.Posterior"
POSTERIOR_FIELDS = (
    "prior model_prior search rows pip pip_se mean sd intercept size_distribution shrinkage "
    "dependent_columns sampling omitted_mass notes state"
)

_DESIGN_FIELDS = (
    "names row_count values origin mean_shift column_scales row_scales response response_norm "
    "norms response_cross_products stores_gram is_tall is_well_conditioned is_view"
)

RECORDS = [
    *COMPONENT_RECORDS,
    *COVARIANCE_RECORDS,
    *ENCODING_RECORDS,
    *FAMILY_RECORDS,
    Record("arrays.RaggedArray", RaggedArray, "values end_offsets"),
    Record("data.Terms", Terms, "columns names members parents grouped input_names"),
    Record("data.Design", Design, _DESIGN_FIELDS),
    Record("data.GramDesign", GramDesign, f"{_DESIGN_FIELDS} neighbours"),
    Record(
        "data.Standardization",
        Standardization,
        "means centered_norms scales response_mean response_norm total_weight fixed_effects term_basis",
    ),
    Record(
        "data.FixedEffects",
        FixedEffects,
        "names levels is_swapped cells cell_weights coefficients origin",
    ),
    Record(
        "model.ModelSpace",
        ModelSpace,
        "constraints log_prior_by_size log_odds max_column_count is_diluted order_prior",
    ),
    Record(
        "model.ModelConstraints",
        ModelConstraints,
        "terms forced free heredity_constraints minimal_model max_size orders",
    ),
    Record("model.OrderPrior", OrderPrior, "term_orders factors"),
    Record("model.OrderFactors", OrderFactors, "included excluded normalizer"),
    Record("results.TopModels", TopModels, "columns log_bf log_prior probability"),
    Record(
        "results.WeightedModelSample",
        WeightedModelSample,
        "models weights weight_se replicate_groups",
    ),
    Record("results.Trace", Trace, "models hashes log_posteriors interval"),
    Record(
        "results.Sampling",
        Sampling,
        "chains draws acceptance rhat converged distinct_models distinct_is_exact "
        "visit_correlation",
    ),
    Record(
        "posterior.FitState",
        FitState,
        "design stored_columns standardization schema prior "
        "candidate_count model_space top_models "
        "log_normalizing_constant traces model_sample covariance seed",
    ),
]
