"""What all solvers share: state, settings, and what goes on around a step."""

import dataclasses
import os
from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import to_host
from ..arrays.arguments import checked_vector, real_number, warn
from ..arrays.rows import node_indices
from ..runtime.devices import checked_device
from ..runtime.kinds import Array, Device
from ..runtime.recording import refuse_while_recording
from .checkpoints.writing import write_checkpoint
from .contact.colliders import Colliders
from .contact.contacts import Contacts
from .contact.crossings import Census
from .contact.shapes import Collider
from .damping import MaterialDamping
from .model import Model
from .particles import ConvergenceWarning, Particles


class Settings(NamedTuple):
    """What a simulation is built from, beside its model."""

    colliders: Any
    device: str
    dtype: Any
    self_collision: float | None = None
    self_friction: float | None = None
    coloring: Any = None
    record_residuals: bool = False
    cuda_graph: bool = True
    chebyshev: float = 0.0


def setting(name: str) -> Any:
    """An attribute that builds the simulation again when it is assigned."""

    def assign(sim: "Simulation", value: Any) -> None:
        if "_particles" in vars(sim):
            sim._rebuild(sim._model, **{name: value})
        else:  # By a subclass, before the base is made. The base's argument will replace it.
            setattr(vars(sim).setdefault("_settings", SimpleNamespace()), name, value)

    return property(lambda sim: getattr(sim._settings, name), assign)


class Simulation(ABC):
    """The base of the solvers.

    Attributes:
        time: Seconds simulated so far.
    """

    _parts: tuple[str, ...] = ("_particles", "_colliders", "_contacts")
    """The attributes that have `saved` and `restore`."""
    _compiled: tuple[str, ...] = ("_material_damper", "_census")
    _particles: Particles
    _colliders: Colliders
    _contacts: Contacts | None
    _substeps: int

    def __init__(
        self, model: Model, settings: Settings, gravity: ArrayLike, damping: float, material_damping: float
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"the solver takes a model from cloth or soft_body, not a {type(model).__name__}")
        self.gravity, self.damping, self.material_damping = gravity, damping, material_damping
        self.time, self._has_warned, self._last_step = 0.0, False, 0.0
        self._set_up(model, settings)

    def _set_up(self, model: Model, settings: Settings) -> None:
        if (dtype := np.dtype(settings.dtype)) not in (np.float32, np.float64):
            raise TypeError(f"dtype must be float32 or float64, not {dtype}")
        self._model, self._settings = model, settings._replace(dtype=dtype)
        self._material_damper: MaterialDamping | None = None
        self._census: Census | None = None
        self._build(checked_device(settings.device))
        # The caller may yet edit the list that was given.
        self._settings = self._settings._replace(colliders=self._colliders.shapes)

    @abstractmethod
    def _build(self, device: Device) -> None:
        """Make the parts, and all that is compiled."""

    def _build_contacts(self, substeps: int) -> None:
        settings = self._settings
        if settings.self_collision is None and settings.self_friction is not None:
            raise ValueError(
                "self_friction goes with self_collision; each collider has a friction of its own"
            )
        friction = 0.3 if settings.self_friction is None else settings.self_friction
        friction, thickness = real_number(friction, "self_friction", zero=True), 0.0
        if settings.self_collision is not None:
            thickness = real_number(settings.self_collision, "self_collision, a thickness in meters,")
        self._colliders = Colliders(settings.colliders, self._particles, substeps)
        self._contacts = Contacts.if_needed(
            self._model, self._particles, self._colliders, thickness, friction
        )

    def _catch_up(self) -> None:
        """Make the state whole, if steps that were only started may have to be taken again."""
        return

    @abstractmethod
    def _advance(self, dt: float) -> None: ...

    @abstractmethod
    def _require_sound(self) -> None: ...

    @property
    @abstractmethod
    def error(self) -> float: ...

    def __getstate__(self) -> dict[str, Any]:
        """What is compiled is built again, and each part's arrays are saved on the host."""
        self._catch_up()
        state = {name: value for name, value in vars(self).items() if name not in self._compiled}
        return state | {name: state[name].saved() if state[name] else None for name in self._parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_up(self._model, self._settings)
        for name in self._parts:
            if state[name] is not None and (part := getattr(self, name)):
                part.restore(state[name])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint as .npz, whole or not at all. `load_simulation` goes on from it."""
        write_checkpoint(self, path)

    def _rebuild(self, model: Model, **changes: Any) -> None:
        """Go on from the present state with other settings. After an error, nothing has changed."""
        if changes.get("self_collision", True) is None:
            changes["self_friction"] = None
        self._become(
            model is not self._model or bool(changes.keys() & {"dtype", "self_collision"}),
            _model=model,
            _settings=self._settings._replace(**changes),
        )

    def _become(self, starts_afresh: bool, **attributes: Any) -> None:
        state = self.__getstate__() | attributes | dict.fromkeys(self._parts[3:] * starts_afresh)
        (twin := object.__new__(type(self))).__setstate__(state)
        vars(self).update(vars(twin))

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
        self._rebuild(
            dataclasses.replace(self._model, pins=node_indices(pins, "pins", len(self._model.points)))
        )

    @property
    def model(self) -> Model:
        return self._model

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
        self._particles.set_positions(positions)
        if self._contacts:
            self._contacts.is_placed = False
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

    def _take_step(self, dt: float) -> None:
        if self._material_damping:
            self._material_damper = self._material_damper or MaterialDamping(self._model, self._particles)
            self._material_damper.apply(self._material_damping * dt)
        self._advance(dt)
        self._colliders.end_step()
