"""Laying out the next coarser level from a level's aggregates, on the host.

This fixes the patterns, the colors and the tentative prolongator. The kernels of `galerkin` then compute the
values.
"""

from typing import NamedTuple

import numpy as np

from ....arrays import to_host
from ....runtime.programs import prepare
from ..entries import Pattern
from ..matrix import BlockCsr, Ordering, allocate_scaled_matrix
from .aggregates import Aggregates
from .cycle import product_launch
from .hash_tables import TableSizes, allocate_tables
from .levels import Basis, Level, Transfer
from .modes import factor_modes
from .ordering import color_rows
from .patterns import CoarsePatterns, find_coarse_patterns

_POWER_STEPS = 5  # It must be odd.
_JACOBI_DAMPING = 4 / 3  # The prolongator's omega is this over the spectral radius of D^-1 A.
_OVERCORRECTION = 1.5  # A tentative prolongator makes the coarse level too stiff, and its correction short.

# The share of a mode that must be independent of the earlier ones on an aggregate, or it is left out there.
_RANK_TOLERANCE_FLOAT32 = 1e-3
_RANK_TOLERANCE_FLOAT64 = 1e-6


class Coarsening(NamedTuple):
    """A new coarse level and the transfer to it, both with no values yet.

    Attributes:
        modes: The coarse level's near-null space, of shape (rows, m, m), in solve order.
        table_sizes: What it takes to size the transfer's hash tables for another device.
    """

    transfer: Transfer
    level: Level
    modes: np.ndarray
    table_sizes: TableSizes


def _estimate_spectral_radius(level: Level) -> float:
    """Return an estimate of the spectral radius of D^-1 A, by the power method. It is at least 1."""
    # Mostly positive numbers, with a sign for each color, start it near the most oscillating mode.
    unknowns_per_color = np.diff(level.color_offsets) * level.block_size
    signs = np.repeat(np.resize([1, -1], level.num_colors), unknowns_per_color)
    random = np.random.default_rng(0)
    x = ((random.random(len(signs), np.float32) - 0.2) * signs).astype(level.scales.dtype)
    y = np.empty_like(x)

    compute_y_from_x = prepare("cpu", product_launch(level, x, y, is_scaled=True))
    compute_x_from_y = prepare("cpu", product_launch(level, y, x, is_scaled=True))
    for _ in range(_POWER_STEPS // 2):
        compute_y_from_x()
        compute_x_from_y()
    compute_y_from_x()

    # The growth in the last step is measured in a norm that the diagonal weights.
    # No BLAS here: its idle threads spin.
    scales = to_host(level.scales)
    weights = scales / scales.max()
    y_squared = np.einsum("i,i,i", y, y, weights, dtype=float)
    x_squared = np.einsum("i,i,i", x, x, weights, dtype=float)
    if x_squared > 0:
        return max(float(np.sqrt(y_squared / x_squared)), 1)
    return 2  # That is the bound for a diagonally dominant matrix.


def _allocate_level(pattern: Pattern, m: int, dtype: np.dtype) -> tuple[Level, Ordering]:
    """Color a coarse pattern of m x m blocks, and return its level with no values, and its solve order."""
    aggregation_order = np.arange(pattern.num_rows, dtype=np.int32)
    for symmetrize in (False, True):
        rows = color_rows(pattern, aggregation_order, symmetrize)
        matrix, num_conflicts = allocate_scaled_matrix(pattern, rows.ordering, rows.colors, m, dtype)
        if not num_conflicts:
            break
    scales = np.empty(pattern.num_rows * m, dtype)
    return Level(matrix, scales, block_size=m, color_offsets=rows.color_offsets), rows.ordering


def _make_basis(
    fine: Level, aggregates: Aggregates, modes: np.ndarray, coarse_ordering: Ordering, is_smoothed: bool
) -> tuple[Basis, np.ndarray]:
    """Return the factors of the tentative prolongator, and the coarse modes in solve order."""
    dtype = fine.scales.dtype
    tolerance = _RANK_TOLERANCE_FLOAT32 if dtype == np.float32 else _RANK_TOLERANCE_FLOAT64
    factors = factor_modes(modes, aggregates.of_row, aggregates.total, tolerance)
    order = to_host(coarse_ordering.order)

    # A row in no aggregate has -1 or -2 for one, and so reads one of the two padding values.
    padded_places = np.append(to_host(coarse_ordering.place).view(np.int32), np.full(2, -1, np.int32))
    omega = _JACOBI_DAMPING / _estimate_spectral_radius(fine) if is_smoothed else 0
    basis = Basis(
        modes=modes.astype(dtype, copy=False).ravel(),
        coarse_row_of=padded_places[aggregates.of_row],
        R_inverses=factors.R_inverse[order].astype(dtype).ravel(),
        omega=dtype.type(omega),
    )
    return basis, factors.R[order]


def _restriction_stops(fine: Level, patterns: CoarsePatterns) -> np.ndarray:
    """Return where each row of the restriction reaches the columns of the last fine color."""
    P = patterns.prolongator
    aggregates_before_last_color = P.indices[: P.starts[fine.last_color_start]]
    counts = np.bincount(aggregates_before_last_color, minlength=patterns.restriction.num_rows)
    return (patterns.restriction.starts[:-1] + counts).astype(np.uint32)


def _allocate_operator(starts: np.ndarray, columns: np.ndarray, area: int, dtype: np.dtype) -> BlockCsr:
    """Return a matrix with this pattern, and room for blocks of `area` numbers."""
    return BlockCsr(
        starts=starts.view(np.uint32),
        columns=columns.astype(np.uint32, copy=False),
        values=np.empty(len(columns) * area, dtype),
    )


def coarsen(fine: Level, aggregates: Aggregates, modes: np.ndarray, is_smoothed: bool) -> Coarsening:
    """Lay out the level that has a row for each of the aggregates.

    Args:
        modes: The fine level's near-null space, of shape (rows, k, m), in solve order.
        is_smoothed: Whether to smooth the prolongator, unless that would fill the coarse matrix.
    """
    _, k, m = modes.shape
    dtype = fine.scales.dtype
    patterns = find_coarse_patterns(fine, aggregates, m, is_smoothed)
    level, ordering = _allocate_level(patterns.coarse_matrix, m, dtype)
    basis, coarse_modes = _make_basis(fine, aggregates, modes, ordering, patterns.is_smoothed)

    table_sizes = TableSizes(
        num_coarse_rows=aggregates.total,
        longest_fine_row=patterns.longest_fine_row,
        longest_coarse_row=int(np.diff(patterns.coarse_matrix.starts).max()),
        k=k,
        m=m,
    )
    fine_tables, coarse_tables = allocate_tables(table_sizes, dtype, "cpu")

    P = patterns.prolongator
    P_transposed = patterns.restriction
    transfer = Transfer(
        prolongator=_allocate_operator(P.starts, ordering.place[P.indices], k * m, dtype),
        restriction=_allocate_operator(P_transposed.starts, P_transposed.indices, m * k, dtype),
        coarse_rows=ordering.place,
        restriction_stops=_restriction_stops(fine, patterns),
        basis=basis,
        fine_tables=fine_tables,
        coarse_tables=coarse_tables,
        correction_factor=dtype.type(1 if patterns.is_smoothed else _OVERCORRECTION),
    )
    return Coarsening(transfer, level, coarse_modes, table_sizes)
