"""The kernels that compute the values of the prolongator and of the restriction, on fixed patterns.

The smoothed prolongator is P = (I - omega D^-1 A) T, where the tentative prolongator T has the block
B_i R_J^-1 for each fine row i of aggregate J. Since D^-1 A = I + S, its blocks are

    P_iJ = ((1 - omega) B_i [if i is in J] - omega * (the sum of S_ij B_j over the j in J)) R_J^-1.

A neighbor j whose aggregate is not in row i of the pattern is counted toward the row's own aggregate, so that
P still represents the modes.
"""

import functools

from ....runtime.intrinsics import pointer_to, stack_array
from ....runtime.kernels import Kernel
from ....runtime.kinds import DeviceArray, i64, u64
from ...vectors import ONE, ZERO
from ..blocks import make_add_product, make_clear, make_copy, make_multiply, sized_kernel
from ..matrix import BlockCsr, ScaledMatrix
from .levels import Basis, Transfer


@functools.cache
def prolongator_kernel(k: int, m: int) -> Kernel:
    """Return the kernel that computes one row of P. Unknowns that need no coarse correction get zeros."""
    area = k * m
    clear_block = make_clear(area)
    add_S_times_B = make_add_product(k, k, m)
    multiply_by_R_inverse = make_multiply(k, m, m)

    @sized_kernel(k, m, cost=3 + k * area / 2)
    def smooth_prolongator(
        row: int, matrix: ScaledMatrix, scales: DeviceArray, basis: Basis, P: BlockCsr
    ) -> None:
        own_entry = i64(P.starts[u64(row)])
        P_stop = i64(P.starts[u64(row + 1)])
        if own_entry == P_stop:  # The row is in no aggregate.
            return
        for P_entry in range(own_entry, P_stop):
            clear_block(pointer_to(P.values, P_entry * area))

        # Sum S_ij B_j into the block of each neighbor's aggregate.
        start = i64(matrix.starts[u64(row)])
        stop = i64(matrix.starts[u64(row + 1)]) if basis.omega else start
        for entry in range(start, stop):
            neighbor = i64(matrix.columns[u64(entry)])
            target_entry = own_entry
            for P_entry in range(own_entry + 1, P_stop):
                is_match = P.columns[u64(P_entry)] == basis.coarse_row_of[u64(neighbor)]
                target_entry = P_entry if is_match else target_entry
            S_ij = pointer_to(matrix.values, entry * k * k)
            B_j = pointer_to(basis.modes, neighbor * area)
            add_S_times_B(pointer_to(P.values, target_entry * area), S_ij, B_j)

        # Turn each of those sums into its block of P.
        B_i = pointer_to(basis.modes, row * area)
        smoothed = stack_array(scales, area)
        for P_entry in range(own_entry, P_stop):
            block = pointer_to(P.values, P_entry * area)
            own_weight = ONE - basis.omega if P_entry == own_entry else ZERO
            for i in range(area):
                needs_correction = scales[u64(row * k + i // m)] > ZERO
                smoothed[i] = own_weight * B_i[i] - basis.omega * block[i] if needs_correction else ZERO
            R_inverse = pointer_to(basis.R_inverses, i64(P.columns[u64(P_entry)]) * m * m)
            multiply_by_R_inverse(block, smoothed, R_inverse)

    return smooth_prolongator


@functools.cache
def restriction_kernel(k: int, m: int) -> Kernel:
    """Return the kernel that computes one aggregate's row of the restriction P^T D, and its coarse scales.

    Those scales are the diagonal of P^T diag(scales) P.
    """
    area = k * m
    clear_scales = make_clear(m)
    copy_scales = make_copy(m)
    multiply = make_multiply(m, k, k)

    @sized_kernel(k, m, cost=4 + k * area / 2)
    def transpose_prolongator(
        aggregate: int,
        diagonal: DeviceArray,
        scales: DeviceArray,
        transfer: Transfer,
        coarse_scales: DeviceArray,
    ) -> None:
        P = transfer.prolongator
        restriction = transfer.restriction
        coarse_row = transfer.coarse_rows[aggregate]
        block_transposed = stack_array(scales, area)
        scale_sums = stack_array(scales, m)
        clear_scales(scale_sums)
        for entry in range(i64(restriction.starts[aggregate]), i64(restriction.starts[aggregate + 1])):
            fine_row = i64(restriction.columns[u64(entry)])
            P_entry = i64(P.starts[u64(fine_row)])
            while P.columns[u64(P_entry)] != coarse_row:
                P_entry += 1
            block = pointer_to(P.values, P_entry * area)
            for i in range(k):
                for mode in range(m):
                    value = block[i * m + mode]
                    block_transposed[mode * k + i] = value
                    scale_sums[mode] += value * value * scales[u64(fine_row * k + i)]
            D = pointer_to(diagonal, fine_row * k * k)
            multiply(pointer_to(restriction.values, entry * area), block_transposed, D)
        copy_scales(pointer_to(coarse_scales, i64(coarse_row) * m), scale_sums)

    return transpose_prolongator
