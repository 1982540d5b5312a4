"""How a simulation is built from its model and settings, and built again when they change."""

from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..arrays.arguments import real_number, warn
from ..runtime.devices import checked_device
from ..runtime.kinds import Device
from .contact.colliders import Colliders
from .contact.contacts import Contacts
from .contact.crossings import Census
from .elements.kind import merged
from .model.changes import replaced
from .model.model import Model
from .particles.damping import MaterialDamping
from .particles.particles import Particles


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

    def assign(sim: "Rebuildable", value: Any) -> None:
        if "_particles" in vars(sim):
            sim._rebuild(sim._model, **{name: value})
        else:  # By a subclass, before the base is made. The base's argument will replace it.
            setattr(vars(sim).setdefault("_settings", SimpleNamespace()), name, value)

    return property(lambda sim: getattr(sim._settings, name), assign)


class Rebuildable(ABC):
    """`_model` is the user's, and `_solved` is what the kernels were laid out for."""

    time: float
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
        parts, changes = model.parts, dict[str, Any]() if pins is None else {"pins": pins}
        if thickness := self._thickness():
            parts = tuple(part.with_thickness(thickness) for part in parts)
        if self._frozen:
            is_live = ~np.isin(model.copy_numbers, self._frozen)  # type: ignore[arg-type]
            parts = merged(part.taking(is_live[part.indices].all(axis=1)) for part in parts)
            changes["masses"] = model.masses * is_live
        return replaced(model, parts=parts, **changes) if changes or parts != model.parts else model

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

    def __getstate__(self) -> dict[str, Any]:
        """What is compiled is built again, and each part's arrays are saved on the host."""
        self._catch_up()
        state = {name: value for name, value in vars(self).items() if name not in self._compiled}
        # A collider's copy is a new collider, but in a copied simulation it stands for the original.
        state["_lineages"] = [(shape._identity, *shape._ancestors) for shape in self._colliders.shapes]
        return state | {name: state[name].saved() if state[name] else None for name in self._parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        lineages = vars(self).pop("_lineages", None)  # A checkpoint need not have them.
        if lineages and state["_colliders"]:
            for (shape, *_), (identity, *ancestors) in zip(state["_colliders"], lineages, strict=True):
                vars(shape).update(_identity=identity, _ancestors=tuple(ancestors))
        self._set_up(self._model, self._settings)
        for name in self._parts:
            if state.get(name) is not None and (part := getattr(self, name)):
                part.restore(state[name])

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
        is_alike = model.parts == old.parts and model.masses is old.masses and model.points is old.points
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
        if (copies := self._model.copy_numbers) is None or (copies[blown] < 0).any():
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
