"""Contacts of analytic colliders with the insides of faces and edges, which their corners would miss.

A triangle's deepest point is found by projected gradient descent (Macklin et al. 2020). It is kept half the
thickness away, so faces that the thickness already covers cost nothing.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import load_row
from ...runtime.kernels import Kernel
from ...runtime.kinds import Device, DeviceArray, Real
from ..linear.matrix import moved
from ..model.model import Model
from ..particles.rows import vector_at
from ..vectors import Vector, add, add_scaled, cross, dot, quotient, scale, subtract
from .closest import PointIds, closest, points_of
from .collider_arrays import FRICTION, SINK_DEPTH, SIZE, THICKNESS, ColliderArrays
from .colliders import PlacedCollider
from .counts import EXTENDING, SUBSTEPS_AHEAD, interval_length
from .distances import Size, is_built_in
from .paths import Paths
from .poses import POSITION, collider_move_at, in_own_axes, in_world_axes
from .records import IDLE, ON_SHAPE, Contact, ContactOutput, append_contact
from .shapes import Plane
from .surfaces import edges_of, elements_of

_DESCENT_STEPS = 40
_STEP_DECAY = 0.8  # Each step of the descent is this share of the last, and so is the weight of its gradient.
_MOST_STRETCH = 3.0  # No edge is taken to be longer than this many times its rest length.
_RIM = 0.005  # A point with a barycentric weight below this is on the rim of its face.
_LEAST_SLOPE = 0.5  # Where the gradients nearly cancel, a depth is still at most doubled.


class Faces(NamedTuple):
    """The triangles that may sink into a collider. An edge is a triangle whose last two corners are one.

    Attributes:
        corners: A row of three particles for each face. A run with the same first corner is a group.
        group_starts: Each group's first face, and then the number of faces.
        longest_edges: The longest edge of each group, at rest.
    """

    corners: DeviceArray
    group_starts: DeviceArray
    longest_edges: DeviceArray


class ColliderFaces(NamedTuple):
    """An analytic collider, and the faces that are tested against it."""

    placed: PlacedCollider
    faces: Faces


class _Deepest(NamedTuple):
    """The deepest point that a descent has found on a face, in the collider's own axes.

    Attributes:
        weights: The point's barycentric coordinates.
        gradient_sum: A sum of the gradients on the way, in which the last weigh most. At a box's edge the
            gradient jumps between two faces, and their mean is the normal that parts it from the model's.
        gradient_weight: The sum of those gradients' weights.
    """

    distance: Real
    weights: Vector
    gradient_sum: Vector
    gradient_weight: Real


def faces_for(
    model: Model, rank: np.ndarray, analytic: Sequence[PlacedCollider], device: Device
) -> list[ColliderFaces]:
    """Return the faces that can move and are large enough to sink in, for each collider that has any."""
    # A face is deepest in a plane at one of its corners.
    solids = [placed for placed in analytic if not isinstance(placed.collider, Plane)]
    if not solids:
        return []
    triangles, ropes, _ = elements_of(model)
    edges = edges_of(triangles, ropes, len(rank))
    faces = np.vstack([triangles, edges[:, [0, 1, 1]]])
    faces = faces[model.inverse_masses[faces].any(axis=1)]
    faces = faces[np.argsort(rank[faces[:, 0]], kind="stable")]
    points = model.points[faces]
    longest_edges = np.linalg.norm(points - np.roll(points, 1, axis=1), axis=2).max(axis=1)

    found = []
    for placed in solids:
        may_sink = longest_edges > placed.definition.geometry.shortest_sinking_edge
        if may_sink.any():
            corners = rank[faces[may_sink]]
            starts = np.flatnonzero(np.diff(corners[:, 0], prepend=-1))
            longest_of_groups = np.maximum.reduceat(longest_edges[may_sink], starts)
            on_host = Faces(corners, np.append(starts, len(corners)), longest_of_groups)
            found.append(ColliderFaces(placed, moved(on_host, device)))
    return found


@inline
def _end_as_seen(point: int, pose: DeviceArray, paths: Paths, counts: DeviceArray) -> Vector:
    """Return the vector to the end of a point's path, from the collider as it will have moved by then."""
    offset = subtract(vector_at(paths.end, point), load_row(pose, POSITION)[:3])
    return add_scaled(offset, -counts[SUBSTEPS_AHEAD], collider_move_at(pose, offset))


