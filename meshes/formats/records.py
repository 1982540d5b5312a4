"""Text whose records are laid out freely: several to a line, or one over several."""

from collections.abc import Iterable

import numpy as np

from ...arrays.rows import spans
from ...runtime.compiling import compiled
from .cursor import Cursor, Numbers

Field = tuple[Numbers, np.ndarray | None]
"""Its numbers in all records, and for a list its length in each."""


@compiled
def _walk(values: np.ndarray, at: int, is_list: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> int:
    """Find each field of each record. Returns where the last ends, or -1."""
    for record in range(starts.shape[1]):
        for k in range(len(is_list)):
            if at >= len(values):
                return -1
            length = 1
            if is_list[k]:
                if not 0 <= values[at] < len(values) - at or values[at] % 1:
                    return -1
                length, at = int(values[at]), at + 1
            starts[k, record], lengths[k, record] = at, length
            at += length
    return at


def streamed(cursor: Cursor, layouts: Iterable[tuple[int, list[bool]]]) -> list[list[Field]] | None:
    """The rest of the text, if it is just these records. A layout is their count, and which fields are lists.

    If not, the cursor stays, and only lines can tell a record's end from an extra column.
    """
    before, at, places = cursor.at, 0, []
    numbers, cursor.at = cursor.table(None, "lines").numbers, before
    for count, is_list in layouts:
        if count * len(is_list) > len(numbers) - at:
            return None
        starts, lengths = np.empty((2, len(is_list), count), np.int64)
        if (at := _walk(numbers.values, at, np.array(is_list), starts, lengths)) < 0:
            return None
        places.append(zip(is_list, starts, lengths, strict=True))
    if at != len(numbers):
        return None
    cursor.at = cursor.size
    return [
        [
            (numbers[spans(starts, lengths)], lengths) if listed else (numbers[starts], None)
            for listed, starts, lengths in fields
        ]
        for fields in places
    ]
