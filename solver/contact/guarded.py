"""Sets up contact for the surfaces that never cross: the model with itself, and with mesh colliders."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.kinds import DeviceArray
from ..model.model import Model
from ..model.seams import distances_from_seams
from ..particles.particles import Particles
from .colliders import PlacedCollider
from .detector import Detector
from .meshes import posed_mesh
from .narrow import MOTION_SIZE, Rules
from .records import NO_COLLIDER
from .surfaces import LONGEST_EDGE, Surfaces, surfaces_of
from .zones import Zones, new_zones

# Elements are a contact within so many thicknesses, or so many edge lengths if that is more.
_REACH_IN_THICKNESSES = 1.3
_REACH_IN_EDGES = 0.06
# Points may stray from their listed paths by this share of the reach. Two of them still close less than all.
_ALLOWANCE_SHARE = 0.35
# The least thickness, as a share of the largest coordinate. float32 still shows a tenth of it.
_THINNEST = 1e-5


class SelfCollision(NamedTuple):
    """How the model meets itself. With a thickness of 0, it doesn't."""

    thickness: float
    friction: float


class GuardedSurfaces(NamedTuple):
    """The arrays for finding these surfaces' contacts, and for guarding them.

    Attributes:
        motions: Each patch's motion, as the narrow phase measures it.
        allowance: How far a point may stray from the path along which contacts were listed.
    """

    detector: Detector
    rules: Rules
    motions: DeviceArray
    zones: Zones
    allowance: float


def _typical_edge_length(surfaces: Surfaces) -> float:
    """Return the model's median edge length, or the colliders' if the model is only loose particles."""
    if surfaces.edge_length:
        return surfaces.edge_length
    longest_edges = surfaces.rest[:, LONGEST_EDGE]
    return float(np.median(longest_edges[longest_edges > 0]))


def guarded_surfaces(
    model: Model,
    particles: Particles,
    self_collision: SelfCollision,
    meshes: Sequence[PlacedCollider],
    *,
    parting: DeviceArray,
    model_mass: float,
    model_size: float,
) -> GuardedSurfaces:
    """Work out each body's thickness and reach, and make the arrays. The keywords are as in `Contacts`."""
    device = particles.device
    meets_itself = bool(self_collision.thickness)
    surfaces = surfaces_of(model, particles.rank, [posed_mesh(placed) for placed in meshes])
    if meets_itself and not surfaces.edge_length:
        raise ValueError("self_collision needs triangles, cells or springs with some size")
    edge_length = _typical_edge_length(surfaces)
    largest_coordinate = float(np.abs(surfaces.rest[: particles.count, :3] - to_host(particles.origin)).max())
    least_clearance = _THINNEST * max(largest_coordinate, edge_length)

    # These have an entry for each body, of which the model is the first.
    thickness = np.array(
        [self_collision.thickness, *(placed.definition.thickness for placed in meshes)], float
    )
    thickness = np.maximum(thickness, least_clearance)
    friction = np.array([self_collision.friction, *(placed.definition.friction for placed in meshes)], float)
    reach = np.maximum(_REACH_IN_THICKNESSES * thickness, _REACH_IN_EDGES * edge_length)
    if not meets_itself:
        reach[0] = 0
    allowance = _ALLOWANCE_SHARE * float(reach[reach > 0].min())
    # One patch of each pair is the model's, and gets half the model's reach. The other gets the rest.
    padding = np.maximum(reach - reach[0] / 2, 0) + allowance

    seam_clearances = np.full(len(surfaces.rest), np.inf)
    if meets_itself:
        seam_clearances[particles.rank] = (
            distances_from_seams(model.points, model.parts, 2 * thickness[0]) / 2
        )

    detector = Detector(surfaces, padding, edge_length, meets_itself, device)
    rules = Rules(
        thickness=to_device(thickness, device),
        reach=to_device(reach, device),
        friction=to_device(friction, device),
        collider=to_device(np.array([NO_COLLIDER, *(placed.number for placed in meshes)]), device),
        rest=to_device(surfaces.rest.ravel(), device),
        pieces=to_device(surfaces.pieces, device),
        seam_clearances=to_device(seam_clearances, device),
        partners=detector.tangles.partners,
        parting=parting,
        least_clearance=least_clearance,
        has_ropes=surfaces.has_ropes,
    )
    motions = to_device(np.zeros(MOTION_SIZE * detector.num_patches), device)
    zones = new_zones(len(surfaces.rest), model_mass, model_size, allowance, device)
    return GuardedSurfaces(detector, rules, motions, zones, allowance)
