"""A matrix as the kernels hold it: in solve order, and with each row divided by its diagonal block."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...arrays import to_device
from ...runtime.compiling import Function, compiled
from ...runtime.devices import assign, empty
from ...runtime.foreign import on_gpu
from ...runtime.intrinsics import pointer_to, stack_array
from ...runtime.kernels import Kernel, Launch
from ...runtime.kinds import Device, DeviceArray, Pointer, Real, i64, u32, u64
from ...runtime.programs import launch
from .blocks import make_copy, make_invert, make_multiply, make_subtract_product, sized, sized_kernel
from .entries import Pattern, SciPyMatrix, entry_at, read_values, require_solvable
from .ties import ONE_PROCESS, Ranks, Ties


class ScaledMatrix(NamedTuple):
    """A matrix A = D (I + S) in solve order, where D is its block diagonal, and S is stored in CSR.

    Indices are uint32. Blocks are k x k, and lie one after another in flat arrays.

    Attributes:
        starts: Row i of S has the entries from `starts[i]` up to `starts[i + 1]`.
        upper_starts: Where each row's entries above the diagonal start, if the ordering `is_split`.
            Otherwise this is `starts` itself.
        columns: The column of each entry.
        values: The block of each entry, D_i^-1 A_ij.
        diagonal: The block D_i of each row.
        inverse_diagonal: The block D_i^-1 of each row.
    """

    starts: DeviceArray
    upper_starts: DeviceArray
    columns: DeviceArray
    values: DeviceArray
    diagonal: DeviceArray
    inverse_diagonal: DeviceArray


class BlockCsr(NamedTuple):
    """A matrix of blocks that need not be square, in CSR with uint32 indices and flat values."""

    starts: DeviceArray
    columns: DeviceArray
    values: DeviceArray


class Ordering(NamedTuple):
    """The permutation between the given order of the rows and their solve order.

    Attributes:
        order: For each row in solve order, its given number.
        place: For each given row, its number in solve order.
        is_split: Whether each row stores its entries below the diagonal before those above it.
    """

    order: DeviceArray
    place: DeviceArray
    is_split: bool

    @staticmethod
    def from_order(order: np.ndarray, *, is_split: bool) -> "Ordering":
        """Return the ordering, on the host, in which the given rows come as `order` lists them."""
        place = np.empty(len(order), np.uint32)
        place[order] = np.arange(len(order), dtype=np.uint32)
        return Ordering(order.astype(np.uint32), place, is_split)


class GivenMatrix(NamedTuple):
    """A matrix in the given order, with its pattern and its values both on the kernels' device."""

    pattern: Pattern
    values: DeviceArray


def moved(value: Any, device: Device) -> Any:
    """Return `value` with its NumPy arrays on `device`. It may be an array, or tuples nested to any depth.

    A named tuple keeps its class, and whatever is neither an array nor a tuple is returned as it is.
    """
    if isinstance(value, np.ndarray):
        return to_device(value, device)
    if not isinstance(value, tuple):
        return value
    parts = [moved(part, device) for part in value]
    is_named = hasattr(value, "_fields")
    return type(value)(*parts) if is_named else tuple(parts)


def row_weight(matrix: ScaledMatrix | BlockCsr) -> float:
    """Return one more than the mean number of entries in a row.

    That is the weight of a launch over the rows, if its kernel states the cost of one entry.
    """
    num_rows = matrix.starts.size - 1
    return float(1 + matrix.columns.size / max(num_rows, 1))


@compiled
def _write_scaled_pattern(pattern: Pattern, ordering: Ordering, colors: np.ndarray, out: ScaledMatrix) -> int:
    """Write the index arrays of `out`, and return how many entries join two rows of one color."""
    order, place, is_split = ordering
    num_written = u64(0)
    num_conflicts = 0
    for row in range(len(out.starts) - 1):
        given_row = order[row]
        start = u64(pattern.starts[given_row])
        stop = u64(pattern.starts[given_row + 1])

        # Two cursors write the row. If it is not split, every entry goes to the upper one.
        next_lower = num_written
        next_upper = num_written
        if is_split:
            for entry in range(start, stop):
                next_upper += u64(place[u32(pattern.indices[entry])] < row)
        out.starts[row] = next_lower
        out.upper_starts[row] = next_upper

        for entry in range(start, stop):
            given_column = u32(pattern.indices[entry])
            if given_column != given_row:
                column = place[given_column]
                is_lower = is_split & (column < row)
                is_conflict = len(colors) > 0 and colors[given_column] == colors[given_row]
                out.columns[next_lower if is_lower else next_upper] = u32(row) if is_conflict else column
                next_lower += u64(is_lower)
                next_upper += u64(not is_lower)
                num_conflicts += is_conflict
        num_written = next_upper
    out.starts[-1] = num_written
    return num_conflicts


