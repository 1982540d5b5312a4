"""A saved coloring, with all that its file says about the mesh that was colored."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays.arguments import integer_array, one_of
from ..arrays.rows import Rows, index_rows
from ..coloring.files.storage import read_arrays
from ..coloring.files.text import ITEM_NAMES
from ..meshes import Mesh, MeshFileWarning, load
from ..meshes.formats.ply import ply_contents
from ..meshes.formats.source import Source
from ..meshes.mesh import ITEM_KINDS
from ..plots.export import COLORED_TYPES, HINGE_AS_QUAD


@dataclass(frozen=True)
class SavedColoring:
    """What a file of colors holds. Each optional field is None where the file doesn't say.

    Attributes:
        colors: The color of each item, in the file's order.
        clusters: The cluster of each item.
        has_overflow: Whether a color of -1 marks an overflow.
        is_ours: Whether colorsweep wrote it, or the file that it was edited from.
        is_in_solve_order: Whether it is part of a schedule, which lists its elements color by color.
        of: The kind of item that was colored, such as "edges".
        bending, distance: What counted as a conflict between vertices, as in `color`.
        weld: Whether the file says that the mesh was welded.
        weld_tolerance: The distance within which it was, or 0 if the file gives none.
        elements: The vertices of each colored constraint, padded with -1.
        labels: The name of each vertex.
        vertex_map: The saved number of each vertex of the file that was colored.
        pins: The saved numbers of the vertices that cause no conflict.
        mesh: The mesh in a colored .ply or .vtu.
    """

    path: Path
    colors: np.ndarray
    clusters: np.ndarray | None
    has_overflow: bool
    is_ours: bool
    is_in_solve_order: bool
    of: str | None
    bending: bool
    distance: int
    weld: bool
    weld_tolerance: float
    elements: np.ndarray | None
    labels: np.ndarray | None
    vertex_map: np.ndarray | None
    pins: np.ndarray | None
    mesh: Mesh | None

    def require_kind(self, of: str) -> None:
        """Refuse colors that were made for other items, even if there are as many."""
        # Other programs call the faces of a surface its cells.
        is_synonym = not self.is_ours and {self.of, of} == {"faces", "cells"}
        if self.of not in (None, of) and not is_synonym:
            raise ValueError(f"{self.path}: it colors {self.of}, not {of}; use --of {self.of}")


def welding_record(mesh: Mesh) -> dict[str, Any]:
    """Return the entries by which a saved file says how its mesh was welded, if it was."""
    return {} if mesh.vertex_map is None else {"weld": True, "vertex_map": mesh.vertex_map}


def _colored_rows(source: Source, mesh: Mesh, of: str) -> np.ndarray | None:
    """Return the constraints that `save_colored_mesh` wrote, in their order. `mesh` is the file's."""
    if of == "edges":
        return mesh.lines
    if of == "faces":
        return mesh.faces
    if source.suffix == ".vtu":
        return mesh.cells if of == "cells" else mesh.faces.reshape(-1, 4)[:, HINGE_AS_QUAD]
    ply_elements = ply_contents(source)[0]  # `load` skips a PLY file's cells and hinges.
    for element in ply_elements:
        if element.name == ITEM_NAMES[of] and "vertex_indices" in element.lengths:
            entries = element.values["vertex_indices"].integers("vertex index")
            return Rows.from_lengths(entries, element.lengths["vertex_indices"]).table()
    return None


def _optional_integers(stored: dict[str, np.ndarray], name: str) -> np.ndarray | None:
    return np.asarray(integer_array(stored[name], name)) if name in stored else None


def _has_setting(stored: dict[str, np.ndarray], name: str, value: int) -> bool:
    """Return whether the file has just this value under `name`. Anyone's file may have anything there."""
    return name in stored and np.array_equal(stored[name], value)


def _weld_tolerance(stored: dict[str, np.ndarray]) -> float:
    """Return the tolerance of `--weld` that the file holds, or 0 if it holds no such number."""
    value = np.asarray(stored.get("weld_tolerance", 0.0))
    return float(value) if value.shape == () and value.dtype.kind in "fi" and 0 < value < np.inf else 0.0


def read_saved(path: Path, max_nodes: int | None, kind: str | None = None) -> SavedColoring:
    """Read a coloring in any format, ours or another program's, and check that its arrays agree.

    `kind` chooses among the colorings of a schedule.
    """
    stored = read_arrays(path, kind)
    of = one_of(str(stored["of"]), f"{path}: 'of'", ITEM_KINDS) if "of" in stored else None
    is_ours = "format_version" in stored or "vertex_map" in stored
    elements = stored.get("elements")
    mesh = None
    source = Source(path, max_nodes)
    if is_ours and of is not None and source.suffix in COLORED_TYPES:
        with warnings.catch_warnings(action="ignore", category=MeshFileWarning):
            mesh = load(path, max_nodes=max_nodes)
        if of != "vertices":
            elements = _colored_rows(source, mesh, of)

    try:
        colors = np.asarray(integer_array(stored["colors"], "colors"))
        clusters = _optional_integers(stored, "clusters")
        vertex_map = _optional_integers(stored, "vertex_map")
        pins = _optional_integers(stored, "pins") if is_ours and np.size(stored.get("pins", ())) else None
        if elements is not None:
            elements = index_rows(elements, "elements").table()
        for name, values in (("clusters", clusters), ("elements", elements)):
            if values is not None and len(values) != len(colors):
                raise ValueError(f"there are {len(colors)} colors, but {name} has {len(values)} rows")
        if vertex_map is not None and ((vertex_map < 0) | (vertex_map >= len(vertex_map))).any():
            raise ValueError("its vertex_map is out of range")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error

    labels = stored.get("labels")
    return SavedColoring(
        path=path,
        colors=colors,
        clusters=clusters,
        has_overflow="overflow" in stored,
        is_ours=is_ours,
        is_in_solve_order="is_in_solve_order" in stored,
        of=of,
        bending=_has_setting(stored, "bending", True),
        distance=2 if _has_setting(stored, "distance", 2) else 1,
        weld=_has_setting(stored, "weld", True),
        weld_tolerance=_weld_tolerance(stored),
        elements=elements,
        labels=labels if labels is not None and labels.ndim == 1 else None,
        vertex_map=vertex_map,
        pins=pins,
        mesh=mesh,
    )
