"""Pressure and wind, against closed forms."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import VBD, XPBD, Implicit, cloth, combine, equilibrium, soft_body

from ..workload import woven_shell
from .test_fabrics import NO_GRAVITY, SOLVERS, settled


def hollow():
    """A block with a cavity of one cube."""
    block = beam(4, 4, 4)
    return Mesh(
        block.points, cells=block.cells[np.abs(block.points[block.cells] - 0.5).max(axis=(1, 2)) > 0.2]
    )


def growth(positions):
    positions = to_host(positions)
    return np.linalg.norm(positions - positions.mean(axis=0), axis=1).mean() - 1


pytestmark = pytest.mark.filterwarnings("ignore:(XPBD|VBD) leaves")
BALL = Mesh((_ball := trimesh.creation.icosphere(2)).vertices, faces=_ball.faces)
# The tension is pressure * radius / 2, and the membrane's modulus in both directions is stretch * sqrt(3).
PER_PASCAL = 1 / (2 * 1000 * 3**0.5)


@pytest.mark.parametrize("solver", [*SOLVERS, equilibrium])
def test_a_sphere_grows_by_its_pressure(solver):
    result = settled(solver, cloth(BALL, density=5).with_pressure(20), gravity=NO_GRAVITY)
    assert growth(result.positions) == pytest.approx(20 * PER_PASCAL, rel=0.05)
    assert np.trace(result.stresses, axis1=1, axis2=2).mean() / 2 == pytest.approx(10, rel=0.05)
    assert result.energies["pressure"] == pytest.approx(-2 * result.energies["elastic"], rel=0.05)


def test_a_balloon_grows_far_as_its_energy_says():
    """At a stretch s, the tension is mu * (2 s**2 - 2), for both of Lame's constants equal to mu."""
    stretch, mu = 1.5, 1000 * 3**0.5 / 4
    rest = equilibrium(cloth(BALL).with_pressure(4 * mu * (stretch**2 - 1) / stretch), gravity=NO_GRAVITY)
    assert rest.converged and growth(rest.positions) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("solver", SOLVERS)
def test_pressure_changes_between_steps_in_each_chamber(solver):
    inside_out = Mesh(BALL.points + np.array([3, 0, 0]), faces=BALL.faces[:, ::-1])
    model = combine([cloth(BALL, density=5), cloth(inside_out, density=5)]).with_pressure(0)
    sim = settled(solver, model, 1, gravity=NO_GRAVITY)
    sim.pressure = [10, 30]
    for _ in range(60):
        sim.step()
    found = [growth(half) / PER_PASCAL for half in np.split(sim.positions, 2)]
    assert found == pytest.approx([10, 30], rel=0.05) and sim.pressure.tolist() == [10, 30]
    assert model.parts[-1].setting.tolist() == [0, 0]


@pytest.mark.parametrize("solver", [XPBD, Implicit])
def test_a_balloon_falls_and_spins_freely(solver):
    model = cloth(BALL, density=5).with_pressure(200)
    sim = settled(solver, model, 60, gravity=NO_GRAVITY)
    sim.damping, sim.gravity, sim.velocities = 0, (0, -9.81, 0), np.cross([0, 1, 0], sim.positions)
    for _ in range(30):
        sim.step()
    assert np.average(sim.velocities, 0, model.masses) == pytest.approx([0, -9.81 / 2, 0], abs=0.03)
    arms = sim.positions[:, [0, 2]]
    assert np.linalg.norm(sim.velocities[:, [0, 2]]) / np.linalg.norm(arms) == pytest.approx(1, rel=0.05)


def test_a_cavity_is_found_and_the_solid_bears_its_pressure():
    """Summed over a free body, stress times volume is the pressure times the cavity's volume."""
    model = soft_body(block := hollow()).with_pressure(1000)
    assert repr(model).endswith("12 triangles under pressure>")
    rest = equilibrium(model, gravity=NO_GRAVITY)
    volumes = np.abs(np.linalg.det(np.diff(block.points[block.cells], axis=1))) / 6
    assert np.einsum("c,cij->ij", volumes, rest.stresses) == pytest.approx(1000 / 27 * np.eye(3), abs=0.4)


