"""A guard for `wp.Tape`. colorsweep computes no gradients, so a tape must not pass zeros back in silence."""

import sys
import warnings
from collections.abc import Sequence

from ..runtime.foreign import is_a
from ..runtime.kinds import Array


def note_on_tape(name: str, inputs: Sequence[Array], outputs: Sequence[Array], are_new: bool = False) -> None:
    """If a tape would differentiate this call, warn, and make its backward pass raise on a gradient.

    Args:
        name: The function that was called.
        are_new: Whether the call made its outputs. They then take `requires_grad` from the inputs.
    """
    if not any(is_a(array, "warp", "array") and array.requires_grad for array in inputs):
        return
    tape = sys.modules["warp._src.context"].runtime.tape
    if tape is None:
        return
    message = f"colorsweep's {name} has no gradient; under a wp.Tape, use Warp's own or write a kernel"
    warnings.warn(message, stacklevel=4)

    warp_outputs = [array for array in outputs if is_a(array, "warp", "array")]
    if are_new:
        for array in warp_outputs:
            array.requires_grad = True
    differentiable = [array for array in warp_outputs if array.requires_grad]

    def backward() -> None:
        if any(array.grad.numpy().any() for array in differentiable):
            raise NotImplementedError(message)

    tape.record_func(backward, differentiable)
