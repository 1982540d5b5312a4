"""Vertices that share a position."""

import numpy as np

from ..arrays.rows import frozen
from ..runtime.compiling import compiled
from ..runtime.kinds import u64
from .mesh import Mesh, element_rows, rebuilt
from .repeats import MIXER, maybe_coincident


@compiled
def _number_rows(bits: np.ndarray, slots: np.ndarray, firsts: np.ndarray, numbers: np.ndarray) -> int:
    """Number equal rows alike, through a hash table of a power of two `slots`."""
    found, mask = 0, u64(len(slots) - 1)
    for row in range(len(bits)):
        x, y, z, slot = bits[row, 0], bits[row, 1], bits[row, 2], u64(0)
        for word in (x, y, z, u64(0)):
            slot = (slot ^ slot >> u64(29) ^ word ^ word >> u64(32)) * MIXER
        slot = slot >> u64(24) & mask
        other = slots[slot]
        while other >= 0 and (bits[other, 0] != x or bits[other, 1] != y or bits[other, 2] != z):
            slot = slot + u64(1) & mask
            other = slots[slot]
        if other < 0:
            slots[slot], firsts[found], numbers[row] = row, row, found
            found += 1
        else:
            numbers[row] = numbers[other]
    return found


def first_appearances(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows where a position first appears, and each row's number among those. -0.0 equals 0.0."""
    bits = np.ascontiguousarray(points + 0.0, np.float64).view(np.uint64)
    slots = np.full(1 << (3 * len(points) // 2).bit_length(), -1, np.int32)
    firsts, numbers = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    return firsts[: _number_rows(bits, slots, firsts, numbers)], numbers


def welded(mesh: Mesh) -> Mesh:
    firsts, numbers = first_appearances(mesh.points)
    result = rebuilt(mesh, mesh.points[firsts], numbers, None if mesh.labels is None else mesh.labels[firsts])
    result._vertex_map = frozen(numbers)
    return result


def seam_vertices(mesh: Mesh) -> np.ndarray:
    """The vertices of faces and cells that lie exactly on an earlier such vertex."""
    suspects = maybe_coincident(mesh.points)
    if len(first_appearances(mesh.points[suspects])[0]) == len(suspects):
        return suspects[:0]
    used = np.zeros(mesh.num_nodes, bool)
    for kind in ("faces", "cells"):
        used[element_rows(mesh)[kind].entries] = True
    suspects = suspects[used[suspects]]
    return np.delete(suspects, first_appearances(mesh.points[suspects])[0])
