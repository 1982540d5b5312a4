"""A position in a file's bytes, and errors that name its line."""

import functools
import re
from typing import NoReturn

import numpy as np

from .source import Source
from .text import excerpt
from .tokens import PADDING

TOKEN = re.compile(rb"[^\x00- #\\]+|\\")
"""A token as the compiled scanners delimit it: it ends at white space, a comment or a backslash."""

_MAX_TOKEN_BYTES = 400


class BaseCursor:
    """The part of a `Cursor` that numbers need once they are read: the bytes, and a way to report errors.

    Attributes:
        data: All of the file's bytes, or a part of them.
        first_line: The line of the file on which `data` starts, counted from 1.
        is_binary: Whether numbers are stored in binary. Errors then name no line.
        offset: The byte of `data` at which reading goes on.
        mark: The byte at which the last word or line that was read began. Errors point to it by default.
    """

    def __init__(
        self, source: Source, data: bytes = b"", first_line: int = 1, is_binary: bool = False
    ) -> None:
        self.source = source
        self.data = data
        self.size = len(data)
        self.first_line = first_line
        self.is_binary = is_binary
        self.offset = 0
        self.mark = 0

    @functools.cached_property
    def padded_bytes(self) -> np.ndarray:
        """A copy of the data as the compiled scanners take it: uint8, with `PADDING` at its end."""
        return np.frombuffer(self.data + PADDING, np.uint8)

    def line_at(self, offset: int | None = None) -> int | None:
        """Return the line number of a byte, which is the mark by default. Binary data gives None."""
        if self.is_binary:
            return None
        stop = min(self.mark if offset is None else offset, self.size)
        line_feeds = self.data.count(b"\n", 0, stop)
        lone_carriage_returns = self.data.count(b"\r", 0, stop) - self.data.count(b"\r\n", 0, stop)
        return self.first_line + line_feeds + lone_carriage_returns

    def fail(self, cause: str, offset: int | None = None) -> NoReturn:
        """Raise a MeshFileError for the line of a byte, which is the mark by default."""
        self.source.fail(cause, self.line_at(offset))

    def token_at(self, offset: int) -> str:
        """Return the token that starts at a byte, cut short if it is very long, or "" if none does."""
        token = TOKEN.match(self.data, offset)
        return excerpt(token[0][:_MAX_TOKEN_BYTES]) if token else ""
