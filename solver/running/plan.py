"""What the plans of XPBD, VBD and Implicit have in common."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import warn
from ...runtime.devices import assign, checked_device
from ...runtime.kinds import DeviceArray
from ..contact.colliders import Colliders
from ..contact.contacts import Contacts
from ..contact.crossings import CrossingCounter
from ..elements.kind import Elements, FaceLoads, merging_key
from ..elements.summed import Summed
from ..errors import ConvergenceWarning
from ..model.changes import replaced
from ..model.model import Model, require_model
from ..particles.assembly import gradients_at
from ..particles.damping import MaterialDamping
from ..particles.particles import Particles, narrowed
from ..particles.summed import LaidOut
from ..particles.tables import Table
from ..settings import Settings
from ..state import Role, State
from .journal import Journal
from .layout import Layout, model_to_solve, solved_parts, without_frozen

SettingsType = TypeVar("SettingsType", bound=Settings)

# The substeps and the penalties were chosen for the old stiffness, and serve up to this many times that.
_MOST_STIFFENING = 2


@dataclass
class Clock:
    """The seconds simulated so far, and the length of the last step, which is 0 before the first."""

    time: float = 0.0
    last_step: float = 0.0


class Interruption(NamedTuple):
    """A step that stopped because some copies blew up. `rest` tells the next plan where to resume it."""

    lost_copies: list[int]
    rest: Any


class Loads(Protocol):
    """A model's pressure and wind on the device. `forces` has a row of four for each particle."""

    forces: DeviceArray

    def update(self, model: Model) -> None:
        """Take the strengths of a model that has the same loads on the same triangles."""


