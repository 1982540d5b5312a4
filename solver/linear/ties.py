"""A third test of convergence, for matrices with penalties that tie unknowns together.

Such a tie, as at a periodic boundary, has a huge diagonal, so its row is lost in |D^-1 r|. And a penalty
that fixes an unknown to a value swamps |b|, so the row is lost in |r| / |b| too. Here only the rows of the
second kind are scaled down, to the size of their couplings. Few matrices have both kinds, so this test runs
on the host, once the other two have passed.

A row's *coupling* is the sum of the magnitudes of its numbers off the diagonal.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import u64
from .entries import Pattern
from .stopping import Outcome, StoppingRule

_PENALTY_RATIO = 1000  # Coefficients that differ by less can't hide an error that matters.
_SWAMPING_RATIO = 10  # Penalties swamp b if scaling their rows down shrinks |b| by more than this.
_MAX_REFINEMENTS = 4
_TOLERANCE_MARGIN = 10  # A refinement aims this much lower than the imbalance suggests that it must.


class Ranks(NamedTuple):
    """The ways in which the processes that share a matrix's rows reach each other.

    Attributes:
        all_gather: Takes this process's value, and returns a list of every process's.
        ghost_values: Takes this process's unknowns, and returns the others that its rows refer to.
        num_ghosts: How many those are. Their columns come after the process's own.
    """

    all_gather: Callable[[Any], list[Any]]
    ghost_values: Callable[[np.ndarray], np.ndarray]
    num_ghosts: int


def _gather_alone(value: object) -> list[object]:
    return [value]


def _no_ghost_values(x: np.ndarray) -> np.ndarray:
    return x[:0]


ONE_PROCESS = Ranks(all_gather=_gather_alone, ghost_values=_no_ghost_values, num_ghosts=0)


class _Couplings(NamedTuple):
    """A summary of the couplings of one process's rows.

    Attributes:
        has_fixed_unknown: Whether some row's diagonal dwarfs its coupling.
        weakest: The smallest coupling that is not zero.
        strongest: The largest coupling.
    """

    has_fixed_unknown: bool
    weakest: float
    strongest: float


@inline
def _diagonal_and_coupling(
    pattern: Pattern, values: np.ndarray, k: int, row: int, i: int
) -> tuple[float, float]:
    """Return the magnitude of the diagonal number, and the coupling, of unknown i of a row of blocks."""
    diagonal = 0.0
    coupling = 0.0
    for entry in range(u64(pattern.starts[row]), u64(pattern.starts[row + 1])):
        first_value = (entry * u64(k) + u64(i)) * u64(k)
        for j in range(k):
            magnitude = abs(values[first_value + u64(j)])
            if pattern.indices[entry] == row and i == j:
                diagonal = magnitude
            else:
                coupling += magnitude
    return diagonal, coupling


@inline
def _scan_couplings(pattern: Pattern, values: np.ndarray, k: int) -> _Couplings:
    """Return the summary of all rows. This is the body of `_summarize_couplings`."""
    has_fixed_unknown = False
    weakest = np.inf
    strongest = 0.0
    for row in range(len(pattern.starts) - 1):
        for i in range(k):
            diagonal, coupling = _diagonal_and_coupling(pattern, values, k, row, i)
            has_fixed_unknown |= diagonal > _PENALTY_RATIO * coupling
            strongest = max(strongest, coupling)
            if coupling:
                weakest = min(weakest, coupling)
    return _Couplings(has_fixed_unknown, weakest, strongest)


@compiled
def _summarize_couplings(pattern: Pattern, values: np.ndarray, k: int) -> _Couplings:
    """Return the summary of the couplings of a matrix with k x k blocks."""
    if k == 1:  # With a constant, the loops over a block vanish. This runs in every update.
        return _scan_couplings(pattern, values, 1)
    return _scan_couplings(pattern, values, k)


class Ties:
    """The test for a matrix that may have both kinds of penalty.

    It keeps a float64 copy of this process's rows on the host. Under MPI, all ranks make each call together.
    """

    def __init__(self, pattern: Pattern, values: np.ndarray, k: int, ranks: Ranks) -> None:
        import scipy.sparse

        self._ranks = ranks
        size = k * pattern.num_rows
        shape = size, size + ranks.num_ghosts
        blocks = values.astype(float).reshape(-1, k, k)
        self._matrix = scipy.sparse.bsr_array((blocks, pattern.indices, pattern.starts), shape).tocsr()
        self._diagonal = np.abs(self._matrix.diagonal())

        entries = self._matrix.tocoo()
        off_diagonal = np.where(entries.row == entries.col, 0, np.abs(entries.data))
        row_couplings = np.bincount(entries.row, weights=off_diagonal, minlength=size)
        column_couplings = np.bincount(entries.col, weights=off_diagonal, minlength=size)[:size]
        # A fixed unknown may keep only its column, which then tells its scale.
        couplings = np.where(row_couplings > 0, row_couplings, column_couplings)
        is_fixed = self._diagonal > couplings
        self._row_weights = np.divide(couplings, self._diagonal, out=np.ones(size), where=is_fixed)

    @classmethod
    def if_needed(cls, pattern: Pattern, values: np.ndarray, k: int, ranks: Ranks) -> "Ties | None":
        """Return the test, or None on every process unless the whole matrix may have both kinds."""
        summaries: list[_Couplings] = ranks.all_gather(_summarize_couplings(pattern, values, k))
        has_fixed_unknown = any(summary.has_fixed_unknown for summary in summaries)
        weakest = min(summary.weakest for summary in summaries)
        strongest = max(summary.strongest for summary in summaries)
        if has_fixed_unknown and strongest > _PENALTY_RATIO * weakest:
            return cls(pattern, values, k, ranks)
        return None

    def _norm(self, vector: np.ndarray) -> float:
        """Return the 2-norm of a vector of which each process has a slice. No square can overflow."""
        local_norm = float(np.hypot.reduce(vector, dtype=float))
        return math.hypot(*self._ranks.all_gather(local_norm))

    def imbalance(self, x: np.ndarray, b: np.ndarray) -> float:
        """Return |W (b - A x)| / |W b|, where W scales the fixed rows down; or 0 if no penalty swamps `b`.

        It is never less than what rounding x would leave, since a smaller residual would prove nothing.
        """
        W = self._row_weights
        weighted_b_norm = self._norm(W * b)
        if not 0 < _SWAMPING_RATIO * weighted_b_norm < self._norm(b):
            return 0.0
        rounding = np.finfo(x.dtype).eps * self._diagonal * x
        residual = b - self._matrix @ np.concatenate([x, self._ranks.ghost_values(x)], dtype=float)
        return max(self._norm(W * residual), self._norm(W * rounding)) / weighted_b_norm

    def refine(
        self,
        solve_from: Callable[[np.ndarray, StoppingRule], tuple[np.ndarray, Outcome]],
        x: np.ndarray,
        b: np.ndarray,
        outcome: Outcome,
        rule: StoppingRule,
    ) -> tuple[np.ndarray, Outcome]:
        """Go on with a converged solve, to ever tighter tolerances, until it passes this test too.

        Rounding in a tie is as large as its penalty, so this asks for only half the digits of `rtol`.
        `solve_from` takes an initial guess and a rule. Returns the new x, and the outcome of all the solves.
        """
        allowed = max(rule.rtol, math.sqrt(rule.rtol))
        imbalance = self.imbalance(x, b)
        for _ in range(_MAX_REFINEMENTS):
            iterations_left = rule.maxiter - outcome.iterations
            if not (imbalance > allowed and iterations_left > 0):
                break
            tighter_rtol = outcome.relative_residuals[-1] * allowed / imbalance / _TOLERANCE_MARGIN
            x, refinement = solve_from(x, replace(rule, rtol=tighter_rtol, maxiter=iterations_left))
            # Each history begins with its initial guess, which the one before has recorded already.
            outcome = Outcome(
                residuals=outcome.residuals + refinement.residuals[1:],
                relative_residuals=outcome.relative_residuals + refinement.relative_residuals[1:],
                failure=None,
            )
            imbalance = self.imbalance(x, b)

        if not imbalance <= allowed:  # A NaN fails too.
            failure = (
                f"penalties that tie unknowns together leave the equations {imbalance:.1e} out of balance; "
                "use smaller ones, or Multigrid in float64"
            )
            outcome = replace(outcome, failure=failure)
        return x, outcome
