"""Woven materials, and how they lie on a mesh: along a grain, and cut from a pattern."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import one_of, real_numbers
from ...meshes.mesh import Mesh, polygons
from ...meshes.triangulation import triangle_places
from ...runtime.devices import host_view
from ..elements.geometry import dots, lengths, spokes

# From the data of Wang, Ramamoorthi and O'Brien 2011, at small strain. docs/fabrics.md has the conversion.
_PRESETS = {
    "cotton": (4070, 4030, 105, 0.220, 3.0e-5),
    "denim": (2030, 410, 53.4, 0.324, 2.0e-5),
    "polyester": (4050, 4000, 19.2, 0.128, 1.0e-5),
    "interlock": (69.0, 33.2, 36.9, 0.187, 5.2e-6),
}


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
            if value is not None or name in ("warp", "weft", "shear"):
                count = host_view(value, name).size
                real_numbers(value, name, count, zero=name == "bend", infinite=name != "density")

    @classmethod
    def preset(cls, name: str) -> "Fabric":
        """A measured fabric, such as "cotton" or "denim". The manual has the table and its source."""
        return cls(*_PRESETS[one_of(name, "the fabric", _PRESETS)])


def _by_triangle(mesh: Mesh, corners: np.ndarray) -> np.ndarray:
    """From a row for each corner of each face, padded as `mesh.faces` is."""
    return corners[mesh.faces >= 0][triangle_places(polygons(mesh), mesh.points)]


def _uvs(mesh: Mesh, name: str) -> np.ndarray:
    if mesh.uvs is None:
        raise ValueError(f"{name} needs UVs, and the mesh has none")
    if len(bare := np.flatnonzero(np.isnan(mesh.uvs[:, 0, 0]))):
        raise ValueError(f"{name} needs UVs, and face {bare[0]} has none")
    return _by_triangle(mesh, mesh.uvs)


def pattern_of(mesh: Mesh, pattern: Any) -> np.ndarray | None:
    """The (m, 3, 2) corners of the triangles."""
    if pattern is None:
        return None
    flat, shapes = host_view(pattern, "pattern").astype(float), [(mesh.num_nodes, 2), (*mesh.faces.shape, 2)]
    if flat.shape not in shapes:
        raise ValueError(f"pattern must have shape {shapes[0]} or {shapes[1]}, not {flat.shape}")
    if not np.isfinite(corners := flat[mesh.triangles] if flat.ndim == 2 else _by_triangle(mesh, flat)).all():
        raise ValueError("pattern must be finite")
    return corners


def grain_of(mesh: Mesh, grain: Any, pattern: np.ndarray | None, face_of: np.ndarray) -> np.ndarray:
    """For each triangle, the weights of its two edges whose sum is along the warp."""
    if isinstance(grain, str):
        one_of(grain, "grain, unless it is a direction,", ["uv"])
        grain, pattern = (1, 0), _uvs(mesh, 'grain="uv"')
    elif grain is None:
        grain = (0, 1, 0) if pattern is None else (1, 0)
    given, faces = host_view(grain, "grain").astype(float), len(mesh.faces)
    if given.shape not in ((2,), (3,), (faces, 2), (faces, 3)):
        raise ValueError(
            f"grain must be one direction or {faces}, of 2 or 3 numbers, not of shape {given.shape}"
        )
    if not (np.isfinite(given).all() and given.any(axis=-1).all()):
        raise ValueError("grain must be finite, and not zero")
    directions = np.broadcast_to(given, (faces, given.shape[-1]))[face_of]
    if given.shape[-1] == 3:
        first, second = spokes(mesh.points, mesh.triangles)
    else:
        flat = _uvs(mesh, "a grain of two numbers, with no pattern,") if pattern is None else pattern
        first, second = flat[:, 1] - flat[:, 0], flat[:, 2] - flat[:, 0]
    a, b, c = dots(first, first), dots(first, second), dots(second, second)
    on_first, on_second = dots(first, directions), dots(second, directions)
    weights = np.column_stack([c * on_first - b * on_second, a * on_second - b * on_first])
    along = lengths(weights[:, :1] * first + weights[:, 1:] * second)
    # A few faces may stand across the grain, as at a shoulder. Any direction serves those.
    is_lost = along <= 1e-6 * lengths(directions) * np.maximum(a * c - b * b, 1e-6 * a * c)
    if 2 * np.count_nonzero(is_lost) > len(is_lost):
        raise ValueError(
            f"the grain has no direction in face {face_of[is_lost][0]}, nor in most others; give one "
            "that lies along the cloth, such as grain=(1, 0, 0)"
        )
    return np.where(is_lost[:, None], [1.0, 0.0], weights / np.maximum(lengths(weights), 1e-300)[:, None])
