"""Linear solids: rubber that does not lock, and cells that keep their symmetry."""

from pathlib import Path

import numpy as np
import pytest

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh, beam
from colorsweep.meshes.volumes import surface_of
from colorsweep.solver import VBD, XPBD, Implicit, Plane, equilibrium, load_simulation, soft_body

from .solids import NO_GRAVITY, bricks, hollow, sag_over_theory


def rubber_bar(poisson=0.49, young=3e5):
    mesh = beam(9, 4, 4, size=(0.2, 0.075, 0.075))
    return soft_body(mesh, young=young, poisson=poisson, pins=mesh.points[:, 0] == 0)


@pytest.mark.parametrize("poisson", [0.4, 0.49, 0.499])
def test_rubber_is_at_most_a_tenth_stiffer_against_theory(poisson):
    assert 0.9 < sag_over_theory(4, poisson) / sag_over_theory(4, 0.3) < 1.05


@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_every_solver_settles_on_the_unlocked_shape(solver):
    model = rubber_bar()
    rest = equilibrium(model)
    sim = solver(model, damping=60)
    for _ in range(40):
        sim.step()
    sag = np.abs(rest.positions - model.points).max()
    assert np.abs(sim.positions - rest.positions).max() < 0.03 * sag
    assert sim.reactions.sum(axis=0) == pytest.approx([0, 9.81 * model.masses.sum(), 0], abs=0.2)
    assert np.abs(sim.reactions - rest.reactions).max() < 0.05 * np.abs(rest.reactions).max()


@pytest.mark.parametrize("order", [1, 2])
def test_a_hanging_column_shows_no_checkerboard(order):
    mesh = beam(5, 17, 5, size=(0.1, 0.4, 0.1))
    inside = ((mesh.points > 0) & (mesh.points < [0.1, 0.4, 0.1])).all(axis=1)
    mesh.points = mesh.points + inside[:, None] * np.random.default_rng(0).uniform(-0.005, 0.005, (425, 3))
    model = soft_body(mesh, young=1e8, poisson=0.499, pins=mesh.points[:, 1] == 0.4, order=order)
    heights = mesh.points[mesh.cells, 1].mean(axis=1)
    mean_stresses = np.trace(equilibrium(model).stresses, axis1=1, axis2=2) / 3
    exact = 9810 * heights / 3
    misses = (mean_stresses - exact)[heights < 0.28]
    assert np.sqrt(np.mean(misses**2)) < 0.06 * exact.max()


@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_the_bulk_modulus_is_all_there(solver):
    mesh = beam(3, 3, 3, size=(0.1, 0.1, 0.1))
    model = soft_body(mesh, young=1e5, poisson=0.49)
    sim = solver(model, gravity=NO_GRAVITY)
    sim.positions = 0.9995 * model.points
    bulk = 1e5 / (3 * (1 - 2 * 0.49))
    assert np.allclose(sim.stresses, -bulk * 0.0015 * np.eye(3), atol=0.01 * bulk * 0.0015)
    assert sim.energies["elastic"] == pytest.approx(bulk * 0.0015**2 / 2 * 1e-3, rel=0.01)


def test_two_rubbers_each_keep_their_own_pressure():
    mesh = beam(5, 3, 3, size=(0.2, 0.1, 0.1))
    young = np.where(mesh.points[mesh.cells, 0].mean(axis=1) < 0.1, 1e5, 1e7)
    sim = Implicit(soft_body(mesh, young=young, poisson=0.45))
    sim.positions = 0.9999 * mesh.points
    assert sim.stresses[:, 0, 0] == pytest.approx(-young / 0.1 * 1e-4, rel=0.01)


@pytest.mark.parametrize("solver", [XPBD, VBD])
@pytest.mark.parametrize("substeps", ["auto", 3])
@pytest.mark.filterwarnings("ignore:.*too soft")
def test_dropped_rubber_gains_no_energy(solver, substeps):
    model = soft_body(beam(5, 5, 5, size=(0.2, 0.2, 0.2)), young=3e4, poisson=0.499)
    sim = solver(model, substeps=substeps, colliders=[Plane((0, -0.2, 0))])
    fall = 9.81 * 0.2 * model.masses.sum()
    for _ in range(60):
        sim.step()
        assert sim.energies["kinetic"] + sim.energies["gravity"] < 0.02 * fall


@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_rubber_with_a_tendon_resumes_bit_for_bit(solver, tmp_path):
    model = rubber_bar().with_tendon([[0, 0.06, 0.03], [0.1, 0.06, 0.03], [0.2, 0.06, 0.03]], stiffness=500)
    sim = solver(model)
    sim.tendon_lengths = 0.18
    sim.step()
    sim.save(tmp_path / "run.npz")
    resumed = load_simulation(tmp_path / "run.npz")
    for each in (sim, resumed):
        each.step()
    assert np.array_equal(sim.positions, resumed.positions)
    assert resumed.tendon_tensions == sim.tendon_tensions > 0


