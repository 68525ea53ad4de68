"""Baselines from the recorded times of peers that the benchmark does not run."""

import bms
import workloads
from measure import ScaledCase

BMS_PROPOSAL_COUNT = 100_000


def measure_bms_rate() -> float:
    """Returns BMS's proposals per second on the growth data."""
    return BMS_PROPOSAL_COUNT / bms.time_sampling(*workloads.growth(), 1681, BMS_PROPOSAL_COUNT)


def make_scaled_peer_case(
    name: str, seconds: float, work: float = 0, *, bms_rate: float = 17_900
) -> ScaledCase:
    """`seconds` was recorded on a core where BMS made `bms_rate` proposals per second."""
    return ScaledCase(name, seconds * bms_rate, work)
