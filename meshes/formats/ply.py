"""Reading PLY files, in ASCII or in binary, with polygons, triangle strips and edges.

The format has its own reader because trimesh triangulates polygons and splits vertices at seams, and meshio
regroups faces by their sizes.
"""

import re
from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh, face_node_uvs, set_uvs
from .cursor import Cursor
from .elements import Elements, windows
from .off import polygons_and_lines
from .parsed_numbers import Numbers
from .ply_header import Element, read_header
from .ply_records import read_ascii_records, read_binary_records
from .source import Source
from .textures import joined_uvs, optional_uvs, uv_values

# A file is binary if it says so before its header ends.
_BINARY_FORMAT_OR_END = re.compile(rb"(?i)[\r\n]\s*(?:(?P<binary>format\s+binary)|end_header)")

# The names that writers give to properties, in the order to try them.
_COORDINATE_NAMES = (("x", "y", "z"), ("x", "y"))
_EDGE_END_NAMES = (("vertex1", "vertex2"), ("v1", "v2"), ("vertex_1", "vertex_2"))
_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))
_VERTEX_LIST_NAMES = ("vertex_indices", "vertex_index", "vertex_ids", "vertices")

_STRIP_RESTART = -1


class PlyContents(NamedTuple):
    """Every element of a file with its values, and the header's comments in lower case."""

    elements: list[Element]
    comments: list[str]


class _FaceSource(NamedTuple):
    """An element that gave faces to the mesh, and the number of their corners."""

    element: Element
    num_corners: int


def ply_contents(source: Source) -> PlyContents:
    """Read all that a PLY file holds, whatever its elements mean."""
    format_or_end = _BINARY_FORMAT_OR_END.search(source.data)
    # The header is read as text in either case, so that its errors name their lines.
    cursor = Cursor(source, source.data) if format_or_end and format_or_end["binary"] else Cursor.text(source)
    header = read_header(cursor)
    with_properties = [element for element in header.elements if element.properties]
    if header.byte_order == "=":
        read_ascii_records(cursor, with_properties)
        cursor.require_no_more(sum(element.count for element in header.elements), "elements")
    else:
        cursor.is_binary = True
        read_binary_records(cursor, with_properties, header.byte_order)
    return PlyContents(header.elements, header.comments)


def _scalars(source: Source, element: Element, choices: tuple[tuple[str, ...], ...]) -> list[Numbers]:
    """Return the values of the first of these sets of properties that the element has, or fail."""
    for names in choices:
        if element.has_scalars(names):
            return [element.values[name] for name in names]
    source.fail(f"the {element.name} element needs the properties {', '.join(choices[0])}")


def _vertex_lists(source: Source, element: Element) -> tuple[Numbers, np.ndarray]:
    """Return the vertex numbers of all of an element's records, and how many each record has."""
    for name in _VERTEX_LIST_NAMES:
        if name in element.lengths:
            return element.values[name], element.lengths[name]
    source.fail(f"the {element.name} element has no list called vertex_indices")


def _are_side_by_side(axes: list[Numbers]) -> bool:
    """Return whether the axes are binary, of one type, and follow one another in each record."""
    first = axes[0].values
    if axes[0].offsets is not None or any(axis.values.dtype != first.dtype for axis in axes):
        return False
    addresses = [axis.values.ctypes.data for axis in axes]
    return bool((np.diff(addresses) == first.itemsize).all())


def _read_points(source: Source, vertices: Element) -> np.ndarray:
    """Return the vertices' coordinates, of shape (n, 3) or (n, 2)."""
    axes = _scalars(source, vertices, _COORDINATE_NAMES)
    if not _are_side_by_side(axes):
        return np.column_stack([axis.reals("coordinate") for axis in axes])
    # One view of all the axes lets them be converted in one pass.
    x = axes[0].values
    table = np.lib.stride_tricks.as_strided(x, shape=(len(x), len(axes)), strides=(*x.strides, x.itemsize))
    return Numbers(table, None, axes[0].cursor).reals("coordinate")


