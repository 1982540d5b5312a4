"""A cursor over a file's bytes, and numbers that know which line they came from."""

import builtins
import functools
import re
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ...arrays.rows import spans, starts_of
from ...runtime.compiling import compiled
from ...runtime.kinds import u64
from .source import Source
from .text import decoded, excerpt
from .tokens import PADDING, scan_tokens

_TOKEN = re.compile(rb"[^\x00- #\\]+|\\")
_BLANKS = re.compile(rb"(?:[\x00- ]++|#[^\r\n]*+|\\(?=[ \t]*+(?:[\r\n]|\Z)))*+")
_REST_OF_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n)?")
_LONGEST_NUMBER = 32
# The scanners split only at ASCII's spaces. Pasted text has these too, and files joined with `cat` the last.
_UNICODE_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000\ufeff]")


@compiled
def _copied_in_range(values: np.ndarray, base: int, count: int, out: np.ndarray) -> bool:
    """One pass, for rows that lie amid other fields."""
    most = u64(0)
    for row in range(values.shape[0]):
        if values.shape[1] == 3:
            a, b, c = values[row, 0] - base, values[row, 1] - base, values[row, 2] - base
            out[row, 0], out[row, 1], out[row, 2], most = a, b, c, max(most, max(u64(a), u64(b), u64(c)))
            continue
        for k in range(values.shape[1]):
            out[row, k] = index = values[row, k] - base
            most = max(most, u64(index))
    return most < u64(count)


