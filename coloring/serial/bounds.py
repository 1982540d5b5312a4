"""A number of colors that no valid coloring can go below.

An item needs a color that none of its neighbors has, so the graph needs one more than any
neighborhood does. Solving small neighborhoods exactly finds cliques, odd wheels and their like.
"""

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import count_bits, trailing_zeros
from ...runtime.kinds import i64, u64
from ..palette import bit_of
from .conflicts import Conflicts, neighbor, neighborhood

_WORD = 64
_MOST_STEPS = 400


@inline
def _order_by_links(links: np.ndarray, count: int, order: np.ndarray) -> int:
    """Order a small graph: a greedy clique first, then always the node with most links to those before.

    Returns the size of that clique.
    """
    left = candidates = ~u64(0) >> u64(_WORD - count)
    everyone, clique = left, 0
    for place in range(count):
        pool = candidates if candidates else left
        among, best, most = candidates if candidates else everyone ^ left, 0, -1
        while pool:
            node = trailing_zeros(pool)
            pool &= pool - u64(1)
            if count_bits(links[node] & among) > most:
                best, most = node, count_bits(links[node] & among)
        clique += candidates != 0
        order[place], left, candidates = best, left ^ bit_of(best), candidates & links[best]
    return clique


@inline
def _cannot_color(
    links: np.ndarray,
    count: int,
    order: np.ndarray,
    clique: int,
    limit: int,
    chosen: np.ndarray,
    classes: np.ndarray,
) -> tuple[bool, int]:
    """Whether backtracking proves that `limit` colors are too few, and the steps that it took."""
    for color in range(limit):
        classes[color] = bit_of(order[color]) if color < clique else u64(0)
    place, color = clique, 0
    for step in range(_MOST_STEPS):
        if place == count:
            return False, step
        while color < limit and classes[color] & links[order[place]]:
            color += 1
        if color < limit:
            classes[color] |= bit_of(order[place])
            chosen[place], place, color = color, place + 1, 0
        elif place == clique:
            return True, step
        else:
            place -= 1
            classes[chosen[place]] ^= bit_of(order[place])
            # Unused colors are all alike, so one of them is enough to try.
            color = chosen[place] + 1 if classes[chosen[place]] else limit
    return False, _MOST_STEPS


@compiled
def _search_neighborhoods(
    conflicts: Conflicts,
    colors: np.ndarray,
    places: np.ndarray,
    small: np.ndarray,
    masks: np.ndarray,
    bound: int,
    ceiling: int,
    budget: int,
) -> tuple[int, int]:
    """Returns the bound, and the last item that it looked around."""
    looked = -1
    nodes, order, chosen, links, classes = small[0], small[1], small[2], masks[0], masks[1]
    for hub in range(len(colors)):
        if bound >= min(ceiling, _WORD) or budget < 0:
            break
        first, last = neighborhood(conflicts, hub)
        looked = hub
        count, seen = min(i64(last - first), _WORD), u64(0)
        for k in range(count):
            nodes[k] = neighbor(conflicts, first + u64(k))
            seen |= bit_of(colors[nodes[k]])
        budget -= conflicts.degrees[hub] // 4
        if count_bits(seen) < bound:  # The coloring in hand already shows that fewer will do here.
            continue
        for k in range(count):
            places[nodes[k]] = k + 1
        for k in range(count):
            links[k] = 0
            if conflicts.degrees[nodes[k]] <= _WORD * _WORD:
                for at in range(*neighborhood(conflicts, nodes[k])):
                    place = places[neighbor(conflicts, at)]
                    links[k] |= u64(place > 0) << u64((place - 1) & 63)
                budget -= conflicts.degrees[nodes[k]]
        for k in range(count):
            places[nodes[k]] = 0
        clique = _order_by_links(links, count, order)
        bound = max(bound, clique + 1)
        proved = True
        while proved and bound < min(ceiling, _WORD):
            proved, steps = _cannot_color(links, count, order, clique, bound - 1, chosen, classes)
            bound, budget = bound + proved, budget - steps * bound - count * count // 2
    return bound, looked


@compiled
def _has_odd_cycle(conflicts: Conflicts, nodes: np.ndarray, sides: np.ndarray, queue: np.ndarray) -> bool:
    """Among `nodes`. `sides` is zero for all others, and is left so unless a cycle is found."""
    for node in nodes:
        sides[node] = 2
    for root in nodes:
        if sides[root] != 2:
            continue
        queue[0], sides[root], done, found = root, 1, 0, 1
        while done < found:
            node = queue[done]
            done += 1
            for at in range(*neighborhood(conflicts, node)):
                other = neighbor(conflicts, at)
                if sides[other] == sides[node]:
                    return True
                if sides[other] == 2:
                    queue[found], sides[other] = other, -sides[node]
                    found += 1
    for node in nodes:
        sides[node] = 0
    return False


@compiled
def _clique_around(conflicts: Conflicts, hub: int, shared: np.ndarray, pool: np.ndarray) -> int:
    """The size of a greedy clique. `shared`, all zero at first, counts each item's neighbors in it."""
    size, count = 0, 1
    pool[0] = hub
    while count:
        member = pool[0]
        for item in pool[:count]:
            member = item if conflicts.degrees[item] > conflicts.degrees[member] else member
        size, count = size + 1, 0
        for at in range(*neighborhood(conflicts, member)):
            other = neighbor(conflicts, at)
            shared[other] += 1
            if shared[other] == size:
                pool[count], count = other, count + 1
    return size


def _scratch(count: int) -> tuple[np.ndarray, ...]:
    return np.zeros(count, np.int8), np.empty((3, _WORD), np.int64), np.empty((2, _WORD), np.uint64)


def hardest_item(conflicts: Conflicts, colors: np.ndarray, bound: int, budget: int) -> int | None:
    """One that, with its neighbors, needs `bound` colors, if the search finds it."""
    if conflicts.crowded.size:
        return None
    found, item = _search_neighborhoods(conflicts, colors, *_scratch(len(colors)), bound - 1, bound, budget)
    return item if found >= bound else None


def lower_bound(conflicts: Conflicts, colors: np.ndarray, budget: int) -> int:
    """`colors` is any valid coloring: it shows where to look, and when to stop."""
    count, ceiling = len(colors), int(colors.max(initial=-1)) + 1
    bound = min(ceiling, 2 if conflicts.degrees.any() else 1)
    if conflicts.memberships.size:
        bound = max(bound, int(np.diff(conflicts.starts).max(initial=0)))
    if bound == ceiling or conflicts.crowded.size:
        return bound
    bound = _search_neighborhoods(conflicts, colors, *_scratch(count), bound, ceiling, budget)[0]

    sides, queue = np.zeros(count, np.int8), np.empty(count, np.int32)
    if _WORD < ceiling > bound:  # Cliques too large for a word of bits.
        bound = max(bound, _clique_around(conflicts, int(colors.argmax()), np.zeros(count, np.int32), queue))
    if bound == 2 < ceiling and _has_odd_cycle(conflicts, np.arange(count, dtype=np.int32), sides, queue):
        bound, sides[:] = 3, 0
    if bound == 3 < ceiling and conflicts.memberships.size == 0:
        # Wheels too large for a word of bits.
        for hub in np.flatnonzero(conflicts.degrees > _WORD)[:8]:
            if _has_odd_cycle(
                conflicts, conflicts.members[conflicts.starts[hub] : conflicts.starts[hub + 1]], sides, queue
            ):
                return 4
    return bound
