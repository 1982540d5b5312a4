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


@dataclass(frozen=True)
class Source:
    """A file, and the most nodes that it may have."""

    path: Path
    max_nodes: int

    def fail(self, cause: str, line: int | None = None) -> NoReturn:
        raise MeshFileError(self.path, cause, line)

    def warn(self, doubt: str) -> None:
        warn(f"{self.path}: {doubt}", MeshFileWarning)

    def node_count(self, count: int, line: int | None = None) -> int:
        if count > self.max_nodes:
            limit = f"the limit of {self.max_nodes:,} (--max-nodes, or max_nodes, raises it)"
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
        most, parts = _ALWAYS_UNPACKED + _MOST_PACKING * self.path.stat().st_size, []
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
