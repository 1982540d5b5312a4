"""The XML of a VTK file, and the decoding of its arrays: ASCII, base64 or raw, and compressed or not."""

import base64
import lzma
import re
import zlib
from collections.abc import Callable
from typing import Any, Literal, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from ..problems import MeshFileError
from .cursor import Cursor
from .parsed_numbers import Numbers
from .source import Allowance, Source
from .text import decoded

ARRAY_TYPES: dict[str, np.dtype] = {
    "Int8": np.dtype("i1"),
    "UInt8": np.dtype("u1"),
    "Int16": np.dtype("i2"),
    "UInt16": np.dtype("u2"),
    "Int32": np.dtype("i4"),
    "UInt32": np.dtype("u4"),
    "Int64": np.dtype("i8"),
    "UInt64": np.dtype("u8"),
    "Float32": np.dtype("f4"),
    "Float64": np.dtype("f8"),
}
STRUCTURED_DATASETS = ("ImageData", "RectilinearGrid", "StructuredGrid")
_DATASETS = ("UnstructuredGrid", "PolyData", *STRUCTURED_DATASETS)

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
# Compressed data starts with the number of its blocks and two unpacked sizes, and then each block's size.
_WORDS_BEFORE_BLOCK_SIZES = 3
_START_OF_APPENDED_DATA = re.compile(rb"<AppendedData\b(?P<attributes>[^>]*)>\s*_")


def named(parent: str, name: str) -> str:
    """Return the XPath of the array that has this name, under the path `parent`."""
    return f"{parent}/DataArray[@Name='{name}']"


def _parse_xml(source: Source, text: bytes) -> tuple[Element, dict[Element, int]]:
    """Return the root of the XML, and the line on which each of its elements starts."""
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    lines = {}

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    parser.buffer_text = True
    parser.StartElementHandler = start_element
    parser.CharacterDataHandler = builder.data
    parser.EndElementHandler = builder.end
    try:
        parser.Parse(decoded(text).strip(), True)
    except expat.ExpatError as error:
        source.fail(f"broken or truncated XML: {expat.ErrorString(error.code)}", error.lineno)
    return builder.close(), lines


def _decode_base64(text: bytes) -> bytes:
    """Decode an array's base64, in which the header may be encoded apart, with padding of its own."""
    padding = re.search(b"=+", text)
    split = padding.end() if padding else len(text)
    return base64.b64decode(text[:split]) + base64.b64decode(text[split:])


def _decompress(data: bytes, header_type: np.dtype, compressor: str, expected_size: int) -> bytes:
    """Return the unpacked blocks of an array. It stops one byte past `expected_size`, if it gets there."""
    num_blocks = int(np.frombuffer(data, header_type, 1)[0])
    sizes_start = _WORDS_BEFORE_BLOCK_SIZES * header_type.itemsize
    offset = sizes_start + num_blocks * header_type.itemsize
    bytes_to_come = expected_size
    blocks = []
    for packed_size in np.frombuffer(data[sizes_start:offset], header_type).tolist():
        decompressor = _DECOMPRESSORS[compressor]()
        block = decompressor.decompress(data[offset : offset + packed_size], bytes_to_come + 1)
        blocks.append(block)
        offset += packed_size
        bytes_to_come -= len(block)
        if bytes_to_come < 0:
            break
    return b"".join(blocks)


