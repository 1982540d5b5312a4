"""Runs a function of one element on many elements at once in NumPy, so that nothing needs compiling.

An `@inline` function is plain Python too, and its arithmetic works as well on a column of numbers, with one
for each element, as on a single number. Its branches work as they do in a GPU's warp. Where the elements
disagree on a condition, they are split into two groups, and the function is run on each group.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.extending import overload

from ...runtime import intrinsics
from ...runtime.kinds import Real
from .tuples import Reals, Vectors

# Columns of this many elements are long enough to hide Python's overhead, and short enough for the cache.
_GROUP_SIZE = 8192


class _Divergence(Exception):
    """Raised by a branch that only some of the elements take. `is_taken` marks those."""

    def __init__(self, is_taken: np.ndarray) -> None:
        self.is_taken = is_taken


class _Column(np.ndarray):
    """A number for each element of a group, which a function may treat as one number."""

    def __bool__(self) -> bool:
        is_true = np.asarray(self, bool)
        if is_true.all():
            return True
        if is_true.any():
            raise _Divergence(is_true)
        return False

    def __float__(self) -> float:
        raise TypeError("`math` takes no columns; use a function such as `sqrt` of elements/columns.py")

    # As with numbers, `a += b` must not change what another name for `a` holds.
    __iadd__: Any = np.ndarray.__add__
    __isub__: Any = np.ndarray.__sub__
    __imul__: Any = np.ndarray.__mul__
    __itruediv__: Any = np.ndarray.__truediv__


def sqrt(x: Real) -> Real:
    """Return the square root of a number or of a column. In compiled code it is `math.sqrt`."""
    return np.sqrt(x)


@overload(sqrt, target="generic", jit_options={"forceinline": True, "error_model": "numpy"})
def _compiled_sqrt(x):  # type: ignore[no-untyped-def]  # Numba compares this signature to the inner one.
    return lambda x: math.sqrt(x)


def unrolled(count: int, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return `function(k, *arguments)` for each k below `count`. In compiled code it is the intrinsic."""
    return tuple(function(k, *arguments) for k in range(count))


@overload(unrolled, target="generic", prefer_literal=True, jit_options={"forceinline": True})
def _compiled_unrolled(count, function, arguments):  # type: ignore[no-untyped-def]
    length = count.literal_value
    return lambda count, function, arguments: intrinsics.unrolled(length, function, arguments)


def _columns_of(table: np.ndarray) -> Reals:
    return tuple(np.array(table.T, float, order="C").view(_Column))


def map_elements(
    function: Callable[[Vectors, Reals], Sequence[Real]],
    positions: np.ndarray,
    indices: np.ndarray,
    parameters: np.ndarray,
    num_results: int,
) -> np.ndarray:
    """Return a row of the numbers that `function(points, parameters)` gives for each element.

    `indices` has a row of particles for each element, and `parameters` a row of numbers.
    """
    count = len(indices)
    results = np.empty((num_results, count))
    groups = [np.arange(start, min(start + _GROUP_SIZE, count)) for start in range(0, count, _GROUP_SIZE)]
    while groups:
        rows = groups.pop()
        points = tuple(_columns_of(positions.take(corner, axis=0)) for corner in indices.take(rows, axis=0).T)
        try:
            with np.errstate(all="ignore"):  # Compiled code doesn't warn either.
                results_of_group = function(points, _columns_of(parameters.take(rows, axis=0)))
        except _Divergence as divergence:
            groups += [rows[divergence.is_taken], rows[~divergence.is_taken]]
        else:
            for result, column in zip(results, results_of_group, strict=True):
                result[rows] = column
    return results.T
