"""Finding the rows of one table in another."""

import numpy as np

from ..arrays.rows import starts_of


def paired(wanted: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """For each wanted row, return the index of an equal offered row, or -1.

    No offered row is used twice. Where several are equal, the first goes to the first, and so on.
    """
    rows = np.concatenate([offered, wanted])
    if len(rows) == 0:
        return np.empty(0, np.int64)
    # The sort is stable, so each run of equal rows has the offered ones first.
    order = np.lexsort(rows.T)
    is_first = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    run = np.cumsum(is_first) - 1
    is_wanted = order >= len(offered)
    supply = np.bincount(run[~is_wanted], minlength=run[-1] + 1)[run]
    start = starts_of(np.bincount(run))[run]
    turn = np.arange(len(rows)) - start - supply
    is_served = is_wanted & (turn < supply)
    found = np.full(len(wanted), -1)
    found[order[is_served] - len(offered)] = order[(start + turn)[is_served]]
    return found


def _in_one_form(rows: np.ndarray, of: str, width: int) -> np.ndarray:
    padded = np.pad(rows, [(0, 0), (0, width - rows.shape[1])], constant_values=-1)
    if of == "hinges" and width == 4:  # Two hinges on different edges may have the same four vertices.
        return np.sort(padded.reshape(-1, 2, 2)).reshape(-1, 4)
    return np.sort(padded)


def paired_rows(wanted: np.ndarray, offered: np.ndarray, of: str) -> np.ndarray:
    """Pair edges, faces, cells or hinges that have the same vertices, whichever way each is turned."""
    if np.array_equal(wanted, offered):
        return np.arange(len(wanted))
    width = max(wanted.shape[1], offered.shape[1], 1)
    return paired(_in_one_form(wanted, of, width), _in_one_form(offered, of, width))
