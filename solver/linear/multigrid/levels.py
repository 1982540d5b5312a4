"""The arrays of a multigrid level, and of the transfer between it and the next coarser one."""

from typing import NamedTuple

from ....runtime.kinds import DeviceArray, Real
from ..matrix import BlockCsr, ScaledMatrix
from .hash_tables import HashTables


class Level(NamedTuple):
    """One matrix of the hierarchy. Its rows are split at the diagonal.

    Attributes:
        scales: For each unknown, the size of the terms in its diagonal entry, by which rounding is judged.
            It is zero if the unknown needs no coarse correction.
        color_offsets: Color c has the rows from `color_offsets[c]` up to `color_offsets[c + 1]`.
    """

    matrix: ScaledMatrix
    scales: DeviceArray
    block_size: int
    color_offsets: list[int]

    @property
    def num_rows(self) -> int:
        return self.color_offsets[-1]

    @property
    def num_unknowns(self) -> int:
        return self.scales.size

    @property
    def num_colors(self) -> int:
        return len(self.color_offsets) - 1

    @property
    def last_color_start(self) -> int:
        """The first row of the last color."""
        return self.color_offsets[-2]


class Basis(NamedTuple):
    """The factors of the tentative prolongator, and the weight with which it is smoothed.

    Row i of the tentative prolongator has one block, B_i R_J^-1, in the column of its aggregate J.

    Attributes:
        modes: The near-null space B, flat, with a k x m block for each fine row.
        coarse_row_of: For each fine row, the coarse row of its aggregate, or -1 if it is in none.
        R_inverses: For each coarse row, the m x m inverse of the R in its aggregate's B = Q R, flat.
        omega: The damping of the Jacobi step. It is zero if the prolongator is not smoothed.
    """

    modes: DeviceArray
    coarse_row_of: DeviceArray
    R_inverses: DeviceArray
    omega: Real


class Transfer(NamedTuple):
    """The operators between a fine level with k x k blocks and a coarse one with m x m blocks.

    Attributes:
        prolongator: P, with k x m blocks. A row's first entry is that of its own aggregate.
        restriction: P^T D, with m x k blocks, which restricts a scaled residual. It has a row for each
            aggregate in the order of aggregation, which keeps neighbors close. Its columns ascend.
        coarse_rows: The coarse row, in solve order, of each aggregate.
        restriction_stops: Where each row of `restriction` reaches the last fine color, whose residuals are
            zero after a forward sweep.
        fine_tables: Scratch space for rows of P^T A, whose columns are fine.
        coarse_tables: Scratch space for rows of P^T A P, whose columns are coarse.
        correction_factor: What the coarse correction is multiplied by.
    """

    prolongator: BlockCsr
    restriction: BlockCsr
    coarse_rows: DeviceArray
    restriction_stops: DeviceArray
    basis: Basis
    fine_tables: HashTables
    coarse_tables: HashTables
    correction_factor: Real
