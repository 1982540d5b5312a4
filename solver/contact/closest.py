"""Closest points of a vertex and a triangle, and of two edges, at rest and along a straight motion.

A pair of elements is four points: a vertex and then a triangle's corners, or else the ends of two edges. The
sum of the points with the pair's weights is the shortest vector from the second element to the first.

`ZERO * x` is a zero in the type of x, so that every branch gives a variable the same type.
"""

import math
from typing import NamedTuple, TypeAlias

from ...runtime.compiling import inline
from ...runtime.intrinsics import unrolled
from ...runtime.kinds import DeviceArray, Real
from ..elements.nearest import clamp_to_unit, project_on_segment, vertex_triangle_weights
from ..particles.rows import vector_at
from ..vectors import ONE, ZERO, Vector, add_scaled, cross, dot, quotient, scale, subtract

PointIds: TypeAlias = tuple[int, int, int, int]
FourPoints: TypeAlias = tuple[Vector, Vector, Vector, Vector]
Weights: TypeAlias = tuple[Real, Real, Real, Real]

# The verdicts of `trace`.
FAR = 0  # The pair stays out of reach.
NEAR = 1  # It comes within reach, but keeps most of its clearance.
HIT = 2  # It loses a quarter of its clearance, or nothing could be proved.

# Each advancement aims at a distance somewhat below the one that changes the verdict, so that it gets past
# that one in few steps. The first is a share of the reach, and the others are shares of the clearance.
_FAR_TARGET = 0.9
_HIT_DISTANCE = 0.75
_NEAR_TARGET = 0.65
_MOST_ADVANCES = 64

# An edge lies in a plane if the product of its ends' heights is below this times its length squared.
_COPLANAR = 1e-20


class Closest(NamedTuple):
    """Where two elements are closest. The normal is a unit vector, or zero where they touch."""

    weights: Weights
    normal: Vector
    distance: Real


class Trace(NamedTuple):
    """What happens to a pair of elements along a straight motion.

    Attributes:
        verdict: FAR, NEAR or HIT.
        first_distance: The distance at the start.
        last_distance: The distance at the hit, or else the distance at the end or a lower bound on it.
        weights: Those of the closest points at the hit, or else at the last time that was looked at.
        normal: The normal at that time.
        turn_cosine: The cosine of the angle by which the normal has turned since the pair came within reach.
    """

    verdict: int
    first_distance: Real
    last_distance: Real
    weights: Weights
    normal: Vector
    turn_cosine: Real


@inline
def _edge_edge_weights(a: Vector, b: Vector, c: Vector, d: Vector) -> Weights:
    """Return the weights of the edges ab and cd, whose closest points are a + s ab and c + t cd."""
    ab = subtract(b, a)
    cd = subtract(d, c)
    ac = subtract(c, a)
    normal = cross(ab, cd)
    # Start from where the two lines are closest, and project on each edge in turn.
    s = clamp_to_unit(quotient(dot(cross(ac, cd), normal), dot(normal, normal)))
    t, _ = project_on_segment(subtract(scale(s, ab), ac), cd)
    s, _ = project_on_segment(add_scaled(ac, t, cd), ab)
    return ONE - s, s, t - ONE, -t


@inline
def weighted_sum(weights: Weights, points: FourPoints) -> Vector:
    """Return the points' weighted sum. The weights add up to zero, so differences give it more exactly."""
    total = scale(weights[1], subtract(points[1], points[0]))
    total = add_scaled(total, weights[2], subtract(points[2], points[0]))
    return add_scaled(total, weights[3], subtract(points[3], points[0]))


@inline
def closest(points: FourPoints, are_edges: bool) -> Closest:
    """Return where two elements are closest."""
    a, b, c, d = points
    weights = _edge_edge_weights(a, b, c, d) if are_edges else vertex_triangle_weights(a, b, c, d)
    between = weighted_sum(weights, points)
    distance = math.sqrt(dot(between, between))
    return Closest(weights, scale(quotient(ONE, distance), between), distance)


@inline
def _kth_point(k: int, rows: DeviceArray, ids: PointIds) -> Vector:
    return vector_at(rows, ids[k])


@inline
def points_of(rows: DeviceArray, ids: PointIds) -> FourPoints:
    """Return four points from an array with a row of four for each."""
    return unrolled(4, _kth_point, (rows, ids))


