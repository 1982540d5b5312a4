"""The slots of `counts`, the int64 array that steers contact from the device.

`launch.up_to(counts, slot)` covers no more items than that slot says when the launch runs. So a count gives a
launch its length, and a flag, which is either ALL or 0, lets it run or skips it.
"""

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_max
from ...runtime.kinds import DeviceArray

ALL = 1 << 60
"""The value of a flag that is set. As a launch's limit, it is no limit."""

ALWAYS = 0
"""A flag that is always set."""
OPEN = 1
"""Flags that the present round of the substep runs. Nearly every launch is limited by it."""
RELISTING = 2
"""Flags that the pairs of patches are being listed again."""
PAIRS_OUTDATED = 3
"""Flags that they must be listed again, even if no point has left its box."""
ACTIVE_HALF = 4
"""Which half of the arrays of `PatchPairs` is in use, 0 or 1."""
PAIRS = 5
"""The number of pairs of patches."""
CONTACTS = 6
"""The number of contacts."""
HAS_CONTACTS = 7
"""Flags that there is at least one contact."""
MOVING_POINTS = 8
"""The number of points that may move: the particles, and the mesh colliders' vertices unless all rest."""
MOVING_PATCHES = 9
"""The number of patches that may move, likewise."""
COMMITTED = 10
"""Is 1 if the paths' starts have moved on since contacts were last listed."""
UNSAFE = 11
"""Flags that a pair would cross, or that a point has left the path along which contacts were listed."""
LAST_MERGE_TURN = 12
"""The last turn in which impact zones grew."""
HAS_HELD = 13
"""Flags that an impact zone has changed a point's path in this substep."""
LAGGING = 14
"""Flags that a mesh collider is behind its pose."""
PINCHED = 15
"""Flags that the user must be told: a collider or a pin is far behind, or the whole scene was held."""
TANGLED = 16
"""Flags that some pairs of elements are left out of contact."""
CROSSINGS = 17
"""How many edges pass through triangles, as the last search for tangles found."""
TOUCHING_PAIRS = 18
"""How many pairs of elements touch, likewise."""
TOLERATED_CROSSINGS = 19
"""The crossings that were left when the surfaces were placed. There may never be more."""
TANGLES_TRAVEL = 20
"""Flags that there are crossings, and few enough of them to be followed."""
BLOWN_UP = 21
"""Flags that a position is not finite, or is out of range."""
PAIRS_WANTED = 22
"""The number of pairs if their list has overflowed, or 0. Nothing runs until the host has made room."""
CONTACTS_WANTED = 23
"""The same for the list of contacts."""
FOLLOWING = 24
"""Flags that tangles are being followed in this round."""

# The present interval, as `intervals` describes it. For Implicit, each substep is one.
SUBSTEPS_DONE = 25
"""Its substeps so far, with the present one."""
SUBSTEPS_AHEAD = 26
"""Its substeps after the present one."""
INTERVAL_ENDS = 27
"""Flags that it ends with the present substep."""
PACE = 28
"""The particles' speed, as `intervals.measure_pace` leaves it."""
STRAYS = 29
"""How many particles have left their paths. If many have, the interval ends early."""
IS_MENDED = 30
"""Flags that it has several substeps and is unsafe, so that the guard is going to move particles."""
EXTENDING = 31
"""Flags that the list of contacts is kept, and that only those of suspect points are added to it."""
WAS_OPEN = 32
"""Keeps OPEN while that says whether the list must be extended."""
SHORTLISTED = 33
"""The number of contacts that are closing or active."""
SUBSTEPS_CUT = 34
"""How many substeps sooner than planned the interval ends."""
IS_CUT = 35
"""Flags that there are any."""
PASSES = 36
"""The first of MOST_PASSES flags, which each let one pass of pushes run in its substeps."""
MOST_PASSES = 5

CHECKED_PAIRS = PASSES + MOST_PASSES
"""The number of pairs of patches if the present list of contacts leaves out tangles that may grow, or 0."""
END_CROSSINGS = CHECKED_PAIRS + 1
"""How many edges would pass through triangles at the paths' ends."""
TANGLES_LOCKED = CHECKED_PAIRS + 2
"""Flags that the tangles were about to grow, so that no pair is left out for the rest of the step."""

MOTION_BOUNDS = TANGLES_LOCKED + 1
"""The first of three rows of four, one for each axis, in which `broad.bound_motion` leaves its results."""

NUM_SLOTS = MOTION_BOUNDS + 3 * 4


@inline
def as_flag(is_set: bool) -> int:
    """Return the value of a flag."""
    return ALL if is_set else 0


@inline
def set_flag(counts: DeviceArray, slot: int) -> None:
    """Set a flag that other threads may be setting too."""
    atomic_max(counts, slot, ALL)


@inline
def is_stopped(counts: DeviceArray) -> bool:
    """Return whether contact must do nothing more until the host has looked."""
    return (counts[BLOWN_UP] | counts[PAIRS_WANTED] | counts[CONTACTS_WANTED]) != 0


@inline
def interval_length(counts: DeviceArray) -> int:
    """Return the number of substeps that the points' paths span."""
    return counts[SUBSTEPS_DONE] + counts[SUBSTEPS_AHEAD]
