"""Makes a solid from a volume mesh and material constants."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays.arguments import real_numbers, whole_number
from ...arrays.rows import node_indices
from ...meshes.foreign import MeshLike, as_mesh
from ...meshes.mesh import Mesh, has_midpoints
from ...meshes.volumes import surface_of, tetrahedra_of
from ...runtime.devices import host_view
from ..elements.geometry import distances, has_shape, signed_volumes
from ..elements.kind import Elements
from ..elements.neo_hookean import lam_without_locking
from ..elements.outer_faces import OuterFaces
from ..elements.quadratic import EDGES, QuadraticTets, is_inverted, mass_shares, point_volumes
from ..elements.spring import Springs
from ..elements.tetrahedron import Tets
from ..elements.vertex_volume import VertexVolumes
from .masses import fill_in_masses, lumped, rest_points
from .midpoints import QuadraticMesh, quadratic_mesh
from .model import Model

_NEEDS_VOLUME = "soft_body needs cells with some volume"


class _Material(NamedTuple):
    """The material of each cell, in the units of `soft_body`."""

    density: np.ndarray
    young: np.ndarray
    poisson: np.ndarray

    @property
    def mu(self) -> np.ndarray:
        return self.young / (2 + 2 * self.poisson)

    @property
    def lam(self) -> np.ndarray:
        return self.young * self.poisson / ((1 + self.poisson) * (1 - 2 * self.poisson))


def _checked_material(num_cells: int, density: ArrayLike, young: ArrayLike, poisson: ArrayLike) -> _Material:
    given_poisson = host_view(poisson, "poisson")
    if not ((given_poisson >= 0) & (given_poisson < 0.5)).all():
        raise ValueError("poisson must be from 0 up to but not including 0.5")
    return _Material(
        poisson=real_numbers(poisson, "poisson", num_cells, zero=True),
        young=real_numbers(young, "young", num_cells),
        density=real_numbers(density, "density", num_cells),
    )


def _ties_of_flat_cells(
    points: np.ndarray, tets: np.ndarray, volumes: np.ndarray, is_solid: np.ndarray, material: _Material
) -> Springs:
    """Return springs between the nodes of flat tetrahedra, for those nodes that are in no solid one.

    A flat cell has no rest shape to return to, so these keep its nodes with the body.
    """
    pairs = EDGES
    if tets.shape[1] > 4:
        pairs = np.vstack([EDGES, np.column_stack([EDGES.ravel(), np.repeat(np.arange(4, 10), 2)])])
    edges = tets[~is_solid][:, pairs].reshape(-1, 2)
    is_loose = np.bincount(tets[is_solid].ravel(), minlength=len(points)) == 0
    ties = edges[is_loose[edges].any(axis=1) & (edges[:, 0] != edges[:, 1])]
    # A tie is as stiff as a cube of the mean material and the mean volume.
    compliance = 1 / (material.young.mean() * np.cbrt(volumes.mean())) if is_solid.any() else 0
    return Springs(ties, np.full(len(ties), compliance), distances(points, ties))


def _outer_faces(mesh: Mesh) -> OuterFaces:
    faces = surface_of(mesh)[0].faces
    faces = np.pad(faces, [(0, 0), (0, 4 - faces.shape[1])], constant_values=-1)
    return OuterFaces(np.where(faces < 0, faces[:, [2]], faces))


def _linear_solid(mesh: Mesh, points: np.ndarray, material: _Material, pins: np.ndarray) -> Model:
    tets, cell_of, shares = tetrahedra_of(mesh)
    volumes = np.abs(signed_volumes(points, tets))
    is_solid = has_shape(points, tets, volumes)
    do_overlap = bool((shares < 1).any())

    mu = material.mu[cell_of]
    lam = material.lam[cell_of]
    own_lam = lam_without_locking(mu, lam)
    elements = Tets(tets, shares * mu, shares * own_lam, shares if do_overlap else None, owners=cell_of)
    parts: list[Elements] = [
        elements.taking(is_solid),
        _ties_of_flat_cells(points, tets, volumes, is_solid, material),
        VertexVolumes(tets, lam - own_lam, shares, owners=cell_of).taking(is_solid & (lam > own_lam)),
    ]
    if do_overlap:
        parts.append(_outer_faces(mesh))
    masses = lumped(tets, np.where(is_solid, material.density[cell_of] * shares * volumes, 0), len(points))
    return Model(points, fill_in_masses(masses, parts, _NEEDS_VOLUME), pins, parts, len(mesh.cells))


def _require_not_inverted(solid: QuadraticMesh, is_solid: np.ndarray) -> None:
    inverted = np.flatnonzero(is_solid & is_inverted(solid.points, solid.tets))
    if len(inverted):
        place = ", ".join(f"{x:.4g}" for x in solid.points[solid.tets[inverted[0], :4]].mean(axis=0))
        others = f", as are {len(inverted) - 1:,} more" if len(inverted) > 1 else ""
        raise ValueError(
            f"cell {solid.cells[inverted[0]]}, near ({place}), is inverted at rest{others}: its edges curve "
            "through each other; make the mesh finer there, or have the mesher optimize its curved elements"
        )


def _quadratic_solid(solid: QuadraticMesh, material: _Material) -> Model:
    points, tets, cell_of, pins = solid
    is_solid = has_shape(points, tets[:, :4], signed_volumes(points, tets[:, :4]))
    _require_not_inverted(solid, is_solid)
    volumes = np.abs(point_volumes(points, tets).sum(axis=1))
    parts = [
        QuadraticTets(tets, material.mu[cell_of], material.lam[cell_of], owners=cell_of).taking(is_solid),
        _ties_of_flat_cells(points, tets, volumes, is_solid, material),
    ]
    of_nodes = np.outer(np.where(is_solid, material.density[cell_of] * volumes, 0), mass_shares())
    masses = np.bincount(tets.ravel(), of_nodes.ravel(), len(points)).astype(float)
    return Model(points, fill_in_masses(masses, parts, _NEEDS_VOLUME), pins, parts, len(material.young))


def soft_body(
    mesh: MeshLike,
    *,
    density: ArrayLike = 1000.0,
    young: ArrayLike = 1e6,
    poisson: ArrayLike = 0.3,
    pins: Any = None,
    order: int | None = None,
) -> Model:
    """Return a stable Neo-Hookean solid that is at rest in the shape of `mesh`.

    Each material is one number, or one a cell.

    Args:
        mesh: Tetrahedra, hexahedra, wedges and pyramids, or else quadratic tetrahedra. Faces and lines, which
            meshers add to mark the boundary, are not used.
        density: In kg/m^3.
        young: Young's modulus in Pa.
        poisson: Poisson's ratio, from 0 up to but not including 0.5.
        pins: Indices, or a mask, of the mesh's vertices that only the caller moves.
        order: 1 for linear elements, or 2 for quadratic ones, which bend far more truly and need `Implicit`.
            By default it is the mesh's own. The nodes that 2 adds follow the mesh's vertices in
            `model.points`, and one that lies between pins is pinned.

    >>> from colorsweep.meshes import beam
    >>> soft_body(beam(3, 2, 2))
    <Model: 12 particles, 0 pins, 10 tets>
    """
    mesh = as_mesh(mesh, "soft_body")
    points = rest_points(mesh, "soft_body")
    if len(mesh.faces) and not len(mesh.cells):
        raise ValueError(
            f"{_NEEDS_VOLUME}, and the mesh has only a surface; fill it with tetrahedra first, with a mesher "
            'such as Gmsh, TetGen or fTetWild, as "From a surface to a solid" shows in docs/solids.md'
        )
    if not len(mesh.cells) and len(points):
        raise ValueError(f"{_NEEDS_VOLUME}, and the mesh has none")
    own_order = 2 if has_midpoints(mesh, ["cells"]) else 1
    order = own_order if order is None else whole_number(order, "order", 1, 2)
    if order < own_order:
        raise ValueError("order is 1, but the mesh has cells of a higher order; leave it out")
    material = _checked_material(len(mesh.cells), density, young, poisson)
    pins = node_indices(pins, "pins", len(points))
    if order == 1 or not len(points):
        return _linear_solid(mesh, points, material, pins)
    return _quadratic_solid(quadratic_mesh(mesh, points, pins), material)
