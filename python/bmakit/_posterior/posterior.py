"""The result of a fit: a facade over the other modules of this package."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bmakit._arrays import FloatArray, FloatSeries, IndexArray, PickleFieldsMixin, RaggedArray
from bmakit._data.frames import find_name_indices
from bmakit._errors import InputError, require_choice, require_count, require_flag
from bmakit._model.implied_prior import ImpliedPrior, compute_implied_prior
from bmakit._outcomes.scoring import get_copy_counts, list_scores
from bmakit._posterior import coefficients, joint_inclusion, traces
from bmakit._posterior.combinations import compute_intercept_sd, estimate_combinations
from bmakit._posterior.covariance_summaries import describe_covariance, summarize_parameters
from bmakit._posterior.credible_sets import find_credible_sets
from bmakit._posterior.distribution import Distribution
from bmakit._posterior.estimates import (
    create_parameter_posterior,
    label_estimates,
    label_size_distribution,
)
from bmakit._posterior.family_results import FamilyResults
from bmakit._posterior.fit_description import compute_r_squared, describe_data, describe_r_squared
from bmakit._posterior.fit_state import FitState
from bmakit._posterior.fitted_rows import read_fitted_rows
from bmakit._posterior.joint_inclusion import Estimate
from bmakit._posterior.least_squares import LeastSquares, fit_least_squares
from bmakit._posterior.new_rows import NewRowReader
from bmakit._posterior.parameter_posterior import Draws, ParameterPosterior
from bmakit._posterior.report import Report, TableOptions
from bmakit._posterior.residuals import find_downweighted_rows, tabulate_residuals
from bmakit._posterior.sigma import Sigma
from bmakit._posterior.single_model import SingleModelFit, compute_model_probability
from bmakit.families import Family
from bmakit.model_priors import ModelPrior
from bmakit.priors import Prior
from bmakit.search import Enumerate, Search
from bmakit.search._follow_up import search_implied_prior
from bmakit.search._model_sample import WeightedModelSample
from bmakit.search._results import Sampling, TopModels
lazy from bmakit._storage.saved_fit import read_fit, write_fit

type Names = Iterable[Hashable]
type Scale = Literal["response", "link"]

_MAX_PAIRED_TERMS = 100
_MAX_ARVIZ_TERMS = 1000
_MAX_COLUMNS_FOR_PRINTED_INTERCEPT_SD = 60


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(FamilyResults, PickleFieldsMixin):
    """The model average. Coefficients are in the user's units, and are zero when excluded.

    Methods that take new rows also take their `weights` and the labels of their `fixed_effects`.
    Both default to the columns that the fit used. Rows without weights get the fit's mean weight.
    So do `controls` and a covariance's `groups`, `time` and `standard_errors`. A row without a
    known group is of a new one. A family's `offset`, `trials` and `event` are read in the same way.
    """

    prior: Prior
    model_prior: ModelPrior
    search: Search
    rows: int
    pip: FloatSeries
    """Each term's posterior inclusion probability."""
    pip_se: FloatSeries
    """Its Monte Carlo standard error, which is zero after enumeration."""
    mean: FloatSeries
    sd: FloatSeries
    intercept: float
    """With fixed effects or controls, their average over the rows."""
    size_distribution: FloatSeries
    shrinkage: float | None
    """The posterior mean of g / (1 + g); None under priors that have no g."""
    dependent_columns: list[Hashable]
    sampling: Sampling | None
    """The diagnostics of the chains; None if there were none."""
    omitted_mass: float
    """A proven bound on the posterior mass of the models that an enumeration pruned."""
    notes: tuple[str, ...]
    """Facts about the data and the search that affect how the result is read."""
    state: FitState
    """For extensions; see the architecture page. It can change between releases."""

    @cached_property
    def parameters(self) -> ParameterPosterior:
        """For extensions; see the architecture page. It can change between releases."""
        return create_parameter_posterior(self.state, np.asarray(self.mean, float), self.intercept)

    @property
    def family(self) -> Family:
        return self.state.family

    @property
    def seed(self) -> int | None:
        """Passed or drawn. None for an enumeration without one, and for a file of format 1."""
        return self.state.seed

    @property
    def r_squared(self) -> float | None:
        """Of the posterior mean, net of fixed effects and controls; None for other families."""
        if not self.family.is_gaussian:
            return None
        return compute_r_squared(self.state, np.asarray(self.mean, float))

    # Models

    @property
    def max_size(self) -> int:
        """The maximum number of terms in a model."""
        return int(self.size_distribution.index[-1])

    @property
    def mean_size(self) -> float:
        return float(self.pip.sum())

    @property
    def median_model(self) -> tuple[Hashable, ...]:
        """The terms whose inclusion probability is above one half."""
        return tuple(self.pip.index[self.pip > 0.5])

    def top_models(self, n: int = 10) -> pd.DataFrame:
        """The `n` most probable models, or as many as the search kept.

        `probability` is of the whole posterior, and `attrs["mass"]` is its sum over the list.
        """
        top = self.state.top_models.truncate(require_count("n", n, 1))
        return self._tabulate_models(self.parameters.refine_top_models(top))

    def _tabulate_models(self, top: TopModels) -> pd.DataFrame:
        models, names = self.state.terms.convert_to_terms(top.columns), self.pip.index.tolist()
        terms = [tuple(names[j] for j in sorted(models[index])) for index in range(len(top))]
        log_bf = top.log_bf + self.state.prior.log_bayes_factor_offset
        frame = pd.DataFrame({"terms": terms, "log_bf": log_bf, "probability": top.probability})
        frame.attrs["mass"] = float(top.probability.sum())
        return frame

    def _resolve_model(self, model: str | Names) -> IndexArray:
        if isinstance(model, str):
            require_choice("model, unless a list of terms,", model, "best", "median")
            model = self.median_model if model == "median" else self.top_models(1)["terms"][0]
        return self.state.terms.find_indices(model, "model")

    def _select_terms(self, terms: Names | None, max_count: int) -> IndexArray:
        """The named terms, or else the most probable ones in the order of the fit."""
        if terms is not None:
            return self.state.terms.find_indices(terms, "terms")
        return np.sort(np.argsort(-self.pip.to_numpy(), kind="stable")[:max_count])

    def model_probability(self, model: Literal["best", "median"] | Names) -> float:
        """Of the model with exactly these terms, besides the forced ones."""
        return compute_model_probability(self.state, self._resolve_model(model))

    def conditional_on(self, model: Literal["best", "median"] | Names) -> Posterior:
        """The posterior within one model, with the same interface as the average."""
        state, fit = self.state, SingleModelFit.from_terms(self.state, self._resolve_model(model))
        if fit.log_bf == -np.inf:
            raise InputError(
                "The columns of model are linearly dependent or separate the response, which "
                f"{self.prior!r} does not allow."
            )
        models, one = RaggedArray.from_lists([fit.columns]), np.ones(1)
        pip = np.isin(state.terms.members.first_values, fit.columns).astype(float)
        size = int(pip.sum()) - len(state.model_space.constraints.forced)
        sizes = np.eye(1, max(size, state.model_space.max_free_size) + 1, size)[0]
        scales = state.standardization.coefficient_scales
        mean, sd = fit.mean * scales, np.sqrt(fit.variance) * scales
        state = replace(
            state,
            top_models=TopModels(models, fit.log_bf * one, fit.log_prior * one, one),
            log_normalizing_constant=np.nan,
            traces=(),
            model_sample=WeightedModelSample.from_probabilities(models, one),
            covariance=fit.covariance,
        )
        note = "The result is conditional on one model, and ignores model uncertainty."
        return replace(
            self,
            **label_estimates(state, pip, 0 * pip, mean, sd, sizes, fit.intercept),
            shrinkage=None if self.shrinkage is None else fit.shrinkage,
            sampling=None,
            notes=(*self.notes, note),
            state=state,
        )

    def probability(
        self,
        *,
        all_of: Names | None = None,
        any_of: Names | None = None,
        none_of: Names | None = None,
    ) -> Estimate:
        """That the model meets all three conditions, with its standard error."""
        return joint_inclusion.estimate_event_probability(
            self.parameters.model_sample, self.state.terms, all_of, any_of, none_of
        )

    def joint_inclusion(self, terms: Names | None = None) -> pd.DataFrame:
        """For each pair of terms, by default of the hundred most probable."""
        selected = self._select_terms(terms, _MAX_PAIRED_TERMS)
        both, *_ = joint_inclusion.compute_contingency_tables(
            self.parameters.model_sample, self.state.terms, selected
        )
        return pd.DataFrame(both, self.pip.index[selected], self.pip.index[selected])

    def jointness(
        self,
        measure: Literal["doppelhofer-weeks", "ley-steel", "ley-steel-odds"] = "doppelhofer-weeks",
        terms: Names | None = None,
    ) -> pd.DataFrame:
        """The log odds ratio of inclusion; P(both) / P(either); or P(both) / P(exactly one).

        It is NaN where it would depend on too few sampled models.
        """
        selected = self._select_terms(terms, _MAX_PAIRED_TERMS)
        values = joint_inclusion.compute_jointness(
            self.parameters.model_sample, self.state.terms, selected, measure
        )
        return pd.DataFrame(values, self.pip.index[selected], self.pip.index[selected])

    def credible_sets(self, level: float = 0.95, min_correlation: float = 0.5) -> pd.DataFrame:
        """Disjoint sets of correlated terms, each with a member in the model with probability `level`."""
        return find_credible_sets(
            self.parameters, np.asarray(self.pip), np.asarray(self.pip_se), level, min_correlation
        )

    @cached_property
    def _implied_prior(self) -> ImpliedPrior:
        state = self.state
        return compute_implied_prior(state.model_space) or search_implied_prior(
            state.get_full_problem(), state.threads
        )

    @property
    def prior_pip(self) -> FloatSeries:
        """The inclusion probabilities that the model prior implies, with all constraints."""
        return pd.Series(self._implied_prior.pip, self.pip.index, name="prior_pip")

    @property
    def prior_size_distribution(self) -> FloatSeries:
        return label_size_distribution(self.state, self._implied_prior.size_distribution)

    # Coefficients

    def summary(self) -> pd.DataFrame:
        """`pip`, `pip_se`, `mean` and `sd`, with a row for each column in the order given."""
        terms = self.state.terms.term_of_column
        return pd.DataFrame(
            {
                "pip": self.pip.to_numpy()[terms],
                "pip_se": self.pip_se.to_numpy()[terms],
                "mean": self.mean.to_numpy(),
                "sd": self.sd.to_numpy(),
            },
            self.mean.index,
        )

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """`summary()`, equal-tailed intervals that count the mass at zero, and moments if included."""
        return coefficients.build_coefficient_table(self.parameters, self.summary(), level)

    def coefficient_density(self, column: Hashable, x: ArrayLike | None = None) -> FloatSeries:
        """Indexed by `x`. It integrates to the `pip`; the remaining mass is at zero."""
        index = find_name_indices([column], self.mean.index, "among the columns")
        density = coefficients.compute_coefficient_density(
            self.parameters, self.summary(), index, x
        )
        density.name = column
        return density

    @cached_property
    def intercept_sd(self) -> float:
        return compute_intercept_sd(self.parameters)

    def estimate_combination(
        self,
        values: object,
        *,
        intercept: bool = False,
        others: Literal["zero", "mean"] = "zero",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The posterior of a sum of coefficients times `values`, averaged over the models.

        The result has `mean`, `sd`, an equal-tailed interval, and the probabilities that the sum
        is `positive` and exactly `zero`. A best-practice estimate is
        `estimate_combination({"se": 0}, intercept=True, others="mean")`.

        Args:
            values: A mapping from the columns of `mean`, or a frame with a combination in each row.
            intercept: Whether to add the intercept.
            others: The value of the columns that are not named: zero, or their sample mean.
        """
        return estimate_combinations(self.parameters, values, intercept, others, level)

    @cached_property
    def sigma(self) -> Sigma:
        return self.parameters.compute_sigma()

    def covariance_parameters(self, level: float = 0.95) -> pd.DataFrame:
        """The `mean`, `sd` and equal-tailed interval of each parameter of the covariance."""
        if not (self.state.covariance and self.state.covariance.nodes):
            raise InputError("This fit has independent errors. Pass covariance to fit.")
        return summarize_parameters(self.state.covariance, level)

    def sample(self, draws: int = 1000, seed: int | None = None) -> Draws:
        count = require_count("draws", draws, 1, 1e8)
        return self.parameters.sample_parameters(count, np.random.default_rng(seed))

    # Prediction

    def predictive(
        self,
        X: object,
        *,
        noise: bool = True,
        scale: Scale = "response",
        weights: object = None,
        **row_variables: object,
    ) -> Distribution:
        """The distribution of each new row's response or, without `noise`, of its mean.

        With scale="link" it is that of the linear predictor, which has no noise.
        """
        require_flag("noise", noise)
        require_choice("scale", scale, "response", "link")
        rows = NewRowReader(self.state, X, row_variables).read_rows(weights)
        if scale == "link":
            return self.parameters.compute_link_predictive(rows)
        return self.parameters.compute_predictive(rows, noise)

    def predict(
        self, X: object, *, scale: Scale = "response", **row_variables: object
    ) -> FloatArray:
        """The posterior mean of the response, or with scale="link" of the linear predictor.

        Under `Cox` the response scale is the hazard, relative to a row at the fit's column means.
        """
        require_choice("scale", scale, "response", "link")
        covariance = self.state.covariance
        # Only the forecast of an autoregression depends on the new row's weight.
        is_weighted = covariance and covariance.error_model.last_rows is not None
        rows = NewRowReader(self.state, X, row_variables).read_rows(None if is_weighted else 1)
        if scale == "link":
            return self.parameters.compute_link_predictive(rows).mean
        return self.parameters.compute_mean(rows)

    def predict_interval(
        self,
        X: object,
        level: float = 0.95,
        *,
        noise: bool = True,
        scale: Scale = "response",
        weights: object = None,
        **row_variables: object,
    ) -> FloatArray:
        """Equal-tailed, with shape (rows, 2)."""
        return self.predictive(
            X, noise=noise, scale=scale, weights=weights, **row_variables
        ).interval(level)

    def log_predictive_density(
        self, X: object, y: object = None, *, weights: object = None, **row_variables: object
    ) -> FloatArray:
        """`y` may be omitted if the fit read it from its data by name, and `X` has that column."""
        rows, response = NewRowReader(self.state, X, row_variables).read_rows_with_response(
            y, weights
        )
        response = self.parameters.encode_response(rows, response)
        return self.parameters.compute_predictive(rows).log_density(response)

    def score(
        self,
        X: object,
        y: object = None,
        level: float = 0.95,
        *,
        weights: object = None,
        **row_variables: object,
    ) -> FloatSeries:
        """Means over held-out rows: `lps` (minus the log density), `crps`, `squared_error`, `coverage`.

        A binary response also has `brier` and `auc`. `Cox` has only `lps`, which is from the partial
        likelihood of these rows, and `concordance`.
        """
        rows, response = NewRowReader(self.state, X, row_variables).read_rows_with_response(
            y, weights
        )
        names = list_scores(self.family, rows.row_variables)
        scores = pd.DataFrame(self.parameters.score_rows(rows, response, level, names))
        if (counts := get_copy_counts(self.family, rows.weights)) is not None:
            scores = scores.mul(counts / counts.mean(), axis=0)
        return scores.mean()

    # Checks. They take the rows of the fit, as `score` takes rows, and drop incomplete ones.

    def compute_residuals(
        self, X: object, y: object = None, **row_variables: object
    ) -> pd.DataFrame:
        """`observed`, `fitted`, their difference `residual`, and that `standardized`.

        The last is in units of the error's SD, or of its scale under Student t errors. For other
        families it is a quantile residual, randomized for counts. For Cox's model, `observed` is
        the event, and the two residuals are the martingale and deviance ones.
        """
        rows = read_fitted_rows(self.state, X, y, row_variables)
        return tabulate_residuals(self.parameters, rows)

    def find_downweighted_rows(
        self, X: object, y: object = None, *, max_weight: float = 0.3, **row_variables: object
    ) -> pd.DataFrame:
        """Under Student t errors, the residuals of the rows with a `weight` up to `max_weight`.

        A row that is fitted exactly has weight 1. The most downweighted row is first.
        """
        rows = read_fitted_rows(self.state, X, y, row_variables)
        return find_downweighted_rows(self.parameters, rows, max_weight)

    def fit_least_squares(
        self,
        X: object,
        y: object = None,
        *,
        model: Literal["best", "median"] | Names = "median",
        clusters: object = None,
        level: float = 0.95,
        **row_variables: object,
    ) -> LeastSquares:
        """Fit one model by least squares, with the fit's weights, fixed effects and controls.

        `clusters` are labels or the name of their column, and default to a covariance's groups.
        Without either, the standard errors are robust to heteroskedasticity alone. Pass the result
        to `to_latex` or its like as `least_squares`, to show it beside the average.
        """
        terms = np.union1d(self._resolve_model(model), self.state.model_space.constraints.forced)
        rows = read_fitted_rows(self.state, X, y, row_variables)
        rows.require_row_count(self.rows)
        return fit_least_squares(rows, self.state.terms.get_columns(terms), clusters, level)

    # Chains

    def trace(self) -> pd.DataFrame:
        """Each chain's model size and log posterior, at regular intervals."""
        return traces.build_trace_table(self.state)

    @property
    def effective_sample_size(self) -> FloatSeries:
        """The number of independent draws with the same `pip_se`. NaN where that is zero."""
        traces.require_traces(self.state)
        return (self.pip * (1 - self.pip) / self.pip_se.where(self.pip_se > 0) ** 2).rename("ess")

    def to_arviz(self, terms: Names | None = None) -> Any:
        """The traces of size, log posterior and inclusion, by default of up to 1,000 terms."""
        return traces.convert_to_arviz(self.state, self._select_terms(terms, _MAX_ARVIZ_TERMS))

    # Output

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, from which `bmakit.load` restores the whole fit."""
        write_fit(path, replace(self, state=self.parameters.build_saved_state()))

    def _build_report(self, has_intercept_sd: bool, **options: Unpack[TableOptions]) -> Report:
        summary, state, model_space = self.summary(), self.state, self.state.model_space
        if model_space.is_constrained and (implied := compute_implied_prior(model_space)):
            summary["prior"] = implied.pip[model_space.terms.term_of_column]
        components: dict[str, object] = {} if self.family.is_gaussian else {"Family": self.family}
        components |= {"Prior": self.prior, "Model prior": self.model_prior, "Search": self.search}
        settings = describe_data(state.schema) + [(k, repr(v)) for k, v in components.items()]
        if self.seed is not None or isinstance(self.search, Enumerate):
            settings.append(("Seed", "none needed" if self.seed is None else str(self.seed)))
        statistics = [("Mean size", f"{self.mean_size:.2f}")]
        if (r_squared := self.r_squared) is not None:
            statistics.insert(0, ("R²", describe_r_squared(state, r_squared)))
        if self.shrinkage is not None:
            statistics.append(("Shrinkage", f"{self.shrinkage:.4f}"))
        intercept = {}
        if self.family.has_intercept:
            sd = self.intercept_sd if has_intercept_sd else np.nan
            intercept = {"pip": 1.0, "mean": self.intercept, "sd": sd}
        return Report(
            f"Bayesian model averaging: {self.rows:,} rows, {len(self.pip):,} candidate terms",
            settings + describe_covariance(state.covariance),
            summary,
            intercept,
            statistics,
            self.median_model,
            self._tabulate_models(state.top_models.truncate(10)),
            self.omitted_mass,
            self.sampling,
            self.notes,
            **options,
        )

    def _build_quick_report(self) -> Report:
        """Printing starts no search, and refits no large models, so it can lack the intercept's SD."""
        state = self.state
        is_quick = (
            (bool(state.traces) or state.lists_all_models)
            and len(self.mean) <= _MAX_COLUMNS_FOR_PRINTED_INTERCEPT_SD
            and self.family.is_gaussian
            and not state.covariance
        )
        return self._build_report(is_quick)

    def to_text(self, **options: Unpack[TableOptions]) -> str:
        """The table of estimates, with the settings and notes.

        Args:
            digits: Decimal places. The default is four significant digits.
            labels: A mapping from the names of columns, terms and the response to the text to show.
            least_squares: The result of `fit_least_squares`, to show beside the average.
            diagnostics: Whether to show the search, its Monte Carlo errors and its best models.
                The default is True for text and HTML, and False for LaTeX and Markdown.
        """
        return self._build_report(True, **options).render("text")

    def to_latex(self, **options: Unpack[TableOptions]) -> str:
        """See `to_text` for the options."""
        return self._build_report(True, **options).render("latex")

    def to_markdown(self, **options: Unpack[TableOptions]) -> str:
        """See `to_text` for the options."""
        return self._build_report(True, **options).render("markdown")

    def to_html(self, **options: Unpack[TableOptions]) -> str:
        """See `to_text` for the options."""
        return self._build_report(True, **options).render("html")

    def _repr_html_(self) -> str:
        return self._build_quick_report().render("html")

    def __repr__(self) -> str:
        return self._build_quick_report().render("text")


def load(path: str | os.PathLike[str]) -> Posterior:
    """Open a file that `Posterior.save` wrote, in this release or any earlier one."""
    return read_fit(path, Posterior)
