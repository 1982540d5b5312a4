"""The list of contacts: each is a plane that a weighted sum of four points' motions must not pass."""

from typing import Any, NamedTuple

from ...runtime.compiling import inline
from ...runtime.intrinsics import atomic_add, load_row, store_row
from ...runtime.kinds import Array
from .counts import CONTACTS

# After its four points, a row of `ids` has: what they make, the collider or -1, and its status.
KIND, COLLIDER, STATUS, IDS = 4, 5, 6, 8
TWO_EDGES, ON_SHAPE = 1, 2  # 0 is a vertex and a face.
# It has not pushed yet; it has; or it never will, and is there for the guard.
IDLE, ACTIVE, WATCHED = range(3)
# Rows of four: the weights; the normal, and the gap before any motion; what a collider adds to the relative
# motion, and the friction; the impulse so far, as mass times distance, and the gap that the guard keeps.
PLANE, DRAG, IMPULSE, VALUES = 4, 8, 12, 16


class Records(NamedTuple):
    ids: Array
    values: Array


@inline
def ids_of(records: Records, i: int) -> Any:
    return load_row(records.ids, IDS * i)


@inline
def append(records: Records, counts: Array, labels: Any, rows: Any) -> None:
    """`labels` are the points, kind, collider and status. A full list goes on counting."""
    i = atomic_add(counts, CONTACTS, 1)
    if IDS * i < len(records.ids):
        store_row(records.ids, IDS * i, labels[0])
        store_row(records.ids, IDS * i + KIND, (labels[1], labels[2], labels[3], 0))
        store_row(records.values, VALUES * i, rows[0])
        store_row(records.values, VALUES * i + PLANE, rows[1])
        store_row(records.values, VALUES * i + DRAG, rows[2])
        store_row(records.values, VALUES * i + IMPULSE, (0.0, 0.0, 0.0, rows[3]))