def _add_polygons(source: Source, elements: Elements, element: Element, num_vertices: int) -> int:
    """Add the records of a "face" element as faces and lines, and return the number of the faces' corners."""
    corners, lengths = _vertex_lists(source, element)
    rows = Rows.from_lengths(corners.indices(num_vertices), lengths)
    polygons_and_lines(elements, rows)
    if rows.width > 2:
        return len(rows.entries)
    return int(lengths[lengths > 2].sum())


def _add_strips(source: Source, elements: Elements, element: Element, num_vertices: int) -> int:
    """Add the triangles of a "tristrips" element, and return the number of their corners."""
    entries, lengths = _vertex_lists(source, element)
    entries = entries.reshaped(1)[:, 0]  # They are 2-D if all lists have one length.
    is_restart = entries.integers("vertex index") == _STRIP_RESTART
    # A new strip starts at each restart, and at each record.
    strip_of_entry = np.cumsum(is_restart) + np.repeat(np.arange(len(lengths)), lengths)
    vertices = entries[~is_restart].indices(num_vertices)
    strips = Rows.from_lengths(vertices, np.bincount(strip_of_entry[~is_restart]))
    triangles = windows(strips, 3)[0]
    elements.add("faces", triangles)
    return triangles.size


def _read_face_uvs(source: Source, element: Element) -> np.ndarray | None:
    """Return the UVs of each corner of an element's faces, with NaN for a face that has none, or None."""
    if element.name != "face" or "texcoord" not in element.lengths:
        return None
    _, lengths = _vertex_lists(source, element)
    uv_lengths = element.lengths["texcoord"]
    is_face = lengths > 2  # Shorter records are lines, or are dropped.
    is_textured = is_face & (uv_lengths != 0)
    if (is_textured & (uv_lengths != 2 * lengths)).any():
        source.fail("a face's texcoord list must have two numbers for each vertex")
    uvs = np.full((lengths.sum(), 2), np.nan)
    values = uv_values(element.values["texcoord"]).reshape(-1)[np.repeat(is_face, uv_lengths)]
    uvs[np.repeat(is_textured, lengths)] = values.reshape(-1, 2)
    return uvs[np.repeat(is_face, lengths)]


def _add_uvs(source: Source, mesh: Mesh, vertices: Element, face_sources: list[_FaceSource]) -> None:
    """Give the mesh the texture coordinates of its faces' corners, or else those of its vertices."""
    uv_parts = [(num_corners, _read_face_uvs(source, element)) for element, num_corners in face_sources]
    set_uvs(mesh, joined_uvs(uv_parts))
    for names in _UV_NAMES:
        if vertices.has_scalars(names) and face_node_uvs(mesh) is None:
            mesh.uvs = np.column_stack([uv_values(vertices.values[name]) for name in names])


def read_ply(source: Source) -> Mesh:
    """Read a PLY file's vertices, faces, strips and edges as a mesh with its UVs."""
    contents = ply_contents(source).elements
    vertex_elements = [element for element in contents if element.name == "vertex"]
    if len(vertex_elements) != 1:
        source.fail(f"there are {len(vertex_elements)} vertex elements, and there must be one")
    (vertices,) = vertex_elements
    points = _read_points(source, vertices)

    elements = Elements()
    face_sources = []
    for element in contents:
        if element.count == 0 or element is vertices:
            continue
        if element.name == "face":
            num_corners = _add_polygons(source, elements, element, len(points))
            face_sources.append(_FaceSource(element, num_corners))
        elif element.name == "tristrips":
            num_corners = _add_strips(source, elements, element, len(points))
            face_sources.append(_FaceSource(element, num_corners))
        elif element.name == "edge":
            ends = _scalars(source, element, _EDGE_END_NAMES)
            elements.add("lines", np.column_stack([end.indices(len(points)) for end in ends]))
        elif "vertex_indices" in element.lengths or "vertex_index" in element.lengths:
            source.warn(
                f"its {element.count:,} {element.description} are not faces or edges, and are left out"
            )

    mesh = elements.mesh(points)
    with optional_uvs(source):
        _add_uvs(source, mesh, vertices, face_sources)
    return mesh
