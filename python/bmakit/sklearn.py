"""Model averaging as scikit-learn estimators."""

import dataclasses
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError(
        "bmakit.sklearn needs scikit-learn: install bmakit with the extra 'sklearn'."
    ) from error

from bmakit._arrays import FloatArray, as_list
from bmakit._data import frames
from bmakit._data.one_hot import OneHotSet, collapse_one_hot_sets, find_one_hot_sets
from bmakit._data.prediction_data import PredictionData
from bmakit._data.table import MIN_ROW_COUNT
from bmakit._errors import InputError
from bmakit._fit import fit
from bmakit._posterior.distribution import Distribution
from bmakit._posterior.posterior import Posterior
from bmakit.families import Binomial, Gaussian
from bmakit.model_priors import ModelPrior
from bmakit.priors import Prior
from bmakit.search import Search

__all__ = ["BMAClassifier", "BMARegressor"]


class _BMAEstimator(BaseEstimator):  # type: ignore[misc]
    """Parameters, features and fitted attributes, for any kind of response."""

    def __init__(
        self,
        prior: Prior | None = None,
        model_prior: ModelPrior | None = None,
        search: Search | None = None,
        *,
        always: Any = None,
        max_size: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.prior = prior
        self.model_prior = model_prior
        self.search = search
        self.always = always
        self.max_size = max_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters: dict[str, Any] = super().get_params(deep=False)
        return _flatten_parameters(parameters) if deep else parameters

    def set_params(self, **parameters: Any) -> Self:
        """Priors and searches are frozen, so a name such as prior__omega replaces its component."""
        updated = _update_parameters(self.get_params(deep=False), parameters, self)
        super().set_params(**updated)
        return self

    def _read_features(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame keeps its column types. Any other input must be numeric."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = frames.convert_to_frame(X, "X")
        else:
            X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=(float, np.float32))
            frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False)
        default_names = [f"x{index}" for index in range(self.n_features_in_)]
        return frame.set_axis(getattr(self, "feature_names_in_", default_names), axis=1)

    def _fit_posterior(
        self, features: pd.DataFrame, y: FloatArray, weights: Any, **options: Any
    ) -> None:
        """Set the fitted attributes. `options` are further arguments of `bmakit.fit`."""
        rows = slice(None) if weights is None else weights > 0
        self._one_hot_sets = find_one_hot_sets(
            features.iloc[rows], None if weights is None else weights[rows]
        )
        self.posterior_: Posterior | None = None
        self.slopes_, self.feature_importances_ = np.zeros((2, self.n_features_in_))
        self.intercept_ = float(np.average(y, weights=weights))
        has_variation = any(
            column.nunique(dropna=False) > 1 for _, column in features.iloc[rows].items()
        )
        if not has_variation or np.ptp(y[rows]) == 0:
            return

        term_names = {name: item.name for item in self._one_hot_sets for name in item.columns}
        always: list[Any] = [
            features.columns[int(name)] if isinstance(name, Integral) else name
            for name in as_list(self.always)
        ]
        # A fold can make any column constant, so a forced constant is not an error here.
        always = [
            name
            for name in always
            if name not in features or features[name].iloc[rows].nunique() > 1
        ]
        seed = self.random_state
        self.posterior_ = fit(
            collapse_one_hot_sets(features, self._one_hot_sets),
            y,
            prior=self.prior,
            model_prior=self.model_prior,
            search=self.search,
            always=[term_names.get(name, name) for name in always],
            max_size=self.max_size,
            weights=weights,
            seed=int(
                seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
            ),
            threads=None if self.n_jobs is None or self.n_jobs < 0 else self.n_jobs,
            progress=False,
            **options,
        )
        self._set_estimates(self.posterior_, features.columns.tolist(), term_names)

    def _set_estimates(
        self, posterior: Posterior, names: list[str], term_names: dict[str, str]
    ) -> None:
        pip = posterior.pip.reindex([term_names.get(name, name) for name in names], fill_value=0)
        self.feature_importances_ = np.array(pip, np.float64)
        slopes = posterior.mean.reindex(names, fill_value=0)
        slopes[slopes.index.isin(posterior.state.schema.encoding.levels)] = np.nan
        self.intercept_ = posterior.intercept
        for item in self._one_hot_sets:
            effects = np.append(0, posterior.mean.iloc[_get_dummy_indices(posterior, item)])
            slopes[pd.Index(item.columns)] = effects - effects @ item.frequencies
            self.intercept_ += float(effects @ item.frequencies)
        self.slopes_ = np.array(slopes, np.float64)

    def _compute_predictive(self, features: pd.DataFrame, posterior: Posterior) -> Distribution:
        values = posterior.state.schema.encode(collapse_one_hot_sets(features, self._one_hot_sets))
        for item in self._one_hot_sets:
            values[:, _get_dummy_indices(posterior, item)] = item.impute(features)[:, 1:]
        return posterior.parameters.compute_predictive(PredictionData(values))


