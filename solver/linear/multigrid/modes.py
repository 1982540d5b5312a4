"""The modes that span the near-null space, which each coarser level must be able to represent.

On a level with k unknowns in a row, m modes are an array B of shape (rows, k, m).
"""

from typing import NamedTuple

import numpy as np

from ....arrays import to_host
from ....arrays.rows import Rows, transposed
from ....runtime.compiling import compiled
from ....runtime.kinds import Array, u64

MAX_MODES = 32


class TriangularFactors(NamedTuple):
    """The R of each aggregate's B = Q R, and its inverse, both of shape (aggregates, m, m).

    R is the aggregate's coarse modes. Q = B R^-1 is its part of the tentative prolongator, and is not stored.
    A mode that is left out has a row of zeros in R, and a column of zeros in the inverse.
    """

    R: np.ndarray
    R_inverse: np.ndarray


def checked_modes(near_null: Array, num_unknowns: int) -> np.ndarray:
    """Return the user's `near_null` as float64 columns whose largest magnitudes are 1, or raise."""
    modes = to_host(near_null)
    if modes.dtype.kind not in "biuf":
        raise TypeError(f"near_null must be real, not {modes.dtype}")
    modes = np.array(modes[:, None] if modes.ndim == 1 else modes, float, order="C")
    if modes.ndim != 2 or len(modes) != num_unknowns or not 1 <= modes.shape[1] <= MAX_MODES:
        raise ValueError(
            f"near_null must have A's {num_unknowns} rows, and 1 to {MAX_MODES} columns, "
            f"not shape {modes.shape}"
        )
    is_row_finite = np.isfinite(modes).all(axis=1)
    if not is_row_finite.all():
        raise ValueError(f"near_null must be finite, but its row {is_row_finite.argmin()} is not")
    largest = np.abs(modes).max(axis=0, initial=0)
    if num_unknowns and not largest.any():
        raise ValueError("near_null is all zeros")
    # One column may be zero, as is a straight rod's rotation about itself.
    return modes / np.where(largest > 0, largest, 1)


@compiled
def _gram_schmidt(
    members: Rows, modes: np.ndarray, tolerance: float, Q: np.ndarray, R: np.ndarray, R_inverse: np.ndarray
) -> None:
    """Factor the modes on each aggregate by modified Gram-Schmidt, into `R` and `R_inverse`.

    Those start as zeros. `members` lists each aggregate's rows. `Q` is scratch space with a row for each
    mode, as long as the largest aggregate has unknowns.
    """
    _, k, m = modes.shape
    for aggregate in range(members.size):
        size = 0
        for member in range(u64(members.starts[aggregate]), u64(members.starts[aggregate + 1])):
            for i in range(k):
                for mode in range(m):
                    Q[mode, u64(size)] = modes[u64(members.entries[member]), i, mode]
                size += 1

        for mode in range(m):
            # Subtract the projections on the earlier modes. The same steps on the identity give R^-1.
            R_inverse[aggregate, mode, mode] = 1
            projected_squares = 0.0
            for earlier in range(mode):
                projection = 0.0
                for i in range(size):
                    projection += Q[earlier, i] * Q[mode, i]
                for i in range(size):
                    Q[mode, i] -= projection * Q[earlier, i]
                for i in range(mode):
                    R_inverse[aggregate, i, mode] -= projection * R_inverse[aggregate, i, earlier]
                R[aggregate, earlier, mode] = projection
                projected_squares += projection * projection

            # Normalize what remains, or zero it if the earlier modes nearly span this one.
            remaining_squares = 0.0
            for i in range(size):
                remaining_squares += Q[mode, i] * Q[mode, i]
            is_independent = remaining_squares > tolerance * tolerance * projected_squares
            inverse_norm = 1 / np.sqrt(remaining_squares) if is_independent else 0.0
            R[aggregate, mode, mode] = remaining_squares * inverse_norm
            for i in range(size):
                Q[mode, i] *= inverse_norm
            for i in range(m):
                R_inverse[aggregate, i, mode] *= inverse_norm


def factor_modes(
    modes: np.ndarray, aggregate_of: np.ndarray, num_aggregates: int, tolerance: float
) -> TriangularFactors:
    """Return the triangular factors of the modes on each aggregate.

    A mode is left out of an aggregate if the part of it that the earlier modes don't span there is at most
    `tolerance` times the part that they do.
    """
    _, k, m = modes.shape
    members = transposed(Rows.uniform(aggregate_of[:, None]), num_aggregates)
    Q = np.empty((m, k * members.lengths().max()))
    R = np.zeros((num_aggregates, m, m))
    R_inverse = np.zeros((num_aggregates, m, m))
    _gram_schmidt(members, modes, tolerance, Q, R, R_inverse)
    return TriangularFactors(R, R_inverse)


def orthonormalize(modes: np.ndarray) -> np.ndarray:
    """Return orthonormal modes with the same span.

    Rotations about a far origin are otherwise nearly translations.
    """
    all_in_one_aggregate = np.zeros(len(modes), np.int32)
    factors = factor_modes(modes, all_in_one_aggregate, num_aggregates=1, tolerance=1e-12)
    return np.einsum("nki,ij->nkj", modes, factors.R_inverse[0])
