"""Check a user's index arrays on the GPU, and turn them into a problem there."""

from typing import Any

import numpy as np

from ...arrays import array_cast, radix_sort_pairs, to_device, to_host
from ...arrays.arguments import MAX_ITEMS, whole_number
from ...arrays.layouts import reshaped, window
from ...arrays.rows import Rows
from ...runtime.devices import empty, view
from ...runtime.foreign import on_gpu
from ...runtime.intrinsics import atomic_max
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, GpuArray, i64
from ...runtime.programs import launch
from ..problem import MAX_PARTICLES_PER_ENTRY, Problem, static_indices
from .incidence import WORKERS, first_at_least, problem_of_memberships, uniform_gpu_rows

# The places of the summary that `_copy_checked` fills. Both are maxima over its workers.
_NODES_USED = 0  # The highest index plus one.
_ENTRIES_FROM_FAULT = 1  # The number of entries from the first bad one to the end, or 0 if none is bad.


@kernel(cost=1)
def _copy_checked(
    worker: int,
    num_workers: int,
    table: GpuArray,
    lowest: int,
    limit: int,
    entries: GpuArray,
    summary: GpuArray,
) -> None:
    """Copy one worker's share of a table, up to the first index that is not from `lowest` up to `limit`."""
    nodes_used = 0
    for at in range(worker, len(entries), num_workers):
        node = i64(table[at // table.shape[1], at % table.shape[1]])
        if not lowest <= node < limit:
            atomic_max(summary, _ENTRIES_FROM_FAULT, len(entries) - at)
            break
        entries[at] = node
        nodes_used = max(nodes_used, node + 1)
    atomic_max(summary, _NODES_USED, nodes_used)


@kernel(cost=10)
def _drop_static(at: int, sorted_static: GpuArray, entries: GpuArray) -> None:
    """Turn an entry into padding if its particle is static."""
    place = first_at_least(sorted_static, entries[at])
    if place < len(sorted_static) and sorted_static[place] == entries[at]:
        entries[at] = -1


@kernel(cost=20)
def _renumber(at: int, sorted_entries: GpuArray, entries: GpuArray) -> None:
    """Replace a particle's id by its first place among the sorted entries."""
    if entries[at] >= 0:
        entries[at] = first_at_least(sorted_entries, entries[at])


def checked_gpu_rows(source: Array, name: str, num_nodes: int | None) -> tuple[Rows, int]:
    """Return an int32 copy of a user's rows on the GPU, and their highest index plus one."""
    limit = MAX_ITEMS if num_nodes is None else whole_number(num_nodes, "num_nodes")
    table = view(source, name)
    if table.shape == (0,):
        table = reshaped(table, (0, 0))
    if table.ndim != 2:
        raise ValueError(f"{name} must be an (m, k) array of indices, not of shape {table.shape}")
    if table.size and table.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer indices, not {table.dtype}")
    num_rows, width = table.shape
    num_entries = whole_number(int(table.size), f"the size of {name}")
    entries = empty(num_entries, np.int32, "cuda")
    summary = to_device(np.zeros(2, np.int64))
    # An unsigned table has no padding, and the highest uint64 would pass for -1.
    lowest = -1 if table.dtype.kind == "i" else 0
    num_workers = min(num_entries, WORKERS["cuda"])
    launch("cuda", _copy_checked.over(0, num_workers, num_workers, table, lowest, limit, entries, summary))
    host_summary = to_host(summary).tolist()
    if host_summary[_ENTRIES_FROM_FAULT]:
        row, column = divmod(num_entries - host_summary[_ENTRIES_FROM_FAULT], width)
        byte_offset = row * table.strides[0] + column * table.strides[1]
        index = to_host(window(table, (1,), (table.dtype.itemsize,), byte_offset))[0]
        allowed = f"0 to {limit - 1}" if num_nodes is None else f"there are {limit} nodes"
        raise ValueError(f"{name}: index {index} in row {row} is out of range ({allowed})")
    return uniform_gpu_rows(entries, num_rows, width), host_summary[_NODES_USED]


def drop_static(rows: Rows, sorted_static: GpuArray) -> None:
    """Turn the static nodes in our own copy of a user's rows into padding."""
    if sorted_static.size:
        launch("cuda", _drop_static.over(0, rows.entries.size, sorted_static, rows.entries))


def gpu_vertex_problem(source: Array, num_nodes: int | None) -> Problem:
    """Check elements that are on the GPU, and return the problem of coloring their vertices."""
    elements, nodes_used = checked_gpu_rows(source, "elements", num_nodes)
    return Problem(nodes_used if num_nodes is None else int(num_nodes), elements)


def gpu_constraint_problem(source: Array, static: Any, num_nodes: int | None) -> Problem:
    """Check constraints that are on the GPU, and return the problem of coloring them."""
    rows, num_particles = checked_gpu_rows(source, "rows", num_nodes)
    entries = rows.entries
    static_particles = static_indices(to_host(static) if on_gpu(static) else static, num_particles, num_nodes)
    if len(static_particles):
        drop_static(rows, to_device(np.sort(static_particles)))
    if num_particles > MAX_PARTICLES_PER_ENTRY * entries.size:
        sorted_entries = array_cast(entries, dtype=np.int32)
        unused_values = array_cast(entries, dtype=np.int32)  # The sort takes only pairs.
        radix_sort_pairs(sorted_entries, unused_values)
        launch("cuda", _renumber.over(0, entries.size, sorted_entries, entries))
        num_particles = entries.size
    return problem_of_memberships(rows, num_particles)
