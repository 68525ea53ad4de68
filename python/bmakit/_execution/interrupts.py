"""Keeps Ctrl-C responsive during long calls, or defers it until the state is consistent."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context

_GRACE_SECONDS = 0.6
_MIN_LONG_OPERATION_COUNT = 10**7
POLL_INTERVAL_SECONDS = 0.1


def call_interruptibly[Result](
    function: Callable[[], Result], operation_count: float = math.inf
) -> Result:
    """Call `function` on another thread, and abandon it on Ctrl-C.

    This is for native calls that release the GIL but cannot be cancelled. An abandoned call runs to
    its end, so it must change no shared state. A call with a low `operation_count` runs directly.
    """
    if (
        operation_count < _MIN_LONG_OPERATION_COUNT
        or threading.current_thread() is not threading.main_thread()
    ):
        return function()
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True, context=copy_context()).start()
    while not wait([future], POLL_INTERVAL_SECONDS).done:
        pass
    return future.result()


class InterruptGuard:
    def __init__(self) -> None:
        self._deadline = math.inf

    def raise_if_overdue(self) -> None:
        if time.monotonic() > self._deadline:
            raise KeyboardInterrupt

    @contextmanager
    def defer_interrupt(self) -> Iterator[None]:
        """Raise KeyboardInterrupt at the end of the block, or from `raise_if_overdue`."""
        if (
            threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        ):
            yield
            return

        def set_deadline(*_: object) -> None:
            self._deadline = min(self._deadline, time.monotonic() + _GRACE_SECONDS)

        signal.signal(signal.SIGINT, set_deadline)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            was_interrupted, self._deadline = self._deadline < math.inf, math.inf
        if was_interrupted:
            raise KeyboardInterrupt
