"""Named values on a mesh's vertices or elements, checked for export."""

import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.devices import host_view
from .mesh import Mesh, element_rows

NamedArrays = Mapping[str, ArrayLike] | None
_VALUE_SHAPES = ((), (2,), (3,), (3, 3))


class Field(NamedTuple):
    """`values` has a first axis of frames if it `moves`."""

    values: np.ndarray
    moves: bool

    def at(self, frame: int) -> np.ndarray:
        return self.values[frame] if self.moves else self.values


class Fields(NamedTuple):
    points: dict[str, Field]
    cells: dict[str, Field]


def data_elements(mesh: Mesh) -> tuple[str, int]:
    """The kind of element that cell data has a row for, and their count."""
    rows = element_rows(mesh)
    kind = "cells" if rows["cells"].size else "faces"
    return kind, rows[kind].size


def real_array(values: Any, name: str) -> np.ndarray:
    if (array := host_view(values, name)).dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _field(values: Any, name: str, kind: str, count: int, frames: int | None) -> Field:
    array = real_array(values, name)
    leads = [(count,)] if frames is None else [(frames, count), (count,)]
    for lead in leads:
        if array.shape[: len(lead)] == lead and array.shape[len(lead) :] in _VALUE_SHAPES:
            return Field(array, len(lead) == 2)
    wanted = " or ".join(f"({', '.join(map(str, lead))}, ...)" for lead in leads)
    raise ValueError(
        f"{name} must have shape {wanted}, with a scalar, (2,), (3,) or (3, 3) "
        f"for each of the {count:,} {kind}, not {array.shape}"
    )


def _named(data: NamedArrays, what: str, kind: str, count: int, frames: int | None) -> dict[str, Field]:
    if data is None:
        return {}
    if not isinstance(data, Mapping):
        raise TypeError(f"{what} must be a dict of arrays by name, not a {type(data).__name__}")
    for name in data:
        if not isinstance(name, str):
            raise TypeError(f"the names in {what} must be text, not {name!r}")
        # XML has no way to write most of these.
        if not name.strip() or any(
            unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" for c in name
        ):
            raise ValueError(f"the names in {what} must be printable and not blank, unlike {name!r}")
    return {name: _field(values, f"{what}[{name!r}]", kind, count, frames) for name, values in data.items()}


def checked_fields(mesh: Mesh, point_data: NamedArrays, cell_data: NamedArrays, frames: int | None) -> Fields:
    """With no `frames`, all must be constant."""
    points = _named(point_data, "point_data", "vertices", mesh.num_nodes, frames)
    cells = _named(cell_data, "cell_data", *data_elements(mesh), frames)
    if both := points.keys() & cells.keys():
        raise ValueError(f"the name {min(both)!r} is in both point_data and cell_data; rename one")
    return Fields(points, cells)
