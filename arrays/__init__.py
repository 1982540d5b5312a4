"""Parallel primitives on the CPU and on CUDA, and the moves between the two.

Each primitive runs on the device that its arrays live on.
"""

from .devices import DeviceError, release_scratch, synchronize, to_device, to_host
from .runlength import runlength_encode
from .scan import array_scan
from .sort import radix_sort_pairs

__all__ = [
    "DeviceError",
    "array_scan",
    "radix_sort_pairs",
    "release_scratch",
    "runlength_encode",
    "synchronize",
    "to_device",
    "to_host",
]
