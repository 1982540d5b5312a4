"""VTK's XML files, whose pieces are numbered in turn. meshio keeps only the last, and reads only .vtu."""

import base64
import html
import lzma
import math
import re
import zlib
from collections.abc import Mapping
from typing import IO, Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from ...arrays.rows import Rows, stacked
from ..fields import Fields
from ..mesh import Mesh, checked_points, element_rows
from ..problems import MeshFileError
from .cursor import Cursor, Numbers
from .elements import Elements
from .source import Allowance, Source
from .text import decoded
from .textures import joined, optional_uvs, uv_values
from .vtk_cells import FACE_TYPES, POLY_LINE, POLYGON, STRIP, add_cells, rows_from_ends, typed_cells
from .vtk_grids import add_grid, lattice
from .vtu_data import CORNER_UV, grid_data

_TYPES = {np.dtype(code).name.title().replace("Ui", "UI"): np.dtype(code) for code in "bBhHiIqQfd"}
_DECOMPRESSORS: dict[str, Any] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
_SECTIONS = {"Cells": None, "Lines": POLY_LINE, "Polys": POLYGON, "Strips": STRIP}
_GRIDS = ("ImageData", "RectilinearGrid", "StructuredGrid")
_DATASETS = ("UnstructuredGrid", "PolyData", *_GRIDS)
_APPENDED = re.compile(rb"<AppendedData\b([^>]*)>\s*_")


class Document:
    def __init__(self, source: Source) -> None:
        self.source, self._appended, self._is_raw = source, b"", False
        self._allowance = Allowance(source, "save it without compression")
        text = source.data if b"<AppendedData" in source.data else Cursor.text(source).data
        if b"<VTKFile" not in text:
            source.fail_as_other()
        if found := _APPENDED.search(text):  # Raw bytes are not XML.
            if (end := text.rfind(b"</AppendedData>")) < found.end():
                source.fail("the file is truncated inside its AppendedData")
            self._appended, self._is_raw = text[found.end() : end], b"raw" in found[1]
            text = text[: found.start()] + b"</VTKFile>"
        builder, parser = TreeBuilder(), expat.ParserCreate()
        self.lines: dict[Element, int] = {}
        parser.buffer_text, parser.CharacterDataHandler, parser.EndElementHandler = (
            True,
            builder.data,
            builder.end,
        )
        parser.StartElementHandler = lambda *tag: self.lines.update(
            {builder.start(*tag): parser.CurrentLineNumber}
        )
        try:
            parser.Parse(decoded(text).strip(), True)
        except expat.ExpatError as error:
            source.fail(f"broken or truncated XML: {expat.ErrorString(error.code)}", error.lineno)
        self.root = builder.close()
        if self.root.tag != "VTKFile" or self.root.get("type") not in _DATASETS:
            self.fail(self.root, f"its type must be one of {', '.join(_DATASETS)}")
        self.pieces = self.root.findall("*/Piece")
        self._order: Any = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        self._offsets = sorted(
            {self.count(a, "offset") for a in self.root.iter() if a.get("format") == "appended"}
        )

    def fail(self, element: Element, cause: str) -> Any:
        self.source.fail(cause, self.lines[element])

    def count(self, element: Element, name: str) -> int:
        if not re.fullmatch("[0-9]{1,18}", text := element.get(name, "0").strip()):
            self.fail(element, f"{name} must be a count, not {text[:40]!r}")
        return int(text)

    def _bytes(self, array: Element, text: bytes) -> Any:
        if array.get("format") == "appended":
            start = self.count(array, "offset")
            stop = next((offset for offset in self._offsets if offset > start), None)
            if self._is_raw:
                return self._appended[start:stop]
            text = self._appended[start:stop]
        # A header may be encoded apart from its data, with padding of its own.
        cut = (re.search(b"=+", text) or re.search(b"$", text)).end()  # type: ignore[union-attr]
        return base64.b64decode(text[:cut]) + base64.b64decode(text[cut:])

    def _unpacked(self, array: Element, data: bytes, size: int) -> bytes:
        word = np.dtype(self._order + ("u8" if self.root.get("header_type") == "UInt64" else "u4"))
        if not (compressor := self.root.get("compressor")):
            return data[word.itemsize :][: int(np.frombuffer(data, word, 1)[0])]
        if compressor not in _DECOMPRESSORS:
            self.fail(
                self.root, f"{compressor[:40]} is not supported; save it with zlib, LZMA or no compression"
            )
        blocks = int(np.frombuffer(data, word, 1)[0])
        at, parts = (3 + blocks) * word.itemsize, []
        for length in np.frombuffer(data[3 * word.itemsize : at], word).tolist():
            parts.append(_DECOMPRESSORS[compressor]().decompress(data[at : at + length], size + 1))
            at, size = at + length, size - len(parts[-1])
            if size < 0:
                break
        return b"".join(parts)

    def numbers(self, parent: Element, path: str, count: int) -> Numbers:
        """The array at `path`, which must hold `count` numbers."""
        if (array := parent.find(path)) is None:
            return self.fail(parent, f"{parent.tag} has no {path}")
        what = f"numbers of {array.get('Name', path)[:40]!r}"
        text = " ".join([array.text or "", *(child.tail or "" for child in array)]).encode()
        cursor = Cursor(self.source, text, self.lines[array])
        if array.get("format", "ascii").lower() == "ascii":
            numbers = cursor.numbers(count, what)
            cursor.require_no_more(count, what)
            return numbers
        if array.get("type") not in _TYPES:
            self.fail(array, f"{array.get('type', '')[:40]!r} is not a type of number")
        dtype = _TYPES[array.attrib["type"]].newbyteorder(self._order)
        self._allowance.spend(count * dtype.itemsize, f"the {count:,} {what}")
        try:
            data = self._unpacked(array, self._bytes(array, text), count * dtype.itemsize) if count else b""
        except MeshFileError:
            raise
        except (zlib.error, lzma.LZMAError, ValueError) as error:
            self.fail(array, f"the {what} can't be decoded ({error})")
        if len(data) != count * dtype.itemsize:
            found = "more" if len(data) > count * dtype.itemsize else "fewer"
            self.fail(array, f"{count:,} {what} declared, but {found} found")
        return Numbers(np.frombuffer(data, dtype), None, cursor)


