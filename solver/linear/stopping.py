"""When a linear solve may stop, and whether it has then converged.

|b - A x| / |b| is ruled by the equations with the largest coefficients. One sweep satisfies a penalty row,
and that ratio then falls to 1e-30 with every other unknown still wrong. So the same ratio must also be small
with each row divided by its diagonal, which no scaling of rows changes. The larger of the two is called the
relative residual.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from ...arrays.arguments import real_number, whole_number
from .norms import Norms

Callback: TypeAlias = Callable[[int, float], object]
"""A caller's function that follows a solve. It takes the count of iterations and the relative residual."""

ROUNDING_SLACK = 16
"""The multiple of eps |D x| up to which a residual may be only rounding error.

Rounding x alone leaves a residual near eps |D x|. Sums and over-relaxation add a few times that.
"""

_MAX_HIDDEN_SHARE = 0.05
"""The largest share of b that rounding may hide in a converged solve.

Under a smooth load, the relative error of x is up to about a fifth of that share, and so at most about 1%.
"""

_DEFAULT_RTOL_FLOAT32 = 1e-5
_DEFAULT_RTOL_FLOAT64 = 1e-8


@dataclass(frozen=True)
class StoppingRule:
    """The tolerance and the limit on iterations that a caller asked for.

    Attributes:
        dtype: The type in which the solver computes.
        accepts_rounding: Whether a solve that rounding stops short of `rtol` may count as converged.
    """

    rtol: float
    maxiter: int
    dtype: np.dtype
    accepts_rounding: bool

    @classmethod
    def from_arguments(cls, rtol: float | None, maxiter: int, dtype: np.dtype) -> Self:
        """Check the user's arguments, and return their rule. An `rtol` of None takes the type's default."""
        maxiter = whole_number(maxiter, "maxiter")
        if rtol is not None:
            return cls(real_number(rtol, "rtol", zero=True), maxiter, dtype, accepts_rounding=False)
        # No fixed tolerance suits float32: what it can reach goes from 1e-7 to 1, as x grows beside b.
        if dtype == np.float32:
            return cls(_DEFAULT_RTOL_FLOAT32, maxiter, dtype, accepts_rounding=True)
        return cls(_DEFAULT_RTOL_FLOAT64, maxiter, dtype, accepts_rounding=False)


@dataclass(frozen=True)
class Outcome:
    """The history and the verdict of the solve for one right-hand side.

    Attributes:
        residuals: |b - A x|, at the start and after each iteration.
        relative_residuals: The relative residual, at the same times.
        failure: Why the solve did not converge, as a clause for the warning, or None if it did.
    """

    residuals: list[float]
    relative_residuals: list[float]
    failure: str | None

    @classmethod
    def for_zero_b(cls) -> Self:
        """Return the outcome for b = 0, which x = 0 solves with no iteration."""
        return cls(residuals=[0.0], relative_residuals=[0.0], failure=None)

    @property
    def iterations(self) -> int:
        return len(self.residuals) - 1


class Progress:
    """The residuals of a solve that is under way, and the tests that end it.

    Attributes:
        b_norm: |b|, to which the residual is compared.
        scaled_b_norm: |D^-1 b|, to which the scaled residual is compared.
    """

    def __init__(self, rule: StoppingRule, b_norm: float, scaled_b_norm: float) -> None:
        self.rule = rule
        self.b_norm = b_norm
        self.scaled_b_norm = scaled_b_norm
        self.residuals: list[float] = []
        self.relative_residuals: list[float] = []
        self._epsilon = float(np.finfo(rule.dtype).eps)

    @property
    def iterations(self) -> int:
        """The number of iterations so far. The first record is of the initial guess."""
        return len(self.residuals) - 1

    @property
    def relative_residual(self) -> float:
        """The latest relative residual."""
        return self.relative_residuals[-1]

    def record(self, residual: float, scaled_residual: float) -> None:
        """Append |r| and |D^-1 r| of the next iterate."""
        self.residuals.append(residual)
        self.relative_residuals.append(max(residual / self.b_norm, scaled_residual / self.scaled_b_norm))

    def replace_latest(self, residual: float, scaled_residual: float) -> None:
        """Correct the latest record, without counting an iteration."""
        self.residuals.pop()
        self.relative_residuals.pop()
        self.record(residual, scaled_residual)

    def should_continue(self) -> bool:
        """Return whether the relative residual is finite and above `rtol`, with iterations left."""
        return self.rule.rtol < self.relative_residual < np.inf and self.iterations < self.rule.maxiter

    def is_at_rounding_level(self, norms: Norms) -> bool:
        """Return whether each of the two residuals is within the tolerance or within rounding error."""
        rounding = ROUNDING_SLACK * self._epsilon
        allowed = max(self.rule.rtol * self.b_norm, rounding * norms.diagonal_term)
        allowed_scaled = max(self.rule.rtol * self.scaled_b_norm, rounding * norms.solution)
        return norms.residual <= allowed and norms.scaled_residual <= allowed_scaled

    def outcome(self, norms: Norms, has_stalled: bool, unit: float = 1.0) -> Outcome:
        """Return the verdict on a final x that has these norms.

        Args:
            has_stalled: Whether the solver gave up because more iterations had stopped helping.
            unit: What the solver divided b by. The residuals are multiplied by it again.
        """
        residuals = [unit * residual for residual in self.residuals]
        return Outcome(residuals, self.relative_residuals, self._explain_failure(norms, has_stalled))

    def _explain_failure(self, norms: Norms, has_stalled: bool) -> str | None:
        """Return why the solve has not converged, or None if it has."""
        rule = self.rule
        if not norms.are_finite():
            return "the method diverges on A"

        # Where b is lost in the rounding of A x, even a residual of zero proves nothing.
        x_over_b = max(norms.diagonal_term / self.b_norm, norms.solution / self.scaled_b_norm)
        is_b_lost = self._epsilon * x_over_b > max(_MAX_HIDDEN_SHARE, rule.rtol)
        if is_b_lost:
            if self.is_at_rounding_level(norms):
                return f"A is singular, or too ill-conditioned to trust an answer in {rule.dtype}"
        elif self.relative_residual <= rule.rtol:
            return None
        elif has_stalled and self.is_at_rounding_level(norms):
            if rule.accepts_rounding and self.relative_residual <= _MAX_HIDDEN_SHARE:
                return None
            return f"rounding in {rule.dtype} allows no better"

        if self.iterations >= rule.maxiter and not has_stalled:
            return "maxiter is too low, or the method does not converge on A"
        return "A is singular, or the method diverges on it"