class Document:
    """A parsed VTK XML file, whose arrays are decoded when they are asked for.

    Attributes:
        root: The VTKFile element.
        pieces: The Piece elements, each of which has its own points and cells.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self._allowance = Allowance(source, "save it without compression")
        self._appended_data = b""
        self._is_appended_raw = False
        text = source.data if b"<AppendedData" in source.data else Cursor.text(source).data
        if b"<VTKFile" not in text:
            source.fail_as_other()
        self.root, self._lines = _parse_xml(source, self._take_appended_data(text))
        if self.root.tag != "VTKFile" or self.root.get("type") not in _DATASETS:
            self.fail(self.root, f"its type must be one of {', '.join(_DATASETS)}")
        self.pieces = self.root.findall("*/Piece")
        self._byte_order: Literal["<", ">"] = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        appended_arrays = [element for element in self.root.iter() if element.get("format") == "appended"]
        self._appended_offsets = sorted({self.count(array, "offset") for array in appended_arrays})

    def _take_appended_data(self, text: bytes) -> bytes:
        """Keep the file's AppendedData, whose raw bytes are not XML, and return the text without it."""
        opening = _START_OF_APPENDED_DATA.search(text)
        if opening is None:
            return text
        end = text.rfind(b"</AppendedData>")
        if end < opening.end():
            self.source.fail("the file is truncated inside its AppendedData")
        self._appended_data = text[opening.end() : end]
        self._is_appended_raw = b"raw" in opening["attributes"]
        return text[: opening.start()] + b"</VTKFile>"

    def fail(self, element: Element, cause: str) -> NoReturn:
        """Raise a MeshFileError for the line on which an XML element starts."""
        self.source.fail(cause, self._lines[element])

    def count(self, element: Element, name: str) -> int:
        """Return an attribute that must be a count. One that is missing is 0."""
        text = element.get(name, "0").strip()
        if not re.fullmatch("[0-9]{1,18}", text):
            self.fail(element, f"{name} must be a count, not {text[:40]!r}")
        return int(text)

    def attribute_numbers(self, element: Element, name: str, count: int, default: str = "") -> Numbers:
        """Return the first `count` numbers in an attribute."""
        cursor = Cursor(self.source, element.get(name, default).encode(), self._lines[element])
        return cursor.numbers(count, f"numbers of {name}")

    def _stored_bytes(self, array: Element, inline_text: bytes) -> bytes:
        """Return a binary array's header and data, which may still be compressed."""
        if array.get("format") != "appended":
            return _decode_base64(inline_text)
        start = self.count(array, "offset")
        stop = next((offset for offset in self._appended_offsets if offset > start), None)
        stored = self._appended_data[start:stop]
        return stored if self._is_appended_raw else _decode_base64(stored)

    def _unpack(self, stored: bytes, expected_size: int) -> bytes:
        """Return an array's data without its header, and decompressed."""
        has_wide_header = self.root.get("header_type") == "UInt64"
        header_type = np.dtype("u8" if has_wide_header else "u4").newbyteorder(self._byte_order)
        compressor = self.root.get("compressor")
        if not compressor:  # The header is then just the data's size in bytes.
            size = int(np.frombuffer(stored, header_type, 1)[0])
            return stored[header_type.itemsize : header_type.itemsize + size]
        if compressor not in _DECOMPRESSORS:
            advice = "save it with zlib, LZMA or no compression"
            self.fail(self.root, f"{compressor[:40]} is not supported; {advice}")
        return _decompress(stored, header_type, compressor, expected_size)

    def _binary_values(self, array: Element, inline_text: bytes, count: int, what: str) -> np.ndarray:
        """Decode a binary array, which must hold `count` numbers."""
        type_name = array.get("type", "")
        if type_name not in ARRAY_TYPES:
            self.fail(array, f"{type_name[:40]!r} is not a type of number")
        dtype = ARRAY_TYPES[type_name].newbyteorder(self._byte_order)
        size = count * dtype.itemsize
        self._allowance.spend(size, f"the {count:,} {what}")
        try:
            data = self._unpack(self._stored_bytes(array, inline_text), size) if count else b""
        except MeshFileError:  # This is a ValueError too, but has its own message.
            raise
        except (zlib.error, lzma.LZMAError, ValueError) as error:
            self.fail(array, f"the {what} can't be decoded ({error})")
        if len(data) != size:
            comparison = "more" if len(data) > size else "fewer"
            self.fail(array, f"{count:,} {what} declared, but {comparison} found")
        return np.frombuffer(data, dtype)

    def numbers(self, parent: Element, path: str, count: int) -> Numbers:
        """Return the flat array at the XPath `path` under `parent`, which must hold `count` numbers."""
        array = parent.find(path)
        if array is None:
            self.fail(parent, f"{parent.tag} has no {path}")
        what = f"numbers of {array.get('Name', path)[:40]!r}"
        # The text may lie on either side of the array's child elements.
        text = " ".join([array.text or "", *(child.tail or "" for child in array)]).encode()
        cursor = Cursor(self.source, text, self._lines[array])
        if array.get("format", "ascii").lower() != "ascii":
            return Numbers(self._binary_values(array, text, count, what), None, cursor)
        numbers = cursor.numbers(count, what)
        cursor.require_no_more(count, what)
        return numbers
