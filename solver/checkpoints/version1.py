"""The migration of format 1, whose "state" has the private attributes of the solvers that wrote it."""

import dataclasses
from typing import Any

import numpy as np

from ...arrays.arguments import real_number, whole_number
from ..contact.meshes import checksum_of
from ..contact.shapes import Collider, MeshCollider, set_lineage
from ..elements.sheet import Sheet
from ..elements.triangle import Triangles
from ..model.model import Model
from ..particles.particles import numbering_of
from ..running.layout import Layout, model_to_solve
from ..running.snapshot import Snapshot
from ..settings import Settings
from ..state import Values, component_of
from .checkpoint import SETTINGS_TYPES, Checkpoint
from .checks import check_layout
from .tree import Decoder, require_rows

# Where format 1's array of the contacts' counts has the three that outlast a step.
_TANGLE_COUNTS = [16, 19, 20]
# `simulate` kept its record as an attribute named "command", with these keys.
_COMMAND_KEYS = {"flags", "inputs", "error", "done", "tracks"}


def migrated(document: dict[str, Any], decoder: Decoder) -> Checkpoint:
    """Return the checkpoint that a document of format 1 describes."""
    decoder.record_types |= {"Model": _model, "Settings": dict, "Triangles": _triangles}
    solver = document["solver"]
    # Each function below takes its entries out of `old`. Those that are left were set by the user.
    old = decoder.decode_each(document["state"])
    model = old.pop("_model")
    arguments = dict(old.pop("_settings"))
    layout = _layout(old, arguments)
    check_layout(layout, model)
    if solver == "XPBD" and any(isinstance(part, Triangles) for part in model.parts):
        # Its colors were those of a net of springs, which XPBD took in place of the membrane.
        layout = dataclasses.replace(layout, colors=None)
    settings = _settings(solver, old, arguments)
    if "_lineages" in old:
        for collider, lineage in zip(settings.colliders, old.pop("_lineages"), strict=True):
            set_lineage(collider, lineage)

    values = {
        "clock.time": old.pop("time"),
        "clock.last_step": old.pop("_last_step"),
        "convergence.has_warned": old.pop("_has_warned"),
        **_particles(old.pop("_particles")),
        **_colliders(old.pop("_colliders"), settings.colliders),
        **_contacts(old.pop("_contacts"), settings.colliders, len(model.points)),
    }
    loads = old.pop("_loads")
    if loads is not None:
        values["loads.forces"] = _vectors(loads)
    solved_model = model_to_solve(model, settings, layout)
    values |= _implicit(old, solved_model) if solver == "Implicit" else _substepping(old, solved_model)

    is_from_command = isinstance(old.get("command"), dict) and old["command"].keys() == _COMMAND_KEYS
    record = old.pop("command") if is_from_command else None
    return Checkpoint(solver, _without_old_plates(Snapshot(model, settings, layout, values)), old, record)


def _without_old_plates(snapshot: Snapshot) -> Snapshot:
    """Drop the colors and warm starts that were made for format 1's plates, which coupled other particles."""
    if not any(isinstance(part, Sheet) and part.is_plate for part in snapshot.model.parts):
        return snapshot
    stale = ("hessian", "vbd")
    values = {name: value for name, value in snapshot.values.items() if component_of(name) not in stale}
    layout = dataclasses.replace(snapshot.layout, colors=None)
    return Snapshot(snapshot.model, snapshot.settings, layout, values)


def _model(_parts: Any, _elements: int = 0, _copies: Any = None, **fields: Any) -> Model:
    return Model(parts=_parts, num_elements=_elements, copy_numbers=_copies, **fields)


def _triangles(is_net: bool = False, **fields: Any) -> Triangles:
    require_rows("Triangles", fields)
    return Triangles(**fields)


def _layout(old: dict[str, Any], arguments: dict[str, Any]) -> Layout:
    return Layout(
        colors=arguments.pop("coloring"),
        fixed_pins=old.pop("_moored", None),
        frozen_copies=tuple(old.pop("_frozen", ())),
    )


def _settings(solver: str, old: dict[str, Any], arguments: dict[str, Any]) -> Settings:
    """Return the settings. Format 1 has one record for all solvers, and keeps the rest as attributes."""
    attributes = ["gravity", "damping", "material_damping", "substeps"]
    attributes += ["tolerance", "integrator"] if solver == "Implicit" else ["iterations"]
    arguments |= {name: old.pop(f"_{name}") for name in attributes}
    if solver == "Implicit":
        del arguments["record_residuals"], arguments["cuda_graph"]
    elif real_number(old.pop("_auto_step"), "auto_step", zero=True):
        arguments["substeps"] = "auto"
    if solver != "VBD":
        del arguments["chebyshev"]
    return SETTINGS_TYPES[solver](**arguments)