@inline
def _blend(weights: Vector, a: Vector, b: Vector, c: Vector) -> Vector:
    return add_scaled(add_scaled(scale(weights[0], a), weights[1], b), weights[2], c)


def _descent_for(signed_distance: Function) -> Callable[..., _Deepest]:
    """Return the search for a face's deepest point in the colliders of one shape."""

    @inline
    @named(f"deepest_in_{signed_distance.__name__}_{source_hash(signed_distance)}")
    def deepest_point(a: Vector, b: Vector, c: Vector, size: Size, clearance: Real) -> _Deepest:
        """Search the triangle abc. Give up as soon as it is sure to be at least `clearance` away."""
        ab = subtract(b, a)
        ac = subtract(c, a)
        step = math.sqrt(max(dot(ab, ab), dot(ac, ac))) / 2
        weights = (1 / 3, 1 / 3, 1 / 3)
        best_weights = weights
        least_distance = math.inf
        gradient_sum = (0.0, 0.0, 0.0)
        gradient_weight = 0.0
        for _ in range(_DESCENT_STEPS):
            point = _blend(weights, a, b, c)
            distance, outward = signed_distance(point, size)
            # A convex shape lies behind its tangent plane, so the lowest corner bounds the distance.
            lowest_corner = min(dot(outward, a), min(dot(outward, b), dot(outward, c)))
            if distance + lowest_corner - dot(outward, point) >= clearance and not least_distance < clearance:
                break
            if distance < least_distance:
                least_distance = distance
                best_weights = weights
            gradient_sum = add(scale(_STEP_DECAY, gradient_sum), outward)
            gradient_weight = _STEP_DECAY * gradient_weight + 1
            projected = closest((add_scaled(point, -step, outward), a, b, c), False).weights
            weights = -projected[1], -projected[2], -projected[3]
            step *= _STEP_DECAY
        return _Deepest(least_distance, best_weights, gradient_sum, gradient_weight)

    return deepest_point


@inline
def _normal_of_face(gradient: Vector, ab: Vector, ac: Vector, is_edge: bool) -> Vector:
    """Return the unit vector nearest to `gradient` that is normal to the triangle, or to the edge ab."""
    if is_edge:
        across = add_scaled(gradient, -quotient(dot(gradient, ab), dot(ab, ab)), ab)
    else:
        across = scale(dot(gradient, cross(ab, ac)), cross(ab, ac))
    return scale(quotient(1.0, math.sqrt(dot(across, across))), across)


