"""What a state from a file must be like before a kernel sees it. Numba checks no bounds."""

import numbers
from typing import Any

import numpy as np

from ...arrays.arguments import checked_vector, real_number, whole_number
from ...arrays.rows import node_indices
from ..building import Settings
from ..contact.shapes import checked_rotation
from ..implicit.solver import Implicit
from ..model.model import Model


def check_model(model: Model) -> None:
    """NumPy, which does check bounds, goes through the elements first. A solver needs the same results."""
    for part in model.structure.constraints:
        rows, kind = len(part.indices), part.kind
        if (part.indices.shape, part.values.shape) != ((rows, kind.particles), (rows, kind.parameters)):
            raise ValueError(f"its {kind.name} constraints have rows of the wrong length")
    _ = model.structure.stiffness


def check_attributes(kind: Any, state: dict[str, Any]) -> None:
    for name in state:
        if name in ("_parts", "_compiled") or name.startswith("__") or callable(getattr(kind, name, None)):
            raise ValueError(f"it would replace the solver's {name}")
    if not (isinstance(state["_model"], Model) and isinstance(state["_settings"], Settings)):
        raise ValueError("it has no model, or no settings")
    if state["_particles"] is None or state["_colliders"] is None:
        raise ValueError("it has no particles, or no list of colliders")
    model, moored = state["_model"], state.get("_moored")
    if moored is not None and not np.isin(node_indices(moored, "pins", may_repeat=True), model.pins).all():
        raise ValueError("its pins don't fit the model")
    if model.copy_numbers is not None or state.get("_frozen"):
        _require_like(model.copy_numbers, np.zeros(len(model.points), np.int32), "the list of copies")
    checked_vector(state["_gravity"], "gravity")
    _require_like(state["_gravity"], (0.0, 0.0, 0.0), "gravity")
    _require_like(state["time"], 0.0, "time")
    _require_like(state["_has_warned"], False, "has_warned")
    counts, reals = {"_substeps": 1}, ["_damping", "_material_damping", "_last_step"]
    if kind is Implicit:
        blank = object.__new__(Implicit)  # Its setters check them.
        blank.tolerance, blank.integrator = state["_tolerance"], state["_integrator"]
        reals.append("_error")
    else:
        counts |= {"_iterations": 1, "_steps": 0, "_next_check": 0}
        reals.append("_auto_step")
    for name, least in counts.items():
        whole_number(state[name], name[1:], least)
    for name in reals:
        real_number(state[name], name[1:], zero=True)


def _require_like(found: Any, wanted: Any, where: str) -> None:
    if isinstance(wanted, np.ndarray):
        fits = isinstance(found, np.ndarray) and (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    elif isinstance(wanted, numbers.Real | np.bool_):
        fits = isinstance(found, numbers.Real | np.bool_)
    elif isinstance(wanted, dict):
        if fits := isinstance(found, dict) and found.keys() == wanted.keys():
            for name in wanted:
                _require_like(found[name], wanted[name], f"{where}.{name}")
    elif isinstance(wanted, list | tuple):
        if fits := isinstance(found, list | tuple) and len(found) == len(wanted):
            for number, part in enumerate(wanted):
                _require_like(found[number], part, f"{where}[{number}]")
    else:
        fits = type(found) is type(wanted)
    if not fits:
        raise ValueError(f"{where} does not fit the model")


def _require_finite(values: Any, what: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"{what} are not finite")


def check_parts(state: dict[str, Any], new: Any) -> None:
    """Each part must be laid out as that of `new`, a solver of the same model and settings, is."""
    for name in new._parts:
        # A collider's new size may have changed which parts there are. Those are not restored.
        if state[name] is not None and (part := getattr(new, name)):
            _require_like(state[name], part.saved(), name[1:])
    for name, values in state["_particles"].items():
        _require_finite(values, f"the particles' {name}")
    for shape, (owner, pose, goal, *_) in zip(new.colliders, state["_colliders"], strict=True):
        if owner is not shape:
            raise ValueError("its poses are not those of its colliders")
        for position, rotation, points in (pose, goal):
            checked_vector(position, "a collider's position")
            checked_rotation(rotation)
            _require_finite(0 if points is None else points, "a collider's points")
    if (contacts := state["_contacts"]) and new._contacts and contacts["is_placed"]:
        _require_finite(np.vstack([contacts["start"], contacts["origin"]]), "the contacts' points")
        partners = contacts.get("partners", np.zeros(0))
        if ((partners < -1) | (partners >= new._contacts.count)).any():
            raise ValueError("the contacts have an index out of range")
