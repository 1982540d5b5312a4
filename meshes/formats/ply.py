"""PLY: ASCII and binary, with polygons, triangle strips and edges.

trimesh triangulates polygons and splits vertices at seams, and meshio regroups faces by their sizes.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows, spans
from ...runtime.compiling import compiled
from ...runtime.kinds import i64
from ..mesh import Mesh, with_uvs
from .cursor import Cursor, Numbers
from .elements import Elements, windows
from .off import polygons_and_lines
from .records import streamed
from .source import Source
from .textures import joined, optional_uvs, uv_values

_BINARY = re.compile(rb"(?i)[\r\n]\s*(format\s+binary|end_header)")
TYPE_NAMES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPE_NAMES |= {"float": "f4", "double": "f8"}
_TYPES = TYPE_NAMES | {np.dtype(code).name: code for code in [*TYPE_NAMES.values(), "i8", "u8"]}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))


class Property(NamedTuple):
    name: str
    item: np.dtype
    length: np.dtype | None


@dataclass
class Element:
    """`values` has each property's numbers, and `lengths` each list's lengths."""

    name: str
    count: int
    declared_at: int
    properties: list[Property] = field(default_factory=list)
    values: dict[str, Numbers] = field(default_factory=dict)
    lengths: dict[str, np.ndarray] = field(default_factory=dict)


def _header(cursor: Cursor) -> tuple[list[Element], str, list[str]]:
    if cursor.word().lower() != "ply":
        cursor.source.fail_as_other()
    elements: list[Element] = []
    order, comments = "", []
    while (words := [word.lower() for word in cursor.line()])[:1] != ["end_header"]:
        if not words:
            cursor.fail("the file is truncated: it has no end_header")
        if words[0] == "comment":
            comments.append(" ".join(words[1:]))
        elif words[0] == "format" and len(words) > 1 and words[1] in _ORDERS:
            order = _ORDERS[words[1]]
        elif words[0] == "element" and any(map(str.isdigit, words[-1])):  # If not, it is a wrapped comment.
            count = cursor.count("elements", words[2] if len(words) == 3 else " ".join(words))
            elements.append(
                Element(words[1], cursor.node_count(count) if words[1] == "vertex" else count, cursor.mark)
            )
        elif words[0] == "property":
            kinds = words[2:-1] if words[1:2] == ["list"] else words[1:-1]
            if not elements or len(kinds) != 1 + (words[1:2] == ["list"]) or not set(kinds) <= _TYPES.keys():
                cursor.fail(f"{' '.join(words)[:60]!r} is not a property of an element")
            *count_type, item = (np.dtype(_TYPES[kind]) for kind in kinds)
            if count_type and count_type[0].kind == "f":
                cursor.fail("a list's length must have an integer type")
            elements[-1].properties.append(Property(words[-1], item, count_type[0] if count_type else None))
    if not order:
        cursor.fail("the header gives no format: ascii, binary_little_endian or binary_big_endian")
    return elements, order, comments


def _read_ascii(cursor: Cursor, element: Element) -> None:
    what = f"{element.name} elements"
    table = cursor.table(element.count, what)
    place, ones = np.zeros(element.count, np.int64), np.ones(element.count, np.int64)
    for name, _, count in element.properties:
        lengths = ones
        if count is not None:
            element.lengths[name] = lengths = table.lists(place, ones, what).integers("list length")
            place += 1
        element.values[name] = table.lists(place, lengths, what)
        place += lengths


@compiled
def _walk(
    data: np.ndarray, at: int, end: int, sizes: np.ndarray, big: bool, starts: Any, lengths: Any
) -> Any:
    """Find each property of each record. `sizes` holds the bytes of its length, if any, and of an item."""
    for record in range(starts.shape[1]):
        for k in range(len(sizes)):
            length, size = i64(sizes[k, 0] == 0), sizes[k, 0]
            if at + size > end:
                return at, record
            for byte in range(size):
                length = min(length, 1 << 48) << 8 | i64(data[at + (byte if big else size - 1 - byte)])
            starts[k, record], lengths[k, record] = at + size, length
            at += size + length * sizes[k, 1]
            if at > end:
                return at, record
    return at, starts.shape[1]


def _read_uniform(cursor: Cursor, element: Element, order: Any) -> bool:
    """If each list is as long as it is in the first record, NumPy can view the records where they lie."""
    fields, lengths, size = list[Any](), dict[int, int](), 0
    for k, (_, item, count) in enumerate(element.properties):
        if count is not None:
            start = cursor.data[cursor.at + size : cursor.at + size + count.itemsize]
            lengths[k] = int.from_bytes(start, "big" if order == ">" else "little")
            fields.append((f"length{k}", count.newbyteorder(order)))
            size += count.itemsize
        fields.append((str(k), item.newbyteorder(order), (lengths[k],) if k in lengths else ()))
        size += item.itemsize * lengths.get(k, 1)
    if lengths and (
        size * max(element.count, 1) > min(cursor.size - cursor.at, element.count << 16)
        or 0 in lengths.values()
    ):
        return False
    before, records = cursor.at, cursor.numbers(element.count, f"{element.name} elements", dtype=fields)
    if any((records.values[f"length{k}"] != length).any() for k, length in lengths.items()):
        cursor.at = before
        return False
    element.values = {p.name: records[str(k)] for k, p in enumerate(element.properties)}
    element.lengths = {
        element.properties[k].name: np.broadcast_to(n, element.count) for k, n in lengths.items()
    }
    return True


def _read_binary(cursor: Cursor, element: Element, order: Any) -> None:
    what, properties = f"{element.name} elements", element.properties
    items = [p.item.newbyteorder(order) for p in properties]
    sizes = np.array([[0 if p.length is None else p.length.itemsize, p.item.itemsize] for p in properties])
    if element.count * int(np.where(sizes[:, 0], *sizes.T).sum()) > cursor.size - cursor.at:
        cursor.truncated(element.count, what)
    starts, lengths = (np.empty((len(sizes), element.count), np.int64) for _ in range(2))
    cursor.at, found = _walk(
        np.frombuffer(cursor.data, np.uint8), cursor.at, cursor.size, sizes, order == ">", starts, lengths
    )
    if found < element.count:
        cursor.truncated(element.count, what, found)
    for k, (name, _, count) in enumerate(properties):
        if name != "flags":
            at_any_byte = np.ndarray(
                max(len(cursor.data) - items[k].itemsize + 1, 0), items[k], cursor.data, 0, (1,)
            )
            element.values[name] = Numbers(
                at_any_byte[spans(starts[k], lengths[k], items[k].itemsize)], None, cursor
            )
        if count is not None:
            element.lengths[name] = lengths[k]


def ply_contents(source: Source) -> tuple[list[Element], list[str]]:
    """Every element with its values, and the header's comments in lower case."""
    is_binary = (found := _BINARY.search(source.data)) and found[1][:1] in b"fF"
    cursor = Cursor(source, source.data) if is_binary else Cursor.text(source)
    elements, order, comments = _header(cursor)
    cursor.is_binary, filled = order != "=", [element for element in elements if element.properties]
    if (
        cursor.is_binary
        and cursor.data[cursor.at - 2 : cursor.at] == b"\r\n"
        and b"\n" not in cursor.data[: cursor.at - 1]
    ):
        cursor.at -= 1  # Lines end in CR alone, and that LF is data.
    layouts = [(element.count, [p.length is not None for p in element.properties]) for element in filled]
    stream = None if cursor.is_binary else streamed(cursor, layouts)
    for number, element in enumerate(filled):
        cursor.mark = element.declared_at
        if stream:
            fields = dict(zip((p.name for p in element.properties), stream[number], strict=True))
            element.values = {name: values for name, (values, _) in fields.items()}
            element.lengths = {name: lengths for name, (_, lengths) in fields.items() if lengths is not None}
        elif not cursor.is_binary:
            _read_ascii(cursor, element)
        elif not _read_uniform(cursor, element, order):
            _read_binary(cursor, element, order)
    cursor.require_no_more(sum(element.count for element in elements), "elements")
    if cursor.is_binary and cursor.data[cursor.at :].strip(b"\0\r\n \x1a"):
        cursor.fail("there is data after the elements declared")
    return elements, comments


