"""A glTF scene as one mesh: how its vertices are numbered, and the faces and lines between them."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...arrays.rows import Rows
from ..mesh import Mesh, with_uvs
from ..topology import fan_triangles
from .elements import Elements, windows
from .gltf_animation import Target
from .gltf_asset import Asset
from .gltf_nodes import Nodes, Pose
from .gltf_vertices import Influences, VertexReader, influences_of, instance_attributes, instance_count
from .textures import joined, optional_uvs, uv_values

_POINTS, _LINES, _LINE_LOOP, _LINE_STRIP, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = range(7)
_TURNED_OVER = [0, 2, 1]

# Nodes multiply their meshes, so a small file can show far more than it holds.
_MOST_PARTS = 1_000_000
_INDICES_PER_VERTEX = 6  # A closed surface has twice as many triangles as vertices.


class _Recipe(NamedTuple):
    """What decides where a primitive's vertices are. Primitives with equal recipes share their vertices.

    Attributes:
        position: The accessor of the points.
        targets: The number and the accessor of each morph target that can have a weight.
        influences: The accessors for skinning, if the primitive is skinned.
        place: Equal for nodes that put the same vertices at the same points in every pose.
        repeat: How many nodes before this one show the same mesh in that place.
    """

    position: int
    targets: tuple[tuple[int, int], ...]
    influences: Influences
    place: Hashable
    repeat: int


class _Part(NamedTuple):
    """A primitive as one node shows it, with the index of its vertex set and of its first vertex."""

    primitive: Any
    vertex_set: int
    first: int


class Scene:
    """The meshes that a file shows, joined in the order of its `meshes`.

    Args:
        animated: The properties that will take other values than their defaults.
    """

    def __init__(self, asset: Asset, nodes: Nodes, animated: list[Target]) -> None:
        self._asset = asset
        self._nodes = nodes
        self._moved = {target.node for target in animated if target.path != "weights"}
        self._morphed = {target.node for target in animated if target.path == "weights"}
        self._primitives = functools.cache(self._primitives_of)
        self._elements = functools.cache(self._read_elements)
        self._uvs = functools.cache(lambda index: asset.numbers(index, "VEC2"))

        if sum(len(self._primitives(nodes.entries[node]["mesh"])) for node in nodes.shown) > _MOST_PARTS:
            asset.source.fail(f"its nodes show more than the limit of {_MOST_PARTS:,} primitives")
        self._parts: list[_Part] = []
        self._vertex_count = 0
        recipes = self._number_vertices()
        if not self._vertex_count:
            has_meshes = asset.tree.get("meshes")
            asset.source.fail("its scene shows no mesh" if has_meshes else "there is no mesh in it")
        reader = VertexReader(asset, nodes)
        self._sets = [
            reader.read(node, recipe.position, recipe.targets, recipe.influences) for node, recipe in recipes
        ]
        asset.source.declared_count(self._vertex_count, size=asset.size)  # No copy has been made yet.
        self._limit_indices()

    def _primitives_of(self, mesh: int) -> list[Any]:
        primitives = self._asset.entry("meshes", mesh)["primitives"]
        return [primitive for primitive in primitives if "POSITION" in primitive["attributes"]]

    def _places(self) -> Iterator[tuple[int, Hashable]]:
        """Yield each shown node, with a value that is equal for nodes that always place a mesh alike."""
        nodes = self._nodes
        world = nodes.world_matrices(nodes.default_pose)
        moving = set(self._moved)
        for node in nodes.order:
            if nodes.parents[node] in moving:
                moving.add(node)
        for node in nodes.shown:
            entry = nodes.entries[node]
            if node in moving or node in self._morphed or instance_attributes(entry):
                yield node, node
                continue
            weights = nodes.default_pose.morph_weights.get(node, np.empty(0))
            matrix = tuple(world[node].flat)
            yield node, (matrix, entry.get("skin"), weights.tobytes() if weights.any() else None)

    def _recipe(self, node: int, primitive: Any, place: Hashable, repeat: int) -> _Recipe:
        targets = tuple(
            (number, target["POSITION"])
            for number, target in enumerate(primitive.get("targets", ()))
            if "POSITION" in target
            and (node in self._morphed or self._nodes.default_pose.morph_weights[node][number] != 0)
        )
        influences = influences_of(primitive) if "skin" in self._nodes.entries[node] else ()
        return _Recipe(primitive["attributes"]["POSITION"], targets, influences, place, repeat)

    def _number_vertices(self) -> list[tuple[int, _Recipe]]:
        """List the parts, and return the node and the recipe of each vertex set. This reads no buffer."""
        recipes: list[tuple[int, _Recipe]] = []
        numbered: dict[_Recipe, tuple[int, int]] = {}
        repeats: Counter[Hashable] = Counter()
        for node, place in self._places():
            entry = self._nodes.entries[node]
            copies = instance_count(self._asset, entry)
            for primitive in self._primitives(entry["mesh"]):
                recipe = self._recipe(node, primitive, place, repeats[entry["mesh"], place])
                if recipe not in numbered:
                    numbered[recipe] = len(recipes), self._vertex_count
                    recipes.append((node, recipe))
                    self._vertex_count += copies * self._asset.count(recipe.position)
                self._parts.append(_Part(primitive, *numbered[recipe]))
            repeats[entry["mesh"], place] += 1
        self._asset.source.node_count(self._vertex_count)
        return recipes

    def _limit_indices(self) -> None:
        asset = self._asset
        total = 0
        for part in self._parts:
            copies = instance_count(asset, self._nodes.entries[self._sets[part.vertex_set].node])
            accessor = part.primitive.get("indices", part.primitive["attributes"]["POSITION"])
            total += copies * asset.count(accessor)
            self._elements_of(part)  # This reads their buffer, which counts toward the file's size.
        limit = _INDICES_PER_VERTEX * asset.source.most_declared_nodes(asset.size) + asset.size
        if total > limit:
            asset.source.fail(
                f"its instances have {total:,} indices, which are more than the limit of {limit:,} "
                "(--max-nodes, or max_nodes, raises it)"
            )

    def _elements_of(self, part: _Part) -> tuple[str, np.ndarray]:
        count = len(self._sets[part.vertex_set].points)
        return self._elements(part.primitive.get("mode", _TRIANGLES), part.primitive.get("indices"), count)

    def _read_elements(self, mode: int, accessor: int | None, vertex_count: int) -> tuple[str, np.ndarray]:
        """Return whether a primitive has "faces" or "lines", and their rows of its own vertex numbers."""
        source = self._asset.source
        if accessor is None:
            indices = np.arange(vertex_count)
        else:
            self._asset.require_data(accessor)
            indices = self._asset.numbers(accessor, "SCALAR")[:, 0].indices(vertex_count)
        if mode in (_LINES, _TRIANGLES):
            kind, width = ("lines", 2) if mode == _LINES else ("faces", 3)
            if len(indices) % width:
                source.fail(f"a primitive has {len(indices):,} indices, which is not a multiple of {width}")
            return kind, indices.reshape(-1, width)
        if mode in (_LINE_LOOP, _LINE_STRIP):
            path = np.append(indices, indices[:1]) if mode == _LINE_LOOP else indices
            return "lines", windows(Rows.uniform(path[None]), 2)[0]
        if mode not in (_POINTS, _TRIANGLE_STRIP, _TRIANGLE_FAN):
            source.fail(f"a primitive has the unknown mode {mode!r:.40}")
        if mode == _POINTS or len(indices) < 3:
            return "faces", np.empty((0, 3), np.int32)
        row = Rows.uniform(indices[None])
        return "faces", windows(row, 3)[0] if mode == _TRIANGLE_STRIP else fan_triangles(row)

    def _corner_uvs(self, part: _Part, faces: np.ndarray) -> np.ndarray | None:
        accessor = part.primitive["attributes"].get("TEXCOORD_0")
        if accessor is None:
            return None
        self._asset.require_count(accessor, len(self._sets[part.vertex_set].points), "vertices")
        uvs = uv_values(self._uvs(accessor)[faces.reshape(-1)])
        uvs[:, 1] = 1 - uvs[:, 1]  # glTF's v runs down the image.
        return uvs

    def points(self, pose: Pose) -> np.ndarray:
        world = self._nodes.world_matrices(pose)
        points = np.concatenate([vertices.posed(pose, world) for vertices in self._sets])
        if not np.isfinite(points).all():
            self._asset.source.fail("a transform or a morph weight gives coordinates that are not finite")
        return points

    def mesh(self, pose: Pose) -> Mesh:
        """Return the mesh in a pose. Faces that the pose mirrors are turned over, to keep their outsides."""
        points = self.points(pose)
        world = self._nodes.world_matrices(pose)
        mirrored_copies = [vertices.placement.are_mirrored(world) for vertices in self._sets]
        elements = Elements()
        faces_of_parts = []
        for part in self._parts:
            kind, rows = self._elements_of(part)
            is_mirrored = mirrored_copies[part.vertex_set]
            copies = np.repeat(rows[None], len(is_mirrored), axis=0)
            if kind == "faces":
                copies[is_mirrored] = rows[:, _TURNED_OVER]
                faces_of_parts.append((part, copies))
            firsts = part.first + len(self._sets[part.vertex_set].points) * np.arange(len(copies))
            elements.add(kind, (firsts[:, None, None] + copies).reshape(-1, rows.shape[1]))
        mesh = elements.mesh(points)
        with optional_uvs(self._asset.source):
            with_uvs(
                mesh, joined([(faces.size, self._corner_uvs(part, faces)) for part, faces in faces_of_parts])
            )
        mesh._up = "y"
        mesh._meters = 1.0
        return mesh
