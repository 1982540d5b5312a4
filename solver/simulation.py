"""What all solvers share: state, settings, results, and what goes on around a step."""

import os
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import to_device, to_host
from ..arrays.arguments import checked_vector, real_number, warn
from ..arrays.rows import frozen
from ..runtime.kinds import Array
from ..runtime.recording import refuse_while_recording
from .building import Rebuildable, Settings, setting
from .checkpoints.writing import write_checkpoint
from .contact.crossings import Census
from .contact.shapes import Collider
from .elements.kind import Elements
from .errors import ConvergenceWarning
from .model.changes import load_named, with_load, with_pins
from .model.model import Model
from .model.results import energies_of, strains_of, stresses_of
from .particles.assembly import gradients_at
from .particles.damping import MaterialDamping


def _load_setting(name: str, doc: str) -> Any:
    """An attribute for the strength of one of the model's loads, which is changed in place."""
    return property(
        lambda sim: frozen(load_named(sim._model, name).setting),
        lambda sim, value: sim._take_loads(with_load(sim._model, name, value)),
        doc=doc,
    )


class Simulation(Rebuildable):
    """The base of the solvers.

    Attributes:
        time: Seconds simulated so far.
    """

    def __init__(
        self, model: Model, settings: Settings, gravity: ArrayLike, damping: float, material_damping: float
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"the solver takes a model from cloth or soft_body, not a {type(model).__name__}")
        self.gravity, self.damping, self.material_damping = gravity, damping, material_damping
        self.time, self._has_warned, self._last_step = 0.0, False, 0.0
        self._set_up(model, settings)

    @abstractmethod
    def _advance(self, dt: float) -> None: ...

    @abstractmethod
    def _require_sound(self) -> None: ...

    @property
    @abstractmethod
    def error(self) -> float: ...

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint as .npz, whole or not at all. `load_simulation` goes on from it."""
        write_checkpoint(self, path)

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(message, ConvergenceWarning)

    colliders: tuple[Collider, ...] = setting("colliders")
    self_collision: float | None = setting("self_collision")
    self_friction: float | None = setting("self_friction")
    device: str = setting("device")
    dtype: np.dtype = setting("dtype")

    @property
    def pins(self) -> Any:
        """The model's. Assigning others gives the simulation a new `model`, and holds them where they are."""
        return self._model.pins

    @pins.setter
    def pins(self, pins: Any) -> None:
        self._adopt(with_pins(self._model, pins))

    @property
    def model(self) -> Model:
        """Assign another, of as many particles, to go on from here with its material and pins."""
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, not a {type(model).__name__}")
        if len(model.points) != (count := len(self._model.points)):
            raise ValueError(
                f"the simulation has {count:,} particles, and this model has {len(model.points):,}"
            )
        if self._frozen and not np.array_equal(model.copy_numbers, self._model.copy_numbers):  # type: ignore[arg-type]
            raise ValueError("while copies are frozen, a new model must have the same copies")
        self._adopt(model)

    pressure: Any = _load_setting("pressure", "In pascals, for each chamber.")
    wind: Any = _load_setting("wind", "The air's velocity in m/s.")

    @property
    def frozen(self) -> tuple[int, ...]:
        """The `copies` that blew up, and were put back and stopped. New positions restart one."""
        self._require_sound()
        return self._frozen

    @property
    def substeps(self) -> int:
        """How many parts a step is cut into. It can't be assigned."""
        return self._substeps

    @property
    def gravity(self) -> Any:
        return self._gravity

    @gravity.setter
    def gravity(self, gravity: ArrayLike) -> None:
        self._gravity = tuple(checked_vector(gravity, "gravity").tolist())

    @property
    def damping(self) -> float:
        return self._damping

    @damping.setter
    def damping(self, damping: float) -> None:
        self._damping = real_number(damping, "damping", zero=True)

    @property
    def material_damping(self) -> float:
        return self._material_damping

    @material_damping.setter
    def material_damping(self, damping: float) -> None:
        self._material_damping = real_number(damping, "material_damping", zero=True)

    @property
    def positions(self) -> Array:
        """A copy of the (n, 3) positions, in the mesh's numbering, on the solver's device.

        Assign a whole array to move the particles at once, pins included.
        """
        self._require_sound()
        return self._particles.positions()

    @positions.setter
    def positions(self, positions: ArrayLike) -> None:
        self._catch_up()
        before = self._particles.saved_rows(self._particles.state) if self._frozen else None
        self._particles.set_positions(positions)
        if before is not None:
            is_moved = ~np.isclose(before, self._particles.saved_rows(self._particles.state), 1e-6, 0).all(
                axis=1
            )
            still = tuple(copy for copy in self._frozen if copy not in self._model.copy_numbers[is_moved])  # type: ignore[index]
            if still != self._frozen:
                self._set_frozen(still)
        if self._contacts:
            self._contacts.notice_positions()
        self._note_placement()

    @abstractmethod
    def _note_placement(self, is_moved: bool = True) -> None:
        """Positions were assigned, or else velocities were."""

    @property
    def velocities(self) -> Array:
        """A copy of the (n, 3) velocities, like `positions`."""
        self._require_sound()
        return self._particles.velocities()

    @velocities.setter
    def velocities(self, velocities: ArrayLike) -> None:
        self._catch_up()
        self._particles.set_velocities(velocities)
        self._note_placement(False)

    @property
    def forces(self) -> Array:
        """A copy of the (n, 3) external forces in newtons. They act until others are assigned."""
        return self._particles.forces()

    @forces.setter
    def forces(self, forces: ArrayLike) -> None:
        self._catch_up()
        self._particles.set_forces(forces)

    def _exact_positions(self) -> np.ndarray:
        """With the digits that float32 keeps apart, since a stiff material's strain is in them."""
        self._require_sound()
        particles = self._particles
        high, low = (particles.saved_rows(rows)[:, :3] for rows in (particles.state, particles.moves))
        return high.astype(float) + low + to_host(particles.origin)

    def _materials(self, model: Model) -> list[Elements]:
        """As this solver takes them, now."""
        return [part.at(model.points, self.time) for part in model.parts]

    def _pulls_on_pins(self) -> np.ndarray:
        """The elements' force on each fixed particle."""
        is_fixed = self._particles.saved_rows(self._particles.state)[:, 3] == 0
        return -gradients_at(self._solved, self._exact_positions(), self.time, is_fixed)

    @property
    def strains(self) -> Array:
        """(m, 3, 3) engineering strains in the world's axes, for each face of cloth or cell of a solid."""
        return to_device(strains_of(self._model, self._exact_positions()), self.device)

    @property
    def stresses(self) -> Array:
        """(m, 3, 3) Cauchy stresses, like `strains`: in N/m for a face, and in Pa for a cell."""
        positions = self._exact_positions()
        return to_device(stresses_of(self._model, self._materials(self._model), positions), self.device)

    @property
    def reactions(self) -> Array:
        """(n, 3): the force in newtons that each pin puts on the body. It is zero for other particles."""
        self._require_sound()
        loads = to_host(self.forces) + np.outer(self._model.masses, self._gravity)
        loads += self._loads.saved()[:, :3] if self._loads else 0
        is_free = self._model.inverse_masses[:, None] > 0
        return to_device(frozen(np.where(is_free, 0, -loads - self._pulls_on_pins())), self.device)

    @property
    def energies(self) -> dict[str, float]:
        """In joules, counted from the model at rest: "kinetic", "gravity", "elastic" and "pressure"."""
        positions, velocities = self._exact_positions(), to_host(self.velocities).astype(float)
        return energies_of(self._solved, self._materials(self._solved), positions, velocities, self._gravity)

    def move_pins(self, positions: ArrayLike) -> None:
        """Move `model.pins` to these positions, at an even speed over the next step."""
        self._catch_up()
        self._particles.set_pin_targets(positions)

    def move_collider(
        self,
        collider: Collider,
        position: ArrayLike | None = None,
        *,
        rotation: Any = None,
        points: ArrayLike | None = None,
    ) -> None:
        """Move one of the colliders evenly over the next step, dragging what touches it.

        `position` is where its center or point goes. `rotation`, about there, is a matrix or a SciPy
        Rotation from the collider's own axes. `points` are a MeshCollider's vertices, in those axes. None
        keeps any of them as it is.
        """
        self._colliders.move(collider, position, rotation, points)

    def crossings(self) -> int:
        """How many times an edge passes through a triangle, in the model or between it and a MeshCollider.

        It measures `positions` on the host, with or without `self_collision`.
        """
        positions = to_host(self.positions)
        if self._colliders.need_rebuilding():
            self._rebuild(self._model)
        self._census = self._census or Census(self._model, self._colliders)
        return self._census.count(positions)

    def contact_force(self, collider: Collider) -> np.ndarray:
        """The force in newtons that the model put on one of the colliders, as a mean over the last step."""
        placed = self._colliders.placed_as(collider)
        self._require_sound()
        free = self._model.inverse_masses > 0
        moves = self._particles.saved_rows(placed.tables.totals)[free, :3]
        impulse = (self._contacts.impulse_on(placed) if self._contacts else 0) - self._model.masses[
            free
        ] @ moves
        return impulse * (self._substeps / self._last_step**2 if self._last_step else 0.0)

    @property
    def held(self) -> np.ndarray:
        """The vertices whose motion was cut short in the last step, so that no surfaces would cross."""
        self._require_sound()
        return self._contacts.held() if self._contacts else np.zeros(0, np.int64)

    def step(self, dt: float = 1 / 60) -> None:
        """Advance by `dt` seconds.

        Raises:
            SimulationError: If the simulation blew up. On CUDA, XPBD and VBD don't wait for the GPU,
                so it is the next reading of `positions` or `velocities` that raises.
        """
        refuse_while_recording("a step")
        if self._colliders.need_rebuilding():
            self._rebuild(self._model)
        dt = real_number(dt, "dt")
        self._colliders.notice_assignments()
        self._take_step(dt)
        self.time, self._last_step = self.time + dt, dt
        if self._particles.device == "cpu":
            self._require_sound()
        self._give_notices()

    def _take_step(self, dt: float) -> None:
        if self._material_damping:
            self._material_damper = self._material_damper or MaterialDamping(self._solved, self._particles)
            self._material_damper.apply(self._material_damping * dt)
        self._advance(dt)
        self._colliders.end_step()
