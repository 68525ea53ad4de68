"""Runs R code in a subprocess."""

import shutil
import subprocess
from functools import cache


class MissingPackageError(FileNotFoundError):
    """R, or an R package, is not installed."""


@cache
def get_package_version(package: str) -> str | None:
    """Returns None if `package` or R is not installed. The version of "base" is that of R."""
    if not shutil.which("Rscript"):
        return None
    script = (
        f'if (nzchar(system.file(package="{package}"))) cat(format(packageVersion("{package}")))'
    )
    return subprocess.check_output(["Rscript", "-e", script], text=True) or None


def run_script(package: str, script: str, *arguments: object) -> str:
    """Returns the standard output of `script`, which requires `package`."""
    if get_package_version(package) is None:
        raise MissingPackageError(f"the R package {package} is not installed")
    return subprocess.check_output(["Rscript", "-e", script, *map(str, arguments)], text=True)
