"""Index arrays on the GPU, checked there and turned into an incidence."""

from typing import Any

import numpy as np

from ...arrays import array_cast, radix_sort_pairs, to_device, to_host
from ...arrays.arguments import MAX_ITEMS, whole_number
from ...arrays.casts import i64
from ...arrays.devices import Array, empty, view
from ...arrays.foreign import on_gpu
from ...arrays.intrinsics import raise_to
from ...arrays.kernels import kernel, run
from ...arrays.layouts import reshaped, window
from ..sources import static_indices
from .incidence import (
    LANES,
    Incidence,
    Lists,
    constraint_incidence,
    even_lists,
    first_at_least,
    vertex_incidence,
)

_NODES, _ENTRIES_FROM_FAULT = 0, 1


@kernel(cost=1)
def _copy_checked(
    lane: int, lanes: int, table: Array, least: int, limit: int, entries: Array, facts: Array
) -> None:
    nodes = 0
    for at in range(lane, len(entries), lanes):
        node = i64(table[at // table.shape[1], at % table.shape[1]])
        if not least <= node < limit:
            raise_to(facts, _ENTRIES_FROM_FAULT, len(entries) - at)
            break
        entries[at], nodes = node, max(nodes, node + 1)
    raise_to(facts, _NODES, nodes)


@kernel(cost=10)
def _drop_static(at: int, static: Array, entries: Array) -> None:
    place = first_at_least(static, entries[at])
    if place < len(static) and static[place] == entries[at]:
        entries[at] = -1


@kernel(cost=20)
def _renumber(at: int, ascending: Array, entries: Array) -> None:
    if entries[at] >= 0:
        entries[at] = first_at_least(ascending, entries[at])


def _checked_lists(source: Any, name: str, num_nodes: int | None) -> tuple[Lists, int]:
    """An int32 copy of the rows, and their highest index plus one."""
    limit = MAX_ITEMS if num_nodes is None else whole_number(num_nodes, "num_nodes")
    table = view(source, name)
    if table.shape == (0,):
        table = reshaped(table, (0, 0))
    if table.ndim != 2:
        raise ValueError(f"{name} must be an (m, k) array of indices, not of shape {table.shape}")
    if table.size and table.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer indices, not {table.dtype}")
    size = whole_number(int(table.size), f"the size of {name}")
    entries, facts = empty(size, np.int32, "cuda"), to_device(np.zeros(2, np.int64))
    # The highest uint64 would pass for padding.
    least, lanes = -1 if table.dtype.kind == "i" else 0, min(size, LANES["cuda"])
    run("cuda", _copy_checked.over(0, lanes, lanes, table, least, limit, entries, facts))
    nodes, from_fault = to_host(facts).tolist()
    if from_fault:
        row, column = divmod(size - from_fault, table.shape[1])
        offset = row * table.strides[0] + column * table.strides[1]
        index = to_host(window(table, (1,), (table.dtype.itemsize,), offset))[0]
        allowed = f"0 to {limit - 1}" if num_nodes is None else f"there are {limit} nodes"
        raise ValueError(f"{name}: index {index} in row {row} is out of range ({allowed})")
    return even_lists(entries, table.shape[0], table.shape[1], "cuda"), nodes


def gpu_vertices(source: Any, num_nodes: int | None) -> Incidence:
    elements, used = _checked_lists(source, "elements", num_nodes)
    return vertex_incidence(elements, used if num_nodes is None else int(num_nodes), "cuda")


def gpu_constraints(source: Any, static: Any, num_nodes: int | None) -> Incidence:
    rows, num_particles = _checked_lists(source, "rows", num_nodes)
    entries, size = rows.entries, rows.entries.size
    fixed = static_indices(to_host(static) if on_gpu(static) else static, num_particles, num_nodes)
    if len(fixed):
        run("cuda", _drop_static.over(0, size, to_device(np.sort(fixed)), entries))
    if num_particles > 8 * size:  # Sparse ids: tables by particle would be mostly empty.
        ascending, num_particles = array_cast(entries, dtype=np.int32), size
        radix_sort_pairs(ascending, array_cast(entries, dtype=np.int32))
        run("cuda", _renumber.over(0, size, ascending, entries))
    return constraint_incidence(rows, num_particles, "cuda")
