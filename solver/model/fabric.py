"""Woven materials, and how they lie on a mesh: along a grain, and cut from a pattern."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import one_of, real_numbers
from ...meshes.mesh import Mesh, polygons
from ...meshes.triangulation import triangle_entries
from ...runtime.devices import host_view
from ..elements.geometry import TINY_DIVISOR, dots, lengths, spokes
from .grain import default_grain

# From the data of Wang, Ramamoorthi and O'Brien 2011, at small strain. docs/fabrics.md has the conversion.
_PRESETS = {
    "cotton": {"warp": 4070, "weft": 4030, "shear": 105, "density": 0.220, "bend": 3.0e-5},
    "denim": {"warp": 2030, "weft": 410, "shear": 53.4, "density": 0.324, "bend": 2.0e-5},
    "polyester": {"warp": 4050, "weft": 4000, "shear": 19.2, "density": 0.128, "bend": 1.0e-5},
    "interlock": {"warp": 69.0, "weft": 33.2, "shear": 36.9, "density": 0.187, "bend": 5.2e-6},
}

# A grain has no direction in a face if under this share of it lies in the face's plane.
_MIN_SHARE_IN_PLANE = 1e-6
# The same floor, on the squared sine of the angle between a face's edges, catches the faces that are flat.
_MIN_SQUARED_SINE = 1e-6


@dataclass(frozen=True, eq=False)
class Fabric:
    """A woven material, for `cloth`. Each number may instead be one for each face.

    Attributes:
        warp, weft: The tension in N/m that a strain of 1 would take, along the grain and across it.
        shear: The shear modulus in N/m.
        density, bend: As for `cloth`, whose own arguments come first.
    """

    warp: ArrayLike
    weft: ArrayLike
    shear: ArrayLike
    density: ArrayLike | None = None
    bend: ArrayLike | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None and name in ("density", "bend"):
                continue
            count = host_view(value, name).size
            real_numbers(value, name, count, zero=name == "bend", infinite=name != "density")

    @classmethod
    def preset(cls, name: str) -> "Fabric":
        """Return a measured fabric, such as "cotton" or "denim". The manual has the table and its source."""
        return cls(**_PRESETS[one_of(name, "the fabric", _PRESETS)])


def _by_triangle(mesh: Mesh, by_face: np.ndarray) -> np.ndarray:
    """Return a row for each corner of each triangle, from one for each entry of the padded `mesh.faces`."""
    return by_face[mesh.faces >= 0][triangle_entries(polygons(mesh), mesh.points)]


def _triangle_uvs(mesh: Mesh, needed_by: str) -> np.ndarray:
    """Return the (m, 3, 2) UVs of the triangles' corners. An error says what they were `needed_by`."""
    if mesh.uvs is None:
        raise ValueError(f"{needed_by} needs UVs, and the mesh has none")
    unmapped = np.flatnonzero(np.isnan(mesh.uvs[:, 0, 0]))
    if len(unmapped):
        raise ValueError(f"{needed_by} needs UVs, and face {unmapped[0]} has none")
    return _by_triangle(mesh, mesh.uvs)


def pattern_of(mesh: Mesh, pattern: ArrayLike | None) -> np.ndarray | None:
    """Return the (m, 3, 2) corners of the triangles, from a user's points for each vertex or each corner."""
    if pattern is None:
        return None
    flat = host_view(pattern, "pattern").astype(float)
    by_vertex = mesh.num_nodes, 2
    by_corner = (*mesh.faces.shape, 2)
    if flat.shape not in (by_vertex, by_corner):
        raise ValueError(f"pattern must have shape {by_vertex} or {by_corner}, not {flat.shape}")
    corners = flat[mesh.triangles] if flat.shape == by_vertex else _by_triangle(mesh, flat)
    if not np.isfinite(corners).all():
        raise ValueError("pattern must be finite")
    return corners


def _checked_grain(grain: ArrayLike, num_faces: int) -> np.ndarray:
    """Return a user's direction, or directions, as a row of two or three numbers for each face."""
    given = host_view(grain, "grain").astype(float)
    if given.shape not in ((2,), (3,), (num_faces, 2), (num_faces, 3)):
        raise ValueError(
            f"grain must be one direction or {num_faces}, of 2 or 3 numbers, not of shape {given.shape}"
        )
    if not (np.isfinite(given).all() and given.any(axis=-1).all()):
        raise ValueError("grain must be finite, and not zero")
    return np.broadcast_to(given, (num_faces, given.shape[-1]))


def _edge_weights(
    edge1: np.ndarray, edge2: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of two edges whose sum is along a direction's projection onto their plane.

    The second result marks the triangles in which the direction has no such projection.
    """
    # These are the normal equations, solved by Cramer's rule with no division by their determinant.
    g11 = dots(edge1, edge1)
    g12 = dots(edge1, edge2)
    g22 = dots(edge2, edge2)
    on_edge1 = dots(edge1, directions)
    on_edge2 = dots(edge2, directions)
    weights = np.column_stack([g22 * on_edge1 - g12 * on_edge2, g11 * on_edge2 - g12 * on_edge1])
    determinant = np.maximum(g11 * g22 - g12 * g12, _MIN_SQUARED_SINE * g11 * g22)
    projected_lengths = lengths(weights[:, :1] * edge1 + weights[:, 1:] * edge2)
    has_no_direction = projected_lengths <= _MIN_SHARE_IN_PLANE * lengths(directions) * determinant
    return weights / np.maximum(lengths(weights), TINY_DIVISOR)[:, None], has_no_direction


def grain_of(
    mesh: Mesh, grain: ArrayLike | str | None, pattern: np.ndarray | None, face_of: np.ndarray
) -> np.ndarray:
    """Return the weights of each triangle's two edges whose sum is along the warp.

    `grain` is as for `cloth`, `pattern` is from `pattern_of`, and `face_of` is the face of each triangle.
    """
    if isinstance(grain, str):
        one_of(grain, "grain, unless it is a direction,", ["uv"])
        grain = (1, 0)
        pattern = _triangle_uvs(mesh, 'grain="uv"')
    elif grain is None and pattern is not None:
        grain = (1, 0)
    if grain is None:
        directions = default_grain(mesh.points, mesh.triangles, face_of)
    else:
        directions = _checked_grain(grain, len(mesh.faces))[face_of]

    if directions.shape[1] == 3:
        edge1, edge2 = spokes(mesh.points, mesh.triangles)
    else:
        flat = _triangle_uvs(mesh, "a grain of two numbers, with no pattern,") if pattern is None else pattern
        edge1 = flat[:, 1] - flat[:, 0]
        edge2 = flat[:, 2] - flat[:, 0]
    weights, has_no_direction = _edge_weights(edge1, edge2, directions)

    # A few faces may stand across the grain, as at a shoulder. Any direction serves those.
    if 2 * np.count_nonzero(has_no_direction) > len(has_no_direction):
        raise ValueError(
            f"the grain has no direction in face {face_of[has_no_direction][0]}, nor in most others; "
            "give one that lies along the cloth, such as grain=(1, 0, 0)"
        )
    return np.where(has_no_direction[:, None], [1.0, 0.0], weights)
