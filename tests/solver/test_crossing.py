"""Surfaces that start apart never cross, as the IPC Toolkit judges it."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh, beam, grid, load
from colorsweep.solver import (
    XPBD,
    Box,
    Capsule,
    ContactWarning,
    Implicit,
    MeshCollider,
    Plane,
    Sphere,
    cloth,
    combine,
    soft_body,
)

from ..reference import crossings, intersects
from ..samples import G, sheet, stepped
from .surfaces import faces_of, moved, solvers

pytestmark = pytest.mark.filterwarnings("error:as placed")
may_pinch = pytest.mark.filterwarnings("ignore:the model is pinched")


def model_of(meshes, **options):
    return combine(
        [soft_body(mesh, young=1e5) if len(mesh.cells) else cloth(mesh, **options) for mesh in meshes]
    )


def stays_apart(sim, meshes, frames, before=lambda frame: None):
    """`before` may return the points of a collider, which is the last of `meshes`."""
    faces = faces_of(meshes)
    for frame in range(1, frames + 1):
        others = before(frame)
        points = np.vstack([stepped(sim, 1), *([] if others is None else [others])])
        assert not intersects(points, faces, len(sim.model.points)), f"in frame {frame}"
    assert sim.crossings() == 0
    return sim.positions


def energy(sim):
    return sim.model.masses @ (np.square(sim.velocities).sum(axis=1) / 2 + G * sim.positions[:, 1])


@pytest.mark.slow_cases("Implicit")
@solvers
def test_five_sheets_at_a_millimeter_on_a_ball(solver):
    side, frames = (6, 12) if solver is Implicit else (9, 25)
    meshes = [moved(sheet(side, 0.7, 0.21), [0, 0.005 * k, 0], [0, 0.3 * k, 0]) for k in range(5)]
    colliders = [Sphere((0, 0, 0), 0.2), Plane((0, -0.2, 0))]
    sim = solver(model_of(meshes), self_collision=0.001, colliders=colliders)
    start = energy(sim)
    positions = stays_apart(
        sim, meshes, frames, lambda _: np.testing.assert_array_less(energy(sim), start + 1e-9)
    )
    assert positions[:, 1].min() < 0.1 < 0.18 < positions[:, 1].max()
    assert intersects(stepped(solver(sim.model, colliders=colliders), frames), faces_of(meshes))


@pytest.mark.slow_cases("Implicit")
@may_pinch
@solvers
def test_a_cloth_twisted_by_three_turns(solver):
    mesh = moved(grid(20, 6, size=(1, 0.25), plane="xz"), 0)
    mesh.points -= mesh.points.mean(axis=0)
    sim = solver(cloth(mesh, pins=np.abs(mesh.points[:, 0]) > 0.499), self_collision=0.003)
    ends = mesh.points[sim.pins]

    def twist(frame):
        sim.move_pins(
            Rotation.from_rotvec(np.outer(np.sign(ends[:, 0]), [frame * np.pi / 20, 0, 0])).apply(ends)
        )

    positions = stays_apart(sim, [mesh], 60, twist)
    assert np.allclose(positions[sim.pins], ends * [1, -1, -1], atol=1e-3)
    middle = positions[np.abs(positions[:, 0]) < 0.2, 1:]
    assert np.linalg.norm(middle - middle.mean(axis=0), axis=1).max() < 0.06  # It has become a rope.


@pytest.mark.slow_cases("Implicit", "VBD")
@solvers
def test_a_sheet_shot_at_another_at_100_meters_a_second(solver):
    meshes = [sheet(7, 1, 0), moved(sheet(5, 0.5, 0.3), 0, [0.1, 0.4, 0])]
    sim = solver(model_of(meshes), self_collision=0.001, gravity=(0, 0, 0), dtype=np.float64)
    sim.velocities = np.outer(np.arange(74) >= 49, [0, -100, 0])
    momentum, start = (
        sim.model.masses @ sim.velocities,
        sim.model.masses @ np.square(sim.velocities).sum(axis=1),
    )
    stays_apart(sim, meshes, 4)
    assert np.allclose(sim.model.masses @ sim.velocities, momentum, atol=1e-6 if solver is XPBD else 0.3)
    assert sim.model.masses @ np.square(sim.velocities).sum(axis=1) < 0.7 * start


@pytest.mark.slow
@solvers
def test_a_cloth_on_the_moving_bunny(solver, shared_data):
    bunny = load(shared_data / "formats" / "bunny.ply")
    points = (bunny.points - bunny.points.mean(axis=0)) * 0.5 / np.ptp(bunny.points[:, 1])
    bunny, mesh = Mesh(points, faces=bunny.faces), sheet(12, 0.7, points[:, 1].max() + 0.01)
    sim = solver(cloth(mesh), colliders=[body := MeshCollider(bunny, friction=1)], self_collision=0.002)

    def hop(frame):
        posed, turn = points * [1, 1 + 0.1 * math.sin(frame / 4), 1], Rotation.from_rotvec([0, frame / 30, 0])
        sim.move_collider(body, (0.004 * frame, 0, 0), rotation=turn, points=posed)
        return turn.apply(posed) + np.array([0.004 * frame, 0, 0])

    assert stays_apart(sim, [mesh, bunny], 20, hop)[:, 1].max() > 0.15


@pytest.mark.slow_cases("Implicit", "VBD")
@solvers
def test_a_pile_of_soft_bodies(solver):
    bar = moved(beam(4, 2, 2, size=(0.3, 0.06, 0.06)), [-0.15, 0, -0.03])
    meshes = [moved(bar, [0, 0.02 + 0.1 * k, 0], [0, 1.3 * k, 0.1 * (k % 2)]) for k in range(4)]
    sim = solver(model_of(meshes), colliders=[Plane()], self_collision=0.002)
    start = energy(sim)
    assert stays_apart(sim, meshes, 25)[:, 1].max() > 0.15
    assert energy(sim) < 0.7 * start


@pytest.mark.slow_cases("Implicit")
@pytest.mark.filterwarnings("ignore::colorsweep.solver.ConvergenceWarning")
@may_pinch
@solvers
@settings(max_examples=6)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1e-6, 1e-3, 0.03]))
def test_random_scenes_at_any_speed_thickness_and_work(solver, seed, thickness):
    rng = np.random.default_rng(seed)
    parts = [sheet(int(rng.integers(2, 7)), 0.6, 0) for _ in range(3)] + [beam(2, 2, 2, size=(0.2, 0.2, 0.2))]
    centers = rng.permutation([[0, 0, 0], [0.9, 0, 0], [0, 0.9, 0], [0, 0, 0.9]])
    meshes = [moved(part, center, rng.normal(size=3)) for part, center in zip(parts, centers, strict=True)]
    wall = MeshCollider(sheet(4, 4, -0.5), thickness=thickness)
    work = {"substeps": int(rng.integers(1, 5))} | ({} if solver is Implicit else {"iterations": 1})
    sim = solver(model_of(meshes), colliders=[wall], self_collision=thickness, **work)
    inward = [0.2, -0.2, 0.2] - sim.model.points
    sim.velocities = 10 ** rng.uniform(0.5, 2.5) * (inward + 0.2 * rng.normal(size=inward.shape))
    stays_apart(sim, [*meshes, wall.mesh], 8, lambda _: wall.mesh.points)


@solvers
def test_a_stack_at_rest_stays_at_rest_and_weighs_on_the_ground(solver):
    model = cloth(sheet(5, 0.5, 0.001)).copies([[0.003 * k, 0.002 * k, 0.002 * k] for k in range(5)])
    sim = solver(model, self_collision=0.002, colliders=[ground := Plane(thickness=0.001)])
    settled = stepped(sim, 60)
    assert np.abs(settled - model.points).max() < 4e-4
    assert np.abs(stepped(sim, 20) - settled).max() < 2e-5
    assert np.allclose(sim.contact_force(ground), [0, -G * model.masses.sum(), 0], atol=0.02)
    assert not len(sim.held)


@solvers
def test_free_flight_and_sliding_are_not_slowed(solver):
    model = cloth(sheet(4, 0.5, 0)).copies([[0, 0.0011 * k, 0] for k in range(3)])
    sim = solver(model, self_collision=0.001, self_friction=0, gravity=(0, 0, 0), dtype=np.float64)
    sim.velocities = velocities = np.array([30, -200, 10]) + np.outer(np.arange(48) // 16, [2, 0, 1])
    assert np.allclose(stepped(sim, 6), model.points + velocities / 10, atol=1e-6)
    assert not len(sim.held)


def box_distance(points):
    outside = np.abs(Rotation.from_rotvec([-0.6, 0, -0.7]).apply(points - [0.1, -0.2, 0.05])) - 0.1
    return np.linalg.norm(outside.clip(0), axis=1) + outside.max(axis=1).clip(None, 0)


@solvers
@pytest.mark.parametrize(
    ("collider", "distance"),
    [
        (Sphere((0.1, -0.1, 0.05), 0.1), lambda p: np.linalg.norm(p - [0.1, -0.1, 0.05], axis=1) - 0.1),
        (Capsule((-2, -0.1, 0), (2, -0.1, 0), 0.1), lambda p: np.hypot(p[:, 1] + 0.1, p[:, 2]) - 0.1),
        (Box((0.1, -0.2, 0.05), 0.2, rotation=Rotation.from_rotvec([0.6, 0, 0.7])), box_distance),
    ],
    ids=["sphere", "capsule", "box"],
)
def test_analytic_colliders_dont_cut_through_coarse_faces(solver, collider, distance):
    mesh = sheet(2, 1, 0.01)
    weights = np.random.default_rng(0).dirichlet([0.7] * 3, 20_000)
    sim = solver(cloth(mesh), colliders=[collider])
    least = min(distance((weights @ stepped(sim, 1)[mesh.faces]).reshape(-1, 3)).min() for _ in range(14))
    assert -1e-3 < least < 5e-3
    assert sim.contact_force(collider)[1] < 0


@solvers
def test_a_split_seam_is_counted_and_left_alone(solver):
    model = cloth(sheet(4, 1, 0)).copies([[0, 0, 0], [1, 0, 0]])
    sim = solver(model, self_collision=0.01, gravity=(0, 0, 0))
    with pytest.warns(ContactWarning, match=r"[1-9]\d* pairs of elements touch and 0 edges"):
        assert np.allclose(stepped(sim, 3), model.points, atol=1e-6)


def test_crossed_parts_slide_apart_freely_and_then_collide():
    meshes = [sheet(7, 1, 0), moved(sheet(6, 0.4, 0), [0.01, 0.03, 0.02], [0, 0, 1.4])]
    sim = XPBD(model_of(meshes), self_collision=0.005, gravity=(0, 0, 0))
    count = crossings(sim.positions, Mesh(sim.positions, faces=faces_of(meshes)))
    assert sim.crossings() == count > 0
    sim.velocities = velocities = np.outer(np.arange(85) >= 49, [0, 1, 0])
    with pytest.warns(ContactWarning, match=f"{count} edges pass"):
        assert np.allclose(stepped(sim, 18), sim.model.points + 0.3 * velocities, atol=1e-3)
    sim.velocities = -velocities
    stays_apart(sim, meshes, 20)
