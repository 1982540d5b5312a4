"""Messages for the user, and the errors and warnings that become them."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def printable(text: object) -> str:
    """One line with no control characters: names and tokens come from users' files."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(text: object) -> None:
    print(printable(text))


def discard_output(descriptor: int) -> None:
    """Send a standard stream to nowhere. Python would fail again at exit, on what is left in its buffer."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)


def note(text: object) -> None:
    try:
        print(f"colorsweep: {printable(text)}", file=sys.stderr)
    except OSError:  # A log that is full or closed must not cost the work.
        discard_output(sys.stderr.fileno())


def is_first_rank() -> bool:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # Then only the launcher knows.
        names = "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"
        return all(os.environ.get(name, "0") == "0" for name in names)
    return bool(MPI.COMM_WORLD.rank == 0)


def announce_compiling(device: str = "cpu") -> None:
    """Say so, once, if Numba has to compile rather than load from its cache."""
    from ..runtime.caching import can_keep_code
    from ..runtime.watching import on_first_compile

    def announce() -> None:
        if can_keep_code():
            note("compiling kernels; this happens only on first use")
        else:
            note("compiling kernels, as every run will until NUMBA_CACHE_DIR names a folder that is writable")

    on_first_compile(announce, device)


def cause_of(error: Exception) -> str | None:
    """What to tell the user, or None if the error is our own bug and deserves its traceback."""
    if hasattr(error, "format_message"):  # A usage error; Typer keeps its class private.
        return " ".join(error.format_message().split())
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return f"not enough memory. {error}"
    from ..arrays import DeviceError

    return (
        str(error) if isinstance(error, ValueError | TypeError | FloatingPointError | DeviceError) else None
    )


@contextlib.contextmanager
def warnings_as_notes() -> Iterator[None]:
    from ..meshes import MeshFileWarning

    with warnings.catch_warnings(record=True, action="always", category=MeshFileWarning) as doubts:
        yield
    for doubt in doubts:
        note(f"warning: {doubt.message}")


def read_mesh(path: Path, **options: Any) -> Any:
    from ..meshes import load

    with warnings_as_notes():
        return load(path, **options)