def _scalars(source: Source, element: Element, *choices: list[str]) -> list[Numbers]:
    for names in choices:
        if all(name in element.values and name not in element.lengths for name in names):
            return [element.values[name] for name in names]
    source.fail(f"the {element.name} element needs the properties {', '.join(choices[0])}")


def _vertex_lists(source: Source, element: Element) -> tuple[Numbers, np.ndarray]:
    for name in ("vertex_indices", "vertex_index", "vertex_ids", "vertices"):
        if name in element.lengths:
            return element.values[name], element.lengths[name]
    source.fail(f"the {element.name} element has no list called vertex_indices")


def _corner_uvs(source: Source, element: Element) -> np.ndarray | None:
    if "texcoord" not in element.lengths:
        return None
    lengths, given = _vertex_lists(source, element)[1], element.lengths["texcoord"]
    if ((given != 0) & (given != 2 * lengths) & (lengths > 2)).any():
        source.fail("a face's texcoord list must have two numbers for each vertex")
    uvs, is_face = np.full((lengths.sum(), 2), np.nan), lengths > 2
    values = uv_values(element.values["texcoord"]).reshape(-1)[np.repeat(is_face, given)]
    uvs[np.repeat(is_face & (given > 0), lengths)] = values.reshape(-1, 2)
    return uvs[np.repeat(is_face, lengths)]


