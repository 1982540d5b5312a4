"""A file being read: its bytes, its kind, and what is wrong with it."""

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
from .signatures import expected_kind, other_kind, stand_in, start_of

_GZIP = b"\x1f\x8b\x08"
# Meshes shrink by 3 to 20 times, and a file made to fill the memory by 1,000.
_MOST_PACKING, _ALWAYS_UNPACKED = 100, 32 << 20
# Arrays of zeros, and of one number such as a cell's type, pack that well in sound files too.
_ARRAYS_ALWAYS_UNPACKED = 64 << 20

MAX_NODES = 100_000_000
# A few bytes can declare any number of nodes. This many hold a grid of 128 cells along each axis.
_ALWAYS_DECLARED = 3_000_000
_DECLARED_PER_BYTE = 4


@dataclass(frozen=True)
class Source:
    """A file, and the most nodes that it may have. With None, the default limits hold."""

    path: Path
    max_nodes: int | None = None

    def fail(self, cause: str, line: int | None = None) -> NoReturn:
        raise MeshFileError(self.path, cause, line)

    def warn(self, doubt: str) -> None:
        warn(f"{self.path}: {doubt}", MeshFileWarning)

    @functools.cached_property
    def size(self) -> int:
        """Its bytes on disk."""
        return self.path.stat().st_size

    @property
    def most_nodes(self) -> int:
        """The limit on nodes that the file stores one by one."""
        return MAX_NODES if self.max_nodes is None else self.max_nodes

    def most_declared_nodes(self, size: int | None = None) -> int:
        """The limit on nodes that a count or an index implies. `size` sums a model's several files."""
        if self.max_nodes is not None:
            return self.max_nodes
        return min(_ALWAYS_DECLARED + _DECLARED_PER_BYTE * (size or self.size), MAX_NODES)

    def node_count(self, count: int, line: int | None = None) -> int:
        if count > self.most_nodes:
            limit = f"the limit of {self.most_nodes:,} (--max-nodes, or max_nodes, raises it)"
            self.fail(f"{count:,} nodes are more than {limit}", line)
        return count

    def declared_count(self, count: int, line: int | None = None, size: int | None = None) -> int:
        """Check a count of nodes that take no room in the file, before any is made for them in memory."""
        self.node_count(count, line)
        if count > (most := self.most_declared_nodes(size)):
            limit = f"the limit of {most:,} for a file of its size (--max-nodes, or max_nodes, raises it)"
            self.fail(f"{count:,} nodes are more than {limit}", line)
        return count

    @property
    def suffix(self) -> str:
        """The extension that names the format."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @functools.cached_property
    def is_packed(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(len(_GZIP)) == _GZIP

    @functools.cached_property
    def data(self) -> bytes:
        if not self.is_packed:
            return self.path.read_bytes()
        most, parts = _ALWAYS_UNPACKED + _MOST_PACKING * self.size, []
        try:
            with gzip.open(self.path) as file:
                while part := file.read(1 << 20):
                    parts.append(part)
                    if len(parts) << 20 > most:
                        self.fail(
                            f"it unpacks to more than the limit of {most:,} bytes; if it is sound, gunzip it"
                        )
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.fail(f"its gzip data is broken or truncated ({error})")
        return b"".join(parts)

    @functools.cached_property
    def start(self) -> str:
        with self.path.open("rb") as file:
            return start_of(self.data if self.is_packed else file.read(400))

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[Path]:
        """A path to its data, for a library that takes only paths."""
        if not self.is_packed and self.path.suffix.lower() != ".gz":
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, f"unpacked{self.suffix}")).write_bytes(self.data)
            yield path

    def refuse_stand_in(self) -> None:
        if stand_in(self.start):
            self.fail_as_other()

    def fail_as_other(self) -> NoReturn:
        """It is not of the kind that its name says."""
        if not self.start:
            self.fail("the file is empty")
        other, line = other_kind(self.start, self.suffix), self.start.splitlines()[0]
        kinds = expected_kind(self.suffix) + (f", but {other}" if other else "")
        self.fail(f"it is not {kinds}; it starts {line[:50]!r}")


class Allowance:
    """The bytes that all of a file's arrays may unpack to. `advice` tells how a sound file gets past it."""

    def __init__(self, source: Source, advice: str) -> None:
        self._source = source
        self._advice = advice
        self._limit = _ARRAYS_ALWAYS_UNPACKED + _MOST_PACKING * source.size
        self._spent = 0

    def covers(self, size: int) -> bool:
        return self._spent + size <= self._limit

    def spend(self, size: int, what: str) -> None:
        """Call this before `size` bytes are unpacked."""
        if not self.covers(size):
            limit = f"the limit of {self._limit:,} bytes for a file of its size"
            self._source.fail(f"with {what}, it unpacks to more than {limit}; if it is sound, {self._advice}")
        self._spent += size
