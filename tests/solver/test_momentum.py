"""A material's own forces change neither momentum, so friction, impulses and bounces come out right."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import VBD, XPBD, Plane, cloth, soft_body

from ..samples import G, crumpled, few_substeps, stepped

sweeping = pytest.mark.parametrize("solver", [XPBD, VBD])


def mean(sim, values):
    return np.average(to_host(values), axis=0, weights=sim.model.masses)


def momenta(model, positions, velocities, about=0):
    weighted = model.masses[:, None] * velocities
    return weighted.sum(axis=0), np.cross(positions - about, weighted).sum(axis=0)


def cube(side=0.1, height=0.0, **material):
    mesh = beam(4, 4, 4, size=(side,) * 3)
    mesh.points += [0, height, 0]
    return soft_body(mesh, **material)


@few_substeps
@pytest.mark.slow_cases("cuda")
def test_vbd_keeps_both_momenta_of_each_body_however_far_from_converged(device):
    one = cube(young=1e7)
    model = one.copies([[0, 0, 0], [1, 0, 0]])
    sim = VBD(model, substeps=2, iterations=2, gravity=(0, 0, 0), device=device, dtype=np.float64)
    sim.velocities = kick = np.random.default_rng(0).normal(0.05, 0.1, model.points.shape)
    before = zip(np.split(model.points, 2), np.split(kick, 2), strict=True)
    after = zip(np.split(stepped(sim, 3), 2), np.split(to_host(sim.velocities), 2), strict=True)
    for start, end in zip(before, after, strict=True):
        (linear, angular), (linear_before, angular_before) = momenta(one, *end), momenta(one, *start)
        assert linear == pytest.approx(linear_before, abs=1e-12)
        assert angular == pytest.approx(angular_before, abs=1e-4 * np.linalg.norm(angular_before))


@few_substeps
@pytest.mark.parametrize("is_late", [False, True])
def test_vbd_keeps_the_angular_momentum_about_a_single_pin(is_late):
    mesh = crumpled(5)
    sim = VBD(cloth(mesh, pins=[] if is_late else [7]), substeps=3, gravity=(0, 0, 0), dtype=np.float64)
    sim.pins = [7]
    pin = mesh.points[7]
    sim.velocities = kick = np.cross([0.3, 1, 0], mesh.points - pin)
    _, before = momenta(sim.model, mesh.points, kick, pin)
    _, after = momenta(sim.model, stepped(sim, 20), sim.velocities, pin)
    assert after == pytest.approx(before, abs=1e-4 * np.linalg.norm(before))


@few_substeps
@sweeping
@pytest.mark.parametrize("substeps", ["auto", 5])
def test_a_push_on_one_corner_gives_the_whole_impulse(solver, substeps):
    sim = solver(cube(), substeps=substeps, gravity=(0, 0, 0))
    sim.forces = np.outer(np.arange(64) == 0, [sim.model.masses.sum(), 0, 0])
    stepped(sim, 15)
    assert mean(sim, sim.velocities) == pytest.approx([0.25, 0, 0], abs=1e-3)


@sweeping
def test_a_towel_slides_down_a_slope_as_coulomb_says(solver):
    along, into = G * np.sin(np.radians(60)), G * np.cos(np.radians(60))
    model = cloth(grid(6, size=0.3, plane="xz"))
    sim = solver(model, gravity=(along, -into, 0), colliders=[Plane(friction=0.3)])
    slid = mean(sim, stepped(sim, 30) - model.points)[0]
    assert slid == pytest.approx((along - 0.3 * into) * 0.5**2 / 2, rel=0.02)


@sweeping
def test_a_floor_bears_a_blocks_weight_and_stops_it_where_coulomb_says(solver):
    floor = Plane(friction=0.25)
    sim = solver(cube(), colliders=[floor])
    start = mean(sim, stepped(sim, 15))
    assert -sim.contact_force(floor)[1] == pytest.approx(G * sim.model.masses.sum(), rel=0.02)
    sim.velocities = np.tile([1.0, 0, 0], (64, 1))
    assert (mean(sim, stepped(sim, 35)) - start)[0] == pytest.approx(1 / (2 * 0.25 * G), rel=0.03)


@pytest.mark.slow
@sweeping
def test_a_rubber_cube_bounces_most_of_the_converged_height(solver):
    def rebound(sim):
        return max([mean(sim, stepped(sim, 1))[1] - 0.05 for _ in range(40)][20:])

    options = {"colliders": [Plane(friction=0)]}
    converged = rebound(XPBD(cube(height=0.3), substeps=2000, dtype=np.float64, **options))
    assert 0.5 < rebound(solver(cube(height=0.3), **options)) / converged < 1.1


@pytest.mark.slow_cases("VBD")
@sweeping
def test_a_balloon_neither_drifts_nor_spins_itself_up(solver):
    points = np.random.default_rng(0).normal(size=(2000, 3))
    points = np.unique(np.round(2.2 * points / np.linalg.norm(points, axis=1, keepdims=True)), axis=0)
    points = 0.2 * points / np.linalg.norm(points, axis=1, keepdims=True)
    faces = ConvexHull(points).simplices
    faces = np.where(np.linalg.det(points[faces])[:, None] < 0, faces[:, ::-1], faces)
    model = cloth(Mesh(points, faces=faces)).with_pressure(200)
    sim = solver(model, gravity=(0, 0, 0))
    sim.velocities = kick = np.cross([0, 0.1, 0], points - np.average(points, axis=0, weights=model.masses))
    linear, angular = momenta(model, stepped(sim, 90), sim.velocities)
    _, before = momenta(model, points, kick)
    assert np.linalg.norm(linear) < 1e-3 * model.masses.sum()
    assert np.linalg.norm(angular - before) < 0.3 * np.linalg.norm(before)
