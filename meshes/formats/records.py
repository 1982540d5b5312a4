"""Reading records from text without regard to its lines: several to a line, or one over several."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...arrays.rows import spans
from ...runtime.compiling import compiled
from .cursor import Cursor
from .parsed_numbers import Numbers


class RecordLayout(NamedTuple):
    """A run of records that have the same fields. A field is one number, or a list after its length."""

    num_records: int
    is_list: list[bool]


class Field(NamedTuple):
    """One field's numbers in all the records of a run. For a list, `lengths` has its length in each."""

    numbers: Numbers
    lengths: np.ndarray | None


@compiled
def _locate_fields(
    values: np.ndarray, position: int, is_list: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> int:
    """Fill `starts` and `lengths`, of shape (fields, records), for the records from `values[position]` on.

    Returns the position after the last record, or -1 if the values don't make such records.
    """
    for record in range(starts.shape[1]):
        for field in range(len(is_list)):
            if position >= len(values):
                return -1
            length = 1
            if is_list[field]:
                declared = values[position]
                if not 0 <= declared < len(values) - position or declared % 1:
                    return -1
                length = int(declared)
                position += 1
            starts[field, record] = position
            lengths[field, record] = length
            position += length
    return position


def _gather_field(numbers: Numbers, is_list: bool, starts: np.ndarray, lengths: np.ndarray) -> Field:
    """Return one field of a run, given where it starts in each record and how long it is there."""
    if is_list:
        return Field(numbers[spans(starts, lengths)], lengths)
    return Field(numbers[starts], None)


def read_records(cursor: Cursor, layouts: Iterable[RecordLayout]) -> list[list[Field]] | None:
    """Read the rest of the text as runs of records, and return the fields of each run.

    If the text is not exactly these records, return None and leave the cursor where it is. The caller must
    then read by lines, since only those can tell a record's end from an extra column.
    """
    start = cursor.offset
    numbers = cursor.table(None, "lines").numbers
    cursor.offset = start

    position = 0
    runs = []
    for num_records, is_list in layouts:
        if num_records * len(is_list) > len(numbers) - position:
            return None
        starts, lengths = np.empty((2, len(is_list), num_records), np.int64)
        position = _locate_fields(numbers.values, position, np.array(is_list), starts, lengths)
        if position < 0:
            return None
        runs.append(zip(is_list, starts, lengths, strict=True))
    if position != len(numbers):
        return None

    cursor.offset = cursor.size
    return [
        [_gather_field(numbers, is_list, starts, lengths) for is_list, starts, lengths in run] for run in runs
    ]
