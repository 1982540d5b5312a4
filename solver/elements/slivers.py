"""Slivers: elements so flat that they are far stiffer than their neighbors, and hold next to no material.

Sweeps would need far more substeps to resolve one. But a softer sliver barely changes its body, whose other
elements still meet at the same particles.
"""

import numpy as np

# A sliver is softened until it is this many times as stiff as its neighbors.
_MOST_TIMES_AS_STIFF = 10


def _largest_mean_around(indices: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each element, the largest weighted mean of `values` around any of its corners."""
    corners = indices.ravel()
    arity = indices.shape[1]
    totals = np.bincount(corners, np.repeat(weights * values, arity))
    total_weights = np.bincount(corners, np.repeat(weights, arity))
    return (totals[indices] / total_weights[indices]).max(axis=1)


def kept_shares(
    indices: np.ndarray, measures: np.ndarray, moduli: np.ndarray, stiffness: np.ndarray
) -> np.ndarray:
    """Return the share of its stiffness that each element keeps, which is 1 unless it is a sliver.

    Args:
        indices: The elements' particles. None of the elements is flat.
        measures: Their areas or volumes.
        moduli: How stiff each one's material is.
        stiffness: How stiff each element is, at its stiffest corner.
    """
    if len(indices) == 0 or not np.isfinite(stiffness).all():
        return np.ones(len(indices))
    of_shape = stiffness / moduli
    by_shape = _MOST_TIMES_AS_STIFF * _largest_mean_around(indices, of_shape, measures) / of_shape
    # A thin skin of a stiff material is as flat as a sliver, but it bears a real share of the load.
    capacity = moduli * measures
    by_load = _MOST_TIMES_AS_STIFF * capacity / _largest_mean_around(indices, capacity, np.ones(len(indices)))
    return np.minimum(np.maximum(by_shape, by_load), 1)
