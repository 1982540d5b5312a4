"""Items and their cliques, listed both ways on either device. No pairs are listed, so the size is linear."""

from typing import NamedTuple

import numpy as np

from ...arrays import array_scan, radix_sort_pairs, to_device, to_host
from ...arrays.compiling import inline
from ...arrays.devices import Array, Device, empty, scratch
from ...arrays.intrinsics import raise_to
from ...arrays.kernels import kernel, run
from ...arrays.layouts import first_rows
from ...arrays.rows import Rows, frozen, transposed
from ..sources import Problem

# Enough tasks to fill a device, for kernels that divide a range among themselves.
LANES = {"cpu": 256, "cuda": 1 << 15}


class Lists(NamedTuple):
    """List i is `entries[starts[i]:starts[i + 1]]`: int32 entries, and int64 starts."""

    starts: Array
    entries: Array

    @property
    def size(self) -> int:
        return int(self.starts.size) - 1


class Incidence(NamedTuple):
    """The cliques of each item, which may repeat or be -1, and the items of each clique, each once."""

    memberships: Lists
    cliques: Lists
    device: Device

    @property
    def num_items(self) -> int:
        return self.memberships.size

    @property
    def arrays(self) -> tuple[Array, ...]:
        """As kernels take it: `item_starts, memberships, clique_starts, members`."""
        return *self.memberships, *self.cliques


@kernel(cost=0.5)
def _space_evenly(i: int, width: int, starts: Array) -> None:
    starts[i] = i * width


def even_lists(entries: Array, count: int, width: int, device: Device) -> Lists:
    """`count` lists of one length."""
    if device == "cpu":
        return Lists(frozen(np.arange(count + 1, dtype=np.int64) * width), frozen(entries))
    starts = empty(count + 1, np.int64, device)
    run(device, _space_evenly.over(0, count + 1, width, starts))
    return Lists(starts, entries)


def lists_of(rows: Rows) -> Lists:
    if rows.width:
        return even_lists(rows.entries, rows.size, rows.width, "cpu")
    return Lists(rows.starts, rows.entries)


@inline
def first_at_least(values: Array, least: int) -> int:
    """The first place in ascending `values` that holds `least` or more."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < least:
            low = middle + 1
        else:
            high = middle
    return low


@kernel(cost=20)
def _pair_up(at: int, starts: Array, entries: Array, padding: int, keys: Array, owners: Array) -> None:
    keys[at] = entries[at] if entries[at] >= 0 else padding
    owners[at] = first_at_least(starts, at + 1) - 1


@kernel(cost=1)
def _mark_distinct(at: int, keys: Array, owners: Array, padding: int, places: Array) -> None:
    is_real = at < len(keys) and keys[at] != padding
    places[at] = is_real and (at == 0 or keys[at] != keys[at - 1] or owners[at] != owners[at - 1])


@kernel(cost=1)
def _keep_distinct(at: int, owners: Array, places: Array, entries: Array) -> None:
    if places[at + 1] > places[at]:
        entries[places[at]] = owners[at]


@kernel(cost=20)
def _find_start(key: int, keys: Array, places: Array, starts: Array) -> None:
    starts[key] = places[first_at_least(keys, key)]


def inverted(lists: Lists, count: int, device: Device) -> Lists:
    """For each number below `count`, the lists that hold it: each once, in ascending order."""
    if device == "cpu":
        return lists_of(transposed(Rows.ragged(lists.entries, lists.starts), count))
    size = lists.entries.size
    keys, owners = (scratch(name, size, np.int32, device) for name in ("list keys", "list owners"))
    places = scratch("list places", size + 1, np.int64, device)
    starts, entries = empty(count + 1, np.int64, device), empty(size, np.int32, device)
    run(device, _pair_up.over(0, size, *lists, count, keys, owners))
    radix_sort_pairs(keys, owners, end_bit=count.bit_length())
    run(device, _mark_distinct.over(0, size + 1, keys, owners, count, places))
    array_scan(places, places, inclusive=False)
    compact = _keep_distinct.over(0, size, owners, places, entries)
    run(device, compact, _find_start.over(0, count + 1, keys, places, starts))
    return Lists(starts, first_rows(entries, int(to_host(starts[count:])[0])))


def constraint_incidence(rows: Lists, num_particles: int, device: Device) -> Incidence:
    return Incidence(rows, inverted(rows, num_particles, device), device)


def vertex_incidence(elements: Lists, num_nodes: int, device: Device) -> Incidence:
    memberships = inverted(elements, num_nodes, device)
    return Incidence(memberships, inverted(memberships, elements.size, device), device)


def incidence_of(problem: Problem) -> Incidence:
    if problem.memberships is None:
        return vertex_incidence(lists_of(problem.cliques), problem.num_items, "cpu")
    return Incidence(lists_of(problem.memberships), lists_of(problem.cliques), "cpu")


@kernel(cost=1, grain=1)
def _find_longest(lane: int, lanes: int, starts: Array, longest: Array) -> None:
    count, most = len(starts) - 1, 0
    for i in range(count * lane // lanes, count * (lane + 1) // lanes):
        most = max(most, starts[i + 1] - starts[i])
    raise_to(longest, 0, most)


def largest_clique(incidence: Incidence) -> int:
    """An item in no clique counts as one of its own."""
    device, lanes = incidence.device, min(incidence.cliques.size, LANES[incidence.device])
    longest = to_device(np.array([min(incidence.num_items, 1)], np.int64), device)
    run(device, _find_longest.over(0, lanes, lanes, incidence.cliques.starts, longest))
    return int(to_host(longest)[0])
