"""A glTF file's JSON, its buffers, and the accessors that give their bytes a type."""

import base64
import contextlib
import json
import os
import re
import struct
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..problems import MeshFileError
from .cursor import Cursor
from .parsed_numbers import Numbers
from .source import Source
from .text import decoded

Json: TypeAlias = Any
"""A value from the file's JSON. Nothing has checked its type, so it is used only under `reading`."""

# The NumPy type of each `componentType`, and the number of components of each accessor `type` that is read.
_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}

# A GLB starts with "glTF", its version and its size. Each chunk starts with its size and its type.
_GLB_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8

_HONORED_EXTENSIONS = {
    "EXT_mesh_gpu_instancing",
    "KHR_animation_pointer",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
}
# Extensions of these families move no vertex, whichever vendor's prefix they have.
_HARMLESS_EXTENSION = re.compile(
    r"[A-Z0-9]+_(materials|texture|technique|packing|lights|audio|xmp|node_hoverability|node_selectability)"
)

# Accessors may overlap, or stand for zeros that aren't stored, so a file's size alone doesn't bound them.
_NUMBERS_ALWAYS_READ = 10_000_000
_NUMBERS_PER_BYTE = 10


@contextlib.contextmanager
def reading(source: Source) -> Iterator[None]:
    """Raise MeshFileError where the JSON turns out to have another shape than the standard's."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MeshFileError:
        raise
    except KeyError as error:
        source.fail(f"not valid glTF: {str(error)[:80]} is missing or unknown")
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        source.fail(f"not valid glTF: {str(error)[:200]}")


def natural_number(value: Json) -> int:
    """Return a count or an index, which JSON may spell as 100, 100.0 or 1e2."""
    if type(value) not in (int, float) or value < 0 or value != int(value):
        raise ValueError(f"{value!r} stands where a count or an index should")
    return int(value)


def extension(holder: Json, name: str) -> Json:
    """Return the object that an extension adds to a part of the JSON, or an empty one."""
    return holder.get("extensions", {}).get(name, {})


def _glb_chunks(source: Source) -> tuple[bytes, memoryview]:
    """Return the contents of a GLB's two chunks: its JSON, and its binary buffer, which may be empty."""
    data = source.data
    json_start = _GLB_HEADER_BYTES + _CHUNK_HEADER_BYTES
    # A file that ends within these headers is padded with spaces, which declare a size that it doesn't have.
    headers = data[:json_start].ljust(json_start)
    _magic, version, size, json_size, _chunk_type = struct.unpack("<5I", headers)
    json_end = json_start + json_size
    if size > len(data) or json_end > size:
        source.fail(f"the file is truncated: {size:,} bytes declared, {len(data):,} found")
    if version != 2:
        source.fail(f"this is GLB version {version}, and only 2 is supported")
    return data[json_start:json_end], memoryview(data)[json_end + _CHUNK_HEADER_BYTES : size]


def _json_and_binary(source: Source) -> tuple[Json, memoryview]:
    """Return the parsed JSON, and the buffer that a GLB holds after it."""
    if not source.start.startswith(("glTF", "{")):
        source.fail_as_other()
    text = source.data
    binary = memoryview(b"")
    if text.startswith(b"glTF"):
        text, binary = _glb_chunks(source)
    # A stray byte in a name is decoded to an escape such as \xfc, which JSON spells \u00fc.
    document = re.sub(r"\\.", lambda escape: escape[0].replace("x", "u00"), decoded(text))
    try:
        return json.loads(document.rstrip("\0")), binary
    except json.JSONDecodeError as error:
        source.fail(f"broken or truncated JSON: {error.msg}", error.lineno)


