"""Sums that don't depend on the order of their terms.

Lists of contacts are filled in whatever order threads arrive. Results repeat all the same, because all that
is summed over a list is first scaled and rounded to an int64.
"""

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add
from ...runtime.kinds import DeviceArray, Real, i64
from ..vectors import Vector

IMPULSE_SCALE = 2.0**50
"""The integer for an impulse that moves the model's whole mass by a reference length."""

_LARGEST = 4e18  # Two of these still add up to an int64.


@inline
def to_fixed(value: Real) -> int:
    """Return the nearest integer, within bounds. NaN becomes the lower bound."""
    rounded = value + (0.5 if value > 0 else -0.5)
    return i64(min(rounded, _LARGEST) if value > -_LARGEST else -_LARGEST)


@inline
def add_fixed(sums: DeviceArray, at: int, factor: Real, vector: Vector) -> None:
    """Add `factor * vector` atomically to the three sums from `at` on."""
    atomic_add(sums, at, to_fixed(factor * vector[0]))
    atomic_add(sums, at + 1, to_fixed(factor * vector[1]))
    atomic_add(sums, at + 2, to_fixed(factor * vector[2]))


@inline
def from_fixed(sums: DeviceArray, at: int, unit: float) -> Vector:
    """Return the three sums from `at` on, where the integer 1 stands for `unit`."""
    return unit * sums[at], unit * sums[at + 1], unit * sums[at + 2]
