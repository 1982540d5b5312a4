"""Where a solver keeps its elements' parameters on the device, so that new ones can be uploaded."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime.kinds import DeviceArray


class Table(NamedTuple):
    """An array of parameters, and the function that lays out a row for each element in that array's order."""

    values: DeviceArray
    lay_out: Callable[[np.ndarray], np.ndarray]
