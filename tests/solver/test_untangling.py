"""What is placed inside a closed collider is brought out, and what is placed crossed never gets worse."""

import copy

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from colorsweep.meshes import Mesh, beam, load
from colorsweep.solver import XPBD, ContactWarning, MeshCollider, cloth, combine, equilibrium, soft_body

from ..reference import intersects
from ..samples import few_substeps, sheet, stepped
from .surfaces import faces_of, moved, solvers

pytestmark = pytest.mark.filterwarnings("error:as placed")


def block(size, center, side=3):
    mesh = beam(side, side, side, size=size)
    return moved(mesh, center - mesh.points.mean(axis=0))


def ball(radius, center=(0, 0, 0), count=300):
    """Its triangles are wound at random, as Qhull gives them."""
    y = np.linspace(-1, 1, 2 * count + 1)[1::2]
    turn = np.pi * (3 - 5**0.5) * np.arange(count)
    points = np.column_stack([np.sqrt(1 - y * y) * np.cos(turn), y, np.sqrt(1 - y * y) * np.sin(turn)])
    return Mesh(radius * points + center, faces=ConvexHull(points).simplices)


def joined(*meshes):
    return Mesh(np.vstack([mesh.points for mesh in meshes]), faces=faces_of(meshes))


def dimpled(side, height, depth, size=0.3):
    mesh = sheet(side, size, height)
    mesh.points[:, 1] -= depth * np.exp(-np.square(mesh.points[:, [0, 2]]).sum(axis=1) / 0.005)
    return mesh


TABLE = joined(block((0.4, 0.2, 0.4), (0, -0.1, 0)))


def weightless(meshes, colliders=(), self_collision=None, **options):
    model = combine(
        [soft_body(mesh, young=1e5) if len(mesh.cells) else cloth(mesh, **options) for mesh in meshes]
    )
    colliders = [MeshCollider(mesh) for mesh in colliders]
    return XPBD(model, colliders=colliders, self_collision=self_collision, gravity=(0, 0, 0), substeps=1)


def placed(sim, match="which leaves none"):
    """Return the positions after a step that is too short to move anything."""
    with pytest.warns(ContactWarning, match=match):
        return stepped(sim, 1, 1e-7)


def most_strain(mesh, positions):
    before, after = (np.linalg.norm(np.diff(x[mesh.edges], axis=1), axis=2) for x in (mesh.points, positions))
    return np.abs(after / before - 1).max()


@pytest.mark.slow_cases("Implicit", "VBD")
@solvers
def test_cloth_that_dips_into_a_body_comes_to_rest_on_it(solver):
    mesh = dimpled(8, 0.01, 0.025)
    sim = solver(cloth(mesh, pattern=mesh.points[:, [0, 2]]), colliders=[MeshCollider(TABLE)])
    with pytest.warns(ContactWarning, match=f"{sim.crossings()} edges .* vertices were moved .* leaves none"):
        heights = stepped(sim, 12)[:, 1]
    assert 0.001 < heights.min() < 0.003


@pytest.mark.slow
@pytest.mark.cuda
@few_substeps
def test_cuda_untangles_and_locks_as_the_cpu_does(cuda):
    meshes = [dimpled(5, 0.01, 0.02), *skewered()]
    results = []
    for device in ("cpu", "cuda"):
        options = {"substeps": 1, "self_collision": 0.002, "gravity": (0, 0, 0), "device": device}
        sim = XPBD(combine([cloth(mesh) for mesh in meshes]), colliders=[MeshCollider(TABLE)], **options)
        sim.velocities = np.outer(np.arange(len(sim.model.points)) >= 25 + 36, [0, -6, 0])
        with pytest.warns(ContactWarning, match="vertices were moved"):
            results.append(stepped(sim, 2))
    assert results[0][:25, 1].min() > 0
    assert np.allclose(*results, atol=1e-4)


