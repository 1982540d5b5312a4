"""What must hold however far a solver is from converged. XPBD and VBD get only ten substeps here."""

import functools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from colorsweep import solver as solvers
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import Implicit, Plane, cloth, combine, soft_body
from colorsweep.solver.elements.geometry import signed_volumes

from ..samples import G, few_substeps, stepped

pytestmark = few_substeps
XPBD = functools.partial(solvers.XPBD, substeps=10)
VBD = functools.partial(solvers.VBD, substeps=10)
XPBD.__name__, VBD.__name__ = "XPBD", "VBD"  # For the cases' ids.
every_solver = pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])


def cube(count, side, height):
    mesh = beam(count, count, count, size=(side,) * 3)
    mesh.points += [0, height, 0]
    return mesh


def top_speed(sim, seconds):
    stepped(sim, 60 * seconds)
    return np.linalg.norm(sim.velocities, axis=1).max()


def energy_gain(sim, frames=120):
    """The most by which kinetic energy exceeds the work of gravity, as a share of that work's peak."""
    masses, kinetic, work = sim.model.masses, [], []
    for _ in range(frames):
        work.append(G * masses @ (sim.model.points - stepped(sim, 1))[:, 1])
        kinetic.append(masses @ (sim.velocities**2).sum(axis=1) / 2)
    return np.subtract(kinetic, work).max() / max(work)


@pytest.mark.slow_cases("24")
@pytest.mark.parametrize(("side", "pins"), [(24, [0, 23]), (17, [144])])
def test_hanging_vbd_cloth_settles(side, pins):
    """A damping of 2/s slows a swing by e each second, so 8 s leave a few mm/s."""
    assert top_speed(VBD(cloth(grid(side, plane="xz"), pins=pins), damping=2), 8) < 0.03


@pytest.mark.slow_cases("VBD")
@pytest.mark.parametrize("solver", [VBD, Implicit])
def test_panels_that_are_sewn_face_to_face_settle(solver):
    panel = grid(16, size=0.5)
    behind = Mesh(panel.points - [0, 0, 0.02], faces=panel.faces)
    sides = np.flatnonzero(np.isin(panel.points[:, 0], [0, 0.5]))
    model = combine([cloth(panel, pins=panel.points[:, 1] == 0.5), cloth(behind)])
    sewn = model.with_springs(np.column_stack([sides, sides + 256]), stiffness=1e4, rest=0)
    assert top_speed(solver(sewn, damping=4), 4) < 0.02


@every_solver
@pytest.mark.parametrize(("young", "poisson"), [(1e7, 0.49), (1e9, 0.45)])
def test_dropped_rubber_gains_no_energy(solver, young, poisson):
    model = soft_body(cube(6, 0.2, 0.3), young=young, poisson=poisson)
    assert energy_gain(solver(model, colliders=[Plane()])) < 0.05


@every_solver
def test_a_stiff_sheet_gains_no_energy(solver):
    assert energy_gain(solver(cloth(grid(24, plane="xz"), bend=10, pins=[0, 23]))) < 0.05


@every_solver
@pytest.mark.parametrize(("poisson", "height"), [(0, 0), (0.1, 0.2)])
def test_foam_bears_its_weight(solver, poisson, height):
    """A 1 m cube is squeezed by about density * g / (2 * young) = 16%, and more as it lands."""
    mesh = cube(5, 1, height)
    last = stepped(solver(soft_body(mesh, young=3e4, poisson=poisson), colliders=[Plane()]), 120)
    assert 0.5 < signed_volumes(last.astype(float), mesh.cells).sum() < 1.1


@every_solver
@pytest.mark.parametrize("side", [0.02, 0.005])
def test_a_small_cube_keeps_its_size(solver, side):
    sim = solver(soft_body(cube(8, side, 0.1), young=1e7), colliders=[Plane()])
    assert side / 2 < np.ptp(stepped(sim, 60), axis=0).max() < 2 * side


@every_solver
def test_a_solid_sticks_on_a_slope_just_below_its_friction(solver):
    slope, block = np.radians(25), soft_body(cube(4, 0.1, 0))
    sim = solver(block, colliders=[Plane(friction=0.5)], gravity=(G * np.sin(slope), -G * np.cos(slope), 0))
    assert abs((stepped(sim, 120) - block.points)[:, 0].mean()) < 0.005


@every_solver
@pytest.mark.parametrize("speed", [0, 4])
def test_a_stiff_body_in_flight_falls_at_g(solver, speed):
    for model in (cloth(grid(32)), soft_body(cube(6, 0.05, 0), young=1e9)):
        sim = solver(model)
        sim.velocities = np.tile([0, speed, 0], (len(model.points), 1))
        stepped(sim, 90)
        assert speed - sim.velocities[:, 1].mean() == pytest.approx(1.5 * G, rel=0.005)


def test_copies_far_apart_sag_in_float32_as_one_does_in_float64():
    mesh = beam(9, 3, 3, size=(0.4, 0.1, 0.1))
    bar = soft_body(mesh, young=1e7, pins=mesh.points[:, 0] == 0)

    def sags(model, **options):
        moves = model.points - stepped(XPBD(model, substeps=200, damping=20, **options), 60)
        return moves[:, 1].reshape(-1, mesh.num_nodes).max(axis=1)

    row = bar.copies([[4 * k, 0, 0] for k in range(5)])
    assert sags(row) == pytest.approx(sags(bar, dtype=np.float64)[0], rel=0.05)


@pytest.mark.parametrize("solver", [XPBD, VBD])
@pytest.mark.parametrize("substeps", [10, 100])
def test_slow_motion_goes_on_in_float32(solver, substeps):
    pair = soft_body(beam(4, 3, 3)).copies([[-4, 0, 0], [4, 0, 0]])
    sim = solver(pair, substeps=substeps, gravity=(0, 0, 0))
    sim.velocities = np.tile([1e-3, 0, 0], (len(pair.points), 1))
    assert (stepped(sim, 60) - pair.points)[:, 0] == pytest.approx(1e-3, rel=0.05)


@pytest.mark.parametrize(("substeps", "drift"), [(10, 5e-3), (100, 1e-3)])
def test_nothing_but_rounding_pushes_a_block_along_a_frictionless_floor(substeps, drift):
    mesh = beam(4, 3, 3, size=(0.3, 0.2, 0.2))
    mesh.points = Rotation.from_rotvec([0, 0.5, 0]).apply(mesh.points)
    sim = XPBD(model := soft_body(mesh), substeps=substeps, colliders=[Plane(friction=0)])
    assert np.abs(model.masses @ (stepped(sim, 120) - mesh.points))[[0, 2]].max() < drift * model.masses.sum()
