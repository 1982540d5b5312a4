"""Names for the tuples that the elements' compiled code works on. Their lengths are fixed when compiling."""

from ...runtime.kinds import Real
from ..vectors import Vector

Reals = tuple[Real, ...]
"""Some numbers, such as the parameters of an element."""

Vectors = tuple[Vector, ...]
"""Some 3-vectors, such as the points of an element or the columns of a matrix."""
