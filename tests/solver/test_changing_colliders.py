"""Copies of colliders, and changes to a simulation while a mesh collider is held back."""

import copy
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from colorsweep.arrays import to_host
from colorsweep.solver import (
    XPBD,
    Box,
    Capsule,
    ContactWarning,
    MeshCollider,
    Plane,
    SignedDistance,
    Sphere,
    cloth,
    load_simulation,
)

from ..samples import COPIERS, sheet, stepped
from .surfaces import moved, solvers

pytestmark = pytest.mark.filterwarnings(
    "ignore:the model is pinched", "ignore::colorsweep.solver.ConvergenceWarning", "error:as placed"
)

SHEET = cloth(sheet(3, 0.3, 0.01))
TILT = Rotation.from_rotvec([0, 0, 0.1])
EDITS = {
    "point": (Plane, {"point": (0, 0, 0)}, "point", (0, -0.02, 0)),
    "normal": (Plane, {"point": (0, -0.02, 0)}, "normal", (0.1, 1, 0)),
    "center": (Sphere, {"center": (0, -1, 0), "radius": 1}, "center", (0, -1.02, 0)),
    "radius": (Sphere, {"center": (0, -1, 0), "radius": 1}, "radius", 0.98),
    "end": (Capsule, {"start": (-1, -1, 0), "end": (1, -1, 0), "radius": 1}, "end", (1, -1.04, 0)),
    "size": (Box, {"center": (0, -0.5, 0), "size": 1}, "size", 0.96),
    "rotation": (Box, {"center": (0, -0.52, 0), "size": 1}, "rotation", TILT),
    "points": (MeshCollider, {"mesh": sheet(2, 1, 0)}, "mesh", sheet(2, 1, -0.02)),
    "mesh": (MeshCollider, {"mesh": sheet(2, 1, 0)}, "mesh", sheet(4, 1, -0.02)),
    "function": (SignedDistance, {"function": lambda x, y, z: y}, "function", lambda x, y, z: y + 0.02),
}


def reloaded(sim, folder):
    sim.save(folder / "run.npz")
    return load_simulation(folder / "run.npz")


@pytest.mark.slow_cases("VBD", "Implicit", "function", "True")
@pytest.mark.parametrize("is_beside", [False, True])
@pytest.mark.parametrize("edit", EDITS)
@solvers
def test_an_edited_copy_acts_as_a_new_collider(solver, edit, is_beside):
    kind, arguments, name, value = EDITS[edit]
    original = kind(**arguments)
    sim = solver(SHEET, colliders=[original])
    sim.move_collider(original, (0, -3, 0))
    sim.step()
    others = [original] if is_beside else []
    twin = copy.copy(sim)
    twin.colliders = [kind(**arguments | {name: value}), *others]
    expected = stepped(twin, 6)
    assert expected[:, 1].min() > -0.045  # A free fall would have reached -0.057.
    # A lambda can't be pickled.
    for copier in COPIERS[:2] if edit == "function" else COPIERS:
        edited = copier(original)
        setattr(edited, name, value)
        twin = copy.copy(sim)
        twin.colliders = [edited, *others]
        assert np.array_equal(stepped(twin, 6), expected)


@pytest.mark.parametrize("copier", COPIERS)
def test_a_plain_copy_takes_over_from_its_original_but_not_beside_it(copier):
    floor = Plane()
    sim = XPBD(SHEET, colliders=[floor])
    sim.move_collider(floor, (0, -0.02, 0))
    sim.step()
    rough = copier(floor)
    rough.friction = 1
    beside = copy.copy(sim)
    beside.colliders = [rough, floor]
    sim.colliders = [rough]
    assert stepped(sim, 10)[:, 1] == pytest.approx(-0.02, abs=1e-4)
    assert stepped(beside, 10)[:, 1] == pytest.approx(0, abs=1e-4)


