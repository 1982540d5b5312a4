"""Colorings of scenes that don't touch, put together without coloring again."""

from collections.abc import Iterable

import numpy as np

from ..arrays.arguments import MAX_ITEMS, whole_number
from ..runtime.devices import host_view
from .result import Coloring


def merge(colorings: Iterable[Coloring]) -> Coloring:
    """One coloring of the items of all the parts, numbered in the order given.

    No item of one part may conflict with an item of another. The result has as many colors as
    the part with the most. Each part's colors are permuted to keep the groups even, so copies
    of a scene don't all sweep in the same order. Labels are not kept, since parts may share them, and
    nor are fixed colors or a cap on a group. Overflows are joined.

    >>> merge([Coloring([0, 0, 1]), Coloring([0, 0, 1])]).colors.tolist()
    [0, 0, 1, 1, 1, 0]
    """
    parts = list(colorings)
    if not all(isinstance(part, Coloring) for part in parts):
        raise TypeError("merge takes a list of Colorings")
    for part in set(parts):
        part._unedited()
    if not parts:
        return Coloring(np.empty(0, np.int32))
    starts = np.cumsum([0, *(part._colors.size for part in parts)])
    whole_number(int(starts[-1]), "the number of items")
    totals = np.zeros(max(part.num_colors for part in parts))
    colors = np.empty(starts[-1], np.int32)
    ranked = {id(part): np.argsort(-part.loads, kind="stable") for part in {id(p): p for p in parts}.values()}
    # Big parts go first, so that small ones can fill what they leave; heavy groups go to light colors.
    for i in np.argsort([-part.loads.max(initial=0) for part in parts], kind="stable"):
        part, renamed = parts[i], np.empty(parts[i].num_colors, np.int32)
        renamed[ranked[id(part)]] = np.argsort(totals, kind="stable")[: part.num_colors]
        totals[renamed] += part.loads
        colors[starts[i] : starts[i + 1]] = np.append(renamed, -1)[host_view(part._colors, "a coloring")]

    weights = clusters = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([np.ones(p._colors.size) if p.weights is None else p.weights for p in parts])
    if any(part.clusters is not None for part in parts):
        own = [np.arange(part._colors.size) if part.clusters is None else part.clusters for part in parts]
        clusters = np.concatenate([ids + start for ids, start in zip(own, starts, strict=False)])
    bound = max(part.lower_bound for part in parts)
    target = max((part.target for part in parts if part.target is not None), default=None)
    merged = Coloring._with_overflow(colors, weights=weights, clusters=clusters)
    merged._note(_bending=all(p._bending for p in parts), _distance=min(p._distance for p in parts))
    return merged._note(lower_bound=bound, target=target)._for(parts[0]._library)


def replicate(coloring: Coloring, copies: int) -> Coloring:
    """`merge` of so many copies: item i of copy k is item `k * n + i`."""
    if not isinstance(coloring, Coloring):
        raise TypeError(f"replicate takes a Coloring, not a {type(coloring).__name__}")
    return merge([coloring] * whole_number(copies, "copies", 0, MAX_ITEMS // max(coloring._colors.size, 1)))
