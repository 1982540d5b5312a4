"""A file being read: its bytes, the limits on its size, and how its problems are reported."""

import contextlib
import functools
import gzip
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ...arrays.arguments import warn
from ..problems import MeshFileError, MeshFileWarning
from .signatures import START_BYTES, expected_kind, other_kind, stand_in_kind, start_of

_GZIP_SIGNATURE = b"\x1f\x8b\x08"
_GZIP_CHUNK_BYTES = 1 << 20

# A file may unpack to a fixed number of bytes plus this many times its size. Meshes shrink by 3 to 20 times,
# and a file made to fill the memory by 1,000.
_MAX_COMPRESSION_RATIO = 100
_GZIP_ALWAYS_UNPACKED = 32 << 20
# Arrays of zeros, and of one number such as a cell's type, shrink by 1,000 in sound files too.
_ARRAYS_ALWAYS_UNPACKED = 64 << 20

MAX_NODES = 100_000_000
# A few bytes can declare any number of nodes, so a file may declare a fixed number plus some for each byte.
# The fixed number holds a grid of 128 cells along each axis.
_ALWAYS_DECLARED = 3_000_000
_DECLARED_PER_BYTE = 4


@dataclass(frozen=True)
class Source:
    """A file to read, and the most nodes that it may have. If `max_nodes` is None, default limits hold."""

    path: Path
    max_nodes: int | None = None

    def fail(self, cause: str, line: int | None = None) -> NoReturn:
        """Raise a MeshFileError for this file. `line` counts from 1."""
        raise MeshFileError(self.path, cause, line)

    def warn(self, doubt: str) -> None:
        """Issue a MeshFileWarning that names this file."""
        warn(f"{self.path}: {doubt}", MeshFileWarning)

    @functools.cached_property
    def size(self) -> int:
        """The file's size on disk, in bytes."""
        return self.path.stat().st_size

    @property
    def most_nodes(self) -> int:
        """The limit on nodes that the file stores one by one."""
        return MAX_NODES if self.max_nodes is None else self.max_nodes

    def most_declared_nodes(self, size: int | None = None) -> int:
        """Return the limit on nodes that a count or an index only implies, such as those of a grid.

        For a model in several files, `size` is the sum of their sizes in bytes.
        """
        if self.max_nodes is not None:
            return self.max_nodes
        return min(_ALWAYS_DECLARED + _DECLARED_PER_BYTE * (size or self.size), MAX_NODES)

    def node_count(self, count: int, line: int | None = None) -> int:
        """Return a count of nodes that the file stores, or fail if it exceeds `most_nodes`."""
        if count > self.most_nodes:
            limit = f"the limit of {self.most_nodes:,} (--max-nodes, or max_nodes, raises it)"
            self.fail(f"{count:,} nodes are more than {limit}", line)
        return count

    def declared_count(self, count: int, line: int | None = None, size: int | None = None) -> int:
        """Return a count of nodes that take no room in the file, or fail if it exceeds their limit.

        Call this before allocating anything for them. `size` is as for `most_declared_nodes`.
        """
        self.node_count(count, line)
        most = self.most_declared_nodes(size)
        if count > most:
            limit = f"the limit of {most:,} for a file of its size (--max-nodes, or max_nodes, raises it)"
            self.fail(f"{count:,} nodes are more than {limit}", line)
        return count

    @property
    def suffix(self) -> str:
        """The extension that names the format, in lower case and without any ".gz"."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @functools.cached_property
    def is_packed(self) -> bool:
        """Whether the file is gzipped, going by its first bytes and not by its name."""
        with self.path.open("rb") as file:
            return file.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE

    @functools.cached_property
    def data(self) -> bytes:
        """The file's bytes, unpacked if it is gzipped."""
        return self._gunzip() if self.is_packed else self.path.read_bytes()

    def _gunzip(self) -> bytes:
        """Unpack the file in chunks, so as to fail before one that unpacks too far fills the memory."""
        max_bytes = _GZIP_ALWAYS_UNPACKED + _MAX_COMPRESSION_RATIO * self.size
        chunks = []
        try:
            with gzip.open(self.path) as file:
                while chunk := file.read(_GZIP_CHUNK_BYTES):
                    chunks.append(chunk)
                    if len(chunks) * _GZIP_CHUNK_BYTES > max_bytes:
                        limit = f"the limit of {max_bytes:,} bytes"
                        self.fail(f"it unpacks to more than {limit}; if it is sound, gunzip it")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.fail(f"its gzip data is broken or truncated ({error})")
        return b"".join(chunks)

    @functools.cached_property
    def start(self) -> str:
        """The file's first bytes as text, without leading white space. They tell what kind of file it is."""
        if self.is_packed:
            return start_of(self.data)
        with self.path.open("rb") as file:
            return start_of(file.read(START_BYTES))

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[Path]:
        """Yield the path of a file that holds the unpacked data, for a library that takes only paths."""
        if not self.is_packed and self.path.suffix.lower() != ".gz":
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"unpacked{self.suffix}")
            path.write_bytes(self.data)
            yield path

    def refuse_stand_in(self) -> None:
        """Fail if the file only stands in for the real one, as a Git LFS pointer or a web page does."""
        if stand_in_kind(self.start):
            self.fail_as_other()

    def fail_as_other(self) -> NoReturn:
        """Report that the file is not of the kind that its name says, and what it is if that is plain."""
        if not self.start:
            self.fail("the file is empty")
        cause = f"it is not {expected_kind(self.suffix)}"
        actual_kind = other_kind(self.start, self.suffix)
        if actual_kind:
            cause += f", but {actual_kind}"
        first_line = self.start.splitlines()[0]
        self.fail(f"{cause}; it starts {first_line[:50]!r}")


class Allowance:
    """A budget for the bytes that all of a file's compressed arrays may unpack to.

    `advice` ends the error message, and tells how a sound file gets past the limit.
    """

    def __init__(self, source: Source, advice: str) -> None:
        self._source = source
        self._advice = advice
        self._limit = _ARRAYS_ALWAYS_UNPACKED + _MAX_COMPRESSION_RATIO * source.size
        self._spent = 0

    def covers(self, size: int) -> bool:
        """Return whether `size` more bytes are within the budget."""
        return self._spent + size <= self._limit

    def spend(self, size: int, what: str) -> None:
        """Take `size` bytes for `what` from the budget, or fail. Call this before they are unpacked."""
        if not self.covers(size):
            limit = f"the limit of {self._limit:,} bytes for a file of its size"
            self._source.fail(f"with {what}, it unpacks to more than {limit}; if it is sound, {self._advice}")
        self._spent += size
