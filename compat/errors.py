"""Turning colorsweep's refusals into the exceptions that a Warp program catches."""

import contextlib
from collections.abc import Iterator

from ..arrays.segments import SegmentError
from ..runtime.foreign import is_a
from ..runtime.kinds import Array


@contextlib.contextmanager
def raising_as_warp(*arrays: Array, error: type[Exception] = RuntimeError) -> Iterator[None]:
    """Surround work on `arrays`, and raise `error` in place of a TypeError or a ValueError.

    The work is refused while Warp captures a graph on an array's device. The capture would not see it,
    and replays would go without it.
    """
    if any(is_a(array, "warp", "array") and array.device.is_capturing for array in arrays):
        raise NotImplementedError(
            "Warp's graph capture can't record colorsweep; use colorsweep.arrays.record"
        )
    try:
        yield
    except (IndexError, SegmentError):  # These pass as they are, even if they are ValueErrors too.
        raise
    except (TypeError, ValueError) as refusal:
        raise error(str(refusal)) from refusal
