"""Each row's influence on the inclusion probabilities."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from bmakit import _core, tables
from bmakit._analysis.row_deletion import estimate_deletions
from bmakit._analysis.row_subsets import create_subset_runner
from bmakit._arrays import FloatSeries
from bmakit._covariance.arguments import ErrorArguments
from bmakit._data.rows import RowVariable
from bmakit._data.table import EncodedData
from bmakit._errors import InputError, require_count
from bmakit._execution.checkpoint import CheckpointStore
from bmakit._execution.worker_pool import SerialWorkerPool, WorkerPool, validate_execution_options
from bmakit._fit_runner import FitOptions
from bmakit._posterior.fitted_rows import read_fitted_rows
from bmakit._posterior.posterior import Names, Posterior
from bmakit._posterior.report import format_labelled_line

_MAX_DEFAULT_TERM_COUNT = 100
_MAX_ESTIMATED_CHANGE = 0.05
_PRINTED_ROW_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    pip: FloatSeries
    """With all rows."""
    pip_without: pd.DataFrame
    """Without each row, with a column for each term."""
    method: pd.Series
    """By row: "refit", "reweighted", or "unreliable" for a reweighting that needs a refit."""
    notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """Each row's largest change in a PIP, and its term. The most influential row is first."""
        without = self.pip_without.to_numpy()
        changes = without - self.pip.to_numpy()
        rows, terms = np.arange(len(changes)), np.abs(changes).argmax(axis=1)
        columns = {
            "term": self.pip.index[terms],
            "pip": self.pip.to_numpy()[terms],
            "pip_without": without[rows, terms],
            "change": changes[rows, terms],
            "method": self.method.to_numpy(),
        }
        frame = pd.DataFrame(columns).set_axis(self.pip_without.index)
        return frame.sort_values("change", key=abs, ascending=False, kind="stable")

    def __repr__(self) -> str:
        notes = (format_labelled_line("Note", note) for note in self.notes)
        return "\n".join([tables.render(self.table.head(_PRINTED_ROW_COUNT), digits=3), *notes])


def compute_influence(
    post: Posterior,
    X: object,
    y: object = None,
    *,
    terms: Names | None = None,
    max_refits: int = 100,
    threads: int | None = None,
    progress: bool = True,
    **row_variables: object,
) -> Influence:
    """Compute the inclusion probabilities without each row of the fit.

    Reweighting the fit's models estimates them for all rows. It is unstable for the rows that
    matter most, so those are fitted again with the same priors and search.

    Args:
        X: The rows of the fit. `y` and `row_variables`, such as `weights`, are as for `score`.
        terms: The default is the hundred most probable.
        max_refits: The maximum number of rows to refit. The least stable are first.
    """
    if not isinstance(post, Posterior):
        raise InputError(f"post must be the result of fit; got {type(post).__name__}.")
    max_refits = require_count("max_refits", max_refits, 0)
    validate_execution_options(threads, progress, None)
    options = _recover_options(post)
    rows = read_fitted_rows(post.state, X, y, row_variables)
    rows.require_row_count(post.rows)
    if terms is None:
        terms = post.pip.index[np.sort(np.argsort(-post.pip.to_numpy())[:_MAX_DEFAULT_TERM_COUNT])]
    if not len(indices := post.state.terms.find_indices(terms, "terms")):
        raise InputError("terms must name at least one term.")
    pip, estimates = post.pip.iloc[indices], estimate_deletions(post, rows, indices)
    pip_without = np.clip(pip.to_numpy() + estimates.changes, 0, 1)
    priority = np.maximum(
        estimates.instability, np.abs(estimates.changes).max(axis=1) / _MAX_ESTIMATED_CHANGE
    )
    method = np.where(priority > 1, "unreliable", "reweighted")
    selected = np.argsort(-priority)[: min(max_refits, np.sum(priority > 1))].tolist()
    with WorkerPool(threads, progress) as worker_pool:
        refit = partial(_refit_without_row, rows.table, options, worker_pool.cancellation_token)
        results = list(worker_pool.map(refit, selected, "Refitting"))

    notes, unconverged_count = [], 0
    for row, result in zip(selected, results, strict=True):
        if isinstance(result, InputError):
            notes.append(f"Without row {rows.index[row]} there is no fit. {result}")
            continue
        refitted_pip, is_converged = result
        # A term that only this row makes nonconstant is in no model.
        pip_without[row], method[row] = refitted_pip.reindex(pip.index, fill_value=0), "refit"
        unconverged_count += not is_converged
    if unreliable_count := np.sum(priority > 1) - len(selected):
        notes.append(
            f"Rows with unreliable estimates: {unreliable_count:,}. Refitting them takes "
            f"max_refits={len(selected) + unreliable_count}."
        )
    if unconverged_count:
        notes.append(f"In {unconverged_count} refits the search did not converge.")
    return Influence(
        pip,
        pd.DataFrame(pip_without, rows.index, pip.index),
        pd.Series(method, rows.index, name="method"),
        tuple(notes),
    )


def _recover_options(post: Posterior) -> FitOptions:
    state = post.state
    constraints = state.model_space.constraints
    if state.candidate_count > max(1, len(constraints.free_members.values)):
        raise InputError(
            "compute_influence does not support a fit of a Screening, since every row also "
            "influenced which columns were kept. Fit the kept columns directly."
        )
    if np.isnan(state.log_normalizing_constant) and len(state.top_models) == 1 and not state.traces:
        raise InputError("compute_influence needs a model average, but post is one model.")
    options = FitOptions(
        constraints, post.prior, post.model_prior, post.search, post.seed or 0, family=post.family
    )
    if not state.covariance:
        return options
    model = state.covariance.error_model
    names = model.nuisance.required_variables + model.structure.variable_names
    errors = ErrorArguments({name: RowVariable(name) for name in names}, model.label)
    return replace(options, errors=errors)


def _refit_without_row(
    table: EncodedData, options: FitOptions, cancellation_token: _core.CancellationToken, row: int
) -> tuple[FloatSeries, bool] | InputError:
    """Return the inclusion probabilities, and whether the search converged."""
    table = table.select_rows(np.delete(np.arange(table.row_count), row))
    if table.weights is not None:
        mean_weight = table.schema.mean_weight
        table = replace(table, weights=table.weights * mean_weight).normalize_weights()
    try:
        runner, _ = create_subset_runner(table, options)
        post = runner.run(SerialWorkerPool(cancellation_token), CheckpointStore())
    except InputError as error:
        return error
    return post.pip, not runner.warning
