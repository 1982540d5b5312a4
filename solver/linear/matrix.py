"""A matrix as the kernels hold it: in solve order, and divided by its diagonal."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.compiling import Function, compiled
from ...runtime.devices import assign, empty
from ...runtime.foreign import on_gpu
from ...runtime.intrinsics import pointer_to, stack_array
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import Array, Device, i64, u32, u64
from ...runtime.programs import launch
from .blocks import Pointer, copying, inverting, multiplying, sized, sized_kernel
from .entries import Pattern, entry_at, require_solvable, values_on
from .ties import ONE_PROCESS, Ranks, Ties


class Scaled(NamedTuple):
    """A = D (I + S), in blocks, with S in CSR.

    Attributes:
        middles: Where each row's entries above the diagonal start, if rows are split so. Otherwise `starts`.
        diagonal, inverse: D and its inverse.
    """

    starts: Array
    middles: Array
    columns: Array
    values: Array
    diagonal: Array
    inverse: Array


class Ordering(NamedTuple):
    """`order` lists the given rows in solve order, and `place` is its inverse."""

    order: Array
    place: Array
    is_split: bool

    @staticmethod
    def of(order: np.ndarray, is_split: bool) -> "Ordering":
        place = np.empty(len(order), np.uint32)
        place[order] = np.arange(len(order), dtype=np.uint32)
        return Ordering(order.astype(np.uint32), place, is_split)


def moved(held: Any, device: Device) -> Any:
    """An array, or tuples of them, on `device`."""
    if isinstance(held, tuple):
        return getattr(type(held), "_make", tuple)(moved(part, device) for part in held)
    return to_device(held, device) if isinstance(held, np.ndarray) else held


@compiled
def _lay_out(pattern: Pattern, ordering: Ordering, colors: np.ndarray, matrix: Scaled) -> int:
    (order, place, is_split), end, clashes = ordering, u64(0), 0
    for row in range(len(matrix.starts) - 1):
        given = order[row]
        first, last = u64(pattern.starts[given]), u64(pattern.starts[given + 1])
        lower = upper = end
        if is_split:
            for at in range(first, last):
                upper += u64(place[u32(pattern.indices[at])] < row)
        matrix.starts[row], matrix.middles[row] = lower, upper
        for at in range(first, last):
            index = u32(pattern.indices[at])
            if index != given:
                column = place[index]
                is_lower = is_split & (column < row)
                clashes_here = len(colors) > 0 and colors[index] == colors[given]
                matrix.columns[lower if is_lower else upper] = u32(row) if clashes_here else column
                lower, upper, clashes = (
                    lower + u64(is_lower),
                    upper + u64(not is_lower),
                    clashes + clashes_here,
                )
        end = upper
    matrix.starts[-1] = end
    return clashes


def laid_out(
    pattern: Pattern, ordering: Ordering, colors: np.ndarray, k: int, dtype: Any
) -> tuple[Scaled, int]:
    """Room for a matrix that stores its whole diagonal, and how many entries join rows of one color.

    Those entries must be zeros. They are made to read their own row, so that they race with none.
    """
    rows = len(pattern.starts) - 1
    starts, count = np.empty(rows + 1, np.uint32), len(pattern.indices) - rows
    middles = np.empty_like(starts) if ordering.is_split else starts
    numbers = (np.empty(blocks * k * k, dtype) for blocks in (count, rows, rows))
    matrix = Scaled(starts, middles, np.empty(count, np.uint32), *numbers)
    return matrix, _lay_out(pattern, ordering, np.array(colors, np.int32), matrix)


@functools.cache
def _filling(k: int) -> Kernel:
    area, invert, copy, multiply = k * k, inverting(k), copying(k * k), multiplying(k, k, k)

    @sized_kernel(k, cost=1 + k**3 / 3)
    def fill_and_invert(
        row: int, pattern: Pattern, values: Array, ordering: Ordering, matrix: Scaled, epsilon: float
    ) -> None:
        given, inverse = i64(ordering.order[row]), stack_array(values, area)
        own = entry_at(pattern, given, given)
        diagonal = pointer_to(values, own * area)
        invert(inverse, diagonal, epsilon)
        copy(pointer_to(matrix.diagonal, row * area), diagonal)
        copy(pointer_to(matrix.inverse, row * area), inverse)
        lower, upper = i64(matrix.starts[row]), i64(matrix.middles[row])
        for at in range(i64(pattern.starts[given]), i64(pattern.starts[given + 1])):
            if at != own:
                is_lower = ordering.is_split and ordering.place[u32(pattern.indices[u64(at)])] < row
                out = pointer_to(matrix.values, (lower if is_lower else upper) * area)
                lower, upper = lower + is_lower, upper + (not is_lower)
                if k == 1:
                    out[0] = values[u64(at)] / diagonal[0]
                else:
                    multiply(out, inverse, pointer_to(values, at * area))

    return fill_and_invert


@functools.cache
def subtracting(rows: int, inner: int, width: int = 1) -> Function:
    """`total -= block @ x[column]`, for the entries of `matrix` from `first` up to `last`."""
    subtract = multiplying(rows, inner, width, -1)

    @sized(rows, inner, width)
    def subtract_entries(total: Pointer, matrix: Any, first: int, last: int, x: Array) -> None:
        for at in range(i64(first), i64(last)):
            column = i64(matrix.columns[u64(at)])
            subtract(
                total, pointer_to(matrix.values, at * rows * inner), pointer_to(x, column * inner * width)
            )

    return subtract_entries


def entries_a_row(matrix: Any) -> float:
    """The weight of a launch whose kernel gives its cost for one entry."""
    return float(1 + matrix.columns.size / max(matrix.starts.size - 1, 1))


class OrderedMatrix:
    """A user's matrix as `Scaled`, and what it takes to give it new values. It starts on the host."""

    def __init__(
        self, pattern: Pattern, values: np.ndarray, k: int, ordering: Ordering, colors: np.ndarray
    ) -> None:
        self.k, self.dtype, self.rows = k, values.dtype, len(pattern.starts) - 1
        self.pattern, self.ordering = pattern, ordering
        self.device: Device = "cpu"
        self.scaled, clashes = laid_out(pattern, ordering, colors, k, self.dtype)
        self.clashes = np.empty(0, np.intp)
        if clashes:
            rows = np.repeat(np.arange(self.rows), np.diff(pattern.starts))
            self.clashes = np.flatnonzero(
                (colors[rows] == colors[pattern.indices]) & (rows != pattern.indices)
            )
        self.is_threaded = True  # Work of no weight gets no threads.
        self._staged: Any = None
        self.ties: Ties | None = None

    def notice_ties(self, values: np.ndarray, ranks: Ranks = ONE_PROCESS) -> None:
        """Call this with each new set of values. Under MPI, all ranks call it together."""
        self.ties = Ties.if_needed(self.pattern, values, self.k, ranks)

    def move(self, device: Device) -> None:
        self.device, self.scaled, self.ordering = (
            device,
            moved(self.scaled, device),
            moved(self.ordering, device),
        )
        if device == "cuda":
            room = empty(len(self.pattern.indices) * self.k**2, self.dtype, device)
            self._staged = moved(self.pattern, device), room

    def checked_values(self, matrix: Any) -> np.ndarray:
        values = values_on(self.pattern, matrix, self.k, self.dtype)
        require_solvable(self.pattern, values, self.k)
        if (joins := values.reshape(-1, self.k**2)[self.clashes].any(axis=1)).any():
            entry = self.clashes[joins.argmax()]
            raise ValueError(
                f"the coloring has a conflict: items {self.pattern.row_of(entry)} and "
                f"{self.pattern.indices[entry]}, whose entry is no longer zero"
            )
        return values

    def staged(self, values: Array) -> tuple[Pattern, Array]:
        """The pattern and the values on the device, where `values` may be already."""
        given = self._staged or (self.pattern, values)
        if on_gpu(values):
            return given[0], values
        if self._staged and values.size:
            assign(given[1], values)
        return given

    def filling(self, given: tuple[Pattern, Array]) -> Launch:
        args = *given, self.ordering, self.scaled, np.finfo(self.dtype).eps
        return _filling(self.k).over(0, self.rows, *args, weight=self.weight)

    def fill(self, values: np.ndarray) -> None:
        launch(self.device, self.filling(self.staged(values)))

    @property
    def weight(self) -> float:
        return entries_a_row(self.scaled) * self.is_threaded
