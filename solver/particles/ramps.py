"""Changes elements' parameters with time, on the device and wherever a solver has stored them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign
from ...runtime.intrinsics import like
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Device, DeviceArray
from ..elements.corners import Corners
from ..elements.potential import Potentials
from ..elements.projection import Constraints
from ..elements.ramp import eased
from ..vectors import ONE, ZERO
from .counter import LEFT, TOTAL
from .particles import Particles

# The entries of the clock on the device: when the step starts, and how long it is.
_START, _DT = range(2)
# A ramp of no duration gets this rate, which float32 can hold.
_FASTEST_RATE = 1e30


class Ramped(NamedTuple):
    """A solver's array of parameters, and arrays that have an entry for each of those that change.

    Attributes:
        values: What the solver's kernels read.
        places: Where in `values` each changing parameter is.
        first, last: Its value before the change, and after.
        starts: The time at which the change starts.
        rates: One over the seconds that it takes.
    """

    values: DeviceArray
    places: DeviceArray
    first: DeviceArray
    last: DeviceArray
    starts: DeviceArray
    rates: DeviceArray


def ramped(
    elements: Constraints | Corners | Potentials,
    values: DeviceArray,
    lay_out: Callable[[np.ndarray], np.ndarray],
    device: Device,
) -> list[Ramped]:
    """Return the ramp of some elements in a list, which is empty if their parameters never change.

    `values` is where the solver has stored `lay_out(elements.values)`.
    """
    ramp = elements.ramp
    if ramp is None:
        return []
    places = np.flatnonzero(lay_out((ramp.first != elements.values).astype(np.int8)))
    if len(places) == 0:
        return []
    rates = np.minimum(1 / ramp.durations, _FASTEST_RATE)
    tables = np.broadcast_arrays(ramp.first, elements.values, ramp.starts[:, None], rates[:, None])
    columns = [to_device(lay_out(table)[places].astype(values.dtype), device) for table in tables]
    return [Ramped(values, to_device(places, device), *columns)]


@kernel(cost=1)
def _ease(i: int, ramp: Ramped, clock: DeviceArray, counter: DeviceArray) -> None:
    """Set one parameter to its value at the end of the present substep."""
    dt = clock[_DT]
    substeps_done = counter[TOTAL] - counter[LEFT] + 1
    time = clock[_START] + like(dt, substeps_done) / like(dt, counter[TOTAL]) * dt
    progress = min(max((time - ramp.starts[i]) * ramp.rates[i], ZERO), ONE)
    ramp.values[ramp.places[i]] = eased(ramp.first[i], ramp.last[i], progress)


class Ramps:
    """All of a plan's parameters that change with time, and the clock that they follow."""

    def __init__(self, ramps: Iterable[Ramped], particles: Particles) -> None:
        self._ramps = list(ramps)
        self._clock = to_device(np.zeros(2, particles.dtype), particles.device)

    def duration(self) -> float:
        """Return the seconds after which nothing changes any more."""
        ends = (to_host(ramp.starts) + 1 / to_host(ramp.rates) for ramp in self._ramps)
        return max((float(each.max()) for each in ends), default=0.0)

    def set_clock(self, time: float, dt: float) -> None:
        """Tell the device when the next step starts, and how long it is."""
        if self._ramps:
            assign(self._clock, np.array([time, dt], self._clock.dtype))

    def launches(self, counter: DeviceArray) -> list[Launch]:
        """Return the launches that set the parameters for the end of the counter's substep."""
        return [_ease.over(0, ramp.places.size, ramp, self._clock, counter) for ramp in self._ramps]
