"""A glTF file's tree of nodes: which ones its scene shows, and where a pose puts them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from .gltf_asset import Asset, Json, extension, natural_number


class Pose(NamedTuple):
    """Everything that an animation can change, with a row for each node, relative to its parent.

    Attributes:
        translations: (n, 3).
        rotations: (n, 3, 3), for column vectors.
        scales: (n, 3).
        morph_weights: The weight of each morph target, for the shown nodes whose meshes have any.
    """

    translations: np.ndarray
    rotations: np.ndarray
    scales: np.ndarray
    morph_weights: dict[int, np.ndarray]


def rotation_matrices(quaternions: np.ndarray) -> np.ndarray:
    """Return the (n, 3, 3) matrices of (n, 4) quaternions in xyzw order, which are normalized first."""
    if not len(quaternions):
        return np.empty((0, 3, 3))
    return Rotation.from_quat(quaternions).as_matrix()


def trs_matrices(translations: np.ndarray, rotations: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the (n, 4, 4) matrices that scale, then rotate, then translate column vectors."""
    matrices = np.zeros((len(translations), 4, 4))
    matrices[:, :3, :3] = rotations * scales[:, None, :]
    matrices[:, :3, 3] = translations
    matrices[:, 3, 3] = 1
    return matrices


def _trs_of_matrix(column_major: Json) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split a node's `matrix` into a translation, a rotation and a scale, whose product it is."""
    matrix = np.array(column_major, float).reshape(4, 4).T
    linear = matrix[:3, :3]
    scale = np.linalg.norm(linear, axis=0)
    if np.linalg.det(linear) < 0:  # A rotation can't mirror, so the scale does.
        scale[0] = -scale[0]
    return matrix[:3, 3], linear / np.where(scale == 0, 1, scale), scale


