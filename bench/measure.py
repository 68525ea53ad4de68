"""The definition of a benchmark case, and the measurement of one."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

MIN_TOTAL_SECONDS = 0.5
MAX_CALL_COUNT = 1000
# A shorter first call is repeated, since lazy imports and cold caches may dominate it.
SINGLE_CALL_SECONDS = 2


class MissingDataError(FileNotFoundError):
    """A case needs a file that is not distributed with the project."""


@dataclass(frozen=True)
class Case:
    """One row of a suite's table.

    Attributes:
        name: Unique within the suite.
        prepare: Does the untimed set-up, and returns the call to time.
        work: The number of proposals or models in one call, if a rate is meaningful.
        baselines: Names of the suite's cases to compare with: by rate if both have `work`,
            and otherwise by time.
        reports_time: The call returns its own seconds, or a tuple of seconds and a remark.
        reports_memory: False hides the peak memory, as for a peer that runs in R.
        headline: If not empty, the README lists the case under this description.
        target: Text shown beside the result, such as "under 2 s".
    """

    name: str
    prepare: Callable[[], Callable[[], object]]
    work: float = 0
    baselines: tuple[str, ...] = ()
    reports_time: bool = False
    _: KW_ONLY
    reports_memory: bool = True
    headline: str = ""
    target: str = ""


@dataclass(frozen=True)
class ScaledCase:
    """A baseline that takes as long as `bms_proposal_count` BMS proposals on the growth data."""

    name: str
    bms_proposal_count: float
    work: float = 0
    is_recorded: bool = True  # False only for BMS itself, whose rate is measured in each run


@dataclass(frozen=True)
class Measurement:
    seconds: float  # the minimum over the calls
    peak_megabytes: float | None = None  # the maximum over the process and its subprocesses
    remark: str = ""


def measure_case(case: Case) -> Measurement:
    """Requires a new process, because peak memory is a lifetime maximum."""
    call, samples, elapsed = case.prepare(), [], 0.0
    for index in range(MAX_CALL_COUNT):
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        elapsed += seconds
        if case.reports_time:
            samples.append(result if isinstance(result, tuple) else (result, ""))
        else:
            samples.append((seconds, ""))
        del result  # or it would add to the peak memory of the next call
        if elapsed > (MIN_TOTAL_SECONDS if index else SINGLE_CALL_SECONDS):
            break
    seconds, remark = min(samples)
    return Measurement(seconds, get_peak_megabytes() if case.reports_memory else None, remark)


def get_peak_megabytes() -> float:
    scopes = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    peak = max(resource.getrusage(scope).ru_maxrss for scope in scopes)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