def _add_uvs(source: Source, mesh: Mesh, vertex: Element, parts: list[tuple[int, Element]]) -> None:
    """`parts` are the elements that gave faces, and how many corners each gave."""
    corners = [(count, _corner_uvs(source, part) if part.name == "face" else None) for count, part in parts]
    with_uvs(mesh, joined(corners))
    for names in _UV_NAMES:
        if mesh._uvs is None and all(name in vertex.values and name not in vertex.lengths for name in names):
            mesh.uvs = np.column_stack([uv_values(vertex.values[name]) for name in names])


def _points(axes: list[Numbers]) -> np.ndarray:
    first, steps = axes[0].values, np.diff([axis.values.ctypes.data for axis in axes])
    if (
        axes[0].offsets is None
        and all(a.values.dtype == first.dtype for a in axes)
        and (steps == first.itemsize).all()
    ):
        # Side by side in each record, so one pass takes them.
        table = np.lib.stride_tricks.as_strided(
            first, (len(first), len(axes)), (*first.strides, first.itemsize)
        )
        return Numbers(table, None, axes[0].cursor).reals("coordinate")
    return np.column_stack([axis.reals("coordinate") for axis in axes])


def read_ply(source: Source) -> Mesh:
    contents, elements = ply_contents(source)[0], Elements()
    if len(vertices := [element for element in contents if element.name == "vertex"]) != 1:
        source.fail(f"there are {len(vertices)} vertex elements, and there must be one")
    axes = _scalars(source, vertices[0], ["x", "y", "z"], ["x", "y"])
    points = _points(axes)
    parts = []
    for element in filter(lambda element: element.count, contents):
        if element.name == "face":
            corners, lengths = _vertex_lists(source, element)
            polygons_and_lines(elements, rows := Rows.from_lengths(corners.indices(len(points)), lengths))
            parts.append((len(rows.entries) if rows.width > 2 else int(lengths[lengths > 2].sum()), element))
        elif element.name == "tristrips":
            corners, lengths = _vertex_lists(source, element)
            is_restart = (corners := corners.reshaped(1)[:, 0]).integers("vertex index") == -1
            strip = np.cumsum(is_restart) + np.repeat(np.arange(len(lengths)), lengths)
            strips = Rows.from_lengths(
                corners[~is_restart].indices(len(points)), np.bincount(strip[~is_restart])
            )
            elements.add("faces", triangles := windows(strips, 3)[0])
            parts.append((triangles.size, element))
        elif element.name == "edge":
            ends = _scalars(source, element, ["vertex1", "vertex2"], ["v1", "v2"], ["vertex_1", "vertex_2"])
            elements.add("lines", np.column_stack([end.indices(len(points)) for end in ends]))
        elif element.name != "vertex" and element.lengths.keys() & {"vertex_indices", "vertex_index"}:
            source.warn(
                f"its {element.count:,} {element.name} elements are not faces or edges, and are left out"
            )
    mesh = elements.mesh(points)
    with optional_uvs(source):
        _add_uvs(source, mesh, vertices[0], parts)
    return mesh
