"""Colliders and self-collision, against closed forms and brute force."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from colorsweep.arrays import to_device
from colorsweep.meshes import Mesh, beam
from colorsweep.solver import (
    VBD,
    XPBD,
    Box,
    Capsule,
    ContactWarning,
    Plane,
    SignedDistance,
    SimulationError,
    Sphere,
    cloth,
    combine,
    soft_body,
)
from colorsweep.solver.contact.closest import closest

from ..reference import crossings
from ..samples import G, few_substeps, hull_distance, sheet, stepped

solvers = pytest.mark.parametrize("solver", [XPBD, VBD])


@settings(max_examples=200)
@given(st.lists(st.tuples(*[st.integers(-3, 3).map(float)] * 3), min_size=4, max_size=4), st.booleans())
def test_closest_points_even_of_flat_and_parallel_pairs(points, are_edges):
    weights, _, distance = closest(tuple(points), are_edges)
    split = 1 + are_edges
    assert distance == pytest.approx(hull_distance(points[:split], points[split:]), abs=1e-6)
    assert (sum(weights[:split]), sum(weights[split:])) == pytest.approx((1, -1))


@few_substeps
@solvers
@pytest.mark.parametrize("degrees", [20, 30, 45])
def test_a_block_sticks_below_the_friction_angle_and_slides_above(solver, degrees):
    angle, friction, block = math.radians(degrees), 0.4, beam(4, 3, 4, size=(0.3, 0.1, 0.3))
    tilt = Rotation.from_rotvec([0, 0, -angle])
    block.points = tilt.apply(block.points)
    slope = Plane(normal=tilt.apply([0, 1, 0]), friction=friction)
    sim = solver(soft_body(block), substeps=20, colliders=[slope], dtype=np.float64)
    before, speed = stepped(sim, 20), np.linalg.norm(sim.velocities.mean(axis=0))
    moved, expected = (
        np.abs(stepped(sim, 30) - before).max(),
        G * (math.sin(angle) - friction * math.cos(angle)),
    )
    if expected < 0:
        assert moved < 1e-5
    else:
        assert 2 * (np.linalg.norm(sim.velocities.mean(axis=0)) - speed) == pytest.approx(expected, rel=0.02)


TURN = Rotation.from_rotvec([0.3, 0.2, 0.1])


def box_distance(points):
    outside = np.abs(TURN.inv().apply(points - [0, -0.1, 0])) - [0.3, 0.1, 0.2]
    return np.linalg.norm(outside.clip(0), axis=1) + outside.max(axis=1).clip(None, 0)


@few_substeps
@pytest.mark.slow_cases("function", "cuda")
@pytest.mark.parametrize(
    ("collider", "distance"),
    [
        (
            Sphere((0, -0.2, 0), 0.2, thickness=0.01),
            lambda p: np.linalg.norm(np.add(p, [0, 0.2, 0]), axis=1) - 0.2,
        ),
        (
            Capsule((-2, -0.1, 0), (2, -0.1, 0), 0.1, thickness=0.01),
            lambda p: np.hypot(p[:, 1] + 0.1, p[:, 2]) - 0.1,
        ),
        (Box((0, -0.1, 0), (0.6, 0.2, 0.4), rotation=TURN, thickness=0.01), box_distance),
        (
            SignedDistance(
                lambda x, y, z: 7 * (math.sqrt(x * x + (y + 0.2) ** 2 + z * z) - 0.2), thickness=0.01
            ),
            lambda p: np.linalg.norm(np.add(p, [0, 0.2, 0]), axis=1) - 0.2,
        ),
    ],
    ids=["sphere", "capsule", "box", "function"],
)
def test_cloth_lands_on_each_shape(device, collider, distance):
    side, frames = (15, 24) if device == "cpu" else (5, 3)
    stretch = 1e3 if device == "cpu" else 10  # Thrown so fast, a stiff cloth would rebound within a frame.
    sim = XPBD(
        cloth(sheet(side, 0.8, 0.16), stretch=stretch), colliders=[collider], substeps=10, device=device
    )
    if device == "cuda":
        sim.velocities = np.tile([0, -5, 0], (side**2, 1))
    assert min(distance(stepped(sim, 1).astype(float)).min() for _ in range(frames)) == pytest.approx(
        0.01, abs=1e-4
    )


@solvers
def test_moving_colliders_carry_what_lies_on_them(solver):
    mesh, table = sheet(4, 0.2, 0), Box((0, -0.5, 0), (4, 1, 4), friction=1)
    sim = solver(cloth(mesh), colliders=[table])
    for frame in range(1, 41):
        share = (frame / 40) ** 2
        sim.move_collider(
            table, [0.1 * share, 0.1 * share - 0.5, 0], rotation=Rotation.from_rotvec([0, share, 0])
        )
        sim.step()
    carried = Rotation.from_rotvec([0, 1, 0]).apply(mesh.points) + np.array([0.1, 0.1, 0])
    assert np.allclose(sim.positions, carried, atol=1e-3)
    stepped(sim, 30)
    assert np.abs(sim.velocities).max() < 1e-4  # The table stopped, so they have too.


@solvers
def test_a_fast_landing_near_the_edge_of_a_box_stays_on_top(solver):
    sim = solver(cloth(sheet(2, 0.99, 0.01)), colliders=[Box((0, -0.5, 0), 1)])
    sim.velocities = np.tile([0, -40, 0], (4, 1))
    assert np.allclose(stepped(sim, 5), sheet(2, 0.99, 0).points, atol=1e-5)


@pytest.mark.parametrize("thickness", [None, 0.01])
def test_new_positions_start_afresh_after_a_blow_up(thickness):
    mesh = sheet(6, 0.5, 0.001)
    sim = XPBD(cloth(mesh), colliders=[Plane()], self_collision=thickness)
    stepped(sim, 2)
    sim.velocities = np.random.default_rng(0).normal(size=(36, 3)) * 1e30
    with pytest.raises(SimulationError):
        sim.step()
    sim.positions = mesh.points
    assert np.allclose(stepped(sim, 5)[:, 1], 0, atol=1e-6)


def test_sheets_that_start_too_close_part_gently():
    sim = XPBD(
        cloth(sheet(5, 1, 0)).copies([[0, 0, 0], [0, 0.002, 0]]), self_collision=0.05, gravity=(0, 0, 0)
    )
    assert stepped(sim, 12)[25:, 1].min() > 0.025
    assert np.abs(sim.velocities).max() < 0.6


def test_a_buried_body_comes_out_gently_even_far_from_the_origin():
    sim = XPBD(cloth(sheet(3, 1, 1e4)), colliders=Plane((0, 1e4 + 0.1, 0)))
    heights = [stepped(sim, 1)[0, 1] - 1e4 for _ in range(40)]
    assert (max(heights) < 0.12, heights[-1]) == (True, pytest.approx(0.1, abs=2e-3))


@solvers
@pytest.mark.parametrize(("below", "above"), [(9, 20), (20, 7), (2, 16)])
def test_a_sheet_comes_to_rest_on_a_pinned_sheet_of_another_resolution(solver, below, above):
    model = combine([cloth(sheet(below, 1, 0), pins=range(below**2)), cloth(sheet(above, 0.6, 0.3))])
    sim = solver(model, self_collision=0.005, damping=1)
    assert np.allclose(stepped(sim, 60)[below**2 :, 1], 0.005, atol=2e-4)
    assert np.abs(sim.velocities).max() < 0.01


@pytest.mark.slow_cases("VBD")
@solvers
def test_a_sheet_rests_in_a_hammock(solver):
    low, high = sheet(9, 1, 0), sheet(14, 0.6, 0.2)
    model = combine([cloth(low, pins=np.abs(low.points).max(axis=1) > 0.49), cloth(high)])
    positions = stepped(solver(model, self_collision=0.005, damping=2), 90)
    assert crossings(positions, Mesh(model.points, faces=np.vstack([low.faces, high.faces + 81]))) == 0
    assert -0.1 < positions[:81, 1].min() < positions[81:, 1].min() < positions[81:, 1].max() < 0


@few_substeps
@pytest.mark.slow_cases("VBD")
@solvers
def test_limp_cloth_crumples_without_crossing_itself(solver):
    mesh, colliders = sheet(24, 1.4, 0.6), [Sphere((0, 0.25, 0), 0.25), Plane()]
    counts = []
    for thickness in (None, 0.015):
        sim = solver(
            cloth(mesh, bend=1e-5), substeps=15, damping=1.5, colliders=colliders, self_collision=thickness
        )
        counts.append(max(crossings(stepped(sim, 5), mesh) for _ in range(9)))
    assert counts[0] > 20
    assert counts[1] == 0


@pytest.mark.parametrize("speed", [1, 30, 300])
def test_a_fast_sheet_does_not_pass_through_a_pinned_one(speed):
    model = combine([cloth(sheet(5, 1, 0), pins=range(25)), cloth(sheet(8, 0.5, 0.02))])
    sim = XPBD(model, self_collision=0.005)
    sim.velocities = np.outer(np.arange(89) >= 25, [0, -speed, 0])
    assert stepped(sim, 3)[25:, 1].min() > 0


def test_friction_between_sheets_follows_coulomb():
    model = combine([cloth(sheet(2, 10, 0), pins=range(4)), cloth(sheet(4, 0.3, 0.005))])
    sim = XPBD(model, self_collision=0.005, self_friction=0.25, dtype=np.float64)
    sim.velocities = np.outer(np.arange(20) >= 4, [2, 0, 0])
    stepped(sim, 30)
    assert 2 - sim.velocities[4:, 0].mean() == pytest.approx(0.25 * G / 2, rel=0.03)


def test_a_collision_keeps_momentum_and_ropes_collide():
    line = np.linspace(-0.5, 0.5, 8)[:, None]
    ropes = [
        Mesh(line * axis + [0, y, 0], lines=np.c_[:7, 1:8]) for axis, y in (([1, 0, 0], 0), ([0, 0, 1], 0.1))
    ]
    model = combine([cloth(ropes[0]), cloth(ropes[1], line_density=0.03)])
    sim = XPBD(model, self_collision=0.01, gravity=(0, 0, 0), dtype=np.float64)
    sim.velocities = np.outer(np.arange(16) >= 8, [0, -1, 0])
    momentum, positions = model.masses @ sim.velocities, stepped(sim, 15)
    assert np.allclose(model.masses @ sim.velocities, momentum, atol=1e-10)
    assert positions[3:5, 1].mean() < positions[11:13, 1].mean() < 0


def test_a_mesh_finer_than_its_thickness_stays_at_rest():
    mesh = sheet(12, 0.05, 0)
    assert np.allclose(
        stepped(XPBD(cloth(mesh), self_collision=0.02, gravity=(0, 0, 0)), 3), mesh.points, atol=1e-6
    )


@few_substeps
@pytest.mark.slow_cases("VBD")
@solvers
@pytest.mark.cuda
def test_cuda_equals_the_cpu(solver, cuda):
    block = beam(2, 2, 2, size=(0.1, 0.1, 0.1))
    block.points += [0.011, 0.012, 0.017]
    model, results = combine([cloth(sheet(6, 0.5, 0.001)), soft_body(block, density=10, young=1e4)]), []
    for device in ("cpu", "cuda"):
        options = {"substeps": 3, "iterations": 2, "dtype": np.float64, "device": device}
        sim = solver(model, colliders=[Plane()], self_collision=0.01, **options)
        sim.velocities = to_device(np.tile([0.1, -0.5, 0], (44, 1)), device)
        results.append(stepped(sim, 1))
    assert results[0][36:, 1].min() > 0.006
    assert np.allclose(*results, atol=1e-8)


@pytest.mark.slow
def test_results_dont_depend_on_the_thread_count(python):
    code = """
