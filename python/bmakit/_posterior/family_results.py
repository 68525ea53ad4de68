"""The methods of `Posterior` that only a non-Gaussian fit has."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable

import pandas as pd
from numpy.typing import ArrayLike

from bmakit._arrays import FloatArray, FloatSeries, as_list
from bmakit._data.frames import find_name_indices, make_labels
from bmakit._errors import InputError
from bmakit._outcomes.effects import build_ratio_table, compute_marginal_effects
from bmakit._outcomes.survival import SurvivalCurves
from bmakit._posterior.distribution import compute_tail_probabilities
from bmakit._posterior.family_posterior import FamilyPosterior
from bmakit._posterior.fit_state import FitState
from bmakit._posterior.new_rows import NewRowReader
from bmakit._posterior.parameter_posterior import ParameterPosterior

_MAX_DEFAULT_TERM_COUNT = 100


class FamilyResults(ABC):
    state: FitState
    pip: FloatSeries

    @property
    @abstractmethod
    def parameters(self) -> ParameterPosterior: ...

    @abstractmethod
    def coefficients(self, level: float = 0.95) -> pd.DataFrame: ...

    def _get_family_posterior(self, method: str, remedy: str) -> FamilyPosterior:
        if not isinstance(self.parameters, FamilyPosterior):
            raise InputError(f"{method} does not apply to family={self.state.family!r}. {remedy}")
        return self.parameters

    def family_parameters(self, level: float = 0.95) -> pd.DataFrame:
        """The `median` and equal-tailed interval of the negative binomial's `theta`, the gamma's
        `shape` or Student t's `scale`.
        """
        parameters = self._get_family_posterior("family_parameters", "Use sigma.")
        return parameters.summarize_family_parameter(level)

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Odds, rate, mean or hazard ratios: exp of the `mean` and the bounds in `coefficients`."""
        family = self._get_family_posterior("ratios", "Use coefficients().").family
        return build_ratio_table(family, self.coefficients(level))

    def marginal_effects(
        self,
        X: object,
        variables: Iterable[Hashable] | None = None,
        level: float = 0.95,
        *,
        weights: object = None,
        **row_variables: object,
    ) -> pd.DataFrame:
        """Each variable's effect on the mean response, averaged over the rows of `X`.

        It is the slope for a number, and the difference from the first level for a factor or a 0/1
        column. With `trials` it is per trial. `variables` are columns of `X`; by default, the terms
        after the hundred most probable are left out.
        """
        mixture = self._get_family_posterior("marginal_effects", "Use coefficients().").mixture
        rows, frame = NewRowReader(self.state, X, row_variables).read_rows_with_frame(weights)
        names = make_labels(self.state.schema.regressors)
        if variables is None:
            ranked = self.pip.sort_values(ascending=False, kind="stable").index
            names = names[~names.isin(ranked[_MAX_DEFAULT_TERM_COUNT:])]
        else:
            names = names[
                find_name_indices(as_list(variables), names, "among the variables of the fit")
            ]
        return compute_marginal_effects(self.state, mixture, rows, frame, list(names), level)

    def _build_survival_curves(self, times: ArrayLike | None) -> SurvivalCurves:
        remedy = "Fit with family=families.Cox()."
        parameters = self._get_family_posterior("survival", remedy)
        if "event" not in parameters.family.row_variables:
            raise InputError(f"survival does not apply to family={parameters.family!r}. {remedy}")
        return SurvivalCurves(parameters.mixture, times)

    def survival(
        self, X: object, times: ArrayLike | None = None, **row_variables: object
    ) -> pd.DataFrame:
        """Each new row's probability of outlasting each time, with a column for each time.

        The default is up to 200 of the event times. The result is NaN after the fit's last time.
        """
        curves = self._build_survival_curves(times)
        rows, frame = NewRowReader(self.state, X, row_variables).read_rows_with_frame(1)
        return pd.DataFrame(
            curves.compute_means(rows), frame.index, pd.Index(curves.times, name="time")
        )

    def survival_interval(
        self,
        X: object,
        times: ArrayLike | None = None,
        level: float = 0.95,
        **row_variables: object,
    ) -> FloatArray:
        """Pointwise and equal-tailed, with shape (rows, times, 2)."""
        curves = self._build_survival_curves(times)
        rows = NewRowReader(self.state, X, row_variables).read_rows(1)
        return curves.compute_quantiles(rows, compute_tail_probabilities(level))
