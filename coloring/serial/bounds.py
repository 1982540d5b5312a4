"""Find a number of colors that no valid coloring can go below.

An item needs a color that none of its neighbors has, so the graph needs one more than any
neighborhood does. Solving small neighborhoods exactly finds cliques, odd wheels and their like.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.intrinsics import count_bits, trailing_zeros
from ...runtime.kinds import i64, u64
from ..palette import bit_of
from .conflicts import Conflicts, neighbor, neighborhood

_WORD_BITS = 64  # The most nodes of a neighborhood that are searched, so that a set of them is one word.
_MAX_BACKTRACKING_STEPS = 400
_MAX_WHEELS = 8  # How many large hubs are searched for an odd cycle among their neighbors.

# The marks of the search for an odd cycle. The two sides are 1 and -1.
_OUTSIDE = 0
_UNVISITED = 2


class _Workspace(NamedTuple):
    """Room for the graph of one neighborhood, whose nodes are numbered from 0.

    Attributes:
        node_of_item: For each item of the whole graph, its node plus one, or 0 if it is not among them.
        items: The item of each node.
        adjacency: Each node's neighbors, as bits.
        order: The nodes in the order in which the search colors them.
        chosen_colors: The color that the search has given to each place of `order`.
        color_classes: Each color's nodes, as bits.
    """

    node_of_item: np.ndarray
    items: np.ndarray
    adjacency: np.ndarray
    order: np.ndarray
    chosen_colors: np.ndarray
    color_classes: np.ndarray


def _new_workspace(num_items: int) -> _Workspace:
    """Allocate the room to search the neighborhoods of a graph of so many items."""
    return _Workspace(
        node_of_item=np.zeros(num_items, np.int8),
        items=np.empty(_WORD_BITS, np.int64),
        adjacency=np.empty(_WORD_BITS, np.uint64),
        order=np.empty(_WORD_BITS, np.int64),
        chosen_colors=np.empty(_WORD_BITS, np.int64),
        color_classes=np.empty(_WORD_BITS, np.uint64),
    )


@inline
def _order_nodes(adjacency: np.ndarray, num_nodes: int, order: np.ndarray) -> int:
    """Order a small graph: a greedy clique first, then always the node with most edges to those before.

    Returns the size of that clique.
    """
    all_nodes = ~u64(0) >> u64(_WORD_BITS - num_nodes)
    unordered = all_nodes
    clique_candidates = all_nodes  # Those that are adjacent to every node so far.
    clique_size = 0
    for place in range(num_nodes):
        choices = clique_candidates if clique_candidates else unordered
        counted = clique_candidates if clique_candidates else all_nodes ^ unordered
        best = 0
        most_edges = -1
        while choices:
            node = trailing_zeros(choices)
            choices &= choices - u64(1)
            num_edges = count_bits(adjacency[node] & counted)
            if num_edges > most_edges:
                best = node
                most_edges = num_edges
        if clique_candidates:
            clique_size += 1
        order[place] = best
        unordered ^= bit_of(best)
        clique_candidates &= adjacency[best]
    return clique_size


@inline
def _cannot_color(
    workspace: _Workspace, num_nodes: int, clique_size: int, num_colors: int
) -> tuple[bool, int]:
    """Return whether backtracking proves that `num_colors` are too few, and the steps that it took.

    The first `clique_size` nodes of the order are a clique, so their colors can be settled beforehand.
    """
    order = workspace.order
    chosen_colors = workspace.chosen_colors
    color_classes = workspace.color_classes
    for color in range(num_colors):
        color_classes[color] = bit_of(order[color]) if color < clique_size else u64(0)
    place = clique_size
    color = 0
    for step in range(_MAX_BACKTRACKING_STEPS):
        if place == num_nodes:
            return False, step
        while color < num_colors and color_classes[color] & workspace.adjacency[order[place]]:
            color += 1
        if color < num_colors:
            color_classes[color] |= bit_of(order[place])
            chosen_colors[place] = color
            place += 1
            color = 0
        elif place == clique_size:
            return True, step
        else:
            place -= 1
            undone = chosen_colors[place]
            color_classes[undone] ^= bit_of(order[place])
            # Unused colors are all alike, so one of them is enough to try.
            color = undone + 1 if color_classes[undone] else num_colors
    return False, _MAX_BACKTRACKING_STEPS


@compiled
def _search_neighborhoods(
    conflicts: Conflicts, colors: np.ndarray, workspace: _Workspace, bound: int, ceiling: int, budget: int
) -> tuple[int, int]:
    """Raise `bound` by solving each item's neighborhood, until it reaches `ceiling` or the budget is spent.

    Returns the bound, and the last item whose neighborhood was looked at.
    """
    node_of_item = workspace.node_of_item
    items = workspace.items
    adjacency = workspace.adjacency
    last_hub = -1
    for hub in range(len(colors)):
        if bound >= min(ceiling, _WORD_BITS) or budget < 0:
            break
        last_hub = hub
        start, stop = neighborhood(conflicts, hub)
        num_nodes = min(i64(stop - start), _WORD_BITS)
        colors_around = u64(0)
        for node in range(num_nodes):
            items[node] = neighbor(conflicts, start + u64(node))
            colors_around |= bit_of(colors[items[node]])
        budget -= conflicts.degrees[hub] // 4
        if count_bits(colors_around) < bound:  # The coloring in hand already shows that fewer will do here.
            continue

        # List the edges among the neighbors. Leaving out those of a huge hub can only weaken the bound.
        for node in range(num_nodes):
            node_of_item[items[node]] = node + 1
        for node in range(num_nodes):
            adjacency[node] = 0
            if conflicts.degrees[items[node]] <= _WORD_BITS * _WORD_BITS:
                for at in range(*neighborhood(conflicts, items[node])):
                    other = node_of_item[neighbor(conflicts, at)] - 1
                    adjacency[node] |= u64(other >= 0) << u64(other & 63)
                budget -= conflicts.degrees[items[node]]
        for node in range(num_nodes):
            node_of_item[items[node]] = 0

        # The hub needs one color more than its neighbors do.
        clique_size = _order_nodes(adjacency, num_nodes, workspace.order)
        bound = max(bound, clique_size + 1)
        is_proved = True
        while is_proved and bound < min(ceiling, _WORD_BITS):
            is_proved, steps = _cannot_color(workspace, num_nodes, clique_size, bound - 1)
            budget -= steps * bound + num_nodes * num_nodes // 2
            if is_proved:
                bound += 1
    return bound, last_hub


@compiled
def _has_odd_cycle(conflicts: Conflicts, items: np.ndarray, sides: np.ndarray, queue: np.ndarray) -> bool:
    """Return whether there is an odd cycle among `items`, by trying to put them on two sides.

    `sides` must be _OUTSIDE everywhere, and is left so unless a cycle is found.
    """
    for item in items:
        sides[item] = _UNVISITED
    for root in items:
        if sides[root] != _UNVISITED:
            continue
        queue[0] = root
        sides[root] = 1
        head = 0
        tail = 1
        while head < tail:
            item = queue[head]
            head += 1
            for at in range(*neighborhood(conflicts, item)):
                other = neighbor(conflicts, at)
                if sides[other] == sides[item]:
                    return True
                if sides[other] == _UNVISITED:
                    sides[other] = -sides[item]
                    queue[tail] = other
                    tail += 1
    for item in items:
        sides[item] = _OUTSIDE
    return False


@compiled
def _greedy_clique_size(
    conflicts: Conflicts, hub: int, neighbors_in_clique: np.ndarray, candidates: np.ndarray
) -> int:
    """Grow a clique from `hub`, always by the candidate of highest degree, and return its size.

    `neighbors_in_clique` must be all zero. An item is a candidate while that count equals the clique's size.
    """
    size = 0
    candidates[0] = hub
    num_candidates = 1
    while num_candidates:
        member = candidates[0]
        for item in candidates[:num_candidates]:
            member = item if conflicts.degrees[item] > conflicts.degrees[member] else member
        size += 1
        num_candidates = 0
        for at in range(*neighborhood(conflicts, member)):
            other = neighbor(conflicts, at)
            neighbors_in_clique[other] += 1
            if neighbors_in_clique[other] == size:
                candidates[num_candidates] = other
                num_candidates += 1
    return size


def hardest_item(conflicts: Conflicts, colors: np.ndarray, bound: int, budget: int) -> int | None:
    """Return an item that, with its neighbors, needs `bound` colors, or None if the search finds none."""
    if conflicts.crowded.size:
        return None
    workspace = _new_workspace(len(colors))
    proved, item = _search_neighborhoods(conflicts, colors, workspace, bound - 1, bound, budget)
    return item if proved >= bound else None


def lower_bound(conflicts: Conflicts, colors: np.ndarray, budget: int) -> int:
    """Return a number of colors that no valid coloring can go below.

    `colors` is any valid coloring: it shows where to look, and when to stop. `budget` is in visits to a
    neighbor.
    """
    num_items = len(colors)
    ceiling = int(colors.max(initial=-1)) + 1
    bound = min(ceiling, 2 if conflicts.degrees.any() else 1)
    if conflicts.is_implied:
        largest_clique = int(np.diff(conflicts.starts).max(initial=0))
        bound = max(bound, largest_clique)
    if bound == ceiling or conflicts.crowded.size:
        return bound
    bound, _ = _search_neighborhoods(conflicts, colors, _new_workspace(num_items), bound, ceiling, budget)

    sides = np.full(num_items, _OUTSIDE, np.int8)
    queue = np.empty(num_items, np.int32)
    if ceiling > max(_WORD_BITS, bound):  # There may be a clique that is too large for a word of bits.
        hub = int(colors.argmax())
        bound = max(bound, _greedy_clique_size(conflicts, hub, np.zeros(num_items, np.int32), queue))
    if bound == 2 < ceiling and _has_odd_cycle(conflicts, np.arange(num_items, dtype=np.int32), sides, queue):
        bound = 3
        sides[:] = _OUTSIDE
    if bound == 3 < ceiling and not conflicts.is_implied:
        # There may be an odd wheel that is too large for a word of bits.
        for hub in np.flatnonzero(conflicts.degrees > _WORD_BITS)[:_MAX_WHEELS]:
            rim = conflicts.members[conflicts.starts[hub] : conflicts.starts[hub + 1]]
            if _has_odd_cycle(conflicts, rim, sides, queue):
                return 4
    return bound
