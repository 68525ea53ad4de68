"""Defines the command's options and help text."""

import argparse
import ast
from collections.abc import Callable
from inspect import isabstract
from types import ModuleType
from typing import Any

from bmakit import covariances, families, model_priors, priors, search
from bmakit._cli import commands
from bmakit._errors import InputError
from bmakit._version import __version__

_NAME_LIST: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
_EXIT_CODE_HELP = (
    "Exit codes: 0 success; 2 invalid input; 3 not converged; 4 an output could not be written; "
    "130 interrupted."
)


def _get_classes(module: ModuleType) -> dict[str, type]:
    """Return the concrete public classes of `module`, by lowercase name."""
    classes = {name.lower(): getattr(module, name) for name in module.__all__}
    return {name: cls for name, cls in classes.items() if not isabstract(cls)}


def _format_choices(module: ModuleType) -> str:
    return ", ".join(cls.__name__ for cls in _get_classes(module).values())


def _create_component_parser(module: ModuleType) -> Callable[[str], Any]:
    """Return a parser for constructor calls with literal arguments, ignoring case and hyphens."""
    classes = _get_classes(module)

    def evaluate_node(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return classes[name.lower()]() if name.lower() in classes else name
            case ast.Call(ast.Name(name), arguments, keywords):
                return classes[name.lower()](
                    *map(evaluate_node, arguments),
                    **{str(keyword.arg): evaluate_node(keyword.value) for keyword in keywords},
                )
            case ast.List(elements):
                return list(map(evaluate_node, elements))
        return ast.literal_eval(node)

    def parse_component(text: str) -> Any:
        name, parenthesis, arguments = text.strip().partition("(")
        source = name.replace("-", "").replace("_", "") + parenthesis + arguments
        try:
            component = evaluate_node(ast.parse(source, mode="eval").body)
            if type(component) in classes.values():
                return component
        except (InputError, TypeError) as error:
            raise argparse.ArgumentTypeError(str(error)) from error
        except SyntaxError, ValueError, KeyError:
            pass
        raise argparse.ArgumentTypeError(
            f"{text!r} is not one of {_format_choices(module)}, with any arguments in parentheses."
        )

    return parse_component


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a CSV, Excel, Stata, SPSS, SAS or Parquet file")
    group = parser.add_argument_group("options for an ambiguous file")
    group.add_argument("--header", type=int, metavar="LINE", help="the line number of the header")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    group.add_argument("--delimiter", metavar="CHARACTER", help="between the fields of a text file")
    group.add_argument("--sheet", help="the name of a workbook's sheet")
    group.add_argument("--encoding", help="if neither Unicode nor Windows-1252, such as cp1250")


def _add_output_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--format",
        choices=["text", "csv", "json", "latex", "markdown"],
        default="text",
        help="csv and json have full precision",
    )
    group.add_argument("--output", "-o", metavar="FILE", help="instead of standard output")
    group.add_argument("--quiet", "-q", action="store_true", help="no progress bar")
    return group


def _add_data_options(parser: argparse.ArgumentParser, has_model_options: bool = True) -> None:
    _add_file_options(parser)
    group = parser.add_argument_group("data")
    response_group = group.add_mutually_exclusive_group(required=True)
    response_group.add_argument(
        "--response", "-y", metavar="NAME", help="the other columns are the candidates"
    )
    group.add_argument("--columns", **_NAME_LIST, help="only these candidates")
    group.add_argument("--exclude", **_NAME_LIST, help="all candidates but these")
    group.add_argument(
        "--missing",
        choices=["raise", "drop"],
        default="raise",
        help="on missing values, stop with an error (the default) or drop their rows",
    )
    group.add_argument("--threads", type=int, help="the thread count; the default is the CPU count")
    group.add_argument(
        "--family",
        type=_create_component_parser(families),
        help=f"such as 'Binomial(probit)': {_format_choices(families)}; the default is Binomial "
        "for a response with two values, and else Gaussian",
    )
    if not has_model_options:
        return
    response_group.add_argument("--formula", help="such as 'wage ~ educ * exper + region'")
    group.add_argument("--factors", **_NAME_LIST, help="columns whose numbers are codes")
    group.add_argument("--fixed-effects", **_NAME_LIST, help="one or two columns to project out")
    group.add_argument(
        "--weights",
        metavar="NAME",
        help="precisions, or for a binomial, count or Cox family, row counts",
    )
    group.add_argument("--offset", metavar="NAME", help="added to the linear predictor")
    group.add_argument("--trials", metavar="NAME", help="of which the response counts successes")
    group.add_argument("--event", metavar="NAME", help="for Cox: 1 for an event, 0 if censored")
    group.add_argument("--controls", **_NAME_LIST, help="continuous columns to project out")
    group.add_argument(
        "--trends",
        nargs=2,
        metavar=("TIME", "GROUPS"),
        help="project out a linear trend for each group",
    )
    group.add_argument(
        "--covariance",
        type=_create_component_parser(covariances),
        action="append",
        help=f"such as 'AR1(year, state)'; may be repeated: {_format_choices(covariances)}",
    )
    _add_model_options(parser)


