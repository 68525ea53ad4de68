"""Compares priors by their predictions of held-out rows."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from bmakit import _core, tables
from bmakit._analysis.component_labels import label_components
from bmakit._analysis.row_subsets import create_subset_runner
from bmakit._analysis.splits import Split, plan_splits
from bmakit._arrays import FloatArray, FloatSeries, IndexArray, as_list
from bmakit._covariance.arguments import CovarianceArgument, ErrorArguments
from bmakit._data.arguments import DataArguments
from bmakit._data.column_statistics import compute_column_statistics
from bmakit._data.table import EncodedData, read_table
from bmakit._defaults import resolve_prior
from bmakit._errors import InputError, require_choice, require_number
from bmakit._execution.checkpoint import CheckpointStore
from bmakit._execution.remote_cancellation import create_remote_cancellation_token
from bmakit._execution.worker_pool import SerialWorkerPool, WorkerPool
from bmakit._fit_runner import FitOptions
from bmakit._glm.compatibility import build_family_variables, choose_family, require_compatible
from bmakit._glm.likelihood import read_outcomes
from bmakit._model.constraints import ModelConstraints
from bmakit._outcomes.scoring import get_copy_counts, list_scores
from bmakit._posterior.new_rows import select_predictable_rows
from bmakit._posterior.report import format_labelled_line
from bmakit.families._base import Family, NonGaussianFamily
from bmakit.model_priors import ModelPrior
from bmakit.priors import Prior
from bmakit.search import Search


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Held-out scores. `lps`, `crps` and `squared_error` are better when lower.

    The values of `auc` and `concordance` by row are pseudo-values, whose mean is the split's score.
    """

    by_row: pd.DataFrame
    """A column for each score, indexed by prior, split, and the row's position among those used."""
    notes: tuple[str, ...]
    converged: bool
    """Whether the search of every fit converged."""
    clusters: IndexArray | None = None
    """Each row's group under the covariance."""
    copy_counts: FloatArray | None = None
    """Each row's relative weight in the means, where the family's weights count copies."""

    def _get_row_weights(self) -> pd.DataFrame:
        """Zero where a score is undefined, as is the AUC of a split without events."""
        weights = self.by_row.notna().astype(float)
        if self.copy_counts is None:
            return weights
        return weights.mul(self.copy_counts[weights.index.get_level_values("row")], axis=0)

    @property
    def by_split(self) -> pd.DataFrame:
        weights, levels = self._get_row_weights(), ["prior", "split"]
        totals = (self.by_row * weights).groupby(levels, sort=False).sum()
        return totals / weights.groupby(levels, sort=False).sum()

    @property
    def table(self) -> pd.DataFrame:
        """By score and prior: the mean, and its difference from the first prior's, with their errors.

        Splits overlap, so the errors treat the rows, or the groups of a covariance, as independent.
        """
        by_score = {}
        totals = self._get_row_weights().groupby(["prior", "row"], sort=False).sum()
        for score, values in self.by_row.items():
            means = values.groupby(["prior", "row"], sort=False).mean().unstack("prior", sort=False)
            counts = totals[score].unstack("prior", sort=False)
            mean, se = _compute_mean_and_se(means, counts, self.clusters)
            difference, difference_se = _compute_mean_and_se(
                means.sub(means.iloc[:, 0], axis=0), counts, self.clusters
            )
            by_score[score] = pd.DataFrame(
                {"mean": mean, "se": se, "difference": difference, "difference_se": difference_se}
            )
        return pd.concat(by_score, names=["score", "prior"])

    def __repr__(self) -> str:
        return "\n".join(
            [
                tables.render(self.table),
                *(format_labelled_line("Note", note) for note in self.notes),
            ]
        )


def _compute_mean_and_se(
    values: pd.DataFrame, counts: pd.DataFrame, clusters: IndexArray | None
) -> tuple[FloatSeries, FloatSeries]:
    """Weight each row by the number of splits that held it out."""
    weights = counts / counts.sum()
    mean = (weights * values).sum(min_count=1)
    deviations = weights * (values - mean)
    if clusters is not None and len(np.unique(labels := clusters[values.index])) > 1:
        deviations = deviations.groupby(labels).sum()
    variance = (deviations**2).sum(min_count=1) * len(deviations) / max(len(deviations) - 1, 1)
    return mean, variance**0.5


