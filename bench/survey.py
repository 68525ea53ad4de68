"""Times every public call under every family and covariance, and lists the slowest.

    python bench/survey.py [--timeout SECONDS] [--models NAME ...] [--select REGEX] [--output FILE]

`--select` is matched against "model/size/call", as in "gamma/tall/score". Times are CPU seconds on
one thread. Each call runs in a fork of the fitted process, so it finds no cached result, and a
timeout or a crash ends only that call. A call that takes over a third of the timeout on the usual
size is not repeated on the larger ones.
The exit status is 1 if a call raised an exception, crashed or returned NaN.
"""

import argparse
import importlib
import io
import multiprocessing
import pkgutil
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special
from threadpoolctl import threadpool_limits

import bmakit
from bmakit import covariances, families, plots, priors
from bmakit.sklearn import BMAClassifier, BMARegressor

type Calls = dict[str, Callable[[], object]]
type Result = tuple[str, float, str]  # name, seconds, status

# Rows and columns. "tall" and "wide" are ten times "usual" in one dimension.
SIZES = {"small": (96, 5), "usual": (720, 14), "tall": (7200, 14), "wide": (720, 140)}
PERIOD_COUNT = 8
RANDOM_INTERCEPT = covariances.RandomIntercept("unit")
SAMPLING_VARIANCE = covariances.SamplingVariance("se")
MODELS: dict[str, dict[str, Any]] = {
    "gaussian": {},
    "logit": {"family": families.Binomial()},
    "probit": {"family": families.Binomial("probit")},
    "cloglog": {"family": families.Binomial("cloglog"), "trials": "trials"},
    "poisson": {"family": families.Poisson()},
    "negative-binomial": {"family": families.NegativeBinomial()},
    "gamma": {"family": families.Gamma()},
    "student-t": {"family": families.StudentT()},
    "cox": {"family": families.Cox(), "event": "event"},
    "random-intercept": {"covariance": RANDOM_INTERCEPT},
    "ar1": {"covariance": covariances.AR1("period", "unit")},
    "sampling-variance": {"covariance": SAMPLING_VARIANCE},
    "three-levels": {"covariance": [RANDOM_INTERCEPT, SAMPLING_VARIANCE]},
    "trends": {"fixed_effects": "unit", "controls": bmakit.Trends("period", "unit")},
}
COMMAND_OPTIONS = {
    "gaussian": [],
    "logit": [],
    "negative-binomial": ["--family", "NegativeBinomial"],
    "cox": ["--event", "event"],
    "ar1": ["--covariance", "AR1(period, unit)"],
}


def simulate_frame(model: str, row_count: int, column_count: int) -> pd.DataFrame:
    """A panel with two latent factors, a skewed column, a binary one, and five effects."""
    rng = np.random.default_rng(4242)
    X = rng.normal(size=(row_count, 2)) @ rng.normal(0, 0.5, (2, column_count))
    X += rng.normal(size=X.shape)
    X[:, 1], X[:, 2] = np.exp(X[:, 1] / 2), X[:, 2] > 0.5
    predictor = (X[:, :5] - X[:, :5].mean(axis=0)) @ [0.5, -0.3, 0.4, 0.1, 0.05]
    unit, period = np.divmod(np.arange(row_count), PERIOD_COUNT)
    se, mean = rng.uniform(0.2, 1.2, row_count), np.exp(predictor)
    errors = rng.normal(0, np.hypot(se, 0.6)) + rng.normal(0, 0.6, unit[-1] + 1)[unit]
    responses = {
        "gaussian": predictor + rng.normal(size=row_count),
        "logit": 1.0 * (predictor > rng.logistic(size=row_count)),
        "probit": 1.0 * (predictor > rng.normal(size=row_count)),
        "cloglog": rng.binomial(12, special.expit(predictor - 1)),
        "poisson": rng.poisson(4 * mean),
        "negative-binomial": rng.poisson(12 * mean * rng.gamma(2, 0.5, row_count)),
        "gamma": mean * rng.gamma(3, 1, row_count),
        "student-t": predictor + rng.standard_t(3, row_count),
        "cox": rng.exponential(1 / mean),
    }
    frame = pd.DataFrame(X).add_prefix("x").assign(y=responses.get(model, predictor + errors))
    if model == "cox":
        return frame.assign(y=frame["y"].clip(upper=1.5), event=frame["y"] < 1.5)
    if model == "cloglog":
        return frame.assign(trials=12)
    return frame if model in responses else frame.assign(unit=unit, period=period, se=se)


def draw_plot(plot: Callable[..., object], *arguments: object) -> None:
    figure = Figure()
    plot(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="svg")


def run_command(*arguments: str) -> None:
    command = [sys.executable, "-m", "bmakit", *arguments]
    remaining_seconds, _ = signal.getitimer(signal.ITIMER_PROF)
    limit = partial(signal.setitimer, signal.ITIMER_PROF, remaining_seconds)
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    if result.returncode == -signal.SIGPROF:
        signal.raise_signal(signal.SIGPROF)
    if result.returncode:
        raise RuntimeError(result.stderr)


