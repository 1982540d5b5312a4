"""Converting the meshes of trimesh, meshio and scikit-fem to a Mesh. They keep their own numbering."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..arrays.rows import Rows, frozen, index_rows
from ..runtime.foreign import is_a
from .formats.elements import Elements
from .mesh import Mesh


class _ElementType(NamedTuple):
    """Where in a Mesh a type of element goes, and how many corners it has. A polygon may have any number."""

    kind: str
    corners: int | None


# The keys are meshio's names, without a node count at the end or "VTK_LAGRANGE_" at the start.
_ELEMENT_TYPES = {
    "line": _ElementType("lines", 2),
    "curve": _ElementType("lines", 2),
    "triangle": _ElementType("faces", 3),
    "quad": _ElementType("faces", 4),
    "quadrilateral": _ElementType("faces", 4),
    "polygon": _ElementType("faces", None),
    "tetra": _ElementType("cells", 4),
    "tetrahedron": _ElementType("cells", 4),
    "pyramid": _ElementType("cells", 5),
    "wedge": _ElementType("cells", 6),
    "hexahedron": _ElementType("cells", 8),
}

# For each node of a hexahedron in VTK's order, its index in scikit-fem's order.
_SKFEM_HEXAHEDRON = [
    *[0, 3, 6, 2, 1, 5, 7, 4],  # The corners.
    *[10, 16, 14, 9, 12, 18, 17, 11, 8, 15, 19, 13],  # The midpoints of the sides.
    *[20, 25, 22, 23, 21, 24],  # The centers of the faces.
    26,  # The center of the cell.
]


class _Block(NamedTuple):
    """Some elements of one type, which goes by meshio's name for it."""

    type_name: str
    nodes: np.ndarray  # (elements, nodes of each)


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
"""A `Mesh`, or a mesh of trimesh, meshio or scikit-fem."""


def _skfem_block(source: Any) -> _Block:
    """Return the elements of a scikit-fem mesh, which are all of one type, with nodes in VTK's order."""
    nodes = source.dofs.element_dofs.T
    names_by_corners = {2: "line", 3: "triangle", 4: "tetra" if source.dim() == 3 else "quad", 6: "wedge"}
    corners = source.elem.refdom.nnodes
    if corners in names_by_corners:
        return _Block(names_by_corners[corners], nodes)
    return _Block("hexahedron", nodes[:, _SKFEM_HEXAHEDRON[: nodes.shape[1]]])


def _points_and_blocks(source: Any) -> tuple[np.ndarray, list[_Block]] | None:
    """Return the points and the elements of another library's mesh, or None if `source` is not one."""
    if is_a(source, "trimesh", "Trimesh"):
        return source.vertices, [_Block("triangle", source.faces)]
    if is_a(source, "meshio", "Mesh"):
        blocks = [_Block(block.type, block.data) for block in source.cells if block.type != "vertex"]
        return source.points, blocks
    if is_a(source, "skfem", "Mesh"):
        return source.p.T, [_skfem_block(source)]
    return None


def _element_type(name: str) -> _ElementType:
    """Return the type that meshio calls `name`, such as "tetra10", or raise a ValueError."""
    base_name = name.lower().removeprefix("vtk_lagrange_").rstrip("0123456789")
    if base_name not in _ELEMENT_TYPES:
        raise ValueError(f"the mesh has elements of type {name}, which are not supported")
    return _ELEMENT_TYPES[base_name]


def _checked_rows(block: _Block, element_type: _ElementType, num_nodes: int) -> Rows:
    """Return a read-only copy of a block's elements, which must have all their corners and no padding."""
    rows = index_rows(block.nodes, element_type.kind, num_nodes)
    fewest_nodes = element_type.corners or 3
    if rows.size and (rows.lengths().min() < fewest_nodes or rows.entries.min() < 0):
        raise ValueError(f"some of the mesh's elements of type {block.type_name} lack nodes")
    return rows._replace(entries=frozen(rows.entries.copy()))


def _trimesh_uvs(source: Any, num_nodes: int) -> np.ndarray | None:
    """Return the (n, 2) UVs of a trimesh mesh, or None if it has none that fit its vertices."""
    if not is_a(source, "trimesh", "Trimesh"):
        return None
    uvs = getattr(source.visual, "uv", None)
    if uvs is None or np.shape(uvs) != (num_nodes, 2) or np.isinf(uvs).any():
        return None
    return uvs


def from_other_library(source: Any, with_points: bool = True) -> Any:
    """Return another library's mesh as a Mesh, and anything else as it is.

    Without `with_points` the Mesh has only elements, unless it has polygons: how those are cut into
    triangles depends on the points.
    """
    contents = _points_and_blocks(source)
    if contents is None:
        return source
    points, blocks = contents

    elements = Elements()
    needs_points = with_points
    for block in blocks:
        element_type = _element_type(block.type_name)
        rows = _checked_rows(block, element_type, len(points))
        elements.add(element_type.kind, rows, corners=element_type.corners)
        if element_type.kind == "faces" and element_type.corners != 3:
            needs_points = True
    if not needs_points:
        return elements.mesh(None, num_nodes=len(points))

    missing_axes = max(3 - np.shape(points)[1], 0)
    points_in_3d = np.pad(points, [(0, 0), (0, missing_axes)])
    return elements.mesh(points_in_3d, uvs=_trimesh_uvs(source, len(points)))


def as_mesh(source: Any, caller: str) -> Mesh:
    """Return a `MeshLike` as a Mesh. For anything else, raise a TypeError that names `caller`."""
    mesh = from_other_library(source)
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"{caller} takes a Mesh, or one of trimesh, meshio or scikit-fem, not a {type(source).__name__}"
        )
    return mesh
