"""Colliders as triangles, to draw behind an animation."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..meshes.mesh import Mesh, checked_frames

# The solvers are slow to import, so the functions below do that only once there is a collider to draw.
if TYPE_CHECKING:
    from ..solver import Collider

_NUM_RINGS = 48  # The circles of latitude on a sphere or a capsule.


def _basis_along(axis: np.ndarray) -> np.ndarray:
    """Return three orthonormal rows, the first along `axis` if that has a length."""
    return np.linalg.svd(axis[None]).Vh


def _capsule_points(half_axis: np.ndarray, radius: float) -> np.ndarray:
    """Return points on a capsule: those of a sphere, with each half moved to its end of the axis."""
    polar, azimuth = np.meshgrid(np.linspace(0, np.pi, _NUM_RINGS), np.linspace(0, 2 * np.pi, 2 * _NUM_RINGS))
    coordinates = [np.cos(polar), np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth)]
    directions = np.stack(coordinates, axis=-1).reshape(-1, 3) @ _basis_along(half_axis)
    return radius * directions + np.sign(directions @ half_axis)[:, None] * half_axis


def _rectangle_under(offsets: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Return the corners of a rectangle, in a plane through the origin, that lies under all `offsets`."""
    tangents = _basis_along(normal)[1:]
    in_plane = offsets @ tangents.T
    margin = 0.15 * np.ptp(in_plane, axis=0).max()
    u_low, v_low = in_plane.min(axis=0) - margin
    u_high, v_high = in_plane.max(axis=0) + margin
    return np.array([[u_low, v_low], [u_low, v_high], [u_high, v_low], [u_high, v_high]]) @ tangents


def _triangulate(collider: "Collider", framed_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a collider's points in the world, and its triangles. A plane lies under `framed_points`."""
    from ..solver import Box, MeshCollider, Plane
    from ..solver.contact.shapes import geometry_of

    geometry = geometry_of(collider)
    # The vector is a plane's normal, a box's half size, or half of a capsule's axis. A sphere's is zero.
    vector = geometry.size[:3]
    radius = geometry.size[3]
    if isinstance(collider, Plane):
        points = _rectangle_under(framed_points - geometry.position, normal=vector)
        triangles = np.array([[0, 1, 2], [1, 3, 2]])
    elif isinstance(collider, MeshCollider):
        points = geometry.points
        triangles = geometry.triangles
    else:
        from scipy.spatial import ConvexHull

        if isinstance(collider, Box):
            points = np.array(list(itertools.product((-1, 1), repeat=3))) * vector
        else:
            points = _capsule_points(vector, radius)
        triangles = ConvexHull(points).simplices
    return points @ geometry.rotation.T + geometry.position, triangles


def _checked_poses(collider: object, poses: ArrayLike, num_frames: int) -> np.ndarray:
    """Return a MeshCollider's points as (frames, n, 3), with one frame or as many as the animation."""
    from ..solver import MeshCollider
    from ..solver.contact.shapes import geometry_of

    if not isinstance(collider, MeshCollider):
        raise TypeError(f"only a MeshCollider is drawn with frames, not a {type(collider).__name__}")
    checked = checked_frames(Mesh(geometry_of(collider).points), poses)
    if len(checked) not in (1, num_frames):
        raise ValueError(f"a collider has {len(checked):,} frames, and the mesh {num_frames:,}")
    return checked


class Scenery:
    """All of an animation's colliders, as one set of triangles. A SignedDistance is left out.

    Args:
        colliders: Shapes, or pairs of a MeshCollider and its points in each frame.
        mesh_points: The (n, 3) places that the animated mesh passes through.

    Attributes:
        triangles: Indices into what `points_in` returns.
        framed_points: What must be in view: `mesh_points`, and the first and last pose of every collider
            but a plane.
    """

    def __init__(self, colliders: Iterable[object], mesh_points: np.ndarray, num_frames: int) -> None:
        self.triangles = np.empty((0, 3), np.int32)
        self.framed_points = mesh_points
        # For each collider, its points in every frame, or in just one if it stands still.
        self._poses = [np.empty((1, 0, 3))]
        for entry in colliders:
            collider, poses = entry if isinstance(entry, tuple) else (entry, None)
            self._add(collider, None if poses is None else _checked_poses(collider, poses, num_frames))

    def _add(self, collider: object, poses: np.ndarray | None) -> None:
        """Append one collider. With no `poses`, it stays where it was made."""
        from ..solver import Collider, Plane, SignedDistance

        if not isinstance(collider, Collider):
            raise TypeError(f"colliders must be shapes such as Sphere, not a {type(collider).__name__}")
        if isinstance(collider, SignedDistance):
            return
        points, triangles = _triangulate(collider, self.framed_points)
        if poses is None:
            poses = points[None]
        first_index = sum(earlier.shape[1] for earlier in self._poses)
        self.triangles = np.vstack([self.triangles, first_index + triangles])
        self._poses.append(poses)
        if not isinstance(collider, Plane):
            self.framed_points = np.vstack([self.framed_points, poses[0], poses[-1]])

    def points_in(self, frame: int) -> np.ndarray:
        """Return the points of all the colliders in one frame."""
        return np.vstack([poses[frame % len(poses)] for poses in self._poses])
