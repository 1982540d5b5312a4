"""Models from meshes and material constants."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.arguments import real_number
from ..arrays.devices import host_view
from ..arrays.rows import Rows, frozen, node_indices
from ..meshes.mesh import Mesh, checked_points
from ..meshes.topology import polygon_sides, unique_edges
from .constraints import FLAT, distance, hinge
from .model import Constraints, Model


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _spans(points: np.ndarray, elements: np.ndarray) -> list[np.ndarray]:
    """From each element's first vertex to each of its others."""
    return [points[column] - points[elements[:, 0]] for column in elements.T[1:]]


def _lumped(elements: np.ndarray, masses: np.ndarray, count: int) -> np.ndarray:
    corners = elements.shape[1]
    return np.bincount(elements.reshape(-1), np.repeat(masses / corners, corners), count).astype(float)


def _cloth_masses(mesh: Mesh, edges: np.ndarray, density: float, line_density: float) -> np.ndarray:
    first, second = _spans(mesh.points, mesh.triangles)
    areas = _lengths(np.cross(first, second)) / 2
    masses = _lumped(mesh.triangles, density * areas, mesh.num_nodes)
    threads = _lumped(mesh.lines, line_density * _lengths(*_spans(mesh.points, mesh.lines)), mesh.num_nodes)
    masses = np.where(masses > 0, masses, threads)
    joined = np.bincount(edges.reshape(-1), minlength=mesh.num_nodes) > 0
    if not masses.any():
        if mesh.num_nodes:
            raise ValueError(
                "cloth needs faces with some area or lines with some length, and the mesh has none"
            )
        return masses
    # A vertex with only zero-area faces must follow the cloth, not hold it like a pin.
    typical = np.median(masses[masses > 0])
    return np.where(joined & (masses < 1e-9 * typical), typical, masses)


def _given_masses(masses: ArrayLike, count: int) -> np.ndarray:
    array = host_view(masses, "masses").astype(float)
    if array.shape not in ((), (count,)):
        raise ValueError(f"masses must be one number or one a vertex ({count}), not of shape {array.shape}")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError("masses must be finite, and zero or positive")
    return np.broadcast_to(array, count).copy()


def _stretch_values(points: np.ndarray, edges: np.ndarray, compliance: Any) -> np.ndarray:
    return np.column_stack([np.broadcast_to(compliance, len(edges)), _lengths(*_spans(points, edges[:, :2]))])


def _bend_values(points: np.ndarray, hinges: np.ndarray, rigidity: float) -> tuple[np.ndarray, np.ndarray]:
    """The hinges whose triangles both have some area, and their parameters."""
    edge, left, right = _spans(points, hinges)
    left_normal, right_normal, length = np.cross(edge, left), np.cross(right, edge), _lengths(edge)
    doubled_areas = np.stack([_lengths(left_normal), _lengths(right_normal)])
    rest = np.arctan2(length * (left_normal * right).sum(axis=1), (left_normal * right_normal).sum(axis=1))
    sound = (doubled_areas.min(axis=0) ** 2 > float(FLAT) * length**4) & (length > 0)
    # With a hinge stiffness of rigidity * length**2 / area, a sheet bends alike at any resolution.
    compliance = doubled_areas.sum(axis=0)[sound] / 2 / length[sound] ** 2 / rigidity
    return hinges[sound], np.column_stack([compliance, np.cos(rest[sound]), np.sin(rest[sound])])


def _edge_keys(edges: np.ndarray) -> np.ndarray:
    return edges[:, 0].astype(np.int64) << 32 | edges[:, 1]


def _fabric(
    points: np.ndarray, sides: np.ndarray, hinges: np.ndarray, stretch: float, bend: float
) -> Constraints:
    """One constraint for each hinge, and for each side that has none."""
    hinges, bending = _bend_values(points, hinges, bend)
    if len(hinges) == 0:
        return Constraints(distance, sides, _stretch_values(points, sides, 1 / stretch))
    side_of_hinge = np.searchsorted(_edge_keys(sides), _edge_keys(hinges))
    sharing = np.bincount(side_of_hinge, minlength=len(sides))
    bare = np.pad(sides[sharing == 0], ((0, 0), (0, 2)), constant_values=-1)
    values = [
        # Where hinges share a side, each takes a part of its stiffness.
        [bending, _stretch_values(points, hinges, sharing[side_of_hinge] / stretch)],
        [np.zeros((len(bare), 3)), _stretch_values(points, bare, 1 / stretch)],
    ]
    return Constraints(hinge, np.concatenate([hinges, bare]), np.block(values))


def cloth(
    mesh: Mesh,
    *,
    density: float = 0.2,
    stretch: float = 1e3,
    bend: float = 1e-4,
    pins: Any = None,
    line_density: float = 0.01,
    masses: ArrayLike | None = None,
) -> Model:
    """Cloth that is at rest in the shape of `mesh`. Units are SI.

    Args:
        mesh: Its faces are the fabric, and its lines are threads or stitches.
        density: Mass of the fabric in kg/m^2, shared equally among each triangle's corners.
        stretch: Stiffness of each edge and line in N/m; `math.inf` for no give at all.
        bend: Flexural rigidity in N m; 0 for no bending constraints.
        pins: Indices, or a mask, of the vertices that only the caller moves.
        line_density: Mass in kg/m that lines give to vertices outside the fabric.
        masses: Kilograms, for all vertices or for each, in place of the densities.

    >>> from colorsweep.meshes import grid
    >>> cloth(grid(3, 3), pins=[6, 8])
    <Model: 9 particles, 2 pins, 16 hinge>
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(f"cloth takes a Mesh, not a {type(mesh).__name__}")
    if mesh.points is None:
        raise ValueError("cloth needs positions, and this mesh is a graph with none")
    if len(mesh.cells):
        raise ValueError("cloth takes faces and lines, and this mesh has volume cells")
    density, line_density = real_number(density, "density"), real_number(line_density, "line_density")
    stretch = real_number(stretch, "stretch", infinite=True)
    bend = real_number(bend, "bend", zero=True, infinite=True)
    pins, points = node_indices(pins, "pins", mesh.num_nodes), checked_points(mesh.points)

    # The triangles' sides, unlike the polygons', include the diagonals that resist shear.
    sides = unique_edges(polygon_sides(Rows.uniform(mesh.triangles)), mesh.num_nodes)
    threads = unique_edges(mesh.lines, mesh.num_nodes)
    if masses is None:
        masses = _cloth_masses(mesh, np.concatenate([sides, threads]), density, line_density)
    parts = [
        _fabric(points, sides, mesh.hinges if bend else np.empty((0, 4), np.int32), stretch, bend),
        Constraints(distance, threads, _stretch_values(points, threads, 1 / stretch)),
    ]
    constraints = tuple(part for part in parts if len(part.indices))
    return Model(frozen(points), frozen(_given_masses(masses, mesh.num_nodes)), frozen(pins), constraints)