@inline
def gap_along(normal: Vector, points: FourPoints, are_edges: bool) -> Real:
    """Return how far the first element lies beyond the second along `normal`.

    That is a lower bound on their distance. Over a straight motion, it is least at the start or the end.
    """
    # These are the other three points' heights above the first.
    second = dot(normal, subtract(points[1], points[0]))
    third = dot(normal, subtract(points[2], points[0]))
    fourth = dot(normal, subtract(points[3], points[0]))
    highest = max(third, fourth)
    return min(second, ZERO) - highest if are_edges else -max(second, highest)


@inline
def _gap_on_axis(axis: int, points: FourPoints, are_edges: bool) -> Real:
    """Return the gap between the two elements' intervals on an axis, which is negative if they overlap."""
    a, b, c, d = points[0][axis], points[1][axis], points[2][axis], points[3][axis]
    # The point b is the first element's if that is an edge. The element that lacks it repeats a point.
    of_first = b if are_edges else a
    of_second = c if are_edges else b
    first_above = min(a, of_first) - max(of_second, max(c, d))
    second_above = min(of_second, min(c, d)) - max(a, of_first)
    return max(first_above, second_above)


@inline
def box_gap(points: FourPoints, are_edges: bool) -> Real:
    """Return the widest gap between the two elements' boxes, as a quick lower bound on their distance."""
    x, y, z = unrolled(3, _gap_on_axis, (points, are_edges))
    return max(x, max(y, z))


@inline
def _kth_point_at(k: int, time: float, start: FourPoints, end: FourPoints) -> Vector:
    return add_scaled(start[k], time, subtract(end[k], start[k]))


@inline
def trace(start: FourPoints, end: FourPoints, are_edges: bool, reach: float, clearance: float) -> Trace:
    """Follow a pair from `start`, at time 0, to `end`, at time 1, by conservative advancement (Mirtich 1996).

    Each advancement takes the plane between the closest points, and goes on for as long as that parts the two
    by a target distance. A pair that starts nearer than `clearance` has its first distance as its clearance.
    """
    time = 0.0
    verdict = FAR
    first_distance = 0.0
    entry_normal = (0.0, 0.0, 0.0)
    advances = 0
    while True:
        points = unrolled(4, _kth_point_at, (time, start, end))
        weights, normal, distance = closest(points, are_edges)
        if advances == 0:
            first_distance = distance
        advances += 1
        if verdict == FAR and distance < reach:
            verdict = NEAR
            entry_normal = normal
        own_clearance = min(first_distance, clearance)
        target = _FAR_TARGET * reach if verdict == FAR else _NEAR_TARGET * own_clearance
        if time == 1 and distance > target:
            break

        gap_now = gap_along(normal, points, are_edges)
        gap_at_end = gap_along(normal, end, are_edges)
        if distance <= _HIT_DISTANCE * own_clearance or not gap_now > target or advances == _MOST_ADVANCES:
            verdict = HIT
            break
        # A near pair that ends within its clearance will be pushed, so it needs the normal at the very end.
        # For any other, this plane will do if it holds all the way.
        if gap_at_end >= (target if verdict == FAR else max(clearance, target)):
            distance = gap_at_end
            break
        if gap_at_end >= target:
            time = 1.0
        else:
            time += (1 - time) * (gap_now - target) / (gap_now - gap_at_end)
    return Trace(verdict, first_distance, distance, weights, normal, dot(entry_normal, normal))


@inline
def pierces(p: Vector, q: Vector, a: Vector, b: Vector, c: Vector) -> bool:
    """Return whether the edge pq passes through the triangle abc. One that lies or ends on it does not."""
    ab = subtract(b, a)
    ac = subtract(c, a)
    ap = subtract(p, a)
    pq = subtract(q, p)
    normal = cross(ab, ac)
    normal_square = dot(normal, normal)
    height = dot(normal, ap)
    rise = dot(normal, pq)
    has_an_end_on_each_side = height * (height + rise) < -_COPLANAR * normal_square * dot(pq, pq)
    if not has_an_end_on_each_side:
        return False
    in_plane = add_scaled(ap, -height / rise, pq)
    # These are its barycentric coordinates, times `normal_square`.
    u = dot(cross(in_plane, ac), normal)
    v = dot(cross(ab, in_plane), normal)
    return u >= 0 and v >= 0 and u + v <= normal_square
