"""Mesh colliders: friction, motion, pinches and bad input."""

import math

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from colorsweep.meshes import Mesh, beam
from colorsweep.solver import (
    VBD,
    XPBD,
    ContactWarning,
    Implicit,
    MeshCollider,
    Plane,
    cloth,
    equilibrium,
    soft_body,
)

from ..samples import G, few_substeps, sheet, stepped
from .surfaces import faces_of, layers_on_a_table, moved, solvers

pytestmark = pytest.mark.filterwarnings("error:as placed")


@few_substeps
@solvers
@pytest.mark.parametrize("degrees", [20, 30])
def test_a_block_on_a_mesh_slope_sticks_or_slides_at_the_right_rate(solver, degrees):
    angle, friction = math.radians(degrees), 0.4
    block = moved(moved(beam(4, 3, 4, size=(0.3, 0.1, 0.3)), [-1, 0.002, 0.037]), 0, [0, 0, -angle])
    slope = MeshCollider(moved(sheet(20, 4, 0), 0, [0, 0, -angle]), friction=friction)
    sim = solver(soft_body(block), substeps=1 if solver is Implicit else 20, colliders=[slope])
    before, velocity = stepped(sim, 20), sim.velocities.mean(axis=0)
    distance, rate = (
        np.abs(stepped(sim, 30) - before).max(),
        G * (math.sin(angle) - friction * math.cos(angle)),
    )
    acceleration = 2 * (sim.velocities.mean(axis=0) - velocity)
    if rate < 0:
        assert distance < 2e-4
    else:
        assert np.linalg.norm(acceleration) == pytest.approx(rate, rel=0.02)
    assert np.allclose(sim.contact_force(slope), 9 * ([0, -G, 0] - acceleration), atol=1)


@solvers
def test_a_mesh_collider_carries_cloth_along(solver):
    mesh, table = sheet(3, 0.2, 0.002), MeshCollider(sheet(5, 2, 0), friction=1)
    sim = solver(cloth(mesh), colliders=[table])
    for frame in range(1, 31):
        shift = np.array([0.1, 0.05, 0.02]) * (frame / 30) ** 2
        sim.move_collider(table, points=table.mesh.points + shift)
        sim.step()
    assert np.allclose(sim.positions, mesh.points + shift, atol=1e-3)


@pytest.mark.slow_cases("VBD")
@solvers
def test_a_spike_holds_up_a_face_and_a_ridge_an_edge(solver):
    spike = Mesh(
        [[0, 0, 0], [0.1, -1, 0], [-0.1, -1, 0.1], [-0.1, -1, -0.1]], faces=[[0, 1, 2], [0, 2, 3], [0, 3, 1]]
    )
    face = Mesh(np.array([[2, 0.1, 0], [-1, 0.1, 1.7], [-1, 0.1, -1.7]]) / 4, faces=[[0, 1, 2]])
    assert np.allclose(
        stepped(solver(cloth(face), colliders=[MeshCollider(spike)]), 10)[:, 1], 0.002, atol=1e-3
    )
    ridge = Mesh([[0, 0, -1], [0, 0, 1], [0, -1, 0]], faces=[[0, 1, 2]])
    rope = Mesh([[-0.2, 0.02, 0], [0.2, 0.02, 0]], lines=[[0, 1]])
    assert np.allclose(
        stepped(solver(cloth(rope), colliders=[MeshCollider(ridge)]), 10)[:, 1], 0.002, atol=1e-3
    )


def test_equilibrium_rests_on_a_mesh():
    rest = equilibrium(cloth(sheet(4, 0.3, 0.05)), colliders=[MeshCollider(sheet(3, 2, 0))])
    assert rest.converged and np.allclose(rest.positions[:, 1], 0.002, atol=2e-4)


@solvers
def test_a_pinch_holds_the_collider_back_and_says_so(solver):
    mesh, press = sheet(3, 0.3, 0.002), MeshCollider(sheet(2, 1, 0.02))
    sim = solver(cloth(mesh), colliders=[MeshCollider(sheet(2, 1, 0)), press])
    sim.move_collider(press, (0, -0.05, 0))
    with pytest.warns(ContactWarning, match="pinched"):
        assert (stepped(sim, 1)[:, 1] > 0).all()
    assert len(sim.held)
    sim.move_collider(press, (0, 0.1, 0))
    assert np.allclose(stepped(sim, 25)[:, 1], 0.002, atol=3e-4)
    assert not len(sim.held)


