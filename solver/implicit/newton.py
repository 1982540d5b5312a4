"""Inexact Newton's method, with a watchdog in place of most line searches.

A linear step that turns a stiff body also stretches it, and the energy soars; the next step mends that. A
line search would creep. So a few steps may go uphill, and only if they lead nowhere do we go back and search.

Newton's decrement is r . H^-1 r, for the residual r and the Hessian H. It is twice the fall in energy that
the quadratic model predicts.
"""

import math
from typing import NamedTuple

from .objective import Objective
from .totals import Totals

# The watchdog allows this many steps in a row to go uphill. Then it goes back, and searches along this many.
_MOST_UPHILL_STEPS = 5
_SEARCHES_AFTER_GOING_BACK = 3

_MOST_BACKTRACKS = 30
_ARMIJO_SLOPE = 1e-4
# Each backtrack multiplies the step's length by a factor between these.
_LEAST_BACKTRACK = 0.25
_MOST_BACKTRACK = 0.5

_MOST_LINEAR_ITERATIONS = 200
# The forcing term is the share of the decrement that a linear solve may leave. It is tight while the
# quadratic model predicts the energy well, unless there are pairs of surfaces, which open and close.
_TIGHT_FORCING = 1e-3
_LOOSE_FORCING = 3e-2
# A linear solve also stops when what it leaves is this many times less than the goal. One iteration says
# little about the rest, so it needs a wider margin.
_MARGIN = 10
_MARGIN_AFTER_ONE_ITERATION = 1000

# The Hessian is kept while its model is right to one part in this many of the decrement, and while each
# step divides the decrement by this much.
_MODEL_PRECISION = 10
_LEAST_CONVERGENCE = 10


class Minimum(NamedTuple):
    """The totals at the base, where `minimize` has ended, and the error there."""

    totals: Totals
    error: float


def _load_borne(objective: Objective, totals: Totals) -> float:
    """Estimate f . H^-1 f, for the force f that the material bears. It is what the error is relative to.

    Twice the inertial energy bounds it, and so does twice the stored energy.
    """
    if not totals.inertial_energy:
        return 0.0
    stored_energy = max(totals.elastic_energy, 0) + totals.penalty_energy + objective.energy_noise
    return 2 * totals.inertial_energy * stored_energy / (totals.inertial_energy + stored_energy)


def _find_direction(objective: Objective, base: Totals, is_stale: bool, goal: float, forcing: float) -> float:
    """Solve for Newton's step from the base. Return its decrement, or NaN if there is no such step.

    Args:
        is_stale: Whether the last step showed that the Hessian must be assembled again.
        goal: The decrement at which the tolerance is met.
    """

    def is_enough(gains: list[float]) -> bool:
        """Return whether to stop conjugate gradients, given what each iteration added to the decrement."""
        remaining = len(gains) * gains[-1]  # This is a guess at what further iterations would add.
        first_only_lifts = 4 * base.penalty_energy > gains[0]  # It lifts what has sunk into a collider.
        gained = sum(gains[1:] if first_only_lifts else gains)
        margin = _MARGIN if len(gains) > 1 else _MARGIN_AFTER_ONE_ITERATION
        return remaining <= max(forcing * gained, goal / margin) or len(gains) >= _MOST_LINEAR_ITERATIONS

    hessian = objective.hessian
    h = objective.step.h
    direction = objective.evaluation.direction
    residual = objective.evaluation.residual
    if is_stale or objective.is_nonsmooth or not hessian.suits(h, base, objective.energy_noise):
        hessian.assemble(h, base.elastic_energy)
    decrement = hessian.solve(direction, residual, is_enough)
    if math.isnan(decrement):
        hessian.assemble(h, base.elastic_energy)
        decrement = hessian.solve(direction, residual, is_enough)
    return decrement


