"""The straight path that each point takes in an interval, which is all that detection and the guard see.

An interval is one substep or several, as `intervals` chooses.

The points are the particles in the solver's order, then the spare particle, and then the mesh colliders'
vertices.
"""

from typing import NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import load_row, store_row, unrolled
from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray, i64
from ..particles.rows import vector_at
from ..vectors import ZERO, Vector, add, dot, subtract
from .closest import PointIds

MASS = 3
"""The column of `Paths.start` with the mass. That is infinite for a driven point, and 0 for the spare."""
IS_SUPPORTED = 3
"""The column of `Paths.end` that is 1 if an analytic collider pushes on the point."""
CARRIED = 2.0
"""That column has this instead if the point must move as an analytic collider does."""
BEHIND = 3.0
"""It has this for a mesh collider's vertex that a pinch has kept behind its pose."""


class Paths(NamedTuple):
    """Each array but the last has a row of four float64 for each point, which starts with x, y and z.

    Attributes:
        start: Where the point is at the interval's start, when nothing crosses.
        end: Where it is bound for.
        listed_end: Its end when contacts were last listed.
        last_move: The vector from its last start to this one.
        is_suspect: An int32 for each point, which is 1 if the guard wants its contacts listed again.
    """

    start: DeviceArray
    end: DeviceArray
    listed_end: DeviceArray
    last_move: DeviceArray
    is_suspect: DeviceArray


def as_listed(paths: Paths) -> Paths:
    """Return the paths that lead to the listed ends."""
    return paths._replace(end=paths.listed_end)


@inline
def move_of(paths: Paths, point: int) -> Vector:
    """Return the vector from a point's start to its end."""
    return subtract(vector_at(paths.end, point), vector_at(paths.start, point))


@inline
def _kth_mark(k: int, paths: Paths, ids: PointIds) -> float:
    return paths.end[4 * i64(ids[k]) + IS_SUPPORTED]


@inline
def is_any_behind(paths: Paths, ids: PointIds) -> bool:
    """Return whether one of four points is a collider's vertex that is behind its pose."""
    return max(unrolled(4, _kth_mark, (paths, ids))) == BEHIND


@inline
def exact_position(i: int, positions: DeviceArray, moves: DeviceArray) -> Vector:
    """Return a particle's position plus its move or its remainder, in float64."""
    in_float64 = add(vector_at(positions, i), (0.0, 0.0, 0.0))
    return add(in_float64, vector_at(moves, i))


@kernel(cost=2)
def gather_end(i: int, positions: DeviceArray, moves: DeviceArray, paths: Paths) -> None:
    """Let a particle's path end at its position plus its move."""
    store_row(paths.end, 4 * i, (*exact_position(i, positions, moves), 0.0))


@kernel(cost=1)
def note_listed_end(i: int, paths: Paths) -> None:
    """Remember the end for which contacts are listed. Where there is a broad phase, it does this."""
    store_row(paths.listed_end, 4 * i, load_row(paths.end, 4 * i))


@kernel(cost=1)
def mark_supported(i: int, corrections: DeviceArray, paths: Paths) -> None:
    """Mark a particle as supported if an analytic collider has corrected it."""
    correction = vector_at(corrections, i)
    if dot(correction, correction) > ZERO:
        paths.end[4 * i + IS_SUPPORTED] = 1.0


@kernel(cost=2)
def commit_end(i: int, paths: Paths) -> None:
    """Make a point's end the start of its next path."""
    start = load_row(paths.start, 4 * i)
    end = vector_at(paths.end, i)
    store_row(paths.last_move, 4 * i, (*subtract(end, start[:3]), 0.0))
    store_row(paths.start, 4 * i, (*end, start[MASS]))
