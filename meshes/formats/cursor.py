"""A cursor that reads words, lines and arrays of numbers from a file, in text or in binary."""

import re
import sys
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ...arrays.rows import starts_of
from .base_cursor import TOKEN, BaseCursor
from .parsed_numbers import Numbers, Table
from .source import Source
from .text import decoded, excerpt
from .tokens import scan_tokens

# White space, comments, and backslashes that continue a line.
_BLANKS = re.compile(rb"(?:[\x00- ]++|#[^\r\n]*+|\\(?=[ \t]*+(?:[\r\n]|\Z)))*+")
_REST_OF_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n)?")
# The scanners split only at ASCII's spaces. Pasted text has these others, and files that were joined
# with `cat` have the last, a byte-order mark.
_UNICODE_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000\ufeff]")
# Fewer NUL bytes at the end of a text are taken for a terminator or padding.
_MIN_NULS_OF_A_CRASH = 4
_NO_LIMIT = sys.maxsize


def padded_words(words: list[str], count: int) -> list[str]:
    """Return the first `count` words, with "" for each that is missing."""
    return (words + [""] * count)[:count]


class _Scan(NamedTuple):
    """The result of one pass of `scan_tokens`. `stop` is the offset at which it ended."""

    stop: int
    num_tokens: int
    num_rows: int
    numbers: Numbers
    row_lengths: np.ndarray


