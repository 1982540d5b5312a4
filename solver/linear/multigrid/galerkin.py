"""The values of a coarse level: the Galerkin product P^T A P, by kernels over fixed patterns."""

import functools

import numpy as np

from ....runtime.intrinsics import atomic_max, pointer_to, stack_array
from ....runtime.kernels import Kernel, Launch
from ....runtime.kinds import DeviceArray, Real, i64, u64
from ...vectors import ZERO
from ..blocks import invert_semidefinite, make_add_product, make_clear, make_copy, make_multiply, sized_kernel
from ..matrix import ScaledMatrix, row_weight
from .hash_tables import EMPTY, claim_slot, find_slot, table_of_worker
from .levels import Level, Transfer
from .prolongator import prolongator_kernel, restriction_kernel


@functools.cache
def _galerkin_product_kernel(k: int, m: int) -> Kernel:
    """Return the kernel in which each worker computes a run of the rows of P^T A P.

    The restriction is P^T D, so that product is (P^T D + P^T D S) P. It is written to the `diagonal` and
    the `values` of the coarse matrix, and is not yet scaled.
    """
    fine_area = m * k
    coarse_area = m * m
    add_times_S = make_add_product(m, k, k)
    add_times_P = make_add_product(m, k, m)
    copy_fine = make_copy(fine_area)
    clear_fine = make_clear(fine_area)
    copy_coarse = make_copy(coarse_area)
    clear_coarse = make_clear(coarse_area)

    @sized_kernel(k, m, cost=2 + fine_area * (k + m) / 3, grain=1)
    def galerkin_product(worker: int, fine: ScaledMatrix, transfer: Transfer, coarse: ScaledMatrix) -> None:
        P = transfer.prolongator
        PtD = transfer.restriction
        fine_table = table_of_worker(transfer.fine_tables, worker, fine_area)
        coarse_table = table_of_worker(transfer.coarse_tables, worker, coarse_area)
        left_factor = stack_array(fine_table.sums, fine_area)
        num_workers = len(transfer.fine_tables.keys)
        first_aggregate = len(transfer.coarse_rows) * worker // num_workers
        stop_aggregate = len(transfer.coarse_rows) * (worker + 1) // num_workers

        for aggregate in range(first_aggregate, stop_aggregate):
            # 1. Sum this aggregate's row of P^T D + P^T D S, which is P^T A, in the fine table.
            num_fine_slots = 0
            for PtD_entry in range(i64(PtD.starts[aggregate]), i64(PtD.starts[aggregate + 1])):
                fine_row = i64(PtD.columns[u64(PtD_entry)])
                copy_fine(left_factor, pointer_to(PtD.values, PtD_entry * fine_area))
                slot, num_fine_slots = claim_slot(fine_table, fine_row, num_fine_slots)
                for i in range(fine_area):
                    fine_table.sums[slot * fine_area + i] += left_factor[i]
                for entry in range(i64(fine.starts[u64(fine_row)]), i64(fine.starts[u64(fine_row + 1)])):
                    fine_column = i64(fine.columns[u64(entry)])
                    slot, num_fine_slots = claim_slot(fine_table, fine_column, num_fine_slots)
                    S_ij = pointer_to(fine.values, entry * k * k)
                    add_times_S(pointer_to(fine_table.sums, slot * fine_area), left_factor, S_ij)

            # 2. Give each entry of the coarse row a slot, in order. The diagonal block comes last, as if it
            # were the entry `stop`.
            row = i64(transfer.coarse_rows[aggregate])
            start = i64(coarse.starts[row])
            stop = i64(coarse.starts[row + 1])
            for entry in range(start, stop + 1):
                column = i64(coarse.columns[u64(entry)]) if entry < stop else row
                claim_slot(coarse_table, column, entry - start)

            # 3. Multiply the row of P^T A by P into those slots, and empty the fine table on the way.
            for i in range(num_fine_slots):
                slot = i64(fine_table.used_slots[i])
                fine_row = i64(fine_table.keys[slot])
                total = pointer_to(fine_table.sums, slot * fine_area)
                fine_table.keys[slot] = EMPTY
                copy_fine(left_factor, total)
                clear_fine(total)
                for P_entry in range(i64(P.starts[u64(fine_row)]), i64(P.starts[u64(fine_row + 1)])):
                    coarse_slot = find_slot(coarse_table, i64(P.columns[u64(P_entry)]))
                    P_block = pointer_to(P.values, P_entry * fine_area)
                    coarse_total = pointer_to(coarse_table.sums, coarse_slot * coarse_area)
                    add_times_P(coarse_total, left_factor, P_block)

            # 4. Move the sums to the coarse matrix, and empty the coarse table.
            for entry in range(start, stop + 1):
                coarse_slot = i64(coarse_table.used_slots[entry - start])
                coarse_total = pointer_to(coarse_table.sums, coarse_slot * coarse_area)
                coarse_table.keys[coarse_slot] = EMPTY
                if entry < stop:
                    out = pointer_to(coarse.values, entry * coarse_area)
                else:
                    out = pointer_to(coarse.diagonal, row * coarse_area)
                copy_coarse(out, coarse_total)
                clear_coarse(coarse_total)

    return galerkin_product


