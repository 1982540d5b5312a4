"""Parameters of elements that change with time."""

from typing import NamedTuple

import numpy as np

from ...runtime.compiling import inline
from ...runtime.kinds import Real
from ..vectors import ONE, TWO


class Ramp(NamedTuple):
    """How the `values` of some `Constraints`, `Corners` or `Potentials` are reached.

    Attributes:
        first: The values before they start to change.
        starts: The time at which each row starts to change.
        durations: The seconds in which each row eases from there to its final values.
    """

    first: np.ndarray
    starts: np.ndarray
    durations: np.ndarray


@inline
def eased(first: Real, last: Real, progress: Real) -> Real:
    """Return the smoothstep from `first` to `last`, at a `progress` between 0 and 1.

    It starts and stops at rest, so that nothing is flung.
    """
    remaining = ONE - progress
    return last + (first - last) * remaining * remaining * (ONE + TWO * progress)


def progress_at(time: float, starts: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Return how far along each of some ramps is, from 0 to 1."""
    return np.clip((time - starts) / durations, 0, 1)
