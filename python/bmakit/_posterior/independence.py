"""Tests a fit's assumption of independent errors, where its data show groups or time."""

import numpy as np

from bmakit._covariance.independence import StructureTests, describe_tests
from bmakit._data.fit_data import FitData
from bmakit._data.structure_columns import MAX_TESTED_ROW_COUNT
from bmakit._data.table import EncodedData
from bmakit._posterior.new_rows import select_predictable_rows
from bmakit._posterior.parameter_posterior import ParameterPosterior


def check_independence(parameters: ParameterPosterior, table: FitData) -> list[str]:
    """Return the fit's notes. `table` has the rows that it was fitted on."""
    state = parameters.state
    if not state.family.is_gaussian or (state.covariance and state.covariance.nodes):
        return []
    if not isinstance(table, EncodedData) or table.structure_columns is None:
        return []  # statistics, or a fold of cross-validation
    labels = table.fixed_effect_labels
    fixed_effects = {} if labels is None else dict(labels.iloc[:MAX_TESTED_ROW_COUNT].items())
    if "trend_groups" in table.row_variables:
        [name] = table.schema.row_variables.get("trend_groups", ["trend_groups"])
        fixed_effects[name] = table.row_variables["trend_groups"].iloc[:MAX_TESTED_ROW_COUNT]
    if not (tests := StructureTests(table.structure_columns, fixed_effects)):
        return []
    if table.row_count > MAX_TESTED_ROW_COUNT:
        table = table.select_rows(np.arange(MAX_TESTED_ROW_COUNT))
    indices, rows = select_predictable_rows(state, table)
    if len(indices) < table.row_count:
        return []
    residuals = table.response - parameters.compute_predictive(rows).mean
    return describe_tests(
        list(tests.run(residuals * np.sqrt(1 if rows.weights is None else rows.weights)))
    )
