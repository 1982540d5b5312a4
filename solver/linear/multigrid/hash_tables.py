"""Hash tables in which the Galerkin product sums the blocks of one sparse row, keyed by their columns.

They use open addressing with linear probing. Each worker, which is one item of a launch, has its own.
"""

from typing import NamedTuple

import numpy as np

from ....runtime.compiling import inline
from ....runtime.intrinsics import pointer_to
from ....runtime.kinds import Device, DeviceArray, Pointer

EMPTY = -1
"""The key of a free slot."""

# Fibonacci hashing multiplies by about 2^32 over the golden ratio, and drops the poorly mixed low bits.
_HASH_MULTIPLIER = 0x9E3779B1
_HASH_SHIFT = 15

_MIN_ROWS_PER_WORKER = 8
_MAX_CPU_WORKERS = 64
_MAX_GPU_WORKERS = 1 << 14
# The budgets count the keys and numbers in all workers' tables.
_MIN_CPU_BUDGET = 1 << 15
_GPU_BUDGET = 1 << 24


class HashTables(NamedTuple):
    """A table for each worker. Between rows, every key is EMPTY and every sum is zero.

    Attributes:
        keys: The column that each slot holds, of shape (workers, slots). `slots` is a power of two.
        used_slots: The slots that the current row has claimed, in order, of shape (workers, longest row + 1).
        sums: A block for each slot of each worker, flat.
    """

    keys: DeviceArray
    used_slots: DeviceArray
    sums: DeviceArray


class HashTable(NamedTuple):
    """One worker's part of `HashTables`, in compiled code. `mask` is its number of slots less one."""

    keys: Pointer
    used_slots: Pointer
    sums: Pointer
    mask: int


class TableSizes(NamedTuple):
    """The sizes of the Galerkin product between a level with k x k blocks and one with m x m blocks.

    Attributes:
        longest_fine_row: The most entries in a row of P^T A.
        longest_coarse_row: The most entries in a row of P^T A P.
    """

    num_coarse_rows: int
    longest_fine_row: int
    longest_coarse_row: int
    k: int
    m: int


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _allocate(num_workers: int, longest_row: int, num_slots: int, area: int, dtype: np.dtype) -> HashTables:
    """Return empty tables on the host, for blocks of `area` numbers."""
    return HashTables(
        keys=np.full((num_workers, num_slots), EMPTY, np.int32),
        used_slots=np.empty((num_workers, longest_row + 1), np.int32),
        sums=np.zeros(num_workers * num_slots * area, dtype),
    )


def allocate_tables(sizes: TableSizes, dtype: np.dtype, device: Device) -> tuple[HashTables, HashTables]:
    """Return the tables for rows of P^T A and those for rows of P^T A P, on the host but sized for `device`.

    Results don't depend on how many workers there are.
    """
    fine_area = sizes.m * sizes.k
    coarse_area = sizes.m * sizes.m
    if device == "cpu":
        # On a CPU, a nearly empty table keeps the search for a slot predictable.
        slots_per_entry = 8 if coarse_area == 1 else 2
        max_workers = _MAX_CPU_WORKERS
        budget = max(sizes.num_coarse_rows * sizes.longest_coarse_row * coarse_area // 2, _MIN_CPU_BUDGET)
    else:
        slots_per_entry = 2
        max_workers = _MAX_GPU_WORKERS
        budget = _GPU_BUDGET

    fine_slots = _next_power_of_two(slots_per_entry * sizes.longest_fine_row)
    coarse_slots = _next_power_of_two(slots_per_entry * sizes.longest_coarse_row)
    size_per_worker = fine_slots * (fine_area + 1) + coarse_slots * (coarse_area + 1)
    affordable_workers = max(budget // size_per_worker, 2)
    useful_workers = max(sizes.num_coarse_rows // _MIN_ROWS_PER_WORKER, 1)
    num_workers = min(useful_workers, affordable_workers, max_workers)

    fine_tables = _allocate(num_workers, sizes.longest_fine_row, fine_slots, fine_area, dtype)
    coarse_tables = _allocate(num_workers, sizes.longest_coarse_row, coarse_slots, coarse_area, dtype)
    return fine_tables, coarse_tables


@inline
def table_of_worker(tables: HashTables, worker: int, area: int) -> HashTable:
    """Return one worker's table, whose blocks have `area` numbers."""
    num_slots = tables.keys.shape[1]
    keys = pointer_to(tables.keys, worker * num_slots)
    used_slots = pointer_to(tables.used_slots, worker * tables.used_slots.shape[1])
    sums = pointer_to(tables.sums, worker * num_slots * area)
    return HashTable(keys, used_slots, sums, num_slots - 1)


@inline
def find_slot(table: HashTable, key: int) -> int:
    """Return the slot that holds `key`, or else the free slot in which it belongs."""
    slot = ((key * _HASH_MULTIPLIER) >> _HASH_SHIFT) & table.mask
    while (table.keys[slot] != key) & (table.keys[slot] >= 0):
        slot = (slot + 1) & table.mask
    return slot


@inline
def claim_slot(table: HashTable, key: int, num_used: int) -> tuple[int, int]:
    """Insert `key` if it is new. Return its slot, and the new length of the list of used slots."""
    slot = find_slot(table, key)
    # To spare a branch, the slot is always written past the end of the list, which grows only if it is new.
    table.used_slots[num_used] = slot
    num_used += table.keys[slot] < 0
    table.keys[slot] = key
    return slot, num_used
