"""No particle passes through an analytic collider, however thin that is and however fast they meet."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from colorsweep.meshes import Mesh
from colorsweep.solver import VBD, XPBD, Box, Capsule, Implicit, Plane, SignedDistance, Sphere, cloth

from ..samples import sheet, stepped

pytestmark = pytest.mark.filterwarnings("ignore::colorsweep.solver.ConvergenceWarning")
solvers = pytest.mark.parametrize("solver", [XPBD, VBD, Implicit])
TURN = Rotation.from_rotvec([0.3, 0.2, 0.1])


def shelf(**options):
    return Box((0, -0.001, 0), (1, 0.002, 1), **options)


def thrown(solver, points, velocities, colliders, **options):
    """Loose particles with no weight. Each step is one straight path, unless `substeps` says otherwise."""
    grains = cloth(Mesh(points), masses=1e-3)
    sim = solver(grains, colliders=colliders, gravity=(0, 0, 0), **{"substeps": 1} | options)
    sim.velocities = np.broadcast_to(velocities, points.shape)
    return sim


def directions(rng, count):
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def least_along(distance, starts, ends):
    """The least of a convex function on each segment, by ternary search."""
    starts, ends = starts.astype(float), ends.astype(float)
    for _ in range(50):
        first, second = (2 * starts + ends) / 3, (starts + 2 * ends) / 3
        is_first_lower = (distance(first) < distance(second))[:, None]
        starts, ends = np.where(is_first_lower, starts, first), np.where(is_first_lower, second, ends)
    return distance(starts)


def tile_distance(points):
    beyond = np.abs(TURN.inv().apply(points)) - [0.01, 0.001, 0.01]
    return np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(None, 0)


SHAPES = {
    "bead": (Sphere((0, 0, 0), 0.002), lambda p: np.linalg.norm(p, axis=1) - 0.002),
    "wire": (
        Capsule((0, 0, -1), (0, 0, 1), 0.001, thickness=0.001),
        lambda p: np.linalg.norm(p - p.clip([0, 0, -1], [0, 0, 1]), axis=1) - 0.002,
    ),
    "tile": (Box((0, 0, 0), (0.02, 0.002, 0.02), rotation=TURN), tile_distance),
}


@pytest.mark.parametrize("solver", [XPBD, VBD])
@pytest.mark.parametrize("shape", SHAPES)
def test_paths_that_meet_a_shape_are_turned_away_and_no_others(solver, shape):
    collider, distance = SHAPES[shape]
    rng = np.random.default_rng(0)
    near, ways = rng.normal(0, 0.004, (2000, 3)), directions(rng, 2000)
    starts = near - ways * rng.uniform(0.03, 1, (2000, 1))
    free_ends = near + ways * 10 ** rng.uniform(-4, 0, (2000, 1))
    is_outside = distance(starts) > 0
    starts, free_ends = starts[is_outside], free_ends[is_outside]
    ends = stepped(thrown(solver, starts, 60 * (free_ends - starts), [collider], iterations=3), 1)

    least = least_along(distance, starts, free_ends)
    assert (least < -1e-4).sum() > 100 and (least > 1e-4).sum() > 100
    assert least_along(distance, starts, ends).min() > -1e-5
    assert np.abs(ends - free_ends)[least > 1e-5].max() < 1e-5


@solvers
def test_cloth_lands_on_a_thin_shelf_at_any_speed_and_count_of_substeps(solver):
    model = cloth(sheet(4, 0.3, 0.2))
    for substeps in (1, 3) if solver is Implicit else (1, 2, 3, 5, 10, "auto"):
        for speed in (2, 40, 3000):
            sim = solver(model, colliders=[shelf()], substeps=substeps)
            sim.velocities = np.tile([0, -speed, 0], (16, 1))
            heights = [stepped(sim, 1)[:, 1].min() for _ in range(8)]
            assert min(heights) > -3e-4, (substeps, speed)
            assert speed > 100 or heights[-1] < 1e-3


@solvers
@pytest.mark.parametrize("substeps", [1, 4])
def test_a_thin_box_that_moves_fast_takes_cloth_along(solver, substeps):
    bat = shelf()
    sim = solver(cloth(sheet(4, 0.3, 0.2)), colliders=[bat], substeps=substeps)
    for height in (0.7, 5, 20):
        sim.move_collider(bat, position=(0, height - 0.001, 0))
        assert stepped(sim, 1)[:, 1].min() > height - 3e-4


@solvers
def test_a_thin_paddle_that_turns_fast_sweeps_what_touches_it(solver):
    paddle = Box((0, 0, 0), (4, 0.002, 1))
    points = np.column_stack([np.linspace(0.2, 0.6, 9), np.full(9, 0.001), np.zeros(9)])
    sim = thrown(solver, points, 0.0, [paddle])
    turn = Rotation.from_rotvec([0, 0, 0.8])
    sim.move_collider(paddle, rotation=turn)
    assert turn.inv().apply(stepped(sim, 1).copy())[:, 1].min() > 0.0007


@solvers
def test_one_collider_pushes_nothing_through_another(solver):
    """The crate's walls end 1 cm under the ground, so a path may dive under one and be lifted beyond it."""
    walls = [
        Box((0.2 * side[0], 49.99, 0.2 * side[2]), np.where(side, 0.002, [0.5, 100, 0.5]))
        for side in ([1, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1])
    ]
    rng = np.random.default_rng(1)
    points = rng.uniform([-0.15, 0.05, -0.15], [0.15, 0.3, 0.15], (100, 3))
    sim = thrown(solver, points, 60 * directions(rng, 100), [*walls, Plane()])
    for _ in range(4):
        assert np.abs(stepped(sim, 1)[:, [0, 2]]).max() < 0.1995