class Cursor(BaseCursor):
    """A reader of words, lines and numbers, which advances `offset` past what it reads.

    An argument called `what` names the things being read, in the plural, for error messages.
    """

    @classmethod
    def binary(cls, source: Source) -> "Cursor":
        """Return a cursor over the file's bytes that reads numbers as binary."""
        return cls(source, source.data, is_binary=True)

    @classmethod
    def text(cls, source: Source) -> "Cursor":
        """Return a cursor over the file's text, as the UTF-8 that the compiled scanners take."""
        data = source.data
        if not data.isascii():  # A large file of plain numbers is scanned without being decoded.
            data = _UNICODE_SPACE.sub(" ", decoded(data)).encode()
        cursor = cls(source, data)
        first_nul = data.find(b"\0")
        if first_nul < 0:
            return cursor
        if data[first_nul:].strip(b"\0"):
            cause = "this is binary data, not text in UTF-8 or in UTF-16 with a byte-order mark"
            cursor.fail(f"{cause}; the file starts {source.start[:20]!r}", first_nul)
        num_nuls = len(data) - first_nul
        if num_nuls >= _MIN_NULS_OF_A_CRASH:
            source.warn(f"it ends in {num_nuls:,} NUL bytes, as after a crash, so some may be lost")
        return cursor

    @property
    def bytes_left(self) -> int:
        """The number of bytes not yet read. It is -1 after a last line that has no line break."""
        return self.size - self.offset

    def replacing(self, old: bytes, new: bytes) -> "Cursor":
        """Return a text cursor at the same position, over a copy in which one byte replaces another."""
        other = Cursor(self.source, self.data.replace(old, new), self.first_line)
        other.offset = self.offset
        other.mark = self.mark
        return other

    def skip(self, pattern: re.Pattern[bytes]) -> None:
        """Advance past what the pattern matches here, if anything."""
        match = pattern.match(self.data, self.offset)
        if match:
            self.offset = match.end()

    def peek(self) -> str:
        """Skip white space and comments, and return the next token without reading it, or "" at the end."""
        self.skip(_BLANKS)
        return self.token_at(self.offset)

    def is_at_number(self) -> bool:
        """Return whether the next token starts as a number does."""
        return re.match(r"[-+.]?[0-9]", self.peek()) is not None

    def word(self) -> str:
        """Read the next token, or "" at the end."""
        word = self.peek()
        token = TOKEN.match(self.data, self.offset)
        if token:
            self.mark = token.start()
            self.offset = token.end()
        return word

    def rest_of_line(self) -> str:
        """Read through the next line break, and return the text before it."""
        match = _REST_OF_LINE.match(self.data, self.offset)
        assert match is not None  # The pattern matches empty text too.
        self.offset = match.end()
        return excerpt(match[1])

    def line(self) -> list[str]:
        """Read the next line that has tokens, and return them. Only the end of the data gives none."""
        if not self.peek():
            return []
        self.mark = self.offset
        words = self.rest_of_line().partition("#")[0].split()
        return words or ["?"]  # Python takes more characters for white space than `peek` does.

    def count(self, what: str, word: str | None = None) -> int:
        """Parse `word`, or else the next token, as the number of `what`."""
        if word is None:
            word = self.word()
        if not re.fullmatch(r"\+?[0-9]{1,18}", word):
            problem = f"found {word[:40]!r}" if word else "the file is truncated"
            self.fail(f"expected the number of {what}, but {problem}")
        return int(word)

    def node_count(self, count: int) -> int:
        """Check a count as `Source.node_count` does, with the mark's line in the error."""
        if count <= self.source.most_nodes:  # Finding the line takes a pass over the text.
            return count
        return self.source.node_count(count, self.line_at())

    def declared_count(self, count: int) -> int:
        """Check a count as `Source.declared_count` does, with the mark's line in the error."""
        if count <= self.source.most_declared_nodes():
            return count
        return self.source.declared_count(count, self.line_at())

    def fail_as_truncated(self, declared: int, what: str, present: int | None = None) -> NoReturn:
        """Report that the file ends before all the things that it declares."""
        detail = "" if present is None else f", {present:,} found"
        self.fail(f"the file is truncated: {declared:,} {what} declared{detail}")

    def require_no_more(self, count: int, what: str) -> None:
        """Fail if text has more numbers after the declared rows, since those would be lost in silence."""
        if not self.is_binary and self.is_at_number():
            self.fail(f"there are more {what} than the {count:,} declared", self.offset)

    def _scan(
        self,
        *,
        max_tokens: int = _NO_LIMIT,
        max_rows: int = _NO_LIMIT,
        token_capacity: int = 0,
        row_capacity: int = 0,
    ) -> _Scan:
        """Scan tokens without advancing. Those beyond the capacities are counted but not stored."""
        values = np.empty(token_capacity)
        offsets = np.empty(token_capacity, np.int64)
        row_lengths = np.empty(row_capacity, np.int64)
        stop, num_tokens, num_rows = scan_tokens(
            self.padded_bytes, self.offset, max_tokens, max_rows, values, offsets, row_lengths
        )
        return _Scan(stop, num_tokens, num_rows, Numbers(values, offsets, self), row_lengths)

    def numbers(self, count: int, what: str, width: int = 1, dtype: DTypeLike | None = None) -> Numbers:
        """Read `count * width` numbers as a flat array: of `dtype` in binary, and on any lines in text."""
        total = count * width
        bytes_left = max(self.bytes_left, 0)
        if self.is_binary:
            item_size = np.dtype(dtype).itemsize
            if total * item_size > bytes_left:
                self.fail_as_truncated(count, what, bytes_left // item_size // width)
            values = np.frombuffer(self.data, dtype, total, min(self.offset, self.size))
            self.offset += total * item_size
            return Numbers(values, None, self)
        capacity = min(total, bytes_left)  # A token takes a byte at least, whatever count is declared.
        scan = self._scan(max_tokens=capacity, token_capacity=capacity)
        self.offset = scan.stop
        if scan.num_tokens < total:
            self.fail_as_truncated(count, what, scan.num_tokens // width)
        return scan.numbers

    def records(self, count: int, width: int) -> Numbers | None:
        """Read a (count, width) array from any lines of text, if just so many numbers precede the next word.

        If not, return None and leave the cursor where it is.
        """
        total = count * width
        if total > self.bytes_left:
            return None
        start = self.offset
        scan = self._scan(max_tokens=total, token_capacity=total)
        self.offset = scan.stop
        if scan.num_tokens == total and not self.is_at_number() and not scan.numbers.are_words().any():
            return scan.numbers.reshaped(width)
        self.offset = start
        return None

    def table(self, count: int | None, what: str) -> Table:
        """Read the next `count` lines that have tokens, or all that are left if `count` is None."""
        max_rows = _NO_LIMIT if count is None else count
        sizes = self._scan(max_rows=max_rows)
        if count is not None and sizes.num_rows < count:
            self.fail_as_truncated(count, what, sizes.num_rows)
        scan = self._scan(max_rows=max_rows, token_capacity=sizes.num_tokens, row_capacity=sizes.num_rows)
        self.offset = scan.stop
        return Table(scan.numbers, starts_of(scan.row_lengths), scan.row_lengths)
