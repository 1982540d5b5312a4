"""Finding the rows of one table in another."""

import numpy as np

from ..arrays.rows import starts_of


def pair_equal_rows(wanted: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """Return, for each wanted row, the index of an equal offered row, or -1.

    No offered row is used twice. Where several are equal, the first goes to the first, and so on.
    """
    rows = np.concatenate([offered, wanted])
    if len(rows) == 0:
        return np.empty(0, np.int64)
    # Sorting brings equal rows together in runs. It is stable, so each run has its offered rows first.
    # Up to `partners`, every array has an entry for each row in that sorted order.
    order = np.lexsort(rows.T)
    is_wanted = order >= len(offered)
    starts_a_run = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    run = np.cumsum(starts_a_run) - 1
    run_start = starts_of(np.bincount(run))[run]
    num_offered_in_run = np.bincount(run[~is_wanted], minlength=run[-1] + 1)[run]

    # A run's k-th wanted row gets its k-th offered row, if it has that many.
    k = np.arange(len(rows)) - run_start - num_offered_in_run
    has_partner = is_wanted & (k < num_offered_in_run)
    partners = np.full(len(wanted), -1)
    partners[order[has_partner] - len(offered)] = order[(run_start + k)[has_partner]]
    return partners


def _canonical_rows(rows: np.ndarray, of: str, width: int) -> np.ndarray:
    """Return the rows padded to `width` and sorted, so that two ways to write one element are equal."""
    padded = np.pad(rows, [(0, 0), (0, width - rows.shape[1])], constant_values=-1)
    if of == "hinges" and width == 4:
        # Two hinges on different edges may have the same four vertices. So the edge, which comes first,
        # is sorted apart from the two opposite vertices.
        return np.sort(padded.reshape(-1, 2, 2)).reshape(-1, 4)
    return np.sort(padded)


def pair_elements(wanted: np.ndarray, offered: np.ndarray, of: str) -> np.ndarray:
    """Return, for each wanted edge, face, cell or hinge, the offered one with the same vertices, or -1.

    It doesn't matter which way either is turned.
    """
    if np.array_equal(wanted, offered):
        return np.arange(len(wanted))
    width = max(wanted.shape[1], offered.shape[1], 1)
    return pair_equal_rows(_canonical_rows(wanted, of, width), _canonical_rows(offered, of, width))
