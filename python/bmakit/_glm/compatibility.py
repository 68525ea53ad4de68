"""Chooses the family, and rejects the combinations that cannot work, before any search."""

import math
import os

from bmakit._data.arguments import DataArguments
from bmakit._data.fit_data import FitData, read_fit_data
from bmakit._data.rows import RowVariable
from bmakit._data.statistics import Statistics
from bmakit._data.table import read_table
from bmakit._errors import InputError
from bmakit.families import Binomial, Cox, Family, Gaussian
from bmakit.priors import Prior
from bmakit.search import Search

_FAMILY_OF_VARIABLE = {
    "offset": "a family such as families.Poisson(), or subtract it from a Gaussian response",
    "trials": "families.Binomial()",
    "event": "families.Cox()",
}


def build_family_variables(offset: object, trials: object, event: object) -> dict[str, RowVariable]:
    return dict(zip(_FAMILY_OF_VARIABLE, map(RowVariable, (offset, trials, event)), strict=True))


def read_family_data(
    arguments: DataArguments, family: Family | None, threads: int | None, progress: bool
) -> FitData:
    """Only a Gaussian fit can reduce its rows in chunks."""
    if isinstance(arguments.X, Statistics) or (family and family.is_gaussian):
        return read_fit_data(arguments, threads, progress)
    if family:
        return read_table(arguments)
    data = read_fit_data(arguments, threads, progress)
    if not (isinstance(data, Statistics) and _has_binary_response(data)):
        return data
    if isinstance(arguments.get_source(), str | os.PathLike):
        return read_table(arguments)
    raise InputError(
        "The response has two values, and a logistic fit cannot use data in chunks. Read all rows "
        "into memory first, or pass family=families.Gaussian() for a linear fit."
    )


def choose_family(data: FitData) -> Family:
    """Only a two-valued response, `trials` and `event` identify a family; counts do not."""
    if isinstance(data, Statistics):
        return Gaussian()
    if "event" in data.row_variables:
        return Cox()
    is_binomial = data.schema.response_levels or "trials" in data.row_variables
    return Binomial() if is_binomial else Gaussian()


def _has_binary_response(statistics: Statistics) -> bool:
    """Whether the response has two labels, or the mean and variance of zeros and ones."""
    moments = statistics.column_moments
    mean, variance = moments.mean[-1], moments.norm[-1] ** 2 / statistics.total_weight
    return bool(statistics.schema.response_levels) or math.isclose(
        variance, mean * (1 - mean), rel_tol=1e-9
    )


def require_compatible(
    family: Family, prior: Prior, search: Search | None, data: FitData, has_error_model: bool
) -> None:
    """Raise InputError, naming both parts, if `family` cannot be used with another argument."""
    for name, remedy in _FAMILY_OF_VARIABLE.items():
        if name in getattr(data, "row_variables", {}) and name not in family.row_variables:
            raise InputError(f"{name} cannot be used with family={family!r}. Use {remedy}.")
    if family.is_gaussian:
        return

    def reject(part: str, remedy: str) -> InputError:
        if data.schema.response_levels:
            remedy += " For a linear fit of a two-valued response, pass family=families.Gaussian()."
        return InputError(f"family={family!r} cannot be used with {part}. {remedy}")

    if isinstance(data, Statistics):
        raise reject("Statistics", "Pass the rows themselves.")
    if data.fixed_effect_labels is not None:
        raise reject("fixed_effects", "Pass the factor as a term, and name it in always.")
    if has_error_model:
        raise reject(
            "covariance or controls", "Pass groups and controls as terms, named in always."
        )
    if search and search.requires_slab:
        raise reject(f"search={search!r}", "Use Enumerate(), Adaptive(), MC3() or BAS().")
    if prior.build_family_settings(data.row_count, 1) is None:
        raise reject(f"prior={prior!r}", "Leave out prior, or use NonConjugateNormal().")
