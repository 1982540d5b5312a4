"""Contacts of analytic colliders with the insides of faces and edges, which their corners would miss.

They are kept half the thickness away, so faces that the thickness already covers cost nothing.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import load_row
from ...runtime.kernels import Kernel
from ...runtime.kinds import Device, DeviceArray
from ..linear.matrix import moved
from ..model.model import Model
from ..particles.rows import vector_at
from ..vectors import add, dot, scale, subtract
from .closest import PointIds, points_of
from .collider_arrays import FRICTION, SAFE_DEPTH, SINK_DEPTH, SIZE, THICKNESS
from .colliders import PlacedCollider
from .counts import EXTENDING, SUBSTEPS_AHEAD, interval_length
from .deepest import press_finder_for
from .distances import is_built_in
from .paths import Paths
from .records import IDLE, ON_SHAPE, Contact, ContactOutput, append_contact
from .shapes import Plane
from .skeletons import blend
from .spans import (
    END,
    START,
    carried_move,
    collider_of,
    corners_seen_from,
    frame_of,
    in_world,
    seen_from,
    skeleton_of,
)
from .surfaces import edges_of, elements_of

_MOST_STRETCH = 3.0  # No edge is taken to be longer than this many times its rest length.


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


def faces_for(
    model: Model, rank: np.ndarray, analytic: Sequence[PlacedCollider], device: Device
) -> list[ColliderFaces]:
    """Return the faces that can move and are large enough to sink in, for each collider that has any.

    The colliders of users' functions come last.
    """
    # A face is deepest in a plane at one of its corners.
    solids = [placed for placed in analytic if not isinstance(placed.collider, Plane)]
    solids.sort(key=lambda placed: not is_built_in(placed.signed_distance))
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


class Shape(NamedTuple):
    """A collider, as the kernel that lists its contacts with faces sees it. Its span is number `span`."""

    parameters: DeviceArray
    spans: DeviceArray
    span: int


def _face_test_for(signed_distance: Function) -> Function:
    """Return the test of one face against the colliders of one shape."""
    find_press = press_finder_for(signed_distance)

    @inline
    @named(f"test_face_on_{signed_distance.__name__}_{source_hash(signed_distance)}")
    def test_face(
        ids: PointIds, shape: Shape, paths: Paths, parting: DeviceArray, output: ContactOutput
    ) -> None:
        """List a contact if the inside of the face would go too deep into the collider."""
        parameters = shape.parameters
        counts = output.counts
        start_frame = frame_of(shape.spans, shape.span, START)
        end_frame = frame_of(shape.spans, shape.span, END)
        clearance = parameters[THICKNESS] / 2 - parameters[SINK_DEPTH]
        # A face that rests is bound for no deeper than it is, and would sink until the next listing.
        reach = clearance + counts[SUBSTEPS_AHEAD] * parting[0]
        is_inside, gap, own_normal, weights = find_press(
            corners_seen_from(start_frame, paths.start, ids),
            corners_seen_from(end_frame, paths.end, ids),
            ids[1] == ids[2],
            parameters,
            skeleton_of(shape.spans, shape.span),
            clearance,
            reach,
        )
        if not is_inside:
            return

        normal = in_world(end_frame, own_normal)
        start = blend(weights, points_of(paths.start, ids)[:3])
        end = blend(weights, points_of(paths.end, ids)[:3])
        drag = scale(-1.0, carried_move(start, start_frame, end_frame))
        gap_at_start = gap - dot(normal, add(subtract(end, start), drag))
        contact = Contact(
            points=ids,
            kind=ON_SHAPE,
            collider=collider_of(shape.spans, shape.span),
            status=IDLE,
            weights=(weights[0], weights[1], weights[2], 0.0),
            normal=normal,
            gap=max(gap_at_start, -interval_length(counts) * parting[0]),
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
        group: int, faces: Faces, shape: Shape, paths: Paths, parting: DeviceArray, output: ContactOutput
    ) -> None:
        """Test the faces that the collider's tangent plane under their shared corner doesn't clear."""
        parameters = shape.parameters
        corners = faces.corners
        start_frame = frame_of(shape.spans, shape.span, START)
        end_frame = frame_of(shape.spans, shape.span, END)
        first_face = faces.group_starts[group]
        shared_start = vector_at(paths.start, corners[first_face, 0])
        shared_end = vector_at(paths.end, corners[first_face, 0])
        own_end = seen_from(end_frame, shared_end)
        distance, outward = signed_distance(own_end, load_row(parameters, SIZE))
        end_gap = distance - parameters[THICKNESS] / 2 + parameters[SINK_DEPTH]
        # A face that ends above the plane may have passed through the collider, if it started well below.
        own_move = subtract(own_end, seen_from(start_frame, shared_start))
        start_gap = end_gap - dot(outward, own_move) + parameters[SAFE_DEPTH]
        if min(start_gap, end_gap) > _MOST_STRETCH * faces.longest_edges[group]:
            return

        start_normal = in_world(start_frame, outward)
        end_normal = in_world(end_frame, outward)
        spare = np.int32(output.num_particles)
        for face in range(first_face, faces.group_starts[group + 1]):
            ids = corners[face, 0], corners[face, 1], corners[face, 2], spare
            is_suspect = paths.is_suspect[ids[0]] | paths.is_suspect[ids[1]] | paths.is_suspect[ids[2]]
            if output.counts[EXTENDING] and not is_suspect:
                continue
            least_gap = min(start_gap, end_gap)
            for k in range(1, 3):
                start_height = dot(start_normal, subtract(vector_at(paths.start, ids[k]), shared_start))
                end_height = dot(end_normal, subtract(vector_at(paths.end, ids[k]), shared_end))
                least_gap = min(least_gap, min(start_gap + start_height, end_gap + end_height))
            if least_gap < 0:
                test_face(ids, shape, paths, parting, output)

    is_ours = is_built_in(signed_distance)
    return Kernel(test_group, cost=30 if is_ours else 100, cached=is_ours)
