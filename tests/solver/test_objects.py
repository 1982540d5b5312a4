"""Assignments to solvers and colliders take effect or raise, and copies go on as the originals do."""

import copy
import dataclasses

import numpy as np
import pytest
import scipy.sparse

from colorsweep.arrays import record, to_device, to_host
from colorsweep.coloring import Coloring, check
from colorsweep.meshes import grid
from colorsweep.solver import VBD, XPBD, Box, GaussSeidel, Plane, SignedDistance, Sphere, cloth

from ..samples import COPIERS, few_substeps
from ..workload import halve

SHEET = cloth(grid(4, plane="xz"))
PINNED = cloth(grid(4, plane="xz"), pins=[0, 3])
ONE = Coloring([0])
MATRIX = scipy.sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(20, 20), format="csr")


def stepped(sim, frames):
    for _ in range(frames):
        sim.step()
    return to_host(sim.positions)


@few_substeps
@pytest.mark.slow_cases("cpu-VBD", "cuda")
@pytest.mark.parametrize("solver", [XPBD, VBD])
def test_a_copy_of_a_simulation_goes_on_with_the_same_bits(solver, device):
    layers, ball = PINNED.copies([[0, 0, 0], [0.02, 0.025, 0.01]]), Sphere((0.5, -0.3, 0.5), 0.3)
    options = {"colliders": [ball], "self_collision": 0.02, "substeps": 2, "iterations": 2, "device": device}
    sim = solver(layers, **options)
    sim.forces, sim.label = np.full((32, 3), 0.01), "mine"
    stepped(sim, 3)
    sim.move_pins(layers.points[layers.pins] + 0.01)
    sim.move_collider(ball, (0.5, -0.29, 0.5))
    twins = [copier(sim) for copier in COPIERS]
    for each in (sim, *twins):
        each.step()
        each.move_collider(ball, (0.5, -0.28, 0.5))
    expected = stepped(sim, 2)
    for twin in twins:
        assert np.array_equal(stepped(twin, 2), expected)
        assert (twin.time, twin.label) == (sim.time, "mine")
    assert np.array_equal(to_host(sim.positions), expected)


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.filterwarnings("ignore::colorsweep.solver.ConvergenceWarning")
def test_a_copy_of_a_sparse_solver_solves_alike(copier, device):
    solver, b = GaussSeidel(MATRIX, 1.1, device=device), to_device(np.ones(20), device)
    expected = to_host(solver.solve(b, maxiter=3).x)
    assert np.array_equal(to_host(copier(solver).solve(b, maxiter=3).x), expected)


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_of_a_model_or_a_sweep_is_as_good(copier):
    model = copier(PINNED)
    assert np.array_equal(stepped(XPBD(model), 2), stepped(XPBD(PINNED), 2))
    for array in (model.points, model.masses, model.pins, model.inverse_masses, model.rows):
        assert not array.flags.writeable
    copier(halve)(Coloring([0]), value := np.full(1, 2.0))
    assert value == 1


def test_what_holds_addresses_refuses_to_be_copied():
    with record() as replay:
        halve(ONE, np.ones(1))
    for held in (replay, halve.prepare(ONE, np.ones(1))):
        with pytest.raises(TypeError, match="can't be copied"):
            copy.deepcopy(held)


def test_turning_self_collision_off_takes_its_friction_too():
    sim = XPBD(PINNED, self_collision=0.02, self_friction=0.5)
    sim.self_collision = None
    assert np.array_equal(stepped(sim, 2), stepped(XPBD(PINNED), 2)) and sim.self_friction is None


def test_subclasses_may_have_arguments_of_their_own():
    class Ground(Plane):
        def __init__(self, height):
            super().__init__((0, height, 0))

    class Dropped(XPBD):
        def __init__(self, ground):
            self.colliders, self.dtype = [ground], "double"
            super().__init__(SHEET, colliders=self.colliders)

    sim = Dropped(ground := Ground(-1))
    ground.point = 0, -0.01, 0
    assert stepped(sim, 9)[:, 1] == pytest.approx(-0.01) and sim.dtype == np.float32


def test_a_replaced_field_of_a_model_is_checked():
    for change in ({"points": SHEET.points[:5]}, {"masses": np.ones(3)}, {"pins": [16]}):
        with pytest.raises(ValueError):
            dataclasses.replace(SHEET, **change)


@pytest.mark.parametrize(
    ("solver", "name", "value"),
    [
        (XPBD, "colliders", [Plane((0, -0.01, 0))]),
        (XPBD, "self_collision", 0.02),
        (XPBD, "dtype", np.float64),
        (XPBD, "record_residuals", True),
        (VBD, "chebyshev", 0.5),
    ],
)
def test_an_assigned_setting_acts_as_if_it_had_been_given(solver, name, value):
    sim, given = solver(PINNED), solver(PINNED, **{name: value})
    setattr(sim, name, value)
    assert np.allclose(stepped(sim, 6), stepped(given, 6), rtol=0, atol=1e-5)
    assert (getattr(sim, name), sim.positions.dtype) == (getattr(given, name), given.positions.dtype)


def test_pins_and_colliders_can_change_in_mid_flight():
    sim = XPBD(SHEET)
    falling = stepped(sim, 10)
    sim.pins = [0, 3]
    assert np.array_equal(sim.positions, falling) and sim.velocities[5, 1] < -1.6
    assert np.array_equal(stepped(sim, 10)[[0, 3]], falling[[0, 3]])
    sim.pins, sim.colliders = None, [Plane((0, -2, 0))]
    assert stepped(sim, 90)[:, 1].min() == pytest.approx(-2, abs=1e-3)


def test_a_refused_assignment_changes_nothing():
    sim, other = XPBD(PINNED), XPBD(PINNED)
    for name, value in {"pins": [99], "colliders": [3], "device": "tpu", "self_friction": 1}.items():
        with pytest.raises((ValueError, TypeError)):
            setattr(sim, name, value)
    for target, name in [
        (sim, "substeps"),
        (GaussSeidel(MATRIX), "A"),
        (Plane(), "position"),
    ]:
        with pytest.raises(AttributeError):
            setattr(target, name, 1)
    assert np.array_equal(stepped(sim, 3), stepped(other, 3))


def test_a_running_simulation_sees_a_colliders_new_values():
    plane = Plane(friction=0)
    sim = XPBD(SHEET, colliders=[plane], gravity=(3, -9, 0))
    plane.friction = 1.0
    assert np.abs(stepped(sim, 30) - SHEET.points).max() < 0.01
    plane.point = (0, -0.1, 0)
    assert stepped(sim, 60)[:, 1] == pytest.approx(-0.1, abs=1e-3)
    with pytest.raises(ValueError, match="friction"):
        plane.friction = -1
    with pytest.raises(ValueError, match="read-only"):
        Box((0, 0, 0), 1).center[0] = 1
    assert plane.friction == 1


@pytest.mark.slow
def test_a_new_distance_function_is_compiled():
    floor = SignedDistance(lambda x, y, z: y + 9)
    sim = XPBD(SHEET, colliders=[floor])
    floor.function = lambda x, y, z: y
    assert stepped(sim, 20)[:, 1].min() > -1e-3


def test_a_sparse_solvers_coloring_holds_for_stored_zeros():
    matrix = scipy.sparse.csr_array(np.ones((20, 20)))
    matrix.data[:] = MATRIX.toarray().ravel()
    assert check(matrix, GaussSeidel(matrix).coloring)
