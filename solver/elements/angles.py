"""Computes `atan2` by polynomials, since a library call would stop a loop from vectorizing."""

import math

import numpy as np
from numba import types
from numba.extending import overload

from ...runtime.compiling import inline
from ...runtime.intrinsics import like
from ...runtime.kinds import Real
from ..vectors import ZERO, quotient
from .tuples import Reals

# The coefficients of atan(t) / t in rising powers of t * t, by Chebyshev approximation: for t up to 1 in
# float32, and up to tan(pi / 8) in float64.
_FLOAT32_SERIES = tuple(
    np.array(
        [
            0.99999988,
            -0.33331813,
            0.19966962,
            -0.1400329,
            0.098688655,
            -0.058829753,
            0.023780519,
            -0.004559792,
        ],
        np.float32,
    )
)
_FLOAT64_SERIES = (
    1.0,
    -0.33333333333333126,
    0.19999999999942258,
    -0.1428571427937341,
    0.11111110750611304,
    -0.09090896962572438,
    0.07692047912901954,
    -0.06662979711761823,
    0.05847071977809275,
    -0.050359375323660804,
    0.037985607685565206,
    -0.01782681529846552,
)
_TAN_PI_OVER_8 = 0.4142


@inline
def _cubic(c: Reals, s: Real) -> Real:
    """Return a cubic in s by Estrin's scheme, which has fewer dependent operations than Horner's."""
    return (c[0] + c[1] * s) + (c[2] + c[3] * s) * (s * s)


@inline
def _atan_float32(low: Real, high: Real) -> Real:
    """Return atan(low / high), for 0 <= low <= high."""
    t = quotient(low, high)
    s = t * t
    s4 = (s * s) * (s * s)
    return t * (_cubic(_FLOAT32_SERIES[:4], s) + _cubic(_FLOAT32_SERIES[4:], s) * s4)


@inline
def _atan_float64(low: Real, high: Real) -> Real:
    """Return atan(low / high), for 0 <= low <= high. An angle above pi / 8 is measured from pi / 4."""
    is_from_diagonal = low > _TAN_PI_OVER_8 * high
    t = quotient(low - high if is_from_diagonal else low, low + high if is_from_diagonal else high)
    s = t * t
    s4 = (s * s) * (s * s)
    higher_terms = _cubic(_FLOAT64_SERIES[4:8], s) + _cubic(_FLOAT64_SERIES[8:], s) * s4
    series = _cubic(_FLOAT64_SERIES[:4], s) + higher_terms * s4
    return t * series + (math.pi / 4 if is_from_diagonal else 0.0)


def angle(sine: Real, cosine: Real) -> Real:
    """Return atan2(sine, cosine). Compiled code gets the polynomials below."""
    return math.atan2(sine, cosine)


@overload(angle, target="generic", jit_options={"forceinline": True, "error_model": "numpy"})
def _compiled_angle(sine, cosine):  # type: ignore[no-untyped-def]  # Numba compares it to the inner signature.
    """Return the compiled form of `angle`, with a series that is as long as its precision needs."""
    first_octant = _atan_float32 if sine == cosine == types.float32 else _atan_float64

    def polynomial(sine, cosine):  # type: ignore[no-untyped-def]
        """Reflect the direction into the first octant, and reflect its angle there back."""
        y = abs(sine)
        x = abs(cosine)
        result = first_octant(x if y > x else y, y if y > x else x)
        result = like(result, math.pi / 2) - result if y > x else result
        result = like(result, math.pi) - result if cosine < ZERO else result
        return -result if sine < ZERO else result

    return polynomial
