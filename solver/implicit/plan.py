"""Implicit's plan: substeps that are each solved to a tolerance, and are cut in half where they miss it."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.programs import prepare
from ..elements.kind import Elements
from ..errors import SimulationError
from ..model.model import Model
from ..particles.counter import new_counter
from ..particles.particles import Particles
from ..particles.ramps import Ramps
from ..particles.tables import Table
from ..running.layout import Layout
from ..running.plan import Interruption, Plan
from ..settings import ImplicitSettings
from ..state import Role
from .impacts import ImpactDetector
from .stepper import Stepper
from .substeps import FIRST_SUBSTEPS, SubstepChooser
from .terms.loads import Loads

# How many times a substep may be halved for missing the tolerance, and for surfaces that would cross.
_MOST_CUTS = 4
_MOST_CUTS_FOR_CONTACT = 2
# A stop takes two intervals, and BDF2 looks back over one more. So Euler takes this many from an impact on.
_EULER_INTERVALS = 3


class _Interval(NamedTuple):
    """A part of a step, between two shares of it, and how many halvings of a substep have led to it."""

    start: float
    end: float
    cuts: int = 0

    def halves(self) -> list["_Interval"]:
        middle = (self.start + self.end) / 2
        return [_Interval(self.start, middle, self.cuts + 1), _Interval(middle, self.end, self.cuts + 1)]


class _Solution(NamedTuple):
    """How near to the minimum an interval was solved, and whether something lands in it."""

    error: float
    has_impact: bool


class ImplicitPlan(Plan[ImplicitSettings]):
    """A plan whose steps the host steers, from one Newton iteration to the next. It works in float64."""

    loads: Loads | None

    def __init__(self, model: Model, settings: ImplicitSettings, layout: Layout) -> None:
        super().__init__(model, settings, layout)
        solved_model = self.solved_model
        self.particles = Particles(solved_model, self.device, np.dtype(float), solved_model.structure.links)
        self.particles.result_dtype = settings.dtype
        self.particles.declare(self.state)
        self._add_collisions(poses_per_step=1)  # The host sets the colliders' poses for each interval.

        self.stepper = Stepper(solved_model, self.particles, self.colliders, self.contacts)
        self.stepper.declare(self.state)
        self.summed = [term.kind for term in self.stepper.objective.summed]
        self.loads = self.stepper.objective.loads
        if self.loads:
            self.particles.declare_rows(self.state, "loads.forces", Role.REPORT, self.loads.forces)
        self.ramps = Ramps(self.stepper.objective.elasticity.assembly.ramps, self.particles)
        self._ease_ramps = prepare(self.device, *self.ramps.launches(new_counter(1, self.device)))
        self._clear_contact_forces = prepare(self.device, *self.colliders.clear_total_corrections())
        self._error = 0.0
        self.state.declare_attribute("implicit.error", Role.REPORT, self, "_error")
        self._add_impacts()
        self._add_substeps()
        if layout.fixed_pins is not None:
            self._apply_late_pins()

    def _add_impacts(self) -> None:
        """Make what keeps BDF2 from gaining energy in contact."""
        self._impacts = ImpactDetector(self.stepper.objective, self.particles, len(self.colliders.analytic))
        self._euler_intervals_left = 0
        self.state.declare_attribute(
            "impacts.euler_intervals_left", Role.WARM_START, self, "_euler_intervals_left"
        )

    def _add_substeps(self) -> None:
        """Take the user's count of substeps, or make what chooses one."""
        self._chooser = None
        if self.settings.substeps != "auto":
            self.substeps = self.settings.substeps
            return
        self._chooser = SubstepChooser(self.solved_model, self.particles, self.stepper.objective)
        self._chooser.declare(self.state)
        self.substeps = FIRST_SUBSTEPS if self._is_bdf2 else 1
        self.state.declare_attribute("chosen.substeps", Role.REPORT, self, "substeps")

    @property
    def _is_bdf2(self) -> bool:
        return self.settings.integrator == "bdf2"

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
            if self._chooser:  # Euler is for those who want its damping, so it takes one substep.
                self.substeps = self._chooser.count(dt) if self._is_bdf2 else 1
            intervals = [_Interval(n / self.substeps, (n + 1) / self.substeps) for n in range(self.substeps)]
            self._error = 0.0
            self._clear_contact_forces()
        if self.stepper.rounds:
            self.stepper.rounds.begin_step(dt)

        intervals.reverse()  # The next one is last.
        while intervals:
            interval = intervals.pop()
            error, has_impact = self._solve(dt, interval)
            has_missed = not error <= self.settings.tolerance  # It may be NaN.
            if self._should_cut(interval, has_missed):
                intervals += reversed(interval.halves())
                continue
            lost_copies = self.copies_to_freeze(self.stepper.objective.blown_particles) if has_missed else []
            if lost_copies:
                return Interruption(lost_copies, rest=[interval, *reversed(intervals)])
            self._accept(dt, error, has_impact, ends_step=not intervals)
        self._warn_if_missed(dt)
        return None

    def _solve(self, dt: float, interval: _Interval) -> _Solution:
        """Find where the particles are at the end of an interval, without moving them.

        If BDF2 meets an impact there, the interval is solved again by Euler.
        """
        tries_bdf2 = self._is_bdf2 and not self._euler_intervals_left
        error = self._minimize(dt, interval, tries_bdf2)
        if not self._is_bdf2 or not math.isfinite(error):
            return _Solution(error, has_impact=False)
        rounds = self.stepper.rounds
        has_impact = bool(rounds and not rounds.is_safe) or self._impacts.has_impact()
        if has_impact and self.stepper.objective.step.extrapolation:
            error = self._minimize(dt, interval, is_bdf2=False)
        return _Solution(error, has_impact)

    def _minimize(self, dt: float, interval: _Interval, is_bdf2: bool) -> float:
        """Solve an interval with one integrator, and return the error."""
        start, end, _ = interval
        self.colliders.upload_inputs(start, end)
        self.ramp_to(self.clock.time + dt * end)
        return self.stepper.solve(
            duration=dt * (end - start),
            tolerance=self.settings.tolerance,
            pin_share=(end - start) / (1 - start),
            damping=self.settings.damping,
            is_bdf2=is_bdf2,
        )

    def _should_cut(self, interval: _Interval, has_missed: bool) -> bool:
        """Return whether to solve an interval again as two halves."""
        rounds = self.stepper.rounds
        if rounds and not rounds.is_safe and interval.cuts < _MOST_CUTS_FOR_CONTACT:
            return True
        return has_missed and interval.cuts < _MOST_CUTS

    def _accept(self, dt: float, error: float, has_impact: bool, ends_step: bool) -> None:
        """Move the particles to the end of the interval that was just solved."""
        if not math.isfinite(error):
            raise SimulationError(
                f"the energy is not finite at {self.clock.time:.3g} s; check that the units are SI, that no "
                "pressure is more than its walls can bear, and what your own constraints return"
            )
        if has_impact:
            self._euler_intervals_left = _EULER_INTERVALS
        if self._chooser and self._is_bdf2:
            is_landing = self._euler_intervals_left > 0
            self._chooser.follow(dt, is_landing)
            if ends_step:
                self._chooser.review(dt, self.settings.damping, is_landing)
        self.stepper.arrive(dt / self.substeps)
        self._euler_intervals_left = max(self._euler_intervals_left - 1, 0)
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

    def _tables_of(self, part: Elements) -> list[tuple[Table | None, np.ndarray]]:
        tables = self.stepper.objective.elasticity.assembly.tables
        return [(tables.get(each.potential), each.values) for each in part.potentials(self.model.points)]

    def _notice_parameters(self) -> None:
        self.stepper.objective.hessian.invalidate()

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
