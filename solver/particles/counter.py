"""Which substep is under way. It is counted on the device, so that all substeps can be the same launches."""

import numpy as np

from ...arrays import to_device
from ...runtime.devices import assign
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Device, DeviceArray

# The entries of a counter.
LEFT = 0  # The substeps that are left in the step, with the present one.
TOTAL = 1  # How many a step has.


@kernel(cost=1)
def _count(_: int, counter: DeviceArray, is_first: bool) -> None:
    counter[LEFT] = counter[TOTAL] if is_first else counter[LEFT] - 1


def new_counter(substeps: int, device: Device) -> DeviceArray:
    """Return a counter that stands at the first substep."""
    return to_device(np.array([substeps, substeps], np.int64), device)


def counting(counter: DeviceArray, is_first: bool) -> Launch:
    """Return the launch with which a substep begins."""
    return _count.over(0, 1, counter, is_first)


class Counter:
    """A counter whose total may change from one step to the next.

    Attributes:
        total: The substeps in a step.
        array: The counter on the device.
    """

    def __init__(self, total: int, device: Device) -> None:
        self.total = total
        self.array = new_counter(total, device)

    def set_total(self, total: int) -> None:
        """Count this many substeps in the steps that are started from now on."""
        self.total = total
        assign(self.array, np.array([total, total], np.int64))
