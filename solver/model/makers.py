"""Makes cloth from a mesh and material constants."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import real_number, real_numbers, warn
from ...arrays.rows import node_indices
from ...meshes.foreign import MeshLike, as_mesh
from ...meshes.mesh import Mesh, element_rows, has_midpoints
from ...meshes.repeats import doubled_faces_warning
from ..elements.geometry import distances
from ..elements.kind import Elements
from ..elements.seam import Seams
from ..elements.spring import Springs
from ..elements.strain_limit import StrainLimits
from ..elements.triangle import Triangles
from ..elements.weave import Weave
from .fabric import Fabric, grain_of, pattern_of
from .masses import fill_in_masses, lumped, rest_points
from .model import Model
from .seams import sewn
from .stitches import new_stitches

_DEFAULT_DENSITY = 0.2
_DEFAULT_STRETCH = 1e3
_DEFAULT_BEND = 1e-4


# A strain limit is so firm that the cloth's whole weight, on one corner, exceeds it by only this share of it.
_LIMIT_OVERSHOOT = 0.02
_LIMIT_OVER_MATERIAL = 100  # It is also at least this many times as stiff as the cloth.
_GRAVITY = 9.81


def _cloth_points(mesh: Mesh) -> np.ndarray:
    """Return the points of a mesh, having checked that cloth can be made of it."""
    if has_midpoints(mesh):
        raise ValueError(
            "the mesh has faces or lines of second or higher order, and cloth takes only linear ones"
        )
    points = rest_points(mesh, "cloth")
    if len(mesh.cells):
        raise ValueError("cloth takes faces and lines; for volume cells, use soft_body")
    return points


class _ClothMaterial(NamedTuple):
    """The material of each face, in the units of `cloth`.

    Attributes:
        stretch: For a fabric, this is the stiffer of its warp and its weft.
        moduli: Rows of a fabric's warp, weft and shear, or None for plain cloth.
        given_stretch: `stretch` before it was repeated for each face, of which there may be none.
    """

    density: np.ndarray
    stretch: np.ndarray
    bend: np.ndarray
    moduli: np.ndarray | None
    given_stretch: ArrayLike


def _cloth_material(
    num_faces: int,
    fabric: Fabric | None,
    *,
    density: ArrayLike | None,
    stretch: ArrayLike | None,
    bend: ArrayLike | None,
) -> _ClothMaterial:
    """Return the material, checked. What is None comes from the fabric, or else is the default."""
    moduli = None
    if fabric is not None:
        if not isinstance(fabric, Fabric):
            raise TypeError(f"fabric must be a Fabric, such as Fabric.preset('cotton'), not {fabric!r}")
        if stretch is not None:
            raise ValueError("a fabric has its own stiffness, so stretch doesn't go with it")
        warp = real_numbers(fabric.warp, "warp", num_faces, infinite=True)
        weft = real_numbers(fabric.weft, "weft", num_faces, infinite=True)
        shear = real_numbers(fabric.shear, "shear", num_faces, infinite=True)
        moduli = np.column_stack([warp, weft, shear])
        stretch = np.maximum(warp, weft) if num_faces else None
        density = fabric.density if density is None else density
        bend = fabric.bend if bend is None else bend
    density = _DEFAULT_DENSITY if density is None else density
    stretch = _DEFAULT_STRETCH if stretch is None else stretch
    bend = _DEFAULT_BEND if bend is None else bend
    return _ClothMaterial(
        density=real_numbers(density, "density", num_faces),
        stretch=real_numbers(stretch, "stretch", num_faces, infinite=True),
        bend=real_numbers(bend, "bend", num_faces, zero=True, infinite=True),
        moduli=moduli,
        given_stretch=stretch,
    )


def _woven(sheet: Triangles, moduli: np.ndarray, grain: np.ndarray) -> Weave:
    """Return the sheet's triangles as woven cloth, with a row of `moduli` and one of `grain` for each."""
    return Weave(
        sheet.indices,
        bend_compliance=sheet.bend_compliance,
        compliance=1 / moduli,
        grain=grain,
        is_plate=sheet.is_plate,
        pattern=sheet.pattern,
        owners=sheet.owners,
    )


def _springs_or_seams(
    points: np.ndarray, lines: np.ndarray, stiffness: np.ndarray, sew: float | None
) -> Elements:
    """Return the lines that have two ends as springs, or else as stitches that close in `sew` seconds."""
    has_two_ends = lines[:, 0] != lines[:, 1]
    pairs = lines[has_two_ends]
    compliance = 1 / stiffness[has_two_ends]
    if sew is None:
        return Springs(pairs, compliance, distances(points, pairs))
    if len(pairs) == 0:
        raise ValueError("sew needs lines to make stitches of, and the mesh has none; see with_seams")
    zeros = np.zeros(len(pairs))
    duration = np.full(len(pairs), real_number(sew, "sew"))
    return new_stitches(
        pairs[:, [0, 1, 1]], along=zeros, compliance=compliance, duration=duration, angle=zeros
    )


