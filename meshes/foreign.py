"""The meshes of trimesh, meshio and scikit-fem as a Mesh, in their own numbering."""

from typing import Any, Protocol

import numpy as np

from ..arrays.rows import frozen, index_rows
from ..runtime.foreign import is_a
from .formats.elements import Elements
from .mesh import Mesh

_SHAPES = {"line": ("lines", 2), "triangle": ("faces", 3), "quad": ("faces", 4), "polygon": ("faces", None)}
_SHAPES |= {"tetra": ("cells", 4), "pyramid": ("cells", 5), "wedge": ("cells", 6), "hexahedron": ("cells", 8)}
_SHAPES |= {"curve": _SHAPES["line"], "quadrilateral": _SHAPES["quad"], "tetrahedron": _SHAPES["tetra"]}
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
    elements = Elements()
    for name, table in blocks:
        if (shape := _SHAPES.get(name.lower().removeprefix("vtk_lagrange_").rstrip("0123456789"))) is None:
            raise ValueError(f"the mesh has elements of type {name}, which are not supported")
        rows = index_rows(table, shape[0], len(points))
        if rows.size and (rows.lengths().min() < (shape[1] or 3) or rows.entries.min() < 0):
            raise ValueError(f"some of the mesh's elements of type {name} lack nodes")
        elements.add(shape[0], rows._replace(entries=frozen(rows.entries.copy())), corners=shape[1])
        with_points |= shape[0] == "faces" and shape[1] != 3  # They decide how a polygon is cut.
    if not with_points:
        return elements.mesh(None, num_nodes=len(points))
    in_space = np.pad(points, [(0, 0), (0, max(3 - np.shape(points)[1], 0))])
    return elements.mesh(in_space, uvs=_uvs(source, len(points)))


def as_mesh(source: Any, taker: str) -> Mesh:
    if not isinstance(mesh := from_other_library(source), Mesh):
        raise TypeError(
            f"{taker} takes a Mesh, or one of trimesh, meshio or scikit-fem, not a {type(source).__name__}"
        )
    return mesh