class Asset:
    """A glTF file. Buffers and accessors are read when they are first needed.

    Attributes:
        tree: The JSON.
        size: The bytes in the file, and in those of its buffer files that have been read.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.tree, self._binary = _json_and_binary(source)
        self.size = len(source.data)
        self._cursor = Cursor(source, is_binary=True)  # `Numbers` report their errors through it.
        self._buffers: dict[str, bytes] = {}  # By URI.
        self._reals: dict[tuple[int, str], np.ndarray] = {}
        self._numbers_read = 0

    def require_support(self) -> None:
        """Refuse a version or a required extension under which the geometry could be misread."""
        metadata = self.tree["asset"]
        if not str(metadata["version"]).startswith("2"):
            self.source.fail("only glTF 2 is supported")
        if str(metadata.get("minVersion", "2.0")) != "2.0":
            self.source.fail(f"it needs glTF {metadata['minVersion']!r:.20}, and only 2.0 is supported")
        for name in self.tree.get("extensionsRequired", ()):
            if name not in _HONORED_EXTENSIONS and not _HARMLESS_EXTENSION.match(name):
                advice = "with no compression" if name.endswith("_compression") else "without that"
                self.source.fail(f"it needs {name[:80]!r}, which is not supported; export it {advice}")

    def entry(self, kind: str, index: Json) -> Json:
        """Return an item of one of the JSON's top-level lists."""
        if natural_number(index) >= len(self.tree.get(kind, ())):
            self.source.fail(f"{kind}[{index}] is used, but not defined")
        return self.tree[kind][natural_number(index)]

    def path_of(self, uri: str) -> Path | None:
        """Return the local file that a URI names, or None for embedded data and for a remote address."""
        if re.match(r"data:|(?!file:)[a-z][a-z0-9+.-]+://", uri, re.IGNORECASE):
            return None
        name = urllib.parse.unquote(uri.removeprefix("file://"))
        return None if "\0" in name else self.source.path.parent / name

    def _buffer(self, index: Json) -> memoryview:
        """Return the bytes of one of the file's `buffers`. The first may be a GLB's own, with no URI."""
        uri = self.entry("buffers", index).get("uri")
        if uri is None:
            if index != 0:
                self.source.fail(f"buffers[{index}] has no uri")
            return self._binary
        if uri not in self._buffers:
            self._buffers[uri] = self._bytes_at(uri)
        return memoryview(self._buffers[uri])

    def _bytes_at(self, uri: str) -> bytes:
        """Return the data that a URI embeds, or that of the local file that it names."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        path = self.path_of(uri)
        if path is None or not os.path.isfile(path):
            self.source.fail(f"its buffer {uri[:80]!r} is not a file beside it")
        data = path.read_bytes()
        self.size += len(data)
        return data

    def _count_as_read(self, numbers: int) -> None:
        """Count so many more numbers as read, and fail if that is too many for the file's size."""
        self._numbers_read += numbers
        limit = _NUMBERS_ALWAYS_READ + _NUMBERS_PER_BYTE * self.size
        if self._numbers_read > limit:
            self.source.fail(f"its accessors declare more than the limit of {limit:,} numbers for its size")

    def _view_of_buffer(self, holder: Json, component: int, count: int, width: int) -> np.ndarray:
        """Return a (count, width) view of the bytes that an accessor, or half of a sparse one, points to."""
        view = self.entry("bufferViews", holder["bufferView"])
        start = natural_number(view.get("byteOffset", 0))
        data = self._buffer(view["buffer"])[start : start + natural_number(view["byteLength"])]
        dtype = np.dtype(_COMPONENT_DTYPES[component])
        row_size = width * dtype.itemsize
        stride = max(natural_number(view.get("byteStride", 0)), row_size)
        offset = natural_number(holder.get("byteOffset", 0)) if count else 0
        if count and offset + stride * (count - 1) + row_size > len(data):
            self.source.fail(
                f"an accessor declares {count:,} items, but its buffer is too short or truncated"
            )
        self._count_as_read(count * width)
        return np.ndarray((count, width), dtype, buffer=data, offset=offset, strides=(stride, dtype.itemsize))

    def _accessor(self, index: Json, kind: str) -> Json:
        """Return the JSON of an accessor, which must be of a `kind` such as "VEC3" or "SCALAR"."""
        accessor = self.entry("accessors", index)
        if accessor["type"] != kind:
            self.source.fail(f"accessors[{index}] must be a {kind}")
        return accessor

    def _sparse_part(self, accessor: Json) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that a sparse accessor replaces, and their values."""
        sparse = accessor["sparse"]
        count = natural_number(sparse["count"])
        indices = sparse["indices"]
        rows = self._view_of_buffer(indices, indices["componentType"], count, width=1)[:, 0]
        if rows.dtype.kind != "u" or (rows >= natural_number(accessor["count"])).any():
            self.source.fail("a sparse accessor has an index out of range")
        width = _WIDTHS[accessor["type"]]
        return rows, self._view_of_buffer(sparse["values"], accessor["componentType"], count, width)

    def _as_numbers(self, accessor: Json, values: np.ndarray) -> Numbers:
        """Return an accessor's values as `Numbers`, with normalized integers as fractions."""
        if accessor.get("normalized") and values.dtype.kind != "f":
            values = np.maximum(values / np.iinfo(values.dtype).max, -1)
        return Numbers(values, None, self._cursor)

    def count(self, index: Json) -> int:
        """Return how many rows an accessor declares, without reading them."""
        return natural_number(self.entry("accessors", index)["count"])

    def require_count(self, index: Json, count: int, what: str) -> None:
        """Fail unless an accessor has `count` rows. `what` names the things that need one each."""
        if self.count(index) != count:
            self.source.fail(f"accessors[{index}] has {self.count(index):,} items for {count:,} {what}")

    def require_data(self, index: Json) -> None:
        """Refuse an accessor of nothing but zeros, which is what compressed data leaves in its place."""
        if not self.entry("accessors", index).keys() & {"bufferView", "sparse"}:
            self.source.fail(f"accessors[{index}] must have a bufferView or a sparse part")

    def numbers(self, index: Json, kind: str) -> Numbers:
        """Return an accessor's rows. Normalized integers become fractions."""
        accessor = self._accessor(index, kind)
        count = self.count(index)
        width = _WIDTHS[kind]
        if "bufferView" in accessor:
            values = self._view_of_buffer(accessor, accessor["componentType"], count, width)
        else:
            self._count_as_read(count * width)
            values = np.zeros((count, width), _COMPONENT_DTYPES[accessor["componentType"]])
        if "sparse" in accessor:
            rows, replacements = self._sparse_part(accessor)
            values = values.copy()
            values[rows] = replacements
        return self._as_numbers(accessor, values)

    def reals(self, index: Json, kind: str, what: str) -> np.ndarray:
        """Return an accessor's rows as finite doubles, which errors call `what`.

        Callers share the array, and must not change it.
        """
        if (index, kind) not in self._reals:
            self._reals[index, kind] = self.numbers(index, kind).reals(what)
        return self._reals[index, kind]

    def morph_offsets(self, index: Json) -> tuple[np.ndarray | slice, np.ndarray]:
        """Return the vertices that a morph target moves, and how far. A sparse target is kept sparse."""
        accessor = self._accessor(index, "VEC3")
        if "bufferView" in accessor:
            return slice(None), self.reals(index, "VEC3", "morph offset")
        if "sparse" not in accessor:
            return slice(0), np.empty((0, 3))
        rows, values = self._sparse_part(accessor)
        return rows, self._as_numbers(accessor, values).reals("morph offset")
