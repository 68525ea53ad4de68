"""Runs core calls on threads or an executor, while the caller shows progress and handles Ctrl-C."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, Self

from bmakit import _core
from bmakit._errors import InputError, require_count, require_flag
from bmakit._execution.interrupts import POLL_INTERVAL_SECONDS, InterruptGuard
from bmakit._execution.progress import ProgressBar

_MAX_PENDING_REMOTE_TASKS = 256


def validate_execution_options(threads: object, progress: object, executor: object) -> None:
    require_flag("progress", progress)
    if threads is not None:
        require_count("threads", threads, 1)
    if not (isinstance(executor, Executor | None) or hasattr(executor, "get_executor")):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
        )


class WorkerPool:
    def __init__(
        self, threads: int | None = None, progress: bool = False, executor: Any = None
    ) -> None:
        validate_execution_options(threads, progress, executor)
        self.thread_count = int(threads or os.process_cpu_count() or 1)
        self.executor: Executor | None = (
            executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        )
        self.cancellation_token = _core.CancellationToken()
        self.progress_bar = ProgressBar(progress)
        self.interrupt_guard = InterruptGuard()
        self._threads = ThreadPoolExecutor(self.thread_count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, exception: object, _traceback: object) -> None:
        self.cancellation_token.cancel()
        # After Ctrl-C, a task that is between two cancellation checks ends in the background.
        self._threads.shutdown(not isinstance(exception, KeyboardInterrupt), cancel_futures=True)
        self.progress_bar.close()

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        label: str | None,
        *,
        count: int | None = None,
        remote: bool = False,
    ) -> Iterator[Result]:
        """Yield results in order, with few pending. If `label` is None, the caller owns the bar."""
        executor = self.executor if remote and self.executor else self._threads
        count = len(items) if isinstance(items, Sized) else count
        futures = (executor.submit(function, item) for item in items)
        pending: deque[Future[Result]] = deque()
        is_local = executor is self._threads
        try:
            pending.extend(
                islice(futures, 2 * self.thread_count if is_local else _MAX_PENDING_REMOTE_TASKS)
            )
            done_count = 0
            while pending:
                while True:
                    if label and count:
                        self.progress_bar.update(label, done_count / count)
                    if wait([pending[0]], POLL_INTERVAL_SECONDS).done:
                        break
                    self.interrupt_guard.raise_if_overdue()
                pending.extend(islice(futures, 1))
                done_count += 1
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
        if label:
            self.progress_bar.close()

    def map_blocks[Item, Result](
        self, function: Callable[[Item], Result], blocks: Sequence[Item], label: str | None
    ) -> Iterator[Result]:
        """As `map`, for short tasks: a single block runs on the calling thread."""
        return map(function, blocks) if len(blocks) == 1 else self.map(function, blocks, label)

    def call[Result](self, function: Callable[[], Result], label: str | None) -> Result:
        [result] = self.map(lambda _: function(), [None], label)
        return result


class SerialWorkerPool(WorkerPool):
    """Runs on the calling thread, for a fit that is itself a task of another pool."""

    def __init__(self, cancellation_token: _core.CancellationToken | None = None) -> None:
        super().__init__(1)
        self.cancellation_token = cancellation_token or self.cancellation_token

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        label: str | None,
        *,
        count: int | None = None,
        remote: bool = False,
    ) -> Iterator[Result]:
        return map(function, items)
