"""Contacts of analytic colliders with the insides of faces and edges, which their corners would miss.

A triangle's deepest point is found by projected gradient descent (Macklin et al. 2020). It is kept half the
thickness away, so faces that the thickness already covers cost nothing.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import load_row
from ...runtime.kernels import Kernel
from ...runtime.kinds import Array, i64
from ..model.model import Model
from ..vectors import Vector, add, add_scaled, cross, dot, quotient, scale, subtract
from .broad import Paths
from .closest import closest, points_of
from .colliders import FRICTION, SLACK, THICKNESS, Tables
from .narrow import Outputs
from .poses import POSITION, carried, in_own_axes, in_world_axes
from .records import IDLE, ON_SHAPE, append
from .surfaces import edges_of, elements_of

_DESCENTS, _SHRINKS = 40, 0.8
_MOST_STRETCH = 3.0


class Faces(NamedTuple):
    """Triangles, with each edge as a flat one of its own. A group shares its first corner."""

    corners: Array
    starts: Array
    sizes: Array


def faces_for(model: Model, rank: np.ndarray, least_edges: list[float]) -> Iterator[Faces]:
    """For each length, those that can move and have a longer edge."""
    triangles, ropes, _ = elements_of(model)
    faces = np.vstack([triangles, edges_of(triangles, ropes, len(rank))[:, [0, 1, 1]]])
    faces = faces[model.inverse_masses[faces].any(axis=1)]
    points = model.points[faces := faces[np.argsort(rank[faces[:, 0]], kind="stable")]]
    sizes = np.linalg.norm(points - np.roll(points, 1, axis=1), axis=2).max(axis=1)
    for least in least_edges:
        corners = rank[faces[sizes > least]]
        starts = np.flatnonzero(np.diff(corners[:, 0], prepend=-1))
        yield Faces(
            corners, np.append(starts, len(corners)), np.maximum.reduceat(sizes[sizes > least], starts)
        )


@inline
def _blend(weights: Any, a: Vector, b: Vector, c: Vector) -> Vector:
    return add_scaled(add_scaled(scale(weights[0], a), weights[1], b), weights[2], c)


@functools.cache
def meeting(shape: Function) -> Kernel:
    @inline
    @named(f"meet_face{shape.__name__}_{source_hash(shape)}")
    def meet_face(
        ids: Any, tables: Tables, paths: Paths, collider: int, parting: Array, out: Outputs
    ) -> None:
        numbers, pose, (p, q, r, _) = tables.numbers, tables.pose, points_of(paths.end, ids)
        center, size = load_row(pose, POSITION)[:3], load_row(numbers, 0)
        a, b = in_own_axes(pose, subtract(p, center)), in_own_axes(pose, subtract(q, center))
        c, level = in_own_axes(pose, subtract(r, center)), numbers[THICKNESS] / 2 - numbers[SLACK]
        ab, ac = subtract(b, a), subtract(c, a)
        stride = math.sqrt(max(dot(ab, ab), dot(ac, ac))) / 2
        weights = best = 1 / 3, 1 / 3, 1 / 3
        least, slope, total = math.inf, (0.0, 0.0, 0.0), 0.0
        for _ in range(_DESCENTS):
            point = _blend(weights, a, b, c)
            distance, outward = shape(point, size)
            lowest = min(dot(outward, a), min(dot(outward, b), dot(outward, c)))
            if distance + lowest - dot(outward, point) >= level and not least < level:
                return  # A convex shape lies behind its tangent plane.
            if distance < least:
                least, best = distance, weights
            # At a box's edge the gradient jumps between two faces. Its mean is the normal that parts the two.
            slope, total = add(scale(_SHRINKS, slope), outward), _SHRINKS * total + 1
            found = closest((add_scaled(point, -stride, outward), a, b, c), False)[0]
            weights, stride = (-found[1], -found[2], -found[3]), _SHRINKS * stride
        is_edge, length = ids[1] == ids[2], math.sqrt(dot(slope, slope))
        # What is deepest at its rim is left to the edges or the corners there.
        if not least < level or (min(best[0], 1 - best[0]) if is_edge else min(best)) < 0.005:
            return
        if is_edge:
            slope = add_scaled(slope, -quotient(dot(slope, ab), dot(ab, ab)), ab)
        else:
            slope = scale(dot(slope, cross(ab, ac)), cross(ab, ac))
        normal = in_world_axes(pose, scale(quotient(1.0, math.sqrt(dot(slope, slope))), slope))
        end, (s, t, u, _) = _blend(best, p, q, r), points_of(paths.start, ids)
        drag = scale(-1.0, carried(pose, subtract(end, center)))
        motion = add(subtract(end, _blend(best, s, t, u)), drag)
        gap = (least - level) / max(length / total, 0.5) - dot(normal, motion)
        rows = (
            (*best, 0.0),
            (*normal, max(gap, -parting[0])),
            (*drag, 1.0 * numbers[FRICTION]),
            (level + 2 * numbers[SLACK]) / 3,
        )
        append(out.records, out.counts, (ids, ON_SHAPE, collider, IDLE), rows)

    @inline
    @named(f"meet_faces{shape.__name__}_{source_hash(shape)}")
    def meet_faces(
        group: int,
        faces: Faces,
        tables: Tables,
        paths: Paths,
        collider: int,
        parting: Array,
        out: Outputs,
    ) -> None:
        """The tangent plane at their first corner clears most."""
        corners, first, numbers, pose = faces.corners, faces.starts[group], tables.numbers, tables.pose
        point = load_row(paths.end, 4 * i64(corners[first, 0]))[:3]
        offset = in_own_axes(pose, subtract(point, load_row(pose, POSITION)[:3]))
        distance, outward = shape(offset, load_row(numbers, 0))
        room = distance - numbers[THICKNESS] / 2 + numbers[SLACK]
        if room > _MOST_STRETCH * faces.sizes[group]:
            return
        normal = in_world_axes(pose, outward)
        for i in range(first, faces.starts[group + 1]):
            ids = corners[i, 0], corners[i, 1], corners[i, 2], np.int32(out.particles)
            _, q, r, _ = points_of(paths.end, ids)
            if room + min(dot(normal, subtract(q, point)), dot(normal, subtract(r, point))) < 0:
                meet_face(ids, tables, paths, collider, parting, out)

    built_in = shape.__closure__ is None
    return Kernel(meet_faces, 30 if built_in else 100, cached=built_in)