@functools.cache
def _scale_row_kernel(m: int) -> Kernel:
    """Return the kernel that inverts a coarse row's diagonal block, and multiplies the row by that inverse.

    The block may be singular, as where an aggregate is too small for all the modes. An unknown with no pivot
    gets a scale of zero. If the block is indefinite, `is_indefinite[0]` is set.
    """
    area = m * m
    copy_block = make_copy(area)
    multiply = make_multiply(m, m, m)

    @sized_kernel(m, cost=0.5 + m**3 / 3)
    def scale_row(
        row: int, matrix: ScaledMatrix, scales: DeviceArray, epsilon: Real, is_indefinite: DeviceArray
    ) -> None:
        stored_inverse = pointer_to(matrix.inverse_diagonal, row * area)
        row_scales = pointer_to(scales, row * m)
        copy_block(stored_inverse, pointer_to(matrix.diagonal, row * area))
        if not invert_semidefinite(stored_inverse, m, row_scales, epsilon):
            atomic_max(is_indefinite, 0, 1)
        # The inversion has negated the scales of the unknowns that had a pivot.
        for i in range(m):
            row_scales[i] = max(-row_scales[i], ZERO)

        D_inverse = stack_array(scales, area)
        A_ij = stack_array(scales, area)
        copy_block(D_inverse, stored_inverse)
        for entry in range(i64(matrix.starts[row]), i64(matrix.starts[row + 1])):
            block = pointer_to(matrix.values, entry * area)
            copy_block(A_ij, block)
            multiply(block, D_inverse, A_ij)

    return scale_row


def restriction_launch(fine: Level, transfer: Transfer, coarse: Level, coarse_scales: DeviceArray) -> Launch:
    """Return the launch that computes the restriction from the prolongator and the diagonal of `fine`."""
    args = fine.matrix.diagonal, fine.scales, transfer, coarse_scales
    transpose = restriction_kernel(fine.block_size, coarse.block_size)
    return transpose.over(0, coarse.num_rows, *args, weight=row_weight(transfer.restriction))


def coarse_value_launches(
    fine: Level, transfer: Transfer, coarse: Level, is_indefinite: DeviceArray
) -> list[Launch]:
    """Return the launches that compute the values of `transfer` and of `coarse` from those of `fine`.

    They set `is_indefinite[0]` if a diagonal block of the coarse matrix is indefinite.
    """
    k = fine.block_size
    m = coarse.block_size
    fine_weight = row_weight(fine.matrix)
    restriction_weight = row_weight(transfer.restriction)
    num_workers = transfer.fine_tables.keys.shape[0]
    worker_weight = fine_weight * restriction_weight * coarse.num_rows / num_workers
    coarse_weight = row_weight(coarse.matrix)
    epsilon = np.finfo(fine.scales.dtype).eps

    compute_prolongator = prolongator_kernel(k, m).over(
        0, fine.num_rows, fine.matrix, fine.scales, transfer.basis, transfer.prolongator, weight=fine_weight
    )
    compute_restriction = restriction_launch(fine, transfer, coarse, coarse.scales)
    compute_product = _galerkin_product_kernel(k, m).over(
        0, num_workers, fine.matrix, transfer, coarse.matrix, weight=worker_weight
    )
    scale_rows = _scale_row_kernel(m).over(
        0, coarse.num_rows, coarse.matrix, coarse.scales, epsilon, is_indefinite, weight=coarse_weight
    )
    return [compute_prolongator, compute_restriction, compute_product, scale_rows]
