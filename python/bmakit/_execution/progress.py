"""A progress bar for terminals and notebooks."""

import sys
import time
from typing import Any

lazy from tqdm import tqdm

_DELAY_SECONDS = 1.0


def _is_interactive() -> bool:
    stream = sys.stderr
    if stream is None or stream.closed:
        return False
    return stream.isatty() or type(stream).__module__.startswith("ipykernel")


class ProgressBar:
    """Appears once the work has taken `_DELAY_SECONDS`."""

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._visible_from = time.monotonic() + _DELAY_SECONDS
        self._stage_start: tuple[float, float] | None = None  # time and fraction
        self._bar: Any = None

    def update(self, label: str, fraction: float) -> None:
        if not self._is_enabled:
            return
        now, fraction = time.monotonic(), min(fraction, 1)
        start_time, start_fraction = self._stage_start = self._stage_start or (now, fraction)
        if now < self._visible_from or not _is_interactive():
            return
        if self._bar is None:
            self._bar = tqdm(
                total=1,
                initial=fraction,
                desc=label,
                leave=False,
                bar_format="{l_bar}{bar}|{postfix}",
                mininterval=0.5,
            )
        if fraction > start_fraction:
            seconds = (now - start_time) * (1 - fraction) / (fraction - start_fraction)
            self._bar.set_postfix_str(f"{tqdm.format_interval(seconds)} left", refresh=False)
        self._bar.update(fraction - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = self._stage_start = None
