"""The plan that XPBD and VBD share: a step of many substeps, each of a fixed number of sweeps."""

import dataclasses
import math
from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import to_host
from ...coloring.result import (
    arrays_of,
)
from ...runtime.programs import prepare
from ..errors import SimulationError
from ..model.model import Model
from ..particles.loads import loads_of
from ..particles.particles import Particles
from ..particles.rows import HAS_BLOWN_UP, SOFTNESS_PERCENT
from ..running.journal import Journal
from ..running.layout import Layout, model_to_solve
from ..running.plan import Interruption, Plan
from ..settings import SubstepSettings
from ..state import Role
from .iterates import Residuals
from .loads import ExplicitLoads
from .softness import ResidualEstimator
from .stages import Stages, Sweeps

SettingsType = TypeVar("SettingsType", bound=SubstepSettings)

# The most by which substeps="auto" leaves a material too soft, as a share.
_AUTO_SOFTENING = 0.07
# "auto" keeps its count while that is between these shares of what a step needs. A frame time that jitters
# would otherwise make a new plan at every step.
_FEWEST_SUBSTEPS, _MOST_SUBSTEPS = 0.9, 1.5
# A user is warned of a material that is this many times too soft, with under this share of "auto"'s substeps.
_TOO_SOFT, _TOO_FEW_SUBSTEPS = 1.6, 0.6
# Softness is measured after steps 1, 2, 4 and so on, and then at this interval.
_STEPS_BETWEEN_CHECKS = 64


