"""The analytic colliders' signed distance functions, in compiled code.

Each takes a point in the collider's own axes and the four numbers of its size, and returns the signed
distance and the outward normal there.
"""

import functools
import inspect
import math
from typing import TypeAlias

import numpy as np

from ...runtime.compiling import Function, inline
from ...runtime.intrinsics import like
from ...runtime.kinds import Real
from ..vectors import ONE, TINY, ZERO, Vector, add_scaled, dot, quotient, scale

Size: TypeAlias = tuple[Real, Real, Real, Real]

FAR_AWAY = np.float32(1e15)
"""A length beyond any scene, whose square still fits a float32."""


def is_built_in(signed_distance: Function) -> bool:
    """Return whether a function is one of ours, so that kernels that call it may be cached on disk."""
    return signed_distance.__closure__ is None


@inline
def plane(point: Vector, size: Size) -> tuple[Real, Vector]:
    """Measure from a plane through the origin. `size` starts with its unit normal."""
    normal = size[:3]
    return dot(point, normal), normal


@inline
def capsule(point: Vector, size: Size) -> tuple[Real, Vector]:
    """Measure from a capsule or a sphere. `size` is the vector from its middle to an end, and its radius."""
    half_axis = size[:3]
    radius = size[3]
    along = min(max(quotient(dot(point, half_axis), dot(half_axis, half_axis)), -ONE), ONE)
    from_axis = add_scaled(point, -along, half_axis)
    length = math.sqrt(dot(from_axis, from_axis))
    x, y, z = scale(quotient(ONE, length), from_axis)
    return length - radius, (x, y if length > TINY else ONE, z)  # A point on the axis leaves along y.


@inline
def box(point: Vector, size: Size) -> tuple[Real, Vector]:
    """Measure from a box around the origin. `size` starts with half its sides."""
    # Mirror the point into the first octant, and take how far it is beyond each face.
    x, y, z = abs(point[0]) - size[0], abs(point[1]) - size[1], abs(point[2]) - size[2]
    from_box = max(x, ZERO), max(y, ZERO), max(z, ZERO)
    distance = math.sqrt(dot(from_box, from_box))
    if distance > TINY:
        normal = scale(ONE / distance, from_box)
    else:  # It is inside, and leaves by the nearest face.
        distance = max(x, max(y, z))
        by_x = x == distance
        by_y = y == distance and not by_x
        normal = like(x, by_x), like(x, by_y), like(x, not (by_x or by_y))
    unmirrored = (
        math.copysign(normal[0], point[0]),
        math.copysign(normal[1], point[1]),
        math.copysign(normal[2], point[2]),
    )
    return distance, unmirrored


@functools.cache
def from_level_set(function: Function) -> Function:
    """Return the signed distance function for a user's `function(x, y, z)`, which is negative inside."""

    @inline
    def level_set(point: Vector, size: Size) -> tuple[Real, Vector]:
        """Measure by central differences. `size` starts with their step."""
        x, y, z = point
        step = size[0]
        differences = (
            like(x, function(x + step, y, z) - function(x - step, y, z)),
            like(x, function(x, y + step, z) - function(x, y - step, z)),
            like(x, function(x, y, z + step) - function(x, y, z - step)),
        )
        inverse_length = quotient(ONE, math.sqrt(dot(differences, differences)))
        if inverse_length == ZERO:  # A truncated field is flat away from its surface, and pushes no way.
            return like(x, FAR_AWAY), differences
        # Dividing by the slope makes any function that vanishes on the surface a distance near it.
        distance = like(x, function(x, y, z)) * (step + step) * inverse_length
        return distance, scale(inverse_length, differences)

    return level_set


@functools.cache
def level_of(signed_distance: Function) -> Function:
    """Return the user's function that `from_level_set` was given, as a function of a point."""
    function = inspect.getclosurevars(signed_distance).nonlocals["function"]

    @inline
    def level_at(point: Vector) -> Real:
        x, y, z = point
        return like(x, function(x, y, z))

    return level_at
