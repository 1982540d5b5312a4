"""glTF 2.0, as JSON or GLB. Each POSITION accessor is one set of vertices, however many primitives use it.

trimesh copies the vertices for each primitive that shares them, which hides their conflicts.
"""

import base64
import functools
import json
import struct
import urllib.parse
from typing import Any

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh, with_uvs
from ..problems import MeshFileError
from ..topology import fan_triangles
from .cursor import Cursor, Numbers
from .elements import Elements, windows
from .source import Source
from .text import decoded
from .textures import joined, optional_uvs, uv_values

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}
_POINTS, _LINES, _LINE_LOOP, _LINE_STRIP, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = range(7)


def _natural(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} stands where a count or an index should")
    return value


def _chunks(source: Source) -> tuple[Any, bytes]:
    """The JSON, and a GLB's own buffer."""
    if not source.start.startswith(("glTF", "{")):
        source.fail_as_other()
    text, binary = source.data, b""
    if text.startswith(b"glTF"):
        version, size, length = struct.unpack_from("<3I", text.ljust(16), 4)
        if size > len(text) or 20 + length > size:
            source.fail(f"the file is truncated: {size:,} bytes declared, {len(text):,} found")
        if version != 2:
            source.fail(f"this is GLB version {version}, and only 2 is supported")
        text, binary = text[20 : 20 + length], text[28 + length : size]
    try:
        return json.loads(decoded(text, "replace").rstrip("\0")), binary
    except json.JSONDecodeError as error:
        source.fail(f"broken or truncated JSON: {error.msg}", error.lineno)


class _Asset:
    def __init__(self, source: Source) -> None:
        self.source, (self.tree, self._binary) = source, _chunks(source)
        self._buffer = functools.cache(self._read_buffer)
        self._place = Cursor(source, is_binary=True)

    def entry(self, kind: str, index: Any) -> Any:
        if _natural(index) >= len(self.tree.get(kind, ())):
            self.source.fail(f"{kind}[{index}] is used, but not defined")
        return self.tree[kind][index]

    def _read_buffer(self, index: int) -> bytes:
        if (uri := self.entry("buffers", index).get("uri")) is None:
            return self._binary
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        path = self.source.path.parent / urllib.parse.unquote(uri)
        if not path.is_file():
            self.source.fail(f"its buffer {uri[:80]!r} is not a file beside it")
        return path.read_bytes()

    def _table(self, holder: Any, code: int, count: int, width: int) -> np.ndarray:
        view, dtype = self.entry("bufferViews", holder["bufferView"]), np.dtype(_COMPONENTS[code])
        start, offset = _natural(view.get("byteOffset", 0)), _natural(holder.get("byteOffset", 0))
        data = memoryview(self._buffer(view["buffer"]))[start : start + _natural(view["byteLength"])]
        stride = max(_natural(view.get("byteStride", 0)), width * dtype.itemsize)
        if count and offset + stride * (count - 1) + width * dtype.itemsize > len(data):
            self.source.fail(
                f"an accessor declares {count:,} items, but its buffer is too short or truncated"
            )
        return np.ndarray(
            (count, width), dtype, data, offset if count else 0, (stride, dtype.itemsize)
        ).copy()

    def accessor(self, index: int, kind: str) -> Numbers:
        accessor, width = self.entry("accessors", index), {"SCALAR": 1, "VEC2": 2, "VEC3": 3}[kind]
        code, count = accessor["componentType"], _natural(accessor["count"])
        if accessor["type"] != kind or not accessor.keys() & {"bufferView", "sparse"}:
            self.source.fail(f"accessors[{index}] must be a {kind} with a bufferView or a sparse part")
        if "bufferView" in accessor:
            values = self._table(accessor, code, count, width)
        else:
            values = np.zeros((self.source.node_count(count), width), _COMPONENTS[code])
        if sparse := accessor.get("sparse"):
            changed = _natural(sparse["count"])
            rows = self._table(sparse["indices"], sparse["indices"]["componentType"], changed, 1)[:, 0]
            values[rows] = self._table(sparse["values"], code, changed, width)
        if accessor.get("normalized") and values.dtype.kind != "f":
            values = np.maximum(values / np.iinfo(values.dtype).max, -1)
        return Numbers(values, None, self._place)

    def placements(self) -> dict[int, np.ndarray]:
        """Each mesh's matrix, by the first node that shows it."""
        nodes = self.tree.get("nodes", [])
        children = {child for node in nodes for child in node.get("children", ())}
        pending, seen = [(k, np.eye(4)) for k in reversed(range(len(nodes))) if k not in children], set()
        found, again = dict[int, np.ndarray](), 0
        while pending:
            index, parent = pending.pop()
            if index not in seen:
                seen.add(index)
                matrix = parent @ _matrix(node := self.entry("nodes", index))
                pending += [(child, matrix) for child in reversed(node.get("children", ()))]
                if "mesh" in node:
                    again += node["mesh"] in found or "EXT_mesh_gpu_instancing" in node.get("extensions", ())
                    found.setdefault(node["mesh"], np.eye(4) if "skin" in node else matrix)
        if again:
            self.source.warn(f"a mesh is read once, so further instances are left out ({again:,})")
        return found


