"""Embedded points, the tendons through them, and the changes that need only an upload."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import VBD, XPBD, ConvergenceWarning, Implicit, cloth, combine, equilibrium, soft_body

from .solids import NO_GRAVITY, bricks, is_at, stay_in_plane

SOLVERS = [XPBD, VBD, Implicit]


def finger(order=1, young=1e6, cells=(8, 2, 2)):
    mesh = beam(*np.add(cells, 1), size=(0.2, 0.04, 0.04))
    return soft_body(mesh, young=young, pins=mesh.points[:, 0] == 0, order=order)


def path_at(height, count=9):
    return np.column_stack([np.linspace(0, 0.2, count), np.full(count, height), np.full(count, 0.02)])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.sampled_from([beam(4, 3, 3, size=(1, 1, 1)), bricks((4, 3, 3), (1, 1, 1))]),
    st.integers(1, 2),
)
def test_points_in_and_beside_a_solid_follow_any_affine_motion(seed, mesh, order):
    rng = np.random.default_rng(seed)
    model = soft_body(Mesh(mesh.points**3, cells=mesh.cells), order=order)
    points = rng.uniform(-0.05, 1.05, (200, 3))
    weights = model.embedding(points)
    matrix, shift = rng.normal(size=(3, 3)), rng.normal(size=3)
    assert np.allclose(weights @ (model.points @ matrix + shift), points @ matrix + shift)
    if order == 1:
        is_inside = ((points > 0) & (points < 1)).all(axis=1)
        assert weights.toarray()[is_inside].min() > -1e-9


def test_quadratic_elements_carry_a_quadratic_motion():
    model = finger(order=2)
    points = np.random.default_rng(0).uniform(0, 0.04, (50, 3))
    assert np.allclose(model.embedding(points) @ model.points**2, points**2, atol=1e-12)


def test_a_point_beside_cloth_is_carried_by_the_nearer_layer():
    model = cloth(grid(4)).copies([[0, 0, 0], [0, 0, 0.1]])
    carried = model.embedding([[0.3, 0.4, 0.02], [1.05, 0.4, 0.07]]) @ model.points
    assert np.allclose(carried, [[0.3, 0.4, 0], [1.05, 0.4, 0.1]])


def test_a_bar_with_an_offset_tendon_has_the_curvature_of_beam_theory():
    offset, young, side = 0.01, 1e6, 0.04
    model = finger(order=2, cells=(10, 2, 2)).with_tendon(
        path_at(0.02 + offset, 44), stiffness=1e3, length=0.19
    )
    rest = equilibrium(model, gravity=NO_GRAVITY)
    (tension,) = rest.tendon_tensions
    on_axis = is_at(model, 1, 0.02) & is_at(model, 2, 0.02) & (np.abs(model.points[:, 0] - 0.1) < 0.06)
    curvature = 2 * np.polyfit(*rest.positions[on_axis, :2].T, 2)[0]
    bending = young * side**4 / 12
    assert curvature == pytest.approx(tension * offset / bending, rel=0.05)
    compliance = 1 / 1e3 + 0.2 / (young * side**2) + 0.2 * offset**2 / bending
    assert tension == pytest.approx(0.01 / compliance, rel=0.05)
    assert np.abs(rest.reactions.sum(axis=0)).max() < 0.01 * tension


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tendon_pulls_every_solver_to_one_shape_and_never_pushes(solver):
    body = finger(young=3e5)
    rest = equilibrium(body.with_tendon(path_at(0.035), stiffness=2e3, length=0.17), gravity=NO_GRAVITY)
    sim = solver(body.with_tendon(path_at(0.035), stiffness=2e3), gravity=NO_GRAVITY, damping=30)
    plan = sim._runner.plan
    assert sim.tendon_lengths == pytest.approx([0.2])
    for frame in range(60):
        sim.tendon_lengths = max(0.2 - 0.003 * frame, 0.17)
        sim.step()
    travel = np.abs(rest.positions - body.points).max()
    assert np.abs(sim.positions - rest.positions).max() < 0.03 * travel
    assert sim.tendon_tensions == pytest.approx(rest.tendon_tensions, rel=0.03)
    sim.tendon_lengths = 0.3
    for _ in range(60):
        sim.step()
    assert np.abs(sim.positions - body.points).max() < 0.01 * travel
    assert sim.tendon_tensions == [0]
    assert sim._runner.plan is plan


def test_each_tendon_of_each_copy_has_its_own_length():
    pair = finger().with_tendon(path_at(0.035), stiffness=1e3).with_tendon(path_at(0.005), stiffness=1e3)
    sim = XPBD(combine([pair.copies([[0, 0, 0], [0, 0, 1]]), cloth(grid(2))]), gravity=NO_GRAVITY)
    sim.tendon_lengths = [0.19, 0.3, 0.3, 0.18]
    assert sim.tendon_tensions == pytest.approx([10, 0, 0, 20], rel=1e-3)
    for _ in range(3):
        sim.step()
    rises = (sim.positions - sim.model.points)[:-4, 1].reshape(2, -1).mean(axis=1)
    assert rises[0] > 0 > rises[1]


def test_too_few_substeps_for_a_tendon_are_stable_and_warned_of():
    sim = XPBD(finger().with_tendon(path_at(0.035), stiffness=1e8, length=0.1999), substeps=150)
    with pytest.warns(ConvergenceWarning, match="a tendon about .* too soft"):
        sim.step()
    assert np.abs(sim.positions).max() < 0.3


def test_bad_tendons_are_named():
    with pytest.raises(ValueError, match=r"tendon's point 1, at \(0.1, 0.5, 0.02\), is far outside"):
        finger().with_tendon([[0, 0.02, 0.02], [0.1, 0.5, 0.02]], stiffness=1)
    with pytest.raises(ValueError, match="two or more points"):
        finger().with_tendon([[0, 0.02, 0.02]], stiffness=1)
    with pytest.raises(ValueError, match="no tendon; make it with with_tendon"):
        XPBD(finger()).tendon_lengths = 1


@pytest.mark.parametrize("solver", SOLVERS)
def test_new_parameters_of_a_users_constraint_are_an_upload(solver):
    body = finger()
    tip = np.flatnonzero(is_at(body, 0, 0.2))

    def pulled_by(shift):
        return body.with_constraints(
            stay_in_plane, tip[:, None], body.points[tip, 2] + shift, compliance=1e-3
        )

    uploaded, fresh = solver(pulled_by(0)), solver(pulled_by(0.01))
    plan = uploaded._runner.plan
    uploaded.model = fresh.model
    for sim in (uploaded, fresh):
        sim.step()
    assert uploaded._runner.plan is plan
    assert np.allclose(uploaded.positions, fresh.positions, atol=1e-6)
    assert (fresh.positions - body.points)[tip, 2].mean() > 0.005
