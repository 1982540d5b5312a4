"""Parameters of elements that change with time."""

from typing import NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO


class Ramp(NamedTuple):
    """How the `values` of some `Constraints`, `Corners` or `Potentials` are reached.

    Attributes:
        first: The values at time 0.
        durations: The seconds in which each row eases from there to its final values.
    """

    first: np.ndarray
    durations: np.ndarray


@inline
def eased(first: Real, last: Real, progress: Real) -> Real:
    """Return the smoothstep from `first` to `last`, at a `progress` between 0 and 1.

    It starts and stops at rest, so that nothing is flung.
    """
    remaining = ONE - progress
    return last + (first - last) * remaining * remaining * (ONE + TWO * progress)
