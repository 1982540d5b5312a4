"""One step in time: its first guess, the minimization of its energy, and the state that it leaves."""

import math

import numpy as np

from ...runtime.programs import prepare
from ..contact.colliders import Colliders
from ..contact.contacts import Contacts
from ..model.model import Model
from ..particles.particles import Particles
from ..state import Role, State
from .newton import minimize
from .objective import Objective
from .rounds import ContactRounds
from .terms.inertia import ACCELERATING, COASTING, STAYING
from .totals import Totals

_MOST_ITERATIONS = 60
# A round whose list of contacts is likely to change is solved only this far.
_ROUGH_TOLERANCE = 0.1
_MOST_ROUGH_ITERATIONS = 5
# A guess that is deep in a collider is first solved this far against soft colliders.
_SOFT_TOLERANCE = 0.3
_MOST_SOFT_ITERATIONS = 4
# A hard impact on a thin collider is solved again with its forces as the multipliers, at most this often.
_MOST_MULTIPLIER_UPDATES = 3
# The accelerating guess is trusted if it stores at most this many times the last step's energy.
_MOST_ENERGY_GROWTH = 4


class Stepper:
    """Takes steps of implicit Euler or BDF2. `solve` finds a step's end, and only `arrive` goes there.

    Attributes:
        rounds: What lists the contacts between surfaces, or None if there can be none.
    """

    def __init__(
        self, model: Model, particles: Particles, colliders: Colliders, contacts: Contacts | None
    ) -> None:
        self.objective = objective = Objective(model, particles, colliders, contacts)
        self.rounds = None
        if objective.surface_contact:
            self.rounds = ContactRounds(objective.surface_contact, objective, particles)
        arrival = [launch for term in objective.terms for launch in term.arrival_launches()]
        self._arrive = prepare(particles.device, *arrival)
        # The elastic plus the inertial energy, at the end of the last step and of the one being solved.
        self._last_energy = 0.0
        self._solved_energy = 0.0

    def solve(
        self,
        duration: float,
        tolerance: float,
        *,
        pin_share: float = 1.0,
        damping: float = 0.0,
        is_bdf2: bool = False,
        guesses_no_move: bool = False,
    ) -> float:
        """Find the particles' moves in a step. Return the error, or NaN if the energy is not finite.

        Args:
            pin_share: The share of their remaining way that the pins go.
            damping: The rate at which velocities decay, in 1/s. With infinity the step starts at standstill.
            guesses_no_move: Whether to start from where the particles are, and try no other guess.
        """
        objective = self.objective
        objective.begin(objective.inertia.next_step(duration, pin_share, damping, is_bdf2))
        if self.rounds:
            self.rounds.begin(duration)
        guess = self._guess(STAYING) if guesses_no_move else self._best_guess()
        if not math.isfinite(guess.energy):
            return math.nan
        if not self.rounds:
            return self._minimize(guess, tolerance, _MOST_ITERATIONS)

        error = math.nan
        for number, is_rough in enumerate(self.rounds.each_round()):
            guess = objective.evaluate(0, is_first=number == 0)
            if is_rough:
                error = self._minimize(guess, max(tolerance, _ROUGH_TOLERANCE), _MOST_ROUGH_ITERATIONS)
            else:
                error = self._minimize(guess, tolerance, _MOST_ITERATIONS)
        return error

    def _guess(self, kind: int) -> Totals:
        """Make the trial one kind of first guess, and return its totals."""
        self.objective.inertia.predict(kind)
        return self.objective.evaluate(0, is_first=True)

    def _best_guess(self) -> Totals:
        """Make the trial the best first guess, and return its totals.

        That is the accelerating one, unless it touches a collider or strains much more than the last step.
        Where surfaces lie on each other, it would carry on the jolt of every impact, so they coast.
        """
        surface_contact = self.objective.surface_contact
        if surface_contact and surface_contact.memory.has_pairs:
            return self._guess(COASTING)
        accelerating = self._guess(ACCELERATING)
        most_energy = (
            _MOST_ENERGY_GROWTH * self._last_energy
            + accelerating.inertial_energy
            + self.objective.energy_noise
        )
        if not accelerating.penalty_energy and accelerating.elastic_energy <= most_energy:
            return accelerating

        guesses = {ACCELERATING: accelerating, COASTING: self._guess(COASTING), STAYING: self._guess(STAYING)}
        energies = [guess.energy - guess.penalty_energy for guess in guesses.values()]
        best = list(guesses)[np.argmin(np.nan_to_num(energies, nan=np.inf))]
        # The trial holds the guess that was made last.
        return guesses[STAYING] if best == STAYING else self._guess(best)

    def _minimize(self, guess: Totals, tolerance: float, most_iterations: int) -> float:
        """Minimize the objective from the trial, whose totals are `guess`. Return the error."""
        objective = self.objective
        if guess.num_intruding:  # Firm colliders would flatten all that the guess has pushed into them.
            objective.collider_contact.is_firm = False
            minimize(objective, objective.evaluate(0, is_first=True), _SOFT_TOLERANCE, _MOST_SOFT_ITERATIONS)
            objective.collider_contact.is_firm = True
            guess = objective.evaluate(0, is_first=True)
        totals, error = minimize(objective, guess, tolerance, most_iterations)
        for _ in range(_MOST_MULTIPLIER_UPDATES):
            if not (math.isfinite(error) and objective.collider_contact.raise_multipliers_if_deep()):
                break
            totals, error = minimize(
                objective, objective.evaluate(0, is_first=True), tolerance, most_iterations
            )
        if error > tolerance and most_iterations == _MOST_ITERATIONS:  # A rough round is not the last.
            objective.collider_contact.stop_at_entries()
        self._solved_energy = totals.elastic_energy + totals.inertial_energy
        return error

    def arrive(self, substep: float = 0.0) -> None:
        """Move the particles to the end of the step that was solved last.

        `substep` is the length of one that is not cut. Forces on colliders are counted in units of it.
        """
        objective = self.objective
        duration = objective.step.duration
        for term in objective.terms:
            term.count_forces(substep * duration)
        if self.rounds:
            self.rounds.commit()
        self._arrive()
        objective.inertia.last_duration = duration
        self._last_energy = self._solved_energy

    def forget(self, is_moved: bool) -> None:
        """Drop what the last step says about the next, as velocities, pins or positions were assigned."""
        for term in self.objective.terms:
            term.forget(is_moved)

    def declare(self, state: State) -> None:
        """Declare what is remembered of the last step, for BDF2 and for the first guess, and the Hessian."""
        for term in self.objective.terms:
            term.declare(state)
        state.declare_attribute("history.energy", Role.WARM_START, self, "_last_energy")
        self.objective.hessian.declare(state)