def _line_search(objective: Objective, base: Totals, decrement: float) -> Totals:
    """Backtrack along Newton's step until Armijo's condition holds. Return the totals of that trial."""
    step_length = 1.0
    for _ in range(_MOST_BACKTRACKS):
        trial = objective.evaluate(step_length, projects=True)
        rise = trial.comparable_energy - base.energy
        if rise <= objective.energy_noise - _ARMIJO_SLOPE * step_length * decrement:
            return trial
        # The parabola with the base's slope and the trial's energy is least at this share of the way.
        share = step_length * decrement / (2 * (rise + step_length * decrement))
        step_length *= min(share, _MOST_BACKTRACK) if share > _LEAST_BACKTRACK else _LEAST_BACKTRACK
    return objective.evaluate(0)


class _Watchdog:
    """Takes full Newton steps, and keeps the best iterate to go back to if they lead nowhere."""

    def __init__(self, objective: Objective, start: Totals) -> None:
        self._objective = objective
        self._best_energy = start.energy
        self._uphill_steps = 0
        self._searches_left = 0
        objective.save()

    def try_step(self, base: Totals, decrement: float) -> Totals:
        """Make a trial along Newton's step, and return its totals."""
        if not self._searches_left:
            # Between layers of cloth, a particle that sinks into a collider would take many steps to lift.
            return self._objective.evaluate(1, projects=self._objective.hessian.has_pairs)
        self._searches_left -= 1
        return _line_search(self._objective, base, decrement)

    def go_on(self, trial: Totals, rise: float) -> Totals:
        """Accept a trial that is `rise` above the base in energy, or go back. Return the base's totals."""
        objective = self._objective
        # Friction's bounds change from one iterate to the next, so only neighbors compare exactly.
        above_best = trial.energy - self._best_energy if self._uphill_steps else rise
        if above_best <= objective.energy_noise:
            objective.save()
            self._best_energy = trial.energy
            self._uphill_steps = 0
        elif self._uphill_steps < _MOST_UPHILL_STEPS and math.isfinite(rise):
            self._uphill_steps += 1
        else:
            objective.restore()
            trial = objective.evaluate(0)
            self._uphill_steps = 0
            self._searches_left = _SEARCHES_AFTER_GOING_BACK
        objective.accept()
        return trial

    def end_at_best(self, base: Totals) -> Totals:
        """Go back to the best iterate unless the base is that. Return its totals."""
        if not self._uphill_steps:
            return base
        self._objective.restore()
        return self._objective.evaluate(0)


def minimize(objective: Objective, start: Totals, tolerance: float, most_iterations: int) -> Minimum:
    """Minimize from the trial, whose totals are `start`, and leave the result in the base."""
    objective.accept()
    watchdog = _Watchdog(objective, start)
    base = start
    error = math.inf
    last_decrement = math.inf
    least_forcing = _LOOSE_FORCING if objective.hessian.has_pairs else _TIGHT_FORCING
    forcing = least_forcing
    is_stale = False
    was_within_tolerance = False
    for _ in range(most_iterations):
        goal = tolerance**2 * _load_borne(objective, base) + objective.least_decrement
        decrement = _find_direction(objective, base, is_stale, goal, forcing)
        if math.isnan(decrement):
            error = math.inf
            break
        trial = watchdog.try_step(base, decrement)
        rise = trial.comparable_energy - base.energy

        # Beside a heavy body, a light one has little energy, so the error is also measured by distance.
        by_energy = tolerance**2 * decrement / goal if goal else 0
        by_distance = 0.0
        if decrement > objective.least_decrement and base.deflection_squared:
            by_distance = trial.newton_step_squared / base.deflection_squared
        error = math.sqrt(max(by_energy, by_distance))
        if error <= tolerance and (was_within_tolerance or not objective.is_nonsmooth):
            if rise <= goal + objective.energy_noise:
                objective.accept()
                return Minimum(trial, error)
            return Minimum(objective.evaluate(0), error)  # The last step did harm, so the base stays.
        was_within_tolerance = error <= tolerance

        is_quadratic = abs(rise + decrement / 2) <= decrement / _MODEL_PRECISION + objective.energy_noise
        forcing = least_forcing if is_quadratic else _LOOSE_FORCING
        is_stale = not is_quadratic or decrement > last_decrement / _LEAST_CONVERGENCE
        last_decrement = decrement
        base = watchdog.go_on(trial, rise)
    return Minimum(watchdog.end_at_best(base), error)
