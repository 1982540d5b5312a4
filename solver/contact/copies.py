"""Tells which of a simulation's colliders another object stands for.

Each collider has an identity of its own, and a copy also remembers the identities that it descends from. Only
the colliders of a copied or loaded simulation share their identities with the originals.
"""

import re
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...meshes.mesh import Mesh
from ..state import Values
from .shapes import Collider, Geometry, MeshCollider, definition_of, geometry_of, lineage_of, set_lineage

# The name of a variable that belongs to one collider, which has that collider's place in the list.
_COLLIDERS_VARIABLE = re.compile(r"(?P<family>colliders|mesh_contacts)\.(?P<number>\d+)\.(?P<name>.*)")


def arguments_of(collider: Collider) -> dict[str, Any]:
    """Return the plain data from which `collider_from` makes a collider that stands for this one."""
    definition = definition_of(collider)
    arguments = {
        name: value.as_matrix() if hasattr(value, "as_matrix") else value
        for name, value in definition.arguments.items()
    }
    if definition.geometry.is_mesh:  # This is all that it takes from its mesh.
        arguments["mesh"] = {"points": definition.geometry.points, "faces": definition.geometry.triangles}
    identity, *ancestors = lineage_of(collider)
    return arguments | {"identity": identity, "ancestors": ancestors}


def collider_from(
    kind: type[Collider], identity: uuid.UUID, ancestors: Sequence[uuid.UUID] = (), **arguments: Any
) -> Collider:
    """Return a collider of this class, from what `arguments_of` returned."""
    if kind is MeshCollider:
        arguments["mesh"] = Mesh(arguments["mesh"]["points"], faces=arguments["mesh"]["faces"])
    collider = kind(**arguments)
    set_lineage(collider, [identity, *ancestors])
    return collider


def _identity_of(collider: Collider) -> uuid.UUID:
    identity, *_ = lineage_of(collider)
    return identity


def _are_equal(one: Geometry, other: Geometry) -> bool:
    """Return whether two geometries are the same shape in the same place."""
    return (
        one.signed_distance is other.signed_distance
        and np.array_equal(one.size, other.size)
        and np.array_equal(one.position, other.position)
        and np.array_equal(one.rotation, other.rotation)
        and np.array_equal(one.points, other.points)
        and np.array_equal(one.triangles, other.triangles)
    )


def _original_of(collider: Collider, shapes: Sequence[Collider]) -> int | None:
    """Return the index of the collider's nearest ancestor, unless their geometries have come to differ."""
    identities = [_identity_of(shape) for shape in shapes]
    for identity in lineage_of(collider):
        if identity in identities:
            index = identities.index(identity)
            return index if _are_equal(geometry_of(collider), geometry_of(shapes[index])) else None
    return None


def index_of(collider: Collider, shapes: Sequence[Collider]) -> int | None:
    """Return the index of the one of `shapes` that a user means by `collider`, or None.

    That is the collider itself, or else one with its identity, or else its original, or else its only copy.
    """
    for index, shape in enumerate(shapes):
        if shape is collider:
            return index
    for index, shape in enumerate(shapes):
        if _identity_of(shape) == _identity_of(collider):
            return index
    original = _original_of(collider, shapes)
    if original is not None:
        return original
    copies = [index for index, shape in enumerate(shapes) if _original_of(shape, [collider]) is not None]
    return copies[0] if len(copies) == 1 else None


def successors(old: Sequence[Collider], new: Sequence[Collider]) -> list[int | None]:
    """Return, for each old collider, the index of the new one that goes on from its state, or None.

    That is the collider itself, or else the first copy of it that has the same geometry.
    """
    found: list[int | None] = [None] * len(old)
    newcomers = []
    for index, shape in enumerate(new):
        same = [number for number, each in enumerate(old) if each is shape and found[number] is None]
        if same:
            found[same[0]] = index
        else:
            newcomers.append(index)
    for index in newcomers:
        original = _original_of(new[index], old)
        if original is not None and found[original] is None:
            found[original] = index
    return found


def renumbered_values(values: Values, old: Sequence[Collider], new: Sequence[Collider]) -> Values:
    """Return a state's values for another list of colliders, without those of any that have left."""
    new_numbers = successors(old, new)
    renumbered = {}
    for name, value in values.items():
        match = _COLLIDERS_VARIABLE.fullmatch(name)
        if match is None:
            renumbered[name] = value
            continue
        number = new_numbers[int(match["number"])]
        if number is not None:
            renumbered[f"{match['family']}.{number}.{match['name']}"] = value
    return renumbered