@dataclass
class Scenario:
    model: str
    size: str
    frame: pd.DataFrame

    @property
    def columns(self) -> list[str]:
        return list(self.frame.filter(regex="^x"))

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(self.columns)

    @property
    def options(self) -> dict[str, Any]:
        return MODELS[self.model] | {"seed": 0, "threads": 1, "progress": False}

    def fit(self, **options: Any) -> bmakit.Posterior:
        return bmakit.fit(self.formula, data=self.frame, **self.options, **options)

    def list_fit_calls(self) -> Calls:
        frame, options = self.frame, self.options
        X, y = frame[self.columns], frame["y"]
        calls: Calls = {
            "fit, hyper-g": partial(self.fit, prior=priors.HyperG()),
            "cross_validate": partial(
                bmakit.cross_validate, self.formula, data=frame, folds=3, **options
            ),
        }
        if self.size in ("small", "usual"):
            calls["fit, Cauchy"] = partial(self.fit, prior=priors.NonConjugateCauchy())
            calls["sensitivity"] = partial(bmakit.sensitivity, self.formula, data=frame, **options)
        if MODELS[self.model].keys() <= {"family"}:
            family = options.get("family")
            calls["log_bayes_factor"] = partial(bmakit.log_bayes_factor, X, y, family=family)
        if self.model in ("gaussian", "logit"):
            estimator = BMARegressor() if self.model == "gaussian" else BMAClassifier()
            calls["sklearn"] = lambda: estimator.fit(X, y).predict(X)
            calls["fit, arrays"] = partial(bmakit.fit, X.to_numpy(), y.to_numpy(), **options)
        if self.model == "gaussian":
            z = X.corrwith(y) * np.sqrt(len(X))
            calls |= {
                "screen": partial(bmakit.screen, X, y),
                "read": partial(bmakit.read, "data.csv"),
                "accumulate": lambda: bmakit.fit(bmakit.accumulate(frame, "y"), **options),
                "from_z_scores": lambda: bmakit.fit(
                    bmakit.Statistics.from_z_scores(z, X.corr(), len(X)), **options
                ),
            }
        return calls

    def list_command_calls(self) -> Calls:
        if self.model not in COMMAND_OPTIONS or self.size == "small":
            return {}
        data = ["data.csv", "--formula", self.formula, *COMMAND_OPTIONS[self.model]]
        commands = {"fit": ["fit", *data], "predict": ["predict", "fit.bma", "data.csv"]}
        if self.size == "usual":
            commands["fit --report"] = ["fit", *data, "--report", "report.html"]
        if self.model == "gaussian":
            commands["screen"] = ["screen", "data.csv", "--response", "y"]
            commands["compare"] = ["compare", *data, "--prior", "G", "--prior", "BIC"]
        return {f"bmakit {name}": partial(run_command, *line) for name, line in commands.items()}

    def list_result_calls(self, post: bmakit.Posterior) -> Calls:
        frame, family, has_covariance = self.frame, post.family, "covariance" in self.options
        calls: Calls = {
            name: getattr(post, name)
            for name in [
                "coefficients",
                "jointness",
                "credible_sets",
                "sample",
                "to_text",
                "to_latex",
            ]
        }
        calls |= {
            "print": partial(str, post),
            "top_models": partial(post.top_models, 100),
            "prior_pip": lambda: post.prior_pip,
            "probability": partial(post.probability, all_of=["x3", "x4"]),
            "model_probability": partial(post.model_probability, "median"),
            "conditional_on": partial(post.conditional_on, "best"),
            "coefficient_density": partial(post.coefficient_density, "x3"),
            "estimate_combination": partial(post.estimate_combination, {"x3": 1, "x4": -1}),
            "save": partial(post.save, "fit.bma"),
            "load": partial(bmakit.load, "fit.bma"),
            "predict_interval, one row": partial(post.predict_interval, frame[:1], noise=False),
            "predict_interval, mean": partial(post.predict_interval, frame, noise=False),
            "compute_influence": partial(
                bmakit.compute_influence, post, frame, max_refits=3, threads=1, progress=False
            ),
        }
        row_methods = ["predict", "score", "compute_residuals"]
        if self.model == "cox":
            calls["survival"] = partial(post.survival, frame, [0.5, 1])
            calls["survival_interval"] = partial(post.survival_interval, frame, [0.5, 1])
        else:
            row_methods += ["predict_interval", "log_predictive_density"]
            calls["predictive.sample"] = lambda: post.predictive(frame).sample(100)
            calls["predictive.sd"] = lambda: post.predictive(frame).sd
        if family.is_gaussian:
            row_methods.append("fit_least_squares")
            calls["sigma"] = lambda: post.sigma.interval()
        elif self.model != "cox":
            row_methods.append("marginal_effects")
        if self.model == "student-t":
            row_methods.append("find_downweighted_rows")
        if self.model in ("negative-binomial", "gamma", "student-t"):
            calls["family_parameters"] = post.family_parameters
        if self.model in ("logit", "poisson", "gamma", "cox"):
            calls["ratios"] = post.ratios
        if has_covariance:
            calls["covariance_parameters"] = post.covariance_parameters
        elif self.size != "tall" and self.model != "trends":
            audited = self.fit(prior=priors.NonConjugateNormal()) if family.is_gaussian else post
            calls["audit_laplace"] = partial(bmakit.audit_laplace, audited, best=20, per_size=2)
        if post.sampling:
            calls["trace"] = post.trace
        return calls | {name: partial(getattr(post, name), frame) for name in row_methods}

    def list_plot_calls(self, post: bmakit.Posterior) -> Calls:
        arguments: dict[str, tuple[object, ...]] = {}
        if self.model == "gaussian":
            names = "inclusion pip_by_position model_space model_size jointness coefficients"
            names += " convergence trace" * bool(post.sampling)
            arguments = dict.fromkeys(names.split(), ()) | {"coefficient_density": ("x3",)}
        if self.model in ("gaussian", "logit", "ar1"):
            arguments["predictions"] = (self.frame,)
        if self.model == "logit":
            arguments["calibration"] = (self.frame,)
        if self.model == "cox":
            arguments["survival"] = (self.frame[:5],)
        return {
            f"plots.{name}": partial(draw_plot, getattr(plots, name), post, *values)
            for name, values in arguments.items()
        }


