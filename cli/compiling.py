"""Compiles kernels in other processes: all of them for `colorsweep compile`, or a few beside a first run.

Numba compiles one function at a time in a process, but processes share its cache on disk.
"""

import atexit
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from .terminal import EXIT_FAILED, note, say

# A process takes about half a gigabyte, and more of them would mostly compile the same kernels.
_MOST_PROCESSES = 8

# The names of the jobs in `rehearsals.py`. Those that start together share few kernels.
FOR_COLORING = ("colorings", "files and pictures", "colorings of constraints")
FOR_SOLVERS = (
    "XPBD",
    "sparse solves",
    "contact in XPBD",
    "Implicit",
    "VBD",
    "contact in Implicit",
    "garments",
)

_are_helpers_allowed = threading.Event()


def _num_cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _command(rehearsal: str) -> list[str]:
    # -P keeps modules in the user's folder from standing in for ours.
    return [sys.executable, "-P", "-m", "colorsweep.cli.rehearsals", rehearsal]


def allow_helpers() -> None:
    """Let `compile_beside` start a process. Only a command that has its process to itself calls this."""
    _are_helpers_allowed.set()


def compile_beside(rehearsal: str) -> None:
    """If this run has to compile, have a second core start on the kernels that it will need last."""
    from ..runtime.caching import can_keep_code
    from ..runtime.watching import on_first_compile

    def start_helper() -> None:
        if _num_cores() > 1 and can_keep_code():
            quiet = subprocess.DEVNULL
            helper = subprocess.Popen(_command(rehearsal), stdin=quiet, stdout=quiet, stderr=quiet)
            atexit.register(helper.wait)
            atexit.register(helper.terminate)  # The last to be registered runs first.

    if _are_helpers_allowed.is_set():
        on_first_compile(start_helper)


def _rehearse(name: str) -> subprocess.CompletedProcess[str]:
    environment = dict(os.environ)
    if environment.get("NUMBA_CACHE_DIR"):  # The rehearsal works in a folder of its own.
        environment["NUMBA_CACHE_DIR"] = os.path.abspath(environment["NUMBA_CACHE_DIR"])
    return subprocess.run(_command(name), env=environment, capture_output=True, text=True, errors="replace")


def run(only_coloring: bool) -> int:
    """Fill the cache, and return the exit code."""
    from rich.console import Console
    from rich.progress import track

    from ..runtime.caching import can_keep_code

    if not can_keep_code():
        raise ValueError("no folder for compiled code is writable; name one in NUMBA_CACHE_DIR")
    names = FOR_COLORING if only_coloring else FOR_SOLVERS + FOR_COLORING
    start_time = time.monotonic()
    console = Console(stderr=True)
    pool = ThreadPoolExecutor(min(_num_cores(), _MOST_PROCESSES))
    try:
        jobs = {pool.submit(_rehearse, name): name for name in names}
        finished = as_completed(jobs)
        for job in track(finished, "compiling", len(jobs), console=console, disable=not console.is_terminal):
            result = job.result()
            if result.returncode:
                cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
                note(f"the kernels for {jobs[job]} could not be compiled: {cause}")
                return EXIT_FAILED
            if not console.is_terminal:
                note(f"compiled the kernels for {jobs[job]}")
    finally:
        pool.shutdown(cancel_futures=True)
    say(f"the kernels are ready, after {time.monotonic() - start_time:.0f} s")
    return 0
