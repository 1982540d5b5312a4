"""First-fit in a given order, many items at a time (Jones and Plassmann 1993).

In each clique an item waits for the member just before it. A round colors all that wait for
nobody, who therefore share no clique. Each item sees just what it would see in a serial loop,
so the result is that loop's however the threads run, and each item is visited once.
"""

from typing import NamedTuple

import numba
import numpy as np

from ...arrays import array_cast, radix_sort_pairs, to_host
from ...arrays.layouts import first_rows
from ...arrays.rows import Rows, row_span
from ...runtime.compiling import inline
from ...runtime.devices import scratch
from ...runtime.intrinsics import atomic_add
from ...runtime.kernels import fill, kernel
from ...runtime.kinds import DeviceArray, GpuArray, i64
from ...runtime.programs import launch, prepare
from ..palette import Palette, clearing_launches, fit_serially, new_palette, take_lowest
from ..problem import Problem
from .incidence import WORKERS

# A round reads one queue, fills the next, and empties the third.
_NUM_QUEUES = 3
# The host looks whether any item is left only after this many cycles through the queues.
_CYCLES_PER_LOOK = 8
# One thread colors this many items in about the time of a launch. In a huge clique, a round colors one.
_NARROW_ROUND = 2

# Rounds do several times the work of the serial loop, so on the CPU they need both of these.
MIN_THREADS = 16
MIN_ITEMS = 1_000_000


class _Schedule(NamedTuple):
    """Who waits for whom, and who is ready.

    Attributes:
        successors: For each entry of the memberships, the next item of that clique in the order, or -1.
        wait_counts: For each item, in how many cliques the member before it has no color yet.
        queues: The items that are ready, in _NUM_QUEUES queues end to end, each with room for all items.
        queue_lengths: The number of items in each queue.
    """

    successors: DeviceArray
    wait_counts: DeviceArray
    queues: DeviceArray
    queue_lengths: DeviceArray


@kernel(cost=2)
def _key_entries(
    rank: int,
    order: DeviceArray,
    memberships: Rows,
    keys: DeviceArray,
    entries: DeviceArray,
    item_of_entry: DeviceArray,
) -> None:
    """Give an item's entries keys that sort by clique and then by the item's `rank` in the order.

    Padding gets the keys below the number of items.
    """
    item = order[rank]
    start, stop = row_span(memberships, i64(item))
    for at in range(start, stop):
        # Padding is the clique -1.
        keys[at] = (memberships.entries[at] + 1) * len(order) + rank
        entries[at] = at
        item_of_entry[at] = item


@kernel(cost=8)
def _link_to_successor(
    place: int,
    keys: DeviceArray,
    entries: DeviceArray,
    item_of_entry: DeviceArray,
    successors: DeviceArray,
    wait_counts: DeviceArray,
) -> None:
    """Make the item of the next sorted entry wait for this one's, if they are two items of one clique."""
    num_items = len(wait_counts)
    key = keys[place]
    next_key = keys[min(place + 1, len(keys) - 1)]
    successor = -1
    if key >= num_items and next_key != key and next_key // num_items == key // num_items:
        successor = item_of_entry[entries[place + 1]]
        atomic_add(wait_counts, successor, 1)
    successors[entries[place]] = successor


@kernel(cost=2)
def _queue_if_ready(
    item: int, wait_counts: DeviceArray, queues: DeviceArray, queue_lengths: DeviceArray
) -> None:
    """Put an item in the first queue, if it waits for nobody."""
    if wait_counts[item] == 0:
        queues[atomic_add(queue_lengths, 0, 1)] = item