@pytest.mark.parametrize("solver", [XPBD, VBD, pytest.param(Implicit, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:the model is pinched", "ignore::colorsweep.solver.ConvergenceWarning")
def test_a_thumb_that_dips_into_the_ribs_slides_on_and_ends_at_its_pose(solver):
    """Held to the ribs by the pinch, the thumb would end far behind, and the ribs would be left dented."""
    ribs = sheet(21, 0.4, 0)
    on_sphere = np.random.default_rng(0).normal(size=(60, 3))
    on_sphere /= np.linalg.norm(on_sphere, axis=1, keepdims=True)
    thumb = Mesh(0.02 * on_sphere + [-0.1, 0.026, 0], faces=ConvexHull(on_sphere).simplices)
    points = np.vstack([ribs.points, thumb.points])
    is_thumb = np.arange(len(points)) >= ribs.num_nodes
    body = MeshCollider(Mesh(points, faces=faces_of([ribs, thumb])))
    shirt = cloth(moved(sheet(20, 0.3, 0.002), 0, [0, 0.1, 0]), pins=[0, 19, 380, 399])
    sim = solver(shirt, colliders=[body], self_collision=0.002)
    for rise in (-0.006, -0.006, 0, 0, 0, 0.01):
        points = points + np.outer(is_thumb, [0.03, rise, 0])
        sim.move_collider(body, points=points)
        sim.step()
        if rise == 0:
            assert sim.crossings() > 0  # The thumb's pose dips into the ribs, where no cloth can follow.
    assert sim.crossings() == 0
    assert sim.positions[:, 1].min() > 0


def test_a_collider_may_cross_itself():
    parts = [sheet(3, 1, 0), moved(sheet(3, 1, 0), [0.1, -0.4, 0.05], [0, 0, 1.2])]
    body = MeshCollider(Mesh(np.vstack([part.points for part in parts]), faces=faces_of(parts)))
    sim = XPBD(cloth(moved(sheet(3, 0.2, 0.02), [-0.2, 0, 0])), colliders=[body])
    assert np.allclose(stepped(sim, 10)[:, 1], 0.002, atol=1e-4) and sim.crossings() == 0


def test_one_vertex_through_a_collider_does_not_let_the_rest_follow():
    mesh = sheet(11, 0.5, 0.004)
    mesh.points[60, 1] = -0.004
    sim = XPBD(cloth(mesh), colliders=[MeshCollider(moved(sheet(12, 0.7, 0), [0.01, 0, 0.02]))])
    with pytest.warns(ContactWarning):
        heights = stepped(sim, 40)[:, 1]
    assert np.count_nonzero(heights < 0) <= 9


def test_a_bad_collider_is_refused_and_changes_nothing():
    (sim, table), (twin, twins_table) = layers_on_a_table(), layers_on_a_table()
    points, broken = table.mesh.points, sheet(2, 1, 0)
    broken.points[0, 0] = np.nan
    cases = [
        (ValueError, "finite|NaN", lambda: MeshCollider(broken)),
        (ValueError, "has none", lambda: MeshCollider(Mesh(points, lines=[[0, 1]]))),
        (ValueError, "not a graph", lambda: MeshCollider(Mesh(faces=[[0, 1, 2]]))),
        (ValueError, "finite|NaN", lambda: sim.move_collider(table, (0, 1, 0), points=broken.points)),
        (
            ValueError,
            r"\(4, 3\), not \(3, 3\)",
            lambda: sim.move_collider(table, (0, 1, 0), points=points[:3]),
        ),
        (ValueError, "one of those", lambda: sim.contact_force(twins_table)),
    ]
    for error, message, call in cases:
        with pytest.raises(error, match=message):
            call()
    assert np.array_equal(stepped(sim, 2), stepped(twin, 2))
    with pytest.raises(TypeError, match="only a MeshCollider"):
        XPBD(sim.model, colliders=[ground := Plane()]).move_collider(ground, points=points)


def test_a_colliders_attributes_can_be_assigned():
    sim = XPBD(cloth(sheet(2, 0.3, 0.02)), colliders=[table := MeshCollider(sheet(2, 1, 0))])
    stepped(sim, 8)
    table.thickness = 0.004
    assert np.allclose(stepped(sim, 15)[:, 1], 0.004, atol=1e-4)
    table.mesh = sheet(3, 1, -0.02)
    assert np.allclose(stepped(sim, 10)[:, 1], -0.016, atol=1e-4)
