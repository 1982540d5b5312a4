"""The changes to a model that a running simulation makes. They are quick enough for every frame."""

from typing import Any

from numpy.typing import ArrayLike

from ...arrays.rows import frozen, node_indices
from ..elements.kind import Elements, FaceLoads
from ..elements.pressure import Pressure
from ..elements.wind import Wind
from .model import Model

_LOADS: dict[str, type[Pressure | Wind]] = {"pressure": Pressure, "wind": Wind}


def _without_loads(model: Model) -> list[Elements]:
    """Return the parts on which the model's structure depends."""
    return [part for part in model.parts if not isinstance(part, FaceLoads)]


def replaced(model: Model, **fields: Any) -> Model:
    """Return what `dataclasses.replace` would, without checking the fields again.

    The new model shares the old one's structure, unless the material has changed.
    """
    changed = object.__new__(Model)
    vars(changed).update(vars(model), **fields)
    # A cached property is worked out again once its entry is gone.
    vars(changed).pop("inverse_masses", None)
    if _without_loads(changed) != _without_loads(model):
        vars(changed).pop("structure", None)
    return changed


def with_pins(model: Model, pins: Any) -> Model:
    """Return the model with other pins, and with its tethers tied to those."""
    pins = frozen(node_indices(pins, "pins", len(model.points)))
    parts = tuple(part.for_pins(model.points, pins, model.parts) for part in model.parts)
    return replaced(model, pins=pins, parts=parts)


def load_named(model: Model, name: str) -> Pressure | Wind:
    """Return the model's "pressure" or its "wind"."""
    kind = _LOADS[name]
    for part in model.parts:
        if isinstance(part, kind):
            return part
    raise ValueError(f"the model has no {name}; make it with with_{name}")


def with_load(model: Model, name: str, strength: ArrayLike) -> Model:
    """Return the model with its "pressure" or its "wind" at another strength."""
    old = load_named(model, name)
    new = old.set_to(strength)
    return replaced(model, parts=tuple(new if part is old else part for part in model.parts))