class Nodes:
    """The node hierarchy. Nothing here recurses, so it may be of any depth.

    Attributes:
        entries: Each node's JSON.
        parents: Each node's parent, or None for a root.
        order: All nodes, with each parent before its children.
        shown: The nodes whose meshes are drawn, in order of mesh and then of node.
        default_pose: The pose that the nodes have when no animation plays.
    """

    def __init__(self, asset: Asset) -> None:
        self._asset = asset
        self.entries = list(asset.tree.get("nodes", ()))
        if not asset.tree.get("scenes"):
            # Such a file is a library, in which a mesh counts even if no node shows it.
            used = {entry.get("mesh") for entry in self.entries}
            meshes = range(len(asset.tree.get("meshes", ())))
            self.entries += [{"mesh": mesh} for mesh in meshes if mesh not in used]
        self.parents = self._find_parents()
        self.order = self._parents_first()
        self.shown = self._find_shown()
        self.default_pose = self._read_pose()

    def index(self, value: Json) -> int:
        """Return a reference to a node as an index, if the node exists."""
        self._asset.entry("nodes", value)
        return natural_number(value)

    def _find_parents(self) -> list[int | None]:
        """Return each node's parent, or None for a root. Fail if a node has two."""
        parents: list[int | None] = [None] * len(self.entries)
        for node, entry in enumerate(self.entries):
            for child in map(self.index, entry.get("children", ())):
                if parents[child] is not None:
                    self._asset.source.fail(f"nodes[{child}] is listed as a child twice")
                parents[child] = node
        return parents

    def _parents_first(self) -> list[int]:
        """Return all nodes in breadth-first order from the roots. Fail if a cycle keeps some out of reach."""
        order = [node for node, parent in enumerate(self.parents) if parent is None]
        for node in order:  # The list grows as it is walked.
            order.extend(map(natural_number, self.entries[node].get("children", ())))
        if len(order) < len(self.entries):
            unreached = min(set(range(len(self.entries))).difference(order))
            self._asset.source.fail(f"its nodes form a cycle, at or above nodes[{unreached}]")
        return order

    def _find_shown(self) -> list[int]:
        """Return the visible nodes of the default scene that have meshes. With no scenes, all roots count."""
        tree = self._asset.tree
        if tree.get("scenes"):
            scene = self._asset.entry("scenes", tree.get("scene", 0))
            roots = set(map(self.index, scene.get("nodes", ())))
        else:
            roots = {node for node, parent in enumerate(self.parents) if parent is None}
        visible: set[int] = set()
        for node in self.order:
            is_reached = node in roots or self.parents[node] in visible
            if is_reached and extension(self.entries[node], "KHR_node_visibility").get("visible", True):
                visible.add(node)
        shown = [node for node in visible if "mesh" in self.entries[node]]
        return sorted(shown, key=lambda node: (natural_number(self.entries[node]["mesh"]), node))

    def _read_vectors(self, name: str, default: tuple[int, ...]) -> np.ndarray:
        """Return a row for each node: its property `name`, or `default` if it has none."""
        values = [entry.get(name, default) for entry in self.entries]
        if any(len(value) != len(default) for value in values):
            self._asset.source.fail(f"a node's {name} must have {len(default)} numbers")
        return np.array(values, float).reshape(len(values), len(default))

    def _read_pose(self) -> Pose:
        """Return the pose that the nodes' own properties give. A `matrix` overrides the other three."""
        translations = self._read_vectors("translation", default=(0, 0, 0))
        rotations = rotation_matrices(self._read_vectors("rotation", default=(0, 0, 0, 1)))
        scales = self._read_vectors("scale", default=(1, 1, 1))
        for node, entry in enumerate(self.entries):
            if "matrix" in entry:
                translations[node], rotations[node], scales[node] = _trs_of_matrix(entry["matrix"])
        return Pose(translations, rotations, scales, self._read_morph_weights())

    def _read_morph_weights(self) -> dict[int, np.ndarray]:
        """Return the weights of each shown node with morph targets: its own, its mesh's, or else zeros."""
        weights_by_node = {}
        weights_by_mesh: dict[int, np.ndarray] = {}
        for node in self.shown:
            entry = self.entries[node]
            mesh_index = entry["mesh"]
            if mesh_index not in weights_by_mesh:
                mesh = self._asset.entry("meshes", mesh_index)
                target_counts = [len(primitive.get("targets", ())) for primitive in mesh["primitives"]]
                zeros = np.zeros(max(target_counts, default=0))
                weights_by_mesh[mesh_index] = self._weights_in(mesh, default=zeros)
            if len(weights_by_mesh[mesh_index]):
                weights_by_node[node] = self._weights_in(entry, default=weights_by_mesh[mesh_index])
        return weights_by_node

    def _weights_in(self, holder: Json, default: np.ndarray) -> np.ndarray:
        """Return the morph weights of a mesh or a node, or `default` if it gives none."""
        if not holder.get("weights") or not len(default):
            return default
        weights = np.array(holder["weights"], float)
        if weights.shape != default.shape:
            self._asset.source.fail(f"there are {weights.size:,} weights for {len(default):,} morph targets")
        return weights

    def joints(self, skin: Json) -> list[int]:
        """Return the node of each joint of one of the file's `skins`."""
        return [self.index(joint) for joint in self._asset.entry("skins", skin)["joints"]]

    def with_ancestors(self, nodes: Iterable[int]) -> set[int]:
        """Return these nodes together with all the nodes above them."""
        result = set(nodes)
        for node in reversed(self.order):
            parent = self.parents[node]
            if node in result and parent is not None:
                result.add(parent)
        return result

    def world_matrices(self, pose: Pose) -> np.ndarray:
        """Return the (n, 4, 4) matrices that take each node's space to the scene's."""
        matrices = trs_matrices(pose.translations, pose.rotations, pose.scales)
        for node in self.order:
            parent = self.parents[node]
            if parent is not None:
                matrices[node] = matrices[parent] @ matrices[node]
        return matrices
