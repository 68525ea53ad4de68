"""The rows of a non-Gaussian fit, in the core's working units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmakit import _core
from bmakit._arrays import FloatArray, IndexArray, Labels, PickleFieldsMixin
from bmakit._data.column_statistics import compute_column_statistics, get_weights
from bmakit._data.design import Design, Standardization, build_design
from bmakit._data.frames import take_columns
from bmakit._data.table import EncodedData
from bmakit._errors import InputError
from bmakit._execution.worker_pool import WorkerPool
from bmakit.families._base import NonGaussianFamily, Outcomes
from bmakit.priors import Prior

_MAX_OFFSET = 300


@dataclass(frozen=True, eq=False)
class Likelihood(PickleFieldsMixin):
    """Working column j is (values[:, j] - means[j]) / scales[j]. Rows are in the user's order."""

    family: NonGaussianFamily
    outcomes: Outcomes  # in working units
    values: NDArray[Any]
    means: FloatArray
    scales: FloatArray

    @property
    def observation_count(self) -> float:
        return self.family.count_observations(self.outcomes)

    @cached_property
    def row_order(self) -> IndexArray | None:
        """The user's index of each row in the core, where the two orders differ."""
        return self.family.sort_rows(self.outcomes)

    @cached_property
    def core(self) -> _core.RegressionData:
        order = self.row_order
        outcomes = self.outcomes if order is None else self.outcomes.select_rows(order)
        return _core.RegressionData(
            self.family.build_core_family(outcomes),
            _core.MatrixView(self.values),
            self.means.tolist(),
            self.scales.tolist(),
            [] if order is None else order.tolist(),
            outcomes.offset.tolist(),
            self.family.estimate_null_parameters(outcomes),
        )

    def restore_row_order(self, values: FloatArray) -> FloatArray:
        return values if self.row_order is None else values[np.argsort(self.row_order)]

    def select_columns(self, columns: IndexArray) -> Likelihood:
        """The result has a copy of the data."""
        return replace(
            self,
            values=np.array(take_columns(self.values, columns)),
            means=self.means[columns],
            scales=self.scales[columns],
        )

    def build_unweighted_design(self, names: Labels) -> Design:
        """The working columns under the prior weights only. Its response is arbitrary."""
        row_scales = np.sqrt(self.outcomes.weights * self.outcomes.trials)
        values = (self.values - self.means) / self.scales * row_scales[:, None]
        return Design.from_columns(names, len(values), values, np.eye(1, len(values))[0], 1)


def read_outcomes(table: EncodedData, family: NonGaussianFamily) -> Outcomes:
    """In the user's units. Raise InputError if `family` cannot have produced them."""
    variables, schema, ones = table.row_variables, table.schema, np.ones(table.row_count)
    event_value = None
    if schema.response_levels and "trials" not in variables:
        event_value = float(table.response.max())
    outcomes = Outcomes(
        family.encode_response(table.response, event_value),
        get_weights(table) * (schema.mean_weight if family.has_frequency_weights else 1),
        variables.get("offset", 0 * ones),
        variables.get("trials", ones),
        variables.get("event", ones),
    )
    if not np.isfinite(outcomes.response).all():
        raise InputError(
            f"The response {schema.response_name!r} has missing or infinite values. Fill them in, "
            "or pass missing='drop'."
        )
    family.validate_outcomes(outcomes)
    if (total := outcomes.weights @ outcomes.trials) < 2:
        raise InputError(
            f"With family={family!r} a weight counts copies of its row, but the weights sum to "
            f"{total:.3g}. Scale them to sum to the number of observations."
        )
    unit = family.get_response_units(outcomes)[1]
    if np.ptp(outcomes.offset) > _MAX_OFFSET and unit == 1:
        raise InputError(
            f"offset is added to the linear predictor, but it spans {np.ptp(outcomes.offset):.3g}, "
            f"and the limit is {_MAX_OFFSET}. For an exposure, pass its logarithm."
        )
    return outcomes


def build_likelihood(
    table: EncodedData,
    family: NonGaussianFamily,
    outcomes: Outcomes,
    prior: Prior,
    worker_pool: WorkerPool,
) -> tuple[Likelihood, Standardization]:
    """Columns have unit SD over the observations, so that grouping equal rows changes nothing."""
    weights = outcomes.weights * outcomes.trials
    total_weight, terms, values = float(weights.sum()), table.schema.terms, np.asarray(table.values)
    weighted = replace(table, response=np.arange(table.row_count, dtype=float), weights=weights)
    if prior.allows_singular_models and (terms.parents or len(terms) < len(terms.columns)):
        _, units = build_design(weighted, worker_pool, prior.is_standardized, True)
    else:
        moments = compute_column_statistics(weighted, worker_pool).regressors
        units = Standardization(moments.mean, moments.norm, moments.norm, 0, 1, total_weight)
    means = units.means
    if units.term_basis:
        values, means = (values - means) @ units.term_basis.matrix, np.zeros(len(means))
    scales = units.centered_norms / math.sqrt(total_weight - 1)
    if not prior.is_standardized:
        scales = np.ones(len(means))

    origin, unit = family.get_response_units(outcomes) if prior.is_standardized else (0, 1)
    outcomes = replace(
        outcomes,
        response=(outcomes.response - origin) / unit,
        offset=outcomes.offset / unit,
        trials=outcomes.trials.copy(),
        event=outcomes.event.copy(),
    )
    standardization = replace(units, scales=scales, response_mean=origin, response_norm=unit)
    return Likelihood(family, outcomes, values, means, scales), standardization
