"""Named values on a mesh's vertices or elements, checked for export."""

import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.devices import host_view
from ..runtime.kinds import Array
from .mesh import Mesh, element_rows

NamedArrays = Mapping[str, ArrayLike] | None
_VALUE_SHAPES = ((), (2,), (3,), (3, 3))


class Field(NamedTuple):
    """A value for each vertex, or for each element, of a mesh."""

    values: np.ndarray  # (frames, items, ...) if the field moves, and otherwise (items, ...).
    moves: bool

    def at(self, frame: int) -> np.ndarray:
        """Return the (items, ...) values in a frame."""
        return self.values[frame] if self.moves else self.values


class Fields(NamedTuple):
    """A mesh's fields by name: those on its vertices, and those on the elements of `data_elements`."""

    points: dict[str, Field]
    cells: dict[str, Field]


def data_elements(mesh: Mesh) -> tuple[str, int]:
    """Return the kind of element that cell data has a row for, "cells" or else "faces", and their count."""
    rows = element_rows(mesh)
    kind = "cells" if rows["cells"].size else "faces"
    return kind, rows[kind].size


def real_array(values: Array, name: str) -> np.ndarray:
    """Return `values` on the host, or raise a TypeError unless they are booleans, integers or floats."""
    array = host_view(values, name)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _checked_field(values: Array, name: str, kind: str, count: int, frame_count: int | None) -> Field:
    """Return a field on `count` items of a `kind`. A shape that fits both ways is read as by frame."""
    array = real_array(values, name)
    if (
        frame_count is not None
        and array.shape[:2] == (frame_count, count)
        and array.shape[2:] in _VALUE_SHAPES
    ):
        return Field(array, moves=True)
    if array.shape[:1] == (count,) and array.shape[1:] in _VALUE_SHAPES:
        return Field(array, moves=False)

    allowed_shapes = f"({count}, ...)"
    if frame_count is not None:
        allowed_shapes = f"({frame_count}, {count}, ...) or {allowed_shapes}"
    raise ValueError(
        f"{name} must have shape {allowed_shapes}, with a scalar, (2,), (3,) or (3, 3) "
        f"for each of the {count:,} {kind}, not {array.shape}"
    )


def _is_printable(character: str) -> bool:
    """Return False for control characters, surrogates, U+FFFE and U+FFFF, most of which XML can't hold."""
    return unicodedata.category(character) not in ("Cc", "Cs") and character not in "\ufffe\uffff"


def _checked_named_fields(
    data: NamedArrays, argument: str, kind: str, count: int, frame_count: int | None
) -> dict[str, Field]:
    """Return the fields in `data`, which the user passed as `argument`, on `count` items of a `kind`."""
    if data is None:
        return {}
    if not isinstance(data, Mapping):
        raise TypeError(f"{argument} must be a dict of arrays by name, not a {type(data).__name__}")
    for name in data:
        if not isinstance(name, str):
            raise TypeError(f"the names in {argument} must be text, not {name!r}")
        if not name.strip() or not all(map(_is_printable, name)):
            raise ValueError(f"the names in {argument} must be printable and not blank, unlike {name!r}")
    return {
        name: _checked_field(values, f"{argument}[{name!r}]", kind, count, frame_count)
        for name, values in data.items()
    }


def checked_fields(
    mesh: Mesh, point_data: NamedArrays, cell_data: NamedArrays, frame_count: int | None
) -> Fields:
    """Check a user's `point_data` and `cell_data` for a mesh. With no `frame_count`, all must be constant."""
    on_points = _checked_named_fields(point_data, "point_data", "vertices", mesh.num_nodes, frame_count)
    kind, count = data_elements(mesh)
    on_cells = _checked_named_fields(cell_data, "cell_data", kind, count, frame_count)
    shared_names = on_points.keys() & on_cells.keys()
    if shared_names:
        raise ValueError(f"the name {min(shared_names)!r} is in both point_data and cell_data; rename one")
    return Fields(points=on_points, cells=on_cells)
