"""Copies on the host of arrays from either device, in which arrays that overlapped still do."""

import math
from dataclasses import replace

import numpy as np

from ..devices import cuda_runtime, memory_of
from ..foreign import Memory, on_gpu
from ..kinds import DeviceArray
from .recorder import CELL_BYTES, FIRST_CELL, REGION_COLUMNS, START, STOP

# The recorder loads a whole word at each entry, so a copy has this much room after its end.
_SPARE_BYTES = 8
_ALIGNMENT = 16


def _bytes_between(memory: Memory, start: int, stop: int, is_on_gpu: bool) -> np.ndarray:
    """Return on the host the bytes that an array spans, from address `start` up to `stop`."""
    span = replace(memory, address=start, shape=(stop - start,), strides=(1,), dtype=np.dtype(np.uint8))
    if is_on_gpu:
        return cuda_runtime().download(cuda_runtime().array_of(span))
    return span.as_numpy()


def _overlapping_groups(memories: dict[str, Memory]) -> list[list[str]]:
    """Return the names of the arrays in groups, between which no memory is shared."""
    groups: list[list[str]] = []
    group_stop = 0
    for name in sorted(memories, key=lambda name: memories[name].extent()):
        start, stop = memories[name].extent()
        if start >= group_stop:
            groups.append([])
        groups[-1].append(name)
        group_stop = max(group_stop, stop)
    return groups


class Copies:
    """The copies of some named arrays.

    Attributes:
        arrays: The copies, by name. Each has the layout of its original, and is read-only if that is.
        regions: The table of their memory, as the recorder takes it.
        num_cells: The number of cells in all the regions.
    """

    def __init__(self, originals: dict[str, DeviceArray]) -> None:
        self.arrays = {name: np.empty(array.shape, array.dtype) for name, array in originals.items()}
        self.num_cells = 0
        memories = {name: memory_of(array) for name, array in originals.items() if array.size}
        groups = _overlapping_groups(memories)
        self.regions = np.zeros((len(groups), REGION_COLUMNS), np.int64)
        for region, names in zip(self.regions, groups, strict=True):
            self._copy_group({name: memories[name] for name in names}, on_gpu(originals[names[0]]), region)

    def _copy_group(self, memories: dict[str, Memory], is_on_gpu: bool, region: np.ndarray) -> None:
        """Copy arrays that overlap into one buffer, and describe that in `region`."""
        extents = [memory.extent() for memory in memories.values()]
        origin = min(start for start, _ in extents) // _ALIGNMENT * _ALIGNMENT
        num_bytes = max(stop for _, stop in extents) - origin
        buffer = np.empty(num_bytes + _SPARE_BYTES, np.uint8)
        cell_bytes = 0
        for (name, memory), (start, stop) in zip(memories.items(), extents, strict=True):
            buffer[start - origin : stop - origin] = _bytes_between(memory, start, stop, is_on_gpu)
            offset = memory.address - origin
            copy: np.ndarray = np.ndarray(memory.shape, memory.dtype, buffer, offset, memory.strides)
            copy.flags.writeable = is_on_gpu or not memory.read_only
            self.arrays[name] = copy
            cell_bytes = math.gcd(cell_bytes, memory.dtype.itemsize, offset, *memory.strides)
        region[START] = buffer.ctypes.data
        region[STOP] = buffer.ctypes.data + num_bytes
        region[CELL_BYTES] = cell_bytes
        region[FIRST_CELL] = self.num_cells
        self.num_cells += num_bytes // cell_bytes

    def entry_at(self, address: int) -> tuple[str, tuple[int, ...]] | None:
        """Return the name of the first array that has an entry at `address`, and that entry's index."""
        for name, array in self.arrays.items():
            index = _index_at(array, address)
            if index is not None:
                return name, index
        return None


def _index_at(array: np.ndarray, address: int) -> tuple[int, ...] | None:
    """Return the index of an array's entry that starts at `address`, or None if none does."""
    if array.size == 0:
        return () if address == array.ctypes.data else None
    lowest_address, _ = memory_of(array).extent()
    offset = address - lowest_address
    index = [0] * array.ndim
    for axis in sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])):
        stride = array.strides[axis]
        steps = min(offset // abs(stride), array.shape[axis] - 1) if stride else 0
        offset -= steps * abs(stride)
        index[axis] = steps if stride >= 0 else array.shape[axis] - 1 - steps
    return tuple(index) if offset == 0 and address >= lowest_address else None
