"""The digits that both radix sorts order keys by."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..runtime.compiling import inline

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS


def ordered_bits(key: Any) -> Any:
    """Return an unsigned integer that orders as NumPy orders `key`: -0.0 equals 0.0, and NaN comes last."""
    raise NotImplementedError("for compiled code only")


@overload(ordered_bits, target="generic", jit_options={"forceinline": True})
def _ordered_bits(key):  # type: ignore[no-untyped-def]  # Numba compares this signature to the inner ones.
    """Return the implementation of `ordered_bits` for the Numba type `key`."""
    unsigned = np.uint32 if key.bitwidth == 32 else np.uint64
    sign_bit = unsigned(1 << (key.bitwidth - 1))
    if isinstance(key, types.Integer):
        flip = sign_bit if key.signed else unsigned(0)
        return lambda key: unsigned(unsigned(key) ^ flip)

    real = np.float32 if key.bitwidth == 32 else np.float64
    magnitude_mask = unsigned(sign_bit - 1)
    infinity = real(np.inf).view(unsigned)
    all_ones = unsigned(2**key.bitwidth - 1)

    def of_float(key):  # type: ignore[no-untyped-def]
        """Set the sign bit of a positive float, and invert all the bits of a negative one."""
        bits = real(key).view(unsigned)
        magnitude = unsigned(bits & magnitude_mask)
        # This is all ones for a negative key, with no branch, which a CPU could not predict.
        # The bits of -0.0 equal `sign_bit`, so it counts as positive.
        flip = unsigned(-unsigned(bits > sign_bit))
        return unsigned(unsigned(magnitude | sign_bit) ^ flip) if magnitude <= infinity else all_ones

    return of_float


@inline
def digit_of(key: Any, shift: int, mask: int) -> Any:
    """Return the digit of a key's ordered bits that starts at bit `shift`, as a uint32."""
    return np.uint32(np.uint32(ordered_bits(key) >> np.uint32(shift)) & np.uint32(mask))


def digit_fields(begin_bit: int, end_bit: int) -> list[tuple[int, int]]:
    """Return the shift and the mask of each pass, least significant first."""
    fields = []
    for shift in range(begin_bit, end_bit, DIGIT_BITS):
        width = min(DIGIT_BITS, end_bit - shift)
        fields.append((shift, (1 << width) - 1))
    return fields
