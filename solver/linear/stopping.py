"""When a linear solve may stop, and whether it has then converged.

|b - A x| / |b| is ruled by the equations with the largest coefficients. One sweep satisfies a penalty row,
and that ratio then falls to 1e-30 with every other unknown still wrong. So the same ratio must also be small
with each row divided by its diagonal, which no scaling of rows changes. The larger of the two is called the
relative residual.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...arrays.arguments import real_number, whole_number
from .norms import Norms

ROUNDING_SLACK = 16
"""Rounding x alone leaves a residual near eps |D x|. Sums and over-relaxation add a few times that."""

_MOST_ROUNDING = 0.05
"""The largest share of b that rounding may hide.

Under a smooth load, the relative error of x is up to about a fifth of that share, and so at most about 1%.
"""


@dataclass(frozen=True)
class Goal:
    """What the caller asked for.

    Attributes:
        accepts_rounding: Whether a solve that rounding stops short of `rtol` may count as converged.
    """

    rtol: float
    maxiter: int
    dtype: np.dtype
    accepts_rounding: bool

    @classmethod
    def checked(cls, rtol: Any, maxiter: Any, dtype: np.dtype) -> Self:
        maxiter = whole_number(maxiter, "maxiter")
        if rtol is not None:
            return cls(real_number(rtol, "rtol", zero=True), maxiter, dtype, accepts_rounding=False)
        # No fixed tolerance suits float32: what it can reach goes from 1e-7 to 1, as x grows beside b.
        if dtype == np.float32:
            return cls(1e-5, maxiter, dtype, accepts_rounding=True)
        return cls(1e-8, maxiter, dtype, accepts_rounding=False)


@dataclass(frozen=True)
class Outcome:
    """How the solve for one right-hand side went. `failure` says why it did not converge, or is None."""

    residuals: list[float]
    relative_residuals: list[float]
    failure: str | None

    @classmethod
    def of_zero_load(cls) -> Self:
        return cls([0.0], [0.0], None)


class Progress:
    """The residuals of one solve so far. `load` has the norms for x = 0, where the residual is b."""

    def __init__(self, goal: Goal, load: Norms) -> None:
        self.goal = goal
        self.load = load
        self.residuals: list[float] = []
        self.relative_residuals: list[float] = []
        self._epsilon = float(np.finfo(goal.dtype).eps)

    @property
    def iterations(self) -> int:
        return len(self.residuals) - 1

    @property
    def latest(self) -> float:
        return self.relative_residuals[-1]

    def add(self, residual: float, scaled_residual: float) -> None:
        ratios = residual / self.load.residual, scaled_residual / self.load.scaled_residual
        self.residuals.append(residual)
        self.relative_residuals.append(max(ratios))

    def replace_latest(self, residual: float, scaled_residual: float) -> None:
        del self.residuals[-1], self.relative_residuals[-1]
        self.add(residual, scaled_residual)

    def should_go_on(self) -> bool:
        return self.goal.rtol < self.latest < np.inf and self.iterations < self.goal.maxiter

    def is_at_rounding(self, norms: Norms) -> bool:
        """Whether rounding explains all that either residual has above the tolerance."""
        noise = ROUNDING_SLACK * self._epsilon
        allowed = max(self.goal.rtol * self.load.residual, noise * norms.diagonal_term)
        allowed_scaled = max(self.goal.rtol * self.load.scaled_residual, noise * norms.solution)
        return norms.residual <= allowed and norms.scaled_residual <= allowed_scaled

    def outcome(self, norms: Norms, has_stalled: bool, unit: float = 1.0) -> Outcome:
        """The verdict on an x with these norms, for a solver that divided b by `unit`.

        `has_stalled` says that the solver gave up because more iterations no longer helped.
        """
        residuals = [unit * residual for residual in self.residuals]
        return Outcome(residuals, self.relative_residuals, self._failure(norms, has_stalled))

    def _failure(self, norms: Norms, has_stalled: bool) -> str | None:
        goal = self.goal
        if not norms.are_finite():
            return "the method diverges on A"
        growth = max(norms.diagonal_term / self.load.residual, norms.solution / self.load.scaled_residual)
        # Where b is lost in the rounding of A x, even a residual of zero proves nothing.
        if self._epsilon * growth > max(_MOST_ROUNDING, goal.rtol):
            if self.is_at_rounding(norms):
                return f"A is singular, or too ill-conditioned to trust an answer in {goal.dtype}"
        elif self.latest <= goal.rtol:
            return None
        elif has_stalled and self.is_at_rounding(norms):
            if goal.accepts_rounding and self.latest <= _MOST_ROUNDING:
                return None
            return f"rounding in {goal.dtype} allows no better"
        if self.iterations >= goal.maxiter and not has_stalled:
            return "maxiter is too low, or the method does not converge on A"
        return "A is singular, or the method diverges on it"
