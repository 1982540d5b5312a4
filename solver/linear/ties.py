"""A third test of convergence, for penalties that tie unknowns together.

Such a tie, as at a periodic boundary, has a huge diagonal, so its row is lost in |D^-1 r|. And a penalty
that fixes an unknown to a value swamps |b|, so the row is lost in |r| / |b| too. Here only the rows of the
second kind are scaled down, to the size of their couplings. Few matrices have both kinds, so this test runs
on the host, once the other two have passed.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import u64
from .entries import Pattern
from .stopping import Goal, Outcome

# Coefficients that differ by less can't hide an error that matters.
_CONTRAST = 1000
_MOST_ROUNDS = 4


@inline
def _sizes_in_row(
    pattern: Pattern, values: np.ndarray, k: int, block_row: int, i: int
) -> tuple[float, float]:
    """Return the size of the diagonal entry in row i of a row of blocks, and the sum of the others' sizes."""
    diagonal = 0.0
    couplings = 0.0
    for at in range(u64(pattern.starts[block_row]), u64(pattern.starts[block_row + 1])):
        first = (at * u64(k) + u64(i)) * u64(k)
        for j in range(k):
            size = abs(values[first + u64(j)])
            if pattern.indices[at] == block_row and i == j:
                diagonal = size
            else:
                couplings += size
    return diagonal, couplings


@inline
def _survey_in_blocks_of(k: int, pattern: Pattern, values: np.ndarray) -> tuple[bool, float, float]:
    weakest = np.inf
    strongest = 0.0
    has_fixed_unknown = False
    for block_row in range(len(pattern.starts) - 1):
        for i in range(k):
            diagonal, couplings = _sizes_in_row(pattern, values, k, block_row, i)
            has_fixed_unknown |= diagonal > _CONTRAST * couplings
            strongest = max(strongest, couplings)
            if couplings:
                weakest = min(weakest, couplings)
    return has_fixed_unknown, weakest, strongest


@compiled
def _survey(pattern: Pattern, values: np.ndarray, k: int) -> tuple[bool, float, float]:
    """Return whether a diagonal entry dwarfs its row, and the weakest and the strongest row's couplings."""
    if k == 1:  # With a constant, the loops over a block vanish. This runs in every update.
        return _survey_in_blocks_of(1, pattern, values)
    return _survey_in_blocks_of(k, pattern, values)


class Ranks(NamedTuple):
    """How the processes that share a matrix's rows reach each other.

    Attributes:
        all_of: Takes this process's value, and returns a list of every process's.
        ghost_values: Takes this process's unknowns, and returns the others that its rows refer to.
        ghost_count: How many those are. Their columns come after the process's own.
    """

    all_of: Callable[[Any], list[Any]]
    ghost_values: Callable[[np.ndarray], np.ndarray]
    ghost_count: int


def _alone(value: Any) -> list[Any]:
    return [value]


def _no_ghosts(x: np.ndarray) -> np.ndarray:
    return x[:0]


ONE_PROCESS = Ranks(_alone, _no_ghosts, 0)


class Ties:
    """A copy on the host of this process's rows of a matrix that may have both kinds of penalty."""

    def __init__(self, pattern: Pattern, values: np.ndarray, k: int, ranks: Ranks) -> None:
        import scipy.sparse

        self._ranks = ranks
        size = k * (len(pattern.starts) - 1)
        shape = size, size + ranks.ghost_count
        blocks = values.astype(float).reshape(-1, k, k), pattern.indices, pattern.starts
        self._matrix = scipy.sparse.bsr_array(blocks, shape).tocsr()
        self._diagonal = np.abs(self._matrix.diagonal())
        entries = self._matrix.tocoo()
        others = np.where(entries.row == entries.col, 0, np.abs(entries.data))
        in_rows = np.bincount(entries.row, others, size)
        in_columns = np.bincount(entries.col, others, size)[:size]
        # A fixed unknown may keep only its column, which then tells its scale.
        couplings = np.where(in_rows > 0, in_rows, in_columns)
        is_fixed = self._diagonal > couplings
        self._weights = np.divide(couplings, self._diagonal, out=np.ones(size), where=is_fixed)

    @classmethod
    def if_needed(cls, pattern: Pattern, values: np.ndarray, k: int, ranks: Ranks) -> "Ties | None":
        """Return None, on every process alike, unless the whole matrix may have both kinds of penalty."""
        has_fixed_unknown, weakest, strongest = zip(*ranks.all_of(_survey(pattern, values, k)), strict=True)
        if any(has_fixed_unknown) and max(strongest) > _CONTRAST * min(weakest):
            return cls(pattern, values, k, ranks)
        return None

    def _norm(self, vector: np.ndarray) -> float:
        return math.hypot(*self._ranks.all_of(float(np.hypot.reduce(vector, dtype=float))))

    def imbalance(self, x: np.ndarray, b: np.ndarray) -> float:
        """Return the weighted residual over the weighted load, or 0 if no penalty swamps `b`.

        It is never less than what rounding x would leave, since a smaller residual would prove nothing.
        """
        load = self._norm(self._weights * b)
        if not 0 < 10 * load < self._norm(b):
            return 0.0
        rounding = np.finfo(x.dtype).eps * self._diagonal * x
        residual = b - self._matrix @ np.concatenate([x, self._ranks.ghost_values(x)], dtype=float)
        return max(self._norm(self._weights * residual), self._norm(self._weights * rounding)) / load

    def refined(
        self,
        solve_from: Callable[[np.ndarray, Goal], tuple[np.ndarray, Outcome]],
        x: np.ndarray,
        b: np.ndarray,
        outcome: Outcome,
        goal: Goal,
    ) -> tuple[np.ndarray, Outcome]:
        """Go on with a converged solve, to ever tighter tolerances, until it passes this test too.

        Rounding in a tie is as large as its penalty, so this asks for only half the digits of `rtol`.
        """
        allowed = max(goal.rtol, math.sqrt(goal.rtol))
        imbalance = self.imbalance(x, b)
        for _ in range(_MOST_ROUNDS):
            iterations_left = goal.maxiter - (len(outcome.residuals) - 1)
            if not (imbalance > allowed and iterations_left > 0):
                break
            tighter = outcome.relative_residuals[-1] * allowed / imbalance / 10
            x, more = solve_from(x, replace(goal, rtol=tighter, maxiter=iterations_left))
            outcome = Outcome(
                outcome.residuals + more.residuals[1:],
                outcome.relative_residuals + more.relative_residuals[1:],
                failure=None,
            )
            imbalance = self.imbalance(x, b)
        if not imbalance <= allowed:
            failure = (
                f"penalties that tie unknowns together leave the equations {imbalance:.1e} out of balance; "
                "use smaller ones, or Multigrid in float64"
            )
            outcome = replace(outcome, failure=failure)
        return x, outcome