def test_equilibrium_starts_from_outside_too():
    mesh = dimpled(6, 0.005, 0.02)
    with pytest.warns(ContactWarning, match="leaves none"):
        rest = equilibrium(cloth(mesh, pattern=mesh.points[:, [0, 2]]), colliders=[MeshCollider(TABLE)])
    assert np.allclose(rest.positions[:, 1], 0.002, atol=5e-4)


BODIES = {
    "wound outward": TABLE,
    "wound inward": Mesh(TABLE.points, faces=TABLE.triangles[:, ::-1]),
    "split at every edge": Mesh(
        TABLE.points[TABLE.triangles].reshape(-1, 3), faces=np.arange(TABLE.triangles.size).reshape(-1, 3)
    ),
    "shells that overlap": joined(
        TABLE, block((0.3, 0.1, 0.1), (0.01, -0.07, 0.02)), ball(0.02, (0, -0.025, 0))
    ),
}


@pytest.mark.parametrize("body", BODIES)
def test_cloth_that_is_mostly_inside_comes_out_with_little_strain(body):
    mesh = dimpled(14, -0.025, -0.035)
    positions = placed(weightless([mesh], [BODIES[body]]))
    assert 0.001 < positions[:, 1].min() < 0.005
    assert most_strain(mesh, positions) < 0.05


def test_small_holes_leave_a_body_closed():
    body = ball(0.2)
    is_kept = body.points[body.triangles, 1].max(axis=1) > -0.194
    assert not is_kept.all()
    mesh = sheet(12, 0.1, 0.19)  # Only its corners are outside, so the least move would be inward.
    positions = placed(weightless([mesh], [Mesh(body.points, faces=body.triangles[is_kept])]))
    assert np.linalg.norm(positions, axis=1).min() > 0.198


def test_layers_come_out_in_their_order():
    layers = [moved(sheet(16 - k, 0.4, 0.17 + 0.004 * k), 0, [0, 0.4 * k, 0]) for k in range(3)]
    body = ball(0.2)
    positions = placed(weightless(layers, [body], self_collision=0.001))
    assert not intersects(np.vstack([positions, body.points]), faces_of([*layers, body]))
    tops = [part[:, 1].max() for part in np.split(positions, [256, 256 + 225])]
    assert 0.195 < tops[0] < tops[1] < tops[2] < 0.22


def test_a_sunken_solid_is_lifted_whole():
    cube = block((0.1, 0.1, 0.1), (0.01, 0.03, 0.02), side=4)
    assert np.allclose(placed(weightless([cube], [TABLE])) - cube.points, [0, 0.022, 0], atol=0.002)


def test_cloth_that_lies_exactly_on_a_closed_surface_gets_a_side():
    assert np.allclose(placed(weightless([sheet(5, 0.2, 0)], [TABLE]))[:, 1], 0.002, atol=5e-4)
    mesh = sheet(5, 0.2, -0.2)
    mesh.points[12, 1] = -0.19  # So it is in the drum, and on its floor.
    assert placed(weightless([mesh], [TABLE]))[:, 1].min() == pytest.approx(-0.198, abs=5e-4)


def test_a_piece_in_a_drum_stays_while_another_is_brought_out():
    meshes = [sheet(4, 0.2, -0.1), dimpled(9, 0.01, 0.02)]
    positions = placed(weightless(meshes, [TABLE], self_collision=0.001))
    assert np.array_equal(positions[:16], meshes[0].points.astype(np.float32))
    assert positions[16:, 1].min() > 0


def test_what_pokes_into_the_wall_of_a_vessel_goes_back_into_its_hollow():
    positions = placed(weightless([sheet(12, 0.2, -0.15)], [joined(ball(0.2), ball(0.25))]))
    assert np.linalg.norm(positions, axis=1).max() < 0.2


