"""An analytic collider's poses at the two ends of an interval, which are its *span*.

Seen from the first pose, a point's path has a start in the collider's own axes, and from the second an end.
Faces are traced along the straight way between those, so the collider's motion needs no more thought.
"""

from typing import NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row, store_row
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray
from ..particles.rows import vector_at
from ..vectors import Vector, add, add_scaled, dot, subtract
from .closest import PointIds
from .collider_arrays import HALF_AXIS, HALF_SIDES, THICKNESS, ColliderArrays
from .counts import SUBSTEPS_AHEAD, SUBSTEPS_DONE
from .poses import axis_after, position_after
from .skeletons import Corners, Skeleton, blend

# A span is rows of four float64, at these offsets. Each pose is three axes and a position.
START = 0
END = 16
_HALF_AXIS = 32  # The skeleton's, and then its radius.
_HALF_SIDES = 36  # The skeleton's, and then the collider's place in the simulation's list.
SPAN_SIZE = 40


class Frame(NamedTuple):
    """One of a span's poses."""

    axes: Corners
    position: Vector


@kernel(cost=50)
def find_span(
    shape: int, spans: DeviceArray, arrays: ColliderArrays, number: int, counts: DeviceArray
) -> None:
    """Fill in one collider's span. The one item that it covers is that span."""
    span = SPAN_SIZE * shape
    for pose in (START, END):
        substeps = -counts[SUBSTEPS_DONE] if pose == START else counts[SUBSTEPS_AHEAD]
        for k in range(3):
            store_row(spans, span + pose + 4 * k, (*axis_after(k, substeps, arrays.pose), 0.0))
        store_row(spans, span + pose + 12, (*position_after(substeps, arrays.pose), 0.0))
    for k in range(4):
        spans[span + _HALF_AXIS + k] = arrays.parameters[HALF_AXIS + k]
        spans[span + _HALF_SIDES + k] = arrays.parameters[HALF_SIDES + k] if k < 3 else number
    spans[span + _HALF_AXIS + 3] += arrays.parameters[THICKNESS] / 2  # Faces are kept that far out.


@inline
def frame_of(spans: DeviceArray, shape: int, pose: int) -> Frame:
    """Return a span's pose at START or at END."""
    row = (SPAN_SIZE * shape + pose) // 4
    axes = vector_at(spans, row), vector_at(spans, row + 1), vector_at(spans, row + 2)
    return Frame(axes, vector_at(spans, row + 3))


@inline
def skeleton_of(spans: DeviceArray, shape: int) -> Skeleton:
    """Return the skeleton of a span's collider."""
    x, y, z, radius = load_row(spans, SPAN_SIZE * shape + _HALF_AXIS)
    return Skeleton((x, y, z), load_row(spans, SPAN_SIZE * shape + _HALF_SIDES)[:3], radius)


@inline
def collider_of(spans: DeviceArray, shape: int) -> int:
    """Return the place of a span's collider in the simulation's list."""
    return int(spans[SPAN_SIZE * shape + _HALF_SIDES + 3])


@inline
def seen_from(frame: Frame, point: Vector) -> Vector:
    """Return a point of the world in a collider's own axes."""
    offset = subtract(point, frame.position)
    return dot(frame.axes[0], offset), dot(frame.axes[1], offset), dot(frame.axes[2], offset)


@inline
def corners_seen_from(frame: Frame, rows: DeviceArray, ids: PointIds) -> Corners:
    """Return a face's corners in a collider's own axes."""
    return (
        seen_from(frame, vector_at(rows, ids[0])),
        seen_from(frame, vector_at(rows, ids[1])),
        seen_from(frame, vector_at(rows, ids[2])),
    )


@inline
def in_world(frame: Frame, direction: Vector) -> Vector:
    """Turn a direction from a collider's own axes into the world's."""
    return blend(direction, frame.axes)


@inline
def carried_move(point: Vector, start: Frame, end: Frame) -> Vector:
    """Return how far a collider would carry a point. That is exactly zero if it rests."""
    own = seen_from(start, point)
    turned = add_scaled(in_world(end, own), -1.0, in_world(start, own))
    return add(turned, subtract(end.position, start.position))
