"""The meshes of trimesh, meshio and scikit-fem as a Mesh, in their own numbering."""

from typing import Any, Protocol

import numpy as np

from ..arrays.rows import index_rows, stacked
from ..runtime.foreign import is_a
from .mesh import Mesh

_KINDS = dict.fromkeys(["triangle", "quad", "polygon"], "faces") | {"line": "lines"}
_KINDS |= dict.fromkeys(["tetra", "pyramid", "wedge", "hexahedron"], "cells")
# For each node of a hexahedron in VTK's order, its place in scikit-fem's.
_CORNERS, _SIDES = [0, 3, 6, 2, 1, 5, 7, 4], [10, 16, 14, 9, 12, 18, 17, 11, 8, 15, 19, 13]
_HEXAHEDRON = [*_CORNERS, *_SIDES, 20, 25, 22, 23, 21, 24, 26]


class _HasFaces(Protocol):
    @property
    def faces(self) -> Any: ...


class _HasCells(Protocol):
    @property
    def cells(self) -> Any: ...


class _HasDofs(Protocol):
    @property
    def doflocs(self) -> Any: ...


MeshLike = Mesh | _HasFaces | _HasCells | _HasDofs
"""Ours, or a mesh of trimesh, meshio or scikit-fem."""


def _points_and_blocks(source: Any) -> tuple[Any, list[tuple[str, Any]]] | None:
    """Each block is elements of one type, which has meshio's name."""
    if is_a(source, "trimesh", "Trimesh"):
        return source.vertices, [("triangle", source.faces)]
    if is_a(source, "meshio", "Mesh"):
        return source.points, [(block.type, block.data) for block in source.cells if block.type != "vertex"]
    if is_a(source, "skfem", "Mesh"):
        rows, corners = source.dofs.element_dofs.T, source.elem.refdom.nnodes
        name = {2: "line", 3: "triangle", 4: "tetra" if source.dim() == 3 else "quad", 6: "wedge"}.get(
            corners
        )
        return source.p.T, [(name, rows) if name else ("hexahedron", rows[:, _HEXAHEDRON[: rows.shape[1]]])]
    return None


def _uvs(source: Any, count: int) -> Any:
    """trimesh's, which are by vertex, unless they no longer fit its vertices."""
    uvs = getattr(source.visual, "uv", None) if is_a(source, "trimesh", "Trimesh") else None
    return None if uvs is None or np.shape(uvs) != (count, 2) or np.isinf(uvs).any() else uvs


def from_other_library(source: Any, with_points: bool = True) -> Any:
    """A Mesh, or `source` itself if it is not another library's mesh."""
    if (found := _points_and_blocks(source)) is None:
        return source
    points, blocks = found
    parts: dict[str, Any] = {}
    quadratic = [np.zeros(0, bool)]
    for name, rows in blocks:
        if (kind := _KINDS.get(name.rstrip("0123456789"))) is None or (
            kind == "faces" and name[-2:].isdigit()
        ):
            raise ValueError(f"the mesh has elements of type {name}, which are not supported")
        parts.setdefault(kind, []).append(index_rows(rows, kind, len(points)))
        quadratic.append(np.full(len(rows) * (kind == "faces"), not name.startswith("polygon")))
    rows = {kind: stacked(group) for kind, group in parts.items()}
    in_space = np.pad(points, [(0, 0), (0, max(3 - np.shape(points)[1], 0))]) if with_points else None
    uvs = _uvs(source, len(points)) if with_points else None
    return Mesh(in_space, **rows, quadratic=np.concatenate(quadratic), num_nodes=len(points), uvs=uvs)


def as_mesh(source: Any, taker: str) -> Mesh:
    if not isinstance(mesh := from_other_library(source), Mesh):
        raise TypeError(
            f"{taker} takes a Mesh, or one of trimesh, meshio or scikit-fem, not a {type(source).__name__}"
        )
    return mesh
