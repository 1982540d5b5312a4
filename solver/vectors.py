"""Arithmetic on 3-vectors for compiled code.

A vector is a tuple, which both the CPU's and the GPU's compiler keep in registers. Nothing here branches on
data, so loops that call these functions can be vectorized.
"""

import numpy as np

from ..runtime.compiling import inline
from ..runtime.kinds import Real

__all__ = ["add", "add_scaled", "cross", "dot", "scale", "subtract"]

Vector = tuple[Real, Real, Real]

# These are exact in float32, and don't widen float32 arithmetic as bare literals would.
ZERO = np.float32(0)
ONE = np.float32(1)
TWO = np.float32(2)

TINY = np.float32(1e-36)
"""A denominator up to this size counts as zero. It is about 100 times the smallest normal float32."""


@inline
def add(a: Vector, b: Vector) -> Vector:
    """Return `a + b`."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    """Return `a - b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(factor: Real, a: Vector) -> Vector:
    """Return `factor * a`."""
    return factor * a[0], factor * a[1], factor * a[2]


@inline
def add_scaled(a: Vector, factor: Real, b: Vector) -> Vector:
    """Return `a + factor * b`."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def dot(a: Vector, b: Vector) -> Real:
    """Return the dot product of `a` and `b`."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of `a` and `b`."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def quotient(numerator: Real, denominator: Real) -> Real:
    """Return `numerator / denominator` for a positive denominator, and zero where it vanishes."""
    return numerator / denominator if denominator > TINY else ZERO
