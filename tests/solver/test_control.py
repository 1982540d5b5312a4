"""Changing a simulation between steps, and copies that blow up."""

import copy
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core import event

from colorsweep.arrays import to_host
from colorsweep.coloring import check
from colorsweep.meshes import Mesh, grid
from colorsweep.runtime import threads
from colorsweep.solver import VBD, XPBD, Implicit, Plane, SimulationError, cloth, load_simulation

from .test_fabrics import SOLVERS, settled

pytestmark = pytest.mark.filterwarnings("ignore:(XPBD|VBD) leaves")
SHEET = grid(6)


def stepped(sim, frames):
    for _ in range(frames):
        sim.step()
    return to_host(sim.positions)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("options", [{}, {"colliders": [Plane((0, 0.05, 0))]}, {"self_collision": 0.01}])
def test_a_late_pin_holds_moves_and_lets_go(solver, options):
    if solver is Implicit and "self_collision" in options:
        pytest.skip("it builds the solver again, as other tests show")
    sim = settled(solver, cloth(SHEET, stretch=100, pins=[30]), 5, **options)
    particles, place = sim._runner.plan.particles, sim.positions[35]
    sim.pins = [35, 30]
    assert np.array_equal(stepped(sim, 5)[35], place) and not sim.velocities[35].any()
    sim.move_pins([place + np.array([0, 0, 0.01]), SHEET.points[30]])
    assert stepped(sim, 1)[35] == pytest.approx(place + np.array([0, 0, 0.01]), abs=1e-7)
    assert sim.velocities[35] == pytest.approx([0, 0, 0.6], abs=1e-3)
    twin = copy.deepcopy(sim)
    assert np.array_equal(stepped(sim, 100), stepped(twin, 100))
    if "colliders" not in options:
        assert sim.reactions[:, 1].sum() == pytest.approx(0.2 * 9.81, rel=0.05) and sim.reactions[35, 1] > 0.5
    sim.pins = [30]
    assert stepped(sim, 30)[35, 1] < place[1] - 0.02 and sim._runner.plan.particles is particles


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_change_compiles_or_loads_anything(solver):
    floor = Plane((0, -5, 0))
    sim = settled(solver, cloth(SHEET, pins=[30, 35]), 2, colliders=[floor])
    check(SHEET.faces, np.arange(36))  # A change checks the colors that it keeps, with this kernel.
    known = threads._entry.cache_info().currsize
    with event.install_recorder("numba:compile") as compiles:
        for name, value in [
            ("pins", [30, 35, 0]),
            ("pins", [0]),
            ("model", cloth(SHEET, stretch=50, pins=[0, 5])),
            ("colliders", [floor, Plane((0, 0, -1), (0, 0, 1))]),
            ("colliders", []),
        ]:
            setattr(sim, name, value)
            sim.step()
    assert compiles.buffer == [] and threads._entry.cache_info().currsize == known


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_new_stiffness_takes_over_from_the_present_state(solver):
    def spring(stiffness):
        return cloth(Mesh([[0, 1, 0], [0, 0, 0]], lines=[[0, 1]]), line_stretch=stiffness, masses=1, pins=[0])

    sim = settled(solver, spring(100))
    sim.model = spring(400)
    assert sim.positions[1, 1] == pytest.approx(-0.0981, rel=0.01) and sim.time == pytest.approx(2)
    assert stepped(sim, 120)[1, 1] == pytest.approx(-0.0981 / 4, rel=0.01)
    with pytest.raises(ValueError, match="has 2 particles"):
        sim.model = cloth(SHEET)