def _add_summary_options(parser: argparse.ArgumentParser) -> None:
    _add_file_options(parser)
    group = parser.add_argument_group("summary statistics")
    matrix_group = group.add_mutually_exclusive_group(required=True)
    matrix_group.add_argument(
        "--correlation", metavar="FILE", help="a .npy file, text with only numbers, or a table"
    )
    matrix_group.add_argument("--xtx", metavar="FILE", help="centred cross-products; needs --yty")
    group.add_argument("--yty", type=float, help="the centred sum of squares of the response")
    group.add_argument("--row-count", "-n", type=int, required=True, help="the sample size")
    group.add_argument(
        "--column", metavar="NAME", help="of z scores or X'y; the default is z, or xty with --xtx"
    )
    group.add_argument(
        "--label",
        metavar="NAME",
        help="of names; the default is the first text column that is unique",
    )
    group.add_argument("--position", metavar="NAME", help="of positions, for the report's plot")
    group.add_argument(
        "--in-sample", action="store_true", help="the matrix is from the same rows as the z scores"
    )
    group.add_argument(
        "--level", type=float, default=0.95, help="of the credible sets; the default is 0.95"
    )
    group.add_argument("--threads", type=int, help="the thread count; the default is the CPU count")
    _add_model_options(parser)


def _add_fit_output_options(parser: argparse.ArgumentParser) -> None:
    output = _add_output_options(parser)
    output.add_argument("--save", metavar="FILE", help="save the fit, for predict or bmakit.load")
    output.add_argument(
        "--report", metavar="FILE", help="one HTML page of tables, plots and diagnostics"
    )
    output.add_argument(
        "--checkpoint", metavar="FILE", help="save the search's state, and resume from it"
    )
    _add_table_options(parser)


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("models")
    group.add_argument("--always", **_NAME_LIST, help="terms that are in every model")
    group.add_argument(
        "--group",
        nargs="+",
        action="append",
        metavar="NAME",
        help="terms that enter together; may be repeated",
    )
    group.add_argument(
        "--heredity",
        choices=["strong", "weak", "none"],
        help="for a formula's interactions; the default is strong",
    )
    group.add_argument(
        "--max-size", type=int, metavar="TERMS", help="the maximum term count, including --always"
    )
    group.add_argument(
        "--model-prior",
        type=_create_component_parser(model_priors),
        help=f"such as 'BetaBinomial(1, 3)': {_format_choices(model_priors)}",
    )
    group.add_argument(
        "--search",
        type=_create_component_parser(search),
        help=f"such as 'Adaptive(0.002)': {_format_choices(search)}",
    )
    group.add_argument("--seed", type=int, help="the random seed")
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="the address of a Dask cluster's scheduler"
    )


def _parse_assignment(text: str) -> tuple[str, str]:
    name, separator, value = text.rpartition("=")
    if not (separator and name):
        raise argparse.ArgumentTypeError(f"{text!r} must have the form NAME=VALUE.")
    return name, value


def _parse_numeric_assignment(text: str) -> tuple[str, float]:
    name, value = _parse_assignment(text)
    try:
        return name, float(value)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"The value in {text!r} must be a number.") from error


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("table")
    group.add_argument(
        "--digits", type=int, choices=range(18), metavar="COUNT", help="decimal places"
    )
    group.add_argument(
        "--labels",
        nargs="+",
        action="extend",
        type=_parse_assignment,
        metavar="NAME=TEXT",
        help="the text to show for a variable",
    )
    group.add_argument(
        "--diagnostics",
        action=argparse.BooleanOptionalAction,
        help="the search, its errors and its best models; by default only in text",
    )


