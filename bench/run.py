"""Runs the benchmark suites in bench/suites, and prints or writes their tables."""

import argparse
import datetime
import inspect
import multiprocessing
import os
import re
import runpy
import sys
import time
import traceback
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from pathlib import Path

import environment
import peers
import report
from measure import Case, Measurement, MissingDataError, ScaledCase, measure_case
from r_process import MissingPackageError

ROOT = Path(__file__).resolve().parents[1]


class Suite:
    def __init__(self, path: Path) -> None:
        namespace = runpy.run_path(str(path))
        self.path = path
        self.title = namespace.get("TITLE", path.stem.capitalize())
        self.order = namespace.get("ORDER", 100)
        self.r_packages = namespace.get("R_PACKAGES", ())
        self.method = inspect.cleandoc(namespace["__doc__"])
        self.cases: dict[str, Case | ScaledCase] = {}
        for case in namespace["cases"]():
            if case.name in self.cases:
                raise ValueError(f"{path.name} has two cases named {case.name!r}.")
            self.cases[case.name] = case
        if unknown := self._get_baseline_names(self.cases) - self.cases.keys():
            raise ValueError(f"{path.name} has baselines that name no case: {sorted(unknown)}.")

    def select_cases(self, pattern: str) -> list[Case | ScaledCase]:
        """Returns the cases whose names match `pattern`, and transitively their baselines."""
        names = {name for name in self.cases if re.search(pattern, name)}
        while missing := self._get_baseline_names(names) - names:
            names |= missing
        return [case for name, case in self.cases.items() if name in names]

    def _get_baseline_names(self, names: Iterable[str]) -> set[str]:
        cases = (self.cases[name] for name in names)
        return {name for case in cases if isinstance(case, Case) for name in case.baselines}


def measure_named_case(suite_path: Path, name: str) -> Measurement:
    """Reloads the suite in the worker process, since a case need not be picklable."""
    return measure_case(Suite(suite_path).cases[name])


class Runner:
    """Measures cases sequentially: concurrent ones would compete for cache and memory bandwidth."""

    def __init__(self, r_packages: Iterable[str]) -> None:
        self.failure_count = 0
        self._environment = environment.describe_environment(r_packages)
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["bmakit"])  # imported once, and not for each case

    @cached_property
    def bms_rate(self) -> float:
        return peers.measure_bms_rate()

    def run_suite(self, suite: Suite, pattern: str) -> report.Section:
        rows, bms_rate = [], None
        for case in suite.select_cases(pattern):
            start = time.perf_counter()
            rows.append(self._run_case(suite, case))
            if isinstance(case, ScaledCase) and rows[-1].seconds:
                bms_rate = self.bms_rate
            elapsed = time.perf_counter() - start
            print(f"{elapsed:5.1f} s  {suite.path.stem}: {case.name}", file=sys.stderr)
        date = datetime.date.today().isoformat()
        return report.Section(
            suite.title, suite.order, suite.method, date, self._environment, bms_rate, rows
        )

    def _run_case(self, suite: Suite, case: Case | ScaledCase) -> report.Row:
        try:
            if isinstance(case, ScaledCase):
                return report.Row(
                    case.name,
                    case.bms_proposal_count / self.bms_rate,
                    remark="recorded, scaled" if case.is_recorded else "",
                    work=case.work,
                    is_recorded=case.is_recorded,
                )
            with ProcessPoolExecutor(1, self._context) as pool:
                result = pool.submit(measure_named_case, suite.path, case.name).result()
        except (MissingPackageError, MissingDataError, ModuleNotFoundError) as error:
            return report.Row(case.name, remark=f"not measured: {error}")
        except Exception as error:  # the other cases still run, and the exit status is 1
            traceback.print_exception(error)
            self.failure_count += 1
            return report.Row(case.name, remark=f"failed: {type(error).__name__}")
        return report.Row(
            case.name,
            result.seconds,
            result.peak_megabytes,
            result.remark.strip(" ()"),
            work=case.work,
            baselines=case.baselines,
            headline=case.headline,
            target=case.target,
        )


def find_suites(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((root / "bench" / "suites").glob("[!_]*.py"))}


def main(arguments: list[str], root: Path = ROOT) -> int:
    suite_paths = find_suites(root)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=suite_paths, help="the default is all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--write", action="store_true", help="update docs/performance.md and README.md"
    )
    mode.add_argument("--only", default="", help="a regular expression that selects cases by name")
    options = parser.parse_args(arguments)

    suites = {name: Suite(path) for name, path in suite_paths.items()}
    runner = Runner(package for suite in suites.values() for package in suite.r_packages)
    for name in options.suites or suites:
        section = runner.run_suite(suites[name], options.only)
        if section.rows:
            print(report.format_section(section), flush=True)
        if options.write:  # after each suite, so that an interrupted run keeps its results
            report.update_pages(root, {name: section}, suites)
    return int(runner.failure_count > 0)


if __name__ == "__main__":
    # Worker processes inherit these: baselines get one thread, and OpenBLAS selects its kernels.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    sys.exit(main(sys.argv[1:]))