class SubstepPlan(Plan[SettingsType]):
    """A plan whose step is one prepared program, which `Stages` lays out. A subclass adds the sweeps."""

    name: ClassVar[str]
    loads: ExplicitLoads | None

    def __init__(self, model: Model, settings: SettingsType, layout: Layout) -> None:
        super().__init__(model, settings, layout)
        solved_model = self.solved_model
        if settings.substeps == "auto":
            self.substeps = self._enough_substeps(layout.step_length)
        else:
            self.substeps = settings.substeps

        self.particles = Particles(
            solved_model, self.device, settings.dtype, solved_model.structure.neighbors
        )
        self.particles.declare(self.state)
        self.particles.compile_late_pins()
        if layout.fixed_pins is not None:
            self._apply_late_pins()

        self.loads = None
        if loads_of(solved_model):
            self.loads = ExplicitLoads(solved_model, self.particles)
            self.particles.declare_rows(self.state, "loads.forces", Role.PHYSICAL, self.loads.forces)

        self.residuals = None
        if settings.record_residuals:
            self.residuals = Residuals(self.particles, self.substeps, settings.iterations)
            self.residuals.declare(self.state)

        self._add_collisions(poses_per_step=self.substeps)
        self.sweeps = self._make_sweeps()
        if layout.colors is not None:  # The caller may yet edit the colors that were given.
            self.layout = dataclasses.replace(layout, colors=arrays_of(self.sweeps.coloring).colors)

        self._residual_estimator = ResidualEstimator(solved_model, self.particles, self.sweeps.probes)
        self._steps = 0  # Since the positions were last assigned.
        self._next_check = 1
        self.state.declare_attribute("softness.steps", Role.REPORT, self, "_steps")
        self.state.declare_attribute("softness.next_check", Role.REPORT, self, "_next_check")

        # The journal backs up what has been declared, so it comes last.
        may_run_out_of_room = self.contacts is not None and self.contacts.can_overflow
        if may_run_out_of_room or model.copy_numbers is not None:
            self.journal = Journal(self.device, self.state)
        self.prepare_launches()

    @abstractmethod
    def _make_sweeps(self) -> Sweeps:
        """Color the model, unless the layout has colors, and lay its elements out in that order."""

    @abstractmethod
    def _carried_colors(self, solved_model: Model) -> tuple[np.ndarray, np.ndarray]:
        """Return the present colors, mended for a changed model, and the particles they need to be fixed."""

    @abstractmethod
    def _predict_softening(self) -> float:
        """Return the share by which the sweeps leave the material too soft, over the substep squared."""

    def prepare_launches(self) -> None:
        stages = Stages(
            substeps=self.substeps,
            particles=self.particles,
            sweeps=self.sweeps,
            colliders=self.colliders,
            contacts=self.contacts,
            loads=self.loads,
            residuals=self.residuals,
            journal=self.journal,
        )
        self._start_step = prepare(self.device, *stages.step(), graph=self.settings.cuda_graph)

    # The number of substeps.

    @cached_property
    def _softening(self) -> float:
        return self._predict_softening()

    def _enough_substeps(self, dt: float) -> int:
        """Return the count that substeps="auto" takes for a step of `dt` seconds."""
        return max(math.ceil(dt * math.sqrt(self._softening / _AUTO_SOFTENING)), 1)

    def layout_for_step(self, dt: float) -> Layout:
        if self.settings.substeps != "auto":
            return self.layout
        if _FEWEST_SUBSTEPS <= self.substeps / self._enough_substeps(dt) <= _MOST_SUBSTEPS:
            return self.layout
        return dataclasses.replace(self.layout, step_length=dt)

    # Stepping.

    def prepare_for_step(self) -> None:
        if self.contacts and not self.contacts.is_placed:
            have_lists_grown = self.contacts.place()
            if have_lists_grown:
                self.prepare_launches()

    def advance(self, dt: float, interrupted: Interruption | None = None) -> None:
        substep = dt / self.substeps
        self.particles.configure(substep, self.settings.damping, self.settings.gravity)
        self.sweeps.ramps.set_clock(self.clock.time, dt)
        self.colliders.upload_inputs()
        if self.contacts:
            self.contacts.upload_inputs(substep)
        self._start_step()

    def count_step(self, dt: float) -> None:
        super().count_step(dt)
        self._steps += 1

    # Changes.

    def set_positions(self, positions: ArrayLike) -> None:
        super().set_positions(positions)
        self._steps = 0
        self._next_check = 1
        if self.loads:  # Their forces may have blown up.
            self.particles.clear_rows(self.loads.forces)

    def take_pins(self, model: Model) -> None:
        super().take_pins(model)
        if self.contacts:
            self.contacts.notice_pins()
        self.prepare_launches()

    def layout_for_model(self, model: Model, frozen_copies: tuple[int, ...]) -> Layout:
        layout = dataclasses.replace(self.layout, fixed_pins=None, frozen_copies=frozen_copies)
        colors, must_be_fixed = self._carried_colors(model_to_solve(model, self.settings, layout))
        return dataclasses.replace(
            layout, colors=colors, fixed_pins=np.intersect1d(model.pins, must_be_fixed)
        )

    # Results.

    def error(self) -> float:
        return self._residual_estimator.error() if self._steps else 0.0

    def require_sound(self) -> None:
        if self._steps >= self._next_check and not self.has_warned:
            self._next_check = self._steps + min(self._steps, _STEPS_BETWEEN_CHECKS)
            self._residual_estimator.measure()
        status = to_host(self.particles.status)
        if status[HAS_BLOWN_UP]:
            raise SimulationError(
                f"the simulation blew up within {self.clock.time:.3g} s; use more substeps (now "
                f"{self.substeps}), a softer material, more damping or less acceleration, and check that "
                "the units are SI"
            )
        measured_softness = status[SOFTNESS_PERCENT] / 100
        if measured_softness >= _TOO_SOFT and not self.has_warned:
            self._warn_if_too_soft(measured_softness)

    def _warn_if_too_soft(self, measured: float) -> None:
        """Warn only if the substeps are few as well, since an impact can mislead one substep's measure."""
        enough = self._enough_substeps(self.clock.last_step)
        predicted = 1 + _AUTO_SOFTENING * (enough / self.substeps) ** 2
        softness = self._estimate_softness(measured, predicted)
        if self.substeps < _TOO_FEW_SUBSTEPS * enough and softness >= _TOO_SOFT:
            rounded = float(f"{softness:.2g}")
            self.warn_once(
                f'{self.name} leaves the material about {rounded:,.10g} times too soft; use substeps="auto", '
                f"which is {enough} in place of {self.substeps}, or the Implicit solver"
            )

    def _estimate_softness(self, measured: float, predicted: float) -> float:
        """Return how many times too soft the material is, from the measured and the predicted figures."""
        return measured
