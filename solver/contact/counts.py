"""The numbers that steer contact from the device, and sums that don't depend on the order of their terms.

Lists are filled in whatever order threads arrive. Results repeat all the same, because all that is summed
over a list is summed as integers.
"""

from typing import Any

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, atomic_max
from ...runtime.kinds import Array, i64
from ..vectors import Vector

ALL = 1 << 60
"""As a launch's limit, this lets it run. 0 does not."""

(
    ALWAYS,
    OPEN,  # This round of the substep runs.
    RELIST,  # The pairs of patches are being listed again.
    OUTDATED,  # They must be.
    HALF,  # Which half of their arrays is in use.
    PAIRS,
    CONTACTS,
    TOUCHED,  # There are contacts.
    POINTS,  # Those that may move: the particles, and the mesh colliders' unless all are still.
    PATCHES,  # Likewise.
    COMMITTED,  # The start has moved on since the last detection.
    UNSAFE,  # A pair would cross, or a point has left the path along which contacts were listed.
    MERGED,  # The last turn in which impact zones grew.
    HELD,
    LAGGING,  # A mesh collider is behind its pose.
    PINCHED,  # So far behind, or a pin is, or all was held, that the user is told.
    TANGLED,  # Some pairs are left out of contact.
    CROSSED,  # How many edges pass through triangles.
    TOUCHING,
    TOLERATED,  # The most crossings with which tangles may still travel.
    TRAVELS,
    LOST,  # A position is not finite.
    PAIRS_WANTED,  # Set when a list was full. Nothing more runs until the host has made room.
    CONTACTS_WANTED,
    DRIFT,  # Twelve bounds on the points' motion.
) = range(25)
COUNTS = DRIFT + 12


@inline
def flag(counts: Array, which: int) -> None:
    atomic_max(counts, which, ALL)


@inline
def whole(value: Any) -> int:
    """Rounded and bounded. NaN becomes the lower bound."""
    return i64(min(value + (0.5 if value > 0 else -0.5), 4e18) if value > -4e18 else -4e18)


@inline
def add_exactly(sums: Array, at: int, factor: Any, vector: Vector) -> None:
    atomic_add(sums, at, whole(factor * vector[0]))
    atomic_add(sums, at + 1, whole(factor * vector[1]))
    atomic_add(sums, at + 2, whole(factor * vector[2]))


@inline
def sum_at(sums: Array, at: int, unit: float) -> Vector:
    return unit * sums[at], unit * sums[at + 1], unit * sums[at + 2]
