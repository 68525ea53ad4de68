"""Pools the statistics of a set of chains into diagnostics and a search result."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pandas as pd

from bmakit import _core
from bmakit._arrays import FloatArray, RaggedArray
from bmakit.search import _diagnostics
from bmakit.search._chains import ChainRunner
from bmakit.search._mode_finder import Mode
from bmakit.search._model_sample import Trace
from bmakit.search._results import Sampling, SearchInterrupted, SearchResult, TopModels

MAX_RHAT = 1.01


class ChainSummary:
    """A snapshot, valid until the chains advance. `pip`, `pip_se` and `rhat` are by term."""

    def __init__(self, runner: ChainRunner) -> None:
        runner.require_current()
        self._runner, self._context = runner, runner.context
        spec, exchangeable = self._context.spec, self._context.exchangeable_columns
        column_count, terms = spec.design.column_count, spec.model_space.terms
        batches = np.stack([chain.batch_means.T[:, :column_count] for chain in runner.chains])
        if exchangeable:
            batches = exchangeable.average_within_groups(batches)
        if len(terms) < column_count:
            batches = batches[:, :, terms.members.first_values]
        batch_count = runner.chains[0].fractional_batch_count
        self._visit_totals = np.sum([chain.visit_totals for chain in runner.chains], 0, float)
        self.pip = batches.mean(axis=(0, 1))
        self.pip_se = _diagnostics.estimate_standard_error(batches, batch_count)
        self.rhat = _diagnostics.compute_split_rhat(batches)

    @property
    def mean_term_count(self) -> float:
        """Without the forced terms."""
        return float(self.pip[self._context.spec.model_space.constraints.free].sum())

    def has_mixed(self, max_se: float) -> bool:
        return bool(self.pip_se.max() <= max_se and self.rhat.max() < MAX_RHAT)

    @cached_property
    def _pooled(self) -> _core.PooledModels:
        runner, problem = self._runner, self._context.problem
        return self._context.worker_pool.call(
            lambda: _core.PooledModels(problem, runner.chains, runner.settings.capacity), None
        )

    @cached_property
    def _visits(self) -> tuple[FloatArray, FloatArray]:
        """The pooled models' log posteriors, and their visits in even and in odd rounds."""
        models = self._pooled.top_models
        return models.log_bayes_factors + models.log_priors, np.array(self._pooled.visits, float)

    @cached_property
    def log_normalizing_constant(self) -> float:
        runner = self._runner
        if runner.config.gibbs and runner.config.gibbs[0] > 0:
            return math.nan  # with a spike, the posterior is not proportional to the evidence
        return _diagnostics.estimate_log_normalizing_constant(*self._visits, self._visit_totals)

    @cached_property
    def top_models(self) -> TopModels:
        frequencies = None
        if math.isnan(self.log_normalizing_constant):
            frequencies = self._visits[1].sum(axis=1) / self._visit_totals.sum()
        return TopModels.from_core(
            self._pooled.top_models, self.log_normalizing_constant, frequencies
        )

    def list_probable_models(self, min_probability: float) -> dict[tuple[int, ...], float]:
        columns, probabilities = self.top_models.columns, self.top_models.probability
        indices = np.flatnonzero(probabilities > min_probability).tolist()
        return {tuple(columns[index]): float(probabilities[index]) for index in indices}

    def find_missed_mode(self, modes: Sequence[Mode]) -> Mode | None:
        """Return a model that is too probable to be consistent with the estimated `pip`."""
        first_columns = self._context.spec.model_space.terms.members.first_values
        for mode in modes:
            # No model is more probable than the state of any one of its terms.
            bound = np.where(np.isin(first_columns, mode.columns), self.pip, 1 - self.pip).min()
            if bound < 0.03 and mode.log_posterior - self.log_normalizing_constant > math.log(0.1):
                return mode
        return None

    def _get_observation_interval(self, observed_count: int) -> int:
        """A working set observes several models in each conditional interval."""
        interval = self._runner.conditional_interval
        return max(interval * (self._runner.draws // interval) // max(observed_count, 1), 1)

    def build_result(self, has_mixed: bool, missed_mode: Mode | None = None) -> SearchResult:
        runner, chains, pooled = self._runner, self._runner.chains, self._pooled
        self._context.worker_pool.progress_bar.close()
        proposed, accepted = runner.count_moves()
        moves = [move for move in _core.MOVE_NAMES if proposed[move] and move != "escape"]
        log_posteriors, visits = self._visits
        sampling = Sampling(
            chains=len(chains),
            draws=runner.draws,
            acceptance=pd.Series([accepted[move] / proposed[move] for move in moves], moves),
            rhat=pd.Series(self.rhat, self._context.spec.model_space.terms.names, name="rhat"),
            converged=has_mixed and not missed_mode,
            distinct_models=round(pooled.distinct_count),
            distinct_is_exact=pooled.is_distinct_count_exact,
            visit_correlation=_diagnostics.compute_correlation(
                visits.sum(axis=1), np.exp(log_posteriors - log_posteriors.max())
            ),
        )
        reason = (
            f"the largest R-hat is {self.rhat.max():.3f} and the largest pip_se "
            f"{self.pip_se.max():.4f}. Run them for longer."
        )
        if missed_mode:
            reason = (
                f"they missed a model of {len(missed_mode.columns):,} columns, whose log posterior "
                f"relative to their best is {missed_mode.log_posterior - log_posteriors.max():+,.1f}"
                ". Use Adaptive(), with a larger max_draws if necessary."
            )
        note = f"The chains have not converged after {runner.draws:,} proposals each: {reason}"
        traces = tuple(
            Trace(
                RaggedArray.from_core(trace.models),
                trace.hashes,
                trace.log_posteriors,
                trace.stride * self._get_observation_interval(trace.observed_count),
            )
            for trace in (chain.trace for chain in chains)
        )
        return SearchResult(
            _core.pool_moments(chains),
            np.sum([chain.size_visits for chain in chains], axis=0) / self._visit_totals.sum(),
            self.top_models,
            self.log_normalizing_constant,
            self.pip_se,
            sampling,
            traces,
            notes=() if sampling.converged else (note,),
        )


@contextmanager
def capture_partial_result(runner: ChainRunner) -> Iterator[None]:
    """Convert Ctrl-C to `SearchInterrupted`, with the result so far if there is one."""
    try:
        yield
    except KeyboardInterrupt:
        has_result = runner.is_current and runner.draws >= 8 * runner.conditional_interval
        result = ChainSummary(runner).build_result(has_mixed=False) if has_result else None
        raise SearchInterrupted(result) from None