def test_a_particle_slides_along_a_groove_of_thin_boxes():
    sides = [
        Box((0, 0, 0), (1, 0.002, 9), rotation=Rotation.from_rotvec([0, 0, a]), friction=0) for a in (1, -1)
    ]
    sim = thrown(XPBD, np.array([[0, 0.01, 0], [0.01, 0.05, 0]]), [0, 0, 1], sides, substeps=10)
    sim.gravity = 0, -9.81, 0
    assert stepped(sim, 30) == pytest.approx(np.array([[0, 0.001 / math.cos(1), 0.5]] * 2), abs=5e-3)


def test_a_collider_that_grows_between_steps_reaches_particles_that_were_far():
    ball = Sphere((0, 0, 0), 0.1)
    sim = thrown(XPBD, np.eye(3), 0.0, [ball], substeps=10)
    sim.step()
    ball.radius = 1.001
    assert np.linalg.norm(stepped(sim, 1), axis=1).min() > 1.0009


def nested_shells(x, y, z):
    """Two hollow balls with walls of 2 mm. The function is 30 times the distance, and flat beyond 2 cm."""
    radius = math.sqrt(x * x + y * y + z * z)
    return 30 * min(min(abs(radius - 0.3), abs(radius - 0.4)) - 0.001, 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("solver", [XPBD, Implicit])
def test_nothing_leaves_a_thin_hollow_ball_of_a_users_function(solver):
    rng = np.random.default_rng(2)
    points = directions(rng, 60) * rng.uniform(0, 0.29, (60, 1))
    velocities = directions(rng, 60) * np.geomspace(1, 100, 60)[:, None]
    shells = SignedDistance(nested_shells, friction=0.1)
    for substeps in (1, 7) if solver is Implicit else (1, 7, "auto"):
        sim = thrown(solver, points, velocities, [shells], substeps=substeps)
        radii = np.array([np.linalg.norm(stepped(sim, 1), axis=1) for _ in range(10)])
        assert 0.298 < radii.max() < 0.2997, substeps


@pytest.mark.slow
@pytest.mark.cuda
def test_paths_are_traced_on_cuda_as_on_the_cpu(cuda):
    rng = np.random.default_rng(3)
    points = rng.uniform(0.02, 0.1, (12, 3))
    velocities = 40 * directions(rng, 12)
    colliders = [shelf(), SignedDistance(nested_shells), Plane((0, 0, -0.1), (0, 0, 1))]
    on_cpu, on_cuda = (
        stepped(thrown(XPBD, points, velocities, colliders, substeps=2, device=device), 1)
        for device in ("cpu", "cuda")
    )
    assert on_cuda[:, 1].min() > -1e-4
    assert on_cuda == pytest.approx(on_cpu, abs=1e-3)
