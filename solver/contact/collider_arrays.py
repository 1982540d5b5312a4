"""A collider as kernels see it."""

from typing import NamedTuple

from ...runtime.kinds import DeviceArray

# The entries of `ColliderArrays.parameters`. They are as in `ColliderDefinition` and `Geometry`.
SIZE = 0  # A row of four.
FRICTION = 4
THICKNESS = 5
SINK_DEPTH = 6
SAFE_DEPTH = 7
HALF_AXIS = 8  # A row of the skeleton's half axis and its radius.
HALF_SIDES = 12


class ColliderArrays(NamedTuple):
    """One collider on the device.

    Attributes:
        parameters: Its size, friction and thickness.
        pose: Its pose in this substep, as `poses` lays it out.
        corrections: A row for each particle, with what the collider added to its motion, and the gap.
        total_corrections: Those corrections, added up over the step.
    """

    parameters: DeviceArray
    pose: DeviceArray
    corrections: DeviceArray
    total_corrections: DeviceArray
