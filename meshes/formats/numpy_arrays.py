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

# What NumPy and zipfile may raise for a broken file.
_BROKEN_FILE_ERRORS = (
    ValueError,
    TypeError,
    SyntaxError,
    EOFError,
    OSError,
    MemoryError,
    RuntimeError,
    OverflowError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)
# NumPy refuses a header of more than 10,000 bytes, but only after it has read as many as are declared.
_LONGEST_HEADER = 1 << 14
_CHUNK_BYTES = 1 << 20
_ROW_OFFSET_BYTES = 8


class Header(NamedTuple):
    """The description of its array that an .npy starts with."""

    shape: tuple[int, ...]
    fortran_order: bool  # Whether the values are stored column by column.
    dtype: np.dtype
    start: int  # The byte at which the values begin.

    @property
    def nbytes(self) -> int:
        """The array's size in bytes. An item of no size counts for one, since a cast would give it room."""
        return math.prod(self.shape) * max(self.dtype.itemsize, 1)

    @property
    def cost(self) -> int:
        """The bytes that reading the array counts for against the file's allowance.

        Rows of no columns hold nothing, but each would get an offset once they became elements.
        """
        return self.nbytes or _ROW_OFFSET_BYTES * self.shape[0]


@contextlib.contextmanager
def _reporting_errors(source: Source) -> Iterator[None]:
    """Turn what NumPy or zipfile raises for a broken file into a MeshFileError."""
    try:
        yield
    except MeshFileError:
        raise
    except _BROKEN_FILE_ERRORS:
        # The file may be cut off within its signature. `start` spells a byte that isn't text as an escape.
        may_be_numpy = any(magic.startswith(source.start[: len(magic)]) for magic in ("PK", r"\x93NUMPY"))
        if not may_be_numpy:
            source.fail_as_other()
        source.fail("not a NumPy file of plain arrays, or a truncated one")


def _read_header(file: IO[bytes]) -> Header:
    """Return the header of an .npy that is open at its start. The file's position moves past it."""
    head = io.BytesIO(file.read(_LONGEST_HEADER))
    major_version, _ = np.lib.format.read_magic(head)
    if major_version == 1:
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(head)
    else:
        shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(head)
    if min(shape, default=0) < 0:
        raise ValueError("a length is negative")
    return Header(shape, fortran_order, dtype, start=head.tell())


def _require_values(source: Source, header: Header, size: int) -> None:
    """Fail unless the array is of plain values, and an .npy of `size` bytes has room for them all."""
    if header.dtype.hasobject:
        source.fail("it holds pickled objects, not plain arrays")
    if header.nbytes > size - header.start:
        source.fail(f"the file is truncated: it declares an array of shape {header.shape}")


@contextlib.contextmanager
def opened_npy(source: Source) -> Iterator[tuple[IO[bytes], Header]]:
    """Open an .npy file that holds all the values that it declares."""
    with source.unpacked() as path, path.open("rb") as file, _reporting_errors(source):
        header = _read_header(file)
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
                self.headers[name] = _read_header(file)

    def names_by_lower_case(self) -> dict[str, str]:
        """Return the name of each array as it is stored, under that name in lower case."""
        return {name.lower(): name for name in self.headers}

    def _spend(self, size: int, name: str) -> None:
        """Count `size` bytes of an array against the allowance, or fail if that is used up."""
        self._allowance.spend(size, f"its array {name[:40]!r}")

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        """Open the .npy of one array, at its start."""
        _require_values(self._source, self.headers[name], self._members[name].file_size)
        with _reporting_errors(self._source), self._archive.open(self._members[name]) as file:
            yield file

    def read(self, name: str) -> np.ndarray:
        """Return a whole array."""
        with self._opened(name) as file:
            self._spend(self.headers[name].cost, name)
            return np.lib.format.read_array(file)

    def read_first(self, name: str) -> np.ndarray:
        """Return `array[0]`. The rest stays packed, unless the array is stored by column."""
        header = self.headers[name]
        if header.fortran_order:
            return self.read(name)[0]
        size = header.nbytes // header.shape[0]
        with self._opened(name) as file:
            self._spend(size, name)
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
            index_count = 0
            while chunk := file.read(_CHUNK_BYTES):
                indices_in_chunk = int(np.count_nonzero(np.frombuffer(chunk, header.dtype) != -1))
                self._spend(indices_in_chunk * header.dtype.itemsize, name)
                index_count += indices_in_chunk
            row_count, width = header.shape
            if index_count < row_count + max(width - 1, 0):  # Each row has an index, and the longest is full.
                self._source.fail(f"its array {name[:40]!r} is padded to {width:,} columns that no row fills")
            file.seek(0)
            return np.lib.format.read_array(file)


@contextlib.contextmanager
def opened_arrays(source: Source) -> Iterator[np.ndarray | Archive]:
    """Give the array of an .npy, or the `Archive` of an .npz, whichever the file's extension is."""
    if not source.start.startswith("PK"):  # It is not a zip file.
        with opened_npy(source) as (file, header):
            if not header.nbytes and len(header.shape) > 1 and header.shape[0]:
                source.fail(f"the rows of its array, of shape {header.shape}, are empty")
            array = np.lib.format.read_array(file)
        yield array
        return
    with source.unpacked() as path, path.open("rb") as file:
        with _reporting_errors(source):
            archive = Archive(source, zipfile.ZipFile(file))
        yield archive
