"""Quadratic tetrahedra, against beam theory and published benchmarks."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh, beam, load
from colorsweep.meshes.volumes import surface_of
from colorsweep.solver import VBD, XPBD, Implicit, Plane, Simulation, equilibrium, load_simulation, soft_body

from .solids import NO_GRAVITY, in_plane_strain, is_at, sag_over_theory, tube


def as_quadratic_mesh(mesh):
    model = soft_body(mesh, order=2)
    return Mesh(model.points, cells=model.parts[0].indices)


@pytest.mark.parametrize("poisson", [0.3, 0.49, 0.499])
def test_a_cantilever_two_cells_thick_agrees_with_beam_theory(poisson):
    assert sag_over_theory(2, poisson, order=2) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("axis", "published"), [(2, 5.424e-3), (1, 1.754e-3)])
def test_the_twisted_beam_of_macneal_and_harder(axis, published):
    mesh = beam(25, 5, 3, size=(12, 1.1, 0.32))
    x, y, z = (mesh.points - [0, 0.55, 0.16]).T
    cos, sin = np.cos(x * np.pi / 24), np.sin(x * np.pi / 24)
    mesh.points = np.column_stack([x, cos * y - sin * z, sin * y + cos * z])
    model = soft_body(mesh, young=2.9e7, poisson=0.22, pins=x == 0, order=2)
    tip = is_at(model, 0, 12)
    forces = np.outer(tip / tip.sum(), np.eye(3)[axis])
    moves = equilibrium(model, gravity=NO_GRAVITY, forces=forces).positions - model.points
    assert moves[tip, axis].mean() == pytest.approx(published, rel=0.05)


def test_csm1_of_turek_and_hron():
    mesh = beam(36, 3, 2, size=(0.35, 0.02, 0.01))
    model = soft_body(mesh, young=1.4e6, poisson=0.4, pins=mesh.points[:, 0] == 0, order=2)
    moves = equilibrium(in_plane_strain(model, 1e7), gravity=(0, -2, 0)).positions - model.points
    tip = is_at(model, 0, 0.35) & is_at(model, 1, 0.01)
    assert moves[tip, :2].mean(axis=0) == pytest.approx([-7.187e-3, -66.10e-3], rel=0.05)


@pytest.mark.parametrize(("order", "across", "around"), [(1, 6, 48), (2, 2, 24)])
def test_a_thick_rubber_tube_agrees_with_lame(order, across, around):
    inner, outer, young, poisson, pressure = 0.1, 0.2, 1e6, 0.499, 1e3
    mesh = tube(inner, outer, 0.04, across, around, along=2)
    triangles = surface_of(mesh)[0].triangles
    radii = np.hypot(*mesh.points[:, :2].T)
    model = soft_body(mesh, young=young, poisson=poisson, order=order)
    wall = triangles[np.isclose(radii[triangles], inner).all(axis=1)]
    forces = np.zeros(model.points.shape)
    corners = mesh.points[wall]
    pushes = -pressure / 6 * np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    loaded = corners if order == 1 else (corners + np.roll(corners, 1, axis=1)) / 2
    np.add.at(forces, KDTree(model.points).query(loaded)[1], pushes[:, None])
    rest = equilibrium(in_plane_strain(model, 1e8), gravity=NO_GRAVITY, forces=forces)

    A = pressure * inner**2 / (outer**2 - inner**2)
    exact = (1 + poisson) / young * A * ((1 - 2 * poisson) * radii + outer**2 / radii)
    swelling = np.hypot(*rest.positions[: mesh.num_nodes, :2].T) - radii
    assert swelling[np.isclose(radii, inner)].mean() == pytest.approx(exact.max(), rel=0.05)
    in_plane_means = (rest.stresses[:, 0, 0] + rest.stresses[:, 1, 1]) / 2
    assert np.sqrt(np.mean((in_plane_means - A) ** 2)) < 0.08 * pressure


def test_pressure_all_around_a_curved_body_leaves_only_that_stress():
    linear = beam(3, 3, 3)
    mesh = as_quadratic_mesh(linear)
    mesh.points = mesh.points + 0.01 * np.sin(4 * mesh.points[:, [1, 2, 0]])
    model = soft_body(mesh, young=1e9).with_pressure(-1e4, faces=surface_of(linear)[0].triangles)
    stresses = equilibrium(model, gravity=NO_GRAVITY, tolerance=1e-5).stresses
    assert np.abs(stresses + 1e4 * np.eye(3)).max() < 20


def test_added_nodes_follow_the_vertices_and_are_pinned_between_pins():
    mesh = beam(3, 2, 2)
    model = soft_body(mesh, order=2, pins=mesh.points[:, 0] == 0)
    assert np.array_equal(model.points[: mesh.num_nodes], mesh.points)
    assert len(model.points) == mesh.num_nodes + len(mesh.edges)
    assert sorted(model.pins) == np.flatnonzero(model.points[:, 0] == 0).tolist()


def test_a_file_of_quadratic_cells_is_simulated_as_they_are(tmp_path):
    gmsh = pytest.importorskip("gmsh")
    gmsh.initialize(interruptible=False)
    try:
        gmsh.option.setNumber("General.Terminal", 0)
        gmsh.model.occ.addSphere(0, 0, 0, 1)
        gmsh.model.occ.synchronize()
        gmsh.model.mesh.generate(3)
        gmsh.model.mesh.setOrder(2)
        for name in ("ball.msh", "ball.vtk"):
            gmsh.write(str(tmp_path / name))
    finally:
        gmsh.finalize()
    for name in ("ball.msh", "ball.vtk"):
        assert soft_body(load(tmp_path / name), density=1).masses.sum() == pytest.approx(
            4 / 3 * np.pi, rel=1e-3
        )


def test_an_inverted_cell_is_named():
    mesh = as_quadratic_mesh(beam(3, 2, 2))
    points = mesh.points.copy()
    start, end, _, _, middle = mesh.cells[7, :5]
    points[middle] = points[start] + 1.2 * (points[end] - points[start])
    first = np.flatnonzero((mesh.cells == middle).any(axis=1))[0]
    with pytest.raises(ValueError, match=f"cell {first}, near .* is inverted at rest"):
        soft_body(Mesh(points, cells=mesh.cells))


@pytest.mark.parametrize("solver", [XPBD, VBD])
def test_the_sweeping_solvers_refuse_by_name(solver):
    with pytest.raises(ValueError, match=f"{solver.method} does not take quadratic tets; use Implicit"):
        solver(soft_body(beam(2, 2, 2), order=2))


def test_a_block_lands_bears_its_weight_and_resumes(tmp_path):
    model = soft_body(beam(3, 3, 3, size=(0.1, 0.1, 0.1)), young=1e5, order=2)
    floor = Plane((0, -0.01, 0))
    sim = Simulation(model, colliders=[floor], damping=10)
    for _ in range(30):
        sim.step()
    assert sim.contact_force(floor)[1] == pytest.approx(-9.81, rel=0.02)
    assert sim.positions[:, 1].min() == pytest.approx(-0.01, abs=2e-4)
    sim.save(tmp_path / "run.npz")
    resumed = load_simulation(tmp_path / "run.npz")
    for each in (sim, resumed):
        each.step()
    assert np.array_equal(sim.positions, resumed.positions)


@pytest.mark.cuda
def test_cuda_agrees(cuda):
    mesh = beam(2, 2, 2)
    model = soft_body(mesh, poisson=0.49, pins=mesh.points[:, 0] == 0, order=2)
    sims = [Implicit(model, substeps=1, device=device) for device in ("cpu", "cuda")]
    for sim in sims:
        sim.step(0.005)
    assert np.allclose(sims[0].positions, to_host(sims[1].positions), atol=1e-7)