def cross_validate(
    X: object,
    y: object = None,
    *,
    data: object = None,
    family: Family | None = None,
    priors: Prior | Iterable[Prior] | Mapping[str, Prior] | None = None,
    cv: object = None,
    folds: int | None = None,
    splits: int | None = None,
    test_share: float = 0.25,
    scores: Iterable[str] | None = None,
    level: float = 0.95,
    model_prior: ModelPrior | None = None,
    search: Search | None = None,
    fixed_effects: object = None,
    controls: object = None,
    covariance: CovarianceArgument = None,
    weights: object = None,
    offset: object = None,
    trials: object = None,
    event: object = None,
    missing: Literal["raise", "drop"] = "raise",
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    **constraints: Any,
) -> Validation:
    """Score each prior on the same held-out rows. Arguments not listed here are those of `fit`.

    Args:
        priors: One, a list, or a mapping from their names.
        cv: Instead of folds: a scikit-learn splitter, or an iterable of (train, test) row indices.
        folds: Holds out each row once. The default is ten folds. Under `RandomIntercept` they keep
            groups whole. Under `AR1` they predict the later half of the periods from earlier ones.
        splits: Instead of folds: the number of random splits, each holding out `test_share` of the rows.
        scores: Any of those of `Posterior.score`, which depend on the family. The default is all.
        level: Of the intervals whose coverage is counted.
    """
    FitOptions.validate(None, model_prior, search, seed, family)
    require_number("level", level, 0, 1)
    errors = ErrorArguments.parse(covariance, controls)
    row_variables = build_family_variables(offset, trials, event) | dict(errors.row_variables)
    table = read_table(DataArguments(X, y, data, weights, fixed_effects, missing, row_variables))
    family = family or choose_family(table)
    priors_by_name = label_components(
        resolve_prior(None, search, family) if priors is None else priors, "priors", Prior
    )
    for prior in priors_by_name.values():
        require_compatible(family, prior, search, table, bool(errors))
    if isinstance(family, NonGaussianFamily):
        read_outcomes(table, family)
    available = list_scores(family, table.row_variables)
    score_names = available if scores is None else [str(name) for name in as_list(scores)]
    for name in score_names or [""]:
        require_choice("Each score", name, *available)
    options = FitOptions(
        ModelConstraints.from_arguments(table.schema.terms, **constraints),
        None,
        model_prior,
        search,
        errors=errors,
        family=family,
    )
    random = np.random.default_rng(seed if seed is None else int(seed))
    plan = plan_splits(table, cv, folds, splits, test_share, random)
    seeds = random.integers(2**63, size=len(plan.splits)).tolist()
    tasks = [
        (replace(options, prior=prior, seed=split_seed), split)
        for prior in priors_by_name.values()
        for split_seed, split in zip(seeds, plan.splits, strict=True)
    ]
    with WorkerPool(threads, progress, executor) as worker_pool:
        # Invalid data raise InputError here, with the counts of the whole table.
        varying = np.arange(table.row_count, dtype=float)  # a constant count is valid
        compute_column_statistics(
            table if family.is_gaussian else replace(table, response=varying), worker_pool
        )
        token = None if worker_pool.executor else worker_pool.cancellation_token
        score_split = partial(_score_split, table, score_names, level, token)
        results = list(worker_pool.map(score_split, tasks, "Validating", remote=True))
    by_row = pd.concat(
        [split_scores for split_scores, _ in results],
        keys=list(product(priors_by_name, range(len(plan.splits)))),
        names=["prior", "split", "row"],
    )
    if by_row.empty:
        raise InputError("No held-out row has fixed effects that the other rows identify.")
    notes = [*table.notes, *plan.notes]
    if skipped_count := sum(len(split.test) for split in plan.splits) - len(by_row) // len(
        priors_by_name
    ):
        notes.append(
            f"Not scored, since their fixed effects were not fitted: {skipped_count:,} held-out rows."
        )
    if unconverged_count := sum(not is_converged for _, is_converged in results):
        notes.append(f"In {unconverged_count} of {len(results)} fits the search did not converge.")
    for name in by_row.columns[by_row.isna().any()]:
        notes.append(f"{name} leaves out the splits that have no pair of rows to compare.")
    copy_counts = get_copy_counts(family, table.weights)
    return Validation(by_row, tuple(notes), not unconverged_count, plan.clusters, copy_counts)


def _score_split(
    table: EncodedData,
    score_names: list[str],
    level: float,
    cancellation_token: _core.CancellationToken | None,
    task: tuple[FitOptions, Split],
) -> tuple[pd.DataFrame, bool]:
    """Return the scores of the test rows, and whether the search converged."""
    if cancellation_token is None:
        with create_remote_cancellation_token() as remote_token:
            return _score_split(table, score_names, level, remote_token, task)
    options, split = task
    training = table.select_rows(split.get_training_rows(table.row_count))
    runner, columns = create_subset_runner(training, options)
    posterior = runner.run(SerialWorkerPool(cancellation_token), CheckpointStore())

    test = table.select_rows(split.test)
    indices, rows = select_predictable_rows(
        posterior.state, replace(test, values=test.values[:, columns])
    )
    scores = posterior.parameters.score_rows(rows, test.response[indices], level, score_names)
    is_converged = not runner.warning and (
        posterior.sampling is None or posterior.sampling.converged
    )
    return pd.DataFrame(scores, split.test[indices]), is_converged
