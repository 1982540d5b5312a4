"""The hierarchy of levels.

It is built on the host, since the pattern of each level depends on the values of the one before. New values
on the same patterns are computed on the device.
"""

import functools
from collections.abc import Callable

import numpy as np

from ....arrays import to_host
from ....runtime.compiling import compiled
from ....runtime.devices import assign, empty
from ....runtime.intrinsics import pointer_to
from ....runtime.kernels import Kernel, Launch
from ....runtime.kinds import Device, DeviceArray, i64
from ....runtime.programs import launch, prepare
from ...vectors import ZERO
from ..blocks import invert_semidefinite, sized_kernel
from ..entries import Pattern, entry_at
from ..matrix import GivenMatrix, OrderedMatrix, ScaledMatrix, moved
from .aggregates import Aggregates, find_aggregates
from .coarsening import coarsen
from .definite import is_fixed
from .galerkin import coarse_value_launches, restriction_launch
from .hash_tables import TableSizes, allocate_tables
from .levels import Level, Transfer
from .modes import orthonormalize
from .ordering import color_rows, locality_order

_MAX_DIRECT_UNKNOWNS = 200  # A level up to this size is the last, and is solved by its dense inverse.
_STRENGTH_THRESHOLD = 0.2


@functools.cache
def _finest_scales_kernel(k: int) -> Kernel:
    """Return the kernel that sets one row's `Level.scales` to its diagonal, or to zero where it is fixed."""

    @sized_kernel(k, cost=5 * k)
    def set_scales(
        given_row: int, pattern: Pattern, values: DeviceArray, place: DeviceArray, scales: DeviceArray
    ) -> None:
        D = pointer_to(values, entry_at(pattern, given_row, given_row) * k * k)
        row = i64(place[given_row])
        for i in range(k):
            scales[row * k + i] = ZERO if is_fixed(pattern, values, k, given_row, i) else D[i * k + i]

    return set_scales


@compiled
def _invert_densely(
    matrix: ScaledMatrix, k: int, scales: np.ndarray, epsilon: float, dense: np.ndarray
) -> bool:
    """Write a generalized inverse of `matrix` to `dense`, which starts as zeros. Return False if indefinite.

    An unknown with no pivot, as in a Neumann problem, is only divided by its scale. `scales` is overwritten.
    """
    # Multiply out A = D + D S.
    for unknown in range(len(dense)):
        row = unknown // k
        D_row = pointer_to(matrix.diagonal, unknown * k)
        for j in range(k):
            dense[unknown, row * k + j] = D_row[j]
            for entry in range(matrix.starts[row], matrix.starts[row + 1]):
                column = i64(matrix.columns[entry])
                for i in range(k):
                    dense[unknown, column * k + j] += D_row[i] * matrix.values[(i64(entry) * k + i) * k + j]

    is_semidefinite = invert_semidefinite(pointer_to(dense, 0), len(dense), pointer_to(scales, 0), epsilon)
    for unknown in range(len(dense)):
        if scales[unknown] > 0:  # The scales of the unknowns that had a pivot have been negated.
            dense[unknown, unknown] = 1 / scales[unknown]
    return is_semidefinite


def _allocate_finest_level(
    pattern: Pattern, k: int, dtype: np.dtype, visit_order: np.ndarray
) -> tuple[OrderedMatrix, Level]:
    """Color the user's pattern, and return its matrix and its level, which share arrays with no values."""
    for symmetrize in (False, True):
        rows = color_rows(pattern, visit_order, symmetrize)
        matrix = OrderedMatrix(pattern, k, dtype, rows.ordering, rows.colors)
        if not len(matrix.conflicts):
            break
    scales = np.empty(matrix.num_unknowns, dtype)
    return matrix, Level(matrix.scaled, scales, block_size=k, color_offsets=rows.color_offsets)


def _choose_aggregates(level: Level, visit_order: DeviceArray, num_modes: int) -> Aggregates | None:
    """Return the aggregates for the next level, or None if there should be no next level."""
    if level.num_unknowns <= _MAX_DIRECT_UNKNOWNS or not to_host(level.scales).any():
        return None
    aggregates = find_aggregates(level, visit_order, _STRENGTH_THRESHOLD)
    if aggregates.total * num_modes > level.num_unknowns / 2:
        # The strong connections alone don't halve the level, so follow all of them.
        aggregates = find_aggregates(level, visit_order, threshold=0.0)
    is_smaller = 0 < aggregates.total * num_modes < level.num_unknowns
    return aggregates if is_smaller else None


