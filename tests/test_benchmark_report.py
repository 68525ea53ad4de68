"""The benchmark command and its page writer, on stub suites that report fixed times."""

import pytest

import peers
import r_process
import report
import run

SUITE = '''"""Method of the stub."""
import r_process
from measure import Case
from peers import make_scaled_peer_case

TITLE = {title!r}
ORDER = {order}

def cases():
    yield make_scaled_peer_case("recorded peer", 30, bms_rate=2000)
    yield Case("local peer", lambda: lambda: 8, 100, reports_time=True)
    yield Case("absent peer", lambda: r_process.run_script("noSuchPackage", ""))
    baselines = ("recorded peer", "local peer", "absent peer")
    yield Case("a|b", lambda: lambda: {seconds}, 500, baselines, True, headline=TITLE, target="1 s")
'''


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "bench" / "suites").mkdir(parents=True)
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text(f"Before\n{report.START_MARKER}{report.END_MARKER}\nAfter")
    # A second measurement of BMS's rate in one run raises StopIteration.
    monkeypatch.setattr(peers, "measure_bms_rate", iter([1000]).__next__)
    monkeypatch.setattr(r_process, "get_package_version", lambda package: None)
    return tmp_path


def write_suite(root, name, source):
    (root / "bench" / "suites" / f"{name}.py").write_text(source)


def read_pages(root):
    return [(root / name).read_text("utf-8") for name in ("docs/performance.md", "README.md")]


def test_write_labels_each_ratio_and_updates_only_named_suites(root, monkeypatch):
    write_suite(root, "a", SUITE.format(title="Second", order=2, seconds=4))
    write_suite(root, "b", SUITE.format(title="First", order=1, seconds=2))
    assert run.main(["--write"], root) == 0
    page, readme = read_pages(root)
    speedups = (
        "30 × recorded peer (recorded, scaled); 20 × local peer (side by side); "
        "absent peer: not measured"
    )
    assert f"| {speedups} | 1 s |" in page
    assert r"| a\|b | 2 | 0.00025 |" in page
    assert "absent peer (not measured: the R package noSuchPackage is not installed)" in page
    assert "BMS not installed" in page
    assert page.index("## First\n\nMethod of the stub.") < page.index("## Second")
    assert f"| First | 2 | {speedups} |" in readme
    assert readme.startswith("Before\n")
    assert readme.endswith("\nAfter")

    write_suite(root, "a", SUITE.format(title="Second", order=2, seconds=5))
    write_suite(root, "b", SUITE.format(title="First", order=1, seconds=3))
    monkeypatch.setattr(peers, "measure_bms_rate", lambda: 1000)
    assert run.main(["--write", "a"], root) == 0
    updated_page, readme = read_pages(root)
    assert updated_page.partition("## Second")[0] == page.partition("## Second")[0]
    assert r"| a\|b | 5 |" in updated_page
    assert "| First | 2 |" in readme
    assert "| Second | 5 |" in readme


def test_failing_case_is_reported_with_exit_status_1(root):
    source = '"""Stub."""\nfrom measure import Case\ncases = lambda: [Case("bad", lambda: 1 / 0)]'
    write_suite(root, "a", source)
    assert run.main(["--write"], root) == 1
    assert "| bad (failed: ZeroDivisionError) |" in read_pages(root)[0]


@pytest.mark.parametrize("path", run.find_suites(run.ROOT).values(), ids=lambda path: path.stem)
def test_suite_loads_with_unique_names_and_known_baselines(path):
    assert run.Suite(path).cases