@pytest.mark.cuda
@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
@pytest.mark.filterwarnings("ignore:.*too soft")
def test_cuda_agrees_on_rubber_with_a_tendon(cuda, solver):
    mesh = beam(3, 2, 2, size=(0.2, 0.1, 0.1))
    model = soft_body(mesh, young=1e4, poisson=0.49, pins=mesh.points[:, 0] == 0)
    model = model.with_tendon([[0, 0.08, 0.05], [0.2, 0.08, 0.05]], stiffness=100)
    sims = [solver(model, substeps=2, dtype=np.float64, device=device) for device in ("cpu", "cuda")]
    for sim in sims:
        sim.tendon_lengths = 0.15
        sim.step(0.002)
    on_host, on_gpu = (to_host(sim.positions) - model.points for sim in sims)
    assert np.abs(on_host - on_gpu).max() < 1e-3 * np.abs(on_host).max()


def cut(mesh, shape):
    """Hexahedra as they are, as pyramids about their centers, or as four wedges about an axis along x."""
    hexahedra = mesh.cells
    count = len(hexahedra)
    if shape == "pyramids":
        bases = hexahedra[
            :, [[0, 1, 2, 3], [4, 7, 6, 5], [0, 4, 5, 1], [1, 5, 6, 2], [2, 6, 7, 3], [3, 7, 4, 0]]
        ]
        apexes = np.repeat(mesh.num_nodes + np.arange(count), 6)
        points = np.vstack([mesh.points, mesh.points[hexahedra].mean(axis=1)])
        return Mesh(points, cells=np.column_stack([bases.reshape(-1, 4), apexes]))
    if shape == "wedges":
        rings = hexahedra[:, [[0, 3, 7, 4], [1, 2, 6, 5]]]
        centers, hubs = np.unique(mesh.points[rings].mean(axis=2).reshape(-1, 3), axis=0, return_inverse=True)
        hubs = np.broadcast_to(mesh.num_nodes + hubs.reshape(count, 2, 1), rings.shape)
        ends = np.stack([hubs, rings, np.roll(rings, -1, axis=2)], axis=3)
        return Mesh(np.vstack([mesh.points, centers]), cells=ends.transpose(0, 2, 1, 3).reshape(-1, 6))
    return mesh


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("shape", ["hexahedra", "wedges", "pyramids"])
def test_a_square_beam_sags_straight_down(shape, order):
    mesh = cut(bricks((6, 2, 3), (1, 0.1, 0.1)), shape)
    model = soft_body(mesh, young=1e8, poisson=0.45, pins=mesh.points[:, 0] == 0, order=order)
    tip = (equilibrium(model, tolerance=1e-5).positions - model.points)[model.points[:, 0] == 1].mean(axis=0)
    assert abs(tip[2]) < 1e-4 * -tip[1]
    assert model.masses.sum() == pytest.approx(10)
    assert model.masses @ model.points / 10 == pytest.approx([0.5, 0.05, 0.05])


@pytest.mark.parametrize("order", [1, 2])
def test_a_hollow_cube_of_hexahedra_swells_alike_on_all_sides(order):
    mesh = hollow((5, 5, 5), (1, 1, 1))
    model = soft_body(mesh, order=order).with_pressure(1e4)
    moves = (equilibrium(model, gravity=NO_GRAVITY, tolerance=1e-5).positions - model.points)[
        : mesh.num_nodes
    ]
    is_corner = np.isin(mesh.points, [0, 1]).all(axis=1)
    outward = moves[is_corner] * np.sign(mesh.points[is_corner] - 0.5)
    assert outward.min() > 0
    assert outward == pytest.approx(np.full((8, 3), outward.mean()), rel=2e-3)


def test_a_tendon_on_the_middle_plane_of_hexahedra_bends_them_in_that_plane():
    mesh = bricks((6, 2, 2), (0.5, 0.1, 0.1))
    path = [[x, 0.08, 0.05] for x in (0, 0.13, 0.37, 0.47)]
    model = soft_body(mesh, pins=mesh.points[:, 0] == 0).with_tendon(path, stiffness=1e4, length=0.45)
    tip = (equilibrium(model, gravity=NO_GRAVITY).positions - mesh.points)[mesh.points[:, 0] == 0.5].mean(
        axis=0
    )
    assert abs(tip[2]) < 1e-3 * tip[1]


def test_a_surface_is_told_how_to_get_tetrahedra():
    with pytest.raises(ValueError, match=r"only a surface.*Gmsh"):
        soft_body(Mesh(np.eye(4, 3), faces=[[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]]))


def test_the_manuals_recipe_fills_a_surface(tmp_path, monkeypatch):
    pytest.importorskip("gmsh")
    monkeypatch.chdir(tmp_path)
    box = surface_of(beam(4, 3, 3, size=(0.3, 0.2, 0.1)))[0]
    facets = "".join(
        "facet normal 0 0 0\nouter loop\n"
        + "".join(f"vertex {x} {y} {z}\n" for x, y, z in corners)
        + "endloop\nendfacet\n"
        for corners in box.points[box.triangles]
    )
    Path("part.stl").write_text(f"solid part\n{facets}endsolid part\n")
    page = (Path(__file__).parents[2] / "docs" / "solids.md").read_text(encoding="utf-8")
    found = {}
    exec(page.split("```py\n")[1].split("```")[0], found)
    assert found["part"].masses.sum() == pytest.approx(6)
