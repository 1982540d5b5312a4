"""Implicit's plan: substeps that are each solved to a tolerance, and are cut in half where they miss it."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.programs import prepare
from ..errors import SimulationError
from ..model.model import Model
from ..particles.counter import new_counter
from ..particles.particles import Particles
from ..particles.ramps import Ramps
from ..running.layout import Layout
from ..running.plan import Interruption, Plan
from ..settings import ImplicitSettings
from ..state import Role
from .stepper import Stepper
from .terms.loads import Loads

# How many times a substep may be halved for missing the tolerance, and for surfaces that would cross.
_MOST_CUTS = 4
_MOST_CUTS_FOR_CONTACT = 2


class _Interval(NamedTuple):
    """A part of a step, between two shares of it, and how many halvings of a substep have led to it."""

    start: float
    end: float
    cuts: int = 0

    def halves(self) -> list["_Interval"]:
        middle = (self.start + self.end) / 2
        return [_Interval(self.start, middle, self.cuts + 1), _Interval(middle, self.end, self.cuts + 1)]


class ImplicitPlan(Plan[ImplicitSettings]):
    """A plan whose steps the host steers, from one Newton iteration to the next. It works in float64."""

    loads: Loads | None

    def __init__(self, model: Model, settings: ImplicitSettings, layout: Layout) -> None:
        super().__init__(model, settings, layout)
        solved_model = self.solved_model
        self.substeps = settings.substeps
        self.particles = Particles(solved_model, self.device, np.dtype(float), solved_model.structure.links)
        self.particles.result_dtype = settings.dtype
        self.particles.declare(self.state)
        self._add_collisions(poses_per_step=1)  # The host sets the colliders' poses for each interval.

        self.stepper = Stepper(solved_model, self.particles, self.colliders, self.contacts)
        self.stepper.declare(self.state)
        self.loads = self.stepper.objective.loads
        if self.loads:
            self.particles.declare_rows(self.state, "loads.forces", Role.REPORT, self.loads.forces)
        self.ramps = Ramps(self.stepper.objective.elasticity.assembly.ramps, self.particles)
        self._ease_ramps = prepare(self.device, *self.ramps.launches(new_counter(1, self.device)))
        self._clear_contact_forces = prepare(self.device, *self.colliders.clear_total_corrections())
        self._error = 0.0
        self.state.declare_attribute("implicit.error", Role.REPORT, self, "_error")
        if layout.fixed_pins is not None:
            self._apply_late_pins()

    def ramp_to(self, time: float) -> None:
        """Set the parameters that change with time, such as the length of a closing seam."""
        self.ramps.set_clock(time, 0.0)
        self._ease_ramps()

    # Stepping.

    def advance(self, dt: float, interrupted: Interruption | None = None) -> Interruption | None:
        """Solve a step's intervals in turn, and cut in half any that misses the tolerance or is not safe."""
        self.particles.configure(dt, 0.0, self.settings.gravity)
        if interrupted:
            intervals = list(interrupted.rest)
        else:
            intervals = [_Interval(n / self.substeps, (n + 1) / self.substeps) for n in range(self.substeps)]
            self._error = 0.0
            self._clear_contact_forces()
        if self.stepper.rounds:
            self.stepper.rounds.begin_step(dt)

        intervals.reverse()  # The next one is last.
        while intervals:
            interval = intervals.pop()
            error = self._solve(dt, interval)
            has_missed = not error <= self.settings.tolerance  # It may be NaN.
            if self._should_cut(interval, has_missed):
                intervals += reversed(interval.halves())
                continue
            lost_copies = self.copies_to_freeze(self.stepper.objective.blown_particles) if has_missed else []
            if lost_copies:
                return Interruption(lost_copies, rest=[interval, *reversed(intervals)])
            self._accept(dt, error)
        self._warn_if_missed(dt)
        return None

    def _solve(self, dt: float, interval: _Interval) -> float:
        """Find where the particles are at the end of an interval, without moving them. Return the error."""
        start, end, _ = interval
        self.colliders.upload_inputs(start, end)
        self.ramp_to(self.clock.time + dt * end)
        return self.stepper.solve(
            duration=dt * (end - start),
            tolerance=self.settings.tolerance,
            pin_share=(end - start) / (1 - start),
            damping=self.settings.damping,
            is_bdf2=self.settings.integrator == "bdf2",
        )

    def _should_cut(self, interval: _Interval, has_missed: bool) -> bool:
        """Return whether to solve an interval again as two halves."""
        rounds = self.stepper.rounds
        if rounds and not rounds.is_safe and interval.cuts < _MOST_CUTS_FOR_CONTACT:
            return True
        return has_missed and interval.cuts < _MOST_CUTS

    def _accept(self, dt: float, error: float) -> None:
        """Move the particles to the end of the interval that was just solved."""
        if not math.isfinite(error):
            raise SimulationError(
                f"the energy is not finite at {self.clock.time:.3g} s; check that the units are SI, that no "
                "pressure is more than its walls can bear, and what your own constraints return"
            )
        self.stepper.arrive(dt / self.substeps)
        self._error = max(self._error, error)

    def _warn_if_missed(self, dt: float) -> None:
        """Give a ConvergenceWarning if even the shortest intervals of this step missed the tolerance."""
        tolerance = self.settings.tolerance
        if self._error > tolerance:
            shortest = dt / self.substeps / 2**_MOST_CUTS
            self.warn_once(
                f"Implicit missed its tolerance of {tolerance:g} at {self.clock.time:.3g} s, with an error "
                f"of {self._error:.2g}, even in steps of {shortest:.2g} s; use more substeps or a larger "
                "tolerance"
            )

    def error(self) -> float:
        return self._error

    # Changes.

    def set_positions(self, positions: ArrayLike) -> None:
        super().set_positions(positions)
        self.stepper.forget(is_moved=True)

    def set_velocities(self, velocities: ArrayLike) -> None:
        super().set_velocities(velocities)
        self.stepper.forget(is_moved=False)

    def can_take_pins(self, model: Model) -> bool:
        # Pairs of surfaces tell a pin by its place in the numbering.
        return self.contacts is None and super().can_take_pins(model)

    def take_pins(self, model: Model) -> None:
        super().take_pins(model)
        self.stepper.forget(is_moved=False)
        self.stepper.objective.hessian.invalidate()

    def layout_for_settings(self) -> Layout:
        # The new settings may bring contacts, which take no late pins.
        if self.layout.fixed_pins is None:
            return self.layout
        return dataclasses.replace(self.layout, fixed_pins=None)

    def layout_for_model(self, model: Model, frozen_copies: tuple[int, ...]) -> Layout:
        return Layout(frozen_copies=frozen_copies)
