"""Checkpoints, Ctrl-C and executors. None of them may change a result."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
lazy from distributed import Client

import bmakit
from bmakit import InputError, priors, search
from bmakit._execution import checkpoint as checkpoint_module
from bmakit.search import _chains
from cases import fit_uniform, load_growth_data, make_regression_data
from family_oracles import make_sample

JOBS = {
    "mc3": (41, priors.NonConjugateCauchy(evidence="laplace"), search.MC3(30_000, moves=(2, 1, 1))),
    "adaptive": (41, priors.NonConjugateNormal(), search.Adaptive(0.007)),
    "global g": (41, priors.EmpiricalBayes("global"), search.Adaptive(0.02)),
    "gvs": (12, priors.StudentT(3), search.GVS(3000)),
    "enumerate": (24, priors.HyperG(), search.Enumerate()),
    "ridge grid": (19, priors.NonConjugateCauchy(), search.Enumerate()),
}
UNSEEDED_SCRIPT = """
import sys, bmakit
bmakit._execution.checkpoint._SECONDS_BETWEEN_WRITES = 0
bmakit.fit(bmakit.datasets.growth(), "y", search=bmakit.search.MC3(10**12, 0, 2), checkpoint=sys.argv[1])
"""


def run_job(job, **options):
    column_count, prior, search_method = JOBS[job]
    X, y = load_growth_data()
    options = {"search_method": search_method} | options
    return fit_uniform(X.iloc[:, :column_count], y, prior, **options)


def assert_identical(post, expected):
    assert post.summary().equals(expected.summary())
    assert post.top_models(50).equals(expected.top_models(50))
    assert post.size_distribution.equals(expected.size_distribution)


class SimulatedCrash(BaseException):
    pass


@pytest.mark.parametrize("job", JOBS)
def test_crashing_after_every_checkpoint_gives_the_uninterrupted_result(job, tmp_path, monkeypatch):
    uninterrupted, crash_count = run_job(job), 0

    def write_and_crash(self):
        if self.path:
            self.write()
            raise SimulatedCrash

    monkeypatch.setattr(checkpoint_module.CheckpointStore, "write_if_due", write_and_crash)
    monkeypatch.setattr(_chains, "_FIRST_SLICE", 7001)
    while True:
        try:
            resumed = run_job(job, checkpoint=tmp_path / "run")
            break
        except SimulatedCrash:
            crash_count += 1
    assert crash_count > 2
    assert_identical(resumed, uninterrupted)
    assert os.listdir(tmp_path) == ["run"]


def test_a_killed_process_resumes_with_the_seed_that_it_drew(tmp_path):
    path = tmp_path / "run"
    with subprocess.Popen([sys.executable, "-c", UNSEEDED_SCRIPT, path]) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 10_000):
            time.sleep(0.002)
        process.kill()
    store = checkpoint_module.CheckpointStore(path)
    seed = store.get("seed")
    assert isinstance(seed, int)
    search_method = search.MC3(store.get("chains")["position"] + 100_000, 0, 2)
    resumed = bmakit.fit(*load_growth_data(), search=search_method, checkpoint=path)
    assert checkpoint_module.CheckpointStore(path).get("seed") == seed
    expected = bmakit.fit(*load_growth_data(), search=search_method, seed=seed)
    assert resumed.summary().equals(expected.summary())
    assert resumed.size_distribution.equals(expected.size_distribution)
    probabilities = [post.top_models(50)["probability"] for post in (resumed, expected)]
    assert list(probabilities[0]) == pytest.approx(list(probabilities[1]), rel=0.2)


def test_a_run_that_crashed_before_sampling_resumes_with_the_seed_that_it_drew(
    tmp_path, monkeypatch
):
    """No chain has a saved random state yet, so only the stored seed can reproduce the run."""
    drawn_seeds = []

    def write_and_crash(_, context):
        drawn_seeds.append(context.seed)
        context.checkpoint_store.write()
        raise SimulatedCrash

    options = {"search_method": search.MC3(2000), "seed": None, "checkpoint": tmp_path / "run"}
    with monkeypatch.context() as patch:
        patch.setattr(search.MC3, "run", write_and_crash)
        with pytest.raises(SimulatedCrash):
            run_job("adaptive", **options)
    expected = run_job("adaptive", search_method=search.MC3(2000), seed=drawn_seeds[0])
    assert_identical(run_job("adaptive", **options), expected)


@pytest.mark.parametrize("job", ["mc3", "enumerate"])
def test_a_checkpoint_that_becomes_unwritable_keeps_the_fit(job, tmp_path, monkeypatch):
    expected = run_job(job)
    directory = tmp_path / "checkpoints"
    directory.mkdir()

    def remove_directory_and_write(store):
        shutil.rmtree(directory, ignore_errors=True)
        store.write()

    monkeypatch.setattr(
        checkpoint_module.CheckpointStore, "write_if_due", remove_directory_and_write
    )
    post = run_job(job, checkpoint=directory / "run")
    assert_identical(post, expected)
    assert "checkpoint is out of date" in post.notes[-1]
    with pytest.raises(InputError, match="Cannot write"):
        run_job(job, checkpoint=directory / "run")


@pytest.mark.parametrize(
    ("short_search", "long_search"),
    [(search.MC3(20_000), search.MC3(400_000)), (search.Adaptive(0.02), search.Adaptive(0.004))],
    ids=repr,
)
def test_a_finished_run_can_be_extended(short_search, long_search, tmp_path):
    first, repeated, extended = (
        run_job("adaptive", search_method=search_method, checkpoint=tmp_path / "run")
        for search_method in (short_search, short_search, long_search)
    )
    assert_identical(repeated, first)
    assert extended.pip_se.max() < 0.5 * first.pip_se.max()
    assert extended.trace()["draw"].max() > 4 * first.trace()["draw"].max()


def test_a_mismatched_checkpoint_raises_and_is_not_overwritten(tmp_path):
    X, y = make_regression_data()
    fit_uniform(X, y, search_method=search.MC3(1000), checkpoint=tmp_path / "run")
    saved = (tmp_path / "run").read_bytes()
    for changed_arguments in (
        {"X": X[:, ::-1]},
        {"y": y + X[:, 4]},
        {"prior": priors.G(3)},
        {"seed": 2},
        {"always": "x0"},
        {"search_method": search.MC3(1000, chains=2)},
    ):
        with pytest.raises(InputError, match="another job"):
            fit_uniform(
                **{"X": X, "y": y, "search_method": search.MC3(1000)} | changed_arguments,
                checkpoint=tmp_path / "run",
            )
    with pytest.raises(InputError, match="is at proposal 1,100, beyond the 200"):
        fit_uniform(X, y, search_method=search.MC3(100), checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == saved
    (tmp_path / "notes").write_text("user data")
    with pytest.raises(InputError, match="not a bmakit checkpoint"):
        fit_uniform(X, y, checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "user data"


@pytest.mark.parametrize("job", ["mc3", "adaptive", "enumerate"])
def test_resuming_after_ctrl_c_gives_the_uninterrupted_result(job, monkeypatch):
    uninterrupted, call_indices = run_job(job), iter(range(1000))
    monkeypatch.setattr(_chains, "_FIRST_SLICE", 10_001)
    monkeypatch.setattr(_chains, "_SECONDS_PER_SLICE", {"local": 0.001})

    def interrupt_on_seventh_call(_):
        if next(call_indices, 0) == 6:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(
        checkpoint_module.CheckpointStore, "write_if_due", interrupt_on_seventh_call
    )
    with pytest.raises(bmakit.Interrupted) as caught:
        run_job(job)
    assert_identical(caught.value.resume(), uninterrupted)


def test_ctrl_c_gives_a_partial_posterior():
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(bmakit.Interrupted) as caught:
        fit_uniform(*load_growth_data(), priors.G(1681), search.MC3(10**12, 1000))
    post = caught.value.posterior
    assert post.pip["RuleofLaw"] == pytest.approx(0.494, abs=0.1)
    assert not post.sampling.converged


@pytest.mark.parametrize("name", ["logit", "student", "cox"])
@pytest.mark.parametrize("search_method", [search.Enumerate(), search.Adaptive(0.01)], ids=repr)
def test_a_family_resumes_after_ctrl_c_with_the_uninterrupted_result(
    name, search_method, monkeypatch
):
    sample = make_sample(name, 80, 13)
    options = sample.options | {"search": search_method, "seed": 1, "threads": 2}
    uninterrupted, call_indices = bmakit.fit(sample.X, sample.y, **options), iter(range(1000))

    def interrupt_on_second_call(_):
        if next(call_indices, 0) == 1:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(checkpoint_module.CheckpointStore, "write_if_due", interrupt_on_second_call)
    with pytest.raises(bmakit.Interrupted) as caught:
        bmakit.fit(sample.X, sample.y, **options)
    assert_identical(caught.value.resume(), uninterrupted)


def test_ctrl_c_gives_a_partial_posterior_of_a_family():
    sample = make_sample("poisson", 80, 8)
    expected = bmakit.fit(sample.X, sample.y, **sample.options)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(bmakit.Interrupted) as caught:
        bmakit.fit(sample.X, sample.y, search=search.MC3(10**12, 1000), **sample.options)
    post = caught.value.posterior
    assert post.pip.to_numpy() == pytest.approx(expected.pip.to_numpy(), abs=0.1)
    assert not post.sampling.converged


def test_a_process_pool_gives_the_result_of_threads():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for job in JOBS:
            assert_identical(run_job(job, executor=pool), run_job(job, threads=1))


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_dask_cluster_gives_the_same_result_after_a_worker_is_killed():
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as client:
        search_method, killed_workers = search.MC3(4_000_000), []

        def kill_a_busy_worker():
            pids = client.run(os.getpid)
            while not (
                busy_workers := [worker for worker, tasks in client.processing().items() if tasks]
            ):
                time.sleep(0.002)
            os.kill(pids[busy_workers[0]], signal.SIGKILL)
            killed_workers.append(busy_workers[0])

        kill_thread = threading.Thread(target=kill_a_busy_worker, daemon=True)
        kill_thread.start()
        post = run_job("adaptive", search_method=search_method, executor=client.get_executor())
        assert killed_workers
        assert_identical(post, run_job("adaptive", search_method=search_method, threads=2))
        assert_identical(run_job("enumerate", executor=client), run_job("enumerate"))
        remote, local = (
            bmakit.cross_validate(*make_regression_data(), folds=3, seed=1, executor=executor)
            for executor in (client, None)
        )
        assert remote.by_row.equals(local.by_row)