def _add_analysis_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("further results")
    group.add_argument(
        "--least-squares",
        action="store_true",
        help="least squares on the terms with a PIP above 0.5, beside the average",
    )
    group.add_argument(
        "--clusters", metavar="NAME", help="for its standard errors; implies --least-squares"
    )
    combination: dict[str, Any] = {
        "nargs": "+",
        "action": "append",
        "type": _parse_numeric_assignment,
        "metavar": "COLUMN=VALUE",
    }
    group.add_argument(
        "--combination", **combination, help="a weighted sum of coefficients; may be repeated"
    )
    group.add_argument(
        "--estimate-at",
        **combination,
        help="the linear predictor, with the other columns at their means; may be repeated",
    )
    group.add_argument(
        "--influence", action="store_true", help="the rows that change the PIPs most"
    )
    group.add_argument("--residuals", metavar="FILE", help="write each row's residual as CSV")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bmakit",
        description="Bayesian model averaging for regression.",
        epilog=_EXIT_CODE_HELP,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    prior_help = f"such as 'HyperG(a=3)': {_format_choices(priors)}"

    def add_command(
        run: Callable[[argparse.Namespace], int], example: str
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(
            run.__name__.removeprefix("run_"),
            help=run.__doc__,
            description=run.__doc__,
            epilog=f"Example: bmakit {example}. {_EXIT_CODE_HELP}",
        )
        subparser.set_defaults(run_command=run)
        return subparser

    fit = add_command(
        commands.run_fit, "fit wages.dta --response wage --fixed-effects firm --report wages.html"
    )
    _add_data_options(fit)
    fit.add_argument(
        "--prior",
        type=_create_component_parser(priors),
        help=f"{prior_help}; the default for Gaussian fits is ZellnerSiow",
    )
    _add_fit_output_options(fit)
    _add_analysis_options(fit)

    finemap = add_command(
        commands.run_finemap, "finemap locus.tsv --correlation locus.ld --row-count 50000"
    )
    _add_summary_options(finemap)
    finemap.add_argument("--prior", type=_create_component_parser(priors), help=prior_help)
    _add_fit_output_options(finemap)

    predict = add_command(commands.run_predict, "predict wages.bma new.csv --format csv")
    predict.add_argument("fit", help="written by fit --save")
    _add_file_options(predict)
    predict.add_argument(
        "--level", type=float, default=0.95, help="the interval probability; the default is 0.95"
    )
    predict.add_argument(
        "--model", choices=["best", "median"], help="one model, instead of the average"
    )
    predict.add_argument(
        "--times", type=float, nargs="+", metavar="TIME", help="for Cox: survival at these times"
    )
    predict.add_argument("--label", metavar="NAME", help="a column of row labels")
    _add_output_options(predict)

    screen = add_command(
        commands.run_screen, "screen genes.parquet --response yield --prior HyperG"
    )
    _add_data_options(screen, has_model_options=False)
    screen.add_argument(
        "--prior",
        type=_create_component_parser(priors),
        help="a g prior or a mixture of them; the default is 'G(unit)'",
    )
    screen.add_argument(
        "--threshold", type=float, default=1, help="the Bayes factor to exceed; the default is 1"
    )
    screen.add_argument(
        "--stages", type=int, choices=[1, 2], default=2, help="1 uses only marginal Bayes factors"
    )
    _add_output_options(screen)

    compare = add_command(
        commands.run_compare, "compare wages.csv --response wage --prior G --prior HyperG"
    )
    _add_data_options(compare)
    compare.add_argument(
        "--prior",
        type=_create_component_parser(priors),
        action="append",
        required=True,
        help=f"repeat for each prior; {prior_help}",
    )
    compare.add_argument("--folds", type=int, help="the fold count; the default is 10")
    compare.add_argument("--splits", type=int, help="random splits, instead of folds")
    compare.add_argument(
        "--test-share",
        type=float,
        default=0.25,
        help="the held-out fraction of rows; the default is 0.25",
    )
    _add_output_options(compare)

    growth = add_command(commands.run_growth, "growth --evidence exact")
    growth.add_argument(
        "--evidence",
        choices=["laplace", "exact"],
        default="laplace",
        help="the default is the paper's, laplace",
    )
    growth.add_argument(
        "--draws", type=int, default=2_000_000, help="the draw count of each of two chains"
    )
    growth.add_argument("--seed", type=int, default=1, help="the random seed")
    return parser
