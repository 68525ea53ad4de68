"""The subcommands. Each docstring is the subcommand's help text."""

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
lazy from distributed import Client

import bmakit
from bmakit._cli import inputs, output
from bmakit._cli.fine_mapping import FineMappingAnalyses, read_statistics
from bmakit._cli.fit_analyses import FitAnalyses, needs_rows, separate_rows
from bmakit._cli.output import CommandResult, ExitCode
from bmakit._errors import InputError, require_number
from bmakit.families._base import NonGaussianFamily
lazy from bmakit._analysis.growth import compare_priors
lazy from bmakit._cli.html_report import render_report

_SCHEDULER_TIMEOUT_SECONDS = 10


def run_fit(options: Namespace) -> ExitCode:
    """average over the regressions of one column on the others"""
    inputs.validate_paths(options)
    arguments = inputs.build_model_arguments(options, allow_chunks=not needs_rows(options))
    rows = separate_rows(options, arguments)
    with _connect_to_scheduler(options.scheduler) as executor:
        post = bmakit.fit(
            **arguments, prior=options.prior, executor=executor, checkpoint=options.checkpoint
        )
    return _write_fit(FitAnalyses(post, options, rows))


def run_finemap(options: Namespace) -> ExitCode:
    """find credible sets from z scores or cross-products"""
    inputs.validate_paths(options)
    require_number("--level", options.level, 0, 1)
    statistics, positions = read_statistics(options)
    arguments = inputs.build_search_arguments(options)
    with _connect_to_scheduler(options.scheduler) as executor:
        post = bmakit.fit(
            statistics,
            **arguments,
            prior=options.prior,
            executor=executor,
            checkpoint=options.checkpoint,
        )
    return _write_fit(FineMappingAnalyses(post, options, statistics.flipped, positions))


def _write_fit(analyses: FitAnalyses) -> ExitCode:
    post, options = analyses.post, analyses.options
    is_saved = options.save and output.try_write(options, "--save", lambda: post.save(options.save))
    is_complete = analyses.compute_requested()
    exit_code = output.write_result(options, analyses.extend_result(_summarize_fit(post)))
    # The report is the slowest output, so it is last: an interrupt there loses no other.
    writers = {
        "--residuals": lambda: output.write_text(options.residuals, analyses.render_residuals()),
        "--report": lambda: output.write_text(
            options.report, render_report(analyses, Path(options.file).name)
        ),
    }
    for option, write in writers.items():
        if getattr(options, option.removeprefix("--"), None):
            is_complete &= output.try_write(options, option, write)
    if (options.save and not is_saved) or not is_complete:
        exit_code = ExitCode.OUTPUT_FAILED
    if exit_code == ExitCode.OUTPUT_FAILED:
        path = options.save if is_saved else output.save_recovery_file(post)
        output.print_to_stderr(
            f"The fit is saved in {path!r}, for bmakit predict or bmakit.load."
            if path
            else "No recovery file could be written in the working or the temporary directory."
        )
    return exit_code


def run_predict(options: Namespace) -> ExitCode:
    """predict new rows from a saved fit"""
    inputs.validate_paths(options)
    post = bmakit.load(options.fit)
    post = post.conditional_on(options.model) if options.model else post
    frame = inputs.read_file(options, post.state.schema.regressors)
    index: Any = pd.RangeIndex(1, len(frame) + 1, name="row")
    if options.label:
        index = pd.Index(frame[inputs.find_columns(frame, [options.label])[0]])
    notes = list(frame.attrs.get("notes", ()))
    if options.times:
        lower, upper = post.survival_interval(frame, options.times, options.level).reshape(-1, 2).T
        survival = post.survival(frame, options.times).to_numpy().ravel()
        columns = {"survival": survival, "lower": lower, "upper": upper}
        index = pd.MultiIndex.from_product([index, options.times], names=[index.name, "time"])
    else:
        quantity = _get_noiseless_quantity(post)
        notes += [f"The results are of {quantity}."] if quantity else []
        distribution = post.predictive(frame, noise=quantity is None)
        lower, upper = distribution.interval(options.level).T
        columns = {"mean": distribution.mean, "sd": distribution.sd, "lower": lower, "upper": upper}
    return output.write_result(options, CommandResult(pd.DataFrame(columns, index), notes))


def _get_noiseless_quantity(post: bmakit.Posterior) -> str | None:
    """Return what to predict where the response itself has no useful interval."""
    variables, schema = post.family.row_variables, post.state.schema
    if "event" in variables:
        return "the hazard, relative to a row at the fit's column means"
    if "trials" in variables and "trials" not in schema.row_variables and schema.response_levels:
        return f"the probability that {schema.response_name} is {schema.response_levels[1]}"
    return None


def run_screen(options: Namespace) -> ExitCode:
    """drop the columns whose Bayes factors are below a threshold"""
    inputs.validate_paths(options)
    screening = bmakit.screen(
        inputs.read_candidates(options, [options.response]),
        options.response,
        family=options.family,
        prior=options.prior,
        threshold=options.threshold,
        stages=options.stages,
        missing=options.missing,
        threads=options.threads,
    )
    result = CommandResult(
        screening.table.rename_axis("term"),
        screening.selected_data.notes,
        json_fields={"kept": screening.kept},
        formatters={"text": screening.__repr__},
    )
    return output.write_result(options, result)


def run_compare(options: Namespace) -> ExitCode:
    """score several priors on the same held-out rows"""
    inputs.validate_paths(options)
    with _connect_to_scheduler(options.scheduler) as executor:
        validation = bmakit.cross_validate(
            **inputs.build_model_arguments(options),
            priors=options.prior,
            folds=options.folds,
            splits=options.splits,
            test_share=options.test_share,
            executor=executor,
        )
    result = CommandResult(validation.table, validation.notes, converged=validation.converged)
    return output.write_result(options, result)


def run_growth(options: Namespace) -> ExitCode:
    """compare the normal, Cauchy and g priors on the bundled growth data"""
    output.print_to_stdout(compare_priors(options.evidence, options.draws, options.seed))
    return ExitCode.SUCCESS


def _summarize_fit(post: bmakit.Posterior) -> CommandResult:
    converged = post.sampling is None or post.sampling.converged
    covariance: dict[str, Any] = {}
    if (state := post.state.covariance) and state.nodes:
        parameters = post.covariance_parameters().to_dict("index")
        covariance = {"covariance": state.error_model.label, "covariance_parameters": parameters}
    family: dict[str, Any] = {}
    if isinstance(post.family, NonGaussianFamily) and post.family.has_precision:
        family = {"family_parameters": post.family_parameters().to_dict("index")}
    return CommandResult(
        post.summary().rename_axis("term"),
        post.notes,
        json_fields={
            "rows": post.rows,
            "family": repr(post.family),
            "prior": repr(post.prior),
            "model_prior": repr(post.model_prior),
            "search": repr(post.search),
            "response": post.state.schema.response_name,
            "weights": post.state.schema.weights_label,
            "seed": post.seed,
            "r_squared": post.r_squared,
            "intercept": post.intercept,
            "mean_size": post.mean_size,
            "converged": converged,
            "top_models": post.top_models(10).to_dict("records"),
            **covariance,
            **family,
        },
        converged=converged,
    )


def _connect_to_scheduler(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        return Client(address, timeout=_SCHEDULER_TIMEOUT_SECONDS)  # type: ignore[no-untyped-call]
    except (ImportError, OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to --scheduler={address!r} (the extra 'dask' installs Dask): {error}"
        ) from error
