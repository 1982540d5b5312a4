"""The arrays in NumPy's .npy and .npz, with no pickles. Only those that are asked for are unpacked."""

import contextlib
import io
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from ..problems import MeshFileError
from .source import Allowance, Source

_BROKEN = ValueError, TypeError, SyntaxError, EOFError, OSError, MemoryError, RuntimeError, OverflowError
# NumPy refuses a header of more than 10,000 bytes, but only after it has read as many as are declared.
_LONGEST_HEADER = 1 << 14
_CHUNK = 1 << 20


class Header(NamedTuple):
    """What an .npy says of its array. The values begin at the byte `start`."""

    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype
    start: int

    @property
    def nbytes(self) -> int:
        """Items of no size count for a byte each, since a cast would give them room."""
        return math.prod(self.shape) * max(self.dtype.itemsize, 1)

    @property
    def cost(self) -> int:
        """The bytes that it counts for. Rows of no columns hold nothing, but would each get an offset."""
        return self.nbytes or 8 * self.shape[0]


@contextlib.contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except MeshFileError:
        raise
    except (*_BROKEN, zipfile.BadZipFile, zlib.error, tokenize.TokenError):
        if source.start[:2] not in ("", "P", "PK") and not "\\x93NUMPY".startswith(source.start[:9]):
            source.fail_as_other()
        source.fail("not a NumPy file of plain arrays, or a truncated one")


def _header(file: IO[bytes]) -> Header:
    top = io.BytesIO(file.read(_LONGEST_HEADER))
    major, _ = np.lib.format.read_magic(top)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, by_column, dtype = read_header(top)
    if min(shape, default=0) < 0:
        raise ValueError("a length is negative")
    return Header(shape, by_column, dtype, top.tell())


def _require_values(source: Source, header: Header, size: int) -> None:
    if header.dtype.hasobject:
        source.fail("it holds pickled objects, not plain arrays")
    if header.nbytes > size - header.start:
        source.fail(f"the file is truncated: it declares an array of shape {header.shape}")


@contextlib.contextmanager
def opened_npy(source: Source) -> Iterator[tuple[IO[bytes], Header]]:
    """Open an .npy file that holds all the values that it declares."""
    with source.unpacked() as path, path.open("rb") as file, _blaming(source):
        header = _header(file)
        _require_values(source, header, os.fstat(file.fileno()).st_size)
        file.seek(0)
        yield file, header


class Archive:
    """An open .npz. `headers` describes every array, and reading one counts against the file's allowance."""

    def __init__(self, source: Source, archive: zipfile.ZipFile) -> None:
        self._source = source
        self._archive = archive
        self._allowance = Allowance(source, "save it without compression, as numpy.savez does")
        self._members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
        self.headers: dict[str, Header] = {}
        for name, member in self._members.items():
            # NumPy writes no others, and zipfile would unpack any amount of them at one read.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                source.fail(f"its array {name[:40]!r} is not packed as numpy.savez_compressed packs them")
            with archive.open(member) as file:
                self.headers[name] = _header(file)

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        _require_values(self._source, self.headers[name], self._members[name].file_size)
        with _blaming(self._source), self._archive.open(self._members[name]) as file:
            yield file

    def read(self, name: str) -> np.ndarray:
        with self._opened(name) as file:
            self._allowance.spend(self.headers[name].cost, f"its array {name[:40]!r}")
            return np.lib.format.read_array(file)

    def read_first(self, name: str) -> np.ndarray:
        """Return `array[0]`. The rest stays packed, unless the array is stored by column."""
        header = self.headers[name]
        if header.by_column:
            return self.read(name)[0]
        size = header.nbytes // header.shape[0]
        with self._opened(name) as file:
            self._allowance.spend(size, f"its array {name[:40]!r}")
            file.seek(header.start)
            return np.frombuffer(file.read(size), header.dtype).reshape(header.shape[1:]).copy()

    def read_padded(self, name: str) -> np.ndarray:
        """Read rows of indices that are padded with -1 to the longest. The padding is not counted.

        Beside one huge polygon, a sound table is nearly all padding, which packs a thousandfold.
        """
        header = self.headers[name]
        if len(header.shape) != 2 or header.dtype.kind != "i" or self._allowance.covers(header.cost):
            return self.read(name)
        with self._opened(name) as file:
            file.seek(header.start)
            indices = 0
            while chunk := file.read(_CHUNK):
                found = int(np.count_nonzero(np.frombuffer(chunk, header.dtype) != -1))
                self._allowance.spend(found * header.dtype.itemsize, f"its array {name[:40]!r}")
                indices += found
            rows, width = header.shape
            if indices < rows + max(width - 1, 0):  # Each row has an index, and the longest is full.
                self._source.fail(f"its array {name[:40]!r} is padded to {width:,} columns that no row fills")
            file.seek(0)
            return np.lib.format.read_array(file)


@contextlib.contextmanager
def opened_arrays(source: Source) -> Iterator[np.ndarray | Archive]:
    """Give the array of an .npy, or the `Archive` of an .npz, whichever the file's extension is."""
    if not source.start.startswith("PK"):
        with opened_npy(source) as (file, header):
            if not header.nbytes and len(header.shape) > 1 and header.shape[0]:
                source.fail(f"the rows of its array, of shape {header.shape}, are empty")
            array = np.lib.format.read_array(file)
        yield array
        return
    with source.unpacked() as path, path.open("rb") as file:
        with _blaming(source):
            archive = Archive(source, zipfile.ZipFile(file))
        yield archive
