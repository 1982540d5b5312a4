"""The implicit solver and statics: what they take, what they survive, and what they say."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from colorsweep.arrays import to_host
from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import (
    Box,
    ConvergenceWarning,
    Implicit,
    Plane,
    SimulationError,
    Sphere,
    cloth,
    combine,
    equilibrium,
    soft_body,
)
from colorsweep.solver.elements.geometry import signed_volumes
from colorsweep.solver.implicit import statics, stepper

from .. import reference
from ..samples import COPIERS, G, crumpled, stepped

pytestmark = pytest.mark.filterwarnings("error::colorsweep.solver.ConvergenceWarning")

BLOCK = soft_body(beam(3, 3, 3, size=(0.1, 0.1, 0.1)))
SHEET = cloth(grid(6, plane="xz"), pins=[0, 5])
STILL = {"gravity": (0, 0, 0)}


def test_a_step_minimizes_the_energy_of_implicit_euler():
    mesh = beam(3, 2, 2)
    model = soft_body(mesh, density=100, young=5e3, poisson=0.25, pins=[0, 1])
    sim = Implicit(model, tolerance=1e-7, integrator="euler")
    sim.velocities = kick = np.random.default_rng(1).normal(0, 1, mesh.points.shape)

    def energy(x):
        return sum(reference.neo_hookean(x[cell], mesh.points[cell], 2e3, 2e3) for cell in mesh.cells)

    expected = reference.implicit_euler(model, energy, kick, 1 / 60, (0, -G, 0))
    assert np.allclose(stepped(sim, 1), expected, atol=1e-7, rtol=0)


@settings(max_examples=12)
@given(st.integers(0, 999), st.floats(3, 10), st.floats(0, 0.49), st.sampled_from(["euler", "bdf2"]))
def test_any_kicked_body_meets_the_tolerance_and_keeps_its_momentum(seed, exponent, poisson, integrator):
    rng, mesh = np.random.default_rng(seed), beam(4, 3, 3)
    mesh.points += rng.normal(0, 0.03, mesh.points.shape)
    sim = Implicit(
        model := soft_body(mesh, young=10**exponent, poisson=poisson), integrator=integrator, **STILL
    )
    sim.velocities = kick = rng.normal(1, 1, mesh.points.shape)
    stepped(sim, 4)
    assert sim.error <= sim.tolerance
    assert model.masses @ sim.velocities == pytest.approx(model.masses @ kick, rel=0.02)


@pytest.mark.parametrize("poisson", [0.3, 0.49])
@pytest.mark.parametrize("squash", [0, -0.5])
def test_a_flattened_or_inverted_body_recovers(squash, poisson):
    mesh = beam(5, 4, 4)
    sim = Implicit(soft_body(mesh, young=1e6, poisson=poisson), damping=5, **STILL)
    sim.positions = mesh.points * (1, squash, 1)
    volumes = signed_volumes(stepped(sim, 60), mesh.cells)
    assert volumes == pytest.approx(signed_volumes(mesh.points, mesh.cells), rel=0.02)


def test_pins_turn_a_stiff_beam_right_round():
    mesh = beam(13, 3, 3, size=(1, 0.1, 0.1))
    sim = Implicit(model := soft_body(mesh, young=1e10, pins=mesh.points[:, 0] == 0), **STILL)
    for frame in range(1, 31):
        turned = Rotation.from_rotvec([0, 0, frame * np.pi / 15]).apply(mesh.points)
        sim.move_pins(turned[model.pins])
        assert np.abs(stepped(sim, 1) - turned).max() < 0.03
    assert np.allclose(sim.positions[model.pins], turned[model.pins], atol=1e-15, rtol=0)


@pytest.mark.parametrize("degrees", [20, 35])
def test_a_block_sticks_below_the_friction_angle_and_slides_above(degrees):
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    sim = Implicit(BLOCK, colliders=[Plane(friction=0.5)], gravity=(G * sine, -G * cosine, 0))
    assert stepped(sim, 60)[:, 1].min() > -1e-4
    assert sim.velocities[:, 0] == pytest.approx(G * max(sine - 0.5 * cosine, 0), rel=0.03, abs=1e-3)


def test_a_moving_collider_carries_what_lies_on_it():
    sim = Implicit(BLOCK, colliders=[tray := Box((0, -0.5, 0), (1, 1, 1), friction=0.8)], substeps=2)
    for frame in range(1, 31):
        shift = np.array([1, 0.5, 0]) * (frame / 60) ** 2
        sim.move_collider(tray, np.add(shift, (0, -0.5, 0)))
        sim.step()
    assert np.abs(sim.positions - BLOCK.points - shift).max() < 2e-3


def at_height(points, parameters):
    return points[0][1] - parameters[0], ((0, 1, 0),)


def test_a_users_constraint_holds_a_body_and_forces_load_it():
    rope = cloth(Mesh([[0, 0, 0], [0, -1, 0], [0, -2, 0]], lines=[[0, 1], [1, 2]]), stretch=50, masses=0.1)
    model = rope.with_constraints(at_height, [[0]], parameters=0.3, compliance=0.01)
    sim = Implicit(model, damping=20)
    sim.forces = forces = [[0, 0, 0], [0, 0, 0], [0, -2, 0]]
    expected = 0.3 - np.cumsum((2 + 0.1 * G * np.array([3, 2, 1])) / [100, 50, 50] + [0, 1, 1])
    assert stepped(sim, 120)[:, 1] == pytest.approx(expected, abs=1e-3)
    assert equilibrium(model, forces=forces).positions[:, 1] == pytest.approx(expected, abs=1e-3)


def test_a_step_that_misses_is_cut_and_one_that_still_misses_says_so_once(monkeypatch):
    monkeypatch.setattr(stepper, "_MOST_ITERATIONS", 2)
    sim = Implicit(SHEET)
    stepped(sim, 20)
    assert sim.error <= sim.tolerance and sim.time == pytest.approx(1 / 3)
    sim.tolerance = 1e-12
    with pytest.warns(ConvergenceWarning, match="missed its tolerance") as caught:
        stepped(sim, 3, 1)
    assert len(caught) == 1 and caught[0].filename.endswith("samples.py") and sim.error > sim.tolerance


@pytest.mark.parametrize("integrator", ["euler", "bdf2"])
def test_a_copy_goes_on_with_the_same_bits(integrator):
    sim = Implicit(
        SHEET, integrator=integrator, material_damping=2, colliders=[Sphere((0.5, -0.3, 0.5), 0.3)]
    )
    stepped(sim, 8)
    twins, expected = [copier(sim) for copier in COPIERS], stepped(sim, 4)
    assert all(np.array_equal(stepped(twin, 4), expected) for twin in twins)


def test_settings_change_in_mid_flight():
    sim = Implicit(SHEET)
    before = stepped(sim, 5)
    sim.pins, sim.colliders, sim.dtype = [35], [Plane((0, -0.2, 0))], np.float32
    after = stepped(sim, 30)
    assert after.dtype == np.float32 and np.allclose(after[35], before[35])
    assert after[:, 1].min() == pytest.approx(-0.2, abs=1e-3)


@pytest.mark.slow
@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu(cuda):
    model = combine([cloth(crumpled(3), pins=[0, 2]), BLOCK]).with_springs([[8, 9]], 50)
    options = {"colliders": [Plane((0, -1e-3, 0))], "material_damping": 3, "integrator": "bdf2"}
    expected, found = (stepped(Implicit(model, device=device, **options), 2) for device in ("cpu", "cuda"))
    assert np.abs(found - expected).max() < 1e-3 * np.abs(expected - model.points).max()
    bar = soft_body(beam(3, 2, 2), pins=[0, 3, 6, 9])
    rest = equilibrium(bar, device="cuda")
    assert np.allclose(to_host(rest.reactions), equilibrium(bar).reactions, atol=1e-6 * G * bar.masses.sum())


def test_a_body_comes_to_rest_on_a_collider():
    mesh = beam(3, 7, 3, size=(0.3, 0.5, 0.3))
    rest = equilibrium(soft_body(mesh, young=1e6, poisson=0), colliders=[Plane((0, -2, 0))])
    assert rest.converged and rest.positions[:, 1].min() == pytest.approx(-2, abs=1e-5)
    height = np.diff([rest.positions[mesh.points[:, 1] == y, 1].mean() for y in (0, 0.5)])
    assert 0.5 - height == pytest.approx(1000 * G * 0.5**2 / 2e6, rel=0.03)


def test_a_slack_chain_hangs_as_a_catenary():
    angles = np.linspace(0, np.pi, 41)
    arch = np.column_stack([-np.cos(angles), 0 * angles, np.sin(angles)])
    chain = cloth(Mesh(arch, lines=np.arange(40)[:, None] + [0, 1]), stretch=1e6, pins=[0, 40])
    x, y, z = equilibrium(chain).positions.T
    a = 0.5796  # 2 a sinh(1 / a) is its length, pi.
    assert np.abs(y - a * (np.cosh(x / a) - np.cosh(1 / a))).max() < 0.01 and np.abs(z).max() < 0.01


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (BLOCK, {}, "nothing holds the body of 27 particles that has particle 0"),
        (combine([SHEET, BLOCK]), {}, "that has particle 36"),
        (BLOCK, {"colliders": [Sphere((3, 0, 0), 1)]}, "falls past"),
        (BLOCK, {"colliders": [Plane(normal=(1, 1, 0), friction=0.1)]}, "slides"),
    ],
)
def test_a_body_that_nothing_holds_has_no_equilibrium(model, options, message):
    with pytest.raises(ValueError, match=message):
        equilibrium(model, **options)


def test_a_free_body_whose_loads_balance_has_one():
    spring = cloth(Mesh([[0, 0, 0], [1, 0, 0]], lines=[[0, 1]]), stretch=100)
    rest = equilibrium(spring, forces=[[-5, 0, 0], [5, 0, 0]], **STILL)
    assert rest.positions[:, 0] == pytest.approx([-0.025, 1.025], abs=1e-4)
    assert np.allclose(equilibrium(BLOCK, **STILL).positions, BLOCK.points, atol=1e-12, rtol=0)


def test_an_equilibrium_that_is_not_reached_says_so(monkeypatch):
    monkeypatch.setattr(statics, "_MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="equilibrium missed"):
        assert not equilibrium(SHEET).converged


def test_an_empty_or_wholly_pinned_model_steps():
    for model in (cloth(Mesh(np.zeros((0, 3)))), cloth(grid(3), pins=range(9))):
        assert np.array_equal(stepped(Implicit(model), 2), model.points)
        assert equilibrium(model).converged


def test_overflow_is_an_error():
    sim = Implicit(SHEET, gravity=(0, 1e300, 0))
    with pytest.raises(SimulationError, match="not finite"):
        sim.step()


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "below 1", lambda: Implicit(SHEET, tolerance=1)),
        (ValueError, "tolerance", lambda: equilibrium(SHEET, tolerance=0)),
        (ValueError, "'euler' or 'bdf2'", lambda: Implicit(SHEET, integrator="rk4")),
        (ValueError, 'whole number or "auto"', lambda: Implicit(SHEET, substeps="many")),
        (ValueError, "substeps", lambda: Implicit(SHEET, substeps=0)),
        (ValueError, "infinite", lambda: Implicit(cloth(grid(3), stretch=np.inf))),
        (ValueError, "forces", lambda: equilibrium(SHEET, forces=np.zeros((2, 3)))),
        (ValueError, "'hinges' or 'plate'", lambda: cloth(grid(3), bending="shell")),
        (TypeError, "takes a model", lambda: equilibrium(grid(3))),
        (AttributeError, "XPBD and VBD do", lambda: setattr(Implicit(SHEET), "iterations", 3)),
    ],
)
def test_bad_input_is_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()
