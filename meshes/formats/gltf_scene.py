"""A glTF scene as one mesh: how its vertices are numbered, and the faces and lines between them."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh, Units, set_units, set_uvs
from ..topology import fan_triangles
from .elements import Elements, windows
from .gltf_animation import Target
from .gltf_asset import Asset, Json
from .gltf_nodes import Nodes, Pose
from .gltf_vertices import (
    Influences,
    MorphAccessor,
    VertexReader,
    influences_of,
    instance_attributes,
    instance_count,
)
from .textures import joined_uvs, optional_uvs, uv_values

# The values of a primitive's `mode`.
_POINTS, _LINES, _LINE_LOOP, _LINE_STRIP, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = range(7)
_TURNED_OVER = [0, 2, 1]

# Nodes multiply their meshes, so a small file can show far more than it holds.
_MOST_PARTS = 1_000_000
_INDICES_PER_VERTEX = 6  # A closed surface has twice as many triangles as vertices.


class _VertexKey(NamedTuple):
    """All that decides where a primitive's vertices are. Primitives with equal keys share their vertices.

    Attributes:
        position: The accessor of the points.
        targets: The morph targets that can have a weight other than zero.
        influences: The accessors for skinning, if the primitive is skinned.
        placement: It is equal for nodes that put the same vertices at the same points in every pose.
        repeat: How many nodes before this one show the same mesh with that placement.
    """

    position: int
    targets: tuple[MorphAccessor, ...]
    influences: Influences
    placement: Hashable
    repeat: int


class _Part(NamedTuple):
    """A primitive as one node shows it."""

    primitive: Json
    vertex_set: int  # The index of its vertices among the scene's vertex sets.
    first_vertex: int  # The number that the first of them has in the whole mesh.


class _Elements(NamedTuple):
    """The elements of a primitive, in its own vertex numbers."""

    kind: str  # "faces" or "lines".
    rows: np.ndarray  # (m, 3) or (m, 2).


class Scene:
    """The meshes that a file shows, joined in the order of its `meshes`.

    Args:
        animated: The properties that will take other values than their defaults.
    """

    def __init__(self, asset: Asset, nodes: Nodes, animated: list[Target]) -> None:
        self._asset = asset
        self._nodes = nodes
        self._moved_nodes = {target.node for target in animated if target.path != "weights"}
        self._morphed_nodes = {target.node for target in animated if target.path == "weights"}
        self._primitives = functools.cache(self._primitives_of)
        self._elements = functools.cache(self._read_elements)
        self._texcoords = functools.cache(lambda index: asset.numbers(index, "VEC2"))

        part_count = sum(len(self._primitives(nodes.entries[node]["mesh"])) for node in nodes.shown)
        if part_count > _MOST_PARTS:
            asset.source.fail(f"its nodes show more than the limit of {_MOST_PARTS:,} primitives")
        self._parts: list[_Part] = []
        self._vertex_count = 0
        nodes_and_keys = self._number_vertices()
        if not self._vertex_count:
            has_meshes = asset.tree.get("meshes")
            asset.source.fail("its scene shows no mesh" if has_meshes else "there is no mesh in it")
        reader = VertexReader(asset, nodes)
        self._vertex_sets = [
            reader.read(node, key.position, key.targets, key.influences) for node, key in nodes_and_keys
        ]
        asset.source.declared_count(self._vertex_count, size=asset.size)  # No copy has been made yet.
        self._check_index_count()

    def _primitives_of(self, mesh: int) -> list[Json]:
        """Return the primitives of one of the file's `meshes`, but for those that have no positions."""
        primitives = self._asset.entry("meshes", mesh)["primitives"]
        return [primitive for primitive in primitives if "POSITION" in primitive["attributes"]]

    def _placement_keys(self) -> Iterator[tuple[int, Hashable]]:
        """Yield each shown node, with a value that is equal for nodes that always place a mesh alike."""
        nodes = self._nodes
        world = nodes.world_matrices(nodes.default_pose)
        moving = set(self._moved_nodes)
        for node in nodes.order:
            if nodes.parents[node] in moving:
                moving.add(node)
        for node in nodes.shown:
            entry = nodes.entries[node]
            if node in moving or node in self._morphed_nodes or instance_attributes(entry):
                yield node, node  # It shares with no other node.
                continue
            weights = nodes.default_pose.morph_weights.get(node, np.empty(0))
            matrix = tuple(world[node].flat)
            yield node, (matrix, entry.get("skin"), weights.tobytes() if weights.any() else None)

    def _vertex_key(self, node: int, primitive: Json, placement: Hashable, repeat: int) -> _VertexKey:
        """Return the key of a primitive's vertices as `node` shows them."""
        targets = []
        for number, target in enumerate(primitive.get("targets", ())):
            if "POSITION" not in target:
                continue
            if node in self._morphed_nodes or self._nodes.default_pose.morph_weights[node][number] != 0:
                targets.append(MorphAccessor(number, offsets=target["POSITION"]))
        influences = influences_of(primitive) if "skin" in self._nodes.entries[node] else ()
        return _VertexKey(
            position=primitive["attributes"]["POSITION"],
            targets=tuple(targets),
            influences=influences,
            placement=placement,
            repeat=repeat,
        )

    def _number_vertices(self) -> list[tuple[int, _VertexKey]]:
        """List the parts and count their vertices, without reading any buffer.

        Return the key of each vertex set, with the first node that shows it.
        """
        nodes_and_keys: list[tuple[int, _VertexKey]] = []
        first_parts: dict[_VertexKey, _Part] = {}
        repeats: Counter[Hashable] = Counter()
        for node, placement in self._placement_keys():
            entry = self._nodes.entries[node]
            copy_count = instance_count(self._asset, entry)
            for primitive in self._primitives(entry["mesh"]):
                key = self._vertex_key(node, primitive, placement, repeats[entry["mesh"], placement])
                if key not in first_parts:
                    first_parts[key] = _Part(
                        primitive, vertex_set=len(nodes_and_keys), first_vertex=self._vertex_count
                    )
                    nodes_and_keys.append((node, key))
                    self._vertex_count += copy_count * self._asset.count(key.position)
                self._parts.append(first_parts[key]._replace(primitive=primitive))
            repeats[entry["mesh"], placement] += 1
        self._asset.source.node_count(self._vertex_count)
        return nodes_and_keys

    def _check_index_count(self) -> None:
        """Fail if all copies of the parts together have more indices than the file's size allows."""
        asset = self._asset
        total = 0
        for part in self._parts:
            copy_count = instance_count(asset, self._nodes.entries[self._vertex_sets[part.vertex_set].node])
            accessor = part.primitive.get("indices", part.primitive["attributes"]["POSITION"])
            total += copy_count * asset.count(accessor)
            self._elements_of(part)  # This reads their buffer, which counts toward the file's size.
        limit = _INDICES_PER_VERTEX * asset.source.most_declared_nodes(asset.size) + asset.size
        if total > limit:
            asset.source.fail(
                f"its instances have {total:,} indices, which are more than the limit of {limit:,} "
                "(--max-nodes, or max_nodes, raises it)"
            )

    def _vertices_per_copy(self, part: _Part) -> int:
        """Return the number of vertices in one copy of a part."""
        return len(self._vertex_sets[part.vertex_set].points)

    def _elements_of(self, part: _Part) -> _Elements:
        """Return the elements of one copy of a part. Parts that have the same ones share the array."""
        mode = part.primitive.get("mode", _TRIANGLES)
        return self._elements(mode, part.primitive.get("indices"), self._vertices_per_copy(part))

    def _read_elements(self, mode: int, accessor: int | None, vertex_count: int) -> _Elements:
        """Return a primitive's elements. With no accessor of indices, its vertices are taken in order."""
        source = self._asset.source
        if accessor is None:
            indices = np.arange(vertex_count)
        else:
            self._asset.require_data(accessor)
            indices = self._asset.numbers(accessor, "SCALAR")[:, 0].indices(vertex_count)

        if mode in (_LINES, _TRIANGLES):
            width = 2 if mode == _LINES else 3
            if len(indices) % width:
                source.fail(f"a primitive has {len(indices):,} indices, which is not a multiple of {width}")
            return _Elements("lines" if mode == _LINES else "faces", indices.reshape(-1, width))
        if mode in (_LINE_LOOP, _LINE_STRIP):
            path = np.append(indices, indices[:1]) if mode == _LINE_LOOP else indices
            segments, _ = windows(Rows.uniform(path[None]), 2)
            return _Elements("lines", segments)
        if mode not in (_POINTS, _TRIANGLE_STRIP, _TRIANGLE_FAN):
            source.fail(f"a primitive has the unknown mode {mode!r:.40}")
        if mode == _POINTS or len(indices) < 3:
            return _Elements("faces", np.empty((0, 3), np.int32))
        row = Rows.uniform(indices[None])
        if mode == _TRIANGLE_FAN:
            return _Elements("faces", fan_triangles(row))
        triangles, _ = windows(row, 3)
        return _Elements("faces", triangles)

    def _corner_uvs(self, part: _Part, faces: np.ndarray) -> np.ndarray | None:
        """Return a (u, v) for each entry of `faces`, or None if the part has none.

        `faces` is in the part's own vertex numbers.
        """
        accessor = part.primitive["attributes"].get("TEXCOORD_0")
        if accessor is None:
            return None
        self._asset.require_count(accessor, self._vertices_per_copy(part), "vertices")
        uvs = uv_values(self._texcoords(accessor)[faces.reshape(-1)])
        uvs[:, 1] = 1 - uvs[:, 1]  # glTF's v runs down the image.
        return uvs

    def points(self, pose: Pose) -> np.ndarray:
        """Return the (n, 3) points of the whole mesh in a pose."""
        world = self._nodes.world_matrices(pose)
        points = np.concatenate([vertices.posed(pose, world) for vertices in self._vertex_sets])
        if not np.isfinite(points).all():
            self._asset.source.fail("a transform or a morph weight gives coordinates that are not finite")
        return points

    def mesh(self, pose: Pose) -> Mesh:
        """Return the mesh in a pose. Faces that the pose mirrors are turned over, to keep their outsides."""
        points = self.points(pose)
        world = self._nodes.world_matrices(pose)
        mirrored_copies = [vertices.placement.are_mirrored(world) for vertices in self._vertex_sets]
        elements = Elements()
        faces_of_parts = []
        for part in self._parts:
            kind, rows = self._elements_of(part)
            is_mirrored = mirrored_copies[part.vertex_set]
            copies = np.repeat(rows[None], len(is_mirrored), axis=0)
            if kind == "faces":
                copies[is_mirrored] = rows[:, _TURNED_OVER]
                faces_of_parts.append((part, copies))
            first_vertices = part.first_vertex + self._vertices_per_copy(part) * np.arange(len(copies))
            elements.add(kind, (first_vertices[:, None, None] + copies).reshape(-1, rows.shape[1]))

        mesh = elements.mesh(points)
        with optional_uvs(self._asset.source):
            uv_parts = [(faces.size, self._corner_uvs(part, faces)) for part, faces in faces_of_parts]
            set_uvs(mesh, joined_uvs(uv_parts))
        set_units(mesh, Units(up="y", meters=1.0))  # The specification fixes both.
        return mesh
