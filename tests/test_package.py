"""The installed package: its builds, imports, side effects and manual."""

import ast
import gc
import graphlib
import importlib.util
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import softmax

import bmakit
import oracles
from bmakit import _cli, _core, model_priors, priors, search
from bmakit.search._context import SearchContext
from cases import (
    assert_exact,
    assert_within_error,
    fit_uniform,
    make_regression_data,
    make_wage_panel,
)

ROOT = Path(__file__).parents[1]
PACKAGE = Path(bmakit.__file__).parent
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if PYTHON_BLOCK.search(page.read_text("utf-8"))
]

BUILD_SCRIPT = """
import pickle, sys
import bmakit
jobs = pickle.load(sys.stdin.buffer)
fits = [bmakit.fit(**job) for job in jobs]
pickle.dump((bmakit._core.__name__, [post.summary() for post in fits]), sys.stdout.buffer)
"""


@pytest.mark.parametrize("build", ["portable", "avx2", "avx512"])
def test_each_build_matches_brute_force(build):
    if not importlib.util.find_spec(f"bmakit._core_{build}"):
        pytest.skip(f"the {build} build is not installed")
    if build not in _core.get_supported_builds():
        pytest.skip(f"this processor does not support the {build} build")
    X, y = make_regression_data(25, 6)
    options = {"X": X, "y": y, "model_prior": model_priors.Uniform(), "seed": 1}
    jobs = [
        options | {"prior": prior, "search": search_method}
        for prior in (priors.G(), priors.HyperG(), priors.StudentT(3))
        for search_method in (search.Enumerate(), search.Adaptive(0.003))
    ]
    # Thirteen columns fill the vector kernels of the enumeration, which six do not.
    deep_X, deep_y = make_regression_data(60, 13)
    jobs.append(options | {"X": deep_X, "y": deep_y, "prior": priors.G(100)})
    output = subprocess.check_output(
        [sys.executable, "-c", BUILD_SCRIPT],
        input=pickle.dumps(jobs),
        env=os.environ | {"BMAKIT_BUILD": build},
    )
    module_name, (*summaries, deep_summary) = pickle.loads(output)
    assert module_name == f"bmakit._core_{build}"
    for job, summary in zip(jobs[:-1], summaries, strict=True):
        assert_matches = (
            assert_exact if job["search"] == search.Enumerate() else assert_within_error
        )
        assert_matches(SimpleNamespace(**summary), oracles.compute_posterior(X, y, job["prior"]))
    sizes, relative_rss, coefficients = oracles.fit_all_models(deep_X, deep_y)
    weights = softmax(oracles.compute_log_bf(100, 60, sizes, relative_rss))
    assert_allclose(deep_summary["pip"], weights @ (coefficients != 0), atol=1e-9)
    assert_allclose(deep_summary["mean"], weights @ coefficients * 100 / 101, atol=1e-9)


def build_import_graph():
    """Map each module to the modules that it imports, whether lazily, locally or for types only."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                imported |= {name if name in paths else node.module for name in names}
        graph[module] = imported & paths.keys()
    return graph


def test_modules_have_no_import_cycle():
    graph = build_import_graph()
    assert "bmakit.plots" in graph["bmakit._analysis.sensitivity"]  # a lazy import
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which lists the cycle


def test_printing_starts_no_search(monkeypatch):
    # Under heredity and dilution, only a search can compute `prior_pip`.
    model_prior = model_priors.Dilution(model_priors.Uniform())
    post = bmakit.fit(
        "wage ~ educ * exper * region",
        data=make_wage_panel(),
        model_prior=model_prior,
        search=search.Enumerate(keep=2),
    )

    def fail_search(*_, **__):
        raise AssertionError("a search was started")

    monkeypatch.setattr(SearchContext, "__init__", fail_search)
    for render in (str, repr, bmakit.Posterior._repr_html_):
        assert "educ" in render(post)
    for attribute in ("prior_pip", "sigma"):
        with pytest.raises(AssertionError, match="a search was started"):
            getattr(post, attribute)


ORDINARY_USE_SCRIPT = """
import bmakit
from bmakit import _cli
data = bmakit.datasets.growth()
for column_count in (10, 42):
    post = bmakit.fit(data.iloc[:, :column_count], "y", seed=1)
    print(post, post.coefficients(), post.jointness(), post.credible_sets(), post.score(data))
    post.save("fit.bma")
    print(bmakit.load("fit.bma").predict_interval(data), post.sample(10), post.sigma.interval())
data.iloc[:, :10].to_csv("data.csv", index=False)
_cli.main(["fit", "data.csv", "--response", "y", "--report", "report.html"])
"""


def test_ordinary_use_emits_no_warning(tmp_path):
    """A new process also shows the warnings of imports, which pytest has already made."""
    command = [sys.executable, "-W", "always", "-c", ORDINARY_USE_SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert (tmp_path / "report.html").exists()


def test_the_growth_command_prints_the_papers_tables(capsys):
    _cli.main(["growth", "--draws", "300000"])
    output = capsys.readouterr().out
    assert output.count("\nEquipInv ") == 2
    [sizes] = re.findall(r"Mean model size(.*)", output)
    assert_allclose(np.array(sizes.split(), float), [6.86, 7.6, 10.46], atol=0.15)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for block in PYTHON_BLOCK.findall(page.read_text("utf-8")):
        exec(block, namespace)
    pyplot.close("all")
    assert "bmakit" in namespace


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    modules = [bmakit, bmakit.priors, bmakit.model_priors, bmakit.search, bmakit.plots]
    names = [name for module in modules for name in module.__all__]
    names += [*dir(bmakit.Posterior), *bmakit.Posterior.__annotations__, *dir(bmakit.Distribution)]
    assert [name for name in names if name[0] != "_" and not re.search(rf"\b{name}\b", text)] == []


@pytest.mark.parametrize(
    "search_method",
    [search.Enumerate(), search.Adaptive(), search.MC3(9000), search.BAS(20)],
    ids=repr,
)
@pytest.mark.parametrize("prior", [priors.EmpiricalBayes("global"), priors.StudentT(3)], ids=repr)
def test_a_fit_creates_no_reference_cycle(prior, search_method):
    """A cycle would keep C++ memory allocated until the garbage collector runs."""
    X, y = make_regression_data()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        fit_uniform(X, y, prior, search_method).predict_interval(X[:2])
        gc.collect()
        leaked_types = {
            type(item) for item in gc.garbage if type(item).__module__.startswith("bmakit")
        }
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert leaked_types == set()