@pytest.mark.slow
@settings(max_examples=8)
@given(seed=st.integers(0, 1000), solver=st.sampled_from([XPBD, VBD]))
def test_a_changed_graph_keeps_a_valid_coloring_and_most_of_its_colors(seed, solver):
    rng, sheet = np.random.default_rng(seed), grid(12)
    pairs = np.array([rng.choice(144, 2, replace=False) for _ in range(60)])
    spokes = np.column_stack([np.zeros(30, int), np.arange(50, 80)])  # A color may share this pin.
    sim = solver(cloth(sheet, pins=[0, 9]).with_springs([*spokes, *pairs[:50]], 1))
    before = sim.coloring.colors
    sim.model = cloth(sheet, pins=[0, 9]).with_springs([*spokes, *pairs], 1)
    assert (sim.coloring.colors[: len(before)] == before).mean() > 0.85
    for pins in ([0, 9], [9, 100], [], [0]):
        sim.pins, rows = pins, sim.model.rows
        if solver is XPBD:
            assert check(rows, sim.coloring, constraints=True, static=pins)
        else:
            assert check(np.where(np.isin(rows, pins), -1, rows), sim.coloring, num_nodes=144)
        assert np.array_equal(stepped(copy.deepcopy(sim), 1), stepped(sim, 1))


def trap(points, parameters):
    """It gives NaN below a height."""
    return 0.0 * math.sqrt(points[0][1] - parameters[0]), ((0, 1, 0),)


CROWD = cloth(grid(3, size=0.2)).with_constraints(trap, [[0]], -0.5, compliance=1)


@pytest.mark.slow_cases("VBD")
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_copy_that_blows_up_is_named_and_frozen_and_the_others_go_on(solver, tmp_path):
    model = CROWD.copies([[0, 9, 0], [1, 0, 0], [2, 9, 0]])
    sim, sound = (
        solver(model, damping=0.5),
        solver(CROWD.copies([[0, 9, 0], [1, 9, 0], [2, 9, 0]]), damping=0.5),
    )
    with pytest.warns(RuntimeWarning, match=r"copy 1 blew up and is frozen at 0\.3"):
        found = stepped(sim, 40)
    others = np.r_[:9, 18:27]
    assert sim.frozen == (1,) and found[others] == pytest.approx(stepped(sound, 40)[others], abs=0.01)
    assert -0.5 < found[9, 1] < -0.4 and np.array_equal(stepped(sim, 3)[9:18], found[9:18])
    assert (
        not sim.velocities[9:18].any()
        and np.isfinite([sim.error, *sim.energies.values(), *sim.reactions.flat]).all()
    )
    assert np.array_equal(stepped(copy.deepcopy(sim), 2), stepped(sim, 2))
    sim.save(tmp_path / "run.npz")
    again = load_simulation(tmp_path / "run.npz", functions=[trap])
    assert again.frozen == (1,) and np.array_equal(stepped(again, 2), stepped(sim, 2))
    sim.positions = np.where(
        np.arange(27)[:, None] // 9 == 1, model.points + np.array([0, 50, 0]), sim.positions
    )
    assert sim.frozen == () and stepped(sim, 5)[9, 1] < 50


def test_copies_go_on_colliding_after_one_is_lost():
    model = CROWD.copies([[0, 1, 0], [1, 1, 0]])
    sim = XPBD(model, self_collision=0.01, colliders=[Plane()])
    sim.forces = np.outer(np.arange(18) == 4, [1e30, 0, 0])
    with pytest.warns(RuntimeWarning, match="copy 0"):
        assert min(stepped(sim, 1)[9:, 1].min() for _ in range(60)) == pytest.approx(0, abs=0.01)


def test_the_last_copy_to_blow_up_raises():
    sim = XPBD(CROWD.copies([[0, 0, 0], [1, 1, 0]]))
    with pytest.warns(RuntimeWarning, match="copy 0"), pytest.raises(SimulationError):
        stepped(sim, 60)


@pytest.mark.slow
@pytest.mark.cuda
def test_a_gpu_takes_unread_steps_again_without_the_lost_copy(cuda):
    model = CROWD.copies([[0, 9, 0], [1, -0.49, 0]])
    sim = XPBD(model, substeps=2, device="cuda")
    with pytest.warns(RuntimeWarning, match="copy 1"):
        found = stepped(sim, 6)
    assert np.array_equal(found[9:], model.points[9:].astype(np.float32))
    assert found[0, 1] == pytest.approx(9 - 9.81 * 0.1**2 / 2 * 13 / 12, abs=1e-4)
