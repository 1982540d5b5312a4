"""The steps that a device has been given, and whose outcome the host has not looked at.

A step may find a list of contacts too short, or blow up one of many copies. The host learns that only when it
next waits. It then rolls the state back, and takes the same steps with more room or without that copy. So no
result depends on how long the lists were.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import to_device
from ...arrays.convert import convert
from ...runtime.devices import assign, empty
from ...runtime.kernels import Launch, fill
from ...runtime.kinds import Device
from ...runtime.programs import prepare
from ..contact.colliders import ColliderInputs
from ..contact.counts import ALL
from ..settings import Settings
from ..state import State

# After this many steps the host waits for the device, which bounds the work that a rollback loses.
_MOST_STEPS = 256
# The entries of the gate. Each is the limit of some launches, which run if it is ALL and not if it is 0.
_BACK_UP, _RESTORE = range(2)


class StepInputs(NamedTuple):
    """All that the host tells a step, and that the user may have changed before it is taken again."""

    dt: float
    time: float
    settings: Settings
    colliders: list[ColliderInputs]


class Journal:
    """A backup of the state on the device, and the inputs of each step that has been started since.

    Attributes:
        back_up: Launches for the head of a step. They copy the state only if the journal was empty.
        roll_back: Copies the backup over the state.
    """

    def __init__(self, device: Device, state: State) -> None:
        self.steps: list[StepInputs] = []
        self._gate = to_device(np.array([ALL, ALL]), device)
        self.back_up: list[Launch] = []
        restore = []
        for array in state.arrays_to_roll_back():
            backup = empty(array.size, array.dtype, device)
            self.back_up.append(convert.over(0, array.size, array, backup).up_to(self._gate, _BACK_UP))
            # With a limit, this is the same CUDA kernel as the backup's, so nothing more is compiled.
            restore.append(convert.over(0, array.size, backup, array).up_to(self._gate, _RESTORE))
        self.back_up.append(fill.over(_BACK_UP, _BACK_UP + 1, self._gate, 0))
        self.roll_back = prepare(device, *restore)

    @property
    def is_full(self) -> bool:
        """Whether the host should look at the outcome before it starts another step."""
        return len(self.steps) >= _MOST_STEPS

    def clear(self) -> None:
        """Accept the steps so far. The next one makes a new backup."""
        self.steps = []
        assign(self._gate, np.array([ALL, ALL]))
