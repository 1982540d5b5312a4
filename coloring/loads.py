"""How even the groups are. A group's load is the total weight of its items, or their number."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.devices import host_view

_ROUNDING = 1e-12  # Sums of weights are rounded, so a ratio may exceed its target by this fraction.
_MAX_WEIGHT = 1e150  # Balancing squares loads, which must not overflow.


def load_ratio(loads: np.ndarray) -> float:
    """Return the largest load over the smallest: 1 if all are equal, and else infinite if one is zero."""
    if len(loads) == 0 or loads.max() == loads.min():
        return 1.0
    return float(loads.max()) / float(loads.min()) if loads.min() > 0 else math.inf


def meets(ratio: float, target: float) -> bool:
    """Return whether a ratio of loads is within its target, allowing for rounding."""
    return ratio <= target * (1 + _ROUNDING)


def is_even(loads: np.ndarray, target: float, by_count: bool) -> bool:
    """Return whether the loads meet the target, or are counts that are as close as whole numbers can be."""
    return meets(load_ratio(loads), target) or (by_count and np.ptp(loads) <= 1)


def checked_weights(weights: ArrayLike | None, count: int) -> np.ndarray | None:
    """Return a float64 copy of a user's weights of `count` items, or None if there are none."""
    if weights is None:
        return None
    array = host_view(weights, "weights").astype(float)
    if array.shape != (count,):
        raise ValueError(f"weights must have one value an item ({count}), not shape {array.shape}")
    if not ((array >= 0) & (array < _MAX_WEIGHT)).all():
        raise ValueError("weights must be finite, and zero or positive")
    return array
