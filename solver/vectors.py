"""3-vectors as tuples, which both compilers keep in registers. Nothing here branches on data."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..arrays.compiling import inline

__all__ = ["add", "add_scaled", "cross", "dot", "scale", "subtract"]

Vector = tuple[Any, Any, Any]

# These are exact in float32, and don't widen float32 arithmetic as bare literals would.
ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)
TINY = np.float32(1e-36)

# atan(t) / t as a polynomial in t * t on [0, 1], highest power first, by Chebyshev interpolation.
_ATAN = np.array(
    [-0.004559792, 0.023780519, -0.058829753, 0.098688655, -0.1400329, 0.19966962, -0.33331813, 0.99999988],
    np.float32,
)
_PI, _HALF_PI = np.float32(math.pi), np.float32(math.pi / 2)


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(factor: Any, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@inline
def add_scaled(a: Vector, factor: Any, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def quotient(top: Any, bottom: Any) -> Any:
    """`top / bottom` for a positive `bottom`, and zero where `bottom` vanishes."""
    return top / bottom if bottom > TINY else ZERO


def angle(sine: Any, cosine: Any) -> Any:
    """`atan2`. A library call would stop a loop from vectorizing, so float32 uses a polynomial."""
    return math.atan2(sine, cosine)


@overload(angle, target="generic", jit_options={"forceinline": True, "error_model": "numpy"})
def _angle(sine, cosine):  # type: ignore[no-untyped-def]  # Numba compares this signature to the inner ones.
    if sine != types.float32 or cosine != types.float32:
        return lambda sine, cosine: math.atan2(sine, cosine)
    c7, c6, c5, c4, c3, c2, c1, c0 = _ATAN

    def polynomial(sine, cosine):  # type: ignore[no-untyped-def]
        y, x = abs(sine), abs(cosine)
        t = quotient(x if y > x else y, y if y > x else x)
        s = t * t
        s2 = s * s
        # Estrin's scheme: a shorter chain of dependent operations than Horner's.
        result = t * ((c0 + c1 * s) + (c2 + c3 * s) * s2 + ((c4 + c5 * s) + (c6 + c7 * s) * s2) * (s2 * s2))
        result = _HALF_PI - result if y > x else result
        result = _PI - result if cosine < ZERO else result
        return -result if sine < ZERO else result

    return polynomial