def test_copies_in_one_list_are_told_apart(tmp_path):
    first = Plane((0, -1, 0))
    second = copy.deepcopy(first)
    sim = XPBD(SHEET, colliders=[first, second])
    sim.move_collider(second, (0, -0.01, 0))
    sim.step()
    swapped = copy.copy(sim)
    swapped.colliders = copy.deepcopy([second, first])
    twins = [copier(sim) for copier in COPIERS] + [reloaded(copy.deepcopy(sim), tmp_path)]
    for each in (sim, swapped, *twins):
        each.move_collider(second, (0, -0.02, 0))
        assert stepped(each, 10)[:, 1] == pytest.approx(-0.02, abs=1e-4)
        assert each.contact_force(second)[1] == pytest.approx(-9.81 * SHEET.masses.sum(), rel=0.01)
    for twin in twins:
        assert np.array_equal(twin.positions, sim.positions)
        assert not twin.contact_force(first).any()


def test_an_edited_copy_does_not_stand_for_its_original():
    ball = Sphere((0, -1, 0), 0.5)
    larger = copy.copy(ball)
    larger.radius = 0.6
    for inside, outside in [(ball, larger), (larger, ball)]:
        with pytest.raises(ValueError, match="one of those"):
            XPBD(SHEET, colliders=[inside]).move_collider(outside, (0, 0, 0))


def pinched(solver=XPBD, thickness=0.002, **options):
    """Return a simulation whose lid is told to be below the floor, and that lid."""
    floor = MeshCollider(sheet(2, 1, 0), thickness=thickness)
    lid = MeshCollider(sheet(3, 1, 0.02), thickness=thickness)
    spare = MeshCollider(sheet(4, 1, -1))
    sim = solver(SHEET, colliders=[spare, floor, lid], **options)
    sim.move_collider(lid, (0, -0.05, 0))
    stepped(sim, 2)
    return sim, lid


def assert_still_between(sim, lid, dt=1 / 60):
    """A lid that had passed the cloth would lift it as it goes back up."""
    assert (stepped(sim, 1, dt)[:, 1] > 0).all()
    sim.move_collider(lid, (0, 0.1, 0))
    heights = stepped(sim, 2, dt)[:, 1]
    assert heights.min() > 0 and heights.max() < 0.02
    assert sim.crossings() == 0


def rough_copies(sim):
    shapes = copy.deepcopy(sim.colliders)
    for shape in shapes:
        shape.friction = 1
    sim.colliders = shapes


def pin_and_let_go(sim):
    sim.model = cloth(sheet(3, 0.3, 0.01), pins=[4])
    sim.pins = []


def nudge_a_vertex(sim):
    positions = to_host(sim.positions).copy()
    positions[0, 0] += 0.001
    sim.positions = positions


CHANGES = {
    "add": lambda sim: setattr(sim, "colliders", [MeshCollider(sheet(3, 1, -2)), *sim.colliders]),
    "add_a_ball": lambda sim: setattr(sim, "colliders", [Sphere((0, -3, 0), 0.01), *sim.colliders]),
    "remove": lambda sim: setattr(sim, "colliders", sim.colliders[-2:]),
    "reorder": lambda sim: setattr(sim, "colliders", sim.colliders[::-1]),
    "copies": rough_copies,
    "other_mesh": lambda sim: setattr(sim.colliders[0], "mesh", sheet(5, 1, -1)),
    "toggle_self": lambda sim: setattr(sim, "self_collision", None if sim.self_collision else 0.01),
    "thicker_self": lambda sim: setattr(sim, "self_collision", 0.02),
    "model": lambda sim: setattr(sim, "model", cloth(sheet(3, 0.3, 0.01), stretch=50)),
    "pins": pin_and_let_go,
    "friction": lambda sim: setattr(sim.colliders[-1], "friction", 0.8),
    "thickness": lambda sim: setattr(sim.colliders[-1], "thickness", 0.003),
    "dtype": lambda sim: setattr(sim, "dtype", np.float64 if sim.dtype == np.float32 else np.float32),
    "positions": nudge_a_vertex,
}


