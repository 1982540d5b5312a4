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
from .shapes import Collider, MeshCollider

# The name of a variable that belongs to one collider, which has that collider's place in the list.
_COLLIDERS_VARIABLE = re.compile(r"(?P<family>colliders|mesh_contacts)\.(?P<number>\d+)\.(?P<name>.*)")


def lineage_of(collider: Collider) -> tuple[uuid.UUID, ...]:
    """Return a collider's identity, and then those of its ancestors from the nearest on."""
    return (collider._identity, *collider._ancestors)


def set_lineage(collider: Collider, lineage: Sequence[uuid.UUID]) -> None:
    """Make a collider stand for the one that has this lineage."""
    if not lineage or not all(isinstance(identity, uuid.UUID) for identity in lineage):
        raise TypeError("a collider has no identity")
    vars(collider).update(_identity=lineage[0], _ancestors=tuple(lineage[1:]))


def arguments_of(collider: Collider) -> dict[str, Any]:
    """Return the plain data from which `collider_from` makes a collider that stands for this one."""
    given = {name: v.as_matrix() if hasattr(v, "as_matrix") else v for name, v in collider._given.items()}
    if isinstance(collider, MeshCollider):  # This is all that it takes from its mesh.
        given["mesh"] = {"points": collider._points, "faces": collider._triangles}
    identity, *ancestors = lineage_of(collider)
    return given | {"identity": identity, "ancestors": ancestors}


def collider_from(
    kind: type[Collider], identity: uuid.UUID, ancestors: Sequence[uuid.UUID] = (), **given: Any
) -> Collider:
    """Return a collider of this class, from what `arguments_of` returned."""
    if kind is MeshCollider:
        given["mesh"] = Mesh(given["mesh"]["points"], faces=given["mesh"]["faces"])
    collider = kind(**given)
    set_lineage(collider, [identity, *ancestors])
    return collider


def _have_same_geometry(one: Collider, other: Collider) -> bool:
    """Return whether two colliders differ in no more than friction and thickness."""
    parts = [
        (one._numbers[:4], other._numbers[:4]),  # These are the size.
        (one._position, other._position),
        (one._rotation, other._rotation),
    ]
    if isinstance(one, MeshCollider) and isinstance(other, MeshCollider):
        parts += [(one._points, other._points), (one._triangles, other._triangles)]
    return one._shape is other._shape and all(np.array_equal(*pair) for pair in parts)


def _original_of(collider: Collider, shapes: Sequence[Collider]) -> int | None:
    """Return the index of the collider's nearest ancestor, unless their geometries have come to differ."""
    identities = [shape._identity for shape in shapes]
    for identity in (collider._identity, *collider._ancestors):
        if identity in identities:
            index = identities.index(identity)
            return index if _have_same_geometry(collider, shapes[index]) else None
    return None


def index_of(collider: Collider, shapes: Sequence[Collider]) -> int | None:
    """Return the index of the one of `shapes` that a user means by `collider`, or None."""
    for index, shape in enumerate(shapes):
        if shape is collider:
            return index
    for index, shape in enumerate(shapes):
        if shape._identity == collider._identity:
            return index
    if (original := _original_of(collider, shapes)) is not None:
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
