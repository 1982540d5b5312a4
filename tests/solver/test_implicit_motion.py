"""Implicit at its defaults keeps slow motion, lets fast vibrations die, and gains no energy in contact."""

from pathlib import Path

import numpy as np
import pytest

from colorsweep.meshes import Mesh, beam, grid
from colorsweep.solver import (
    Box,
    Implicit,
    MeshCollider,
    Plane,
    Sphere,
    cloth,
    combine,
    equilibrium,
    load_simulation,
    soft_body,
)
from colorsweep.solver.implicit.substeps import MOST_SUBSTEPS

from ..samples import COPIERS, G, sheet, stepped

pytestmark = pytest.mark.filterwarnings("error::colorsweep.solver.ConvergenceWarning")

STILL = {"gravity": (0, 0, 0)}
EVEN = [1 / 60]
UNEVEN = [1 / 60, 1 / 240, 1 / 30, 1 / 144, 1 / 24, 1 / 50]


def oscillator(hertz, mass=1.0):
    """A mass on a spring along x, from a pin."""
    line = Mesh([[0, 0, 0], [1, 0, 0]], lines=[[0, 1]])
    return cloth(line, stretch=mass * (2 * np.pi * hertz) ** 2, masses=mass, pins=[0])


def struck(hertz, **options):
    sim = Implicit(oscillator(hertz), **STILL, **options)
    sim.velocities = [[0, 0, 0], [0.1, 0, 0]]
    return sim


def counts_over(sim, seconds, steps=EVEN):
    """Step on for about this long, and return each step's count of substeps."""
    counts = []
    end = sim.time + seconds
    while sim.time < end - 1e-9:
        sim.step(steps[len(counts) % len(steps)])
        counts.append(sim.substeps)
    return counts


def speed_kept(sim, hertz, particle=1):
    """The amplitude of a struck oscillator, as a share of what it started with."""
    stretch = sim.positions[particle, 0] - sim.model.points[particle, 0]
    return np.hypot(2 * np.pi * hertz * stretch, sim.velocities[particle, 0]) / 0.1


def block(young, height=0.0, size=0.1, inset=0.0):
    mesh = beam(3, 3, 3, size=(size, size, size))
    mesh.points += [inset, height, inset]
    return soft_body(mesh, young=young)


def energies_over(sim, frames):
    energies = [sum(sim.energies.values())]
    for _ in range(frames):
        sim.step()
        energies.append(sum(sim.energies.values()))
    return np.array(energies)


def largest_rise(energies):
    return (energies - np.minimum.accumulate(energies)).max()


# Substeps.


@pytest.mark.parametrize("steps", [EVEN, UNEVEN], ids=["even", "uneven"])
@pytest.mark.parametrize("hertz", [1, 3, 8])
def test_a_slow_vibration_keeps_its_amplitude_and_its_phase(hertz, steps):
    sim = struck(hertz)
    counts_over(sim, 3 / hertz, steps)
    assert 0.95 < speed_kept(sim, hertz) < 1.005
    assert sim.velocities[1, 0] == pytest.approx(0.1 * np.cos(2 * np.pi * hertz * sim.time), abs=0.015)


def test_a_light_body_is_followed_beside_a_heavy_one():
    model = combine([oscillator(0.2, mass=1e4), oscillator(4)])
    sim = Implicit(model, **STILL)
    sim.velocities = [[0, 0, 0], [0.1, 0, 0]] * 2
    stepped(sim, 45)
    assert speed_kept(sim, 4, particle=3) > 0.95


def test_a_vibration_is_followed_in_a_body_that_flies():
    line = Mesh([[0, 0, 0], [1, 0, 0]], lines=[[0, 1]])
    sim = Implicit(cloth(line, stretch=(8 * np.pi) ** 2 / 2, masses=1.0))
    sim.velocities = [[-0.1, 0, 50], [0.1, 0, 50]]
    stepped(sim, 45)
    assert speed_kept(sim, 4) > 0.95


def test_steel_comes_to_rest_in_one_substep_a_frame():
    mesh = beam(9, 3, 3, size=(1, 0.1, 0.1))
    model = soft_body(mesh, young=2e11, density=7800, pins=mesh.points[:, 0] == 0)
    sim = Implicit(model)
    assert set(counts_over(sim, 0.3)[2:]) == {1}
    sag = equilibrium(model).positions - mesh.points
    assert np.abs(sim.positions - mesh.points - sag).max() < 0.01 * np.abs(sag).max()


def test_slow_motion_takes_one_substep_and_so_does_motion_that_has_died():
    assert set(counts_over(struck(0.5), 1)[2:]) == {1}
    counts = counts_over(struck(8, damping=20), 2)
    assert max(counts[2:]) > 1 and set(counts[-20:]) == {1}


def test_a_curtains_fast_stretching_is_not_followed_for_long_beside_its_slow_swing():
    mesh = grid(8)
    sim = Implicit(cloth(mesh, pins=mesh.points[:, 1] == 1), gravity=(0, -G, 1))
    assert np.mean(counts_over(sim, 1)) < 1.5


def test_the_count_has_a_cap_and_a_number_is_kept():
    sim = struck(8)
    assert counts_over(sim, 2, [1 / 60, 1 / 60, 1 / 60, 1.0])[3] == MOST_SUBSTEPS
    assert set(counts_over(struck(8, substeps=3), 0.2, UNEVEN)) == {3}
    assert set(counts_over(struck(8, integrator="euler"), 0.2)) == {1}