def allocate_scaled_matrix(
    pattern: Pattern, ordering: Ordering, colors: np.ndarray, k: int, dtype: np.dtype
) -> tuple[ScaledMatrix, int]:
    """Return a matrix on the host with its indices set but no values, and its number of conflicts.

    A conflict is an entry that joins two rows of one color. Its value must be zero, and it is pointed at
    its own row, so that it races with no other thread.

    Args:
        pattern: The pattern in the given order. It must store every diagonal block.
        colors: The color of each given row, or an empty array to look for no conflicts.
    """
    num_rows = pattern.num_rows
    num_off_diagonal = len(pattern.indices) - num_rows
    starts = np.empty(num_rows + 1, np.uint32)
    matrix = ScaledMatrix(
        starts=starts,
        upper_starts=np.empty_like(starts) if ordering.is_split else starts,
        columns=np.empty(num_off_diagonal, np.uint32),
        values=np.empty(num_off_diagonal * k * k, dtype),
        diagonal=np.empty(num_rows * k * k, dtype),
        inverse_diagonal=np.empty(num_rows * k * k, dtype),
    )
    num_conflicts = _write_scaled_pattern(pattern, ordering, np.array(colors, np.int32), matrix)
    return matrix, num_conflicts


@functools.cache
def _fill_kernel(k: int) -> Kernel:
    """Return the kernel that computes one row of a `ScaledMatrix` from values in the given order."""
    area = k * k
    invert = make_invert(k)
    copy_block = make_copy(area)
    multiply = make_multiply(k, k, k)

    @sized_kernel(k, cost=1 + k**3 / 3)
    def fill_row(
        row: int, pattern: Pattern, values: DeviceArray, ordering: Ordering, out: ScaledMatrix, epsilon: Real
    ) -> None:
        given_row = i64(ordering.order[row])
        diagonal_entry = entry_at(pattern, given_row, given_row)
        D = pointer_to(values, diagonal_entry * area)
        D_inverse = stack_array(values, area)
        invert(D_inverse, D, epsilon)
        copy_block(pointer_to(out.diagonal, row * area), D)
        copy_block(pointer_to(out.inverse_diagonal, row * area), D_inverse)

        # These cursors move as those of `_write_scaled_pattern` did.
        next_lower = i64(out.starts[row])
        next_upper = i64(out.upper_starts[row])
        for entry in range(i64(pattern.starts[given_row]), i64(pattern.starts[given_row + 1])):
            if entry != diagonal_entry:
                is_lower = ordering.is_split and ordering.place[u32(pattern.indices[u64(entry)])] < row
                S_ij = pointer_to(out.values, (next_lower if is_lower else next_upper) * area)
                next_lower += i64(is_lower)
                next_upper += i64(not is_lower)
                if k == 1:
                    S_ij[0] = values[u64(entry)] / D[0]
                else:
                    multiply(S_ij, D_inverse, pointer_to(values, entry * area))

    return fill_row


@functools.cache
def make_subtract_entries(block_rows: int, block_columns: int, width: int, /) -> Function:
    """Return a function that does `total -= block @ x[column]` for the entries from `start` up to `stop`.

    The matrix's blocks have the shape (block_rows, block_columns), and `x` has `width` interleaved vectors.
    """
    subtract_product = make_subtract_product(block_rows, block_columns, width)

    @sized(block_rows, block_columns, width)
    def subtract_entries(
        total: Pointer, matrix: ScaledMatrix | BlockCsr, start: int, stop: int, x: DeviceArray
    ) -> None:
        for entry in range(i64(start), i64(stop)):
            column = i64(matrix.columns[u64(entry)])
            block = pointer_to(matrix.values, entry * block_rows * block_columns)
            subtract_product(total, block, pointer_to(x, column * block_columns * width))

    return subtract_entries


