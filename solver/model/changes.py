"""The changes to a model that a running simulation makes. They are quick enough for every frame."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.rows import frozen, node_indices
from ..elements.kind import Elements, Immaterial, arrays_of, merging_key
from ..elements.pressure import Pressure
from ..elements.tendon import Tendons
from ..elements.wind import Wind
from .model import Model

Actuator = Pressure | Wind | Tendons
"""A kind whose `setting` is an attribute of a solver."""

_ACTUATORS: dict[str, type[Actuator]] = {"pressure": Pressure, "wind": Wind, "tendon": Tendons}


def _structural_parts(model: Model) -> list[Elements]:
    """Return the parts on which the model's structure depends."""
    return [part for part in model.parts if not isinstance(part, Immaterial)]


def replaced(model: Model, **fields: Any) -> Model:
    """Return what `dataclasses.replace` would, without checking the fields again.

    The new model shares the old one's structure, unless the material has changed.
    """
    changed = object.__new__(Model)
    vars(changed).update(vars(model), **fields)
    # A cached property is worked out again once its entry is gone.
    vars(changed).pop("inverse_masses", None)
    if _structural_parts(changed) != _structural_parts(model):
        vars(changed).pop("structure", None)
    return changed


def with_pins(model: Model, pins: Any) -> Model:
    """Return the model with other pins, and with its tethers tied to those."""
    pins = frozen(node_indices(pins, "pins", len(model.points)))
    parts = tuple(part.for_pins(model.points, pins, model.parts) for part in model.parts)
    return replaced(model, pins=pins, parts=parts)


def actuator_named(model: Model, name: str) -> Actuator:
    """Return the model's "pressure", its "wind", or the part that has every "tendon"."""
    kind = _ACTUATORS[name]
    for part in model.parts:
        if isinstance(part, kind):
            return part
    raise ValueError(f"the model has no {name}; make it with with_{name}")


def first_particles_of_tendons(model: Model) -> np.ndarray:
    """Return one particle of each of the model's tendons."""
    firsts = [part.indices[part.is_first, 0] for part in model.parts if isinstance(part, Tendons)]
    return np.concatenate([np.zeros(0, int), *firsts])


def with_setting(model: Model, name: str, setting: ArrayLike) -> Model:
    """Return the model with the actuator of that name at another setting."""
    old = actuator_named(model, name)
    new = old.set_to(setting)
    return replaced(model, parts=tuple(new if part is old else part for part in model.parts))


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def adjusted_parts(old: Model, new: Model) -> list[Elements] | None:
    """Return the new model's parts whose `adjustable` fields differ, or None if anything else does."""
    names = "points", "masses", "pins", "num_elements", "copy_numbers"
    if not all(_are_equal(getattr(old, name), getattr(new, name)) for name in names):
        return None
    if [merging_key(part) for part in old.parts] != [merging_key(part) for part in new.parts]:
        return None
    adjusted = []
    for before, after in zip(old.parts, new.parts, strict=True):
        arrays = arrays_of(after)
        changed = {name for name, array in arrays_of(before).items() if not _are_equal(array, arrays[name])}
        if not changed <= set(after.adjustable):
            return None
        if changed or (after.adjustable and after is not before):
            adjusted.append(after)
    return adjusted
