"""`colorsweep info`: the versions, threads and GPU that a run would use."""

import platform
from importlib import metadata

import numba

from .. import __version__
from ..runtime.devices import cuda_runtime
from ..runtime.kinds import DeviceError
from .terminal import say


def _installed_version(package: str) -> str:
    """Return a package's version, or words that say that it has none."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _describe_threads() -> str:
    """Return the thread count and Numba's threading layer, with advice if that is the slow one."""
    text = f"{numba.get_num_threads()} ({numba.threading_layer()})"
    if numba.threading_layer() == "workqueue":
        text += "; install OpenMP (libgomp) or TBB, so that smaller meshes gain from threads"
    return text


def _describe_gpu() -> str:
    """Return which GPU would be used, or why there is none."""
    try:
        return cuda_runtime().describe()
    except DeviceError as error:
        return f"unavailable: {error}"


def run() -> None:
    """Print one fact a line."""
    facts = {"colorsweep": __version__, "python": f"{platform.python_version()} on {platform.platform()}"}
    for package in ("numpy", "numba", "numba-cuda", "mpi4py"):
        facts[package] = _installed_version(package)
    facts["threads"] = _describe_threads()
    facts["cuda"] = _describe_gpu()
    for name, fact in facts.items():
        say(f"{name:11} {fact}")
