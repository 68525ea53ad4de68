"""The `bmakit` command."""

import io
import sys
import warnings

from bmakit._cli.arguments import build_parser
from bmakit._cli.output import ExitCode, print_to_stderr
from bmakit._errors import ConvergenceWarning, InputError


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the output has it as a note
            return options.run_command(options)
    except InputError as error:
        message = str(error).replace("missing='drop'", "--missing drop")
        print_to_stderr(f"bmakit {options.command}: {message}")
        return ExitCode.INVALID_INPUT
    except KeyboardInterrupt:
        hint = " Run the same command to resume." if getattr(options, "checkpoint", None) else ""
        print_to_stderr(f"Interrupted.{hint}")
        return ExitCode.INTERRUPTED
