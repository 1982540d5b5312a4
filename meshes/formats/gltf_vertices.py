"""Where a pose puts a glTF mesh's vertices: they are morphed, and then skinned or carried by their node."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .gltf_asset import Asset, extension
from .gltf_nodes import Nodes, Pose, composed, rotation_matrices

# The accessors of JOINTS_n and WEIGHTS_n, for each n.
Influences = tuple[tuple[int, int], ...]


class MorphTarget(NamedTuple):
    """The place of a target's weight among its node's, the vertices that it moves, and how far."""

    number: int
    rows: np.ndarray | slice
    offsets: np.ndarray


class Rigid(NamedTuple):
    """Vertices that move with their node. There is a copy for each of the (k, 4, 4) `instances`."""

    node: int
    instances: np.ndarray

    def placed(self, points: np.ndarray, world: np.ndarray) -> np.ndarray:
        matrices = world[self.node] @ self.instances
        copies = points @ matrices[:, :3, :3].transpose(0, 2, 1)
        copies += matrices[:, None, :3, 3]
        return copies.reshape(-1, 3)

    def are_mirrored(self, world: np.ndarray) -> np.ndarray:
        """Return whether each copy is a mirror image."""
        return np.linalg.det((world[self.node] @ self.instances)[:, :3, :3]) < 0


class Skinned(NamedTuple):
    """Vertices under linear blend skinning. The transform of their own node plays no part.

    Attributes:
        joints: The node of each joint.
        inverse_bind: (joints, 4, 4), from the mesh's space to each joint's.
        weights: A sparse (vertices, joints) matrix whose rows add up to 1.
    """

    joints: list[int]
    inverse_bind: np.ndarray
    weights: Any

    def placed(self, points: np.ndarray, world: np.ndarray) -> np.ndarray:
        of_joints = (world[self.joints] @ self.inverse_bind)[:, :3]
        blended = (self.weights @ of_joints.reshape(-1, 12)).reshape(-1, 3, 4)
        return np.einsum("vij,vj->vi", blended[:, :, :3], points) + blended[:, :, 3]

    def are_mirrored(self, world: np.ndarray) -> np.ndarray:
        """Return whether the one copy is a mirror image, as it is if most of its weight is mirrored."""
        handedness = np.sign(np.linalg.det((world[self.joints] @ self.inverse_bind)[:, :3, :3]))
        return np.array([(self.weights @ handedness).sum() < 0])


class VertexSet(NamedTuple):
    """The vertices of a POSITION accessor, as one node shows them."""

    node: int
    points: np.ndarray
    targets: list[MorphTarget]
    placement: Rigid | Skinned

    def posed(self, pose: Pose, world: np.ndarray) -> np.ndarray:
        """Return the points of all copies in the scene's space, given the pose's world matrices."""
        points = self.points.copy() if self.targets else self.points
        for target in self.targets:
            weight = pose.morph_weights[self.node][target.number]
            if weight != 0:
                points[target.rows] += weight * target.offsets
        return self.placement.placed(points, world)


def influences_of(primitive: Any) -> Influences:
    attributes = primitive["attributes"]
    found: list[tuple[int, int]] = []
    while f"JOINTS_{len(found)}" in attributes or f"WEIGHTS_{len(found)}" in attributes:
        found.append((attributes[f"JOINTS_{len(found)}"], attributes[f"WEIGHTS_{len(found)}"]))
    return tuple(found)


def instance_attributes(node: Any) -> dict[str, int]:
    """Return the accessors that a node's GPU instances have, of which there may be none."""
    return extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})


def instance_count(asset: Asset, node: Any) -> int:
    return max(map(asset.count, instance_attributes(node).values()), default=1)


