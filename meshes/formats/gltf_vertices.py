"""Where a pose puts a glTF mesh's vertices: they are morphed, and then skinned or carried by their node."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse

from .gltf_asset import Asset, Json, extension
from .gltf_nodes import Nodes, Pose, rotation_matrices, trs_matrices


class InfluenceAccessors(NamedTuple):
    """The accessors JOINTS_n and WEIGHTS_n of one n, which give each vertex four joints and their weights."""

    joints: int
    weights: int


Influences = tuple[InfluenceAccessors, ...]


class MorphAccessor(NamedTuple):
    """A morph target that has not been read yet."""

    number: int  # The index of its weight among its node's.
    offsets: int  # The accessor of its offsets.


class MorphTarget(NamedTuple):
    """A morph target: the vertices that it moves, and how far at a weight of 1."""

    number: int  # The index of its weight among its node's.
    rows: np.ndarray | slice
    offsets: np.ndarray  # (rows, 3)


class Rigid(NamedTuple):
    """Vertices that move with their node. There is a copy for each of the (k, 4, 4) `instances`."""

    node: int
    instances: np.ndarray

    def placed(self, points: np.ndarray, world: np.ndarray) -> np.ndarray:
        """Return the points of each copy in turn, in the scene's space, given every node's world matrix."""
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
    weights: scipy.sparse.csr_array

    def placed(self, points: np.ndarray, world: np.ndarray) -> np.ndarray:
        """Return the skinned points in the scene's space, given every node's world matrix."""
        joint_matrices = (world[self.joints] @ self.inverse_bind)[:, :3]
        blended = (self.weights @ joint_matrices.reshape(-1, 12)).reshape(-1, 3, 4)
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


def influences_of(primitive: Json) -> Influences:
    """Return a primitive's accessors for skinning, of which there may be none."""
    attributes = primitive["attributes"]
    influences = []
    n = 0
    while f"JOINTS_{n}" in attributes or f"WEIGHTS_{n}" in attributes:
        influences.append(InfluenceAccessors(attributes[f"JOINTS_{n}"], attributes[f"WEIGHTS_{n}"]))
        n += 1
    return tuple(influences)


def instance_attributes(node: Json) -> dict[str, int]:
    """Return the accessors that a node's GPU instances have, of which there may be none."""
    return extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})


def instance_count(asset: Asset, node: Json) -> int:
    """Return how many copies of its mesh a node shows, which is 1 unless it has GPU instances."""
    return max(map(asset.count, instance_attributes(node).values()), default=1)


class VertexReader:
    """A reader of vertex sets. Whatever several of them share is read only once."""

    def __init__(self, asset: Asset, nodes: Nodes) -> None:
        self._asset = asset
        self._nodes = nodes
        self._offsets = functools.cache(asset.morph_offsets)
        self._rigid = functools.cache(self._read_rigid)
        self._skin = functools.cache(self._read_skin)
        self._weights = functools.cache(self._read_weights)

    def read(
        self, node: int, position: int, targets: tuple[MorphAccessor, ...], influences: Influences
    ) -> VertexSet:
        """Return the vertices of the accessor `position` as `node` shows them."""
        self._asset.require_data(position)
        points = self._asset.reals(position, "VEC3", "coordinate")
        morph_targets = []
        for target in targets:
            self._asset.require_count(target.offsets, len(points), "vertices")
            rows, offsets = self._offsets(target.offsets)
            morph_targets.append(MorphTarget(target.number, rows, offsets))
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
        """Return the placement of a node's vertices that have no skin, with any GPU instances."""
        attributes = instance_attributes(self._nodes.entries[node])
        if not attributes:
            return Rigid(node, instances=np.eye(4)[None])
        count = instance_count(self._asset, self._nodes.entries[node])
        # Even an attribute of the user's own sets the count, so the file must really hold it.
        for accessor in attributes.values():
            self._asset.require_count(accessor, count, "instances")
        first = next(iter(attributes.values()))
        self._asset.numbers(first, self._asset.entry("accessors", first)["type"])

        def read_vectors(name: str, default: tuple[int, ...]) -> np.ndarray:
            if name not in attributes:
                return np.tile(default, (count, 1))
            return self._asset.reals(attributes[name], f"VEC{len(default)}", f"instance {name.lower()}")

        translations = read_vectors("TRANSLATION", default=(0, 0, 0))
        rotations = rotation_matrices(read_vectors("ROTATION", default=(0, 0, 0, 1)))
        scales = read_vectors("SCALE", default=(1, 1, 1))
        return Rigid(node, trs_matrices(translations, rotations, scales))

    def _read_skin(self, skin: int) -> tuple[list[int], np.ndarray]:
        """Return the node of each of a skin's joints, and their (joints, 4, 4) inverse bind matrices."""
        joints = self._nodes.joints(skin)
        accessor = self._asset.entry("skins", skin).get("inverseBindMatrices")
        if accessor is None:
            return joints, np.tile(np.eye(4), (len(joints), 1, 1))
        column_major = self._asset.reals(accessor, "MAT4", "inverse bind matrix entry")
        if len(column_major) < len(joints):
            self._asset.source.fail(f"skins[{skin}] has fewer inverse bind matrices than joints")
        return joints, column_major[: len(joints)].reshape(-1, 4, 4).transpose(0, 2, 1)

    def _read_weights(
        self, influences: Influences, vertex_count: int, joint_count: int
    ) -> scipy.sparse.csr_array:
        """Return the sparse (vertices, joints) matrix of skinning weights, whose rows add up to 1."""
        asset = self._asset
        for pair in influences:
            for accessor in pair:
                asset.require_count(accessor, vertex_count, "vertices")
        joints = np.hstack([asset.numbers(pair.joints, "VEC4").integers("joint") for pair in influences])
        weights = np.hstack([asset.reals(pair.weights, "VEC4", "joint weight") for pair in influences])
        if (weights < 0).any():
            asset.source.fail("a vertex has a negative joint weight")
        # A vertex with no weight would fall to the origin, so it follows the first joint that it names.
        weights[~weights.any(axis=1), 0] = 1
        # An error in the sum would be multiplied by the distance from the origin.
        weights /= weights.sum(axis=1, keepdims=True)
        vertices, slots = np.nonzero(weights)
        used_joints = joints[vertices, slots]
        if ((used_joints < 0) | (used_joints >= joint_count)).any():
            asset.source.fail(f"a vertex names a joint that is not among the {joint_count:,} of its skin")
        return scipy.sparse.csr_array(
            (weights[vertices, slots], (vertices, used_joints)), shape=(vertex_count, joint_count)
        )
