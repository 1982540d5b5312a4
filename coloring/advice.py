"""What to tell a user whose coloring has missed its balance target."""

from typing import Any, TypeAlias

import numpy as np

from .loads import is_even
from .result import Coloring, arrays_of, provenance_of

AnyColoring: TypeAlias = Any
"""A `Coloring` or a `DistributedColoring`, which have the same attributes for their groups."""


def own_array(coloring: AnyColoring, name: str) -> Any:
    """Return a field of a Coloring's arrays, or None for a DistributedColoring."""
    return getattr(arrays_of(coloring), name) if isinstance(coloring, Coloring) else None


def recorded(coloring: AnyColoring, name: str) -> Any:
    """Return a field of a Coloring's provenance, or None for a DistributedColoring."""
    return getattr(provenance_of(coloring), name) if isinstance(coloring, Coloring) else None


def ratio_text(ratio: float, target: float | None) -> str:
    """Return a ratio with three decimals, or with enough more to show on which side of the target it is."""
    digits = 3
    while target is not None and digits <= 12 and (round(ratio, digits) > target) != (ratio > target):
        digits += 1
    return f"{ratio:.{digits}f}"


def is_unweighted(coloring: AnyColoring) -> bool:
    return np.array_equal(coloring.loads, coloring.sizes)


def _is_too_heavy(weight: float, coloring: AnyColoring) -> bool:
    """Return whether one item breaks the target even alone in its group, with all other groups even."""
    other_groups = np.count_nonzero(coloring.sizes) - 1
    other_load = coloring.loads.sum() - weight
    return bool(weight * other_groups > coloring.target * other_load)


def _balancing_advice(coloring: AnyColoring) -> str:
    """Return what to try after a balance target was missed."""
    if is_unweighted(coloring) and is_even(coloring.sizes[coloring.sizes > 0], 1, True):
        return "Groups differ by one item, which is as even as so few can be, so loosen the target"
    weights = own_array(coloring, "weights")
    if weights is not None and _is_too_heavy(weights.max(), coloring):
        return f"Item {weights.argmax()} alone is too heavy for it, so loosen the target"
    if own_array(coloring, "clusters") is not None:
        return "Try smaller clusters, or a looser target"
    if recorded(coloring, "fixed_items") is not None:
        return "Fixed items can't move, so try fixing fewer, or a looser target"
    if recorded(coloring, "effort") == "best":
        return "Try another seed or algorithm, or a looser target"
    return "Try a higher effort, another seed or algorithm, or a looser target"


def describe_missed_target(coloring: AnyColoring) -> str:
    """Return sentences on a balance target that was missed, and on what to try."""
    if coloring.balanced:
        return ""
    ratio = ratio_text(coloring.ratio, coloring.target)
    advice = _balancing_advice(coloring)
    return f"The balance target of {coloring.target:.15g} was missed; the ratio is {ratio}. {advice}."