def _vectors(rows: np.ndarray) -> np.ndarray:
    """Return the x, y and z of rows of four."""
    if rows.shape[1:] != (4,):
        raise ValueError("it has rows of the wrong length")
    return rows[:, :3]


def _particles(old: dict[str, Any]) -> Values:
    return {
        "particles.origin": old["origin"],
        "particles.positions": _vectors(old["positions"]),
        "particles.position_remainders": _vectors(old["moves"]),
        "particles.velocities": _vectors(old["velocities"]),
        "particles.pin_targets": _vectors(old["targets"]),
        "particles.forces": _vectors(old["forces"]),
        "particles.last_corrections": _vectors(old["applied"]),
        "particles.largest_coordinate": old["reach"],
        "particles.status": old["status"],
    }


def _colliders(old: list[Any], colliders: tuple[Collider, ...]) -> Values:
    """Return the colliders' values. In format 1, a collider is still if its goal is its pose itself."""
    values: Values = {}
    for number, (collider, entry) in enumerate(zip(colliders, old, strict=True)):
        owner, pose, goal, corrections, totals = entry
        if owner is not collider:
            raise ValueError("its poses are not those of its colliders")
        own = {
            "has_goal": goal is not pose,
            "corrections": corrections,
            "total_corrections": _vectors(totals),
        }
        for prefix, (position, rotation, points) in (("", pose), ("goal_", goal)):
            own[f"{prefix}position"] = position
            own[f"{prefix}rotation"] = rotation
            if isinstance(collider, MeshCollider):
                own[f"{prefix}points"] = points
        values |= {f"colliders.{number}.{name}": value for name, value in own.items()}
    return values


def _contacts(old: dict[str, Any] | None, colliders: tuple[Collider, ...], num_particles: int) -> Values:
    """Return the contacts' values. The "key" has a thickness or a checksum for each searched surface."""
    if old is None:
        return {}
    searched_thickness, mesh_keys = old["key"]
    values = {
        "contacts.start": old["start"],
        "contacts.tangle_counts": old["counts"][_TANGLE_COUNTS],
        "contacts.is_placed": old["is_placed"],
        "contacts.is_self_searched": searched_thickness > 0,
        "contacts.has_warned": old["has_warned"],
    }
    if "partners" in old:
        values["contacts.partners"] = old["partners"]
    meshes = [(number, shape) for number, shape in enumerate(colliders) if isinstance(shape, MeshCollider)]
    first_point = num_particles + 1  # The spare particle has a row too.
    for (number, shape), (_, searched_checksum) in zip(meshes, mesh_keys, strict=True):
        values[f"mesh_contacts.{number}.first_point"] = first_point
        values[f"mesh_contacts.{number}.checksum"] = checksum_of(shape)
        values[f"mesh_contacts.{number}.is_searched"] = searched_checksum == checksum_of(shape)
        first_point += len(shape.mesh.points)
    return values


def _substepping(old: dict[str, Any], solved_model: Model) -> Values:
    """Return the values of XPBD or VBD."""
    values = {
        "softness.steps": whole_number(old.pop("_steps"), "steps", 0),
        "softness.next_check": whole_number(old.pop("_next_check"), "next_check", 0),
    }
    old.pop("_softening", None)  # It follows from the model.
    residuals = old.pop("_residuals")
    if residuals is not None:
        values["residuals.squares"] = residuals
    shares = old.pop("_start", None)
    if shares is not None:
        # They are those of the free particles, which come first in the solver's numbering.
        num_fixed = int(np.count_nonzero(solved_model.inverse_masses == 0))
        rank = numbering_of(solved_model, solved_model.structure.neighbors)
        values["vbd.support"] = np.pad(shares, (0, num_fixed)).reshape(len(rank))[rank]
    return values


def _implicit(old: dict[str, Any], solved_model: Model) -> Values:
    """Return the values of Implicit. Format 1 has its history in the solver's numbering."""
    history, last_duration, last_energy, hessian = old.pop("_stepper")
    rank = numbering_of(solved_model, solved_model.structure.links)
    moves, velocity_changes, accelerations = (rows.reshape(len(rank) + 1, 4)[rank, :3] for rows in history)
    blocks, points = hessian["arrays"]
    return {
        "implicit.error": old.pop("_error"),
        "history.moves": moves,
        "history.velocity_changes": velocity_changes,
        "history.internal_accelerations": accelerations,
        "history.duration": last_duration,
        "history.energy": last_energy,
        "hessian.blocks": blocks,
        "hessian.points": points,
        "hessian.step_length": hessian["step"],
        "hessian.elastic_energy": hessian["stored"],
        "hessian.is_exact": hessian["is_exact"],
        "hessian.assemblies_until_exact": hessian["_wait"],
        "hessian.next_backoff": hessian["_patience"],
    }
