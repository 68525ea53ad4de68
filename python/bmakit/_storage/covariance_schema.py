"""Saved form of a fit's covariance and controls."""

from bmakit._covariance.cross_products import RowProducts, SparseRows, StratifiedProducts
from bmakit._covariance.error_model import ErrorModel
from bmakit._covariance.evidence import ModelMixture
from bmakit._covariance.lattice import Lattice
from bmakit._covariance.nuisance import ColumnBlock, NuisanceDesign
from bmakit._covariance.state import CovarianceState, Node
from bmakit._covariance.structures import Autoregression, VarianceComponents
from bmakit._covariance.time_axis import TimeAxis
from bmakit._storage.archive import Record

_STRUCTURE = "group_levels strata stratum_counts"

COVARIANCE_RECORDS = [
    Record("covariance.State", CovarianceState, "error_model nodes lattice mixture log_reference"),
    Record(
        "covariance.ErrorModel",
        ErrorModel,
        "label structure nuisance products origin coefficients loadings working_loadings "
        "last_rows last_nuisance_rows",
    ),
    Record("covariance.Node", Node, "position probability inclusion mean top_models model_sample"),
    Record("covariance.Lattice", Lattice, "indices steps probabilities"),
    Record("covariance.ModelMixture", ModelMixture, "models log_factors"),
    Record(
        "covariance.VarianceComponents", VarianceComponents, f"{_STRUCTURE} standard_error_scale"
    ),
    Record(
        "covariance.Autoregression",
        Autoregression,
        f"{_STRUCTURE} time_axis is_signed last_times last_weights",
    ),
    Record("covariance.TimeAxis", TimeAxis, "unit period"),
    Record(
        "covariance.NuisanceDesign",
        NuisanceDesign,
        "blocks is_retained null_direction is_random mean_row",
    ),
    Record("covariance.ColumnBlock", ColumnBlock, "labels levels values unit centers is_random"),
    Record("covariance.SparseRows", SparseRows, "entries indices offsets column_count"),
    Record("covariance.StratifiedProducts", StratifiedProducts, "pattern nuisance mixed data"),
    Record("covariance.RowProducts", RowProducts, "strata nuisance data"),
]
