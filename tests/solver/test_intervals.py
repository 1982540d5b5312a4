"""Contacts and loads are worked out once in many substeps, and act as if they were in each."""

import numpy as np
import pytest

from colorsweep.solver import VBD, XPBD, Box, Implicit, MeshCollider, cloth, combine

from ..reference import intersects
from ..samples import G, sheet, stepped
from .surfaces import faces_of, layers_on_a_table, moved


@pytest.mark.parametrize("solver", [XPBD, VBD])
@pytest.mark.parametrize("substeps", [50, 333, 1000])
def test_coulombs_law_holds_at_any_count_of_substeps(solver, substeps):
    floor = MeshCollider(sheet(2, 4, -0.002), friction=0.4)
    for pull, acceleration in ((0.3, 0), (0.7, 0.3 * G)):
        sim = solver(cloth(sheet(3, 0.3, 0)), colliders=[floor], gravity=(pull * G, -G, 0), substeps=substeps)
        slid = (stepped(sim, 12) - sim.model.points)[:, 0].mean()
        assert slid == pytest.approx(acceleration * sim.time**2 / 2, rel=0.03, abs=2e-4)
        assert sim.contact_force(floor)[1] == pytest.approx(-G * sim.model.masses.sum(), rel=0.03)


@pytest.mark.filterwarnings("ignore:the model is pinched")
@pytest.mark.parametrize("solver", [XPBD, VBD])
def test_pins_that_start_suddenly_pull_nothing_through_resting_cloth(solver):
    """Nothing moves as the step begins, so its first interval is as long as any."""
    meshes = [sheet(6, 0.5, 0), moved(sheet(4, 0.2, 0.004), 0, [0, 0.4, 0])]
    model = cloth(meshes[0]), cloth(meshes[1], pins=[0, 15])
    sim = solver(combine(model), self_collision=0.001, gravity=(0, 0, 0), substeps=400)
    sim.step()
    for _ in range(3):
        sim.move_pins(sim.positions[sim.pins] - [0, 0.08, 0])
        assert not intersects(stepped(sim, 1), faces_of(meshes))


@pytest.mark.parametrize("solver", [XPBD, VBD])
def test_held_wind_moves_a_flag_as_wind_in_every_substep_does(solver):
    mesh = sheet(5, 0.4, 0)
    model = cloth(mesh, pins=mesh.points[:, 0] < -0.19).with_wind((3, 4, 0))
    held = stepped(solver(model, substeps=120), 10)
    # Loads are always worked out as a step begins.
    each_time = solver(model, substeps=1)
    for _ in range(1200):
        each_time.step(1 / 7200)
    assert np.abs(held - mesh.points).max() > 0.03
    assert held == pytest.approx(each_time.positions, abs=0.003)


def grip(pads):
    """Return the force with which pads squeeze a patch of cloth, and how far its own weight moves it."""
    model = cloth(sheet(5, 0.1, 0))
    sim = Implicit(model, colliders=pads, gravity=(G, -G, 0))
    slid = np.abs(stepped(sim, 20) - model.points).max()
    lower, upper = (sim.contact_force(pad)[1] for pad in pads)
    assert lower == pytest.approx(-upper, rel=0.02)
    return upper, slid


@pytest.mark.filterwarnings("ignore:the model is pinched")
@pytest.mark.parametrize("kind", ["box", "mesh"])
def test_pads_that_overlap_their_thickness_squeeze_no_harder_than_the_cloth_is_stiff(kind):
    def pad(side, overlap):
        height = side * (0.002 - overlap / 2)
        if kind == "mesh":
            return MeshCollider(sheet(2, 0.5, height), thickness=0.002)
        return Box((0, height + side * 0.05, 0), (0.5, 0.1, 0.5), thickness=0.002)

    light, firm = (grip([pad(-1, overlap), pad(1, overlap)]) for overlap in (0.0005, 0.001))
    assert 0.1 < light[0] < firm[0] < 1000
    assert firm[1] < 5e-4


@pytest.mark.slow
@pytest.mark.cuda
def test_intervals_end_on_cuda_where_they_do_on_the_cpu(cuda):
    def landed(device):
        sim, _ = layers_on_a_table(substeps=16, device=device, dtype=np.float64)
        sim.step(1 / 240)
        return sim.positions

    assert landed("cuda") == pytest.approx(landed("cpu"), abs=1e-6)
