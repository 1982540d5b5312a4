"""Arrays of numbers that remember where in a file they stood, so that a failed check can name the line."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays.rows import spans
from ...runtime.compiling import compiled
from ...runtime.kinds import u64
from .base_cursor import BaseCursor
from .tokens import LOWER_CASE, NINE, SPACE

# NumPy parses tokens all at once as strings of this many bytes. That takes a copy of the whole text,
# so a few tokens are parsed one by one.
_BULK_TOKEN_BYTES = 32
_MIN_BULK_TOKENS = 1000
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


@compiled
def _copy_indices(values: np.ndarray, base: int, count: int, indices: np.ndarray) -> bool:
    """Set `indices` to the 2-D `values` less `base`, and return whether all lie in `range(count)`.

    This takes one pass, even for rows that lie amid the other fields of binary records.
    """
    largest = u64(0)  # A negative index is huge as an unsigned number.
    for row in range(values.shape[0]):
        if values.shape[1] == 3:  # The loop is unrolled for triangles.
            a = values[row, 0] - base
            b = values[row, 1] - base
            c = values[row, 2] - base
            indices[row, 0] = a
            indices[row, 1] = b
            indices[row, 2] = c
            largest = max(largest, max(u64(a), u64(b), u64(c)))
            continue
        for column in range(values.shape[1]):
            index = values[row, column] - base
            indices[row, column] = index
            largest = max(largest, u64(index))
    return largest < u64(count)


def _parse_in_bulk(cursor: BaseCursor, offsets: np.ndarray) -> np.ndarray | None:
    """Parse the tokens at `offsets` with NumPy, or return None if any is too long or is no plain number."""
    text = np.append(cursor.padded_bytes, np.zeros(_BULK_TOKEN_BYTES, np.uint8))
    letters = np.lib.stride_tricks.sliding_window_view(text, _BULK_TOKEN_BYTES)[offsets]
    is_past_token = np.logical_or.accumulate(letters <= SPACE, axis=1)
    letters[is_past_token] = 0
    if not is_past_token[:, -1].all() or (letters == ord("_")).any():
        return None
    try:
        return letters.view(f"S{_BULK_TOKEN_BYTES}")[:, 0].astype(float)
    except ValueError:
        return None


def _parse_token(cursor: BaseCursor, offset: int, what: str) -> float:
    """Parse the token at `offset` as a real number, or fail at its line."""
    token = cursor.token_at(offset)
    try:  # Python alone takes 1_000 for a number, and Fortran writes 1D3.
        return float(token.encode().replace(b"_", b"?").lower().replace(b"d", b"e"))
    except ValueError:
        has_comma = _DECIMAL_COMMA.fullmatch(token)
    cause = "has a decimal comma; this format's numbers use a point" if has_comma else "is not a number"
    cursor.fail(f"{what} {token[:40]!r} {cause}", offset)


@dataclass(frozen=True)
class Numbers:
    """An array of values from a file, not yet checked. `reals`, `integers` and `indices` check them.

    An argument called `what` names one value, such as "coordinate", for error messages.

    Attributes:
        values: Binary data in its own type, or float64 for text. A token that the scanner couldn't parse
            exactly is NaN here, and is parsed when it is checked.
        offsets: For text, the byte at which each value's token starts. It is None for binary data.
        cursor: The bytes that `offsets` refer to, through which errors are reported.
    """

    values: np.ndarray
    offsets: np.ndarray | None
    cursor: BaseCursor

    def __getitem__(self, index: Any) -> "Numbers":
        values = self.values[index]
        offsets = None if self.offsets is None else self.offsets[index]
        return Numbers(values, offsets, self.cursor)

    def __len__(self) -> int:
        return len(self.values)

    def reshaped(self, width: int) -> "Numbers":
        """Return the same numbers in rows of `width`."""
        offsets = None if self.offsets is None else self.offsets.reshape(-1, width)
        return Numbers(self.values.reshape(-1, width), offsets, self.cursor)

    def are_words(self) -> np.ndarray:
        """Return a mask of the tokens that start with a letter, or another character that follows "9"."""
        return self.cursor.padded_bytes[self.offsets] > NINE

    def are(self, word: str, as_prefix: bool = False) -> np.ndarray:
        """Return a mask of the tokens that, in lower case, are `word`, or start with it if `as_prefix`."""
        assert self.offsets is not None  # Only text has words.
        text = self.cursor.padded_bytes
        candidates = np.arange(len(self))
        for k, letter in enumerate(word.encode()):
            letters = text.take(self.offsets[candidates] + k, mode="clip")
            candidates = candidates[letters | LOWER_CASE == letter]
        if not as_prefix:
            following = text.take(self.offsets[candidates] + len(word), mode="clip")
            candidates = candidates[following <= SPACE]
        matches = np.zeros(len(self), bool)
        matches[candidates] = True
        return matches

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """Fail at the first value that the mask `bad` marks, if any. `{}` in `cause` stands for the value."""
        if not bad.any():
            return
        first = int(bad.argmax())
        if self.offsets is None:
            self.cursor.fail(cause.format(self.values.flat[first]))
        offset = int(self.offsets.flat[first])
        self.cursor.fail(cause.format(self.cursor.token_at(offset)[:40]), offset)

    def floats(self, what: str) -> np.ndarray:
        """Return the values as float64, which may be NaN or infinite. Fail at a token that is no number."""
        with np.errstate(invalid="ignore"):  # Casting a signaling NaN would warn.
            values = self.values.astype(float)
        if self.offsets is not None:
            is_unparsed = np.isnan(values)
            if is_unparsed.any():
                values[is_unparsed] = self[is_unparsed]._parsed(what)
        return values

    def _parsed(self, what: str) -> np.ndarray | list[float]:
        """Parse a flat array of tokens again from the text, however many digits they have."""
        assert self.offsets is not None
        if len(self.offsets) >= _MIN_BULK_TOKENS:
            values = _parse_in_bulk(self.cursor, self.offsets)
            if values is not None:
                return values
        return [_parse_token(self.cursor, offset, what) for offset in self.offsets.tolist()]

    def reals(self, what: str) -> np.ndarray:
        """Return the values as float64, and fail unless all are finite."""
        values = self.floats(what)
        self.refuse(~np.isfinite(values), f"{what} {{}} is not finite")
        return values

    def integers(self, what: str) -> np.ndarray:
        """Return the values as int64, and fail unless all are whole numbers that were read exactly."""
        dtype = self.values.dtype
        if dtype.kind == "u" and dtype.itemsize == 8:
            self.refuse(self.values >= 2**63, f"{what} {{}} is too large")
        if dtype.kind in "iu":
            return self.values.astype(np.int64)
        reals = self.reals(what)
        self.refuse(np.abs(reals) >= 2**53, f"{what} {{}} is too large")  # It may have been rounded.
        integers = reals.astype(np.int64)
        self.refuse(integers != reals, f"{what} {{}} is not a whole number")
        return integers

    def indices(self, count: int, base: int = 0) -> np.ndarray:
        """Return vertex numbers that start at `base` as int32 indices from 0, all below `count`."""
        if self.values.dtype in (np.int32, np.uint32) and self.values.ndim == 2:
            indices = np.empty(self.values.shape, np.int32)
            if _copy_indices(self.values, base, count, indices):
                return indices
        indices = self.integers("vertex index") - base
        cause = f"vertex index {{}} is out of range ({count:,} vertices, numbered from {base})"
        self.refuse((indices < 0) | (indices >= count), cause)
        return indices.astype(np.int32)


@dataclass(frozen=True)
class Table:
    """Lines of text as rows of numbers. Row r is the `lengths[r]` numbers from `starts[r]` on, one at least.

    An argument called `what` names the rows, such as "faces", for error messages.
    """

    numbers: Numbers
    starts: np.ndarray
    lengths: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        return Table(self.numbers, self.starts[rows], self.lengths[rows])

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """Fail at the first row that the mask `bad` marks. `{}` in `cause` stands for its first token."""
        if bad.any():
            self.numbers[self.starts].refuse(bad, cause)

    def require_length(self, min_length: int | np.ndarray, what: str) -> None:
        """Fail at the first row shorter than `min_length`, which is one for all rows or one for each."""
        is_short = self.lengths < min_length
        if not is_short.any():
            return
        length = self.lengths[is_short][0]
        needed = np.broadcast_to(min_length, is_short.shape)[is_short][0]
        problem = f"has {length} of its {needed} fields (is the file truncated?)"
        self.refuse(is_short, f"a line of {what}, starting with {{!r}}, {problem}")

    def columns(self, first: int, stop: int, what: str) -> Numbers:
        """Return the columns from `first` to before `stop` as a 2-D array. Every row must have them."""
        self.require_length(stop, what)
        return self.numbers[self.starts[:, None] + np.arange(first, stop)]

    def lists(self, first: int | np.ndarray, lengths: np.ndarray, what: str) -> Numbers:
        """Return `lengths[r]` numbers of each row r, from its column `first` on, as a flat array."""
        self.refuse((lengths < 0) | (first < 0), f"a line of {what} has a negative count")
        self.require_length(first + lengths, what)
        return self.numbers[spans(self.starts + first, lengths)]

    def starting_with(self, word: str) -> np.ndarray:
        """Return a mask of the rows whose first token, in lower case, is `word`."""
        return self.numbers[self.starts].are(word)