def test_a_copy_and_a_checkpoint_choose_the_same_counts(tmp_path):
    sim = Implicit(combine([oscillator(5), block(1e5, height=0.02)]), colliders=[Plane((0, -0.01, 0))])
    sim.velocities = np.outer(np.arange(29) == 1, [0.1, 0, 0])
    for _ in range(3):  # One of these is just after the block lands.
        counts_over(sim, 0.04, UNEVEN)
        sim.save(tmp_path / "run.npz")
        twins = [load_simulation(tmp_path / "run.npz"), *(copier(sim) for copier in COPIERS)]
        assert all(twin.substeps == sim.substeps > 1 for twin in twins)
        counts = counts_over(sim, 0.02, UNEVEN)
        for twin in twins:
            assert counts_over(twin, 0.02, UNEVEN) == counts
            assert np.array_equal(twin.positions, sim.positions)


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_checkpoint_keeps_its_one_substep(version):
    sim = load_simulation(Path(__file__).parent.with_name("saved") / f"checkpoint_v{version}_implicit.npz")
    assert set(counts_over(sim, 0.1, UNEVEN)) == {1}


@pytest.mark.slow
def test_an_undamped_bar_keeps_its_swing():
    mesh = beam(15, 3, 3, size=(0.35, 0.02, 0.02))
    model = soft_body(mesh, young=1.4e6, poisson=0.4, pins=mesh.points[:, 0] == 0)
    sim = Implicit(model, gravity=(0, -2, 0))
    tip = np.array([stepped(sim, 1)[mesh.points[:, 0] > 0.349, 1].mean() for _ in range(300)])
    assert np.ptp(tip[240:]) > 0.95 * np.ptp(tip[:60])


# Contact.

FLOORS = {
    "plane": lambda: Plane(friction=0),
    "sphere": lambda: Sphere((0.05, -5, 0.05), 5),
    "box": lambda: Box((0, -0.5, 0), (1, 1, 1)),
    "mesh": lambda: MeshCollider(sheet(2, 4, 0)),
}


@pytest.mark.slow_cases("mesh")
@pytest.mark.parametrize("substeps", ["auto", 1, 4])
@pytest.mark.parametrize("young", [1e5, 2e11])
@pytest.mark.parametrize("floor", FLOORS)
def test_a_dropped_block_gains_no_energy(floor, young, substeps):
    sim = Implicit(model := block(young, height=0.2), colliders=[FLOORS[floor]()], substeps=substeps)
    assert largest_rise(energies_over(sim, 30)) < 1e-3 * model.masses.sum() * G * 0.2


@pytest.mark.parametrize("share_of_a_step", [0.01, 0.3, 0.5, 0.8, 0.99])
@pytest.mark.parametrize("sideways", [0, 10])
def test_a_particle_stops_dead_wherever_in_a_step_it_lands(share_of_a_step, sideways):
    point = cloth(Mesh([[0, (3 + share_of_a_step) / 60, 0]]), masses=1.0)
    sim = Implicit(point, colliders=[Plane(friction=0)], substeps=1, **STILL)
    sim.velocities = [[sideways, -1, 0]]
    stepped(sim, 12)
    assert sim.velocities[0] == pytest.approx([sideways, 0, 0], abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("young", [1e5, 1e9])
def test_a_block_that_lands_on_another_gains_no_energy(young):
    model = combine([block(young), block(young, height=0.3, size=0.08, inset=0.007)])
    sim = Implicit(model, colliders=[Plane()], self_collision=0.003)
    assert largest_rise(energies_over(sim, 40)) < 1e-2 * model.masses[27:].sum() * G * 0.2
    assert np.abs(sim.velocities).max() < 0.05


@pytest.mark.slow_cases("mesh")
@pytest.mark.parametrize("floor", ["plane", "mesh"])
def test_a_resting_block_stays_at_rest_and_is_borne(floor):
    collider = FLOORS[floor]()
    sim = Implicit(model := block(1e6, height=0.01), colliders=[collider])
    stepped(sim, 30)
    resting = sim.positions
    assert set(counts_over(sim, 0.5)[-5:]) == {1}
    assert np.abs(sim.positions - resting).max() < 1e-5
    assert sim.contact_force(collider)[1] == pytest.approx(-G * model.masses.sum(), rel=0.01)


def test_a_body_at_rest_on_a_floor_leaves_a_swing_undamped():
    sim = Implicit(combine([oscillator(1), block(1e6, height=-1)]), colliders=[Plane((0, -1, 0))])
    sim.forces = np.outer(np.arange(29) == 1, [0, G, 0])
    sim.velocities = np.outer(np.arange(29) == 1, [0.1, 0, 0])
    stepped(sim, 120)
    assert speed_kept(sim, 1) > 0.97


def test_a_tether_that_snaps_taut_gains_no_energy():
    mesh = grid(2, 4)
    model = cloth(mesh, stretch=1e-2, bend=0, pins=mesh.points[:, 1] == 1).with_tethers()
    sim = Implicit(model, substeps=1)
    sim.positions = mesh.points * (1, 0.5, 1) + (0, 0.5, 0)
    assert largest_rise(energies_over(sim, 40)) < 0.01 * model.masses.sum() * G * 0.25