def test_the_move_is_local_and_leaves_pins_and_velocities():
    mesh = dimpled(31, 0.01, 0.015, size=0.6)
    pin = 31 * 15 + 18
    sim = weightless([mesh], [joined(block((1, 0.2, 1), (0, -0.1, 0)))], pins=[pin])
    sim.velocities = velocities = np.outer(np.arange(961) != pin, [0.1, 0, 0])
    with pytest.warns(ContactWarning, match="leaves none"):
        sim._runner.plan.prepare_for_step()
    is_moved = (sim.positions != mesh.points.astype(np.float32)).any(axis=1)
    assert not is_moved[pin]
    assert 0 < np.abs(mesh.points[is_moved]).max() < 0.2
    assert np.allclose(sim.velocities, velocities)


CROSSED = {
    "a dimple": [dimpled(16, 0.01, 0.03), moved(sheet(13, 0.4, 0), 0, [0, 0.3, 0])],
    "a hem": [sheet(11, 0.6, 0), moved(sheet(9, 0.3, 0), [0.01, 0.135, 0.02], [0, 0, 1.5])],
    "a corner": [sheet(11, 0.6, 0), moved(sheet(9, 0.3, 0), [0.01, 0.1, 0.02], [0.5, 0, 0.5])],
    "a slight tilt": [sheet(12, 0.5, 0), moved(sheet(11, 0.4, 0), [0.01, 0.002, 0.02], [0, 0, 0.05])],
}


@pytest.mark.parametrize("case", CROSSED)
def test_sheets_that_cross_a_little_are_parted(case):
    both = joined(*CROSSED[case])
    assert intersects(both.points, both.triangles)
    positions = placed(weightless(CROSSED[case], self_collision=0.002))
    assert not intersects(positions, both.triangles)
    assert np.abs(positions - both.points).max() < 0.06
    assert most_strain(both, positions) < 0.1


def test_a_real_dress_is_untangled(shared_data):
    dress = load(shared_data / "surface" / "dress-v7k-f14k.obj")
    dress = Mesh(dress.points / np.ptp(dress.points, axis=0).max(), faces=dress.triangles)
    positions = placed(weightless([dress], self_collision=0.001))
    assert not intersects(positions, dress.triangles)
    assert np.abs(positions - dress.points).max() < 0.03


def test_assigned_positions_are_untangled_alike_in_a_copy_and_after_an_error():
    sim = weightless([sheet(9, 0.3, 0.05)], [TABLE])
    sim.step(1e-7)
    sim.positions = dimpled(9, 0.01, 0.02).points
    twin = copy.copy(sim)
    with pytest.raises(ContactWarning, match="leaves none"):  # This file makes the warning an error.
        twin.step(1e-7)
    positions = placed(sim)
    assert positions[:, 1].min() > 0
    assert np.array_equal(stepped(twin, 1, 1e-7), positions)
    assert np.array_equal(stepped(copy.copy(sim), 1, 1e-4), stepped(sim, 1, 1e-4))


def skewered():
    """Return a sheet, and a diamond that stands well through it. Sinking would cross more."""
    diamond = moved(moved(sheet(8, 0.4, 0), 0, [0, 0.7, 0]), [0.013, 2.07, 0.021], [0, 0, 1.5])
    return [sheet(6, 1, 2), diamond]


@pytest.mark.slow_cases("Implicit", "VBD")
@pytest.mark.filterwarnings("ignore:the model is pinched", "ignore::colorsweep.solver.ConvergenceWarning")
@solvers
def test_crossings_that_no_local_move_undoes_never_grow(solver):
    wall, diamond = skewered()
    sim = solver(cloth(diamond), colliders=[MeshCollider(wall)], self_collision=0.002)
    as_placed = sim.crossings()
    placed(sim, match="left out of contact")
    first = sim.crossings()
    assert 0 < first <= as_placed
    for _ in range(12):
        sim.step()
        assert sim.crossings() <= first
    assert sim.positions[:, 1].max() > 2
