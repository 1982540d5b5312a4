"""Where a point's straight path first meets an analytic shape. All is in the shape's own axes.

The result is a tangent plane that the path's start is above. A point that is kept above that plane leaves the
shape the way it came in, however far beyond the shape its path would have ended.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from ...runtime.compiling import Function, inline, named, source_hash
from ...runtime.intrinsics import like
from ...runtime.kinds import Real
from ..vectors import ONE, TWO, ZERO, Vector, add_scaled, dot, quotient
from .distances import FAR_AWAY, Size, is_built_in, level_of

SAME_FACE = np.float32(0.7)
"""Two normals are those of one face of a collider if the cosine of their angle is at least this."""

# Newton's method has reached the surface when the cosine between two normals in a row is above this.
_SAME_NORMAL = np.float32(1 - 1e-6)
_MOST_NEWTON_STEPS = 16

# A march finds a level set to within this share of its resolution.
_FINEST_STEP = np.float32(0.25)
# A step is at least this share of the path, unless it would end inside. That bounds the work along a surface.
_LEAST_STEP = np.float32(1 / 1024)
_MOST_MARCHING_STEPS = 2048
# A function is taken for a true distance where its slope is this near to 1.
_SLOPE_TOLERANCE = np.float32(0.01)
# Anywhere else, it is trusted for at most this many times its resolution.
_DOUBTFUL_GAP = np.float32(10)


class Entry(NamedTuple):
    """The tangent plane where a path meets a shape, or else one that the path doesn't reach.

    Attributes:
        share: How much of the path can be gone without sinking in, or any deeper than at its start.
        gap: How far the path's end is above the plane. It is negative only if the path meets the shape.
        is_blocked: Whether the path goes on to sink deeper, by more than the tracer's tolerance.
    """

    share: Real
    gap: Real
    normal: Vector
    is_blocked: bool


@inline
def is_same_face(entry_normal: Vector, normal: Vector) -> bool:
    """Return whether two normals are those of one face. An entry with no normal agrees with any."""
    return dot(entry_normal, normal) >= SAME_FACE * dot(entry_normal, entry_normal)


@inline
def sure_gap(distance: Real, level: Real, size: Size, thickness: Real) -> Real:
    """Return how far a point can surely go before it meets a level set.

    The distance is the level over the slope, so it is far too large where the function flattens out.
    """
    if distance >= FAR_AWAY:
        return min(level, _DOUBTFUL_GAP * size[0])
    slope = quotient(abs(level), abs(distance))
    gap = (distance - thickness) * min(slope, ONE)
    return gap if abs(slope - ONE) < _SLOPE_TOLERANCE else min(gap, _DOUBTFUL_GAP * size[0])


def _convex_tracer(shape: Function) -> Function:
    """Return the tracer for a convex shape with a true distance function."""

    @inline
    @named(f"trace_{shape.__name__}_{source_hash(shape)}")
    def trace(start: Vector, motion: Vector, size: Size, thickness: Real, tolerance: Real) -> Entry:
        """Go from one tangent plane to the next. The shape is behind each, so no step can pass it."""
        share = like(thickness, 0)
        distance, normal = shape(start, size)
        gap = distance - thickness
        for _ in range(_MOST_NEWTON_STEPS):
            descent = -dot(normal, motion)
            if not ZERO < gap < (ONE - share) * descent:
                break
            share += gap / descent
            last_normal = normal
            distance, normal = shape(add_scaled(start, share, motion), size)
            gap = distance - thickness
            if dot(normal, last_normal) > _SAME_NORMAL:
                break
        rise = dot(normal, motion)
        end_gap = gap + (ONE - share) * rise
        return Entry(share, end_gap, normal, max(end_gap, rise) < -tolerance)

    return trace


def _level_set_tracer(shape: Function) -> Function:
    """Return the tracer for a user's function, which may have any shape and need not be a distance."""
    level_at = level_of(shape)

    @inline
    def probe(point: Vector, size: Size, thickness: Real) -> tuple[Real, Real, Vector]:
        """Return the gap at a point, the part of it that is sure, and the normal."""
        distance, normal = shape(point, size)
        level = level_at(point)
        is_flat_inside = distance >= FAR_AWAY and level < ZERO
        gap = (level if is_flat_inside else distance) - thickness
        return gap, sure_gap(distance, level, size, thickness), normal

    @inline
    def trace(start: Vector, motion: Vector, size: Size, thickness: Real, tolerance: Real) -> Entry:
        """March by sphere tracing, until a short step would sink deeper by more than `tolerance`."""
        per_meter = quotient(ONE, math.sqrt(dot(motion, motion)))
        finest = _FINEST_STEP * size[0] * per_meter
        share = like(thickness, 0)
        longest = like(thickness, 1)
        gap, sure, normal = probe(start, size, thickness)
        least_gap = min(gap, ZERO)
        clear_share = share
        is_blocked = False
        for _ in range(_MOST_MARCHING_STEPS if per_meter else 0):
            left = ONE - share
            if not left > max(sure * per_meter, finest):
                break
            step = min(max(sure * per_meter, max(finest, _LEAST_STEP)), min(longest, left))
            next_gap, next_sure, next_normal = probe(add_scaled(start, share + step, motion), size, thickness)
            if next_gap < least_gap - tolerance:
                is_blocked = step <= finest
                if is_blocked:
                    break
                longest = max(step / TWO, finest)
                continue
            share += step
            longest = min(TWO * longest, ONE)
            gap, sure, normal = next_gap, next_sure, next_normal
            if gap >= least_gap:
                least_gap = min(gap, ZERO)  # A buried point may be on its way out.
                clear_share = share
        return Entry(clear_share, gap + (ONE - share) * dot(normal, motion), normal, is_blocked)

    return trace


@functools.cache
def tracer_for(shape: Function) -> Function:
    """Return `trace(start, motion, size, thickness, tolerance)`, which gives a path's `Entry`."""
    return _convex_tracer(shape) if is_built_in(shape) else _level_set_tracer(shape)
