"""The tuples that VBD's kernels take on either device."""

from typing import NamedTuple

from ...runtime.kinds import DeviceArray
from ..vectors import Vector

NUM_SLOTS, FIRST_NEIGHBOR, FIRST_VALUE = range(3)


class BlockArrays(NamedTuple):
    """The blocks, as the kernel takes them.

    Attributes:
        vertices: The offset of the vertex in each lane of each block.
        table: At [block, term], the NUM_SLOTS, and where their FIRST_NEIGHBOR and FIRST_VALUE are.
        neighbors: The offsets of each corner's other particles.
        values: Each corner's parameters.
    """

    vertices: DeviceArray
    table: DeviceArray
    neighbors: DeviceArray
    values: DeviceArray


class Vertex(NamedTuple):
    """Where a vertex's corners are seen from if positions are split, and the vertex as seen from there."""

    anchor: Vector
    point: Vector
