"""How near a moving face comes to the middle of a sphere, a capsule or a box. All is in the shape's own axes.

A shape's *skeleton* is what is left of it when it is shrunk by its *radius*: a sphere's center, a capsule's
axis, or the rectangle midway between a box's two largest sides. A face that keeps away from the skeleton has
not passed through the shape, and the way back out is the way from the skeleton to the face.
"""

import math
from typing import NamedTuple, TypeAlias

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import Vector, add, add_scaled, dot, quotient, scale, subtract
from .closest import closest

Corners: TypeAlias = tuple[Vector, Vector, Vector]
"""A triangle, or an edge whose second end is given twice."""

# These are shares of the radius.
_TOLERANCE = 1e-6
_LEAST_DISTANCE_WITH_A_SIDE = 0.27  # A face that starts nearer was placed there, and may leave by any way.
_HIT_MARGIN = 0.1  # A face has hit when it is this near to the distance that it must keep.

_MOST_SIMPLICES = 16
_MOST_ADVANCES = 64


class Skeleton(NamedTuple):
    """A segment or a box around the origin. The one that it is not has no size."""

    half_axis: Vector
    half_sides: Vector
    radius: Real


class Separation(NamedTuple):
    """A plane between a face and a skeleton.

    Attributes:
        distance: How far the face is beyond the skeleton along the normal. It is at most 0 if they meet.
        weights: The barycentric coordinates of the face's nearest point.
    """

    distance: Real
    normal: Vector
    weights: Vector


class _Difference(NamedTuple):
    """The vector from a point of the skeleton to the point of the face that has these weights."""

    vector: Vector
    weights: Vector


@inline
def blend(weights: Vector, corners: Corners) -> Vector:
    """Return the point with these barycentric coordinates."""
    a, b, c = corners
    return add_scaled(add_scaled(scale(weights[0], a), weights[1], b), weights[2], c)


@inline
def corners_at(time: Real, starts: Corners, ends: Corners) -> Corners:
    """Return the corners at a time from 0 to 1, on their straight paths."""
    return (
        add_scaled(starts[0], time, subtract(ends[0], starts[0])),
        add_scaled(starts[1], time, subtract(ends[1], starts[1])),
        add_scaled(starts[2], time, subtract(ends[2], starts[2])),
    )


@inline
def lowest_along(normal: Vector, corners: Corners) -> Real:
    """Return the height of the lowest corner."""
    return min(dot(normal, corners[0]), min(dot(normal, corners[1]), dot(normal, corners[2])))


@inline
def farthest_along(normal: Vector, skeleton: Skeleton) -> Vector:
    """Return a point of the skeleton that is as high as any."""
    x, y, z = skeleton.half_sides
    corner = math.copysign(x, normal[0]), math.copysign(y, normal[1]), math.copysign(z, normal[2])
    return add_scaled(corner, math.copysign(1.0, dot(normal, skeleton.half_axis)), skeleton.half_axis)


@inline
def from_skeleton(point: Vector, skeleton: Skeleton) -> Vector:
    """Return the shortest vector from the skeleton to a point."""
    axis = skeleton.half_axis
    x, y, z = skeleton.half_sides
    along = min(max(quotient(dot(point, axis), dot(axis, axis)), -1.0), 1.0)
    in_box = min(max(point[0], -x), x), min(max(point[1], -y), y), min(max(point[2], -z), z)
    return subtract(point, add(in_box, scale(along, axis)))


@inline
def _lowest_difference(normal: Vector, corners: Corners, skeleton: Skeleton) -> _Difference:
    """Return the vector from the skeleton's highest point to the face's lowest."""
    a, b, c = dot(normal, corners[0]), dot(normal, corners[1]), dot(normal, corners[2])
    weights = (1.0, 0.0, 0.0) if a <= min(b, c) else (0.0, 1.0, 0.0) if b <= c else (0.0, 0.0, 1.0)
    return _Difference(subtract(blend(weights, corners), farthest_along(normal, skeleton)), weights)


@inline
def _separation(corners: Corners, skeleton: Skeleton) -> Separation:
    """Find the plane that parts the two most widely, by the method of Gilbert, Johnson and Keerthi (1988).

    The shortest difference so far lies in a triangle of three others. Each turn adds the lowest difference
    along it as a fourth, and keeps the nearest of the three new triangles.
    """
    shortest = _Difference(from_skeleton(corners[0], skeleton), (1.0, 0.0, 0.0))
    first = second = third = shortest
    found = Separation(0.0, shortest.vector, shortest.weights)
    for _ in range(_MOST_SIMPLICES):
        length = math.sqrt(dot(shortest.vector, shortest.vector))
        normal = scale(quotient(1.0, length), shortest.vector)
        lowest = _lowest_difference(normal, corners, skeleton)
        found = Separation(dot(normal, lowest.vector), normal, shortest.weights)
        if length - found.distance <= _TOLERANCE * skeleton.radius:
            break
        least_length = length
        kept = first, second
        for _ in range(3):
            triangle = lowest.vector, first.vector, second.vector
            nearest = closest(((0.0, 0.0, 0.0), *triangle), False)
            if nearest.distance < least_length:
                least_length = nearest.distance
                shares = scale(-1.0, nearest.weights[1:])
                weights = blend(shares, (lowest.weights, first.weights, second.weights))
                shortest = _Difference(blend(shares, triangle), weights)
                kept = first, second
            first, second, third = second, third, first
        if least_length == length:
            break
        first, second, third = lowest, kept[0], kept[1]
    return found


@inline
def first_hit(
    starts: Corners, ends: Corners, skeleton: Skeleton, kept_share: float
) -> tuple[bool, Separation]:
    """Return whether a face fails to keep a share of the radius from the skeleton, and the plane as it does.

    This is conservative advancement: each plane serves until the face has come down to that distance from it.
    A face that starts nearer than that must come no nearer.
    """
    kept_distance = kept_share * skeleton.radius
    time = 0.0
    advances = 0
    while True:
        plane = _separation(corners_at(time, starts, ends), skeleton)
        if advances == 0 and not plane.distance >= _LEAST_DISTANCE_WITH_A_SIDE * skeleton.radius:
            return False, plane
        level = dot(plane.normal, farthest_along(plane.normal, skeleton))
        distance_at_end = lowest_along(plane.normal, ends) - level
        if distance_at_end >= (kept_distance if advances else min(kept_distance, plane.distance)):
            return False, plane
        advances += 1
        if not plane.distance > kept_distance + _HIT_MARGIN * skeleton.radius or advances == _MOST_ADVANCES:
            return True, plane
        time += (1 - time) * (plane.distance - kept_distance) / (plane.distance - distance_at_end)
