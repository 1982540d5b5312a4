"""Inexact Newton, with a watchdog in place of most line searches.

A linear step that turns a stiff body also stretches it, and the energy soars; the next step mends that. A
line search would creep. So a few steps may go uphill, and only if they lead nowhere do we go back and search.
"""

import math

from .objective import Objective, Totals

_MOST_UPHILL = 5
_SEARCHES = 3  # After going back.
_MOST_ITERATIONS = 200  # Of conjugate gradients.


def _load(objective: Objective, at: Totals) -> float:
    """About f H^-1 f, for the force f that the material bears. Twice each of these energies bounds it."""
    stored = max(at.stored, 0) + at.pressed + objective.noise
    return 2 * at.inertia * stored / (at.inertia + stored) if at.inertia else 0.0


def _newton_step(objective: Objective, at: Totals, is_stale: bool, goal: float, forcing: float) -> float:
    """Returns its decrement, r H^-1 r, or NaN if there is no such step."""
    hessian, out = objective.hessian, objective.out

    def is_enough(gains: list[float]) -> bool:
        rest = len(gains) * gains[-1]  # A guess at what further iterations would add.
        # The first only lifts what has sunk into a collider.
        gained = sum(gains[1:] if 4 * at.pressed > gains[0] else gains)
        return (
            rest <= max(forcing * gained, goal / (10 if len(gains) > 1 else 1000))
            or len(gains) >= _MOST_ITERATIONS
        )

    # Tension stiffens, and a matrix that is too stiff makes any residual look small.
    was_taut = hessian.stored > 4 * at.stored + at.inertia + objective.noise
    is_other_step = not math.isclose(hessian.step, objective.step, rel_tol=0.1)
    if is_stale or objective.is_fickle or was_taut or is_other_step or at.turned or at.switched:
        hessian.assemble(objective.step, at.stored)
    if math.isnan(decrement := hessian.solve(out.direction, out.residual, is_enough)):
        hessian.assemble(objective.step, at.stored)
        decrement = hessian.solve(out.direction, out.residual, is_enough)
    return decrement


def _searched(objective: Objective, at: Totals, decrement: float) -> Totals:
    """Backtrack until Armijo's condition holds."""
    stride = 1.0
    for _ in range(30):
        rise = (found := objective.evaluate(stride, projects=True)).former - at.energy
        if rise <= objective.noise - 1e-4 * stride * decrement:
            return found
        least = stride * decrement / (2 * (rise + stride * decrement))  # Of a parabola.
        stride *= min(least, 0.5) if least > 0.25 else 0.25
    return objective.evaluate(0)


def minimize(objective: Objective, at: Totals, tolerance: float, most: int) -> tuple[Totals, float]:
    """From the trial, whose totals are `at`. Returns the totals of the base, where it ends, and its error."""
    objective.accept()
    objective.remember()
    error, last, forcing, is_stale = math.inf, math.inf, 1e-3, False
    best, uphill, searches, is_near = at.energy, 0, 0, False
    for _ in range(most):
        goal = tolerance**2 * _load(objective, at) + objective.floor
        if math.isnan(decrement := _newton_step(objective, at, is_stale, goal, forcing)):
            error = math.inf
            break
        found = _searched(objective, at, decrement) if searches else objective.evaluate(1)
        change, searches = found.former - at.energy, max(searches - 1, 0)
        # The second measure gives a light body its due beside a heavy one.
        by_move = found.stride / at.lag if decrement > objective.floor and at.lag else 0
        error = math.sqrt(max(tolerance**2 * decrement / goal if goal else 0, by_move))
        is_near, was_near = error <= tolerance, is_near or not objective.is_fickle
        if is_near and was_near:
            if not change <= goal + objective.noise:
                return objective.evaluate(0), error
            objective.accept()
            return found, error
        is_linear = abs(change + decrement / 2) <= decrement / 10 + objective.noise
        forcing, is_stale, last = (
            1e-3 if is_linear else 3e-2,
            not is_linear or decrement > last / 10,
            decrement,
        )
        # Friction's bounds change from one iterate to the next, so only neighbors compare exactly.
        if (found.energy - best if uphill else change) <= objective.noise:
            objective.remember()
            best, uphill = found.energy, 0
        elif (uphill := uphill + 1) > _MOST_UPHILL or not math.isfinite(change):
            objective.recall()
            found, uphill, searches = objective.evaluate(0), 0, _SEARCHES
        objective.accept()
        at = found
    if uphill:
        objective.recall()
        at = objective.evaluate(0)
    return at, error
