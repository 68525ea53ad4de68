"""Describes the hardware and software of a benchmark run."""

import os
import platform
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import bmakit
import r_process
from bmakit import _core

PYTHON_PACKAGES = ("numpy", "scipy", "pandas", "pyarrow", "polars", "scikit-learn")


def describe_environment(r_packages: Iterable[str]) -> dict[str, str]:
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    versions = {
        name: package.version
        for name in PYTHON_PACKAGES
        for package in metadata.distributions(name=name)
    }
    r_versions = {"R": r_process.get_package_version("base")} | {
        name: r_process.get_package_version(name) for name in sorted({"BMS", *r_packages})
    }
    return {
        "Processor": _get_processor_name(),
        "Cores": str(os.process_cpu_count()),
        "Memory": f"{memory_bytes / 2**30:.0f} GB",
        "System": f"{platform.system()} {platform.machine()}",
        "bmakit": bmakit.__version__,
        "Build": _core.__name__.removeprefix("bmakit._core_"),
        "Compiler": _get_compiler_name(),
        "Python": platform.python_version(),
        "Libraries": _format_versions(versions),
        "Peers": _format_versions(r_versions),
    }


def _format_versions(versions: dict[str, str | None]) -> str:
    return ", ".join(f"{name} {version or 'not installed'}" for name, version in versions.items())


def _get_processor_name() -> str:
    path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", path.read_text()) if path.exists() else None
    return match[1] if match else platform.processor()


def _get_compiler_name() -> str:
    """Reads the core's ELF comment. A Clang build has GCC's comment too, from the C runtime."""
    binary = Path(_core.__file__).read_bytes()
    for name, pattern in [
        ("Clang", rb"clang version ([\d.]+)"),
        ("GCC", rb"GCC: \(.*?\) ([\d.]+)"),
    ]:
        if match := re.search(pattern, binary):
            return f"{name} {match[1].decode()}"
    return "unknown"
