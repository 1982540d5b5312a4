"""What the solvers give when they are told nothing, against theory, statics and converged runs."""

import numpy as np
import pytest
from scipy.spatial import Delaunay

from colorsweep.meshes import Mesh, beam, grid, load
from colorsweep.solver import (
    VBD,
    XPBD,
    Fabric,
    Implicit,
    Plane,
    Simulation,
    cloth,
    combine,
    equilibrium,
    soft_body,
)
from colorsweep.solver.elements.geometry import signed_volumes

from ..samples import G, delaunay, stepped

sweeping = pytest.mark.parametrize("solver", [XPBD, VBD])
every_solver = pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])


def hanging(mesh, **material):
    heights = mesh.points[:, 1]
    return cloth(mesh, pins=heights > heights.max() - 0.03 * np.ptp(heights), **material)


def cantilever(**material):
    mesh = beam(13, 4, 4, size=(0.5, 0.125, 0.125))
    return soft_body(mesh, pins=mesh.points[:, 0] == 0, **material)


def rope(links, **material):
    points = np.outer(np.arange(links + 1), [0, -1 / links, 0])
    lines = np.column_stack([np.arange(links), np.arange(1, links + 1)])
    return cloth(Mesh(points, lines=lines), pins=[0], **material)


def error_at_rest(sim, frames=16):
    """The distance from the static shape over its displacement, once damping has stilled it."""
    sim.damping = 60
    stepped(sim, frames)
    rest = equilibrium(sim.model, gravity=sim.gravity, forces=sim.forces).positions
    return np.linalg.norm(sim.positions - rest) / np.linalg.norm(rest - sim.model.points)


AT_REST = {
    "sheet": lambda: hanging(grid(24)),
    "wide cells": lambda: hanging(grid(7, 28)),
    "tall cells": lambda: hanging(grid(28, 7)),
    "denim": lambda: hanging(grid(16), fabric=Fabric.preset("denim")),
    "cantilever": lambda: cantilever(young=1e8),
    "rubber": lambda: cantilever(young=1e8, poisson=0.48),
    "rope": lambda: rope(30, line_stretch=1e4),
    "weight on a light rope": lambda: rope(20, line_stretch=1e5, masses=np.r_[np.full(20, 1e-3), 0.5]),
}


@pytest.mark.slow_cases("denim", "rubber", "wide cells-VBD", "tall cells-VBD")
@sweeping
@pytest.mark.parametrize("name", AT_REST)
def test_a_body_comes_to_rest_within_3_percent_of_its_static_shape(solver, name):
    assert error_at_rest(solver(AT_REST[name]())) < 0.03


@pytest.mark.slow
@sweeping
def test_so_does_an_irregular_sheet(solver):
    mesh = delaunay(400)
    assert error_at_rest(solver(hanging(Mesh(mesh.points * [1, 1, 0], faces=mesh.faces)))) < 0.03


@pytest.mark.slow
@sweeping
def test_so_does_a_real_solid(solver, shared_data):
    mesh = load(shared_data / "volume" / "armadillo_4k.node")
    mesh.points = (mesh.points - mesh.points.min(axis=0)) * 0.1 / np.ptp(mesh.points, axis=0).max()
    model = soft_body(mesh, young=1e7, pins=mesh.points[:, 1] < 0.004)
    assert error_at_rest(solver(model), frames=10) < 0.03


def test_a_rigid_rope_stays_as_long_under_a_heavy_weight():
    model = rope(20, line_stretch=np.inf, masses=np.r_[np.full(20, 1e-3), 1])
    assert -stepped(XPBD(model, damping=5), 30)[-1, 1] == pytest.approx(1, abs=0.005)


def test_a_heavy_force_raises_the_count():
    sim = XPBD(rope(20, line_stretch=np.inf, masses=1e-3), damping=20)
    unloaded = sim.substeps
    sim.forces = np.outer(np.arange(21) == 20, [0, -30, 0])
    assert -stepped(sim, 20)[-1, 1] == pytest.approx(1, abs=0.005)
    assert sim.substeps > 3 * unloaded


def test_the_measured_error_raises_the_count_for_one_stiff_link_that_bears_everything():
    sheet = grid(16)
    hook = cloth(Mesh([[0, 1.001, 0]]), masses=1, pins=[0])
    model = combine([cloth(sheet), hook]).with_springs([[240, 256]], stiffness=2e4)
    sim = XPBD(model, damping=10)
    foreseen = sim.substeps
    stepped(sim, 150)
    assert sim.substeps > 1.5 * foreseen
    assert sim.error < 0.1


@sweeping
def test_cloth_rests_under_an_uneven_frame_rate(solver):
    sim = solver(hanging(grid(10, size=0.5)), damping=2)
    for dt in np.random.default_rng(0).uniform(1 / 144, 1 / 30, 120):
        sim.step(dt)
        assert sim.substeps * 1.07 > dt * 3000
    assert np.abs(sim.velocities).max() < 2e-3


def test_a_users_count_carries_forces_across_a_change_of_step():
    sim = XPBD(rope(10, line_stretch=100), substeps=120, damping=30, dtype=np.float64)
    rest = stepped(sim, 60)
    for dt in (1 / 144, 1 / 50, 1 / 200):
        assert np.abs(stepped(sim, 1, dt) - rest).max() < 1e-8


