"""Eases elements' parameters on the device, wherever a solver has put them, as time goes by."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device, to_host
from ...runtime.devices import assign
from ...runtime.intrinsics import like
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array
from ..elements.ramp import eased
from ..vectors import ONE
from .counter import LEFT, TOTAL
from .particles import Particles


class Ramped(NamedTuple):
    """Each is laid out as `values` is. `rates` are 1 / duration."""

    values: Array
    first: Array
    last: Array
    rates: Array


def ramped(
    form: Any, values: Array, arranged: Callable[[np.ndarray], np.ndarray], device: str
) -> list[Ramped]:
    """`arranged` makes a table like `form.values` into an array like `values`."""
    if form.ramp is None:
        return []
    rates = np.broadcast_to(np.minimum(1 / form.ramp.durations[:, None], 1e30), form.values.shape)
    tables = (arranged(table).astype(values.dtype) for table in (form.ramp.first, form.values, rates))
    return [Ramped(values, *(to_device(table, device) for table in tables))]


@kernel(cost=1)
def _ease(i: int, ramp: Ramped, clock: Array, counter: Array) -> None:
    done = like(clock[0], counter[TOTAL] - counter[LEFT] + 1) / like(clock[0], counter[TOTAL])
    share = min((clock[0] + done * clock[1]) * ramp.rates[i], ONE)
    ramp.values[i] = eased(ramp.first[i], ramp.last[i], share)


class Ramps:
    def __init__(self, ramps: Iterable[Ramped], particles: Particles) -> None:
        self._ramps, self._dtype = list(ramps), particles.dtype
        self._clock = to_device(np.zeros(2, particles.dtype), particles.device)

    def duration(self) -> float:
        rates = np.concatenate([[np.inf], *(to_host(ramp.rates) for ramp in self._ramps)])
        return float(1 / rates[rates > 0].min())

    def set_clock(self, time: float, dt: float) -> None:
        if self._ramps:
            assign(self._clock, np.array([time, dt], self._dtype))

    def launches(self, counter: Array) -> list[Launch]:
        """Return the launches that set the parameters for the end of the counter's substep."""
        return [_ease.over(0, ramp.values.size, ramp, self._clock, counter) for ramp in self._ramps]
