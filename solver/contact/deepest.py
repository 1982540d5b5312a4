"""The point at which a face presses on an analytic shape, in the shape's own axes.

That is its deepest point, which is found by projected gradient descent (Macklin et al. 2020). But a face may
go so far in one interval that the nearest way out is on the other side, so its path is traced too.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import load_row
from ...runtime.kinds import DeviceArray, Real
from ..vectors import Vector, add, add_scaled, cross, dot, quotient, scale, subtract
from .closest import closest
from .collider_arrays import SAFE_DEPTH, SIZE
from .distances import Size, box, is_built_in
from .skeletons import Corners, Skeleton, blend, corners_at, farthest_along, first_hit, lowest_along
from .tracing import is_same_face

_DESCENT_STEPS = 40
_STEP_DECAY = 0.8  # Each step of the descent is this share of the last, and so is the weight of its gradient.
_RIM = 0.005  # A point with a barycentric weight below this is on the rim of its face.
_EXACT_RIM = 1e-9  # The same for a point that is nearest to a skeleton, which is found exactly.
_LEAST_SLOPE = 0.5  # Where the gradients nearly cancel, a depth is still at most doubled.
# A face that keeps this share of the radius from a skeleton is still nearest to where it came in.
_SHALLOW_SHARE = 0.65
_MOST_ADVANCES = 16


class Press(NamedTuple):
    """A tangent plane of a shape, and the point of a face that it must stop.

    Attributes:
        is_inside: Whether that point is inside the face. If not, it is left to the edges or corners there.
        gap: How far the point ends beyond the plane and the clearance. It is infinite if there is no plane.
    """

    is_inside: bool
    gap: Real
    normal: Vector
    weights: Vector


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
            point = blend(weights, (a, b, c))
            distance, outward = signed_distance(point, size)
            # A convex shape lies behind its tangent plane, so the lowest corner bounds the distance.
            lowest_corner = lowest_along(outward, (a, b, c))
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


@inline
def _no_press() -> Press:
    return Press(False, math.inf, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))


@inline
def _least_weight(weights: Vector, is_edge: bool) -> Real:
    return min(weights[0], 1 - weights[0]) if is_edge else min(weights)


@inline
def _press_at(deepest: _Deepest, corners: Corners, is_edge: bool, clearance: Real) -> Press:
    """Return the plane under a face's deepest point."""
    a, b, c = corners
    distance, weights, gradient_sum, gradient_weight = deepest
    # The distance grows along the normal by the length of the mean gradient.
    slope = max(math.sqrt(dot(gradient_sum, gradient_sum)) / gradient_weight, _LEAST_SLOPE)
    is_inside = _least_weight(weights, is_edge) >= _RIM
    if is_inside:
        normal = _normal_of_face(gradient_sum, subtract(b, a), subtract(c, a), is_edge)
    else:
        normal = scale(quotient(1.0, math.sqrt(dot(gradient_sum, gradient_sum))), gradient_sum)
    return Press(is_inside, (distance - clearance) / slope, normal, weights)


def _convex_press_finder(shape: Function) -> Function:
    """Return `find_press` for a sphere, a capsule or a box."""
    deepest_point = _descent_for(shape)
    is_box = shape is box

    @inline
    @named(f"find_press_on_{shape.__name__}_{source_hash(shape)}")
    def find_press(
        starts: Corners,
        ends: Corners,
        is_edge: bool,
        parameters: DeviceArray,
        skeleton: Skeleton,
        clearance: Real,
        reach: Real,
    ) -> Press:
        """Take the plane by which the face came in if it ever gets deep, and else the one at its end."""
        size = load_row(parameters, SIZE)
        is_hit, (_, normal, weights) = first_hit(starts, ends, skeleton, _SHALLOW_SHARE)
        if is_hit:
            if is_box:
                level = abs(normal[0]) * size[0] + abs(normal[1]) * size[1] + abs(normal[2]) * size[2]
            else:
                level = dot(normal, farthest_along(normal, skeleton)) + size[3]
            gap = dot(normal, blend(weights, ends)) - level - clearance
            return Press(_least_weight(weights, is_edge) > _EXACT_RIM, gap, normal, weights)
        deepest = deepest_point(ends[0], ends[1], ends[2], size, reach)
        return _press_at(deepest, ends, is_edge, clearance) if deepest.distance < reach else _no_press()

    return find_press


def _level_set_press_finder(shape: Function) -> Function:
    """Return `find_press` for a user's function. It has no skeleton, and counts as convex near a face."""
    deepest_point = _descent_for(shape)

    @inline
    def find_entry(
        starts: Corners, ends: Corners, is_edge: bool, parameters: DeviceArray, clearance: Real
    ) -> Press:
        """Advance the face until it touches. Return no plane if it can't get deep before its end."""
        safe_depth = parameters[SAFE_DEPTH]
        moves = subtract(ends[0], starts[0]), subtract(ends[1], starts[1]), subtract(ends[2], starts[2])
        longest_square = max(dot(moves[0], moves[0]), max(dot(moves[1], moves[1]), dot(moves[2], moves[2])))
        time = 0.0
        for _ in range(_MOST_ADVANCES if longest_square > safe_depth * safe_depth else 0):
            corners = corners_at(time, starts, ends)
            deepest = deepest_point(corners[0], corners[1], corners[2], load_row(parameters, SIZE), math.inf)
            is_inside, gap, normal, weights = _press_at(deepest, corners, is_edge, clearance)
            distance = deepest.distance - clearance
            closing_speed = -lowest_along(normal, moves)
            if not (1 - time) * closing_speed > max(distance, 0.0) + safe_depth:
                break
            if distance < safe_depth:
                return Press(
                    is_inside, gap + (1 - time) * dot(normal, blend(weights, moves)), normal, weights
                )
            time += distance / closing_speed
        return _no_press()

    @inline
    def find_press(
        starts: Corners,
        ends: Corners,
        is_edge: bool,
        parameters: DeviceArray,
        skeleton: Skeleton,
        clearance: Real,
        reach: Real,
    ) -> Press:
        """Take the plane at the face's end, unless the face came in by another side."""
        entry = find_entry(starts, ends, is_edge, parameters, clearance)
        deepest = deepest_point(ends[0], ends[1], ends[2], load_row(parameters, SIZE), reach)
        if not deepest.distance < reach:
            return entry if entry.gap < 0 else _no_press()
        at_end = _press_at(deepest, ends, is_edge, clearance)
        return at_end if is_same_face(entry.normal, at_end.normal) else entry

    return find_press


def press_finder_for(shape: Function) -> Function:
    """Return `find_press(starts, ends, is_edge, parameters, skeleton, clearance, reach)` for one shape.

    It gives the `Press` of a face that is to be kept `clearance` away, if that comes within `reach`.
    """
    return _convex_press_finder(shape) if is_built_in(shape) else _level_set_press_finder(shape)