@pytest.mark.slow_cases("VBD", "Implicit")
@every_solver
def test_a_pendulum_keeps_its_height(solver):
    bob = cloth(Mesh([[0, 0, 0], [0.5, 0, 0]], lines=[[0, 1]]), masses=0.1, line_stretch=1e3, pins=[0])
    sim = solver(bob)
    heights = [stepped(sim, 1)[1, 1] for _ in range(300)]
    assert max(heights[200:]) == pytest.approx(0, abs=0.05)


@pytest.mark.slow
@every_solver
def test_an_undamped_bar_keeps_its_swing(solver):
    """Converged, the tip's range in the fifth second is 83% of that in the first."""
    mesh = beam(36, 3, 3, size=(0.35, 0.02, 0.02))
    model = soft_body(mesh, young=1.4e6, poisson=0.4, pins=mesh.points[:, 0] == 0)

    def kept(sim):
        tips = [stepped(sim, 1)[-1, 1] for _ in range(300)]
        return np.ptp(tips[240:]) / np.ptp(tips[:60])

    converged = kept(XPBD(model, gravity=(0, -2, 0), substeps=1500, dtype=np.float64))
    assert kept(solver(model, gravity=(0, -2, 0))) == pytest.approx(converged, abs=0.08)


@sweeping
def test_slivers_neither_raise_the_count_much_nor_break_their_body(solver):
    regular = beam(4, 4, 4, size=(0.2, 0.2, 0.2))
    points = regular.points + 1e-6 * np.random.default_rng(1).normal(size=regular.points.shape) + [0, 0.02, 0]
    cells = Delaunay(points).simplices
    sim = solver(soft_body(Mesh(points, cells=cells), young=2e5), colliders=[Plane()], damping=2)
    assert sim.substeps <= 4 * solver(soft_body(regular, young=2e5)).substeps
    volume = np.abs(signed_volumes(stepped(sim, 40).astype(float), cells)).sum()
    assert volume == pytest.approx(0.2**3, rel=0.02)


def test_a_thin_stiff_skin_is_no_sliver():
    mesh = beam(5, 3, 5)
    mesh.points[:, 1] = np.interp(mesh.points[:, 1], np.unique(mesh.points[:, 1]), [0, 0.2, 0.201])
    is_skin = mesh.points[mesh.cells, 1].mean(axis=1) > 0.2
    model = soft_body(mesh, young=np.where(is_skin, 1e9, 1e5))
    (part,) = model.parts
    assert part.with_soft_slivers(model.points) is part


STEEL = soft_body(beam(9, 3, 3, size=(0.02, 0.005, 0.005)), young=2e11, density=7800, pins=[0, 1, 2])


@sweeping
def test_too_much_work_is_refused_at_once_and_a_count_is_kept(solver):
    with pytest.raises(ValueError, match=r"at most 25,000; use Implicit"):
        solver(STEEL)
    assert solver(STEEL, substeps=7).substeps == 7


def test_twenty_thousand_substeps_are_admitted():
    """Each link has omega**2 = 2 k / m, and a substep may have (omega h)**2 = 2."""
    sim = XPBD(rope(50, line_stretch=1e-3 * (60 * 20_000) ** 2, masses=1e-3))
    assert sim.substeps == pytest.approx(20_000, rel=0.05)


@pytest.mark.parametrize(
    ("model", "options", "method"),
    [
        (hanging(grid(16)), {}, "XPBD"),
        (hanging(grid(16)), {"substeps": 2}, "Implicit"),
        (hanging(grid(16), stretch=np.inf), {"substeps": 2}, "XPBD"),
        (hanging(grid(16), stretch=1e8), {}, "Implicit"),
        (STEEL, {}, "Implicit"),
    ],
)
def test_the_front_door_picks_a_method(model, options, method):
    sim = Simulation(model, damping=3, colliders=iter([Plane((0, -9, 0))]), **options)
    assert (sim.method, type(sim).__name__, sim.damping, len(sim.colliders)) == (method, method, 3, 1)
    assert isinstance(sim, Simulation)


def test_the_front_door_gives_steel_its_stiffness():
    assert error_at_rest(Simulation(cantilever(young=2e11, density=7800))) < 0.03


def test_the_front_door_refuses_what_is_no_model():
    with pytest.raises(TypeError, match="takes a model"):
        Simulation(grid(3))


@pytest.mark.cuda
@pytest.mark.slow
@sweeping
def test_cuda_chooses_and_moves_as_the_cpu_does(cuda, solver):
    model = cloth(grid(4, size=0.2, plane="xz"), bend=1e-3, pins=[0])
    on_cpu, on_cuda = (solver(model, device=device) for device in ("cpu", "cuda"))
    for dt in (1 / 240, 1 / 200, 1 / 240):
        assert np.allclose(stepped(on_cuda, 1, dt), stepped(on_cpu, 1, dt), atol=1e-6, rtol=0)
        assert on_cuda.substeps == on_cpu.substeps


def test_free_fall_is_that_of_theory():
    sim = Simulation(cloth(grid(4)))
    assert (sim.model.points - stepped(sim, 30))[:, 1] == pytest.approx(G * 0.5**2 / 2, rel=1e-3)
