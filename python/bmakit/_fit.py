"""The public entry points that fit models."""

import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Literal

from bmakit._covariance.arguments import CovarianceArgument, ErrorArguments
from bmakit._covariance.fitting import require_rows
from bmakit._data.arguments import DataArguments
from bmakit._data.fit_data import FitData
from bmakit._data.statistics import Statistics
from bmakit._data.table import EncodedData
from bmakit._defaults import resolve_prior
from bmakit._errors import ConvergenceWarning, InputError
from bmakit._execution.checkpoint import CheckpointStore
from bmakit._execution.worker_pool import WorkerPool, validate_execution_options
from bmakit._fit_runner import FitOptions, FitRunner, build_design_for_prior
from bmakit._glm.compatibility import (
    build_family_variables,
    choose_family,
    read_family_data,
    require_compatible,
)
from bmakit._glm.family_prior import compute_full_log_bayes_factor
from bmakit._model.constraints import ModelConstraints
from bmakit._posterior.posterior import Posterior
from bmakit._screening.screen import Screening
from bmakit._term_reduction import omit_absorbed_columns
from bmakit.families import Family
from bmakit.families._base import NonGaussianFamily
from bmakit.model_priors import ModelPrior
from bmakit.priors import Prior
from bmakit.priors._g import require_nonsingular
from bmakit.search import Search


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search. In a console or notebook it is available as `sys.last_value`."""

    posterior: Posterior | None
    """The estimates of the chains so far. None for an enumeration, or during burn-in."""
    resume: Callable[[], Posterior]
    """Continues the search from where it stopped."""


def fit(
    X: object,
    y: object = None,
    *,
    data: object = None,
    family: Family | None = None,
    prior: Prior | None = None,
    model_prior: ModelPrior | None = None,
    search: Search | None = None,
    always: Iterable[Hashable] | None = None,
    fixed_effects: object = None,
    controls: object = None,
    covariance: CovarianceArgument = None,
    groups: Mapping[Hashable, Iterable[Hashable]] | Iterable[Iterable[Hashable]] | None = None,
    heredity: Literal["strong", "weak", "none"] | None = None,
    max_size: int | None = None,
    weights: object = None,
    offset: object = None,
    trials: object = None,
    event: object = None,
    missing: Literal["raise", "drop"] = "raise",
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Posterior:
    """Averages over the regressions of `y` on subsets of the terms of `X`.

    Args:
        X: An array, a data frame or a formula; or `Statistics`, or the result of `screen`.
        y: The response, or its name in `X`.
        data: The frame that a formula refers to. A Dask frame or a Parquet file is read in chunks.
        family: The default is `Binomial()` for a response with two values, and else `Gaussian()`.
        prior: On the coefficients. The default is `ZellnerSiow()`, or for the Gibbs samplers
            `NonConjugateNormal()`. With any other family it is `NonConjugateNormal()`, with
            omega = 1 for the logit link.
        model_prior: The default is `BetaBinomial(1, b)`, where b is 3K / (n - 1 - K) rounded up,
            and at most K. It is 1 if there are over four rows per column.
        search: The default is `Enumerate()` where that takes seconds, and else `Adaptive()`.
        always: Terms that are in every model, under the prior on the coefficients.
        fixed_effects: One or two columns, by name or as labels, to project out under a flat prior.
        controls: Columns to project out too, by name or as a table. A list can also hold `Trends`.
        covariance: Of the errors, from `bmakit.covariances`. The default is independence.
        groups: Terms that enter together, as lists or as a mapping from each group's name.
        heredity: Whether an interaction needs all its parents (the default), one, or none.
        max_size: The maximum number of terms in a model, forced ones included.
        weights: Precision weights, or the name of their column. With a binomial, count or Cox
            family, a weight instead counts copies of its row.
        offset: Added to the linear predictor, such as the log of an exposure. An array or a name.
        trials: For `Binomial`, the number of trials of which `y` counts the successes.
        event: For `Cox`, 1 where `y` is the time of the event, and 0 where it is censored.
        missing: Whether to raise InputError for NaN, or to drop its rows for all models.
        seed: Fixes the result, whatever the threads or the executor.
        threads: The default is one for each core.
        executor: Runs the chains, or the chunks of an enumeration, instead of the threads.
        checkpoint: A file that keeps the search's state. The same call resumes from it, and a
            longer search extends it.
        progress: Whether to show a bar once the fit has taken a second.
    """
    FitOptions.validate(prior, model_prior, search, seed, family)
    validate_execution_options(threads, progress, executor)
    errors = ErrorArguments.parse(covariance, controls)
    row_variables = build_family_variables(offset, trials, event) | dict(errors.row_variables)
    arguments = DataArguments(X, y, data, weights, fixed_effects, missing, row_variables)
    if errors:
        require_rows(errors, arguments)
    fit_data: FitData
    if isinstance(X, Screening):
        arguments.require_only_x("Screening")
        fit_data, unscreened = X.get_fit_data(), X.table.index
    else:
        fit_data, unscreened = read_family_data(arguments, family, threads, progress), None
    family, constraint_arguments = (
        family or choose_family(fit_data),
        (always, groups, heredity, max_size),
    )
    constraints = ModelConstraints.from_arguments(fit_data.schema.terms, *constraint_arguments)
    if unscreened is None:
        reduced = omit_absorbed_columns(fit_data, constraints, resolve_prior(prior, search, family))
        if reduced is not fit_data:
            fit_data = reduced
            constraints = ModelConstraints.from_arguments(
                reduced.schema.terms, *constraint_arguments
            )
    if isinstance(X, Statistics) and X.summary and X.summary.max_size and max_size is None:
        constraints = replace(constraints, max_size=len(constraints.forced) + X.summary.max_size)
    options = FitOptions(constraints, prior, model_prior, search, seed, unscreened, errors, family)
    runner = FitRunner(fit_data, options)
    if not runner.search.is_resumable and (executor or checkpoint):
        raise InputError(
            f"search={runner.search!r} is sequential, and supports neither executor nor checkpoint."
        )
    create_worker_pool = partial(WorkerPool, threads, progress, executor)
    return _run_interruptibly(runner, CheckpointStore(checkpoint), create_worker_pool)


def _run_interruptibly(
    runner: FitRunner,
    checkpoint_store: CheckpointStore,
    create_worker_pool: Callable[[], WorkerPool],
) -> Posterior:
    with create_worker_pool() as worker_pool:
        try:
            posterior = runner.run(worker_pool, checkpoint_store)
        except KeyboardInterrupt:
            checkpoint_store.suspend()
            interrupted = Interrupted(
                "bmakit kept its state: see this exception's .posterior and .resume()."
            )
            interrupted.posterior = runner.partial_posterior
            interrupted.resume = partial(
                _run_interruptibly, runner, checkpoint_store, create_worker_pool
            )
            raise interrupted from None
    checkpoint_store.write()
    if checkpoint_store.write_error:
        note = (
            f"The fit finished, but its checkpoint is out of date. {checkpoint_store.write_error}"
        )
        posterior = replace(posterior, notes=(*posterior.notes, note))
    if runner.warning:
        warnings.warn(runner.warning, ConvergenceWarning, stacklevel=3)
    return posterior


def log_bayes_factor(
    X: object,
    y: object,
    *,
    prior: Prior | None = None,
    family: Family | None = None,
    offset: object = None,
    trials: object = None,
    event: object = None,
) -> float:
    """The log Bayes factor of the model with every column of `X` against the null model.

    The arguments and their defaults are those of `fit`.
    """
    FitOptions.validate(prior, None, None, None, family)
    arguments = DataArguments(X, y, row_variables=build_family_variables(offset, trials, event))
    data = read_family_data(arguments, family, None, progress=False)
    family = family or choose_family(data)
    prior = resolve_prior(prior, None, family)
    require_compatible(family, prior, None, data, has_error_model=False)
    with WorkerPool() as worker_pool:
        if isinstance(family, NonGaussianFamily) and isinstance(data, EncodedData):
            return compute_full_log_bayes_factor(data, family, prior, worker_pool)
        design, _ = build_design_for_prior(data, prior, worker_pool)
    model = list(range(design.column_count))
    if not prior.allows_singular_models:
        require_nonsingular(design, model, prior)
    prior.validate_model(design, model)
    core_prior = prior.bind_design(design).build_core_prior(design, design.column_count)
    return core_prior.compute_log_bayes_factor(design.core, model)