def named(parent: str, name: str) -> str:
    return f"{parent}/DataArray[@Name='{name}']"


def _table(
    document: Document, piece: Element, holder: str, name: str | None, count: int
) -> np.ndarray | None:
    """A piece's array of that name, if it has one of two columns or more."""
    for place, array in enumerate(piece.findall(f"{holder}[1]/DataArray"), 1):
        if name and array.get("Name") == name and (width := document.count(array, "NumberOfComponents")) > 1:
            numbers = document.numbers(piece, f"{holder}/DataArray[{place}]", count * width)
            return uv_values(numbers).reshape(count, width)
    return None


def _uvs(document: Document, mesh: Mesh) -> np.ndarray | None:
    """Those by corner that we write where there are seams, or else VTK's own."""
    parts, faces = [], element_rows(mesh)["faces"]
    for piece in document.pieces:
        cells, count = document.count(piece, "NumberOfCells"), document.count(piece, "NumberOfPoints")
        table = _table(document, piece, "CellData", CORNER_UV, cells)
        if table is not None and len(document.pieces) == 1 and faces.size:
            types = document.numbers(piece, named("Cells", "types"), cells).integers("cell type")
            return table[np.isin(types, FACE_TYPES)].reshape(faces.size, -1, 2)[:, : mesh.faces.shape[1]]
        name = next((data.get("TCoords") for data in piece.findall("PointData")), None)
        table = _table(document, piece, "PointData", name, count)
        parts.append((count, None if table is None else table[:, :2]))
    return joined(parts)


def _grid(document: Document) -> Mesh:
    def attribute(element: Element, name: str, count: int, default: str = "") -> Numbers:
        text = element.get(name, default).encode()
        return Cursor(document.source, text, document.lines[element]).numbers(count, f"numbers of {name}")

    elements, points, kind = Elements(), [np.empty((0, 3))], document.root.get("type")
    for piece in document.pieces:
        lows, highs = attribute(piece, "Extent", 6).integers("extent").reshape(3, 2).T
        first, sizes = sum(map(len, points)), np.maximum(highs - lows + 1, 0).tolist()
        document.source.declared_count(first + max(count := math.prod(sizes), *sizes))
        if kind == "StructuredGrid":
            points.append(
                document.numbers(piece, "Points/DataArray", 3 * count).reals("coordinate").reshape(-1, 3)
            )
        elif kind == "RectilinearGrid":
            axes = (document.numbers(piece, f"Coordinates/DataArray[{k}]", n) for k, n in enumerate(sizes, 1))
            points.append(lattice([axis.reals("coordinate") for axis in axes]))
        else:
            image, usual = (
                document.root[0],
                {"Origin": "0 0 0", "Spacing": "1 1 1", "Direction": "1 0 0 0 1 0 0 0 1"},
            )
            origin, spacing, turn = (
                attribute(image, k, len(v.split()), v).reals(k) for k, v in usual.items()
            )
            points.append(
                origin + (lows + lattice(list(map(np.arange, sizes)))) * spacing @ turn.reshape(3, 3).T
            )
        add_grid(elements, sizes, first)
    return elements.mesh(np.concatenate(points))


