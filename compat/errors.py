"""Turning colorsweep's refusals into the exceptions that a Warp program catches."""

import contextlib
from collections.abc import Iterator

from ..arrays.segments import SegmentError


@contextlib.contextmanager
def raising_as_warp(error: type[Exception] = RuntimeError) -> Iterator[None]:
    """Raise `error` in place of a TypeError or a ValueError from inside the block."""
    try:
        yield
    except (IndexError, SegmentError):  # These pass as they are, even if they are ValueErrors too.
        raise
    except (TypeError, ValueError) as refusal:
        raise error(str(refusal)) from refusal