@pytest.mark.slow_cases("VBD", "Implicit", "dtype", "0.01")
@pytest.mark.parametrize("self_collision", [None, 0.01])
@pytest.mark.parametrize("change", CHANGES)
@solvers
def test_no_change_lets_a_held_collider_through(solver, change, self_collision):
    sim, lid = pinched(solver, self_collision=self_collision)
    CHANGES[change](sim)
    assert_still_between(sim, lid)


def test_new_substeps_let_no_held_collider_through():
    sim, lid = pinched(substeps="auto")
    before = sim.substeps
    assert_still_between(sim, lid, 1 / 30)
    assert sim.substeps > before


def test_pairs_that_are_pressed_together_keep_their_sides():
    sim, lid = pinched(thickness=0)
    CHANGES["add"](sim)
    assert_still_between(sim, lid)


@pytest.mark.slow_cases("VBD", "Implicit")
@pytest.mark.parametrize("change", ["add", "other_mesh", "toggle_self", "positions"])
@solvers
def test_a_copy_just_after_a_change_in_a_pinch_has_the_same_bits(solver, change, tmp_path):
    sim, lid = pinched(solver)
    CHANGES[change](sim)
    twins = [copy.deepcopy(sim), reloaded(sim, tmp_path)]
    for each in (sim, *twins):
        assert_still_between(each, lid)
        assert np.array_equal(each.positions, sim.positions)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.sampled_from(["add", "reorder", "copies", "toggle_self", "model", "step"]), max_size=6))
def test_no_series_of_changes_lets_a_held_collider_through(changes):
    sim, lid = pinched()
    for change in changes:
        CHANGES.get(change, XPBD.step)(sim)
    assert_still_between(sim, lid)


@pytest.mark.slow
@pytest.mark.cuda
def test_a_pinch_moves_between_devices(cuda):
    sim, lid = pinched(substeps=2)
    sim.device = "cuda"
    sim.step()
    CHANGES["add"](sim)
    sim.step()
    CHANGES["other_mesh"](sim)
    sim.step()
    sim.device = "cpu"
    assert_still_between(sim, lid)


def test_new_positions_for_all_vertices_end_a_pinch():
    sim, _ = pinched()
    sim.positions = sheet(3, 0.3, -0.01).points  # Between the floor and the pose that the lid was given.
    sim.velocities = np.zeros((9, 3))
    assert stepped(sim, 10)[:, 1] == pytest.approx(-0.028, abs=1e-4)


def test_tangles_follow_their_collider_through_the_list():
    blade = MeshCollider(moved(sheet(3, 1, 0), [0.07, 0, 0.03], [0, 0, 1.5]))
    table = MeshCollider(sheet(4, 1, -0.02))
    sim = XPBD(SHEET, colliders=[table])
    sim.step()
    sim.colliders = [blade, table]
    with pytest.warns(ContactWarning, match="as placed"):
        sim.step()
    twin = copy.copy(sim)
    twin.colliders = [MeshCollider(sheet(2, 1, -1)), table, blade]
    for each in (sim, twin):  # The cloth slides down the blade that it is cut by, and the table stops it.
        assert stepped(each, 10)[:, 1] == pytest.approx(-0.018, abs=1e-4)


@pytest.mark.slow
def test_a_collider_that_leaves_takes_its_allowance_of_crossings_along():
    mesh = sheet(11, 0.5, 0.004)
    mesh.points[60, 1] = -0.004
    table = MeshCollider(moved(sheet(12, 0.7, 0), [0.01, 0, 0.02]))
    blade = MeshCollider(moved(sheet(40, 0.7, 0), [0.17, 0, 0.003], [0, 0, 1.5]))
    sim = XPBD(cloth(mesh), colliders=[blade, table])
    with warnings.catch_warnings(action="ignore", category=ContactWarning):
        sim.step(1e-4)
        sim.colliders = [table]
        assert np.count_nonzero(stepped(sim, 40)[:, 1] < 0) <= 9