def _matrix(node: Any) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.diag([*map(float, node.get("scale", (1, 1, 1))), 1])
    if "rotation" in node:
        from scipy.spatial.transform import Rotation

        matrix[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix() @ matrix[:3, :3]
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _add_primitive(
    source: Source, elements: Elements, mode: int, indices: np.ndarray, is_mirrored: bool
) -> np.ndarray:
    """Returns the corners of its faces."""
    faces = indices[:0].reshape(0, 3)
    if mode in (_LINES, _TRIANGLES):
        if len(indices) % (width := 2 if mode == _LINES else 3):
            source.fail(f"a primitive has {len(indices):,} indices, which is not a multiple of {width}")
        if mode == _LINES:
            elements.add("lines", indices.reshape(-1, 2))
        else:
            faces = indices.reshape(-1, 3)
    elif mode in (_LINE_LOOP, _LINE_STRIP):
        path = np.append(indices, indices[: mode == _LINE_LOOP])
        elements.add("lines", windows(Rows.uniform(path[None]), 2)[0])
    elif mode in (_TRIANGLE_STRIP, _TRIANGLE_FAN) and len(indices) > 2:
        row = Rows.uniform(indices[None])
        faces = windows(row, 3)[0] if mode == _TRIANGLE_STRIP else fan_triangles(row)
    elif mode not in range(7):
        source.fail(f"a primitive has the unknown mode {mode!r}")
    elements.add("faces", faces := faces[:, [0, 2, 1]] if is_mirrored else faces)
    return faces.reshape(-1)


def _uvs(asset: _Asset, index: Any, count: int, corners: np.ndarray) -> np.ndarray | None:
    if index is None:
        return None
    if len(uvs := asset.accessor(index, "VEC2")) != count:
        asset.source.fail(f"accessors[{index}] has {len(uvs):,} pairs for {count:,} vertices")
    return uv_values(uvs[corners]) * (1, -1) + (0, 1)  # glTF's v runs down the image.


def _mesh(asset: _Asset) -> Mesh:
    source, elements, placements = asset.source, Elements(), asset.placements()
    if not str(asset.tree["asset"]["version"]).startswith("2"):
        source.fail("only glTF 2 is supported")
    if used := _COMPRESSIONS.intersection(asset.tree.get("extensionsRequired", ())):
        source.fail(f"{min(used)} is not supported; export it with no compression")
    points, total = [np.empty((0, 3))], 0
    ranges: dict[int, tuple[int, int]] = {}
    parts, is_mirrored = [], dict[int, bool]()
    for number, mesh in enumerate(asset.tree.get("meshes", ())):
        for primitive in filter(lambda each: "POSITION" in each["attributes"], mesh["primitives"]):
            if (position := primitive["attributes"]["POSITION"]) not in ranges:
                ranges[position] = total, _natural(asset.entry("accessors", position)["count"])
                total = source.node_count(sum(ranges[position]))
                matrix = placements.get(number, np.eye(4))
                is_mirrored[position] = bool(np.linalg.det(matrix[:3, :3]) < 0)
                points.append(
                    asset.accessor(position, "VEC3").reals("coordinate") @ matrix[:3, :3].T + matrix[:3, 3]
                )
            first, count = ranges[position]
            indices = np.arange(count)
            if "indices" in primitive:
                indices = asset.accessor(primitive["indices"], "SCALAR")[:, 0].indices(count)
            corners = _add_primitive(
                source, elements, primitive.get("mode", _TRIANGLES), first + indices, is_mirrored[position]
            )
            parts.append((primitive["attributes"].get("TEXCOORD_0"), count, corners - first))
    result = elements.mesh(np.concatenate(points))
    with optional_uvs(source):
        with_uvs(result, joined([(len(part[2]), _uvs(asset, *part)) for part in parts]))
    return result


def read_gltf(source: Source) -> Mesh:
    try:
        with np.errstate(all="ignore"):
            return _mesh(_Asset(source))
    except MeshFileError:
        raise
    except KeyError as error:
        source.fail(f"not valid glTF: {error} is missing or unknown")
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        source.fail(f"not valid glTF: {error}")  # The JSON has another shape than the standard's.
