"""Names for the tuples that the elements' compiled code works on. Their lengths are fixed when compiling."""

from ...runtime.compiling import inline
from ...runtime.intrinsics import like
from ...runtime.kinds import Real
from ..vectors import Vector

Reals = tuple[Real, ...]
"""Some numbers, such as the parameters of an element."""

Vectors = tuple[Vector, ...]
"""Some 3-vectors, such as the points of an element or the columns of a matrix."""


@inline
def zero_like(k: int, example: Real) -> Real:
    """Return a zero in the example's precision. With `unrolled`, it makes a tuple of them."""
    return like(example, 0)
