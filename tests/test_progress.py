"""Progress bars appear only on a terminal or in a notebook."""

import io
import os
import re
import signal
import sys
import threading

import pytest

from bmakit import search
from bmakit._execution import progress
from bmakit._execution.interrupts import call_interruptibly
from bmakit._execution.worker_pool import WorkerPool
from cases import fit_uniform, load_growth_data


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


class NotebookStream(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture(autouse=True)
def remove_display_delay(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)


def fit_with_stderr(monkeypatch, stream, search_method, show_progress=True):
    X, y = load_growth_data()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        return fit_uniform(X.iloc[:, :24], y, None, search_method, progress=show_progress)


@pytest.mark.parametrize(
    "search_method", [search.Enumerate(), search.Adaptive(0.01), search.BAS(5000)], ids=repr
)
@pytest.mark.parametrize(
    ("stream_class", "show_progress", "expects_bar"),
    [
        (TerminalStream, True, True),
        (NotebookStream, True, True),
        (io.StringIO, True, False),
        (TerminalStream, False, False),
    ],
)
def test_a_bar_appears_only_on_an_interactive_stream(
    search_method, stream_class, show_progress, expects_bar, monkeypatch
):
    stream = stream_class()
    fit_with_stderr(monkeypatch, stream, search_method, show_progress)
    output = stream.getvalue()
    assert "%" in output if expects_bar else output == ""
    assert "?" not in output


def test_a_fit_succeeds_when_stderr_is_none_or_closed(monkeypatch):
    closed_stream = TerminalStream()
    closed_stream.close()
    expected = fit_with_stderr(monkeypatch, io.StringIO(), search.MC3(5000))
    for stream in (None, closed_stream):
        assert fit_with_stderr(monkeypatch, stream, search.MC3(5000)).pip.equals(expected.pip)


def test_the_remaining_time_appears_only_once_it_is_known(monkeypatch):
    stream = TerminalStream()
    monkeypatch.setattr(sys, "stderr", stream)
    bar = progress.ProgressBar(is_enabled=True)
    for fraction in (0.25, 0.25):
        bar.update("Sampling", fraction)
    bar._bar.refresh()
    assert "25%" in stream.getvalue()
    assert "left" not in stream.getvalue()
    bar.update("Sampling", 0.5)
    bar._bar.refresh()
    bar.close()
    assert re.search(r"\d\d:\d\d left", stream.getvalue())


@pytest.mark.parametrize(
    "search_method", [search.MC3(10**13), search.Enumerate(max_hours=99)], ids=repr
)
def test_ctrl_c_stops_a_run_that_shows_progress(search_method, monkeypatch):
    stream = TerminalStream()
    monkeypatch.setattr(sys, "stderr", stream)
    initial_threads = set(threading.enumerate())
    original_update = progress.ProgressBar.update
    pending_signals = [signal.SIGINT]

    def update_and_interrupt(bar, label, fraction):
        original_update(bar, label, fraction)
        if stream.getvalue() and pending_signals:
            os.kill(os.getpid(), pending_signals.pop())

    monkeypatch.setattr(progress.ProgressBar, "update", update_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_uniform(*load_growth_data(), search_method=search_method, progress=True)
    assert "%" in stream.getvalue()
    for thread in set(threading.enumerate()) - initial_threads:
        if thread.name.startswith("ThreadPoolExecutor"):
            thread.join(60)
            assert not thread.is_alive()


@pytest.mark.parametrize("runs_on_pool", [False, True])
def test_ctrl_c_does_not_wait_for_a_call_that_cannot_be_cancelled(runs_on_pool):
    is_released, has_returned = threading.Event(), threading.Event()

    def block():
        signal.raise_signal(signal.SIGINT)
        is_released.wait(60)
        has_returned.set()

    with pytest.raises(KeyboardInterrupt), WorkerPool() as pool:
        pool.call(block, None) if runs_on_pool else call_interruptibly(block)
    assert not has_returned.is_set()
    is_released.set()