def _face_test_for(signed_distance: Function) -> Function:
    """Return the test of one face against the colliders of one shape."""
    deepest_point = _descent_for(signed_distance)

    @inline
    @named(f"test_face_on_{signed_distance.__name__}_{source_hash(signed_distance)}")
    def test_face(
        ids: PointIds,
        arrays: ColliderArrays,
        paths: Paths,
        collider: int,
        parting: DeviceArray,
        output: ContactOutput,
    ) -> None:
        """List a contact if the inside of the face would end too deep in the collider."""
        parameters = arrays.parameters
        pose = arrays.pose
        center = load_row(pose, POSITION)[:3]
        counts = output.counts
        ends = points_of(paths.end, ids)
        a = in_own_axes(pose, _end_as_seen(ids[0], pose, paths, counts))
        b = in_own_axes(pose, _end_as_seen(ids[1], pose, paths, counts))
        c = in_own_axes(pose, _end_as_seen(ids[2], pose, paths, counts))
        clearance = parameters[THICKNESS] / 2 - parameters[SINK_DEPTH]
        # A face that rests is bound for no deeper than it is, and would sink until the next listing.
        reach = clearance + counts[SUBSTEPS_AHEAD] * parting[0]
        distance, weights, gradient_sum, gradient_weight = deepest_point(
            a, b, c, load_row(parameters, SIZE), reach
        )
        # What is deepest at its rim is left to the edges or the corners there.
        is_edge = ids[1] == ids[2]
        least_weight = min(weights[0], 1 - weights[0]) if is_edge else min(weights)
        if not distance < reach or least_weight < _RIM:
            return

        normal = in_world_axes(pose, _normal_of_face(gradient_sum, subtract(b, a), subtract(c, a), is_edge))
        starts = points_of(paths.start, ids)
        start = _blend(weights, starts[0], starts[1], starts[2])
        end = _blend(weights, ends[0], ends[1], ends[2])
        substeps = interval_length(counts)
        drag = scale(-substeps, collider_move_at(pose, subtract(end, center)))
        # The distance grows along the normal by the length of the mean gradient.
        slope = max(math.sqrt(dot(gradient_sum, gradient_sum)) / gradient_weight, _LEAST_SLOPE)
        gap_at_start = (distance - clearance) / slope - dot(normal, add(subtract(end, start), drag))
        contact = Contact(
            points=ids,
            kind=ON_SHAPE,
            collider=collider,
            status=IDLE,
            weights=(weights[0], weights[1], weights[2], 0.0),
            normal=normal,
            gap=max(gap_at_start, -substeps * parting[0]),
            drag=drag,
            friction=parameters[FRICTION],
            # No guard keeps this. Implicit judges by it whether the contact is pressed deep.
            guarded_gap=(clearance + 2 * parameters[SINK_DEPTH]) / 3,
        )
        append_contact(output, contact)

    return test_face


@functools.cache
def face_contacts_kernel(signed_distance: Function) -> Kernel:
    """Return the kernel that lists the contacts of groups of faces with the colliders of one shape."""
    test_face = _face_test_for(signed_distance)

    @inline
    @named(f"test_faces_on_{signed_distance.__name__}_{source_hash(signed_distance)}")
    def test_group(
        group: int,
        faces: Faces,
        arrays: ColliderArrays,
        paths: Paths,
        collider: int,
        parting: DeviceArray,
        output: ContactOutput,
    ) -> None:
        """Test the faces that the collider's tangent plane under their shared corner doesn't clear."""
        parameters = arrays.parameters
        pose = arrays.pose
        if output.counts[EXTENDING]:  # The list still has these.
            return
        corners = faces.corners
        first_face = faces.group_starts[group]
        shared_corner = _end_as_seen(corners[first_face, 0], pose, paths, output.counts)
        distance, outward = signed_distance(in_own_axes(pose, shared_corner), load_row(parameters, SIZE))
        gap = distance - parameters[THICKNESS] / 2 + parameters[SINK_DEPTH]
        if gap > _MOST_STRETCH * faces.longest_edges[group]:
            return
        normal = in_world_axes(pose, outward)
        spare = np.int32(output.num_particles)
        for face in range(first_face, faces.group_starts[group + 1]):
            ids = corners[face, 0], corners[face, 1], corners[face, 2], spare
            second = _end_as_seen(ids[1], pose, paths, output.counts)
            third = _end_as_seen(ids[2], pose, paths, output.counts)
            second_height = dot(normal, subtract(second, shared_corner))
            third_height = dot(normal, subtract(third, shared_corner))
            if gap + min(second_height, third_height) < 0:
                test_face(ids, arrays, paths, collider, parting, output)

    is_ours = is_built_in(signed_distance)
    return Kernel(test_group, cost=30 if is_ours else 100, cached=is_ours)
