"""One thread's decisions between the launches of a step, which the host would otherwise wait to make."""

from typing import NamedTuple

from ...runtime.kernels import kernel
from ...runtime.kinds import DeviceArray
from . import counts as slots
from .counts import as_flag, is_stopped

# The events after which there is something to decide. They share one kernel, so that only one is compiled.
STEP_BEGINS = 0
SUBSTEP_BEGINS = 1
PAIRS_LISTED = 2
CONTACTS_LISTED = 3
SAFETY_CHECKED = 4
SEARCH_BEGINS = 5
TANGLES_FOLLOWED = 6
TANGLES_REVIEWED = 7
ENDS_COMMITTED = 8


class Sizes(NamedTuple):
    """What the decisions depend on, besides the counts.

    Attributes:
        is_mesh_moving: Its one entry says whether the host has moved a mesh collider.
    """

    is_mesh_moving: DeviceArray
    num_particles: int
    num_points: int
    num_model_patches: int
    num_patches: int
    pair_capacity: int
    contact_capacity: int


@kernel(cost=1)
def steer(event: int, counts: DeviceArray, sizes: Sizes) -> None:
    """Set the counts for the launches that follow an event. The one item that it covers is the event."""
    if event == STEP_BEGINS:
        # Mesh colliders that rest at their poses keep their paths, boxes and motions, and cost nothing.
        is_moving = sizes.is_mesh_moving[0] != 0 or counts[slots.LAGGING] != 0
        counts[slots.MOVING_POINTS] = sizes.num_points if is_moving else sizes.num_particles
        counts[slots.MOVING_PATCHES] = sizes.num_patches if is_moving else sizes.num_model_patches
        counts[slots.LAGGING] = 0
        counts[slots.TANGLES_LOCKED] = 0
    elif event == SUBSTEP_BEGINS:
        begins_interval = counts[slots.INTERVAL_ENDS] != 0
        counts[slots.SUBSTEPS_DONE] = 1 if begins_interval else counts[slots.SUBSTEPS_DONE] + 1
        counts[slots.SUBSTEPS_AHEAD] = 0 if begins_interval else counts[slots.SUBSTEPS_AHEAD] - 1
        counts[slots.OPEN] = as_flag(begins_interval and not is_stopped(counts))
        counts[slots.HAS_HELD] = 0
        counts[slots.EXTENDING] = 0
    elif event == PAIRS_LISTED and counts[slots.OPEN]:
        if not counts[slots.EXTENDING]:
            counts[slots.CONTACTS] = 0
        if counts[slots.PAIRS] > sizes.pair_capacity:
            counts[slots.PAIRS_WANTED] = counts[slots.PAIRS]
            counts[slots.OPEN] = 0
    elif event == CONTACTS_LISTED and counts[slots.OPEN]:
        lacks_pairs = counts[slots.TANGLED] != 0 and counts[slots.TANGLES_LOCKED] == 0
        may_grow = lacks_pairs and counts[slots.TOLERATED_CROSSINGS] != 0
        counts[slots.CHECKED_PAIRS] = counts[slots.PAIRS] if may_grow else 0
        counts[slots.COMMITTED] = 0
        counts[slots.SHORTLISTED] = 0
        counts[slots.HAS_CONTACTS] = as_flag(counts[slots.CONTACTS] != 0)
        if counts[slots.CONTACTS] > sizes.contact_capacity:
            counts[slots.CONTACTS_WANTED] = counts[slots.CONTACTS]
            counts[slots.OPEN] = 0
    elif event == SAFETY_CHECKED:
        if counts[slots.END_CROSSINGS] > counts[slots.TOLERATED_CROSSINGS]:
            counts[slots.TANGLES_LOCKED] = slots.ALL
            counts[slots.UNSAFE] = slots.ALL
            counts[slots.EXTENDING] = 0  # The pairs that were left out must all be listed.
        counts[slots.END_CROSSINGS] = 0
        # Only an unsafe interval gets another round.
        counts[slots.OPEN] = 0 if is_stopped(counts) else counts[slots.UNSAFE]
        counts[slots.UNSAFE] = 0
    elif event == SEARCH_BEGINS:
        counts[slots.CROSSINGS] = 0
        counts[slots.TOUCHING_PAIRS] = 0
        counts[slots.FOLLOWING] = min(counts[slots.TANGLES_TRAVEL], counts[slots.OPEN])
    elif event == TANGLES_REVIEWED or (event == TANGLES_FOLLOWED and counts[slots.FOLLOWING]):
        crossings = counts[slots.CROSSINGS]
        counts[slots.TANGLES_TRAVEL] = as_flag(0 < crossings <= counts[slots.TOLERATED_CROSSINGS])
        counts[slots.FOLLOWING] = counts[slots.TANGLES_TRAVEL]
        if event == TANGLES_REVIEWED and crossings + counts[slots.TOUCHING_PAIRS] == 0:
            counts[slots.TANGLED] = 0
    elif event == ENDS_COMMITTED and counts[slots.INTERVAL_ENDS]:
        counts[slots.COMMITTED] = 1