def read_vtu(source: Source) -> Mesh:
    document, elements, points, added = Document(source), Elements(), [np.empty((0, 3))], 0
    if document.root.get("type") in _GRIDS:
        return _grid(document)
    source.node_count(sum(document.count(piece, "NumberOfPoints") for piece in document.pieces))
    for piece in document.pieces:
        first, num_points = sum(map(len, points)), document.count(piece, "NumberOfPoints")
        if num_points:
            width = 2 if piece.find("Points/DataArray[@NumberOfComponents='2']") is not None else 3
            found = document.numbers(piece, "Points/DataArray", width * num_points).reals("coordinate")
            points.append(checked_points(found.reshape(-1, width)))
        for section, code in _SECTIONS.items():
            if piece.get(f"NumberOf{section}") is None and piece.find(section) is not None:
                document.fail(piece, f"the piece has {section}, but no NumberOf{section}")
            if count := document.count(piece, f"NumberOf{section}"):
                ends = document.numbers(piece, named(section, "offsets"), count)
                total = max(int(ends[-1:].integers("offset")[0]), 0)
                indices = document.numbers(piece, named(section, "connectivity"), total).indices(num_points)
                types = Numbers(np.full(count, code), None, ends.cursor) if code else None
                types = types or document.numbers(piece, named(section, "types"), count)
                add_cells(elements, rows_from_ends(indices + first, ends), types, added)
                added += count
    mesh = elements.mesh(np.concatenate(points))
    with optional_uvs(source):
        mesh.uvs = _uvs(document, mesh)
    return mesh


def _data_array(name: str, values: np.ndarray) -> bytes:
    kind = next(kind for kind, dtype in _TYPES.items() if dtype == values.dtype)
    data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    shape = f'NumberOfTuples="{len(values)}" NumberOfComponents="{values.shape[1] if values.ndim > 1 else 1}"'
    start = f'<DataArray type="{kind}" Name="{html.escape(name)}" {shape} format="binary">'.encode()
    return start + base64.b64encode(len(data).to_bytes(8, "little") + data) + b"</DataArray>\n"


def write_grid(
    points: np.ndarray,
    cells: list[tuple[Rows, np.ndarray]],
    file: IO[bytes],
    uvs: str | None = None,
    **data: Mapping[str, np.ndarray],
) -> None:
    """`data` has arrays by name for FieldData, PointData and CellData. That of `uvs` is the UVs'."""
    rows, types = stacked([rows for rows, _ in cells]), np.concatenate([types for _, types in cells])
    lists = {"connectivity": rows.entries, "offsets": np.cumsum(rows.lengths()), "types": types}

    def write(tag: str, arrays: Mapping[str, np.ndarray]) -> None:
        # Viewers color by the Scalars at first, and VTK allows those four components at most.
        names = [name for name, array in arrays.items() if name != uvs and array.shape[1:] <= (4,)]
        shown = f' Scalars="{html.escape(names[0])}"' if names and tag in ("PointData", "CellData") else ""
        shown += f' TCoords="{uvs}"' if tag == "PointData" and uvs in arrays else ""
        file.writelines(
            [f"<{tag}{shown}>\n".encode(), *map(_data_array, arrays, arrays.values()), f"</{tag}>\n".encode()]
        )

    file.write(b'<?xml version="1.0"?>\n<VTKFile type="UnstructuredGrid" version="1.0" ')
    file.write(b'byte_order="LittleEndian" header_type="UInt64">\n<UnstructuredGrid>\n')
    write("FieldData", data.pop("FieldData", {}))
    file.write(f'<Piece NumberOfPoints="{len(points)}" NumberOfCells="{rows.size}">\n'.encode())
    data = {tag: arrays for tag, arrays in data.items() if arrays}
    for tag, arrays in {**data, "Points": {"Points": points}, "Cells": lists}.items():
        write(tag, arrays)
    file.write(b"</Piece>\n</UnstructuredGrid>\n</VTKFile>\n")


def all_cells(mesh: Mesh) -> list[tuple[Rows, np.ndarray]]:
    if mesh.points is None:
        raise ValueError("VTU needs positions, which a graph lacks")
    return [typed_cells(mesh, kind) for kind in ("cells", "faces", "lines")]


def write_vtu(mesh: Mesh, file: IO[bytes], fields: Fields) -> None:
    cells = all_cells(mesh)
    write_grid(checked_points(mesh.points), cells, file, **grid_data(mesh, fields)(0))