class Plan(ABC, Generic[SettingsType]):
    """A model laid out on a device for one solver: its numbering, its colors and its compiled launches.

    A subclass's constructor makes the components, and has each declare its variables in `state`. A plan
    follows the changes that are cheap, such as new gravity or a late pin. For any other, the `Runner` makes
    a new plan and loads the old one's state into it.

    Attributes:
        model: The user's model.
        solved_model: That model as the kernels take it.
        summed: The constraints on sums, such as tendons.
        substeps: How many parts a step is cut into.
        journal: The steps that may have to be taken again, or None if no step ever has to be.
    """

    particles: Particles
    colliders: Colliders
    contacts: Contacts | None
    loads: Loads | None
    summed: list[LaidOut]
    substeps: int
    journal: Journal | None = None

    def __init__(self, model: Model, settings: SettingsType, layout: Layout) -> None:
        require_model(model)
        self.model = model
        self.settings = settings
        self.layout = layout
        self.device = checked_device(settings.device)
        self.solved_model = model_to_solve(model, settings, layout)
        self._planned_parts = {merging_key(part): part for part in self.solved_model.parts}
        self.clock = Clock()
        self.has_warned = False
        self._material_damping: MaterialDamping | None = None

        self.state = State()
        self.state.declare_attribute("clock.time", Role.PHYSICAL, self.clock, "time")
        self.state.declare_attribute("clock.last_step", Role.REPORT, self.clock, "last_step")
        self.state.declare_attribute("convergence.has_warned", Role.REPORT, self, "has_warned")

    def _add_collisions(self, poses_per_step: int) -> None:
        """Make the colliders, and the contacts between surfaces if there can be any."""
        settings = self.settings
        self.colliders = Colliders(settings.colliders, self.particles, poses_per_step)
        self.colliders.declare(self.state)
        self.contacts = Contacts.if_needed(
            self.solved_model, self.particles, self.colliders, settings.thickness, settings.friction
        )
        if self.contacts:
            self.contacts.declare(self.state)

    # Stepping.

    @property
    def is_review_due(self) -> bool:
        """Whether `review` should be called before the next step."""
        return False

    def review(self) -> None:
        """Choose the work of the next few steps from how the last ones went. They must all be final."""
        return

    def prepare_for_step(self) -> None:
        """Do any work on the host that must come before a step's inputs are recorded."""
        return

    def damp_material(self, dt: float) -> None:
        """Apply a step's worth of material damping to the velocities."""
        if not self.settings.material_damping:
            return
        if self._material_damping is None:
            self._material_damping = MaterialDamping(self.solved_model, self.particles)
        self._material_damping.apply(self.settings.material_damping * dt)

    @abstractmethod
    def advance(self, dt: float, interrupted: Interruption | None = None) -> Interruption | None:
        """Start moving the particles on by `dt` seconds, or resume a step that another plan gave up."""

    def count_step(self, dt: float) -> None:
        """Move the clock past a step that has been started."""
        self.clock.time += dt
        self.clock.last_step = dt

    def prepare_launches(self) -> None:
        """Prepare the step's launches again, since arrays that they name have been replaced."""
        return

    def require_sound(self) -> None:
        """Raise SimulationError if a step has blown up without saying so yet."""
        return

    def warn_once(self, message: str) -> None:
        """Give a ConvergenceWarning, unless this simulation has had one."""
        if not self.has_warned:
            self.has_warned = True
            warn(message, ConvergenceWarning)

    def copies_to_freeze(self, blown_particles: np.ndarray) -> list[int]:
        """Return the copies that these particles are in, or none if freezing them can't save the run."""
        copy_numbers = self.model.copy_numbers
        if copy_numbers is None or (copy_numbers[blown_particles] < 0).any():
            return []
        lost = np.setdiff1d(copy_numbers[blown_particles], self.layout.frozen_copies).tolist()
        is_nothing_left = np.isin(copy_numbers, [*lost, *self.layout.frozen_copies]).all()
        return [] if is_nothing_left else lost

    # Changes that need no new plan.

    def set_positions(self, positions: ArrayLike) -> None:
        """Put the particles somewhere else at once, pins included."""
        self.particles.set_positions(positions)
        if self.contacts:
            self.contacts.notice_positions()

    def set_velocities(self, velocities: ArrayLike) -> None:
        """Give the particles other velocities."""
        self.particles.set_velocities(velocities)

    @abstractmethod
    def _tables_of(self, part: Elements) -> list[tuple[Table | None, np.ndarray]]:
        """Return each table of a part's parameters, after its place on the device if this plan has one."""

    def _notice_parameters(self) -> None:
        """Drop what was worked out from the elements' old parameters."""
        return

    def _is_as_planned(self, part: Elements) -> bool:
        """Return whether a part with new parameters has the kernels, and about the stiffness, of the old."""
        if any(table is None for table, _ in self._tables_of(part)):  # A user's globals have changed.
            return False
        with np.errstate(divide="ignore", invalid="ignore"):
            planned = self._planned_parts[merging_key(part)].stiffness(self.model.points)
            return not (part.stiffness(self.model.points) > _MOST_STIFFENING * planned).any()

    def try_to_take_values(self, model: Model, adjusted: list[Elements]) -> bool:
        """Take a model that differs only in those parts' `adjustable` fields, if an upload will do."""
        live_parts = without_frozen(adjusted, model, self.layout)
        if not all(map(self._is_as_planned, live_parts)):
            return False
        by_key = {merging_key(part): part for part in live_parts}
        parts = tuple(by_key.get(merging_key(part), part) for part in self.solved_model.parts)
        solved_model = replaced(self.solved_model, parts=parts)

        # All the values are checked before any table is assigned.
        uploads = [
            (table.values, table.lay_out(narrowed(values, self.particles.dtype, "a constraint's parameter")))
            for part in live_parts
            for table, values in self._tables_of(part)
            if table
        ]
        if self.loads and any(isinstance(part, FaceLoads) for part in live_parts):
            self.loads.update(solved_model)
        by_potential = {kind.summed.pieces.potential: kind for kind in self.summed}
        for part in live_parts:
            for summed in part.summed(model.points):
                by_potential[summed.pieces.potential].take_targets(summed)
        for target, values in uploads:
            assign(target, values)
        if uploads:
            self._notice_parameters()
        self.model = model
        self.solved_model = solved_model
        return True

    def _fixed_pins(self) -> np.ndarray:
        return self.model.pins if self.layout.fixed_pins is None else self.layout.fixed_pins

    def can_take_pins(self, model: Model) -> bool:
        """Return whether `model` differs from this plan's in nothing but late pins."""
        old = self.model
        is_alike = model.parts == old.parts and model.masses is old.masses and model.points is old.points
        return is_alike and bool(np.isin(self._fixed_pins(), model.pins).all())

    def take_pins(self, model: Model) -> None:
        """Go on with a model that `can_take_pins` has accepted."""
        self.layout = dataclasses.replace(self.layout, fixed_pins=self._fixed_pins())
        self.model = model
        self._material_damping = None  # It weighs pins differently from free particles.
        self._apply_late_pins()

    def _apply_late_pins(self) -> None:
        """Give every pin zero inverse mass, including those that the numbering takes to be free."""
        inverse_masses = self.solved_model.inverse_masses.copy()
        inverse_masses[self.model.pins] = 0
        self.particles.set_pins(inverse_masses, self.model.pins)

    # What the next plan is made from.

    def layout_for_settings(self) -> Layout:
        """Return the layout for a plan of the same model with other settings."""
        return self.layout

    @abstractmethod
    def layout_for_model(self, model: Model, frozen_copies: tuple[int, ...]) -> Layout:
        """Return the layout for a plan of another model, or with other copies frozen."""

    # Results that depend on the solver.

    @abstractmethod
    def error(self) -> float:
        """Return the unbalanced force after the last step, as a share of the load borne."""

    def present_parts(self, model: Model) -> list[Elements]:
        """Return a model's elements as this solver takes them at the present time."""
        parts = model.parts if model is self.solved_model else solved_parts(model, self.settings)
        return [part.at(model.points, self.clock.time) for part in parts]

    def applied_summed(self) -> list[Summed]:
        """Return the constraints on sums, with the stiffness that this solver gives them."""
        return [kind.summed for kind in self.summed]

    def _summed_forces(self) -> np.ndarray:
        """Return the (n, 3) forces of the constraints on sums, in the mesh's numbering."""
        positions = self.particles.exact_positions()
        return -sum(
            (summed.gradients(positions) for summed in self.applied_summed()), np.zeros(positions.shape)
        )

    def forces_on_pins(self) -> np.ndarray:
        """Return the elements' force on each fixed particle, as (n, 3) in the mesh's numbering."""
        positions = self.particles.exact_positions()
        gradients = gradients_at(self.solved_model, positions, self.clock.time, self.particles.is_fixed())
        return self._summed_forces() - gradients

    @cached_property
    def crossing_counter(self) -> CrossingCounter:
        """What counts the edges that pass through triangles."""
        return CrossingCounter(self.model, self.colliders)