def _strain_limits(
    sheet: Triangles, limits: np.ndarray, areas: np.ndarray, total_mass: float
) -> StrainLimits:
    """Return a limit for each of the sheet's triangles, firm enough for both its weight and its material."""
    for_weight = _GRAVITY * total_mass * np.sqrt(areas) / (_LIMIT_OVERSHOOT * limits)
    of_material = areas / sheet.with_rigid_compliance(np.inf).stretch_compliance
    firmness = np.maximum(for_weight, _LIMIT_OVER_MATERIAL * of_material)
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
    bending: str = "plate",
    fabric: Fabric | None = None,
    grain: ArrayLike | str | None = None,
    pattern: ArrayLike | None = None,
    strain_limit: ArrayLike | None = None,
    sew: float | None = None,
) -> Model:
    """Return cloth that is at rest in the shape of `mesh`. Each material is one number, or one an element.

    Args:
        mesh: Its faces are the fabric, and its lines are springs.
        density: Mass of the fabric in kg/m^2, shared equally among each triangle's corners. By default 0.2.
        stretch: Stiffness of the membrane in N/m, by default 1000. XPBD also takes `math.inf`.
        bend: Flexural rigidity in N m, by default 1e-4; 0 for none.
        pins: Indices, or a mask, of the vertices that only the caller moves.
        line_density: Mass in kg/m that lines give to vertices outside the fabric.
        line_stretch: Stiffness of the lines in N/m; by default the largest `stretch`.
        masses: Kilograms, for all vertices or for each, in place of the densities.
        bending: "plate" agrees with plate theory however the mesh is cut, and couples 6 or 12 vertices.
            "hinges" couple 4 and are quicker, but their stiffness depends on the cut, often by 30%.
        fabric: A woven material, in place of `stretch`.
        grain: The direction of its warp, for all faces or for each: three numbers in space, or two in the
            pattern or else the UVs. "uv" is the UVs' u. By default it is a pattern's first axis, or else runs
            up each panel, whatever its wrinkles. A panel that lies level has no default.
        pattern: The flat shape at rest, in meters: (n, 2), or a point for each corner as in `mesh.uvs`.
        strain_limit: The most that it may stretch in any direction, such as 0.05.
        sew: Makes the lines stitches, which close in this many seconds.

    >>> from colorsweep.meshes import grid
    >>> cloth(grid(3, 3), pins=[6, 8])
    <Model: 9 particles, 2 pins, 8 triangles>
    """
    if bending not in ("hinges", "plate"):
        raise ValueError(f"bending must be 'hinges' or 'plate', not {bending!r}")
    mesh = as_mesh(mesh, "cloth")
    points = _cloth_points(mesh)
    faces = element_rows(mesh)["faces"]
    warning = doubled_faces_warning(faces)
    if warning:
        warn(warning, UserWarning)
    if fabric is None and grain is not None:
        raise ValueError("grain goes with fabric")
    material = _cloth_material(faces.size, fabric, density=density, stretch=stretch, bend=bend)
    line_stiffness = np.max(material.given_stretch) if line_stretch is None else line_stretch
    line_stiffness = real_numbers(line_stiffness, "line_stretch", len(mesh.lines), infinite=True)
    line_density = real_numbers(line_density, "line_density", len(mesh.lines))

    face_of = np.repeat(np.arange(faces.size), faces.lengths() - 2)  # For each triangle.
    with np.errstate(divide="ignore"):
        bend_compliance = 1 / material.bend[face_of]
        stretch_compliance = 1 / material.stretch[face_of]
    sheet = Triangles(
        mesh.triangles,
        bend_compliance=bend_compliance,
        stretch_compliance=stretch_compliance,
        is_plate=bending == "plate",
        pattern=pattern_of(mesh, pattern),
        owners=face_of,
    )
    rest = sheet.rest_shapes(points)
    parts: list[Elements] = [sheet]
    if material.moduli is not None:
        weave = _woven(sheet, material.moduli[face_of], grain_of(mesh, grain, sheet.pattern, face_of))
        parts = [weave.taking(rest.has_shape), sheet.taking(~rest.has_shape)]  # A flat triangle has no grain.
    lines = _springs_or_seams(points, mesh.lines, line_stiffness, sew)
    if isinstance(lines, Seams):
        parts = sewn(points, parts, lines, may_yield=line_stretch is None)
    else:
        parts.append(lines)

    count = len(points)
    if masses is None:
        from_faces = lumped(sheet.indices, material.density[face_of] * rest.areas, count)
        from_lines = lumped(mesh.lines, line_density * distances(points, mesh.lines), count)
        masses = np.where(from_faces > 0, from_faces, from_lines)
        masses = fill_in_masses(masses, parts, "cloth needs faces with some area or lines with some length")
    masses = real_numbers(masses, "masses", count, zero=True)
    if strain_limit is not None:
        limits = real_numbers(strain_limit, "strain_limit", faces.size)[face_of]
        parts.append(_strain_limits(sheet, limits, rest.areas, masses.sum()).taking(rest.has_shape))
    return Model(points, masses, node_indices(pins, "pins", count), parts, num_elements=faces.size)
