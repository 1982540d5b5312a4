"""The command's entry point, which turns errors into messages and exit codes."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

import typer

from .app import app
from .compiling import allow_helpers
from .parsing import join_optional_values
from .terminal import (
    EXIT_BAD_INPUT,
    EXIT_INTERRUPTED,
    cancel_compile_note,
    cause_of,
    end_with_closed_pipe,
    is_first_rank,
    note,
)


def _collect_garbage_rarely() -> None:
    """Put off collections. Importing Numba makes many objects and no garbage.

    Sweeping those objects costs a fifth of a short run.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main(args: Sequence[str] | None = None) -> int:
    """Run the command. Returns 0, 1 for conflicts or a solve that did not converge, or 2 on bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if args is None:  # The process is then ours, and not a caller's.
        _collect_garbage_rarely()
        allow_helpers()
        args = sys.argv[1:]
    try:
        words = join_optional_values(args) or ["--help"]
        exit_code = app(words, prog_name="colorsweep", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        return end_with_closed_pipe()
    except (KeyboardInterrupt, typer.Abort):
        return EXIT_INTERRUPTED
    except Exception as error:
        cause = cause_of(error)
        if cause is None:
            raise
        if "--mpi" not in args or is_first_rank():  # Every rank has the same error.
            note(cause)
        return EXIT_BAD_INPUT
    finally:
        cancel_compile_note()
    return exit_code or 0
