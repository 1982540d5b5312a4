"""Models from meshes and material constants."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import real_number, real_numbers, warn
from ...arrays.rows import node_indices
from ...meshes.foreign import MeshLike, as_mesh
from ...meshes.mesh import Mesh, checked_points, element_rows, has_midpoints
from ...meshes.repeats import doubled_faces
from ...meshes.volumes import tetrahedra_of
from ...runtime.devices import host_view
from ..elements.geometry import areas, has_shape, lengths, signed_volumes, spokes
from ..elements.kind import Elements
from ..elements.seam import Seams
from ..elements.sheet import laid_out
from ..elements.spring import Springs
from ..elements.strain_limit import StrainLimits
from ..elements.tetrahedron import Tets
from ..elements.triangle import Triangles
from ..elements.weave import Weave
from .fabric import Fabric, grain_of, pattern_of
from .model import Model

_MODULI = "warp", "weft", "shear"


def _rest_points(mesh: Mesh, maker: str) -> np.ndarray:
    if mesh.points is None:
        raise ValueError(f"{maker} needs positions, and this mesh is a graph with none")
    return checked_points(mesh.points)


def _lumped(elements: np.ndarray, masses: np.ndarray, count: int) -> np.ndarray:
    corners = elements.shape[1]
    return np.bincount(elements.reshape(-1), np.repeat(masses / corners, corners), count).astype(float)


def _none_massless(masses: np.ndarray, parts: list[Elements], needs: str) -> np.ndarray:
    """A vertex with only flat elements must follow the body, not hold it like a pin."""
    if not masses.any():
        if len(masses):
            raise ValueError(f"{needs}, and the mesh has none")
        return masses
    joined = np.bincount(np.concatenate([part.indices.ravel() for part in parts]), minlength=len(masses)) > 0
    typical = np.median(masses[masses > 0])
    return np.where(joined & (masses < 1e-9 * typical), typical, masses)


def _first_given(*values: Any) -> Any:
    return next(value for value in values if value is not None)


def _strain_limits(sheet: Triangles, limits: np.ndarray, sizes: np.ndarray, mass: float) -> StrainLimits:
    """So firm that the whole weight on one corner exceeds it by 2%, and 100 times as firm as the material."""
    material = sizes / np.where(sheet.stretch_compliance > 0, sheet.stretch_compliance, np.inf)
    firmness = np.maximum(9.81 * mass * np.sqrt(sizes) / (0.02 * limits), 100 * material)
    return StrainLimits(sheet.indices, limits, firmness, sheet.pattern, owners=sheet.owners)


def cloth(
    mesh: MeshLike,
    *,
    density: ArrayLike | None = None,
    stretch: ArrayLike | None = None,
    bend: ArrayLike | None = None,
    pins: Any = None,
    line_density: ArrayLike = 0.01,
    line_stretch: ArrayLike | None = None,
    masses: ArrayLike | None = None,
    bending: str = "hinges",
    fabric: Fabric | None = None,
    grain: ArrayLike | str | None = None,
    pattern: ArrayLike | None = None,
    strain_limit: ArrayLike | None = None,
    sew: float | None = None,
) -> Model:
    """Cloth that is at rest in the shape of `mesh`. Each material is one number, or one an element.

    Args:
        mesh: Its faces are the fabric, and its lines are springs.
        density: Mass of the fabric in kg/m^2, shared equally among each triangle's corners. By default 0.2.
        stretch: Stiffness of the fabric's edges in N/m, by default 1000. XPBD also takes `math.inf`.
        bend: Flexural rigidity in N m, by default 1e-4; 0 for none.
        pins: Indices, or a mask, of the vertices that only the caller moves.
        line_density: Mass in kg/m that lines give to vertices outside the fabric.
        line_stretch: Stiffness of the lines in N/m; by default the largest `stretch`.
        masses: Kilograms, for all vertices or for each, in place of the densities.
        bending: "hinges" are quick, but up to 30% too soft or too stiff, by how the mesh is cut. "plate" is
            within 10%, and couples six vertices in place of four.
        fabric: A woven material, in place of `stretch`.
        grain: The direction of its warp, for all faces or for each: three numbers in space, or two in the
            pattern or else the UVs. "uv" is the UVs' u. By default it is y, or a pattern's first axis.
        pattern: The flat shape at rest, in meters: (n, 2), or a point for each corner as in `mesh.uvs`.
        strain_limit: The most that it may stretch in any direction, such as 0.05.
        sew: Makes the lines stitches, which close in this many seconds.

    >>> from colorsweep.meshes import grid
    >>> cloth(grid(3, 3), pins=[6, 8])
    <Model: 9 particles, 2 pins, 8 triangles>
    """
    if bending not in ("hinges", "plate"):
        raise ValueError(f"bending must be 'hinges' or 'plate', not {bending!r}")
    if has_midpoints(mesh := as_mesh(mesh, "cloth")):
        raise ValueError(
            "the mesh has elements of second or higher order, and only linear ones can be simulated"
        )
    points, faces, count = _rest_points(mesh, "cloth"), element_rows(mesh)["faces"], mesh.num_nodes
    if len(mesh.cells):
        raise ValueError("cloth takes faces and lines; for volume cells, use soft_body")
    if doubt := doubled_faces(faces):
        warn(doubt, UserWarning)
    if fabric is None and grain is not None:
        raise ValueError("grain goes with fabric")
    if fabric is not None:
        if not isinstance(fabric, Fabric):
            raise TypeError(f"fabric must be a Fabric, such as Fabric.preset('cotton'), not {fabric!r}")
        if stretch is not None:
            raise ValueError("a fabric has its own stiffness, so stretch doesn't go with it")
        moduli = [real_numbers(vars(fabric)[name], name, faces.size, infinite=True) for name in _MODULI]
        stretch = np.maximum(*moduli[:2]) if faces.size else None
    face_of, triangles = np.repeat(np.arange(faces.size), faces.lengths() - 2), mesh.triangles
    density = real_numbers(_first_given(density, fabric and fabric.density, 0.2), "density", faces.size)
    stiffness = real_numbers(stretch := _first_given(stretch, 1e3), "stretch", faces.size, infinite=True)
    bend = _first_given(bend, fabric and fabric.bend, 1e-4)
    rigidity = real_numbers(bend, "bend", faces.size, zero=True, infinite=True)
    line_stretch = np.max(stretch) if line_stretch is None else line_stretch
    line_stretch = real_numbers(line_stretch, "line_stretch", len(mesh.lines), infinite=True)
    line_density = real_numbers(line_density, "line_density", len(mesh.lines))

    shared: Any = {"is_plate": bending == "plate", "pattern": pattern_of(mesh, pattern), "owners": face_of}
    with np.errstate(divide="ignore"):
        sheet = Triangles(triangles, 1 / rigidity[face_of], 1 / stiffness[face_of], **shared)
    sizes = areas(*(rest := laid_out(points, triangles, sheet.pattern)))
    shaped, parts = has_shape(*rest, sizes), list[Elements]([sheet])
    if fabric is not None:
        compliance, weights = (
            1 / np.column_stack(moduli)[face_of],
            grain_of(mesh, grain, sheet.pattern, face_of),
        )
        weave = Weave(triangles, sheet.bend_compliance, compliance, weights, **shared)
        parts = [weave.taking(shaped), sheet.taking(~shaped)]
    line_lengths, proper = lengths(*spokes(points, mesh.lines)), mesh.lines[:, 0] != mesh.lines[:, 1]
    lines, compliance = mesh.lines[proper], 1 / line_stretch[proper]
    if sew is None:
        parts.append(Springs(lines, compliance, line_lengths[proper]))
    elif len(lines):
        parts.append(Seams(lines, compliance, np.full(len(lines), real_number(sew, "sew"))))
    else:
        raise ValueError("sew needs lines to make stitches of, and the mesh has none; see with_seams")
    if masses is None:
        lumped = _lumped(triangles, density[face_of] * sizes, count)
        masses = np.where(lumped > 0, lumped, _lumped(mesh.lines, line_density * line_lengths, count))
        masses = _none_massless(masses, parts, "cloth needs faces with some area or lines with some length")
    masses = real_numbers(masses, "masses", count, zero=True)
    if strain_limit is not None:
        limits = real_numbers(strain_limit, "strain_limit", faces.size)[face_of]
        parts.append(_strain_limits(sheet, limits, sizes, masses.sum()).taking(shaped))
    return Model(points, masses, node_indices(pins, "pins", count), parts, faces.size)


def soft_body(
    mesh: MeshLike,
    *,
    density: ArrayLike = 1000.0,
    young: ArrayLike = 1e6,
    poisson: ArrayLike = 0.3,
    pins: Any = None,
) -> Model:
    """A stable Neo-Hookean solid, at rest in the shape of `mesh`. Each material is one number, or one a cell.

    Args:
        mesh: Linear cells. Those that aren't tetrahedra are cut into some. Faces and lines, which
            meshers add to mark the boundary, are not used.
        density: In kg/m^3.
        young: Young's modulus in Pa.
        poisson: Poisson's ratio, from 0 up to but not including 0.5.
        pins: As for `cloth`.

    >>> from colorsweep.meshes import beam
    >>> soft_body(beam(3, 2, 2))
    <Model: 12 particles, 0 pins, 10 tets>
    """
    mesh = as_mesh(mesh, "soft_body")
    points, cells = _rest_points(mesh, "soft_body"), len(mesh.cells)
    tets, cell_of = tetrahedra_of(mesh)
    if not ((host_view(poisson, "poisson") >= 0) & (host_view(poisson, "poisson") < 0.5)).all():
        raise ValueError("poisson must be from 0 up to but not including 0.5")
    poisson, young = real_numbers(poisson, "poisson", cells, zero=True), real_numbers(young, "young", cells)
    mu, lam = young / (2 + 2 * poisson), young * poisson / ((1 + poisson) * (1 - 2 * poisson))

    volumes = signed_volumes(points, tets)
    solid = has_shape(points, tets, volumes)
    # A flat cell has no rest shape to return to, so springs keep its corners with the body.
    ties = tets[~solid][:, [0, 1, 1, 2, 2, 0, 0, 3, 1, 3, 2, 3]].reshape(-1, 2)
    loose = np.bincount(tets[solid].ravel(), minlength=len(points)) == 0
    ties = ties[loose[ties].any(axis=1) & (ties[:, 0] != ties[:, 1])]
    tie_compliance = np.full(
        len(ties), 1 / (young.mean() * np.cbrt(np.abs(volumes).mean())) if solid.any() else 0
    )
    parts = [
        Tets(tets[solid], mu[cell_of[solid]], lam[cell_of[solid]], owners=cell_of[solid]),
        Springs(ties, tie_compliance, lengths(*spokes(points, ties))),
    ]
    masses = _lumped(
        tets, real_numbers(density, "density", cells)[cell_of] * np.abs(volumes) * solid, len(points)
    )
    masses = _none_massless(masses, parts, "soft_body needs cells with some volume")
    return Model(points, masses, node_indices(pins, "pins", len(points)), parts, cells)
