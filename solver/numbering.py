"""The solver's own particle order. Users never see it."""

import numpy as np

from ..arrays.compiling import compiled
from ..arrays.rows import Rows, stacked
from ..coloring.conflicts import Conflicts, conflicts_of, is_crowded, neighbor, neighborhood
from ..coloring.sources import Problem
from .model import Model


@compiled
def _breadth_first(conflicts: Conflicts, roots: np.ndarray, order: np.ndarray, seen: np.ndarray) -> None:
    done = found = 0
    for root in roots:
        if not seen[root]:
            order[found], seen[root] = root, True
            found += 1
        while done < found:
            if not is_crowded(conflicts, order[done]):
                for at in range(*neighborhood(conflicts, order[done])):
                    other = neighbor(conflicts, at)
                    if not seen[other]:
                        order[found], seen[other] = other, True
                        found += 1
            done += 1


def local_order(model: Model) -> np.ndarray:
    """Free particles breadth first, so that a thread's share is one patch; then the fixed ones."""
    count = len(model.points)
    order = np.arange(count, dtype=np.int32)
    if model.constraints:
        conflicts = conflicts_of(
            Problem(count, stacked([Rows.uniform(part.indices) for part in model.constraints]))
        )
        # The first search ends on the rim, and a search from the rim has narrow fronts.
        for _ in range(2):
            _breadth_first(conflicts, order[::-1].copy(), order, np.zeros(count, bool))
    fixed = model.inverse_masses[order] == 0
    return np.concatenate([order[~fixed], order[fixed]])
