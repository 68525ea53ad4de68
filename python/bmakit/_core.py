"""Replaces itself with the fastest installed build of the C++ core that this processor supports."""

import importlib.util
import os
import sys

_BUILDS = ("portable", "avx2", "avx512")  # from the slowest to the fastest


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(f"bmakit.{module}") is not None


def _select_build(requested: str | None) -> str:
    installed = [build for build in _BUILDS if _is_installed(f"_core_{build}")]
    if not installed:
        raise ImportError("No build of bmakit's C++ core is installed. Reinstall bmakit with pip.")
    if requested and requested not in installed:
        raise ImportError(f"BMAKIT_BUILD={requested!r} is not installed; found {installed}.")
    candidates = [requested] if requested else installed
    if len(candidates) == 1 and not _is_installed("_cpu"):
        return candidates[0]  # a single CMake target copied into a source tree

    # Importing an unsupported build can raise SIGILL, so a baseline module does the detection.
    supported: list[str] = importlib.import_module("bmakit._cpu").SUPPORTED_BUILDS.split()
    if compatible := [build for build in candidates if build in supported]:
        return compatible[-1]
    if requested:
        raise ImportError(
            f"BMAKIT_BUILD={requested!r} cannot run on this processor, which supports {supported}."
        )
    raise ImportError(
        f"bmakit was compiled for {installed}, but this processor supports only {supported}. "
        "Reinstall it on this machine, or compile it with -Ccmake.define.BMAKIT_BUILDS=all."
    )


sys.modules[__name__] = importlib.import_module(
    f"bmakit._core_{_select_build(os.environ.get('BMAKIT_BUILD'))}"
)
