"""What all solvers share: state, settings, and what goes on around a step."""

import os
from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import to_device, to_host
from ..arrays.arguments import checked_vector, real_number, warn
from ..arrays.rows import frozen
from ..runtime.devices import checked_device
from ..runtime.kinds import Array, Device
from ..runtime.recording import refuse_while_recording
from .checkpoints.writing import write_checkpoint
from .contact.colliders import Colliders
from .contact.contacts import Contacts
from .contact.crossings import Census
from .contact.shapes import Collider
from .damping import MaterialDamping
from .elements.kind import Elements, merged
from .elements.pressure import Pressure
from .elements.wind import Wind
from .implicit.assembly import gradients_at
from .model import Model
from .particles import ConvergenceWarning, Particles
from .results import energies_of, strains_of, stresses_of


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


def load_setting(kind: type[Elements], maker: str, doc: str) -> Any:
    """An attribute for the strength of one of the model's loads, which is changed in place."""

    def assign(sim: "Simulation", value: ArrayLike) -> None:
        old: Any = sim._model._part(kind, maker)
        parts = tuple(old.set_to(value) if old is part else part for part in sim._model._parts)
        sim._take_loads(sim._model._unchecked(_parts=parts))

    return property(lambda sim: frozen(sim._model._part(kind, maker).setting), assign, doc=doc)


class Simulation(ABC):
    """The base of the solvers.

    Attributes:
        time: Seconds simulated so far.
    """

    _parts: tuple[str, ...] = ("_particles", "_colliders", "_contacts", "_loads")
    """The attributes that have `saved` and `restore`."""
    _compiled: tuple[str, ...] = ("_material_damper", "_census", "_solved", "_ramps", "_notices")
    _moored: np.ndarray | None = None
    """The pins that the particles' order and the coloring rely on, or None for all. The others are late."""
    _frozen: tuple[int, ...] = ()
    _loads: Any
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
        self._notices: list[str] = []
        self._solved = self._as_solved(model, self._moored)
        self._build(checked_device(settings.device))
        # The caller may yet edit the list that was given.
        self._settings = self._settings._replace(colliders=self._colliders.shapes)

    def _thickness(self) -> float:
        given = self._settings.self_collision
        return 0.0 if given is None else real_number(given, "self_collision, a thickness in meters,")

    def _as_solved(self, model: Model, pins: np.ndarray | None = None) -> Model:
        """With room for self-collision, with other pins if given, and with frozen copies made inert."""
        parts, changes = model._parts, dict[str, Any]() if pins is None else {"pins": pins}
        if thickness := self._thickness():
            parts = tuple(part.with_thickness(thickness) for part in parts)
        if self._frozen:
            is_live = ~np.isin(model._copies, self._frozen)  # type: ignore[arg-type]
            parts = merged(part.taking(is_live[part.indices].all(axis=1)) for part in parts)
            changes["masses"] = model.masses * is_live
        return model._unchecked(_parts=parts, **changes) if changes or parts != model._parts else model

    def _hold_pins(self) -> None:
        """Late ones too."""
        weights = self._solved.inverse_masses.copy()
        weights[self._model.pins] = 0
        self._particles.hold(weights, self._model.pins)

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
        friction, thickness = real_number(friction, "self_friction", zero=True), self._thickness()
        self._colliders = Colliders(settings.colliders, self._particles, substeps)
        self._contacts = Contacts.if_needed(
            self._solved, self._particles, self._colliders, thickness, friction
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
            if state.get(name) is not None and (part := getattr(self, name)):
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
        state = self.__getstate__() | attributes | dict.fromkeys(self._parts[4:] * starts_afresh)
        (twin := object.__new__(type(self))).__setstate__(state)
        vars(self).update(vars(twin), _notices=self._notices)

    def _adopt(self, model: Model) -> None:
        """Go on with another model of as many particles."""
        self._catch_up()
        old, moored = self._model, self._model.pins if self._moored is None else self._moored
        is_alike = model._parts == old._parts and model.masses is old.masses and model.points is old.points
        if is_alike and np.isin(moored, model.pins).all() and self._takes_late_pins():
            self._model, self._moored, self._material_damper = model, moored, None
            self._hold_pins()
            self._notice_pins()
        else:
            self._become(True, _model=model, **self._layout_for(model))

    def _takes_late_pins(self) -> bool:
        return True

    @abstractmethod
    def _notice_pins(self) -> None: ...

    @abstractmethod
    def _layout_for(self, model: Model) -> dict[str, Any]:
        """The attributes to build a changed model with."""

    def _take_loads(self, model: Model) -> None:
        self._catch_up()
        solved = self._as_solved(model, self._moored)
        if self._loads:
            self._loads.update(solved)
        self._model, self._solved = model, solved

    def _blown_copies(self, blown: np.ndarray) -> list[int]:
        """Those of these particles, unless nothing would be left to go on."""
        if (copies := self._model._copies) is None or (copies[blown] < 0).any():
            return []
        found = np.setdiff1d(copies[blown], self._frozen).tolist()
        return [] if np.isin(copies, [*found, *self._frozen]).all() else found

    def _set_frozen(self, copies: tuple[int, ...]) -> None:
        (twin := object.__new__(type(self))).__dict__.update(vars(self), _frozen=copies)
        self._become(True, _frozen=copies, **twin._layout_for(self._model))

    def _freeze(self, copies: list[int]) -> None:
        self._set_frozen(tuple(sorted([*self._frozen, *copies])))
        names = ", ".join(map(str, copies[:10])) + f" and {len(copies) - 10:,} more" * (len(copies) > 10)
        said = f"copies {names} blew up and are" if len(copies) > 1 else f"copy {names} blew up and is"
        self._notices.append(f"{said} frozen at {self.time:.3g} s, while the others go on; see `frozen`")

    def _give_notices(self) -> None:
        """Only once the state is whole, since a warning may be raised."""
        while self._notices:
            warn(self._notices.pop(0), RuntimeWarning)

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
        self._adopt(self._model._with_pins(pins))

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
        if self._frozen and not np.array_equal(model._copies, self._model._copies):  # type: ignore[arg-type]
            raise ValueError("while copies are frozen, a new model must have the same copies")
        self._adopt(model)

    pressure: Any = load_setting(Pressure, "with_pressure", "In pascals, for each chamber.")
    wind: Any = load_setting(Wind, "with_wind", "The air's velocity in m/s.")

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
            still = tuple(copy for copy in self._frozen if copy not in self._model._copies[is_moved])  # type: ignore[index]
            if still != self._frozen:
                self._set_frozen(still)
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

    def _exact_positions(self) -> np.ndarray:
        """With the digits that float32 keeps apart, since a stiff material's strain is in them."""
        self._require_sound()
        particles = self._particles
        high, low = (particles.saved_rows(rows)[:, :3] for rows in (particles.state, particles.moves))
        return high.astype(float) + low + to_host(particles.origin)

    def _materials(self, model: Model) -> list[Elements]:
        """As this solver takes them, now."""
        return [part.at(model.points, self.time) for part in model._parts]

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