@inline
def _color_queue(queue: int, worker: int, num_workers: int, schedule: _Schedule, palette: Palette) -> None:
    """Color one worker's share of a queue, and put the items that become ready in the next queue."""
    successors, wait_counts, queues, queue_lengths = schedule
    num_items = len(wait_counts)
    length = i64(queue_lengths[queue])
    next_queue = (queue + 1) % _NUM_QUEUES
    if worker == 0:
        queue_lengths[(queue + 2) % _NUM_QUEUES] = 0
    for place in range(length * worker // num_workers, length * (worker + 1) // num_workers):
        item = i64(queues[queue * num_items + place])
        take_lowest(palette, item)
        start, stop = row_span(palette.memberships, item)
        for at in range(start, stop):
            # `atomic_add` returns the old count, so 1 means that this was the successor's last wait.
            if successors[at] >= 0 and atomic_add(wait_counts, successors[at], -1) == 1:
                queues[next_queue * num_items + atomic_add(queue_lengths, next_queue, 1)] = successors[at]


@kernel(cost=200, grain=1)
def _round(task: int, num_workers: int, schedule: _Schedule, palette: Palette) -> None:
    """Do one worker's work in a round. `task` is `queue * num_workers + worker`."""
    _color_queue(task // num_workers, task % num_workers, num_workers, schedule, palette)


@kernel(cost=1)
def _narrow_rounds(_: int, schedule: _Schedule, palette: Palette) -> None:
    """Run whole cycles of rounds on one thread, for as long as each starts with very few items."""
    queue_lengths = schedule.queue_lengths
    queue = 0
    # A cycle that has begun is finished, since the launches that follow start from queue 0.
    while queue != 0 or 0 < queue_lengths[0] <= _NARROW_ROUND:
        _color_queue(queue, 0, 1, schedule, palette)
        queue = (queue + 1) % _NUM_QUEUES


@kernel(cost=30)
def fit_item(place: int, order: DeviceArray, palette: Palette) -> None:
    """Give the item at one place of `order` its lowest free color. A launch's items must not conflict."""
    take_lowest(palette, i64(order[place]))


def _build_schedule(problem: Problem, memberships: Rows, order: DeviceArray) -> _Schedule:
    """Chain the members of each clique as they come in `order`, and queue those that wait for nobody."""
    device = problem.device
    num_items = problem.num_items
    num_entries = memberships.entries.size
    keys = scratch("clique and rank", num_entries, np.int64, device)
    entries = scratch("entry links", num_entries, np.int32, device)
    item_of_entry = scratch("entry owners", num_entries, np.int32, device)
    successors = scratch("successors", num_entries, np.int32, device)
    wait_counts = scratch("waits", num_items, np.int32, device)
    queues = scratch("queues", _NUM_QUEUES * num_items, np.int32, device)
    queue_lengths = scratch("queue lengths", _NUM_QUEUES, np.int32, device)
    launch(device, _key_entries.over(0, num_items, order, memberships, keys, entries, item_of_entry))
    key_limit = (problem.cliques.size + 1) * num_items
    radix_sort_pairs(keys, entries, end_bit=key_limit.bit_length())
    launch(
        device,
        fill.over(0, num_items, wait_counts, 0),
        fill.over(0, _NUM_QUEUES, queue_lengths, 0),
        _link_to_successor.over(0, num_entries, keys, entries, item_of_entry, successors, wait_counts),
        _queue_if_ready.over(0, num_items, wait_counts, queues, queue_lengths),
    )
    return _Schedule(successors, wait_counts, queues, queue_lengths)


def fit_in_rounds(problem: Problem, order: DeviceArray, taken: GpuArray | None = None) -> Palette:
    """Return a palette with the colors that first-fit gives in `order`, on the problem's device.

    On the GPU, `taken` may give each clique the bits of those of the first 64 colors that it must avoid.
    """
    device = problem.device
    num_items = problem.num_items
    if device == "cpu" and (num_items < MIN_ITEMS or numba.get_num_threads() < MIN_THREADS):
        return fit_serially(problem, to_host(order))
    palette = new_palette(problem)
    launch(device, *clearing_launches(palette))
    if taken is not None:
        array_cast(taken, first_rows(palette.words, taken.size))
    if num_items == 0:
        return palette
    schedule = _build_schedule(problem, palette.memberships, order)
    num_workers = min(num_items, WORKERS[device])
    cycle = [
        _round.over(queue * num_workers, (queue + 1) * num_workers, num_workers, schedule, palette)
        for queue in range(_NUM_QUEUES)
    ]
    launches = [*cycle * _CYCLES_PER_LOOK, _narrow_rounds.over(0, 1, schedule, palette)]
    run_rounds = prepare(device, *launches)
    while to_host(schedule.queue_lengths)[0]:
        run_rounds()
    return palette
