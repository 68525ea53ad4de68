"""Stops a task that runs on a Dask worker once its client has cancelled it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy from distributed import get_worker

from bmakit import _core

_POLL_INTERVAL_SECONDS = 0.2


@contextmanager
def create_remote_cancellation_token() -> Iterator[_core.CancellationToken]:
    """Dask marks a running task as cancelled, but cannot interrupt it, so a thread polls its state."""
    token, is_finished = _core.CancellationToken(), threading.Event()

    def poll(task_state: Any) -> None:
        while not is_finished.wait(_POLL_INTERVAL_SECONDS):
            if task_state.state == "cancelled":
                token.cancel()

    if "distributed" in sys.modules:
        with suppress(ValueError):  # raised outside a worker
            worker = get_worker()
            task_state = worker.state.tasks[worker.get_current_task()]
            threading.Thread(target=poll, args=[task_state], daemon=True).start()
    try:
        yield token
    finally:
        is_finished.set()