class BMARegressor(RegressorMixin, _BMAEstimator):  # type: ignore[misc]
    """The parameters are those of `bmakit.fit`, with `random_state` for `seed` and `n_jobs` for `threads`.

    A frame is read as `fit` reads it. Adjacent 0/1 columns that sum to one in every row are one term.

    Attributes:
        posterior_: The `Posterior`; None if y or all of X is constant.
        feature_importances_: Each feature's inclusion probability, which `SelectFromModel` uses.
        slopes_: Each feature's posterior mean; NaN for a text or categorical column. They are not
            named `coef_`, which `SelectFromModel` would prefer.
        intercept_: On the scale of y.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` are precision weights, as in `bmakit.fit`, and not repeat counts."""
        if y is None:
            raise InputError("BMARegressor requires y to be passed, but the target y is None.")
        features = self._read_features(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
        self._fit_posterior(
            features, y, _read_weights(features, y, sample_weight), family=Gaussian()
        )
        return self

    def predict(
        self, X: Any, return_std: bool = False
    ) -> FloatArray | tuple[FloatArray, FloatArray]:
        check_is_fitted(self)
        features = self._read_features(X, reset=False)
        if self.posterior_ is None:
            mean = np.full(len(features), self.intercept_)
            return (mean, np.full(len(features), np.nan)) if return_std else mean
        distribution = self._compute_predictive(features, self.posterior_)
        return (distribution.mean, distribution.sd) if return_std else distribution.mean


class BMAClassifier(ClassifierMixin, _BMAEstimator):  # type: ignore[misc]
    """Logistic model averaging for two classes, with the parameters of `BMARegressor`.

    It has the same attributes too. `slopes_` and `intercept_` are of the log odds of `classes_[1]`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` count copies of the rows."""
        if y is None:
            raise InputError("BMAClassifier requires y to be passed, but the target y is None.")
        features = self._read_features(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        weights = _read_weights(features, y, sample_weight)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported, but y has {len(self.classes_):,} "
                "classes. Use OneVsRestClassifier."
            )
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise InputError("y must have two classes, but it has only one class.")
        self._fit_posterior(
            *_merge_equal_rows(features, codes.astype(float), weights), family=Binomial()
        )
        if self.posterior_ is None:
            self.intercept_ = float(special.logit(self.intercept_))
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Averaged over the models and their parameters, with a column for each of `classes_`."""
        check_is_fitted(self)
        features = self._read_features(X, reset=False)
        probabilities = np.full(len(features), special.expit(self.intercept_))
        if self.posterior_ is not None:
            probabilities = self._compute_predictive(features, self.posterior_).mean
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Any) -> Any:
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


def _read_weights(features: pd.DataFrame, y: Any, sample_weight: Any) -> FloatArray | None:
    """Also check the lengths of all three arguments."""
    weights: Any = None
    if sample_weight is not None:
        is_scalar = isinstance(sample_weight, Real)
        weights = np.full(len(y), sample_weight) if is_scalar else sample_weight
        weights = check_array(weights, ensure_2d=False, ensure_non_negative=True)
        if weights.ndim != 1 or not weights.any():
            raise InputError("sample_weight must be one column, with a weight above zero.")
    check_consistent_length(features, y, weights)
    if len(y) < 3:
        raise InputError(f"At least 3 rows are needed, but n_samples = {len(y)}.")
    return weights


def _merge_equal_rows(
    features: pd.DataFrame, y: FloatArray, weights: FloatArray | None
) -> tuple[pd.DataFrame, FloatArray, FloatArray | None]:
    """Sort and merge numeric rows, so that a seed gives one result for copies and for weights."""
    if len(frames.find_nonnumeric_columns(features)):
        return features, y, weights  # the role of a text column depends on its repeats
    table = np.column_stack([features.to_numpy(float, na_value=np.nan), y])
    _, first, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
    totals = np.bincount(groups, weights).astype(float)
    if len(rows := first[totals > 0]) < MIN_ROW_COUNT:
        return features, y, weights
    return features.iloc[rows].reset_index(drop=True), y[rows], totals[totals > 0]


def _get_dummy_indices(posterior: Posterior, one_hot_set: OneHotSet) -> list[int]:
    terms = posterior.state.terms
    return terms.get_columns(terms.find_indices([one_hot_set.name], "X"))


def _get_fields(component: Any) -> dict[str, Any]:
    is_component = isinstance(component, Prior | ModelPrior | Search)
    fields = dataclasses.fields(component) if is_component else ()
    return {field.name: getattr(component, field.name) for field in fields if field.init}


def _flatten_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    return parameters | {
        f"{name}__{key}": value
        for name, component in parameters.items()
        for key, value in _flatten_parameters(_get_fields(component)).items()
    }


def _update_parameters(
    current: dict[str, Any], changes: dict[str, Any], owner: object
) -> dict[str, Any]:
    updated = current | {name: value for name, value in changes.items() if "__" not in name}
    nested: dict[str, dict[str, Any]] = {}
    for path, value in changes.items():
        name, separator, key = path.partition("__")
        if name not in current:
            raise InputError(
                f"Invalid parameter {name!r} for {owner!r}. Valid parameters are: {list(current)}."
            )
        if separator:
            nested.setdefault(name, {})[key] = value
    for name, values in nested.items():
        component = updated[name]
        fields = _update_parameters(_get_fields(component), values, component)
        updated[name] = dataclasses.replace(component, **fields)
    return updated