class Hierarchy:
    """The levels of smoothed aggregation for a symmetric matrix, and the transfers between them.

    Args:
        pattern, values: The matrix in the given order, on the host, with k x k blocks.
        modes: The near-null space, of shape (unknowns, m), or None for a constant in each of the k unknowns.
        modes_move: Take the modes as they are, in the shape (rows, k, m), without making them orthonormal.
            Before an update, the caller may then write others of the same meaning to
            `transfers[0].basis.modes`, such as the rigid motions of a body that has turned.

    Attributes:
        matrix: The finest level's matrix, with its ordering.
        levels: The levels, from the finest to the coarsest.
        transfers: `transfers[i]` is between `levels[i]` and `levels[i + 1]`.
        inverse: The dense inverse of the coarsest level, or None if that level is too large for one.
        is_definite: False if some level has shown the current values to be indefinite.
    """

    def __init__(
        self,
        pattern: Pattern,
        values: np.ndarray,
        k: int,
        modes: np.ndarray | None,
        device: Device,
        modes_move: bool = False,
    ) -> None:
        given_visit_order = locality_order(pattern)
        self.matrix, finest = _allocate_finest_level(pattern, k, values.dtype, given_visit_order)
        self.levels = [finest]
        self.transfers: list[Transfer] = []
        self._has_indefinite_block: DeviceArray = np.zeros(1, np.int32)
        launch("cpu", *self._finest_value_launches(GivenMatrix(pattern, values)))

        modes = self._finest_modes(modes, modes_move)
        # Smoothing the finest P halves the iterations. With one mode, or frequent updates, it costs more.
        smooths_finest = modes.shape[-1] > 1 and not modes_move
        visit_order = self.matrix.ordering.place[given_visit_order]
        table_sizes = self._add_coarse_levels(modes, visit_order, smooths_finest)

        self._host_inverse: np.ndarray | None = None
        self.inverse: DeviceArray | None = None
        size = self.levels[-1].num_unknowns
        if size <= _MAX_DIRECT_UNKNOWNS:
            self._host_inverse = np.zeros((size, size))
            self.inverse = np.empty((size, size), values.dtype)
        self._finish_update()

        if device == "cuda":
            self._move_to(device, table_sizes)

    def updating(self, values: DeviceArray) -> Callable[[], None]:
        """Return a function that recomputes every level from `values`, which are in the given order.

        Values on the hierarchy's device are read anew in each call. Values on the host, for a hierarchy on a
        GPU, are uploaded once, here.
        """
        launches = self._finest_value_launches(self.matrix.stage(values))
        for fine, transfer, coarse in zip(self.levels[:-1], self.transfers, self.levels[1:], strict=True):
            launches += coarse_value_launches(fine, transfer, coarse, self._has_indefinite_block)
        compute_levels = prepare(self.matrix.device, *launches)

        def update() -> None:
            assign(self._has_indefinite_block, np.zeros(1, np.int32))
            compute_levels()
            self._finish_update()

        return update

    def updating_finest(self, values: DeviceArray) -> Callable[[], None]:
        """Return a function that recomputes only the finest level from `values`, as `updating` takes them.

        The cycle stays symmetric and positive definite with the coarse levels of an earlier matrix, so it is
        still a preconditioner. A hierarchy of one level has nothing to keep.
        """
        if not self.transfers:
            return self.updating(values)
        launches = self._finest_value_launches(self.matrix.stage(values))
        # The restriction has the finest level's diagonal as a factor. The coarse scales are its by-product.
        unused_scales = empty(self.levels[1].scales.size, self.matrix.dtype, self.matrix.device)
        launches.append(restriction_launch(self.levels[0], self.transfers[0], self.levels[1], unused_scales))
        return prepare(self.matrix.device, *launches)

    def _finest_value_launches(self, given: GivenMatrix) -> list[Launch]:
        """Return the launches that compute the finest level's matrix and scales."""
        matrix = self.matrix
        set_scales = _finest_scales_kernel(matrix.block_size).over(
            0, matrix.num_rows, given.pattern, given.values, matrix.ordering.place, self.levels[0].scales
        )
        return [matrix.fill_launch(given), set_scales]

    def _finest_modes(self, modes: np.ndarray | None, modes_move: bool) -> np.ndarray:
        """Return the near-null space in solve order, of shape (rows, k, m).

        Unless the modes move, they are made zero on the fixed unknowns.
        """
        k = self.matrix.block_size
        order = to_host(self.matrix.ordering.order)
        is_free = (to_host(self.levels[0].scales) > 0).reshape(-1, k, 1)
        if modes is None:
            return np.where(is_free, np.eye(k), 0.0)
        if modes_move:
            return modes[order]
        if not len(modes):
            return modes
        return orthonormalize(np.where(is_free, modes.reshape(len(order), k, -1)[order], 0.0))

    def _add_coarse_levels(
        self, modes: np.ndarray, visit_order: DeviceArray, smooths_finest: bool
    ) -> list[TableSizes]:
        """Append levels while they shrink and are too large to invert. Return each transfer's table sizes."""
        table_sizes: list[TableSizes] = []
        is_smoothed = smooths_finest
        while True:
            fine = self.levels[-1]
            aggregates = _choose_aggregates(fine, visit_order, num_modes=modes.shape[-1])
            if aggregates is None:
                return table_sizes
            coarse = coarsen(fine, aggregates, modes, is_smoothed)
            del aggregates  # Free it before the new level's memory is first written.
            modes = coarse.modes

            launches = coarse_value_launches(fine, coarse.transfer, coarse.level, self._has_indefinite_block)
            launch("cpu", *launches)
            self.levels.append(coarse.level)
            self.transfers.append(coarse.transfer)
            table_sizes.append(coarse.table_sizes)

            visit_order = coarse.transfer.coarse_rows  # The order of aggregation keeps neighbors close.
            is_smoothed = True

    def _finish_update(self) -> None:
        """Invert the coarsest level, if it is small enough, and set `is_definite`."""
        has_indefinite_block = bool(to_host(self._has_indefinite_block)[0])
        is_coarsest_semidefinite = self._invert_coarsest_level()
        self.is_definite = is_coarsest_semidefinite and not has_indefinite_block

    def _invert_coarsest_level(self) -> bool:
        """Compute `inverse`, if there is one, on the host in float64. Return False if it is indefinite."""
        dense = self._host_inverse
        if dense is None or self.inverse is None or not dense.size:
            return True
        level = self.levels[-1]
        k = level.block_size
        matrix = ScaledMatrix(*map(to_host, level.matrix))
        if self.transfers:
            scales = to_host(level.scales)
        else:
            # The finest level's scales would leave out the fixed unknowns, which must be solved here too.
            scales = np.diagonal(matrix.diagonal.reshape(-1, k, k), axis1=1, axis2=2)

        dense[:] = 0
        epsilon = float(np.finfo(self.matrix.dtype).eps)
        is_semidefinite = _invert_densely(matrix, k, scales.astype(float).ravel(), epsilon, dense)
        assign(self.inverse, dense.astype(self.matrix.dtype, copy=False))
        return is_semidefinite

    def _move_to(self, device: Device, table_sizes: list[TableSizes]) -> None:
        """Move everything from the host to `device`, with new hash tables of the size that suits it."""
        self.matrix.move_to(device)
        # The finest level shares its arrays with `matrix`, and must not upload them again.
        self.levels[0] = self.levels[0]._replace(matrix=self.matrix.scaled)
        self.levels = [moved(level, device) for level in self.levels]
        for i, sizes in enumerate(table_sizes):
            fine_tables, coarse_tables = allocate_tables(sizes, self.matrix.dtype, device)
            transfer = self.transfers[i]._replace(fine_tables=fine_tables, coarse_tables=coarse_tables)
            self.transfers[i] = moved(transfer, device)
        self.inverse = moved(self.inverse, device)
        self._has_indefinite_block = moved(self._has_indefinite_block, device)
