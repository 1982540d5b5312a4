"""Put together the colorings of scenes that don't touch, without coloring again."""

from collections.abc import Iterable

import numpy as np

from ..arrays.arguments import MAX_ITEMS, whole_number
from ..runtime.devices import host_view
from .record import ColorArrays, Provenance, build_arrays_with_overflow
from .result import Coloring, arrays_of, new_coloring, output_library, provenance_of, unedited_arrays


def _merge_colors(parts: list[ColorArrays], starts: np.ndarray) -> np.ndarray:
    """Return the colors of all items, with each part's permuted to keep the groups even.

    Part i has the items from `starts[i]` up to `starts[i + 1]`.
    """
    total_loads = np.zeros(max(part.num_colors for part in parts))
    colors = np.empty(starts[-1], np.int32)
    # A part may be listed many times, and is ranked only once.
    heaviest_first = {part: np.argsort(-part.loads, kind="stable") for part in set(parts)}
    # Big parts go first, so that small ones can fill what they leave; heavy groups go to light colors.
    for i in np.argsort([-part.loads.max(initial=0) for part in parts], kind="stable"):
        part = parts[i]
        lightest_first = np.argsort(total_loads, kind="stable")
        new_colors = np.empty(part.num_colors, np.int32)
        new_colors[heaviest_first[part]] = lightest_first[: part.num_colors]
        total_loads[new_colors] += part.loads
        # The overflow's color -1 picks the appended -1.
        colors[starts[i] : starts[i + 1]] = np.append(new_colors, -1)[host_view(part.colors, "a coloring")]
    return colors


def _merge_weights(parts: list[ColorArrays]) -> np.ndarray | None:
    """Return the weights of all items, with 1 where a part has none, or None if no part has any."""
    if all(part.weights is None for part in parts):
        return None
    return np.concatenate(
        [np.ones(part.num_items) if part.weights is None else part.weights for part in parts]
    )


def _merge_clusters(parts: list[ColorArrays], starts: np.ndarray) -> np.ndarray | None:
    """Return the clusters of all items, or None if no part has any. An item in none becomes its own."""
    if all(part.clusters is None for part in parts):
        return None
    shifted = []
    for part, start in zip(parts, starts[:-1], strict=True):
        clusters = np.arange(part.num_items) if part.clusters is None else part.clusters
        shifted.append(clusters + start)
    return np.concatenate(shifted)


def merge(colorings: Iterable[Coloring]) -> Coloring:
    """Return one coloring of the items of all the parts, numbered in the order given.

    No item of one part may conflict with an item of another. The result has as many colors as
    the part with the most. Each part's colors are permuted to keep the groups even, so copies
    of a scene don't all sweep in the same order. Labels are not kept, since parts may share them, and
    nor are fixed colors or a cap on a group. Overflows are joined.

    >>> merge([Coloring([0, 0, 1]), Coloring([0, 0, 1])]).colors.tolist()
    [0, 0, 1, 1, 1, 0]
    """
    colorings = list(colorings)
    if not all(isinstance(coloring, Coloring) for coloring in colorings):
        raise TypeError("merge takes a list of Colorings")
    if not colorings:
        return Coloring(np.empty(0, np.int32))
    unedited = {coloring: unedited_arrays(coloring) for coloring in set(colorings)}
    parts = [unedited[coloring] for coloring in colorings]
    starts = np.cumsum([0, *(part.num_items for part in parts)])
    whole_number(int(starts[-1]), "the number of items")
    arrays = build_arrays_with_overflow(
        _merge_colors(parts, starts), _merge_weights(parts), _merge_clusters(parts, starts)
    )

    # The result promises only what every part does.
    origins = [provenance_of(coloring) for coloring in colorings]
    provenance = Provenance(
        lower_bound=max(origin.lower_bound for origin in origins),
        target=max((origin.target for origin in origins if origin.target is not None), default=None),
        bending=all(origin.bending for origin in origins),
        distance=min(origin.distance for origin in origins),
    )
    return new_coloring(arrays, provenance, library=output_library(colorings[0]))


def replicate(coloring: Coloring, copies: int) -> Coloring:
    """Return the `merge` of so many copies of a coloring of n items: item i of copy k is item `k * n + i`."""
    if not isinstance(coloring, Coloring):
        raise TypeError(f"replicate takes a Coloring, not a {type(coloring).__name__}")
    max_copies = MAX_ITEMS // max(arrays_of(coloring).num_items, 1)
    return merge([coloring] * whole_number(copies, "copies", 0, max_copies))
