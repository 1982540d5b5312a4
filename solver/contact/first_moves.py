"""Hands the surfaces that were placed crossed to `untangling`, and takes the particles' moves back."""

from typing import NamedTuple

import numpy as np

from ...arrays import to_host
from ...runtime.devices import assign
from ...runtime.kinds import DeviceArray
from ..model.model import Model
from ..particles.particles import Particles
from ..particles.rows import INVERSE_MASS
from .counts import TANGLED, TANGLES_TRAVEL, TOLERATED_CROSSINGS, as_flag
from .detector import Detector
from .guarded import GuardedSurfaces
from .meshes import MeshBody, posed_mesh
from .surfaces import VERTEX
from .untangling.scene import Scene, norms
from .untangling.stages import untangled


class Found(NamedTuple):
    """How many pairs of elements touch, how many edges cross, and whether any are on surfaces just placed."""

    touching: int
    crossings: int
    are_new: bool


def report(placed: Found, left: Found, moves: np.ndarray) -> str:
    """Return the warning that says what was found, how far vertices were moved, and what is left."""
    found = (
        f"as placed, {placed.touching:,} pairs of elements touch and {placed.crossings:,} edges pass through "
        "triangles"
    )
    fate = "they are left out of contact until they have parted"
    if not len(moves):
        return f"{found}; {fate}"
    moved = f"{found}; {len(moves):,} vertices were moved by up to {moves.max():.2g} m, which leaves"
    if not (left.touching or left.crossings):
        return f"{moved} none"
    return f"{moved} {left.touching:,} and {left.crossings:,}, and {fate}"


def tolerate(placed: Found, left: Found, detector: Detector, on_device: DeviceArray) -> None:
    """Write into the counts how many crossings the guard is to allow from now on, and whether they travel."""
    counts = to_host(on_device).copy()
    tolerated = left.crossings if placed.are_new else min(left.crossings, counts[TOLERATED_CROSSINGS])
    counts[TOLERATED_CROSSINGS] = tolerated
    counts[TANGLED] = as_flag((detector.partners() >= 0).any())
    counts[TANGLES_TRAVEL] = as_flag(0 < left.crossings <= tolerated)
    assign(on_device, counts)


def scene_of(
    model: Model, particles: Particles, bodies: list[MeshBody], guarded: GuardedSurfaces, points: np.ndarray
) -> Scene:
    """Return the guarded surfaces at `points`, on the host."""
    detector = guarded.detector
    rules = guarded.rules
    table, triangles, edges = (to_host(array).astype(np.int64) for array in detector.patches)
    sizes = [particles.count + 1, *(body.num_points for body in bodies)]
    body_of = np.repeat(np.arange(len(sizes)), sizes)
    is_free = np.zeros(len(points), bool)
    is_free[: particles.count] = to_host(particles.position_rows)[INVERSE_MASS::4][: particles.count] > 0

    wound = [posed_mesh(body.placed).triangles + body.first_point for body in bodies]
    wound_triangles = np.vstack([np.zeros((0, 3), np.int64), *wound])
    links = np.vstack([edges[body_of[edges[:, 0]] == 0], particles.rank[model.structure.links]])
    return Scene(
        placed=np.array(points, order="C"),
        rest=to_host(rules.rest).reshape(-1, 4)[:, :3].copy(),
        is_free=is_free,
        bodies=body_of,
        pieces=to_host(rules.pieces),
        vertices=table[:-1, VERTEX],
        edges=edges,
        triangles=triangles,
        links=links[links[:, 0] != links[:, 1]],
        wound_triangles=wound_triangles[(wound_triangles != wound_triangles[:, [1, 2, 0]]).all(axis=1)],
        thickness=to_host(rules.thickness),
        meets_itself=detector.meets_itself,
        touch_distance=rules.least_clearance,
        edge_length=detector.edge_length,
    )


def untangle(scene: Scene, particles: Particles) -> tuple[np.ndarray, np.ndarray]:
    """Move the particles, and leave their velocities. Return all the points, and the length of each move."""
    points = untangled(scene)
    distances = norms(points - scene.placed)
    moved = np.flatnonzero(distances)
    positions = to_host(particles.position_rows).reshape(-1, 4).copy()
    remainders = to_host(particles.remainder_rows).reshape(-1, 4).copy()
    positions[moved, :3] = points[moved]
    remainders[moved, :3] = points[moved] - positions[moved, :3]
    assign(particles.position_rows, positions.ravel())
    assign(particles.remainder_rows, remainders.ravel())
    return points, distances[moved]