import hashlib
from colorsweep.meshes import grid
from colorsweep.solver import XPBD, Plane, cloth
from colorsweep.solver.contact.counts import CONTACTS
model = cloth(grid(40, plane="xz")).copies([[0, 0.002, 0], [0.013, 0.01, 0.007]])
sim = XPBD(model, colliders=[Plane()], self_collision=0.005)
for _ in range(4):
    sim.step()
print(hashlib.sha256(sim.positions.tobytes()).hexdigest(), sim._runner.plan.contacts.counts[CONTACTS] > 5000)
"""
    results = {python(code, NUMBA_NUM_THREADS=threads) for threads in (1, 3)}
    assert len(results) == 1
    assert results.pop().endswith("True")


def test_bad_arguments_are_refused():
    model = cloth(sheet(2, 1, 0))
    cases = [
        (ValueError, "radius must be positive", lambda: Sphere((0, 0, 0), -1)),
        (ValueError, "three finite", lambda: Sphere((0, 0), 1)),
        (ValueError, "not be zero", lambda: Plane(normal=(0, 0, 0))),
        (ValueError, "rotation matrix", lambda: Box((0, 0, 0), 1, rotation=-np.eye(3))),
        (TypeError, "argument", lambda: SignedDistance(lambda point: 0)),
        (
            TypeError,
            "can't be compiled",
            lambda: XPBD(model, colliders=[SignedDistance(lambda x, y, z: x.no)]),
        ),
        (TypeError, "list of Plane", lambda: XPBD(model, colliders=["ground"])),
        (ValueError, "goes with self_collision", lambda: XPBD(model, colliders=[Plane()], self_friction=0)),
        (TypeError, "a thickness", lambda: XPBD(model, self_collision=True)),
        (ValueError, "chebyshev can't", lambda: VBD(model, chebyshev=0.5, colliders=[Plane()])),
        (ValueError, "one of those", lambda: XPBD(model).move_collider(Plane(), (0, 1, 0))),
    ]
    for error, message, call in cases:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.slow
def test_a_truncated_field_lets_cloth_fall_to_its_surface():
    floor = SignedDistance(lambda x, y, z: min(y, 0.1), thickness=0.005)
    sim = XPBD(cloth(sheet(2, 1, 1)), colliders=[floor])
    assert np.allclose(stepped(sim, 40)[:, 1], 0.005, atol=1e-3)


def test_surfaces_that_are_put_together_later_are_counted_too():
    sim = XPBD(cloth(sheet(2, 1, 0)).copies([[0, 0, 0], [0, 1, 0]]), self_collision=0.01)
    sim.step()
    sim.positions = sim.positions[[0, 1, 2, 3] * 2]
    with pytest.warns(ContactWarning, match="as placed"):
        sim.step()
