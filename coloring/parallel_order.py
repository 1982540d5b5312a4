"""Priorities: orders of the items that any thread can work out from a seed."""

from typing import Any

import numpy as np

from ..arrays.casts import i64, u64
from ..arrays.compiling import inline
from ..arrays.devices import Array, Device, empty
from ..arrays.kernels import kernel, run


def salt_of(seed: int) -> int:
    """62 well-mixed bits, so that near seeds give unrelated orders."""
    mixed = (int(seed) + 1) * 0x9E3779B97F4A7C15 % 2**64
    return (mixed ^ mixed >> 31) * 0xD6E8FEB86659FD93 % 2**64 >> 2


@inline
def _scrambled(number: Any, bits: Any, salt: Any) -> Any:
    """A bijection of the numbers with so many bits: each step can be undone."""
    mask, half = (u64(1) << bits) - u64(1), (bits + u64(1)) >> u64(1)
    number = (number + salt) * u64(0x9E3779B1) & mask
    number = ((number ^ number >> half) + (salt >> u64(31))) * u64(0x85EBCA6B) & mask
    return number ^ number >> half


@kernel(cost=4)
def _shuffle(place: int, bits: int, salt: int, order: Array) -> None:
    item = _scrambled(u64(place), u64(bits), u64(salt))
    while i64(item) >= len(order):  # Following the cycle back into range keeps it a bijection.
        item = _scrambled(item, u64(bits), u64(salt))
    order[place] = item


def shuffled(count: int, seed: int, device: Device) -> Array:
    order = empty(count, np.int32, device)
    run(device, _shuffle.over(0, count, max(count - 1, 1).bit_length(), salt_of(seed), order))
    return order
