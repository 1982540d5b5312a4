"""The orders in which parallel first-fit meets the items."""

import numpy as np

from ...arrays import radix_sort_pairs
from ...arrays.rows import Rows, row_span
from ...runtime.compiling import inline
from ...runtime.devices import empty, scratch
from ...runtime.kernels import kernel
from ...runtime.kinds import Device, DeviceArray, i64, u64
from ...runtime.programs import launch
from ..problem import Problem


def _salt_of(seed: int) -> int:
    """Return 62 well-mixed bits, so that near seeds give unrelated orders."""
    mixed = (int(seed) + 1) * 0x9E3779B97F4A7C15 % 2**64
    mixed = (mixed ^ (mixed >> 31)) * 0xD6E8FEB86659FD93 % 2**64
    return mixed >> 2


@inline
def _scramble(number: int, num_bits: int, salt: int) -> int:
    """Map the numbers of so many bits onto themselves, one to one. All three arguments are uint64.

    Each step can be undone: adding, multiplying by an odd number, and an xor with the high half.
    """
    mask = (u64(1) << num_bits) - u64(1)
    half = (num_bits + u64(1)) >> u64(1)
    number = ((number + salt) * u64(0x9E3779B1)) & mask
    number ^= number >> half
    number = ((number + (salt >> u64(31))) * u64(0x85EBCA6B)) & mask
    return number ^ (number >> half)


@kernel(cost=4)
def _shuffle(place: int, num_bits: int, salt: int, order: DeviceArray) -> None:
    """Write one place of a random permutation, with no need to know the others."""
    item = _scramble(u64(place), u64(num_bits), u64(salt))
    while i64(item) >= len(order):  # Following the cycle back into range keeps it one to one.
        item = _scramble(item, u64(num_bits), u64(salt))
    order[place] = item


def random_order(count: int, seed: int, device: Device) -> DeviceArray:
    """Return a random int32 permutation of `count` items, which is the same on both devices."""
    order = empty(count, np.int32, device)
    num_bits = max(count - 1, 1).bit_length()
    launch(device, _shuffle.over(0, count, num_bits, _salt_of(seed), order))
    return order


@kernel(cost=10)
def _key_by_degree(
    place: int, is_shuffled: bool, memberships: Rows, cliques: Rows, order: DeviceArray, keys: DeviceArray
) -> None:
    """Give the item at one place a key that falls as its degree rises. It fills an unshuffled `order` too."""
    if not is_shuffled:
        order[place] = place
    start, stop = row_span(memberships, i64(order[place]))
    degree = 0
    for at in range(start, stop):
        clique = memberships.entries[at]
        if clique >= 0:
            degree += cliques.starts[u64(clique + 1)] - cliques.starts[u64(clique)] - 1
    keys[place] = max(len(order) - 1 - degree, 0)


def busiest_first(problem: Problem, seed: int | None) -> DeviceArray:
    """Return the items by falling degree, counting a neighbor once for each clique that they share.

    A `seed` shuffles ties, and None leaves them in the input's order.
    """
    num_items = problem.num_items
    device = problem.device
    is_shuffled = seed is not None
    order = empty(num_items, np.int32, device) if seed is None else random_order(num_items, seed, device)
    keys = scratch("degree keys", num_items, np.int32, device)
    launch(
        device,
        _key_by_degree.over(0, num_items, is_shuffled, problem.memberships, problem.cliques, order, keys),
    )
    radix_sort_pairs(keys, order, end_bit=num_items.bit_length())
    return order
