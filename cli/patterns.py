"""Whether a mesh's UVs are the flat pattern that it was cut from, and at what scale.

A texture atlas has UVs too, but it stretches each island to fill the image. As a rest shape, that would
shrink one panel and swell the next. So by default UVs count only if they are the mesh laid flat.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..meshes import Mesh
from ..meshes.mesh import corner_uvs, polygons
from ..meshes.triangulation import triangle_entries
from .parsing import AUTO, NONE, positive_number
from .terminal import note

# A pattern differs from its garment by no more than cloth stretches when it is worn. These are the most
# that a whole panel may differ in size, and that the triangles of most of the area may in any direction.
_MOST_PANEL_MISFIT = 0.03
_MOST_MISFIT = 0.05
_MOST_OF_THE_AREA = 0.95
# No triangle may be off by this factor, and nor may the size of a pattern that was asked for.
_ABSURD_FACTOR = 3.0
_COMMON_UNITS = (1.0, 0.01, 0.001, 0.0254)  # In meters.
_LEAST_AREA_SHARE = 1e-6  # Of the mean area. Rounding decides the shape of a smaller triangle.


class Pattern(NamedTuple):
    """The UVs as a flat pattern.

    Attributes:
        meters: The length of one unit of the UVs.
        misfit: The share by which the triangles of most of the area differ from the mesh's, at most.
        grain: The axis of the UVs that runs more nearly up the garment.
    """

    meters: float
    misfit: float
    grain: tuple[float, float]


def triangle_uvs(mesh: Mesh) -> np.ndarray:
    """Return the (m, 3, 2) UVs of the corners of `mesh.triangles`. The mesh must have UVs."""
    uvs = corner_uvs(mesh)
    assert uvs is not None
    return uvs[triangle_entries(polygons(mesh), mesh.points)]


def _panels_of(triangles: np.ndarray, num_vertices: int) -> np.ndarray:
    """Return the number of the connected piece that each triangle is in."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = triangles[:, :2].ravel(), triangles[:, 1:].ravel()
    graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(num_vertices, num_vertices))
    _, piece_of_vertex = connected_components(graph, directed=False)
    return np.unique(piece_of_vertex[triangles[:, 0]], return_inverse=True)[1]


class _Fit:
    """How each triangle of a mesh, in meters and with y up, compares with its UVs.

    Attributes:
        flaw: Why no scale could make the UVs a pattern, or None. The rest is set only if this is None.
        best_meters: The length of a unit of the UVs at which they fit best.
    """

    def __init__(self, mesh: Mesh) -> None:
        spokes = (mesh.points[mesh.triangles[:, 1:]] - mesh.points[mesh.triangles[:, :1]]).transpose(0, 2, 1)
        areas = np.linalg.norm(np.cross(spokes[:, :, 0], spokes[:, :, 1]), axis=1)
        has_shape = areas > _LEAST_AREA_SHARE * areas.mean()
        corners = triangle_uvs(mesh)
        self.flaw: str | None = None
        if np.isnan(corners).any():
            self.flaw = "some faces have none"
            return
        flat_spokes = (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)[has_shape]
        flat_areas = np.abs(np.linalg.det(flat_spokes))
        if not has_shape.any() or (flat_areas <= _LEAST_AREA_SHARE**2 * flat_areas.mean()).any():
            self.flaw = "some faces have no area in them"
            return

        self._areas = areas[has_shape]
        self._F = spokes[has_shape] @ np.linalg.inv(flat_spokes)  # Its columns are where u and v lead.
        self._log_stretches = np.log(np.linalg.svd(self._F, compute_uv=False))
        self._panels = _panels_of(mesh.triangles[has_shape], mesh.num_nodes)
        self.best_meters = float(np.exp(np.average(self._log_stretches.mean(axis=1), weights=self._areas)))

    def misfit(self, meters: float, share_of_area: float = _MOST_OF_THE_AREA) -> float:
        """Return the most that the triangles of this share of the area are stretched or shrunk."""
        misfits = np.abs(self._log_stretches - np.log(meters)).max(axis=1)
        order = np.argsort(misfits)
        covered = np.cumsum(self._areas[order])
        return float(np.expm1(misfits[order[np.searchsorted(covered, share_of_area * covered[-1])]]))

    def panel_misfit(self, meters: float) -> float:
        """Return the most that any panel as a whole is stretched or shrunk."""
        weighted = self._areas * (self._log_stretches.mean(axis=1) - np.log(meters))
        means = np.bincount(self._panels, weighted) / np.bincount(self._panels, self._areas)
        return float(np.expm1(np.abs(means).max()))

    def pattern(self, meters: float) -> Pattern:
        """Return the pattern whose unit is this long."""
        u_rise, v_rise = self._areas @ np.abs(self._F[:, 1])
        return Pattern(meters, self.misfit(meters), grain=(0.0, 1.0) if v_rise > u_rise else (1.0, 0.0))


