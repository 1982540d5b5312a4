"""Which substep is under way. It is counted on the device, so that all substeps can be the same launches."""

import numpy as np

from ...arrays import to_device
from ...runtime.kernels import Launch, kernel
from ...runtime.kinds import Array, Device

# The entries of a counter: the substeps that are left, with the present one, and how many a step has.
LEFT, TOTAL = range(2)


@kernel(cost=1)
def _count(_: int, counter: Array, is_first: bool) -> None:
    counter[LEFT] = counter[TOTAL] if is_first else counter[LEFT] - 1


def new_counter(substeps: int, device: Device) -> Array:
    """Return a counter that stands at the first substep."""
    return to_device(np.array([substeps, substeps], np.int64), device)


def counting(counter: Array, is_first: bool) -> Launch:
    """Return the launch with which a substep begins."""
    return _count.over(0, 1, counter, is_first)
