"""Turns the compiler's reports on a user's function into errors that name the construct and the line."""

import contextlib
import itertools
import linecache
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

_FAILED_CALL = re.compile(
    r"No implementation of function Function\(<(?:built-in )?\w+ '?(?:[\w.<>]+\.)?(\w+)"
)
_NEEDS_HEAP = re.compile("NRT required|Only accept returning of array")  # NRT is Numba's allocator.

HEAP_ADVICE = "makes or returns an array, which needs memory from the heap; use a loop, or return a tuple"

# The line of each call in users' functions, by the names of the caller and the callee. numba-cuda's report
# on a call that it can't compile leaves that out.
_lines_of_calls: dict[tuple[str, str], str] = {}


class _RefusalError(Exception):
    """One of our edits has found what it can't compile. Numba lets it pass, being none of its own."""


def describe_line(filename: str, line: int) -> str:
    """Return a place in the user's code, with its text if the source is at hand."""
    text = linecache.getline(filename, line).strip()
    place = f"{filename}, line {line}"
    return f"{place}: {text}" if text else place


def refusal(cause: str, location: Any) -> Exception:
    """Return the exception that an edit raises for the code at one of Numba's locations."""
    return _RefusalError(f"{cause}\n  {describe_line(location.filename, location.line)}")


def note_call(caller: str, callee: str, location: Any) -> None:
    """Remember where a user's function calls another, in case that can't be compiled."""
    _lines_of_calls.pop((caller, callee), None)  # The latest comes last.
    _lines_of_calls[caller, callee] = describe_line(location.filename, location.line)


def _cause(report: str) -> str:
    """Return the part of the compiler's report that is about the user's code."""
    if _NEEDS_HEAP.search(report):
        calls = itertools.pairwise(dict.fromkeys(_FAILED_CALL.findall(report)))  # From the outermost in.
        users_calls = [call for call in calls if call in _lines_of_calls]
        if users_calls:
            caller, callee = users_calls[-1]
            return f"{callee} {HEAP_ADVICE}\n  {_lines_of_calls[caller, callee]}"
    # Numba nests one report for each of our functions around the user's; the innermost is about their line.
    innermost = re.split(r"Failed in \w+ mode pipeline.*\n", report)[-1].partition("raised from")[0]
    return innermost.replace("NRT required but not enabled", "This needs memory from the heap.").strip()


@contextlib.contextmanager
def explaining_errors(device: str) -> Iterator[None]:
    """Raise TypeError, with the cause, if a user's function that is compiled inside the block is refused."""
    opening = f"your function can't be compiled for {device}:\n"
    try:
        yield
    except _RefusalError as error:
        raise TypeError(f"{opening}{error}") from None
    except NumbaError as error:
        raise TypeError(opening + _cause(str(error))) from None
    except KeyError as error:  # This is how numba-cuda says that it lacks a ufunc.
        missing = error.args[0] if error.args else None
        if not isinstance(missing, np.ufunc):
            raise
        lines = [line for (_, callee), line in _lines_of_calls.items() if callee == missing.__name__]
        cause = f"np.{missing.__name__} can't be compiled for {device}; use math or a built-in"
        raise TypeError("\n  ".join([cause, *lines[-1:]])) from None