class Cursor:
    """Reads on from `at`. `mark` is where the last thing read began, and is what errors point to."""

    def __init__(
        self, source: Source, data: bytes = b"", first_line: int = 1, is_binary: bool = False
    ) -> None:
        self.source, self.data, self.size, self.first_line = source, data, len(data), first_line
        self.at = self.mark = 0
        self.is_binary = is_binary

    @classmethod
    def binary(cls, source: Source) -> "Cursor":
        return cls(source, source.data, is_binary=True)

    @classmethod
    def text(cls, source: Source) -> "Cursor":
        """A cursor over the file's text, as the UTF-8 that the compiled scanners take."""
        data = source.data
        if not data.isascii():  # A large file of plain numbers is scanned where it lies.
            data = _UNICODE_SPACE.sub(" ", decoded(data)).encode()
        cursor = cls(source, data)
        if (zero := data.find(b"\0")) >= 0 and data[zero:].strip(b"\0"):
            cause = "this is binary data, not text in UTF-8 or in UTF-16 with a byte-order mark"
            cursor.fail(f"{cause}; the file starts {source.start[:20]!r}", zero)
        if 0 <= zero <= len(data) - 4:
            source.warn(f"it ends in {len(data) - zero:,} NUL bytes, as after a crash, so some may be lost")
        return cursor

    @functools.cached_property
    def bytes(self) -> np.ndarray:
        """As the compiled scanners take them."""
        return np.frombuffer(self.data + PADDING, np.uint8)

    def replacing(self, old: builtins.bytes, new: builtins.bytes) -> "Cursor":
        """Another at this place, with one byte for another."""
        other = Cursor(self.source, self.data.replace(old, new), self.first_line)
        other.at, other.mark = self.at, self.mark
        return other

    def line_at(self, offset: int | None = None) -> int | None:
        if self.is_binary:
            return None
        data, offset = self.data, min(self.mark if offset is None else offset, self.size)
        breaks = data.count(b"\n", 0, offset) + data.count(b"\r", 0, offset) - data.count(b"\r\n", 0, offset)
        return self.first_line + breaks

    def fail(self, cause: str, offset: int | None = None) -> NoReturn:
        self.source.fail(cause, self.line_at(offset))

    def token_at(self, offset: int) -> str:
        token = _TOKEN.match(self.data, offset)
        return excerpt(token[0][:400]) if token else ""

    def peek(self) -> str:
        """The next token, or "" at the end."""
        self.at = _BLANKS.match(self.data, self.at).end()  # type: ignore[union-attr]
        return self.token_at(self.at)

    def word(self) -> str:
        word = self.peek()
        if token := _TOKEN.match(self.data, self.at):
            self.mark, self.at = token.span()
        return word

    def rest_of_line(self) -> str:
        found: Any = _REST_OF_LINE.match(self.data, self.at)
        self.at = found.end()
        return excerpt(found[1])

    def line(self) -> list[str]:
        """The tokens of the next line that has any, or none at the end."""
        if not self.peek():
            return []
        self.mark = self.at
        return self.rest_of_line().partition("#")[0].split() or ["?"]

    def count(self, what: str, word: str | None = None) -> int:
        """The next token, or the given one, as a count of `what`."""
        word = self.word() if word is None else word
        if not re.fullmatch(r"\+?[0-9]{1,18}", word):
            found = f"found {word[:40]!r}" if word else "the file is truncated"
            self.fail(f"expected the number of {what}, but {found}")
        return int(word)

    def node_count(self, count: int) -> int:
        return count if count <= self.source.most_nodes else self.source.node_count(count, self.line_at())

    def declared_count(self, count: int) -> int:
        if count <= self.source.most_declared_nodes():  # Finding the line takes a pass over the text.
            return count
        return self.source.declared_count(count, self.line_at())

    def _scan(
        self, most_tokens: int, most_rows: int, tokens: int, rows: int
    ) -> tuple[int, int, int, Any, Any]:
        values, offsets, lengths = np.empty(tokens), np.empty(tokens, np.int64), np.empty(rows, np.int64)
        at, tokens, rows = scan_tokens(self.bytes, self.at, most_tokens, most_rows, values, offsets, lengths)
        return at, tokens, rows, Numbers(values, offsets, self), lengths

    def truncated(self, count: int, what: str, found: int | None = None) -> NoReturn:
        held = "" if found is None else f", {found:,} found"
        self.fail(f"the file is truncated: {count:,} {what} declared{held}")

    def numbers(self, count: int, what: str, width: int = 1, dtype: DTypeLike | None = None) -> "Numbers":
        """`count` times `width` numbers: of `dtype` in binary data, and on any lines in text."""
        total, left = count * width, max(self.size - self.at, 0)
        if self.is_binary:
            size = np.dtype(dtype).itemsize
            if total * size > left:
                self.truncated(count, what, left // size // width)
            values = np.frombuffer(self.data, dtype, total, min(self.at, self.size))
            self.at += total * size
            return Numbers(values, None, self)
        room = min(total, left)
        self.at, found, _, numbers, _ = self._scan(room, sys.maxsize, room, 0)
        if found < total:
            self.truncated(count, what, found // width)
        return numbers

    def records(self, count: int, width: int) -> "Numbers | None":
        """Rows of `width` on any lines, if just so many numbers come before the next word."""
        if (total := count * width) > self.size - self.at:
            return None
        before = self.at
        self.at, found, _, numbers, _ = self._scan(total, sys.maxsize, total, 0)
        if found == total and not self.is_at_number() and not numbers.are_words().any():
            return numbers.reshaped(width)
        self.at = before
        return None

    def is_at_number(self) -> bool:
        return re.match(r"[-+.]?[0-9]", self.peek()) is not None

    def table(self, count: int | None, what: str) -> "Table":
        """The next `count` lines that have tokens, or all that are left."""
        most = sys.maxsize if count is None else count
        _, tokens, rows, _, _ = self._scan(sys.maxsize, most, 0, 0)
        if count is not None and rows < count:
            self.truncated(count, what, rows)
        self.at, _, _, numbers, lengths = self._scan(sys.maxsize, most, tokens, rows)
        return Table(numbers, starts_of(lengths), lengths)

    def require_no_more(self, count: int, what: str) -> None:
        """Numbers after the last declared row would be elements lost in silence."""
        if not self.is_binary and self.is_at_number():
            self.fail(f"there are more {what} than the {count:,} declared", self.at)


@dataclass(frozen=True)
class Numbers:
    """Values, and for text the offset of each one's token. A token is NaN until `reals` looks closer."""

    values: np.ndarray
    offsets: np.ndarray | None
    cursor: Cursor

    def __getitem__(self, index: Any) -> "Numbers":
        return Numbers(self.values[index], None if self.offsets is None else self.offsets[index], self.cursor)

    def __len__(self) -> int:
        return len(self.values)

    def reshaped(self, width: int) -> "Numbers":
        offsets = None if self.offsets is None else self.offsets.reshape(-1, width)
        return Numbers(self.values.reshape(-1, width), offsets, self.cursor)

    def are_words(self) -> np.ndarray:
        return self.cursor.bytes[self.offsets] > ord("9")

    def are(self, word: str, whole: bool = True) -> np.ndarray:
        """Which tokens are this word in either case, or else start with it."""
        offsets: Any = self.offsets
        text, chosen = self.cursor.bytes, np.arange(len(self))
        for place, letter in enumerate(word.encode()):
            chosen = chosen[text.take(offsets[chosen] + place, mode="clip") | 0x20 == letter]
        matches = np.zeros(len(self), bool)
        matches[chosen] = (text.take(offsets[chosen] + len(word), mode="clip") <= ord(" ")) | (not whole)
        return matches

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """Fail at the first value marked `bad`, if any is. `{}` in `cause` stands for it."""
        if bad.any():
            first = int(bad.argmax())
            if self.offsets is None:
                self.cursor.fail(cause.format(self.values.flat[first]))
            offset = int(self.offsets.flat[first])
            self.cursor.fail(cause.format(self.cursor.token_at(offset)[:40]), offset)

    def reals(self, what: str) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # A signaling NaN.
            values = self.values.astype(float)
        if self.offsets is not None and (hard := np.isnan(values)).any():
            values[hard] = self[hard]._parsed(what)
        self.refuse(~np.isfinite(values), f"{what} {{}} is not finite")
        return values

    def _parsed(self, what: str) -> Any:
        offsets: Any = self.offsets
        padded = (
            np.append(self.cursor.bytes, np.zeros(_LONGEST_NUMBER, np.uint8)) if len(offsets) > 999 else None
        )
        if padded is not None:
            letters = np.lib.stride_tricks.sliding_window_view(padded, _LONGEST_NUMBER)[offsets]
            ended = np.logical_or.accumulate(letters <= ord(" "), axis=1)
            letters[ended] = 0
            try:
                if ended[:, -1].all() and not (letters == ord("_")).any():
                    return letters.view(f"S{_LONGEST_NUMBER}")[:, 0].astype(float)
            except ValueError:  # The loop below finds out which.
                pass
        return [self._one(offset, what) for offset in offsets.tolist()]

    def _one(self, offset: int, what: str) -> float:
        token = self.cursor.token_at(offset)
        try:  # Python alone takes 1_000 for a number, and Fortran writes 1D3.
            return float(token.encode().replace(b"_", b"?").lower().replace(b"d", b"e"))
        except ValueError:
            is_comma = re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", token)
        cause = "has a decimal comma; this format's numbers use a point" if is_comma else "is not a number"
        self.cursor.fail(f"{what} {token[:40]!r} {cause}", offset)

    def integers(self, what: str) -> np.ndarray:
        if self.values.dtype.kind in "iu":
            if self.values.dtype.str[1:] == "u8":
                self.refuse(self.values >= 2**63, f"{what} {{}} is too large")
            return self.values.astype(np.int64)
        values = self.reals(what)
        self.refuse(np.abs(values) >= 2**53, f"{what} {{}} is too large")
        whole = values.astype(np.int64)
        self.refuse(whole != values, f"{what} {{}} is not a whole number")
        return whole

    def indices(self, count: int, base: int = 0) -> np.ndarray:
        """Vertex numbers that start at `base`, as int32 indices."""
        if (values := self.values).dtype in (np.int32, np.uint32) and values.ndim == 2:
            indices = np.empty(values.shape, np.int32)
            if _copied_in_range(values, base, count, indices):
                return indices
        indices = self.integers("vertex index") - base
        cause = f"vertex index {{}} is out of range ({count:,} vertices, numbered from {base})"
        self.refuse((indices < 0) | (indices >= count), cause)
        return indices.astype(np.int32)


@dataclass(frozen=True)
class Table:
    """Rows of numbers. Each has at least one."""

    numbers: Numbers
    starts: np.ndarray
    lengths: np.ndarray

    def __getitem__(self, rows: Any) -> "Table":
        return Table(self.numbers, self.starts[rows], self.lengths[rows])

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        if bad.any():
            self.numbers[self.starts].refuse(bad, cause)

    def require(self, least: Any, what: str) -> None:
        if (short := self.lengths < least).any():
            needed = np.broadcast_to(least, short.shape)[short][0]
            found = f"{self.lengths[short][0]} of its {needed} fields"
            self.refuse(
                short, f"a line of {what}, starting with {{!r}}, has {found} (is the file truncated?)"
            )

    def columns(self, first: int, stop: int, what: str) -> Numbers:
        self.require(stop, what)
        return self.numbers[self.starts[:, None] + np.arange(first, stop)]

    def lists(self, first: Any, lengths: np.ndarray, what: str) -> Numbers:
        """From each row, so many numbers, starting at its `first`."""
        self.refuse((lengths < 0) | (first < 0), f"a line of {what} has a negative count")
        self.require(first + lengths, what)
        return self.numbers[spans(self.starts + first, lengths)]

    def starting_with(self, word: str) -> np.ndarray:
        """Which rows have this first token, in either case."""
        return self.numbers[self.starts].are(word)
