"""No edge or face passes through a thin analytic collider, though its vertices miss it."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh
from colorsweep.solver import VBD, XPBD, Box, Capsule, Implicit, Sphere, cloth

from ..samples import G, few_substeps, sheet, stepped
from .surfaces import solvers

may_pinch = pytest.mark.filterwarnings("ignore:the model is pinched")
RAILS = {
    "wire": lambda: Capsule((0, 0, -1), (0, 0, 1), 0.002),
    "slat": lambda: Box((0, 0, 0), (0.002, 0.002, 2)),
}


def heights_over_rail(mesh, positions):
    """Return the heights at which edges pass from one side of the plane x = 0 to the other."""
    start, end = positions[mesh.edges.T].astype(float)
    passes = start[:, 0] * end[:, 0] < 0
    start, end = start[passes], end[passes]
    shares = start[:, 0] / (start[:, 0] - end[:, 0])
    return start[:, 1] + shares * (end[:, 1] - start[:, 1])


@pytest.mark.slow_cases("VBD", "Implicit")
@solvers
@pytest.mark.parametrize("rail", RAILS)
def test_a_towel_hangs_on_a_thin_rail_and_weighs_on_it(solver, rail):
    mesh = sheet(8, 0.4, 0.3)
    sim = solver(cloth(mesh), colliders=[collider := RAILS[rail]()], damping=3)
    assert 0 < heights_over_rail(mesh, stepped(sim, 90)).max() < 0.03
    forces = []
    for _ in range(20):
        sim.step()
        forces.append(sim.contact_force(collider)[1])
    assert np.mean(forces) == pytest.approx(-G * sim.model.masses.sum(), rel=0.1)


@few_substeps
@may_pinch
@solvers
@pytest.mark.parametrize("rail", RAILS)
def test_a_thrown_towel_is_stopped_by_a_rail_at_any_speed(solver, rail):
    mesh = sheet(4, 0.4, 0.1)
    for substeps, speed in ((1, 10), (1, 300), (3, 50), (20, 30)):
        sim = solver(cloth(mesh), colliders=[RAILS[rail]()], substeps=substeps)
        sim.velocities = np.tile([0, -speed, 0], (16, 1))
        assert heights_over_rail(mesh, stepped(sim, 1)).max() > 0, (substeps, speed)


@few_substeps
@may_pinch
@solvers
def test_a_fast_bead_takes_a_large_triangle_along(solver):
    corners = Rotation.from_rotvec(np.outer([0, 1, 2], [0, 2 * np.pi / 3, 0])).apply([1, 0, 0])
    bead = Sphere((0, -0.05, 0), 0.003)
    sim = solver(cloth(Mesh(corners, faces=[[0, 1, 2]])), colliders=[bead], gravity=(0, 0, 0), substeps=2)
    sim.move_collider(bead, position=(0, 2, 0))
    assert stepped(sim, 1)[:, 1].mean() > 2


@pytest.mark.slow
@pytest.mark.cuda
@few_substeps
@may_pinch
@pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
def test_a_rail_stops_a_towel_on_cuda_too(cuda, solver):
    mesh = sheet(2, 0.4, 0.1)
    sim = solver(cloth(mesh), colliders=[RAILS["wire"]()], substeps=1, device="cuda")
    sim.velocities = np.tile([0, -30, 0], (4, 1))
    assert heights_over_rail(mesh, stepped(sim, 1)).max() > 0