def measure_call(call: Callable[[], object], timeout: float, connection: Connection) -> object:
    """Sends the seconds and the status. The default action of SIGPROF ends the process."""
    signal.setitimer(signal.ITIMER_PROF, timeout)
    start, result = time.process_time(), None
    try:
        result = call()
        is_nan = isinstance(result, np.ndarray | pd.Series) and np.isnan(result).any()
        status = "NaN" if is_nan else ""
    except Exception as error:
        status = f"{type(error).__name__}: {error}"
    signal.setitimer(signal.ITIMER_PROF, 0)
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    connection.send((time.process_time() - start + children.ru_utime + children.ru_stime, status))
    return result


def measure_in_fork(call: Callable[[], object], timeout: float) -> tuple[float, str]:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("fork")
    process = context.Process(target=measure_call, args=(call, timeout, sender))
    process.start()
    process.join()
    if process.exitcode == 0:
        return receiver.recv()
    if process.exitcode == -signal.SIGPROF:
        return timeout, "timeout"
    return 0, f"crashed with exit code {process.exitcode}"


def survey_model(model: str, pattern: re.Pattern[str], timeout: float) -> Iterator[Result]:
    skipped_names = set()
    for size, shape in SIZES.items():
        scenario = Scenario(model, size, simulate_frame(model, *shape))
        scenario.frame.to_csv("data.csv", index=False)
        post = scenario.fit()
        post.save("fit.bma")
        calls = {"fit": scenario.fit} | scenario.list_fit_calls()
        post = scenario.fit()  # saving caches the sample of models
        calls |= scenario.list_result_calls(post) | scenario.list_plot_calls(post)
        for name, call in (calls | scenario.list_command_calls()).items():
            if name in skipped_names or not pattern.search(f"{model}/{size}/{name}"):
                continue
            seconds, status = measure_in_fork(call, timeout)
            if seconds > timeout / 3 and size == "usual":
                skipped_names.add(name)
            yield f"{model}/{size}/{name}", seconds, status


def import_all_modules() -> None:
    """Resolves the lazy imports, so that only the command line's times include importing."""
    for module in pkgutil.walk_packages(bmakit.__path__, "bmakit."):
        if not module.name.startswith(("bmakit.__main__", "bmakit._core")):
            namespace = importlib.import_module(module.name)
            for name in list(vars(namespace)):
                getattr(namespace, name)
    draw_plot(lambda ax: ax.plot([0, 1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=2, help="CPU seconds for each call")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--select", type=re.compile, default=re.compile(""))
    parser.add_argument("--output", type=Path, help="a CSV file for all times")
    arguments = parser.parse_args()
    import_all_modules()
    warnings.simplefilter("ignore", bmakit.ConvergenceWarning)
    results = []
    with tempfile.TemporaryDirectory() as directory, chdir(directory), threadpool_limits(1):
        for model in arguments.models:
            for result in survey_model(model, arguments.select, arguments.timeout):
                print("{}: {:.3f} {}".format(*result), file=sys.stderr)
                results.append(result)
    table = pd.DataFrame(results, columns=["call", "seconds", "status"])
    if arguments.output:
        table.to_csv(arguments.output, index=False)
    print(f"{len(table):,} calls took {table['seconds'].sum():.0f} s. The slowest:")
    print(table.nlargest(60, "seconds").to_string(index=False, float_format="%.2f"))
    failures = table[~table["status"].isin(["", "timeout"])]
    if len(failures):
        print("Failures:", failures.to_string(index=False), sep="\n")
    return int(len(failures) > 0)


if __name__ == "__main__":
    sys.exit(main())