class VertexReader:
    """Reads vertex sets, and only once whatever several of them share."""

    def __init__(self, asset: Asset, nodes: Nodes) -> None:
        self._asset = asset
        self._nodes = nodes
        self._offsets = functools.cache(asset.offsets)
        self._rigid = functools.cache(self._read_rigid)
        self._skin = functools.cache(self._read_skin)
        self._weights = functools.cache(self._read_weights)

    def read(
        self, node: int, position: int, targets: tuple[tuple[int, int], ...], influences: Influences
    ) -> VertexSet:
        """Read a set. Each of `targets` is a morph target's number and its accessor."""
        self._asset.require_data(position)
        points = self._asset.reals(position, "VEC3", "coordinate")
        morph_targets = []
        for number, accessor in targets:
            self._asset.require_count(accessor, len(points), "vertices")
            morph_targets.append(MorphTarget(number, *self._offsets(accessor)))
        if not influences:
            return VertexSet(node, points, morph_targets, self._rigid(node))
        entry = self._nodes.entries[node]
        if instance_attributes(entry):
            self._asset.source.fail(
                f"nodes[{node}] has both a skin and GPU instances, which is not supported"
            )
        joints, inverse_bind = self._skin(entry["skin"])
        weights = self._weights(influences, len(points), len(joints))
        return VertexSet(node, points, morph_targets, Skinned(joints, inverse_bind, weights))

    def _read_rigid(self, node: int) -> Rigid:
        attributes = instance_attributes(self._nodes.entries[node])
        if not attributes:
            return Rigid(node, np.eye(4)[None])
        count = instance_count(self._asset, self._nodes.entries[node])
        # Even an attribute of the user's own sets the count, so the file must really hold it.
        for accessor in attributes.values():
            self._asset.require_count(accessor, count, "instances")
        first = next(iter(attributes.values()))
        self._asset.numbers(first, self._asset.entry("accessors", first)["type"])

        def vectors(name: str, default: tuple[int, ...]) -> np.ndarray:
            if name not in attributes:
                return np.tile(default, (count, 1))
            return self._asset.reals(attributes[name], f"VEC{len(default)}", f"instance {name.lower()}")

        translations = vectors("TRANSLATION", (0, 0, 0))
        rotations = rotation_matrices(vectors("ROTATION", (0, 0, 0, 1)))
        scales = vectors("SCALE", (1, 1, 1))
        return Rigid(node, composed(translations, rotations, scales))

    def _read_skin(self, skin: int) -> tuple[list[int], np.ndarray]:
        joints = self._nodes.joints(skin)
        accessor = self._asset.entry("skins", skin).get("inverseBindMatrices")
        if accessor is None:
            return joints, np.tile(np.eye(4), (len(joints), 1, 1))
        column_major = self._asset.reals(accessor, "MAT4", "inverse bind matrix entry")
        if len(column_major) < len(joints):
            self._asset.source.fail(f"skins[{skin}] has fewer inverse bind matrices than joints")
        return joints, column_major[: len(joints)].reshape(-1, 4, 4).transpose(0, 2, 1)

    def _read_weights(self, influences: Influences, vertex_count: int, joint_count: int) -> Any:
        asset = self._asset
        for pair in influences:
            for accessor in pair:
                asset.require_count(accessor, vertex_count, "vertices")
        joints = np.hstack([asset.numbers(index, "VEC4").integers("joint") for index, _ in influences])
        weights = np.hstack([asset.reals(index, "VEC4", "joint weight") for _, index in influences])
        if (weights < 0).any():
            asset.source.fail("a vertex has a negative joint weight")
        # A vertex with no weight would fall to the origin, so it follows the first joint that it names.
        weights[~weights.any(axis=1), 0] = 1
        # An error in the sum would be multiplied by the distance from the origin.
        weights /= weights.sum(axis=1, keepdims=True)
        vertices, slots = np.nonzero(weights)
        used = joints[vertices, slots]
        if ((used < 0) | (used >= joint_count)).any():
            asset.source.fail(f"a vertex names a joint that is not among the {joint_count:,} of its skin")
        return scipy.sparse.csr_array(
            (weights[vertices, slots], (vertices, used)), (vertex_count, joint_count)
        )
