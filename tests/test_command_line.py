"""The `bmakit` command, compared with the equivalent library calls."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmakit
from bmakit import _cli, model_priors, priors
from bmakit._cli import html_report
from cases import MARKUP_NAMES, make_frame, make_regression_data, make_wage_panel


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_wage_panel().to_csv("wages.csv", index=False)
    make_frame(*make_regression_data()).to_csv("plain.csv", index=False)

    def invoke_main(line, *extra_arguments, exit_code=0):
        try:
            actual_exit_code = _cli.main([*line.split(), *extra_arguments])
        except SystemExit as error:
            actual_exit_code = error.code
        captured = capsys.readouterr()
        assert actual_exit_code == exit_code, captured.err
        return {2: captured.err, 4: captured}.get(exit_code, captured.out)

    return invoke_main


def parse_csv(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


def test_fit_prints_the_summary_in_full_precision(run_command):
    expected = bmakit.fit(*make_regression_data())
    assert_allclose(
        parse_csv(run_command("fit plain.csv --response y --format csv")),
        expected.summary(),
        rtol=1e-12,
    )
    result = json.loads(run_command("fit plain.csv -y y --format json"))
    assert_allclose([row["mean"] for row in result["table"]], expected.mean)
    assert result["intercept"] == pytest.approx(expected.intercept)
    assert run_command("fit plain.csv -y y --format latex").strip() == expected.to_latex()
    assert run_command("fit plain.csv -y y").strip() == str(expected)


def test_panel_fit_and_predict_match_the_library(run_command):
    data = make_wage_panel().astype({"year": "category"})
    options = {
        "prior": priors.HyperG(2.5),
        "model_prior": model_priors.Dilution(model_priors.Poisson(2)),
        "max_size": 3,
    }
    expected = bmakit.fit(
        "wage ~ educ * exper + year",
        data=data,
        fixed_effects="firm",
        always="educ",
        heredity="weak",
        **options,
    )
    line = (
        "fit wages.csv --factors year --fixed-effects firm --always educ --heredity weak "
        "--max-size 3 --save fit.bma"
    )
    output = run_command(
        line,
        "--formula=wage ~ educ * exper + year",
        "--prior=hyper-g(a=2.5)",
        "--model-prior=Dilution(Poisson(2))",
        "--format=csv",
    )
    assert_allclose(parse_csv(output), expected.summary())
    assert list(parse_csv(output).index) == list(expected.mean.index)
    run_command("predict fit.bma wages.csv --level 0.8 --format csv -o out.csv")
    assert_allclose(
        pd.read_csv("out.csv")[["lower", "upper"]], expected.predict_interval(data, 0.8)
    )


def test_screen_and_compare_match_the_library(run_command):
    X, y = make_regression_data()
    assert (
        json.loads(run_command("screen plain.csv -y y --format json"))["kept"]
        == bmakit.screen(X, y).kept
    )
    expected = bmakit.cross_validate(X, y, priors=[priors.G("unit"), priors.BIC()], folds=4, seed=1)
    output = run_command(
        "compare plain.csv -y y --prior G(unit) --prior bic --folds 4 --seed 1 --format csv"
    )
    assert_allclose(parse_csv(output).iloc[:, -4:], expected.table)


def test_nested_model_prior_and_bms_spelling_are_parsed_and_saved(run_command):
    run_command(
        "fit plain.csv --formula y~x0*x1 --prior G(HQ) --save nested.bma "
        "--model-prior ByOrder([BySize([1,2,1]),Uniform])"
    )
    loaded = bmakit.load("nested.bma")
    components = [bmakit.model_priors.BySize([1, 2, 1]), bmakit.model_priors.Uniform()]
    assert loaded.prior == priors.G("HQ")
    assert loaded.model_prior == bmakit.model_priors.ByOrder(components)
    assert_allclose(loaded.prior_pip, [0.5, 0.5, 0.125])


def test_markup_names_stay_text_in_the_report_and_in_csv(run_command):
    X, y = make_regression_data(columns=len(MARKUP_NAMES))
    pd.DataFrame(X, columns=MARKUP_NAMES).assign(y=y).to_csv("markup.csv", index=False)
    names = parse_csv(
        run_command("fit markup.csv -y y --search adaptive(0.02) --report page.html --format csv")
    ).index
    assert [name.removeprefix("'") for name in names] == MARKUP_NAMES
    assert not any(name[0] in "=+-@" for name in names)
    with open("page.html", encoding="utf-8") as file:
        page = file.read()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 13


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv -y y", "No such file"),
        ("fit wages.csv -y wag", "Did you mean 'wage'"),
        ("fit wages.csv", "--response"),
        ("fit wages.csv -y wage --prior lasso", "HyperG"),
        ("fit wages.csv -y wage --prior HyperG(1)", "above 2"),
        ("fit wages.csv -y wage --save wages.csv", "would overwrite"),
        ("fit wages.csv -y wage --report absent/report.html", "--report='absent/report.html'"),
        ("predict wages.csv plain.csv", "not a bmakit fit"),
    ],
)
def test_invalid_input_exits_with_2_and_names_the_cause(run_command, line, cause):
    assert cause in run_command(line, exit_code=2)
    assert np.array_equal(pd.read_csv("wages.csv")["educ"], make_wage_panel()["educ"])


def test_unconverged_fit_and_compare_exit_with_3(run_command):
    bmakit.datasets.growth().to_csv("growth.csv")
    assert "not converged" in run_command(
        "fit growth.csv -y y --search MC3(200) --seed 1", exit_code=3
    )
    line = "compare growth.csv -y y --prior G --folds 2 --search MC3(200) --seed 1 --format csv"
    assert "lps, G()" in parse_csv(run_command(line, exit_code=3)).index


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
@pytest.mark.parametrize("failing_option", ["--save", "--report", "--output"])
def test_failed_output_does_not_discard_the_fit(run_command, failing_option, monkeypatch):
    monkeypatch.setattr(html_report.Plot, "encode_svg", lambda plot: "")
    paths = {"--save": "fit.bma", "--report": "report.html", "--output": "table.csv"}
    arguments = [
        f"{option}={path}" for option, path in (paths | {failing_option: "/dev/full"}).items()
    ]
    stdout, stderr = run_command("fit plain.csv -y y --format csv", *arguments, exit_code=4)
    expected = bmakit.fit(*make_regression_data()).summary()
    assert f"{failing_option} failed" in stderr
    assert [option for option, path in paths.items() if not Path(path).exists()] == [failing_option]
    assert_allclose(parse_csv(stdout or Path("table.csv").read_text()), expected)
    assert_allclose(bmakit.load(re.search("saved in '(.*?)'", stderr)[1]).summary(), expected)


def test_plot_error_prints_the_result_and_saves_a_recovery_file(run_command, monkeypatch):
    monkeypatch.setattr(bmakit.plots, "inclusion", lambda post, ax: 1 / 0)
    stdout, stderr = run_command("fit plain.csv -y y --report report.html", exit_code=4)
    (recovery_path,) = Path().glob("bmakit-recovery-*.bma")
    assert recovery_path.name in stderr
    assert stdout.strip() == str(bmakit.load(recovery_path))


def test_messages_never_reach_stdout_when_stderr_is_none(run_command, monkeypatch):
    Path("titled.csv").write_text("A title\n\n" + Path("plain.csv").read_text())
    expected = run_command("fit plain.csv -y y --format csv")
    monkeypatch.setattr("sys.stderr", None)
    assert run_command("fit titled.csv -y y --format csv") == expected
    run_command("fit absent.csv -y y", exit_code=2)


def test_lines_left_out_by_the_reader_are_in_each_output(run_command, monkeypatch):
    monkeypatch.setattr(html_report.Plot, "encode_svg", lambda plot: "")
    Path("titled.csv").write_text("A title\n\n" + Path("plain.csv").read_text())
    note = "Left out as titles"
    assert note in run_command("fit titled.csv -y y --save fit.bma --report report.html")
    assert note in Path("report.html").read_text(encoding="utf-8")
    assert note in bmakit.load("fit.bma").notes[0]
    for line in (
        "screen titled.csv -y y",
        "compare titled.csv -y y --prior G --folds 2",
        "predict fit.bma titled.csv",
    ):
        assert note in json.loads(run_command(line, "--format=json"))["notes"][0]


def test_unencodable_names_are_escaped(run_command, monkeypatch):
    pd.read_csv("plain.csv").rename(columns={"x0": "Δx"}).to_csv("greek.csv", index=False)
    buffer = io.BytesIO()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(buffer, "ascii"))
    run_command("fit greek.csv -y y")
    assert rb"\u0394x" in buffer.getvalue()


@pytest.mark.parametrize("command", ["fit", "predict", "screen", "compare", "growth"])
def test_each_command_has_help_with_an_example(run_command, command):
    assert f"Example: bmakit {command}" in run_command(f"{command} --help")


def test_further_results_match_the_library(run_command):
    data = make_wage_panel()
    post = bmakit.fit(data[["educ", "exper", "wage"]], "wage")
    check = post.fit_least_squares(data, clusters="firm")
    line = "fit wages.csv -y wage --columns educ exper --clusters firm"
    table = run_command(f"{line} --format latex --digits 2 --labels educ=Schooling")
    assert table.strip() == post.to_latex(
        digits=2, labels={"educ": "Schooling"}, least_squares=check
    )

    line += " --estimate-at educ=12 --combination educ=1 exper=-2 --influence"
    result = json.loads(run_command(f"{line} --residuals r.csv --format json"))
    estimate = post.estimate_combination({"educ": 12}, intercept=True, others="mean")
    assert result["estimate_at"][0]["upper"] == pytest.approx(estimate["upper"].item())
    assert result["combination"][0]["mean"] == pytest.approx(post.mean @ [1, -2])
    assert result["table"][0]["least_squares_se"] == pytest.approx(check.table["se"]["educ"])
    influence = bmakit.compute_influence(post, data).table
    assert result["influence"][0]["name"] == influence.index[0] + 1
    assert_allclose(pd.read_csv("r.csv", index_col=0), post.compute_residuals(data))

    failure = run_command("fit plain.csv -y y --combination absent=1", exit_code=4)
    assert "'absent' is not among the columns" in failure.err
    assert "(Intercept)" in failure.out