def test_a_pinned_chamber_puts_no_net_force_on_its_pins():
    model = cloth(BALL, pins=BALL.points[:, 1] > 0.6).with_pressure(50)
    assert equilibrium(model).reactions.sum(axis=0) == pytest.approx(
        [0, 9.81 * model.masses.sum(), 0], abs=0.1
    )


def test_a_bad_surface_is_named_by_an_edge():
    a, b, c = BALL.faces[0]
    edges = "|".join(f"vertex {min(pair)} to {max(pair)}" for pair in ((a, b), (b, c), (c, a)))
    with pytest.raises(ValueError, match=rf"is open at the edge from ({edges}), near \(.*and 2 more"):
        cloth(Mesh(BALL.points, faces=BALL.faces[1:])).with_pressure(1)
    with pytest.raises(ValueError, match=f"not wound consistently.*({edges}), near"):
        cloth(BALL).with_pressure(1, faces=[[a, c, b], *BALL.faces[1:]])
    with pytest.raises(ValueError, match="there is none"):
        soft_body(beam(2, 2, 2)).with_pressure(1)
    with pytest.raises(ValueError, match="each of 1 chambers"):
        cloth(BALL).with_pressure([1, 2])
    with pytest.raises(ValueError, match="make it with with_pressure"):
        XPBD(cloth(BALL)).pressure = 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("density", [0.2, 0.002])
def test_a_flat_plate_falls_at_its_terminal_speed(solver, density):
    plate = cloth(grid(4, plane="xz"), density=density, stretch=50 * density)
    sim = solver(plate.with_wind(drag=1.17))
    for _ in range(90):
        sim.step()
    speed = (2 * density * 9.81 / (1.2 * 1.17)) ** 0.5
    assert sim.velocities[:, 1] == pytest.approx(-speed, rel=0.05)
    sim.wind = 0, 20, 0
    for _ in range(60):
        sim.step()
    assert sim.velocities[:, 1] == pytest.approx(20 - speed, rel=0.01)


@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_a_held_plate_has_the_drag_and_lift_of_its_angle(solver):
    sheet, angle = grid(3, plane="xz"), 0.4
    tilted = Mesh(Rotation.from_rotvec([0, 0, -angle]).apply(sheet.points), faces=sheet.faces)
    model = cloth(tilted, pins=range(9)).with_wind((10, 0, 0), drag=1.5, lift=0.7, air_density=1)
    wanted = 50 * np.sin(angle) * np.array([1.5 * np.sin(angle), 0.7 * np.cos(angle), 0])
    found = -settled(solver, model, 1, gravity=NO_GRAVITY).reactions.sum(axis=0)
    assert found == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(("solver", "speed"), [(XPBD, 1), (Implicit, 1), (equilibrium, 1), (equilibrium, 5)])
def test_a_hanging_sheet_leans_until_wind_and_weight_balance(solver, speed):
    """Across the sheet, weight * sin(lean) equals the dynamic pressure * coefficient * cos(lean).

    In a strong wind it flutters about that.
    """
    model = cloth(grid(4), stretch=200, pins=range(12, 16)).with_wind((0, 0, speed))
    _, y, z = settled(solver, model, 400).positions[:4].mean(axis=0)
    assert z / (1 - y) == pytest.approx(0.6 * 1.2 * speed**2 / (0.2 * 9.81), rel=0.05)


def test_a_solid_meets_the_wind_once_and_not_in_its_cavity():
    model = soft_body(hollow(), pins=range(64)).with_wind((0, 0, 10))
    assert -settled(XPBD, model, 1, gravity=NO_GRAVITY).reactions.sum(axis=0) == pytest.approx(
        [0, 0, 72], abs=0.01
    )


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("solver", SOLVERS)
def test_loads_seams_and_late_pins_move_on_cuda_as_on_the_cpu(cuda, solver):
    def moved(device):
        sim = solver(woven_shell(), substeps=2, device=device)
        sim.step()
        sim.pins, sim.pressure, sim.wind = [0], 3, (1, 2, 3)
        sim.move_pins([[0.99, 0, 0]])
        sim.step()
        return to_host(sim.positions), to_host(sim.reactions)

    for found, wanted in zip(moved("cuda"), moved("cpu"), strict=True):
        assert found == pytest.approx(wanted, rel=1e-3, abs=1e-4)
