"""List items and their cliques both ways, on either device. No pairs are listed, so the size is linear."""

import numpy as np

from ...arrays import array_scan, radix_sort_pairs, to_device, to_host
from ...arrays.layouts import first_rows
from ...arrays.rows import Rows, transposed
from ...runtime.compiling import inline
from ...runtime.devices import device_of, empty, scratch
from ...runtime.intrinsics import atomic_max
from ...runtime.kernels import kernel
from ...runtime.kinds import Array, DeviceArray, GpuArray
from ...runtime.programs import launch
from ..problem import Problem

# Enough tasks to fill a device, for kernels that divide a range among themselves.
WORKERS = {"cpu": 256, "cuda": 1 << 15}


def uniform_gpu_rows(entries: Array, num_rows: int, width: int) -> Rows:
    """Return int32 entries that are on the GPU as rows of one width, as `Rows.uniform` does on the host."""
    # A width of 0 means ragged rows, so rows with no entries need their starts.
    starts = empty(0, np.int64, "cuda") if width else to_device(np.zeros(num_rows + 1, np.int64))
    return Rows(entries, starts, int(width), int(num_rows))


@inline
def first_at_least(values: DeviceArray, wanted: int) -> int:
    """Return the first place in ascending `values` that holds `wanted` or more, by binary search."""
    low = 0
    high = len(values)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@kernel(cost=20)
def _pair_with_row(at: int, rows: Rows, padding_key: int, nodes: GpuArray, row_numbers: GpuArray) -> None:
    """Write one entry's node and row. Padding gets a key that sorts after every node."""
    nodes[at] = rows.entries[at] if rows.entries[at] >= 0 else padding_key
    row_numbers[at] = at // rows.width if rows.width else first_at_least(rows.starts, at + 1) - 1


@kernel(cost=1)
def _mark_distinct(
    at: int, nodes: GpuArray, row_numbers: GpuArray, padding_key: int, marks: GpuArray
) -> None:
    """Mark a sorted pair with 1 unless it is padding, repeats the one before, or lies past the end."""
    is_real = at < len(nodes) and nodes[at] != padding_key
    marks[at] = is_real and (at == 0 or nodes[at] != nodes[at - 1] or row_numbers[at] != row_numbers[at - 1])


@kernel(cost=1)
def _keep_distinct(at: int, row_numbers: GpuArray, places: GpuArray, entries: GpuArray) -> None:
    """Write a pair's row to its place, if the pair was marked. `places` is the scan of the marks."""
    if places[at + 1] > places[at]:
        entries[places[at]] = row_numbers[at]


@kernel(cost=20)
def _find_start(node: int, nodes: GpuArray, places: GpuArray, starts: GpuArray) -> None:
    starts[node] = places[first_at_least(nodes, node)]


def _transpose(rows: Rows, num_nodes: int) -> Rows:
    """Return, for each node, the rows that hold it: each once, ascending, on the device of `rows`."""
    device = device_of(rows=rows.entries)
    if device == "cpu":
        return transposed(rows, num_nodes)
    num_entries = rows.entries.size
    nodes = scratch("list keys", num_entries, np.int32, device)
    row_numbers = scratch("list owners", num_entries, np.int32, device)
    places = scratch("list places", num_entries + 1, np.int64, device)
    starts = empty(num_nodes + 1, np.int64, device)
    entries = empty(num_entries, np.int32, device)
    launch(device, _pair_with_row.over(0, num_entries, rows, num_nodes, nodes, row_numbers))
    radix_sort_pairs(nodes, row_numbers, end_bit=num_nodes.bit_length())
    launch(device, _mark_distinct.over(0, num_entries + 1, nodes, row_numbers, num_nodes, places))
    array_scan(places, places, inclusive=False)
    launch(
        device,
        _keep_distinct.over(0, num_entries, row_numbers, places, entries),
        _find_start.over(0, num_nodes + 1, nodes, places, starts),
    )
    num_kept = int(to_host(starts[num_nodes:])[0])
    return Rows(first_rows(entries, num_kept), starts, width=0, size=int(num_nodes))


def problem_of_memberships(memberships: Rows, num_cliques: int) -> Problem:
    """Return the problem whose items are in the given cliques, as constraints are in their particles."""
    return Problem(memberships.size, _transpose(memberships, num_cliques), memberships)


def with_memberships(problem: Problem) -> Problem:
    """Return the same conflicts, as a problem that has `memberships`."""
    if problem.memberships is not None:
        return problem
    return problem_of_memberships(_transpose(problem.cliques, problem.num_items), problem.cliques.size)


@kernel(cost=1, grain=1)
def _find_longest(worker: int, num_workers: int, starts: DeviceArray, longest: DeviceArray) -> None:
    """Raise `longest[0]` to the length of the longest row in one worker's share of the rows."""
    num_rows = len(starts) - 1
    longest_here = 0
    for row in range(num_rows * worker // num_workers, num_rows * (worker + 1) // num_workers):
        longest_here = max(longest_here, starts[row + 1] - starts[row])
    atomic_max(longest, 0, longest_here)


def largest_clique(problem: Problem) -> int:
    """Return the size of the largest listed clique. An item in none counts as a clique of its own."""
    device = problem.device
    num_workers = min(problem.cliques.size, WORKERS[device])
    longest = to_device(np.array([min(problem.num_items, 1)], np.int64), device)
    launch(device, _find_longest.over(0, num_workers, num_workers, problem.cliques.starts, longest))
    return int(to_host(longest)[0])
