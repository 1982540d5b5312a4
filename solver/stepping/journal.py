"""Steps that a GPU has been given, and that the host has not looked at.

A step may find a list of contacts too short, or blow up one of many copies. The host learns that only when it
next waits, and then goes back and takes the same steps with more room, or without that copy. So no result
depends on how long the lists were.
"""

from typing import Any

import numpy as np

from ...arrays import to_device
from ...arrays.convert import convert
from ...runtime.devices import assign, empty
from ...runtime.kernels import fill
from ...runtime.kinds import Array, Device
from ...runtime.programs import prepare
from ..contact.counts import ALL

_MOST_STEPS = 256


class Journal:
    """`keeping` goes at the head of a step's program, and copies the arrays if the journal was empty."""

    def __init__(self, device: Device, arrays: list[Array]) -> None:
        pairs = [(array, empty(array.size, array.dtype, device)) for array in arrays]
        self._gate = gate = to_device(np.array([ALL, ALL]), device)
        self.keeping = [convert.over(0, a.size, a, b).up_to(gate, 0) for a, b in pairs]
        self.keeping.append(fill.over(0, 1, gate, 0))
        self.go_back = prepare(device, *(convert.over(0, a.size, b, a).up_to(gate, 1) for a, b in pairs))
        self.entries: list[Any] = []

    @property
    def is_long(self) -> bool:
        return len(self.entries) >= _MOST_STEPS

    def clear(self) -> None:
        self.entries = []
        assign(self._gate, np.array([ALL, ALL]))
