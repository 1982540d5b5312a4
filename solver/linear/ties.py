"""A third test of convergence, for penalties that tie unknowns together.

Such a tie, as at a periodic boundary, has a huge diagonal, so its row is lost in |D^-1 r|. And a penalty
that fixes an unknown to a value swamps |b|, so the row is lost in |r| / |b| too. Here only the rows of the
second kind are scaled down, to the size of their couplings. Few matrices have both kinds, so this test runs
on the host, once the other two have passed.
"""

import math
from collections.abc import Callable
from dataclasses import replace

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
def _has_both_kinds_in_blocks_of(k: int, pattern: Pattern, values: np.ndarray) -> bool:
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
    return has_fixed_unknown and strongest > _CONTRAST * weakest


@compiled
def _has_both_kinds(pattern: Pattern, values: np.ndarray, k: int) -> bool:
    """Return whether a diagonal entry dwarfs its row, and some row's couplings dwarf another's."""
    if k == 1:  # With a constant, the loops over a block vanish. This runs in every update.
        return _has_both_kinds_in_blocks_of(1, pattern, values)
    return _has_both_kinds_in_blocks_of(k, pattern, values)


class Ties:
    """A copy on the host of a matrix that may have both kinds of penalty."""

    def __init__(self, pattern: Pattern, values: np.ndarray, k: int) -> None:
        import scipy.sparse

        size = k * (len(pattern.starts) - 1)
        blocks = values.astype(float).reshape(-1, k, k), pattern.indices, pattern.starts
        self._matrix = scipy.sparse.bsr_array(blocks, (size, size)).tocsr()
        self._diagonal = np.abs(self._matrix.diagonal())
        others = abs(self._matrix) - scipy.sparse.diags_array(self._diagonal)
        # A fixed unknown may keep only its column, which then tells its scale.
        couplings = np.where(others.sum(axis=1) > 0, others.sum(axis=1), others.sum(axis=0))
        is_fixed = self._diagonal > couplings
        self._weights = np.divide(couplings, self._diagonal, out=np.ones(size), where=is_fixed)

    @classmethod
    def if_needed(cls, pattern: Pattern, values: np.ndarray, k: int) -> "Ties | None":
        return cls(pattern, values, k) if _has_both_kinds(pattern, values, k) else None

    def imbalance(self, x: np.ndarray, b: np.ndarray) -> float:
        """Return the weighted residual over the weighted load, or 0 if no penalty swamps `b`.

        It is never less than what rounding x would leave, since a smaller residual would prove nothing.
        """
        rounding = np.finfo(x.dtype).eps * self._diagonal * x
        load = np.hypot.reduce(self._weights * b)
        if not 0 < 10 * load < np.hypot.reduce(b, dtype=float):
            return 0.0
        residual = b - self._matrix @ x.astype(float)
        return float(max(np.hypot.reduce(self._weights * each) for each in (residual, rounding)) / load)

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
        for _ in range(_MOST_ROUNDS):
            iterations_left = goal.maxiter - (len(outcome.residuals) - 1)
            imbalance = self.imbalance(x, b)
            if not (imbalance > allowed and iterations_left > 0):
                break
            tighter = outcome.relative_residuals[-1] * allowed / imbalance / 10
            x, more = solve_from(x, replace(goal, rtol=tighter, maxiter=iterations_left))
            outcome = Outcome(
                outcome.residuals + more.residuals[1:],
                outcome.relative_residuals + more.relative_residuals[1:],
                failure=None,
            )
        if not (imbalance := self.imbalance(x, b)) <= allowed:
            failure = (
                f"penalties that tie unknowns together leave the equations {imbalance:.1e} out of balance; "
                "use smaller ones, or Multigrid in float64"
            )
            outcome = replace(outcome, failure=failure)
        return x, outcome