def _likely_meters(fit: _Fit, file_meters: float) -> float:
    """Return the unit of the UVs: a common one if strain can explain the difference, or else the best fit."""
    scatter = min(fit.misfit(fit.best_meters), _MOST_PANEL_MISFIT)
    units = (unit for unit in (file_meters, *_COMMON_UNITS) if abs(fit.best_meters / unit - 1) <= scatter)
    return next(units, fit.best_meters)


def _distortion(fit: _Fit, meters: float) -> str | None:
    """Return how UVs with this unit distort the mesh, in words, or None if they are a true pattern."""
    if fit.panel_misfit(meters) > _MOST_PANEL_MISFIT:
        return f"they change the size of a panel by {fit.panel_misfit(meters):.0%}"
    if fit.misfit(meters) > _MOST_MISFIT:
        return f"they distort it by {fit.misfit(meters):.0%}"
    if 1 + fit.misfit(meters, share_of_area=1) > _ABSURD_FACTOR:
        return f"they distort some faces by {fit.misfit(meters, share_of_area=1):.0%}"
    return None


def _pattern_if_true(file: Path, mesh: Mesh, file_meters: float) -> Pattern | None:
    """Return the UVs as a pattern if they are one. If they are not, tell the user why."""
    if mesh.uvs is None:
        return None
    fit = _Fit(mesh)
    reason = fit.flaw
    if reason is None:
        meters = _likely_meters(fit, file_meters)
        reason = _distortion(fit, meters)
        if reason is None:
            return fit.pattern(meters)
        reason += "; --pattern uv takes them even so"
    note(f"{file} rests in its own shape, and not in that of its UVs, since {reason}")
    return None


def find_pattern(file: Path, mesh: Mesh, choice: str, file_meters: float) -> Pattern | None:
    """Return the pattern for a value of `--pattern`, or None if the mesh is its own rest shape.

    Args:
        mesh: The mesh in the solver's coordinates.
        file_meters: The length of one of its file's units.
    """
    if choice == NONE:
        return None
    if choice == AUTO:
        return _pattern_if_true(file, mesh, file_meters)
    if choice == "uv":
        meters = file_meters
    else:
        meters = positive_number(choice, "--pattern", "auto, uv, none, or the meters in a unit of the UVs")
    if mesh.uvs is None:
        raise ValueError(f"{file}: --pattern {choice} needs UVs, and the mesh has none")
    fit = _Fit(mesh)
    if fit.flaw:
        raise ValueError(f"{file}: its UVs can't be a pattern, since {fit.flaw}")
    size_ratio = meters / fit.best_meters
    if not 1 / _ABSURD_FACTOR < size_ratio < _ABSURD_FACTOR:
        raise ValueError(
            f"{file}: with --pattern {choice}, the pattern is {size_ratio:.3g} times the size of the mesh; "
            f"give the meters in a unit of the UVs, such as --pattern {fit.best_meters:.3g}"
        )
    return fit.pattern(meters)
