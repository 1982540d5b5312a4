"""The fast path for the entries of a Matrix Market file, through SciPy's reader.

SciPy would refuse a comment among the entries, and take 1,5 or 1D3 for 1, so it gets only plain text.
"""

import io
from typing import Any

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import u64
from .cursor import Cursor
from .tokens import CARRIAGE_RETURN, LETTER_E, LINE_FEED, LOWER_CASE, MINUS, NINE, PLUS, POINT, SPACE, ZERO

_VALUE_COLUMN = 2  # An entry is a row index, a column index and a value.
_MIN_ENTRY_BYTES = len("1 1\n")
_BUFFER_BYTES = 1 << 18


@inline
def _skip_digits(text: np.ndarray, offset: int) -> int:
    while ZERO <= text[u64(offset)] <= NINE:
        offset += 1
    return offset


@inline
def _skip_spaces(text: np.ndarray, offset: int) -> int:
    while text[u64(offset)] == SPACE:
        offset += 1
    return offset


@compiled
def _are_plain_entries(text: np.ndarray, offset: int) -> bool:
    """Return whether each line from `offset` on is blank, or is two indices and a decimal number.

    The text must end in a line feed.
    """
    while offset < len(text):
        offset = _skip_spaces(text, offset)
        num_columns = 0 if text[offset] <= CARRIAGE_RETURN else _VALUE_COLUMN + 1
        for column in range(num_columns):
            is_value = column >= _VALUE_COLUMN
            digits_start = offset + 1 if is_value and text[offset] == MINUS else offset
            offset = _skip_digits(text, digits_start)
            if is_value and text[offset] == POINT:
                offset = _skip_digits(text, offset + 1)
            if is_value and offset > digits_start and text[offset] | LOWER_CASE == LETTER_E:
                has_sign = text[offset + 1] == MINUS or text[offset + 1] == PLUS
                digits_start = offset + 2 if has_sign else offset + 1
                offset = _skip_digits(text, digits_start)
            if offset == digits_start or text[offset] > SPACE:
                return False
            offset = _skip_spaces(text, offset)
        if text[offset] == CARRIAGE_RETURN:
            offset += 1
        if text[offset] != LINE_FEED:
            return False
        offset += 1
    return True


@compiled
def _has_only_digits(text: np.ndarray) -> bool:
    """Return whether the text is all digits and white space. The loop has no branch, so it vectorizes."""
    has_other = np.uint8(0)
    for offset in range(len(text)):
        byte = text[offset]
        has_other |= np.uint8((byte > SPACE) & ((byte < ZERO) | (byte > NINE)))
    return not has_other


class _EntriesUnderHeader(io.RawIOBase):
    """A stream of a new header followed by a file's entries, which are not copied."""

    def __init__(self, header: str, entries: memoryview) -> None:
        self._parts = [memoryview(header.encode()), entries]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Move the next bytes into `buffer`, and return their number."""
        if len(self._parts[0]) == 0:  # The header has been read.
            del self._parts[:-1]
        part = self._parts[0]
        size = min(len(buffer), len(part))
        buffer[:size] = part[:size]
        self._parts[0] = part[size:]
        return size


def read_with_scipy(
    cursor: Cursor, shape: tuple[int, int], count: int, *, is_pattern: bool, with_values: bool
) -> Any:
    """Return the `count` entries after the cursor as SciPy's COO matrix, in the order listed and unmirrored.

    Return None if SciPy can't be trusted with them, or refuses them. `is_pattern` says that the file has no
    values. Unless `with_values` is true, only the result's indices are meaningful.
    """
    from scipy.io import mmread

    data = cursor.data
    if not data.endswith(b"\n"):  # SciPy crashes on a line that has a NUL byte, or no end.
        data = data.rstrip(b"\0") + b"\n"
    text = np.frombuffer(data, np.uint8)
    if with_values:
        field = "real"
        is_safe = _are_plain_entries(text, cursor.offset)
    elif is_pattern:
        field = "pattern"
        is_safe = _has_only_digits(text[cursor.offset :])
    else:
        # SciPy reads as much of a number as it can. With integer values, it refuses an index such as 2.5.
        field = "integer"
        is_safe = True
    if not is_safe or _MIN_ENTRY_BYTES * count > len(data):
        return None

    num_rows, num_columns = shape
    header = f"%%MatrixMarket matrix coordinate {field} general\n{num_rows} {num_columns} {count}\n"
    stream = _EntriesUnderHeader(header, memoryview(data)[cursor.offset :])
    try:
        matrix = mmread(io.BufferedReader(stream, _BUFFER_BYTES))
    except (ValueError, OverflowError):
        return None
    if with_values and not np.isfinite(matrix.data).all():
        return None
    return matrix
