"""Which rank owns which nodes. Rank r has `ranges[r]` up to `ranges[r + 1]`."""

from typing import Any

import numpy as np

from ...arrays.arguments import MAX_ITEMS, integer_array
from ...runtime.devices import host_view
from .team import Team


def even_ranges(count: int, parts: int) -> np.ndarray:
    """Return ranges of nearly equal lengths. As in PETSc, the first ranks take one more."""
    ranks = np.arange(parts + 1, dtype=np.int64)
    return ranks * (count // parts) + np.minimum(ranks, count % parts)


def ranges_of_lengths(team: Team, length: int) -> np.ndarray:
    """Return the ranges in which each rank has the `length` that it passes."""
    return np.cumsum([0, *team.all_gather(length)], dtype=np.int64)


def checked_ranges(team: Team, ownership: Any) -> np.ndarray:
    """Return the ranges for a user's `ownership`: this rank's (start, stop), or all the boundaries."""
    if isinstance(ownership, range) and ownership.step == 1:
        ownership = ownership.start, ownership.stop
    ends = host_view(integer_array(ownership, "ownership"), "ownership").tolist()
    if len(ends) not in (2, team.size + 1):
        wanted = f"this rank's (start, stop), or {team.size + 1} boundaries"
        raise ValueError(f"ownership must be {wanted}, not {len(ends)} numbers")
    own_span = ends if len(ends) == 2 else ends[team.rank : team.rank + 2]
    spans = team.all_gather(own_span)
    reached = 0
    for rank, (start, stop) in enumerate(spans):
        if start != reached or not 0 <= stop - start <= MAX_ITEMS:
            raise ValueError(
                f"ownership: rank {rank} has {start} to {stop}, but must start at {reached} "
                f"and have 0 to {MAX_ITEMS:,} nodes"
            )
        reached = stop
    return np.array([0, *(stop for _, stop in spans)], np.int64)
