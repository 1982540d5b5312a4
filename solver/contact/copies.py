"""Tells which of a simulation's colliders another object stands for.

Each collider has an identity of its own, and a copy also remembers the identities that it descends from. Only
the colliders of a copied or loaded simulation share their identities with the originals.
"""

from collections.abc import Sequence

import numpy as np

from .shapes import Collider, MeshCollider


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
