"""First-fit in a given order, many items at a time (Jones and Plassmann).

In each clique an item waits for the member just before it. A round colors all that wait for
nobody, who therefore share no clique. Each item sees just what it would see in a serial loop,
so the result is that loop's however the threads run, and each item is visited once.
"""

import numba
import numpy as np

from ...arrays import radix_sort_pairs, to_host
from ...arrays.casts import i64
from ...arrays.compiling import compiled, inline
from ...arrays.devices import Array, scratch
from ...arrays.intrinsics import add_to
from ...arrays.kernels import fill, kernel, program, run
from .incidence import LANES, Incidence
from .palette import Graph, clearing, new_graph, take_lowest

# A round reads one queue, fills the next, and empties the third.
_QUEUES = 3
_ROUNDS_A_LOOK = 8 * _QUEUES
# One thread colors this many items in about the time of a launch. A hub's rounds have one each.
_NARROW = 2

# Rounds do several times the work of the serial loop, so on the CPU they need all of this.
LEAST_THREADS, LEAST_ITEMS = 16, 1_000_000


@kernel(cost=2)
def _key_entries(
    rank: int, order: Array, starts: Array, memberships: Array, keys: Array, links: Array, owners: Array
) -> None:
    item = order[rank]
    for at in range(starts[item], starts[item + 1]):
        keys[at], links[at], owners[at] = (memberships[at] + 1) * len(order) + rank, at, item


@kernel(cost=8)
def _link(place: int, keys: Array, links: Array, owners: Array, successors: Array, waits: Array) -> None:
    key, following = keys[place], keys[min(place + 1, len(keys) - 1)]
    successor = -1
    if key >= len(waits) and following != key and following // len(waits) == key // len(waits):
        successor = owners[links[place + 1]]
        add_to(waits, successor, 1)
    successors[links[place]] = successor


@kernel(cost=2)
def _queue_first(item: int, waits: Array, queues: Array, lengths: Array) -> None:
    if waits[item] == 0:
        queues[add_to(lengths, 0, 1)] = item


@inline
def _work_through(queue: int, lane: int, lanes: int, schedule: tuple[Array, ...], graph: Graph) -> None:
    successors, waits, queues, lengths = schedule
    length, following = i64(lengths[queue]), (queue + 1) % _QUEUES
    if lane == 0:
        lengths[(queue + 2) % _QUEUES] = 0
    for place in range(length * lane // lanes, length * (lane + 1) // lanes):
        item = i64(queues[queue * len(waits) + place])
        take_lowest(graph, item)
        for at in range(graph[0][item], graph[0][item + 1]):
            if successors[at] >= 0 and add_to(waits, successors[at], -1) == 1:
                queues[following * len(waits) + add_to(lengths, following, 1)] = successors[at]


@kernel(cost=200, grain=1)
def _round(task: int, lanes: int, *arrays: Array) -> None:
    _work_through(task // lanes, task % lanes, lanes, arrays[:4], arrays[4:])


@kernel(cost=1)
def _narrow_rounds(_: int, *arrays: Array) -> None:
    queue, lengths = 0, arrays[3]
    while queue or 0 < lengths[0] <= _NARROW:
        _work_through(queue, 0, 1, arrays[:4], arrays[4:])
        queue = (queue + 1) % _QUEUES


@kernel(cost=30)
def fit_item(place: int, order: Array, *graph: Array) -> None:
    take_lowest(graph, i64(order[place]))


@compiled
def _fit_in_turn(order: np.ndarray, graph: Graph) -> None:
    for place in range(len(order)):
        take_lowest(graph, i64(order[place]))


def _schedule(incidence: Incidence, order: Array) -> tuple[Array, ...]:
    """Who follows each entry in its clique, how many each item waits for, the queues and their lengths."""
    device, count, size = incidence.device, incidence.num_items, incidence.memberships.entries.size
    keys = scratch("clique and rank", size, np.int64, device)
    links, owners, successors = (
        scratch(name, size, np.int32, device) for name in ("entry links", "entry owners", "successors")
    )
    waits, queues = (
        scratch("waits", count, np.int32, device),
        scratch("queues", _QUEUES * count, np.int32, device),
    )
    lengths = scratch("queue lengths", _QUEUES, np.int32, device)
    run(device, _key_entries.over(0, count, order, *incidence.memberships, keys, links, owners))
    radix_sort_pairs(keys, links, end_bit=((incidence.cliques.size + 1) * count).bit_length())
    run(
        device,
        fill.over(0, count, waits, 0),
        fill.over(0, _QUEUES, lengths, 0),
        _link.over(0, size, keys, links, owners, successors, waits),
        _queue_first.over(0, count, waits, queues, lengths),
    )
    return successors, waits, queues, lengths


def fitted(incidence: Incidence, order: Array) -> Graph:
    """The graph with the colors that first-fit gives in `order`."""
    device, count, graph = incidence.device, incidence.num_items, new_graph(incidence)
    run(device, *clearing(graph))
    if device == "cpu" and (count < LEAST_ITEMS or numba.get_num_threads() < LEAST_THREADS):
        _fit_in_turn(order, graph)
    elif count:
        schedule, lanes = _schedule(incidence, order), min(count, LANES[device])
        turn = [_round.over(q * lanes, (q + 1) * lanes, lanes, *schedule, *graph) for q in range(_QUEUES)]
        narrow = _narrow_rounds.over(0, 1, *schedule, *graph)
        rounds = program([*turn * (_ROUNDS_A_LOOK // _QUEUES), narrow], device)
        while to_host(schedule[-1])[0]:
            rounds()
    return graph
