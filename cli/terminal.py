"""Messages and exit codes for the user, and the errors and warnings that become them.

`--help` imports this module, so it imports the library only inside functions.
"""

import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..meshes import Mesh

EXIT_FAILED = 1  # A coloring has conflicts, or a solve did not converge.
EXIT_BAD_INPUT = 2
# A shell gives 128 plus the signal's number to a process that a signal ended.
EXIT_INTERRUPTED = 130
EXIT_CLOSED_PIPE = 141

# Numba's listeners outlast a command, so those of all the commands in one process share this.
_is_compile_note_due = threading.Event()


def printable(text: object) -> str:
    """Return `text` as one line with control characters escaped, since names come from users' files."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(text: object) -> None:
    """Print one line of a result."""
    print(printable(text))


def say_written(paths: Iterable[Path]) -> None:
    """Print which files a command wrote, or how to get one if it wrote none."""
    names = ", ".join(map(str, paths))
    say(f"wrote {names}" if names else "nothing was saved; use -o")


def note(text: object) -> None:
    """Print a remark or an error to stderr."""
    try:
        print(f"colorsweep: {printable(text)}", file=sys.stderr)
    except OSError:  # A log that is full or closed must not cost the work.
        discard_output(sys.stderr.fileno())


def discard_output(descriptor: int) -> None:
    """Send a standard stream to nowhere. Python would fail again at exit, on what is left in its buffer."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)


def end_with_closed_pipe() -> int:
    """Stop writing to a stdout that was closed, as by `| head`, and return the exit code for that."""
    discard_output(sys.stdout.fileno())
    return EXIT_CLOSED_PIPE


def is_first_rank() -> bool:
    """Return whether this process is rank 0 of an MPI job, or in none."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # Then only the launcher knows.
        variables = "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"
        return all(os.environ.get(variable, "0") == "0" for variable in variables)
    return bool(MPI.COMM_WORLD.rank == 0)


def announce_compiling() -> None:
    """Arrange for one note, if Numba has to compile kernels rather than load them from its cache."""
    from ..runtime.caching import can_keep_code
    from ..runtime.watching import on_first_compile, slow_compile_notice

    def announce() -> None:
        if not _is_compile_note_due.is_set():
            return
        cancel_compile_note()
        slow_compile_notice.is_due = False
        if can_keep_code():
            note("compiling kernels; this happens only on first use")
        else:
            note("compiling kernels, as every run will until NUMBA_CACHE_DIR names a folder that is writable")

    _is_compile_note_due.set()
    on_first_compile(announce)


def cancel_compile_note() -> None:
    """Undo `announce_compiling`, so that what a caller compiles after the command is not announced."""
    _is_compile_note_due.clear()


def cause_of(error: Exception) -> str | None:
    """Return what to tell the user, or None if the error is our own bug and deserves its traceback."""
    if hasattr(error, "format_message"):  # It is a usage error, whose class Typer keeps private.
        return " ".join(error.format_message().split())
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return f"not enough memory. {error}"
    from ..arrays import DeviceError

    if isinstance(error, ValueError | TypeError | FloatingPointError | DeviceError):
        return str(error)
    return None


def naming_file(path: Path, cause: str) -> str:
    """Return the cause of an error with the file's name in front, unless it names the file already."""
    return cause if str(path) in cause else f"{path}: {cause}"


@contextlib.contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Collect the warnings from reading files, and print them as notes if the reading succeeds."""
    from ..meshes import MeshFileWarning

    with warnings.catch_warnings(record=True, action="always", category=MeshFileWarning) as caught:
        yield
    for warning in caught:
        note(f"warning: {warning.message}")


def read_mesh(path: Path, *, weld: bool | float, max_nodes: int | None) -> "Mesh":
    """Load a mesh, and print the reader's warnings as notes."""
    from ..meshes import load

    with warnings_as_notes():
        return load(path, weld=weld, max_nodes=max_nodes)