class OrderedMatrix:
    """A user's matrix as a `ScaledMatrix`, with what it takes to give it new values.

    It starts on the host, with no values: call `fill`, and then `move_to`.

    Attributes:
        pattern: The pattern in the given order, on the host.
        conflicts: The entries of `pattern` that join two rows of one color, and so must stay zero.
        is_threaded: Whether launches over the rows may use several CPU threads.
        ties: The extra test of convergence that the current values need, or None.
    """

    def __init__(
        self, pattern: Pattern, k: int, dtype: np.dtype, ordering: Ordering, colors: np.ndarray
    ) -> None:
        self.pattern = pattern
        self.block_size = k
        self.dtype = dtype
        self.num_rows = pattern.num_rows
        self.ordering = ordering
        self.device: Device = "cpu"
        self.is_threaded = True
        self.ties: Ties | None = None
        self._gpu_staging: GivenMatrix | None = None

        self.scaled, num_conflicts = allocate_scaled_matrix(pattern, ordering, colors, k, dtype)
        self.conflicts = np.empty(0, np.intp)
        if num_conflicts:
            rows = np.repeat(np.arange(self.num_rows), np.diff(pattern.starts))
            columns = pattern.indices
            self.conflicts = np.flatnonzero((colors[rows] == colors[columns]) & (rows != columns))

    @property
    def num_unknowns(self) -> int:
        return self.num_rows * self.block_size

    @property
    def vector_weight(self) -> float:
        """The weight of a launch over the rows of a vector. Work of no weight gets no threads."""
        return 1 if self.is_threaded else 0

    @property
    def weight(self) -> float:
        """The weight of a launch that reads every entry of its rows."""
        return row_weight(self.scaled) if self.is_threaded else 0.0

    def move_to(self, device: Device) -> None:
        """Move the matrix from the host to `device`. On a GPU, also make room to upload new values."""
        self.device = device
        self.scaled = moved(self.scaled, device)
        self.ordering = moved(self.ordering, device)
        if device == "cuda":
            values = empty(len(self.pattern.indices) * self.block_size**2, self.dtype, device)
            self._gpu_staging = GivenMatrix(moved(self.pattern, device), values)

    def discard_pattern(self) -> None:
        """Free the given pattern. The matrix can then take no new values."""
        del self.pattern

    def detect_ties(self, values: np.ndarray, ranks: Ranks = ONE_PROCESS) -> None:
        """Set `ties`. Call this with each new set of values; under MPI, all ranks call it together."""
        self.ties = Ties.if_needed(self.pattern, values, self.block_size, ranks)

    def checked_values(self, A: SciPyMatrix) -> np.ndarray:
        """Return the values of `A`, or raise if it doesn't fit this pattern and coloring."""
        k = self.block_size
        values = read_values(A, self.pattern, k, self.dtype)
        require_solvable(self.pattern, values, k)
        is_nonzero = values.reshape(-1, k * k)[self.conflicts].any(axis=1)
        if is_nonzero.any():
            entry = self.conflicts[is_nonzero.argmax()]
            raise ValueError(
                f"the coloring has a conflict: items {self.pattern.row_of(entry)} and "
                f"{self.pattern.indices[entry]}, whose entry is no longer zero"
            )
        return values

    def stage(self, values: DeviceArray) -> GivenMatrix:
        """Return the pattern and `values` on the device. The values are uploaded unless they are there."""
        staging = self._gpu_staging
        if staging is None:
            return GivenMatrix(self.pattern, values)
        if on_gpu(values):
            return GivenMatrix(staging.pattern, values)
        if values.size:
            assign(staging.values, np.asarray(values))
        return staging

    def fill_launch(self, given: GivenMatrix) -> Launch:
        """Return the launch that computes `scaled` from what `stage` returned."""
        epsilon = np.finfo(self.dtype).eps
        arguments = given.pattern, given.values, self.ordering, self.scaled, epsilon
        return _fill_kernel(self.block_size).over(0, self.num_rows, *arguments, weight=self.weight)

    def fill(self, values: np.ndarray) -> None:
        """Compute `scaled` from values in the given order."""
        launch(self.device, self.fill_launch(self.stage(values)))
